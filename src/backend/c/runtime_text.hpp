// The files of runtime/, as text for a source package.
#pragma once

#include <set>
#include <string>

#include "backend/c/spelling.hpp"

namespace ferrule::backend::c {

/// Joins files of runtime/ into the text of one, each once.
class RuntimeText {
 public:
  /// With the files that it includes in their places. `path` is relative to runtime/.
  std::string file(const std::string& path);
  /// The files that define these functions, which are not routines, and all that those call.
  std::string functions(const std::set<std::string>& symbols);

 private:
  std::set<std::string> included_;
};

FunctionType runtime_type(const std::string& symbol);

/// Each family of routines is a translation unit, since it is built for one type.
struct RoutineFamily {
  std::string name;  ///< "dense_f32"
  std::string path;
  std::string definitions;  ///< Of the macros that choose its form.
  bool may_fuse = false;    ///< Its products and sums.
};
RoutineFamily family_of(const std::string& symbol);

}  // namespace ferrule::backend::c
