#include "provision/kubernetes/listing/item_parser.hpp"

#include <fmt/core.h>
#include <simdjson.h>

#include "core/base/text.hpp"
#include "provision/kubernetes/listing/byte_search.hpp"
#include "provision/kubernetes/listing/pod_demand.hpp"
#include "provision/kubernetes/listing/quantity.hpp"

namespace aloft::kubernetes {
namespace {

namespace json = simdjson::ondemand;
using namespace std::string_view_literals;

/// CoreWeave's health checks, which give way to any work.
constexpr auto yielding_namespace = "cw-hpc-verification"sv;

/// Thrown, as simdjson's errors are, and caught in this file.
struct bad_item {
  std::string problem;
};

/// Go writes null for what is absent.
bool is_null(json::value& value) {
  return value.raw_json_token().front() == 'n';
}

/// The contents of the string that starts at `first`, unless they have escapes. Few do, and the rest need no
/// copy.
[[gnu::always_inline]] inline std::optional<std::string_view> plain_string(const char* first) {
  // Sixteen bytes at a time, which simdjson's padding allows, so that most strings take one round.
  for (const char* end = first;; end += sizeof(sixteen_bytes)) {
    const auto some = load_sixteen(end);
    const auto stops = (some == '"') | (some == '\\');
    if (!has_match(stops))
      continue;
    end += first_match(stops);
    return *end == '"' ? std::optional{std::string_view{first, end}} : std::nullopt;
  }
}

[[gnu::always_inline]] inline std::string_view key_of(json::field& member) {
  const auto plain = plain_string(member.key().raw());
  return plain ? *plain : member.unescaped_key().value();
}

[[gnu::always_inline]] inline std::string_view text_of(json::value& value) {
  const auto token = value.raw_json_token();
  if (token.front() == '"')
    if (const auto plain = plain_string(token.begin() + 1))
      return *plain;
  return value.get_string();
}

/// For what may be written as a number too.
std::string_view scalar_of(json::value& value) {
  const auto token = value.raw_json_token();
  return trim(token.front() == '-' || is_digit(token.front()) ? token : text_of(value));
}

template <class Visitor>
void for_each_member(json::value& object, Visitor visit) {
  for (auto each : object.get_object()) {
    json::field member = std::move(each);
    if (!is_null(member.value()))
      visit(key_of(member), member.value());
  }
}

template <class Visitor>
void for_each_element(json::value& list, Visitor visit) {
  for (json::value element : list.get_array())
    visit(element);
}

std::int64_t amount_of(std::string_view resource, json::value& value, quantity_unit unit) {
  const auto text = scalar_of(value);
  const auto amount = parse_quantity(text, unit);
  if (!amount || *amount < 0)
    throw bad_item{fmt::format("has {} of {}, which is not an amount", quote(text.substr(0, 64)),
                               printable(resource.substr(0, 256)))};
  return *amount;
}

taint read_taint(json::value& object) {
  taint read;
  for_each_member(object, [&](std::string_view key, json::value& value) {
    if (key == "key")
      read.key = text_of(value);
    else if (key == "value")
      read.value = text_of(value);
    else if (key == "effect")
      read.effect = text_of(value);
  });
  return read;
}

void read_condition(json::value& object, node_summary& node) {
  std::string_view type;
  std::string_view status;
  std::string_view reason;
  std::string_view message;
  for_each_member(object, [&](std::string_view key, json::value& value) {
    if (key == "type")
      type = text_of(value);
    else if (key == "status")
      status = text_of(value);
    else if (key == "reason")
      reason = text_of(value);
    else if (key == "message")
      message = text_of(value);
  });
  if (type != "Ready" || status == "True")
    return;
  const auto cause = trim(message.empty() ? reason : message).substr(0, 256);
  node.unready = cause.empty() ? fmt::format("its Ready condition is {}", status.substr(0, 32)) : cause;
}

} // namespace

class item_parser::impl {
public:
  explicit impl(accelerator_keys keys) : keys_{std::move(keys)} {}

  /// Turns what `read` throws into a failure. `subject` is what is being read.
  template <class Reader>
  auto attempt(std::string_view subject, Reader read) -> result<decltype(read())> {
    name_ = {};
    const auto refuse = [&](std::string_view problem) {
      return fail(ec::invalid, fmt::format("{}{}{} {}", subject, name_.empty() ? "" : " ",
                                           name_.empty() ? "" : quote(name_.substr(0, 256)), problem));
    };
    try {
      return read();
    } catch (const simdjson::simdjson_error& error) {
      if (error.error() == simdjson::INCORRECT_TYPE)
        return refuse("has a field of the wrong type");
      return refuse(fmt::format("cannot be read: {}", error.what()));
    } catch (const bad_item& bad) {
      return refuse(bad.problem);
    }
  }

