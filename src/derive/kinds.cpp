#include "derive/kinds.hpp"

#include "derive/batch.hpp"
#include "derive/rows.hpp"
#include "derive/stored_rule.hpp"
#include "derive/transpose.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;

/// Reverse mode through a loop also writes and reads a tape, and repeats some work.
constexpr double kCostOfTape = 2;

/// The directions of a Jacobian: one for each element of some arrays, or of each of their rows.
class Basis {
 public:
  Basis(const Values& arrays, Rows rows) : arrays_(arrays), axis_(rows == Rows::None ? 0 : 1) {
    for (const Value array : arrays) {
      starts_.push_back(count_);
      count_ += element_count(inner_shape(array));
    }
  }

  const Size& count() const { return count_; }

  /// Applies a linear map of the arrays to all directions at once. For each array, gives the block of each of
  /// the map's last results: the row, then the array's own axes, then the result's. `leading` others come
  /// first.
  std::vector<Values> images(Graph& graph, const Region& map, size_t leading, Values& others) const {
    const Batch batch{graph, count_, axis_};
    std::vector<Batched> directions;
    for (size_t i = 0; i < arrays_.size(); ++i) directions.push_back(unit_vectors(batch, i));
    const std::vector<Batched> results = batch.map(map, directions);
    others = map_each(subrange(results, 0, leading), std::mem_fn(&Batched::value));
    const Values all = batch.at(subrange(results, leading), axis_);
    std::vector<Values> blocks;
    for (size_t i = 0; i < arrays_.size(); ++i) {
      const Shape own = inner_shape(arrays_[i]);
      blocks.push_back(map_each(all, [&](Value image) {
        const Shape shape =
            joined(joined(subrange(image.shape(), 0, axis_), own), subrange(image.shape(), axis_ + 1));
        return cast(slice_axis(image, axis_, starts_[i], element_count(own)), shape);
      }));
    }
    return blocks;
  }

  /// A block of `images` for this array, with the array's own axes last.
  Value with_own_axes_last(Value block, size_t position) const {
    const Axes own = axis_range(axis_, arrays_[position].rank());
    return transpose(block, joined(other_axes(block.rank(), own), own));
  }

 private:
  Shape inner_shape(Value array) const { return subrange(array.shape(), axis_); }

  Batched unit_vectors(const Batch& batch, size_t position) const {
    const Value array = arrays_[position];
    const Shape own = inner_shape(array);
    const Type square{ElementType::I64, {count_, element_count(own)}};
    const Value direction = iota(batch.graph, square, 0) - size_value(batch.graph, starts_[position]);
    const Value units =
        cast(convert(equal(direction, iota(batch.graph, square, 1)), array.element()), joined({count_}, own));
    const Shape shape = batch.widened(array.shape(), axis_);
    return {broadcast(units, shape, axis_range(axis_, static_cast<int>(shape.size()))), axis_};
  }

  Values arrays_;
  int axis_;
  std::vector<Size> starts_;
  Size count_ = 0;
};

/// A trace that takes arrays like `inputs`, and gives the results and then the derivatives of `derive`.
const Region& trace(const Point& point, const Values& inputs,
                    Derived (*derive)(const Point&, const Values&)) {
  return *point.graph.make_region(types_of(inputs), [&](const Values& x) {
    const Derived derived = derive(point, x);
    return joined(derived.results, derived.derivatives);
  });
}

void check_rows(const Point& point, const Region& linear, Rows rows) {
  if (rows != Rows::Unproved) return;
  check_rows_are_independent(
      {linear.parameters, linear.nodes, subrange(linear.results, point.function.results.size())});
}

Derived forward_jacobian(const Point& point, const Region& linear, Rows rows) {
  const Basis basis(point.variables(), rows);
  Derived derived;
  const std::vector<Values> blocks =
      basis.images(point.graph, linear, point.function.results.size(), derived.results);
  for (size_t output = 0; output < point.outputs.size(); ++output) {
    for (size_t i = 0; i < blocks.size(); ++i)
      derived.derivatives.push_back(basis.with_own_axes_last(blocks[i][output], i));
  }
  return derived;
}

Derived reverse_jacobian(const Point& point, Rows rows) {
  Derived derived;
  const Region& linear = trace(point, point.values(), vjp);
  for (const Values& blocks :
       Basis(point.values(), rows)
           .images(point.graph, linear, point.function.results.size(), derived.results))
    derived.derivatives = joined(std::move(derived.derivatives), blocks);
  return derived;
}

