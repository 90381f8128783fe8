#include "serve/tensorflow_api.hpp"

#include <array>

#include "serve/json_arrays.hpp"
#include "support/utility.hpp"

namespace ferrule::serve::tensorflow {
namespace {

std::string version_status(const Standing::State& state) {
  constexpr std::array<std::string_view, 3> kKinds{"LOADING", "AVAILABLE", "END"};
  return fmt::format(R"({{"version":"{}","state":"{}","status":{{"error_code":"{}","error_message":{}}}}})",
                     state.number, kKinds.at(static_cast<int>(state.kind)),
                     code_of(state.cause.empty() ? Status::Ok : Status::BadRequest).name,
                     json_string(state.cause));
}

std::string tensor_infos(const std::vector<Port>& ports) {
  const auto dim = [](int64_t extent) { return fmt::format(R"({{"size":"{}","name":""}})", extent); };
  const auto info = [&](const Port& port) {
    return fmt::format(
        R"({}:{{"dtype":"DT_{}","tensor_shape":{{"dim":[{}],"unknown_rank":false}},"name":{}}})", port.quoted,
        type_name(port.type), fmt::join(map_each(port.dims, dim), ","), json_string(port.name + ":0"));
  };
  return fmt::format("{{{}}}", fmt::join(map_each(ports, info), ","));
}

std::string signature_def(const NamedSignature& entry) {
  const auto& [name, signature] = entry;
  return fmt::format(R"({}:{{"inputs":{},"outputs":{},"method_name":"tensorflow/serving/predict"}})",
                     json_string(name), tensor_infos(signature->inputs()),
                     tensor_infos(signature->outputs()));
}

/// Calls `read(position, value)` for each input in `values`: an object by name, or the only input's value.
template <class Read>
void for_each_input(const Signature& signature, Json values, const Read& read) {
  if (!values.is_object()) {
    if (signature.inputs().size() == 1) return read(0, values);
    fail("expected an object with a key for each input ({}), but found {}",
         fmt::join(map_each(signature.inputs(), std::mem_fn(&Port::name)), ", "), values.describe());
  }
  std::vector<size_t> given;
  for (const Json key : values) read(given.emplace_back(signature.find_input(key.text())), key.value());
  signature.check_complete(given);
}

std::vector<Argument> read_columns(const Signature& signature, Json columns) {
  std::vector<Argument> arguments(signature.inputs().size());
  for_each_input(signature, columns, [&](size_t i, Json value) {
    const Port& port = signature.inputs()[i];
    arguments[i].dims = nested_dims(value, port.dims);
    read_elements(value, arguments[i].dims, port, arguments[i].bytes);
  });
  return arguments;
}

std::vector<Argument> read_rows(const Signature& signature, Json rows) {
  std::vector<Argument> arguments;
  for (const Port& port : signature.inputs()) {
    if (port.dims.empty())
      fail("input '{}' is a scalar, so it has no rows; send \"inputs\" in place of \"instances\"", port.name);
    arguments.push_back({nested_dims(rows, port.dims)});  // It stands only if there are no rows.
  }
  int64_t count = 0;
  for (const Json row : rows) {
    try {
      for_each_input(signature, row, [&](size_t i, Json value) {
        const Port& port = signature.inputs()[i];
        Dims& dims = arguments[i].dims;
        if (count == 0)
          dims = joined({std::ssize(rows)}, nested_dims(value, std::span(port.dims).subspan(1)));
        read_elements(value, std::span(dims).subspan(1), port, arguments[i].bytes);
      });
    } catch (Error& error) {
      add_place(error, fmt::format("instance {}", count));
      throw;
    }
    ++count;
  }
  return arguments;
}

/// An object by name, or the only output's value. `write(position)` writes a value.
template <class Write>
void write_outputs(Reply& reply, const std::vector<Port>& ports, const Write& write) {
  if (ports.size() == 1) return write(0);
  reply << "{";
  for (size_t i = 0; i < ports.size(); ++i) {
    reply << (i > 0 ? "," : "") << ports[i].quoted << ":";
    write(i);
  }
  reply << "}";
}

void write_columns(Reply& reply, const std::vector<Port>& ports, const std::vector<Result>& results) {
  write_outputs(reply, ports, [&](size_t i) {
    reply.add_elements(ports[i].type, results[i].bytes().data(), results[i].dims);
  });
}

void write_rows(Reply& reply, const std::vector<Port>& ports, const std::vector<Result>& results) {
  std::vector<const char*> next;
  for (const auto& [dims, array] : results) {
    if (array.shape().empty() || dims[0] != results[0].dims[0]) {
      fail(
          "the outputs do not share a first axis, as '{}' has the shape [{}]; send \"inputs\" in place of "
          "\"instances\"",
          ports[next.size()].name, fmt::join(dims, ","));
    }
    next.push_back(static_cast<const char*>(array.data()));
  }
  reply << "[";
  for (int64_t row = 0; !results.empty() && row < results[0].dims[0]; ++row) {
    if (row > 0) reply << ",";
    write_outputs(reply, ports, [&](size_t i) {
      next[i] = reply.add_elements(ports[i].type, next[i], std::span(results[i].dims).subspan(1));
    });
  }
  reply << "]";
}

}  // namespace

std::string_view type_name(ElementType type) {
  constexpr std::array<std::string_view, 13> kNames{"BOOL",     "INT8",   "INT16",  "INT32",  "INT64",
                                                    "UINT8",    "UINT16", "UINT32", "UINT64", "HALF",
                                                    "BFLOAT16", "FLOAT",  "DOUBLE"};
  return kNames.at(static_cast<int>(type) - FERRULE_BOOL);
}

Response status(const ServedModel& model, const Choice& choice) {
  return {.body = fmt::format(R"({{"model_version_status":[{}]}})",
                              fmt::join(map_each(model.states(choice), version_status), ","))};
}

Response metadata(const ServedModel& model, const Version& version) {
  return {.body = fmt::format(R"({{"model_spec":{{"name":{},"signature_name":"","version":"{}"}},)"
                              R"("metadata":{{"signature_def":{{"signature_def":{{{}}}}}}}}})",
                              model.quoted_name(), version.number(),
                              fmt::join(map_each(version.signatures(), signature_def), ","))};
}

Response predict(const Version& version, Request request, const Limits& limits) {
  const JsonDocument document(std::move(request.body));
  const Json root = document.root().object("the request");
  const std::optional<Json> name = root.find("signature_name");
  const Signature& signature = version.signature(name ? name->string("'signature_name'") : "");
  const std::optional<Json> rows = root.find("instances");
  const std::optional<Json> columns = root.find("inputs");
  if (rows && columns) fail("the request has both 'instances' and 'inputs'; give one of them");
  if (!rows && !columns) fail("Missing 'inputs' or 'instances' key");

  const std::vector<Result> results = version.call(
      signature, rows ? read_rows(signature, rows->list("'instances'")) : read_columns(signature, *columns),
      limits.memory_bytes, request.cancel);
  Reply reply(limits.memory_bytes);
  reply << (rows ? R"({"predictions":)" : R"({"outputs":)");
  (rows ? write_rows : write_columns)(reply, signature.outputs(), results);
  return {.body = (reply << "}").take()};
}

}  // namespace ferrule::serve::tensorflow
