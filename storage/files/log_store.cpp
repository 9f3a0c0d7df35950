#include "storage/files/log_store.hpp"

#include <algorithm>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utility>

#include <fmt/core.h>

#include "agent/manifest/file_lock.hpp"
#include "core/base/text.hpp"
#include "os/files.hpp"

// A log is `<cluster>/<job>.<stage>.<rank>.log`. It is full if it is read-only.
namespace aloft::storage {
namespace {

constexpr size_t search_bytes = size_t{64} << 10;
constexpr std::uint64_t write_behind_bytes = 8 << 20;

/// Not open if there is no log.
result<os::descriptor> open_to_read(const std::string& path) {
  auto file = os::open_file(path, O_RDONLY);
  if (!file && file.error().code == ec::not_found)
    return os::descriptor{};
  return file;
}

result<log_store::extent> extent_of(int file, const std::string& path) {
  struct stat status{};
  if (file < 0)
    return {};
  if (::fstat(file, &status) != 0)
    return os::fail_with_errno("read", path);
  return log_store::extent{static_cast<std::uint64_t>(status.st_size), (status.st_mode & S_IWUSR) == 0};
}

result<std::string> read_at(int file, const std::string& path, std::uint64_t offset, size_t count) {
  std::string bytes(count, '\0');
  const auto got = ::pread(file, bytes.data(), count, static_cast<off_t>(offset));
  if (got < 0)
    return os::fail_with_errno("read", path);
  bytes.resize(got);
  return bytes;
}

result<manifest::file_lock> open_to_append(const std::string& path) {
  constexpr int flags = O_RDWR | O_APPEND | O_CREAT;
  if (auto file = manifest::file_lock::take(path, LOCK_EX, flags); file || file.error().code != ec::not_found)
    return file;
  ALOFT_TRY(os::make_directories(os::parent_of(path)));
  return manifest::file_lock::take(path, LOCK_EX, flags);
}

/// Ends the log with a line that says why, and returns that as a failure.
std::unexpected<failure> close_log(int file, const std::string& path, std::uint64_t size_bytes, failure why) {
  // First, lest a crash leave the closing line to be counted as the step's own output.
  if (::fchmod(file, S_IRUSR) != 0)
    return os::fail_with_errno("close the log", path);
  const bool ends_a_line = size_bytes == 0 || read_at(file, path, size_bytes - 1, 1) == "\n";
  (void)os::write_all(file, fmt::format("{}aloft: {}, so later output is not kept; {}\n",
                                        ends_a_line ? "" : "\n", why.message, why.hint));
  return fail(std::move(why));
}

failure over_quota() {
  return {ec::no_space, "this log has reached its quota", "print less, or raise daemon.log_quota_mib"};
}

failure disk_full() {
  return {ec::no_space, "the daemon's disk is nearly full",
          "free some space, or lower daemon.disk_reserve_mib"};
}

failure closed_earlier() {
  return {ec::no_space, "this log is full",
          "raise daemon.log_quota_mib, or keep more than daemon.disk_reserve_mib of the daemon's disk free"};
}

} // namespace

log_store::log_store(std::string directory, std::uint64_t quota_bytes, std::uint64_t reserve_bytes)
    : directory_{std::move(directory)}, quota_bytes_{quota_bytes}, reserve_bytes_{reserve_bytes} {}

result<std::string> log_store::path_of(const step_id& step) const {
  const auto& cluster = step.cluster.text;
  if (cluster.empty() ||
      !std::all_of(cluster.begin(), cluster.end(), [](char c) { return is_letter_or_digit(c) || c == '-'; }))
    return fail(ec::invalid, fmt::format("{} is not a cluster's id", quote(cluster)));
  return fmt::format("{}/{}/{}.{}.{}.log", directory_, cluster, step.job, name_of(step.stage), step.rank);
}

result<std::string> log_store::read(const step_id& step, std::uint64_t offset, size_t limit_bytes) const {
  ALOFT_LET(path, path_of(step));
  ALOFT_LET(file, open_to_read(path));
  ALOFT_LET(whole, extent_of(file.get(), path));
  if (offset >= whole.size_bytes)
    return {};
  return read_at(file.get(), path, offset, std::min<std::uint64_t>(limit_bytes, whole.size_bytes - offset));
}

result<log_store::tail> log_store::find_tail(const step_id& step, size_t lines) const {
  ALOFT_LET(path, path_of(step));
  ALOFT_LET(file, open_to_read(path));
  ALOFT_LET(whole, extent_of(file.get(), path));
  if (lines == 0 || whole.size_bytes == 0)
    return tail{whole.size_bytes, 0};

  size_t found = 0;
  // The last byte belongs to the last line, whether or not it ends it.
  for (auto unsearched = whole.size_bytes - 1; unsearched > 0;) {
    const size_t count = std::min<std::uint64_t>(unsearched, search_bytes);
    unsearched -= count;
    ALOFT_LET(piece, read_at(file.get(), path, unsearched, count));
    for (size_t start = piece.size(); start > 0; --start)
      if (piece[start - 1] == '\n' && ++found == lines)
        return tail{unsearched + start, found};
  }
  return tail{0, found + 1};
}

result<log_store::extent> log_store::end(const step_id& step) const {
  ALOFT_LET(path, path_of(step));
  ALOFT_LET(file, open_to_read(path));
  return extent_of(file.get(), path);
}

result<std::uint64_t> log_store::append(const step_id& step, std::uint64_t offset, std::string_view bytes) {
  ALOFT_LET(path, path_of(step));
  const auto file = open_to_append(path);
  if (!file)
    return fail(end(step).value_or(extent{}).full ? closed_earlier() : file.error());
  ALOFT_LET(before, extent_of(file->get(), path));
  if (before.full)
    return fail(closed_earlier());
  if (offset > before.size_bytes)
    return fail(ec::conflict, fmt::format("output at byte {} would leave a gap in a log of {} bytes", offset,
                                          before.size_bytes));
  bytes.remove_prefix(std::min<std::uint64_t>(before.size_bytes - offset, bytes.size()));

  ALOFT_LET(free_bytes, os::free_bytes(path));
  const auto quota_room = quota_bytes_ - std::min(quota_bytes_, before.size_bytes);
  const auto disk_room = free_bytes - std::min(free_bytes, reserve_bytes_);
  const auto fitting = bytes.substr(0, std::min({quota_room, disk_room, std::uint64_t{bytes.size()}}));
  const auto size_bytes = before.size_bytes + fitting.size();
  // First, lest `measure_all` find these bytes in the file and take them for old.
  note_growth(path, {step, before.size_bytes, size_bytes});
  if (!os::write_all(file->get(), fitting))
    return os::fail_with_errno("write", path);
  if (fitting.size() < bytes.size())
    return quota_room <= disk_room ? close_log(file->get(), path, size_bytes, over_quota())
                                   : fail(disk_full());
  // Left to pile up, a flood would reach the disk all at once, ahead of everyone's records.
  if (size_bytes / write_behind_bytes != before.size_bytes / write_behind_bytes)
    ::sync_file_range(file->get(), 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
  return size_bytes;
}

bool log_store::is_disk_short() const {
  // With some to spare, or output would start and stop with each piece.
  constexpr std::uint64_t spare_bytes = 1 << 20;
  const auto free_bytes = os::free_bytes(os::exists(directory_) ? directory_ : os::parent_of(directory_));
  return free_bytes && *free_bytes - std::min(*free_bytes, spare_bytes) <= reserve_bytes_;
}

result<void> log_store::give_up(const step_id& step) {
  ALOFT_LET(path, path_of(step));
  ALOFT_LET(before, end(step));
  if (before.full)
    return {};
  ALOFT_LET(file, open_to_append(path));
  ALOFT_LET(whole, extent_of(file.get(), path));
  if (whole.full)
    return {};
  const auto closed = close_log(file.get(), path, whole.size_bytes, disk_full());
  return closed.error().code == ec::no_space ? result<void>{} : closed;
}

result<void> log_store::expire(const std::function<bool(const cluster_id&, job_id)>& has_expired) {
  if (!os::exists(directory_))
    return {};
  ALOFT_LET(clusters, os::list_directory(directory_));
  for (const auto& cluster : clusters) {
    const auto folder = fmt::format("{}/{}", directory_, cluster);
    ALOFT_LET(names, os::list_directory(folder));
    size_t deleted = 0;
    for (const auto& name : names) {
      if (const auto job = parse_number<job_id>(split(name, '.').front());
          job && has_expired({cluster}, *job)) {
        ALOFT_TRY(os::remove_tree(fmt::format("{}/{}", folder, name)));
        ++deleted;
      }
    }
    // An append that finds it gone makes it again.
    if (deleted > 0 && deleted == names.size())
      ::rmdir(folder.c_str());
  }
  return {};
}

result<void> log_store::remove_all_of(const cluster_id& cluster) {
  ALOFT_LET(any, path_of({cluster}));
  return os::remove_tree(os::parent_of(any));
}

void log_store::note_growth(const std::string& path, const growth& latest) {
  const std::scoped_lock lock{growth_mutex_};
  auto& known = unmeasured_.try_emplace(path, latest).first->second;
  known.to_bytes = std::max(known.to_bytes, latest.to_bytes);
}

log_store::growth_by_path log_store::take_growth() {
  const std::scoped_lock lock{growth_mutex_};
  return std::exchange(unmeasured_, {});
}

std::uint64_t log_store::size_before_growth(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0)
    return 0;
  const std::scoped_lock lock{growth_mutex_};
  const auto grown = unmeasured_.find(path);
  return grown == unmeasured_.end() ? static_cast<std::uint64_t>(status.st_size) : grown->second.from_bytes;
}

result<void> log_store::measure_all(const size_visitor& visit) {
  take_growth();
  if (!os::exists(directory_))
    return {};
  ALOFT_LET(clusters, os::list_directory(directory_));
  for (const auto& cluster : clusters) {
    const auto folder = fmt::format("{}/{}", directory_, cluster);
    const auto names = os::list_directory(folder);
    // It may have expired meanwhile.
    if (!names && !os::is_directory(folder))
      continue;
    ALOFT_TRY(names);
    std::map<job_id, std::uint64_t> by_job;
    for (const auto& name : *names)
      if (const auto job = parse_number<job_id>(split(name, '.').front()))
        by_job[*job] += size_before_growth(fmt::format("{}/{}", folder, name));
    for (const auto& [job, size_bytes] : by_job)
      visit({cluster}, job, size_bytes);
  }
  return {};
}

void log_store::measure_growth(const size_visitor& visit) {
  std::map<std::pair<cluster_id, job_id>, std::uint64_t> by_job;
  for (const auto& [path, grown] : take_growth())
    by_job[{grown.step.cluster, grown.step.job}] += grown.to_bytes - grown.from_bytes;
  for (const auto& [job, added_bytes] : by_job)
    visit(job.first, job.second, added_bytes);
}

result<void> log_store::sync(const step_id& step) {
  ALOFT_LET(path, path_of(step));
  if (!os::exists(path))
    return {};
  for (const auto& part : {path, os::parent_of(path), directory_, os::parent_of(directory_)})
    ALOFT_TRY(os::sync_path(part));
  return {};
}

} // namespace aloft::storage
