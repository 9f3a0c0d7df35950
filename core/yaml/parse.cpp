#include "core/yaml/parse.hpp"

#include <algorithm>
#include <map>
#include <sstream>
#include <utility>

#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include "core/base/text.hpp"
#include "core/yaml/to_json.hpp"

namespace aloft::yaml {
namespace {

constexpr size_t deepest = 64;
constexpr size_t mib = size_t{1} << 20;
/// How much memory the tree may take for each byte that the file may have.
constexpr size_t expansion = 16;

void append_utf8(std::string& out, char32_t code) {
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr char32_t lead[] = {0, 0xc0, 0xe0, 0xf0};
  out += static_cast<char>(lead[more] | code >> 6 * more);
  for (int i = more - 1; i >= 0; --i)
    out += static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
}

std::optional<std::string> from_utf16(std::string_view bytes) {
  const size_t high = bytes.front() == '\xfe' ? 0 : 1;
  const auto unit = [&](size_t i) -> char32_t {
    return static_cast<unsigned char>(bytes[i + high]) * 256U +
           static_cast<unsigned char>(bytes[i + 1 - high]);
  };
  if (bytes.size() % 2 != 0)
    return std::nullopt;
  std::string out;
  for (size_t i = 2; i < bytes.size(); i += 2) {
    char32_t code = unit(i);
    if ((code & 0xf800) == 0xd800) {
      i += 2;
      if (code >= 0xdc00 || i == bytes.size() || (unit(i) & 0xfc00) != 0xdc00)
        return std::nullopt;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit(i) & 0x3ff));
    }
    append_utf8(out, code);
  }
  return out;
}

position position_in(position file, std::string_view text, size_t offset) {
  const auto before = text.substr(0, offset);
  file.line = 1 + static_cast<int>(std::ranges::count(before, '\n'));
  file.column = 1 + static_cast<int>(before.size() - (before.rfind('\n') + 1));
  return file;
}

/// Carries a failure out through yaml-cpp, which offers no other way to stop.
struct stop {
  failure why;
};

/// In braces, yaml-cpp misses a key that has no colon and ends its line, as the last of `{L4:1, T4:1}` does
/// if the brace has a line of its own. This asks for a colon at `offset`, and for another try.
struct missed_key {
  size_t offset = 0;
};

/// Where such a key ends, if one starts at `offset`.
std::optional<size_t> end_of_lone_key(std::string_view text, size_t offset) {
  const auto rest = text.substr(std::min(offset, text.size()));
  const auto line = rest.substr(0, rest.find('\n'));
  const auto key = trim(line.substr(0, line.find(" #")));
  if (key.empty() || key.ends_with(':') || key.contains(": ") ||
      key.find_first_of(",{}[]") != std::string_view::npos)
    return std::nullopt;
  auto after = trim(rest.substr(line.size()));
  while (after.starts_with('#'))
    after = trim(after.substr(std::min(after.find('\n'), after.size())));
  return after.starts_with(',') || after.starts_with('}') ? std::optional{offset + key.size()} : std::nullopt;
}

class tree_builder : public YAML::EventHandler {
public:
  tree_builder(position file, std::string_view text, size_t budget)
      : file_{std::move(file)}, text_{text}, budget_{budget} {}

  std::vector<node> documents;

