#pragma once

#include <string>
#include <string_view>

#include "core/base/failure.hpp"

/// Writing OpenSSH's configuration files. They split a line into words, and then expand some of the words.
namespace aloft::os {

/// Fails if no quoting keeps `path` intact in every version of OpenSSH.
result<void> check_path_for_ssh(std::string_view path);

/// For `ProxyCommand`, and the other values in which `%` starts a token.
std::string without_ssh_tokens(std::string_view text);

/// One word for `IdentityFile` or `AuthorizedKeysFile`.
std::string ssh_path_word(std::string_view path);

/// `Include` with a pattern that matches the absolute `path`, followed by the pattern `rest`.
std::string ssh_include_line(std::string_view path, std::string_view rest = {});

/// Puts `line` first in the file `config`, where no `Host` limits it, and keeps all else. False if the file
/// has the line already.
result<bool> prepend_to_ssh_config(const std::string& config, const std::string& line);

} // namespace aloft::os
