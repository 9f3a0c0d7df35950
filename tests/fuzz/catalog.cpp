#include "core/catalog/catalog.hpp"

#include "core/base/ensure.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace aloft;
  const auto read = read_catalog({"vms.csv", {data, size}}, {.name = "any", .has_spot = true});
  for (const auto& type : read.value_or(catalog{}).types)
    for (const auto& one : type.listings)
      ensure(one.place < read->places.size() && one.price >= 0 && one.spot_price >= 0,
             "a listing has a place and prices");
  return 0;
}
