// The builder's views, indexing, reductions and control flow.
#include "ir/builder.hpp"
#include "ir/shape_rules.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::ir {
namespace {

void check_axes(Value x, const Axes& axes, int rank) {
  for (const int axis : axes) {
    if (axis < 0 || axis >= rank || std::ranges::count(axes, axis) > 1) {
      fail("[{}] are not distinct axes below {}, for {}", fmt::join(axes, ","), rank, to_string(x.type()));
    }
  }
}

void check_axes(Value x, const Axes& axes) { check_axes(x, axes, x.rank()); }

Value add_view(Op op, const Values& operands) {
  const Value view = operands[0].graph().add(std::move(op), operands).result();
  for (const Size& extent : view.shape()) {
    if (!contains(operands[0].shape(), extent)) {
      require(view.graph(), at_least(extent, 0), fmt::format("the extent {} is {{0}}", to_string(extent)),
              {extent});
    }
  }
  return view;
}

/// `x` with these axes at these extents; left as it is if the lists do not suit it, for a shape rule to
/// report.
Value with_extents(Value x, const Axes& axes, const Shape& extents) {
  if (axes.size() != extents.size()) return x;
  Shape shape = x.shape();
  for (int k = 0; k < axes.size(); ++k) {
    if (axes[k] < 0 || axes[k] >= x.rank() || equals(shape[axes[k]], extents[k]) == 0) return x;
    shape[axes[k]] = extents[k];
  }
  return with_shape(x, shape);
}

/// 1, or as `x[:1]` or `x[-1:]` leaves it.
bool is_unit(const Size& extent) {
  return extent == 1 || (!extent.is_constant() && provably_at_most(extent, 1));
}

/// A window need only fit if there is one.
void require_window_fits(Value x, const Shape& batch, const Shape& window) {
  for (int k = 0; k < x.rank(); ++k) {
    require(x.graph(), max(at_least(x.extent(k), window[k]), at_least(0, element_count(batch))),
            "a window of {0} does not fit in an axis of {1}", {window[k], x.extent(k)});
  }
}

Values with_types(Values values, const std::vector<Type>& types) {
  for (int i = 0; i < std::min(values.size(), types.size()); ++i)
    values[i] = with_shape(values[i], types[i].shape);
  return values;
}

}  // namespace

Value broadcast(Value x, const Shape& shape, const Axes& axes) {
  check_axes(x, axes, static_cast<int>(shape.size()));
  if (axes.size() != x.rank()) fail("cannot broadcast {} to {}", to_string(x.type()), to_string(shape));
  Axes order = axis_range(0, x.rank());
  std::ranges::sort(order, {}, [&](int k) { return axes[k]; });
  const Axes sorted = pick(axes, order);
  x = transpose(x, order);
  Shape extents = pick(shape, sorted);
  for (int k = 0; k < x.rank(); ++k) {
    if (is_unit(x.extent(k)) && x.extent(k) != extents[k]) extents[k] = 1;
  }
  x = with_extents(x, axis_range(0, x.rank()), extents);
  return x.shape() == shape ? x : add_view(Broadcast{shape, sorted}, {x});
}

Value broadcast_to(Value x, const Shape& shape) {
  const int rank = static_cast<int>(shape.size());
  if (x.rank() > rank) fail("cannot broadcast {} to {}", to_string(x.type()), to_string(shape));
  return broadcast(x, shape, axis_range(rank - x.rank(), rank));
}

Shape broadcast_shape(const std::vector<Shape>& shapes) {
  Shape result;
  for (const Shape& shape : shapes) {
    if (shape.size() > result.size()) result.insert(result.begin(), shape.size() - result.size(), 1);
    for (int k = 0; k < shape.size(); ++k) {
      Size& extent = result[result.size() - shape.size() + k];
      if (shape[k] == 1 || (is_unit(shape[k]) && extent != 1)) continue;
      if (!is_unit(extent) && equals(extent, shape[k]) == 0) {
        fail("the shapes {} cannot be broadcast together",
             fmt::join(map_each(shapes, [](const Shape& s) { return to_string(s); }), " and "));
      }
      if (is_unit(extent) || shape[k].is_constant()) extent = shape[k];
    }
  }
  return result;
}

Values broadcast_together(const Values& values) {
  const Shape shape = broadcast_shape(map_each(values, [](Value x) { return x.shape(); }));
  return map_each(values, [&](Value x) { return broadcast_to(x, shape); });
}

Value reshape(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const Value result = add_view(Reshape{shape}, {x});
  const Size from = element_count(x.shape());
  const Size to = element_count(shape);
  if (from != to) {
    require(x.graph(), equals(from, to),
            fmt::format("cannot reshape {} ({{0}} elements) to {} ({{1}})", to_string(x.shape()),
                        to_string(shape)),
            {from, to});
  }
  return result;
}

