#pragma once

#include "ctl/commands.hpp"

namespace aloft::ctl {

struct port_mapping {
  /// 0 is any free one.
  std::uint16_t local = 0;
  std::uint16_t remote = 0;

  bool operator==(const port_mapping&) const = default;
};

/// `REMOTE`, `LOCAL:REMOTE` or `:REMOTE`.
result<port_mapping> parse_port_mapping(std::string_view text);

outcome port_forward(const arguments& given);

} // namespace aloft::ctl
