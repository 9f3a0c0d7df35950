#include <fmt/core.h>
#include <rapidcheck.h>

#include "catalogs.hpp"
#include "core/catalog/devices.hpp"
#include "core/optimizer/price_table.hpp"

using namespace aloft;
using namespace aloft::testing;

namespace {

strings lines_of(const catalog& prices) {
  strings lines;
  for (const auto& type : prices.types)
    for (const auto& sold : type.listings)
      lines.push_back(fmt::format("{} {}:{} {}/{} {} {}", type.name, type.accelerator.model,
                                  type.accelerator_count, prices.places[sold.place].region,
                                  prices.places[sold.place].zone, sold.price, sold.spot_price));
  return lines;
}

std::string error_of(const result<catalog>& read) {
  return read ? "no error" : read.error().message;
}

} // namespace

TEST_CASE("a catalog is read by its columns' names, however it was saved") {
  const std::string_view ending = GENERATE("\n", "\r\n", "\r");
  const auto read =
      read_as("vast", fmt::format("\xef\xbb\xbfRegion, price ,Extra,InstanceType,vCPUs,MemoryGiB,"
                                  "AcceleratorCount,AcceleratorName{0}"
                                  "\"Ontario, CA\",0.5,\"a{0}b\",\"x\"\"1\",4,8,1.0,L4{0}{0},,,,,,,{0}"
                                  "us,0,,y,4,8,0,",
                                  ending));
  REQUIRE(error_of(read) == "no error");
  CHECK(lines_of(*read) == strings{"x\"1 L4:1 Ontario, CA/ 0.5 inf", "y :0 us/ 0 inf"});
  CHECK(read->flaw.empty());
}

TEST_CASE("what has no region or no price is not on sale, and of two rows the cheaper counts") {
  const auto list = list_of("primeintellect",
                            "a,1,1,,,,,1,\n"
                            "b,1,1,,,r,,,\n"
                            "c,1,1,,,r,,2,99999999\n"
                            "c,1,1,,,r,,1,99999999\n"
                            "d,1,1,,,r,,,3\n");
  CHECK(lines_of(*list.prices) == strings{"c :0 r/ 1 inf", "d :0 r/ inf 3"});
}

TEST_CASE("a row with a bad value is left out, and named") {
  const std::string bad = GENERATE("-1", "nan", "inf", "1 USD", "\"1,5\"");
  const auto list = list_of("do", "a,1,1,,,r,,1,\nb,1,1,,,r,," + bad + ",\nc,1,1,L4,,r,,1,\n");
  CHECK(lines_of(*list.prices) == strings{"a :0 r/ 1 inf"});
  CHECK_THAT(list.prices->flaw,
             Catch::StartsWith("vms.csv:3: Price cannot be") && Catch::EndsWith("; 2 rows are left out"));
}

TEST_CASE("a file that is no catalog, or is cut short, is refused") {
  const auto error = [](std::string text) { return error_of(read_as("do", std::move(text))); };
  CHECK(error("") == "vms.csv:1: there is no column InstanceType");
  CHECK(error("<html>\n<body>Sign in</body>") == "vms.csv:1: there is no column InstanceType");
  CHECK(error(header) == "vms.csv: it prices no machine");
  CHECK(error(header + "a,1,1,,,r,,1,\nb,1,1") == "vms.csv:3: the row has 3 fields, and the first line 9");
  CHECK(error(header + "a,1,1,,,\"r") == "vms.csv:2: a quote is never closed");
  CHECK(error(header + "a,1,1,,,\"r\"x,,1,") == "vms.csv:2: a quoted field is not followed by a comma");
  CHECK(error(header + "a,x,1,,,r,,1,") == "vms.csv:2: vCPUs cannot be \"x\"");
}

TEST_CASE("no damage to a catalog yields a listing that has no place or a negative price") {
  const auto whole =
      header + "n1-standard-4,4,15,,,r,\"r-a\",1,0.5\n,,,T4,1,r,r-a,2,\n,,,tpu-v4-8,1,r,r-b,3,1\n";
  CHECK(rc::check([&](const std::vector<std::pair<std::uint8_t, std::uint8_t>>& edits) {
    auto text = whole;
    constexpr std::string_view letters = ",\"\n-.e9 ";
    for (size_t i = 0; i < std::min<size_t>(edits.size(), 3); ++i)
      text[header.size() + edits[i].first % (whole.size() - header.size())] =
          letters[edits[i].second % letters.size()];
    const auto prices = read_as("gcp", text).value_or(catalog{});
    for (const auto& type : prices.types)
      for (const auto& sold : type.listings)
        RC_ASSERT(sold.place < prices.places.size() && sold.price >= 0 && sold.spot_price >= 0);
  }));
}

TEST_CASE("a device's memory comes from its name, and only else from a row with one of them") {
  const auto size = [](std::string_view model, std::string_view stated = "", double count = 1) {
    return describe_device(model, fmt::format("{{'Gpus': [{{'MemoryInfo': {{'SizeInMiB': {}}}}}]}}", stated),
                           count)
        .memory_gib;
  };
  CHECK(size("L4", "91553", 4) == 24);
  CHECK(size("A100") == 40);
  CHECK(size("A100-80G") == 80);
  CHECK(size("A100-80GB-SXM") == 80);
  CHECK(size("RTX6000-Ada") == 48);
  CHECK(size("RTX PRO 6000 96GB", "0") == 96);
  CHECK(size("Z1", "32607") == 32);
  CHECK(size("Z1", "80") == 80);
  CHECK(size("Z1", "65214", 2) == 0);
  CHECK(describe_device("MI300X", "", 8).manufacturer == "amd");
  CHECK(describe_device("Z1", "{'Gpus': [{'Manufacturer': 'Zed', 'Count': 1}]}", 1).manufacturer == "zed");
}

