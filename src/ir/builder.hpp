// Builds tensor IR so that a lowering reads like its formula: `x * logistic(x)`.
//
// Each function adds nodes at the cursor of its operands' graph and throws an Error if they do not suit it.
// Where sizes must agree or fit and that cannot be proved, it adds a Require, so a call checks it instead.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace ferrule::ir {

// Sources.

Value constant(Graph& graph, Tensor value);
Value weight(Graph& graph, std::string name, Tensor value);
Value scalar(Graph& graph, ElementType type, double value);
/// Exact for every 64-bit integer, unlike `scalar`.
Value integer(Graph& graph, ElementType type, int64_t value);
Value full(Graph& graph, const Type& type, double value);
Value full_like(Value like, double value);
Value iota(Graph& graph, Type type, int axis);
Value size_value(Graph& graph, const Size& size, ElementType type = ElementType::I64);
/// A tensor of shape `dims` that holds `sizes`.
Value size_tensor(Graph& graph, const std::vector<Size>& sizes, const Dims& dims, ElementType type);

// Constraints.

/// Does nothing if `condition` always holds. One that never does fails only the calls that reach it.
void require(Graph& graph, const Size& condition, std::string message, std::vector<Size> details = {});
/// `x` under a shape whose extents equal its own in every call that succeeds.
Value with_shape(Value x, const Shape& shape);

// Elementwise. Operands have one shape, except that a scalar is broadcast; element types never convert.
// On Bool, Add and Max mean Or, and Multiply and Min mean And, here and in reductions and scatters.

Value unary(UnaryOp op, Value x);
Value binary(BinaryOp op, Value a, Value b);
Value compare(CompareOp op, Value a, Value b);
Value convert(Value x, ElementType to);
Value bitcast(Value x, ElementType to);

/// A value, or a number that takes the element type of the value beside it.
class Operand {
 public:
  Operand(Value value) : value_(value) {}      // NOLINT(google-explicit-constructor)
  Operand(double number) : number_(number) {}  // NOLINT(google-explicit-constructor)
  Value beside(const Operand& other) const;

 private:
  Value value_;
  double number_ = 0;
};

/// At least one of the choices is a value.
Value select(Value condition, const Operand& if_true, const Operand& if_false);

Value operator+(const Operand& a, const Operand& b);
Value operator-(const Operand& a, const Operand& b);
Value operator*(const Operand& a, const Operand& b);
Value operator/(const Operand& a, const Operand& b);
Value operator%(const Operand& a, const Operand& b);
Value operator&(const Operand& a, const Operand& b);
Value operator|(const Operand& a, const Operand& b);
Value operator^(const Operand& a, const Operand& b);
Value operator<<(const Operand& a, const Operand& b);
/// Arithmetic for signed types, logical for unsigned ones.
Value operator>>(const Operand& a, const Operand& b);
Value operator<(const Operand& a, const Operand& b);
Value operator<=(const Operand& a, const Operand& b);
Value operator>(const Operand& a, const Operand& b);
Value operator>=(const Operand& a, const Operand& b);
/// `==` on values is identity, so these two have names.
Value equal(const Operand& a, const Operand& b);
Value not_equal(const Operand& a, const Operand& b);
Value maximum(const Operand& a, const Operand& b);
Value minimum(const Operand& a, const Operand& b);
Value pow(const Operand& a, const Operand& b);

