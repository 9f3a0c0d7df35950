#include "os/home.hpp"

#include <filesystem>

#include "os/files.hpp"
#include "os/system.hpp"

namespace aloft::os {

result<home> home::locate() {
  const auto named = expand_home(environment_variable("ALOFT_HOME").value_or("~/.aloft"));
  if (named.starts_with("~/"))
    return fail(ec::invalid, "cannot tell where aloft's home is: HOME is not set", "set ALOFT_HOME");
  std::error_code error;
  auto root = std::filesystem::absolute(named, error).lexically_normal().string();
  if (error)
    return fail(ec::invalid, "cannot tell where aloft's home is: " + error.message(),
                "make ALOFT_HOME absolute");
  if (root.size() > 1 && root.ends_with('/'))
    root.pop_back();
  return home{root};
}

std::optional<std::string> home::config() const {
  for (const auto& path : {root + "/config.yaml", expand_home("~/.sky/config.yaml")})
    if (exists(path))
      return path;
  return std::nullopt;
}

} // namespace aloft::os
