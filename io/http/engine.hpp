#pragma once

#include <memory>
#include <set>
#include <string>

#include <curl/curl.h>

#include "io/condition.hpp"

namespace aloft::io::http {

/// libcurl's state, driven by the event loop. Private to this folder; every transfer keeps it alive.
class engine {
public:
  explicit engine(const asio::any_io_executor& executor);
  ~engine();

  /// libcurl stops multiplexing to a host once any connection to it speaks HTTP/1.1, so connections that
  /// serve one transfer are kept in a pool apart.
  enum class pool : bool { shared, dedicated };

  /// The handle's CURLOPT_PRIVATE is its transfer, which is told of the end.
  bool add(CURL* handle, pool where);
  void remove(CURL* handle, pool where);

  /// libcurl starts a thread for each name that it looks up and has not cached. So a host is looked up
  /// by one transfer at a time, and only a few hosts at once.
  bool may_look_up(const std::string& host) const;
  void begin_lookup(const std::string& host);
  void end_lookup(const std::string& host);
  condition& lookup_ended() { return lookup_ended_; }

private:
  class driver;
  driver& driver_of(pool where) { return where == pool::shared ? *shared_ : *dedicated_; }

  std::unique_ptr<CURLSH, decltype(&curl_share_cleanup)> name_cache_{nullptr, curl_share_cleanup};
  std::shared_ptr<driver> shared_;
  std::shared_ptr<driver> dedicated_;
  std::set<std::string> lookups_;
  condition lookup_ended_;
};

} // namespace aloft::io::http
