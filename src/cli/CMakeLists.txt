find_package(CLI11 REQUIRED)

file(GLOB command_sources CONFIGURE_DEPENDS *.cpp)
add_executable(ferrule_command ${command_sources})
set_target_properties(ferrule_command PROPERTIES OUTPUT_NAME ferrule)
target_link_libraries(ferrule_command PRIVATE ferrule_serve CLI11::CLI11)
# Optimising the parsing of arguments would take longer than all of its runs.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
