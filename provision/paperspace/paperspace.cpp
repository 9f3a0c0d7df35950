#include "provision/paperspace/paperspace.hpp"

#include <algorithm>

#include "core/base/text.hpp"
#include "provision/json_driver/description.hpp"

namespace aloft::paperspace {
namespace {

using namespace json_driver;
using enum cloud::meaning;

constexpr int disk_sizes_gib[] = {100, 250, 500, 1000, 2000};
constexpr int usual_disk_gib = 250;

/// The images with drivers, for the types that the usual one does not suit.
constexpr std::pair<std::string_view, std::string_view> templates[] = {
    {"H100", "tilqt47t"}, {"H100x8", "t7vp562h"}, {"A100-80G", "tqqsxr6b"}, {"A100-80Gx8", "tvimtol9"}};

/// Paperspace documents neither refusal, so these are guesses.
constexpr cloud::refusal_rule rules[] = {{.meaning = no_capacity, .words = "capacity"},
                                         {.meaning = no_capacity, .words = "not available"},
                                         {.meaning = over_quota, .words = "machine limit"},
                                         {.meaning = over_quota, .words = "quota"}};

std::optional<cloud::complaint> complaint_in(int status, const json_value& body) {
  return cloud::complaint_at(status, body, {"code"}, {"message"});
}

result<cloud::api_key> parse_config(const std::string& /*path*/, const std::string& text) {
  ALOFT_LET(config, json_value::parse(text));
  return cloud::api_key{config["apiKey"].text()};
}

listing all_of(const std::string& path) {
  return {{.path = path + "?limit=100"},
          "items",
          [](const page& last) {
            return last.reply["hasMore"].is_false() ? "" : next_cursor("after", last.reply["nextPage"]);
          },
          false,
          "hasMore"};
}

/// The catalog says `East Coast (NY2)` for `ny2`.
std::string region_code(const std::string& region) {
  const auto code = region.substr(region.find('(') + 1);
  return to_lower(code.substr(0, code.find(')')));
}

std::string_view template_for(const offer& wanted) {
  for (const auto& [type, id] : templates)
    if (type == wanted.instance_type)
      return id;
  return wanted.accelerator_count > 0 ? "twnlo3zj" : "t0nspur5";
}

machine read(const json_value& item) {
  return {.id = item["id"].text(),
          .label = item["name"].text(),
          .status = item["state"].text(),
          .address = item["publicIp"].text(),
          .private_address = item["privateIp"].text()};
}

/// Paperspace keeps no SSH keys for its API.
order add_script(const std::string& name, const admission& daemon) {
  return {"POST", "/startup-scripts",
          json_value::object({{"name", name}, {"script", daemon.key_script}, {"isRunOnce", true}})};
}

order add_network(const std::string& name, const offer& wanted) {
  return {"POST", "/private-networks",
          json_value::object({{"name", name}, {"region", region_code(wanted.region)}})};
}

order create(const launch& node) {
  const int asked_gib = node.terms.disk_size_gib.value_or(usual_disk_gib);
  const auto* size = std::ranges::lower_bound(disk_sizes_gib, asked_gib);
  return {"POST", "/machines",
          json_value::object({{"name", node.label},
                              {"machineType", node.offer.instance_type},
                              {"templateId", node.terms.image_or(template_for(node.offer))},
                              {"region", region_code(node.offer.region)},
                              {"diskSize", size == std::end(disk_sizes_gib) ? asked_gib : *size},
                              {"networkId", json_value::unless_empty(node.network_id)},
                              {"publicIpType", "dynamic"},
                              {"startupScriptId", node.mark},
                              {"startOnCreate", true},
                              {"emailPassword", false},
                              {"enableNvlink", node.offer.instance_type.ends_with("x8")}})};
}

} // namespace

registration entry() {
  return entry_for({
      .market = {.name = "paperspace", .has_several_nodes = true},
      .display_name = "Paperspace",
      .base_url = "https://api.paperspace.com/v1",
      .keys = {"PAPERSPACE_API_KEY", {"~/.paperspace/config.json"}, parse_config},
      .refusals =
          {complaint_in, rules,
           R"(make a key in your team's settings, and write {"apiKey": "KEY"} to ~/.paperspace/config.json)"},
      .account_id = question{{.path = "/auth/session"}, "team.id"},
      .mark = mark_kind{.noun = "startup script", .all = all_of("/startup-scripts"), .add = add_script},
      .network = network_kind{all_of("/private-networks"), add_network, {"DELETE", "/private-networks/{id}"}},
      .machines = {all_of("/machines")},
      .read = read,
      .statuses = {.running = "ready", .stopping = "stopping", .stopped = "off"},
      .create = create,
      .created_id = "data.id",
      .terminate = {"DELETE", "/machines/{id}"},
      .stop = order{"PATCH", "/machines/{id}/stop"},
      .start = order{"PATCH", "/machines/{id}/start"},
      .user = "paperspace",
      .takes_disk_size = true,
  });
}

} // namespace aloft::paperspace
