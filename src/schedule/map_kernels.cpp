// Kernels with no sum across lanes: maps, scatters and running totals.
#include "schedule/kernels.hpp"
#include "support/utility.hpp"

namespace ferrule::schedule {
namespace {

/// Roughly what a call, and a trip through memory for its operands, are worth in scalar instructions.
constexpr int64_t kScalarBudget = 250;
/// Larger squares and longer formulas would spill, and hide the cost of strided loads anyway.
constexpr int kLargestSquare = 16;
constexpr int kLongestTransposed = 24;

/// Where all that is read runs along one axis and all that is written along another, squares of vectors are
/// turned over in registers. The last square along each axis overlaps the one before. False if that is not
/// so.
bool emit_transposing(Elements& elements, const Domain& domain, const Outputs& outputs) {
  const Survey& survey = domain.survey();
  const int lanes = std::min(kLargestSquare, elements.context().target.lanes_of(survey.widest_element));
  const auto find_axis = [&](bool is_written) {
    return std::ranges::find_if(domain.axes(), [&](const LoopAxis& axis) {
      return provably_at_most(lanes, axis.extent) &&
             std::ranges::all_of(survey.addresses, [&](const Size& address) {
               const std::optional<Size> slope = address.slope(axis.variable);
               return contains(survey.stores, address) != is_written || slope == 1 ||
                      (!is_written && slope == 0);
             });
    });
  };
  const auto read = find_axis(false);
  const auto written = find_axis(true);
  if (read == domain.axes().end() || written == domain.axes().end()) return false;
  const auto is_strided = [&](const Size& address) {
    return address.slope(written->variable) != 0 && address.slope(written->variable) != 1;
  };
  if (lanes < 4 || !survey.scattered.empty() || survey.instructions > kLongestTransposed ||
      std::ranges::none_of(survey.addresses, is_strided) || read == written) {
    return false;
  }
  Nest nest{.outer = domain.axes(), .shared = true};
  for (LoopAxis& axis : nest.outer) {
    if (axis.variable == read->variable || axis.variable == written->variable)
      axis.extent = ceil_div(axis.extent, lanes);
  }
  Frame& frame = elements.frame();
  const Lanes whole = Lanes::first(lanes, lanes);
  sweep(frame, nest, {}, [&](const std::vector<Point>& points) {
    const auto corner = [&](const LoopAxis& axis) {
      const Size last = axis.extent - lanes;
      return frame.name(frame.evaluate(min(points[0].values.at(axis.variable.name()) * lanes, last)), last);
    };
    const Size across = corner(*read);
    const Size down = corner(*written);
    const auto index = [&](const Size& i, const Size& j) {
      return domain.index(points[0].with(*read, across + i).with(*written, down + j));
    };
    for (const Output& output : outputs) {
      const Regs columns = transposed(map_each(ir::axis_range(0, lanes), [&](int row) {
        return elements.at(output.value, index(whole.variable, row), whole);
      }));
      for (int i = 0; i < lanes; ++i)
        elements.store(output.place, index(i, whole.variable), output.value.element(), whole, columns[i]);
    }
  });
  return true;
}

}  // namespace

void store_sites(Elements& elements, const Outputs& outputs, const std::vector<Site>& sites,
                 const Nodes& anchors) {
  Regs results;
  for (const Site& site : sites) {
    auto total = site.totals.begin();
    for (const ir::Node* anchor : anchors) {
      for (const ir::Value value : anchor->results())
        elements.assume(value, round_to(*total++, value.element()));
    }
    for (const Output& output : outputs) results.push_back(elements.at(output.value, site.index, site.lanes));
  }
  elements.forget_assumptions();
  auto result = results.begin();
  for (const Site& site : sites) {
    for (const Output& output : outputs)
      elements.store(output.place, site.index, output.value.element(), site.lanes, *result++);
  }
}

void finish_sites(Elements& elements, const Task& task, std::vector<Site> sites) {
  for (Site& site : sites) {
    for (const ir::Node* view : task.step.views) site.index = index_after(*view, site.index);
  }
  store_sites(elements, subrange(task.outputs, 0, task.step.results.size()), sites, task.step.anchors);
}

void emit_map(Elements& elements, const Outputs& outputs, const std::optional<Rows>& rows) {
  if (contains(outputs[0].value.shape(), 0)) return;
  const SiteWork work = [&](Elements& inner, const std::vector<Site>& sites) {
    store_sites(inner, outputs, sites);
  };
  const Domain domain = domain_of(elements, outputs[0].value.shape(), rows, work);
  if (!elements.frame().is_kernel() || !emit_transposing(elements, domain, outputs))
    for_each_site(elements, domain, work);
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
      for_each_site(elements, window, [&](Elements& inner, const std::vector<Site>& sites) {
        for (const auto& [index, lanes, totals] : sites) {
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
  for_each_site(elements, others, [&](Elements& inner, const std::vector<Site>& sites) {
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
