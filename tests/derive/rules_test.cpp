// Every rule, on seeded inputs, to second order.
#include "derive/properties.hpp"
#include "ir/routines.hpp"
#include "ir/signature.hpp"
#include "library/activations.hpp"
#include "library/convolution.hpp"
#include "library/elementary.hpp"
#include "library/factorizations.hpp"
#include "library/floats.hpp"
#include "library/fourier.hpp"
#include "library/sort.hpp"
#include "library/special.hpp"
#include "library/statistics.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;
using derive::Kind;
using enum ElementType;
namespace lib = library;
using X = const Values&;

/// The inputs are F64, from -1 to 1. The size "n" is 5.
struct Case {
  std::string name;
  std::vector<Shape> shapes;
  std::function<Value(X)> build;
};
using Cases = std::vector<Case>;

const Size n = Size::variable("n");

Value integers(Value beside, const Dims& dims, const Dims& values) {
  return constant(beside.graph(), Tensor::from_integers(I32, dims, values));
}
Value joined_parts(X x) { return lib::complex_of({x[0], x[1]}); }
Value parts(Value z) { return is_complex(z.element()) ? bitcast(z, F64) : z; }

/// One real array that holds all the elements.
Value all_of(X values) {
  return concat(
      map_each(values, [](Value x) { return reshape(parts(x), {element_count(parts(x).shape())}); }), 0);
}

void add_elementwise(Cases& cases) {
  using enum UnaryOp;
  for (const UnaryOp op : {Negate, Abs, Sign, Floor, Ceil, RoundEven, RoundAway, Sqrt, Cbrt, Exp, Expm1, Log,
                           Log1p, Logistic, Tanh, Erf, Sin, Cos, Tan}) {
    const double shift = op == Sqrt || op == Log ? 1.5 : 0;
    const std::string name(to_string(op));
    cases.push_back({name, {{n}}, [=](X x) { return unary(op, x[0] * 0.9 + shift) * x[0]; }});
    if (accepts(op, C128))
      cases.push_back(
          {name + "_complex", {{3}, {3}}, [=](X x) { return parts(unary(op, joined_parts(x))); }});
  }
  using enum BinaryOp;
  for (const BinaryOp op : {Add, Subtract, Multiply, Divide, Remainder, Power, Atan2, Max, Min}) {
    const std::string name(to_string(op));
    cases.push_back({name, {{n}, {n}}, [=](X x) { return sin(binary(op, x[0] + 1.5, x[1] + 1.3)); }});
    if (accepts(op, C128))
      cases.push_back({name + "_complex", {{3}, {3}}, [=](X x) {
                         return parts(binary(op, joined_parts(x), joined_parts({x[1] + 2, x[0]})));
                       }});
  }
  cases.push_back({"select", {{n}, {n}}, [](X x) { return select(x[0] > x[1], x[0] * x[1], exp(x[1])); }});
  cases.push_back({"convert", {{3, 2}}, [](X x) {
                     const Value z = bitcast(x[0], C128) * convert(sum(x[0], {1}), C128);
                     return convert(z, F64) * unary(Imag, z) * unary(Real, z);
                   }});
}

void add_library(Cases& cases) {
  const std::map<std::string, Value (*)(Value)> functions{
      {"relu", lib::relu},
      {"softplus", lib::softplus},
      {"softsign", lib::softsign},
      {"mish", lib::mish},
      {"gelu", lib::gelu},
      {"gelu_tanh", lib::gelu_tanh},
      {"hard_swish", lib::hard_swish},
      {"asin", lib::asin},
      {"acos", lib::acos},
      {"atan", lib::atan},
      {"sinh", lib::sinh},
      {"cosh", lib::cosh},
      {"asinh", lib::asinh},
      {"atanh", lib::atanh},
      {"erfc", lib::erfc},
      {"erf_inv", lib::erf_inv},
      {"bessel_i1e", lib::bessel_i1e},
      {"acosh", [](Value x) { return lib::acosh(x + 2); }},
      {"lgamma", [](Value x) { return lib::lgamma(x + 2); }},
      {"digamma", [](Value x) { return lib::digamma(x + 2); }},
      {"zeta", [](Value x) { return lib::zeta(full_like(x, 2.5), x + 2); }},
      {"elu", [](Value x) { return lib::elu(x, 0.7); }},
      {"celu", [](Value x) { return lib::celu(x, 0.7); }},
      {"log_add_exp", [](Value x) { return lib::log_add_exp(x, x * x); }},
      {"softmax", [](Value x) { return lib::softmax(x, {1}); }},
      {"log_softmax", [](Value x) { return lib::log_softmax(x, {0}); }},
      {"log_sum_exp", [](Value x) { return lib::log_sum_exp(x, {1}); }},
      {"standardize", [](Value x) { return lib::standardize(x, {1}, 1e-3).value; }},
      {"rms_normalize", [](Value x) { return lib::rms_normalize(x, {1}, 1e-3); }},
      {"sort", [](Value x) { return sin(lib::sort({x}, 1, [](X a, X b) { return a[0] < b[0]; })[0]); }},
      {"real_fft", [](Value x) { return parts(exp(lib::real_fft(x, 2))); }},
      {"fft", [](Value x) { return parts(lib::inverse_fft(sin(lib::fft(convert(x, C128), 2)), 1)); }},
      {"inverse_real_fft_even",
       [](Value x) { return lib::inverse_real_fft(joined_parts({x, exp(x)}), 2, 6); }},
      {"inverse_real_fft_odd",
       [](Value x) { return lib::inverse_real_fft(joined_parts({x, exp(x)}), 1, 7); }}};
  for (const auto& [name, function] : functions)
    cases.push_back({name, {{3, 4}}, [f = function](X x) { return f(x[0] * 0.9); }});
}

