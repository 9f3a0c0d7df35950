// Loaded into a daemon, it makes each sync of a write-ahead log or a job's log take $ALOFT_SYNC_MS, and notes
// how much of that file the sync covered, in $ALOFT_SYNCED/<inode>. Cutting the files back to that is a power
// cut, which kill -9 is not.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <string>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

bool is_log(int file) {
  std::array<char, 4096> path{};
  const auto length = ::readlink(("/proc/self/fd/" + std::to_string(file)).c_str(), path.data(), path.size());
  return length > 0 && std::string_view{path.data(), static_cast<size_t>(length)}.ends_with(".log");
}

int sync_and_note(long call, int file) {
  const char* notes = std::getenv("ALOFT_SYNCED");
  struct stat before{};
  if (notes == nullptr || !is_log(file) || ::fstat(file, &before) != 0)
    return static_cast<int>(::syscall(call, file));
  if (const char* pause = std::getenv("ALOFT_SYNC_MS"))
    ::usleep(static_cast<useconds_t>(1000 * std::stoi(pause)));
  if (::syscall(call, file) != 0)
    return -1;
  const int note = ::open((notes + ('/' + std::to_string(before.st_ino))).c_str(),
                          O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  ::dprintf(note, "%jd\n", static_cast<intmax_t>(before.st_size));
  return ::close(note);
}

} // namespace

extern "C" int fsync(int file) {
  return sync_and_note(SYS_fsync, file);
}

extern "C" int fdatasync(int file) {
  return sync_and_note(SYS_fdatasync, file);
}
