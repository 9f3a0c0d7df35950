#include <cstdio>

#include "../scanner_check.hpp"

/// Prints the scanners that this processor runs, and fails if they disagree.
int main() {
  for (const auto& each : aloft::kubernetes::scan::implementations())
    std::puts(std::string{each.name}.c_str());
  for (unsigned seed = 0; seed < 5000; ++seed) {
    if (const auto found = aloft::test::find_disagreement(seed); !found.empty()) {
      std::printf("seed %u: %s\n", seed, found.c_str());
      return 1;
    }
  }
}
