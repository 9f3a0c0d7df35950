#include "provision/kubernetes/kubernetes.hpp"

#include "provision/kubernetes/offers.hpp"
#include "provision/kubernetes/pods.hpp"

namespace aloft::kubernetes {
namespace {

class kind final : public provider_kind {
public:
  explicit kind(const provider_context& context)
      : context_{context},
        http_{std::make_shared<io::http::client>(context.loop)},
        config_{std::make_shared<kubeconfig_cache>(context.loop, kubeconfig_sources::from_environment())} {}

  std::string_view name() const override { return provider_name; }
  std::string_view display_name() const override { return "Kubernetes"; }
  bool has_volumes() const override { return true; }

  awaitable<result<std::vector<account>>> accounts(const config& settings) override {
    ALOFT_CO_LET(known, co_await config_->current());
    co_return allowed_accounts(*known, settings, config_->sources().files);
  }

  awaitable<result<offer_list>> offers(offer_query query) override {
    ALOFT_CO_LET(known, co_await config_->current());
    co_return make_offers(*known, config_->sources().files, query);
  }

  std::unique_ptr<provider> open(const account& which) override {
    return open_pods(context_, std::make_unique<api>(context_.loop, http_, config_, which));
  }

private:
  provider_context context_;
  std::shared_ptr<io::http::client> http_;
  std::shared_ptr<kubeconfig_cache> config_;
};

} // namespace

std::unique_ptr<provider_kind> make_kind(const provider_context& context) {
  return std::make_unique<kind>(context);
}

} // namespace aloft::kubernetes
