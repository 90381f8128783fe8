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
