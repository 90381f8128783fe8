#include "import/stablehlo/interface.hpp"

#include <map>

#include "import/stablehlo/lowering.hpp"
#include "import/stablehlo/needed_results.hpp"
#include "import/stablehlo/scanner.hpp"
#include "ir/builder.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/names.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using ir::Size;

class SizeParser {
 public:
  explicit SizeParser(Scanner& scanner) : scanner_(scanner) {}

  Size sum() {
    const limits::NestingLevel level(depth_);
    Size total = scanner_.accept("-") ? -product() : product();
    while (scanner_.peek() == '+' || scanner_.peek() == '-') {
      const bool subtracts = scanner_.skip() == "-";
      total += subtracts ? -product() : product();
    }
    return total;
  }

 private:
  Size product() {
    Size total = power();
    while (scanner_.accept("*")) total *= power();
    return total;
  }

  Size power() {
    constexpr int64_t kHighestPower = 8;
    const Size base = factor();
    const int64_t exponent = scanner_.accept("^") ? scanner_.integer() : 1;
    if (exponent < 1 || exponent > kHighestPower) scanner_.expected("a small power");
    Size total = base;
    for (int64_t i = 1; i < exponent; ++i) total *= base;
    return total;
  }

  Size factor() {
    if (scanner_.next_is_number()) return scanner_.integer();
    const std::string name(scanner_.peek() == '(' ? "" : scanner_.word());
    if (!scanner_.accept("(")) return Size::variable(name);
    std::vector<Size> x;
    scanner_.list(")", [&] { x.push_back(sum()); });
    if (x.size() == 1 && name.empty()) return x[0];
    if (x.size() == 1 && name == "non_negative") return max(x[0], 0);
    if (x.size() == 2 && (name == "max" || name == "min"))
      return name == "max" ? max(x[0], x[1]) : min(x[0], x[1]);
    if (x.size() == 2 && name == "floordiv") return floor_div(x[0], x[1]);
    if (x.size() != 2 || name != "mod") scanner_.expected("floordiv, mod, min or max before this");
    return floor_mod(x[0], x[1]);
  }

  Scanner& scanner_;
  int depth_ = 0;
};

std::string dotted(std::string_view path) {
  std::string name;
  for (const char c : path) {
    if (c == '[' && !name.empty()) name += '.';
    if (c != '[' && c != ']' && c != '\'' && c != '"' && (c != '.' || !name.empty())) name += c;
  }
  return name;
}

/// The shapes of the polymorphic inputs, in order. Text has them only in the messages of its assertions:
/// "... specifications: args[0].shape = (b, 8),args[1].shape = (2*b,). Obtained ...".
std::vector<ir::Shape> specified_shapes(const Block& body) {
  constexpr std::string_view kOpening = ".shape = (";
  std::vector<ir::Shape> shapes;
  for (const Operation& op : body.operations) {
    const std::string message = find_text(op.attributes, "error_message");
    const size_t first = message.find("shapes specifications: ");
    const size_t last = message.find(" Obtained ", first);
    for (size_t at = message.find(kOpening, first); at < last; at = message.find(kOpening, at + 1)) {
      Scanner scanner(std::string_view(message).substr(at + kOpening.size()), "");
      ir::Shape& shape = shapes.emplace_back();
      scanner.list(")", [&] { shape.push_back(SizeParser(scanner).sum()); });
    }
    if (!shapes.empty()) break;
  }
  std::erase_if(shapes, ir::is_static);
  return shapes;
}

bool describes(const ir::Shape& shape, const Dims& dims) {
  return std::ranges::equal(shape, dims, [](const Size& size, int64_t dim) {
    return size.is_constant() ? size == dim : dim == kDynamic;
  });
}

std::vector<ir::Shape> input_shapes(const Block& body, const std::vector<ValueType>& types) {
  std::vector<ir::Shape> shapes;
  const std::vector<ir::Shape> specified = specified_shapes(body);
  size_t next = 0;
  int unnamed = 0;
  for (const ValueType& type : types) {
    if (next < specified.size() && describes(specified[next], type.dims)) {
      shapes.push_back(specified[next++]);
      continue;
    }
    shapes.push_back(map_each(type.dims, [&](int64_t dim) {
      return dim == kDynamic ? Size::variable(fmt::format("size{}", unnamed++)) : Size(dim);
    }));
  }
  return shapes;
}

/// One path for each leaf of these values.
std::vector<std::string> leaf_paths(const Module& module, const std::vector<ValueId>& values,
                                    std::vector<std::string> paths) {
  paths.resize(values.size());
  std::vector<std::string> all;
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t count = module.value_types[values[i]].leaves().size();
    for (size_t k = 0; k < count; ++k)
      all.push_back(count == 1 || paths[i].empty() ? paths[i] : fmt::format("{}[{}]", paths[i], k));
  }
  return all;
}

}  // namespace

