#include "derive/library_rules.hpp"

#include <numbers>

#include "derive/forward.hpp"
#include "library/activations.hpp"
#include "library/attention.hpp"
#include "library/elementary.hpp"
#include "library/floats.hpp"
#include "library/fourier.hpp"
#include "library/matrices.hpp"
#include "library/ordering.hpp"
#include "library/quantization.hpp"
#include "library/slopes.hpp"
#include "library/special.hpp"
#include "library/statistics.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;
using Form = LibraryRule::Form;

/// A function of one array, whose tangent is `tangent(node, x, y, t)`.
template <class Build, class Tangent>
LibraryRule rule_of(Build build, Tangent tangent, Form form = Form::Elementwise) {
  return {[=](const Node& node, const Values& x) { return Values{build(node, x[0])}; },
          [=](const Node& node, const Values& t) {
            return Values{tangent(node, node.operands[0], node.result(), t[0])};
          },
          {},
          form};
}

LibraryRule with_slope(Value (*function)(Value), Value (*slope)(Value x, Value y)) {
  return rule_of([=](const Node&, Value x) { return function(x); },
                 [=](const Node&, Value x, Value y, Value t) { return t * slope(x, y); });
}

/// For a function of two arrays that is differentiable in the second alone.
LibraryRule with_second_slope(Value (*function)(Value, Value), Value (*slope)(Value, Value),
                              std::string first) {
  return {[=](const Node&, const Values& x) { return Values{function(x[0], x[1])}; },
          [=](const Node& node, const Values& t) {
            const Value known = t[1] ? t[1] * slope(node.operands[0], node.operands[1]) : Value{};
            return Values{plus(known, missing_tangent(node.result(), {t[0]}, first))};
          },
          {},
          Form::Elementwise};
}

void add_special_rules(LibraryRules& rules) {
  using std::numbers::inv_sqrtpi;
  rules.insert({
      {"asin", with_slope(library::asin, [](Value x, Value) { return 1 / sqrt((1 - x) * (1 + x)); })},
      {"acos", with_slope(library::acos, [](Value x, Value) { return -1 / sqrt((1 - x) * (1 + x)); })},
      {"atan", with_slope(library::atan, [](Value x, Value) { return 1 / (x * x + 1); })},
      {"sinh", with_slope(library::sinh, [](Value x, Value) { return library::cosh(x); })},
      {"cosh", with_slope(library::cosh, [](Value x, Value) { return library::sinh(x); })},
      {"asinh", with_slope(library::asinh, [](Value, Value y) { return 1 / library::cosh(y); })},
      {"acosh", with_slope(library::acosh, [](Value x, Value) { return 1 / (sqrt(x - 1) * sqrt(x + 1)); })},
      {"atanh", with_slope(library::atanh, [](Value x, Value) { return 1 / ((1 - x) * (1 + x)); })},
      {"erfc", with_slope(library::erfc, [](Value x, Value) { return exp(-(x * x)) * (-2 * inv_sqrtpi); })},
      {"erf_inv",
       with_slope(library::erf_inv, [](Value, Value y) { return exp(y * y) * (0.5 / inv_sqrtpi); })},
      {"lgamma", with_slope(library::lgamma, [](Value x, Value) { return library::digamma(x); })},
      {"digamma",
       with_slope(library::digamma, [](Value x, Value) { return library::polygamma(full_like(x, 1), x); })},
      {"polygamma", with_second_slope(
                        library::polygamma, [](Value n, Value x) { return library::polygamma(n + 1, x); },
                        "the order of polygamma")},
      {"zeta", with_second_slope(
                   library::zeta, [](Value s, Value q) { return library::zeta(s + 1, q) * -s; },
                   "the exponent of zeta")},
      {"bessel_i1e",
       {.rebuild = [](const Node&, const Values& x) { return Values{library::bessel_i1e(x[0])}; },
        .form = Form::Elementwise}},
  });
}

