# The server is part of the command, not of libferrule.

find_package(Boost 1.74 CONFIG REQUIRED)
find_path(FERRULE_RAPIDJSON rapidjson/reader.h REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(FERRULE_GRPC_HEADERS grpc/grpc.h REQUIRED)
find_library(FERRULE_GRPC grpc REQUIRED)
find_library(FERRULE_GPR gpr REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

add_library(ferrule_serve_settings INTERFACE)
target_include_directories(ferrule_serve_settings SYSTEM INTERFACE ${FERRULE_RAPIDJSON})
target_link_libraries(ferrule_serve_settings INTERFACE ferrule_settings Boost::headers ${CMAKE_DL_LIBS}
                      nlohmann_json::nlohmann_json Threads::Threads ZLIB::ZLIB)

# The command opens this beside libferrule, and only to serve gRPC.
add_library(ferrule_grpc MODULE grpc/transport.cpp)
target_include_directories(ferrule_grpc SYSTEM PRIVATE ${FERRULE_GRPC_HEADERS})
target_link_libraries(ferrule_grpc PRIVATE ferrule_settings ${FERRULE_GRPC} ${FERRULE_GPR})
set_target_properties(ferrule_grpc PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_compile_definitions(ferrule_serve_settings INTERFACE FERRULE_GRPC_MODULE="$<TARGET_FILE_NAME:ferrule_grpc>")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/grpc/transport.cpp$")
add_library(ferrule_serve OBJECT ${sources})
target_link_libraries(ferrule_serve PUBLIC ferrule_serve_settings)
target_precompile_headers(ferrule_serve PRIVATE ${FERRULE_COMMON_HEADERS})
