#include "import/stablehlo/special_rules.hpp"

#include <numbers>

#include "import/stablehlo/forms.hpp"
#include "import/stablehlo/formula.hpp"
#include "import/stablehlo/series_slopes.hpp"
#include "library/floats.hpp"
#include "library/slopes.hpp"
#include "library/special.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;
using enum BinaryOp;
using library::kNaN;
using library::sloped;
using std::numbers::pi;

/// A slope that is written with the function itself needs the rule again, once for each order.
constexpr int kOrders = 2;
/// Any shorter formula has no need of a rule.
constexpr size_t kShortestFormula = 20;
constexpr size_t kLongestInlineFormula = 1000;
constexpr size_t kLongestNamedFormula = 20'000;

/// What a rule is written with.
struct Evaluation {
  Values x;  ///< Of the type of `y`.
  Value y;
  /// The function with these numbers added to its arguments. Only for one that has a name.
  std::function<Value(const std::vector<double>&)> shifted;
};

struct SpecialFunction {
  std::string_view name;
  Value (*model)(const Evaluation&);
  std::vector<Sample> samples;  ///< Some lie in each interval that has a formula of its own.
};

template <Value (*kFunction)(Value)>
Value like(const Evaluation& at) {
  return kFunction(at.x[0]);
}

template <Value (*kSlope)(Value x, Value y)>
Value with_slope(const Evaluation& at) {
  return sloped(at.x[0], kSlope(at.x[0], at.y));
}

Value dawson_slope(Value x, Value y) { return 1 - x * y * 2; }
Value log_ndtr_slope(Value x, Value y) { return exp(x * x * -0.5 - 0.5 * std::log(2 * pi) - y); }
Value i0e_slope(Value x, Value y) { return library::bessel_i1e(x) - sign(x) * y; }
Value i0_slope(Value x, Value /*y*/) { return select(equal(x, 0), 0, exp(abs(x)) * library::bessel_i1e(x)); }
Value expi_slope(Value x, Value /*y*/) { return exp(x) / x; }
Value sine_integral_slope(Value x, Value /*y*/) { return library::sine_ratio(x); }
Value cosine_integral_slope(Value x, Value /*y*/) { return cos(x) / x; }
Value i1e_model(const Evaluation& at) {
  return select(equal(at.x[0], 0), at.x[0] * 0.5, library::bessel_i1e(at.x[0]));
}
Value sinc_model(const Evaluation& at) { return library::sine_ratio(at.x[0] * pi); }

/// `pi * x^2 / 2`, less whole turns. Those are taken off `x` first, since its square would round.
Value fresnel_angle(Value x) {
  const Value rest = x % 2;
  return rest * (x - rest * 0.5) % 2 * pi;
}

Value fresnel_sine_slope(Value x, Value /*y*/) { return sin(fresnel_angle(x)); }
Value fresnel_cosine_slope(Value x, Value /*y*/) { return cos(fresnel_angle(x)); }

Value mantissa_slope(Value x, Value y) {
  return library::with_no_slope(select(library::is_finite(x) & not_equal(x, 0), y / x, 1));
}

Value expn_model(const Evaluation& at) {
  const Value by_order = library::mark_missing(sloped(at.x[0], full_like(at.y, kNaN)), "the order of expn");
  return by_order + sloped(at.x[1], -at.shifted({-1, 0}));
}

/// The last parameter is the one below.
Value hypergeometric_model(const Evaluation& at) {
  const size_t count = at.x.size() - 1;
  const Value x = at.x.back();
  Value ratio = 1 / at.x[count - 1];
  for (size_t i = 0; i + 1 < count; ++i) ratio = ratio * at.x[i];
  Value model = sloped(x, ratio * at.shifted(std::vector<double>(count, 1)));
  for (size_t i = 0; i < count; ++i) {
    auto parameters = map_each(subrange(at.x, 0, count), [](Value value) { return SeriesParameter{value}; });
    parameters[i].slope = 1;
    model = model +
            sloped(at.x[i], hypergeometric(subrange(parameters, 0, count - 1), {parameters.back()}, x).slope);
  }
  return model;
}

