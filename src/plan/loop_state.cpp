// A loop of scalar code would wait on memory in every turn if its state lay there, as it must once a kernel
// or another function uses its first or last value. Such a loop gets buffers of its own.
#include <unordered_map>
#include <utility>

#include "plan/finishing.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {
namespace {

/// Calls `visit` for each access of a step, and of those inside it.
void for_each_access(Step& step, const std::function<void(Access&)>& visit) {
  std::ranges::for_each(step.reads, visit);
  std::ranges::for_each(step.writes, visit);
  for (Block& block : step.blocks) {
    std::ranges::for_each(block.parameters, visit);
    std::ranges::for_each(block.results, visit);
    for (Step& inner : block.steps) for_each_access(inner, visit);
  }
}

bool is_scalar_code(const Step& step) {
  const bool maps_rows = step.as<Repeat>() && step.as<Repeat>()->team > 0;
  return !maps_rows && !step.as<Call>() && !step.is_function() && !step.as<Copy>() &&
         std::ranges::all_of(step.blocks, [](const Block& block) {
           return std::ranges::all_of(block.steps, is_scalar_code);
         });
}

Step copy_of(const Access& held, int from, int to) {
  const auto in = [&](int buffer, Access::Order order) {
    return Access{held.value, Place::dense(buffer, held.value.shape()), order, true};
  };
  return {Scalars{{.results = {held.value}}},
          held.value.node,
          {in(from, Access::Order::Ahead)},
          {in(to, Access::Order::Any)}};
}

class StateMover {
 public:
  explicit StateMover(Entry& entry) : entry_(entry) {}

  bool has_moved() const { return has_moved_; }

  void visit(Block& block) {
    for (Step& step : std::exchange(block.steps, {})) {
      if (step.is_loop() && is_scalar_code(step)) {
        add_with_own_state(std::move(step), block.steps);
        continue;
      }
      for (Block& inner : step.blocks) visit(inner);
      block.steps.push_back(std::move(step));
    }
  }

 private:
  void add_with_own_state(Step loop, std::vector<Step>& steps) {
    std::unordered_set<int> indexed;
    for_each_access(loop, [&](const Access& access) {
      if (!access.is_direct) indexed.insert(access.buffer());
    });
    std::unordered_map<int, int> moved;
    for (const Access& first : loop.reads) {
      if (entry_.buffers[first.buffer()].residence != Buffer::Residence::Workspace ||
          !is_tiny(first.value.shape()) || is_empty(first.value.shape()) || indexed.contains(first.buffer()))
        continue;
      const int own = moved[first.buffer()] = static_cast<int>(entry_.buffers.size());
      entry_.buffers.push_back({.type = first.value.type(), .bytes = byte_count(first.value.type())});
      steps.push_back(copy_of(first, first.buffer(), own));
    }
    const Accesses lasts = loop.writes;
    for_each_access(loop, [&](Access& access) {
      if (moved.contains(access.buffer())) access.place.buffer = moved.at(access.buffer());
    });
    steps.push_back(std::move(loop));
    for (const Access& last : lasts) {
      if (moved.contains(last.buffer()))
        steps.push_back(copy_of(last, moved.at(last.buffer()), last.buffer()));
    }
    has_moved_ |= !moved.empty();
  }

  Entry& entry_;
  bool has_moved_ = false;
};

}  // namespace

bool move_state_to_registers(Entry& entry) {
  StateMover mover(entry);
  mover.visit(entry.body);
  return mover.has_moved();
}

}  // namespace ferrule::plan
