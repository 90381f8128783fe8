#include "driver/pipeline.hpp"

#include <array>
#include <utility>

#include "backend/llvm/codegen.hpp"
#include "driver/derive_pass.hpp"
#include "driver/inline_functions.hpp"
#include "ir/printer.hpp"
#include "ir/verifier.hpp"
#include "lower/lower.hpp"
#include "optimize/expand_complex.hpp"
#include "optimize/expand_routines.hpp"
#include "optimize/gpu_forms.hpp"
#include "optimize/optimize.hpp"
#include "optimize/preparation.hpp"
#include "plan/device/tuning.hpp"
#include "plan/planner.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::driver {
namespace {

using ir::Function;

/// What the passes work on. The last members are the forms that the program takes after the tensor IR.
struct Compilation {
  Program& program;
  const Job& job;
  target::Target target;  ///< With a GPU, its host.
  optimize::Preparation preparation;
  plan::Plan plan;
  lower::Interface lowered;
  backend::Library library;

  bool separates_weights() const { return !program.residents.weights.empty(); }

  /// A pass copies a whole graph, so a function that it has nothing to do for is left as it is.
  void rewrite(const std::function<bool(const Function&)>& has_work,
               const std::function<Function(const Function&)>& pass) {
    for (Function& function : program.functions) {
      if (!has_work(function)) continue;
      function = pass(function);
      verify(function);
    }
  }

