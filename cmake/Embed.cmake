# ferrule_embed(TARGET SYMBOL FILE) adds `std::string_view ferrule::embedded::SYMBOL()`, which returns the
# bytes of FILE, to TARGET. Run as a script, this file writes that function's source.

if(CMAKE_SCRIPT_MODE_FILE)
  file(READ ${INPUT} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  file(WRITE ${OUTPUT} "#include <string_view>
namespace ferrule::embedded {
std::string_view ${SYMBOL}() {
  alignas(16) static const char bytes[] = \"${bytes}\";
  return {bytes, sizeof bytes - 1};
}
}
")
  return()
endif()

function(ferrule_embed target symbol file)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/embedded/${symbol}.cpp)
  add_custom_command(
    OUTPUT ${source}
    COMMAND ${CMAKE_COMMAND} -DINPUT=${file} -DOUTPUT=${source} -DSYMBOL=${symbol}
            -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${file} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    VERBATIM)
  target_sources(${target} PRIVATE ${source})
endfunction()
