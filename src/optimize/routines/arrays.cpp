#include "optimize/routines/arrays.hpp"

#include "library/floats.hpp"
#include "library/matrices.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize::routines {

using namespace ir;
using namespace library;
using enum ElementType;

namespace {

/// Only the constant 1 broadcasts, so there is nothing for a call to check.
Value spread(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return x.graph().add(Broadcast{shape, axis_range(0, x.rank())}, {x}).result();
}

Values aligned(const Values& values, Shape shape = {}) {
  for (const Value x : values) {
    if (shape.empty()) shape = x.shape();
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (shape[axis] == 1) shape[axis] = x.extent(axis);
    }
  }
  return map_each(values, [&](Value x) { return spread(x, shape); });
}

Value line_at(Value a, int axis, Value index) {
  Shape window = a.shape();
  window[axis] = 1;
  return a.graph().add(Gather{{axis}, window}, {a, index}).result();
}

Values values_of(const Arrays& arrays) { return {arrays.begin(), arrays.end()}; }
Arrays arrays_of(const Values& values) { return {values.begin(), values.end()}; }

}  // namespace

Value Array::beside(Array other) const {
  return value_ ? value_ : scalar(other.graph(), real_type(other.element()), number_);
}

Array Array::apply(BinaryOp op, Array a, Array b) {
  const Value x = a.beside(b);
  const Value y = b.beside(a);
  if (op == BinaryOp::Divide && is_complex(y.element())) {
    const Array unit = unit_for(largest_part(y));
    const Array divisor = y / unit;
    return x * (conjugate(divisor) / squared_size(divisor)) / unit;
  }
  if (x.element() == y.element()) {
    const Values both = aligned({x, y});
    return binary(op, both[0], both[1]);
  }
  if (op != BinaryOp::Multiply && op != BinaryOp::Divide)
    return apply(op, convert(x, complex_type(real_type(x.element()))),
                 convert(y, complex_type(real_type(y.element()))));
  if (is_complex(y.element())) return apply(op, y, x);
  return complex_of({apply(op, real_part(x), y), apply(op, imaginary_part(x), y)});
}

Array Array::apply(CompareOp op, Array a, Array b) {
  const Value x = a.beside(b);
  const Value y = b.beside(a);
  const ElementType wider = byte_width(x.element()) >= byte_width(y.element()) ? x.element() : y.element();
  const Values both = aligned({convert(x, wider), convert(y, wider)});
  return compare(op, both[0], both[1]);
}

Array where(Array condition, Array if_true, Array if_false) {
  const Value x = if_true.beside(if_false);
  const Value y = if_false.beside(if_true);
  const ElementType type = is_complex(x.element()) ? x.element() : y.element();
  const Values all = aligned({condition, convert(x, type), convert(y, type)});
  return select(all[0], all[1], all[2]);
}

Array zeros(Array like, ElementType element, const Size& rows, const Size& columns) {
  return full(like.graph(), {element, {like.extent(0), rows, columns}}, 0);
}

Array identity(Array like, const Size& rows, const Size& columns) {
  return identity_like(zeros(like, like.element(), rows, columns));
}

Array numbers(Graph& graph, int axis, const Size& count, ElementType type) {
  Shape shape(3, 1);
  shape[axis] = count;
  return graph.add(Iota{{type, shape}, axis}).result();
}

Array at(Array a, Array rows, Array columns) {
  const Values starts = aligned({numbers(a.graph(), 0, a.extent(0)), rows, columns});
  if (contains(a.shape(), 0)) return full(a.graph(), {a.element(), starts[0].shape()}, 0);
  const Node& points = a.graph().add(Gather{{0, kDown, kAcross}, {1, 1, 1}}, joined(Values{a}, starts));
  return reshape(points.result(), starts[0].shape());
}

Array rows_at(Array a, Array rows) {
  return rows.shape().empty() ? Array(line_at(a, kDown, rows)) : at(a, rows, column_numbers(a));
}

Array columns_at(Array a, Array columns) {
  return columns.shape().empty() ? Array(line_at(a, kAcross, columns)) : at(a, row_numbers(a), columns);
}

Array reduced(BinaryOp op, Array x, const Axes& axes) { return expand_axes(reduce(op, x, axes), axes); }

Array first_highest(Array x, Array candidates, int axis) {
  const Array is_highest = candidates & equal(x, highest(where(candidates, x, -kInfinity), axis));
  return lowest(where(is_highest, numbers(x.graph(), axis, x.extent(axis)), INT32_MAX), axis);
}

Array imaginary_part(Array z) { return is_complex(z.element()) ? unary(UnaryOp::Imag, z) : full_like(z, 0); }

Array rough_size(Array z) {
  return is_complex(z.element()) ? abs(real_part(z)) + abs(imaginary_part(z)) : abs(z);
}

Array largest_part(Array z) {
  return is_complex(z.element()) ? maximum(abs(real_part(z)), abs(imaginary_part(z))) : abs(z);
}

Array squared_size(Array z) { return real_part(z * conjugate(z)); }

Array magnitude(Array z) {
  return is_complex(z.element()) ? hypotenuse(real_part(z), imaginary_part(z)) : Array(abs(z));
}

Array hypotenuse(Array x, Array y) {
  const Array unit = unit_for(maximum(largest_part(x), largest_part(y)));
  return unit * sqrt(squared_size(x / unit) + squared_size(y / unit));
}

Array unit_for(Array size) {
  const bool is_wide = size.element() == F64;
  const double lowest_exponent = is_wide ? 0x1p52 : 0x1p23;
  const Array exponent = Array(bitcast(size, is_wide ? I64 : I32)) & (is_wide ? 2047 : 255) * lowest_exponent;
  return bitcast(maximum(exponent, lowest_exponent), size.element());
}

Arrays for_turns(const Size& count, const Arrays& state, const Turn& body) {
  if (count == 0) return state;
  return arrays_of(repeat(state[0].graph(), count, values_of(state), [&](Value turn, const Values& now) {
    return values_of(body(convert(turn, I32), arrays_of(now)));
  }));
}

Arrays while_any(const Size& most, const Arrays& state, const std::function<Array(const Arrays&)>& goes_on,
                 const Turn& body) {
  if (most == 0) return state;
  Graph& graph = state[0].graph();
  const Values start = joined({integer(graph, I32, 0)}, values_of(state));
  const Region* test = graph.make_region(types_of(start), [&](const Values& now) {
    return Values{(now[0] < size_value(graph, most, I32)) & any(goes_on(arrays_of(subrange(now, 1))))};
  });
  const Region* step = graph.make_region(types_of(start), [&](const Values& now) {
    return joined({now[0] + 1}, values_of(body(now[0], arrays_of(subrange(now, 1)))));
  });
  return arrays_of(subrange(graph.add(While{.is_internal = true}, start, {test, step}).results(), 1));
}

Size powers_below(const Size& size, int64_t base, int64_t bound, bool triangular) {
  Size count;
  for (int64_t power = 1, place = 1; power < bound; power *= base, ++place)
    count += at_least(size, power + 1) * (triangular ? place : 1);
  return count;
}

}  // namespace ferrule::optimize::routines
