#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/catalog/quotation.hpp"
#include "core/cluster/instance.hpp"
#include "provision/cloud/api_key.hpp"
#include "provision/cloud/refusals.hpp"
#include "provision/registration.hpp"

/// One provider for all clouds that take a key in a header, speak JSON, and launch one machine in a call with
/// no idempotency key. A cloud is a `description`: data, and pure functions from and to JSON.
namespace aloft::json_driver {

/// A call.
struct order {
  std::string method = "GET";
  /// With its query, under the base URL. `{scope}` stands for the key's, and `{id}` for the object's.
  std::string path;
  json_value body;
  /// One of the description's `limits`, if it has one of its own.
  std::string limit;
};

/// How far a listing has been read.
struct page {
  const json_value& reply;
  /// From 1.
  int number = 1;
  size_t size = 0;
  /// With those of earlier pages.
  size_t items_read = 0;

  /// Whether there is more than `done` of the total that the reply gives. If it gives none, only an empty
  /// page is the last.
  bool is_short_of(const json_value& total, size_t done) const {
    return size > 0 && (!total.number() || *total.number() > static_cast<double>(done));
  }
};

struct listing {
  order first;
  /// The path of the list in a reply.
  std::string items;
  /// What the next page adds to the query; empty after the last. Null if there are no pages.
  std::string (*next)(const page&) = nullptr;
  /// Whether a reply of `{}` is an empty list. No other reply that lacks the list is.
  bool omits_empty_list = false;
  /// The path of the flag that says whether more follows, if a reply has one.
  std::string more;
};

struct key_sources {
  /// It comes before the files.
  const char* variable = nullptr;
  /// The first that exists counts.
  std::vector<std::string> files;
  /// Null if a file is the bare key. A failure must not quote the text.
  result<cloud::api_key> (*parse)(const std::string& path, const std::string& text) = nullptr;
  std::string header = "Authorization";
  std::string prefix = "Bearer ";
};

/// `burst` calls at once, and then one in each `interval`.
struct limit {
  std::string name;
  int burst = 1;
  std::chrono::milliseconds interval{1000};
};

/// One item of a listing of machines.
struct machine {
  std::string id;
  /// The text that its launch was given.
  std::string label;
  std::string status;
  /// What the vendor says beside the status.
  std::string detail;
  /// Empty until it can be logged in to.
  std::string address;
  std::string private_address;
  /// If the vendor says.
  std::string user;
  int ssh_port = 0;
  /// By the machine's own ports, if others lead to them from outside.
  std::map<int, int> outer_ports;
};

/// Each is a list of words. Any other status means that the machine is on its way.
struct statuses {
  std::string running;
  std::string stopping;
  std::string stopped;
  /// It will never run, and must be deleted.
  std::string failed;
  /// It needs no further order.
  std::string deleting;
  std::string gone;
};

/// What a task asks for beyond the offer's own fields. It is stored with the offer.
struct terms {
  /// Empty for the cloud's default.
  std::string image;
  std::optional<int> disk_size_gib;
  /// Empty and 0 if the task names none.
  std::string accelerator;
  int accelerator_count = 0;
  bool spot = false;
  int port_count = 0;
  std::optional<double> max_price_usd_per_hour;
  /// The cloud's section of the config.
  json_value settings;

