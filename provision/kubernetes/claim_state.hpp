#pragma once

#include "core/volume/record.hpp"
#include "provision/kubernetes/objects.hpp"

/// What the API server says of claims, under its own names, and what that means for a volume.
namespace aloft::kubernetes {

/// On the claim of a named volume: its record's token, and its name. The name is an annotation, since it
/// may be too long for a label.
constexpr auto volume_label = "aloft/volume-id";
constexpr auto volume_annotation = "aloft/volume";

struct annotated_meta {
  std::string name;
  std::string uid;
  std::optional<std::string> deletionTimestamp;
  string_map labels;
  string_map annotations;
};
ALOFT_FIELDS(annotated_meta, name, uid, deletionTimestamp, labels, annotations)

/// Empty if there is none.
std::string value_at(const string_map& values, const std::string& key);

struct claim_resources {
  string_map requests;
};
ALOFT_FIELDS(claim_resources, requests)

struct claim_spec {
  std::vector<std::string> accessModes;
  std::optional<std::string> storageClassName;
  std::string volumeMode;
  claim_resources resources;
};
ALOFT_FIELDS(claim_spec, accessModes, storageClassName, volumeMode, resources)

struct claim_status {
  std::string phase;
  string_map capacity;
};
ALOFT_FIELDS(claim_status, phase, capacity)

struct claim {
  annotated_meta metadata;
  claim_spec spec;
  claim_status status;
};
ALOFT_FIELDS(claim, metadata, spec, status)

struct storage_class {
  annotated_meta metadata;
  std::string volumeBindingMode;
};
ALOFT_FIELDS(storage_class, metadata, volumeBindingMode)

struct claim_reference {
  std::string uid;
};
ALOFT_FIELDS(claim_reference, uid)

struct claim_event {
  claim_reference involvedObject;
  std::string type;
  std::string reason;
  std::string message;
  std::optional<timestamp> lastTimestamp;
};
ALOFT_FIELDS(claim_event, involvedObject, type, reason, message, lastTimestamp)

/// What explains a claim that is not bound. Both lists are empty where the role may not read them.
struct binding_evidence {
  std::vector<storage_class> classes;
  std::vector<claim_event> events;
};

bool is_unbound(const claim& subject);

/// With no users.
volume_sighting judge_claim(const claim& subject, const binding_evidence& evidence);

/// Of a claim with several access modes, it takes `wanted`, or else the one that allows most.
result<volume_backing> backing_of(const claim& subject, std::optional<volume_access> wanted);

/// The claim that `name` means: its own name, or the name of the SkyPilot or aloft volume that made it.
result<const claim*> choose_import(const std::vector<claim>& all, const std::string& name);

/// Whether a new claim that names this class, or none, can be provided for.
result<void> check_class(const std::optional<std::string>& wanted, const std::vector<storage_class>& classes);

} // namespace aloft::kubernetes
