#include <fcntl.h>
#include <unistd.h>

#include "ctl/dispatch.hpp"

int main(int argc, char** argv) {
  // If a standard descriptor is closed, the daemon's socket would take its number and be printed to.
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd)
    if (::fcntl(fd, F_GETFD) < 0)
      ::open("/dev/null", O_RDWR);
  return aloft::ctl::dispatch({argv + 1, argv + argc});
}