/// Those of one array that an export leaves no name of.
const std::vector<SpecialFunction>& inline_functions() {
  static const std::vector<SpecialFunction> kFunctions{
      {"dawsn",
       with_slope<dawson_slope>,
       {{-2.7, -0.20237451091},
        {-0.4, -0.35994348193},
        {0.9, 0.54072431873},
        {4.6, 0.11147226853},
        {11.5, 0.04364454055}}},
      {"digamma",
       like<library::digamma>,
       {{-2.7, -1.1153471291},
        {-0.4, 0.95938078611},
        {0.9, -0.75492694995},
        {4.6, 1.4134406152},
        {11.5, 2.3982391295}}},
      {"erfc",
       like<library::erfc>,
       {{-2.7, 1.9998656673},
        {-0.4, 1.428392355},
        {0.9, 0.20309178758},
        {1.6, 0.023651616655},
        {11.5, 1.7933096436e-59}}},
      {"erfinv",
       like<library::erf_inv>,
       {{-0.6, -0.59511608145}, {0.1, 0.088855990494}, {0.8, 0.90619380244}, {0.998, 2.1851242191}}},
      {"fresnel",
       with_slope<fresnel_sine_slope>,
       {{-2.7, -0.45291748762},
        {-0.4, -0.033359432661},
        {0.9, 0.33977634439},
        {4.6, 0.51619233695},
        {11.5, 0.47440277911}}},
      {"fresnel",
       with_slope<fresnel_cosine_slope>,
       {{-2.7, -0.39249396985},
        {-0.4, -0.39748075917},
        {0.9, 0.76482302127},
        {4.6, 0.56723668229},
        {11.5, 0.510530613}}},
      {"gammaln",
       like<library::lgamma>,
       {{-2.7, -0.071407085316},
        {-0.4, 1.3145245899},
        {0.9, 0.066376239735},
        {4.6, 2.593857154},
        {11.5, 16.292000477}}},
      {"i0e",
       with_slope<i0e_slope>,
       {{-2.7, 0.25818012365},
        {-0.4, 0.69740217056},
        {0.9, 0.4931629661},
        {4.6, 0.19191591515},
        {11.5, 0.11898951301}}},
      {"i1e",
       i1e_model,
       {{-2.7, -0.202699064},
        {-0.4, -0.1367632243},
        {0.9, 0.20211653088},
        {4.6, 0.16949973122},
        {11.5, 0.11369216513}}},
      {"log_ndtr",
       with_slope<log_ndtr_slope>,
       {{-7.3, -29.569769922},
        {-2.7, -5.6644731684},
        {-0.4, -1.0654340492},
        {0.9, -0.20341460976},
        {4.6, -2.1124569337e-06}}},
  };
  return kFunctions;
}

const std::vector<SpecialFunction>& named_functions() {
  static const std::vector<SpecialFunction> kFunctions{
      {"expi",
       with_slope<expi_slope>,
       {{-2.7, -0.019181871827},
        {-0.4, -0.70238011887},
        {0.9, 1.6228117137},
        {4.6, 30.014099296},
        {11.5, 9518.1997602}}},
      {"expn", expn_model, {{1, 0.4, 0.70238011887}, {2, 2.7, 0.015414458808}, {4, 0.9, 0.097812326389}}},
      {"frexp",
       with_slope<mantissa_slope>,
       {{-2.7, -0.675}, {-0.4, -0.8}, {0.9, 0.9}, {4.6, 0.575}, {11.5, 0.71875}}},
      {"hyp1f1",
       hypergeometric_model,
       {{0.7, 1.9, 0.4, 1.1663695077}, {2.3, 0.6, -1.2, -0.44011664298}, {1.4, 3.1, 4.6, 14.742723081}}},
      {"hyp2f1",
       hypergeometric_model,
       {{0.7, 1.9, 2.4, 0.4, 1.3170626386},
        {2.3, 0.6, 2.2, -0.3, 0.84866154926},
        {1.4, 3.1, 5.6, 0.6, 1.8546208108}}},
      {"i0",
       with_slope<i0_slope>,
       {{-2.7, 3.8416509766},
        {-0.4, 1.0404017822},
        {0.9, 1.2129851657},
        {4.6, 19.09262348},
        {11.5, 11746.141519}}},
      {"sici",
       with_slope<sine_integral_slope>,
       {{-2.7, -1.8182120765},
        {-0.4, -0.39646146475},
        {0.9, 0.86047071075},
        {4.6, 1.6324603525},
        {11.5, 1.535712237}}},
      {"sici",
       with_slope<cosine_integral_slope>,
       {{0.4, -0.37880934643}, {2.7, 0.22008487863}, {4.6, -0.19704707972}, {11.5, -0.078570462412}}},
      {"sinc",
       sinc_model,
       {{-2.7, 0.095377076815},
        {-0.4, 0.75682672864},
        {0.9, 0.10929240479},
        {4.6, 0.065811019882},
        {11.5, -0.027679120538}}},
  };
  return kFunctions;
}