inline Value operator-(Value x) { return unary(UnaryOp::Negate, x); }
inline Value operator~(Value x) { return unary(UnaryOp::Not, x); }
inline Value abs(Value x) { return unary(UnaryOp::Abs, x); }
inline Value sign(Value x) { return unary(UnaryOp::Sign, x); }
inline Value floor(Value x) { return unary(UnaryOp::Floor, x); }
inline Value ceil(Value x) { return unary(UnaryOp::Ceil, x); }
inline Value sqrt(Value x) { return unary(UnaryOp::Sqrt, x); }
inline Value exp(Value x) { return unary(UnaryOp::Exp, x); }
inline Value expm1(Value x) { return unary(UnaryOp::Expm1, x); }
inline Value log(Value x) { return unary(UnaryOp::Log, x); }
inline Value log1p(Value x) { return unary(UnaryOp::Log1p, x); }
inline Value logistic(Value x) { return unary(UnaryOp::Logistic, x); }
inline Value tanh(Value x) { return unary(UnaryOp::Tanh, x); }
inline Value erf(Value x) { return unary(UnaryOp::Erf, x); }
inline Value sin(Value x) { return unary(UnaryOp::Sin, x); }
inline Value cos(Value x) { return unary(UnaryOp::Cos, x); }
inline Value is_nan(Value x) { return not_equal(x, x); }

// Views. One that changes nothing adds no node.

/// Axis `k` of `x` becomes axis `axes[k]`; the axes may come in any order.
Value broadcast(Value x, const Shape& shape, const Axes& axes);
/// NumPy's rule: the last axes line up.
Value broadcast_to(Value x, const Shape& shape);
/// NumPy's rule for several shapes. A symbolic extent is never taken to be a broadcast 1.
Shape broadcast_shape(const std::vector<Shape>& shapes);
Values broadcast_together(const Values& values);
Value reshape(Value x, const Shape& shape);
/// Inserts axes of extent 1 at these positions of the result.
Value expand_axes(Value x, const Axes& axes);
Value squeeze(Value x, const Axes& axes);
Value transpose(Value x, const Axes& permutation);
Value move_axis(Value x, int from, int to);
/// With no `strides`, all are 1.
Value slice(Value x, const Shape& starts, const Shape& shape, Dims strides = {});
Value slice_axis(Value x, int axis, const Size& start, const Size& extent, int64_t stride = 1);
Value reverse(Value x, const Axes& axes);
Value pad(Value x, Value fill, const Shape& low, const Shape& high, Dims interior = {});
Value concat(Values pieces, int axis);
/// Joins values of one shape along a new axis.
Value stack(const Values& pieces, int axis);
Value windows(Value x, const Axes& axes, const Shape& window, const Dims& strides, const Dims& dilations);

// Indexing by data; see Gather and Scatter in ops.hpp. The starts are broadcast together.

Value gather(Value x, const Axes& axes, const Values& starts, const Shape& window);
Value scatter(Value x, const Axes& axes, const Values& starts, Value updates, std::optional<BinaryOp> combine,
              OutOfRange out_of_range);
/// NumPy's `take`, with indices clamped: the axes of `indices` replace `axis`.
Value take(Value x, int axis, Value indices);
/// `x` with `update`, which lacks `axis`, at the scalar `index`, clamped.
Value put(Value x, int axis, Value index, Value update);

// Reductions. Axes may come in any order.

Value reduce(BinaryOp op, Value x, Axes axes);
inline Value sum(Value x, Axes axes) { return reduce(BinaryOp::Add, x, std::move(axes)); }
/// `combine` takes the accumulators, then the elements.
Values fold(const Values& inputs, const Values& initial, Axes axes, const RegionBuilder& combine);
Value cumulative(BinaryOp op, Value x, int axis, bool reversed = false);
Value dot(Value left, Value right, const Dot& axes);
/// NumPy's `matmul`.
Value matmul(Value left, Value right);

// Control.

Values while_loop(const Values& state, const std::function<Value(const Values&)>& condition,
                  const RegionBuilder& body);
Values repeat(Graph& graph, const Size& count, const Values& state,
              const std::function<Values(Value index, const Values& state)>& body);
/// The results take the shapes of the first case's.
Values branch(Value index, const std::vector<std::function<Values()>>& cases);
Values if_else(Value condition, const std::function<Values()>& if_true,
               const std::function<Values()>& if_false);
Values composite(std::string name, Attributes attributes, const Values& operands,
                 const RegionBuilder& definition);

}  // namespace ferrule::ir
