# The command, libferrule, the public headers and the CMake package.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(ferrule_loader INTERFACE)
target_link_libraries(ferrule_loader INTERFACE ${CMAKE_DL_LIBS})
target_compile_features(ferrule_loader INTERFACE cxx_std_17)
set_target_properties(ferrule_loader PROPERTIES EXPORT_NAME loader)
file(RELATIVE_PATH libraries_from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(ferrule_command PROPERTIES EXPORT_NAME command INSTALL_RPATH "$ORIGIN/${libraries_from_command}")

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Ferrule)
write_basic_package_version_file(FerruleConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS ferrule_command ferrule ferrule_loader EXPORT FerruleTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS ferrule_grpc LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/ferrule TYPE INCLUDE)
install(EXPORT FerruleTargets NAMESPACE Ferrule:: DESTINATION ${package_folder})
install(FILES cmake/FerruleConfig.cmake ${PROJECT_BINARY_DIR}/FerruleConfigVersion.cmake DESTINATION ${package_folder})
