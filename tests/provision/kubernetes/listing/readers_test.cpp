#include <limits>

#include "core/base/text.hpp"
#include "listing.hpp"
#include "provision/kubernetes/listing/quantity.hpp"

using namespace aloft;
using namespace aloft::kubernetes;
using Catch::Contains;
using test::must_read;

namespace {

using lines = std::vector<std::string>;

std::string pod_list(const std::string& items) {
  return R"({"kind":"PodList","items":[)" + items + "]}";
}

std::string pod(const std::string& spec, const std::string& phase = "Running",
                const std::string& metadata = "") {
  return R"({"metadata":{"name":"a")" + metadata + R"(},"spec":{"nodeName":"n",)" + spec +
         R"(},"status":{"phase":")" + phase + R"("}})";
}

std::string asks(int count, const std::string& more = "") {
  return R"({"resources":{"requests":{"nvidia.com/gpu":")" + std::to_string(count) + "\"}}" + more + "}";
}

std::string sidecar(int count) {
  return asks(count, R"(,"restartPolicy":"Always")");
}

std::string spec_of(const lines& containers, const lines& init_containers = {}) {
  return R"("containers":[)" + join(containers, ",") + R"(],"initContainers":[)" +
         join(init_containers, ",") + "]";
}

std::string held_by(const std::string& item) {
  const auto line = must_read(pod_list(item)).pods.at(0);
  return line.ends_with(' ') ? "" : line.substr(line.find(" n ") + 3);
}

std::string refusal_of(const std::string& json) {
  const auto read = test::read_listing(json);
  return read ? "accepted" : read.error().message;
}

std::string event(const std::string& type, const std::string& object) {
  return R"({"type":")" + type + R"(","object":)" + object + "}\n";
}

struct watcher {
  explicit watcher(item_kind watched = item_kind::pod)
      : reader{watched,
               {},
               {{[this](const pod_holding& each) { seen.push_back(test::describe(each)); },
                 [this](const node_summary& each) { seen.push_back(each.name); }},
                [this](const std::string& id) { seen.push_back("deleted " + id); }}} {}

  lines seen;
  watch_reader reader;
};

} // namespace

