#include "daemon/api.hpp"

namespace aloft::daemon {

api_reply open_channel(api_call&) {
  co_return fail(ec::unsupported, "this version of aloft lacks this route");
}

} // namespace aloft::daemon
