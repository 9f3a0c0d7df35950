#include <algorithm>
#include <tuple>

#include <fmt/core.h>

#include "core/api/buckets.hpp"
#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "ctl/cluster_selection.hpp"
#include "ctl/commands.hpp"
#include "ctl/table.hpp"
#include "os/system.hpp"

namespace aloft::ctl {
namespace {

using bucket_list = std::vector<api::bucket>;

struct bucket_selection {
  bucket_list buckets;
  bool is_complete = true;
};

/// By name or by URL. With no patterns, all.
result<bucket_selection> select_buckets(client& daemon, const std::vector<std::string>& patterns) {
  bucket_selection chosen;
  if (patterns.empty()) {
    ALOFT_LET(all, daemon.get<bucket_list>("/v1/buckets"));
    chosen.buckets = std::move(all);
  }
  for (const auto& word : patterns) {
    ALOFT_LET(matching, daemon.get<bucket_list>("/v1/buckets?name=" + percent_encode(word)));
    for (const auto& one : matching)
      if (std::ranges::count(chosen.buckets, one.url, &api::bucket::url) == 0)
        chosen.buckets.push_back(one);
    if (has_wildcards(word) || !matching.empty())
      continue;
    report({ec::not_found, fmt::format("aloft has made no bucket {}", quote(word)),
            "`aloftctl storage ls` lists those that it has; it deletes no other"});
    chosen.is_complete = false;
  }
  std::ranges::sort(chosen.buckets, {}, [](const api::bucket& one) { return std::tie(one.name, one.url); });
  if (chosen.buckets.empty() && chosen.is_complete)
    say("no buckets");
  return chosen;
}

outcome list_buckets(const arguments& given) {
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(chosen, select_buckets(daemon, given.words));
  table rows{{{"NAME"},
              {"STORE"},
              optional_column("URL", given.has("verbose")),
              {"PERSISTENT"},
              optional_column("USER", given.has("verbose")),
              {"CREATED"},
              {"STATE"},
              {"USED BY"},
              {"REASON", table::column::if_filled}}};
  for (const auto& one : chosen.buckets)
    rows.add_row({one.name, one.store, one.url, one.persistent ? "yes" : "no", one.user,
                  format_age(one.created_at, os::now()), name_of(one.state), join(one.used_by, ", "),
                  one.reason.value_or("")});
  if (given.wants_json())
    print(to_json(chosen.buckets) + '\n');
  else if (!chosen.buckets.empty())
    rows.print();
  return chosen.is_complete ? done : failed;
}

outcome delete_buckets(const arguments& given) {
  if (given.words.empty() != given.has("all"))
    return usage_error("storage delete needs the names of buckets or --all, but not both",
                       "`aloftctl storage ls` lists them");
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(chosen, select_buckets(daemon, given.words));
  std::vector<std::string> urls;
  for (const auto& one : chosen.buckets)
    urls.push_back(one.url);
  if (!urls.empty() && !given.has("yes"))
    ALOFT_TRY(
        confirm(fmt::format("delete {}, with all data: {}", counted(urls.size(), "bucket"), join(urls, ", ")),
                default_answer::no));
  on_interrupt_say("detached; the deletion that was under way goes on, and no other is begun");
  daemon.wait_without_limit();
  bucket_list deleted;
  for (const auto& one : chosen.buckets) {
    show_progress("deleting " + one.url);
    const auto reply =
        daemon.call({"DELETE", fmt::format("/v1/buckets/{}?url={}&purge={}", percent_encode(one.name),
                                           percent_encode(one.url), given.has("purge"))});
    end_progress();
    if (!reply) {
      report(reply.error());
      continue;
    }
    say(one.url + (given.has("purge") ? " is forgotten, and deleted if it could be" : " is deleted"));
    deleted.push_back(one);
  }
  if (given.wants_json())
    print(to_json(deleted) + '\n');
  return chosen.is_complete && deleted.size() == urls.size() ? done : failed;
}

constexpr option list_options[] = {
    {"verbose", 'v', "", "Show all columns"}, flags::output, flags::lacks_config};

constexpr option delete_options[] = {
    {"all", 'a', "", "Delete all buckets that aloft made"},
    {"purge", 'p', "", "Forget the bucket even if it cannot be deleted"},
    flags::yes,
    flags::output,
    flags::lacks_config,
    {"async"},
};

constexpr command storage_table[] = {
    {"storage ls", "[BUCKET...]", 0, many, list_buckets, "List the buckets that aloft made",
     "Names may have the wildcards * and ?.", list_options, false, "storage ls\nstorage ls -o json"},
    {"storage delete", "BUCKET...", 0, many, delete_buckets, "Delete buckets that aloft made, and their data",
     "Takes names, which may have the wildcards * and ?, or URLs. A bucket that is in use is refused.",
     delete_options, false, "storage delete checkpoints\nstorage delete -y 'scratch-*'"},
};

} // namespace

std::span<const command> storage_commands() {
  return storage_table;
}

} // namespace aloft::ctl
