#pragma once

#include <map>
#include <set>

#include "provision/scp/client.hpp"

namespace aloft::scp {

collection virtual_servers();

/// Fails with `not_found` if the server is gone, however SCP says so.
awaitable<result<json_value>> send_about_server(client& project, std::string server_id, cloud::call wanted);

awaitable<result<json_value>> details_of(client& project, std::string server_id);

/// Turns SCP's listing into our instances. It has neither a node's name nor its public address, so each takes
/// a call of its own, whose answer is kept.
class server_list {
public:
  server_list(client& project, std::string owner) : project_{project}, owner_{std::move(owner)} {}

  /// `launched` has the nodes' names that are known already, by id, and `unanswered` those whose ids are not.
  /// A server that is named as ours and cannot be told is listed under its own name, as a stray. One call
  /// runs at a time.
  awaitable<result<std::vector<instance>>> fetch(std::map<std::string, std::string> launched,
                                                 std::vector<std::string> unanswered);

  void note_launch(const std::string& id) { never_ran_.insert(id); }
  /// A stop or a start may change its public address.
  void note_switch(const std::string& id) { public_addresses_.erase(id); }
  void note_deletion(const std::string& id) { going_.insert(id); }
  /// Until a listing says otherwise.
  bool is_going(const std::string& id) const { return going_.contains(id); }

private:
  struct sighting {
    std::string address;
    cloud::instant at;
  };

  /// Enters it in `nodes_` if its details tell whose it is.
  awaitable<result<void>> identify(std::string id, std::string name);
  awaitable<result<instance>> instance_of(json_value listed, std::string node);
  awaitable<result<std::string>> public_address_of(std::string id);

  client& project_;
  std::string owner_;
  /// All by the server's id. A node's name is empty for one that is not ours.
  std::map<std::string, std::string> nodes_;
  std::map<std::string, cloud::instant> undescribed_since_;
  std::map<std::string, sighting> public_addresses_;
  std::set<std::string> never_ran_;
  std::set<std::string> going_;
};

} // namespace aloft::scp
