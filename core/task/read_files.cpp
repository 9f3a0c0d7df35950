#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "core/config/rulebook.hpp"
#include "core/task/sections.hpp"
#include "core/task/values.hpp"
#include "core/yaml/shape.hpp"

namespace aloft {
namespace {

using yaml::kind;
using yaml::node;
using yaml::refuse;

constexpr std::string_view workdir_path = "~/sky_workdir";
constexpr std::string_view url_schemes = "s3 gs r2 cos oci nebius cw vastdata hf https";

/// Empty for a local path.
std::string_view scheme_of(std::string_view text) {
  const auto scheme = text.substr(0, text.find("://"));
  return scheme.size() < text.size() && std::ranges::all_of(scheme, is_letter_or_digit) ? scheme
                                                                                        : std::string_view{};
}

result<void> check_source(const node& source) {
  if (source.text.empty())
    return refuse(source.at, source.written.empty() ? "the source is empty"
                                                    : fmt::format("the source {} is empty", source.shown()));
  if (const auto scheme = scheme_of(source.text); !scheme.empty() && !yaml::has_word(url_schemes, scheme))
    return refuse(source.at, "the source's URL is not a bucket's", yaml::suggest(scheme, url_schemes));
  return {};
}

/// Gives each mount a target of its own, with no `.`, `..` or doubled `/`.
class target_list {
public:
  explicit target_list(bool has_workdir) : has_workdir_{has_workdir} {}

