#include "link/introduction.hpp"

namespace aloft::link {

awaitable<result<void>> introduce(provider&, std::string, roster, std::string) {
  co_return result<void>{};
}

} // namespace aloft::link
