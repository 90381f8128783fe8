#include "import/stablehlo/diffrax_rules.hpp"

#include "import/stablehlo/forms.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;
using enum BinaryOp;

/// A product of a safety factor and up to three powers of errors, of which the first is `1 / error`.
bool is_growth(Value x, Value error) {
  for (int factors = 0; factors < 3 && x; ++factors, x = part(x, Binary{Multiply})) {
    const Value base = part(part(x, Binary{Multiply}, 1), Binary{Power});
    if (is_number(part(base, Binary{Divide}), 1) && part(base, Binary{Divide}, 1) == error) return true;
  }
  return false;
}

/// `clip(growth, error < 1 ? 1 : least, most)`, by which one step's size is multiplied for the next.
bool is_step_factor(Value y) {
  const Value raised = y.operand(1);
  const Value least = beneath_views(part(raised, Binary{Max}));
  if (!unless_number(least, 1)) return false;
  Value accepted = least.operand(0);
  if (const Value first = part(accepted, Binary{Or})) accepted = first;  // Or the step is already the least.
  const Compare less{CompareOp::Less};
  return is_number(part(accepted, less, 1), 1) &&
         is_growth(part(raised, Binary{Max}, 1), part(accepted, less));
}

/// Hairer's `min(100 * guess, curvature <= 1e-15 ? ... : (0.01 / curvature) ^ exponent)`.
bool is_first_step(Value y) {
  const Value test = part(y.operand(1), Select{});
  return beside_number(y.operand(0), Multiply, 100) &&
         is_number(part(test, Compare{CompareOp::LessEqual}, 1), 1e-15);
}

}  // namespace

Value as_step_size(const Site& site, Value y) {
  if (!is_step_factor(y) && !is_first_step(y)) return {};
  const auto solver = site.module().functions.lower_bound("diffeqsolve");
  const bool is_diffrax = solver != site.module().functions.end() && solver->first.starts_with("diffeqsolve");
  return is_diffrax ? full_like(y, 0) : Value{};
}

}  // namespace ferrule::import::stablehlo
