// All that the daemon reads from an agent, and an agent from the daemon.
#include "agent/manifest/manifest.hpp"
#include "agent/protocol/channel.hpp"
#include "agent/protocol/frames.hpp"
#include "agent/protocol/supply.hpp"
#include "core/base/ensure.hpp"

namespace {

using namespace aloft;

template <class Message>
void read_frames(std::string_view bytes) {
  protocol::frame_reader<Message> frames;
  frames.append(bytes);
  for (auto next = frames.next(); next && *next; next = frames.next()) {
    const auto frame = protocol::encode(**next);
    protocol::frame_reader<Message> again;
    again.append(frame);
    ensure(protocol::encode(again.next().value().value()) == frame,
           "what was read can be written and read again");
  }
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string_view bytes{data, size};
  // A fuzzer seldom guesses a length, so the input is also tried as the body of one frame.
  const auto length = static_cast<std::uint32_t>(size);
  const auto framed = std::string{reinterpret_cast<const char*>(&length), sizeof length}.append(bytes);
  for (const auto stream : {bytes, std::string_view{framed}}) {
    read_frames<protocol::to_daemon>(stream);
    read_frames<protocol::to_agent>(stream);
    read_frames<protocol::channel::message>(stream);
    read_frames<protocol::supply::message>(stream);
  }
  if (const auto files = manifest::decode(bytes))
    ensure(manifest::decode(manifest::encode(*files)) == files, "a manifest can be written and read again");
  return 0;
}
