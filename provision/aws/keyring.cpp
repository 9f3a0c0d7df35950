#include "provision/aws/keyring.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "io/subprocess.hpp"
#include "os/files.hpp"
#include "os/system.hpp"
#include "provision/aws/documents.hpp"
#include "provision/aws/settings.hpp"
#include "provision/cloud/api.hpp"
#include "provision/cloud/credential_files.hpp"

namespace aloft::aws {
namespace {

constexpr duration renewal_margin = 5min;
constexpr duration program_timeout = 60s;
constexpr duration slow_failure = 5s;
constexpr duration pause_after_slow_failure = 15s;

result<source_file> read_if_there(const char* variable, const char* usual_path) {
  const auto path = os::expand_home(os::environment_variable(variable).value_or(usual_path));
  ALOFT_LET(text, cloud::read_credential_file(path));
  return source_file{path, std::move(text).value_or("")};
}

result<credential_plan> read_plan(const login_settings& settings, const std::string& name) {
  credential_places places{.may_use_instance_role = settings.use_instance_role};
  for (const auto* variable : credential_variables)
    if (auto value = os::environment_variable(variable))
      places.variables[variable] = std::move(*value);
  ALOFT_LET(credentials, read_if_there("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"));
  ALOFT_LET(config, read_if_there("AWS_CONFIG_FILE", "~/.aws/config"));
  places.credentials_file = std::move(credentials);
  places.config_file = std::move(config);
  return plan_credentials(places, name.empty() ? settings.profile : name);
}

/// A source may hand out the same key to its end, so the pauses halve.
timestamp renewal_time(const access_key& key) {
  if (!key.expires_at)
    return timestamp::max();
  return *key.expires_at - std::min(renewal_margin, (*key.expires_at - os::now()) / 2);
}

/// Without a key no call is made, in any region.
std::unexpected<failure> no_key(failure why) {
  why.code = why.code == ec::unavailable ? why.code : ec::forbidden;
  why.extent = reach::account;
  return fail(std::move(why));
}

} // namespace

keyring::keyring(std::shared_ptr<cloud::vendor> cloud) : vendor_{std::move(cloud)}, sts_{vendor_, "sts"} {}

awaitable<result<credential_plan>> keyring::plan_for(std::string name) {
  ALOFT_CO_LET(config, co_await vendor_->settings());
  ALOFT_CO_LET(settings, read_login_settings(*config));
  co_return co_await vendor_->context().loop.offload([&] { return read_plan(settings, name); });
}

awaitable<result<login>> keyring::log_in(std::string name, trust least) {
  ALOFT_CO_LET(plan, co_await plan_for(std::move(name)));
  auto& known = entries_[plan.name];
  if (known.latest && known.latest->plan != plan)
    known.latest.reset();
  if (known.latest && os::now() < known.renew_at && (!known.is_doubted || least == trust::last_known))
    co_return *known.latest;
  co_return co_await known.logging_in.run(renew(known, std::move(plan)));
}

awaitable<result<login>> keyring::log_in_to(account where, trust least) {
  const auto is_there = [&](const result<login>& one) {
    return one && (where.fingerprint.empty() || one->account_id == where.fingerprint);
  };
  auto own = co_await log_in(where.name, least);
  if (is_there(own))
    co_return own;
  if (const auto usual = co_await plan_for("");
      usual && usual->name != where.name && !where.fingerprint.empty())
    if (auto other = co_await log_in(usual->name, least); is_there(other))
      co_return other;
  if (!own)
    co_return no_key(own.error());
  co_return no_key({ec::forbidden,
                    fmt::format("{} now belongs to another AWS account: {}, and not {}",
                                own->plan.description, own->account_id, where.fingerprint),
                    fmt::format("put credentials of the account {} back; its machines are left as they are",
                                where.fingerprint)});
}

void keyring::doubt(const std::string& name) {
  entries_[name].is_doubted = true;
}

awaitable<result<login>> keyring::renew(entry& known, credential_plan plan) {
  const auto began_at = os::now();
  const bool pauses = known.setback && began_at < known.setback_until;
  auto fresh = pauses ? fail(*known.setback) : co_await fetch(std::move(plan));
  if (fresh) {
    known.latest = *fresh;
    known.renew_at = renewal_time(fresh->key);
    known.is_doubted = false;
    known.setback.reset();
    co_return fresh;
  }
  if (os::now() - began_at > slow_failure) {
    known.setback = fresh.error();
    known.setback_until = os::now() + pause_after_slow_failure;
  }
  // A renewal that fails early leaves the old key good for a while.
  if (!known.latest || known.is_doubted || os::now() >= known.latest->key.expires_at)
    co_return fresh;
  known.renew_at = renewal_time(known.latest->key);
  co_return *known.latest;
}

awaitable<result<login>> keyring::fetch(credential_plan plan) {
  const auto explain = [&](failure why) {
    why.message = fmt::format("cannot log in to AWS with {}: {}", plan.description, why.message);
    return no_key(std::move(why));
  };
  auto key = co_await first_key_of(plan);
  for (const auto& next : plan.roles)
    if (key)
      key = co_await assume(query{"AssumeRole"}, next, plan.home_region, *key);
  if (!key)
    co_return explain(key.error());
  const auto reply =
      co_await sts_.send(call_of(service::sts, plan.home_region, query{"GetCallerIdentity"}), *key);
  if (!reply) {
    auto why = reply.error().why;
    if (blames_the_key(reply.error().code))
      why.hint = plan.name == from_environment ? "export a valid key, and run `aloftctl daemon stop`"
                                               : "renew the credentials, as with `aws configure`";
    co_return explain(std::move(why));
  }
  const auto caller = reply->xml.at("GetCallerIdentityResult");
  const auto account_id = caller.text("Account");
  if (account_id.empty() || !std::ranges::all_of(account_id, is_digit))
    co_return explain({ec::unavailable, "STS named no account"});
  co_return login{std::move(plan), std::move(*key), account_id, printable(caller.text("Arn"))};
}

awaitable<result<access_key>> keyring::first_key_of(credential_plan plan) {
  if (const auto* key = std::get_if<access_key>(&plan.first_key))
    co_return *key;
  if (const auto* program = std::get_if<key_program>(&plan.first_key))
    co_return co_await run_program(*program);
  const auto* identity = std::get_if<web_identity>(&plan.first_key);
  if (identity == nullptr)
    co_return co_await ask_metadata_service();
  ALOFT_CO_LET(token, co_await vendor_->context().loop.offload([&] {
    return os::read_file(os::expand_home(identity->token_file), size_t{1} << 20);
  }));
  query call{"AssumeRoleWithWebIdentity"};
  call.set("WebIdentityToken", trim(token));
  auto key = co_await assume(std::move(call), identity->role, plan.home_region, {});
  // STS repeats a value that it finds malformed.
  if (!key && !trim(token).empty() && key.error().message.contains(trim(token).substr(0, 16)))
    key.error().message = "STS refused the token";
  co_return key;
}

awaitable<result<access_key>> keyring::run_program(key_program program) {
  const auto name = quote(program.arguments.at(0));
  const auto ran =
      co_await io::run_process(vendor_->context().loop, {std::move(program.arguments)}, program_timeout);
  if (!ran)
    co_return fail(ec::forbidden,
                   ran.error().code == ec::not_found ? name + " is not installed" : ran.error().message,
                   program.remedy);
  if (ran->exit_code != 0)
    co_return fail(ec::forbidden,
                   fmt::format("{} exited with {}: {}", name, ran->exit_code, cloud::excerpt(ran->errors)),
                   program.remedy);
  co_return json_key(ran->output);
}

awaitable<result<access_key>> keyring::ask_metadata_service() {
  const std::string roles = "meta-data/iam/security-credentials/";
  ALOFT_CO_LET(token,
               co_await ask_metadata("PUT", "api/token", {"X-aws-ec2-metadata-token-ttl-seconds", "60"}));
  const io::http::header proof{"X-aws-ec2-metadata-token", std::string{trim(token)}};
  ALOFT_CO_LET(listed, co_await ask_metadata("GET", roles, proof));
  ALOFT_CO_LET(key,
               co_await ask_metadata("GET", roles + std::string{trim(split(listed, '\n').front())}, proof));
  co_return json_key(key);
}

awaitable<result<std::string>> keyring::ask_metadata(std::string method, std::string path,
                                                     io::http::header header) {
  ALOFT_CO_LET(url, co_await vendor_->locate("http://169.254.169.254/latest/" + path));
  io::http::request request{
      .method = std::move(method), .url = std::move(url), .headers = {std::move(header)}, .timeout = 3s};
  auto reply = co_await vendor_->http().send(std::move(request));
  if (!reply)
    co_return fail(ec::unavailable, "the metadata service did not answer: " + reply.error().message,
                   "remove aws.use_instance_role unless the daemon runs on EC2");
  if (reply->status != 200)
    co_return fail(reply->status == 404 ? ec::forbidden : ec::unavailable,
                   fmt::format("the metadata service answered with HTTP {}", reply->status),
                   "attach an instance profile to this machine");
  co_return std::move(reply->body);
}

awaitable<result<access_key>> keyring::assume(query call, role wanted, std::string region, access_key key) {
  call.set("RoleArn", wanted.arn)
      .set("RoleSessionName", wanted.session_name.empty() ? "aloft" : wanted.session_name);
  if (!wanted.external_id.empty() && call.action() == "AssumeRole")
    call.set("ExternalId", wanted.external_id);
  if (!wanted.duration_seconds.empty())
    call.set("DurationSeconds", wanted.duration_seconds);
  const auto reply = co_await sts_.send(call_of(service::sts, std::move(region), call), std::move(key));
  if (!reply && reply.error().code == "AccessDenied")
    co_return fail(ec::forbidden, reply.error().why.message, "check role_arn, and whom that role trusts");
  ALOFT_CO_TRY(reply);
  const auto given = reply->xml.at((call.action() + "Result/Credentials").c_str());
  access_key assumed{given.text("AccessKeyId"), given.text("SecretAccessKey"), given.text("SessionToken"),
                     parse_rfc3339(given.text("Expiration"))};
  if (assumed.id.empty() || !assumed.expires_at)
    co_return fail(ec::unavailable, call.action() + " gave no key");
  co_return assumed;
}

} // namespace aloft::aws
