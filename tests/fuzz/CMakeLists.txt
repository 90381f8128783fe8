# The targets, which the unit tests replay their finds with, and the fuzzer, if the sanitizers include it.

set(runtime ${PROJECT_SOURCE_DIR}/runtime)
set(c_sources runtime_arrays.c ${runtime}/blocks.c ${runtime}/refusals.c ${runtime}/read_arrays.c ${runtime}/write_arrays.c)
set_source_files_properties(${c_sources} PROPERTIES COMPILE_OPTIONS -ffreestanding)
add_library(ferrule_fuzz_targets OBJECT containers.cpp requests.cpp targets.cpp ${c_sources})
target_include_directories(ferrule_fuzz_targets PUBLIC .. PRIVATE ${runtime})
target_link_libraries(ferrule_fuzz_targets PUBLIC ferrule_serve_settings)

if(FERRULE_SANITIZERS MATCHES fuzzer)
  # From an archive the linker takes only what the targets reach, which leaves out LLVM.
  add_library(ferrule_core_archive STATIC $<TARGET_OBJECTS:ferrule_core> $<TARGET_OBJECTS:ferrule_serve>)
  add_executable(ferrule_fuzz fuzzer.cpp mutations.cpp)
  # What the mutations cover is of no interest.
  target_compile_options(ferrule_fuzz PRIVATE -fno-sanitize=fuzzer-no-link)
  target_link_libraries(ferrule_fuzz PRIVATE ferrule_fuzz_targets ferrule_core_archive ferrule_routines_4
                        ferrule_routines_8 ${FERRULE_LIBZIP})
  target_link_options(ferrule_fuzz PRIVATE -fsanitize=fuzzer)
endif()
