#include "provision/kubernetes/listing/readers.hpp"

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "provision/kubernetes/listing/item_parser.hpp"
#include "provision/kubernetes/listing/pod_excerpt.hpp"

namespace aloft::kubernetes {
namespace {

std::optional<item_kind> kind_named(std::string_view name) {
  if (name == "Pod")
    return item_kind::pod;
  if (name == "Node")
    return item_kind::node;
  return std::nullopt;
}

std::optional<item_kind> kind_of_items(std::string_view list_kind) {
  return list_kind.ends_with("List") ? kind_named(list_kind.substr(0, list_kind.size() - 4)) : std::nullopt;
}

std::string describe_status(const heading& status) {
  return fmt::format("{} ({})", printable(std::string_view{status.message}.substr(0, 1024)),
                     printable(std::string_view{status.code}.substr(0, 8)));
}

result<void> check_is_listing(const heading& said) {
  if (said.kind == "Status")
    return fail(ec::invalid, "it is not a listing, but the server's refusal: " + describe_status(said));
  if (!said.kind.empty() && said.kind != "List" && !kind_of_items(said.kind))
    return fail(ec::invalid, fmt::format("it is of the kind {}, not a listing of pods or nodes",
                                         quote(std::string_view{said.kind}.substr(0, 64))));
  if (said.item_lists != 1)
    return fail(ec::invalid, said.item_lists == 0 ? "it has no list of items" : "it has two lists of items");
  return {};
}

} // namespace

class listing_reader::impl {
public:
  impl(item_kind expected, accelerator_keys keys, item_sink sink, scan::function scanner)
      : expected_{expected},
        sink_{std::move(sink)},
        keys_{keys},
        parser_{std::move(keys)},
        splitter_{splitter::shape::listing,
                  {[this](std::string_view start) { return begin_items(start); },
                   [this](const item_text& item) { return read_item(item); }},
                  scanner} {}

  splitter& input() { return splitter_; }

  result<page_end> finish() {
    ALOFT_LET(envelope, splitter_.finish());
    ALOFT_LET(said, read_envelope(envelope));
    // Its kind may have come after its items.
    const auto kind = kind_of_items(said.kind);
    if (kind && seen_.others + (kind == item_kind::pod ? seen_.nodes : seen_.pods) > 0)
      return fail(ec::invalid, fmt::format("it is a {} with items of another kind", said.kind));
    // A caller who wants one kind must not take a listing of the other for an empty one.
    if ((kind == item_kind::pod && !sink_.on_pod) || (kind == item_kind::node && !sink_.on_node))
      return fail(ec::invalid, fmt::format("it is a {}, which was not asked for", said.kind));
    seen_.resource_version = std::move(said.resource_version);
    seen_.next_page = std::move(said.next_page);
    seen_.kind = std::move(said.kind);
    return seen_;
  }

private:
  result<heading> read_envelope(std::string& envelope) {
    ALOFT_TRY(parser_.open_object(envelope));
    ALOFT_LET(said, parser_.read_heading());
    ALOFT_TRY(check_is_listing(said));
    return std::move(said);
  }

  result<void> begin_items(std::string_view start) {
    auto so_far = std::string{start} + "]}";
    ALOFT_LET(said, read_envelope(so_far));
    listed_ = kind_of_items(said.kind);
    return {};
  }

  /// Opens as much of the item as its kind calls for, and returns that. Nothing if it is no pod or node.
  result<std::optional<item_kind>> open_item(const item_text& item) {
    auto kind = listed_;
    if (kind != item_kind::node) {
      write_pod_excerpt(item, keys_, text_);
      ALOFT_TRY(parser_.open_object(text_));
    }
    if (!kind) {
      ALOFT_LET(stated, parser_.stated_kind());
      kind = kind_named(stated);
      if (!kind && !stated.empty())
        return std::nullopt;
    }
    if (kind != item_kind::pod)
      ALOFT_TRY(parser_.open_object(text_ = item.json));
    if (kind)
      return kind;
    ALOFT_LET(apparent, parser_.apparent_kind());
    return kind_named(apparent).value_or(expected_);
  }

