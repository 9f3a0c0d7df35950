#include <algorithm>
#include <set>

#include <nlohmann/json.hpp>

#include "core/base/text.hpp"
#include "listing.hpp"
#include "scanner_check.hpp"

using namespace aloft;
using namespace aloft::kubernetes;
using nlohmann::json;
using test::dice;

namespace {

/// Writes listings with their keys in any order, spaces anywhere, and parts that only look like what counts.
class listing_writer {
public:
  explicit listing_writer(dice& random) : random_{random} {}

  std::string listing(size_t pods) {
    std::vector<std::string> items;
    for (size_t i = 0; i < pods; ++i)
      items.push_back(pod(i));
    return random_.space() +
           object({{"kind", random_.one_of({"\"List\"", "\"PodList\""})},
                   {"metadata", object({{"resourceVersion", "\"7\""}})},
                   {"items", list(items)}}) +
           random_.space();
  }

private:
  using members = std::vector<std::pair<std::string, std::string>>;

  std::string key(std::string name) {
    if (random_.below(12) == 0) {
      constexpr std::string_view hex = "0123456789abcdef";
      const size_t at = random_.below(name.size());
      name.replace(at, 1, std::string{"\\u00"} + hex[name[at] / 16] + hex[name[at] % 16]);
    }
    return '"' + name + '"';
  }

  std::string object(members all, bool with_noise = true) {
    if (with_noise && random_.below(3) == 0)
      all.emplace_back("managedFields", random_.value(3));
    std::vector<std::string> written;
    for (const auto& [name, value] : all)
      if (!value.empty())
        written.insert(written.begin() + static_cast<std::ptrdiff_t>(random_.below(written.size() + 1)),
                       key(name) + random_.space() + ':' + random_.space() + value);
    return '{' + random_.space() + join(written, ',' + random_.space()) + random_.space() + '}';
  }

  std::string list(const std::vector<std::string>& all) {
    return '[' + random_.space() + join(all, random_.space() + ',' + random_.space()) + ']';
  }

  std::string amounts() {
    const auto amount = [&] { return random_.one_of({"", "", "\"0\"", "\"1\"", "\"2\"", "4"}); };
    if (random_.below(4) == 0)
      return random_.one_of({"", "null"});
    return object({{"cpu", "\"250m\""}, {"nvidia.com/gpu", amount()}, {"amd.com/gpu", amount()}}, false);
  }

  std::string containers(size_t count) {
    std::vector<std::string> all;
    for (size_t i = 0; i < count; ++i)
      all.push_back(object({{"name", random_.text()},
                            {"restartPolicy", random_.one_of({"", "\"Always\""})},
                            {"resources", object({{"requests", amounts()}, {"limits", amounts()}})}}));
    return list(all);
  }

  std::string pod(size_t number) {
    const auto metadata =
        object({{"name", "\"pod-" + std::to_string(number) + '"'},
                {"namespace", random_.one_of({"\"a\"", "\"b\"", "\"cw-hpc-verification\""})},
                {"uid", random_.text()},
                {"annotations", R"({"spec":{"nodeName":"decoy"},"items":[{}]})"},
                {"deletionTimestamp", random_.one_of({"", "null", "\"2030-01-01\""})}});
    const auto spec = object({{"nodeName", random_.one_of({"", "\"n1\"", "\"n2\"", "\"n\\u0033\""})},
                              {"containers", containers(1 + random_.below(2))},
                              {"initContainers", containers(random_.below(4))},
                              {"overhead", amounts()}});
    const auto phase = random_.one_of({"\"Running\"", "\"Pending\"", "", "\"Succeeded\"", "\"Failed\""});
    return object({{"kind", random_.one_of({"", "\"Pod\""})},
                   {"metadata", metadata},
                   {"spec", spec},
                   {"status", object({{"phase", phase}})}});
  }

  dice& random_;
};

int amount_in(json& amounts, const std::string& resource, int otherwise) {
  const auto& amount = amounts[resource];
  return amount.is_null()     ? otherwise
         : amount.is_string() ? std::stoi(amount.get<std::string>())
                              : int{amount};
}

/// The rule as the scheduler writes it, on a whole parsed pod.
int held_by(json& spec, const std::string& resource) {
  const auto asked = [&](json& container) {
    auto& resources = container["resources"];
    return amount_in(resources["requests"], resource, amount_in(resources["limits"], resource, 0));
  };
  int running = 0;
  int sidecars = 0;
  int starting = 0;
  for (auto& each : spec["containers"])
    running += asked(each);
  for (auto& each : spec["initContainers"]) {
    starting = std::max(starting, sidecars + asked(each));
    if (each["restartPolicy"] == "Always")
      sidecars += asked(each);
  }
  return std::max(running + sidecars, starting) + amount_in(spec["overhead"], resource, 0);
}

std::vector<std::string> parse_plainly(const std::string& text) {
  std::vector<std::string> pods;
  auto whole = json::parse(text);
  for (auto& item : whole["items"]) {
    auto& metadata = item["metadata"];
    const auto space = metadata["namespace"].get<std::string>();
    pod_holding pod{space + '/' + metadata.value("name", "") + '/' + metadata.value("uid", ""),
                    item["spec"].value("nodeName", "")};
    pod.is_ending = !metadata["deletionTimestamp"].is_null();
    const auto phase = item["status"].value("phase", "");
    if (!pod.node.empty() && phase != "Succeeded" && phase != "Failed" && space != "cw-hpc-verification")
      for (const auto* resource : {"amd.com/gpu", "nvidia.com/gpu"})
        if (const int amount = held_by(item["spec"], resource); amount > 0)
          pod.held.emplace_back(resource, amount);
    if (pod.held.empty())
      pod.node.clear();
    pods.push_back(test::describe(pod));
  }
  return pods;
}

std::vector<std::string_view> cut_at_random(std::string_view text, dice& random, size_t longest) {
  std::vector<std::string_view> chunks;
  for (; !text.empty(); text.remove_prefix(chunks.back().size()))
    chunks.push_back(text.substr(0, random.below(longest + 1)));
  return chunks;
}

bool reads_as(const std::vector<std::string_view>& chunks, scan::function scanner,
              const std::vector<std::string>& expected) {
  const auto read = test::read_chunks(chunks, scanner);
  return read && read->pods == expected && read->end.resource_version == "7";
}

} // namespace

