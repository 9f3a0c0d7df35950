#include "provision/runpod/runpod.hpp"

#include "provision/cloud/credential_files.hpp"
#include "provision/json_driver/kind.hpp"
#include "provision/runpod/names.hpp"
#include "provision/runpod/pod_json.hpp"
#include "provision/runpod/pods.hpp"

namespace aloft::runpod {
namespace {

using namespace json_driver;
using enum cloud::meaning;

constexpr market prices{.name = "runpod"};

/// A lack of capacity has no code, and shares its status with a broken rule.
constexpr cloud::refusal_rule rules[] = {
    {.meaning = no_capacity, .words = "no longer any instances available"},
    {.meaning = no_capacity, .words = "no instances currently available"},
    {.meaning = no_capacity, .words = "not enough free GPUs"},
    {.meaning = no_capacity, .words = "does not have the resources"},
    // For a create, it means that one pool is closed to the account.
    {.meaning = bad_credentials, .status = 403, .extent = reach::offer},
    {.meaning = not_yet, .status = 409}};

std::optional<cloud::complaint> complaint_in(int status, const json_value& body) {
  return cloud::complaint_at(status, body, {"title"}, {"errors.0", "detail"});
}

result<cloud::api_key> parse_key(const std::string& /*path*/, const std::string& text) {
  if (auto key = cloud::setting_in(text, "default", "api_key"))
    return cloud::api_key{std::move(*key)};
  return fail(ec::forbidden, "it has no `api_key` under `[default]`");
}

order action(const char* name) {
  return {"POST", "/pods/{id}/action", json_value::object({{"action", name}})};
}

/// It has no `create`, since `pods` gives that order.
description describe() {
  return {
      .market = prices,
      .display_name = "RunPod",
      .base_url = "https://api.runpod.io/v2",
      .keys = {"RUNPOD_API_KEY", {"~/.runpod/config.toml"}, parse_key},
      .refusals = {complaint_in, rules,
                   "make a key with all permissions at https://console.runpod.io/user/settings, and run "
                   "`runpod config`"},
      .secret_fields = {"password", "env.ALOFT_HOST_KEY"},
      // RunPod's example of a limit is 60 calls in a minute.
      .limits = {{"calls", 10, 1s}},
      .mark = registry_mark(),
      .machines = {paged("/pods", "pods")},
      .read = read_pod,
      .statuses = {.running = "RUNNING", .stopped = "EXITED", .failed = "ERROR", .gone = "TERMINATED"},
      .terminate = {"DELETE", "/pods/{id}"},
      .stop = action("stop"),
      .start = action("start"),
      .user = "root",
      // For the host key in it.
      .takes_cloud_config = true,
      .rents_containers = true,
      .takes_disk_size = true,
      .ports = port_policy::set_at_launch,
  };
}

class runpod_kind final : public json_driver::kind {
public:
  explicit runpod_kind(const provider_context& context) : kind{describe(), context} {}

  bool has_volumes() const override { return true; }

  awaitable<result<offer_list>> offers(offer_query query) override {
    ALOFT_CO_LET(found, co_await kind::offers(query));
    found.complete = [usual = std::move(found.complete), pinned_to = query.pinned_to](offer machine) {
      machine = usual(std::move(machine));
      machine.account = pinned_to.value_or(machine.account);
      // A stop wipes all but the lasting disk, which a pod with a network volume or without GPUs cannot have.
      machine.can_stop = !pinned_to && !is_cpu_type(machine.instance_type);
      return machine;
    };
    co_return found;
  }

  std::unique_ptr<provider> open(const account& which) override {
    return std::make_unique<pods>(shared(), which);
  }
};

} // namespace

registration entry() {
  return {[](const provider_context& context) { return std::make_unique<runpod_kind>(context); }, prices};
}

} // namespace aloft::runpod
