#pragma once

#include <string>
#include <string_view>

#include "core/base/concealment.hpp"
#include "core/base/failure.hpp"

/// Results go to standard output, and all else to standard error. Every message is made printable here.
namespace aloft::ctl {

enum class colour { none, bold, dim, red, green, yellow, cyan };

/// Whether `fd` is a terminal that wants colour.
bool shows_colour(int fd);
std::string painted(std::string_view text, colour paint);

/// Writes a result as it is. If it cannot be written the program ends, quietly if the reader has left.
void print(std::string_view bytes);
/// Sends what `print` gets to standard error instead, while it lives.
struct results_diverted {
  results_diverted();
  results_diverted(const results_diverted&) = delete;
  ~results_diverted();
};

/// From now on, messages and progress have stars for these.
void hide_in_messages(const secret_parts& secrets);

void say(std::string_view line);
/// Shows each distinct text once.
void notice(const std::string& text);
void report(const failure& why);

/// On a terminal, one line that is redrawn, with `detail`. Elsewhere a line whenever `text` changes.
void show_progress(std::string_view text, std::string_view detail = {});
/// Keeps the line moving while nothing happens.
void animate_progress();
void end_progress();

enum class default_answer : bool { no, yes };

/// Asks whether to go on and do `action`, such as `delete 2 clusters`. Fails without a terminal.
result<void> confirm(std::string_view action, default_answer assumed);

/// From now on Ctrl-C says this, and ends the program.
void on_interrupt_say(std::string_view line);

} // namespace aloft::ctl
