#pragma once

#include <catch2/catch.hpp>

#include "provision/kubernetes/listing/readers.hpp"

namespace aloft::test {

/// A pod in one line: `default/a/ node-1 nvidia.com/gpu=2 ending`.
inline std::string describe(const kubernetes::pod_holding& pod) {
  auto line = pod.id + ' ' + pod.node;
  for (const auto& [resource, amount] : pod.held)
    line += ' ' + resource + '=' + std::to_string(amount);
  return line + (pod.is_ending ? " ending" : "");
}

struct listed {
  std::vector<std::string> pods;
  std::vector<kubernetes::node_summary> nodes;
  kubernetes::page_end end;
};

inline result<listed> read_chunks(const std::vector<std::string_view>& chunks,
                                  kubernetes::scan::function scanner) {
  listed read;
  kubernetes::listing_reader reader{
      kubernetes::item_kind::pod,
      {"example.com/npu"},
      {[&](const kubernetes::pod_holding& pod) { read.pods.push_back(describe(pod)); },
       [&](kubernetes::node_summary node) { read.nodes.push_back(std::move(node)); }},
      scanner};
  for (const auto chunk : chunks)
    ALOFT_TRY(reader.feed(chunk));
  ALOFT_LET(end, reader.finish());
  read.end = end;
  return read;
}

inline result<listed> read_listing(std::string_view json) {
  return read_chunks({json}, kubernetes::scan::implementations().front().run);
}

inline listed must_read(std::string_view json) {
  auto read = read_listing(json);
  INFO((read ? "" : read.error().message));
  REQUIRE(read.has_value());
  return *read;
}

} // namespace aloft::test
