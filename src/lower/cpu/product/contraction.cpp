#include "lower/cpu/product/contraction.hpp"

#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

constexpr int kBatch = 0;
constexpr int kLeft = 1;
constexpr int kRight = 2;
constexpr int kSummed = 3;

std::vector<int> groups_of(const ir::Node& node) {
  const ir::Dot& op = *node.as<ir::Dot>();
  const size_t shared = op.left_batch.size() + op.left_contracted.size();
  return joined(
      joined(std::vector(op.left_batch.size(), kBatch), std::vector(node.operands[0].rank() - shared, kLeft)),
      joined(std::vector(node.operands[1].rank() - shared, kRight),
             std::vector(op.left_contracted.size(), kSummed)));
}

}  // namespace

Contraction::Contraction(Elements& all_elements, const Task& its_task)
    : elements(all_elements),
      frame(elements.frame()),
      target(elements.context().target),
      task(its_task),
      node(*task.step.anchors[0]),
      type(register_type(node.types[0].element)),
      domain(elements, joined(node.types[0].shape, reduced_extents(node)), groups_of(node), task.rows,
             [&](Elements& sampled, const Index& index) {
               const Reg left = operand(sampled, 0, index, {});
               const Reg product = left * operand(sampled, 1, index, {});
               finish_sites(sampled, task, {{subrange(index, 0, node.types[0].rank()), {}, {product}}});
             }),
      summed(domain.axes_of(kSummed)),
      length(element_count(extents_of(summed))) {
  const int panel_group = domain.axes_of(kRight).empty() ? kLeft : kRight;
  panel = panel_group == kLeft ? 0 : 1;
  LoopAxes own = domain.axes_of(panel_group);
  if (own.empty() || length == 0 || (task.rows && panel_group == kLeft)) return;
  const LoopAxis unit{frame.fresh_variable(0), 1, kLeft};
  if (summed.empty()) summed = {{frame.fresh_variable(0), 1, kSummed}};
  across = own.back();
  own.pop_back();
  panel_outer = joined(domain.axes_of(kBatch), own);
  if (panel_group == kRight) row_outer = domain.axes_of(kLeft);
  down = unit;
  if (!row_outer.empty()) {
    // A very short last axis, as of a window in a convolution's gradient, would make low tiles.
    const auto extent = [](const LoopAxis& axis) { return typical(axis.extent); };
    const auto chosen =
        extent(row_outer.back()) >= 4 ? row_outer.end() - 1 : std::ranges::max_element(row_outer, {}, extent);
    down = *chosen;
    row_outer.erase(chosen);
  }
  widest_lanes = target.lanes_of(std::max(byte_width(type), 4));
  lanes = lanes_for(across.extent.bounds().high, widest_lanes);
  has_tiles_ = typical(across.extent) >= 4 || typical(length) < 16;
}

Index Contraction::operand_index(int position, const Index& index) const {
  const int rank = node.types[0].rank();
  return term_index(node, position, subrange(index, 0, rank), subrange(index, rank));
}

Index Contraction::result_index(const Point& point) const {
  return subrange(domain.index(point), 0, node.types[0].rank());
}

Reg Contraction::operand(Elements& source, int position, const Index& index, const Lanes& some) const {
  return source.at(node.operands[position], operand_index(position, index), some);
}

std::optional<int64_t> Contraction::stride(int position, const LoopAxis& axis) const {
  Survey survey;
  Frame scratch(&frame);
  Elements sampled(elements.context(), scratch, &survey);
  operand(sampled, position, domain.index(), {});
  if (std::ranges::any_of(survey.scattered, [&](const Size& size) { return size.mentions(axis.variable); }))
    return std::nullopt;
  int64_t longest = 0;
  for (const Size& address : survey.addresses) {
    const std::optional<Size> slope = address.slope(axis.variable);
    if (!slope || !slope->is_constant() || slope->constant() < 0) return std::nullopt;
    longest = std::max(longest, slope->constant());
  }
  return longest;
}

Lanes Contraction::lanes_of(int64_t column) const {
  const auto active = static_cast<int>(std::min<int64_t>(across.extent.constant() - column * lanes, lanes));
  return Lanes::first(active, lanes_for(active, lanes));
}

Point Contraction::at_column(const Point& point, const Column& column) const {
  return point.with(across, column.number * lanes + column.lanes.variable);
}

void Contraction::for_each_term(const Point& base, const Block& block, Nest nest,
                                const std::function<void(const std::vector<Point>&)>& body) const {
  nest.outer = summed;
  nest.outer[0].extent = block.extent;
  nest.inner = nest.outer.back();
  nest.outer.pop_back();
  nest.narrow_tail = false;
  const auto moved_on = [&](std::vector<Point> points) {
    for (Point& point : points) point.values.at(summed[0].variable.name()) += block.first;
    body(points);
  };
  sweep(frame, nest, base, moved_on, false);
}

Size flat_position(const LoopAxes& axes, const Point& point) {
  return Place::dense(0, extents_of(axes)).address(map_each(axes, [&](const LoopAxis& axis) {
    return point.values.at(axis.variable.name());
  }));
}

}  // namespace ferrule::lower
