#include "provision/kubernetes/pod_details.hpp"

#include "core/json/codec.hpp"

namespace aloft::kubernetes {

raw_json write_details(const pod_details& details) {
  return {to_json(details)};
}

result<pod_details> read_details(const raw_json& stored) {
  return stored == raw_json{} ? pod_details{} : from_json<pod_details>(stored.text);
}

} // namespace aloft::kubernetes
