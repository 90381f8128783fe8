// Kernels with no sum across lanes: maps, scatters and running totals.
#include "schedule/kernels.hpp"
#include "support/utility.hpp"

namespace ferrule::schedule {
namespace {

/// Roughly what a call, and a trip through memory for its operands, are worth in scalar instructions.
constexpr int64_t kScalarBudget = 250;

}  // namespace

void store_sites(Elements& elements, const Outputs& outputs, const std::vector<Site>& sites) {
  Regs results;
  for (const Site& site : sites) {
    for (const Output& output : outputs) results.push_back(elements.at(output.value, site.index, site.lanes));
  }
  auto result = results.begin();
  for (const Site& site : sites) {
    for (const Output& output : outputs)
      elements.store(output.place, site.index, output.value.element(), site.lanes, *result++);
  }
}

void emit_map(Elements& elements, const Outputs& outputs, const std::optional<Rows>& rows) {
  for_each_site(elements, outputs[0].value.shape(), rows,
                [&](Elements& inner, const std::vector<Site>& sites) { store_sites(inner, outputs, sites); });
}

bool suits_scalars(Elements& elements, const Outputs& outputs) {
  const ir::Shape& shape = outputs[0].value.shape();
  if (!is_tiny(shape)) return false;
  const int64_t count = element_count(shape).constant();
  if (count < 4) return true;
  Frame kernel(&elements.frame());
  Elements trial(elements.context(), kernel);
  const Domain domain(
      trial, shape, std::vector<int>(shape.size()), std::nullopt,
      [&](Elements& sampled, const Index& index) { store_sites(sampled, outputs, {{index, {}}}); });
  const Survey& survey = domain.survey();
  return survey.instructions * count <= kScalarBudget || !survey.choices.empty() || domain.axes().size() > 1;
}

void emit_scatter(Elements& elements, const ir::Node& node, const Place& place) {
  const ir::Scatter& op = *node.as<ir::Scatter>();
  const ir::Value target = node.operands[0];
  const ir::Value updates = node.operands[1];
  const size_t batch_rank = updates.rank() - target.rank();
  const ir::Shape window = subrange(updates.shape(), batch_rank);
  Frame& frame = elements.frame();

  const auto update_window = [&](const Index& batch) {
    Index corner(target.rank());
    Reg fits;
    for (int k = 0; k < op.axes.size(); ++k) {
      const int axis = op.axes[k];
      corner[axis] = elements.window_start(node.operands[2 + k], batch, target.extent(axis) - window[axis],
                                           {}, {}, &fits);
    }
    const Place moved{place.buffer, place.address(corner), place.strides};
    const auto update = [&] {
      for_each_site(elements, window, std::nullopt, [&](Elements& inner, const std::vector<Site>& sites) {
        for (const auto& [index, lanes] : sites) {
          Reg element = inner.at(updates, joined(batch, index), lanes);
          if (op.combine) {
            element = round_to(apply(*op.combine, inner.load(moved, index, target.element(), lanes), element),
                               target.element());
          }
          inner.store(moved, index, target.element(), lanes, element);
        }
      });
    };
    if (fits && op.out_of_range == ir::OutOfRange::Drop) {
      frame.builder().if_then(fits, update);
    } else {
      update();
    }
  };

  // Windows may overlap, so they are applied one at a time and in order.
  Nest nest;
  LoopAxes& axes = frame.is_kernel() ? nest.outer : nest.unrolled;
  for (const Size& extent : subrange(updates.shape(), 0, batch_rank))
    axes.push_back({frame.fresh_variable(extent - 1), extent, 0});
  sweep(frame, nest, {}, [&](const std::vector<Point>& points) {
    for (const Point& point : points) {
      update_window(
          map_each(axes, [&](const LoopAxis& axis) { return point.values.at(axis.variable.name()); }));
    }
  });
}

void emit_cumulative(Elements& elements, const ir::Node& node, const Place& place) {
  const ir::Cumulative& op = *node.as<ir::Cumulative>();
  const ir::Value input = node.operands[0];
  const Size& length = input.extent(op.axis);
  const ir::Shape others = pick(input.shape(), ir::other_axes(input.rank(), {op.axis}));
  for_each_site(elements, others, std::nullopt, [&](Elements& inner, const std::vector<Site>& sites) {
    loop::Builder& b = inner.frame().builder();
    const Reg identity = element_constant(b, identity_of(op.op, input.element()), 0);
    const Regs totals =
        map_each(sites, [&](const Site& site) { return b.variable(splat(identity, site.lanes.count)); });
    inner.frame().loop(length, [&](const Size& step) {
      for (int i = 0; i < sites.size(); ++i) {
        Index index = sites[i].index;
        index.insert(index.begin() + op.axis, op.reverse ? length - 1 - step : step);
        const Reg element = inner.at(input, index, sites[i].lanes);
        const Reg total = apply(op.op, b.get(totals[i]), element);
        b.set(totals[i], total);
        inner.store(place, index, input.element(), sites[i].lanes, round_to(total, input.element()));
      }
    });
  });
}

}  // namespace ferrule::schedule
