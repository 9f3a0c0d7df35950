#include "core/optimizer/refusals.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/add_once.hpp"
#include "core/base/text.hpp"

namespace aloft {
namespace {

constexpr size_t most_near_matches = 12;

} // namespace

void refusal_summary::add(const price_list& list, const resources& wanted, failure why) {
  if (const auto& asked = wanted.accelerators) {
    const auto near = near_matches(*list.prices, *asked);
    const auto is_asked = [&](const accelerator_request& one) {
      return asked->memory_gib || equals_ignoring_case(one.name, asked->name);
    };
    // Where the accelerators are on sale, something else is amiss.
    if (std::ranges::none_of(near,
                             [&](const auto& one) { return is_asked(one) && one.count == asked->count; }))
      for (const auto& one : near)
        near_.emplace(!is_asked(one), one.count < asked->count, one.name, one.count);
  }
  auto same =
      std::ranges::find_if(reasons_, [&](const reason& known) { return known.why.message == why.message; });
  if (same == reasons_.end())
    same = reasons_.insert(same, {std::move(why)});
  add_once(same->clouds, std::string{list.cloud->name});
}

std::vector<failure> refusal_summary::finish() && {
  std::vector<failure> all;
  std::string hint;
  size_t fewest_clouds = std::numeric_limits<size_t>::max();
  for (auto& [why, clouds] : reasons_) {
    // A reason that few clouds share tends to be that of the one which came closest.
    if (!why.hint.empty() && clouds.size() < fewest_clouds) {
      fewest_clouds = clouds.size();
      hint = why.hint;
    }
    all.push_back({why.code, fmt::format("{}: {}", join(clouds, ", "), why.message)});
  }
  std::vector<std::string> names;
  for (const auto& [is_other, is_short, model, count] : near_)
    if (names.size() < most_near_matches)
      names.push_back(printable(fmt::format("{}:{:g}", model, count)));
  if (!names.empty())
    hint += fmt::format("{}near matches: {}", hint.empty() ? "" : "; ", join(names, ", "));
  if (!all.empty())
    all.front().hint = std::move(hint);
  return all;
}

} // namespace aloft
