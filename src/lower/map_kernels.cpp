// Kernels with no sum across lanes: maps, scatters and running totals.
#include "lower/kernels.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

/// Roughly what a call, and a trip through memory for its operands, are worth in scalar instructions.
constexpr int64_t kScalarBudget = 250;
/// Larger squares and longer formulas would spill, and hide the cost of strided loads anyway.
constexpr int kLargestSquare = 16;
constexpr int kLongestTransposed = 24;

/// Squares of vectors that are read along one axis, turned over in registers, and written along another.
struct Squares {
  LoopAxis read;
  LoopAxis written;
  int lanes;
  /// The last square along each axis overlaps the one before. That is ruled out where an output may replace
  /// an array that is read, since its elements would be changed twice.
  bool overlap;
};

std::optional<Squares> find_squares(const Domain& domain, const Target& target) {
  const Survey& survey = domain.survey();
  const int lanes = std::min(kLargestSquare, target.lanes_of(survey.widest_element));
  const auto is_stored = [&](const Size& address) { return contains(survey.stores, address); };
  const auto find_axis = [&](bool is_written) {
    return std::ranges::find_if(domain.axes(), [&](const LoopAxis& axis) {
      return provably_at_most(lanes, axis.extent) &&
             std::ranges::all_of(survey.addresses, [&](const Size& address) {
               const std::optional<Size> slope = address.slope(axis.variable);
               return is_stored(address) != is_written || slope == 1 || (!is_written && slope == 0);
             });
    });
  };
  const auto read = find_axis(false);
  const auto written = find_axis(true);
  if (read == domain.axes().end() || written == domain.axes().end()) return std::nullopt;
  const auto is_strided = [&](const Size& address) {
    return address.slope(written->variable) != 0 && address.slope(written->variable) != 1;
  };
  if (lanes < 4 || !survey.scattered.empty() || survey.instructions > kLongestTransposed ||
      std::ranges::none_of(survey.addresses, is_strided) || read == written) {
    return std::nullopt;
  }
  return Squares{*read, *written, lanes, std::ranges::none_of(survey.loads, is_stored)};
}

/// Loops over the whole domain, but with these counts along the squares' two axes.
Nest nest_with(const Domain& domain, const Squares& squares, const Size& across, const Size& down) {
  Nest nest{.outer = domain.axes(), .shared = true};
  for (LoopAxis& axis : nest.outer) {
    if (axis.variable == squares.read.variable) axis.extent = across;
    if (axis.variable == squares.written.variable) axis.extent = down;
  }
  return nest;
}

void emit_squares(Elements& elements, const Domain& domain, const Squares& squares, const Outputs& outputs) {
  Frame& frame = elements.frame();
  const int lanes = squares.lanes;
  const Lanes whole = Lanes::first(lanes, lanes);
  const auto count = [&](const LoopAxis& axis) {
    return squares.overlap ? ceil_div(axis.extent, lanes) : floor_div(axis.extent, lanes);
  };
  const Nest nest = nest_with(domain, squares, count(squares.read), count(squares.written));
  sweep(frame, nest, {}, [&](const std::vector<Point>& points) {
    const auto corner = [&](const LoopAxis& axis) {
      const Size last = axis.extent - lanes;
      return frame.name(frame.evaluate(min(points[0].values.at(axis.variable.name()) * lanes, last)), last);
    };
    const Size across = corner(squares.read);
    const Size down = corner(squares.written);
    const auto index = [&](const Size& i, const Size& j) {
      return domain.index(points[0].with(squares.read, across + i).with(squares.written, down + j));
    };
    const std::vector<Regs> columns = map_each(outputs, [&](const Output& output) {
      return transposed(map_each(ir::axis_range(0, lanes), [&](int row) {
        return elements.at(output.value, index(whole.variable, row), whole);
      }));
    });
    for (size_t k = 0; k < outputs.size(); ++k) {
      for (int i = 0; i < lanes; ++i)
        elements.store(outputs[k].place, index(i, whole.variable), outputs[k].value.element(), whole,
                       columns[k][i]);
    }
  });
}

/// The two strips that squares leave out if they do not overlap.
void emit_edges(Elements& elements, const Domain& domain, const Squares& squares, const Outputs& outputs) {
  const auto strip = [&](const Size& first_across, const Size& first_down, const Size& end_across) {
    const Size across = end_across - first_across;
    const Size down = squares.written.extent - first_down;
    if (across == 0 || down == 0) return;
    sweep(elements.frame(), nest_with(domain, squares, across, down), {},
          [&](const std::vector<Point>& points) {
            Point point = points[0];
            point.values.at(squares.read.variable.name()) += first_across;
            point.values.at(squares.written.variable.name()) += first_down;
            store_sites(elements, outputs, {{domain.index(point), {}}});
          });
  };
  const auto covered = [&](const LoopAxis& axis) {
    return floor_div(axis.extent, squares.lanes) * squares.lanes;
  };
  strip(0, covered(squares.written), covered(squares.read));
  strip(covered(squares.read), 0, squares.read.extent);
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
  const std::optional<Squares> squares =
      elements.frame().is_kernel() ? find_squares(domain, elements.context().target) : std::nullopt;
  if (!squares) return for_each_site(elements, domain, work);
  emit_squares(elements, domain, *squares, outputs);
  if (!squares->overlap) emit_edges(elements, domain, *squares, outputs);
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

}  // namespace ferrule::lower
