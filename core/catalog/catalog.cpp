#include "core/catalog/catalog.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/catalog/csv.hpp"
#include "core/catalog/devices.hpp"

namespace aloft {
namespace {

enum column : size_t { name, cpus, memory, price, region, model, count, spot_price, zone, gpu_info, arch };
constexpr auto titles = std::to_array<std::string_view>({"InstanceType", "vCPUs", "MemoryGiB", "Price",
                                                         "Region", "AcceleratorName", "AcceleratorCount",
                                                         "SpotPrice", "AvailabilityZone", "GpuInfo", "Arch"});
/// The first so many.
constexpr size_t required_columns = 7;

/// Some catalogs write 99999999 where there is no price.
constexpr double placeholder_price = 1e6;

using fields = std::span<const std::string_view>;
/// By `column`.
using row = std::array<std::string_view, titles.size()>;

/// Where each column is; past the end if it is absent.
result<std::array<size_t, titles.size()>> find_columns(fields header) {
  std::array<size_t, titles.size()> positions{};
  for (size_t i = 0; i < titles.size(); ++i) {
    const auto is_it = [&](std::string_view title) { return equals_ignoring_case(title, titles[i]); };
    positions[i] = static_cast<size_t>(std::ranges::find_if(header, is_it) - header.begin());
    if (i < required_columns && positions[i] == header.size())
      return fail(ec::invalid, fmt::format("there is no column {}", titles[i]),
                  "a catalog is UTF-8, with the names of its fields in its first line");
  }
  return positions;
}

result<double> number_in(const row& cells, column which, double if_empty) {
  if (cells[which].empty())
    return if_empty;
  if (const auto value = parse_number<double>(cells[which]); value && *value >= 0 && *value < not_offered)
    return *value;
  return fail(ec::invalid, fmt::format("{} cannot be {}", titles[which], quote(cells[which].substr(0, 40))));
}

result<double> price_in(const row& cells, column which) {
  ALOFT_LET(value, number_in(cells, which, not_offered));
  return value < placeholder_price ? value : not_offered;
}

result<machine_type> type_in(const row& cells) {
  ALOFT_LET(cpu_count, number_in(cells, cpus, 0));
  ALOFT_LET(memory_gib, number_in(cells, memory, 0));
  ALOFT_LET(devices, number_in(cells, count, 0));
  if (cells[model].empty() ? cells[name].empty() : devices == 0)
    return fail(ec::invalid, fmt::format("{} is missing", titles[cells[model].empty() ? name : count]));
  machine_type type{std::string{cells[name]}, cpu_count, memory_gib};
  if (!cells[model].empty()) {
    type.accelerator = describe_device(cells[model], cells[gpu_info], devices);
    type.accelerator_count = devices;
  }
  type.is_arm64 =
      cells[arch].starts_with("arm64") || cells[arch] == "aarch64" || needs_arm64_host(cells[model]);
  return type;
}

/// Gathers rows by type and place. Their text must outlive it.
class catalog_builder {
public:
  result<void> add(const row& cells) {
    ALOFT_LET(on_demand, price_in(cells, price));
    ALOFT_LET(spot, price_in(cells, spot_price));
    // A type that no region has at present is listed all the same.
    if (cells[region].empty() || std::min(on_demand, spot) == not_offered)
      return {};
    ALOFT_LET(type, type_index(cells));
    const auto place = places_.try_emplace({cells[region], cells[zone]}, places_.size()).first->second;
    made_.types[type].listings.push_back({place, on_demand, spot});
    return {};
  }

  catalog finish() && {
    std::vector<size_t> renumbered(places_.size());
    for (const bool in_us : {true, false}) {
      for (const auto& [place, number] : places_) {
        if (equals_ignoring_case(place.first.substr(0, 2), "us") != in_us)
          continue;
        renumbered[number] = made_.places.size();
        made_.places.push_back({std::string{place.first}, std::string{place.second}});
      }
    }
    for (auto& type : made_.types) {
      auto& all = type.listings;
      for (auto& each : all)
        each.place = renumbered[each.place];
      std::ranges::sort(all, {},
                        [](const listing& one) { return std::tie(one.place, one.price, one.spot_price); });
      const auto in_one_place = [](const listing& a, const listing& b) { return a.place == b.place; };
      all.erase(std::unique(all.begin(), all.end(), in_one_place), all.end());
      all.shrink_to_fit();
    }
    share_device_facts();
    return std::move(made_);
  }

private:
  /// On a marketplace, one name can stand for several shapes.
  using shape = std::array<std::string_view, 5>;

