#include <thread>

#include "agent/manifest/manifest.hpp"
#include "agent/manifest/pack.hpp"
#include "agent/manifest/trees.hpp"
#include "os/system.hpp"
#include "storage/files/log_store.hpp"
#include "storage/files/upload_store.hpp"

using namespace aloft;
using namespace aloft::storage;
using namespace aloft::testing;
using Catch::Contains;
using manifest::hash_of;
using texts = std::vector<std::string>;

namespace {

constexpr std::uint64_t plenty = std::uint64_t{1} << 60;
const step_id first{{"c1"}, 1, stage::run, 0};

std::string pack_of(const texts& blobs) {
  std::string pack;
  for (const auto& blob : blobs)
    pack += manifest::pack_header(hash_of(blob), blob.size()) + blob;
  return pack;
}

result<void> put(upload_store& store, std::uint32_t user, const texts& blobs) {
  const auto receiving = store.begin(user);
  ALOFT_TRY(receiving->append(pack_of(blobs)));
  return receiving->finish();
}

bool has(upload_store& store, std::uint32_t user, const std::string& blob) {
  return must(store.missing(user, {hash_of(blob)})).empty();
}

std::string manifest_of(const std::string& path, const std::string& contents, std::uint64_t size_bytes) {
  return manifest::encode({{{path, manifest::entry_kind::file, 0644, size_bytes, hash_of(contents)}}});
}

} // namespace

TEST_CASE("a log takes each byte once, and no gap") {
  const temporary_directory top;
  log_store logs{top / "logs", plenty, 0};
  CHECK(must(logs.end(first)) == log_store::extent{0, false});
  CHECK(must(logs.read(first, 0, 10)).empty());
  must(logs.sync(first));
  CHECK(must(logs.append(first, 0, "abc")) == 3);
  CHECK(must(logs.append(first, 1, "bcde")) == 5);
  CHECK(must(logs.append(first, 0, "ab")) == 5);
  CHECK(failure_of(logs.append(first, 6, "g")).code == ec::conflict);
  must(logs.sync(first));

  const log_store reopened{top / "logs", plenty, 0};
  CHECK(must(reopened.end(first)) == log_store::extent{5, false});
  CHECK(must(reopened.read(first, 1, 3)) == "bcd");
  CHECK(must(reopened.read(first, 3, SIZE_MAX)) == "de");
  CHECK(must(reopened.read(first, UINT64_MAX, 3)).empty());
  CHECK(failure_of(logs.append({{"../c1"}, 1}, 0, "x")).code == ec::invalid);
}

TEST_CASE("each step has its own log, and none holds a descriptor") {
  const temporary_directory top;
  log_store logs{top / "logs", plenty, 0};
  const auto descriptors = must(os::list_directory("/proc/self/fd")).size();
  const std::vector<step_id> steps{
      first, {{"c2"}, 1}, {{"c1"}, -1}, {{"c1"}, 1, stage::setup}, {{"c1"}, 1, stage::run, 1}};
  for (size_t i = 0; i < steps.size(); ++i)
    must(logs.append(steps[i], 0, std::to_string(i)));
  for (size_t i = 0; i < steps.size(); ++i)
    CHECK(must(logs.read(steps[i], 0, 10)) == std::to_string(i));
  CHECK(must(os::list_directory("/proc/self/fd")).size() == descriptors);
}

TEST_CASE("two writers of the same output leave it once") {
  const temporary_directory top;
  log_store logs{top / "logs", plenty, 0};
  const auto write = [&] {
    for (std::uint64_t offset = 0; offset < 2000; ++offset)
      (void)logs.append(first, offset, "x");
  };
  std::thread other{write};
  write();
  other.join();
  CHECK(must(logs.end(first)).size_bytes == 2000);
}

TEST_CASE("a full log says why, and stays full") {
  const temporary_directory top;
  SECTION("at its quota") {
    log_store logs{top / "logs", 5, 0};
    CHECK(must(logs.append(first, 0, "abcd")) == 4);
    const auto why = failure_of(logs.append(first, 4, "efg"));
    CHECK(why.code == ec::no_space);
    CHECK_THAT(why.hint, Contains("daemon.log_quota_mib"));
    CHECK(must(logs.read(first, 0, 999)) ==
          "abcde\naloft: this log has reached its quota, so later output is "
          "not kept; print less, or raise daemon.log_quota_mib\n");
  }
  SECTION("at the disk's reserve") {
    log_store logs{top / "logs", plenty, plenty};
    CHECK_THAT(failure_of(logs.append(first, 0, "a")).hint, Contains("daemon.disk_reserve_mib"));
    CHECK(logs.is_disk_short());
    CHECK_FALSE(must(logs.end(first)).full);
    must(logs.give_up(first));
    CHECK_THAT(must(logs.read(first, 0, 999)), Catch::StartsWith("aloft: the daemon's disk is nearly full"));
  }
  log_store roomy{top / "logs", plenty, 0};
  const auto end = must(roomy.end(first));
  CHECK(end.full);
  CHECK(failure_of(roomy.append(first, end.size_bytes, "more")).code == ec::no_space);
  CHECK(must(roomy.end(first)) == end);
  must(roomy.sync(first));
}

