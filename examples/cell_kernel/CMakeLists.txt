# Configure with -DCMAKE_PREFIX_PATH naming an installed Ferrule.
cmake_minimum_required(VERSION 3.24)
project(CellKernel LANGUAGES C)

find_package(Ferrule REQUIRED)
find_package(OpenMP REQUIRED)

# One value for the size makes it a function of one cell.
ferrule_add_model(transport ../heat_transport/model.jaxexport
                  OPTIONS --emit c --dim faces=1 --derive jacobian --precision f64)

add_executable(cells_openmp cells_openmp.c)
target_link_libraries(cells_openmp PRIVATE transport OpenMP::OpenMP_C m)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  add_executable(cells_cuda cells_cuda.cu)
  target_link_libraries(cells_cuda PRIVATE transport)
endif()
