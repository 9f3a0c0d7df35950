// Any text, as a task file and as each of the files that go with one.
#include "core/config/load.hpp"
#include "core/task/load.hpp"
#include "provision/registered_rules.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace aloft;
  const source_file file{"input", {data, size}};
  (void)validate_file(registered_rules(), {.file = file});
  (void)load_config(registered_rules(), file);
  (void)parse_env_file(file);
  return 0;
}
