// TensorFlow Serving's PredictionService and ModelService.
#include <array>
#include <cstring>

#include "serve/config_files.hpp"
#include "serve/grpc/services.hpp"
#include "serve/tensorflow_api.hpp"
#include "support/names.hpp"
#include "support/utility.hpp"

namespace ferrule::serve::grpc::tensorflow_service {
namespace {

/// A type's number in DataType, and the field of TensorProto that has its values.
struct Form {
  int data_type;
  int field;
  std::string_view field_name;
};

constexpr std::array<Form, 13> kForms{{{10, 11, "bool_val"},
                                       {6, 7, "int_val"},
                                       {5, 7, "int_val"},
                                       {3, 7, "int_val"},
                                       {9, 10, "int64_val"},
                                       {4, 7, "int_val"},
                                       {17, 7, "int_val"},
                                       {22, 16, "uint32_val"},
                                       {23, 17, "uint64_val"},
                                       {19, 13, "half_val"},
                                       {14, 13, "half_val"},
                                       {1, 5, "float_val"},
                                       {2, 6, "double_val"}}};
constexpr int kContent = 4;

const Form& form_of(ElementType type) { return kForms.at(static_cast<int>(type) - FERRULE_BOOL); }

std::string describe_type(int64_t data_type) {
  const auto* found = std::ranges::find(kForms, data_type, &Form::data_type);
  if (found == kForms.end()) return fmt::format("DataType {}", data_type);
  const auto type = static_cast<ElementType>(found - kForms.begin() + FERRULE_BOOL);
  return fmt::format("DT_{}", tensorflow::type_name(type));
}

/// A ModelSpec, which is field 1 of each request.
struct Spec {
  explicit Spec(const Visit& visit) : fields(visit.request.message(1)) {
    const int chosen = fields.last_of({2, 4});
    if (chosen == 2) choice.number = fields.message(2).integer(1);
    if (chosen == 4) choice.label = fields.bytes(4);
    // It is a client's unset variable, and must not get the newest version.
    if (chosen == 4 && choice.label.empty())
      fail("the version_label is empty; name a label, or leave it out");
    model = &visit.model(fields.bytes(1), choice);
  }

