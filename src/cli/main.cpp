// The command line and the exit status. This is the only file that includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <filesystem>

#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "cli/serve_command.hpp"
#include "derive/functions.hpp"
#include "driver/pipeline.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace ferrule::cli {
namespace {

enum ExitStatus : uint8_t { kSuccess = 0, kBadInput = 1, kUsage = 2, kBug = 70 };

CLI::App& add_command(CLI::App& app, Arguments& arguments, const char* name, const char* purpose,
                      void (*action)(const Arguments&)) {
  CLI::App& command = *app.add_subcommand(name, purpose);
  command.callback([&command, &arguments, action] {
    if (arguments.options.emit == "c" && command.count("--target") == 0)
      arguments.options.target = target::kPortable;
    action(arguments);
  });
  command
      .add_option("MODEL", arguments.model,
                  action == compile ? "A model file" : "A model file, or a package's folder")
      ->required()
      ->type_name("");
  const auto watch = [&](const auto& value) {
    arguments.changed_options.emplace_back([&value, usual = value] { return value != usual; });
  };
  const auto add = [&](const char* flag, auto& value, const char* form, const char* help) {
    watch(value);
    return command.add_option(flag, value, help)
        ->type_name(form)
        ->allow_extra_args(false)
        ->group("Compiling");
  };
  const auto add_flag = [&](const char* flag, bool& value, const char* help) {
    watch(value);
    command.add_flag(flag, value, help)->group("Compiling");
  };
  CompileOptions& options = arguments.options;
  add("--name", options.name, "NAME", "Names the files, symbols and namespace (default: after the folder)");
  add("--target", options.target, "TARGET",
      "The CPU to compile for: native (default), x86-64 (any), x86-64-v2, -v3, -v4, aarch64, or an Arm core. "
      "For int8 models, add +vnni to -v3 or -v4, or +dotprod to aarch64");
  add("--emit", options.emit, "FORM",
      "Machine code (the default), or C source: strict C99 unless --target names a CPU")
      ->check(CLI::IsMember({"library", "c"}));
  add("--device", options.device, "DEVICE",
      "Where it runs: the CPU (the default), an NVIDIA GPU, or any GPU with OpenCL")
      ->check(CLI::IsMember({"cpu", "cuda", "opencl"}));
  add("--const", arguments.constants, "INPUT=VALUE", "Makes an input a constant: 3, [1,2] or FILE.npy");
  add("--params", options.params, "FILE",
      "Weights by name, as npz or safetensors, for inputs or stored ones");
  add("--weights", options.weights, "PLACE",
      "In the library (the default), or in params.safetensors beside it: all, or the floats")
      ->check(CLI::IsMember({"embedded", "separate", "floats"}));
  add("--state", options.state, "INPUT=OUTPUT",
      "Keeps a value between calls; 'donated' for JAX's donated arguments");
  add("--initial-state", options.initial_state, "FILE",
      "Starts the state as these inputs, or as a saved state, in place of zeros");
  add("--signature", arguments.signatures, "NAME=MODEL", "Adds a further model file as the function NAME");
  add("--dim", arguments.dims, "NAME=N,...", "Adds code for these values of a size; others still work");
  add("--outputs", options.outputs, "NAME,...", "Keeps only these outputs, and the work that they need")
      ->delimiter(',');
  add("--max-extent", options.max_extent, "N", "Bounds each size that is computed from data")
      ->check(CLI::PositiveNumber);
  add("--threads", options.threads, "N", "The most threads that one call may use (default: 1)");
  add_flag("--reproducible", options.reproducible,
           "Gives a row the same bits at any batch size, and on every CPU with FMA");
  add("--max-iterations", options.max_iterations, "N",
      "Fails a call in which a loop that depends on data needs more")
      ->check(CLI::PositiveNumber);
  add_flag("--flush-subnormals", options.flush_subnormals, "Treats subnormal numbers as zeros, as XLA does");
  add("--derive", options.derive, "KIND,...", "Adds derivatives as further functions")
      ->delimiter(',')
      ->check(CLI::IsMember(derive::kind_names()));
  add("--wrt", options.wrt, "INPUT,...",
      "Inputs or weights to differentiate by; * matches any text (default: float inputs)")
      ->delimiter(',');
  add("--batch", options.batch, "INPUT,...", "Maps the model over a new leading axis of these inputs")
      ->delimiter(',');
  const CLI::IsMember is_precision({"f32", "f64"});
  add("--precision", options.precision, "TYPE", "Computes and passes all floats in this type")
      ->check(is_precision);
  add("--io", options.io, "TYPE", "Passes all floats in this type, however they are computed")
      ->check(is_precision);
  return command;
}

void add_call_options(CLI::App& command, Arguments& arguments) {
  command.add_option("--inputs", arguments.inputs, "Arrays, by name or as arr_0, arr_1, ...")
      ->type_name("IN.npz");
  CLI::Option* remote = command
                            .add_option("--remote", arguments.elsewhere.host,
                                        "Compile for this machine, and run there through ssh")
                            ->type_name("[USER@]HOST");
  command
      .add_option("--launcher", arguments.elsewhere.launcher, "Run under this command, such as qemu-aarch64")
      ->type_name("CMD")
      ->excludes(remote);
  command.add_option("--function", arguments.function, "The function to call (default: main)")
      ->type_name("NAME");
}

void add_commands(CLI::App& app, Arguments& arguments) {
  CLI::App& compiling = add_command(app, arguments, "compile", "Compile a model into a package", compile);
  compiling.add_option("-o,--output", arguments.output, "The package's folder")->type_name("DIR")->required();
  compiling.add_flag("--casadi", arguments.options.casadi,
                     "Adds the entry points of CasADi's external, with derivatives");

  CLI::App& running = add_command(app, arguments, "run", "Call a model or a package once", run);
  add_call_options(running, arguments);
  running.add_option("-o,--output", arguments.output, "Write the outputs here")->type_name("OUT.npz");
  CLI::Option* expect =
      running.add_option("--expect", arguments.expected, "Fail unless the outputs are close to these")
          ->type_name("WANT.npz");
  running.add_option("--rtol", arguments.tolerance.relative, "Relative tolerance (default: by type)")
      ->needs(expect);
  running.add_option("--atol", arguments.tolerance.absolute, "Absolute tolerance (default: by type)")
      ->needs(expect);
  running.add_flag("--interpret", arguments.interpret, "Use the reference interpreter, not compiled code")
      ->excludes("--remote", "--launcher");
  running
      .add_flag("--check-derivatives", arguments.checks_derivatives,
                "Compare derivatives with finite differences, in f64")
      ->excludes("--output", "--expect", "--interpret", "--remote", "--launcher");

  CLI::App& timing = add_command(app, arguments, "bench", "Time a model or a package", bench);
  add_call_options(timing, arguments);
  timing.add_flag("--json", arguments.json, "Print one JSON object");
  timing.add_flag("--profile", arguments.profiles, "Show each kernel's time and speed, on one thread")
      ->excludes("--remote", "--launcher");

  CLI::App& inspecting =
      add_command(app, arguments, "inspect", "Show inputs, outputs, memory and FLOPs", inspect);
  CLI::Option* json = inspecting.add_flag("--json", arguments.json, "Print one JSON object");
  inspecting.add_option("--after", arguments.after, "Print the program as it is after this pass")
      ->type_name("PASS")
      ->transform(driver::current_pass_name)
      ->check(CLI::IsMember(driver::pass_names()))
      ->excludes(json);
}

void add_serve_command(CLI::App& app, ServeArguments& arguments) {
  CLI::App& command = *app.add_subcommand("serve", "Serve packages over HTTP");
  command.callback([&arguments] { run_server(arguments); });
  serve::Settings& settings = arguments.settings;
  const auto add = [&](const char* flag, auto& value, const char* form, const char* help) {
    return command.add_option(flag, value, help)->type_name(form);
  };
  const auto within = [](auto low, auto high) { return CLI::Range(low, high).description(""); };
  const auto as_bytes = CLI::AsSizeValue(false).description("");
  add("DIR", arguments.folders, "",
      "A package, or a folder of packages called 1, 2, ...; it names the model");
  add("--host", settings.host, "HOST", "The address to listen on (default: 127.0.0.1)");
  add("--port", arguments.port, "PORT", "The port (default: 8501; 0 picks a free one)")
      ->check(within(0, 65535));
  add("--token", arguments.token, "TEXT", "Requires this bearer token (default: $FERRULE_TOKEN)");
  add("--workers,--rest_api_num_threads", settings.workers, "N",
      "Inferences at a time (default: one for each CPU)")
      ->check(within(1, 4096));
  add("--queue", settings.queue, "N", "Inferences that may wait; further ones get 503 (default: 1024)")
      ->check(within(0, 1 << 20));
  add("--max-body", settings.limits.body_bytes, "BYTES", "The longest request body (default: 64M)")
      ->transform(as_bytes)
      ->check(within(int64_t{1}, int64_t{2} << 30));
  add("--max-memory", settings.limits.memory_bytes, "BYTES",
      "The most that one call's outputs and workspace, or its reply, may take (default: 2G)")
      ->transform(as_bytes)
      ->check(within(int64_t{1}, INT64_MAX));
  add("--timeout", settings.timeout_seconds, "SECONDS", "How long a client may stall (default: 10)")
      ->check(within(0.01, 1e6));
  add("--call-timeout", settings.call_timeout_seconds, "SECONDS",
      "How long an inference may wait and run before it gets 504 (default: any time)")
      ->check(within(0.001, 1e6));
  add("--poll,--file_system_poll_wait_seconds", settings.poll_seconds, "SECONDS",
      "How often to look for new versions (default: 1; 0 for never)")
      ->check(within(-1e6, 1e6));
  const char* const group = "As in TensorFlow Serving";
  add("--model_base_path", arguments.model_base_path, "DIR", "A DIR that is waited for")->group(group);
  add("--model_name", arguments.model_name, "NAME", "Names the model (default: after the folder)")
      ->group(group);
  add("--rest_api_port", arguments.rest_api_port, "PORT", "The same as --port")
      ->check(within(0, 65535))
      ->group(group);
  add("--model_config_file", arguments.model_config_file, "FILE", "")->group("");
  // These tune TensorFlow Serving, and change no answer.
  for (const std::string flag :
       {"--enable_batching", "--batching_parameters_file", "--enable_model_warmup",
        "--flush_filesystem_caches", "--grpc_channel_arguments", "--grpc_max_threads",
        "--load_retry_interval_micros", "--max_num_load_retries", "--monitoring_config_file",
        "--num_load_threads", "--num_unload_threads", "--rest_api_timeout_in_ms",
        "--tensorflow_inter_op_parallelism", "--tensorflow_intra_op_parallelism",
        "--tensorflow_session_parallelism"}) {
    command.add_flag(flag)->group("")->each(
        [&arguments, flag](const std::string&) { arguments.ignored_flags.push_back(flag); });
  }
}

int report(ExitStatus status, const std::string& message) {
  print_line(message);
  return status;
}

int execute(int count, char** words) {
  CLI::App app("Compiles a model, ahead of time, into a small native library.", "ferrule");
  Arguments arguments;
  app.set_version_flag("--version", "ferrule " FERRULE_VERSION);
  app.require_subcommand(0, 1);
  add_commands(app, arguments);
  ServeArguments serve_arguments;
  add_serve_command(app, serve_arguments);
  try {
    app.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kSuccess : kUsage;
  }
  if (app.get_subcommands().empty()) return report(kUsage, "a command is needed\n" + app.help());
  if (std::fflush(stdout) != 0) fail("cannot write to standard output: {}", last_system_error());
  return kSuccess;
}

}  // namespace
}  // namespace ferrule::cli

int main(int count, char** words) {
  using namespace ferrule::cli;
  try {
    return execute(count, words);
  } catch (const UsageError& error) {
    return report(kUsage, error.what());
  } catch (const ferrule::Error& error) {
    return report(kBadInput, error.what());
  } catch (const std::system_error& error) {
    return report(kBadInput, error.what());
  } catch (const std::bad_alloc&) {
    return report(kBadInput, "there is not enough memory for this model at these sizes");
  } catch (const ferrule::InternalError& error) {
    return report(kBug, error.what());
  } catch (const std::exception& error) {
    return report(kBug, std::string("internal error, which is a bug in Ferrule: ") + error.what());
  }
}
