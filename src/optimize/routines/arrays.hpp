// The notation of the routines' formulas: batches of matrices that broadcast as in NumPy.
#pragma once

#include <functional>

#include "ir/builder.hpp"

namespace ferrule::optimize::routines {

constexpr int kDown = 1;
constexpr int kAcross = 2;

/// A value with the axes [batch, rows, columns], a scalar, or a number that takes the type of its neighbour.
/// An extent of 1 broadcasts, and real and complex elements mix. No operation on F32 parts computes in F64,
/// as the primitives' complex quotient and magnitude do.
class Array {
 public:
  Array(ir::Value value) : value_(value) {}      // NOLINT(google-explicit-constructor)
  Array(double number) : number_(number) {}      // NOLINT(google-explicit-constructor)
  operator ir::Value() const { return value_; }  // NOLINT(google-explicit-constructor)

  ir::Graph& graph() const { return value_.graph(); }
  ElementType element() const { return value_.element(); }
  const ir::Shape& shape() const { return value_.shape(); }
  const ir::Size& extent(int axis) const { return value_.extent(axis); }

  friend Array operator+(Array a, Array b) { return apply(ir::BinaryOp::Add, a, b); }
  friend Array operator-(Array a, Array b) { return apply(ir::BinaryOp::Subtract, a, b); }
  friend Array operator*(Array a, Array b) { return apply(ir::BinaryOp::Multiply, a, b); }
  friend Array operator/(Array a, Array b) { return apply(ir::BinaryOp::Divide, a, b); }
  friend Array operator%(Array a, Array b) { return apply(ir::BinaryOp::Remainder, a, b); }
  friend Array operator&(Array a, Array b) { return apply(ir::BinaryOp::And, a, b); }
  friend Array operator|(Array a, Array b) { return apply(ir::BinaryOp::Or, a, b); }
  friend Array operator^(Array a, Array b) { return apply(ir::BinaryOp::Xor, a, b); }
  friend Array operator<<(Array a, Array b) { return apply(ir::BinaryOp::ShiftLeft, a, b); }
  friend Array operator>>(Array a, Array b) { return apply(ir::BinaryOp::ShiftRightLogical, a, b); }
  friend Array minimum(Array a, Array b) { return apply(ir::BinaryOp::Min, a, b); }
  friend Array maximum(Array a, Array b) { return apply(ir::BinaryOp::Max, a, b); }
  friend Array operator<(Array a, Array b) { return apply(ir::CompareOp::Less, a, b); }
  friend Array operator<=(Array a, Array b) { return apply(ir::CompareOp::LessEqual, a, b); }
  friend Array operator>(Array a, Array b) { return b < a; }
  friend Array operator>=(Array a, Array b) { return b <= a; }
  friend Array equal(Array a, Array b) { return apply(ir::CompareOp::Equal, a, b); }
  friend Array where(Array condition, Array if_true, Array if_false);

 private:
  static Array apply(ir::BinaryOp op, Array a, Array b);
  static Array apply(ir::CompareOp op, Array a, Array b);
  ir::Value beside(Array other) const;

  ir::Value value_;
  double number_ = 0;
};
using Arrays = std::vector<Array>;

Array where(Array condition, Array if_true, Array if_false);
/// For each problem of `like`.
Array zeros(Array like, ElementType element, const ir::Size& rows, const ir::Size& columns);
Array identity(Array like, const ir::Size& rows, const ir::Size& columns);

// Indices are I32, unless a type is given.

/// `0, 1, ..., count-1` along `axis`.
Array numbers(ir::Graph& graph, int axis, const ir::Size& count, ElementType type = ElementType::I32);
inline Array row_numbers(Array a) { return numbers(a.graph(), kDown, a.extent(kDown)); }
inline Array column_numbers(Array a) { return numbers(a.graph(), kAcross, a.extent(kAcross)); }
inline Array extent_of(Array a, int axis, ElementType type = ElementType::I32) {
  return size_value(a.graph(), a.extent(axis), type);
}

/// `a[rows, columns]` of each problem. Indices are clamped, and nothing checks that `a` has any element.
Array at(Array a, Array rows, Array columns);
Array rows_at(Array a, Array rows);
Array columns_at(Array a, Array columns);
/// As a row.
inline Array diagonal_of(Array a) { return at(a, column_numbers(a), column_numbers(a)); }
/// `indices`, with these two exchanged.
inline Array exchanged(Array indices, Array first, Array second) {
  return where(equal(indices, first), second, where(equal(indices, second), first, indices));
}

// A reduced axis stays, with an extent of 1.

Array reduced(ir::BinaryOp op, Array x, const ir::Axes& axes);
inline Array total(Array x, int axis) { return reduced(ir::BinaryOp::Add, x, {axis}); }
inline Array lowest(Array x, int axis) { return reduced(ir::BinaryOp::Min, x, {axis}); }
inline Array highest(Array x, int axis) { return reduced(ir::BinaryOp::Max, x, {axis}); }
/// Over the whole batch, as a scalar.
inline Array any(Array flags) { return reduce(ir::BinaryOp::Or, flags, {0, kDown, kAcross}); }
/// The first position of the highest `x` among the `candidates`, which are not NaN; INT32_MAX if none is.
Array first_highest(Array x, Array candidates, int axis);

Array imaginary_part(Array z);
/// |re| + |im|, by which pivots are chosen.
Array rough_size(Array z);
Array largest_part(Array z);
Array squared_size(Array z);
Array magnitude(Array z);
Array hypotenuse(Array x, Array y);
/// The power of 2 at or below `size`, but no subnormal one. A division by it is exact, and makes squares
/// safe.
Array unit_for(Array size);

using Turn = std::function<Arrays(Array turn, const Arrays& state)>;
/// Runs `body` for each turn from 0 to below `count`.
Arrays for_turns(const ir::Size& count, const Arrays& state, const Turn& body);
/// Likewise, but only while some of the flags that `goes_on` gives are true.
Arrays while_any(const ir::Size& most, const Arrays& state,
                 const std::function<Array(const Arrays&)>& goes_on, const Turn& body);
/// How many of the powers 1, `base`, `base`^2, ... are below `size`, which is at most `bound`. With
/// `triangular`, the first counts once, the second twice, and so on.
ir::Size powers_below(const ir::Size& size, int64_t base, int64_t bound, bool triangular = false);

}  // namespace ferrule::optimize::routines
