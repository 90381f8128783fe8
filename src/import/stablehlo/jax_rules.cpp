#include "import/stablehlo/jax_rules.hpp"

#include <cmath>
#include <numbers>

#include "import/stablehlo/complex_rules.hpp"
#include "import/stablehlo/diffrax_rules.hpp"
#include "import/stablehlo/forms.hpp"
#include "import/stablehlo/formula.hpp"
#include "import/stablehlo/matrix_rules.hpp"
#include "import/stablehlo/site.hpp"
#include "import/stablehlo/special_rules.hpp"
#include "library/activations.hpp"
#include "library/slopes.hpp"
#include "library/statistics.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;
using enum BinaryOp;

/// The value that some broadcasts repeat to give `x`, and the axes of `x` that are its own.
std::pair<Value, Axes> repeated_value(Value x) {
  Axes axes = axis_range(0, x.rank());
  for (; x.as<Broadcast>(); x = x.operand(0)) axes = pick(axes, x.as<Broadcast>()->axes);
  return {x, axes};
}

bool are_repeated_alike(Value a, Value b) {
  if (!a) return false;
  const auto [first, first_axes] = repeated_value(a);
  const auto [second, second_axes] = repeated_value(b);
  return are_same(a, b) || (are_same(first, second) && first_axes == second_axes);
}

// The forms. Each gives a value with the derivatives that `y` should have, or null.

/// `where(isnan(a - b), a + b, max(a, b) + log1p(exp(-abs(a - b))))`, in base e or 2. Softplus is one.
Value as_log_add_exp(Value y) {
  using std::numbers::ln2;
  const Value gap = part(part(y, Select{}), Compare{CompareOp::NotEqual});
  const Value a = part(gap, Binary{Subtract}, 0);
  const Value b = part(gap, Binary{Subtract}, 1);
  const Value total = part(y, Select{}, 2);
  const Value larger = part(total, Binary{Add}, 0);
  if (!are_same(part(larger, Binary{Max}, 0), a) || !are_same(part(larger, Binary{Max}, 1), b)) return {};
  const Value excess = part(total, Binary{Add}, 1);
  const Value scaled = beside_number(excess, Multiply, 1 / ln2);
  Value exponent = part(part(scaled ? scaled : excess, Unary{UnaryOp::Log1p}), Unary{UnaryOp::Exp});
  if (scaled) exponent = beside_number(exponent, Multiply, ln2);
  if (part(part(exponent, Unary{UnaryOp::Negate}), Unary{UnaryOp::Abs}) != gap) return {};
  if (!scaled) return library::log_add_exp(a, b);
  const Value first = a * ln2;
  return library::log_add_exp(first, b * ln2) / ln2;
}

/// `where(x != 0, x * log(y), 0)`, or the same with `log1p`. Newer releases also test whether `y` is NaN.
Value as_x_log_y(Value y) {
  Value test = beneath_views(part(y, Select{}));
  if (const Value first = part(test, Binary{Or})) test = beneath_views(first);
  const Value product = part(y, Select{}, 1);
  const Value factor = part(product, Binary{Multiply}, 1);
  const Value logarithm = beneath_views(factor);
  const Compare differs{CompareOp::NotEqual};
  const bool matches =
      is_number(part(test, differs, 1), 0) && is_number(part(y, Select{}, 2), 0) &&
      (part(logarithm, Unary{UnaryOp::Log}) || part(logarithm, Unary{UnaryOp::Log1p})) &&
      are_repeated_alike(aligned_with(part(test, differs), part(y, Select{})), product.operand(0));
  if (!matches) return {};
  // As in `entr`, where the product's rule would give 0/0 at 0.
  const Value x = product.operand(0);
  return are_same(part(factor, Unary{UnaryOp::Log}), x) ? library::sloped(x, factor + 1) : product;
}

Value as_selection(const Site& /*site*/, Value y) {
  for (const auto form : {as_log_add_exp, as_x_log_y, special_model}) {
    if (const Value model = form(y)) return model;
  }
  return {};
}

Value as_odd_function(const Site& /*site*/, Value y) { return special_model(y); }

/// `log(x / (1 - x))`, whose slope as written is NaN at 1.
Value as_logit(const Site& /*site*/, Value y) {
  const Value x = part(y.operand(0), Binary{Divide});
  const Value rest = part(y.operand(0), Binary{Divide}, 1);
  const bool matches =
      is_number(part(rest, Binary{Subtract}), 1) && are_same(part(rest, Binary{Subtract}, 1), x);
  return matches ? library::sloped(x, 1 / (x * rest)) : Value{};
}

