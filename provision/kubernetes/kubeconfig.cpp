#include "provision/kubernetes/kubeconfig.hpp"

#include <sys/stat.h>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/yaml/to_json.hpp"
#include "os/files.hpp"
#include "os/system.hpp"
#include "provision/kubernetes/loose_json.hpp"

namespace aloft::kubernetes {
namespace {

std::string resolve(const std::string& path, const std::string& directory) {
  return path.empty() || path.starts_with('/') ? path : directory + "/" + path;
}

pem_source read_pem(const loose_json& owner, const std::string& key, const std::string& directory) {
  return {text_of(owner[key + "-data"]), resolve(text_of(owner[key]), directory)};
}

std::string plugin_config_in(const loose_json& cluster) {
  for (const auto& one : items_of(cluster["extensions"]))
    if (text_of(one["name"]) == "client.authentication.k8s.io/exec" && one["extension"].is_object())
      return text_of(one["extension"]);
  return "null";
}

kubeconfig::cluster read_cluster(const loose_json& from, const std::string& directory) {
  return {.server = text_of(from["server"]),
          .authorities = read_pem(from, "certificate-authority", directory),
          .server_name = text_of(from["tls-server-name"]),
          .proxy_url = text_of(from["proxy-url"]),
          .skip_verification = text_of(from["insecure-skip-tls-verify"]) == "true",
          .disable_compression = text_of(from["disable-compression"]) == "true",
          .plugin_config = plugin_config_in(from)};
}

exec_plugin read_plugin(const loose_json& from, const std::string& directory) {
  const auto program = text_of(from["command"]);
  exec_plugin plugin{.api_version = text_of(from["apiVersion"]),
                     .arguments = {program.contains('/') ? resolve(program, directory) : program},
                     .install_hint = text_of(from["installHint"]),
                     .wants_cluster_info = text_of(from["provideClusterInfo"]) == "true"};
  for (const auto& argument : items_of(from["args"]))
    plugin.arguments.push_back(text_of(argument));
  for (const auto& variable : items_of(from["env"]))
    plugin.environment[text_of(variable["name"])] = text_of(variable["value"]);
  return plugin;
}

kubeconfig::user read_user(const loose_json& from, const std::string& directory) {
  kubeconfig::user user{.certificate = read_pem(from, "client-certificate", directory),
                        .key = read_pem(from, "client-key", directory),
                        .token = text_of(from["token"]),
                        .token_file = resolve(text_of(from["tokenFile"]), directory),
                        .username = text_of(from["username"]),
                        .password = text_of(from["password"]),
                        .auth_provider = text_of(from["auth-provider"]["name"])};
  if (user.token.empty())
    user.token = text_of(from["auth-provider"]["config"]["id-token"]);
  if (from["exec"].is_object())
    user.exec = read_plugin(from["exec"], directory);
  if (auto name = text_of(from["as"]); !name.empty())
    user.impersonation.push_back({"Impersonate-User", std::move(name)});
  if (auto uid = text_of(from["as-uid"]); !uid.empty())
    user.impersonation.push_back({"Impersonate-Uid", std::move(uid)});
  for (const auto& group : items_of(from["as-groups"]))
    user.impersonation.push_back({"Impersonate-Group", text_of(group)});
  return user;
}

result<void> merge_file(kubeconfig& into, const std::string& path) {
  ALOFT_LET(text, os::read_file(path));
  ALOFT_LET(json, yaml_to_json({path, std::move(text)}));
  simdjson::dom::parser parser;
  const loose_json root = parser.parse(json.text);
  if (!root.is_object() && !root.is_null())
    return fail(ec::invalid, fmt::format("{} is not a kubeconfig", quote(path)));
  const auto directory = os::parent_of(path);
  if (into.current_context.empty())
    into.current_context = text_of(root["current-context"]);
  for (const auto& entry : items_of(root["clusters"]))
    into.clusters.try_emplace(text_of(entry["name"]), read_cluster(entry["cluster"], directory));
  for (const auto& entry : items_of(root["users"]))
    into.users.try_emplace(text_of(entry["name"]), read_user(entry["user"], directory));
  for (const auto& entry : items_of(root["contexts"])) {
    const loose_json context = entry["context"];
    into.contexts.try_emplace(text_of(entry["name"]),
                              kubeconfig::context{text_of(context["cluster"]), text_of(context["user"]),
                                                  text_of(context["namespace"])});
  }
  return {};
}

void merge_service_account(kubeconfig& into, const kubeconfig_sources& sources) {
  const auto& directory = sources.service_account_directory;
  const auto& context = sources.in_cluster_context;
  if (directory.empty() || !os::exists(directory + "/token") || into.contexts.contains(context))
    return;
  // A name that no file can mean by accident.
  const std::string name = "service account of this pod";
  into.clusters[name] = {.server = sources.in_cluster_server, .authorities = {.path = directory + "/ca.crt"}};
  into.users[name] = {.token_file = directory + "/token"};
  const auto namespace_name = sources.in_cluster_namespace.empty()
                                  ? os::read_file(directory + "/namespace").value_or("")
                                  : sources.in_cluster_namespace;
  into.contexts[context] = {name, name, std::string{trim(namespace_name)}};
  if (into.current_context.empty())
    into.current_context = context;
}

std::string fingerprint_of(const std::vector<std::string>& files) {
  std::string fingerprint;
  for (const auto& path : files) {
    struct stat about{};
    ::stat(path.c_str(), &about);
    fingerprint +=
        fmt::format("{} {} {}.{};", about.st_ino, about.st_size, about.st_ctim.tv_sec, about.st_ctim.tv_nsec);
  }
  return fingerprint;
}

/// FNV-1a. It tells entries apart, and guards no secret.
std::uint64_t digest_of(std::string_view text) {
  std::uint64_t digest = 0xcbf29ce484222325;
  for (const char c : text)
    digest = (digest ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return digest;
}

} // namespace

std::string kubeconfig::server_fingerprint(const std::string& context_name) const {
  const auto named = contexts.find(context_name);
  const auto found = named == contexts.end() ? clusters.end() : clusters.find(named->second.cluster);
  if (found == clusters.end())
    return {};
  const auto& entry = found->second;
  // Not the whole URL, which may hold a password.
  const auto address =
      io::http::parse_url(entry.server.contains("://") ? entry.server : "https://" + entry.server);
  // The authority counts too, since every k3s cluster and many a tunnel is at 127.0.0.1:6443.
  const auto& authority =
      entry.authorities.base64.empty() ? entry.authorities.path : entry.authorities.base64;
  return fmt::format("{}#{:016x}", address ? address->authority() : "",
                     digest_of(join({entry.server, entry.server_name, authority}, "\n")));
}

kubeconfig_sources kubeconfig_sources::from_environment() {
  kubeconfig_sources sources{.service_account_directory = "/var/run/secrets/kubernetes.io/serviceaccount"};
  const auto list = os::environment_variable("KUBECONFIG").value_or("~/.kube/config");
  for (const auto path : split(list, ':'))
    if (!path.empty())
      sources.files.push_back(os::expand_home(std::string{path}));
  const auto host = os::environment_variable("KUBERNETES_SERVICE_HOST").value_or("kubernetes.default.svc");
  sources.in_cluster_server =
      fmt::format("https://{}:{}", host.contains(':') ? "[" + host + "]" : host,
                  os::environment_variable("KUBERNETES_SERVICE_PORT").value_or("443"));
  if (auto name = os::environment_variable("SKYPILOT_IN_CLUSTER_CONTEXT_NAME").value_or(""); !name.empty())
    sources.in_cluster_context = std::move(name);
  sources.in_cluster_namespace = os::environment_variable("SKYPILOT_IN_CLUSTER_NAMESPACE").value_or("");
  return sources;
}

result<kubeconfig> load_kubeconfig(const kubeconfig_sources& sources) {
  kubeconfig merged;
  for (const auto& path : sources.files)
    if (auto read = merge_file(merged, path); !read && read.error().code != ec::not_found)
      return fail(std::move(read).error());
  merge_service_account(merged, sources);
  return merged;
}

awaitable<result<std::shared_ptr<const kubeconfig>>> kubeconfig_cache::current() {
  // A stat of a file that is read often costs less than the trip to the pool.
  if (auto fingerprint = fingerprint_of(sources_.files); !loaded_ || fingerprint != fingerprint_)
    ALOFT_CO_TRY(co_await loading_.run(reload(std::move(fingerprint))));
  co_return loaded_;
}

awaitable<result<void>> kubeconfig_cache::reload(std::string fingerprint) {
  ALOFT_CO_LET(merged, co_await loop_.offload([sources = sources_] { return load_kubeconfig(sources); }));
  loaded_ = std::make_shared<const kubeconfig>(std::move(merged));
  fingerprint_ = std::move(fingerprint);
  co_return result<void>{};
}

} // namespace aloft::kubernetes
