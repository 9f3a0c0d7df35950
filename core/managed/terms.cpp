#include "core/managed/terms.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "core/api/submission.hpp"
#include "core/base/add_once.hpp"
#include "core/base/text.hpp"
#include "core/cluster/accelerators.hpp"
#include "core/managed/deadline.hpp"

namespace aloft::managed {
namespace {

constexpr std::int64_t most_jobs = 20'000;
constexpr int most_workers = 1024;

bool is_variable_name(std::string_view name) {
  return !name.empty() && !is_digit(name.front()) &&
         std::ranges::all_of(name, [](char c) { return is_letter_or_digit(c) || c == '_'; });
}

std::string describe(const resources& wanted) {
  const auto amount_text = [](const amount& some, std::string_view unit) {
    return fmt::format("{:g}{} {}", some.value,
                       some.kind == bound::at_least  ? "+"
                       : some.kind == bound::per_cpu ? "x"
                                                     : "",
                       unit);
  };
  std::vector<std::string> parts;
  if (wanted.instance_type)
    parts.push_back(*wanted.instance_type);
  if (wanted.accelerators)
    parts.push_back(to_string(*wanted.accelerators));
  if (wanted.cpus)
    parts.push_back(amount_text(*wanted.cpus, "CPUs"));
  if (wanted.memory_gib)
    parts.push_back(amount_text(*wanted.memory_gib, "GiB"));
  if (parts.empty())
    parts.emplace_back("CPU");
  if (wanted.use_spot.value_or(false))
    parts.emplace_back("spot");
  if (wanted.place != infra{})
    parts.push_back(to_string(wanted.place));
  return join(parts, ", ");
}

std::string constraints_of(const loaded_task& loaded) {
  std::string text;
  for (const auto& mount : loaded.task.volume_mounts)
    text += mount.name.value_or("ephemeral") + '\n';
  for (const auto& one : loaded.task.alternatives) {
    text += fmt::format("{} {} {} {}\n", one.disk_size_gib.value_or(0), one.ephemeral_storage_gib.value_or(0),
                        one.max_hourly_cost.value_or(0),
                        name_of(one.network_tier.value_or(network_class::standard)));
    for (const auto& [region, image] : one.image_ids)
      text += region;
    // Kueue takes its queue from a label.
    for (const auto& [name, value] : one.labels)
      text += name.contains('/') ? fmt::format("{}={}\n", name, value) : "";
  }
  for (const auto& layer : loaded.config.kubernetes_layers) {
    text += layer.settings.namespace_name.value_or("") + layer.settings.queue.value_or("");
    for (const auto& pod : layer.settings.pod_configs)
      text += pod.text;
  }
  for (const auto& [name, section] : loaded.config.sections)
    text += section.text;
  return fmt::format("{:x}", std::hash<std::string>{}(text));
}

task_terms terms_of(const pipeline& file, size_t position, const std::string& job_name) {
  const auto& work = file.tasks[position].task;
  const auto& first = work.alternatives.front();
  task_terms terms{
      .name = work.name.value_or(file.tasks.size() > 1 ? fmt::format("{}-{}", job_name, position) : job_name),
      .parents = file.parents.at(position),
      .resources = describe_resources(work),
      .constraints = constraints_of(file.tasks[position]),
      .priority = first.priority,
      .gpus = first.accelerators ? first.accelerators->count : 0,
      .has_script = work.setup || work.run,
      .max_runtime = work.max_runtime,
      .checkpoint_interval = work.checkpoint_interval};
  for (const auto& one : work.alternatives)
    terms.estimated_runtime = std::max(terms.estimated_runtime, one.estimated_runtime);
  if (const auto& policy = first.job_recovery) {
    terms.strategy = policy->strategy;
    terms.max_restarts_on_errors = policy->max_restarts_on_errors;
    terms.recover_on_exit_codes = policy->recover_on_exit_codes;
  }
  terms.is_primary = file.primary_tasks.empty() || std::ranges::count(file.primary_tasks, terms.name) > 0;
  for (const auto& key : {std::string{"default"}, terms.name})
    if (const auto delay = file.termination_delays.find(key); delay != file.termination_delays.end())
      terms.termination_delay = delay->second;
  return terms;
}

result<void> check_deadline(const submission_record& record, timestamp now,
                            std::vector<std::string>& notices) {
  if (record.pool)
    return fail(ec::invalid, "a job on a pool cannot have a deadline",
                "a deadline chooses between spot and on-demand machines, and a pool has chosen already");
  if (*record.deadline <= now)
    return fail(ec::invalid, fmt::format("the deadline, {}, has passed", to_rfc3339(*record.deadline)));
  notices.emplace_back(
      "the plan shows on-demand machines, which the deadline falls back on; while there is "
      "slack, the job takes spot ones where it may");
  for (const auto& terms : record.tasks) {
    if (terms.has_script && !terms.estimated_runtime)
      return fail(ec::invalid, fmt::format("a deadline needs the estimated_runtime of {}", terms.name),
                  "add it under resources, or pass --estimated-runtime");
    if (terms.has_script && !terms.checkpoint_interval)
      add_once(notices, fmt::format("the deadline assumes that {} saves its work every {} s and resumes from "
                                    "there; if not, set resources.checkpoint_interval",
                                    terms.name, checkpoint_interval_of(terms).count()));
  }
  if (now + time_on_demand(record.tasks) > *record.deadline)
    notices.emplace_back(
        "by its estimated_runtime the job may miss its deadline even on demand, as it will run");
  return {};
}

std::string without_pool_section(std::string_view text) {
  std::string kept;
  bool is_inside = false;
  for (const auto line : split(text, '\n')) {
    is_inside = line.starts_with("pool:") || (is_inside && (trim(line).empty() || line.starts_with(' ')));
    // An anchor may lend its value to another section.
    if (!is_inside || line.contains('&'))
      kept.append(line).push_back('\n');
  }
  return std::string{trim(kept)};
}

} // namespace

result<int> count_jobs(const api::job_submission& sent) {
  if (sent.num_jobs < 1 || sent.max_parallel.value_or(1) < 1)
    return fail(ec::invalid, "the number of jobs, and of those that run at once, must be at least 1");
  std::int64_t count = sent.num_jobs;
  std::set<std::string> names;
  for (const auto& [name, values] : sent.sweep) {
    if (!is_variable_name(name) || values.empty())
      return fail(ec::invalid, fmt::format("cannot sweep over {}", quote(name)),
                  "give a variable's name and its values, as in LR=0.1,0.01");
    if (!names.insert(name).second)
      return fail(ec::invalid, fmt::format("the sweep names {} twice", name),
                  "give all of its values at once");
    if (std::ranges::any_of(values, [](const std::string& value) { return value.contains('\0'); }))
      return fail(ec::invalid, fmt::format("a value of {} holds a NUL byte", name));
    count = std::min(count * std::ssize(values), most_jobs + 1);
  }
  if (count > most_jobs)
    return fail(ec::too_large, fmt::format("one submission makes {} jobs at most", most_jobs),
                "split the sweep into several");
  return static_cast<int>(count);
}

result<submission_record> describe_submission(const api::job_submission& sent, const pipeline& file,
                                              const user& owner, timestamp now,
                                              std::vector<std::string>& notices) {
  ALOFT_LET(num_jobs, count_jobs(sent));
  const auto& first_name = file.tasks.front().task.name;
  submission_record record{
      .owner = owner,
      .name = (file.tasks.size() > 1 ? file.name : first_name).value_or(first_name.value_or("job")),
      .num_jobs = num_jobs,
      .sweep = sent.sweep,
      .max_parallel = sent.max_parallel,
      .is_group = file.parallel,
      .pool = sent.pool,
      .after = sent.after,
      .deadline = sent.deadline};
  for (size_t position = 0; position < file.tasks.size(); ++position) {
    record.tasks.push_back(terms_of(file, position, record.name));
    const auto& work = file.tasks[position].task;
    for (const auto& axis : sent.sweep)
      if (work.secrets.contains(axis.name))
        return fail(ec::invalid, fmt::format("{} is a secret, and a sweep's values are shown", axis.name));
    if (work.alternatives.front().autostop)
      add_once(notices, "autostop is ignored: a managed job's cluster is deleted when the job ends");
  }
  for (const auto& found : file.findings)
    notices.push_back(found.message);
  if (file.parallel && sent.pool)
    return fail(ec::invalid, "a job group cannot run on a pool, which would not start its tasks together");
  if (sent.deadline)
    ALOFT_TRY(check_deadline(record, now, notices));
  return record;
}

std::string describe_resources(const task& work) {
  std::vector<std::string> choices;
  for (const auto& one : work.alternatives)
    add_once(choices, describe(one));
  return fmt::format("{}x ({})", work.num_nodes, join(choices, " | "));
}

result<void> check_pool_name(std::string_view name) {
  if (api::check_cluster_name(name))
    return {};
  return fail(ec::invalid, fmt::format("{} cannot name a pool", quote(name.substr(0, 80))),
              "use letters, digits and . _ -, with a letter first and a letter or digit last");
}

result<void> check_fits_worker(const task& job, const task& worker, std::string_view pool) {
  const auto fits = [&](const resources& has) {
    // Only the provider knows the accelerators of an instance type, or which model has the memory.
    return has.instance_type || std::ranges::any_of(job.alternatives, [&](const resources& one) {
             const auto& wanted = one.accelerators;
             const auto& there = has.accelerators;
             return !wanted || (there && wanted->count <= there->count &&
                                (wanted->name.empty() || there->name.empty() ||
                                 accelerator_matches(wanted->name, there->name)));
           });
  };
  if (job.num_nodes <= worker.num_nodes && std::ranges::all_of(worker.alternatives, fits))
    return {};
  return fail(ec::conflict,
              fmt::format("the task asks for {}, but the workers of pool {} are {}", describe_resources(job),
                          quote(pool), describe_resources(worker)),
              "ask for no more nodes or GPUs than each worker has; a task that names no GPUs gets them all");
}

pool_bounds bounds_of(const task& worker) {
  const auto spec = worker.pool.value_or(pool_spec{});
  const auto whole = [](fractional_seconds time) { return std::chrono::ceil<std::chrono::seconds>(time); };
  return {spec.workers.least, spec.workers.most, spec.queue_length_threshold.value_or(1),
          whole(spec.workers.upscale_delay), whole(spec.workers.downscale_delay)};
}

result<pool_bounds> with_workers(pool_bounds bounds, std::optional<int> workers) {
  if (workers)
    bounds.least = bounds.most = *workers;
  if (bounds.least < 0 || bounds.most > most_workers)
    return fail(ec::invalid, fmt::format("a pool has between 0 and {} workers", most_workers));
  return bounds;
}

bool make_the_same_worker(api::job_submission one, api::job_submission other) {
  for (auto* source : {&one, &other})
    source->task.file = {.text = without_pool_section(source->task.file.text)};
  return to_json(one) == to_json(other);
}

} // namespace aloft::managed
