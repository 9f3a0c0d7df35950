#include "core/cluster/accelerators.hpp"

#include <algorithm>
#include <array>
#include <vector>

namespace aloft {
namespace {

using word_list = std::vector<std::string>;

/// Models whose product strings carry more words than their name, such as `SXM4` or `HBM3`.
constexpr auto known_models = std::to_array<std::string_view>({
    "GB300", "GB200", "GH200", "B300", "B200", "B100",  "H200",  "H100",  "H800",   "H20",    "A800", "A100",
    "A10G",  "A10",   "A16",   "A30",  "A40",  "A6000", "A5000", "A4000", "L40S",   "L40",    "L4",   "V100",
    "T4G",   "T4",    "P4000", "P100", "P40",  "P4",    "M60",   "K80",   "MI300X", "MI325X",
});

constexpr auto brands = std::to_array<std::string_view>({"NVIDIA", "TESLA", "GEFORCE", "AMD", "INSTINCT"});

word_list words_in_capitals(std::string_view text) {
  word_list words(1);
  for (const char c : text) {
    if (c != ' ' && c != '-' && c != '_')
      words.back() += c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
    else if (!words.back().empty())
      words.emplace_back();
  }
  if (words.back().empty())
    words.pop_back();
  return words;
}

bool has(const word_list& words, std::string_view word) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

/// What sets a variant apart, for the models whose variants are sold under names of their own.
std::string variant_of(std::string_view model, const word_list& words) {
  std::string variant;
  if (model == "A100" && has(words, "80GB"))
    variant = "-80GB";
  else if (model == "V100" && has(words, "32GB"))
    variant = "-32GB";
  else if (model == "H100" && has(words, "MEGA"))
    variant = "-MEGA";
  // A slice must not pass for the whole card.
  for (auto word = std::find(words.begin(), words.end(), "MIG"); word != words.end(); ++word)
    variant += "-" + *word;
  return variant;
}

std::string plain_name(const word_list& words) {
  std::string name;
  for (const auto& word : words) {
    if (std::find(brands.begin(), brands.end(), word) != brands.end() || word == "GENERATION")
      continue;
    if (!name.empty() && !name.ends_with("RTX"))
      name += '-';
    name += word;
  }
  return name;
}

} // namespace

std::string accelerator_model(std::string_view product) {
  if (product.starts_with("tpu-"))
    return std::string{product};
  const auto words = words_in_capitals(product);
  for (const auto model : known_models)
    if (has(words, model))
      return std::string{model} + variant_of(model, words);
  auto name = plain_name(words);
  return name.empty() ? std::string{product} : name;
}

bool accelerator_matches(std::string_view wanted, std::string_view product) {
  const auto asked = words_in_capitals(wanted);
  if (asked.empty())
    return false;
  const auto model = accelerator_model(product);
  const auto words = words_in_capitals(product);
  if (asked == words || asked == words_in_capitals(model) || plain_name(asked) == plain_name(words))
    return true;
  // `H100-80GB` names the model and a size that the product states.
  return asked.size() == 2 && asked[0] == model && asked[1].ends_with("GB") && has(words, asked[1]);
}

} // namespace aloft
