#include "ctl/job_output.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace aloft::ctl {

std::string job_output::add(const api::output& piece) {
  const stream_id id{piece.stage, piece.rank};
  auto& own = streams_[id];
  std::string_view data = piece.data;
  data.remove_prefix(std::clamp<std::int64_t>(own.received - piece.offset, 0, std::ssize(data)));
  own.received = std::max(own.received, piece.offset + std::ssize(piece.data));

  std::string out;
  if (piece.stage == stage::run && !std::exchange(run_began_, true))
    end_lines(out, stage::setup);
  if (piece.ranks <= 1)
    return out.append(data);
  while (!data.empty()) {
    const auto end = std::ranges::find_if(data, [](char c) { return c == '\n' || c == '\r'; });
    own.held.append(data.begin(), end);
    if (end == data.end())
      break;
    show(out, id, {end, end + 1});
    data = {end + 1, data.end()};
  }
  if (own.held.size() > longest_held_bytes)
    show(out, id, "");
  return out;
}

std::string job_output::finish() {
  std::string out;
  end_lines(out, stage::setup);
  end_lines(out, stage::run);
  return out;
}

std::string job_output::resume_query() const {
  std::string query;
  for (const auto& [id, each] : streams_)
    query += fmt::format("&from={}-{}:{}", name_of(id.first), id.second, each.received);
  return query;
}

void job_output::show(std::string& out, stream_id id, std::string_view ending) {
  auto& own = streams_.at(id);
  const bool continues = unfinished_ == id;
  if (own.held.empty() && !continues && (own.returned || ending == "\r")) {
    // Nothing to draw over, or the rest of a `\r\n` whose line another node has ended.
    own.returned = own.returned && ending == "\r";
    return;
  }
  if (unfinished_ && !continues)
    out += '\n';
  if (!continues || (own.returned && !own.held.empty()))
    out += id.second == 0 ? "(head, rank=0) " : fmt::format("(worker{0}, rank={0}) ", id.second);
  out.append(own.held).append(ending);
  own.held.clear();
  own.returned = ending == "\r";
  unfinished_ = ending == "\n" ? std::nullopt : std::optional{id};
}

void job_output::end_lines(std::string& out, stage of) {
  for (const auto& [id, each] : streams_)
    if (id.first == of && (!each.held.empty() || unfinished_ == id))
      show(out, id, "\n");
}

} // namespace aloft::ctl