Size parse_size(std::string_view text) {
  try {
    Scanner scanner(text, "");
    Size size = SizeParser(scanner).sum();
    if (scanner.peek() == '\0') return size;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its message speaks of lines and files.
  }
  fail("the size '{}' cannot be read; use sums, products, floordiv, mod, min and max", text);
}

/// A polymorphic export's `main` hands its arguments to a function that has their names.
std::vector<std::string> argument_paths(const Module& module, const ModuleFunction& function) {
  std::vector<std::string> paths = function.argument_names;
  const std::vector<ValueId>& arguments = function.body->arguments;
  paths.resize(arguments.size());
  std::map<ValueId, size_t> positions;
  for (size_t i = 0; i < arguments.size(); ++i) positions.emplace(arguments[i], i);
  for (const Operation& op : function.body->operations) {
    const std::string callee = find_text(op.attributes, "callee");
    if (callee != "_wrapped_jax_export_main") continue;
    const std::vector<std::string>& inner = module.function(callee).argument_names;
    for (size_t i = 0; i < std::min(op.operands.size(), inner.size()); ++i) {
      const auto found = positions.find(op.operands[i]);
      if (found != positions.end() && paths[found->second].empty()) paths[found->second] = inner[i];
    }
  }
  return paths;
}

std::vector<ir::Shape> argument_shapes(const Module& module, const ModuleFunction& function) {
  return input_shapes(*function.body,
                      ValueType::tuple(pick(module.value_types, function.body->arguments)).leaves());
}

ir::Values with_platform_index(ir::Graph& graph, const Module& module,
                               const std::vector<std::string>& platforms, ir::Values arguments) {
  const std::vector<ValueId>& declared = module.function(module.entry).body->arguments;
  if (platforms.size() <= 1 || declared.empty()) return arguments;
  const auto cpu =
      std::ranges::find_if(platforms, [](const std::string& name) { return name == "cpu" || name == "CPU"; });
  const int64_t index = cpu == platforms.end() ? 0 : cpu - platforms.begin();
  return joined({ir::integer(graph, module.value_types[declared[0]].element, index)}, arguments);
}

std::vector<std::string> readable_names(std::vector<std::string> paths, size_t count, std::string_view stem) {
  paths.resize(count);
  UniqueNames unique;
  for (size_t i = 0; i < count; ++i) {
    std::string name = dotted(paths[i].starts_with('[') ? std::string(stem) + paths[i] : paths[i]);
    if (name.empty()) name = count == 1 ? std::string(stem) : fmt::format("{}.{}", stem, i);
    paths[i] = unique.claim(name);
  }
  return paths;
}

ir::Values add_inputs(ir::Function& function, const std::vector<ir::Port>& inputs, const Options& options) {
  std::vector<std::optional<Tensor>> constants(inputs.size());
  ir::SizeBindings fixed;
  for (int i = 0; options.constant_for && i < inputs.size(); ++i) {
    const std::optional<Tensor>& value = constants[i] = options.constant_for(i, inputs[i]);
    for (int k = 0; value && k < std::min(value->rank(), inputs[i].type.rank()); ++k) {
      const Size& extent = inputs[i].type.shape[k];
      if (extent.variables() == std::vector{extent}) fixed.emplace(extent.name(), value->dims()[k]);
    }
  }
  const Options answered{[&](int position, const ir::Port& /*input*/) { return constants[position]; }};
  ir::Values values;
  for (int i = 0; i < inputs.size(); ++i) {
    const ir::Type type{inputs[i].type.element, ir::substitute(inputs[i].type.shape, fixed)};
    values.push_back(add_input(function, i, {inputs[i].name, type}, answered));
  }
  return values;
}

ir::Function lower_function(const Module& module, std::string_view function_name, const Options& options,
                            const OpTable& table) {
  const ModuleFunction& source = module.function(function_name);
  const Block& body = *source.body;
  const std::vector<ValueType> types = ValueType::tuple(pick(module.value_types, body.arguments)).leaves();
  const std::vector<ir::Shape> shapes = argument_shapes(module, source);
  const auto names = readable_names(leaf_paths(module, body.arguments, argument_paths(module, source)),
                                    types.size(), "input");
  std::vector<ir::Port> inputs;
  for (size_t i = 0; i < types.size(); ++i) inputs.push_back({names[i], {types[i].element, shapes[i]}});

  const std::vector<std::string> paths = leaf_paths(module, body.results, source.result_names);
  ir::Function function;
  function.output_names = readable_names(paths, paths.size(), "result");
  std::optional<Module> pruned;
  if (options.needs_output) {
    function.output_names =
        pick(function.output_names,
             keep_needed_results(pruned.emplace(module), function_name, function.output_names, options));
  }
  function.graph->set_results(lower_call(pruned ? *pruned : module, function_name, function,
                                         add_inputs(function, inputs, options), table));
  return function;
}

}  // namespace ferrule::import::stablehlo
