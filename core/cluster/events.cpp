#include "core/cluster/events.hpp"

#include "core/base/overloaded.hpp"

namespace aloft {

void conceal(event& news, const secret_parts& parts) {
  const auto in_reasons = [&](std::vector<instance>& instances) {
    for (auto& one : instances)
      conceal(one.reason, parts);
  };
  const auto in_answer = [&](auto& outcome) {
    conceal(outcome, parts);
    if constexpr (requires { outcome->reason; })
      if (outcome)
        conceal(outcome->reason, parts);
  };
  std::visit(overloaded{
                 [&](events::created& one) {
                   in_reasons(one.outcome.instances);
                   if (one.outcome.error)
                     conceal(*one.outcome.error, parts);
                 },
                 [&](events::observed& one) { in_reasons(one.instances); },
                 [&](events::provider_silent& one) { conceal(one.why, parts); },
                 [](events::sessions&) {},
                 [](events::step_started&) {},
                 [&](auto& answer) { in_answer(answer.outcome); },
             },
             news);
}

} // namespace aloft
