// A listing gives the same answer from every scanner, wherever it is cut.
#include "core/base/ensure.hpp"
#include "provision/kubernetes/listing/readers.hpp"

namespace {

using namespace aloft::kubernetes;

std::optional<std::string> summary_of(std::string_view json, size_t chunk_bytes, scan::function scanner) {
  std::string seen;
  const auto on_pod = [&](const pod_holding& pod) {
    seen += pod.id + pod.node;
    for (const auto& [resource, amount] : pod.held)
      seen += resource + std::to_string(amount);
  };
  listing_reader reader{
      item_kind::pod, {}, {on_pod, [&](const node_summary& node) { seen += node.name; }}, scanner};
  for (size_t at = 0; at < json.size(); at += chunk_bytes) {
    // A copy, so that a read past its end is noticed.
    const auto chunk = json.substr(at, chunk_bytes);
    const std::vector<char> exact(chunk.begin(), chunk.end());
    if (!reader.feed({exact.data(), exact.size()}))
      return std::nullopt;
  }
  const auto end = reader.finish();
  return end ? std::optional{seen + end->next_page + std::to_string(end->pods)} : std::nullopt;
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const auto scanners = scan::implementations();
  const auto whole = summary_of({data, size}, size + 1, scanners.front().run);
  for (const auto& scanner : scanners)
    aloft::ensure(summary_of({data, size}, size % 97 + 1, scanner.run) == whole, "every reading agrees");
  return 0;
}
