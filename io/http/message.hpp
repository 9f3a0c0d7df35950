#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/failure.hpp"
#include "core/base/time.hpp"

namespace aloft::io::http {

struct header {
  std::string name;
  std::string value;
};

/// How a server is reached and trusted. Certificates and keys are PEM text.
struct route {
  /// If set, only these authorities are trusted, and not the system's.
  std::string authorities;
  std::string client_certificate;
  std::string client_key;
  /// The name that the server's certificate must bear, if that is not the URL's host.
  std::string server_name;
  bool verify_server = true;
  /// If empty, $https_proxy and its kin apply, except to this machine's own addresses.
  std::string proxy_url;
};

struct request {
  std::string method = "GET";
  std::string url;
  std::vector<header> headers;
  std::string body;
  std::shared_ptr<const http::route> route;
  /// For a whole reply; for a stream or a WebSocket, until the reply's head.
  duration timeout = 30s;
  /// Of a whole reply, after decompression.
  size_t reply_limit_bytes = size_t{64} << 20;
  /// libcurl resends a request when a reused connection dies under it. One that must not arrive twice
  /// gets a new connection.
  bool repeatable = true;
  /// Asks for gzip. A compressor on the way could hold back the items of a stream that is live.
  bool compressed = true;
};

struct response {
  int status = 0;
  std::vector<http::header> headers;
  std::string body;

  /// The first of that name, in any case.
  std::optional<std::string_view> header(std::string_view name) const;

  /// The pause that Retry-After asks for, if it gives one in seconds.
  std::optional<duration> retry_after() const;

  /// Takes the status line or one header line. A status line starts the reply afresh.
  void add_head_line(std::string_view line);
};

struct url {
  bool secure = false;
  /// An IPv6 address keeps its brackets.
  std::string host;
  std::string port;
  /// The path and the query.
  std::string target;

  /// As the Host header spells it.
  std::string authority() const;
  bool is_loopback() const;
};

/// Takes `http` and `https` only.
result<url> parse_url(const std::string& text);

} // namespace aloft::io::http
