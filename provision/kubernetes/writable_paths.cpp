#include "provision/kubernetes/writable_paths.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "core/base/text.hpp"
#include "provision/kubernetes/pod_json.hpp"

namespace aloft::kubernetes {
namespace {

constexpr auto paths_volume = "aloft-paths";

/// Takes pairs of `d` or `f` and a path, and makes the pod's user a copy of each, numbered from 0. What that
/// user cannot read was of no use to it, so a partial copy is no error.
constexpr auto prepare_script = R"sh(cd /.aloft-paths || exit 1
refuse() { printf 'cannot copy files to %s: %s\n' "$1" "$2" >&2; exit 1; }
n=0
while [ $# -gt 0 ]; do
  if [ "$1" = d ]; then
    [ -e "$2" ] && [ ! -d "$2" ] && refuse "$2" 'the image has a file there'
    mkdir -p $n || exit 1
    [ -d "$2" ] && cp -a "$2/." $n
  else
    [ -d "$2" ] && refuse "$2" 'the image has a directory there'
    [ -f "$2" ] && cp -p "$2" $n
    [ -e $n ] || : >$n
  fi
  chmod -R u+w $n || exit 1
  n=$((n + 1))
  shift 2
done)sh";

/// With no empty or `.` part, and no final slash: the root is empty.
std::string plain_path(std::string_view path) {
  std::string plain;
  for (const auto part : split(path, '/'))
    if (!part.empty() && part != ".")
      plain.append("/").append(part);
  return plain;
}

bool is_mountable(std::string_view path) {
  if (path.empty() || path.contains('\0') || (std::string{path} + "/").contains("/../"))
    return false;
  for (size_t length = 0; !path.empty(); path.remove_prefix(length))
    if (length = utf8_length(path); length == 0)
      return false;
  return true;
}

bool is_on_a_volume(const std::string& path, const json& mounts) {
  return std::any_of(mounts.begin(), mounts.end(), [&](const json& mounted) {
    return (path + "/").starts_with(plain_path(mounted.value("mountPath", "")) + "/");
  });
}

json copying_container(const json& main, json command) {
  auto made = preparing_container(paths_volume, main, std::move(command));
  made["volumeMounts"] = list_of(mount(paths_volume, "/.aloft-paths"));
  if (main.contains("securityContext"))
    made["securityContext"] = main["securityContext"];
  return made;
}

} // namespace

result<void> make_writable(json& spec, std::vector<writable_path> paths) {
  for (auto& wanted : paths) {
    if (!wanted.path.starts_with('/') || !is_mountable(plain_path(wanted.path)))
      return fail(ec::invalid, fmt::format("cannot copy files to {} in a pod", quote(wanted.path)),
                  "use an absolute path below the root, in UTF-8 and without \"..\"");
    wanted.path = plain_path(wanted.path);
  }
  // A directory then comes before what is in it.
  std::sort(paths.begin(), paths.end(), [](const auto& a, const auto& b) { return a.path < b.path; });
  auto& main = spec["containers"][0];
  auto command = shell_command(prepare_script);
  int count = 0;
  for (const auto& [path, is_directory] : paths) {
    if (is_on_a_volume(path, main["volumeMounts"]))
      continue;
    main["volumeMounts"].push_back(mount(paths_volume, path));
    main["volumeMounts"].back()["subPath"] = std::to_string(count++);
    command.push_back(is_directory ? "d" : "f");
    command.push_back(literal(path));
  }
  if (count > 0) {
    spec["volumes"].push_back(empty_directory(paths_volume));
    spec["initContainers"].push_back(copying_container(main, std::move(command)));
  }
  return {};
}

} // namespace aloft::kubernetes
