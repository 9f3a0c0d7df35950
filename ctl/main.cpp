#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include "ctl/dispatch.hpp"

int main(int argc, char** argv) {
  // If a standard descriptor is closed, the daemon's socket would take its number and be printed to.
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd)
    if (::fcntl(fd, F_GETFD) < 0)
      ::open("/dev/null", O_RDWR);
  // Page faults are a third of a long listing's time, so freed memory is reused rather than handed back.
  ::mallopt(M_MMAP_THRESHOLD, 16 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 32 << 20);
  return aloft::ctl::dispatch({argv + 1, argv + argc});
}
