#include "provision/kubernetes/live_index.hpp"

#include "os/system.hpp"

namespace aloft::kubernetes {
namespace {

/// A server that has shown its nodes is alive, and a page of pods may take it a while to begin.
constexpr int pods_silence_factor = 3;

} // namespace

live_index::live_index(io::event_loop& loop, std::shared_ptr<api> server, feed_timing timing)
    : server_{std::move(server)},
      ledger_{accelerator_keys{os::environment_variable("CUSTOM_GPU_RESOURCE_KEY").value_or("")}},
      nodes_{loop, *server_, item_kind::node, ledger_, timing},
      pods_{loop, *server_, item_kind::pod, ledger_, timing} {}

awaitable<result<const gpu_ledger*>> live_index::current(need wanted, forbearance limits) {
  ALOFT_CO_TRY(co_await nodes_.catch_up(limits));
  if (wanted == need::nodes)
    co_return &ledger_;
  if (!ledger_.has_accelerators()) {
    pods_.stop();
    // A node whose devices have all failed still has a row, which must not blame a listing.
    ledger_.forget_pods("");
    pods_failure_.reset();
    co_return &ledger_;
  }
  limits.silence *= pods_silence_factor;
  const auto caught_up = co_await pods_.catch_up(limits);
  pods_failure_ = caught_up ? std::nullopt : std::optional{caught_up.error()};
  if (!caught_up) {
    pods_.forget();
    if (is_missing_right(caught_up.error()))
      ledger_.forget_pods("no right to list the pods of all namespaces");
  }
  co_return &ledger_;
}

} // namespace aloft::kubernetes