/// `e / sum(e)` with `e = exp(x - shift)`. The shift has no effect, so it needs no derivative.
Value as_softmax(Value y) {
  const Value difference = part(y.operand(0), Unary{UnaryOp::Exp});
  const auto [total, kept] = repeated_value(y.operand(1));
  const Axes summed = other_axes(y.rank(), kept);
  if (!part(difference, Binary{Subtract}) || part(total, Reduce{Add, summed}) != y.operand(0)) return {};
  const auto [shift, varying] = repeated_value(difference.operand(1));
  for (int k = 0; k < shift.rank(); ++k) {
    if (shift.extent(k) != 1 && contains(summed, varying[k])) return {};
  }
  return library::softmax(difference.operand(0), summed);
}

/// The logistic function is lowered to `1 / (1 + exp(-x))`, whose slope is NaN once the exponential
/// overflows.
Value as_quotient(const Site& /*site*/, Value y) {
  const Value x =
      part(part(beside_number(y.operand(1), Add, 1), Unary{UnaryOp::Exp}), Unary{UnaryOp::Negate});
  return x && is_number(y.operand(0), 1) ? logistic(x) : as_softmax(y);
}

/// Copies of a function are numbered: "relu_3", or "relu.3" in HLO.
std::string_view without_numbers(std::string_view name) {
  while (true) {
    const size_t end = name.find_last_not_of("0123456789");
    if (end == std::string_view::npos || (name[end] != '_' && name[end] != '.')) return name;
    name = name.substr(0, end);
  }
}

/// Only the name tells `relu(x)` from `maximum(x, 0)`, whose slope at 0 is a half. But a name alone proves
/// nothing, since a user's function may have it too.
Value as_named_function(std::string_view name, const Values& operands, Value y) {
  if (name == "det") return determinant_model(y);
  if (name == "_pinv") {
    const auto matrix = std::ranges::find_if(operands, [](Value x) { return x.rank() >= 2; });
    return matrix == operands.end() ? Value{} : pseudo_inverse_model(*matrix, y);
  }
  if (!is_float(y.element())) return {};
  if (name == "relu") return beside_number(y, Max, 0) ? select(y > 0, beside_number(y, Max, 0), 0) : Value{};
  const Value x = name == "relu6" ? beside_number(beside_number(y, Min, 6), Max, 0) : Value{};
  return x ? select((x > 0) & (x < 6), x, 0) : Value{};
}

Values call_with_rules(Site& site) {
  const std::string callee = site.text("callee");
  const std::string_view name = without_numbers(callee);
  if (const size_t arity = special_arity(name); arity > 0 && arity <= site.operands.size()) {
    // Symbolic sizes come first.
    const Values sizes = subrange(site.operands, 0, site.operands.size() - arity);
    return call_special(
        name, [&](const Values& x) { return site.call(callee, joined(sizes, x)); },
        subrange(site.operands, sizes.size()));
  }
  Values results = site.call(callee, site.operands);
  const Value model = results.size() == 1 ? as_named_function(name, site.operands, results[0]) : Value{};
  return model ? Values{library::with_slope_of(results[0], model)} : results;
}

/// In JAX the slope at 0 is 1.
Value as_absolute(const Site& site, Value /*y*/) {
  const Value x = site.operand(0);
  return is_float(x.element()) ? select(x >= 0, x, -x) : Value{};
}

/// On a bound, nothing has a slope.
Value as_clamp(const Site& site, Value /*y*/) {
  const Value low = site.operand(0);
  const Value x = site.operand(1);
  const Value high = site.operand(2);
  const Value inside = select((x > low) & (x < high), x, 0);
  const Value raised = select((x < low) & (low < high), low, inside);
  return select(x > high, high, raised);
}

Value as_complex_function(const Site& /*site*/, Value y) { return complex_model(y); }

Value as_identity(const Site& site, Value /*y*/) { return site.operand(0); }

void add_rule(OpTable& table, const std::string& name, Value (*find_model)(const Site&, Value),
              bool (*applies)(ElementType) = is_float) {
  table.ops[name] = [find_model, applies, plain = table.ops.at(name)](Site& site) {
    Values results = plain(site);
    const Value model =
        results.size() == 1 && applies(results[0].element()) ? find_model(site, results[0]) : Value{};
    return model ? Values{library::with_slope_of(results[0], model)} : results;
  };
}

}  // namespace

const OpTable& ops_for(const Options& options) {
  static const OpTable kTable = [] {
    OpTable table = standard_ops();
    add_rule(table, "abs", as_absolute);
    add_rule(table, "clamp", as_clamp);
    add_rule(table, "complex", as_complex_function, is_complex);
    add_rule(table, "divide", as_quotient);
    table.ops["func.call"] = call_with_rules;
    add_rule(table, "log", as_logit);
    add_rule(table, "minimum", as_step_size);
    add_rule(table, "multiply", as_odd_function);
    add_rule(table, "reduce_precision", as_identity);
    add_rule(table, "select", as_selection);
    add_rule(table, "select", as_complex_function, is_complex);
    return table;
  }();
  return options.for_derivatives ? kTable : standard_ops();
}

}  // namespace ferrule::import::stablehlo
