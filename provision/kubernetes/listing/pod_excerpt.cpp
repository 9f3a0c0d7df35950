#include "provision/kubernetes/listing/pod_excerpt.hpp"

#include <algorithm>

#include "core/base/text.hpp"
#include "provision/kubernetes/listing/byte_search.hpp"
#include "provision/kubernetes/listing/raw_keys.hpp"

namespace aloft::kubernetes {
namespace {

/// Where the next `m/` or backslash is, or the size. Every built-in key has `.com/`, unless an escape hides
/// it.
size_t find_clue(std::string_view json, size_t at) {
  const auto clues_at = [&](size_t start) {
    const auto some = load_sixteen(json.begin() + start);
    return ((some == 'm') & (load_sixteen(json.begin() + start + 1) == '/')) | (some == '\\');
  };
  while (at + 64 < json.size() &&
         !has_match(clues_at(at) | clues_at(at + 16) | clues_at(at + 32) | clues_at(at + 48)))
    at += 64;
  for (; at + 16 < json.size(); at += 16)
    if (const auto clues = clues_at(at); has_match(clues))
      return at + first_match(clues);
  if (json.size() > 16 && !has_match(clues_at(json.size() - 17)))
    return json.size();
  for (; at + 1 < json.size(); ++at)
    if (json[at] == '\\' || (json[at] == 'm' && json[at + 1] == '/'))
      return at;
  return json.size();
}

/// False only if no string in this list or map is an accelerator's key.
bool may_name_accelerator(std::string_view json, const accelerator_keys& keys) {
  if (!keys.configured.empty() && json.contains(keys.configured))
    return true;
  for (size_t at = find_clue(json, 0); at < json.size(); at = find_clue(json, at)) {
    if (json[at] == '\\') {
      if (json[at + 1] == 'u' || json[at + 1] == '/')
        return true;
      at += 2;
      continue;
    }
    const size_t start = json.rfind('"', at) + 1;
    at = json.find('"', at);
    const auto text = json.substr(start, at - start);
    if (keys.contains(text) || text.contains("\\u"))
      return true;
  }
  return false;
}

/// A list or map of an item.
struct part {
  size_t open = 0;
  size_t close = 0;
  /// The brackets of its own lists and maps.
  std::span<const scan::bracket> inner;

  std::string_view text(const item_text& of) const { return of.json.substr(open, close + 1 - open); }
  std::string_view key(const item_text& of) const { return key_of_last_bracket(of.json.substr(0, open + 1)); }
};

template <class Visitor>
void for_each_part(std::span<const scan::bracket> outline, Visitor visit) {
  for (auto open = outline.begin(); open != outline.end();) {
    const auto close = std::find_if(open + 1, outline.end(),
                                    [&](scan::bracket each) { return each.depth() == open->depth(); });
    visit(part{open->offset(), close->offset(), {open + 1, close}});
    open = close + 1;
  }
}

/// Whether these members, none of which is a list or map, have a phase that is over.
bool says_finished(std::string_view members) {
  constexpr std::string_view key = "\"phase\"";
  const size_t at = members.find(key);
  if (at == std::string_view::npos || members[at - 1] == '\\')
    return false;
  const size_t colon = members.find_first_not_of(" \t\r\n", at + key.size());
  if (colon == std::string_view::npos || members[colon] != ':')
    return false;
  const auto value = trim(members.substr(colon + 1));
  return value.starts_with("\"Succeeded\"") || value.starts_with("\"Failed\"");
}

bool is_finished(const part& status, const item_text& pod) {
  size_t start = status.open;
  bool finished = false;
  for_each_part(status.inner, [&](const part& member) {
    finished = finished || says_finished(pod.json.substr(start, member.open - start));
    start = member.close;
  });
  return finished || says_finished(pod.json.substr(start, status.close - start));
}

/// Whether `between` two lists or maps there is just a comma and the second one's key.
bool is_only_a_key(std::string_view between) {
  return between.size() <= 24 && between.find(':') == between.size() - 1;
}

} // namespace

void write_pod_excerpt(const item_text& pod, const accelerator_keys& keys, std::string& excerpt) {
  part metadata;
  part spec;
  part status;
  for_each_part(pod.outline, [&](const part& section) {
    const auto key = section.key(pod);
    if (spells(key, "metadata"))
      metadata = section;
    else if (spells(key, "spec"))
      spec = section;
    else if (spells(key, "status"))
      status = section;
  });
  const bool may_hold = may_name_accelerator(spec.text(pod), keys) && !is_finished(status, pod);

  excerpt.clear();
  size_t copied = 0;
  const auto leave_empty = [&](const part& unread) {
    excerpt += pod.json.substr(copied, unread.open + 1 - copied);
    excerpt += pod.json[unread.close];
    copied = unread.close + 1;
  };
  for_each_part(pod.outline, [&](const part& section) {
    if (!may_hold && section.open != metadata.open)
      return leave_empty(section);
    for_each_part(section.inner, [&](const part& member) {
      if (section.open == spec.open && may_name_accelerator(member.text(pod), keys))
        return;
      if (copied > section.open && is_only_a_key(pod.json.substr(copied, member.open - copied)))
        copied = member.close + 1;
      else
        leave_empty(member);
    });
  });
  excerpt += pod.json.substr(copied);
}

} // namespace aloft::kubernetes
