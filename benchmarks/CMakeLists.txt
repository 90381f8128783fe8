add_executable(ferrule_benchmark main.cpp onnx_runtime.cpp peak.cpp)
target_include_directories(ferrule_benchmark SYSTEM PRIVATE ${FERRULE_ONNX_RUNTIME}/include/onnxruntime/core/session)
target_link_libraries(ferrule_benchmark PRIVATE ferrule ferrule_settings ${CMAKE_DL_LIBS})
