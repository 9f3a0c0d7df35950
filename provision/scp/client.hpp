#pragma once

#include <memory>
#include <string>
#include <vector>

#include "provision/cloud/json_api.hpp"
#include "provision/scp/credentials.hpp"

namespace aloft::scp {

/// Fields that a listing is searched by.
using filters = std::vector<std::pair<std::string, std::string>>;

/// A kind of object that can be listed and made.
struct collection {
  /// For messages.
  std::string noun;
  /// Its items have the fields `<stem>Id` and `<stem>State`.
  std::string stem;
  std::string path;
  /// Often of a later version.
  std::string create_path;
  std::string ready_state = "ACTIVE";

  const std::string& id_of(const json_value& item) const { return item[stem + "Id"].text(); }
  const std::string& state_of(const json_value& item) const { return item[stem + "State"].text(); }
  bool is_ready(const json_value& item) const { return state_of(item) == ready_state; }
  std::string path_of(const std::string& id) const;
};

/// Paces the looks at something that SCP is working on, and ends them after some minutes.
class vigil {
public:
  /// `goal` completes "SCP did not ...".
  explicit vigil(std::string goal) : goal_{std::move(goal)} {}

  awaitable<result<void>> pause();

private:
  std::string goal_;
  cloud::instant began_at_ = cloud::now();
  int pauses_ = 0;
};

/// Whether a reply has its `contents`. With a count of 0 it needs none, as for the vendor's own client.
bool has_contents(const json_value& reply);

/// SCP has no idempotency key, so a POST is never `repeatable`.
cloud::call call_to(std::string purpose, std::string method, std::string_view path,
                    const json_value& body = {});

awaitable<result<credentials>> load_credentials(std::shared_ptr<cloud::vendor> scp);

/// Calls one project, with the key that the file has at the time.
class client {
public:
  client(const std::shared_ptr<cloud::vendor>& scp, const std::string& fingerprint);

  awaitable<result<std::string>> project_id();

  /// SCP makes one change to an object at a time. Only while it is busy with another is this a `conflict`.
  awaitable<result<json_value>> send(cloud::call wanted);
  /// Waits for that to pass.
  awaitable<result<json_value>> send_when_free(cloud::call wanted);

  /// For a call about these objects. SCP may answer 403 for one that has been deleted, so such a refusal
  /// becomes `not_found` if a listing can be had and lacks any of them.
  awaitable<result<json_value>> send_about(collection kind, std::vector<std::string> ids, cloud::call wanted);

  /// All pages, each item with an id, less those that linger as `DELETED`. It never fails with `not_found`.
  awaitable<result<std::vector<json_value>>> list(collection kind, filters wanted = {});

  /// The id of the object that matches, once it is ready. If there is none, it is made from `body`.
  awaitable<result<std::string>> obtain(collection kind, filters wanted, json_value body);

private:
  /// Nothing if the list changed between its pages.
  awaitable<result<std::optional<std::vector<json_value>>>> read_pages(const collection& kind,
                                                                       const filters& wanted);

  std::shared_ptr<cloud::vendor> vendor_;
  std::string fingerprint_;
  cloud::json_api api_;
};

} // namespace aloft::scp