  result<void> read_item(const item_text& item) {
    ALOFT_LET(kind, open_item(item));
    if (kind == item_kind::pod) {
      ALOFT_LET(pod, parser_.read_pod());
      ++seen_.pods;
      if (sink_.on_pod)
        sink_.on_pod(*pod);
    } else if (kind == item_kind::node) {
      ALOFT_LET(node, parser_.read_node());
      ++seen_.nodes;
      if (sink_.on_node)
        sink_.on_node(std::move(node));
    } else {
      ++seen_.others;
    }
    return {};
  }

  item_kind expected_;
  std::optional<item_kind> listed_;
  item_sink sink_;
  page_end seen_;
  accelerator_keys keys_;
  std::string text_;
  item_parser parser_;
  splitter splitter_;
};

listing_reader::listing_reader(item_kind expected, accelerator_keys keys, item_sink sink,
                               scan::function scanner)
    : impl_{std::make_unique<impl>(expected, std::move(keys), std::move(sink), scanner)} {}

listing_reader::~listing_reader() = default;

result<void> listing_reader::feed(std::string_view chunk) {
  return impl_->input().feed(chunk);
}

result<page_end> listing_reader::finish() {
  return impl_->finish();
}

std::uint64_t listing_reader::position() const {
  return impl_->input().position();
}

class watch_reader::impl {
public:
  impl(item_kind watched, accelerator_keys keys, watch_sink sink)
      : watched_{watched},
        sink_{std::move(sink)},
        parser_{std::move(keys)},
        splitter_{splitter::shape::events,
                  {{}, [this](const item_text& event) { return read_event(event.json); }},
                  scan::implementations().front().run} {}

  splitter& input() { return splitter_; }
  const std::string& resource_version() const { return resource_version_; }
  bool has_expired() const { return has_expired_; }

private:
  result<void> read_event(std::string_view event) {
    if (has_expired_)
      return {};
    ALOFT_LET(type, parser_.open_event(text_ = event));
    if (type == "ADDED" || type == "MODIFIED" || type == "DELETED") {
      ALOFT_TRY(watched_ == item_kind::pod ? read_pod(type == "DELETED") : read_node(type == "DELETED"));
      reach(parser_.resource_version());
      return {};
    }
    if (type != "BOOKMARK" && type != "ERROR")
      return fail(ec::invalid, "it has an event of the type " + quote(std::string_view{type}.substr(0, 64)));
    ALOFT_LET(said, parser_.read_heading());
    if (type == "BOOKMARK")
      reach(said.resource_version);
    else if (said.code == "410")
      has_expired_ = true;
    else
      return fail(ec::unavailable, "the server ended it: " + describe_status(said));
    return {};
  }

  result<void> read_pod(bool is_deleted) {
    ALOFT_LET(pod, parser_.read_pod());
    if (is_deleted && sink_.on_deleted)
      sink_.on_deleted(pod->id);
    else if (!is_deleted && sink_.changed.on_pod)
      sink_.changed.on_pod(*pod);
    return {};
  }

  result<void> read_node(bool is_deleted) {
    ALOFT_LET(node, parser_.read_node());
    if (is_deleted && sink_.on_deleted)
      sink_.on_deleted(node.name);
    else if (!is_deleted && sink_.changed.on_node)
      sink_.changed.on_node(std::move(node));
    return {};
  }

  void reach(std::string_view version) {
    if (!version.empty())
      resource_version_ = version;
  }

  item_kind watched_;
  watch_sink sink_;
  std::string resource_version_;
  bool has_expired_ = false;
  std::string text_;
  item_parser parser_;
  splitter splitter_;
};

watch_reader::watch_reader(item_kind watched, accelerator_keys keys, watch_sink sink)
    : impl_{std::make_unique<impl>(watched, std::move(keys), std::move(sink))} {}

watch_reader::~watch_reader() = default;

result<void> watch_reader::feed(std::string_view chunk) {
  return impl_->input().feed(chunk);
}

const std::string& watch_reader::resource_version() const {
  return impl_->resource_version();
}

bool watch_reader::has_expired() const {
  return impl_->has_expired();
}

} // namespace aloft::kubernetes
