#include "package/interfaces.hpp"
#include "package/source_text.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::embedded {
std::string_view abi_header();
std::string_view resident_header();
std::string_view device_header();
}  // namespace ferrule::embedded

namespace ferrule::package {
namespace {

constexpr std::string_view kHeader =
    R"(/* @NAME@, compiled by Ferrule @VERSION@ for @TARGET@. C99. Generated: do not edit.
 * Its own functions follow the ABI that all such libraries share. */
#ifndef FERRULE_PACKAGE_@NAME@_H
#define FERRULE_PACKAGE_@NAME@_H

@ABI@
#ifdef __cplusplus
extern "C" {
#endif
@FUNCTIONS@
const ferrule_library_info* @NAME@_library(void);

#ifdef __cplusplus
}
#endif

#endif
)";

constexpr std::string_view kFunction = R"(
/* A call allocates nothing@STACK@.
@ARRAYS@ */
@CALL@;

/* The least workspace for these sizes, or -1 if one is out of range. */
@WORKSPACE@;
@CONSTANT@)";

constexpr std::string_view kDevice = R"(
/* The GPU, as ferrule_device_info describes it. A call needs one in its context. */
ferrule_status @NAME@_device_open(ferrule_context* context, int32_t index);
void @NAME@_device_close(ferrule_device* device);
ferrule_status @NAME@_device_allocate(ferrule_context* context, int64_t bytes, void** array);
void @NAME@_device_release(ferrule_device* device, void* array);
ferrule_status @NAME@_device_upload(ferrule_context* context, void* array, const void* from, int64_t bytes);
ferrule_status @NAME@_device_download(ferrule_context* context, void* to, const void* array, int64_t bytes);
ferrule_status @NAME@_device_wait(ferrule_context* context);
ferrule_status @NAME@_device_read_state(ferrule_context* context, int32_t index, void* to);
ferrule_status @NAME@_device_write_state(ferrule_context* context, int32_t index, const void* from);

const ferrule_device_info* @NAME@_device(void);
)";

std::string workspace_constant(const std::string& symbol, const ir::Size& bytes) {
  if (!bytes.is_constant()) return "";
  return fmt::format(
      "/* Enough for any sizes, and never 0, so that it can size a static array. */\n#define "
      "{}_WORKSPACE_BYTES {}\n",
      symbol, std::max<int64_t>(bytes.constant(), 1));
}

std::string function_text(const std::string& name, const backend::CompiledFunction& function) {
  const ir::Signature& signature = function.signature;
  const ParameterNames names(signature);
  const auto sizes = map_each(names.sizes, [](const std::string& size) { return "int64_t " + size; });
  const auto parameters = joined(joined({"ferrule_context* context"}, sizes), array_parameters(signature));
  const std::string symbol = name + "_" + signature.name;
  return fill(kFunction,
              {{"STACK", function.stack_bytes
                             ? fmt::format(", and uses at most {} bytes of stack", *function.stack_bytes)
                             : ""},
               {"ARRAYS", array_comments(signature, " *   ")},
               {"CONSTANT", workspace_constant(symbol, function.workspace_bytes)},
               {"CALL", declaration("ferrule_status " + symbol, parameters)},
               {"WORKSPACE", declaration("int64_t " + symbol + "_workspace_bytes",
                                         sizes.empty() ? std::vector<std::string>{"void"} : sizes)}});
}

}  // namespace

std::string cpp_type(ElementType type) {
  return is_complex(type) ? fmt::format("std::complex<{}>", c_type(type)) : std::string(c_type(type));
}

std::vector<std::string> array_parameters(const ir::Signature& signature) {
  const ParameterNames names(signature);
  std::vector<std::string> parameters;
  const std::vector<ir::Port> ports = joined(signature.inputs, signature.outputs);
  for (int i = 0; i < ports.size(); ++i) {
    parameters.push_back(fmt::format("{}{}* {}", i < signature.inputs.size() ? "const " : "",
                                     c_type(ports[i].type.element), names.arrays[i]));
  }
  return parameters;
}

std::string array_comments(const ir::Signature& signature, std::string_view prefix) {
  const ParameterNames names(signature);
  const std::vector<ir::Port> ports = joined(signature.inputs, signature.outputs);
  std::string text;
  for (int i = 0; i < ports.size(); ++i) {
    const bool renamed = names.arrays[i] != ports[i].name;
    text += fmt::format("{}{} {}: {}{}\n", prefix, i < signature.inputs.size() ? "in " : "out",
                        names.arrays[i], escaped(to_string(ports[i].type)),
                        renamed ? fmt::format(", the model's \"{}\"", escaped(ports[i].name)) : "");
  }
  for (int k = 0; k < signature.findings.extents.size(); ++k) {
    const auto [output, axis] = signature.findings.extents[k];
    text += fmt::format("{}output_sizes[{}] gets the true extent of axis {} of {}\n", prefix, k, axis,
                        names.arrays[signature.inputs.size() + output]);
  }
  return text;
}

std::string c_header(const backend::Library& library) {
  std::string functions;
  for (const auto& function : library.functions) functions += function_text(library.name, function);
  return fill(
      kHeader,
      {{"NAME", library.name},
       {"VERSION", FERRULE_VERSION},
       {"TARGET", escaped(library.target)},
       {"ABI",
        std::string(embedded::abi_header())
            .append(library.residents.empty() && !library.has_device() ? "" : embedded::resident_header())
            .append(library.has_device() ? embedded::device_header() : "")},
       {"FUNCTIONS", functions + resident_declarations(library) +
                         (library.has_device() ? fill(kDevice, {{"NAME", library.name}}) : "")}});
}

}  // namespace ferrule::package
