#include "provision/gcp/gcp.hpp"

#include <fmt/core.h>

#include "core/base/add_once.hpp"
#include "core/base/text.hpp"
#include "provision/cloud/remembered.hpp"
#include "provision/cloud/routed_offers.hpp"
#include "provision/gcp/errors.hpp"
#include "provision/gcp/gpu_direct.hpp"
#include "provision/gcp/market.hpp"
#include "provision/gcp/names.hpp"
#include "provision/gcp/project_machines.hpp"
#include "provision/gcp/reservations.hpp"
#include "provision/gcp/tpu_types.hpp"
#include "provision/ssh/access.hpp"

namespace aloft::gcp {
namespace {

void set_up_gpu_direct(ssh::access& login) {
  if (login.container_image.empty())
    login.container_image = gpu_direct_plugin_image;
  // The system has no NVIDIA Container Toolkit, so the options name the devices. The user's come last and
  // win.
  login.has_gpus = false;
  const auto options = gpu_direct_run_options();
  login.run_options.insert(login.run_options.begin(), options.begin(), options.end());
  login.boot_commands = {raw_json{json_value{gpu_direct_boot_script()}.dump()}};
}

/// Completes each machine that the optimizer chooses.
struct offer_maker {
  /// With no region.
  account owner;
  launch_settings settings;
  ssh::access_plan access;

  offer operator()(offer machine) const {
    auto details = settings.details;
    const bool has_tpu = is_tpu(machine.accelerator);
    const bool queues = has_tpu ? details.queues_for_tpu : details.run_duration.has_value();
    machine.account = owner;
    machine.account.region = machine.region;
    machine.account.scope = has_tpu ? tpu_scope : queues ? queued_scope : "";
    machine.image = details.image = has_tpu ? "" : access.machine_image(machine.region);
    machine.labels = settings.labels;
    machine.details = stored(details);
    machine.settling_time = 30s;
    // A queue is for the very time when there is no capacity.
    machine.refusal_memory = has_tpu && queues ? 0min : 3min;
    machine.needs_release = true;
    machine.hosts_per_node = has_tpu ? hosts_of_tpu(machine.accelerator) : 1;
    // The catalog prices a slice as a whole.
    machine.price_usd_per_hour /= machine.hosts_per_node;
    machine.can_stop = !machine.spot && !queues && machine.hosts_per_node == 1;
    if (queues && settings.queue_timeout >= 0s)
      machine.patience = settings.queue_timeout;
    machine.patience_is_firm = queues;
    if (details.uses_gpu_direct || details.queues_for_tpu)
      machine.boot_patience = 20min;

    auto login = access.for_machine(machine);
    login.user = login_user;
    login.proxy_command = settings.route.proxy_command_for(machine.region);
    // A TPU bills on when its host is off.
    login.can_power_off = !has_tpu && !queues;
    if (details.uses_gpu_direct && details.image.empty())
      set_up_gpu_direct(login);
    if (has_tpu && !login.container_image.empty())
      login.run_options.emplace_back("--privileged");
    ssh::store(login, machine);
    return machine;
  }
};

class gcp_kind final : public provider_kind {
public:
  explicit gcp_kind(const provider_context& context)
      : vendor_{std::make_shared<cloud::vendor>(context, "gcp", std::string{gcp::display_name})},
        tokens_{std::make_shared<cloud::access_tokens>(vendor_, how_to_sign_in)} {}

  std::string_view name() const override { return "gcp"; }
  std::string_view display_name() const override { return gcp::display_name; }

  awaitable<result<std::vector<account>>> accounts(const config& settings) override {
    const auto login = login_of_workspace(settings);
    ALOFT_CO_LET(keys, co_await vendor_->context().loop.offload([&] { return read_credentials(login); }));
    if (!is_plain_name(keys.project))
      co_return fail(ec::not_found,
                     keys.project.empty() ? "no project of GCP is chosen"
                                          : quote(keys.project) + " cannot be a project of GCP",
                     login == store_login{}
                         ? "run `gcloud config set project ID`, or set GOOGLE_CLOUD_PROJECT for the daemon"
                         : "set the workspace's gcp.project_id");
    co_return std::vector{account{.provider = "gcp", .name = keys.project, .key_file = login.name}};
  }

  awaitable<result<offer_list>> offers(offer_query query) override {
    ALOFT_CO_LET(named, co_await accounts(query.config));
    const auto& owner = named.front();
    ALOFT_CO_LET(settings, read_launch_settings(query.config, query.wanted, owner.name));
    ALOFT_CO_LET(access, ssh::access_plan::from(query));
    ALOFT_CO_LET(list, cloud::routed_offers(settings.route, name(), query.wanted));
    list.notices = std::move(settings.notices);
    if (settings.details.uses_gpu_direct && access.names_machine_image())
      list.notices.emplace_back(
          "with a disk image of your own, aloft makes GPU Direct's networks but leaves the guest as it is");
    if (settings.details.wants_reservations())
      co_await note_reserved(project_of(owner), settings.details, query.num_nodes, list);
    list.complete = offer_maker{owner, std::move(settings), std::move(access)};
    co_return list;
  }

  std::unique_ptr<provider> open(const account& which) override {
    return (which.scope == tpu_scope ? open_tpus : open_instances)(project_of(which), which);
  }

private:
  std::shared_ptr<project> project_of(const account& which) {
    auto& known = projects_[{which.name, which.key_file}];
    if (!known)
      known = std::make_shared<project>(vendor_, tokens_, which.name, which.key_file);
    return known;
  }

  awaitable<void> note_reserved(std::shared_ptr<project> api, launch_details details, int num_nodes,
                                offer_list& list) {
    const auto usable =
        co_await reservations_.get(api->id() + stored(details).text, usable_reservations(*api, details, ""));
    if (!usable) {
      list.notices.push_back("cannot read the reservations: " + usable.error().message);
      co_return;
    }
    for (const auto& one : *usable)
      if (one.free >= num_nodes)
        add_once(list.reserved, {region_in(one.path), one.instance_type});
    if (list.reserved.empty() && !details.reservations.empty())
      list.notices.emplace_back("none of gcp.specific_reservations is ready and has room for all nodes");
  }

  std::shared_ptr<cloud::vendor> vendor_;
  std::shared_ptr<cloud::access_tokens> tokens_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<project>> projects_;
  cloud::remembered<std::string, std::vector<reservation>> reservations_{10s};
};

std::unique_ptr<provider_kind> make_kind(const provider_context& context) {
  return std::make_unique<gcp_kind>(context);
}

} // namespace

registration entry() {
  return {.make_kind = make_kind, .market = market_facts()};
}

} // namespace aloft::gcp
