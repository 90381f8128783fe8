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

# gRPC's library is linked to a module, which lies beside libferrule and is opened only to serve gRPC.
function(ferrule_add_grpc_module name server)
  add_library(${name} MODULE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/grpc/transport.cpp)
  target_include_directories(${name} SYSTEM PRIVATE ${FERRULE_GRPC_HEADERS})
  target_link_libraries(${name} PRIVATE ferrule_settings ${FERRULE_GRPC} ${FERRULE_GPR})
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden)
  target_compile_definitions(${server} PRIVATE FERRULE_GRPC_MODULE="$<TARGET_FILE_NAME:${name}>")
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/grpc/transport.cpp$")
add_library(ferrule_serve OBJECT ${sources})
target_link_libraries(ferrule_serve PUBLIC ferrule_serve_settings)
target_precompile_headers(ferrule_serve PRIVATE ${FERRULE_COMMON_HEADERS})
ferrule_add_grpc_module(ferrule_grpc ferrule_serve)
