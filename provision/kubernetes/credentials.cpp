#include "provision/kubernetes/credentials.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "io/subprocess.hpp"
#include "os/files.hpp"
#include "os/system.hpp"
#include "provision/kubernetes/objects.hpp"

namespace aloft::kubernetes {
namespace {

/// Token and certificate files are replaced under us, well before the old ones expire.
constexpr duration file_lifetime = 60s;
constexpr duration expiry_margin = 30s;
constexpr duration plugin_timeout = 60s;
constexpr size_t plugin_error_bytes = 1000;

struct identity {
  io::http::route route;
  std::string token;
};

result<std::string> read_pem(const pem_source& source, std::string_view key) {
  if (source.base64.empty())
    return source.path.empty() ? std::string{} : os::read_file(source.path);
  if (auto pem = from_base64(source.base64))
    return std::move(*pem);
  return fail(ec::invalid, fmt::format("{}-data is not valid base64", key));
}

result<identity> read_identity(const kubeconfig::cluster& cluster, const kubeconfig::user& user) {
  ALOFT_LET(authorities, read_pem(cluster.authorities, "certificate-authority"));
  ALOFT_LET(certificate, read_pem(user.certificate, "client-certificate"));
  ALOFT_LET(key, read_pem(user.key, "client-key"));
  ALOFT_LET(token, user.token_file.empty() ? user.token : os::read_file(user.token_file));
  auto proxy = cluster.proxy_url;
  // kubectl leaves names to a SOCKS proxy, which libcurl spells `socks5h`.
  if (proxy.starts_with("socks5://"))
    proxy.insert(proxy.find(':'), "h");
  return identity{{.authorities = std::move(authorities),
                   .client_certificate = std::move(certificate),
                   .client_key = std::move(key),
                   .server_name = cluster.server_name,
                   .verify_server = !cluster.skip_verification,
                   .proxy_url = std::move(proxy)},
                  std::string{trim(token)}};
}

std::string exec_info(const exec_plugin& plugin, const kubeconfig::cluster& cluster, const identity& known) {
  std::string about_cluster;
  if (plugin.wants_cluster_info)
    about_cluster = fmt::format(
        R"(,"cluster":{{"server":{},"tls-server-name":{},"proxy-url":{},)"
        R"("insecure-skip-tls-verify":{},"certificate-authority-data":"{}","config":{}}})",
        json_string(cluster.server), json_string(cluster.server_name), json_string(cluster.proxy_url),
        cluster.skip_verification, to_base64(known.route.authorities), cluster.plugin_config);
  return fmt::format(R"({{"kind":"ExecCredential","apiVersion":{},"spec":{{"interactive":false{}}}}})",
                     json_string(plugin.api_version), about_cluster);
}

awaitable<result<plugin_credentials>> run_plugin(io::event_loop& loop, exec_plugin plugin, std::string info) {
  const auto name = "the credential plugin " + quote(plugin.arguments.front());
  plugin.environment["KUBERNETES_EXEC_INFO"] = std::move(info);
  io::command program{std::move(plugin.arguments), std::move(plugin.environment)};
  const auto ran = co_await io::run_process(loop, std::move(program), plugin_timeout);
  if (!ran && ran.error().code == ec::not_found)
    co_return fail(ec::forbidden, name + " is not installed",
                   plugin.install_hint.empty() ? "install it on the daemon's PATH"
                                               : printable(trim(plugin.install_hint)));
  if (!ran)
    co_return fail(ec::unavailable, fmt::format("{} failed: {}", name, ran.error().message));
  if (ran->exit_code != 0)
    co_return fail(ec::forbidden,
                   fmt::format("{} exited with {}: {}", name, ran->exit_code,
                               printable(trim(ran->errors).substr(0, plugin_error_bytes))),
                   "log in again as the daemon's user; the plugin cannot ask for input here");
  auto printed = from_json<exec_credential>(ran->output);
  if (!printed || (printed->status.token.empty() && printed->status.clientKeyData.empty()))
    co_return fail(ec::forbidden, name + " printed no credentials");
  co_return std::move(printed->status);
}

timestamp renewal_time(std::optional<timestamp> expiry) {
  if (!expiry)
    return timestamp::max();
  // A plugin may hand out its cached token to the last, and asking early again would gain nothing.
  return *expiry - expiry_margin > os::now() ? *expiry - expiry_margin : *expiry;
}

result<access> make_access(std::string server, const kubeconfig::user& user, identity known) {
  if (!server.contains("://"))
    server.insert(0, "https://");
  while (server.ends_with('/'))
    server.pop_back();
  ALOFT_LET(address, io::http::parse_url(server));
  if (!user.auth_provider.empty() && known.token.empty())
    return fail(ec::unsupported, fmt::format("auth-provider {} is not supported", quote(user.auth_provider)),
                "use its exec plugin, as current versions of kubectl do");
  access made{std::move(server), std::make_shared<const io::http::route>(std::move(known.route)),
              user.impersonation};
  // Secrets cross no network in the clear.
  if (!address.secure && !address.is_loopback())
    return made;
  if (!known.token.empty())
    made.headers.push_back({"Authorization", "Bearer " + known.token});
  else if (!user.username.empty())
    made.headers.push_back({"Authorization", "Basic " + to_base64(user.username + ":" + user.password)});
  return made;
}

template <class Entry>
result<Entry> find_entry(const std::map<std::string, Entry>& entries, const std::string& name,
                         std::string_view what) {
  if (const auto found = entries.find(name); found != entries.end())
    return found->second;
  return fail(ec::forbidden, fmt::format("the daemon's kubeconfig has no {} {}", what, quote(name)),
              "put it back, or point the daemon's KUBECONFIG at the file that has it");
}

} // namespace

io::http::request access::request(std::string method, const std::string& path) const {
  io::http::request made{.method = std::move(method),
                         .url = server + path,
                         .headers = headers,
                         .route = route,
                         .compressed = compressed};
  made.headers.push_back({"Accept", "application/json"});
  return made;
}

bool access::proves_same_as(const access& other) const {
  return route->client_certificate == other.route->client_certificate &&
         std::ranges::equal(headers, other.headers, {}, &io::http::header::value, &io::http::header::value);
}

awaitable<result<std::shared_ptr<const access>>> credentials::current() {
  ALOFT_CO_LET(config, co_await config_->current());
  if (access_ && config == made_from_ && os::now() < renew_at_)
    co_return access_;
  co_return co_await renewing_.run(renew(std::move(config)));
}

void credentials::reject(const std::shared_ptr<const access>& refused) {
  if (access_ == refused)
    access_.reset();
}

awaitable<result<std::shared_ptr<const access>>> credentials::renew(std::shared_ptr<const kubeconfig> from) {
  ALOFT_CO_LET(context, find_entry(from->contexts, context_, "context"));
  ALOFT_CO_LET(cluster, find_entry(from->clusters, context.cluster, "cluster"));
  ALOFT_CO_LET(user,
               context.user.empty() ? kubeconfig::user{} : find_entry(from->users, context.user, "user"));
  ALOFT_CO_LET(known, co_await loop_.offload([cluster, user] { return read_identity(cluster, user); }));
  auto renew_at = os::now() + file_lifetime;
  // As in client-go, any other credential comes before the plugin.
  const bool has_certificate = !known.route.client_certificate.empty() && !known.route.client_key.empty();
  if (user.exec && known.token.empty() && user.username.empty() && !has_certificate) {
    ALOFT_CO_LET(printed, co_await run_plugin(loop_, *user.exec, exec_info(*user.exec, cluster, known)));
    known.token = std::move(printed.token);
    if (!printed.clientKeyData.empty()) {
      known.route.client_certificate = std::move(printed.clientCertificateData);
      known.route.client_key = std::move(printed.clientKeyData);
    }
    renew_at = renewal_time(printed.expirationTimestamp);
  }
  ALOFT_CO_LET(made, make_access(cluster.server, user, std::move(known)));
  made.fingerprint = from->server_fingerprint(context_);
  made.compressed = !cluster.disable_compression;
  access_ = std::make_shared<const access>(std::move(made));
  made_from_ = std::move(from);
  renew_at_ = renew_at;
  co_return access_;
}

} // namespace aloft::kubernetes
