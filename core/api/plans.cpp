#include "core/api/plans.hpp"

#include "core/json/codec.hpp"

namespace aloft {

ALOFT_JSON_CODEC(api::gpu_overview);
ALOFT_JSON_CODEC(api::plan);
ALOFT_JSON_CODEC(api::price_report);

} // namespace aloft