Values log_add_exp_tangents(const Node& node, const Values& t) {
  const auto share = [&](int i) {
    const Value own = node.operands[i];
    const Value other = node.operands[1 - i];
    return t[i] ? t[i] * logistic(select(equal(own, other) & library::is_infinite(own), 0, own - other))
                : Value{};
  };
  const Value first = share(0);
  return {plus(first, share(1))};
}

/// The exponential is masked before it is taken, or it would overflow where it is not chosen.
LibraryRule exponential_unit(Value (*function)(Value, double), bool scales_exponent) {
  const auto alpha = [](const Node& node) { return attribute<double>(node, "alpha"); };
  return rule_of([=](const Node& node, Value x) { return function(x, alpha(node)); },
                 [=](const Node& node, Value x, Value, Value t) {
                   const Value below = select(x > 0, 0, x);
                   const Value slope = scales_exponent ? exp(below / alpha(node)) : exp(below) * alpha(node);
                   return t * select(x > 0, 1, slope);
                 });
}

void add_activation_rules(LibraryRules& rules) {
  rules.insert({
      {"relu", rule_of([](const Node&, Value x) { return library::relu(x); },
                       [](const Node&, Value, Value y, Value t) { return select(y > 0, t, 0); })},
      {"softplus", with_slope(library::softplus, [](Value x, Value) { return logistic(x); })},
      {"elu", exponential_unit(library::elu, false)},
      {"celu", exponential_unit(library::celu, true)},
      {"hard_sigmoid", rule_of(
                           [](const Node& node, Value x) {
                             return library::hard_sigmoid(x, attribute<double>(node, "slope"),
                                                          attribute<double>(node, "offset"));
                           },
                           [](const Node& node, Value, Value y, Value t) {
                             return select((y > 0) & (y < 1), t * attribute<double>(node, "slope"), 0);
                           })},
      {"log_add_exp",
       {[](const Node&, const Values& x) { return Values{library::log_add_exp(x[0], x[1])}; },
        log_add_exp_tangents,
        {},
        Form::Elementwise}},
      {"sloped",
       {[](const Node&, const Values& x) { return Values{library::sloped(x[0], x[1])}; },
        [](const Node& node, const Values& t) { return Values{t[0] ? t[0] * node.operands[1] : Value{}}; },
        {},
        Form::Elementwise}},
      {"with_slope_of",
       {[](const Node&, const Values& x) { return Values{library::with_slope_of(x[0], x[1])}; },
        [](const Node&, const Values& t) { return Values{t[1]}; },
        {},
        Form::Elementwise}},
  });
}

/// The axes that a node reduces, in an operand that may have more leading ones than the node's own.
Axes reduced_axes(const Node& node, Value x) {
  const int added = x.rank() - node.operands[0].rank();
  return map_each(attribute<Dims>(node, "axes"),
                  [&](int64_t axis) { return static_cast<int>(axis) + added; });
}

Value spread(Value reduced, Value x, const Axes& axes) {
  return broadcast(reduced, x.shape(), other_axes(x.rank(), axes));
}

LibraryRule along_axes(Value (*function)(Value, const Axes&),
                       Value (*tangent)(Value x, Value y, Value t, const Axes& axes)) {
  return rule_of(
      [=](const Node& node, Value x) { return function(x, reduced_axes(node, x)); },
      [=](const Node& node, Value x, Value y, Value t) { return tangent(x, y, t, reduced_axes(node, x)); },
      Form::NamedAxes);
}

void add_softmax_rules(LibraryRules& rules) {
  const auto softmax_tangent = [](Value x, Value y, Value t, const Axes& axes) {
    return (t - spread(sum(t * y, axes), x, axes)) * y;
  };
  rules["softmax"] = along_axes(library::softmax, softmax_tangent);
  rules["masked_softmax"] = along_axes(
      [](Value x, const Axes& axes) { return library::masked_softmax(x, axes.at(0)); }, softmax_tangent);
  rules["log_softmax"] = along_axes(library::log_softmax, [](Value x, Value y, Value t, const Axes& axes) {
    return t - spread(sum(t * exp(y), axes), x, axes);
  });
  rules["log_sum_exp"] = along_axes(library::log_sum_exp, [](Value x, Value, Value t, const Axes& axes) {
    return sum(t * library::softmax(x, axes), axes);
  });
}