TEST_CASE("logs are measured by job, and each byte once") {
  using sizes = std::map<std::pair<std::string, job_id>, std::uint64_t>;
  const temporary_directory top;
  log_store logs{top / "logs", plenty, 0};
  sizes seen;
  const auto add = [&](const cluster_id& cluster, job_id job, std::uint64_t size_bytes) {
    seen[{cluster.text, job}] += size_bytes;
  };
  must(logs.measure_all(add));
  CHECK(seen.empty());

  const step_id other{{"c2"}, -1, stage::run, 0};
  must(logs.append(first, 0, "abc"));
  must(logs.append(first, 1, "bcde"));
  must(logs.append({{"c1"}, 1, stage::run, 1}, 0, "fg"));
  must(logs.append(other, 0, "h"));
  sizes expected{{{"c1", 1}, 7}, {{"c2", -1}, 1}};

  SECTION("as they grow") {
    logs.measure_growth(add);
    must(logs.append(other, 1, "ij"));
    expected[{"c2", -1}] += 2;
  }
  SECTION("after a restart") {
    must(log_store{top / "logs", plenty, 0}.measure_all(add));
    logs.measure_growth([](const cluster_id&, job_id, std::uint64_t) {});
  }
  SECTION("while they grow") {
    // Whichever comes first, one log grows after it is measured and the other before.
    must(logs.measure_all([&](const cluster_id& cluster, job_id job, std::uint64_t size_bytes) {
      add(cluster, job, size_bytes);
      must(logs.append(first, 5, "x"));
      must(logs.append(other, 1, "y"));
    }));
    ++expected[{"c1", 1}];
    ++expected[{"c2", -1}];
  }
  SECTION("once some are deleted") {
    must(logs.remove_all_of({"c1"}));
    must(logs.measure_all(add));
    expected.erase({"c1", 1});
  }
  logs.measure_growth(add);
  CHECK(seen == expected);
}

