// The loops that stand for routines, against the routines of runtime/, both in the interpreter.
#include "optimize/expand_routines.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <random>
#include <set>

#include "../../runtime/dense/options.h"
#include "../../runtime/fourier/lengths.h"
#include "helpers/compiled.hpp"
#include "helpers/expect_close.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/verifier.hpp"
#include "library/factorizations.hpp"
#include "library/fourier.hpp"
#include "library/ordering.hpp"
#include "library/spectra.hpp"
#include "optimize/expand_complex.hpp"
#include "optimize/optimize.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;
using ir::Function;
using enum ElementType;
using enum RoutineKind;
using Tensors = std::vector<Tensor>;

/// The batch, the rows and the columns.
using Sizes = std::array<int64_t, 3>;

/// What the matrices hold. A NaN or an infinity is in the last problem alone.
enum class Fill : uint8_t { Random, Dominant, Ties, Ones, Zeros, Graded, Huge, Tiny, WithNaN, WithInfinity };
using enum Fill;

struct Case {
  RoutineKind kind;
  std::vector<ElementType> elements;
  std::vector<int> options;
  std::vector<Sizes> sizes;
  std::vector<Fill> fills;
};

const std::vector<ElementType> kReals{F32, F64};
const std::vector<ElementType> kNumbers{F32, F64, C64, C128};
const std::vector<Sizes> kSquare{{2, 0, 0}, {0, 3, 3}, {2, 1, 1}, {1, 2, 2}, {3, 7, 7}};
const std::vector<Sizes> kTall = joined(kSquare, {{2, 3, 0}, {2, 4, 1}, {2, 8, 4}});
const std::vector<Sizes> kAny = joined(kTall, {{2, 0, 3}, {2, 1, 4}, {2, 3, 7}});
const std::vector<Sizes> kLists{{2, 0, 0},  {0, 5, 5},     {2, 1, 1},  {3, 9, 9},
                                {3, 20, 6}, {2, 131, 131}, {3, 200, 3}};
const std::vector<Sizes> kSignals{{0, 4, 1},  {2, 1, 1},  {2, 2, 0},   {2, 2, 3},  {2, 9, 1},
                                  {1, 34, 2}, {1, 64, 1}, {1, 101, 1}, {1, 300, 1}};
const std::vector<Fill> kHard{Random, Ties, Ones, Zeros, Graded, Huge, Tiny, WithNaN, WithInfinity};

const std::vector<Case> kCases{
    {Order, {I32}, {1, 3}, kLists, {Random, Ties}},
    {Order, {F32}, {0, 1}, kLists, {Ties, WithNaN}},
    {TruePositions,
     {Bool},
     {0},
     {{2, 0, 0}, {2, 1, 0}, {3, 8, 0}, {2, 9, 0}, {2, 100, 0}},
     {Ties, Ones, Zeros}},
    {Suppress, kReals, {3, 50}, {{2, 0, 2}, {2, 3, 0}, {2, 1, 1}, {3, 20, 3}}, {Random, Ties, WithNaN}},
    {Fourier, kReals, {0, FOURIER_INVERSE, FOURIER_REAL, FOURIER_REAL | FOURIER_INVERSE}, kSignals, {Random}},
    {Fourier, {F32}, {0, FOURIER_INVERSE}, {{2, 0, 2}, {1, 5, 2}}, {Random}},
    {Cholesky, kNumbers, {0}, kSquare, {Dominant, Random, Zeros, WithNaN}},
    {Cholesky, kReals, {DENSE_BY_COLUMNS, DENSE_ACROSS_LANES}, {{3, 7, 7}}, {Dominant}},
    {Lu, kNumbers, {0}, kAny, {Random, Ones, Zeros, Huge, Tiny}},
    {Lu, kReals, {0}, kAny, {WithNaN}},
    {Lu, kReals, {DENSE_BY_COLUMNS, DENSE_ACROSS_LANES}, {{3, 7, 5}}, {Random}},
    {TriangularSolve, kNumbers, {0, DENSE_UNIT_DIAGONAL}, kAny, {Dominant, WithNaN}},
    {TriangularSolve, kReals, {2, 4, 7, 8, 14, 16, 29}, {{3, 6, 4}}, {Dominant, WithNaN}},
    {TridiagonalSolve, kNumbers, {0}, kAny, {Random, Zeros, WithNaN}},
    {TridiagonalSolve, kReals, {DENSE_ACROSS_LANES}, {{3, 6, 2}}, {Random, Ones}},
    {Qr, kNumbers, {0}, kAny, {Random, Zeros, Huge, Tiny, WithNaN}},
    {Qr, kReals, {DENSE_BY_COLUMNS}, {{2, 6, 4}}, {Random}},
    {PivotedQr, kNumbers, {0}, kAny, {Random, Zeros, Huge, Tiny, WithNaN}},
    {ReflectionProduct, kReals, {0}, kTall, {Random, Zeros, WithNaN}},
    {Hessenberg, kNumbers, {0}, kSquare, {Random, Zeros, WithNaN}},
    {Tridiagonal, kNumbers, {0}, kSquare, {Random, Zeros, WithNaN}},
    {HermitianEigen, kNumbers, {0}, kSquare, kHard},
    {HermitianEigen, kReals, {DENSE_VALUES_ONLY, DENSE_ACROSS_LANES}, {{2, 4, 4}}, {Random}},
    {SingularValues, kNumbers, {2}, {{2, 6, 4}}, kHard},
    {SingularValues, {F32, C128}, {0, 1, 2}, kTall, {Random}},
};