/// The argument of a function that may end in `y`: by a test of it or of its size, or by giving back its
/// sign.
Value last_tested(Value y) {
  if (!y.as<Select>()) return part(part(y, Binary{Multiply}), Unary{UnaryOp::Sign});
  const Value test = y.operand(0);
  if (const Value first = part(test, Binary{And})) return part(first, Compare{CompareOp::LessEqual});
  if (!test.as<Compare>()) return {};
  return part(y.operand(1), Unary{UnaryOp::Negate}) && !part(test.operand(0), Unary{UnaryOp::Abs})
             ? test.operand(0)
             : part(test.operand(0), Unary{UnaryOp::Abs});
}

Value as_inline_function(Value y) {
  const Value x = last_tested(y);
  if (!x || x.type() != y.type()) return {};
  Formula formula({x}, y, kLongestInlineFormula);
  if (formula.length() < kShortestFormula || aligned_with(x, y) != x) return {};
  for (const SpecialFunction& function : inline_functions()) {
    if (!formula.has_values(function.samples)) continue;
    for (int order = 1; order < kOrders; ++order) y = library::with_slope_of(y, function.model({{x}, y}));
    return function.model({{x}, y});
  }
  return {};
}

// Functions of several arrays cannot be sampled, since an export shares a constant argument with the
// formula's own constants. They are told by the cases that they end in.

bool is_of_loop(Value x) { return x && x.as<While>(); }

/// After the cases for the edges of the domain: `x >= 1 && x > a ? 1 - fraction : series`, or for the upper
/// function `x < 1 || x < a ? 1 - series : fraction`.
Value as_incomplete_gamma(Value y) {
  Value choice = unless_number(y, kNaN);
  for (const double edge : {1, 0})
    choice = unless_number(choice, edge) ? unless_number(choice, edge) : choice;
  const Value test = part(choice, Select{});
  const bool is_lower = static_cast<bool>(part(test, Binary{And}));
  const Value order = part(test, Binary{is_lower ? And : Or}, 1);
  const Compare comparison{is_lower ? CompareOp::Greater : CompareOp::Less};
  const Value x = part(order, comparison, 0);
  const Value a = part(order, comparison, 1);
  const Value direct = part(choice, Select{}, 2);
  const Value other = part(part(choice, Select{}, 1), Binary{Subtract}, 1);
  const Value series = is_lower ? direct : other;
  const Value fraction = is_lower ? other : direct;
  const Value exponent = part(part(fraction, Binary{Multiply}, 1), Unary{UnaryOp::Exp});
  if (!are_same(part(series, Binary{Divide}, 1), a) || !is_of_loop(part(fraction, Binary{Multiply})) ||
      !is_of_loop(part(part(series, Binary{Divide}), Binary{Multiply})) ||
      !are_same(part(part(exponent, Binary{Subtract}), Binary{Subtract}, 1), x))
    return {};
  const Value by_x = sloped(x, exp((a - 1) * log(x) - x - library::lgamma(a)));
  const Value model = by_x + sloped(a, incomplete_gamma_slope(a, x));
  return is_lower ? model : -model;
}

/// After the cases for the edges: `x < (a + 1) / (a + b + 2) ? tail : 1 - tail`.
Value as_incomplete_beta(Value y) {
  const Value choice = unless_number(unless_number(unless_number(y, kNaN), 1), 0);
  const Value tail = part(choice, Select{}, 1);
  const Compare less{CompareOp::Less};
  const Value x = part(part(choice, Select{}), less);
  const Value mean = part(part(choice, Select{}), less, 1);
  const Value total = beside_number(part(mean, Binary{Divide}, 1), Add, 2);
  const Value a = part(total, Binary{Add}, 0);
  const Value b = part(total, Binary{Add}, 1);
  if (!are_same(beside_number(part(mean, Binary{Divide}), Add, 1), a) ||
      !is_of_loop(part(tail, Binary{Multiply})) ||
      part(part(choice, Select{}, 2), Binary{Subtract}, 1) != tail)
    return {};
  const Value log_beta = library::lgamma(a) + library::lgamma(b) - library::lgamma(a + b);
  const Value by_x = sloped(x, exp((a - 1) * log(x) + (b - 1) * log1p(-x) - log_beta));
  const Value by_a = sloped(a, incomplete_beta_slope(a, b, x, true));
  return by_x + by_a + sloped(b, incomplete_beta_slope(a, b, x, false));
}

/// The argument of `gammasgn(x) * exp(gammaln(x))`.
Value gamma_argument(Value y) {
  const Value logarithm = part(part(y, Binary{Multiply}, 1), Unary{UnaryOp::Exp});
  const bool has_model = logarithm && library::without_slope(logarithm) != logarithm;
  return part(has_model ? logarithm.operand(1) : logarithm, Composite{"lgamma"});
}

