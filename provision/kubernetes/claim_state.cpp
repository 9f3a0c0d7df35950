#include "provision/kubernetes/claim_state.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "provision/kubernetes/listing/quantity.hpp"

namespace aloft::kubernetes {
namespace {

/// The scheduler sets it on a claim that has waited for its first consumer.
constexpr auto selected_node_annotation = "volume.kubernetes.io/selected-node";

std::optional<double> gibibytes_of(const std::string& quantity) {
  return parse_quantity(quantity).transform(
      [](std::int64_t bytes) { return static_cast<double>(bytes) / (1 << 30); });
}

std::optional<double> size_of(const claim& subject) {
  const auto capacity = gibibytes_of(value_at(subject.status.capacity, "storage"));
  return capacity ? capacity : gibibytes_of(value_at(subject.spec.resources.requests, "storage"));
}

/// After these, CSI's provisioner takes the driver to be still at work, as a file server's is for minutes.
constexpr auto unfinished_calls = std::to_array<std::string_view>(
    {"code = DeadlineExceeded", "code = Aborted", "code = Unavailable", "code = Canceled"});

/// A provisioner's progress notes recur, and must not hide its failure.
bool is_trouble(const claim_event& happened) {
  return happened.type == "Warning" || happened.reason == "FailedBinding";
}

bool is_final(const claim_event& happened) {
  return is_trouble(happened) &&
         std::ranges::none_of(unfinished_calls, [&](auto code) { return happened.message.contains(code); });
}

volume_sighting judge_unbound(const claim& subject, const binding_evidence& evidence) {
  bool awaits_consumer = std::ranges::any_of(evidence.classes, [&](const storage_class& one) {
    return one.metadata.name == subject.spec.storageClassName &&
           one.volumeBindingMode == "WaitForFirstConsumer";
  });
  const claim_event* telling = nullptr;
  for (const auto& happened : evidence.events) {
    if (happened.involvedObject.uid != subject.metadata.uid)
      continue;
    awaits_consumer |= happened.reason == "WaitForFirstConsumer";
    if (!telling || std::pair{is_trouble(happened), happened.lastTimestamp} >=
                        std::pair{is_trouble(*telling), telling->lastTimestamp})
      telling = &happened;
  }
  if (awaits_consumer && !subject.metadata.annotations.contains(selected_node_annotation))
    return {};
  if (!telling)
    return {volume_condition::pending, "its claim is not bound yet"};
  const auto detail = printable(fmt::format("{}: {}", telling->reason, telling->message));
  // One that failed for one consumer may yet be provided for the next, in another zone.
  if (is_final(*telling) && !awaits_consumer)
    return {volume_condition::broken, "its claim cannot bind: " + detail};
  return {volume_condition::pending, "its claim is not bound yet: " + detail};
}

bool is_default(const storage_class& one) {
  const auto& notes = one.metadata.annotations;
  return value_at(notes, "storageclass.kubernetes.io/is-default-class") == "true" ||
         value_at(notes, "storageclass.beta.kubernetes.io/is-default-class") == "true";
}

} // namespace

std::string value_at(const string_map& values, const std::string& key) {
  const auto found = values.find(key);
  return found == values.end() ? "" : found->second;
}

bool is_unbound(const claim& subject) {
  return !subject.metadata.deletionTimestamp && subject.status.phase != "Bound" &&
         subject.status.phase != "Lost";
}

volume_sighting judge_claim(const claim& subject, const binding_evidence& evidence) {
  volume_sighting seen;
  if (is_unbound(subject))
    seen = judge_unbound(subject, evidence);
  else if (subject.metadata.deletionTimestamp)
    seen = {volume_condition::broken, "its claim is being deleted"};
  else if (subject.status.phase == "Lost")
    seen = {volume_condition::broken, "its claim is lost: the PersistentVolume behind it is gone"};
  seen.size_gib = size_of(subject);
  return seen;
}

result<volume_backing> backing_of(const claim& subject, std::optional<volume_access> wanted) {
  using enum volume_access;
  const auto& modes = subject.spec.accessModes;
  for (const auto access : {read_write_many, read_write_once, read_write_once_pod, read_only_many})
    if (wanted.value_or(access) == access && std::ranges::find(modes, to_string(access)) != modes.end())
      return volume_backing{subject.metadata.name, subject.metadata.uid, size_of(subject).value_or(0), access,
                            subject.spec.storageClassName};
  return fail(ec::invalid,
              fmt::format("the claim {} is {}, not {}", quote(subject.metadata.name),
                          printable(join(modes, " and ")), to_string(wanted.value_or(read_write_once))),
              "leave access_mode out, to take the claim's own");
}

result<const claim*> choose_import(const std::vector<claim>& all, const std::string& name) {
  std::vector<const claim*> matches;
  for (const auto& one : all) {
    if (one.metadata.name == name) {
      matches = {&one};
      break;
    }
    if (value_at(one.metadata.labels, "skypilot-name") == name ||
        value_at(one.metadata.annotations, volume_annotation) == name)
      matches.push_back(&one);
  }
  if (matches.empty())
    return fail(ec::not_found, fmt::format("there is no claim {}", quote(name)),
                "`kubectl get pvc` lists them; resource_name names one, and config.namespace says where");
  const auto& chosen = *matches.front();
  if (matches.size() > 1)
    return fail(ec::invalid,
                fmt::format("{} may mean the claim {} or {}", quote(name), quote(chosen.metadata.name),
                            quote(matches[1]->metadata.name)),
                "name one with resource_name");
  const auto refuse = [&](std::string_view why) {
    return fail(ec::invalid, fmt::format("the claim {} {}", quote(chosen.metadata.name), why));
  };
  if (chosen.metadata.deletionTimestamp)
    return refuse("is being deleted");
  if (chosen.metadata.labels.contains(cluster_label))
    return refuse("is a cluster's ephemeral volume, and will be deleted with it");
  if (chosen.spec.volumeMode == "Block")
    return refuse("is a raw block device, and has no file system to mount");
  return &chosen;
}

result<void> check_class(const std::optional<std::string>& wanted,
                         const std::vector<storage_class>& classes) {
  // The empty name asks for a PersistentVolume that exists already.
  if (wanted == "" || std::ranges::any_of(classes, [&](const storage_class& one) {
        return wanted ? one.metadata.name == *wanted : is_default(one);
      }))
    return {};
  std::vector<std::string> names;
  for (const auto& one : classes)
    names.push_back(quote(one.metadata.name));
  return fail(ec::not_found,
              wanted ? fmt::format("there is no storage class {}", quote(*wanted))
                     : "there is no default storage class",
              names.empty() ? "install a provisioner, or set config.storage_class_name to \"\" to bind a "
                              "PersistentVolume that has no class"
                            : "set config.storage_class_name to one of " + join(names, ", "));
}

} // namespace aloft::kubernetes
