#include "provision/kubernetes/exec_stream.hpp"

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"

namespace aloft::kubernetes {
namespace {

/// Version 5 differs only in that it can end the program's input.
constexpr std::string_view protocol_v5 = "v5.channel.k8s.io";
constexpr std::string_view protocol_v4 = "v4.channel.k8s.io";

/// The first byte of each message.
enum channel : char { input = 0, output = 1, errors = 2, status = 3, end_of_channel = '\xff' };

/// What the kubelet puts before the runtime's own words, which say the same.
constexpr std::string_view exit_preface = "command terminated with non-zero exit code: ";

constexpr size_t message_bytes = size_t{64} << 10;
constexpr size_t kept_error_bytes = 2048;
constexpr size_t max_status_bytes = size_t{64} << 10;

class exec_stream final : public io::byte_stream {
public:
  exec_stream(std::unique_ptr<io::http::websocket> socket, bool can_end_input)
      : socket_{std::move(socket)}, can_end_input_{can_end_input} {}

  awaitable<result<std::string>> read() override {
    for (;;) {
      auto next = co_await socket_->read();
      // The status comes last, so how the connection ends after it does not matter.
      if (!next && status_.empty())
        co_return fail(std::move(next).error());
      if (!next || !*next)
        co_return std::string{};
      auto& [bytes, starts_message] = **next;
      if (starts_message) {
        channel_ = bytes.front();
        bytes.erase(0, 1);
      }
      if (channel_ == output && !bytes.empty())
        co_return std::move(bytes);
      keep(bytes);
    }
  }

  awaitable<result<void>> write(std::string_view bytes) override {
    while (!bytes.empty()) {
      const auto part = bytes.substr(0, message_bytes);
      const auto message = std::string{input}.append(part);
      ALOFT_CO_TRY(co_await socket_->write(message));
      bytes.remove_prefix(part.size());
    }
    co_return result<void>{};
  }

  void close() override { socket_->close(can_end_input_ ? std::string{end_of_channel, input} : ""); }

  std::string diagnostics() const override {
    const auto said = printable(trim(errors_));
    auto ending = printable(from_json<api_status>(status_).value_or(api_status{}).message);
    if (ending.starts_with(exit_preface))
      ending.erase(0, exit_preface.size());
    return said.empty() || ending.empty() ? said + ending : fmt::format("{} ({})", said, ending);
  }

private:
  void keep(std::string_view bytes) {
    if (channel_ == errors) {
      errors_ += bytes;
      if (errors_.size() > kept_error_bytes)
        errors_ = errors_.substr(errors_.size() - kept_error_bytes);
    } else if (channel_ == status && status_.size() < max_status_bytes) {
      status_ += bytes;
    }
  }

  std::unique_ptr<io::http::websocket> socket_;
  bool can_end_input_;
  char channel_ = input;
  std::string errors_;
  std::string status_;
};

} // namespace

awaitable<result<std::shared_ptr<io::byte_stream>>> execute_in_pod(api& server, std::string pod_name,
                                                                   std::vector<std::string> arguments) {
  auto path = fmt::format("{}/exec?container={}&stdin=true&stdout=true&stderr=true",
                          server.path_of_pod(pod_name), main_container);
  for (const auto& argument : arguments)
    path += "&command=" + percent_encode(argument);
  ALOFT_CO_LET(opened,
               co_await server.upgrade(std::move(path), fmt::format("{}, {}", protocol_v5, protocol_v4)));
  const auto protocol = opened.reply.header("Sec-WebSocket-Protocol").value_or("");
  if (protocol != protocol_v5 && protocol != protocol_v4)
    co_return fail(ec::unsupported, fmt::format("the API server chose the exec protocol {}", quote(protocol)),
                   "check that a proxy in front of it passes Sec-WebSocket-Protocol on");
  co_return std::make_shared<exec_stream>(std::move(opened.socket), protocol == protocol_v5);
}

} // namespace aloft::kubernetes
