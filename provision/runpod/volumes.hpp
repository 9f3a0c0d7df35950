#pragma once

#include <functional>

#include "provision/json_driver/client.hpp"
#include "provision/volume_service.hpp"

namespace aloft::runpod {

/// The network volumes of one account. They have no tags, so the name of one of ours ends in its token.
class network_volumes final : public volume_service {
public:
  using marker = std::function<awaitable<result<void>>()>;

  network_volumes(json_driver::client& account, marker ensure_mark, std::string owner);

  result<void> validate(const volume_definition& wanted) const override;
  std::chrono::seconds settling_time() const override;
  awaitable<result<volume_creation>> create(volume_record subject) override;
  awaitable<result<deletion>> remove(volume_record subject) override;
  awaitable<result<std::vector<volume_sighting>>> survey(std::vector<std::string> ids,
                                                         bool with_users) override;

  /// Where a pod must be to mount it.
  awaitable<result<std::string>> data_center_of(volume_use use);

  /// As RunPod has one.
  struct listed {
    std::string id;
    std::string name;
    std::string data_center;
    double size_gb = 0;
    std::string tier;
  };

private:
  awaitable<result<std::vector<listed>>> list();
  /// By the volume's id.
  awaitable<result<std::map<std::string, std::vector<volume_user>>>> list_users();
  awaitable<result<listed>> find_imported(volume_definition wanted);
  awaitable<result<listed>> find_or_make(volume_record subject);

  json_driver::client& account_;
  marker ensure_mark_;
  std::string owner_;
};

} // namespace aloft::runpod
