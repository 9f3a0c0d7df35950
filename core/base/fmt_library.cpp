// Debian has no static libfmt, which the agent needs. Compiling fmt's out-of-line part here, once,
// is cheaper than its header-only mode in every file.
#include <fmt/format-inl.h>

namespace fmt::detail {

template char decimal_point_impl<char>(locale_ref);
template thousands_sep_result<char> thousands_sep_impl<char>(locale_ref);
template void vformat_to<char>(buffer<char>&, string_view, format_args, locale_ref);

} // namespace fmt::detail
