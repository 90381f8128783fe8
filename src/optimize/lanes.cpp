// Lays a batch of small problems out with the batch last, so that each lane of a vector has a problem of its
// own. Every node is made on moved operands and its result moved back, and folding cancels the pairs.
#include "../../runtime/dense/options.h"
#include "ir/axis_map.hpp"
#include "ir/builder.hpp"
#include "ir/rewriter.hpp"
#include "optimize/lane_choice.hpp"
#include "optimize/passes.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// A value whose axis `k` is axis `order[k]` of the one that it stands for.
struct Moved {
  Value value;
  Axes order;

  Axes places_of(const Axes& axes) const { return pick(inverse_permutation(order), axes); }
  Value restored() const { return transpose(value, inverse_permutation(order)); }
};

Axes sorted(Axes axes) {
  std::ranges::sort(axes);
  return axes;
}

/// What is left of an order once these axes are gone.
Axes order_without(const Axes& order, const Axes& gone) {
  Axes left = order;
  std::erase_if(left, [&](int axis) { return contains(gone, axis); });
  return map_each(left, [&](int axis) {
    return axis - static_cast<int>(std::ranges::count_if(gone, [&](int k) { return k < axis; }));
  });
}

Axes shifted(const Axes& axes, int by) {
  return map_each(axes, [&](int axis) { return axis + by; });
}

class LaneMover : public Rewriter {
 public:
  explicit LaneMover(const std::unordered_map<Value, int>& axes) : axes_(axes) {}

 private:
  /// For an old value.
  Axes order_of(Value x) const {
    const auto found = axes_.find(x);
    return found == axes_.end() ? axis_range(0, x.rank())
                                : joined(other_axes(x.rank(), {found->second}), {found->second});
  }
  static Moved in_order(Value x, const Axes& order) { return {transpose(x, order), order}; }
  Moved moved(Value old) const { return in_order(mapped(old), order_of(old)); }

  Values rewrite(const Node& node, const Values& operands) override {
    const Values results = node.results();
    if (std::ranges::none_of(joined(node.operands, results), [&](Value x) { return axes_.contains(x); }))
      return copy(node, operands);
    if (node.as<While>() || node.as<Repeat>() || node.as<Branch>()) return control_flow(node, operands);
    if (!can_move_axes(node)) return copy(node, operands);
    if (const auto* op = node.as<Fold>()) return folded(node, *op, operands);
    if (const auto* op = node.as<Routine>())
      return order_of(results[0]).back() == 0 ? interleaved(*op, operands) : copy(node, operands);
    const Moved result = rearranged(node, operands);
    return result.value ? Values{result.restored()} : copy(node, operands);
  }

  Values control_flow(const Node& node, Values operands) {
    const std::vector<Axes> orders = map_each(node.results(), [&](Value x) { return order_of(x); });
    const auto each_state = [&](Values values, bool restores) {
      const size_t first = values.size() - orders.size();  // After a loop's index.
      for (size_t i = 0; i < orders.size(); ++i)
        values[first + i] =
            transpose(values[first + i], restores ? inverse_permutation(orders[i]) : orders[i]);
      return values;
    };
    const bool is_loop = !node.as<Branch>();
    if (is_loop) operands = each_state(operands, false);
    const auto regions = map_each(node.regions, [&](const Region* region) {
      std::vector<Type> types = types_of(region->parameters);
      if (is_loop) types = joined(subrange(types, 0, types.size() - orders.size()), types_of(operands));
      return graph().make_region(types, [&](const Values& parameters) {
        const Values results = inline_region(*region, is_loop ? each_state(parameters, true) : parameters);
        return node.as<While>() && region == node.regions[0] ? results : each_state(results, false);
      });
    });
    graph().set_origin(node.origin);
    return each_state(graph().add(node.op, operands, regions).results(), true);
  }

  Values folded(const Node& node, const Fold& op, Values operands) {
    const Axes order = order_of(node.operands[0]);
    if (order.empty() || contains(op.axes, order.back()))
      return copy(node, operands);  // Its terms keep their order.
    for (size_t i = 0; i < node.types.size(); ++i) operands[i] = transpose(operands[i], order);
    const Region* region = copy_region(*node.regions[0]);
    const Node& made =
        graph().add(Fold{sorted(pick(inverse_permutation(order), op.axes))}, operands, {region});
    return map_each(made.results(),
                    [&](Value x) { return Moved{x, order_without(order, op.axes)}.restored(); });
  }

  /// The routine takes the lanes as they are, a vector of problems to a row.
  Values interleaved(Routine op, const Values& operands) {
    constexpr int64_t kProblems = DENSE_INTERLEAVED_PROBLEMS;
    const Size batch = operands[0].extent(0);
    const Size rows = floor_div(batch, kProblems);
    op.option |= DENSE_INTERLEAVED;
    const Node& made =
        graph().add(op, map_each(operands, [&](Value x) {
                      const Value split = reshape(transpose(x, {1, 0}), {x.extent(1), rows, kProblems});
                      return reshape(transpose(split, {1, 0, 2}), {rows, x.extent(1) * kProblems});
                    }));
    return map_each(made.results(), [&](Value x) {
      const Size length = floor_div(x.extent(1), kProblems);
      const Value split = transpose(reshape(x, {rows, length, kProblems}), {1, 0, 2});
      return transpose(reshape(split, {length, batch}), {1, 0});
    });
  }