bool is_spectral(const Routine& op) { return op.kind == HermitianEigen || op.kind == SingularValues; }

double scale_of(Fill fill, ElementType type) {
  const double huge = real_type(type) == F64 ? 0x1p900 : 0x1p100;
  return fill == Huge ? huge : fill == Tiny ? 1 / huge : 1;
}

/// Its first input only carries the sizes.
Function function_of(const Routine& op, const Size& batch) {
  Function function;
  function.add_input("sizes", {U8, {batch, op.rows, op.columns, 0}});
  const Values operands = map_each(form_of(op).operands, [&](const Type& type) {
    return function.add_input(fmt::format("x{}", function.input_names.size()),
                              {type.element, {batch, type.shape[0]}});
  });
  for (const Value result : function.graph->add(op, operands).results())
    function.add_output(fmt::format("y{}", result.index), result);
  return function;
}

Tensor filled(const Routine& op, const Type& type, int64_t batch, Fill fill, std::mt19937& random) {
  const int64_t length = type.shape[0].constant();
  const int64_t parts = is_complex(op.element) ? 2 : 1;
  const int64_t m = op.rows.constant();
  Tensor x(type.element, {batch, length});
  for (int64_t i = 0; i < x.count(); ++i) {
    const int64_t place = i % length / parts;
    double number = std::uniform_real_distribution(-1.0, 1.0)(random);
    if (fill == Ties || !is_float(type.element))
      number = std::round(number * (op.element == I32 && fill == Random ? 2e9 : 1));
    if (fill == Ones || fill == Zeros) number = fill == Ones ? 1 : 0;
    if (fill == Graded) number = std::ldexp(number, -5 * static_cast<int>(place / m + place % m));
    if ((fill == Dominant || fill == WithNaN) && is_float(type.element) && place % (m + 1) == 0)
      number += 2 * m;
    x.set_double(i, is_float(type.element) ? number * scale_of(fill, type.element) : number);
  }
  if ((fill == WithNaN || fill == WithInfinity) && x.count() > 0 && is_float(type.element))
    x.set_double(x.count() - length + random() % length, fill == WithNaN ? NAN : INFINITY);
  return x;
}

Tensors inputs_for(const Routine& op, int64_t batch, Fill fill) {
  std::mt19937 random(7);
  const int64_t m = op.rows.constant();
  Tensors inputs{Tensor(U8, {batch, m, op.columns.constant(), 0})};
  for (const Type& type : form_of(op).operands) inputs.push_back(filled(op, type, batch, fill, random));
  for (int64_t k = 0; k < batch; ++k) {
    if (op.kind == Order) inputs[2].set_integer(k, k == 0 ? m : k == 1 ? 2 * m / 3 : 2);
    if (op.kind != Suppress) continue;
    inputs[3].set_double(2 * k, 0.1 * static_cast<double>(k + 1));
    inputs[3].set_double(2 * k + 1, k == 0 ? -INFINITY : 0);
    inputs[4].set_integer(2 * k, k == 1 ? 2 : INT64_MAX);
    inputs[4].set_integer(2 * k + 1, k % 2);
  }
  return inputs;
}

