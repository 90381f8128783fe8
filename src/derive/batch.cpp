// Batching of regions and of control flow. The rules of the other primitives are in batch_rules.cpp.
#include "derive/batch.hpp"

#include "derive/library_rules.hpp"
#include "derive/sequential.hpp"
#include "library/slopes.hpp"
#include "library/statistics.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;
using Batches = std::vector<Batched>;

/// The most floats in a vector register.
constexpr double kLanes = 16;

std::vector<int> batched_in(const Batches& values) {
  return positions_where(values, std::mem_fn(&Batched::is_batched));
}

Batches shared(const Values& values) {
  return map_each(values, [](Value value) { return Batched{value}; });
}

Batches along(const Values& values, const Axes& axes) {
  Batches results;
  for (size_t i = 0; i < values.size(); ++i) results.push_back({values[i], axes.at(i)});
  return results;
}

class Batcher {
 public:
  explicit Batcher(const Batch& batch) : batch_(batch), graph_(batch.graph) {}

  Batches run(const Region& region, const Batches& arguments) {
    define(region.parameters, arguments);
    for (const Node* node : region.nodes) {
      graph_.set_origin(node->origin);
      const bool is_shared = batched_in(find(inputs_of(*node))).empty();
      define(node->results(),
             is_shared ? shared(values_.copy(*node).results()) : map(*node, find(node->operands)));
    }
    return find(region.results);
  }

 private:
  Batches find(const Values& values) const {
    return map_each(values,
                    [&](Value x) { return Batched{values_(x), axes_.contains(x) ? axes_.at(x) : -1}; });
  }

  void define(const Values& values, const Batches& results) {
    for (size_t i = 0; i < values.size(); ++i) {
      const auto [value, axis] = results.at(i);
      values_.set({values[i]}, {cast(value, batch_.widened(values[i].shape(), axis))});
      axes_[values[i]] = axis;
    }
  }

  Values placed(const Batches& values, const Axes& axes) const {
    Values results;
    for (size_t i = 0; i < values.size(); ++i)
      results.push_back(axes[i] < 0 ? values[i].value : batch_.at(values[i], axes[i]));
    return results;
  }

  /// An axis for each of `values` that is at one of `positions`.
  Axes choose_axes(const Batches& values, const std::vector<int>& positions) const {
    Axes axes(values.size(), -1);
    for (const int i : positions) {
      const Shape shape = values[i].shape();
      axes[i] = batch_.choose_axis(shape, batch_.fills_lanes(shape) ? Batches{} : Batches{values[i]});
    }
    return axes;
  }

  Batches map(const Node& node, const Batches& operands) {
    if (node.as<While>() || node.as<Repeat>()) return map_loop(node, operands);
    if (node.as<Branch>())
      return operands[0].is_batched() ? map_choices(node, operands[0].value) : map_branch(node);
    if (node.as<Fold>()) return map_fold(node, operands);
    if (library::has_stored_vjp(node)) return map_stored(node, operands);
    if (node.as<Composite>() && find_rule(node) == nullptr) return run(*node.regions[0], operands);
    return batch_.map_primitive(node, operands);
  }

  Batches map_fold(const Node& node, const Batches& operands) {
    const size_t count = node.types.size();
    if (!batched_in(subrange(find(inputs_of(node)), count)).empty()) return run(*as_loop(node), {});
    const Values inputs = batch_.at(subrange(operands, 0, count), 0);
    const Axes axes = map_each(node.as<Fold>()->axes, [](int axis) { return axis + 1; });
    const Values results =
        fold(inputs, values_(subrange(node.operands, count)), axes, [&](const Values& scalars) {
          return placed(run(*node.regions[0], shared(scalars)), Axes(count, -1));
        });
    return along(results, Axes(count, 0));
  }

  Batches map_stored(const Node& node, const Batches& operands) {
    const Axes axes = map_each(operands, [](const Batched& x) { return x.axis; });
    const Axes first(node.types.size(), 0);
    const Values results = library::with_stored_vjp(
        graph_, values_(node.operands),
        [&](const Values& x) { return batch_.at(run(*node.regions[0], along(x, axes)), 0); },
        [&](const Values& x) {
          const Batches cotangents = run(*node.regions[1], along(x, joined(axes, first)));
          return map_each(axis_range(0, static_cast<int>(axes.size())), [&](int i) {
            return axes[i] < 0 ? sum(batch_.at(cotangents[i], 0), {0}) : batch_.at(cotangents[i], axes[i]);
          });
        });
    return along(results, first);
  }

  Value any_of(Value flags) const { return reduce(BinaryOp::Or, flags, {0}); }

  Batched chosen(Value flags, const Batched& if_true, const Batched& if_false) const {
    const int axis = batch_.choose_axis(if_true.shape(), {if_true, if_false});
    const Value first = batch_.at(if_true, axis);
    const Value mask = broadcast(flags, first.shape(), {axis});
    return {select(mask, first, batch_.at(if_false, axis)), axis};
  }

  /// Runs a region that only the members with `flags`, of which there is one, are meant to reach. The others
  /// are given the values of one that is, so they meet no endless loop, and no NaN that reverse mode would
  /// spread.
  Batches run_for(Value flags, const Region& region, const Batches& arguments) {
    const Value example =
        library::arg_extreme(BinaryOp::Max, convert(flags, ElementType::U8), 0, library::Tie::First);
    const auto made_safe = [&](const Batched& x) {
      if (!x.is_batched()) return x;
      const Value borrowed = library::with_no_slope(take(x.value, x.axis, example));
      return chosen(flags, x, {borrowed});
    };
    const Values captured = captured_values(Node{.regions = {&region}});
    const Batches outside = find(captured);
    define(captured, map_each(outside, made_safe));
    Batches results = run(region, map_each(arguments, made_safe));
    define(captured, outside);
    return results;
  }