  std::string image_or(std::string_view usual) const { return image.empty() ? std::string{usual} : image; }
};

/// Something that a marketplace sells now.
struct stock_item {
  quotation quote;
  bool is_available = true;
  /// What a launch needs of it.
  json_value handle;
};

struct marketplace {
  listing (*search)(const terms&) = nullptr;
  /// What one item of that listing offers.
  std::vector<stock_item> (*read)(const json_value& item, const terms&) = nullptr;
  /// If `search` leaves out what others have rented: the search for that.
  listing (*search_sold_out)(const terms&) = nullptr;
};

/// For a vendor whose labels are too short for `NODE-OWNER`.
struct label_form {
  result<std::string> (*write)(std::string_view node_name, std::string_view owner) = nullptr;
  /// The node's name, if the label is one of this owner's.
  std::optional<std::string> (*read)(std::string_view label, std::string_view owner) = nullptr;
};

/// All that goes into one node's create.
struct launch {
  const create_request& request;
  const aloft::offer& offer;
  const json_driver::terms& terms;
  /// The machine must be listed with it.
  std::string label;
  std::string scope;
  /// Four ways to admit the daemon: its key, the reference to its `mark`, a start script for root, and, with
  /// `takes_cloud_config`, that.
  std::string public_key;
  json_value mark;
  std::string key_script;
  std::string cloud_config;
  /// Of the cluster's `network`, if it has one.
  std::string network_id;
  /// Of the marketplace's item that is being tried.
  json_value handle;
};

/// What a mark may hold to admit the daemon, as in `launch`.
struct admission {
  std::string public_key;
  std::string key_script;
};

/// The one object that the daemon keeps in an account, mostly its SSH key. See cloud::keyring.
struct mark_kind {
  std::string noun = "SSH key";
  listing all;
  /// The paths of an item's name, of how a launch refers to it, and of its public key if it has one.
  std::string name = "name";
  std::string reference = "id";
  std::string public_key;
  order (*add)(const std::string& name, const admission&) = nullptr;
};

/// A private network for each cluster of several nodes. Its items have `id` and `name`.
struct network_kind {
  listing all;
  order (*add)(const std::string& name, const offer&) = nullptr;
  order remove;
};

/// A call, and the path of its answer.
struct question {
  order ask;
  std::string answer;
};

enum class port_policy {
  all_open,
  /// Those that the launch names are reachable, and no more can be later.
  set_at_launch,
  /// The vendor has no say in it.
  unknown,
};

struct description {
  aloft::market market;
  std::string display_name;
  std::string base_url;
  key_sources keys;
  cloud::refusals refusals;
  /// The paths of what a call's body may have that a refusal must not repeat.
  std::vector<std::string> secret_fields;
  /// Every call counts against the first. The default is for a vendor that publishes none.
  std::vector<limit> limits{{"calls", 8, std::chrono::milliseconds{250}}};

  /// An account is known by this id; or else by its mark; or else by the key's scope.
  std::optional<question> account_id;
  std::optional<mark_kind> mark;
  std::optional<network_kind> network;
  /// Without it, the published catalog serves.
  std::optional<json_driver::marketplace> marketplace;

  /// Together they have all of the account's machines.
  std::vector<listing> machines;
  machine (*read)(const json_value& item) = nullptr;
  std::optional<label_form> short_labels;
  json_driver::statuses statuses;
  /// For a vendor that lists running and stopped machines with one status: that, and how to learn the real
  /// one.
  std::string vague_status;
  std::optional<question> real_status;

  order (*create)(const launch&) = nullptr;
  /// The path of the new machine's id in the reply.
  std::string created_id = "id";
  order terminate;
  std::optional<order> stop;
  /// For when `stop` has had no effect.
  std::optional<order> force_stop;
  std::optional<order> start;
  /// Whether a start that finds no capacity is carried out later all the same, unless a stop calls it off.
  bool queues_starts = false;
  /// Whether a stopped machine costs as much as one that runs.
  bool bills_while_stopped = false;

  std::string user = "ubuntu";
  bool takes_cloud_config = false;
  /// Whether a machine is itself a container, whose image is the task's `docker:...`.
  bool rents_containers = false;
  bool takes_image = true;
  bool takes_disk_size = false;
  port_policy ports = port_policy::all_open;
  /// Where each is named in the launch.
  int most_ports = 64;
};

/// The registry's entry for a cloud.
registration entry_for(description cloud);

/// As catalogs name the accelerator that a vendor calls `A100_80GB` or `RTX4090`.
std::string accelerator_named(std::string_view vendor_name);

/// `page=N`, while there is a further page.
std::string next_page_if(bool has_more, const page& read);

/// `NAME=CURSOR`, unless the cursor is empty.
std::string next_cursor(std::string_view name, const json_value& cursor);

/// Of a list whose items have the two ports under these keys.
std::map<int, int> outer_ports_in(const json_value& mappings, std::string_view inner, std::string_view outer);

/// What `terms` is stored as.
json_value stored(const terms& asked);
terms terms_in(const json_value& stored);

} // namespace aloft::json_driver
