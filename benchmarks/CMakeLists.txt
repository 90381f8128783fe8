find_library(FERRULE_ONNX_RUNTIME_LIBRARY onnxruntime PATHS ${FERRULE_ONNX_RUNTIME}/lib NO_DEFAULT_PATH REQUIRED)

add_executable(ferrule_benchmark main.cpp onnx_runtime.cpp peak.cpp)
target_include_directories(ferrule_benchmark SYSTEM PRIVATE ${FERRULE_ONNX_RUNTIME}/include/onnxruntime/core/session)
target_link_libraries(ferrule_benchmark PRIVATE ferrule ferrule_settings ${FERRULE_ONNX_RUNTIME_LIBRARY})
# ONNX Runtime needs the newer C++ library that lies beside it, and finds it there at run time.
target_link_options(ferrule_benchmark PRIVATE -Wl,--allow-shlib-undefined)