void add_arrays(Cases& cases) {
  const auto add = [&](const std::string& name, const std::vector<Shape>& shapes,
                       const std::function<Value(X)>& build) {
    cases.push_back(
        {name, shapes, [=](X x) { return sin(build(map_each(x, [](Value a) { return tanh(a); }))); }});
  };
  add("broadcast", {{n, 1}}, [](X x) { return broadcast(x[0], {2, n, 3}, {1, 2}); });
  add("reshape", {{n, 2, 3}}, [](X x) { return reshape(transpose(x[0], {2, 0, 1}), {n, 6}); });
  add("slice", {{n, 6}}, [](X x) { return slice(x[0], {1, 5}, {n - 2, 3}, {1, -2}); });
  add("slices", {{2, 8}},
      [](X x) { return slice_axis(x[0], 1, 1, 2) * slice_axis(x[0], 1, 5, 2) + slice_axis(x[0], 1, 2, 2); });
  add("pad", {{n, 3}, {}}, [](X x) { return pad(x[0], x[1], {2, -1}, {-1, 2}, {1, 2}); });
  add("concat", {{n, 2}, {1, 2}}, [](X x) { return concat({x[0], x[1], full_like(x[1], 1), x[0]}, 0); });
  add("windows", {{n, 7}}, [](X x) { return windows(x[0], {1, 0}, {3, 2}, {2, 1}, {1, 2}); });
  add("windows_apart", {{n, 8}}, [](X x) { return windows(x[0], {0, 1}, {2, 2}, {2, 3}, {1, 1}); });
  add("windows_of_any_size", {{n}, {9, 2}}, [](X x) { return windows(x[1], {0}, {n}, {2}, {1}); });
  add("max_pool", {{n, 4}},
      [](X x) { return reduce(BinaryOp::Max, windows(x[0], {0, 1}, {2, 2}, {1, 2}, {1, 1}), {2, 3}); });
  add("gather", {{n, 3}},
      [](X x) { return gather(x[0], {0}, {integers(x[0], {4}, {1, 1, 9, -2})}, {2, 2}); });
  add("gather_by_data", {{n}}, [](X x) { return take(x[0], 0, convert(x[0] * 3 + 2, I32)); });
  using enum BinaryOp;
  for (const auto combine : std::vector<std::optional<BinaryOp>>{{}, Add, Subtract, Multiply, Max, Min}) {
    for (const OutOfRange rule : {OutOfRange::Clamp, OutOfRange::Drop}) {
      const std::string name =
          fmt::format("scatter_{}_{}", combine ? to_string(*combine) : "set", static_cast<int>(rule));
      add(name, {{n, 3}, {4, 2, 2}},
          [=](X x) { return scatter(x[0], {0}, {integers(x[0], {4}, {1, 2, 9, 1})}, x[1], combine, rule); });
      add(name + "_once", {{n}, {2}},
          [=](X x) { return scatter(x[0], {0}, {convert(sum(x[1], {0}) * 9, I32)}, x[1], combine, rule); });
    }
  }
  for (const BinaryOp op : {Add, Multiply, Max, Min}) {
    add(fmt::format("reduce_{}", to_string(op)), {{n, 2, 2}}, [=](X x) { return reduce(op, x[0], {0, 2}); });
    add(fmt::format("cumulative_{}", to_string(op)), {{2, n}},
        [=](X x) { return cumulative(op, x[0], 1) + cumulative(op, x[0], 0, true); });
  }
  add("fold", {{n, 2}, {}},
      [](X x) { return fold({x[0]}, {x[1]}, {0}, [&](X v) { return Values{sin(v[0]) * x[1] + v[1]}; })[0]; });
  add("dot", {{2, n, 3}, {3, 4, 2}}, [](X x) { return dot(x[0], x[1], {{2}, {0}, {0}, {2}}); });
  add("dot_of_vectors", {{3, 4}, {4}}, [](X x) { return matmul(matmul(x[0], x[1]), x[0]); });
  const auto axes = lib::ConvolutionAxes::features_first(4);
  add("convolution", {{1, 2, n, 4}, {3, 2, 2, 3}},
      [=](X x) { return lib::convolution(x[0], x[1], {axes, axes, axes, {}, {1, 1}, {0, 1}, {}, {2, 1}}); });
  add("strided_convolution", {{2, 4, n, 3}, {2, 2, 3, 2}}, [=](X x) {
    return lib::convolution(x[0], x[1], {axes, axes, axes, {2, 1}, {1, 0}, {1, 0}, {1, 2}, {}, 2});
  });
  add("grouped_convolution", {{2, 4, 3, 3}, {4, 2, 2, 2}},
      [=](X x) { return lib::convolution(x[0], x[1], {axes, axes, axes, {}, {}, {}, {}, {}, 2}); });
}

