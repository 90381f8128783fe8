#include "cli/commands.hpp"

#include <cmath>

#include "cli/profile_report.hpp"
#include "cli/progress.hpp"
#include "package/manifest.hpp"
#include "package/source_text.hpp"
#include "package/stored.hpp"
#include "run/check_derivatives.hpp"
#include "run/profile.hpp"
#include "run/timing.hpp"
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
  driver::Job job{arguments.options, arguments.model};
  for (const std::string& text : arguments.constants) driver::add_constant(job, parse_constant(text));
  for (const std::string& text : arguments.signatures)
    job.signatures.emplace_back(split_assignment(text, "--signature NAME=MODEL"));
  for (const std::string& text : arguments.dims) parse_dims(text, job.dims);
  job.on_stage = [&progress](std::string_view stage) { progress.begin(stage); };
  job.on_note = [&progress](const std::string& note) { progress.print_note(note); };
  return job;
}

bool names_a_package(const Arguments& arguments) {
  if (!run::is_package(arguments.model)) return false;
  if (std::ranges::any_of(arguments.changed_options, [](const auto& is_changed) { return is_changed(); }) ||
      arguments.checks_derivatives || arguments.interpret || !arguments.after.empty() || arguments.profiles ||
      arguments.elsewhere) {
    throw UsageError(
        fmt::format("{} is already compiled; the options for compiling, --check-derivatives, --interpret, "
                    "--profile, --remote, --launcher and "
                    "--after need a model file",
                    arguments.model));
  }
  return true;
}

run::Request make_request(const Arguments& arguments, Progress& progress) {
  if (names_a_package(arguments) && fs::is_directory(arguments.model))
    package::read_manifest(arguments.model);
  return {make_job(arguments, progress), arguments.function, arguments.inputs};
}

run::Invocation prepare_and_call(const Arguments& arguments) {
  Progress progress;
  run::Invocation invocation = run::prepare(make_request(arguments, progress));
  progress.begin("run");
  try {
    invocation.call();
  } catch (Error& error) {
    add_place(error, arguments.model);
    throw;
  }
  return invocation;
}

run::RemoteResult run_elsewhere(const Arguments& arguments, bool times_calls) {
  Progress progress;
  return run::run_elsewhere(make_request(arguments, progress), arguments.elsewhere, times_calls);
}

run::Timing time_calls(const Arguments& arguments) {
  if (arguments.elsewhere) return run_elsewhere(arguments, true).timing;
  run::Invocation invocation = prepare_and_call(arguments);
  return run::time_calls(invocation.call);
}

std::vector<NamedTensor> compute_outputs(const Arguments& arguments) {
  if (arguments.elsewhere) return run_elsewhere(arguments, false).outputs;
  if (!arguments.interpret) return prepare_and_call(arguments).results();
  Progress progress;
  run::Request request = make_request(arguments, progress);
  request.job.on_stage = nullptr;
  progress.begin("interpret");
  return run::interpret(request);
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
    const std::vector<Tensor> expected = run::match_arrays(arrays, names, "output", {});
    double largest = 0;
    for (int i = 0; i < outputs.size(); ++i) {
      largest = std::max(largest, run::check_close(outputs[i], expected[i], arguments.tolerance));
    }
    fmt::print("{} output(s) as expected; the largest difference is {:.3g}\n", outputs.size(), largest);
  } catch (Error& error) {
    add_place(error, arguments.expected);
    throw;
  }
}

void check_derivatives(const Arguments& arguments) {
  std::vector<run::DerivativeCheck> checks;
  {
    Progress progress;
    checks = run::check_derivatives(make_request(arguments, progress));
  }
  for (const run::DerivativeCheck& check : checks) {
    fmt::print("{}: {:.10g}, by finite differences {:.10g}; the error is {:.1e}{}\n",
               printable(check.function), check.compiled, check.finite_difference, check.error,
               check.passed() ? ""
                              : (std::isnan(check.error) ? ", as a value here or nearby is not finite"
                                                         : ", which is too large"));
  }
  if (std::ranges::all_of(checks, &run::DerivativeCheck::passed)) return;
  fail(
      "{}: the derivatives differ from finite differences at these inputs. They rightly do on a kink or a "
      "jump, and where a custom rule or stop_gradient applies; try inputs away from those",
      arguments.model);
}

std::string report_on_model(const Arguments& arguments) {
  Progress progress;
  driver::Job job = make_job(arguments, progress);
  if (job.name.empty()) job.name = package::to_package_name(job.model.stem().string());
  if (arguments.after.empty())
    return package::manifest_text(driver::compile_model(driver::import_model(job), job));
  driver::Program program = driver::read_program(job);
  std::string text;
  driver::blaming_model(job, [&] { text = driver::text_after(arguments.after, std::move(program), job); });
  return text;
}

}  // namespace

std::string folder_name(const std::string& path) {
  return (fs::absolute(path) / "").lexically_normal().parent_path().filename().string();
}

void compile(const Arguments& arguments) {
  Progress progress;
  driver::Job job = make_job(arguments, progress);
  package::check_destination(arguments.output);
  if (job.name.empty()) job.name = package::to_package_name(folder_name(arguments.output));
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
    if (arguments.options.target == "x86-64")
      throw UsageError("--profile times one variant; name its level in --target");
    if (arguments.options.threads != 1) throw UsageError("--profile times one thread; leave out --threads");
    std::vector<run::KernelTime> kernels;
    {
      Progress progress;
      kernels = run::profile(make_request(arguments, progress));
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
