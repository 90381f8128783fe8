# For find_package(Ferrule). It gives
#   Ferrule::command  the ferrule command
#   Ferrule::loader   the header-only ferrule/model.hpp
#   Ferrule::ferrule  libferrule, for ferrule/compiler.hpp
# and ferrule_add_model.

include("${CMAKE_CURRENT_LIST_DIR}/FerruleTargets.cmake")

# ferrule_add_model(<target> <model file> [SHARED] [FORTRAN] [DEPENDS <file>...] [OPTIONS <argument>...])
#
# Compiles the model into a package called <target>, and again whenever it, a file of DEPENDS or Ferrule changes.
# Linking <target> gives the headers and the static library; with SHARED, the shared one; with FORTRAN, the module
# too. OPTIONS go to `ferrule compile`.
function(ferrule_add_model target model)
  cmake_parse_arguments(PARSE_ARGV 2 given "SHARED;FORTRAN" "" "DEPENDS;OPTIONS")
  if(given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "ferrule_add_model: put OPTIONS before '${given_UNPARSED_ARGUMENTS}'")
  endif()
  get_filename_component(model "${model}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/ferrule/${target}")
  set(library "${folder}/lib${target}.a")
  if(given_SHARED)
    set(library "${folder}/lib${target}.so")
  endif()
  set(files "${library}" "${folder}/${target}.h" "${folder}/${target}.hpp" "${folder}/${target}.f90")
  add_custom_command(
    OUTPUT ${files}
    COMMAND Ferrule::command compile "${model}" -o "${folder}" --name "${target}" ${given_OPTIONS}
    DEPENDS "${model}" ${given_DEPENDS} Ferrule::command Ferrule::ferrule
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling the model ${target}"
    VERBATIM)
  add_custom_target(${target}_package DEPENDS ${files})
  if(given_FORTRAN)
    add_library(${target} STATIC "${folder}/${target}.f90")
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${target}_fortran POSITION_INDEPENDENT_CODE ON
                          Fortran_MODULE_DIRECTORY "${folder}_modules")
    target_include_directories(${target} INTERFACE "${folder}_modules")
  else()
    add_library(${target} INTERFACE)
  endif()
  add_dependencies(${target} ${target}_package)
  target_include_directories(${target} INTERFACE "${folder}")
  target_link_libraries(${target} INTERFACE "${library}")
endfunction()