  /// With the lanes along a batch axis, it is a sum of elementwise products. Otherwise they are the columns.
  Moved product(const Node& node, const Dot& op) const {
    if (!axes_.contains(node.result())) return {};
    const Axes order = order_of(node.result());
    const int rank = node.types[0].rank();
    const Value left = mapped(node.operands[0]);
    const Value right = mapped(node.operands[1]);
    const auto batch_rank = static_cast<int>(op.left_batch.size());
    const int middle = left.rank() - static_cast<int>(op.left_contracted.size());
    // For each operand's axes: the result's axis, or from `rank` on the summed one.
    const auto roles = [&](Value x, const Axes& batch, const Axes& contracted, int first_free) {
      const Axes free = other_axes(x.rank(), joined(batch, contracted));
      const Axes named = joined(joined(axis_range(0, batch_rank),
                                       axis_range(first_free, first_free + static_cast<int>(free.size()))),
                                axis_range(rank, rank + static_cast<int>(contracted.size())));
      return pick(named, inverse_permutation(joined(joined(batch, free), contracted)));
    };
    const Axes left_roles = roles(left, op.left_batch, op.left_contracted, batch_rank);
    const Axes right_roles = roles(right, op.right_batch, op.right_contracted, middle);
    if (order.back() >= batch_rank && batch_rank == 0) {
      const int panel = order.back() < middle ? 0 : 1;
      const Moved columns = moved(node.operands[panel]);
      const Axes& summed = panel == 0 ? op.left_contracted : op.right_contracted;
      Axes found = joined(panel == 0 ? right_roles : left_roles,
                          pick(panel == 0 ? left_roles : right_roles, columns.order));
      std::erase_if(found, [&](int role) { return role >= rank; });
      return {dot(panel == 0 ? right : left, columns.value,
                  {panel == 0 ? op.right_contracted : op.left_contracted, columns.places_of(summed)}),
              found};
    }
    const Axes summed = axis_range(rank, rank + static_cast<int>(op.left_contracted.size()));
    const Axes layout = joined(joined(subrange(order, 0, rank - 1), summed), {order.back()});
    const Shape shape = pick(joined(node.types[0].shape, pick(left.shape(), op.left_contracted)), layout);
    const Axes place = inverse_permutation(layout);
    const Value terms =
        broadcast(left, shape, pick(place, left_roles)) * broadcast(right, shape, pick(place, right_roles));
    return {sum(terms, pick(place, summed)), order};
  }

  /// None if the node is as good as it is.
  Moved rearranged(const Node& node, Values operands) {
    const Axes order = order_of(node.result());
    const Shape shape = pick(node.types[0].shape, order);
    const auto place = [&](int axis) { return inverse_permutation(order)[axis]; };
    const auto alike = [&](Op op) {
      for (Value& x : operands) x = x.rank() == order.size() ? transpose(x, order) : x;
      return Moved{graph().add(std::move(op), operands).result(), order};
    };
    return std::visit(
        Overloaded{
            [&](const ElementwiseOp auto& op) { return alike(op); },
            [&](const Bitcast& op) { return alike(op); },
            [&](const Slice& op) {
              return alike(Slice{pick(op.starts, order), shape, pick(op.strides, order)});
            },
            [&](const Pad& op) {
              return alike(Pad{pick(op.low, order), pick(op.high, order), pick(op.interior, order)});
            },
            [&](const Concat& op) { return alike(Concat{place(op.axis)}); },
            [&](const Cumulative& op) { return alike(Cumulative{op.op, place(op.axis), op.reverse}); },
            [&](const Broadcast& op) {
              return Moved{broadcast(operands[0], shape, map_each(op.axes, place)), order};
            },
            [&](const Reshape&) {
              const Value old = node.operands[0];
              const bool is_whole = axes_.contains(old) && axes_.contains(node.result()) &&
                                    result_axis(node, 0, axes_.at(old)) == order.back();
              return is_whole ? Moved{reshape(moved(old).value, shape), order} : Moved{};
            },
            [&](const Reduce& op) {
              const Moved x = moved(node.operands[0]);
              return Moved{reduce(op.op, x.value, x.places_of(op.axes)), order_without(x.order, op.axes)};
            },
            [&](const Dot& op) { return product(node, op); },
            [&](const Gather& op) {
              const Moved x = moved(node.operands[0]);
              const Axes batch = order_of(node.operands[1]);
              const Values starts =
                  map_each(subrange(operands, 1), [&](Value start) { return transpose(start, batch); });
              return Moved{
                  graph()
                      .add(Gather{x.places_of(op.axes), pick(op.window, x.order)}, joined({x.value}, starts))
                      .result(),
                  joined(batch, shifted(x.order, static_cast<int>(batch.size())))};
            },
            [&](Scatter op) {
              // The windows keep their order.
              const int batch_rank = operands[1].rank() - operands[0].rank();
              operands[0] = transpose(operands[0], order);
              operands[1] =
                  transpose(operands[1], joined(axis_range(0, batch_rank), shifted(order, batch_rank)));
              op.axes = map_each(op.axes, place);
              return Moved{graph().add(op, operands).result(), order};
            },
            [](const OneOf<Transpose, Windows, Fold, Routine> auto&) { return Moved{}; },
            [](const SourceOp auto&) { return Moved{}; },
            [](const ControlOp auto&) { return Moved{}; },
        },
        node.op);
  }

  const std::unordered_map<Value, int>& axes_;
};

}  // namespace

Function move_axes_last(const Function& function, const std::unordered_map<Value, int>& axes) {
  return LaneMover(axes).run(function);
}

}  // namespace ferrule::optimize
