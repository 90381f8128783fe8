#include "package/source_text.hpp"

#include "package/system_names.hpp"
#include "support/error.hpp"
#include "support/names.hpp"

namespace ferrule::package {
namespace {

/// The keywords of C and C++, macros of the C library that are not all capitals, and the types of the
/// headers.
constexpr std::string_view kReservedWords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t "
    "class"
    " co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue"
    " contract_assert decltype default delete do double dynamic_cast else enum explicit export extern false "
    "float"
    " for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq"
    " private protected public register reinterpret_cast requires restrict return short signed sizeof static"
    " static_assert static_cast struct switch template this thread_local throw true try typedef typeid "
    "typename"
    " typeof typeof_unqual union unsigned using virtual void volatile wchar_t while xor xor_eq"
    " assert complex errno i386 imaginary linux math_errhandling noreturn stderr stdin stdout unix"
    " int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t size_t ";
constexpr std::string_view kHeaderWords = " context Limits Model Span ";
constexpr std::string_view kCapitalMacros = " EOF I INFINITY NAN NULL FILE DOMAIN DEBUG NDEBUG ";

/// As NAME, these would clash with a global function, or hide a system header or library of that name.
constexpr std::string_view kSystemNames =
    " main std posix detail c m dl rt gcc gcc_s pthread util z omp gomp mpi blas lapack"
    " alloca ctype dlfcn endian fcntl features fenv inttypes limits locale malloc math memory sched signal "
    "stdarg"
    " stdbool stddef stdint stdio stdlib string strings threads time unistd wchar wctype"
    " abort abs access acos acosh alarm asin asinh atan atan2 atanh bind cbrt ceil clock clone close connect "
    "cos"
    " cosh div drem dup erf erfc error exit exp exp2 exp10 expm1 fabs finite floor fma fmax fmin fmod fork "
    "free"
    " gamma hypot index j0 j1 jn kill lgamma link log log10 log1p log2 logb nan nice open pause pipe poll pow"
    " printf raise rand random read remainder remove rename rint round select send sin sincos sinh sleep "
    "socket"
    " sqrt stat sync system tan tanh tgamma times tm trunc truncate wait write y0 y1 yn ";

bool is_reserved(std::string_view name) {
  return has_word(kReservedWords, name) || has_word(kHeaderWords, name);
}

bool is_all_capitals(std::string_view name) {
  return std::ranges::none_of(name, [](char c) { return c >= 'a' && c <= 'z'; });
}

std::string to_parameter_name(std::string_view text, std::string_view fallback) {
  const std::string name = to_safe_identifier(text, fallback);
  return is_common_macro(name) ? fmt::format("{}_{}", fallback, name) : name;
}

}  // namespace

std::string to_package_name(std::string_view text) {
  std::string name = to_identifier(text, "model");
  if (name == "ferrule" || name.starts_with("ferrule_") || name.starts_with("FERRULE_"))
    return "model_" + name;
  const bool taken = is_reserved(name) || has_word(kSystemNames, name) || has_word(kCapitalMacros, name);
  return taken ? name + "_model" : name;
}

void check_package_name(std::string_view name) {
  if (const std::string usable = to_package_name(name); usable != name) {
    fail("'{}' cannot name a package, since it must be an identifier that C and C++ do not use; try '{}'",
         name, usable);
  }
}

void check_signature_name(std::string_view name) {
  constexpr std::string_view kOwnNames =
      " library resident limits weights state set_executor set_weights output_sizes ";
  if (to_identifier(name, "f") != name || has_word(kOwnNames, name) || name.starts_with("weights_") ||
      name.starts_with("state_") || name.ends_with("_workspace_bytes")) {
    fail(
        "'{}' cannot name a signature; choose an identifier that a package does not itself use, such as "
        "'predict'",
        name);
  }
}

void check_symbols(const std::string& name, const std::vector<std::string>& functions, bool has_device) {
  constexpr std::string_view kDeviceNames =
      " device device_open device_close device_allocate device_release device_upload device_download"
      " device_wait device_read_state device_write_state ";
  for (const std::string& function : functions) {
    const std::string symbol = fmt::format("{}_{}", name, function);
    if (has_device && has_word(kDeviceNames, function)) {
      fail(
          "'{}' cannot name a signature with --device, as the package itself has '{}'; choose another name "
          "for it",
          function, symbol);
    }
    const auto has_as_macro = [&](const std::string& other) {
      return function == other + "_WORKSPACE_BYTES";
    };
    if (is_reserved(symbol) || is_system_global(symbol, true) || is_system_function_macro(symbol) ||
        (symbol.starts_with("FERRULE_") && is_all_capitals(symbol)) ||
        std::ranges::any_of(functions, has_as_macro)) {
      fail(
          "the function '{}' would have the symbol '{}', which is taken in C; choose another --name, or "
          "another name for the signature",
          function, symbol);
    }
  }
}

void check_weight_names(const std::vector<std::string>& names) {
  std::set<std::string> seen{"__metadata__"};
  for (const std::string& name : names) {
    if (seen.insert(name.substr(0, name.find('\0'))).second) continue;
    fail(
        "a file of weights cannot tell '{}' from its other entries; rename that weight in the model, or "
        "embed the weights",
        printable(name));
  }
}

std::string cpp_namespace(const std::string& name, bool has_residents) {
  return is_system_global(name, has_residents) ? name + "_model" : name;
}

std::string to_safe_identifier(std::string_view text, std::string_view fallback) {
  std::string name = to_identifier(text, fallback);
  if (is_all_capitals(name)) name = to_lower(name);  // Any of those may be a macro.
  const bool is_ours = name.starts_with("ferrule_") || name.starts_with("FERRULE_PACKAGE_") ||
                       name.ends_with("_WORKSPACE_BYTES");
  return is_ours || is_reserved(name) || is_system_macro(name) ? fmt::format("{}_{}", fallback, name) : name;
}

std::string to_method_name(std::string_view text, std::string_view fallback) {
  const std::string name = to_safe_identifier(text, fallback);
  return is_system_function_macro(name) ? fmt::format("{}_{}", fallback, name) : name;
}

std::string to_member_name(const std::string& identifier) {
  const bool is_ours =
      identifier == "Array" || identifier.starts_with("FERRULE_") || identifier.ends_with("_WORKSPACE_BYTES");
  const bool is_macro = has_word(kCapitalMacros, identifier) || is_system_macro(identifier) ||
                        is_system_function_macro(identifier) || is_common_macro(identifier) ||
                        (is_all_capitals(identifier) && is_system_global(identifier, true));
  return is_ours || is_macro || has_word(kReservedWords, identifier) ? identifier + "_" : identifier;
}

std::string with_commas(const std::vector<std::string>& items) {
  return fmt::to_string(fmt::join(items, ", "));
}

ParameterNames::ParameterNames(const ir::Signature& signature) {
  UniqueNames names;
  for (const ir::Size& size : signature.sizes)
    sizes.push_back(names.claim(to_parameter_name(size.name(), "size")));
  for (const ir::Port& port : signature.inputs)
    arrays.push_back(names.claim(to_parameter_name(port.name, "input")));
  for (const ir::Port& port : signature.outputs)
    arrays.push_back(names.claim(to_parameter_name(port.name, "output")));
}

}  // namespace ferrule::package