  /// Gives each function those of `sizes` that it has. One that none has is given to all, for the pass to
  /// report.
  template <class Sizes>
  void give_sizes(const Sizes& sizes, Function (*pass)(const Function&, const Sizes&)) {
    Sizes known;
    for (const Function& function : program.functions) known.merge(sizes_in(function, sizes));
    rewrite([&](const Function& f) { return known != sizes || optimize::depends_on_sizes(f); },
            [&](const Function& f) { return pass(f, known == sizes ? sizes_in(f, sizes) : sizes); });
  }
};

bool always(const Function& /*function*/) { return true; }

template <class Kind>
bool uses(const Function& function) {
  return find_node(function.body(), [](const ir::Node& node) { return node.as<Kind>() != nullptr; }) !=
         nullptr;
}

void derive(Compilation& c) {
  derive_functions(c.program, c.job);
  std::ranges::for_each(c.program.functions, ir::verify);
}

void fix_sizes(Compilation& c) { c.give_sizes(c.job.fixed_sizes, optimize::fix_sizes); }

void embed(Compilation& c) {
  if (!c.separates_weights()) c.rewrite(uses<ir::Weight>, optimize::embed_weights);
}

void inline_composites(Compilation& c) {
  c.rewrite(uses<ir::Composite>, [](const Function& f) { return optimize::inline_composites(f); });
}

void specialize(Compilation& c) {
  auto sizes = c.job.dims;
  for (const std::string& size : c.program.sizes_of_state) sizes.erase(size);
  c.give_sizes(sizes, optimize::specialize_sizes);
}

void simplify(Compilation& c) { c.rewrite(always, optimize::simplify); }

/// A GPU runs none of the runtime's routines.
void expand_routines(Compilation& c) {
  if (!c.job.uses_gpu()) return;
  c.rewrite(uses<ir::Routine>,
            [](const Function& f) { return optimize::simplify(optimize::expand_routines(f)); });
}

void expand_complex(Compilation& c) { c.rewrite(optimize::has_complex_values, optimize::expand_complex); }

void arrange(Compilation& c) {
  // Its loops depend on data, for which a GPU's host would have to wait.
  if (!c.job.reproducible && !c.job.uses_gpu()) c.rewrite(optimize::has_tails, optimize::skip_tails);
  const auto in_form = [&](const Function& f) {
    if (!c.job.uses_gpu()) return optimize::arrange(f, c.job.reproducible);
    const int most_arrays = target::find_gpu(c.job.device).gpu->most_arguments -
                            plan::device::kOtherArguments -
                            static_cast<int>(ir::signature_of(f).sizes.size());
    return optimize::arrange_for_gpu(f, {most_arrays, c.job.reproducible, c.job.max_iterations > 0});
  };
  // Forms are chosen by what is known beforehand, and choosing them transposes weights anew.
  const auto hoisted = [&](Function f) {
    return c.separates_weights() ? c.preparation.hoist_from(f) : std::move(f);
  };
  if (c.separates_weights())
    c.rewrite(always, [&](const Function& f) { return c.preparation.hoist_from(f); });
  const target::Target machine = c.job.uses_gpu() ? target::find_gpu(c.job.device) : c.target;
  optimize::NarrowForms forms{.prefers_floats = !machine.gpu && !machine.is_bare_metal(),
                              .allows_loops = !machine.gpu || c.job.reproducible};
  if (machine.short_dot) forms.row_type = machine.short_dot->left;
  if (const auto small = machine.small_short_dot()) forms.largest_small_weight = small->largest_right;
  c.rewrite(optimize::has_narrow_products, [&](const Function& f) {
    return optimize::simplify(hoisted(optimize::narrow_products(f, forms)));
  });
  c.rewrite(always, [&](const Function& f) {
    return hoisted(c.program.is_for_xla ? in_form(optimize::multiply_by_reciprocals(f)) : in_form(f));
  });
  if (machine.short_dot) c.rewrite(optimize::has_integer_products, optimize::put_terms_last);
}

void make_plan(Compilation& c) {
  const Job& job = c.job;
  std::optional<Function> preparation;
  if (c.separates_weights()) preparation = c.preparation.finish(c.program.functions);
  c.plan = plan::make_plan(std::move(c.program.functions),
                           job.uses_gpu() ? target::find_gpu(job.device) : c.target,
                           {job.threads, job.reproducible, job.max_iterations, job.profiles},
                           c.program.residents, std::move(preparation));
}

void lower(Compilation& c) {
  // A library asks for an extension only if it uses it.
  c.target.has_extension &= std::ranges::any_of(c.plan.kernels, [](const plan::Kernel& kernel) {
    const auto* product = std::get_if<plan::ProductLoops>(&kernel.loops);
    return product && product->short_dot;
  });
  c.lowered = lower::add_interface(lower::lower(std::exchange(c.plan, {})), c.target,
                                   {c.job.library_name(), backend::describe(c.target), c.job.flush_subnormals,
                                    c.job.adds_runner, c.program.externals, c.job.device});
}

backend::Library source_of(lower::Interface lowered, const Compilation& c) {
  return backend::make_source(std::move(lowered), c.target, {c.job.flush_subnormals, c.job.reproducible});
}

/// A GPU's kernels become text as a part of `codegen`; this pass lets `inspect` stop at them.
void device(Compilation& /*c*/) {}

void codegen(Compilation& c) {
  c.library = c.job.emits_source() ? source_of(std::move(c.lowered), c)
                                   : backend::make_library(std::move(c.lowered), c.target);
}

std::string tensor_ir(const Compilation& c) {
  std::string text;
  for (const Function& function : c.program.functions) text += to_string(function, true);
  return text;
}

std::string plan_text(const Compilation& c) { return to_string(c.plan); }

std::string loop_ir(const Compilation& c) {
  return to_string(c.lowered.program) +
         (c.lowered.device ? "on the device:\n" + to_string(c.lowered.device->program) : "");
}

std::string kernels(const Compilation& c) {
  if (!c.lowered.device) fail("only a GPU has a pass 'device'; add --device cuda or --device opencl");
  return backend::device_text(*c.lowered.device);
}

std::string assembly(const Compilation& c) {
  if (!c.job.emits_source()) return backend::assembly(c.lowered.program, c.target);
  std::string text;
  for (const backend::SourceFile& file : source_of(c.lowered, c).sources)
    text += file.has_kernels ? file.text() : "";
  return text;
}

struct Pass {
  std::string_view name;
  void (*run)(Compilation&);
  std::string (*text)(const Compilation&) = tensor_ir;  ///< For `inspect --after`.
};

constexpr std::array kPasses{
    Pass{"derive", derive},
    Pass{"fix-sizes", fix_sizes},
    Pass{"embed", embed},
    Pass{"inline", inline_composites},
    Pass{"specialize", specialize},
    Pass{"simplify", simplify},
    Pass{"expand-routines", expand_routines},
    Pass{"expand-complex", expand_complex},
    Pass{"arrange", arrange},
    Pass{"plan", make_plan, plan_text},
    Pass{"lower", lower, loop_ir},
    Pass{"device", device, kernels},
    Pass{"codegen", codegen, assembly},
};

size_t position_of(std::string_view name) {
  const size_t position = std::ranges::find(kPasses, name, &Pass::name) - kPasses.begin();
  if (position == kPasses.size())
    fail("unknown pass '{}'; the passes are {}", name, fmt::join(pass_names(), ", "));
  return position;
}

void run_before(size_t end, Compilation& c) {
  for (size_t& next = c.program.passes_done; next < end; ++next) {
    c.job.announce(kPasses[next].name);
    kPasses[next].run(c);
  }
}

target::Target for_source(target::Target target, const Job& job) {
  if (job.adds_runner) {
    fail(
        "--remote and --launcher need machine code; leave out --emit c, or copy the package to that machine "
        "and build it there");
  }
  if (target.tiers().size() > 1) {
    fail(
        "source cannot choose between CPUs as it runs, as --target {} does; name one level, such as "
        "x86-64-v3, or leave out --target",
        target.name);
  }
  target.tuned_for = "generic";
  target.splits_vectors = false;
  target.converts_halves = false;
  if (!target.has_vectors()) target.short_dot.reset();
  return target;
}

/// The host does little, so one tier will do.
target::Target for_gpu(const target::Target& target, const Job& job) {
  const std::array<std::pair<bool, const char*>, 5> obstacles{
      {{job.emits_source(), "--emit c; for a function inside a kernel of your own, use --emit c alone"},
       {job.threads > 1, "--threads; leave that out"},
       {job.flush_subnormals, "--flush-subnormals, as a GPU is no faster for it; leave that out"},
       {job.casadi, "--casadi, which calls with no device; compile that for the CPU"},
       {job.adds_runner || target.is_bare_metal(),
        "--remote, --launcher or a bare-metal target, which have no driver; compile a package for the Linux "
        "machine with the GPU, and run it there"}}};
  for (const auto& [holds, what] : obstacles) {
    if (holds) fail("--device {} does not go with {}", job.device, what);
  }
  return target.tiers().size() > 1 ? target::find_target(fmt::format("x86-64-v{}", target.level)) : target;
}

/// Fails if the target cannot give what the job asks for.
target::Target target_of(const Job& job, const ir::Residents& residents) {
  constexpr int kMostThreads = 256;
  if (job.threads < 1 || job.threads > kMostThreads)
    fail("a library cannot use {} threads; give a number from 1 to {}", job.threads, kMostThreads);
  target::Target target = target::find_target(job.target);
  if (job.uses_gpu()) target = for_gpu(target, job);
  if (job.emits_source()) {
    target = for_source(target, job);
  } else if (target.name == target::kPortable) {
    fail("only source suits any CPU; add --emit c, or name a CPU in --target");
  }
  if (target.is_bare_metal() && (job.threads > 1 || job.profiles || job.adds_runner))
    fail("{} has no operating system, so no threads, profile or runner; link the package into your firmware",
         target.name);
  const char* obstacle = target.is_bare_metal() ? "a bare-metal target"
                         : job.adds_runner      ? "--remote or --launcher"
                         : job.casadi           ? "--casadi"
                                                : nullptr;
  if (obstacle != nullptr && !residents.empty())
    fail(
        "{} allows neither separate weights nor state; embed the weights, and pass the state as an input and "
        "an output",
        obstacle);
  return target;
}

/// The residents are known after `derive`, and a refusal should not wait for the slower passes.
void choose_target(Compilation& c) {
  if (c.job.max_iterations < 0) fail("--max-iterations must be at least 1");
  run_before(position_of("derive") + 1, c);
  c.target = target_of(c.job, c.program.residents);
}

}  // namespace