TEST_CASE("quantities follow Kubernetes's grammar, and are rounded away from zero") {
  constexpr auto largest = std::numeric_limits<std::int64_t>::max();
  const std::map<std::string, std::int64_t> amounts{{"0", 0},
                                                    {"8", 8},
                                                    {"+8", 8},
                                                    {"-8", -8},
                                                    {"008", 8},
                                                    {"8.", 8},
                                                    {".5", 1},
                                                    {"-.5", -1},
                                                    {"2.000", 2},
                                                    {"2000m", 2},
                                                    {"2001m", 3},
                                                    {"1n", 1},
                                                    {"3000000u", 3},
                                                    {"1k", 1000},
                                                    {"1.5M", 1'500'000},
                                                    {"1.G", 1'000'000'000},
                                                    {"1T", 1'000'000'000'000},
                                                    {"1P", 1'000'000'000'000'000},
                                                    {"1E", 1'000'000'000'000'000'000},
                                                    {"1Ki", 1024},
                                                    {"0.5Ki", 512},
                                                    {"0.001Ki", 2},
                                                    {"1.5Gi", 3LL << 29},
                                                    {"1Mi", 1 << 20},
                                                    {"1Ti", 1LL << 40},
                                                    {"1Pi", 1LL << 50},
                                                    {"7Ei", 7LL << 60},
                                                    {"8Ei", largest},
                                                    {"1e3", 1000},
                                                    {"1E3", 1000},
                                                    {"1e+3", 1000},
                                                    {"20e-1", 2},
                                                    {"1e-999999", 1},
                                                    {"0e999999", 0},
                                                    {"1e999999", largest},
                                                    {"9007199254740993", 9'007'199'254'740'993},
                                                    {"9223372036854775806.5", largest},
                                                    {"18446744073709551616", largest},
                                                    {"1.00000000000000000000000000001", 2}};
  for (const auto& [text, amount] : amounts) {
    CAPTURE(text);
    CHECK(parse_quantity(text) == amount);
  }
  CHECK(parse_quantity("250m", quantity_unit::thousandths) == 250);
  CHECK(parse_quantity("1.0001", quantity_unit::thousandths) == 1001);
  for (const auto* text : {"",   ".",   "-",     "m",     "1K",   "1ki",   "1mi", "1GB",  "1 ",  "1 k",
                           "1e", "1e+", "1e+-1", "1e1.5", "1e3k", "1.2.3", "--1", "0x10", "1,5", "one"}) {
    CAPTURE(text);
    CHECK_FALSE(parse_quantity(text).has_value());
  }
}

TEST_CASE("a pod holds the larger of its containers with its sidecars and its busiest init step") {
  const std::vector<std::pair<std::string, int>> cases{
      {spec_of({asks(1), asks(2)}), 3},
      {spec_of({asks(1)}, {asks(4), asks(2)}), 4},
      {spec_of({asks(4)}, {asks(2)}), 4},
      {spec_of({asks(2)}, {sidecar(1), sidecar(1)}), 4},
      {spec_of({asks(1)}, {sidecar(1), asks(4)}), 5},
      {spec_of({asks(1)}, {asks(4), sidecar(1)}), 4},
      {spec_of({sidecar(1)}, {asks(4)}), 4},
      {spec_of({asks(1)}, {asks(2)}) + R"(,"overhead":{"nvidia.com/gpu":"1"})", 3},
      {spec_of({R"({"resources":{"limits":{"nvidia.com/gpu":"2"},"requests":{"cpu":"1"}}})"}), 2},
      {spec_of({R"({"resources":{"limits":{"nvidia.com/gpu":"2"},"requests":{"nvidia.com/gpu":"1"}}})"}), 1},
      {spec_of(
           {R"({"resources":{"requests":{"nvidia.com/gpu":"0"},"limits":{"nvidia.com/gpu":"2"}}})", asks(1)}),
       1},
      {spec_of({R"({"resources":{"limits":{"nvidia.com\/gpu":" 2000m"}}})", R"({"resources":null})", "{}"}),
       2},
      {spec_of({R"({"args":["\\","\"a.com/b\""],"resources":{"limits":{"nvidia.com/gp\u0075":"2"}}})"}), 2},
      {spec_of({asks(1)}) + R"(,"ephemeralContainers":[)" + asks(4) + "]", 1}};
  for (const auto& [spec, count] : cases) {
    CAPTURE(spec);
    CHECK(held_by(pod(spec)) == "nvidia.com/gpu=" + std::to_string(count));
  }
}

TEST_CASE("finished, unbound and yielding pods hold nothing") {
  const auto spec = spec_of({asks(1)});
  CHECK(held_by(pod(spec, "Succeeded")) == "");
  CHECK(held_by(pod(spec, "Failed")) == "");
  CHECK(held_by(pod(spec, "Running", R"(,"namespace":"cw-hpc-verification")")) == "");
  CHECK(must_read(pod_list(R"({"metadata":{"name":"a"},"spec":{)" + spec + "}}")).pods == lines{"/a/ "});
  for (const auto* decoy : {R"(Running","message":"\"phase\":\"Failed\")", R"(Running","x\"phase":"Failed)",
                            R"(Running","resize":{"phase":"Failed"},"reason":"phase)"})
    CHECK(held_by(R"({"status":{"phas\u0065":")" + std::string{decoy} +
                  R"("},"metadata":{"name":"a"},"spec":{"nodeName":"n",)" + spec + "}}") ==
          "nvidia.com/gpu=1");
  CHECK(held_by(pod(spec, "Pending")) == "nvidia.com/gpu=1");
  CHECK(held_by(pod(spec, "Unknown")) == "nvidia.com/gpu=1");
  CHECK(held_by(pod(spec, "Running", R"(,"deletionTimestamp":"2030")")) == "nvidia.com/gpu=1 ending");
}

TEST_CASE("each accelerator key is counted by itself") {
  CHECK(held_by(pod(
            spec_of({R"({"resources":{"limits":{"nvidia.com/gpu":"1","amd.com/gpu":"2","google.com/tpu":"4",
      "nvidia.com/mig-1g.10gb":"3","example.com/npu":"5","rdma/ib":"1","nvidia.com/gpumem":"9"}}})"}))) ==
        "amd.com/gpu=2 example.com/npu=5 google.com/tpu=4 nvidia.com/gpu=1 nvidia.com/mig-1g.10gb=3");
}

