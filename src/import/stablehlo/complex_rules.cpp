#include "import/stablehlo/complex_rules.hpp"

#include "import/stablehlo/forms.hpp"
#include "import/stablehlo/formula.hpp"
#include "library/elementary.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;
using Number = std::complex<double>;

constexpr size_t kShortestFormula = 8;
constexpr size_t kLongestFormula = 400;

struct ComplexFunction {
  Value (*model)(Value);
  Number (*value)(Number);
};

const std::vector<ComplexFunction>& complex_functions() {
  static const std::vector<ComplexFunction> kFunctions{
      {ir::exp, [](Number z) { return std::exp(z); }},
      {ir::log, [](Number z) { return std::log(z); }},
      {ir::log1p, [](Number z) { return std::log(z + 1.0); }},
      {ir::sqrt, [](Number z) { return std::sqrt(z); }},
      {[](Value z) { return z * z; }, [](Number z) { return z * z; }},
      {ir::sin, [](Number z) { return std::sin(z); }},
      {ir::cos, [](Number z) { return std::cos(z); }},
      {library::sinh, [](Number z) { return std::sinh(z); }},
      {library::cosh, [](Number z) { return std::cosh(z); }},
      {library::asin, [](Number z) { return std::asin(z); }},
      {library::acos, [](Number z) { return std::acos(z); }},
      {library::atan, [](Number z) { return std::atan(z); }},
      {library::asinh, [](Number z) { return std::asinh(z); }},
      {library::acosh, [](Number z) { return std::acosh(z); }},
      {library::atanh, [](Number z) { return std::atanh(z); }},
  };
  return kFunctions;
}

}  // namespace

Value complex_model(Value y) {
  const Node* part_taken = find_source(y, [](const Node& node) {
    return node.op == Op(Unary{UnaryOp::Real}) || node.op == Op(Unary{UnaryOp::Imag});
  });
  if (part_taken == nullptr || part_taken->operands[0].type() != y.type()) return {};
  const Value z = part_taken->operands[0];
  Formula formula({z}, y, kLongestFormula);
  if (formula.length() < kShortestFormula || !formula.is_elementwise()) return {};
  const std::vector<Number> points{{0.3, 0.6}, {-1.7, 0.4}, {-0.2, -2.9}, {5.1, -1.3}};
  for (const ComplexFunction& function : complex_functions()) {
    if (formula.has_values(
            map_each(points, [&](Number point) { return Sample{point, function.value(point)}; })))
      return function.model(z);
  }
  return {};
}

}  // namespace ferrule::import::stablehlo
