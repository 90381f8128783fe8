// Reductions and products. Floats accumulate in double and are rounded once.
#include "interpreter/arrays.hpp"
#include "interpreter/elementwise.hpp"
#include "support/utility.hpp"

namespace ferrule::interpreter {
namespace {

ElementType accumulator_type(ElementType type) {
  if (is_float(type)) return ElementType::F64;
  return is_complex(type) ? ElementType::C128 : type;
}

int64_t count_along(const Tensor& x, const ir::Axes& axes) { return element_count(pick(x.dims(), axes)); }

/// `x` in the type `wide`, with one axis for each of the three groups of its own.
Tensor grouped(const Tensor& x, ElementType wide, const ir::Axes& a, const ir::Axes& b, const ir::Axes& c) {
  return convert(transpose(x, joined(joined(a, b), c)), wide)
      .reshaped({count_along(x, a), count_along(x, b), count_along(x, c)});
}

/// [batch, rows, depth] times [batch, depth, columns].
template <class Number>
Tensor multiply_matrices(const Tensor& left, const Tensor& right) {
  const int64_t rows = left.dims()[1];
  const int64_t depth = left.dims()[2];
  const int64_t columns = right.dims()[2];
  Tensor result(left.type(), {left.dims()[0], rows, columns});
  auto* sums = reinterpret_cast<Number*>(result.mutable_data());
  const std::byte* const right_data = right.data();
  for (int64_t row = 0; row < left.dims()[0] * rows; ++row, sums += columns) {
    for (int64_t k = 0; k < depth; ++k) {
      const auto factor = left.load<Number>(row * depth + k);
      const std::byte* others = right_data + (row / rows * depth + k) * columns * sizeof(Number);
      for (int64_t j = 0; j < columns; ++j) {
        Number other;
        std::memcpy(&other, others + j * sizeof(Number), sizeof(Number));
        sums[j] += factor * other;
      }
    }
  }
  return result;
}

}  // namespace

Tensor as_rows(const Tensor& x, const ir::Axes& axes) {
  const ir::Axes others = ir::other_axes(x.rank(), axes);
  return transpose(x, joined(others, axes)).reshaped({count_along(x, others), count_along(x, axes)});
}

Tensor reduce(const ir::Reduce& op, const Tensor& x, const Dims& dims) {
  const Tensor rows = as_rows(x, op.axes);
  const int64_t length = rows.dims()[1];
  Tensor result = filled(ir::identity_of(op.op, accumulator_type(x.type())), dims);
  for (int64_t i = 0; i < rows.count(); ++i) combine(op.op, result, i / length, rows, i, result, i / length);
  return convert(result, x.type());
}

Tensor cumulative(const ir::Cumulative& op, const Tensor& x) {
  const Tensor wide = convert(x, accumulator_type(x.type()));
  Tensor result = Tensor::from_bytes(wide.type(), wide.dims(), wide.data());
  const int64_t stride = element_count(subrange(x.dims(), op.axis + 1));
  for (int64_t step = 0; step < x.count(); ++step) {
    if (step / stride % x.dims()[op.axis] == 0) continue;
    const int64_t i = op.reverse ? x.count() - 1 - step : step;
    combine(op.op, result, op.reverse ? i + stride : i - stride, result, i, result, i);
  }
  return convert(result, x.type());
}

Tensor dot(const ir::Dot& op, const Tensor& left, const Tensor& right, const Dims& dims) {
  const ElementType type = op.accumulator.value_or(left.type());
  const ElementType wide = is_integer(type) ? ElementType::U64 : accumulator_type(type);
  const ir::Axes rows = ir::other_axes(left.rank(), joined(op.left_batch, op.left_contracted));
  const ir::Axes columns = ir::other_axes(right.rank(), joined(op.right_batch, op.right_contracted));
  const Tensor a = grouped(left, wide, op.left_batch, rows, op.left_contracted);
  const Tensor b = grouped(right, wide, op.right_batch, op.right_contracted, columns);
  const auto finish = [&](const Tensor& sums) { return convert(sums, type).reshaped(dims); };
  if (is_integer(type)) return finish(multiply_matrices<uint64_t>(a, b));
  return finish(is_float(type) ? multiply_matrices<double>(a, b)
                               : multiply_matrices<std::complex<double>>(a, b));
}

}  // namespace ferrule::interpreter
