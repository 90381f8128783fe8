# The server is part of the command, not of libferrule.

find_package(Boost 1.74 CONFIG REQUIRED)
find_path(FERRULE_RAPIDJSON rapidjson/reader.h REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

add_library(ferrule_serve_settings INTERFACE)
target_include_directories(ferrule_serve_settings SYSTEM INTERFACE ${FERRULE_RAPIDJSON})
target_link_libraries(ferrule_serve_settings INTERFACE ferrule_settings Boost::headers ${CMAKE_DL_LIBS}
                      nlohmann_json::nlohmann_json Threads::Threads ZLIB::ZLIB)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ferrule_serve OBJECT ${sources})
target_link_libraries(ferrule_serve PUBLIC ferrule_serve_settings)
target_precompile_headers(ferrule_serve PRIVATE ${FERRULE_COMMON_HEADERS})
