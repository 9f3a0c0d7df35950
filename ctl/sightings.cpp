#include "ctl/commands.hpp"

namespace aloft::ctl {

outcome show_sightings(const arguments&) {
  return fail(ec::unsupported, "this version of aloft lacks `status --k8s`");
}

} // namespace aloft::ctl
