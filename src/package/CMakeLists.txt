# Generated headers carry the text of these, so that a package needs nothing of Ferrule's.
add_library(ferrule_header_text OBJECT)
ferrule_embed(ferrule_header_text abi_header ${PROJECT_SOURCE_DIR}/include/ferrule/abi.h)
ferrule_embed(ferrule_header_text resident_header ${PROJECT_SOURCE_DIR}/include/ferrule/resident.h)
ferrule_embed(ferrule_header_text device_header ${PROJECT_SOURCE_DIR}/include/ferrule/device.h)
ferrule_embed(ferrule_header_text error_header ${PROJECT_SOURCE_DIR}/include/ferrule/error.hpp)
ferrule_embed(ferrule_header_text system_names ${CMAKE_CURRENT_SOURCE_DIR}/system_names.txt)

find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
target_link_libraries(ferrule_core PRIVATE nlohmann_json::nlohmann_json)
target_link_libraries(ferrule PRIVATE ZLIB::ZLIB)
target_link_libraries(ferrule PRIVATE ferrule_header_text)
