// The Open Inference Protocol's GRPCInferenceService, with Triton's ModelConfig.
#include <array>

#include "serve/grpc/services.hpp"
#include "serve/open_inference_api.hpp"
#include "support/utility.hpp"

namespace ferrule::serve::grpc::open_inference_service {
namespace {

using open_inference::kPlatform;
using open_inference::type_name;

/// The field of InferTensorContents that has a type's values, if any, and its number in Triton's DataType.
struct Form {
  int field;
  std::string_view field_name;
  int data_type;
};

const Form& form_of(ElementType type) {
  static constexpr std::array<Form, 13> kForms{{{1, "bool_contents", 1},
                                                {2, "int_contents", 6},
                                                {2, "int_contents", 7},
                                                {2, "int_contents", 8},
                                                {3, "int64_contents", 9},
                                                {4, "uint_contents", 2},
                                                {4, "uint_contents", 3},
                                                {4, "uint_contents", 4},
                                                {5, "uint64_contents", 5},
                                                {0, "", 10},
                                                {0, "", 14},
                                                {6, "fp32_contents", 11},
                                                {7, "fp64_contents", 12}}};
  return kForms.at(static_cast<int>(type) - FERRULE_BOOL);
}

/// Each request about a model begins with its name and its version.
std::shared_ptr<const Version> version_in(const Visit& visit) {
  const Choice choice = open_inference::choice_of(visit.request.bytes(2));
  return open_inference::version_of(visit.model(visit.request.bytes(1), choice), choice);
}

/// The fields that a tensor has in metadata and in a response alike.
Encoded describe(const Port& port, const Dims& dims) {
  return Encoded().bytes(1, port.name).bytes(2, type_name(port.type)).integers(3, dims);
}

/// `field` is the owner's map of InferParameter.
void refuse_extensions(const Fields& owner, int field) {
  for (const std::string_view name : open_inference::kRefusedParameters) {
    const std::optional<Fields> value = owner.entry(field, name);
    if (value && (value->integer(1) != 0 || value->integer(2) != 0 || !value->bytes(3).empty() ||
                  value->has(4) || value->integer(5) != 0))
      fail("the parameter '{}' is not supported; leave it out", name);
  }
}

const Signature& signature_in(const Fields& request, const Version& version) {
  const std::optional<Fields> name = request.entry(4, "signature_name");
  if (name && !name->has(3)) fail("the parameter 'signature_name' must be a string");
  return version.signature(name ? name->bytes(3) : "");
}

Argument read_input(const Fields& input, const Port& port, const std::string_view* raw) {
  refuse_extensions(input, 4);
  if (const std::string_view type = input.bytes(2); type != type_name(port.type))
    fail("its datatype must be {}, but is {}", type_name(port.type), excerpt(type));
  Argument argument;
  input.for_each_integer(3, [&](uint64_t extent) { add_extent(argument.dims, extent, port); });
  const Fields contents = input.message(5);
  const Form& form = form_of(port.type);
  if (raw != nullptr) {
    if (contents.last_of({1, 2, 3, 4, 5, 6, 7, 8}) != 0)
      fail("it has 'contents' beside 'raw_input_contents'; give one of them");
    read_raw(*raw, port.type, argument);
  } else if (const int64_t count = read_typed(contents, form.field, port.type, argument);
             count != element_count(argument.dims)) {
    if (form.field == 0)
      fail("{} has no field in 'contents'; use 'raw_input_contents'", type_name(port.type));
    fail("its shape [{}] takes {} values, but '{}' has {}", fmt::join(argument.dims, ","),
         element_count(argument.dims), form.field_name, count);
  }
  return argument;
}

std::vector<Argument> read_inputs(const Fields& request, const Signature& signature) {
  const size_t count = signature.inputs().size();
  std::vector<size_t> given;
  std::vector<Fields> inputs;
  request.for_each(5, [&](std::string_view bytes) {
    given.push_back(signature.find_input(inputs.emplace_back(bytes).bytes(1)));
    if (given.size() > count) signature.check_complete(given);
  });
  signature.check_complete(given);
  std::vector<std::string_view> raw;
  request.for_each(7, [&](std::string_view bytes) {
    if (raw.size() <= count) raw.push_back(bytes);
  });
  if (!raw.empty() && raw.size() != count)
    fail("'raw_input_contents' must have an item for each of the {} input(s), or none", count);

  std::vector<Argument> arguments(count);
  for (size_t i = 0; i < count; ++i) {
    const Port& port = signature.inputs()[given[i]];
    try {
      arguments[given[i]] = read_input(inputs[i], port, raw.empty() ? nullptr : &raw[i]);
    } catch (Error& error) {
      add_place(error, fmt::format("input '{}'", port.name));
      throw;
    }
  }
  return arguments;
}

std::vector<size_t> wanted_outputs(const Fields& request, const Signature& signature) {
  std::vector<size_t> wanted;
  request.for_each(6, [&](std::string_view bytes) {
    const Fields output(bytes);
    const size_t i = signature.find_output(output.bytes(1));
    if (contains(wanted, i)) fail("the output '{}' is asked for twice", signature.outputs()[i].name);
    refuse_extensions(output, 2);
    wanted.push_back(i);
  });
  if (!wanted.empty()) return wanted;
  for (size_t i = 0; i < signature.outputs().size(); ++i) wanted.push_back(i);
  return wanted;
}

}  // namespace

void server_metadata(const Visit& visit) {
  visit.route.reply.bytes(1, "ferrule").bytes(2, FERRULE_VERSION).bytes(3, "model_configuration");
}

/// As in Triton, a model that there is not is just not ready.
void model_ready(const Visit& visit) {
  const ServedModel* model = visit.route.subject.model = visit.service.catalog.find(visit.request.bytes(1));
  const Choice choice = open_inference::choice_of(visit.request.bytes(2));
  visit.route.reply.integer(1, model != nullptr && model->standing()->find(choice) ? 1 : 0);
}

void metadata(const Visit& visit) {
  const std::shared_ptr<const Version> version = version_in(visit);
  const ServedModel& model = *visit.route.subject.model;
  const Signature& signature = version->signature(kDefaultSignature);
  Encoded& reply = visit.route.reply.bytes(1, model.name());
  for (const std::string& number : open_inference::versions_of(model)) reply.bytes(2, number);
  reply.bytes(3, kPlatform);
  for (const Port& port : signature.inputs()) reply.message(4, describe(port, port.dims));
  for (const Port& port : signature.outputs()) reply.message(5, describe(port, port.dims));
}

void configuration(const Visit& visit) {
  const std::shared_ptr<const Version> version = version_in(visit);
  const Signature& signature = version->signature(kDefaultSignature);
  Encoded config;
  config.bytes(1, visit.route.subject.model->name()).bytes(2, kPlatform);
  const auto add = [&](int field, int dims_field, const Port& port) {
    config.message(field, Encoded()
                              .bytes(1, port.name)
                              .integer(2, form_of(port.type).data_type)
                              .integers(dims_field, port.dims));
  };
  for (const Port& port : signature.inputs()) add(5, 4, port);
  for (const Port& port : signature.outputs()) add(6, 3, port);
  visit.route.reply.message(1, config);
}

void infer(const Visit& visit) {
  visit.route.subject.inference = Api::GrpcInfer;
  const std::shared_ptr<const Version> version = version_in(visit);
  visit.route.work = [request = visit.request, &limits = visit.service.settings.limits,
                      &model = *visit.route.subject.model, version](const volatile int32_t* cancel) {
    refuse_extensions(request, 4);
    const Signature& signature = signature_in(request, *version);
    const std::vector<size_t> wanted = wanted_outputs(request, signature);
    Reply reply{.results =
                    version->call(signature, read_inputs(request, signature), limits.memory_bytes, cancel)};
    Encoded& message = reply.message;
    message.bytes(1, model.name()).bytes(2, std::to_string(version->number())).bytes(3, request.bytes(3));
    for (const size_t i : wanted) message.message(5, describe(signature.outputs()[i], reply.results[i].dims));
    for (const size_t i : wanted) message.borrowed(6, reply.results[i].bytes());
    return reply;
  };
}

}  // namespace ferrule::serve::grpc::open_inference_service