  result<void> open(std::string& text, bool is_event) {
    text.reserve(text.size() + simdjson::SIMDJSON_PADDING);
    is_event_ = is_event;
    if (const auto error = parser_.iterate(text.data(), text.size(), text.capacity()).get(document_))
      return fail(ec::invalid, simdjson::error_message(error));
    return {};
  }

  std::string event_type() {
    std::string type;
    json::value event = document_.get_value();
    for_each_member(event, [&](std::string_view key, json::value& value) {
      if (key == "type")
        type = text_of(value);
    });
    return type;
  }

  std::string stated_kind() {
    for (auto each : object().get_object()) {
      json::field member = std::move(each);
      if (!is_null(member.value()) && key_of(member) == "kind")
        return std::string{text_of(member.value())};
    }
    return {};
  }

  std::string apparent_kind() {
    std::string kind;
    for_each_section([&](std::string_view section, json::value& contents) {
      if (section == "spec" || section == "status")
        for_each_member(contents, [&](std::string_view key, json::value&) {
          if (key == "containers" || key == "allocatable")
            kind = key == "containers" ? "Pod" : "Node";
        });
    });
    return kind;
  }

  heading read_heading() {
    heading read;
    for (auto member : object().get_object()) {
      const std::string_view key = member.unescaped_key();
      json::value value = member.value();
      if (key == "items")
        read.item_lists += is_null(value) || value.raw_json_token().front() == '[' ? 1 : 0;
      else if (is_null(value))
        continue;
      else if (key == "kind")
        read.kind = text_of(value);
      else if (key == "message")
        read.message = text_of(value);
      else if (key == "code")
        read.code = scalar_of(value);
      else if (key == "metadata")
        for_each_member(value, [&](std::string_view name, json::value& text) {
          if (name == "resourceVersion")
            read.resource_version = text_of(text);
          else if (name == "continue")
            read.next_page = text_of(text);
        });
    }
    return read;
  }

  const pod_holding* read_pod() {
    demand_.clear();
    pod_.node.clear();
    std::string_view phase;
    bool has_spec = false;
    const auto metadata = read_object("Pod", nullptr, [&](std::string_view section, json::value& contents) {
      if (section == "spec") {
        has_spec = true;
        read_pod_spec(contents);
      } else if (section == "status") {
        for_each_member(contents, [&](std::string_view key, json::value& value) {
          if (key == "phase")
            phase = text_of(value);
        });
      }
    });
    if (!has_spec && !is_event_)
      throw bad_item{"has no spec"};
    pod_.id.clear();
    pod_.id.append(metadata.space).push_back('/');
    pod_.id.append(name_).push_back('/');
    pod_.id.append(metadata.uid);
    pod_.held.clear();
    if (!pod_.node.empty() && phase != "Succeeded" && phase != "Failed" &&
        metadata.space != yielding_namespace)
      pod_.held = demand_.totals();
    if (pod_.held.empty())
      pod_.node.clear();
    pod_.is_ending = metadata.is_ending;
    return &pod_;
  }

  node_summary read_node() {
    node_summary node;
    read_object("Node", &node, [&](std::string_view section, json::value& contents) {
      if (section == "spec")
        read_node_spec(contents, node);
      else if (section == "status")
        read_node_status(contents, node);
    });
    node.name = name_;
    return node;
  }

  std::string_view resource_version() const { return resource_version_; }

private:
  struct identity {
    std::string_view space;
    std::string_view uid;
    bool is_ending = false;
  };

  /// From its start.
  json::value object() {
    document_.rewind();
    if (!is_event_)
      return document_.get_value();
    for (auto member : document_.get_object())
      if (member.unescaped_key().value() == "object")
        return member.value();
    throw bad_item{"is missing from its event"};
  }

  template <class Visitor>
  void for_each_section(Visitor visit) {
    auto whole = object();
    for_each_member(whole, visit);
  }

  /// Reads what pods and nodes share, and leaves the rest to `visit`.
  template <class Visitor>
  identity read_object(std::string_view kind, node_summary* labelled, Visitor visit) {
    identity read;
    resource_version_ = {};
    for_each_section([&](std::string_view section, json::value& contents) {
      if (section == "metadata")
        read = read_metadata(contents, labelled);
      else if (section != "kind")
        visit(section, contents);
      else if (const auto said = text_of(contents); said != kind)
        throw bad_item{"is of the kind " + quote(said.substr(0, 64))};
    });
    if (name_.empty())
      throw bad_item{"has no name"};
    return read;
  }

