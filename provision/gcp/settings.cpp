#include "provision/gcp/settings.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/json/codec.hpp"
#include "provision/gcp/gpu_direct.hpp"
#include "provision/gcp/names.hpp"
#include "provision/gcp/tpu_types.hpp"

namespace aloft::gcp {
namespace {

/// Google takes 64, and two are ours.
constexpr size_t most_labels = 62;
constexpr int shortest_run_seconds = 600;
constexpr int longest_run_seconds = 7 * 24 * 3600;

/// Of a text, or of a list of them.
std::vector<std::string> texts_in(const json_value& value) {
  if (!value.is_list())
    return value.is_null() ? std::vector<std::string>{} : std::vector{value.text()};
  std::vector<std::string> texts;
  for (const auto& item : value.items())
    texts.push_back(item.text());
  return texts;
}

result<void> check_capabilities(const json_value& section) {
  const auto is_compute = [](const std::string& one) { return equals_ignoring_case(one, "compute"); };
  if (section["capabilities"].is_list() &&
      std::ranges::none_of(texts_in(section["capabilities"]), is_compute))
    return fail(ec::not_found, "gcp.capabilities leaves out compute", "add it, or remove the key");
  return {};
}

result<void> check_images(const resources& wanted) {
  for (const auto& [region, image] : wanted.image_ids)
    if (!path_in(image).contains("/global/images/") && !image.starts_with("skypilot:") &&
        !image.starts_with("docker:"))
      return fail(ec::unsupported, fmt::format("{} is no disk image of GCP", quote(image)),
                  "use projects/PROJECT/global/images/NAME or .../images/family/NAME, skypilot:TAG or "
                  "docker:IMAGE");
  return {};
}

result<void> read_labels(const json_value& section, const resources& wanted, launch_settings& out) {
  out.labels = wanted.labels;
  for (const auto& [key, value] : section["labels"].members())
    out.labels.try_emplace(key, value.text());
  if (out.labels.size() > most_labels)
    return fail(ec::invalid,
                fmt::format("there are {} labels, and GCP has room for {}", out.labels.size(), most_labels));
  const auto fits = [](const std::string& text) {
    return text.size() <= 63 && text == to_lower(text) &&
           std::ranges::all_of(text, [](char c) { return is_letter_or_digit(c) || c == '-' || c == '_'; });
  };
  for (const auto& [key, value] : out.labels)
    if (key.empty() || !is_letter(key.front()) || key.starts_with("aloft-") || !fits(key) || !fits(value))
      return fail(
          ec::invalid, fmt::format("the label {} does not fit on GCP", quote(key)),
          "a key and a value have at most 63 lower-case letters, digits, - and _; a key begins with a "
          "letter, and not with aloft-");
  return {};
}

result<void> read_network(const json_value& section, const std::string& project_id, launch_settings& out) {
  auto& details = out.details;
  auto names = details.subnet_names = texts_in(section["subnet_names"]);
  if (!section["vpc_name"].is_null()) {
    const auto& written = section["vpc_name"].text();
    const auto slash = written.find('/');
    const auto host = slash == std::string::npos ? project_id : written.substr(0, slash);
    details.vpc_name = written.substr(slash + 1);
    details.host_project = host == project_id ? "" : host;
    names.insert(names.end(), {host, details.vpc_name});
  }
  for (const auto& name : names)
    if (!is_plain_name(name))
      return fail(ec::invalid, fmt::format("{} cannot name a network or a subnet of GCP", quote(name)),
                  "gcp.vpc_name is NAME or PROJECT/NAME, and gcp.subnet_names has bare names");
  out.route = cloud::routing::from(section);
  details.is_reached_internally = out.route.uses_internal_ips;
  details.has_external_ip = !details.is_reached_internally || section["force_enable_external_ips"].is_true();
  details.uses_gvnic = section["enable_gvnic"].is_true();
  return {};
}

result<void> read_gpu_direct(const json_value& section, const resources& wanted, launch_settings& out) {
  auto& details = out.details;
  if (!section["enable_gpu_direct"].is_true() && wanted.network_tier != network_class::best)
    return {};
  ALOFT_TRY(check_gpu_direct(wanted));
  // Any user may ask for GPU Direct, and must not thereby leave the network that the operator has chosen.
  if (details.names_network())
    return fail(ec::unsupported,
                "GPU Direct makes networks of its own, so it cannot keep to gcp.vpc_name or gcp.subnet_names",
                "remove those, or else network_tier: best and gcp.enable_gpu_direct");
  if (details.is_reached_internally)
    return fail(
        ec::unsupported,
        "GPU Direct makes networks of its own, and with gcp.use_internal_ips nothing could reach them",
        "remove that, or else network_tier: best and gcp.enable_gpu_direct");
  details.uses_gpu_direct = details.uses_gvnic = true;
  return {};
}

result<void> read_placement(const json_value& section, launch_settings& out) {
  const auto& policy = section["placement_policy"].text();
  if (!policy.empty() && !equals_ignoring_case(policy, "compact"))
    return fail(ec::invalid, fmt::format("gcp.placement_policy cannot be {}", quote(policy)),
                "the only policy is compact");
  out.details.is_compact = !policy.empty() || out.details.uses_gpu_direct;
  return {};
}

result<void> read_reservations(const json_value& section, const resources& wanted,
                               const std::string& project_id, launch_settings& out) {
  if (wanted.use_spot.value_or(false))
    return {};
  out.details.prefers_reservations = section["prioritize_reservations"].is_true();
  for (const auto& written : texts_in(section["specific_reservations"])) {
    const auto path =
        written.contains('/') ? written : fmt::format("projects/{}/reservations/{}", project_id, written);
    const auto parts = split(path, '/');
    if (parts.size() != 4 || parts[0] != "projects" || parts[2] != "reservations" ||
        !std::ranges::all_of(parts, is_plain_name))
      return fail(ec::invalid, fmt::format("gcp.specific_reservations cannot have {}", quote(written)),
                  "write NAME or projects/PROJECT/reservations/NAME");
    out.details.reservations.push_back(path);
  }
  return {};
}

void drop_reservations(launch_details& details) {
  details.reservations.clear();
  details.prefers_reservations = false;
}

result<void> read_group(const json_value& group, const resources& wanted, launch_settings& out) {
  if (group.is_null())
    return {};
  if (wanted.use_spot.value_or(false))
    return fail(ec::unsupported, "a managed instance group cannot queue for spot machines",
                "remove use_spot or gcp.managed_instance_group");
  const int run = group["run_duration"].integer().value_or(0);
  if (run < shortest_run_seconds || run > longest_run_seconds)
    return fail(ec::invalid, "gcp.managed_instance_group.run_duration must be from 10 minutes to 7 days",
                fmt::format("give {} to {} seconds", shortest_run_seconds, longest_run_seconds));
  auto& details = out.details;
  details.run_duration = std::chrono::seconds{run};
  if (const auto timeout = group["provision_timeout"].integer())
    out.queue_timeout = std::chrono::seconds{*timeout};
  if (std::exchange(details.is_compact, false))
    out.notices.emplace_back(
        "a managed instance group excludes the compact placement policy, so the nodes get none");
  if (details.wants_reservations())
    out.notices.emplace_back("a managed instance group uses no reservations");
  drop_reservations(details);
  return {};
}

result<void> read_tpu_settings(const json_value& section, const resources& wanted, launch_settings& out) {
  const auto options = wanted.tpu.value_or(tpu_options{});
  if (!options.tpu_vm)
    return fail(ec::unsupported, "aloft makes only TPU VMs", "remove tpu_vm from accelerator_args");
  auto& details = out.details;
  details.tpu_runtime = options.runtime_version.value_or("");
  details.queues_for_tpu = options.queued_resource;
  const bool names_disk_image = std::ranges::any_of(
      wanted.image_ids, [](const auto& one) { return !one.second.starts_with("docker:"); });
  const std::pair<bool, std::string_view> ignored[] = {
      {options.name.has_value(), "tpu_name"},
      {wanted.disk_size_gib.has_value(), "disk_size"},
      {wanted.disk_tier.has_value(), "disk_tier"},
      {names_disk_image, "image_id"},
      {details.is_compact, "gcp.placement_policy"},
      {details.wants_reservations(), "a reservation"},
      {!section["managed_instance_group"].is_null(), "gcp.managed_instance_group"}};
  for (const auto& [is_set, what] : ignored)
    if (is_set)
      out.notices.push_back(fmt::format("{} is ignored for a TPU", what));
  drop_reservations(details);
  return {};
}

void read_identity(const json_value& section, const std::string& project_id, launch_settings& out) {
  const auto& identity = section["remote_identity"].text();
  if (equals_ignoring_case(identity, "LOCAL_CREDENTIALS"))
    out.notices.emplace_back(
        "aloft copies no credentials to nodes; gcp.remote_identity: SERVICE_ACCOUNT gives them an account");
  // The one that SkyPilot makes.
  if (equals_ignoring_case(identity, "SERVICE_ACCOUNT"))
    out.details.service_account = fmt::format("skypilot-v1@{}.iam.gserviceaccount.com", project_id);
}

} // namespace

raw_json stored(const launch_details& details) {
  return {to_json(details)};
}

result<launch_details> details_of(const offer& machine) {
  return from_json<launch_details>(machine.details.text);
}

result<launch_settings> read_launch_settings(const config& settings, const resources& wanted,
                                             const std::string& project_id) {
  ALOFT_LET(section, json_value::parse(settings.section("gcp")));
  launch_settings out;
  out.details.disk_size_gib = wanted.disk_size_gib.value_or(out.details.disk_size_gib);
  out.details.disk_tier = wanted.disk_tier.value_or(out.details.disk_tier);
  ALOFT_TRY(check_capabilities(section));
  ALOFT_TRY(check_images(wanted));
  ALOFT_TRY(read_labels(section, wanted, out));
  ALOFT_TRY(read_network(section, project_id, out));
  ALOFT_TRY(read_gpu_direct(section, wanted, out));
  ALOFT_TRY(read_placement(section, out));
  ALOFT_TRY(read_reservations(section, wanted, project_id, out));
  if (const auto timeout = section["provision_timeout"].integer())
    out.queue_timeout = std::chrono::seconds{*timeout};
  if (wanted.accelerators && is_tpu(wanted.accelerators->name))
    ALOFT_TRY(read_tpu_settings(section, wanted, out));
  else
    ALOFT_TRY(read_group(section["managed_instance_group"], wanted, out));
  read_identity(section, project_id, out);
  if (wanted.disk_tier == disk_class::ultra)
    out.notices.emplace_back("on GCP, disk_tier ultra gives the same boot disk as high");
  if (!out.details.host_project.empty() && !wanted.ports.empty())
    out.notices.push_back("aloft does not change a Shared VPC, which must itself admit " +
                          to_string(wanted.ports));
  return out;
}

} // namespace aloft::gcp