using LinearMap = Value (*)(const Node& node, Value x);

LibraryRule linear(LinearMap function, LinearMap transposed, Form form = Form::LastAxes) {
  LibraryRule rule =
      rule_of(function, [=](const Node& node, Value, Value, Value t) { return function(node, t); }, form);
  rule.transposed = [=](const Node& node, const Values&, Value cotangent) {
    return transposed(node, cotangent);
  };
  return rule;
}

int axis_count(const Node& node) { return static_cast<int>(attribute<int64_t>(node, "axis_count")); }

Value transposed_real_fft(const Node& node, Value z) {
  Shape high(z.rank(), 0);
  high.back() = node.operands[0].shape().back() - z.shape().back();
  const Value whole = pad(z, scalar(z.graph(), z.element(), 0), Shape(z.rank(), 0), high);
  return library::real_part(library::fft(whole, axis_count(node)));
}

/// Every frequency but the first and the middle one stands for its mirror image too.
Value transposed_inverse_real_fft(const Node& node, Value x) {
  const Value z = library::real_fft(x, axis_count(node));
  const Value frequency = iota(x.graph(), {ElementType::I64, z.shape()}, z.rank() - 1);
  const Value is_alone = equal(frequency, 0) | equal(frequency * 2, size_value(x.graph(), x.shape().back()));
  const Size count = element_count(subrange(x.shape(), x.rank() - axis_count(node)));
  const Value weights =
      select(is_alone, scalar(x.graph(), x.element(), 1), 2) / size_value(x.graph(), count, x.element());
  const library::Parts parts = library::parts_of(z);
  return library::complex_of({parts.re * weights, parts.im * -weights});
}

void add_linear_rules(LibraryRules& rules) {
  const LinearMap fft = [](const Node& node, Value z) { return library::fft(z, axis_count(node)); };
  const LinearMap inverse = [](const Node& node, Value z) {
    return library::inverse_fft(z, axis_count(node));
  };
  const LinearMap mark = [](const Node& node, Value x) {
    return library::mark_missing(x, attribute<std::string>(node, "of"));
  };
  rules["fft"] = linear(fft, fft);
  rules["inverse_fft"] = linear(inverse, inverse);
  rules["real_fft"] = linear([](const Node& node, Value x) { return library::real_fft(x, axis_count(node)); },
                             transposed_real_fft);
  rules["inverse_real_fft"] = linear(
      [](const Node& node, Value z) {
        return library::inverse_real_fft(z, axis_count(node), node.types[0].shape.back());
      },
      transposed_inverse_real_fft);
  rules["missing_tangent"] = linear(mark, mark, Form::Elementwise);
}

/// Integers have no derivative; these rules are for batches and for another precision.
void add_integer_rules(LibraryRules& rules) {
  rules["steps"] = {
      .rebuild = [](const Node&, const Values& x) { return Values{library::mark_as_steps(x[0])}; },
      .form = Form::Elementwise};
  rules["first_positions"] = {
      .rebuild = [](const Node& node,
                    const Values& x) { return Values{library::first_positions_like(node, x)}; },
      .form = Form::LastAxes};
}

}  // namespace

const LibraryRule* find_rule(const Node& node) {
  static const LibraryRules kRules = [] {
    LibraryRules rules;
    add_activation_rules(rules);
    add_factorization_rules(rules);
    add_linear_rules(rules);
    add_integer_rules(rules);
    add_softmax_rules(rules);
    add_special_rules(rules);
    return rules;
  }();
  const auto found = node.as<Composite>() ? kRules.find(node.as<Composite>()->name) : kRules.end();
  return found == kRules.end() ? nullptr : &found->second;
}

bool is_missing(const Node& node) {
  return node.as<Composite>() && node.as<Composite>()->name == "missing_tangent";
}

}  // namespace ferrule::derive
