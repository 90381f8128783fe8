#include "library/matrices.hpp"

#include "../../runtime/dense/options.h"
#include "ir/routines.hpp"
#include "support/utility.hpp"

namespace ferrule::library {

using namespace ir;

Shape batch_shape(Value a, const Shape& rest) { return joined(subrange(a.shape(), 0, a.rank() - 2), rest); }

Value conjugate(Value x) {
  if (!is_complex(x.element())) return x;
  const Value real = real_part(x);
  return binary(BinaryOp::Complex, real, -unary(UnaryOp::Imag, x));
}

Value real_part(Value x) { return is_complex(x.element()) ? unary(UnaryOp::Real, x) : x; }
Value transposed(Value a) { return move_axis(a, a.rank() - 1, a.rank() - 2); }
Value rows(Value a, const Size& begin, const Size& end) {
  return slice_axis(a, a.rank() - 2, begin, end - begin);
}
Value columns(Value a, const Size& begin, const Size& end) {
  return slice_axis(a, a.rank() - 1, begin, end - begin);
}

Value depth_below_diagonal(Value a) {
  const Type type{ElementType::I32, a.shape()};
  const Value row = iota(a.graph(), type, a.rank() - 2);
  return row - iota(a.graph(), type, a.rank() - 1);
}

Value diagonal(Value a) {
  const Size count = min(row_count(a), column_count(a));
  if (!column_count(a).is_constant()) {
    const Value square = columns(rows(a, 0, count), 0, count);
    return sum(select(equal(depth_below_diagonal(square), 0), square, 0), {a.rank() - 1});
  }
  const Value flat = reshape(a, batch_shape(a, {row_count(a) * column_count(a)}));
  return slice_axis(flat, a.rank() - 2, 0, count, column_count(a).constant() + 1);
}

Value identity_like(Value a) { return convert(equal(depth_below_diagonal(a), 0), a.element()); }

Value hermitian_from_lower(Value a) {
  const Value depth = depth_below_diagonal(a);
  const Value lower = select(depth > 0, a, convert(real_part(a), a.element()));
  return select(depth < 0, adjoint(a), lower);
}

int across_lanes(Value a, int64_t largest_order) {
  const Size order = max(row_count(a), column_count(a));
  // The larger a matrix is, the better it fills vectors on its own.
  const int64_t fewest = provably_at_most(order, 12) || largest_order > 64 ? 4 : 8;
  const bool suits = !is_complex(a.element()) && provably_at_most(order, largest_order) &&
                     !provably_at_most(element_count(batch_shape(a)), fewest - 1);
  return suits ? DENSE_ACROSS_LANES : 0;
}

Values run_routine(RoutineKind kind, int option, const Values& operands,
                   const std::vector<RoutineArray>& results, size_t shaped_by) {
  const Value matrix = operands[shaped_by];
  const Shape batch = batch_shape(matrix);
  const Routine op{kind, matrix.element(), row_count(matrix), column_count(matrix), option};
  const RoutineForm form = form_of(op);
  Values flat;
  for (Value x : operands) {
    if (x.rank() == matrix.rank()) x = transposed(x);
    flat.push_back(reshape(bitcast(x, real_type(x.element())),
                           {element_count(batch), form.operands[flat.size()].shape[0]}));
  }
  const Node& node = matrix.graph().add(op, flat);
  Values shaped;
  for (const auto& [element, shape] : results) {
    Shape stored = joined(batch, Shape(shape.rbegin(), shape.rend()));
    if (is_complex(element)) stored.emplace_back(2);
    const Value x = bitcast(reshape(node.result(static_cast<int>(shaped.size())), stored), element);
    shaped.push_back(shape.size() == 2 ? transposed(x) : x);
  }
  return shaped;
}

}  // namespace ferrule::library
