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
        ferrule_add_routines(${source} ${name}.${real}.${width}.${architecture} ${ARGN}
                             -DFERRULE_REAL_BYTES=${real} -DFERRULE_VECTOR_BYTES=${width})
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
