#include "package/system_names.hpp"

#include <algorithm>
#include <array>

#include "support/error.hpp"
#include "support/names.hpp"

namespace ferrule::embedded {
std::string_view system_names();
}

namespace ferrule::package {
namespace {

bool is_in_section(std::string_view title, std::string_view name) {
  const std::string_view text = embedded::system_names();
  const size_t start = text.find(']', text.find(fmt::format("\n[{}]\n", title))) + 1;
  return has_word(text.substr(start, text.find('[', start) - start), name);
}

}  // namespace

bool is_system_macro(std::string_view name) { return is_in_section("macros", name); }

bool is_system_function_macro(std::string_view name) { return is_in_section("function macros", name); }

bool is_system_global(std::string_view name, bool has_residents) {
  return is_system_macro(name) || is_in_section("globals", name) ||
         (has_residents && is_in_section("globals with weights or state", name));
}

bool is_common_macro(std::string_view name) {
  constexpr std::string_view kMembers =
      "AF_DECnet PF_DECnet d_fileno h_addr h_errno s6_addr s6_addr16 s6_addr32 sa_handler sa_sigaction "
      "si_addr si_addr_lsb si_arch si_band si_call_addr si_fd si_int si_lower si_overrun si_pid si_pkey "
      "si_ptr "
      "si_status si_stime si_syscall si_timerid si_uid si_upper si_utime si_value sigev_notify_attributes "
      "sigev_notify_function st_atime st_ctime st_mtime";
  constexpr std::array<std::string_view, 11> kFamilies{"PRId", "PRIi", "PRIo", "PRIu", "PRIx", "SCNd",
                                                       "SCNi", "SCNo", "SCNu", "SCNx", "SYS_"};
  return has_word(kMembers, name) ||
         std::ranges::any_of(kFamilies, [&](std::string_view start) { return name.starts_with(start); });
}

}  // namespace ferrule::package
