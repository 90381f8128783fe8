// The builder's sources, constraints and elementwise ops.
#include "ir/builder.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::ir {
namespace {

/// Gives all operands the shape of the first that is no scalar.
Values aligned(Values operands) {
  const auto shaped = std::ranges::find_if(operands, [](Value x) { return x.rank() > 0; });
  if (shaped == operands.end()) return operands;
  const Shape& shape = shaped->shape();
  for (Value& x : operands) x = x.rank() == 0 ? broadcast(x, shape, {}) : with_shape(x, shape);
  return operands;
}

Value apply(BinaryOp op, const Operand& a, const Operand& b) {
  const Value left = a.beside(b);
  return binary(op, left, b.beside(a));
}

Value apply(CompareOp op, const Operand& a, const Operand& b) {
  const Value left = a.beside(b);
  return compare(op, left, b.beside(a));
}

}  // namespace

Value constant(Graph& graph, Tensor value) { return graph.add(Constant{std::move(value)}).result(); }

Value weight(Graph& graph, std::string name, Tensor value) {
  return graph.add(Weight{std::move(name), std::move(value)}).result();
}

Value scalar(Graph& graph, ElementType type, double value) {
  return constant(graph, Tensor::from_doubles(type, {}, {value}));
}

Value integer(Graph& graph, ElementType type, int64_t value) {
  return constant(graph, Tensor::from_integers(type, {}, {value}));
}

Value full(Graph& graph, const Type& type, double value) {
  return broadcast(scalar(graph, type.element, value), type.shape, {});
}

Value full_like(Value like, double value) { return full(like.graph(), like.type(), value); }

Value iota(Graph& graph, Type type, int axis) {
  for (const Size& extent : type.shape) require(graph, at_least(extent, 0), "an extent is {0}", {extent});
  return graph.add(Iota{std::move(type), axis}).result();
}

Value size_value(Graph& graph, const Size& size, ElementType type) {
  if (size.is_constant()) return integer(graph, type, size.constant());
  return convert(graph.add(SizeValue{size}).result(), type);
}

Value size_tensor(Graph& graph, const std::vector<Size>& sizes, const Dims& dims, ElementType type) {
  if (is_static(sizes)) return constant(graph, Tensor::from_integers(type, dims, to_dims(sizes)));
  const Values elements = map_each(sizes, [&](const Size& size) { return size_value(graph, size, type); });
  return reshape(elements.size() == 1 ? elements[0] : stack(elements, 0), to_shape(dims));
}

void require(Graph& graph, const Size& condition, std::string message, std::vector<Size> details) {
  if (provably_at_most(1, condition)) return;
  if (graph.origin()) message += fmt::format(" (at {})", *graph.origin());
  graph.add(Require{condition, std::move(message), std::move(details)});
}

Value with_shape(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const auto mismatch = [&] {
    fail("expected the shape {}, but found {}", to_string(shape), to_string(x.shape()));
  };
  if (x.rank() != shape.size()) mismatch();
  for (int k = 0; k < x.rank(); ++k) {
    const Size same = equals(x.extent(k), shape[k]);
    if (same == 0) mismatch();
    require(x.graph(), same,
            fmt::format("the extents {} and {} must be equal, but are {{0}} and {{1}}",
                        to_string(x.extent(k)), to_string(shape[k])),
            {x.extent(k), shape[k]});
  }
  return x.graph().add(Reshape{shape}, {x}).result();
}

Value unary(UnaryOp op, Value x) { return x.graph().add(Unary{op}, {x}).result(); }

Value binary(BinaryOp op, Value a, Value b) {
  return a.graph().add(Binary{for_type(op, a.element())}, aligned({a, b})).result();
}

Value compare(CompareOp op, Value a, Value b) { return a.graph().add(Compare{op}, aligned({a, b})).result(); }

Value convert(Value x, ElementType to) {
  return x.element() == to ? x : x.graph().add(Convert{to}, {x}).result();
}
Value bitcast(Value x, ElementType to) {
  return x.element() == to ? x : x.graph().add(Bitcast{to}, {x}).result();
}

Value Operand::beside(const Operand& other) const {
  FERRULE_CHECK(value_ || other.value_);
  return value_ ? value_ : scalar(other.value_.graph(), other.value_.element(), number_);
}

Value select(Value condition, const Operand& if_true, const Operand& if_false) {
  return condition.graph()
      .add(Select{}, aligned({condition, if_true.beside(if_false), if_false.beside(if_true)}))
      .result();
}

Value operator+(const Operand& a, const Operand& b) { return apply(BinaryOp::Add, a, b); }
Value operator-(const Operand& a, const Operand& b) { return apply(BinaryOp::Subtract, a, b); }
Value operator*(const Operand& a, const Operand& b) { return apply(BinaryOp::Multiply, a, b); }
Value operator/(const Operand& a, const Operand& b) { return apply(BinaryOp::Divide, a, b); }
Value operator%(const Operand& a, const Operand& b) { return apply(BinaryOp::Remainder, a, b); }
Value operator&(const Operand& a, const Operand& b) { return apply(BinaryOp::And, a, b); }
Value operator|(const Operand& a, const Operand& b) { return apply(BinaryOp::Or, a, b); }
Value operator^(const Operand& a, const Operand& b) { return apply(BinaryOp::Xor, a, b); }
Value operator<<(const Operand& a, const Operand& b) { return apply(BinaryOp::ShiftLeft, a, b); }

Value operator>>(const Operand& a, const Operand& b) {
  const Value left = a.beside(b);
  return apply(is_signed(left.element()) ? BinaryOp::ShiftRightArithmetic : BinaryOp::ShiftRightLogical, left,
               b);
}

Value operator<(const Operand& a, const Operand& b) { return apply(CompareOp::Less, a, b); }
Value operator<=(const Operand& a, const Operand& b) { return apply(CompareOp::LessEqual, a, b); }
Value operator>(const Operand& a, const Operand& b) { return apply(CompareOp::Greater, a, b); }
Value operator>=(const Operand& a, const Operand& b) { return apply(CompareOp::GreaterEqual, a, b); }
Value equal(const Operand& a, const Operand& b) { return apply(CompareOp::Equal, a, b); }
Value not_equal(const Operand& a, const Operand& b) { return apply(CompareOp::NotEqual, a, b); }
Value maximum(const Operand& a, const Operand& b) { return apply(BinaryOp::Max, a, b); }
Value minimum(const Operand& a, const Operand& b) { return apply(BinaryOp::Min, a, b); }
Value pow(const Operand& a, const Operand& b) { return apply(BinaryOp::Power, a, b); }

}  // namespace ferrule::ir
