// CHLO's ops that walk along an axis: scans, and products over ragged groups.
#include "import/stablehlo/site.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;

/// The region takes one slice of each input and the carries, and gives one slice of each output and the
/// carries.
Values lower_scan(Site& site) {
  const int axis = site.axis("dimension", site.operand(0).rank());
  const Size length = site.operand(0).extent(axis);
  const bool reversed = site.integer("is_reverse", 0) != 0;
  const std::vector<ValueType> results = site.result_types();
  const Block& block = site.block(0);
  // An input has one more axis than the region's argument for it, and a carry has not.
  size_t inputs = 0;
  while (inputs < std::min(site.operands.size(), block.arguments.size()) &&
         site.operands[inputs].rank() > site.module().value_types[block.arguments[inputs]].dims.size()) {
    ++inputs;
  }
  const Values carries = subrange(site.operands, inputs);
  if (results.size() < carries.size()) fail("it must give a result for each carry");
  const size_t outputs = results.size() - carries.size();
  Values state;
  for (int i = 0; i < outputs; ++i)
    state.push_back(full(site.graph(), {results[i].element, site.result_shape(i)}, 0));
  return repeat(site.graph(), length, joined(state, carries), [&](Value turn, const Values& so_far) {
    const Value at = reversed ? size_value(site.graph(), length - 1) - turn : turn;
    const Values slices =
        map_each(subrange(site.operands, 0, inputs), [&](Value x) { return take(x, axis, at); });
    Values next = site.region(0)(joined(slices, subrange(so_far, outputs)));
    if (next.size() != so_far.size()) fail("its region must give {} results", so_far.size());
    for (size_t i = 0; i < outputs; ++i) next[i] = put(so_far[i], axis, at, next[i]);
    return next;
  });
}

/// Consecutive groups along one axis of the left operand, whose sizes may differ along the `leading` axes.
struct Groups {
  Value sizes;
  int ragged;
  Axes leading;

  /// Where an array of this shape belongs to the group, if the left operand's axis `k` is its `axes[k]`.
  Value members(Value group, const Shape& shape, const Axes& axes) const {
    const int last = sizes.rank() - 1;
    const auto spread = [&](Value x) { return broadcast(take(x, last, group), shape, pick(axes, leading)); };
    const Value ends = cumulative(BinaryOp::Add, sizes, last);
    const Value position = iota(sizes.graph(), {sizes.element(), shape}, axes[ragged]);
    return (position >= spread(ends - sizes)) & (position < spread(ends));
  }
};

Value lower_ragged_dot(Site& site) {
  const ElementType type = site.result_type().element;
  const Value left = convert(site.operand(0), type);
  const Value right = convert(site.operand(1), type);
  Dot form{site.axes("lhs_contracting_dimensions", left.rank()),
           site.axes("rhs_contracting_dimensions", right.rank()),
           site.axes("lhs_batching_dimensions", left.rank()),
           site.axes("rhs_batching_dimensions", right.rank())};
  const Axes ragged = site.axes("lhs_ragged_dimensions", left.rank());
  const Axes group_axes = site.axes("rhs_group_dimensions", right.rank());
  if (ragged.size() != 1 || site.operand(2).rank() == 0)
    fail("it needs one ragged axis, and its groups' sizes");
  if (contains(form.left_batch, ragged[0])) return dot(left, right, form);

  const bool is_summed = contains(form.left_contracted, ragged[0]);
  if (group_axes.size() != (is_summed ? 0 : 1)) fail("it needs a group axis unless the ragged one is summed");
  const Axes free = other_axes(left.rank(), joined(form.left_batch, form.left_contracted));
  const Axes order = joined(form.left_batch, is_summed ? form.left_contracted : free);
  const Value sizes = convert(site.operand(2), ElementType::I64);
  const Groups groups{sizes, ragged[0], subrange(order, 0, sizes.rank() - 1)};
  const auto renamed = [&](const Axes& to) {
    Axes axes(left.rank());
    for (size_t k = 0; k < std::min(order.size(), to.size()); ++k) axes[order[k]] = to[k];
    return axes;
  };
  const Size count = sizes.shape().back();
  if (is_summed) {
    const Value start = full(site.graph(), {type, joined({count}, dot(left, right, form).shape())}, 0);
    return repeat(site.graph(), count, {start}, [&](Value group, const Values& state) {
      const Value a = select(groups.members(group, left.shape(), axis_range(0, left.rank())), left, 0);
      const Axes axes = renamed(joined(form.right_batch, form.right_contracted));
      const Value b = select(groups.members(group, right.shape(), axes), right, 0);
      return Values{put(state[0], 0, group, dot(a, b, form))};
    })[0];
  }
  for (Axes* axes : {&form.right_batch, &form.right_contracted}) {
    for (int& axis : *axes) axis -= axis > group_axes[0] ? 1 : 0;
  }
  const auto product = [&](Value group) { return dot(left, take(right, group_axes[0], group), form); };
  const Value start = full_like(product(integer(site.graph(), ElementType::I64, 0)), 0);
  return repeat(site.graph(), count, {start}, [&](Value group, const Values& state) {
    const Value members = groups.members(group, start.shape(), renamed(axis_range(0, start.rank())));
    return Values{select(members, product(group), state[0])};
  })[0];
}

}  // namespace

void add_segment_ops(OpTable& table) {
  table.ops.insert({{"chlo.scan", lower_scan}, {"chlo.ragged_dot", single(lower_ragged_dot)}});
}

}  // namespace ferrule::import::stablehlo
