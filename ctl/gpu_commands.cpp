#include <set>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "core/cluster/accelerators.hpp"
#include "core/config/rulebook.hpp"
#include "ctl/client.hpp"
#include "ctl/commands.hpp"
#include "ctl/console.hpp"
#include "ctl/gpu_file.hpp"
#include "ctl/gpu_tables.hpp"
#include "ctl/price_tables.hpp"
#include "provision/kubernetes/listing/pools.hpp"
#include "provision/registered_rules.hpp"

namespace aloft::ctl {
namespace {

/// `MODEL[:COUNT]`.
struct model_filter {
  std::string typed;
  std::string name;
  std::optional<int> count;

  bool admits(const api::gpu_share& share) const {
    const auto& model = share.accelerator.value_or("");
    const auto total = share.total.value_or(0);
    if (share.resource == kubernetes::tpu_resource) {
      const auto wanted = kubernetes::tpu_request_for(name, count.value_or(1));
      const bool names_size = count || !equals_ignoring_case(wanted.model, name);
      if (wanted.model == kubernetes::tpu_request_for(model, 1).model)
        return !names_size || wanted.chips == total;
    }
    const bool is_named =
        name == share.resource || accelerator_matches(name, model) || accelerator_model(name) == model;
    return is_named && total >= count.value_or(0);
  }
};

result<std::optional<model_filter>> read_filter(std::vector<std::string> words) {
  // Newer versions of SkyPilot say `gpus list`.
  if (!words.empty() && words.front() == "list")
    words.erase(words.begin());
  if (words.empty())
    return std::nullopt;
  if (words.front() == "label")
    return fail(
        ec::unsupported, "aloft does not label nodes",
        "install NVIDIA's GPU feature discovery, or: kubectl label node NODE skypilot.co/accelerator=h100");
  if (words.size() > 1)
    return fail(ec::invalid, "unexpected word " + quote(words[1]), "name one model, such as H100 or H100:8");
  const auto parts = split(words.front(), ':');
  model_filter filter{words.front(), std::string{trim(parts.front())}};
  if (parts.size() == 2)
    filter.count = parse_number<int>(trim(parts.back()));
  if (filter.name.empty() || (parts.size() > 1 && filter.count.value_or(0) < 1))
    return fail(ec::invalid, quote(words.front()) + " is not a model, or a model and a whole count above 0",
                "for example: H100, or H100:8");
  return filter;
}

/// Empty for everywhere.
result<std::string> read_place(const arguments& given) {
  const bool in_parts = given.has("cloud") || given.has("region");
  if (int{in_parts} + given.has("infra") + given.has("from") > 1)
    return fail(ec::invalid, "--from, --infra and --cloud with --region exclude each other");
  if (given.has("region") && !given.has("cloud"))
    return fail(ec::invalid, "--region needs --cloud", "for example: aloftctl gpus --infra k8s/prod");
  if (!in_parts)
    return given.value("infra").value_or("");
  return *given.value("cloud") + (given.has("region") ? '/' + *given.value("region") : "");
}

/// What a place has: nodes to count, prices in a catalog, or either if it names no provider.
struct place_kind {
  bool has_nodes = true;
  bool has_prices = true;
};

place_kind kind_of(const std::string& place) {
  const auto provider = to_lower(split(place, '/').front());
  if (provider.empty() || provider == "*")
    return {.has_nodes = !place.contains('/')};
  const bool is_cloud = registered_rules().cloud_named(provider) != nullptr;
  return {!is_cloud, is_cloud};
}

/// The parameters that say where to look.
std::string query_for(const arguments& given, const std::string& place) {
  const auto workspace = given.value("workspace");
  return (place.empty() ? "" : "&infra=" + percent_encode(place)) +
         (workspace ? "&workspace=" + percent_encode(*workspace) : "");
}

result<api::price_report> ask_for_prices(client& daemon, const std::string& where,
                                         const std::optional<model_filter>& filter, bool all_regions) {
  auto target = fmt::format("/v1/prices?all_regions={}{}", all_regions, where);
  if (filter)
    target += "&accelerator=" + percent_encode(filter->name);
  if (filter && filter->count)
    target += fmt::format("&count={}", *filter->count);
  return daemon.get<api::price_report>(target);
}

/// Leaves of each node the accelerators that the filter admits, and says what there is if that is none.
void apply(const model_filter& filter, std::vector<api::gpu_node>& nodes) {
  std::set<std::string> models;
  std::vector<api::gpu_node> kept;
  for (auto& node : nodes) {
    auto shares = shares_of(node);
    for (const auto& share : shares)
      models.insert(share.accelerator.value_or(share.resource));
    std::erase_if(shares, [&](const api::gpu_share& share) { return !filter.admits(share); });
    if (shares.empty())
      continue;
    auto& row = kept.emplace_back(api::gpu_node{node.context, node.name});
    for (auto& share : shares)
      add_share(row, std::move(share));
    row.reason = std::move(node.reason);
    row.topology = std::move(node.topology);
  }
  if (kept.empty() && !models.empty())
    say(fmt::format("no node has {}; the models are {}", quote(filter.typed),
                    join({models.begin(), models.end()}, ", ")));
  nodes = std::move(kept);
}

struct findings {
  api::gpu_report counted;
  /// Nothing if none were asked for.
  std::optional<api::price_report> priced;
};

result<findings> look_up(const arguments& given, const std::string& place,
                         const std::optional<model_filter>& filter) {
  if (given.has("from")) {
    ALOFT_LET(counted, read_gpu_file(*given.value("from")));
    return findings{std::move(counted)};
  }
  ALOFT_LET(daemon, client::locate());
  const auto kind = kind_of(place);
  findings found;
  if (kind.has_nodes) {
    ALOFT_LET(counted, daemon.get<api::gpu_report>("/v1/gpus?" + query_for(given, place)));
    found.counted = std::move(counted);
  }
  if (kind.has_prices && (!kind.has_nodes || filter || given.has("all"))) {
    ALOFT_LET(priced, ask_for_prices(daemon, query_for(given, place), filter, given.has("all-regions")));
    found.priced = std::move(priced);
  }
  return found;
}

void print_tables(const std::vector<api::gpu_node>& nodes, const api::price_report& priced) {
  if (!nodes.empty()) {
    model_table(nodes).print();
    print("\n");
    node_table(nodes).print();
  }
  if (!priced.prices.empty()) {
    print(nodes.empty() ? "" : "\n");
    print_prices(priced.prices);
  }
  say_ages(priced.catalogs);
}

outcome gpus(const arguments& given) {
  const auto filter = read_filter(given.words);
  if (!filter)
    return usage_error(filter.error().message, filter.error().hint);
  const auto place = read_place(given);
  if (!place)
    return usage_error(place.error().message, place.error().hint);
  if (given.all("from").size() > 1)
    return usage_error("--from takes one file", "`kubectl get nodes,pods -A -o json` prints both in one");

  ALOFT_LET(all, look_up(given, *place, *filter));
  auto& found = all.counted;
  const bool is_priced = all.priced.has_value();
  const auto priced = std::move(all.priced).value_or(api::price_report{});
  if (found.nodes.empty() && found.failures.empty() && priced.catalogs.empty() && !given.wants_json())
    say("no node has accelerators, and no pod holds any");
  if (*filter)
    apply(**filter, found.nodes);
  for (const auto& text : priced.notices)
    notice(text);
  if (!given.wants_json())
    print_tables(found.nodes, priced);
  else if (is_priced)
    print(to_json(api::gpu_overview{found.nodes, found.failures, priced.prices, priced.catalogs}) + '\n');
  else
    print(to_json(found) + '\n');
  for (const auto& each : found.failures)
    report({ec::failed, fmt::format("{}: {}", each.context, each.message), each.hint.value_or("")});
  return found.failures.empty() ? done : failed;
}

constexpr option options[] = {
    {"infra", 0, "PLACE", "Only there: local, k8s[/CONTEXT], ssh[/POOL] or CLOUD[/REGION]"},
    {"cloud", 0, "CLOUD", "The first part of --infra"},
    {"region", 0, "REGION", "The second part of --infra"},
    {"from", 0, "FILE", "Read a saved listing, and ask no daemon; - is standard input"},
    {"all", 'a', "", "Also show the clouds' prices of all models"},
    {"all-regions", 0, "", "Show prices in every region, and not only in the cheapest"},
    flags::workspace,
    flags::output,
    {"config", 0, "FILE"},
};

constexpr command gpu_table[] = {
    {"gpus", "[MODEL[:COUNT]]", 0, 2, gpus, "Show which GPUs are free, and what they cost in the clouds",
     "With a model, the nodes that have it, and its prices.\n"
     "With a count, nodes that have at least that many, and machines that have just that many.\n"
     "--from reads what `kubectl get nodes,pods -A -o json` or `kubectl get pods -A -o json` prints.",
     options, false, "gpus\ngpus H100\ngpus H100:8 --infra k8s/prod\ngpus --from cluster.json.gz -o json"},
    {"show-gpus", "[MODEL[:COUNT]]", 0, 2, gpus, "The same as gpus", "", options, false, "show-gpus H100"},
};

} // namespace

std::span<const command> gpu_commands() {
  return gpu_table;
}

} // namespace aloft::ctl
