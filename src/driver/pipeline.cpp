#include "driver/pipeline.hpp"

#include "codegen/codegen.hpp"
#include "ir/printer.hpp"
#include "ir/verifier.hpp"
#include "optimize/expand_complex.hpp"
#include "optimize/optimize.hpp"
#include "schedule/schedule.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::driver {
namespace {

using ir::Function;

struct Pass {
  std::string_view name;
  Function (*run)(const Function&, const PipelineOptions&);
};

/// The passes over the tensor IR, in order. The stages "schedule" and "codegen" follow them.
const std::vector<Pass>& passes() {
  using Options = const PipelineOptions&;
  static const std::vector<Pass> kPasses{
      {"fix-sizes",
       [](const Function& f, Options options) { return optimize::fix_sizes(f, options.fixed_sizes); }},
      {"embed", [](const Function& f, Options) { return optimize::embed_weights(f); }},
      {"inline", [](const Function& f, Options) { return optimize::inline_composites(f); }},
      {"specialize",
       [](const Function& f, Options options) {
         // CasADi's functions have these sizes already.
         const bool is_fixed = std::ranges::count(options.externals, f.name, &casadi::External::function) > 0;
         return optimize::specialize_sizes(
             f, is_fixed ? decltype(options.specialized_sizes){} : options.specialized_sizes);
       }},
      {"simplify", [](const Function& f, Options) { return optimize::simplify(f); }},
      {"expand-complex", [](const Function& f, Options) { return optimize::expand_complex(f); }},
      {"arrange",
       [](const Function& f, Options options) {
         return options.is_for_xla ? optimize::arrange(optimize::multiply_by_reciprocals(f))
                                   : optimize::arrange(f);
       }},
  };
  return kPasses;
}

schedule::Target target_of(const PipelineOptions& options) {
  constexpr int kMostThreads = 256;
  if (options.threads < 1 || options.threads > kMostThreads)
    fail("a library cannot use {} threads; give a number from 1 to {}", options.threads, kMostThreads);
  schedule::Target target = schedule::find_target(options.target);
  if (target.is_bare_metal() && (options.threads > 1 || options.profiles || options.adds_runner))
    fail("{} has no operating system, so no threads, profile or runner; link the package into your firmware",
         target.name);
  if (options.most_turns < 0) fail("--max-iterations must be at least 1");
  target.most_turns = options.most_turns;
  target.threads = options.threads;
  target.is_reproducible = options.is_reproducible;
  return target;
}

void announce(std::string_view stage, const PipelineOptions& options) {
  if (options.on_stage) options.on_stage(stage);
}

/// Runs the passes up to and including `last`, or all of them.
std::vector<Function> transform(std::vector<Function> functions, const PipelineOptions& options,
                                std::string_view last = {}) {
  for (const Function& function : functions) verify(function);
  if (last == "import" || last == "derive") return functions;
  for (const Pass& pass : passes()) {
    announce(pass.name, options);
    for (Function& function : functions) {
      function = pass.run(function, options);
      verify(function);
    }
    if (pass.name == last) break;
  }
  return functions;
}

loop::Program lower(std::vector<Function> functions, const schedule::Target& target,
                    const PipelineOptions& options) {
  functions = transform(std::move(functions), options);
  announce("schedule", options);
  loop::Program program = schedule::lower(functions, target, options.profiles);
  program.externals = options.externals;
  program.has_runner = options.adds_runner;
  return program;
}

}  // namespace

std::vector<std::string_view> stage_names() {
  const auto names = map_each(passes(), [](const Pass& pass) { return pass.name; });
  return joined(joined({"derive"}, names), {"schedule", "codegen"});
}

codegen::Library build_library(std::vector<Function> functions, const PipelineOptions& options) {
  return build_library(std::move(functions), options, target_of(options));
}

codegen::Library build_library(std::vector<Function> functions, const PipelineOptions& options,
                               const schedule::Target& target) {
  const loop::Program program = lower(std::move(functions), target, options);
  announce("codegen", options);
  return codegen::generate(program, target, options.name);
}

std::string text_after(std::string_view stage, std::vector<Function> functions,
                       const PipelineOptions& options) {
  if (stage != "import" && !contains(stage_names(), stage)) {
    fail("unknown stage '{}'; the stages are import, {}", stage, fmt::join(stage_names(), ", "));
  }
  if (stage == "schedule" || stage == "codegen") {
    const schedule::Target target = target_of(options);
    const loop::Program program = lower(std::move(functions), target, options);
    return stage == "schedule" ? to_string(program) : codegen::assembly(program, target, options.name);
  }
  std::string text;
  for (const Function& function : transform(std::move(functions), options, stage))
    text += to_string(function, true);
  return text;
}

}  // namespace ferrule::driver
