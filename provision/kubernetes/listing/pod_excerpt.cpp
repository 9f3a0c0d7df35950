#include "provision/kubernetes/listing/pod_excerpt.hpp"

#include <algorithm>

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

} // namespace

void write_pod_excerpt(const item_text& pod, const accelerator_keys& keys, std::string& excerpt) {
  std::optional<size_t> metadata;
  std::optional<size_t> spec_with_accelerators;
  for_each_part(pod.outline, [&](const part& section) {
    const auto key = section.key(pod);
    if (spells(key, "metadata"))
      metadata = section.open;
    else if (spells(key, "spec") && may_name_accelerator(section.text(pod), keys))
      spec_with_accelerators = section.open;
  });

  excerpt.clear();
  size_t copied = 0;
  const auto leave_empty = [&](const part& unread) {
    excerpt += pod.json.substr(copied, unread.open + 1 - copied);
    copied = unread.close;
  };
  for_each_part(pod.outline, [&](const part& section) {
    if (!spec_with_accelerators && section.open != metadata)
      return leave_empty(section);
    for_each_part(section.inner, [&](const part& member) {
      if (section.open != spec_with_accelerators || !may_name_accelerator(member.text(pod), keys))
        leave_empty(member);
    });
  });
  excerpt += pod.json.substr(copied);
}

} // namespace aloft::kubernetes