  result<std::string> claim(const node& written) {
    const auto refuse_target = [&](std::string_view problem, std::string hint) {
      return refuse(written.at, fmt::format("the target {} {}", written.shown(), problem), std::move(hint));
    };
    const std::string_view text = written.text;
    if (!scheme_of(text).empty())
      return refuse_target("is a URL", "the key is the path on the nodes, and its value is the source");
    const std::string_view root = text.starts_with('/')                   ? "/"
                                  : text == "~" || text.starts_with("~/") ? "~/"
                                                                          : "";
    std::vector<std::string> steps;
    for (const auto step : split(text.substr(std::min(root.size(), text.size())), '/')) {
      if (step == "..")
        return refuse_target("holds \"..\"", "write the path that it stands for, from / or ~/");
      if (!step.empty() && step != ".")
        steps.emplace_back(step);
    }
    if (text.empty() || (steps.empty() && !root.empty()))
      return refuse_target("names no file or directory", "name a path below it, such as ~/data");
    if (root.empty() && !steps.empty() && steps.front().starts_with('~'))
      return refuse_target("starts with a \"~\" that is not \"~/\"", "write the path from / or ~/");

    auto target = steps.empty() ? std::string{workdir_path} : fmt::format("{}{}", root, join(steps, "/"));
    const auto full = root.empty() && !steps.empty() ? fmt::format("{}/{}", workdir_path, target) : target;
    if (has_workdir_ && full == workdir_path)
      return refuse_target("is where workdir goes", "mount it below that directory, or remove workdir");
    if (!claimed_.insert(full).second)
      return refuse_target("is also another mount's", "give each mount a path of its own");
    return target;
  }

private:
  bool has_workdir_;
  std::set<std::string> claimed_;
};

result<void> read_workdir(const node& value, task& out) {
  const auto& place = value.is(kind::map) ? value["url"] : value;
  if (!place)
    return {};
  if (place.text.empty())
    return refuse(place.at, "workdir is empty", "write . for the current directory");
  if (!value.is(kind::map)) {
    if (!scheme_of(value.text).empty())
      return refuse(value.at, "workdir cannot be a URL",
                    "for a repository write {url: ..., ref: ...}, or pass --git-url");
    out.workdir = value.text;
    return {};
  }
  // git would take these for options.
  for (const auto* key : {"url", "ref"})
    if (value[key].text.starts_with('-'))
      return refuse(value[key].at, fmt::format("workdir.{} cannot start with \"-\"", key));
  out.workdir = git_source{place.text, value["ref"].text};
  return {};
}

result<bucket_mount> read_bucket(const node& key, const node& value, std::string target) {
  const auto& source = value["source"];
  const auto& name = value["name"];
  const auto& options = value["config"];
  bucket_mount bucket{.target = std::move(target),
                      .name = name.string(),
                      .store = read_enum<bucket_store>(value["store"]),
                      .mode = read_enum<bucket_mode>(value["mode"]).value_or(bucket_mode::mount),
                      .persistent = value["persistent"].boolean().value_or(true),
                      .preset = read_enum<bucket_preset>(value["type"]),
                      .cache_options = {json_text(options["mount_cached"])},
                      .has_list_of_sources = source.is(kind::list)};
  bucket.read_only =
      options[bucket.mode == bucket_mode::mount_cached ? "mount_cached" : "mount"]["read_only"].number != 0;
  for (const auto& item : source.as_list()) {
    ALOFT_TRY(check_source(item));
    if (scheme_of(item.text).empty())
      bucket.local_sources.push_back(item.text);
    else if (source.is(kind::list))
      return refuse(item.at, "a list of sources holds only local paths");
    else
      bucket.url = item.text;
  }
  if (!scheme_of(name.text).empty())
    return refuse(name.at, "a bucket's name cannot be a URL", "give the URL as source");
  if (bucket.url && name)
    return refuse(name.at, "a bucket whose source is a URL cannot have a name", "remove name");
  if (!bucket.url && !name && !source.incomplete)
    return refuse(key.at, fmt::format("the bucket at {} needs a name", key.shown()),
                  "add name, or give a bucket's URL as source");
  return bucket;
}

result<disk_mount> read_disk(const node& value, std::string target) {
  const auto& options = value["config"];
  ALOFT_LET(size, read_size_gib(options["disk_size"], "disk_size"));
  if (value["source"].is(kind::list))
    return refuse(value["source"].at, "a disk takes one source");
  return disk_mount{std::move(target),
                    value["name"].string(),
                    value["persistent"].boolean().value_or(false),
                    value["source"].string(),
                    size,
                    read_enum<disk_class>(options["disk_tier"]),
                    options["storage_type"].string(),
                    options["attach_mode"].string()};
}

result<void> read_file_mount(const node& key, const node& value, std::string target, task& out,
                             gap_report& report) {
  if (equals_ignoring_case(value["store"].text, "volume")) {
    ALOFT_LET(disk, read_disk(value, std::move(target)));
    out.disk_mounts.push_back(std::move(disk));
    report.uses("task.disk", key.at);
    return {};
  }
  if (value.is(kind::map)) {
    ALOFT_LET(bucket, read_bucket(key, value, std::move(target)));
    out.bucket_mounts.push_back(std::move(bucket));
    return {};
  }
  ALOFT_TRY(check_source(value));
  const bool is_url = !scheme_of(value.text).empty();
  for (const auto* side : {&key, &value})
    if (side->text.ends_with('/') && !(is_url && side == &value))
      return refuse(side->at, fmt::format("{} ends in \"/\"", side->shown()),
                    "remove the slash; a directory's contents land in the target");
  if (is_url)
    out.url_mounts.push_back({std::move(target), value.text});
  else
    out.local_mounts.push_back({std::move(target), value.text});
  return {};
}

result<volume_mount> read_volume_mount(const rulebook& rules, const node& key, const node& value,
                                       std::string target, int num_nodes, gap_report& report) {
  volume_mount mount{.target = std::move(target),
                     .name = (value.is(kind::map) ? value["name"] : value).string(),
                     .sub_path = value["sub_path"].string(),
                     .host_path = value["host_path"].string(),
                     .read_only = value["mode"].text == "ro"};
  if (mount.sub_path &&
      (mount.sub_path->starts_with('/') || std::ranges::count(split(*mount.sub_path, '/'), "..") > 0))
    return refuse(value["sub_path"].at, "sub_path must lie inside the volume");
  if (!value["size"]) {
    if (mount.name.value_or("").empty() && !mount.host_path)
      return refuse(key.at, fmt::format("the volume at {} needs a name or a size", key.shown()));
    for (const auto* extra : {"type", "infra", "labels", "config", "use_existing", "resource_name"})
      if (value[extra])
        report.notice(value[extra].at, fmt::format("{} is ignored for a volume that exists", extra),
                      "it belongs in the file for `aloftctl volumes apply`");
    return mount;
  }
  ALOFT_LET(volume, read_volume(rules, value, report));
  if (mount.name)
    report.notice(value["name"].at,
                  "name is ignored: with a size, the volume is new and goes with its cluster",
                  "remove size to mount the volume of that name");
  if (volume.use_existing || volume.namespace_name || !volume.place.region.empty() ||
      !volume.place.zone.empty())
    return refuse(key.at,
                  fmt::format("the ephemeral volume at {} is made wherever its cluster is", key.shown()),
                  "remove its context, namespace and use_existing, or name a volume in place of a size");
  if (mount.read_only || volume.access == volume_access::read_only_many)
    return refuse(key.at,
                  fmt::format("the ephemeral volume at {} is read-only, and would stay empty", key.shown()));
  const bool one_node =
      volume.access == volume_access::read_write_once || volume.access == volume_access::read_write_once_pod;
  if (num_nodes > 1 && one_node && value["config"]["access_mode"])
    return refuse(value["config"]["access_mode"].at, "only one node can mount a volume in this access mode",
                  "use ReadWriteMany, or num_nodes: 1");
  if (num_nodes > 1 && one_node)
    volume.access = volume_access::read_write_many;
  mount.name.reset();
  mount.ephemeral = std::move(volume);
  return mount;
}

bool is_dns_subdomain(std::string_view name) {
  const auto is_label = [](std::string_view label) {
    return !label.empty() && label.front() != '-' && label.back() != '-' &&
           label.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
  };
  return name.size() <= 253 && std::ranges::all_of(split(name, '.'), is_label);
}

} // namespace

result<volume_spec> read_volume(const rulebook& rules, const node& description, gap_report& report) {
  const auto& options = description["config"];
  const auto& type = description["type"].text;
  const auto& access = options["access_mode"].text;
  ALOFT_LET(place,
            description["infra"].incomplete ? infra{} : read_infra(description["infra"], rules.places()));
  ALOFT_LET(size, read_size_gib(description["size"], "size", fraction::round_down));
  volume_spec volume{.name = description["name"].text,
                     .type = type.empty() ? "k8s-pvc" : type,
                     .place = std::move(place),
                     .size_gib = size,
                     .labels = read_string_map(description["labels"]),
                     .use_existing = description["use_existing"].number != 0 || description["resource_name"],
                     .namespace_name = options["namespace"].string(),
                     .storage_class = options["storage_class_name"].string(),
                     .access = access == "ReadWriteOncePod" ? volume_access::read_write_once_pod
                               : access == "ReadWriteMany"  ? volume_access::read_write_many
                               : access == "ReadOnlyMany"   ? volume_access::read_only_many
                                                            : volume_access::read_write_once,
                     .host_path = options["host_path"].string(),
                     .cleanup_on_deletion = options["cleanup_on_deletion"].number != 0};

  // Null for the types of Kubernetes.
  const auto* owner = rules.cloud_with_volumes(volume.type);
  const auto cloud = owner ? owner->name : "kubernetes";
  if (description["infra"] && !description["infra"].incomplete && volume.place.cloud != cloud)
    return refuse(description["infra"].at, fmt::format("a volume of this type lives on {}", cloud));
  volume.place.cloud = cloud;
  if (const auto& name = description["name"];
      name && !name.incomplete && !owner && !is_dns_subdomain(name.text))
    return refuse(name.at, fmt::format("{} cannot name a volume", name.shown()),
                  "use at most 253 lower-case letters, digits, dots and inner dashes");
  if (const auto& existing = description["resource_name"]; existing && existing.text.empty())
    return refuse(existing.at, "resource_name is empty", "name the storage to import, or remove the key");
  if (owner && access.empty())
    volume.access = owner->volumes.usual_access;
  if (volume.type == "k8s-hostpath") {
    report.uses("task.volume_type", description["type"].at);
    if (!volume.host_path.value_or("").starts_with('/') && !options["host_path"].incomplete)
      return refuse(description.at, "a k8s-hostpath volume needs an absolute config.host_path");
  } else if (!description["size"] && !volume.use_existing) {
    return refuse(description.at, "a new volume needs a size", "add size, or use_existing: true");
  }
  if (owner && owner->volumes.check)
    ALOFT_TRY(owner->volumes.check(volume, description));
  return volume;
}

result<void> read_files(const rulebook& rules, const node& document, task& out, gap_report& report) {
  constexpr size_t most_mounts = 4096;
  for (const auto* key : {"file_mounts", "volumes"})
    if (document[key].members.size() > most_mounts)
      return refuse(document[key].at, fmt::format("{} has more than {} entries", key, most_mounts),
                    "mount a directory that holds them");
  ALOFT_TRY(read_workdir(document["workdir"], out));
  target_list targets{static_cast<bool>(document["workdir"])};
  for (const auto& [key, value] : document["file_mounts"].members) {
    ALOFT_LET(target, targets.claim(key));
    ALOFT_TRY(read_file_mount(key, value, std::move(target), out, report));
  }
  for (const auto& [key, value] : document["volumes"].members) {
    ALOFT_LET(target, targets.claim(key));
    ALOFT_LET(mount, read_volume_mount(rules, key, value, std::move(target), out.num_nodes, report));
    if (mount.host_path)
      report.uses("task.host_path", key.at);
    out.volume_mounts.push_back(std::move(mount));
  }
  if (!document["volume_mounts"].items.empty())
    report.uses("task.volume_mounts", document["volume_mounts"].at);
  if (!document["file_mounts_mapping"].members.empty())
    report.uses("task.file_mounts_mapping", document["file_mounts_mapping"].at);
  return {};
}

} // namespace aloft
