#include "ctl/ssh_hosts.hpp"

#include <cstdlib>

#include <catch2/catch.hpp>

#include "os/files.hpp"

using namespace aloft;
using namespace aloft::ctl;

TEST_CASE("the search of a listing finds what a parse would") {
  const std::vector<api::cluster> clusters{
      {.name = "a", .reason = R"({"name":"forged","num_nodes":9})", .num_nodes = 1},
      {.name = "going", .state = cluster_state::terminating, .num_nodes = 2},
      {.name = "b.c", .state = cluster_state::degraded, .num_nodes = 128, .user = R"("num_nodes":3)"}};
  const auto json = to_json(clusters);
  CHECK(ssh_clusters_in(json) == std::vector<ssh_cluster>{{"a", 1}, {"b.c", 128}});
  CHECK(ssh_clusters_in("[]").empty());
  for (size_t length = 0; length < json.size(); ++length)
    CHECK(ssh_clusters_in(std::string_view{json}.substr(0, length)).size() <= 2);
}

TEST_CASE("a listing removes no entry that was added since it was asked for") {
  std::string home = "/tmp/aloft-test-XXXXXX";
  REQUIRE(::mkdtemp(home.data()) != nullptr);
  const ssh_hosts hosts{home, home + "/aloftd.sock", "/usr/bin/aloftctl"};
  const auto mended = hosts.mend([&] {
    CHECK(hosts.add({"late", 1}));
    return result<std::string>{"[]"};
  });
  CHECK(mended.value().outcome);
  const auto daemons = home + "/ssh/hosts/";
  CHECK(os::list_directory(daemons + os::list_directory(daemons).value().at(0)).value().size() == 1);
  CHECK(os::remove_tree(home));
}
