#include "daemon/spare_memory.hpp"

#include <ctime>
#include <malloc.h>

#include "io/condition.hpp"

namespace aloft::daemon {

awaitable<void> return_spare_memory(io::event_loop& loop) {
  constexpr duration interval = 5s;
  // A trim locks the allocator, so it waits for a lull, but not for ever.
  constexpr std::clock_t lull = CLOCKS_PER_SEC / 4;
  constexpr std::clock_t most_work_untrimmed = 120 * CLOCKS_PER_SEC;
  for (auto trimmed_at = std::clock();;) {
    const auto before = std::clock();
    co_await io::sleep_for(interval);
    const auto work = std::clock() - trimmed_at;
    if (work < lull || (std::clock() - before >= lull && work < most_work_untrimmed))
      continue;
    co_await loop.offload([] { ::malloc_trim(0); });
    trimmed_at = std::clock();
  }
}

} // namespace aloft::daemon