TEST_CASE("kubectl's List has nodes, pods and other things, and says its kind last") {
  const auto read = must_read(R"({"apiVersion":"v1","items":[
    {"kind":"Service","metadata":{"name":"s"},"spec":{"containers":7}},
    {"metadata":{"name":"n","labels":{"a":"b"}},"kind":"Node",
     "spec":{"unschedulable":true,"taints":[{"key":"k","value":"v","effect":"NoSchedule"}]},
     "status":{"capacity":{"nvidia.com/gpu":"8"},"allocatable":{"cpu":"1500m","memory":"1Ki","nvidia.com/gpu":"7"},
       "conditions":[{"status":"False","type":"DiskPressure"},{"status":"Unknown","reason":"Silent","type":"Ready"}]}},
    {"kind":"Pod","metadata":{"name":"a","namespace":"x","uid":"1"},"spec":{}}
    ],"kind":"List","metadata":{"resourceVersion":"9","continue":"next"}})");
  CHECK(read.pods == lines{"x/a/1 "});
  const auto& node = read.nodes.at(0);
  CHECK(node.name == "n");
  CHECK(node.labels.at("a") == "b");
  CHECK(node.allocatable ==
        decltype(node.allocatable){{"cpu", 1500}, {"memory", 1024}, {"nvidia.com/gpu", 7}});
  CHECK(node.is_cordoned);
  CHECK(node.unready == "Silent");
  CHECK(node.taints.at(0).value == "v");
  CHECK(read.end.others == 1);
  CHECK(read.end.resource_version == "9");
  CHECK(read.end.next_page == "next");
}

TEST_CASE("nodes that do not say their kind are not taken for pods") {
  const std::string node = R"({"metadata":{"name":"n"},"spec":{},"status":{"allocatable":{}}})";
  CHECK(must_read(R"({"items":[)" + node + R"(],"kind":"NodeList"})").nodes.size() == 1);
  CHECK(must_read(R"({"kind":"NodeList","items":[{"metadata":{"name":"n"}}]})").nodes.size() == 1);
  CHECK_THAT(refusal_of(R"({"items":[{"metadata":{"name":"n"},"spec":{}}],"kind":"NodeList"})"),
             Contains("items of another kind"));

  listing_reader of_pods{item_kind::pod, {}, {[](const pod_holding&) {}}};
  REQUIRE(of_pods.feed(R"({"kind":"NodeList","items":[]})"));
  CHECK_FALSE(of_pods.finish());
}

TEST_CASE("an empty listing is not an error") {
  for (const auto* json : {R"({"kind":"PodList","items":[]})", R"({"items":null,"metadata":null})"})
    CHECK(must_read(json).pods.empty());
}

TEST_CASE("what is not a whole listing is refused, with the cause") {
  const auto good = pod(spec_of({asks(1)}));
  const auto with_amount = [](const std::string& amount) {
    return pod_list(pod(spec_of({R"({"resources":{"limits":{"amd.com/gpu":)" + amount + "}}}"})));
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "empty"},
      {" \n", "empty"},
      {"{}", "no list of items"},
      {R"({"items":{}})", "no list of items"},
      {R"({"items":"none"})", "no list of items"},
      {R"({"x\"items":[]})", "no list of items"},
      {R"({"metadata":{"items":[]}})", "no list of items"},
      {R"({"items":[],"items":[]})", "two lists"},
      {R"({"items":[)" + good + R"(],"items":null})", "two lists"},
      {R"({"kind":"Status","status":"Failure","message":"pods is forbidden","code":403})",
       "refusal: pods is forbidden (403)"},
      {R"({"kind":"Table","items":[]})", "kind \"Table\""},
      {R"({"kind":"Pod","metadata":{"name":"a"}})", "kind \"Pod\""},
      {"<html>", "not a JSON object"},
      {"[" + good + "]", "not a JSON object"},
      {"\xef\xbb{}", "not a JSON object"},
      {pod_list(good) + "x", "follows its end"},
      {pod_list(good) + "}", "follows its end"},
      {pod_list(good) + ",", "follows its end"},
      {pod_list(good) + pod_list(good), "follows its end"},
      {pod_list(good + good), "not valid JSON"},
      {pod_list(good + ",," + good), "not valid JSON"},
      {pod_list(good + ","), "not valid JSON"},
      {pod_list(good + ",null"), "not an object"},
      {pod_list("[" + good + "]"), "not an object"},
      {pod_list("{}"), "has no name"},
      {pod_list(R"({"metadata":{"name":"a"}})"), "the pod \"a\" has no spec"},
      {pod_list(R"({"kind":"Node","metadata":{"name":"a"},"spec":{}})"), "kind \"Node\""},
      {pod_list(pod(R"("containers":)" + asks(1))), "the pod \"a\" has a field of the wrong type"},
      {pod_list(pod(spec_of({"3", asks(1)}))), "wrong type"},
      {with_amount("\"two\""), "\"two\" of amd.com/gpu, which is not an amount"},
      {with_amount("\"-1\""), "not an amount"},
      {with_amount("true"), "wrong type"},
      {pod_list(pod(R"("volumes":[{"a":tru}])")), "not valid JSON"},
      {pod_list(pod(R"("volumes":[{"a":1]})")), "not valid JSON"},
      {pod_list(pod("\"volumes\":[\"\xff\"]")), "not valid JSON"}};
  for (const auto& [json, cause] : cases) {
    CAPTURE(json);
    CHECK_THAT(refusal_of(json), Contains(cause));
  }
}

