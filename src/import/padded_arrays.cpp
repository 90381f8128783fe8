#include "import/padded_arrays.hpp"

#include "ir/axis_map.hpp"
#include "ir/routines.hpp"
#include "ir/shape_rules.hpp"
#include "library/arithmetic.hpp"
#include "library/found_sizes.hpp"
#include "library/indexing.hpp"
#include "library/slopes.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import {
namespace {

using namespace ir;
using library::at_bounds;
using library::depends_on_data;
using library::positions_in;
using enum ElementType;

Shape padded(const Shape& shape) { return map_each(shape, at_bounds); }

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

/// True if a reshape between these shapes leaves the padding where it belongs.
bool keeps_places(const Shape& from, const Shape& to) {
  const auto only_first_varies = [](const Shape& shape) { return !varies(subrange(without_ones(shape), 1)); };
  return without_ones(from) == without_ones(to) || (only_first_varies(from) && only_first_varies(to));
}

/// The axis in which alone two shapes differ. A reshape between them only renames its extent.
std::optional<int> renamed_axis(Shape from, const Shape& to) {
  const size_t axis = std::ranges::mismatch(from, to).in1 - from.begin();
  if (from.size() != to.size() || axis == from.size()) return std::nullopt;
  from[axis] = to[axis];
  return from == to ? std::optional<int>(axis) : std::nullopt;
}

}  // namespace

bool varies(const Shape& shape) { return std::ranges::any_of(shape, depends_on_data); }

void refuse_found_size(std::string_view user) {
  fail(
      "{} cannot use a size that depends on data; rewrite it with a mask of fixed size, as `where` takes, or "
      "make that size one of an input's",
      user);
}

Value PaddedArrays::value_of(const Atom& atom) {
  if (atom.kind == Atom::Kind::Variable) {
    const auto count = counts_.find(atom.name);
    if (count == counts_.end()) refuse_found_size("the result of a loop or a branch");
    return count->second;
  }
  const Value a = value_of(atom.first);
  const Value b = value_of(atom.second);
  if (atom.kind == Atom::Kind::FloorDiv) return library::floored_quotient(a, b);
  return atom.kind == Atom::Kind::Min ? minimum(a, b) : maximum(a, b);
}

Value PaddedArrays::value_of(const Size& size) {
  if (!depends_on_data(size)) return size_value(*graph_, size);
  Value total = integer(*graph_, I64, size.constant_term());
  for (const Term& term : size.terms()) {
    Value product = integer(*graph_, I64, term.coefficient);
    for (const auto& atom : term.factors) {
      product =
          product * (depends_on_data(Size::of(atom)) ? value_of(*atom) : size_value(*graph_, Size::of(atom)));
    }
    total = total + product;
  }
  return total;
}

Value PaddedArrays::masked(Value x, const Shape& shape, const Axes& axes, Value fill) {
  for (const int axis : axes) {
    if (depends_on_data(shape[axis])) x = select(positions_in(x, axis) < value_of(shape[axis]), x, fill);
  }
  return x;
}

Value PaddedArrays::zeroed(Value x, const Shape& shape) {
  return masked(x, shape, axis_range(0, x.rank()), scalar(*graph_, x.element(), 0));
}

Value PaddedArrays::elements_at(Value x, const Shape& shape, Value places) {
  if (contains(x.shape(), 0) || x.rank() == 0)
    return x.rank() == 0 ? broadcast_to(x, places.shape()) : full(*graph_, {x.element(), places.shape()}, 0);
  Values indices(x.rank());
  for (int k = x.rank() - 1; k > 0; --k) {
    indices[k] = places % value_of(shape[k]);
    places = places / value_of(shape[k]);
  }
  indices[0] = places;
  return library::take_points(x, indices);
}

Value PaddedArrays::packed(Value x, const Shape& shape) {
  const Size count = element_count(shape);
  if (keeps_places(shape, {count})) return zeroed(x, shape);
  const Value flat = elements_at(x, shape, library::positions(*graph_, element_count(x.shape())));
  return reshape(masked(flat, {count}, {0}, scalar(*graph_, x.element(), 0)), x.shape());
}