  identity read_metadata(json::value& metadata, node_summary* labelled) {
    identity read;
    for_each_member(metadata, [&](std::string_view key, json::value& value) {
      if (key == "name")
        name_ = text_of(value);
      else if (key == "namespace")
        read.space = text_of(value);
      else if (key == "uid")
        read.uid = text_of(value);
      else if (key == "resourceVersion")
        resource_version_ = text_of(value);
      else if (key == "deletionTimestamp")
        read.is_ending = true;
      else if (key == "labels" && labelled != nullptr)
        for_each_member(value, [&](std::string_view label, json::value& text) {
          labelled->labels.insert_or_assign(labelled->labels.end(), std::string{label}, text_of(text));
        });
    });
    return read;
  }

  void read_pod_spec(json::value& spec) {
    for_each_member(spec, [&](std::string_view key, json::value& value) {
      if (key == "nodeName")
        pod_.node = text_of(value);
      else if (key == "containers" || key == "initContainers")
        for_each_element(value, [&](json::value& each) { read_container(each, key != "containers"); });
      else if (key == "overhead")
        read_amounts(value, &pod_demand::overhead);
    });
  }

  void read_container(json::value& container, bool is_init) {
    auto played = is_init ? pod_demand::role::init_step : pod_demand::role::container;
    for_each_member(container, [&](std::string_view key, json::value& value) {
      if (key == "resources")
        for_each_member(value, [&](std::string_view part, json::value& amounts) {
          if (part == "requests" || part == "limits")
            read_amounts(amounts, part == "limits" ? &pod_demand::limit : &pod_demand::request);
        });
      else if (is_init && key == "restartPolicy" && text_of(value) == "Always")
        played = pod_demand::role::sidecar;
    });
    demand_.end_container(played);
  }

  void read_amounts(json::value& amounts, void (pod_demand::*note)(std::string_view, std::int64_t)) {
    for_each_member(amounts, [&](std::string_view resource, json::value& value) {
      if (keys_.contains(resource))
        (demand_.*note)(resource, amount_of(resource, value, quantity_unit::thousandths));
    });
  }

  static void read_node_spec(json::value& spec, node_summary& node) {
    for_each_member(spec, [&](std::string_view key, json::value& value) {
      if (key == "unschedulable")
        node.is_cordoned = value.get_bool();
      else if (key == "taints")
        for_each_element(value, [&](json::value& each) { node.taints.push_back(read_taint(each)); });
      else if (key == "containers")
        throw bad_item{"is a pod"};
    });
  }

  static void read_node_status(json::value& status, node_summary& node) {
    for_each_member(status, [&](std::string_view key, json::value& value) {
      if (key == "allocatable")
        for_each_member(value, [&](std::string_view resource, json::value& amount) {
          node.allocatable[std::string{resource}] = amount_of(
              resource, amount, resource == "cpu" ? quantity_unit::thousandths : quantity_unit::ones);
        });
      else if (key == "conditions")
        for_each_element(value, [&](json::value& each) { read_condition(each, node); });
    });
  }

  accelerator_keys keys_;
  json::parser parser_;
  json::document document_;
  bool is_event_ = false;
  std::string_view name_;
  std::string_view resource_version_;
  pod_demand demand_;
  pod_holding pod_;
};

item_parser::item_parser(accelerator_keys keys) : impl_{std::make_unique<impl>(std::move(keys))} {}

item_parser::~item_parser() = default;

result<void> item_parser::open_object(std::string& json) {
  return impl_->open(json, false);
}

result<std::string> item_parser::open_event(std::string& json) {
  ALOFT_TRY(impl_->open(json, true));
  return impl_->attempt("an event", [&] { return impl_->event_type(); });
}

result<std::string> item_parser::stated_kind() {
  return impl_->attempt("an item", [&] { return impl_->stated_kind(); });
}

result<std::string> item_parser::apparent_kind() {
  return impl_->attempt("an item", [&] { return impl_->apparent_kind(); });
}

result<heading> item_parser::read_heading() {
  return impl_->attempt("its heading", [&] { return impl_->read_heading(); });
}

result<const pod_holding*> item_parser::read_pod() {
  return impl_->attempt("the pod", [&] { return impl_->read_pod(); });
}

result<node_summary> item_parser::read_node() {
  return impl_->attempt("the node", [&] { return impl_->read_node(); });
}

std::string_view item_parser::resource_version() const {
  return impl_->resource_version();
}

} // namespace aloft::kubernetes
