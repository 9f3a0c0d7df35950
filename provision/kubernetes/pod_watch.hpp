#pragma once

#include "provision/kubernetes/api.hpp"
#include "provision/kubernetes/pod_state.hpp"
#include "provision/provider.hpp"

namespace aloft::kubernetes {

/// The path of an owner's pods, with a query.
std::string path_of_own_pods(const api& server, const std::string& owner);

/// What a pod's status says, with the cause from its events if only they have it.
awaitable<instance> describe(api& server, pod_verdict verdict);

/// Adds to a listing, as `gone`, the pods that it lacks and whose end events explain.
awaitable<void> add_departed(api& server, std::vector<instance>& listed);

/// One run of provider::watch. Nothing is reported once it has been stopped or has failed.
class pod_watch : public std::enable_shared_from_this<pod_watch> {
public:
  pod_watch(io::event_loop& loop, api& server, const std::string& owner,
            std::function<void(instance_news)> report);

  awaitable<result<void>> run();
  void stop();

private:
  using clock = std::chrono::steady_clock;

  /// When a waiting pod's events are next worth reading.
  struct inquiry {
    clock::time_point due;
    int made = 0;
    bool lacks_room = false;
  };

  awaitable<result<void>> list();
  awaitable<result<void>> follow();
  awaitable<result<void>> take_line(std::string_view line);
  awaitable<instance> assess(const pod& subject);
  /// Whether it is news.
  bool remember(const instance& latest);
  static awaitable<void> explain_slow_starts(std::shared_ptr<pod_watch> self);
  awaitable<void> explain(std::string name);
  /// One inquiry serves all the pods that have no room.
  awaitable<void> explain_lack_of_room(clock::time_point next_due);

  io::event_loop& loop_;
  api& server_;
  std::string path_;
  std::function<void(instance_news)> report_;
  /// Where the stream resumes; empty when a listing is needed.
  std::string version_;
  std::optional<io::http::reply_stream> stream_;
  std::map<std::string, instance> known_;
  std::map<std::string, inquiry> starting_;
  bool explaining_ = false;
  bool stopped_ = false;
};

} // namespace aloft::kubernetes