Value PaddedArrays::reshaped(Value x, const Shape& from, const Shape& to) {
  const Shape room = padded(to);
  if (const std::optional<int> axis = renamed_axis(from, to))
    return library::with_length(x, *axis, room[*axis]);
  if (keeps_places(from, to))
    return reshape(library::with_length(library::flattened(x), 0, element_count(room)), room);
  Value places = full(*graph_, {I64, room}, 0);
  for (int k = 0; k < to.size(); ++k) places = places * value_of(to[k]) + positions_in(places, k);
  return elements_at(x, from, places);
}

Value PaddedArrays::sliced(Value x, const Slice& op) {
  const Shape room = padded(op.shape);
  for (int k = 0; k < x.rank(); ++k) {
    const Size last = op.starts[k] + (room[k] - 1) * op.strides[k];
    const bool is_fixed = !depends_on_data(last) &&
                          (room[k] == 0 || (provably_at_most(0, min(op.starts[k], last)) &&
                                            provably_at_most(max(op.starts[k], last) + 1, x.extent(k))));
    x = is_fixed || (op.starts[k] == 0 && op.strides[k] == 1 && room[k] == x.extent(k))
            ? slice_axis(x, k, op.starts[k], room[k], op.strides[k])
            : take(x, k,
                   library::positions(*graph_, room[k]) * integer(*graph_, I64, op.strides[k]) +
                       value_of(op.starts[k]));
  }
  return x;
}

Value PaddedArrays::padded_more(const Node& node, const Pad& op, const Values& operands) {
  const Shape& shape = node.operands[0].shape();
  const Shape room = padded(node.types[0].shape);
  Value x = masked(operands[0], shape, axis_range(0, operands[0].rank()), operands[1]);
  Shape low = op.low;
  Dims interior = op.interior;
  Shape high(x.rank());
  for (int k = 0; k < x.rank(); ++k) {
    if (depends_on_data(low[k])) {
      // Each place reads its element, or else a fill that is put before the first.
      const auto spread = static_cast<double>(interior[k] + 1);
      const Value place = library::positions(*graph_, room[k]) - value_of(low[k]);
      Shape one(x.rank(), 0);
      one[k] = 1;
      x = take(pad(x, operands[1], one, one), k, select(equal(place % spread, 0), place / spread + 1, 0));
      low[k] = 0;
      interior[k] = 0;
    }
    high[k] = room[k] - padded_extent(x.extent(k), low[k], 0, interior[k]);
  }
  return pad(x, operands[1], low, high, interior);
}

/// Each piece overwrites the padding of the one before.
Value PaddedArrays::concatenated(const Node& node, int axis, const Values& pieces) {
  Value result = concat(pieces, axis);
  Value start = integer(*graph_, I64, 0);
  bool is_moved = false;
  for (int i = 0; i < pieces.size(); ++i) {
    if (is_moved) result = scatter(result, {axis}, {start}, pieces[i], std::nullopt, OutOfRange::Clamp);
    start = start + value_of(node.operands[i].extent(axis));
    is_moved |= depends_on_data(node.operands[i].extent(axis));
  }
  return result;
}

Value PaddedArrays::last_start(const Node& node, int axis, const Shape& window) {
  if (depends_on_data(window[axis])) refuse_found_size("a window at a position from data");
  return value_of(node.operands[0].extent(axis) - window[axis]);
}

Value PaddedArrays::gathered(const Node& node, const Gather& op, const Values& operands) {
  Values starts = subrange(operands, 1);
  for (int i = 0; i < starts.size(); ++i)
    starts[i] = minimum(convert(starts[i], I64), last_start(node, op.axes[i], op.window));
  return gather(operands[0], op.axes, starts, padded(op.window));
}

