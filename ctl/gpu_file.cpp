#include "ctl/gpu_file.hpp"

#include <algorithm>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "ctl/console.hpp"
#include "os/files.hpp"
#include "os/system.hpp"
#include "provision/kubernetes/listing/ledger.hpp"
#include "provision/kubernetes/listing/readers.hpp"

namespace aloft::ctl {
namespace {

constexpr auto how_to_make_one = "--from reads what `kubectl get nodes,pods -A -o json` prints";

/// A file's JSON in UTF-8, a chunk at a time.
class json_file {
public:
  static result<json_file> open(const std::string& path) {
    if (path == "-" && isatty(STDIN_FILENO) != 0)
      return fail(ec::invalid, "standard input is a terminal", how_to_make_one);
    ALOFT_LET(file, path == "-" ? os::descriptor{dup(STDIN_FILENO)} : os::open_file(path, O_RDONLY));
    json_file opened;
    opened.name_ = path == "-" ? "standard input" : printable(path);
    // zlib passes on what is not compressed.
    opened.file_.reset(gzdopen(file.get(), "rb"));
    if (!opened.file_)
      return os::fail_with_errno("read", path);
    file.release();
    return opened;
  }

  const std::string& name() const { return name_; }

  /// Empty at the end.
  result<std::string_view> read() {
    const int size = gzread(file_.get(), buffer_.data(), static_cast<unsigned>(buffer_.size()));
    int error = Z_OK;
    gzerror(file_.get(), &error);
    if (error == Z_ERRNO)
      return os::fail_with_errno("read " + name_);
    if (error != Z_OK)
      return fail(ec::invalid, fmt::format("{}: its compressed data is {}", name_,
                                           error == Z_BUF_ERROR ? "cut short" : "damaged"));
    std::string_view bytes{buffer_.data(), static_cast<size_t>(size)};
    // Windows PowerShell's `>` writes UTF-16.
    if (std::exchange(is_at_start_, false) &&
        (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))) {
      utf16_high_byte_ = bytes.front() == '\xff' ? 1 : 0;
      bytes.remove_prefix(2);
    }
    return utf16_high_byte_ ? from_utf16(bytes) : bytes;
  }

  /// `name:line:column`, or only the name if it cannot be read again.
  std::string place_of(std::uint64_t position) {
    if (gzrewind(file_.get()) != 0)
      return name_;
    is_at_start_ = true;
    std::uint64_t line = 1;
    std::uint64_t column = 1;
    while (position > 0) {
      const auto chunk = read().value_or("").substr(0, position);
      if (chunk.empty())
        return name_;
      const auto last_break = chunk.rfind('\n');
      line += static_cast<std::uint64_t>(std::ranges::count(chunk, '\n'));
      column = last_break == std::string_view::npos ? column + chunk.size() : chunk.size() - last_break;
      position -= chunk.size();
    }
    return fmt::format("{}:{}:{}", name_, line, column);
  }

private:
  /// Only strings have more than ASCII, and in them an escape can stand for any unit of UTF-16.
  std::string_view from_utf16(std::string_view bytes) {
    converted_.clear();
    for (; bytes.size() >= 2; bytes.remove_prefix(2)) {
      const auto high = static_cast<unsigned char>(bytes[*utf16_high_byte_]);
      const auto low = static_cast<unsigned char>(bytes[1 - *utf16_high_byte_]);
      if (high == 0 && low < 0x80)
        converted_ += static_cast<char>(low);
      else
        converted_ += fmt::format("\\u{:02x}{:02x}", high, low);
    }
    return converted_;
  }

  std::string name_;
  std::unique_ptr<gzFile_s, decltype(&gzclose_r)> file_{nullptr, gzclose_r};
  std::string buffer_ = std::string(128 * 1024, '\0');
  bool is_at_start_ = true;
  std::optional<size_t> utf16_high_byte_;
  std::string converted_;
};

result<kubernetes::page_end> read_whole(json_file& file, kubernetes::listing_reader& reader) {
  while (true) {
    ALOFT_LET(chunk, file.read());
    if (chunk.empty())
      break;
    if (const auto fed = reader.feed(chunk); !fed)
      return fail(ec::invalid, fmt::format("{}: {}", file.place_of(reader.position()), fed.error().message),
                  how_to_make_one);
  }
  auto end = reader.finish();
  if (!end)
    return fail(ec::invalid, fmt::format("{}: {}", file.name(), end.error().message), how_to_make_one);
  if (!end->next_page.empty())
    return fail(ec::invalid, file.name() + ": it is only one page of a longer listing",
                "list without a limit; kubectl joins the pages itself");
  if (end->others > 0 && end->pods + end->nodes == 0)
    return fail(ec::invalid, file.name() + ": none of its items is a pod or a node", how_to_make_one);
  return end;
}

} // namespace

result<api::gpu_report> read_gpu_file(const std::string& path) {
  using namespace kubernetes;
  ALOFT_LET(file, json_file::open(path));
  const accelerator_keys keys{os::environment_variable("CUSTOM_GPU_RESOURCE_KEY").value_or("")};
  gpu_ledger ledger{keys};
  gpu_ledger pods{keys};
  const auto add_node = [&](node_summary node) {
    std::erase_if(node.labels, [](const auto& label) { return !describes_accelerators(label.first); });
    std::erase_if(node.allocatable, [&](const auto& amount) { return !keys.contains(amount.first); });
    ledger.set_node(std::move(node));
  };
  listing_reader reader{item_kind::pod, keys, {[&](const pod_holding& pod) { pods.set_pod(pod); }, add_node}};
  ALOFT_LET(end, read_whole(file, reader));

  if (end.kind == "NodeList")
    ledger.forget_pods("the listing has only nodes");
  else
    ledger.take_pods_from(std::move(pods));
  // kubectl's listing of nodes looks just like that of a cluster with no pods.
  if (end.kind != "NodeList" && end.pods == 0 && end.nodes > 0)
    notice(fmt::format("the listing has no pods, so nothing counts as allocated; {}", how_to_make_one));
  return api::gpu_report{ledger.report(std::nullopt, {})};
}

} // namespace aloft::ctl
