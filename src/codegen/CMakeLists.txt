# The only code that includes LLVM.

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ferrule_codegen OBJECT ${sources})
target_include_directories(ferrule_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${LLD_INCLUDE_DIRS})
target_link_libraries(ferrule_codegen PUBLIC ferrule_settings ${FERRULE_LLVM_LIBRARIES})
target_precompile_headers(ferrule_codegen PRIVATE ${FERRULE_COMMON_HEADERS} <llvm/IR/IRBuilder.h> <llvm/IR/Module.h>)
