#include "helpers/conformance.hpp"

#include <cmath>
#include <set>

#include "helpers/compiled.hpp"
#include "helpers/ulps.hpp"
#include "import/stablehlo/site.hpp"
#include "import/stablehlo/text_parser.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/rewriter.hpp"
#include "optimize/optimize.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::testing {
namespace {

using namespace import::stablehlo;
using ir::Value;
using ir::Values;

/// An element passes if it is within either.
struct Tolerance {
  double ulps = 0;
  double absolute = 0;
};

/// Output `i` of the function is what check `i` looks at.
struct TestProgram {
  ir::Function function;
  std::vector<Tensor> inputs;
  std::vector<Tensor> expected;
  std::vector<Tolerance> tolerances;
};

Tensor dense(const Elements& elements) {
  if (elements.tensor.dims() == elements.dims) return elements.tensor;
  Tensor result(elements.tensor.type(), elements.dims);
  const int width = byte_width(result.type());
  for (int64_t i = 0; i < result.count(); ++i)
    std::memcpy(result.mutable_data() + i * width, elements.tensor.data(), width);
  return result;
}

/// Makes inputs of the constants at the top of the entry and of @inputs, but for those named in `kept`.
std::map<const Operation*, Value> lift_constants(const Module& module, const std::set<std::string>& kept,
                                                 TestProgram& program) {
  std::map<const Operation*, Value> lifted;
  for (const auto& [name, function] : module.functions) {
    if (name != module.entry && name != "inputs") continue;
    int count = 0;
    for (const Operation& op : function.body->operations) {
      const Attribute* value = op.name == "stablehlo.constant" ? find(op.attributes, "value") : nullptr;
      const std::string input = fmt::format("{}_{}", name, count++);
      if (value == nullptr || !value->as<Elements>() || kept.contains(input)) continue;
      program.inputs.push_back(dense(*value->as<Elements>()));
      lifted[&op] = program.function.add_input(input, ir::type_of(program.inputs.back()));
    }
  }
  return lifted;
}

TestProgram lower_test(const Module& module, const std::set<std::string>& kept) {
  TestProgram program;
  const std::map<const Operation*, Value> lifted = lift_constants(module, kept, program);
  OpTable table = standard_ops();
  table.ops["constant"] = [&](Site& site) {
    return lifted.contains(&site.op) ? Values{lifted.at(&site.op)} : standard_ops().ops.at("constant")(site);
  };
  Values checked;
  Values wanted;
  static const std::map<std::string, Tolerance> kChecks{{"check.expect_eq", {}},
                                                        {"check.expect_close", {.ulps = 3}},
                                                        {"check.expect_almost_eq", {.absolute = 1e-3}}};
  for (const auto& [name, usual] : kChecks) {
    table.ops[name] = table.ops[name + "_const"] = table.custom_calls[name] = [&, usual](Site& site) {
      Tolerance& tolerance = program.tolerances.emplace_back(usual);
      if (site.attribute("tolerance")) tolerance.absolute = site.number("tolerance");
      if (site.attribute("max_ulp_difference")) tolerance.ulps = site.number("max_ulp_difference");
      checked.push_back(site.operand(0));
      wanted.push_back(site.operands.size() > 1 ? site.operand(1) : table.ops.at("constant")(site)[0]);
      return Values{};
    };
  }
  lower_call(module, module.entry, program.function, {}, table);
  if (checked.empty()) fail("it checks nothing");
  for (const Value value : wanted)
    program.function.add_output(fmt::format("check_{}", program.function.output_names.size()), value);
  program.expected = interpreter::run(optimize::simplify(program.function), program.inputs);
  program.function.graph->set_results(checked);
  return program;
}

/// Only a constant that decides a shape stays one.
TestProgram lower_test(const Module& module) {
  for (std::set<std::string> kept;;) {
    try {
      return lower_test(module, kept);
    } catch (const import::NeedsConstant& error) {
      if (!kept.insert(error.input).second) throw;
    }
  }
}

/// The same program with all floats in 64 bits.
class Widener : public ir::Rewriter {
  static ElementType wide(ElementType type) {
    return is_float(type) ? ElementType::F64 : is_complex(type) ? ElementType::C128 : type;
  }

  Values inline_region(const ir::Region& region, const Values& arguments) override {
    return Rewriter::inline_region(
        region, map_each(arguments, [](Value x) { return convert(x, wide(x.element())); }));
  }

