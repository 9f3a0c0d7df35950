#include "core/api/sightings.hpp"

#include "core/json/codec.hpp"

namespace aloft {

ALOFT_JSON_CODEC(api::sighting_report);
template std::string to_json(const std::vector<api::sighting>&);

} // namespace aloft
