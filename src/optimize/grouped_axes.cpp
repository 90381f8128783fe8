#include "optimize/grouped_axes.hpp"

#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// A group this long fills the widest vector.
constexpr int64_t kLongGroup = 16;

/// The factors of which both shapes of a reshape are made.
struct Factors {
  Shape extents;
  Axes before;  ///< The axis that each belongs to,
  Axes after;   ///< in either shape.

  Axes within(const Axes& axes_after) const {
    Axes found = axis_range(0, static_cast<int>(extents.size()));
    std::erase_if(found, [&](int k) { return !contains(axes_after, after[k]); });
    return found;
  }
  /// The axes before the reshape that are made of these factors alone.
  Axes whole_axes(const Axes& factors) const {
    Axes axes = pick(before, factors);
    axes.erase(std::ranges::unique(axes).begin(), axes.end());
    for (const int k : other_axes(static_cast<int>(extents.size()), factors)) std::erase(axes, before[k]);
    return axes;
  }
  Axes outside(const Axes& axes_before) const {
    Axes found = axis_range(0, static_cast<int>(extents.size()));
    std::erase_if(found, [&](int k) { return contains(axes_before, before[k]); });
    return found;
  }
};

std::optional<Factors> factors_of(Shape from, Shape to) {
  Factors factors;
  for (int i = 0, j = 0;;) {
    while (i < from.size() && from[i] == 1) ++i;
    while (j < to.size() && to[j] == 1) ++j;
    if (i == from.size() || j == to.size())
      return i == from.size() && j == to.size() ? std::optional(factors) : std::nullopt;
    const Size factor = floor_mod(to[j], from[i]) == 0 ? from[i] : to[j];
    for (Size* extent : {&from[i], &to[j]}) {
      const Size rest = *extent == factor ? 1 : floor_div(*extent, factor);
      if (rest * factor != *extent) return std::nullopt;
      *extent = rest;
    }
    factors.extents.push_back(factor);
    factors.before.push_back(i);
    factors.after.push_back(j);
  }
}

bool spoils_layout(Value x, const Factors& factors) {
  const size_t count = factors.extents.size();
  return x.as<Transpose>() || (count > 1 && factors.before[count - 2] == factors.before.back() &&
                               provably_at_most(factors.extents.back(), kLongGroup - 1));
}

Axes places_among(const Axes& all, const Axes& some) {
  return map_each(some,
                  [&](int item) { return static_cast<int>(std::ranges::find(all, item) - all.begin()); });
}

/// First along the axes that the reshape leaves whole, and then within the groups.
Value in_two_steps(Folder& folder, const Reduce& op, Value x, const Factors& factors) {
  Axes reduced = factors.within(op.axes);
  const Axes whole = factors.whole_axes(reduced);
  if (whole.empty() || is_half(x.element())) return {};
  const Axes left = factors.outside(whole);
  std::erase_if(reduced, [&](int k) { return !contains(left, k); });
  const Value partial = folder.reshape(folder.make(Reduce{op.op, whole}, {x}), pick(factors.extents, left));
  return reduced.empty() ? partial : folder.make(Reduce{op.op, places_among(left, reduced)}, {partial});
}

/// An operand in the shape before the reshape, if it has one that is as cheap.
Value ungrouped(Folder& folder, Value operand, const Shape& shape, const Factors& factors) {
  if (operand.as<Reshape>()) return operand.operand(0).shape() == shape ? operand.operand(0) : Value{};
  const auto* op = operand.as<Broadcast>();
  if (op == nullptr) return {};
  const Value source = operand.operand(0);
  if (source.rank() == 0) return folder.broadcast(source, shape);
  const Axes own = factors.within(op->axes);
  const Axes repeated = factors.whole_axes(other_axes(static_cast<int>(factors.extents.size()), own));
  if (repeated.empty() || element_count(source.shape()) != element_count(pick(factors.extents, own)))
    return {};
  const Axes left = factors.outside(repeated);
  const Axes kept = other_axes(static_cast<int>(shape.size()), repeated);
  const Value spread = folder.broadcast(folder.reshape(source, pick(factors.extents, own)),
                                        pick(factors.extents, left), places_among(left, own));
  return folder.broadcast(folder.reshape(spread, pick(shape, kept)), shape, kept);
}

}  // namespace

Value before_grouping(Folder& folder, const Node& node, Value grouped) {
  const Value x = grouped.operand(0);
  const std::optional<Factors> factors = factors_of(x.shape(), grouped.shape());
  if (!factors || !spoils_layout(x, *factors)) return {};
  if (const auto* op = node.as<Reduce>()) return in_two_steps(folder, *op, x, *factors);
  if (!is_elementwise(node)) return {};
  const Values operands =
      map_each(node.operands, [&](Value each) { return ungrouped(folder, each, x.shape(), *factors); });
  return contains(operands, Value{}) ? Value{} : folder.make(node.op, operands);
}

}  // namespace ferrule::optimize