std::vector<std::string> pass_names() {
  return joined({"import"}, map_each(kPasses, [](const Pass& pass) { return std::string(pass.name); }));
}

std::string current_pass_name(const std::string& name) { return name == "schedule" ? "lower" : name; }

void run_passes(Program& program, const Job& job, std::string_view last) {
  FERRULE_CHECK(position_of(last) < position_of("arrange"));  // What that hoists would be lost.
  Compilation c{program, job};
  run_before(position_of(last) + 1, c);
}

std::string text_after(std::string_view pass, Program program, const Job& job) {
  Compilation c{program, job};
  if (pass == "import") return tensor_ir(c);
  const size_t position = position_of(pass);
  const Pass& last = kPasses[position];
  if (position >= position_of("arrange")) choose_target(c);
  // Assembly is written in place of the machine code.
  run_before(last.run == codegen ? position : position + 1, c);
  return last.text(c);
}

backend::Library build_library(Program program, const Job& job) {
  Compilation c{program, job};
  choose_target(c);
  if (job.emits_source()) run_before(position_of("specialize"), c);
  backend::InlineFunctions inlined =
      job.emits_source() ? make_inline_functions(program, job) : backend::InlineFunctions{};
  run_before(kPasses.size(), c);
  c.library.inlined = std::move(inlined);
  return std::move(c.library);
}

backend::Library build_library(std::vector<Function> functions, const CompileOptions& options) {
  return build_library(Program{{.functions = std::move(functions)}}, Job{options});
}

backend::Library build_library(std::vector<Function> functions, const CompileOptions& options,
                               const target::Target& target) {
  Program program{{.functions = std::move(functions)}};
  const Job job{options};
  Compilation c{program, job, job.emits_source() ? for_source(target, job) : target};
  run_before(kPasses.size(), c);
  return std::move(c.library);
}

plan::Plan plan_for(Program program, const Job& job, const target::Target& target) {
  Compilation c{program, job, target};
  run_before(position_of("plan") + 1, c);
  return std::move(c.plan);
}

}  // namespace ferrule::driver
