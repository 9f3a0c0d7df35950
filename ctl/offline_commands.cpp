#include <fmt/core.h>

#include "core/base/text.hpp"
#include "ctl/commands.hpp"
#include "ctl/console.hpp"
#include "ctl/table.hpp"
#include "ctl/task_arguments.hpp"
#include "ctl/task_files.hpp"
#include "os/files.hpp"
#include "os/system.hpp"
#include "provision/registered_rules.hpp"

namespace aloft::ctl {
namespace {

/// The notices that a valid file draws.
result<std::vector<std::string>> judge(const std::string& path, task_input input) {
  ALOFT_LET(file, read_source(path));
  input.file = std::move(file);
  ALOFT_LET(findings, validate_file(registered_rules(), input));
  std::vector<std::string> notices;
  for (const auto& each : findings)
    notices.push_back(each.message + (each.blocks ? " (this stops a launch)" : "") +
                      (each.hint.empty() ? "" : "; " + each.hint));
  // This fails only for a volume's file, which names no local path.
  const auto whole = load_pipeline(registered_rules(), input, purpose::validate).value_or(pipeline{});
  for (const auto& loaded : whole.tasks)
    for (const auto& source : local_sources(loaded.task, purpose::validate))
      if (const auto present = concealed(check_present(source), loaded.task.secrets_in_paths); !present)
        notices.push_back(path + ": " + present.error().message);
  return notices;
}

/// One path as a user would name it from here; those of a git workdir, from the repository's top.
std::string shown_path(const task_files& all, const task_files::tree& tree, const std::string& path) {
  const auto& top = tree.source.path;
  if ((all.checkout && !tree.source.target) || top == ".")
    return path;
  if (!os::is_directory(os::expand_home(top)))
    return top;
  return top + (top.ends_with('/') ? "" : "/") + path;
}

} // namespace

outcome validate(const arguments& given) {
  task_input overrides;
  ALOFT_TRY(apply_task_flags(given, overrides));
  auto code = done;
  std::vector<std::string> verdicts;
  for (const auto& path : given.words) {
    const auto notices = judge(path, overrides);
    if (notices) {
      for (const auto& text : *notices)
        notice(text);
      if (!given.wants_json())
        print(printable(path) + ": valid\n");
    } else {
      report(notices.error());
      code = failed;
    }
    verdicts.push_back(fmt::format(R"({{"file":{},"valid":{},"error":{},"notices":{}}})", json_string(path),
                                   notices.has_value(),
                                   notices ? "null" : json_string(notices.error().message),
                                   to_json(notices.value_or(std::vector<std::string>{}))));
  }
  if (given.wants_json())
    print('[' + join(verdicts, ",") + "]\n");
  return code;
}

outcome files(const arguments& given) {
  task_input input;
  ALOFT_TRY(apply_task_flags(given, input));
  if (const auto path = given.words.empty() ? "." : given.words.front(); !os::is_directory(path)) {
    ALOFT_LET(file, read_source(path));
    input.file = std::move(file);
  } else if (!given.has("git-url")) {
    input.flags.emplace("workdir", path);
  }
  ALOFT_LET(loaded, load_task(registered_rules(), input, purpose::validate));
  ALOFT_LET(all, read_task_files(loaded.task, purpose::launch));

  const bool ignored = given.has("ignored");
  std::vector<std::string> pieces;
  std::uint64_t size_bytes = 0;
  for (const auto& tree : all.trees) {
    const auto paths = ignored ? tree.files.ignored : tree.files.included();
    if (given.wants_json()) {
      pieces.push_back(fmt::format(R"({{"source":{},"target":{},"paths":{}}})", json_string(tree.source.path),
                                   json_string(tree.source.target.value_or("~/sky_workdir")),
                                   to_json(paths)));
      continue;
    }
    for (const auto& path : paths)
      pieces.push_back(printable(shown_path(all, tree, path)) + '\n');
    for (const auto* file : tree.files.files_with(tree.files.files.hashes()))
      size_bytes += file->size_bytes;
  }
  if (given.wants_json()) {
    print('[' + join(pieces, ",") + "]\n");
    return done;
  }
  print(join(pieces, ""));
  if (all.trees.empty())
    say("the task has no workdir and no local mounts");
  else
    say(counted(pieces.size(), "path") +
        (ignored ? " ignored" : ", at most " + format_size(size_bytes) + " to upload"));
  return done;
}

} // namespace aloft::ctl