  Values rewrite(const ir::Node& node, const Values& operands) override {
    if (node.as<ir::Convert>()) return {convert(operands[0], wide(node.types[0].element))};
    if (!node.regions.empty()) {
      const auto regions = map_each(node.regions, [&](const ir::Region* region) {
        const auto types =
            map_each(region->parameters, [](Value x) { return ir::Type{wide(x.element()), x.shape()}; });
        return graph().make_region(types,
                                   [&](const Values& values) { return inline_region(*region, values); });
      });
      return graph().add(node.op, operands, regions).results();
    }
    const Values inputs =
        node.as<ir::Bitcast>() ? Values{convert(operands[0], node.operands[0].element())} : operands;
    return map_each(copy(node, inputs), [](Value x) { return convert(x, wide(x.element())); });
  }
};

/// The elements, or for complex numbers their parts.
std::vector<double> numbers_in(const Tensor& x) {
  return is_complex(x.type()) ? x.viewed_as(real_type(x.type()), {2 * x.count()}).doubles() : x.doubles();
}

std::optional<int64_t> first_miss(const Tensor& got, const Tensor& want, const Tolerance& tolerance) {
  const ElementType type = real_type(got.type());
  if (!is_float(type)) {
    for (int64_t i = 0; i < got.count(); ++i) {
      if (got.integer_at(i) != want.integer_at(i)) return i;
    }
    return std::nullopt;
  }
  const std::vector<double> a = numbers_in(got);
  const std::vector<double> b = numbers_in(want);
  for (int64_t i = 0; i < a.size(); ++i) {
    if (ulp_error(a[i], b[i], type) > tolerance.ulps && !(std::abs(a[i] - b[i]) <= tolerance.absolute))
      return is_complex(got.type()) ? i / 2 : i;
  }
  return std::nullopt;
}

bool has_sums(const ir::Region& region) {
  return std::ranges::any_of(region.nodes, [](const ir::Node* node) {
    return node->as<ir::Dot>() || node->as<ir::Reduce>() || node->as<ir::Cumulative>() ||
           std::ranges::any_of(node->regions, [](const ir::Region* inner) { return has_sums(*inner); });
  });
}

/// A file's own values carry XLA's rounding errors, so a result that misses them may instead be as close to
/// the same program in wider precision. The terms of a sum cancel and their order is free, so there the last
/// place is that of the largest result.
bool is_close_to_exact(const TestProgram& program, size_t check, const Tensor& got) {
  Tolerance tolerance = program.tolerances[check];
  const ElementType type = real_type(got.type());
  if (!is_float(type) || tolerance.ulps + tolerance.absolute == 0) return false;
  const Tensor exact = interpreter::run(Widener().run(program.function), program.inputs)[check];
  if (has_sums(program.function.body())) {
    for (const double number : numbers_in(exact)) {
      if (std::isfinite(number))
        tolerance.absolute = std::max(tolerance.absolute, tolerance.ulps * spacing(number, type));
    }
  }
  return !first_miss(got, exact, tolerance);
}

/// Empty if right.
std::string judge(const TestProgram& program, const std::vector<Tensor>& got) {
  for (size_t k = 0; k < got.size(); ++k) {
    const Tensor& want = program.expected[k];
    if (describe(got[k]) != describe(want))
      return fmt::format("{}, not {}", describe(got[k]), describe(want));
    const std::optional<int64_t> miss = first_miss(got[k], want, program.tolerances[k]);
    if (!miss || is_close_to_exact(program, k, got[k])) continue;
    return fmt::format("check {}, element {}: {}, not {}", k, *miss, element_text(got[k], *miss),
                       element_text(want, *miss));
  }
  return "";
}

std::string wrong_answer_of(const Module& module) {
  const TestProgram program = lower_test(module);
  if (const std::string miss = judge(program, run_compiled(program.function, program.inputs)); !miss.empty())
    return "compiled: " + miss;
  const std::string miss = judge(program, interpreter::run(program.function, program.inputs));
  return miss.empty() ? "" : "interpreted: " + miss;
}

}  // namespace

std::string wrong_answer_of(std::string_view text) {
  Module module = parse_text(text);
  if (module.functions.contains(module.entry)) return wrong_answer_of(module);
  // With no `main`, each function is a test.
  for (const auto& [name, function] : module.functions) {
    module.entry = name;
    if (std::string wrong = wrong_answer_of(module); !wrong.empty()) return wrong;
  }
  return "";
}

}  // namespace ferrule::testing
