// The keys are those of torch/_export/serde/schema.py. A union is an object with one key.
#include "import/torch/program.hpp"

#include "support/error.hpp"
#include "support/json.hpp"
#include "support/names.hpp"
#include "support/utility.hpp"

namespace ferrule::import::torch {
namespace {

using Json = CheckedJson<std::map>;
using Kind = Argument::Kind;

constexpr int kSchemaVersion = 8;
constexpr int kStridedLayout = 7;

std::pair<std::string, const Json&> choice_of(const Json& json) {
  if (!json.is_object() || json.size() != 1) fail("the program is damaged; export it again");
  return {json.begin().key(), json.begin().value()};
}

/// JSON has no infinity or NaN, so those are strings.
double parse_float(const Json& json) {
  return json.is_string() ? std::strtod(json.get<std::string>().c_str(), nullptr) : json.get<double>();
}

Graph parse_graph(const Json& json);

Argument parse_as(std::string_view form, const Json& json) {
  static const std::map<std::string_view, std::string_view> kItemForms{
      {"as_tensors", "as_tensor"},
      {"as_ints", "as_int"},
      {"as_floats", "as_float"},
      {"as_bools", "as_bool"},
      {"as_strings", "as_string"},
      {"as_sym_ints", "as_sym_int"},
      {"as_sym_bools", "as_sym_bool"},
      {"as_sym_floats", "as_sym_float"},
      {"as_optional_tensors", "as_optional_tensor"},
      {"as_nested_tensors", "as_tensors"},
      {"as_int_lists", "as_ints"}};
  if (const auto item = kItemForms.find(form); item != kItemForms.end()) {
    return {.kind = Kind::List,
            .items = map_each(json, [&](const Json& each) { return parse_as(item->second, each); })};
  }
  if (form.starts_with("as_sym_") || form == "as_optional_tensor") {
    const auto [inner, value] = choice_of(json);
    if (inner != "as_name") return parse_as(inner, value);
    return {form == "as_sym_int" ? Kind::SymInt : (form == "as_sym_bool" ? Kind::SymBool : Kind::SymFloat),
            value};
  }
  if (form == "as_none") return {};
  if (form == "as_tensor") return {Kind::Tensor, json.at("name")};
  if (form == "as_float") return {.kind = Kind::Float, .number = parse_float(json)};
  if (form == "as_complex")
    return {.kind = Kind::Complex,
            .number = parse_float(json.at("real")),
            .imaginary = parse_float(json.at("imag"))};
  if (form == "as_graph")
    return {.kind = Kind::Graph, .graph = std::make_shared<Graph>(parse_graph(json.at("graph")))};
  if (json.is_boolean())
    return {.kind = Kind::Bool, .integer = json.get<bool>(), .number = json.get<bool>() ? 1.0 : 0.0};
  if (json.is_number_integer()) return {.kind = Kind::Int, .integer = json, .number = json};
  return {Kind::Text, json.is_string() ? json.get<std::string>() : std::string(form)};
}

Argument parse_argument(const Json& json) {
  const auto [form, value] = choice_of(json);
  return parse_as(form, value);
}

Extent parse_extent(const Json& json) {
  if (json.contains("as_int")) return {json.at("as_int")};
  const Json& symbolic = json.at("as_expr");
  const Json hint = symbolic.value("hint", Json());
  return {hint.is_object() ? hint.value("as_int", int64_t{-1}) : -1, symbolic.at("expr_str")};
}

TensorMeta parse_meta(const Json& json) {
  TensorMeta meta{json.at("dtype"), map_each(json.at("sizes"), parse_extent),
                  map_each(json.at("strides"), parse_extent), parse_extent(json.at("storage_offset")),
                  json.at("layout") == kStridedLayout};
  meta.is_dense &= meta.strides.size() == meta.sizes.size();
  return meta;
}

/// "model.py:12", from the innermost frame that is not PyTorch's own.
std::string source_line(const std::string& trace) {
  constexpr std::string_view kFile = "File \"";
  constexpr std::string_view kLine = "\", line ";
  std::string found;
  for (size_t at = trace.find(kFile); at != std::string::npos; at = trace.find(kFile, at + 1)) {
    const size_t end = trace.find(kLine, at);
    if (end == std::string::npos) break;
    const std::string path = trace.substr(at + kFile.size(), end - at - kFile.size());
    if (path.find("/torch/") != std::string::npos) continue;
    found = fmt::format(", {}:{}", path.substr(path.find_last_of("/\\") + 1),
                        std::strtol(&trace[end + kLine.size()], nullptr, 10));
  }
  return found;
}

Call parse_call(const Json& json) {
  constexpr std::string_view kPrefix = "torch.ops.";
  Call call{json.at("target")};
  if (call.target.starts_with(kPrefix)) call.target.erase(0, kPrefix.size());
  for (const Json& input : json.at("inputs"))
    call.arguments.emplace_back(input.at("name"), parse_argument(input.at("arg")));
  for (const Argument& output : map_each(json.at("outputs"), parse_argument)) {
    call.outputs =
        joined(std::move(call.outputs), output.kind == Kind::List ? output.items : std::vector{output});
  }
  const std::string name = call.outputs.empty() ? "" : call.outputs[0].text;
  call.place = fmt::format("{} ({}{})", name.empty() ? "a node" : fmt::format("node '{}'", name), call.target,
                           source_line(json.at("metadata").value("stack_trace", "")));
  return call;
}

Graph parse_graph(const Json& json) {
  Graph graph{map_each(json.at("inputs"), parse_argument), map_each(json.at("outputs"), parse_argument),
              map_each(json.at("nodes"), parse_call)};
  for (const auto& entry : json.at("tensor_values").items())
    graph.tensors[entry.key()] = parse_meta(entry.value());
  for (const auto& entry : json.at("sym_int_values").items())
    graph.integers[entry.key()] = parse_extent(entry.value());
  return graph;
}

Role parse_role(const Json& json) {
  const auto [kind, spec] = choice_of(json);
  for (const char* key : {"parameter_name", "buffer_name", "tensor_constant_name", "user_input_name"}) {
    if (spec.contains(key)) return {kind, spec.at(key)};
  }
  return {kind};
}

void name_leaves(const Json& tree, const Json& named_tuples, const std::string& path,
                 std::vector<std::string>& names) {
  if (tree.at("type").is_null()) return names.push_back(path);
  Json keys = tree.at("context");
  if (keys.is_string()) {
    const std::string text = keys;
    keys =
        named_tuples.contains(text) ? named_tuples.at(text).at("field_names") : parse_json<Json>(text, false);
  }
  const Json& children = tree.at("children_spec");
  for (size_t i = 0; i < children.size(); ++i) {
    const bool has_key = keys.is_array() && keys.size() == children.size() && keys[i].is_string();
    name_leaves(children[i], named_tuples,
                path + "." + (has_key ? keys[i].get<std::string>() : std::to_string(i)), names);
  }
}

template <class Parse>
auto parsed(std::string_view text, const Parse& parse) {
  try {
    return parse(parse_json<Json>(text));
  } catch (const Json::exception& error) {
    fail(
        "the program is damaged, or of a form that Ferrule does not know ({}); export it again with PyTorch "
        "2.9 or later",
        error.what());
  }
}

}  // namespace

ElementType TensorMeta::element() const {
  using enum ElementType;
  static const std::map<int64_t, ElementType> kTypes{{1, U8},    {2, I8},    {3, I16},  {4, I32},  {5, I64},
                                                     {6, F16},   {7, F32},   {8, F64},  {10, C64}, {11, C128},
                                                     {12, Bool}, {13, BF16}, {28, U16}, {34, U32}, {35, U64}};
  if (!is_dense) fail("sparse tensors are not supported; make it dense with to_dense()");
  if (kTypes.contains(dtype)) return kTypes.at(dtype);
  fail("{} is not supported; convert the model to a wider type",
       dtype == 9 ? "complex32" : (dtype >= 29 && dtype <= 33 ? "float8" : "this dtype"));
}

Program parse_program(std::string_view text) {
  return parsed(text, [](const Json& json) {
    if (const int version = json.at("schema_version").at("major"); version != kSchemaVersion) {
      fail("its schema has version {}, and Ferrule reads {}; {}", version, kSchemaVersion,
           version < kSchemaVersion ? "export it with PyTorch 2.9 or later" : "upgrade Ferrule");
    }
    const Json& module = json.at("graph_module");
    const Json& signature = module.at("signature");
    Program program{parse_graph(module.at("graph")), map_each(signature.at("input_specs"), parse_role),
                    map_each(signature.at("output_specs"), parse_role)};
    if (program.input_roles.size() != program.graph.inputs.size() ||
        program.output_roles.size() != program.graph.outputs.size()) {
      fail("its signature does not match its graph; export it again");
    }
    const std::string results = module.at("module_call_graph").at(0).at("signature").at("out_spec");
    name_leaves(parse_json<Json>(results).at(1), module.value("treespec_namedtuple_fields", Json::object()),
                "result", program.result_names);
    const auto bound = [](const Json& value) {
      return value.is_null() ? std::nullopt : std::optional(value.get<int64_t>());
    };
    for (const auto& range : json.at("range_constraints").items()) {
      program.ranges[range.key()] = {bound(range.value().at("min_val")), bound(range.value().at("max_val"))};
    }
    program.guards = json.value("guards_code", std::vector<std::string>{});
    program.torch_version = json.value("torch_version", "");
    program.is_decomposed = !contains(json.value("verifiers", std::vector<std::string>{}), "TRAINING");
    return program;
  });
}

std::map<std::string, StoredTensor> parse_stored_tensors(std::string_view text) {
  return parsed(text, [](const Json& json) {
    std::map<std::string, StoredTensor> tensors;
    for (const auto& entry : json.at("config").items()) {
      const Json& stored = entry.value();
      const bool is_pickled = stored.at("use_pickle");
      tensors[entry.key()] = {stored.at("path_name"), is_pickled,
                              is_pickled ? TensorMeta{} : parse_meta(stored.at("tensor_meta"))};
    }
    return tensors;
  });
}

std::map<std::string, std::string> parse_size_names(std::string_view text) {
  return parsed(text, [](const Json& json) {
    std::map<std::string, std::string> names;
    for (const auto& entry : json.items())
      names[entry.key()] = to_identifier(entry.value().get<std::string>(), "size");
    return names;
  });
}

}  // namespace ferrule::import::torch
