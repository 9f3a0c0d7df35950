#include "provision/kubernetes/streamed_listing.hpp"

#include <fmt/core.h>

#include "core/base/encoding.hpp"

namespace aloft::kubernetes {
namespace {

/// Pages are read as they come, so their size matters only to the server, which may build each whole. Every
/// further one costs a connection.
constexpr int nodes_per_page = 1000;
constexpr int pods_per_page = 5000;
constexpr duration longest_pause_in_listing = 30s;

awaitable<result<page_end>> read_page(io::http::reply_stream body, listing_reader& reader,
                                      const listing_options& options) {
  for (;;) {
    options.on_progress();
    ALOFT_CO_LET(chunk, co_await body.read(longest_pause_in_listing));
    if (chunk.empty())
      co_return reader.finish();
    ALOFT_CO_TRY(reader.feed(chunk));
  }
}

} // namespace

std::string_view plural_of(item_kind kind) {
  return kind == item_kind::node ? "nodes" : "pods";
}

std::string with_query(std::string_view path, std::string_view query) {
  return fmt::format("{}{}{}", path, path.contains('?') ? '&' : '?', query);
}

awaitable<result<std::string>> stream_listing(api& server, std::string path, item_kind kind,
                                              accelerator_keys keys, item_sink sink,
                                              listing_options options) {
  const auto unreadable = [&](std::string_view why) {
    return fail(server.in_context(
        {ec::unavailable, fmt::format("cannot read the list of {}: {}", plural_of(kind), why)}));
  };
  if (options.in_pages)
    path =
        with_query(path, fmt::format("limit={}", kind == item_kind::node ? nodes_per_page : pods_per_page));
  for (auto target = path;; options.on_next_page()) {
    ALOFT_CO_LET(body, co_await server.stream(target, api::flow::bulk));
    listing_reader reader{kind, keys, sink};
    auto end = co_await read_page(std::move(body), reader, options);
    if (!end)
      co_return unreadable(end.error().message);
    if (end->next_page.empty())
      co_return std::move(end->resource_version);
    const auto next = with_query(path, "continue=" + percent_encode(end->next_page));
    if (std::exchange(target, next) == next)
      co_return unreadable("the same page comes again and again");
  }
}

} // namespace aloft::kubernetes
