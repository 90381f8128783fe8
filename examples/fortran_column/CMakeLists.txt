# Configure with -DCMAKE_PREFIX_PATH=<where Ferrule is installed>, then run `mpirun -n 2 ./column`.
cmake_minimum_required(VERSION 3.22)
project(FortranColumn LANGUAGES Fortran)

find_package(Ferrule REQUIRED)
find_package(MPI REQUIRED)

ferrule_add_model(eos ../equation_of_state/model.onnx FORTRAN
                  OPTIONS --derive batch_jacobian --precision f64 --reproducible)
add_executable(column column.f90)
target_link_libraries(column PRIVATE eos MPI::MPI_Fortran)
