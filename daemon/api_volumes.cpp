#include "daemon/api.hpp"

namespace aloft::daemon {

api_reply list_volumes(api_call&) {
  co_return fail(ec::unsupported, "this version of aloft lacks this route");
}

api_reply apply_volume(api_call&) {
  co_return fail(ec::unsupported, "this version of aloft lacks this route");
}

api_reply delete_volume(api_call&) {
  co_return fail(ec::unsupported, "this version of aloft lacks this route");
}

} // namespace aloft::daemon
