find_package(CLI11 REQUIRED)

file(GLOB command_sources CONFIGURE_DEPENDS *.cpp)
add_executable(ferrule_command ${command_sources})
set_target_properties(ferrule_command PROPERTIES OUTPUT_NAME ferrule)
target_link_libraries(ferrule_command PRIVATE ferrule ferrule_serve CLI11::CLI11)
add_dependencies(ferrule_command ferrule_grpc)
# Optimising the parsing of arguments would take longer than all of its runs.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)

# The same under ThreadSanitizer, for the server's tests. The server's threads share nothing inside libferrule.
if(FERRULE_BUILD_TESTS AND NOT FERRULE_SANITIZERS)
  get_target_property(serve_sources ferrule_serve SOURCES)
  add_executable(ferrule_tsan ${command_sources} ${serve_sources})
  target_link_libraries(ferrule_tsan PRIVATE ferrule ferrule_serve_settings CLI11::CLI11)
  ferrule_add_grpc_module(ferrule_grpc_tsan ferrule_tsan)
  add_dependencies(ferrule_tsan ferrule_grpc_tsan)
  foreach(target ferrule_tsan ferrule_grpc_tsan)
    target_compile_options(${target} PRIVATE -O0 -fsanitize=thread)
    set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endforeach()
  target_link_options(ferrule_tsan PRIVATE -fsanitize=thread)
  target_precompile_headers(ferrule_tsan PRIVATE ${FERRULE_COMMON_HEADERS})
endif()