/// `m == 0 ? 1 : gamma(z + m) / gamma(z)`
Value as_pochhammer(Value y) {
  const Value quotient = unless_number(y, 1);
  const Value sum = gamma_argument(part(quotient, Binary{Divide}));
  const Value test = beneath_views(part(y, Select{}));
  const Value z = gamma_argument(beneath_views(part(quotient, Binary{Divide}, 1)));
  const Compare same{CompareOp::Equal};
  const bool matches = is_number(part(test, same, 1), 0) &&
                       are_same(beneath_views(part(sum, Binary{Add}, 1)), beneath_views(part(test, same))) &&
                       are_same(beneath_views(part(sum, Binary{Add}, 0)), beneath_views(z));
  return matches ? quotient : Value{};
}

/// Unless an argument is NaN: `sign(a) * (abs(a) > 1 ? (abs(a) * abs(h) <= 0.67 ? ... : ...) : ...)`.
Value as_owens_t(Value y) {
  const Value choice = part(unless_number(y, kNaN), Binary{Multiply}, 1);
  const Value test = part(part(choice, Select{}, 1), Select{});
  const Compare at_most{CompareOp::LessEqual};
  if (!is_number(part(test, at_most, 1), 0.67)) return {};
  const auto argument = [&](int position) {
    const Value x =
        part(beneath_views(part(part(test, at_most), Binary{Multiply}, position)), Unary{UnaryOp::Abs});
    const Value aligned = x ? aligned_with(x, test) : Value{};
    return aligned ? convert(aligned, y.element()) : Value{};
  };
  const Value a = argument(0);
  const Value h = argument(1);
  if (!a || !h || a.type() != y.type() || h.type() != y.type()) return {};
  const Value widened = a * a + 1;
  const Value by_h = sloped(h, exp(h * h * -0.5) * erf(a * h / std::numbers::sqrt2) / -std::sqrt(8 * pi));
  return by_h + sloped(a, exp(h * h * widened * -0.5) / (widened * (2 * pi)));
}

/// A call of a named function. Each argument is a value of its own, so that a sample can stand for it.
struct Call {
  const RegionBuilder& function;
  Values arguments;
  Values results;

  Call(const RegionBuilder& its_function, const Values& given)
      : function(its_function),
        arguments(map_each(given, [](Value x) { return x.graph().add(Reshape{x.shape()}, {x}).result(); })),
        results(function(arguments)) {}

  Value with_rule(const SpecialFunction& special, size_t position, int orders) const {
    const Value y = results.at(position);
    if (orders == 0) return y;
    const Values aligned = map_each(arguments, [&](Value x) { return aligned_with(x, y); });
    if (contains(aligned, Value{})) return y;
    const auto shifted = [&](const std::vector<double>& steps) {
      Values moved = arguments;
      for (size_t i = 0; i < steps.size(); ++i)
        moved[i] = steps[i] < 0 ? moved[i] - -steps[i] : moved[i] + steps[i];  // It may be unsigned.
      return Call(function, moved).with_rule(special, position, orders - 1);
    };
    const Evaluation evaluation{map_each(aligned, [&](Value x) { return convert(x, y.element()); }),
                                with_rule(special, position, orders - 1), shifted};
    return library::with_slope_of(y, special.model(evaluation));
  }
};

}  // namespace

Value special_model(Value y) {
  if (is_half(y.element())) return {};
  for (const auto form :
       {as_inline_function, as_incomplete_gamma, as_incomplete_beta, as_pochhammer, as_owens_t}) {
    if (const Value model = form(y)) return model;
  }
  return {};
}

size_t special_arity(std::string_view name) {
  const auto found = std::ranges::find(named_functions(), name, &SpecialFunction::name);
  return found == named_functions().end() ? 0 : found->samples[0].size() - 1;
}

Values call_special(std::string_view name, const RegionBuilder& function, const Values& arguments) {
  const Call call(function, arguments);
  Values results = call.results;
  for (size_t i = 0; i < results.size(); ++i) {
    const ElementType type = real_type(results[i].element());
    if (type != ElementType::F32 && type != ElementType::F64) continue;
    Formula formula(call.arguments, results[i], kLongestNamedFormula);
    for (const SpecialFunction& special : named_functions()) {
      if (special.name == name && formula.has_values(special.samples))
        results[i] = call.with_rule(special, i, kOrders);
    }
  }
  return results;
}

}  // namespace ferrule::import::stablehlo