/// The updates that are only padding get a start that is out of range.
Value PaddedArrays::scattered(const Node& node, const Scatter& op, const Values& operands) {
  Values starts = subrange(operands, 2);
  const Shape& updates = node.operands[1].shape();
  const int batch = static_cast<int>(updates.size()) - operands[0].rank();
  const Shape window = subrange(updates, batch);
  for (const int axis : other_axes(operands[0].rank(), op.axes)) {
    if (depends_on_data(window[axis]) && window[axis] != node.operands[0].extent(axis))
      refuse_found_size("an update of part of an axis");
  }
  const Value nowhere = integer(*graph_, I64, -1);
  for (int i = 0; i < starts.size(); ++i) {
    const Value start = convert(starts[i], I64);
    const Value last = last_start(node, op.axes[i], window);
    starts[i] = op.out_of_range == OutOfRange::Clamp ? maximum(minimum(start, last), 0)
                                                     : select(start <= last, start, nowhere);
    starts[i] = masked(starts[i], updates, axis_range(0, batch), nowhere);
  }
  return scatter(operands[0], op.axes, starts, operands[1], op.combine, OutOfRange::Drop);
}

Value PaddedArrays::apply(const Node& node, const Values& x) {
  const auto reducible = [&](int position, BinaryOp reducer) {
    const Value identity = constant(*graph_, identity_of(reducer, x[position].element()));
    return masked(x[position], node.operands[position].shape(), mixed_axes(node, position), identity);
  };
  return std::visit(
      Overloaded{
          [&](const SizeValue& op) { return value_of(op.size); },
          [&](const Reshape& op) { return reshaped(x[0], node.operands[0].shape(), op.shape); },
          [&](const Slice& op) { return sliced(x[0], op); },
          [&](const Pad& op) { return padded_more(node, op, x); },
          [&](const Concat& op) { return concatenated(node, op.axis, x); },
          [&](const Gather& op) { return gathered(node, op, x); },
          [&](const Scatter& op) { return scattered(node, op, x); },
          [&](const Reduce& op) { return reduce(op.op, reducible(0, op.op), op.axes); },
          [&](const Cumulative& op) { return cumulative(op.op, reducible(0, op.op), op.axis, op.reverse); },
          [&](const Dot& op) {
            const Value left = reducible(0, BinaryOp::Add);
            return dot(left, reducible(1, BinaryOp::Add), op);
          },
          [&](const Windows& op) {
            if (varies(op.window)) refuse_found_size("a sliding window");
            return Value{};
          },
          // Each true element of these comes from true elements alone.
          [](const ElementwiseOp auto&) { return Value{}; },
          [](const OneOf<Iota, Bitcast, Broadcast, Transpose> auto&) { return Value{}; },
          [&](const Fold&) {
            if (varies(pick(node.operands[0].shape(), mixed_axes(node, 0))))
              refuse_found_size("this reduction");
            return Value{};
          },
          [&](const Routine& op) {
            if (varies({op.rows, op.columns}))
              refuse_found_size(op.kind == RoutineKind::Fourier ? "a Fourier transform" : "linear algebra");
            return Value{};
          },
          [](const OneOf<Parameter, Constant, Weight> auto& op) -> Value {
            FERRULE_BUG("{} cannot have a size from data", name_of(op));
          },
          [](const ControlOp auto& op) -> Value { FERRULE_BUG("{} is not an op on arrays", name_of(op)); },
      },
      node.op);
}

Value PaddedArrays::with_true_slopes(const Node& node, const Values& operands, Value result) {
  const Shape& shape = node.types[0].shape;
  const bool keeps_padding_apart = is_elementwise(node) || node.as<Transpose>() || node.as<Reduce>();
  if (!varies(shape) || keeps_padding_apart || operands.empty() ||
      (operands[0].as<Constant>() && operands.size() == 1) || !is_float(real_type(result.element())))
    return result;
  Value model = result;
  if (const auto* op = node.as<Dot>()) {
    // One operand's cotangent sums over the other's padding.
    const Value left = zeroed(operands[0], node.operands[0].shape());
    model = dot(left, zeroed(operands[1], node.operands[1].shape()), *op);
  }
  return library::with_slope_of(result, zeroed(model, shape));
}

}  // namespace ferrule::import
