#include "provision/kubernetes/pods.hpp"

#include <array>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "provision/kubernetes/claims.hpp"
#include "provision/kubernetes/context_inventory.hpp"
#include "provision/kubernetes/exec_stream.hpp"
#include "provision/kubernetes/pod_planner.hpp"
#include "provision/kubernetes/pod_watch.hpp"
#include "provision/kubernetes/shared_objects.hpp"

namespace aloft::kubernetes {
namespace {

struct right {
  std::string_view verb;
  std::string_view resource;
  std::string_view subresource;
};

/// A WebSocket opens with a GET, so exec needs `get`; newer servers want `create` as well.
constexpr auto needed_rights = std::to_array<right>({{"create", "pods"},
                                                     {"get", "pods"},
                                                     {"list", "pods"},
                                                     {"watch", "pods"},
                                                     {"delete", "pods"},
                                                     {"get", "pods", "exec"},
                                                     {"create", "pods", "exec"}});

/// The creates of one request, which run at once.
struct batch {
  create_token token;
  std::vector<result<instance>> outcomes;
  size_t unfinished = 0;
  io::condition finished;
};

class pods final : public provider {
public:
  pods(const provider_context& context, std::shared_ptr<api> server, std::shared_ptr<live_index> index)
      : loop_{context.loop},
        owner_{context.owner},
        server_{std::move(server)},
        index_{std::move(index)},
        inventory_{*server_, *index_, owner_},
        planner_{*server_, *index_, owner_},
        shared_{*server_, owner_},
        claims_{*server_, owner_} {}

  awaitable<result<std::string>> check() override {
    const auto& scope = server_->where().scope;
    ALOFT_CO_LET(version, co_await server_->read<server_version>("GET", "/version"));
    // Not everyone may read their own namespace, so only its absence counts.
    if (const auto found = co_await server_->call("GET", "/api/v1/namespaces/" + percent_encode(scope));
        !found && found.error().code == ec::not_found)
      co_return fail(ec::not_found, fmt::format("the namespace {} does not exist", quote(scope)),
                     "create it, or set kubernetes.namespace");
    std::vector<std::string> missing;
    for (const auto& needed : needed_rights) {
      ALOFT_CO_LET(allowed, co_await may(needed, scope));
      if (!allowed)
        missing.push_back(fmt::format("{} {}{}{}", needed.verb, needed.resource,
                                      needed.subresource.empty() ? "" : "/", needed.subresource));
    }
    if (!missing.empty())
      co_return fail(
          ec::forbidden,
          fmt::format("the credentials may not {} in the namespace {}", join(missing, ", "), quote(scope)),
          "ask for the role \"edit\" there, or set kubernetes.namespace");
    ALOFT_CO_LET(sees_events, co_await may({"list", "events"}, scope));
    ALOFT_CO_LET(sees_nodes, co_await may({"list", "nodes"}, ""));
    co_return fmt::format("Kubernetes {}, namespace {}{}{}", printable(version.gitVersion), printable(scope),
                          sees_nodes ? "" : "; may not list nodes, so GPUs are found by their usual labels",
                          sees_events ? "" : "; may not list events, so slow starts go unexplained");
  }

  awaitable<result<void>> foresee_room(offer wanted, int num_nodes) override {
    return planner_.foresee_room(std::move(wanted), num_nodes);
  }

  awaitable<create_outcome> create(create_request request) override {
    auto specs = co_await prepare_for_pods(request);
    if (!specs)
      co_return create_outcome{.error = std::move(specs).error()};
    const size_t count = request.node_names.size();
    const auto work = std::make_shared<batch>(request.token, std::vector<result<instance>>(count), count);
    for (size_t i = 0; i < count; ++i)
      loop_.spawn(create_in_batch(work, i, request.node_names[i], std::move(specs->pods[i])));
    while (work->unfinished > 0)
      co_await work->finished.wait();
    create_outcome outcome;
    for (auto& created : work->outcomes) {
      if (created)
        outcome.instances.push_back(std::move(*created));
      else if (!outcome.error || created.error().code == ec::outcome_unknown)
        outcome.error = std::move(created).error();
    }
    co_return outcome;
  }

  awaitable<result<std::vector<instance>>> list() override {
    ALOFT_CO_LET(listed, co_await server_->list<pod>(path_of_own_pods(*server_, owner_)));
    std::vector<instance> instances;
    for (const auto& subject : listed.items)
      instances.push_back(co_await describe(*server_, judge(subject)));
    co_await add_departed(*server_, instances);
    co_return instances;
  }

  awaitable<result<deletion>> terminate(node_ref node) override {
    const auto& node_name = node.name;
    ALOFT_CO_LET(found, co_await find_own(node_name));
    if (!found || found->metadata.deletionTimestamp)
      co_return found ? deletion::under_way : deletion::complete;
    // The precondition keeps the delete to the pod that was seen to be ours.
    std::string options = R"({"kind":"DeleteOptions","apiVersion":"v1","preconditions":{"uid":)";
    append_json_string(options, found->metadata.uid);
    const auto deleted = co_await server_->call("DELETE", server_->path_of_pod(node_name), options + "}}");
    if (!deleted && deleted.error().code != ec::not_found && deleted.error().code != ec::conflict)
      co_return fail(deleted.error());
    if (deleted && from_json<pod>(*deleted).value_or(pod{}).metadata.deletionGracePeriodSeconds > 0)
      co_return deletion::under_way;
    // A pod with nothing to stop goes at once, unless a finalizer holds it.
    ALOFT_CO_LET(left, co_await find_own(node_name));
    co_return left ? deletion::under_way : deletion::complete;
  }