/// What is unique in a spectral routine's results: `info`, the values, and how far the vectors are from
/// their defining equations. A problem that failed has NaN for each of the latter.
Tensors invariants(const Routine& op, const Tensor& given, const Tensors& results, double scale) {
  using namespace library;
  Function function;
  Graph& graph = *function.graph;
  const Size batch = given.dims()[0];
  const Size& m = op.rows;
  const Size& n = op.columns;
  const auto matrix = [&](const Tensor& flat, const Size& rows, const Size& columns) {
    return transposed(constant(graph, flat.viewed_as(op.element, to_dims({batch, columns, rows}))));
  };
  const Value info = constant(graph, results.back());
  const auto add = [&](Value x) {
    const Value failed = broadcast(info > 0, x.shape(), {0, 1});
    function.add_output(fmt::format("y{}", function.output_names.size()), select(failed, NAN, x));
  };
  const bool is_eigen = op.kind == HermitianEigen;
  const Value values = constant(graph, results[is_eigen ? 1 : 0]) / scale;
  function.add_output("info", info);
  add(values);
  if (results[is_eigen ? 0 : 1].count() > 0) {
    const Value a = matrix(given, m, n) / scale;
    const Value u = matrix(results[is_eigen ? 0 : 1], m, op.option == 2 ? m : n);
    const Value v = is_eigen ? u : matrix(results[2], n, n);
    const Value stretched = columns(u, 0, n) * broadcast(convert(values, op.element), a.shape(), {0, 2});
    add(matmul(stretched, adjoint(v)) - (is_eigen ? hermitian_from_lower(a) : a));
    for (const Value vectors : {u, v}) add(matmul(adjoint(vectors), vectors));
  }
  return interpreter::run(function, {});
}

/// Brings the part of a result that grows with the matrix back to about 1.
Tensors comparable(const Routine& op, const Tensors& inputs, Tensors results, Fill fill) {
  const double scale = scale_of(fill, op.element);
  if (is_spectral(op)) return invariants(op, inputs[1], results, scale);
  for (int64_t i = 0; i < results[0].count() && scale != 1; ++i) {
    const double number = results[0].double_at(i);
    if (std::abs(std::log2(std::abs(number) / scale)) < 50) results[0].set_double(i, number / scale);
  }
  return results;
}

Function in_reals(const Function& function) {
  Function result = optimize::simplify(optimize::expand_complex(optimize::expand_routines(function)));
  verify(result);
  return result;
}

void expect_fit_for_device(const Function& function, ElementType element) {
  const Node* unfit = find_node(function.body(), [&](const Node& node) {
    const auto is_too_wide = [&](const Type& type) {
      return type.element == F64 && real_type(element) != F64;
    };
    return node.as<Routine>() || node.as<Require>() || node.as<Cumulative>() || node.as<Fold>() ||
           std::ranges::any_of(node.types, is_too_wide);
  });
  EXPECT_EQ(unfit == nullptr ? "" : name_of(unfit->op), "");
}

Routine with_open_sizes(Routine op) {
  const bool is_square = contains(std::array{Cholesky, Hessenberg, Tridiagonal, HermitianEigen}, op.kind);
  op.rows = Size::variable("m", op.kind == Fourier && (op.option & FOURIER_REAL) ? 1 : 0);
  op.columns = is_square ? op.rows : Size::variable("n");
  return op;
}

void expect_like_routine(const Routine& op, int64_t batch, Fill fill,
                         const std::function<Tensors(const Tensors&)>& run) {
  SCOPED_TRACE(fmt::format("{} with option {}: {} of {} x {}, fill {}", symbol_of(op), op.option, batch,
                           op.rows.constant(), op.columns.constant(), static_cast<int>(fill)));
  const Tensors inputs = inputs_for(op, batch, fill);
  expect_close(comparable(op, inputs, run(inputs), fill),
               comparable(op, inputs, interpreter::run(function_of(op, batch), inputs), fill));
}

auto interpreted(const Function& function) {
  return [&function](const Tensors& inputs) { return interpreter::run(function, inputs); };
}

class ExpandRoutines : public ::testing::TestWithParam<size_t> {
 protected:
  const Case& given = kCases[GetParam()];

