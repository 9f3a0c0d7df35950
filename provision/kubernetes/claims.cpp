#include "provision/kubernetes/claims.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "core/base/text.hpp"
#include "core/volume/holds.hpp"
#include "provision/kubernetes/claim_queries.hpp"
#include "provision/kubernetes/gpu_labels.hpp"
#include "provision/kubernetes/pod_volumes.hpp"
#include "provision/kubernetes/shared_metadata.hpp"

namespace aloft::kubernetes {
namespace {

using nlohmann::json;

/// How long a new claim is given to bind. The pods of an ephemeral one would count that time as a lack of
/// room, so it is given longer; but a `down` waits for it.
constexpr duration named_binding_time = 5s;
constexpr duration ephemeral_binding_time = 20s;

struct new_claim {
  json metadata;
  int size_gib = 0;
  volume_access access = volume_access::read_write_once;
  std::optional<std::string> storage_class;
};

result<void> check_labels(const string_map& labels) {
  for (const auto& [key, value] : labels) {
    if (!is_label_key(key) || !is_label_value(value))
      return fail(ec::invalid,
                  fmt::format("{}: {} is not a valid Kubernetes label", quote(key), quote(value)),
                  "use up to 63 letters, digits, \"-\", \"_\" and \".\", with a letter or digit at each end");
    if (key.starts_with("aloft/") || key == managed_by_label)
      return fail(ec::invalid, fmt::format("a volume's label {} is set by aloft", quote(key)), "remove it");
  }
  return {};
}

/// The token keeps it from meeting anyone else's claim, or an earlier volume's.
std::string claim_name(const volume_record& subject) {
  const auto start = subject.wanted.name.substr(0, 48);
  return fmt::format("{}-{}", start.substr(0, start.find_last_not_of(".-") + 1), subject.token);
}

std::string describe(const new_claim& wanted) {
  json made{{"apiVersion", "v1"}, {"kind", "PersistentVolumeClaim"}, {"metadata", wanted.metadata}};
  made["spec"]["accessModes"].push_back(std::string{to_string(wanted.access)});
  made["spec"]["resources"]["requests"]["storage"] = fmt::format("{}Gi", wanted.size_gib);
  if (wanted.storage_class)
    made["spec"]["storageClassName"] = *wanted.storage_class;
  return made.dump(-1, ' ', false, json::error_handler_t::replace);
}

/// It looks first, since a claim that fills its quota is refused as a second one would be.
awaitable<result<claim>> make_claim(api& server, new_claim wanted) {
  const std::string name = wanted.metadata["name"];
  ALOFT_CO_LET(earlier, co_await find_claim(server, name));
  if (earlier)
    co_return std::move(*earlier);
  // A role that is confined to a namespace may not read the classes. The claim's events then tell.
  const auto classes = co_await list_classes(server);
  if (!classes && classes.error().code != ec::forbidden)
    co_return fail(classes.error());
  if (classes)
    ALOFT_CO_TRY(check_class(wanted.storage_class, *classes));
  const auto made = co_await server.call(
      "POST", server.path_of("persistentvolumeclaims?fieldValidation=Strict"), describe(wanted));
  if (!made && made.error().code != ec::conflict)
    co_return fail(made.error());
  auto found = co_await find_claim(server, name);
  if (!found || !*found)
    co_return fail(ec::outcome_unknown, found ? "the new claim is not there" : found.error().message);
  co_return std::move(**found);
}

awaitable<volume_sighting> await_binding(api& server, claim subject, duration patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (int round = 1;; ++round) {
    binding_evidence evidence;
    // The server reads all of the namespace's events for each query, so the class is asked first.
    if (is_unbound(subject) && round == 1)
      evidence.classes = (co_await list_classes(server)).value_or(std::vector<storage_class>{});
    if (is_unbound(subject) && judge_claim(subject, evidence).condition == volume_condition::pending)
      evidence = co_await gather_evidence(server);
    auto seen = judge_claim(subject, evidence);
    if (seen.condition != volume_condition::pending || std::chrono::steady_clock::now() >= deadline)
      co_return seen;
    co_await io::sleep_for(backoff(round, 50ms, 1s));
    auto found = co_await find_claim(server, subject.metadata.name);
    if (!found || !*found)
      co_return seen;
    subject = std::move(**found);
  }
}

awaitable<result<std::vector<volume_sighting>>> survey_claims(api& server, std::string owner,
                                                              std::vector<std::string> names,
                                                              std::optional<cluster_id> own_cluster,
                                                              bool with_users) {
  ALOFT_CO_LET(all, co_await list_claims(server));
  std::map<std::string, std::vector<volume_user>> users;
  if (with_users) {
    ALOFT_CO_LET(listed, co_await list_claim_users(server, std::move(owner), std::move(own_cluster)));
    users = std::move(listed);
  }
  std::optional<binding_evidence> evidence;
  const binding_evidence none;
  std::vector<volume_sighting> sightings;
  for (const auto& name : names) {
    const auto found = std::ranges::find_if(all, [&](const claim& one) { return one.metadata.name == name; });
    if (found != all.end() && is_unbound(*found) && !evidence)
      evidence = co_await gather_evidence(server);
    sightings.push_back(found == all.end() ? volume_sighting{volume_condition::broken,
                                                             fmt::format("its claim {} is gone", quote(name))}
                                           : judge_claim(*found, evidence ? *evidence : none));
    sightings.back().users = users[name];
  }
  co_return sightings;
}

awaitable<result<volume_creation>> import_claim(api& server, volume_definition wanted) {
  ALOFT_CO_LET(all, co_await list_claims(server));
  auto chosen = choose_import(all, *wanted.imports);
  if (!chosen)
    chosen.error().message += " in the namespace " + quote(server.where().scope);
  ALOFT_CO_TRY(chosen);
  ALOFT_CO_LET(backing, backing_of(**chosen, wanted.access));
  volume_creation imported{backing};
  if ((wanted.size_gib && *wanted.size_gib != backing.size_gib) || !wanted.labels.empty() ||
      (wanted.storage_class && wanted.storage_class != backing.storage_class))
    imported.notices.push_back(fmt::format(
        "the claim {} is imported as it is: its size, class and labels are not changed", quote(backing.id)));
  co_return imported;
}

awaitable<result<void>> make_ephemeral(api& server, const std::string& owner, const create_request& request) {
  std::vector<std::pair<std::string, claim>> made;
  const auto refuse = [](const std::string& target, failure why) {
    why.message = fmt::format("cannot make the ephemeral volume at {}: {}", quote(target), why.message);
    return fail(std::move(why));
  };
  for (size_t i = 0; i < request.volumes.size(); ++i) {
    const auto& use = request.volumes[i];
    if (!use.is_ephemeral())
      continue;
    if (const auto valid = check_labels(use.labels); !valid)
      co_return refuse(use.target, valid.error());
    auto metadata = shared_metadata(request, owner, ephemeral_claim(i));
    metadata["labels"].update(json(use.labels));
    auto one =
        co_await make_claim(server, {std::move(metadata), use.size_gib, use.access, use.storage_class});
    if (!one)
      co_return refuse(use.target, std::move(one).error());
    made.emplace_back(use.target, std::move(*one));
  }
  for (const auto& [target, one] : made)
    if (const auto seen = co_await await_binding(server, one, ephemeral_binding_time / std::ssize(made));
        seen.condition == volume_condition::broken)
      co_return refuse(target, {ec::failed, seen.reason});
  co_return result<void>{};
}

} // namespace

awaitable<result<void>> claims::prepare(const create_request& request) {
  if (request.node_names.empty())
    co_return result<void>{};
  auto named = request.volumes;
  std::erase_if(named, [](const volume_use& use) { return use.is_ephemeral(); });
  if (!named.empty()) {
    // The planner has looked too, but this may be a retry or a repair, long afterwards.
    std::vector<std::string> names;
    for (const auto& use : named)
      names.push_back(use.id);
    ALOFT_CO_LET(seen, co_await survey_claims(server_, owner_, names, request.cluster_id,
                                              std::ranges::any_of(named, is_exclusive, &volume_use::access)));
    for (size_t i = 0; i < named.size(); ++i)
      ALOFT_CO_TRY(check_sighting(named[i].name, named[i].access, seen[i]));
  }
  co_return co_await make_ephemeral(server_, owner_, request);
}

result<void> claims::validate(const volume_definition& wanted) const {
  return check_labels(wanted.labels);
}

std::chrono::seconds claims::settling_time() const {
  // As for pods: a request that we gave up on after 30 s can run on in the server for about as long again.
  return 30s;
}

awaitable<result<volume_creation>> claims::create(volume_record subject) {
  const auto& wanted = subject.wanted;
  if (wanted.imports)
    co_return co_await import_claim(server_, wanted);
  json metadata{{"name", claim_name(subject)}, {"labels", wanted.labels}};
  metadata["labels"][managed_by_label] = "aloft";
  metadata["labels"][owner_label] = owner_;
  metadata["labels"][volume_label] = subject.token;
  metadata["annotations"][volume_annotation] = wanted.name;
  const auto access = wanted.access.value();
  ALOFT_CO_LET(made, co_await make_claim(server_, {std::move(metadata), wanted.size_gib.value(), access,
                                                   wanted.storage_class}));
  co_await await_binding(server_, made, named_binding_time);
  // A webhook may have changed its mode, and a refusal now would leave the claim behind.
  co_return volume_creation{
      backing_of(made, std::nullopt).value_or(volume_backing{made.metadata.name, made.metadata.uid})};
}

awaitable<result<deletion>> claims::remove(volume_record subject) {
  std::optional<claim> own;
  if (!subject.wanted.imports) {
    ALOFT_CO_LET(found, co_await find_claim(server_, claim_name(subject)));
    if (!found || value_at(found->metadata.labels, volume_label) != subject.token)
      co_return deletion::complete;
    if (found->metadata.deletionTimestamp) {
      const std::vector names{found->metadata.name};
      ALOFT_CO_TRY(co_await check_no_pod_keeps(server_, names));
      co_return deletion::under_way;
    }
    own = std::move(found);
  } else if (!subject.backing) {
    co_return deletion::complete;
  }
  const auto name = own ? own->metadata.name : subject.backing->id;
  ALOFT_CO_LET(users, co_await list_claim_users(server_, owner_));
  if (users.contains(name))
    co_return fail(volume_in_use(subject.wanted.name, users.at(name)));
  if (!own)
    co_return deletion::complete;
  // The precondition keeps the delete to the claim that was seen to be ours.
  const auto options =
      fmt::format(R"({{"kind":"DeleteOptions","apiVersion":"v1","preconditions":{{"uid":{}}}}})",
                  json_string(own->metadata.uid));
  const auto deleted = co_await server_.call("DELETE", path_of_claim(server_, name), options);
  if (!deleted && deleted.error().code != ec::not_found && deleted.error().code != ec::conflict)
    co_return fail(deleted.error());
  co_return deletion::under_way;
}

awaitable<result<std::vector<volume_sighting>>> claims::survey(std::vector<std::string> ids,
                                                               bool with_users) {
  return survey_claims(server_, owner_, std::move(ids), std::nullopt, with_users);
}

} // namespace aloft::kubernetes
