#pragma once

#include "core/yaml/node.hpp"
#include "core/yaml/source.hpp"

namespace aloft::yaml {

constexpr size_t default_limit_mib = 1;

/// A file's text with no byte order mark, with UTF-16 as UTF-8, and with every line ending in `\n`.
result<std::string> decode(const source_file& file, size_t limit_mib = default_limit_mib);

/// Expands aliases and merge keys; of duplicate keys the last wins. Depth and expansion are bounded, and
/// no error quotes the file, which may hold secrets.
result<std::vector<node>> parse_documents(const source_file& file, size_t limit_mib = default_limit_mib);

/// Refuses a second document that is not empty. An empty file is a null.
result<node> parse_document(const source_file& file, size_t limit_mib = default_limit_mib);

} // namespace aloft::yaml
