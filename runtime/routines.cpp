// Gives each routine, in each element type, the name that compiled code calls it by.
#include "linear_algebra/routines.hpp"

namespace ferrule::runtime {

#define FERRULE_DEFINE(name, suffix, Type)                                                                  \
  extern "C" Index ferrule_routine_##name##_##suffix(void* const* arrays, Index m, Index n, Index option) { \
    name<Type>({arrays, m, n, option});                                                                     \
    return 0;                                                                                               \
  }
FERRULE_EACH_ROUTINE(FERRULE_DEFINE)

}  // namespace ferrule::runtime
