#include "provision/kubernetes/listing/pod_excerpt.hpp"

#include <algorithm>

namespace aloft::kubernetes {
namespace {

/// Every built-in key has `.com/`, unless an escape hides it.
constexpr bool is_clue(char first, char second) {
  return ((first == 'm') & (second == '/')) | (first == '\\');
}

/// The first clue at or after `at`, or the size.
size_t find_clue(std::string_view json, size_t at) {
  // With no branch inside, the compiler tests a whole stride with a few vector instructions.
  constexpr size_t stride = 32;
  for (const char* text = json.data(); at + stride < json.size(); at += stride) {
    unsigned char clues = 0;
    for (size_t i = 0; i < stride; ++i)
      clues |= is_clue(text[at + i], text[at + i + 1]) ? 0xff : 0;
    if (clues != 0)
      break;
  }
  for (; at + 1 < json.size(); ++at)
    if (is_clue(json[at], json[at + 1]))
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
  bool is(std::string_view key, const item_text& of) const {
    return ends_in_member(of.json.substr(0, open + 1), key);
  }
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
    if (!metadata && section.is("metadata", pod))
      metadata = section.open;
    else if (section.is("spec", pod) && may_name_accelerator(section.text(pod), keys))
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
