#include "daemon/api.hpp"

namespace aloft::daemon {

api_reply list_gpus(api_call&) {
  co_return fail(ec::unsupported, "this version of aloft lacks this route");
}

api_reply list_sightings(api_call&) {
  co_return fail(ec::unsupported, "this version of aloft lacks this route");
}

} // namespace aloft::daemon
