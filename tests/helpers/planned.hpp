// Plans IR by the path that `ferrule compile` takes, and finds things in a plan.
#pragma once

#include "ferrule/compiler.hpp"
#include "plan/plan.hpp"
#include "target/target.hpp"

namespace ferrule::testing {

/// The CPU that compiles has no say, so a test holds on any machine.
plan::Plan plan_of(const ir::Function& function, const CompileOptions& options = {},
                   const target::Target& target = target::find_target("x86-64-v4"));

/// The steps of the first entry that do this kind of thing, at any depth, in order.
template <class Action, class AnyPlan>
auto steps_of(AnyPlan& plan) {
  std::vector<decltype(plan.entries[0][0].body.steps.data())> steps;
  for_each_step(plan.entries[0][0].body, [&](auto& step) {
    if (step.template as<Action>()) steps.push_back(&step);
  });
  return steps;
}

/// The loops of each call of a kernel that has this kind.
template <class Loops>
std::vector<Loops> loops_of(const plan::Plan& plan) {
  std::vector<Loops> found;
  for (const plan::Step* step : steps_of<plan::Call>(plan)) {
    if (const auto* loops = std::get_if<Loops>(&plan.kernels[step->as<plan::Call>()->kernel].loops))
      found.push_back(*loops);
  }
  return found;
}

inline ir::Value input(ir::Function& function, const ir::Shape& shape) {
  return function.add_input("x" + std::to_string(function.input_names.size()), {ElementType::F32, shape});
}
/// With other elements each time.
ir::Value weights(ir::Function& function, const Dims& dims);

}  // namespace ferrule::testing
