# The routines that are built once for each real type and each width of vector; see vectors.h.

set(vector_sources fourier/fourier.c dense/dense.c)
set(vector_widths_x86_64 16 32 64)
set(vector_widths_aarch64 16)
set(vector_widths_thumbv7em 0)

# Appends their bitcode for one architecture to `parts`. The further arguments name that machine to Clang.
function(ferrule_add_vector_routines architecture)
  foreach(source ${vector_sources})
    cmake_path(GET source STEM name)
    foreach(real 4 8)
      foreach(width ${vector_widths_${architecture}})
        set(part ${CMAKE_CURRENT_BINARY_DIR}/${name}.${real}.${width}.${architecture}.bc)
        add_custom_command(
          OUTPUT ${part}
          COMMAND ${FERRULE_CLANG} ${ARGN} -std=c99 -O2 -ffreestanding -nostdlibinc -fno-stack-protector
                  -fno-math-errno -ffp-contract=on -fno-vectorize -fno-slp-vectorize -fno-unroll-loops
                  -Wall -Wextra -Werror -Wno-psabi -DFERRULE_REAL_BYTES=${real} -DFERRULE_VECTOR_BYTES=${width}
                  -MD -MF ${part}.d -emit-llvm -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${part}
          DEPENDS ${source}
          DEPFILE ${part}.d
          VERBATIM)
        list(APPEND parts ${part})
      endforeach()
    endforeach()
  endforeach()
  set(parts ${parts} PARENT_SCOPE)
endfunction()

# The interpreter runs them with one lane, so the tests run both forms.
foreach(real 4 8)
  add_library(ferrule_routines_${real} STATIC ${vector_sources})
  target_compile_definitions(ferrule_routines_${real} PRIVATE FERRULE_REAL_BYTES=${real} FERRULE_VECTOR_BYTES=0)
  target_compile_options(ferrule_routines_${real} PRIVATE -O2 -ffp-contract=off -fvisibility=hidden)
  target_link_libraries(ferrule_core PRIVATE ferrule_routines_${real})
endforeach()
