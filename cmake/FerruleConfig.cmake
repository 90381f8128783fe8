# For find_package(Ferrule). It gives
#   Ferrule::command  the ferrule command
#   Ferrule::loader   the header-only ferrule/model.hpp
#   Ferrule::ferrule  libferrule, for ferrule/compiler.hpp
# and ferrule_add_model.

include("${CMAKE_CURRENT_LIST_DIR}/FerruleTargets.cmake")

# ferrule_add_model(<target> <model file> [SHARED] [FORTRAN] [DEVICE cpu|cuda|opencl] [DEPENDS <file>...]
#                   [OPTIONS <argument>...])
#
# Compiles the model into a package called <target>, and again whenever it, a file of DEPENDS or Ferrule changes.
# Linking <target> gives the headers and the static library; with SHARED, the shared one; with FORTRAN, the modules
# too. DEVICE and OPTIONS go to `ferrule compile`. With `--emit c` among them, or with the folder of a source
# package as the model, the project's own C compiler builds the library.
function(ferrule_add_model target model)
  cmake_parse_arguments(PARSE_ARGV 2 given "SHARED;FORTRAN" "DEVICE" "DEPENDS;OPTIONS")
  if(given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "ferrule_add_model: put OPTIONS before '${given_UNPARSED_ARGUMENTS}'")
  endif()
  if(given_DEVICE)
    list(APPEND given_OPTIONS --device ${given_DEVICE})
  endif()
  get_filename_component(model "${model}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/ferrule/${target}")
  set(name ${target})
  if(IS_DIRECTORY "${model}" AND EXISTS "${model}/manifest.json")
    if(given_OPTIONS)
      message(FATAL_ERROR "ferrule_add_model: ${model} is already compiled; leave out DEVICE and OPTIONS")
    endif()
    set(package "${model}")
  elseif(";${given_OPTIONS};" MATCHES ";--emit[;=]c;")
    _ferrule_emit_source(${target} "${model}" "${folder}")
    set(package "${folder}")
  else()
    set(package "")
  endif()

  if(package)
    if(NOT CMAKE_C_COMPILER_LOADED)
      # The variables that describe a language would end with this function.
      get_cmake_property(earlier VARIABLES)
      enable_language(C)
      get_cmake_property(added VARIABLES)
      list(REMOVE_ITEM added earlier ${earlier})
      foreach(variable IN LISTS added)
        set(${variable} "${${variable}}" PARENT_SCOPE)
      endforeach()
    endif()
    file(GLOB config RELATIVE "${package}" "${package}/*Config.cmake")
    string(REGEX REPLACE "Config.cmake$" "" name "${config}")
    include("${package}/${config}")
    set(library ${name}::static)
    if(given_SHARED)
      set(library ${name}::${name})
    endif()
    add_custom_target(${target}_package)
    file(GLOB structures "${package}/${name}_structs.f90")  # An older package has none.
  else()
    set(package "${folder}")
    set(library "${folder}/lib${target}.a")
    if(given_SHARED)
      set(library "${folder}/lib${target}.so")
    endif()
    set(structures "${folder}/${target}_structs.f90")
    set(files "${library}")
    foreach(ending .h .hpp .f90 _structs.h _structs.hpp _structs.f90)
      list(APPEND files "${folder}/${target}${ending}")
    endforeach()
    add_custom_command(
      OUTPUT ${files}
      COMMAND Ferrule::command compile "${model}" -o "${folder}" --name "${target}" ${given_OPTIONS}
      DEPENDS "${model}" ${given_DEPENDS} Ferrule::command Ferrule::ferrule
      WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
      COMMENT "Compiling the model ${target}"
      VERBATIM)
    add_custom_target(${target}_package DEPENDS ${files})
  endif()

  if(given_FORTRAN)
    add_library(${target} STATIC "${package}/${name}.f90" ${structures})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${target}_fortran POSITION_INDEPENDENT_CODE ON
                          Fortran_MODULE_DIRECTORY "${folder}_modules")
    target_include_directories(${target} INTERFACE "${folder}_modules")
  else()
    add_library(${target} INTERFACE)
  endif()
  add_dependencies(${target} ${target}_package)
  target_include_directories(${target} INTERFACE "${package}")
  target_link_libraries(${target} INTERFACE "${library}")
  if(";${given_OPTIONS};" MATCHES ";--device[;=](cuda|opencl);")
    target_link_libraries(${target} INTERFACE dl pthread)  # Before 2.34, glibc has these apart.
  endif()
endfunction()

# The model decides which files a source package has, so it is compiled while the project is configured.
function(_ferrule_emit_source target model folder)
  get_target_property(command Ferrule::command LOCATION)
  get_target_property(compiler Ferrule::ferrule LOCATION)
  set(wanted "${model};${given_OPTIONS}")
  foreach(file IN LISTS given_DEPENDS ITEMS "${model}" "${compiler}")
    get_filename_component(file "${file}" ABSOLUTE)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
    file(TIMESTAMP "${file}" time "%s.%f")
    list(APPEND wanted "${time}")
  endforeach()
  if(wanted STREQUAL "${_ferrule_${target}_source}" AND EXISTS "${folder}/manifest.json")
    return()
  endif()
  message(STATUS "Compiling the model ${target}")
  execute_process(
    COMMAND "${command}" compile "${model}" -o "${folder}" --name "${target}" ${given_OPTIONS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "ferrule_add_model: ${model} could not be compiled")
  endif()
  set(_ferrule_${target}_source "${wanted}" CACHE INTERNAL "What the source of ${target} was made from")
endfunction()