  result<size_t> type_index(const row& cells) {
    const shape key{cells[name], cells[model], cells[count], cells[cpus], cells[memory]};
    if (last_type_ == types_.end() || last_type_->first != key)
      last_type_ = types_.find(key);
    if (last_type_ == types_.end()) {
      ALOFT_LET(type, type_in(cells));
      last_type_ = types_.emplace(key, made_.types.size()).first;
      made_.types.push_back(std::move(type));
    }
    return last_type_->second;
  }

  /// Only a row with one device tells the size of a model that is new to us.
  void share_device_facts() {
    std::map<std::string, double> sizes;
    for (const auto& type : made_.types)
      if (type.accelerator.memory_gib > 0)
        sizes.try_emplace(type.accelerator.model, type.accelerator.memory_gib);
    for (auto& type : made_.types)
      if (type.accelerator.memory_gib == 0)
        type.accelerator.memory_gib = sizes[type.accelerator.model];
  }

  catalog made_;
  std::map<shape, size_t> types_;
  std::map<shape, size_t>::iterator last_type_ = types_.end();
  std::map<std::pair<std::string_view, std::string_view>, size_t> places_;
};

} // namespace

double rounded_usd(double value) {
  return std::round(value * 1e8) / 1e8;
}

result<catalog> read_catalog(const source_file& file, const market& cloud) {
  csv_reader reader{file};
  ALOFT_LET(header, reader.next());
  const size_t width = header.size();
  const auto positions = find_columns(header);
  if (!positions)
    return fail(ec::invalid, reader.located(positions.error().message), positions.error().hint);

  catalog_builder builder;
  size_t bad_rows = 0;
  std::string first_flaw;
  for (;;) {
    ALOFT_LET(line, reader.next());
    if (line.empty())
      break;
    if (line.size() != width)
      return fail(ec::invalid, reader.located(fmt::format("the row has {}, and the first line {}",
                                                          counted(line.size(), "field"), width)));
    row cells;
    for (size_t i = 0; i < cells.size(); ++i)
      cells[i] = (*positions)[i] < width ? line[(*positions)[i]] : "";
    if (const auto added = builder.add(cells); !added && bad_rows++ == 0)
      first_flaw = reader.located(added.error().message);
  }

  auto made = std::move(builder).finish();
  if (cloud.complete != nullptr)
    cloud.complete(made);
  std::erase_if(made.types,
                [](const machine_type& type) { return type.name.empty() || type.listings.empty(); });
  if (made.types.empty())
    return fail(ec::invalid, bad_rows > 0 ? first_flaw : printable(file.name) + ": it prices no machine");
  if (bad_rows > 0)
    made.flaw = fmt::format("{}; {} left out", first_flaw,
                            bad_rows == 1 ? "the row is" : fmt::format("{} rows are", bad_rows));
  return made;
}

catalog catalog_of(const std::vector<quotation>& quotations) {
  using texts = std::array<std::string, titles.size()>;
  const auto text_of = [](double number) { return number == not_offered ? "" : fmt::format("{}", number); };
  std::map<texts, listing> lowest;
  for (const auto& one : quotations) {
    texts key;
    key[name] = one.instance_type;
    key[region] = one.region;
    key[zone] = one.zone;
    key[model] = one.accelerator;
    key[count] = text_of(one.accelerator_count);
    key[cpus] = text_of(one.cpus);
    key[memory] = text_of(one.memory_gib);
    auto& known = lowest[key];
    known.price = std::min(known.price, one.price_usd_per_hour.value_or(not_offered));
    known.spot_price = std::min(known.spot_price, one.spot_price_usd_per_hour.value_or(not_offered));
  }
  catalog_builder builder;
  for (const auto& [key, prices] : lowest) {
    const auto on_demand = text_of(rounded_usd(prices.price));
    const auto spot = text_of(rounded_usd(prices.spot_price));
    row cells;
    std::ranges::copy(key, cells.begin());
    cells[price] = on_demand;
    cells[spot_price] = spot;
    (void)builder.add(cells);
  }
  return std::move(builder).finish();
}

} // namespace aloft