Value expand_axes(Value x, const Axes& axes) {
  const int rank = x.rank() + static_cast<int>(axes.size());
  check_axes(x, axes, rank);
  Shape shape(rank, 1);
  const Axes kept = other_axes(rank, axes);
  for (int k = 0; k < x.rank(); ++k) shape[kept[k]] = x.extent(k);
  return reshape(x, shape);
}

Value squeeze(Value x, const Axes& axes) {
  check_axes(x, axes);
  Shape ones = x.shape();
  for (const int axis : axes) ones[axis] = 1;
  return reshape(with_shape(x, ones), pick(ones, other_axes(x.rank(), axes)));
}

Value transpose(Value x, const Axes& permutation) {
  return permutation == axis_range(0, x.rank()) ? x : add_view(Transpose{permutation}, {x});
}

Value move_axis(Value x, int from, int to) {
  check_axes(x, {from});
  check_axes(x, {to});
  Axes permutation = other_axes(x.rank(), {from});
  permutation.insert(permutation.begin() + to, from);
  return transpose(x, permutation);
}

Value slice(Value x, const Shape& starts, const Shape& shape, Dims strides) {
  if (strides.empty()) strides.assign(x.rank(), 1);
  if (shape == x.shape() && starts == Shape(x.rank(), 0) && strides == Dims(x.rank(), 1)) return x;
  const Value result = add_view(Slice{starts, shape, strides}, {x});
  for (int k = 0; k < x.rank(); ++k) {
    const Size last = starts[k] + (shape[k] - 1) * strides[k];
    const Size& lowest = strides[k] > 0 ? starts[k] : last;
    const Size& highest = strides[k] > 0 ? last : starts[k];
    const Size inside = min(at_least(lowest, 0), at_least(x.extent(k), highest + 1));
    require(x.graph(), max(inside, at_least(0, shape[k])), "a slice from {0} to {1} leaves an axis of {2}",
            {starts[k], last, x.extent(k)});
  }
  return result;
}

Value slice_axis(Value x, int axis, const Size& start, const Size& extent, int64_t stride) {
  check_axes(x, {axis});
  Shape starts(x.rank(), 0);
  Shape shape = x.shape();
  Dims strides(x.rank(), 1);
  starts[axis] = start;
  shape[axis] = extent;
  strides[axis] = stride;
  return slice(x, starts, shape, strides);
}

Value reverse(Value x, const Axes& axes) {
  check_axes(x, axes);
  for (const int axis : axes) x = slice_axis(x, axis, x.extent(axis) - 1, x.extent(axis), -1);
  return x;
}

Value pad(Value x, Value fill, const Shape& low, const Shape& high, Dims interior) {
  if (interior.empty()) interior.assign(x.rank(), 0);
  if (low == Shape(x.rank(), 0) && high == low && interior == Dims(x.rank(), 0)) return x;
  return add_view(Pad{low, high, std::move(interior)}, {x, fill});
}

Value concat(Values pieces, int axis) {
  if (pieces.empty()) fail("there is nothing to concatenate");
  check_axes(pieces[0], {axis});
  if (pieces.size() == 1) return pieces[0];
  const Axes others = other_axes(pieces[0].rank(), {axis});
  const Shape extents = pick(pieces[0].shape(), others);
  for (Value& piece : pieces) piece = with_extents(piece, others, extents);
  return pieces[0].graph().add(Concat{axis}, pieces).result();
}

Value stack(const Values& pieces, int axis) {
  return concat(map_each(pieces, [&](Value piece) { return expand_axes(piece, {axis}); }), axis);
}

Value windows(Value x, const Axes& axes, const Shape& window, const Dims& strides, const Dims& dilations) {
  return axes.empty() ? x : add_view(Windows{axes, window, strides, dilations}, {x});
}

Value gather(Value x, const Axes& axes, const Values& starts, const Shape& window) {
  const Value result = add_view(Gather{axes, window}, joined({x}, broadcast_together(starts)));
  require_window_fits(x, subrange(result.shape(), 0, result.rank() - x.rank()), window);
  return result;
}

Value scatter(Value x, const Axes& axes, const Values& starts, Value updates, std::optional<BinaryOp> combine,
              OutOfRange out_of_range) {
  const Values aligned = broadcast_together(starts);
  const Shape batch = aligned.empty() ? Shape{} : aligned[0].shape();
  updates = with_extents(updates, axis_range(0, static_cast<int>(batch.size())), batch);
  if (combine) combine = for_type(*combine, x.element());
  const Value result =
      x.graph().add(Scatter{axes, combine, out_of_range}, joined({x, updates}, aligned)).result();
  require_window_fits(x, batch, subrange(updates.shape(), batch.size()));
  return result;
}

