#include "cli/commands.hpp"

#include <cmath>

#include "cli/profile_report.hpp"
#include "cli/progress.hpp"
#include "driver/check_derivatives.hpp"
#include "driver/profile.hpp"
#include "driver/timing.hpp"
#include "package/manifest.hpp"
#include "package/source_text.hpp"
#include "support/error.hpp"
#include "support/names.hpp"
#include "support/numbers.hpp"
#include "support/utility.hpp"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;

std::pair<std::string, std::string> split_assignment(const std::string& text, std::string_view form) {
  const size_t sign = text.find('=');
  if (sign == 0 || sign == std::string::npos)
    throw UsageError(fmt::format("expected {}, but found '{}'", form, text));
  return {text.substr(0, sign), text.substr(sign + 1)};
}

NamedTensor parse_constant(const std::string& text) {
  const auto [name, value] = split_assignment(text, "--const INPUT=VALUE or --const INPUT=FILE.npy");
  return {name, value.ends_with(".npy") ? read_npy(value) : driver::parse_literal(value)};
}

/// `b=1,25`, and also `b=1,25,t=8`.
void parse_dims(const std::string& text, std::map<std::string, std::vector<int64_t>>& dims) {
  std::string name;
  for (size_t start = 0; start <= text.size();) {
    std::string item = text.substr(start, text.find(',', start) - start);
    start += item.size() + 1;
    if (name.empty() || contains(item, '='))
      std::tie(name, item) = split_assignment(item, "--dim NAME=N,...");
    const int64_t value = parse_number<int64_t>(item).value_or(-1);
    if (value < 0 || value > ir::kMaxSize) {
      throw UsageError(fmt::format("--dim {}: '{}' is not a size from 0 to {}", name, item, ir::kMaxSize));
    }
    if (!contains(dims[name], value)) dims[name].push_back(value);
  }
}

driver::Job make_job(const Arguments& arguments, Progress& progress) {
  driver::Job job{arguments.model, map_each(arguments.constants, parse_constant), arguments.params};
  if (!arguments.name.empty()) job.pipeline.name = arguments.name;
  job.pipeline.target = arguments.target;
  job.variants = arguments.variants;
  job.pipeline.threads = arguments.threads;
  job.pipeline.most_turns = arguments.most_turns;
  job.pipeline.is_reproducible = arguments.is_reproducible;
  job.pipeline.flushes_subnormals = arguments.flushes_subnormals;
  job.separates_weights = arguments.weights == "separate";
  for (const std::string& text : arguments.signatures)
    job.signatures.emplace_back(split_assignment(text, "--signature NAME=MODEL"));
  job.state = arguments.state;
  job.outputs = arguments.outputs;
  job.most_extent = arguments.most_extent;
  for (const std::string& text : arguments.dims) parse_dims(text, job.pipeline.specialized_sizes);
  job.pipeline.on_stage = [&progress](std::string_view stage) { progress.begin(stage); };
  job.notes = [&progress](const std::string& note) { progress.print_note(note); };
  return job;
}

bool names_a_package(const Arguments& arguments) {
  if (!driver::is_package(arguments.model)) return false;
  if (!arguments.name.empty() || arguments.target != "native" || !arguments.constants.empty() ||
      !arguments.params.empty() || !arguments.dims.empty() || arguments.variants != driver::Variants{} ||
      arguments.checks_derivatives || arguments.interpret || !arguments.after.empty() || arguments.profiles ||
      arguments.threads != 1 || arguments.is_reproducible || arguments.flushes_subnormals ||
      arguments.most_turns != 0 || arguments.elsewhere || !arguments.weights.empty() ||
      !arguments.signatures.empty() || !arguments.state.empty() || !arguments.outputs.empty() ||
      arguments.most_extent != 0) {
    throw UsageError(
        fmt::format("{} is already compiled; the options for compiling, --check-derivatives, --interpret, "
                    "--profile, --remote, --launcher and "
                    "--after need a model file",
                    arguments.model));
  }
  return true;
}

driver::Request make_request(const Arguments& arguments, Progress& progress) {
  if (names_a_package(arguments) && fs::is_directory(arguments.model))
    package::read_manifest(arguments.model);
  return {make_job(arguments, progress), arguments.function, arguments.inputs};
}

driver::Invocation prepare_and_call(const Arguments& arguments) {
  Progress progress;
  driver::Invocation invocation = driver::prepare(make_request(arguments, progress));
  progress.begin("run");
  try {
    invocation.call();
  } catch (Error& error) {
    add_place(error, arguments.model);
    throw;
  }
  return invocation;
}

driver::RemoteResult run_elsewhere(const Arguments& arguments, bool times_calls) {
  Progress progress;
  return driver::run_elsewhere(make_request(arguments, progress), arguments.elsewhere, times_calls);
}

driver::Timing time_calls(const Arguments& arguments) {
  if (arguments.elsewhere) return run_elsewhere(arguments, true).timing;
  driver::Invocation invocation = prepare_and_call(arguments);
  return driver::time_calls(invocation.call);
}

std::vector<NamedTensor> compute_outputs(const Arguments& arguments) {
  if (arguments.elsewhere) return run_elsewhere(arguments, false).outputs;
  if (!arguments.interpret) return prepare_and_call(arguments).results();
  Progress progress;
  driver::Request request = make_request(arguments, progress);
  request.job.pipeline.on_stage = nullptr;
  progress.begin("interpret");
  return driver::interpret(request);
}

