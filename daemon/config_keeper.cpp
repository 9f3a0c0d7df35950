#include "daemon/config_keeper.hpp"

#include <sys/stat.h>

#include <fmt/core.h>

#include "actors/log.hpp"
#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "core/config/layers.hpp"
#include "os/files.hpp"
#include "os/system.hpp"
#include "provision/config_file.hpp"
#include "provision/registered_rules.hpp"

namespace aloft::daemon {

result<config_ptr> checked_config::from(source_file file) {
  ALOFT_LET(layers, parse_layers(registered_rules(), file, {}, {}));
  ALOFT_LET(team, read_team_settings(*layers.daemon));
  ALOFT_LET(settings, merge_layers(registered_rules(), std::move(layers), {}));
  return std::make_shared<const checked_config>(std::move(file), std::move(settings), std::move(team),
                                                to_hex(os::random_bytes(8)));
}

config_keeper::config_keeper(os::home home, config_ptr first, std::function<void()> on_change)
    : home_{std::move(home)}, first_{std::move(first)}, on_change_{std::move(on_change)}, current_{first_} {}

config_ptr config_keeper::current() const {
  const std::scoped_lock lock{mutex_};
  return current_;
}

std::optional<failure> config_keeper::problem() const {
  const std::scoped_lock lock{mutex_};
  return problem_;
}

config_ptr config_keeper::refresh() {
  const std::scoped_lock lock{file_mutex_};
  read_file();
  return current();
}

void config_keeper::read_file() {
  auto file = read_config(home_);
  auto before = current();
  // So it looks for a moment while an editor saves it, and one launch in that moment would have no rules.
  if (file && before->team.restricts_users && (trim(file->text).empty() || !os::exists(before->file.name)))
    file = fail(ec::invalid, quote(before->file.name) + " is missing or empty; to clear it, write {} there");
  auto next = !file                             ? fail(file.error())
              : file->text == before->file.text ? result<config_ptr>{std::move(before)}
                                                : checked_config::from(std::move(*file));
  if (next)
    return adopt(std::move(*next));
  const std::scoped_lock lock{mutex_};
  if (std::exchange(problem_, next.error()) != problem_)
    actors::log(actors::severity::error, "", "", problem_->message + "; the last good config stays in force");
}

void config_keeper::adopt(config_ptr next) {
  {
    const std::scoped_lock lock{mutex_};
    problem_.reset();
    if (std::exchange(current_, next) == next)
      return;
  }
  actors::log(actors::severity::info, "", "", "the new config is in force");
  for (const auto& notice : awaiting_restart(*next))
    actors::log(actors::severity::warning, "", "", notice);
  on_change_();
}

result<void> config_keeper::save(const config_ptr& next, const std::string& version) {
  const std::scoped_lock lock{file_mutex_};
  read_file();
  if (current()->version != version)
    return fail(config_has_changed());
  const auto path = home_.root + "/config.yaml";
  struct stat status{};
  const bool exists = ::lstat(path.c_str(), &status) == 0;
  if (exists && S_ISLNK(status.st_mode))
    return fail(ec::unsupported, fmt::format("{} is a link, so something else manages it", quote(path)),
                "change it where it comes from");
  if (exists) {
    ALOFT_LET(before, os::read_file(path));
    ALOFT_TRY(os::replace_file(path + ".previous", before, os::durability::synced));
  }
  ALOFT_TRY(
      os::replace_file(path, next->file.text, os::durability::synced, exists ? status.st_mode & 0777 : 0600));
  auto saved = *next;
  saved.file.name = path;
  adopt(std::make_shared<const checked_config>(std::move(saved)));
  return {};
}

std::vector<std::string> config_keeper::awaiting_restart(const checked_config& next) const {
  const auto limits_of = [](const checked_config& one) {
    const auto& all = one.settings.daemon;
    return std::tie(all.cancel_grace, all.disk_reserve_mib, all.upload_quota_mib, all.log_quota_mib,
                    all.max_clusters);
  };
  const auto differs = [&](const std::string& section) {
    return next.settings.section(section) != first_->settings.section(section);
  };
  const std::pair<bool, std::string_view> all[] = {
      {next.team.listener != first_->team.listener, "daemon.listen, daemon.tls and daemon.url"},
      {limits_of(next) != limits_of(*first_), "the limits under daemon"},
      {differs("jobs"), "the limits under jobs"},
      {differs("events"), "the keys under events"}};
  std::vector<std::string> notices;
  for (const auto& [has_changed, what] : all)
    if (has_changed)
      notices.push_back(fmt::format("{} take effect when the daemon is restarted", what));
  return notices;
}

failure config_has_changed() {
  return {ec::conflict, "the config has changed since you read it", "read it again, and repeat your change"};
}

} // namespace aloft::daemon