void add_factorizations(Cases& cases) {
  for (const bool is_complex : {false, true}) {
    const auto add = [&](const std::string& name, const Shape& shape, Value (*build)(Value)) {
      const auto whole = [=](X x) { return parts(build(is_complex ? joined_parts(x) : x[0] + x[1])); };
      cases.push_back(
          {fmt::format("{}_{}{}", name, cases.size(), is_complex ? "_complex" : ""), {shape, shape}, whole});
    };
    for (const Shape& shape : {Shape{3, 3}, Shape{n, n}}) {
      add("cholesky", shape, [](Value a) { return lib::cholesky(a + lib::identity_like(a) * 9); });
      add("solve", shape, [](Value a) {
        return lib::triangular_solve(a + lib::identity_like(a) * 4, sin(a), {.lower = false});
      });
      add("lu_solve", shape, [](Value a) {
        const Values factors = lib::lu(a);
        return lib::lu_solve(lib::take_rows(a, factors[2]), factors[0], sin(a)) * 0.01;
      });
      add("unit_solve", shape, [](Value a) {
        return lib::triangular_solve(a, sin(a), {.left = false, .conjugated = true, .unit_diagonal = true});
      });
    }
    for (const Shape& shape : {Shape{3, 3}, Shape{n, 2}, Shape{2, 2, 3}}) {
      add("lu", shape, [](Value a) { return lib::lu(a)[0]; });
      add("qr", shape, [](Value a) { return all_of(lib::qr(a)); });
    }
    // The phases of vectors are arbitrary, so these use them only in ways where that cancels.
    add("eigh", {3, 3}, [](Value a) {
      const Values r =
          lib::run_routine(RoutineKind::HermitianEigen, 0, {a}, {{a.element(), {3, 3}}, {F64, {3}}});
      return matmul(r[0] * broadcast_to(convert(sin(r[1]), a.element()), {3, 3}), lib::adjoint(r[0]));
    });
    add("svd", {4, 3}, [](Value a) {
      const Values r = lib::run_routine(RoutineKind::SingularValues, 1, {a},
                                        {{F64, {3}}, {a.element(), {4, 3}}, {a.element(), {3, 3}}});
      return matmul(r[1] * broadcast_to(convert(sin(r[0]), a.element()), {4, 3}), lib::adjoint(r[2]));
    });
    add("singular_values", {4, 3},
        [](Value a) { return lib::run_routine(RoutineKind::SingularValues, 0, {a}, {{F64, {3}}})[0]; });
    add("tridiagonal_solve", {n, 4}, [](Value a) {
      const auto band = [&](int k) { return squeeze(lib::columns(a, k, k + 1), {1}); };
      return lib::run_routine(RoutineKind::TridiagonalSolve, 0, {band(0), band(1) + 5, band(2), a},
                              {{a.element(), {n, 4}}}, 3)[0];
    });
  }
}

Value scan(Value start, Value xs, Value w, const Size& count) {
  const Values initial{start, full(start.graph(), {F64, joined({count}, start.shape())}, 0)};
  return all_of(repeat(start.graph(), count, initial, [&](Value i, X state) {
    const Value next = tanh(matmul(state[0], w) + take(lib::transposed(xs), 0, i));
    return Values{next, put(state[1], 0, i, next * state[0])};
  }));
}