  Fields fields;
  Choice choice;
  const ServedModel* model;
};

Encoded spec_of(const ServedModel& model, const Version& version) {
  return Encoded().bytes(1, model.name()).message(2, Encoded().integer(1, version.number()));
}

Encoded shape_of(const Dims& dims) {
  Encoded shape;
  for (const int64_t extent : dims) shape.message(2, Encoded().integer(1, extent));
  return shape;
}

/// TensorFlow repeats the last of too few values, or else zero; `make_tensor_proto` relies on that. `room` is
/// how many bytes that may still add to a request.
void fill_up(Argument& argument, int64_t count, ElementType type, int64_t& room) {
  const int64_t width = byte_width(type);
  const int64_t needed = element_count(argument.dims);
  if (count == needed) return;
  if ((room -= (needed - count) * width) < 0)
    refuse(Status::ContentTooLarge, "its shape takes too many bytes; send less at once, or raise --max-body");
  argument.bytes.resize(needed * width);
  std::byte* bytes = argument.bytes.data();
  for (int64_t i = count; count > 0 && i < needed; ++i)
    std::memcpy(bytes + i * width, bytes + (count - 1) * width, width);
}

Argument read_tensor(const Fields& tensor, const Port& port, int64_t& room) {
  const Form& form = form_of(port.type);
  if (tensor.integer(1) != form.data_type)
    fail("its dtype must be {}, but is {}", describe_type(form.data_type), describe_type(tensor.integer(1)));
  Argument argument;
  const Fields shape = tensor.message(2);
  if (shape.integer(3) != 0) fail("its shape has an unknown rank; give its extents");
  shape.for_each(2, [&](std::string_view dim) { add_extent(argument.dims, Fields(dim).integer(1), port); });
  if (const std::string_view raw = tensor.bytes(kContent); !raw.empty()) {
    read_raw(raw, port.type, argument);
    return argument;
  }
  const int64_t count = read_typed(tensor, form.field, port.type, argument);
  if (const int filled = tensor.last_of({5, 6, 7, 8, 9, 10, 11, 12, 13, 16, 17, 18});
      count == 0 && filled != 0 && filled != form.field)
    fail("its values are in the wrong field; put them in {} or tensor_content", form.field_name);
  fill_up(argument, count, port.type, room);
  return argument;
}

std::vector<Argument> read_inputs(const Fields& request, const Signature& signature, int64_t room) {
  // In a map, the last entry with a key counts.
  std::map<size_t, Fields> tensors;
  request.for_each(2, [&](std::string_view bytes) {
    const Fields entry(bytes);
    tensors.insert_or_assign(signature.find_input(entry.bytes(1)), entry.message(2));
  });
  signature.check_complete(map_each(tensors, [](const auto& entry) { return entry.first; }));
  std::vector<Argument> arguments;
  for (const auto& [i, tensor] : tensors) {
    try {
      arguments.push_back(read_tensor(tensor, signature.inputs()[i], room));
    } catch (Error& error) {
      add_place(error, fmt::format("input '{}'", signature.inputs()[i].name));
      throw;
    }
  }
  return arguments;
}

Encoded tensor_of(const Result& result, ElementType type, bool is_raw) {
  const Form& form = form_of(type);
  Encoded tensor;
  tensor.integer(1, form.data_type).message(2, shape_of(result.dims));
  // Packed floats, and packed booleans, are their own bytes.
  if (is_raw || type == ElementType::Bool || (is_float(type) && !is_half(type))) {
    tensor.borrowed(is_raw ? kContent : form.field, result.bytes());
  } else {
    tensor.elements(form.field, type, result.bytes());
  }
  return tensor;
}

Encoded signature_def(const Signature& signature) {
  Encoded definition;
  const auto add = [&](int field, const Port& port) {
    definition.entry(field, port.name,
                     Encoded()
                         .bytes(1, port.name + ":0")
                         .integer(2, form_of(port.type).data_type)
                         .message(3, shape_of(port.dims)));
  };
  for (const Port& port : signature.inputs()) add(1, port);
  for (const Port& port : signature.outputs()) add(2, port);
  return definition.bytes(3, "tensorflow/serving/predict");
}

/// A field of the messages in a ModelServerConfig.
struct ConfigField {
  std::string_view owner;
  int number;
  std::string_view name;
  TextField::Kind kind;
  bool is_repeated = false;
};

constexpr auto kMessage = TextField::Kind::Message;
constexpr auto kString = TextField::Kind::String;
constexpr auto kNumber = TextField::Kind::Word;
constexpr std::array<ConfigField, 17> kConfigFields{{
    {"the configuration", 1, "model_config_list", kMessage},
    {"the configuration", 2, "custom_model_config", kMessage},
    {"model_config_list", 1, "config", kMessage, true},
    {"config", 1, "name", kString},
    {"config", 2, "base_path", kString},
    {"config", 6, "logging_config", kMessage},
    {"config", 7, "model_version_policy", kMessage},
    {"config", 8, "version_labels", kMessage, true},
    {"logging_config", 1, "log_collector_config", kMessage},
    {"logging_config", 2, "sampling_config", kMessage},
    {"model_version_policy", 100, "latest", kMessage},
    {"model_version_policy", 101, "all", kMessage},
    {"model_version_policy", 102, "specific", kMessage},
    {"latest", 1, "num_versions", kNumber},
    {"specific", 1, "versions", kNumber, true},
    {"version_labels", 1, "key", kString},
    {"version_labels", 2, "value", kNumber},
}};

/// As the same configuration in a file would be, so that one reader judges both.
TextField as_text(std::string_view name, const Fields& message) {
  TextField text{std::string(name)};
  for (const ConfigField& field : kConfigFields) {
    if (field.owner != name || !message.has(field.number)) continue;
    const auto add = [&](std::string value) {
      text.fields.push_back({std::string(field.name), 0, field.kind, std::move(value)});
    };
    if (field.kind == kString) {
      add(std::string(message.bytes(field.number)));
    } else if (field.kind == kNumber) {
      message.for_each_integer(field.number, [&](uint64_t value) { add(std::to_string(value)); });
    } else if (field.is_repeated) {
      message.for_each(field.number, [&](std::string_view item) {
        text.fields.push_back(as_text(field.name, Fields(item)));
      });
    } else {
      text.fields.push_back(as_text(field.name, message.message(field.number)));
    }
  }
  return text;
}

}  // namespace

void predict(const Visit& visit) {
  visit.route.subject.inference = Api::GrpcPredict;
  const Spec spec(visit);
  visit.route.work = [request = visit.request, &settings = visit.service.settings, &model = *spec.model,
                      version = spec.model->version(spec.choice),
                      name = spec.fields.bytes(3)](const volatile int32_t* cancel) {
    const Signature& signature = version->signature(name);
    std::set<size_t> wanted;
    request.for_each(3, [&](std::string_view output) { wanted.insert(signature.find_output(output)); });
    Reply reply{.results =
                    version->call(signature, read_inputs(request, signature, settings.limits.body_bytes),
                                  settings.limits.memory_bytes, cancel)};
    for (size_t i = 0; i < reply.results.size(); ++i) {
      const Port& port = signature.outputs()[i];
      if (wanted.empty() || wanted.contains(i))
        reply.message.entry(1, port.name, tensor_of(reply.results[i], port.type, settings.grpc.answers_raw));
    }
    reply.message.message(2, spec_of(model, *version).bytes(3, name.empty() ? kDefaultSignature : name));
    return reply;
  };
}

void metadata(const Visit& visit) {
  constexpr std::string_view kField = "signature_def";
  const Spec spec(visit);
  if (!visit.request.has(2)) fail("the request has no metadata_field; ask for '{}'", kField);
  visit.request.for_each(2, [&](std::string_view field) {
    if (field != kField) fail("there is no metadata field '{}'; ask for '{}'", excerpt(field), kField);
  });
  const std::shared_ptr<const Version> version = spec.model->version(spec.choice);
  Encoded signatures;
  for (const auto& [name, signature] : version->signatures())
    signatures.entry(1, name, signature_def(*signature));
  const Encoded any =
      Encoded().bytes(1, "type.googleapis.com/tensorflow.serving.SignatureDefMap").message(2, signatures);
  visit.route.reply.message(1, spec_of(*spec.model, *version)).entry(2, kField, any);
}

void status(const Visit& visit) {
  constexpr std::array kStates{20, 30, 50};
  const Spec spec(visit);
  for (const auto& [number, kind, cause] : spec.model->states(spec.choice)) {
    Encoded outcome;
    if (!cause.empty()) outcome.integer(1, code_of(Status::BadRequest).number).bytes(2, printable(cause));
    visit.route.reply.message(
        1, Encoded().integer(1, number).integer(2, kStates.at(static_cast<int>(kind))).message(3, outcome));
  }
}

void reload(const Visit& visit) {
  int64_t length = 0;
  visit.request.for_each(1, [&](std::string_view part) { length += std::ssize(part); });
  if (length > kMostConfigBytes)
    refuse(Status::ContentTooLarge, "a configuration may have at most {} bytes", kMostConfigBytes);
  visit.route.reload = sources_in(as_text(kConfigFields[0].owner, visit.request.message(1)));
  visit.route.reply.message(1, {});
}

}  // namespace ferrule::serve::grpc::tensorflow_service
