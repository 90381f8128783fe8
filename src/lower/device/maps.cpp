// Maps, scatters and running totals.
#include "lower/device/kernels.hpp"
#include "support/utility.hpp"

namespace ferrule::lower::device {
namespace {

/// One line of a Cumulative.
class Line {
 public:
  Line(Elements& elements, const plan::Kernel& kernel, Index beside)
      : elements_(elements),
        frame_(elements.frame()),
        b_(frame_.builder()),
        kernel_(kernel),
        op_(*kernel.work.node->as<ir::Cumulative>()),
        input_(kernel.work.node->operands[0]),
        length_(input_.extent(op_.axis)),
        beside_(std::move(beside)) {}

  void by_thread() const { run(identity(), 0, length_, true); }

  /// Each thread totals its piece, adds up those before it, and then runs through it again.
  void by_block() const {
    const Size thread = thread_of(frame_, kernel_);
    const Size piece = ceil_div(length_, kernel_.workers);
    const Size count = min(length_ - thread * piece, piece);
    b_.store(run(identity(), thread * piece, count, false), in_scratch(frame_, kernel_, 0, thread));
    barrier(frame_);
    const Reg before = b_.variable(identity());
    frame_.loop(thread, [&](const Size& other) {
      const Reg total = b_.load(before.type(), in_scratch(frame_, kernel_, 0, other));
      b_.set(before, apply(op_.op, b_.get(before), total));
    });
    run(b_.get(before), thread * piece, count, true);
    barrier(frame_);
  }

 private:
  Reg identity() const { return element_constant(b_, identity_of(op_.op, input_.element()), 0); }

  Reg run(Reg start, const Size& first, const Size& count, bool stores) const {
    const Reg total = b_.variable(start);
    frame_.loop(count, [&](const Size& i) {
      const Size turn = frame_.name(frame_.evaluate(first + i), length_ - 1);
      Index index = beside_;
      index.insert(index.begin() + op_.axis, op_.reverse ? length_ - 1 - turn : turn);
      const Reg element = elements_.at(input_, index);
      const Reg next = apply(op_.op, b_.get(total), element);
      b_.set(total, next);
      if (stores)
        elements_.store(kernel_.outputs[0], index, input_.element(), {}, round_to(next, input_.element()));
    });
    return b_.get(total);
  }

  Elements& elements_;
  Frame& frame_;
  loop::Builder& b_;
  const plan::Kernel& kernel_;
  const ir::Cumulative& op_;
  ir::Value input_;
  Size length_;
  Index beside_;
};

}  // namespace

ir::SizeBindings with(ir::SizeBindings bindings, const plan::LoopAxes& axes, const Index& values) {
  for (size_t k = 0; k < axes.size(); ++k) {
    if (!axes[k].variable.is_constant()) bindings[axes[k].variable.name()] = values[k];
  }
  return bindings;
}

void emit(Elements& elements, const plan::Kernel& kernel, const plan::ThreadMap& loops) {
  for_each_thread(elements.frame(), kernel.workers, extents_of(loops.axes), [&](const Index& index) {
    finish_sites(elements, kernel.work, kernel.outputs,
                 {{ir::substitute(kernel.index, with({}, loops.axes, index))}});
  });
}

void emit(Elements& elements, const plan::Kernel& kernel, const plan::ThreadScatter& loops) {
  const ir::Node& node = *kernel.work.node;
  const size_t batch_rank = kernel.index.size() - node.operands[0].rank();
  for_each_thread(elements.frame(), kernel.workers, extents_of(loops.divided), [&](const Index& own) {
    elements.frame().shared_loop(extents_of(loops.ordered), [&](const Index& turn) {
      const Index index =
          ir::substitute(kernel.index, with(with({}, loops.divided, own), loops.ordered, turn));
      update_window(
          elements, node, kernel.outputs[0], subrange(index, 0, batch_rank),
          [&](const auto& visit) { visit({{subrange(index, batch_rank)}}); }, std::nullopt, loops.is_atomic);
    });
  });
}

void emit(Elements& elements, const plan::Kernel& kernel, const plan::ThreadCumulative& loops) {
  const ir::Shape lines = extents_of(loops.lines);
  if (loops.takes_block) {
    for_each_block(elements.frame(), lines,
                   [&](const Index& index) { Line(elements, kernel, index).by_block(); });
  } else {
    for_each_thread(elements.frame(), kernel.workers, lines,
                    [&](const Index& index) { Line(elements, kernel, index).by_thread(); });
  }
}

}  // namespace ferrule::lower::device