void add_control(Cases& cases) {
  cases.push_back({"scan", {{3}, {3, 4}, {3, 3}}, [](X x) { return scan(x[0], x[1], x[2], 4); }});
  cases.push_back(
      {"scan_of_any_length", {{3}, {3, n}, {3, 3}}, [](X x) { return scan(x[0], x[1], x[2], n); }});
  cases.push_back({"loop_that_reads_its_trace", {{n}}, [](X x) {
                     return repeat(x[0].graph(), 7, {x[0]}, [&](Value i, X s) {
                       return Values{put(s[0], 0, i % 3, sin(take(s[0], 0, i) + take(s[0], 0, i + 1)))};
                     })[0];
                   }});
  cases.push_back({"nested_loops", {{2}, {2}, {n}}, [](X x) {
                     const Value zeros = full_like(x[0], 0);
                     return repeat(x[0].graph(), 3, {zeros, zeros, x[0]}, [&](Value i, X outer) {
                       const Value inner = repeat(i.graph(), n, {outer[2]}, [&](Value j, X s) {
                         return Values{sin(s[0] * x[1] + take(x[2], 0, j)) + convert(i, F64)};
                       })[0];
                       return Values{outer[1] * inner, inner, cos(inner)};
                     })[0];
                   }});
  cases.push_back({"branch", {{n}, {n}}, [](X x) {
                     const Value total = sum(x[0], {0});
                     return all_of(
                         branch(convert(total * 2, I32),
                                {[&] { return Values{x[0] * x[1], x[1]}; },
                                 [&] { return Values{sqrt(x[0] * x[0] + total), full_like(x[0], 1)}; },
                                 [&] { return Values{exp(x[1]), x[0]}; }}));
                   }});
  cases.push_back({"branch_in_loop", {{2}}, [](X x) {
                     return repeat(x[0].graph(), 4, {x[0]}, [&](Value, X s) {
                       return if_else(
                           sum(s[0], {0}) > 0, [&] { return Values{sin(s[0]) - 1}; },
                           [&] { return Values{s[0] * x[0] + 0.7}; });
                     })[0];
                   }});
  cases.push_back({"bounded_while", {{2}}, [](X x) {
                     const auto goes_on = [](X s) { return (s[1] < 20) & (sum(s[0], {0}) < 4); };
                     return while_loop({x[0], integer(x[0].graph(), I32, 0)}, goes_on, [&](X s) {
                       return Values{s[0] + exp(x[0] - s[0] * 0.1), s[1] + 1};
                     })[0];
                   }});
}

Cases all_cases() {
  Cases cases;
  for (const auto add : {add_elementwise, add_library, add_arrays, add_factorizations, add_control})
    add(cases);
  return cases;
}

class Rule : public ::testing::TestWithParam<Case> {
 protected:
  Rule() {
    Values inputs;
    for (const Shape& shape : GetParam().shapes)
      inputs.push_back(function_.add_input(fmt::format("x{}", inputs.size()), {F64, shape}));
    function_.add_output("y", GetParam().build(inputs));
  }

  Tensors random_point() {
    return map_each(GetParam().shapes, [&](const Shape& shape) {
      return random_tensor(F64, to_dims(substitute(shape, {{"n", 5}})), engine_);
    });
  }

  Function function_;
  std::mt19937 engine_;
};

TEST_P(Rule, HoldsToSecondOrder) {
  const Probe probe(function_, random_point(), 1);
  probe.expect_finite_differences();
  probe.expect_adjoint();
  probe.expect_jacobian();
  probe.expect_hvp();
  probe.expect_hessian();
  for (const Kind kind : {Kind::Jvp, Kind::Vjp}) {
    const Function derived = probe.derivative(kind);
    const Probe second(derived, probe.inputs_of(kind), 2);
    second.expect_adjoint();
  }
}

TEST_P(Rule, MapsOverEachInputAndOverAll) {
  const Axes all = axis_range(0, static_cast<int>(GetParam().shapes.size()));
  for (const Axes& positions : joined({all}, map_each(all, [](int i) { return Axes{i}; }))) {
    std::vector<Tensors> members(4, random_point());
    for (Tensors& member : members) {
      for (const int i : positions) member[i] = random_point()[i];
    }
    expect_batch(function_, positions, members);
  }
}

INSTANTIATE_TEST_SUITE_P(All, Rule, ::testing::ValuesIn(all_cases()),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace ferrule::testing
