#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include "provision/kubernetes/claim_state.hpp"
#include "provision/kubernetes/pod_volumes.hpp"

namespace aloft::kubernetes {
namespace {

using Catch::Contains;
using nlohmann::json;
using enum volume_access;

claim claim_in(const std::string& phase, const std::string& name = "data") {
  return {{.name = name, .uid = "u"}, {{"ReadWriteOnce"}, "fast", "", {{{"storage", "512Mi"}}}}, {phase}};
}

claim_event happening(const char* type, const char* reason, int second = 0, const char* uid = "u") {
  return {{uid}, type, reason, "so it says", timestamp{std::chrono::seconds{second}}};
}

TEST_CASE("a claim is usable when it is bound, or only waits for its first consumer") {
  using enum volume_condition;
  const storage_class waiting{{.name = "fast"}, "WaitForFirstConsumer"};
  const auto failed = happening("Warning", "ProvisioningFailed");
  const auto condition = [](const claim& subject, const binding_evidence& evidence = {}) {
    return judge_claim(subject, evidence).condition;
  };
  auto unbound = claim_in("Pending");
  CHECK(condition(claim_in("Bound"), {{}, {failed}}) == usable);
  CHECK(condition(claim_in("Lost")) == broken);
  CHECK(condition(unbound) == pending);
  CHECK(condition(unbound, {{waiting}, {failed}}) == usable);
  CHECK(condition(unbound, {{}, {happening("Normal", "WaitForFirstConsumer")}}) == usable);
  CHECK(condition(unbound, {{}, {happening("Normal", "FailedBinding")}}) == broken);
  CHECK(condition(unbound, {{}, {happening("Warning", "ProvisioningFailed", 0, "another")}}) == pending);
  CHECK(judge_claim(unbound, {{}, {failed, happening("Normal", "ExternalProvisioning", 9)}}).reason ==
        "its claim cannot bind: ProvisioningFailed: so it says");
  auto slow = happening("Warning", "ProvisioningFailed", 5);
  slow.message = "rpc error: code = DeadlineExceeded desc = Volume pvc-1 not ready, current state: CREATING";
  CHECK(condition(unbound, {{}, {failed, slow}}) == pending);
  unbound.metadata.annotations["volume.kubernetes.io/selected-node"] = "n";
  CHECK(condition(unbound, {{waiting}, {failed}}) == pending);
  CHECK(judge_claim(unbound, {}).size_gib == 0.5);
}

TEST_CASE("an import takes the claim that its name means, and a mode that the claim has") {
  auto made_by_sky = claim_in("Bound", "data-1a2b3c");
  made_by_sky.metadata.labels["skypilot-name"] = "data";
  auto ephemeral = claim_in("Bound", "scratch");
  ephemeral.metadata.labels[cluster_label] = "c1";
  const auto choice = [](const std::vector<claim>& all, const char* name) {
    const auto chosen = choose_import(all, name);
    return chosen ? (*chosen)->metadata.name : chosen.error().message;
  };
  CHECK(choice({made_by_sky}, "data") == "data-1a2b3c");
  CHECK(choice({made_by_sky, claim_in("Bound")}, "data") == "data");
  CHECK_THAT(choice({made_by_sky, made_by_sky}, "data"), Contains("may mean"));
  CHECK_THAT(choice({ephemeral}, "scratch"), Contains("ephemeral"));

  auto both = claim_in("Bound");
  both.spec.accessModes = {"ReadOnlyMany", "ReadWriteOnce"};
  CHECK(backing_of(both, std::nullopt)->access == read_write_once);
  CHECK(backing_of(both, read_only_many)->access == read_only_many);
  CHECK(!backing_of(both, read_write_many));
}

TEST_CASE("a new claim needs its class, or a default one") {
  const storage_class plain{{.name = "fast"}};
  const storage_class usual{
      {.name = "slow", .annotations = {{"storageclass.kubernetes.io/is-default-class", "true"}}}};
  CHECK((check_class("fast", {plain}) && check_class(std::nullopt, {plain, usual}) && check_class("", {})));
  CHECK_THAT(check_class("fats", {plain}).error().hint, Contains("\"fast\""));
  CHECK(check_class(std::nullopt, {plain}).error().message == "there is no default storage class");
}

json spec_with(std::vector<volume_use> volumes, const char* more = "{}") {
  auto spec = json::parse(R"({"containers": [{"image": "i", "volumeMounts": [{"mountPath": "/dev/shm"}]}]})");
  spec.merge_patch(json::parse(more));
  const auto mounted = mount_volumes(spec, {.cluster_id = {"c1"}, .volumes = std::move(volumes)});
  return mounted ? spec : json(mounted.error().message);
}

TEST_CASE("a claim is one volume of the pod, however often it is mounted") {
  const auto spec = spec_with(
      {{"/a", "", read_only_many, "data", "claim"}, {"/b", "x", read_write_once, "alias", "claim"}});
  CHECK(spec["volumes"] == json::parse(R"([{"name": "aloft-volume-0",
                                            "persistentVolumeClaim": {"claimName": "claim", "readOnly": false}}])"));
  CHECK(spec["containers"][0]["volumeMounts"][1]["readOnly"] == true);
  CHECK(spec["containers"][0]["volumeMounts"][2]["subPath"] == "x");
  CHECK(!spec_with({{"/a", "", read_only_many, "data", "claim"}}).contains("initContainers"));
  CHECK_THAT(spec_with({{"/dev/shm"}}).dump(), Contains("another mount there"));
}

TEST_CASE("a pod that forbids root gets a group for its volumes, and no root container") {
  const auto strict = spec_with({{"/a"}}, R"({"securityContext": {"runAsNonRoot": true, "runAsGroup": 7}})");
  CHECK(!strict.contains("initContainers"));
  CHECK(strict["securityContext"]["fsGroup"] == 7);
  CHECK(spec_with(
            {{"/a"}},
            R"({"securityContext": {"runAsNonRoot": true, "fsGroup": 9}})")["securityContext"]["fsGroup"] ==
        9);
  CHECK(!spec_with({{"/a"}}).contains("securityContext"));
}

} // namespace
} // namespace aloft::kubernetes
