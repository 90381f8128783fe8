# The only code that includes LLVM.

file(GLOB sources CONFIGURE_DEPENDS llvm/*.cpp object/*.cpp)
add_library(ferrule_backend OBJECT ${sources})
target_include_directories(ferrule_backend SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${LLD_INCLUDE_DIRS})
target_link_libraries(ferrule_backend PUBLIC ferrule_settings ${FERRULE_LLVM_LIBRARIES})
target_precompile_headers(ferrule_backend PRIVATE ${FERRULE_COMMON_HEADERS} <llvm/IR/IRBuilder.h> <llvm/IR/Module.h>)
