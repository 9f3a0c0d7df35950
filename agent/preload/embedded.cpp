#include "agent/preload/embedded.hpp"

asm(".pushsection .rodata\n"
    "aloft_account_library_begin: .incbin \"" ACCOUNT_LIBRARY
    "\"\n"
    "aloft_account_library_end:\n"
    ".popsection");

extern "C" [[gnu::visibility("hidden")]] const char aloft_account_library_begin[];
extern "C" [[gnu::visibility("hidden")]] const char aloft_account_library_end[];

namespace aloft::agent::preload {

std::string_view account_library() {
  return {aloft_account_library_begin, aloft_account_library_end};
}

} // namespace aloft::agent::preload
