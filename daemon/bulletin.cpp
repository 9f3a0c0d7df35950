#include "daemon/bulletin.hpp"

namespace aloft::daemon {

bulletin::subscription::subscription(bulletin& board, cluster_id cluster)
    : board_{board}, cluster_{std::move(cluster)}, topic_{board.topics_[cluster_].lock()} {
  if (!topic_)
    board.topics_[cluster_] = topic_ = std::make_shared<topic>();
  seen_ = topic_->version;
}

bulletin::subscription::~subscription() {
  if (topic_.use_count() == 1)
    board_.topics_.erase(cluster_);
}

awaitable<bool> bulletin::subscription::next(duration timeout) {
  if (seen_ == topic_->version)
    co_await topic_->changed.wait(timeout);
  co_return std::exchange(seen_, topic_->version) != topic_->version;
}

void bulletin::announce(const cluster_id& cluster) {
  if (const auto found = topics_.find(cluster); found != topics_.end()) {
    const auto followed = found->second.lock();
    ++followed->version;
    followed->changed.notify_all();
  }
}

} // namespace aloft::daemon
