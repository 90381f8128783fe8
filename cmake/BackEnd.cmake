# LLVM and LLD 19 or newer, from the same installation.

if(NOT LLVM_DIR)
  find_program(FERRULE_LLVM_CONFIG NAMES llvm-config-19 llvm-config-20 llvm-config-21 llvm-config REQUIRED)
  execute_process(COMMAND ${FERRULE_LLVM_CONFIG} --cmakedir OUTPUT_VARIABLE LLVM_DIR OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(LLVM CONFIG REQUIRED)
if(LLVM_VERSION_MAJOR LESS 19)
  message(FATAL_ERROR "Ferrule needs LLVM 19 or newer, but found ${LLVM_PACKAGE_VERSION}; set LLVM_DIR")
endif()
find_package(LLD CONFIG REQUIRED HINTS ${LLVM_DIR}/../lld)

if(FERRULE_STATIC_LLVM)
  # LLD's own targets would bring in the shared LLVM, and its driver names every architecture.
  llvm_map_components_to_libnames(components ${LLVM_TARGETS_TO_BUILD} debuginfodwarf irreader linker lto option passes)
  set(FERRULE_LLVM_LIBRARIES $<TARGET_FILE:lldELF> $<TARGET_FILE:lldCommon> ${components})
  # Hidden, so that it cannot meet the LLVM of a framework in the same process.
  add_link_options(LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:--as-needed)
else()
  set(FERRULE_LLVM_LIBRARIES lldELF lldCommon LLVM)
endif()