  awaitable<result<deletion>> release(release_request request) override {
    return shared_.release(std::move(request));
  }

  awaitable<result<std::vector<aloft::api::endpoint>>> endpoints(endpoint_query query) override {
    return shared_.endpoints(std::move(query));
  }

  awaitable<result<std::vector<shared_object>>> list_shared() override { return shared_.list(); }

  inventory* survey() override { return &inventory_; }
  volume_service* volumes() override { return &claims_; }

  awaitable<result<void>> watch(std::function<void(instance_news)> report) override {
    const auto running = std::make_shared<pod_watch>(loop_, *server_, owner_, std::move(report));
    watch_ = running;
    co_return co_await running->run();
  }

  void stop_watching() override {
    if (const auto running = watch_.lock())
      running->stop();
  }

  node_layout layout(const node_ref&) const override {
    return {.root = agent_root, .is_dedicated = true, .self_stop = self_stop::end_pod};
  }

  awaitable<result<std::shared_ptr<io::byte_stream>>> execute(node_ref node,
                                                              std::vector<std::string> arguments) override {
    return execute_in_pod(*server_, std::move(node.name), std::move(arguments));
  }

  duration link_linger() const override { return 60s; }

private:
  awaitable<result<bool>> may(right wanted, std::string scope) {
    auto review =
        fmt::format(R"({{"kind":"SelfSubjectAccessReview","apiVersion":"authorization.k8s.io/v1","spec":)"
                    R"({{"resourceAttributes":{{"verb":"{}","resource":"{}","subresource":"{}","namespace":)",
                    wanted.verb, wanted.resource, wanted.subresource);
    append_json_string(review, scope);
    ALOFT_CO_LET(reply,
                 co_await server_->read<access_review>(
                     "POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review + "}}}"));
    co_return reply.status.allowed;
  }

  /// Nothing is made for pods that cannot run.
  awaitable<result<pod_specs>> prepare_for_pods(const create_request& request) {
    auto specs = request.node_names.empty() ? pod_specs{} : co_await planner_.specify(request);
    ALOFT_CO_TRY(specs);
    ALOFT_CO_TRY(co_await claims_.prepare(request));
    ALOFT_CO_TRY(co_await shared_.prepare(request));
    co_return specs;
  }

  /// Nothing if no pod of ours has that name.
  awaitable<result<std::optional<pod>>> find_own(std::string name) {
    auto found = co_await server_->read<pod>("GET", server_->path_of_pod(name));
    if (!found && found.error().code != ec::not_found)
      co_return fail(std::move(found).error());
    if (found && found->metadata.name != name)
      co_return fail(ec::unavailable, "the API server's reply is not the pod " + quote(name));
    co_return found && found->metadata.label(owner_label) == owner_ ? std::optional{std::move(*found)}
                                                                    : std::nullopt;
  }

  awaitable<void> create_in_batch(std::shared_ptr<batch> work, size_t index, std::string name,
                                  std::string spec) {
    try {
      work->outcomes[index] = co_await create_pod(std::move(name), work->token, std::move(spec));
    } catch (const std::exception& error) {
      // The batch would wait for ever.
      work->outcomes[index] = fail(ec::outcome_unknown, error.what());
    }
    if (--work->unfinished == 0)
      work->finished.notify_all();
  }

  awaitable<result<instance>> create_pod(std::string name, create_token token, std::string spec) {
    auto created =
        co_await server_->read<pod>("POST", server_->path_of("pods?fieldValidation=Strict"), std::move(spec));
    if (created)
      co_return judge(*created).instance;
    auto why = std::move(created).error();
    if (why.code == ec::unavailable)
      co_return fail(std::move(why));
    // Admission runs before the name is looked at, so a pod that fills its quota is refused as a second
    // one would be. Any refusal may thus hide a pod that an earlier attempt made.
    const auto found = co_await find_own(name);
    if (found && *found && (*found)->metadata.label(token_label) == token.text)
      co_return co_await describe(*server_, judge(**found));
    if (!found && why.code == ec::conflict)
      why = {ec::outcome_unknown, found.error().message, found.error().hint};
    if (why.code == ec::invalid)
      why.hint = "check kubernetes.pod_config and the task's resources";
    co_return fail(std::move(why));
  }

  io::event_loop& loop_;
  std::string owner_;
  std::shared_ptr<api> server_;
  std::shared_ptr<live_index> index_;
  context_inventory inventory_;
  pod_planner planner_;
  shared_objects shared_;
  claims claims_;
  std::weak_ptr<pod_watch> watch_;
};

} // namespace

std::unique_ptr<provider> open_pods(const provider_context& context, std::shared_ptr<api> server,
                                    std::shared_ptr<live_index> index) {
  if (!index)
    index = std::make_shared<live_index>(context.loop, server);
  return std::make_unique<pods>(context, std::move(server), std::move(index));
}

} // namespace aloft::kubernetes
