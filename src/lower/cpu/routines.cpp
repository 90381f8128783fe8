#include "ir/routines.hpp"

#include "loop/routine_symbols.hpp"
#include "lower/cpu/kernels.hpp"
#include "support/utility.hpp"

namespace ferrule::lower::cpu {

void emit(Elements& elements, const plan::Kernel& kernel, const plan::RoutineLoop& loops) {
  const ir::Node& node = *kernel.work.node;
  const ir::Routine& op = *node.as<ir::Routine>();
  const ir::RoutineForm form = form_of(op);
  const std::vector<ir::Type> batched = joined(form.operands, form.results);
  std::vector<int> buffers =
      map_each(node.operands, [&](ir::Value operand) { return kernel.leaves.places.at(operand).buffer; });
  for (const Place& output : kernel.outputs) buffers.push_back(output.buffer);
  for (int i = 0; i < kernel.scratch.size(); ++i) buffers.push_back(kernel.array_count + i);
  Frame& frame = elements.frame();
  loop::Builder& b = frame.builder();
  const Size count = node.operands[0].extent(0);
  const int64_t together = std::max<int64_t>(loops.problems, 1);
  frame.shared_loop({ceil_div(count, together)}, [&](const Index& call) {
    const Size first = call[0] * together;
    const Reg addresses = b.stack(8 * std::ssize(buffers));
    for (int i = 0; i < buffers.size(); ++i) {
      const Reg offset = frame.evaluate(i < batched.size() ? first * byte_count(batched[i]) : 0);
      b.store(b.pure(loop::Opcode::Offset, loop::kPointer, {frame.pointer(buffers[i]), offset}),
              {addresses, b.index(i)});
    }
    loop::Regs arguments{addresses, frame.evaluate(op.rows), frame.evaluate(op.columns),
                         b.index(loops.option)};
    if (loops.problems > 0) arguments.push_back(frame.evaluate(min(count - first, together)));
    b.runtime(std::string(loop::kRoutinePrefix) + loops.symbol, loop::kIndex, arguments);
  });
}

}  // namespace ferrule::lower::cpu