TEST_CASE("input without end is refused before it fills the memory") {
  const std::string in_spec = R"({"items":[{"spec":{"volumes":)";
  const auto [start, piece, cause] = GENERATE_COPY(table<std::string, std::string, std::string>({
      {in_spec, "[", "nested"},
      {in_spec, R"({"a":)", "nested"},
      {in_spec + '"', "a", "8 MiB"},
      {in_spec + '[', "{},", "8 MiB"},
      {in_spec, "1", "not valid JSON"},
      {R"({"padding":")", "a", "1 MiB"},
  }));
  std::string chunk;
  while (chunk.size() < 64 * 1024)
    chunk += piece;
  listing_reader reader{item_kind::pod, {}, {}};
  auto fed = reader.feed(start);
  for (int round = 0; fed && round < 300; ++round)
    fed = reader.feed(chunk);
  REQUIRE_FALSE(fed);
  CHECK_THAT(fed.error().message, Contains(cause));
  CHECK_FALSE(reader.finish());
}

TEST_CASE("a watch tells of each event as soon as its last byte is there") {
  const auto versioned = [](const std::string& phase, const std::string& version) {
    return pod(spec_of({asks(2)}), phase, R"(,"resourceVersion":")" + version + '"');
  };
  const lines events{
      event("ADDED", versioned("Running", "1")),
      R"({"object":)" + versioned("Succeeded", "2") + R"(,"type":"MODIFIED"})" + '\n',
      event("DELETED", versioned("Succeeded", "3")),
      event("BOOKMARK", R"({"kind":"Pod","metadata":{"resourceVersion":"4"},"spec":{"containers":null}})")};
  for (const size_t step : {1, 7, 64, 1000}) {
    watcher watch;
    for (size_t i = 0; i < events.size(); ++i) {
      const auto all_but_its_end = events[i].substr(0, events[i].size() - 2);
      for (size_t start = 0; start < all_but_its_end.size(); start += step)
        REQUIRE(watch.reader.feed(all_but_its_end.substr(start, step)));
      CHECK(watch.reader.resource_version() == (i == 0 ? "" : std::to_string(i)));
      REQUIRE(watch.reader.feed("}"));
      CHECK(watch.reader.resource_version() == std::to_string(i + 1));
      REQUIRE(watch.reader.feed("\n"));
    }
    CHECK(watch.seen == lines{"/a/ n nvidia.com/gpu=2", "/a/ ", "deleted /a/"});
    CHECK_FALSE(watch.reader.has_expired());
  }
}

TEST_CASE("a watch of nodes names those that are deleted") {
  const std::string node = R"({"kind":"Node","metadata":{"name":"n"}})";
  watcher watch{item_kind::node};
  REQUIRE(watch.reader.feed(event("ADDED", node) + event("DELETED", node)));
  CHECK(watch.seen == lines{"n", "deleted n"});
}

TEST_CASE("a watch expires on 410, and fails on other errors and on what is no event") {
  watcher watch;
  REQUIRE(watch.reader.feed(
      event("ERROR", R"({"kind":"Status","status":"Failure","reason":"Expired","code":410})")));
  CHECK(watch.reader.has_expired());

  for (const auto& bad :
       lines{event("ERROR", R"({"kind":"Status","message":"etcd is away","code":500})"),
             event("RENAMED", pod(spec_of({}))), event("ADDED", "null"), event("ADDED", "{,}"),
             R"({"type":"ADDED"})", R"({"kind":"Status","code":401})", "[]", "<html>"}) {
    CAPTURE(bad);
    watcher broken;
    CHECK_FALSE(broken.reader.feed(bad));
    CHECK_FALSE(broken.reader.feed(event("ADDED", pod(spec_of({})))));
    CHECK(broken.seen.empty());
  }
}