  /// Where the condition differs over the batch, the loop goes on while any member's holds.
  Batches map_loop(const Node& node, const Batches& initial) {
    const std::vector<Type> index(node.as<Repeat>() ? 1 : 0, {ElementType::I64, {}});
    GrowingSet& batched = batched_[&node];
    batched.add(batched_in(initial));
    const auto regions = batched.until_stable([&](const std::vector<int>& positions) {
      const Axes axes = choose_axes(initial, positions);
      const std::vector<Type> types = joined(index, types_of(placed(initial, axes)));
      return map_each(node.regions, [&](const Region* region) {
        return graph_.make_region(types, [&](const Values& parameters) {
          const Batches state = along(parameters, joined(Axes(index.size(), -1), axes));
          const Batched goes_on = node.as<While>() ? run(*node.regions[0], state)[0] : Batched{};
          if (region != node.regions.back())
            return Values{goes_on.is_batched() ? any_of(goes_on.value) : goes_on.value};
          const Batches next =
              goes_on.is_batched() ? step_where(goes_on.value, *region, state) : run(*region, state);
          batched.add(batched_in(next));
          return placed(next, axes);
        });
      });
    });
    const Axes axes = choose_axes(initial, batched.members());
    return along(graph_.add(node.op, placed(initial, axes), regions).results(), axes);
  }

  Batches step_where(Value flags, const Region& body, const Batches& state) {
    const bool may_not_end =
        find_node(body, [](const Node& node) { return node.as<While>() != nullptr; }) != nullptr;
    Batches next = may_not_end ? run_for(flags, body, state) : run(body, state);
    for (size_t i = 0; i < next.size(); ++i) next[i] = chosen(flags, next[i], state[i]);
    return next;
  }

  Batches map_branch(const Node& node) {
    GrowingSet& batched = batched_[&node];
    const auto regions = batched.until_stable([&](const std::vector<int>& positions) {
      return map_each(node.regions, [&](const Region* region) {
        return graph_.make_region({}, [&](const Values& /*none*/) {
          const Batches results = run(*region, {});
          batched.add(batched_in(results));
          return placed(results, choose_axes(shared(node.results()), positions));
        });
      });
    });
    return along(graph_.add(node.op, values_(node.operands), regions).results(),
                 choose_axes(shared(node.results()), batched.members()));
  }

  /// Runs each case that some member takes, for all of them, and keeps its results where it was taken.
  Batches map_choices(const Node& node, Value index) {
    const int last = static_cast<int>(node.regions.size()) - 1;
    const Axes axes = choose_axes(shared(node.results()), axis_range(0, static_cast<int>(node.types.size())));
    const Value number = convert(index, ElementType::I64);
    const Value taken = select(number < 0, last, minimum(number, last));
    const Values blank = placed(shared(or_zeros(Values(axes.size()), node.results())), axes);
    Batches results;
    for (int k = 0; k <= last; ++k) {
      const Value flags = equal(taken, k);
      const Batches own =
          along(if_else(
                    any_of(flags), [&] { return placed(run_for(flags, *node.regions[k], {}), axes); },
                    [&] { return blank; }),
                axes);
      if (k == 0) results = own;
      for (size_t i = 0; k > 0 && i < own.size(); ++i) results[i] = chosen(flags, own[i], results[i]);
    }
    return results;
  }

  const Batch& batch_;
  Graph& graph_;
  Substitution values_;
  std::unordered_map<Value, int> axes_;
  std::unordered_map<const Node*, GrowingSet> batched_;
};

}  // namespace

Shape Batched::shape() const { return pick(value.shape(), other_axes(value.rank(), {axis})); }

Batches Batch::map(const Region& region, const Batches& arguments) const {
  return Batcher(*this).run(region, arguments);
}

Value Batch::at(const Batched& x, int axis) const {
  if (x.is_batched()) return move_axis(x.value, x.axis, axis);
  return broadcast(x.value, widened(x.value.shape(), axis), other_axes(x.value.rank() + 1, {axis}));
}

Values Batch::at(const Batches& values, int axis) const {
  return map_each(values, [&](const Batched& x) { return at(x, axis); });
}

Shape Batch::widened(Shape shape, int axis) const {
  if (axis >= 0) shape.insert(shape.begin() + axis, extent);
  return shape;
}

bool Batch::fills_lanes(const Shape& shape) const {
  return shape.empty() || estimate(shape.back()) < std::min(kLanes, estimate(extent));
}

int Batch::choose_axis(const Shape& shape, const Batches& sources) const {
  const int rank = static_cast<int>(shape.size());
  // A broadcast is read as cheaply in any order, so it has a say only if nothing else does.
  for (const bool counts_broadcasts : {false, true}) {
    Axes wishes;
    for (const Batched& source : sources) {
      if (source.is_batched() && (counts_broadcasts || !source.value.as<Broadcast>()))
        wishes.push_back(source.axis);
    }
    if (!wishes.empty()) return fills_lanes(shape) && contains(wishes, rank) ? rank : wishes[0];
  }
  return fills_lanes(shape) ? rank : std::min(usual_axis, rank - 1);
}

}  // namespace ferrule::derive
