#pragma once

#include <utility>

#include <boost/asio/awaitable.hpp>

#include "core/base/failure.hpp"

namespace aloft {

namespace asio = boost::asio;
using asio::awaitable;

} // namespace aloft