bool has_counted_loop(const Region& region) {
  return find_node(region, [](const Node& node) { return node.as<Repeat>() != nullptr; }) != nullptr;
}

/// In whichever mode is quicker.
Derived jacobian_blocks(const Point& point, const Region& linear, Rows rows) {
  const double forward_cost = estimate(Basis(point.variables(), rows).count());
  const double reverse_cost =
      estimate(Basis(point.values(), rows).count()) * (has_counted_loop(linear) ? kCostOfTape : 1);
  if (reverse_cost < forward_cost || find_node(linear, is_slow_stored_tangent)) {
    try {
      return reverse_jacobian(point, rows);
    } catch (const NotTransposable&) {  // NOLINT(bugprone-empty-catch): forward mode goes through any loop.
    }
  }
  return forward_jacobian(point, linear, rows);
}

/// Whether a Jacobian's blocks have the element types of the variables, and not those of the outputs. Callers
/// are compiled against this rule, which docs/derivatives.md states. It must not follow the choice of a mode.
bool has_types_of_variables(const Point& point, const Region& linear, Rows rows) {
  constexpr int64_t kSymbolicSize = 64;
  const auto count = [&](const Values& arrays) {
    return estimate(Basis(arrays, rows).count(), kSymbolicSize);
  };
  const bool has_few_outputs =
      count(point.values()) * (has_counted_loop(linear) ? 2 : 1) < count(point.variables());
  if (!has_few_outputs && find_node(linear, is_slow_stored_tangent) == nullptr) return false;
  try {
    trace(point, point.values(), vjp);
    return true;
  } catch (const NotTransposable&) {
    return false;
  }
}

/// The gradient of the outputs' weighted sum, which follows the function's own results.
Point gradient_of(const Point& point, const Values& weights) {
  const int count = static_cast<int>(point.function.results.size());
  const Region& gradient = *point.graph.make_region(types_of(point.arguments), [&](const Values& arguments) {
    const Derived derived = vjp({point.graph, point.function, arguments, point.wrt, point.outputs}, weights);
    return joined(derived.results, derived.derivatives);
  });
  return {point.graph, gradient, point.arguments, point.wrt,
          axis_range(count, static_cast<int>(gradient.results.size()))};
}

Derived without_gradient(const Point& point, Derived derived) {
  derived.results.resize(point.function.results.size());
  return derived;
}

}  // namespace

Values Point::variables() const { return pick(arguments, wrt); }
Values Point::values() const { return pick(function.results, outputs); }

Derived jvp(const Point& point, const Values& tangents) {
  const Derived derived = push_forward(point.graph, point.function, point.arguments,
                                       spread_out(tangents, point.wrt, point.arguments.size()));
  return {derived.results, or_zeros(pick(derived.derivatives, point.outputs), point.values())};
}

Derived vjp(const Point& point, const Values& cotangents) {
  const Derived derived = pull_back(point.graph, point.function, point.arguments, point.wrt,
                                    spread_out(cotangents, point.outputs, point.function.results.size()));
  return {derived.results, or_zeros(derived.derivatives, point.variables())};
}

Derived jacobian(const Point& point, Rows rows) {
  const Region& linear = trace(point, point.variables(), jvp);
  check_rows(point, linear, rows);
  Derived derived = jacobian_blocks(point, linear, rows);
  const Values variables = point.variables();
  const Values values = point.values();
  const auto is_unlike = [&](Value x) { return x.element() != values[0].element(); };
  if (std::ranges::none_of(joined(variables, values), is_unlike)) return derived;
  const bool follows_variables = has_types_of_variables(point, linear, rows);
  for (size_t i = 0; i < derived.derivatives.size(); ++i) {
    const Value like = follows_variables ? variables[i % variables.size()] : values[i / variables.size()];
    derived.derivatives[i] = convert(derived.derivatives[i], like.element());
  }
  return derived;
}

Derived hessian(const Point& point, const Values& weights, Rows rows) {
  const Point gradient = gradient_of(point, weights);
  const Region& linear = trace(gradient, gradient.variables(), jvp);
  check_rows(gradient, linear, rows);
  return without_gradient(point, forward_jacobian(gradient, linear, rows));
}

Derived hvp(const Point& point, const Values& weights, const Values& tangents) {
  return without_gradient(point, jvp(gradient_of(point, weights), tangents));
}

}  // namespace ferrule::derive
