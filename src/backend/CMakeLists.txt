# The only code that includes LLVM.

file(GLOB sources CONFIGURE_DEPENDS llvm/*.cpp object/*.cpp)
add_library(ferrule_backend OBJECT ${sources})
target_include_directories(ferrule_backend SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${LLD_INCLUDE_DIRS})
target_link_libraries(ferrule_backend PUBLIC ferrule_settings ${FERRULE_LLVM_LIBRARIES})
target_precompile_headers(ferrule_backend PRIVATE ${FERRULE_COMMON_HEADERS} <llvm/IR/IRBuilder.h> <llvm/IR/Module.h>)

# A source package carries the text of what it needs of the runtime.
set(runtime ${PROJECT_SOURCE_DIR}/runtime)
set(joined ${CMAKE_CURRENT_BINARY_DIR}/runtime.txt)
file(GLOB_RECURSE runtime_files CONFIGURE_DEPENDS ${runtime}/*.c ${runtime}/*.h)
add_custom_command(
  OUTPUT ${joined}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${runtime} -DOUTPUT=${joined} -P ${PROJECT_SOURCE_DIR}/cmake/JoinRuntime.cmake
  DEPENDS ${runtime_files} ${PROJECT_SOURCE_DIR}/cmake/JoinRuntime.cmake
  VERBATIM)
add_library(ferrule_runtime_text OBJECT)
ferrule_embed(ferrule_runtime_text runtime_files ${joined})
