# The Python package. In a build tree it is python/ferrule, with links to the sources.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/ferrule)
file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(ferrule_python NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
set_target_properties(ferrule_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
target_link_libraries(ferrule_python PRIVATE ferrule ferrule_settings)

if(SKBUILD)
  set_target_properties(ferrule_python ferrule_command PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS ferrule ferrule_grpc ferrule_python ferrule_command DESTINATION ferrule COMPONENT python)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION ferrule COMPONENT python)
else()
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/ferrule ferrule/*.py)
  file(MAKE_DIRECTORY ${package})
  foreach(module ${modules})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/ferrule/${module} ${package}/${module} SYMBOLIC)
  endforeach()
  # PyTorch finds its back end as it would in an installed wheel.
  file(WRITE ${package}.dist-info/METADATA "Metadata-Version: 2.1\nName: ferrule\nVersion: ${PROJECT_VERSION}\n")
  file(STRINGS ${PROJECT_SOURCE_DIR}/pyproject.toml entry REGEX "^entry-points")
  string(REGEX REPLACE "^entry-points.(.+) = { (.+) = \"(.+)\" }" "[\\1]\n\\2 = \\3\n" entry "${entry}")
  file(WRITE ${package}.dist-info/entry_points.txt "${entry}")
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/ferrule ${package}/ferrule SYMBOLIC)
endif()