TEST_CASE("the tail of a log") {
  const auto [text, wanted, offset, lines] = GENERATE(table<std::string, size_t, std::uint64_t, size_t>(
      {{"", 3, 0, 0},
       {"a\nb\nc\n", 0, 6, 0},
       {"a\nb\nc\n", 2, 2, 2},
       {"a\nb\nc", 1, 4, 1},
       {"a\nb\nc\n", 3, 0, 3},
       {"a\nb\n", 9, 0, 2},
       {"\n\n", 1, 1, 1},
       {"a\n" + std::string(200'000, 'b') + "\nc\n", 2, 2, 2}}));
  const temporary_directory top;
  log_store logs{top / "logs", plenty, 0};
  must(logs.append(first, 0, text));
  const auto tail = must(logs.find_tail(first, wanted));
  CHECK(tail.offset == offset);
  CHECK(tail.lines == lines);
}

TEST_CASE("uploads come back as they went in, to their user alone") {
  const temporary_directory top;
  upload_store store{top / "uploads", plenty, 0};
  const texts blobs{"", "one", std::string(3000, '\n'), "one"};
  must(put(store, 7, blobs));
  CHECK(must(store.missing(7, {hash_of("one"), hash_of("two")})) == texts{hash_of("two")});
  CHECK_FALSE(has(store, 8, "one"));

  const size_t limit = GENERATE(1, 35, 1 << 20);
  const auto source =
      must(store.read_pack(7, {hash_of(""), hash_of("one"), hash_of(blobs[2]), hash_of("one")}));
  std::string pack;
  size_t longest = 0;
  for (std::string piece; !(piece = must(source->read(limit))).empty(); pack += piece)
    longest = std::max(longest, piece.size());
  CHECK(pack == pack_of(blobs));
  CHECK(longest <= limit);
  CHECK(failure_of(must(store.read_pack(8, {hash_of("one")}))->read(limit)).code == ec::not_found);

  const auto stray = "../7/" + hash_of("one");
  CHECK(failure_of(store.missing(8, {stray})).code == ec::invalid);
  CHECK(failure_of(store.read_pack(8, {stray})).code == ec::invalid);
  CHECK(failure_of(store.inspect(8, stray)).code == ec::invalid);
}

TEST_CASE("a broken upload leaves nothing, and uses no quota") {
  const temporary_directory top;
  upload_store store{top / "uploads", 4096, 0};
  {
    const auto receiving = store.begin(7);
    (void)receiving->append(manifest::pack_header(hash_of("abc"), 3) + GENERATE("ab", "abd"));
    CHECK(failure_of(receiving->finish()).code == ec::invalid);
  }
  CHECK(read_tree(top / "uploads") == tree{{"7", "/"}, {"7/incoming", "/"}});
  must(put(store, 7, {"abc"}));
}

TEST_CASE("a file is present only once its batch is synced") {
  const temporary_directory top;
  upload_store store{top / "uploads", plenty, 0};
  texts blobs;
  for (int i = 0; i < 8200; ++i)
    blobs.push_back(std::to_string(i));
  const auto receiving = store.begin(7);
  must(receiving->append(pack_of(blobs)));
  CHECK(has(store, 7, blobs.front()));
  CHECK_FALSE(has(store, 7, blobs.back()));
  must(receiving->finish());
  CHECK(has(store, 7, blobs.back()));
}

TEST_CASE("the quota counts each of a user's files once, across restarts") {
  const temporary_directory top;
  {
    upload_store store{top / "uploads", 3 * 4096, 0};
    const auto rival = store.begin(7);
    must(rival->append(pack_of({"a"})));
    must(put(store, 7, {"a", "b", "a"}));
    must(rival->finish());
  }
  upload_store store{top / "uploads", 3 * 4096, 0};
  must(put(store, 7, {"a", "b", "c"}));
  const auto why = failure_of(put(store, 7, {"d"}));
  CHECK(why.code == ec::no_space);
  CHECK_THAT(why.hint, Contains("daemon.upload_quota_mib"));
  must(put(store, 8, {"d"}));
  must(store.expire(os::now() + 1h, {}));
  must(put(store, 7, {"d", "e", "f"}));
}

TEST_CASE("uploads stop short of the disk's reserve") {
  const temporary_directory top;
  upload_store store{top / "uploads", plenty, plenty};
  const auto why = failure_of(put(store, 7, {"a"}));
  CHECK(why.code == ec::no_space);
  CHECK_THAT(why.hint, Contains("daemon.disk_reserve_mib"));
}

TEST_CASE("a manifest is accepted only with all that it names") {
  const temporary_directory top;
  upload_store store{top / "uploads", plenty, 0};
  const auto of_tree = manifest_of("main.py", "abc", 3);
  const auto of_file = manifest_of("", "abc", 3);
  const auto lying = manifest_of("main.py", "abc", 4);
  CHECK(failure_of(store.inspect(7, hash_of(of_tree))).code == ec::not_found);
  must(put(store, 7, {of_tree, of_file, lying}));
  CHECK(failure_of(store.inspect(7, hash_of(of_tree))).message ==
        "\"main.py\" has not been uploaded, or has expired");
  must(put(store, 7, {"abc"}));
  CHECK(must(store.inspect(7, hash_of(of_tree))) == upload_store::contents::tree);
  CHECK(must(store.inspect(7, hash_of(of_file))) == upload_store::contents::one_file);
  CHECK(failure_of(store.inspect(7, hash_of(lying))).code == ec::invalid);
  CHECK(failure_of(store.inspect(7, hash_of("abc"))).code == ec::invalid);
}

TEST_CASE("old uploads expire unless they are needed") {
  const temporary_directory top;
  upload_store store{top / "uploads", plenty, 0};
  must(store.expire(os::now(), {}));
  const auto needed = manifest_of("f", "named", 5);
  must(put(store, 7, {needed, "named", "asked for", "old"}));
  must(put(store, 8, {"named"}));
  write_tree(top / "uploads/7/incoming", {{"dead/x", "x"}});
  for (const auto& item : std::filesystem::recursive_directory_iterator{top / "uploads"})
    std::filesystem::last_write_time(item, item.last_write_time() - 2h);
  CHECK(has(store, 7, "asked for"));

  must(store.expire(os::now() - 1h, {{7, hash_of(needed)}, {7, hash_of("absent")}}));
  must(store.inspect(7, hash_of(needed)));
  CHECK(has(store, 7, "asked for"));
  CHECK_FALSE(has(store, 7, "old"));
  CHECK_FALSE(has(store, 8, "named"));
  CHECK_FALSE(os::exists(top / "uploads/7/incoming/dead"));
}