TEST_CASE("names tell which machines are arm64, shared or special") {
  const auto kinds = [](std::string_view cloud, const strings& names) {
    std::string rows;
    for (const auto& name : names)
      rows += name + ",1,1,,,r,,1,\n";
    const auto list = list_of(cloud, rows);
    strings found;
    for (const auto& type : list.prices->types)
      found.push_back(fmt::format("{}{}{}", type.is_arm64 ? "a" : "", type.is_shared_core ? "s" : "",
                                  type.is_special ? "x" : ""));
    return found;
  };
  CHECK(kinds("aws", {"a1.large", "m6gd.large", "im4gn.large", "t4g.nano", "t3a.large", "g4dn.xlarge",
                      "trn1.2xlarge", "mac1.metal"}) == strings{"a", "a", "a", "as", "s", "", "", "x"});
  CHECK(kinds("azure", {"Standard_D2pls_v5", "Standard_B2pts_v2", "Standard_E8-4ds_v5", "Standard_NC6_Promo",
                        "Standard_NP10s"}) == strings{"a", "as", "", "", ""});
  CHECK(kinds("gcp", {"t2a-standard-1", "t2d-standard-1", "e2-medium", "e2-standard-2"}) ==
        strings{"a", "", "s", ""});
}

TEST_CASE("GCP's accelerators join the hosts that take them, where both are sold") {
  const auto list = list_of("gcp",
                            "a4-highgpu-8g,224,3968,,,r,r-a,0,0\n"
                            "a3-edgegpu-8g,208,1872,,,r,r-a,9,3\n"
                            "n1-standard-8,8,30,,,r,r-a,0.1,0.05\n"
                            "n1-standard-16,16,60,,,r,r-a,0.8,0.1\n"
                            "n2-standard-8,8,32,,,r,r-a,0.4,0.1\n"
                            ",,,B200,8,r,r-a,64,39\n"
                            ",,,B200,8,r,r-b,60,39\n"
                            ",,,V100,1,r,r-a,0.2,\n"
                            ",,,Z1,1,r,r-a,1,1\n"
                            ",,,tpu-v4-8,1,r,r-b,12,3\n");
  CHECK(lines_of(*list.prices) ==
        strings{"n1-standard-8 :0 r/r-a 0.1 0.05", "n1-standard-16 :0 r/r-a 0.8 0.1",
                "n2-standard-8 :0 r/r-a 0.4 0.1", "a4-highgpu-8g B200:8 r/r-a 64 39",
                "n1-standard-8 V100:1 r/r-a 0.3 0.25", "TPU-VM tpu-v4-8:1 r/r-b 12 3"});
}

TEST_CASE("prices are compared by instance type, each in its cheapest region") {
  const std::vector lists{list_of("aws",
                                  "g.1,4,16,T4,1,east,e1,0.6,0.3\n"
                                  "g.1,4,16,T4,1,east,e2,0.6,0.2\n"
                                  "g.1,4,16,T4,1,west,w1,0.7,0.1\n"
                                  "g.4,48,192,T4,4,west,w1,4,\n"
                                  "g5g.1,4,8,T4g,1,west,w1,0.4,\n"),
                          list_of("gcp",
                                  "n1-standard-1,1,3.75,,,r,r-a,0.05,0.01\n"
                                  "n1-highmem-4,4,26,,,r,r-a,0.2,0.05\n"
                                  "n1-highmem-8,8,52,,,r,r-a,0.4,0.1\n"
                                  ",,,T4,1,r,r-a,0.3,0.1\n")};
  const auto shown = [&](const price_query& query) {
    const auto report = compare_prices(lists, query);
    if (!report)
      return strings{report.error().message};
    strings lines;
    for (const auto& row : report->prices)
      lines.push_back(fmt::format("{} {} {} {}", row.infra, row.instance_type, row.price_usd_per_hour.value(),
                                  row.spot_price_usd_per_hour.value_or(-1)));
    lines.insert(lines.end(), report->notices.begin(), report->notices.end());
    return lines;
  };
  const auto* also = "the catalogs also have T4g";
  CHECK(shown({"t4"}) ==
        strings{"gcp/r n1-highmem-4 0.5 0.15", "aws/east g.1 0.6 0.2", "aws/west g.4 4 -1", also});
  CHECK(shown({"T4", 1, {}, true}) ==
        strings{"gcp/r n1-highmem-4 0.5 0.15", "aws/east g.1 0.6 0.2", "aws/west g.1 0.7 0.1", also});
  CHECK(shown({"T4", 1, {"", "WEST"}}) == strings{"aws/west g.1 0.7 0.1", also});
  CHECK(shown({"T4", 3}) == strings{"no price is listed for T4:3; the catalogs also have T4:1, T4:4, T4g"});
  CHECK(shown({"T4", 1, {"aws", "north"}}) == strings{"aws: there is no region \"north\""});
}
