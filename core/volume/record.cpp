#include "core/volume/record.hpp"

#include "core/json/codec.hpp"

namespace aloft {

ALOFT_JSON_CODEC(volume_record);

std::string_view to_string(volume_access access) {
  switch (access) {
    case volume_access::read_write_once_pod:
      return "ReadWriteOncePod";
    case volume_access::read_write_many:
      return "ReadWriteMany";
    case volume_access::read_only_many:
      return "ReadOnlyMany";
    case volume_access::read_write_once:
      break;
  }
  return "ReadWriteOnce";
}

} // namespace aloft
