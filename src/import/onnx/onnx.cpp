// An ONNX model's inputs and outputs.
#include "import/onnx/onnx.hpp"

#include "import/eager_model.hpp"
#include "import/onnx/node_order.hpp"
#include "import/onnx/scope.hpp"
#include "support/names.hpp"

namespace ferrule::import::onnx {
namespace {

class Reader {
 public:
  Reader(const ModelProto& model, const MappedFile& file, const Options& options, RankCase& rank_case)
      : model_(model),
        options_(options),
        context_{model, function_, options, rank_case, TensorReader(file)} {}

  ir::Function read() {
    const Items outputs = lower_main_graph(context_, add_inputs());
    for (size_t i = 0; i < outputs.size(); ++i) add_output(model_.graph.outputs[i].name, outputs[i]);
    return std::move(function_);
  }

 private:
  /// Sizes of one name are one variable; each unnamed size is a variable of its own.
  ir::Size extent_of(const ValueInfoProto& input, const Dimension& dimension, size_t axis) {
    if (dimension.value >= 0) return dimension.value;
    if (dimension.name.empty() || dimension.name == "?") {
      return ir::Size::variable(
          size_names_.claim(fmt::format("{}_dim{}", to_identifier(input.name, "input"), axis)));
    }
    const auto [named, is_new] = named_sizes_.try_emplace(dimension.name);
    if (is_new) named->second = ir::Size::variable(size_names_.claim(to_identifier(dimension.name, "size")));
    return named->second;
  }

  ir::Type type_of(const ValueInfoProto& input) {
    try {
      if (input.data_type == 0) fail("only tensors are supported, not sequences, maps or optionals");
      if (!input.shape) fail("its rank is not given; export the model with a shape for each input");
      ir::Type type{element_type(input.data_type)};
      for (const Dimension& dimension : *input.shape) {
        type.shape.push_back(extent_of(input, dimension, type.shape.size()));
      }
      return type;
    } catch (Error& error) {
      add_place(error, fmt::format("input '{}'", input.name));
      throw;
    }
  }

  Items add_inputs() {
    Items inputs;
    for (const ValueInfoProto* input : true_inputs(model_.graph)) {
      inputs.push_back({add_input(function_, static_cast<int>(inputs.size()),
                                  {std::string(input->name), type_of(*input)}, options_)});
    }
    return inputs;
  }

  /// Each tensor of a sequence is an output of its own.
  void add_output(std::string_view name, const Item& item) {
    if (!item.is_present()) fail("the output '{}' is an empty optional; export the model without it", name);
    if (item.has_four_bits) {
      fail(
          "the output '{}' has 4 bits, an element type that is not supported for outputs; end the model with "
          "a Cast to 8 bits",
          name);
    }
    if (item.tensor) function_.add_output(std::string(name), item.tensor);
    const ir::Values elements = item.sequence ? item.elements() : ir::Values{};
    for (size_t i = 0; i < elements.size(); ++i)
      function_.add_output(fmt::format("{}.{}", name, i), elements[i]);
  }

  const ModelProto& model_;
  const Options& options_;
  ir::Function function_;
  Context context_;
  std::map<std::string_view, ir::Size> named_sizes_;
  UniqueNames size_names_;
};

bool is_tensor_of_numbers(const ValueInfoProto& input) {
  try {
    element_type(input.data_type);
    return input.shape.has_value();
  } catch (const Error&) {
    return false;
  }
}

/// An input that is no longer needed keeps its place, unless it would be refused.
void keep_needed_outputs(GraphProto& graph, const Options& options) {
  std::erase_if(graph.outputs,
                [&](const ValueInfoProto& y) { return !options.needs_output(std::string(y.name)); });
  remove_unused_nodes(graph);
  std::set<std::string_view> used;
  collect_used_names(graph, used);
  std::erase_if(graph.inputs,
                [&](const ValueInfoProto& x) { return !used.contains(x.name) && !is_tensor_of_numbers(x); });
}

}  // namespace

bool recognises(std::string_view bytes) {
  // Protobuf has no magic number, but writes fields in order: `ir_version`, then another of ModelProto's.
  // Version 1 is left out, because a TensorFlow SavedModel begins that way.
  constexpr std::string_view kSecondKeys = "\x12\x1a\x22\x28\x32\x3a\x42";
  return bytes.size() >= 3 && bytes[0] == '\x08' && bytes[1] > 1 && bytes[1] < 64 &&
         contains(kSecondKeys, bytes[2]);
}

Model read(const MappedFile& file, const Options& options) {
  ModelProto model = parse_model(file.bytes());
  for (FunctionProto& function : model.functions) sort_nodes(function.body);
  sort_nodes(model.graph);
  if (options.needs_output) keep_needed_outputs(model.graph, options);
  merge_equal_searches(model.graph);
  check_supported(model);
  return read_eager_model(
      fmt::format("ONNX (opset {})", model.opsets[""]), options,
      [&](const Options& own, RankCase& rank_case) { return Reader(model, file, own, rank_case).read(); });
}

}  // namespace ferrule::import::onnx
