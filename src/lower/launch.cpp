#include "lower/launch.hpp"

#include "lower/interface/entry.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

using loop::Opcode;

/// An element that passes through memory takes about as long as this many multiply-adds in a register tile.
constexpr int64_t kElementEffort = 16;

/// The float operations for one element of `value`, down to what the step reads, or what is `seen`.
Size flops_under(ir::Value value, const Step& step, std::unordered_set<ir::Value>& seen) {
  const ir::Node& node = *value.node;
  if (step.read_of(value) || !seen.insert(value).second) return 0;
  const bool real = is_float(value.element());
  Size total = real && (node.as<ir::Unary>() || node.as<ir::Binary>() || node.as<ir::Reduce>()) ? 1 : 0;
  if (real && node.as<ir::Dot>()) total = 2;
  for (const ir::Value operand : node.operands) {
    if (!contains(step.terms, operand)) total += flops_under(operand, step, seen);
  }
  return node.as<ir::Dot>() || node.as<ir::Reduce>() ? total * element_count(reduced_extents(node)) : total;
}

const ir::Node& main_node(const Step& step) {
  return step.anchors.empty() ? *step.results.back().node : *step.anchors[0];
}

/// For each position in the step's space.
Size terms_of(const Step& step) {
  return step.anchors.empty() ? 1 : element_count(reduced_extents(*step.anchors[0]));
}

void call(Body& body, Frame& caller, Frame& kernel, const Work& work) {
  loop::Builder& b = caller.builder();
  const Regs arguments = kernel.caller_values();
  loop::Function code = kernel.builder().finish();
  code.tier = body.variant;
  const int number = body.kernels.add(std::move(code));
  if (!kernel.has_team()) {
    b.effect(Opcode::Call, loop::kNothing, arguments, {number});
    return;
  }
  Reg spreads = caller.is_not_negative(work.effort - body.context.target.parallel_effort, {});
  if (caller.has_team()) spreads = both(spreads, equal(caller.team_size(), 1));
  const auto on_all = [&] {
    b.effect(Opcode::Spread, {},
             joined({caller.call_context(), b.index(body.context.target.threads)}, arguments), {number});
  };
  if (!spreads) return on_all();
  b.if_then(spreads, on_all, [&] {
    b.effect(Opcode::Call, loop::kNothing, joined({b.index(0), b.index(1)}, arguments), {number});
  });
}

void count(Body& body, Frame& caller, const Work& work, const std::function<void()>& action) {
  loop::Builder& b = caller.builder();
  const Reg start = b.runtime("ferrule_ticks", loop::kIndex, {});
  action();
  const Reg ticks = b.runtime("ferrule_ticks", loop::kIndex, {}) - start;
  int64_t slot = kCounters * std::ssize(body.profile);
  for (const Reg amount : {ticks, b.index(1), caller.evaluate(work.flops)}) {
    const loop::Access counter{caller.pointer(*body.counters), b.index(slot++)};
    b.store(b.load(loop::kIndex, counter) + amount, counter);
  }
  body.profile.push_back(work.label);
}

}  // namespace

int KernelSet::add(loop::Function kernel) {
  const size_t length = kernel.instructions.size();
  for (auto [known, end] = by_length_.equal_range(length); known != end; ++known) {
    if (kernels_[known->second] == kernel) return known->second;
  }
  kernels_.push_back(std::move(kernel));
  return by_length_.emplace(length, static_cast<int>(kernels_.size()) - 1)->second;
}

void launch(Body& body, Frame& caller, const Work& work, const std::function<void(Frame&)>& fill) {
  if (work.elements == 0) return;
  Frame kernel(&caller);
  Buffers& buffers = body.context.buffers;
  const int threads = body.context.target.threads;
  if (threads > 1 && work.effort.bounds().high >= body.context.target.parallel_effort)
    kernel.form_team(buffers, threads);
  fill(kernel);
  const auto run = [&] {
    const auto plainly = [&] { call(body, caller, kernel, work); };
    body.counters && !work.label.empty() ? count(body, caller, work, plainly) : plainly();
  };
  if (const Reg has_work = caller.is_not_negative(work.elements - 1, {})) {
    caller.builder().if_then(has_work, run);
  } else {
    run();
  }
}

Size effort_of(const Step& step, const Size& elements) {
  return elements * terms_of(step) * (main_node(step).as<ir::Dot>() ? 1 : kElementEffort);
}

Work work_of(const Body& body, const Step& step, const Size& elements) {
  Work work{.elements = elements, .effort = effort_of(step, elements)};
  if (!body.counters) return work;
  std::unordered_set<ir::Value> seen;
  for (const ir::Value value : step.written())
    work.flops += flops_under(value, step, seen) * (contains(step.terms, value) ? terms_of(step) : 1);
  work.flops *= elements;
  work.label = label_of(main_node(step));
  return work;
}

std::string label_of(const ir::Node& node) {
  const std::string what = fmt::format("{} {}", name_of(node.op), to_string(node.types[0]));
  return node.origin ? fmt::format("{}: {}", what, *node.origin) : what;
}

}  // namespace ferrule::lower
