// Kubernetes's quantities. A task's own are reached through its file.
#include "provision/kubernetes/listing/quantity.hpp"

#include "core/base/ensure.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace aloft::kubernetes;
  const auto ones = parse_quantity({data, size});
  const auto thousandths = parse_quantity({data, size}, quantity_unit::thousandths);
  aloft::ensure(ones.has_value() == thousandths.has_value(), "the unit does not decide what is a quantity");
  if (ones > 0 && thousandths < INT64_MAX)
    aloft::ensure(*ones == (*thousandths - 1) / 1000 + 1, "both units round up");
  return 0;
}
