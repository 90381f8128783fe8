#include "serve/open_inference_api.hpp"

#include <array>

#include "serve/json_arrays.hpp"
#include "support/numbers.hpp"
#include "support/utility.hpp"

namespace ferrule::serve::open_inference {
namespace {

/// The members that a tensor has in metadata and in a response alike.
std::string tensor_members(const Port& port, const Dims& dims) {
  return fmt::format(R"("name":{},"datatype":"{}","shape":[{}])", port.quoted, type_name(port.type),
                     fmt::join(dims, ","));
}

std::string tensor_list(const std::vector<Port>& ports) {
  const auto tensor = [](const Port& port) { return "{" + tensor_members(port, port.dims) + "}"; };
  return fmt::format("[{}]", fmt::join(map_each(ports, tensor), ","));
}

/// Of the request, an input or an output.
std::optional<Json> parameter(Json owner, std::string_view name) {
  const std::optional<Json> parameters = owner.find("parameters");
  return parameters ? parameters->object("'parameters'").find(name) : std::nullopt;
}

void refuse_extensions(Json owner) {
  for (const std::string_view name : kRefusedParameters) {
    const std::optional<Json> value = parameter(owner, name);
    const bool is_unset = !value || (value->kind() == Json::Kind::Number && value->text() == "0") ||
                          (value->kind() == Json::Kind::String && value->text().empty());
    if (!is_unset) fail("the parameter '{}' is not supported; leave it out", name);
  }
}

/// Takes a binary tensor's bytes from the front of `binary`.
Argument read_input(Json input, const Port& port, std::string_view& binary) {
  refuse_extensions(input);
  Argument argument;
  if (const std::string_view type = input.at("datatype").string("'datatype'"); type != type_name(port.type))
    fail("its datatype must be {}, but is {}", type_name(port.type), excerpt(type));
  const Json shape = input.at("shape").list("'shape'");
  if (shape.size() != port.dims.size())
    fail("its shape must be like [{}], but has {} extent(s)", fmt::join(port.dims, ","), shape.size());
  for (const Json extent : shape) argument.dims.push_back(extent.count("an extent"));
  const std::optional<Json> size = parameter(input, "binary_data_size");
  if (!size) return argument;

  const int64_t bytes = size->count("'binary_data_size'");
  const int64_t needed = element_count(argument.dims) * byte_width(port.type);
  if (input.find("data")) fail("it has both 'data' and 'binary_data_size'; give one of them");
  if (bytes != needed) fail("its shape takes {} bytes, but 'binary_data_size' is {}", needed, bytes);
  if (bytes > std::ssize(binary))
    fail("the body ends before its {} bytes do; check Inference-Header-Content-Length", bytes);
  argument.borrow(binary.substr(0, bytes), port.type);
  binary.remove_prefix(bytes);
  return argument;
}

/// It is flat, or nested as its shape is.
void read_data(Json input, const Port& port, Argument& argument) {
  const std::optional<Json> data = input.find("data");
  if (!data) fail("input '{}' has neither 'data' nor the parameter 'binary_data_size'", port.name);
  const Dims nesting = nested_dims(*data, argument.dims);
  const int64_t count = element_count(argument.dims);
  const bool is_flat = data->is_list() && std::ssize(*data) == count && (count == 0 || nesting.size() == 1);
  if (!is_flat && nesting != argument.dims) {
    fail("input '{}' has the shape [{}], but its data has the shape [{}]", port.name,
         fmt::join(argument.dims, ","), fmt::join(nesting, ","));
  }
  read_elements(*data, nesting, port, argument.bytes);
}

std::vector<Argument> read_inputs(const Signature& signature, Json inputs, std::string_view binary) {
  std::vector<Argument> arguments(signature.inputs().size());
  std::vector<size_t> given;
  for (const Json input : inputs) {
    const size_t i =
        given.emplace_back(signature.find_input(input.object("an input").at("name").string("'name'")));
    const Port& port = signature.inputs()[i];
    try {
      arguments[i] = read_input(input, port, binary);
    } catch (Error& error) {
      add_place(error, fmt::format("input '{}'", port.name));
      throw;
    }
    if (!parameter(input, "binary_data_size")) read_data(input, port, arguments[i]);
  }
  signature.check_complete(given);
  if (!binary.empty()) fail("the body has {} more byte(s) than the binary inputs take", binary.size());
  return arguments;
}

struct WantedOutput {
  size_t position;
  bool is_binary;
};

std::vector<WantedOutput> wanted_outputs(const Signature& signature, Json request) {
  const std::optional<Json> for_all = parameter(request, "binary_data_output");
  const bool is_binary = for_all && for_all->boolean("'binary_data_output'");
  std::vector<WantedOutput> wanted;
  const std::optional<Json> outputs = request.find("outputs");
  if (!outputs || outputs->list("'outputs'").size() == 0) {
    for (size_t i = 0; i < signature.outputs().size(); ++i) wanted.push_back({i, is_binary});
    return wanted;
  }
  for (const Json output : *outputs) {
    const size_t i = signature.find_output(output.object("an output").at("name").string("'name'"));
    if (std::ranges::count(wanted, i, &WantedOutput::position) > 0)
      fail("the output '{}' is asked for twice", signature.outputs()[i].name);
    refuse_extensions(output);
    const std::optional<Json> own = parameter(output, "binary_data");
    wanted.push_back({i, own ? own->boolean("'binary_data'") : is_binary});
  }
  return wanted;
}

void write_output(Reply& reply, const Port& port, const Result& result, bool is_binary) {
  reply << "{" << tensor_members(port, result.dims);
  if (is_binary) {
    reply << fmt::format(R"(,"parameters":{{"binary_data_size":{}}})", result.bytes().size());
  } else {
    reply << R"(,"data":)";
    reply.add_elements(port.type, result.bytes().data(), std::array{element_count(result.dims)});
  }
  reply << "}";
}

size_t json_length(const Request& request) {
  if (request.json_length.empty()) return request.body.size();
  const size_t length = parse_number<size_t>(request.json_length).value_or(SIZE_MAX);
  if (length == 0 || length > request.body.size()) {
    fail("Inference-Header-Content-Length must be from 1 to the body's length, {}, but is {}",
         request.body.size(), excerpt(request.json_length));
  }
  return length;
}

}  // namespace

std::string_view type_name(ElementType type) {
  constexpr std::array<std::string_view, 13> kNames{"BOOL",  "INT8",   "INT16",  "INT32",  "INT64",
                                                    "UINT8", "UINT16", "UINT32", "UINT64", "FP16",
                                                    "BF16",  "FP32",   "FP64"};
  return kNames.at(static_cast<int>(type) - FERRULE_BOOL);
}

Choice choice_of(std::string_view version) {
  const std::optional<int64_t> number = parse_number<int64_t>(version);
  return {number, std::string(number ? "" : version)};
}

std::shared_ptr<const Version> version_of(const ServedModel& model, const Choice& choice) {
  try {
    return model.version(choice);
  } catch (const Error& error) {
    throw Refusal(Status::NotFound, error.what());
  }
}

std::vector<std::string> versions_of(const ServedModel& model) {
  std::vector<int64_t> numbers = model.standing()->live_numbers();
  std::ranges::reverse(numbers);
  return map_each(numbers, [](int64_t number) { return std::to_string(number); });
}

Response server_metadata() {
  return {.body = R"({"name":"ferrule","version":")" FERRULE_VERSION
                  R"(","extensions":["binary_tensor_data","model_configuration"]})"};
}

