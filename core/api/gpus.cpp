#include "core/api/gpus.hpp"

#include "core/json/codec.hpp"

namespace aloft {

ALOFT_JSON_CODEC(api::gpu_report);

} // namespace aloft