TEST_CASE(
    "a listing that is cut in two anywhere, or into equal chunks of any size, reads as a plain parse does") {
  const unsigned seed = GENERATE(range(0U, 3U));
  dice random{seed};
  const auto text = (seed == 0 ? "\xef\xbb\xbf" : "") + listing_writer{random}.listing(2);
  const std::string_view whole = text;
  const auto expected = parse_plainly(text);
  for (const auto& [name, scanner] : scan::implementations()) {
    for (size_t size = 1; size <= text.size(); ++size) {
      std::vector<std::string_view> equal;
      for (size_t start = 0; start < text.size(); start += size)
        equal.push_back(whole.substr(start, size));
      if (!reads_as({whole.substr(0, size), whole.substr(size)}, scanner, expected) ||
          !reads_as(equal, scanner, expected))
        FAIL("seed " << seed << ", " << name << ", size " << size << ": " << text);
    }
  }
  CHECK(expected.size() == 2);
}

TEST_CASE("random listings in random chunks read as a plain parse does") {
  for (unsigned seed = 0; seed < 80; ++seed) {
    dice random{seed};
    const auto text = listing_writer{random}.listing(random.below(seed % 10 == 0 ? 60 : 6));
    const auto expected = parse_plainly(text);
    for (const auto& [name, scanner] : scan::implementations()) {
      for (const size_t longest : {3, 100, 50'000}) {
        CAPTURE(seed, name, longest);
        REQUIRE(reads_as(cut_at_random(text, random, longest), scanner, expected));
      }
    }
  }
}

TEST_CASE("every truncation of a listing fails") {
  const unsigned seed = GENERATE(range(0U, 4U));
  dice random{seed};
  const auto text = listing_writer{random}.listing(3);
  for (const auto& [name, scanner] : scan::implementations()) {
    CAPTURE(seed, name);
    for (size_t size = 0; size <= text.rfind('}'); ++size)
      if (test::read_chunks({std::string_view{text}.substr(0, size)}, scanner))
        FAIL("it passed with " << size << " bytes");
    CHECK(test::read_chunks({text}, scanner).has_value());
  }
}

TEST_CASE("a listing that a plain parse refuses is refused") {
  size_t refused = 0;
  for (unsigned seed = 0; seed < 40; ++seed) {
    dice random{seed};
    const auto sound = listing_writer{random}.listing(2);
    for (int round = 0; round < 60; ++round) {
      const auto text = random.damage(sound);
      if (json::accept(text))
        continue;
      ++refused;
      for (const auto& [name, scanner] : scan::implementations())
        if (test::read_chunks(cut_at_random(text, random, 300), scanner))
          FAIL("seed " << seed << ", " << name << ": " << text);
    }
  }
  CHECK(refused > 500);
}

TEST_CASE("a part that nobody reads is refused exactly when it is not JSON") {
  std::set<bool> outcomes;
  for (unsigned seed = 0; seed < 8000; ++seed) {
    dice random{seed};
    const auto text = R"({"items":[{"metadata":{"name":"a"},"spec":{"volumes":)" +
                      random.damage(random.container(seed % 2 == 0, 4)) + "}}]}";
    // JSON's grammar has no bound on numbers, and lets an escape be half a surrogate pair; nlohmann does not.
    const auto is_beyond_grammar = [&] {
      try {
        return json::parse(text).is_discarded();
      } catch (const json::exception& error) {
        return error.id == 406 || std::string_view{error.what()}.contains("surrogate");
      }
    };
    const bool is_read = test::read_listing(text).has_value();
    if (is_read != json::accept(text) && !is_beyond_grammar())
      FAIL("seed " << seed << ": " << text);
    outcomes.insert(is_read);
  }
  CHECK(outcomes.size() == 2);
}

TEST_CASE("all scanners find the same brackets and the same fault, however the text is sliced") {
  for (unsigned seed = 0; seed < 2000; ++seed) {
    CAPTURE(seed);
    REQUIRE(test::find_disagreement(seed) == "");
  }
}