Response metadata(const ServedModel& model, const Version& version, std::string_view signature_name) {
  const Signature& signature = version.signature(signature_name);
  return {.body = fmt::format(R"({{"name":{},"versions":["{}"],"platform":"{}","inputs":{},"outputs":{}}})",
                              model.quoted_name(), fmt::join(versions_of(model), R"(",")"), kPlatform,
                              tensor_list(signature.inputs()), tensor_list(signature.outputs()))};
}

Response configuration(const ServedModel& model, const Version& version) {
  const auto tensor = [](const Port& port) {
    return fmt::format(R"({{"name":{},"data_type":"TYPE_{}","dims":[{}]}})", port.quoted,
                       type_name(port.type), fmt::join(port.dims, ","));
  };
  const Signature& signature = version.signature(kDefaultSignature);
  return {.body = fmt::format(
              R"({{"name":{},"platform":"{}","max_batch_size":0,"input":[{}],"output":[{}]}})",
              model.quoted_name(), kPlatform, fmt::join(map_each(signature.inputs(), tensor), ","),
              fmt::join(map_each(signature.outputs(), tensor), ","))};
}

Response infer(const ServedModel& model, const Version& version, Request request, const Limits& limits) {
  const size_t length = json_length(request);
  const JsonDocument document(request.body.substr(0, length));
  const Json root = document.root().object("the request");
  refuse_extensions(root);
  const std::optional<Json> id = root.find("id");
  const std::string id_member = id ? fmt::format(R"("id":{},)", json_string(id->string("'id'"))) : "";
  const std::optional<Json> name = parameter(root, "signature_name");
  const Signature& signature = version.signature(name ? name->string("'signature_name'") : "");
  const std::vector<WantedOutput> wanted = wanted_outputs(signature, root);
  const std::vector<Result> results = version.call(signature,
                                                   read_inputs(signature, root.at("inputs").list("'inputs'"),
                                                               std::string_view(request.body).substr(length)),
                                                   limits.memory_bytes, request.cancel);

  Reply reply(limits.memory_bytes);
  reply << fmt::format(R"({{{}"model_name":{},"model_version":"{}","outputs":[)", id_member,
                       model.quoted_name(), version.number());
  std::string_view comma;
  for (const auto [i, is_binary] : wanted)
    write_output(reply << std::exchange(comma, ","), signature.outputs()[i], results[i], is_binary);
  reply << "]}";
  if (std::ranges::none_of(wanted, &WantedOutput::is_binary)) return {.body = reply.take()};
  std::string fields = fmt::format("Inference-Header-Content-Length: {}\r\n", reply.size());
  for (const auto [i, is_binary] : wanted) {
    if (is_binary) reply << results[i].bytes();
  }
  return {Status::Ok, reply.take(), "application/octet-stream", std::move(fields)};
}

}  // namespace ferrule::serve::open_inference
