#include "driver/pipeline.hpp"

#include "backend/llvm/codegen.hpp"
#include "ir/printer.hpp"
#include "ir/rewriter.hpp"
#include "ir/verifier.hpp"
#include "lower/lower.hpp"
#include "optimize/expand_complex.hpp"
#include "optimize/optimize.hpp"
#include "optimize/preparation.hpp"
#include "plan/planner.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::driver {
namespace {

using ir::Function;

/// What the passes over all functions of one library share.
struct Shared {
  const PipelineOptions& options;
  optimize::Preparation preparation;
  std::set<std::string> size_names;

  bool separates_weights() const { return !options.residents.weights.empty(); }

  /// Without the sizes that only other functions have. One that none has stays, for the pass to report.
  template <class Sizes>
  Sizes sizes_for(const Function& function, const Sizes& given) const {
    const auto is_known = [&](const auto& entry) { return size_names.contains(entry.first); };
    return std::ranges::all_of(given, is_known) ? sizes_in(function, given) : given;
  }
};

struct Pass {
  std::string_view name;
  Function (*run)(const Function&, Shared&);
};

Function arrange(const Function& function, Shared& shared) {
  const auto arranged = [&](const Function& f) {
    return shared.options.is_for_xla ? optimize::arrange(optimize::multiply_by_reciprocals(f))
                                     : optimize::arrange(f);
  };
  if (!shared.separates_weights()) return arranged(function);
  // Forms are chosen by what is known beforehand, and choosing them transposes weights anew.
  return shared.preparation.hoist_from(arranged(shared.preparation.hoist_from(function)));
}

/// The passes over the tensor IR, in order. The stages "schedule" and "codegen" follow them.
const std::vector<Pass>& passes() {
  static const std::vector<Pass> kPasses{
      {"fix-sizes", [](const Function& f,
                       Shared& s) { return optimize::fix_sizes(f, s.sizes_for(f, s.options.fixed_sizes)); }},
      {"embed",
       [](const Function& f, Shared& s) {
         return s.separates_weights() ? ir::Rewriter().run(f) : optimize::embed_weights(f);
       }},
      {"inline", [](const Function& f, Shared&) { return optimize::inline_composites(f); }},
      {"specialize",
       [](const Function& f, Shared& s) {
         // CasADi's functions have these sizes already.
         const bool is_fixed =
             std::ranges::count(s.options.externals, f.name, &casadi::External::function) > 0;
         return optimize::specialize_sizes(f, is_fixed ? decltype(s.options.specialized_sizes){}
                                                       : s.sizes_for(f, s.options.specialized_sizes));
       }},
      {"simplify", [](const Function& f, Shared&) { return optimize::simplify(f); }},
      {"expand-complex", [](const Function& f, Shared&) { return optimize::expand_complex(f); }},
      {"arrange", arrange},
  };
  return kPasses;
}

target::Target target_of(const PipelineOptions& options) {
  constexpr int kMostThreads = 256;
  if (options.threads < 1 || options.threads > kMostThreads)
    fail("a library cannot use {} threads; give a number from 1 to {}", options.threads, kMostThreads);
  target::Target target = target::find_target(options.target);
  if (target.is_bare_metal() && (options.threads > 1 || options.profiles || options.adds_runner))
    fail("{} has no operating system, so no threads, profile or runner; link the package into your firmware",
         target.name);
  if (options.most_turns < 0) fail("--max-iterations must be at least 1");
  return target;
}

void announce(std::string_view stage, const PipelineOptions& options) {
  if (options.on_stage) options.on_stage(stage);
}

/// Runs the passes up to and including `last`, or all of them.
std::vector<Function> transform(std::vector<Function> functions, Shared& shared, std::string_view last = {}) {
  for (const Function& function : functions) {
    verify(function);
    for (const ir::Size& size : signature_of(function).sizes) shared.size_names.insert(size.name());
  }
  if (last == "import" || last == "derive") return functions;
  for (const Pass& pass : passes()) {
    announce(pass.name, shared.options);
    for (Function& function : functions) {
      function = pass.run(function, shared);
      verify(function);
    }
    if (pass.name == last) break;
  }
  return functions;
}

void check_residents_can_be_kept(const target::Target& target, const PipelineOptions& options) {
  if (options.residents.empty()) return;
  const char* obstacle = target.is_bare_metal()       ? "a bare-metal target"
                         : options.adds_runner        ? "--remote or --launcher"
                         : !options.externals.empty() ? "--casadi"
                                                      : nullptr;
  if (obstacle != nullptr)
    fail(
        "{} allows neither separate weights nor state; embed the weights, and pass the state as an input and "
        "an output",
        obstacle);
}

plan::Plan make_plan(std::vector<Function> functions, const target::Target& target,
                     const PipelineOptions& options) {
  check_residents_can_be_kept(target, options);
  Shared shared{options};
  functions = transform(std::move(functions), shared);
  announce("plan", options);
  std::optional<Function> preparation = shared.preparation.finish(functions);
  if (!shared.separates_weights()) preparation.reset();
  return plan::make_plan(std::move(functions), target,
                         {options.threads, options.is_reproducible, options.most_turns, options.profiles},
                         options.residents, std::move(preparation));
}

lower::Interface lower(std::vector<Function> functions, const target::Target& target,
                       const PipelineOptions& options) {
  return lower::add_interface(lower::lower(make_plan(std::move(functions), target, options)), target,
                              {.name = options.name,
                               .target_name = backend::describe(target),
                               .flushes_subnormals = options.flushes_subnormals,
                               .has_runner = options.adds_runner,
                               .externals = options.externals});
}

}  // namespace

std::vector<std::string_view> stage_names() {
  const auto names = map_each(passes(), [](const Pass& pass) { return pass.name; });
  return joined(joined({"derive"}, names), {"plan", "schedule", "codegen"});
}

backend::Library build_library(std::vector<Function> functions, const PipelineOptions& options) {
  return build_library(std::move(functions), options, target_of(options));
}

backend::Library build_library(std::vector<Function> functions, const PipelineOptions& options,
                               const target::Target& target) {
  lower::Interface lowered = lower(std::move(functions), target, options);
  announce("codegen", options);
  return backend::make_library(std::move(lowered), target);
}

std::string text_after(std::string_view stage, std::vector<Function> functions,
                       const PipelineOptions& options) {
  if (stage != "import" && !contains(stage_names(), stage)) {
    fail("unknown stage '{}'; the stages are import, {}", stage, fmt::join(stage_names(), ", "));
  }
  if (stage == "plan") return to_string(make_plan(std::move(functions), target_of(options), options));
  if (stage == "schedule" || stage == "codegen") {
    const target::Target target = target_of(options);
    const loop::Program program = lower(std::move(functions), target, options).program;
    return stage == "schedule" ? to_string(program) : backend::assembly(program, target);
  }
  std::string text;
  Shared shared{options};
  for (const Function& function : transform(std::move(functions), shared, stage))
    text += to_string(function, true);
  return text;
}

}  // namespace ferrule::driver
