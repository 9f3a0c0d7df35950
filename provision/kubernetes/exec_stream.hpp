#pragma once

#include "io/byte_stream.hpp"
#include "provision/kubernetes/api.hpp"

namespace aloft::kubernetes {

/// Starts a program in a pod's main container, over the exec WebSocket.
awaitable<result<std::shared_ptr<io::byte_stream>>> execute_in_pod(api& server, std::string pod_name,
                                                                   std::vector<std::string> arguments);

} // namespace aloft::kubernetes