  Routine routine(ElementType element, int option, const Sizes& sizes) const {
    return {given.kind, element, sizes[1], sizes[2], option};
  }
};

TEST_P(ExpandRoutines, AgreeAtFixedSizes) {
  for (const ElementType element : given.elements) {
    for (const int option : given.options) {
      for (const Sizes& sizes : given.sizes) {
        const Routine op = routine(element, option, sizes);
        const Function expanded = in_reals(function_of(op, sizes[0]));
        expect_fit_for_device(expanded, element);
        for (const Fill fill : given.fills) expect_like_routine(op, sizes[0], fill, interpreted(expanded));
      }
    }
  }
}

TEST_P(ExpandRoutines, AgreeAtOpenSizes) {
  const ElementType element = given.elements.back();
  for (const int option : given.options) {
    const Function open = function_of(with_open_sizes(routine(element, option, {})), Size::variable("b"));
    const Function expanded = optimize::expand_routines(open);
    verify(expanded);
    expect_fit_for_device(in_reals(open), element);
    for (const Sizes& sizes : given.sizes)
      expect_like_routine(routine(element, option, sizes), sizes[0], given.fills[0], interpreted(expanded));
  }
}

INSTANTIATE_TEST_SUITE_P(Each, ExpandRoutines, ::testing::Range<size_t>(0, kCases.size()),
                         [](const auto& info) {
                           const Case& given = kCases[info.param];
                           return fmt::format("{}_{}", form_of({given.kind, given.elements[0], 1, 1, 0}).name,
                                              info.param);
                         });

TEST(ExpandRoutinesCode, AgreesWhenCompiled) {
  std::set<RoutineKind> seen;
  for (const Case& given : kCases) {
    if (!seen.insert(given.kind).second) continue;
    const auto [batch, rows, columns] = given.sizes.back();
    const Routine op{given.kind, given.elements[0], rows, columns, given.options.back()};
    const Function expanded = optimize::expand_routines(function_of(op, batch));
    expect_like_routine(op, batch, given.fills[0],
                        [&](const Tensors& x) { return run_compiled(expanded, x); });
  }
}

TEST(ExpandRoutinesCode, ServesTheLibrary) {
  using namespace library;
  Function function;
  const Value a = function.add_input("a", {F64, {2, Size::variable("m", 1), Size::variable("n", 1)}});
  const Value gram = matmul(a, transposed(a));
  const Value factor = cholesky(gram + identity_like(gram));
  for (const Value y : {triangular_solve(factor, a, {.transposed = true}),
                        singular_decomposition(a, SingularVectors::Thin).values, hermitian_eigen(gram)[1],
                        lu(transposed(a))[0], real_fft(a, 2), first_positions({{a, true}}, a.extent(2))})
    function.add_output(fmt::format("y{}", function.output_names.size()), y);
  const Function expanded = in_reals(optimize::simplify(optimize::inline_composites(function)));
  std::mt19937 random(3);
  for (const Dims& dims : {Dims{2, 6, 3}, Dims{2, 3, 6}}) {
    const Tensors inputs{filled({Lu, F64, 6, 3, 0}, {F64, {18}}, 2, Random, random).reshaped(dims)};
    expect_close(interpreter::run(expanded, inputs), interpreter::run(function, inputs));
  }
}

TEST(ExpandRoutinesCode, DoesNotGrowWithTheProblem) {
  for (const Case& given : kCases) {
    const auto nodes = [&](int64_t length) {
      const Routine op{given.kind, given.elements[0], length, length, given.options[0]};
      return optimize::expand_routines(function_of(op, 2)).graph->node_count();
    };
    EXPECT_LE(nodes(4096), 2 * nodes(256)) << static_cast<int>(given.kind);
  }
}

TEST(ExpandRoutinesCode, RefusesWhatHasNoForm) {
  using ::testing::AllOf;
  using ::testing::HasSubstr;
  for (const auto& [kind, name] :
       {std::pair{Schur, "the Schur form"}, {GeneralEigen, "the general eigenproblem"}}) {
    const Function function = function_of({kind, F32, 3, 3, 0}, 1);
    EXPECT_THAT([&] { optimize::expand_routines(function); },
                ::testing::ThrowsMessage<Error>(AllOf(HasSubstr(name), HasSubstr("without --device"))));
  }
}

}  // namespace
}  // namespace ferrule::testing