  void OnDocumentStart(const YAML::Mark& mark) override {
    // yaml-cpp takes whatever is left over after a value for another document, a stray comma endlessly.
    const auto rest = text_.substr(std::min(static_cast<size_t>(mark.pos), text_.size()));
    if (!documents.empty() && !rest.starts_with("---"))
      give_up(at(mark), "not valid YAML: unexpected text", "check the indentation and the quotes");
    anchors_.clear();
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (!open_.empty() && open_.back().in_braces && !open_.back().key)
      if (const auto offset = end_of_lone_key(text_, static_cast<size_t>(mark.pos)))
        throw missed_key{*offset};
    node value;
    value.at = at(mark);
    add_new(std::move(value), anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end())
      give_up(at(mark), "an alias refers to a value that contains it");
    scalar_offset_ = static_cast<size_t>(mark.pos);
    charge_copy(found->second, open_.size(), at(mark));
    add(found->second, false);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    scalar_offset_ = static_cast<size_t>(mark.pos);
    const auto type = standard_tag(tag, mark);
    const bool is_string = tag == "!" || type == "str" || type == "binary" || type == "timestamp";
    add_new(is_string ? string_node(text, at(mark)) : plain_node(text, at(mark)), anchor,
            !is_string && text == "<<");
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    begin(kind::list, mark, tag, anchor);
  }
  void OnSequenceEnd() override { end(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    begin(kind::map, mark, tag, anchor);
    open_.back().in_braces = style == YAML::EmitterStyle::Flow;
  }
  void OnMapEnd() override { end(); }

private:
  struct container {
    node value;
    YAML::anchor_t anchor = 0;
    /// The key that waits for its value.
    std::optional<node> key;
    size_t key_offset = 0;
    bool key_merges = false;
    bool in_braces = false;
    /// What `<<` brought, weakest first.
    std::vector<member> merged;
  };

  [[noreturn]] static void give_up(const position& where, std::string_view message, std::string hint = {}) {
    throw stop{refuse(where, message, std::move(hint)).error()};
  }

  position at(const YAML::Mark& mark) const { return {file_.source, mark.line + 1, mark.column + 1}; }

  /// `str` for `!!str`; empty if the value has no tag.
  std::string_view standard_tag(std::string_view tag, const YAML::Mark& mark) const {
    constexpr std::string_view prefix = "tag:yaml.org,2002:";
    if (tag.empty() || tag == "?" || tag == "!")
      return {};
    if (!tag.starts_with(prefix) || tag.contains('/'))
      give_up(at(mark), "unknown YAML tag", "put a value that starts with \"!\" in quotes");
    return tag.substr(prefix.size());
  }

  bool is_followed_by_colon(size_t offset) const {
    const auto rest = text_.substr(std::min(offset, text_.size()));
    const auto line = rest.substr(0, rest.find('\n'));
    return line.ends_with(':') || line.contains(": ") || line.contains(":\t");
  }

  void charge(const node& value, size_t depth, const position& where) {
    const size_t cost = sizeof(node) + value.text.size();
    if (depth > deepest)
      give_up(where, fmt::format("values are nested more than {} deep", deepest));
    if (cost > budget_)
      give_up(where, "the file holds too many values once its aliases are expanded");
    budget_ -= cost;
  }

  void charge_copy(const node& value, size_t depth, const position& where) {
    charge(value, depth, where);
    for (const auto& item : value.items)
      charge_copy(item, depth + 1, where);
    for (const auto& [key, item] : value.members) {
      charge(key, depth + 1, where);
      charge_copy(item, depth + 1, where);
    }
  }

  void begin(kind type, const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor) {
    standard_tag(tag, mark);
    auto& opened = open_.emplace_back();
    opened.value.type = type;
    opened.value.at = at(mark);
    opened.anchor = anchor;
    charge(opened.value, open_.size(), opened.value.at);
  }

  void end() {
    auto closed = std::move(open_.back());
    open_.pop_back();
    auto own = std::exchange(closed.value.members, {});
    std::map<std::string, size_t> places;
    for (auto* entries : {&closed.merged, &own}) {
      for (auto& entry : *entries) {
        const auto [place, is_new] = places.try_emplace(entry.key.text, places.size());
        (is_new ? closed.value.members.emplace_back() : closed.value.members[place->second]) =
            std::move(entry);
      }
    }
    add_new(std::move(closed.value), closed.anchor);
  }

  void add_new(node value, YAML::anchor_t anchor, bool merges = false) {
    charge(value, open_.size(), value.at);
    if (anchor != YAML::NullAnchor) {
      charge_copy(value, 0, value.at);
      anchors_[anchor] = value;
    }
    add(std::move(value), merges);
  }

  void add(node value, bool merges) {
    if (open_.empty()) {
      documents.push_back(std::move(value));
      return;
    }
    auto& parent = open_.back();
    if (parent.value.is(kind::list)) {
      parent.value.items.push_back(std::move(value));
    } else if (!parent.key) {
      if (!value || value.is(kind::list) || value.is(kind::map))
        give_up(value.at, "a key must be text",
                "put it in quotes, also if it is a value that starts with \"{\"");
      parent.key = string_node(std::move(value.written.empty() ? value.text : value.written), value.at);
      parent.key_offset = scalar_offset_;
      parent.key_merges = merges;
    } else {
      auto key = *std::exchange(parent.key, std::nullopt);
      // yaml-cpp places a missing value at the next token, which may be lines away.
      if (!value)
        value.at = key.at;
      // It also takes a last line with no colon for a key with no value, as is right only in braces.
      if (!value && !parent.in_braces && !is_followed_by_colon(parent.key_offset))
        give_up(key.at, "not valid YAML: a key needs a \":\" and a space after it");
      if (parent.key_merges)
        merge(parent, key, value);
      else
        parent.value.members.push_back({std::move(key), std::move(value)});
    }
  }

  static void merge(container& into, const node& key, const node& value) {
    auto sources = value.is(kind::list) ? value.items : std::vector<node>(1, value);
    // Of several maps, the first is the strongest.
    std::ranges::reverse(sources);
    for (auto& source : sources) {
      if (!source.is(kind::map))
        give_up(key.at, "\"<<\" needs a map or a list of maps");
      std::ranges::move(source.members, std::back_inserter(into.merged));
    }
  }

  position file_;
  std::string_view text_;
  size_t budget_;
  /// Where the latest scalar or alias starts.
  size_t scalar_offset_ = 0;
  std::vector<container> open_;
  std::map<YAML::anchor_t, node> anchors_;
};

std::unexpected<failure> syntax_error(const position& file, std::string_view text,
                                      const YAML::Exception& error) {
  const size_t offset = std::min(static_cast<size_t>(std::max(error.mark.pos, 0)), text.size());
  const auto at = position_in(file, text, offset);
  const size_t line_start = offset - static_cast<size_t>(at.column - 1);
  if (const auto first = text.find_first_not_of(' ', line_start); first < text.size() && text[first] == '\t')
    return refuse(position_in(file, text, first), "a tab cannot indent YAML", "indent with spaces");
  // These come with text that was pasted from a web page.
  if (text.substr(line_start).starts_with("```"))
    return refuse(at, "a Markdown fence is not YAML", "remove the lines that start with ```");
  if (const auto space = text.substr(0, text.find('\n', offset)).find(":\u00a0");
      space != std::string_view::npos)
    return refuse(position_in(file, text, space + 1), "a no-break space follows the \":\"",
                  "type a plain space instead");

  // What follows a colon is a piece of the file.
  const auto problem = std::string_view{error.msg}.substr(0, error.msg.find(':'));
  if (problem == YAML::ErrorMsg::EOF_IN_SCALAR || problem == YAML::ErrorMsg::DOC_IN_SCALAR)
    return refuse(at, "not valid YAML: a quote above is never closed",
                  "close it, or write the value as a \"|\" block");
  if (problem == YAML::ErrorMsg::END_OF_MAP)
    return refuse(at, "not valid YAML: expected a key in line with those above",
                  "check the indentation, and that each key has a \":\" and a space after it");
  if (problem == YAML::ErrorMsg::MAP_VALUE)
    return refuse(
        at, "not valid YAML: unexpected \":\"",
        "check the indentation and the line above; a value that holds \": \" needs quotes or a \"|\" block");
  return refuse(at, fmt::format("not valid YAML: {}", problem), "check the indentation, quotes and brackets");
}

/// yaml-cpp scans a whole bracketed value, at some hundred bytes a bracket, before it reports any of it.
bool has_runaway_brackets(std::string_view text) {
  int depth = 0;
  return std::ranges::any_of(text, [&](char c) {
    depth += c == '[' || c == '{' ? 1 : (c == ']' || c == '}') && depth > 0 ? -1 : 0;
    return depth > 10'000;
  });
}

} // namespace

