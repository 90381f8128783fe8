# First: ferrule compile model.onnx -o eos. Then configure with -DCMAKE_PREFIX_PATH=eos.
cmake_minimum_required(VERSION 3.16)
project(EquationOfState LANGUAGES CXX)

find_package(eos REQUIRED)

add_executable(eos_demo main.cpp)
target_compile_features(eos_demo PRIVATE cxx_std_20)
target_link_libraries(eos_demo PRIVATE eos::eos)
