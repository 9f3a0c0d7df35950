#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/single_flight.hpp"
#include "provision/provider.hpp"

namespace aloft::local {

struct gpu {
  /// As CUDA_VISIBLE_DEVICES names it.
  std::string index;
  std::string product;
  double memory_gib = 0;
};

/// What the daemon's machine has.
struct machine {
  int cpus = 1;
  double memory_gib = 0;
  std::vector<gpu> gpus;

  /// Without its GPUs, which take a program to find.
  static machine measure();
};

/// `H100:2, L4:1`, or `no GPUs`.
std::string describe(const std::vector<gpu>& gpus);

/// Asks nvidia-smi once, and again only if it failed. With no such program there are no GPUs.
class gpu_finder {
public:
  explicit gpu_finder(io::event_loop& loop) : loop_{loop} {}

  awaitable<result<std::vector<gpu>>> find();

private:
  awaitable<result<std::vector<gpu>>> ask();

  io::event_loop& loop_;
  io::single_flight<std::vector<gpu>> asking_;
  std::optional<std::vector<gpu>> answer_;
};

/// The nodes of `host` that would serve `wanted`, whether or not their GPUs are free now.
result<offer_list> offers_on(const machine& host, const resources& wanted, int num_nodes);

} // namespace aloft::local
