// Kernels with no sum across lanes: maps, scatters and running totals.
#include "lower/cpu/kernels.hpp"
#include "support/utility.hpp"

namespace ferrule::lower::cpu {
namespace {

void for_each_site(Frame& frame, const plan::Kernel& kernel, const Nest& nest,
                   const std::function<void(const Sites&)>& visit) {
  sweep(frame, nest, {}, [&](const Iterations& iterations) {
    visit(map_each(iterations,
                   [&](const Iteration& each) { return Site{index_at(kernel, each), each.lanes}; }));
  });
}

void emit_square(Elements& elements, const plan::Kernel& kernel, const plan::SquareLoops& loops,
                 const Iteration& square) {
  Frame& frame = elements.frame();
  const int lanes = loops.lanes;
  const Lanes whole = Lanes::first(lanes, lanes);
  const auto corner = [&](const LoopAxis& axis) {
    const Size last = axis.extent - lanes;
    return frame.name(frame.evaluate(min(square.at(axis) * lanes, last)), last);
  };
  const Size across = corner(loops.read);
  const Size down = corner(loops.written);
  const auto index = [&](const Size& i, const Size& j) {
    return index_at(kernel, square.with(loops.read, across + i).with(loops.written, down + j));
  };
  // An output may replace what another is made from, so all are made before any is stored.
  const std::vector<Regs> columns = map_each(kernel.work.results, [&](ir::Value value) {
    return transposed(map_each(ir::axis_range(0, lanes), [&](int row) {
      return elements.at(value, index(whole.variable, row), whole);
    }));
  });
  for (size_t k = 0; k < columns.size(); ++k) {
    for (int i = 0; i < lanes; ++i)
      elements.store(kernel.outputs[k], index(i, whole.variable), kernel.work.results[k].element(), whole,
                     columns[k][i]);
  }
}

}  // namespace

void emit(Elements& elements, const plan::Kernel& kernel, const plan::MapLoops& loops) {
  for_each_site(elements.frame(), kernel, loops.nest,
                [&](const Sites& sites) { finish_sites(elements, kernel.work, kernel.outputs, sites); });
}

void emit(Elements& elements, const plan::Kernel& kernel, const plan::SquareLoops& loops) {
  sweep(elements.frame(), loops.squares, {},
        [&](const Iterations& squares) { emit_square(elements, kernel, loops, squares[0]); });
  for (const plan::SquareLoops::Edge& edge : loops.edges) {
    sweep(elements.frame(), edge.nest, {}, [&](const Iterations& iterations) {
      const Iteration& counted = iterations[0];
      const Iteration moved = counted.with(loops.read, counted.at(loops.read) + edge.first_read)
                                  .with(loops.written, counted.at(loops.written) + edge.first_written);
      finish_sites(elements, kernel.work, kernel.outputs, {{index_at(kernel, moved)}});
    });
  }
}

void emit(Elements& elements, const plan::Kernel& kernel, const plan::ScatterLoops& loops) {
  sweep(elements.frame(), loops.batch, {}, [&](const Iterations& windows) {
    for (const Iteration& window : windows) {
      const Index batch = map_each(loops.batch.outer, [&](const LoopAxis& axis) { return window.at(axis); });
      update_window(
          elements, *kernel.work.node, kernel.outputs[0], batch,
          [&](const auto& visit) { for_each_site(elements.frame(), kernel, loops.window, visit); },
          loops.shared_axis);
    }
  });
}

void emit(Elements& elements, const plan::Kernel& kernel, const plan::CumulativeLoops& loops) {
  const ir::Cumulative& op = *kernel.work.node->as<ir::Cumulative>();
  const ir::Value input = kernel.work.node->operands[0];
  const Size& length = input.extent(op.axis);
  Frame& frame = elements.frame();
  loop::Builder& b = frame.builder();
  for_each_site(frame, kernel, loops.nest, [&](const Sites& sites) {
    const Reg identity = element_constant(b, identity_of(op.op, input.element()), 0);
    const Regs totals =
        map_each(sites, [&](const Site& site) { return b.variable(splat(identity, site.lanes.count)); });
    frame.loop(length, [&](const Size& turn) {
      for (int i = 0; i < sites.size(); ++i) {
        Index index = sites[i].index;
        index.insert(index.begin() + op.axis, op.reverse ? length - 1 - turn : turn);
        const Reg element = elements.at(input, index, sites[i].lanes);
        const Reg total = apply(op.op, b.get(totals[i]), element);
        b.set(totals[i], total);
        elements.store(kernel.outputs[0], index, input.element(), sites[i].lanes,
                       round_to(total, input.element()));
      }
    });
  });
}

}  // namespace ferrule::lower::cpu
