#include "library/real_matrices.hpp"

#include "../../runtime/dense/options.h"
#include "support/utility.hpp"

namespace ferrule::library {
namespace {

using namespace ir;
/// Beyond this, a vector of matrices is far out of the first cache, and each fills vectors well enough alone.
constexpr int64_t kLargestAcross = 40;

bool is_transposition(Value x) {
  const int rank = x.rank();
  return x.as<Transpose>() &&
         x.as<Transpose>()->permutation == joined(axis_range(0, rank - 2), {rank - 1, rank - 2});
}

/// The axis that `x` reverses, if it does no more.
std::optional<int> reversed_axis(Value x) {
  const auto* op = x.as<Slice>();
  if (op == nullptr || x.shape() != x.operand(0).shape()) return {};
  for (const int axis : {x.rank() - 2, x.rank() - 1}) {
    Dims strides(x.rank(), 1);
    strides[axis] = -1;
    if (op->strides == strides) return axis;
  }
  return {};
}

/// How a matrix follows from the one behind its views: by transposing that, and then reversing.
struct Orientation {
  bool is_transposed = false;
  bool reverses[2] = {};  ///< The rows, the columns.
  Value behind;           ///< As views of the parameter, which cancel once the Composite is inlined.
};

Orientation orientation_of(const MatrixOperand& a) {
  Orientation found{.behind = a.parameter};
  for (Value x = a.given;; x = x.operand(0)) {
    if (is_transposition(x)) {
      found.is_transposed = !found.is_transposed;
      found.behind = transposed(found.behind);
    } else if (const std::optional<int> axis = reversed_axis(x)) {
      found.reverses[(*axis == x.rank() - 1) != found.is_transposed ? 1 : 0] ^= true;
      found.behind = reverse(found.behind, {*axis});
    } else {
      return found;
    }
  }
}

/// The array for a routine that reverses these rows and columns itself, and whether it lies column by column.
std::pair<Value, bool> as_stored(const MatrixOperand& a, bool reverses_rows = false,
                                 bool reverses_columns = false) {
  const Orientation found = orientation_of(a);
  if (found.reverses[0] == reverses_rows && found.reverses[1] == reverses_columns)
    return {found.behind, found.is_transposed};
  const int down = a.parameter.rank() - 2;
  const Value x = reverses_rows ? reverse(a.parameter, {down}) : a.parameter;
  return {reverses_columns ? reverse(x, {down + 1}) : x, false};
}

/// `a` gives the batch and the routine's sizes, and `shapes` the rest of each result's.
Values run(RoutineKind kind, int option, Value a, const Values& operands, const std::vector<Shape>& shapes) {
  const Routine op{kind, a.element(), row_count(a), column_count(a), option};
  const RoutineForm form = form_of(op);
  Values flat;
  for (const Value x : operands)
    flat.push_back(reshape(x, {element_count(batch_shape(a)), form.operands[flat.size()].shape[0]}));
  Values results = a.graph().add(op, flat).results();
  for (size_t i = 0; i < results.size(); ++i) results[i] = reshape(results[i], batch_shape(a, shapes[i]));
  return results;
}

Values factor(RoutineKind kind, int option, const MatrixOperand& a,
              const std::vector<Shape>& further_shapes) {
  const auto [stored, by_columns] = as_stored(a);
  return run(kind, option | (by_columns ? DENSE_BY_COLUMNS : 0), a.parameter, {stored},
             joined({{row_count(a.given), column_count(a.given)}}, further_shapes));
}

Size least_extent(Value a) { return min(row_count(a), column_count(a)); }

}  // namespace

Value real_cholesky(const MatrixOperand& a) {
  return factor(RoutineKind::Cholesky, across_lanes(a.given, kLargestAcross), a, {})[0];
}

Value real_lower_solve(const MatrixOperand& a, const MatrixOperand& b, bool unit_diagonal) {
  // A lower triangle that is a matrix read backwards is that matrix's upper one.
  const Orientation found = orientation_of(a);
  const bool is_upper = found.reverses[0] && found.reverses[1];
  const auto [triangle, by_columns] = as_stored(a, is_upper, is_upper);
  const auto [sides, sides_by_columns] = as_stored(b, is_upper);
  const int option = (unit_diagonal ? DENSE_UNIT_DIAGONAL : 0) | (by_columns ? DENSE_BY_COLUMNS : 0) |
                     (is_upper ? DENSE_UPPER_TRIANGLE : 0) | (sides_by_columns ? DENSE_SIDES_BY_COLUMNS : 0) |
                     across_lanes(b.given, kLargestAcross);
  Value x = run(RoutineKind::TriangularSolve, option, b.parameter, {triangle, sides},
                {{row_count(sides), column_count(sides)}})[0];
  if (sides_by_columns) x = transposed(x);
  return is_upper ? reverse(x, {x.rank() - 2}) : x;
}

Values real_lu(const MatrixOperand& a) {
  return factor(RoutineKind::Lu, across_lanes(a.given, kLargestAcross), a,
                {{least_extent(a.given)}, {row_count(a.given)}});
}

Values real_qr(const MatrixOperand& a) { return factor(RoutineKind::Qr, 0, a, {{least_extent(a.given)}}); }

Value real_reflection_product(Value reflections, Value taus) {
  return run(RoutineKind::ReflectionProduct, 0, reflections, {reflections, taus},
             {{row_count(reflections), column_count(reflections)}})[0];
}

}  // namespace ferrule::library
