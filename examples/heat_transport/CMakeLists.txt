# First: ferrule compile model.jaxexport -o transport --derive batch_jacobian --precision f64.
# Then configure with -DCMAKE_PREFIX_PATH=transport.
cmake_minimum_required(VERSION 3.16)
project(HeatTransport LANGUAGES CXX)

find_package(transport REQUIRED)

add_executable(heat_transport main.cpp)
target_compile_features(heat_transport PRIVATE cxx_std_20)
target_link_libraries(heat_transport PRIVATE transport::transport)
