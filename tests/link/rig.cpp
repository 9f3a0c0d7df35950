#include "rig.hpp"

#include <unistd.h>

#include <catch2/catch.hpp>

#include "agent/manifest/manifest.hpp"
#include "agent/manifest/pack.hpp"
#include "core/base/text.hpp"
#include "os/files.hpp"
#include "provision/local/local.hpp"

namespace aloft::testing {
namespace {

class counted_stream final : public io::byte_stream {
public:
  counted_stream(std::shared_ptr<io::byte_stream> real, steered_provider& counts)
      : real_{std::move(real)}, counts_{counts} {}

  awaitable<result<std::string>> read() override { return real_->read(); }
  awaitable<result<void>> write(std::string_view bytes) override {
    counts_.written_bytes += bytes.size();
    return real_->write(bytes);
  }
  void close() override { real_->close(); }
  std::string diagnostics() const override { return real_->diagnostics(); }

private:
  std::shared_ptr<io::byte_stream> real_;
  steered_provider& counts_;
};

awaitable<void> stop_when(io::event_loop& loop, const std::function<bool()>& holds, bool& held) {
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  while (!(held = holds()) && std::chrono::steady_clock::now() < deadline)
    co_await io::sleep_for(1ms);
  loop.stop();
}

} // namespace

node_layout steered_provider::layout(const node_ref& node) const {
  auto places = real_.layout(node);
  if (installs_agent)
    places.agent.clear();
  places.self_stop = stops_itself;
  return places;
}

awaitable<result<std::shared_ptr<io::byte_stream>>> steered_provider::execute(
    node_ref node, std::vector<std::string> arguments) {
  ++executions;
  arguments.insert(arguments.begin(), prefix.begin(), prefix.end());
  ALOFT_CO_LET(stream, co_await real_.execute(std::move(node), std::move(arguments)));
  co_return std::make_shared<counted_stream>(std::move(stream), *this);
}

rig::rig(std::uint64_t log_quota_bytes, std::string node_name)
    : kind{local::make_kind({loop, "owner", directory / "it's home", ALOFT_AGENT})},
      local{kind->open({.provider = "local"})},
      cloud{*local},
      uploads{directory / "uploads", 1 << 30, 0},
      logs{directory / "logs", log_quota_bytes, 0},
      node{{.provider = "local"}, std::move(node_name)} {
  REQUIRE(!wait(local->create({.token = {"token"}, .node_names = {node.name}})).error);
  root = local->layout(node).root;
  home = wait(wait(local->execute(node, {"sh", "-c", "printf %s \"$HOME\""})).value()->read()).value();
  restart();
}

rig::~rig() {
  links.reset();
  CHECK(wait(local->terminate(node)).has_value());
}

void rig::restart(duration silence_limit, std::chrono::seconds uncollected_patience) {
  links = std::make_unique<link::node_links>(link::node_links::dependencies{
      loop, [this](const account&) -> provider& { return cloud; }, uploads, logs, agent_path,
      [this](const step_id&) { ++outputs; }, silence_limit, uncollected_patience});
}

void rig::wait_until(const std::function<bool()>& holds) {
  bool held = false;
  loop.spawn(stop_when(loop, holds, held));
  loop.run();
  REQUIRE(held);
}

step rig::job(std::optional<std::string> script, stage which) {
  return {.id = {{"c1"}, ++last_job_, which}, .script = std::move(script)};
}

pending<result<step_end>> rig::start(const step& work) {
  return begin(links->run(node, work, [this] { ++starts; }));
}

step_end rig::end_of(pending<result<step_end>> run) {
  const auto end = wait(std::move(run));
  if (!end)
    FAIL(end.error().message);
  return *end;
}

std::string rig::output_of(const step& work) {
  const auto end = run(work);
  INFO(end.reason << log(work).substr(0, 1000));
  REQUIRE(end.exit_code == 0);
  return log(work);
}

void rig::cancel(const step& work, std::chrono::seconds grace) {
  if (const auto done = wait(links->cancel(node, work.id, grace)); !done)
    FAIL(done.error().message);
}

std::string rig::log(const step& work) {
  return logs.read(work.id, 0, 64 << 20).value();
}

void rig::wait_for_log(const step& work, std::string_view text) {
  wait_until([&] { return log(work).contains(text); });
}

std::string rig::upload(const std::map<std::string, std::string>& files) {
  manifest::listing tree;
  std::string pack;
  const auto add = [&](const std::string& bytes) {
    auto hash = manifest::hash_of(bytes);
    pack += manifest::pack_header(hash, bytes.size()) + bytes;
    return hash;
  };
  for (const auto& [path, contents] : files)
    tree.entries.push_back(
        {.path = path, .mode = 0644, .size_bytes = contents.size(), .hash = add(contents)});
  auto hash = add(manifest::encode(tree));
  const auto arriving = uploads.begin(0);
  REQUIRE(arriving->append(pack));
  REQUIRE(arriving->finish());
  return hash;
}

void rig::write(const std::string& name, const std::string& contents) {
  const auto path = home + '/' + name;
  REQUIRE(os::make_directories(os::parent_of(path)));
  REQUIRE(os::replace_file(path, contents, os::durability::cached, 0755));
}

pid_t rig::pid_in(const std::string& name) {
  std::optional<pid_t> process;
  wait_until([&] {
    process = parse_number<pid_t>(trim(os::read_file(home + "/sky_workdir/" + name).value_or("")));
    return process.has_value();
  });
  return *process;
}

std::string rig::path_with(const std::vector<std::string>& programs) {
  const auto place = directory / join(programs, "-");
  REQUIRE(os::make_directories(place));
  for (const auto& name : programs)
    REQUIRE(::symlink(("/bin/" + name).c_str(), (place + '/' + name).c_str()) == 0);
  return place;
}

bool is_alive(pid_t process) {
  const auto status = os::read_file("/proc/" + std::to_string(process) + "/stat");
  return status && !status->contains(") Z ");
}

} // namespace aloft::testing
