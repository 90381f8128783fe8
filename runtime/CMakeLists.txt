# Builds the runtime to one bitcode file for each architecture, for the back end to embed.

find_program(FERRULE_CLANG clang HINTS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)
find_program(FERRULE_LLVM_LINK llvm-link HINTS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)

# Appends the bitcode of one build of a file of routines to `parts`. The further arguments are for Clang.
function(ferrule_add_routines source name)
  set(part ${CMAKE_CURRENT_BINARY_DIR}/${name}.bc)
  add_custom_command(
    OUTPUT ${part}
    COMMAND ${FERRULE_CLANG} ${ARGN} -std=c99 -O2 -ffreestanding -nostdlibinc -fno-stack-protector -fno-math-errno
            -ffp-contract=on -fno-vectorize -fno-slp-vectorize -fno-unroll-loops -Wall -Wextra -Werror -Wno-psabi
            -MD -MF ${part}.d -emit-llvm -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${part}
    DEPENDS ${source}
    DEPFILE ${part}.d
    VERBATIM)
  set(parts ${parts} ${part} PARENT_SCOPE)
endfunction()

include(VectorRoutines.cmake)

file(GLOB sources CONFIGURE_DEPENDS *.c device/*.c)
file(GLOB headers CONFIGURE_DEPENDS *.h device/*.h ${PROJECT_SOURCE_DIR}/include/ferrule/*.h)
set(selection order.c suppress.c true_positions.c)
set(modules)

# Appends the bitcode of linear_algebra/, for each type of element, to `parts`. The further arguments name the
# machine to Clang.
function(ferrule_add_linear_algebra architecture)
  foreach(real 4 8)
    foreach(complex 0 1)
      ferrule_add_routines(linear_algebra/routines.c linear_algebra.${real}.${complex}.${architecture} ${ARGN}
                           -DFERRULE_REAL_BYTES=${real} -DFERRULE_COMPLEX=${complex})
    endforeach()
  endforeach()
  set(parts ${parts} PARENT_SCOPE)
endfunction()

foreach(architecture x86_64 aarch64 thumbv7em)
  set(parts)
  set(machine --target=${architecture}-unknown-linux-gnu -fPIC)
  set(chosen ${sources})
  if(architecture STREQUAL thumbv7em)
    set(machine --target=thumbv7em-none-eabihf -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -fno-unwind-tables)
    list(FILTER chosen INCLUDE REGEX "/(casadi|copy|cpu|entry|messages|slow_paths|spares)\\.[a-z]+$")
    list(TRANSFORM selection PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE paths)
    list(APPEND chosen ${paths})
  endif()
  foreach(source ${chosen})
    cmake_path(GET source FILENAME name)
    set(part ${CMAKE_CURRENT_BINARY_DIR}/${name}.${architecture}.bc)
    if(name STREQUAL entry.c)
      # It is optimised after inlining, when its counts are known.
      set(flags -O2 -Xclang -disable-llvm-passes)
    elseif(name IN_LIST selection)
      set(flags -O2 -std=c99 -fno-vectorize -fno-slp-vectorize -fno-unroll-loops -Wno-psabi)
    else()
      set(flags -Os)
    endif()
    add_custom_command(
      OUTPUT ${part}
      COMMAND ${FERRULE_CLANG} ${machine} -ffreestanding -nostdlibinc
              -fno-stack-protector -mno-outline-atomics -Wno-option-ignored -ffp-contract=off -Wall -Wextra -Werror -I${PROJECT_SOURCE_DIR}/include ${flags}
              -emit-llvm -c ${source} -o ${part}
      DEPENDS ${source} ${headers}
      VERBATIM)
    list(APPEND parts ${part})
  endforeach()
  ferrule_add_linear_algebra(${architecture} ${machine})
  ferrule_add_vector_routines(${architecture} ${machine})
  set(module ${CMAKE_CURRENT_BINARY_DIR}/${architecture}.bc)
  add_custom_command(OUTPUT ${module} COMMAND ${FERRULE_LLVM_LINK} ${parts} -o ${module} DEPENDS ${parts} VERBATIM)
  list(APPEND modules ${module})
endforeach()

# CUDA's kernels call nothing else.
add_custom_command(
  OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/nvptx64.bc
  COMMAND ${FERRULE_CLANG} --target=nvptx64-nvidia-cuda -march=sm_75 -ffreestanding -nostdlibinc -ffp-contract=off -Os -Wall -Wextra
          -Werror -Wno-unknown-cuda-version -emit-llvm -c ${CMAKE_CURRENT_SOURCE_DIR}/slow_paths.c -o ${CMAKE_CURRENT_BINARY_DIR}/nvptx64.bc
  DEPENDS slow_paths.c portable.h
  VERBATIM)

# The interpreter runs the same linear algebra.
foreach(real 4 8)
  foreach(complex 0 1)
    set(library ferrule_linear_algebra_${real}_${complex})
    add_library(${library} STATIC linear_algebra/routines.c)
    target_compile_definitions(${library} PRIVATE FERRULE_REAL_BYTES=${real} FERRULE_COMPLEX=${complex})
    target_compile_options(${library} PRIVATE -O2 -ffp-contract=off -fvisibility=hidden -Wno-psabi)
    target_link_libraries(ferrule_core PRIVATE ${library})
  endforeach()
endforeach()

# A profile reads the same clock on both sides. The interpreter selects without vectors, so tests run both forms.
add_library(ferrule_runtime OBJECT clock.c ${selection})
set_source_files_properties(${selection} PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=off;-DFERRULE_ONE_LANE")
ferrule_embed(ferrule_runtime runtime_x86_64 ${CMAKE_CURRENT_BINARY_DIR}/x86_64.bc)
ferrule_embed(ferrule_runtime runtime_aarch64 ${CMAKE_CURRENT_BINARY_DIR}/aarch64.bc)
ferrule_embed(ferrule_runtime runtime_thumbv7em ${CMAKE_CURRENT_BINARY_DIR}/thumbv7em.bc)
ferrule_embed(ferrule_runtime runtime_nvptx64 ${CMAKE_CURRENT_BINARY_DIR}/nvptx64.bc)