Value take(Value x, int axis, Value indices) {
  check_axes(x, {axis});
  const int count = indices.rank();
  Shape window = x.shape();
  window[axis] = 1;
  const Value taken = squeeze(gather(x, {axis}, {indices}, window), {count + axis});
  return transpose(taken, joined(joined(axis_range(count, count + axis), axis_range(0, count)),
                                 axis_range(count + axis, taken.rank())));
}

Value put(Value x, int axis, Value index, Value update) {
  return scatter(x, {axis}, {index}, expand_axes(update, {axis}), std::nullopt, OutOfRange::Clamp);
}

Value reduce(BinaryOp op, Value x, Axes axes) {
  if (axes.empty()) return x;
  std::ranges::sort(axes);
  return x.graph().add(Reduce{for_type(op, x.element()), std::move(axes)}, {x}).result();
}

Values fold(const Values& inputs, const Values& initial, Axes axes, const RegionBuilder& combine) {
  if (inputs.empty()) fail("there is nothing to reduce");
  Graph& graph = inputs[0].graph();
  std::ranges::sort(axes);
  const Values aligned = map_each(inputs, [&](Value x) { return with_shape(x, inputs[0].shape()); });
  const Region* region = graph.make_region(types_of(joined(initial, initial)), combine);
  return graph.add(Fold{std::move(axes)}, joined(aligned, initial), {region}).results();
}

Value cumulative(BinaryOp op, Value x, int axis, bool reversed) {
  return x.graph().add(Cumulative{for_type(op, x.element()), axis, reversed}, {x}).result();
}

Value dot(Value left, Value right, const Dot& axes) {
  const Axes left_axes = joined(axes.left_batch, axes.left_contracted);
  const Axes right_axes = joined(axes.right_batch, axes.right_contracted);
  check_axes(left, left_axes);
  check_axes(right, right_axes);
  // Where only one side knows an extent, as a weight does, that one is kept.
  if (is_static(pick(right.shape(), right_axes))) {
    left = with_extents(left, left_axes, pick(right.shape(), right_axes));
  } else {
    right = with_extents(right, right_axes, pick(left.shape(), left_axes));
  }
  return left.graph().add(axes, {left, right}).result();
}

Value matmul(Value left, Value right) {
  if (left.rank() == 0 || right.rank() == 0) fail("a matrix product needs operands with at least one axis");
  if (right.rank() <= 2 || left.rank() == 1) {
    return dot(left, right, {{left.rank() - 1}, {std::max(right.rank() - 2, 0)}});
  }
  const auto batch_of = [](Value x) { return subrange(x.shape(), 0, x.rank() - 2); };
  const Shape batch = broadcast_shape({batch_of(left), batch_of(right)});
  const auto batched = [&](Value x) {
    return broadcast_to(x, joined(batch, subrange(x.shape(), x.rank() - 2)));
  };
  const int count = static_cast<int>(batch.size());
  left = batched(left);
  return dot(left, batched(right), {{count + 1}, {count}, axis_range(0, count), axis_range(0, count)});
}

Values while_loop(const Values& state, const std::function<Value(const Values&)>& condition,
                  const RegionBuilder& body) {
  if (state.empty()) fail("a loop with no state either never runs or never ends");
  Graph& graph = state[0].graph();
  const std::vector<Type> types = types_of(state);
  const Region* test = graph.make_region(types, [&](const Values& s) { return Values{condition(s)}; });
  const Region* step = graph.make_region(types, [&](const Values& s) { return with_types(body(s), types); });
  return graph.add(While{}, state, {test, step}).results();
}

Values repeat(Graph& graph, const Size& count, const Values& state,
              const std::function<Values(Value, const Values&)>& body) {
  const std::vector<Type> types = types_of(state);
  const Region* step = graph.make_region(joined({{ElementType::I64, {}}}, types), [&](const Values& s) {
    return with_types(body(s[0], subrange(s, 1)), types);
  });
  return graph.add(Repeat{count}, state, {step}).results();
}

Values branch(Value index, const std::vector<std::function<Values()>>& cases) {
  std::vector<const Region*> regions;
  for (const auto& build : cases) {
    regions.push_back(index.graph().make_region({}, [&](const Values&) {
      return regions.empty() ? build() : with_types(build(), types_of(regions[0]->results));
    }));
  }
  return index.graph().add(Branch{}, {index}, regions).results();
}

Values if_else(Value condition, const std::function<Values()>& if_true,
               const std::function<Values()>& if_false) {
  return branch(convert(condition, ElementType::I32), {if_false, if_true});
}

Values composite(std::string name, Attributes attributes, const Values& operands,
                 const RegionBuilder& definition) {
  Graph& graph = operands.at(0).graph();
  const Region* region = graph.make_region(types_of(operands), definition);
  return graph.add(Composite{std::move(name), std::move(attributes)}, operands, {region}).results();
}

}  // namespace ferrule::ir
