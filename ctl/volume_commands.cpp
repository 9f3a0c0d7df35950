#include <algorithm>
#include <cmath>
#include <fnmatch.h>

#include <fmt/core.h>

#include "core/api/volumes.hpp"
#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "core/config/workspaces.hpp"
#include "ctl/cluster_selection.hpp"
#include "ctl/commands.hpp"
#include "ctl/requests.hpp"
#include "ctl/table.hpp"
#include "ctl/task_arguments.hpp"
#include "os/system.hpp"
#include "provision/registered_rules.hpp"

namespace aloft::ctl {
namespace {

using volume_list = std::vector<api::volume>;

std::string size_of(const api::volume& one) {
  if (!one.size_gib)
    return "";
  return fmt::format(
      "{:g} GiB", *one.size_gib < 1000 ? std::round(*one.size_gib * 100) / 100 : std::round(*one.size_gib));
}

void print_volumes(const volume_list& volumes, bool verbose, bool with_users) {
  table rows{{{"NAME"},
              {"TYPE"},
              {"INFRA"},
              optional_column("NAMESPACE", verbose),
              {"SIZE"},
              {"ACCESS"},
              optional_column("CLASS", verbose),
              optional_column("CLAIM", verbose),
              optional_column("USER", verbose || with_users),
              optional_column("CREATED", verbose),
              {"STATE"},
              {"CLUSTERS"},
              {"PODS"},
              {"REASON", table::column::if_filled}}};
  const auto now = os::now();
  const size_t most = verbose ? many : 2;
  for (const auto& one : volumes)
    rows.add_row({one.name, one.type, one.infra, one.scope.value_or(""), size_of(one),
                  one.access_mode.value_or(""), one.storage_class.value_or(""),
                  one.name_on_provider.value_or("") + (one.imported ? " (imported)" : ""), one.user,
                  format_age(one.created_at, now), name_of(one.state), some_of(one.used_by_clusters, most),
                  one.used_by_pods ? some_of(*one.used_by_pods, most) : "unknown", one.reason.value_or("")});
  rows.print();
}

bool includes(const volume_list& volumes, const api::volume& one) {
  return std::ranges::find(volumes, one.id, &api::volume::id) != volumes.end();
}

struct volume_selection {
  volume_list volumes;
  bool is_complete = true;
};

result<volume_list> fetch_volumes(client& daemon, bool all_users, bool refresh, std::string_view more = {}) {
  return daemon.get<volume_list>(
      fmt::format("/v1/volumes?all_users={}&refresh={}{}", all_users, refresh, more));
}

/// The same volumes with their providers' word. Only their own contexts are asked, if the names fit a query.
result<volume_list> refreshed(client& daemon, const volume_list& volumes) {
  constexpr size_t longest_query_bytes = 4096;
  std::string names;
  for (const auto& one : volumes)
    names += "&name=" + percent_encode(one.name);
  if (names.empty())
    return volumes;
  ALOFT_LET(fresh, fetch_volumes(daemon, true, true, names.size() <= longest_query_bytes ? names : ""));
  std::erase_if(fresh, [&](const api::volume& one) { return !includes(volumes, one); });
  return std::move(fresh);
}

/// As for clusters, a pattern selects only the caller's own unless `--all-users`, and a name whatever the
/// caller may touch. It reports the words that select nothing.
result<volume_selection> select_volumes(client& daemon, const arguments& given) {
  ALOFT_LET(own, fetch_volumes(daemon, given.has("all-users"), false));
  if (given.words.empty())
    return volume_selection{std::move(own)};
  ALOFT_LET(visible, fetch_volumes(daemon, true, false));
  const auto selects = [&](const std::string& word, const api::volume& one) {
    return word == one.name || (::fnmatch(word.c_str(), one.name.c_str(), 0) == 0 && includes(own, one));
  };
  volume_selection selection;
  for (const auto& one : visible)
    if (std::ranges::any_of(given.words, [&](const std::string& word) { return selects(word, one); }))
      selection.volumes.push_back(one);
  for (const auto& word : given.words) {
    if (std::ranges::any_of(selection.volumes, [&](const api::volume& one) { return selects(word, one); }))
      continue;
    report({ec::not_found,
            fmt::format("no volume {} {}", has_wildcards(word) ? "matches" : "is named", quote(word)),
            "`aloftctl volumes ls` lists your volumes"});
    selection.is_complete = false;
  }
  return selection;
}

result<volume_input> read_input(const arguments& given) {
  volume_input input;
  if (!given.words.empty()) {
    ALOFT_LET(file, read_source(given.words.front()));
    input.file = std::move(file);
  }
  for (const auto* flag : {"name", "infra", "type", "size"})
    if (const auto value = given.value(flag))
      input.flags[flag] = *value;
  if (given.has("use-existing") || given.has("no-use-existing"))
    input.flags["use-existing"] = given.has("use-existing") ? "true" : "false";
  return input;
}

outcome apply_volume(const arguments& given) {
  if (given.words.empty() && !given.has("name"))
    return usage_error("volumes apply needs a file, or --name",
                       "for example: aloftctl volumes apply --name data --size 100Gi");
  ALOFT_LET(input, read_input(given));
  ALOFT_LET(file, load_volume_file(registered_rules(), input));
  const auto& spec = file.spec;
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(config_files, read_config_files(daemon.address().own_home.has_value()));
  if (const auto name = given.value("workspace"))
    config_files.push_back(workspace_choice(*name));
  input.config_files = std::move(config_files);
  if (!given.has("yes")) {
    ALOFT_LET(existing, daemon.get<volume_list>("/v1/volumes?name=" + percent_encode(spec.name)));
    if (existing.empty())
      ALOFT_TRY(confirm(file.imports
                            ? fmt::format("import {} as the volume {}", quote(*file.imports), spec.name)
                            : fmt::format("create the volume {} of {} GiB on {}", spec.name,
                                          spec.size_gib.value_or(0), to_string(spec.place)),
                        default_answer::yes));
  }
  on_interrupt_say("detached; `aloftctl volumes ls` shows whether the volume was made");
  show_progress("applying volume " + spec.name);
  ALOFT_LET(change, daemon.post<api::volume_change>("/v1/volumes", to_json(input)));
  end_progress();
  for (const auto& text : change.notices)
    notice(text);
  if (!change.volume)
    return fail(ec::conflict, fmt::format("volume {} was deleted as soon as it was made", quote(spec.name)));
  const auto& made = *change.volume;
  say(fmt::format("volume {} {}: {}, {}, on {}", made.name,
                  !change.changed ? "exists already"
                  : made.imported ? "is imported"
                                  : "is created",
                  size_of(made), made.access_mode.value_or(""), made.infra));
  if (made.reason)
    notice("it is not ready: " + *made.reason);
  if (given.wants_json())
    print(to_json(made) + '\n');
  return done;
}

outcome list_volumes(const arguments& given) {
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(selection, select_volumes(daemon, given));
  ALOFT_LET(volumes, refreshed(daemon, selection.volumes));
  if (given.wants_json())
    print(to_json(volumes) + '\n');
  else if (!volumes.empty())
    print_volumes(volumes, given.has("verbose"), given.has("all-users"));
  else if (selection.is_complete)
    say("no volumes");
  return selection.is_complete ? done : failed;
}

result<void> confirm_deletion(const volume_list& volumes) {
  std::vector<std::string> names;
  for (const auto& one : volumes)
    names.push_back(one.name + (one.imported ? " (imported: its data stays)" : ""));
  const bool loses_data = !std::ranges::all_of(volumes, &api::volume::imported);
  return confirm(fmt::format("delete {}{}: {}", counted(names.size(), "volume"),
                             loses_data ? ", with all data" : "", some_of(names, 12)),
                 default_answer::no);
}

result<api::volume_change> delete_one(client& daemon, const api::volume& one, bool purge) {
  ALOFT_LET(reply,
            daemon.call({"DELETE", fmt::format("/v1/volumes/{}?id={}&purge={}", percent_encode(one.name),
                                               percent_encode(one.id), purge)}));
  return client::decode<api::volume_change>(reply);
}

outcome delete_volumes(const arguments& given) {
  if (given.words.empty() && !given.has("all"))
    return usage_error("volumes delete needs the names of volumes, or --all",
                       "`aloftctl volumes ls` lists your volumes");
  if (!given.words.empty() && given.has("all"))
    return usage_error("name volumes or pass --all, but not both");
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(selection, select_volumes(daemon, given));
  auto code = selection.is_complete ? done : failed;
  if (selection.volumes.empty() && code == done)
    say("no volumes");
  if (!selection.volumes.empty() && !given.has("yes"))
    ALOFT_TRY(confirm_deletion(selection.volumes));

  // Storage is not deleted while another volume imports it.
  std::ranges::sort(selection.volumes, {},
                    [](const api::volume& one) { return std::pair{!one.imported, one.name}; });
  on_interrupt_say("detached; the deletion that was under way goes on, and no other is begun");
  std::vector<api::volume_change> changes;
  for (const auto& one : selection.volumes) {
    show_progress("deleting volume " + one.name);
    const auto change = delete_one(daemon, one, given.has("purge"));
    end_progress();
    if (!change) {
      report(change.error());
      code = failed;
      // Patience with the daemon has run out, and would run out again for every other name.
      if (may_work_again(change.error()))
        break;
      continue;
    }
    for (const auto& text : change->notices)
      notice(text);
    say(fmt::format("volume {} is deleted", one.name));
    changes.push_back(*change);
  }
  if (given.wants_json())
    print(to_json(changes) + '\n');
  return code;
}

constexpr option lacks_config{"config", 0, "FILE"};

constexpr option volume_apply_options[] = {
    {"name", 'n', "NAME", "The volume's name"},
    {"infra", 0, "PLACE", "Where it lives: k8s, k8s/CONTEXT or CLOUD/REGION/ZONE"},
    {"type", 0, "TYPE", "As in a file. With no file, k8s-pvc is assumed"},
    {"size", 0, "SIZE", "Such as 100Gi or 2Ti"},
    {"use-existing", 0, "", "Import the claim of that name, in place of making one"},
    {"no-use-existing", 0, "", "Undo the file's use_existing"},
    flags::workspace,
    flags::yes,
    flags::output,
    lacks_config,
    {"async"},
};

constexpr option volume_list_options[] = {
    {"verbose", 'v', "", "Show all columns, and all pods"},
    {"refresh", 'r', "", "Changes nothing, as the providers are always asked"},
    flags::all_users,
    flags::output,
    lacks_config,
};

constexpr option volume_delete_options[] = {
    {"all", 'a', "", "Delete all of your volumes"},
    {"purge", 'p', "", "Forget the volume even if its storage cannot be deleted"},
    flags::all_users,
    flags::yes,
    flags::output,
    lacks_config,
    {"async"},
};

constexpr command volume_table[] = {
    {"volumes apply", "[VOLUME.yaml]", 0, 1, apply_volume, "Create or import a volume",
     "Flags override the file. Applying the same again changes nothing; a volume is never altered.",
     volume_apply_options, false,
     "volumes apply -y --name data --size 100Gi\nvolumes apply shared.yaml\n"
     "volumes apply --name old-claim --use-existing"},
    {"volumes ls", "[VOLUME...]", 0, many, list_volumes,
     "List volumes, and the pods and clusters that use them", "Names may have the wildcards * and ?.",
     volume_list_options, false, "volumes ls\nvolumes ls -v 'scratch-*'\nvolumes ls -o json"},
    {"volumes delete", "VOLUME...", 0, many, delete_volumes, "Delete volumes and their data",
     "Names may have the wildcards * and ?. A volume that is in use is refused; an imported one keeps its "
     "data.",
     volume_delete_options, false, "volumes delete data\nvolumes delete -y 'scratch-*'"},
};

} // namespace

std::span<const command> volume_commands() {
  return volume_table;
}

} // namespace aloft::ctl
