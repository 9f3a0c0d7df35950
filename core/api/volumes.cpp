#include "core/api/volumes.hpp"

#include "core/json/codec.hpp"

namespace aloft {

ALOFT_JSON_CODEC(api::volume);
ALOFT_JSON_CODEC(api::volume_change);
ALOFT_JSON_CODEC(std::vector<api::volume>);
ALOFT_JSON_CODEC(std::vector<api::volume_change>);
ALOFT_JSON_CODEC(volume_input);

} // namespace aloft
