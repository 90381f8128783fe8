#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string_view>
#include <utility>

#include "ferrule/error.hpp"

namespace ferrule {

/// Reports a user's mistake.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Puts `place` in front of the message of an error that is on its way up, and keeps the error's type:
/// `catch (Error& error) { add_place(error, path); throw; }`.
void add_place(Error& error, std::string_view place);

[[noreturn]] void report_bug(std::string_view what, const char* file, int line);

}  // namespace ferrule

/// States what the compiler's own code guarantees. Always on: a wrong number is worse than a slow compile.
#define FERRULE_CHECK(condition) \
  ((condition) ? void() : ::ferrule::report_bug("expected " #condition, __FILE_NAME__, __LINE__))
#define FERRULE_BUG(...) ::ferrule::report_bug(::fmt::format(__VA_ARGS__), __FILE_NAME__, __LINE__)