result<std::string> decode(const source_file& file, size_t limit_mib) {
  const auto whole = position::of(file.name);
  if (file.text.size() > limit_mib * mib)
    return fail(ec::too_large, located(whole, fmt::format("the file is larger than {} MiB", limit_mib)));
  std::string_view rest = file.text;
  std::optional<std::string> converted;
  if (rest.starts_with("\xff\xfe") || rest.starts_with("\xfe\xff")) {
    converted = from_utf16(rest);
    if (!converted)
      return refuse(whole, "the file is not valid UTF-16", "save it as UTF-8");
    rest = *converted;
  }
  while (rest.starts_with("\xef\xbb\xbf"))
    rest.remove_prefix(3);

  std::string text;
  text.reserve(rest.size() + 1);
  for (size_t i = 0; i < rest.size(); ++i) {
    // yaml-cpp takes \x04 for the end of its input.
    if (rest[i] == '\0' || rest[i] == '\x04')
      return refuse(position_in(whole, text, text.size()),
                    fmt::format("the file holds the byte {}", printable(rest.substr(i, 1))),
                    "save it as text in UTF-8");
    if (!rest.substr(i).starts_with("\r\n"))
      text += rest[i] == '\r' ? '\n' : rest[i];
  }
  return text;
}

result<std::vector<node>> parse_documents(const source_file& file, size_t limit_mib) {
  ALOFT_LET(text, decode(file, limit_mib));
  const auto whole = position::of(file.name);
  if (has_runaway_brackets(text))
    return refuse(whole, fmt::format("values are nested more than {} deep", deepest));
  // yaml-cpp misses an unclosed quote if the file ends in a blank line, so a comment goes there.
  if (const auto last = text.find_last_not_of(" \t"); last != std::string::npos && text[last] == '\n')
    text.replace(last + 1, std::string::npos, "#");

  // Each try starts over, so together they may read only so much.
  for (size_t bytes_read = 0; bytes_read <= 2 * limit_mib * mib; bytes_read += text.size()) {
    tree_builder builder{whole, text, limit_mib * mib * expansion};
    try {
      std::istringstream stream{text};
      YAML::Parser parser{stream};
      while (parser.HandleNextDocument(builder)) {
      }
      return std::move(builder.documents);
    } catch (const YAML::Exception& error) {
      return syntax_error(whole, text, error);
    } catch (const stop& stopped) {
      return fail(stopped.why);
    } catch (const missed_key& key) {
      text.insert(key.offset, ":");
    }
  }
  return refuse(whole, "too many keys in braces end their lines", "put a comma after each");
}

result<node> parse_document(const source_file& file, size_t limit_mib) {
  ALOFT_LET(documents, parse_documents(file, limit_mib));
  std::erase_if(documents, [](const node& document) { return !document; });
  if (documents.size() > 1)
    return refuse(documents[1].at, "the file holds more than one document", "remove the \"---\" above");
  return documents.empty() ? node{} : std::move(documents.front());
}

} // namespace aloft::yaml

namespace aloft {

result<raw_json> yaml_to_json(const source_file& file) {
  // A kubeconfig with the certificates of hundreds of clusters is far larger than any task.
  constexpr size_t limit_mib = 16;
  ALOFT_LET(root, yaml::parse_document(file, limit_mib));
  return raw_json{yaml::json_text(root)};
}

} // namespace aloft
