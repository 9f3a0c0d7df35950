#include <algorithm>
#include <fnmatch.h>
#include <thread>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "ctl/managed_jobs.hpp"
#include "ctl/requests.hpp"
#include "ctl/table.hpp"
#include "ctl/task_arguments.hpp"
#include "ctl/task_files.hpp"
#include "provision/registered_rules.hpp"

namespace aloft::ctl {
namespace {

using pool_list = std::vector<api::pool>;

std::string target_of(const std::string& pool) {
  return "/v1/pools/" + percent_encode(pool);
}

std::string bounds_of(int least, int most) {
  return least == most ? std::to_string(least) : fmt::format("{} to {}", least, most);
}

/// A name selects what the caller may touch; a pattern, or nothing, only the caller's own.
result<pool_list> select_pools(client& daemon, const arguments& given) {
  ALOFT_LET(all, daemon.get<pool_list>("/v1/pools?all_users=true"));
  ALOFT_LET(own, given.has("all-users") ? all : daemon.get<pool_list>("/v1/pools"));
  if (given.words.empty())
    return own;
  pool_list chosen;
  for (const auto& word : given.words) {
    const bool is_pattern = word.find_first_of("*?[") != std::string::npos;
    bool is_found = is_pattern;
    for (const auto& pool : is_pattern ? own : all) {
      if (::fnmatch(word.c_str(), pool.name.c_str(), 0) != 0)
        continue;
      is_found = true;
      if (std::ranges::count(chosen, pool.name, &api::pool::name) == 0)
        chosen.push_back(pool);
    }
    if (!is_found)
      return fail(ec::not_found, "there is no pool " + quote(word),
                  "`aloftctl jobs pool status` lists yours");
  }
  return chosen;
}

void print_pools(const pool_list& pools, bool with_users) {
  table summary{{{"POOL"},
                 optional_column("USER", with_users),
                 {"VERSION"},
                 {"RESOURCES"},
                 {"WORKERS"},
                 {"BOUNDS"},
                 {"BUSY"},
                 {"WAITING"},
                 {"REASON", table::column::if_filled}}};
  table workers{{{"POOL"},
                 {"WORKER"},
                 {"VERSION"},
                 {"INFRA"},
                 {"$/HOUR"},
                 {"STATE"},
                 {"JOBS"},
                 {"REASON", table::column::if_filled}}};
  bool has_workers = false;
  for (const auto& pool : pools) {
    const auto busy = std::ranges::count(pool.workers, worker_state::busy, &api::worker::state);
    const auto ready = busy + std::ranges::count(pool.workers, worker_state::ready, &api::worker::state);
    summary.add_row({pool.name, pool.user, std::to_string(pool.version), pool.resources,
                     fmt::format("{}/{}", ready, pool.target_workers),
                     bounds_of(pool.min_workers, pool.max_workers), std::to_string(busy),
                     std::to_string(pool.waiting_jobs),
                     pool.terminating ? "it is being taken down" : pool.reason.value_or("")});
    for (const auto& one : pool.workers) {
      std::vector<std::string> jobs;
      for (const auto id : one.jobs)
        jobs.push_back(std::to_string(id));
      workers.add_row({pool.name, one.cluster, std::to_string(one.version), one.infra.value_or(""),
                       one.price_usd_per_hour ? fmt::format("{:.2f}", *one.price_usd_per_hour) : "",
                       name_of(one.state), some_of(jobs, 4), one.reason.value_or("")});
      has_workers = true;
    }
  }
  summary.print();
  if (has_workers) {
    print("\n");
    workers.print();
  }
}

outcome apply_pool(const arguments& given) {
  ALOFT_LET(daemon, client::locate());
  api::pool_submission sent{.id = new_request_id(),
                            .workers = parse_number<int>(given.value("workers").value_or(""))};
  std::optional<task> work;
  if (!given.words.empty()) {
    ALOFT_LET(input, read_task_input(given, {}, daemon.address().own_home.has_value()));
    ALOFT_LET(file, read_source(given.words.front()));
    input.file = std::move(file);
    ALOFT_LET(loaded, load_task(registered_rules(), input, purpose::worker));
    ALOFT_TRY(notices_of(loaded));
    ALOFT_TRY(check_all_present(loaded.task, purpose::launch));
    sent.task = std::move(input);
    work = std::move(loaded.task);
  } else if (!sent.workers) {
    return usage_error("jobs pool apply needs a task file, or --workers to resize a pool");
  }
  const auto name = given.has("pool") ? given.value("pool") : work ? work->name : std::nullopt;
  if (!name)
    return usage_error("the pool needs a name", "give it with -p NAME");
  const auto range = work && work->pool ? work->pool->workers : scaling_range{};
  if (!given.has("yes"))
    ALOFT_TRY(
        confirm(fmt::format("have the pool {} keep {} workers until it is taken down", *name,
                            bounds_of(sent.workers.value_or(range.least), sent.workers.value_or(range.most))),
                default_answer::yes));
  if (work) {
    if (std::ranges::any_of(work->alternatives,
                            [](const resources& one) { return one.place.cloud == "local"; }))
      ALOFT_TRY(check_sources_are_spared(*work, purpose::launch));
    ALOFT_LET(uploads, upload_files_of(daemon, *work, purpose::launch));
    sent.uploads = std::move(uploads);
  }
  ALOFT_LET(reply, daemon.call({"PUT", target_of(*name), to_json(sent)}));
  ALOFT_LET(pool, client::decode<api::pool>(reply));
  for (const auto& text : pool.notices)
    notice(text);
  note_that_daemon_may_sleep(daemon);
  say(fmt::format(
      "pool {0} is at version {1}, with {2} worker{3}; `aloftctl jobs launch -p {0}` runs a job on it",
      pool.name, pool.version, bounds_of(pool.min_workers, pool.max_workers),
      pool.max_workers == 1 ? "" : "s"));
  if (given.wants_json())
    print(reply + '\n');
  return done;
}

outcome status_of_pools(const arguments& given) {
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(pools, select_pools(daemon, given));
  if (given.wants_json())
    print(to_json(pools) + '\n');
  else if (pools.empty())
    say("no pools");
  else
    print_pools(pools, given.has("all-users") || given.has("verbose"));
  return done;
}

result<void> await_removal(client& daemon, const api::pool& pool) {
  for (int round = 1;; ++round) {
    ALOFT_LET(all, daemon.get<pool_list>("/v1/pools?all_users=true"));
    const auto left = std::ranges::find(all, pool.name, &api::pool::name);
    if (left == all.end() || !left->terminating)
      return {};
    show_progress(fmt::format("{}: taking down {}", pool.name, counted(left->workers.size(), "worker")));
    std::this_thread::sleep_for(backoff(round, 20ms, 500ms));
  }
}

outcome take_pools_down(const arguments& given) {
  if (given.words.empty() == !(given.has("all") || given.has("all-users")))
    return usage_error("name pools or take all down, but not both");
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(pools, select_pools(daemon, given));
  std::vector<std::string> names;
  for (const auto& pool : pools)
    names.push_back(pool.name);
  if (pools.empty())
    say("no pools");
  else if (!given.has("yes"))
    ALOFT_TRY(confirm(fmt::format("delete the workers of {}, and cancel their jobs", some_of(names)),
                      default_answer::no));
  // One that is not found has gone meanwhile.
  for (const auto& name : names)
    if (const auto reply = daemon.call({"DELETE", target_of(name)});
        !reply && reply.error().code != ec::not_found)
      return fail(reply.error());
  on_interrupt_say("detached; the pools are still being taken down");
  for (const auto& pool : given.has("async") ? pool_list{} : pools) {
    ALOFT_TRY(await_removal(daemon, pool));
    end_progress();
    say(fmt::format("pool {} is down", pool.name));
  }
  if (given.wants_json())
    print(fmt::format("{{\"pools\":{}}}\n", to_json(names)));
  return done;
}

using namespace flags;

constexpr option pool_apply_options[] = {
    {"pool", 'p', "NAME", "The pool's name; by default the task's"},
    {"workers", 0, "N", "Keep exactly this many, whatever the file says"},
    yes,
    output,
    workspace,
};

constexpr option pool_status_options[] = {
    {"verbose", 'v', "", "Show all columns"}, all_users, output, lacks_config};

constexpr option pool_down_options[] = {
    {"all", 'a', "", "All of your pools"},        all_users, yes,
    {"async", 0, "", "Return once it is stored"}, output,    lacks_config,
};

constexpr command pool_table[] = {
    {"jobs pool apply", "[TASK.yaml]", 0, 1, apply_pool, "Make or change a pool of workers for managed jobs",
     "Each worker is a cluster that has run the task's setup. If anything but the pool section has changed, "
     "the\n"
     "workers finish their jobs and are replaced.",
     pool_apply_options, true, "jobs pool apply -p gpus pool.yaml\njobs pool apply -p gpus --workers 8"},
    {"jobs pool status", "[POOL...]", 0, many, status_of_pools, "List pools and their workers",
     "Names may have the wildcards * and ?.", pool_status_options, false,
     "jobs pool status\njobs pool status -o json gpus"},
    {"jobs pool down", "[POOL...]", 0, many, take_pools_down, "Delete pools, and cancel their jobs",
     "Returns when the provider has confirmed that each worker is gone.", pool_down_options, false,
     "jobs pool down gpus"},
};

} // namespace

std::span<const command> pool_commands() {
  return pool_table;
}

} // namespace aloft::ctl