void print_outputs(const std::vector<NamedTensor>& outputs) {
  constexpr int64_t kShown = 8;
  for (const auto& [name, value] : outputs) {
    std::vector<std::string> elements;
    for (int64_t i = 0; i < std::min(value.count(), kShown); ++i) elements.push_back(element_text(value, i));
    if (value.count() > kShown) elements.emplace_back("...");
    fmt::print("{}: {} = {}\n", printable(name), describe(value), fmt::join(elements, ", "));
  }
}

void check_outputs(const std::vector<NamedTensor>& outputs, const Arguments& arguments) {
  const NpzContents arrays = read_npz_numbers(arguments.expected);
  try {
    const auto names = map_each(outputs, [](const NamedTensor& output) { return output.name; });
    const std::vector<Tensor> expected = driver::match_arrays(arrays, names, "output", {});
    double largest = 0;
    for (int i = 0; i < outputs.size(); ++i) {
      largest = std::max(largest, driver::check_close(outputs[i], expected[i], arguments.tolerance));
    }
    fmt::print("{} output(s) as expected; the largest difference is {:.3g}\n", outputs.size(), largest);
  } catch (Error& error) {
    add_place(error, arguments.expected);
    throw;
  }
}

void check_derivatives(const Arguments& arguments) {
  std::vector<driver::DerivativeCheck> checks;
  {
    Progress progress;
    checks = driver::check_derivatives(make_request(arguments, progress));
  }
  for (const driver::DerivativeCheck& check : checks) {
    fmt::print("{}: {:.10g}, by finite differences {:.10g}; the error is {:.1e}{}\n",
               printable(check.function), check.compiled, check.finite_difference, check.error,
               check.passed() ? ""
                              : (std::isnan(check.error) ? ", as a value here or nearby is not finite"
                                                         : ", which is too large"));
  }
  if (std::ranges::all_of(checks, &driver::DerivativeCheck::passed)) return;
  fail(
      "{}: the derivatives differ from finite differences at these inputs. They rightly do on a kink or a "
      "jump, and where a custom rule or stop_gradient applies; try inputs away from those",
      arguments.model);
}

std::string report_on_model(const Arguments& arguments) {
  Progress progress;
  driver::Job job = make_job(arguments, progress);
  if (arguments.name.empty()) job.pipeline.name = package::to_package_name(job.model.stem().string());
  if (arguments.after == "import") job.variants = {};
  driver::Program model = driver::import_model(job);
  if (!arguments.after.empty())
    return driver::text_after(arguments.after, std::move(model.functions), options_for(model, job));
  return package::manifest_text(driver::compile_model(std::move(model), job));
}

}  // namespace

std::string folder_name(const std::string& path) {
  return (fs::absolute(path) / "").lexically_normal().parent_path().filename().string();
}

void compile(const Arguments& arguments) {
  Progress progress;
  driver::Job job = make_job(arguments, progress);
  package::check_destination(arguments.output);
  if (arguments.name.empty()) job.pipeline.name = package::to_package_name(folder_name(arguments.output));
  const package::Contents contents = driver::compile_model(driver::import_model(job), job);
  progress.begin("link");
  package::write(contents, arguments.output);
}

void run(const Arguments& arguments) {
  if (arguments.checks_derivatives) return check_derivatives(arguments);
  for (const std::string& source : {arguments.model, arguments.inputs, arguments.expected}) {
    if (std::error_code ignored; fs::equivalent(source, arguments.output, ignored)) {
      throw UsageError(
          fmt::format("-o would overwrite {}, which this run reads; choose another file", source));
    }
  }
  const std::vector<NamedTensor> outputs = compute_outputs(arguments);
  if (!arguments.output.empty()) write_npz(arguments.output, outputs);
  if (!arguments.expected.empty()) check_outputs(outputs, arguments);
  if (arguments.output.empty() && arguments.expected.empty()) print_outputs(outputs);
}

void bench(const Arguments& arguments) {
  if (arguments.profiles) {
    if (arguments.target == "x86-64")
      throw UsageError("--profile times one variant; name its level in --target");
    if (arguments.threads != 1) throw UsageError("--profile times one thread; leave out --threads");
    std::vector<driver::KernelTime> kernels;
    {
      Progress progress;
      kernels = driver::profile(make_request(arguments, progress));
    }
    return fmt::print("{}", profile_report(kernels, arguments.json));
  }
  const auto [median, p99, longest, calls] = time_calls(arguments);
  if (arguments.json) {
    fmt::print("{{\"median_us\": {:.4f}, \"p99_us\": {:.4f}, \"max_us\": {:.4f}, \"calls\": {}}}\n", median,
               p99, longest, calls);
  } else {
    fmt::print("median {:.3f} us, p99 {:.3f} us, max {:.3f} us, over {} calls\n", median, p99, longest,
               calls);
  }
}

void inspect(const Arguments& arguments) {
  try {
    const std::string report =
        names_a_package(arguments) ? package::read_manifest(arguments.model) : report_on_model(arguments);
    fmt::print("{}", arguments.json || !arguments.after.empty() ? report : package::summary(report));
  } catch (const import::Unsupported& unsupported) {
    if (arguments.json) fmt::print("{}", package::unsupported_text(unsupported));
    throw;
  }
}

}  // namespace ferrule::cli
