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

CLI::Validator within(auto low, auto high) { return CLI::Range(low, high).description(""); }

void add_tensorflow_flags(CLI::App& command, ServeArguments& arguments) {
  serve::Settings& settings = arguments.settings;
  const auto finish = [&](CLI::Option* option) {
    return option->group(option->get_description().empty() ? "" : "As in TensorFlow Serving")
        ->each([&arguments](const std::string&) { arguments.has_tensorflow_flags = true; });
  };
  const auto add = [&](const char* flag, auto& value, const char* form, const char* help) {
    return finish(command.add_option(flag, value, help)->type_name(form));
  };
  // Launch scripts write `--flag=` for one that is not used.
  const auto add_text = [&](const char* flag, auto& value, const char* form, const char* help) {
    const auto store = [&value](const CLI::results_t& texts) {
      value = texts.back();
      return true;
    };
    finish(command.add_option(flag, store, help)->type_name(form)->expected(0, 1));
  };
  const auto add_flag = [&](const char* flag, bool& value, const char* help) {
    finish(command.add_flag(flag, value, help));
  };
  add_text("--model_base_path", arguments.model_base_path, "DIR", "A DIR that is waited for");
  add_text("--model_name", arguments.model_name, "NAME", "Names the model (default: after the folder)");
  add_text("--model_config_file", arguments.model_config_file, "FILE",
           "Lists models, their versions and labels");
  add("--model_config_file_poll_wait_seconds", arguments.config_poll_seconds, "SECONDS",
      "How often to read that again (default: as --poll; 0 for never)")
      ->check(within(-1e6, 1e6));
  add_flag("--allow_version_labels_for_unavailable_models", settings.allows_waiting_labels,
           "Lets a new label name a version that has yet to come");
  add("--rest_api_port", arguments.rest_api_port, "PORT", "The port for REST; --port is then that for gRPC")
      ->check(within(0, 65535));
  add("--rest_api_timeout_in_ms", arguments.rest_timeout_milliseconds, "MS",
      "As --call-timeout, for REST alone");
  add_flag("--rest_api_enable_cors_support", settings.allows_any_origin, "Lets web pages of any origin call");
  add_text("--grpc_socket_path", settings.grpc.socket_path, "PATH", "Serves gRPC on a Unix socket");
  add_text("--grpc_channel_arguments", arguments.grpc_channel_arguments, "KEY=VALUE,...",
           "For gRPC's library");
  add_text("--ssl_config_file", arguments.ssl_config_file, "FILE", "A key and certificates: TLS for gRPC");
  add_flag("--enable_serialization_as_tensor_content", settings.grpc.answers_raw,
           "Predict answers with raw bytes, not typed fields");
  add_text("--monitoring_config_file", arguments.monitoring_config_file, "FILE",
           "Names a further path for metrics");
  add_text("--saved_model_tags", arguments.saved_model_tags, "TAGS", "");
  add_flag("--use_alts_credentials", arguments.uses_alts, "");
  add_flag("--prefer_tflite_model", arguments.prefers_tflite, "");
  for (const std::string_view name : kHarmlessFlags) {
    const std::string flag(name);
    finish(command.add_flag(flag))->each([&arguments, flag](const std::string&) {
      arguments.ignored_flags.push_back(flag);
    });
  }
}

void add_serve_command(CLI::App& app, ServeArguments& arguments) {
  CLI::App& command = *app.add_subcommand("serve", "Serve models over REST and gRPC");
  command.set_version_flag("--version", "ferrule " FERRULE_VERSION)->group("");
  command.callback([&arguments] { run_server(arguments); });
  serve::Settings& settings = arguments.settings;
  const auto add = [&](const char* flag, auto& value, const char* form, const char* help) {
    return command.add_option(flag, value, help)->type_name(form);
  };
  const auto as_bytes = CLI::AsSizeValue(false).description("");
  add("DIR", arguments.folders, "",
      "A package, or a folder of versions 1, 2, ...: packages, SavedModels or ONNX files. It names the "
      "model");
  add("--host", arguments.host, "HOST", "The address to listen on (default: 127.0.0.1)");
  add("--port", arguments.port, "PORT", "The port for REST (default: 8501; 0 picks a free one)")
      ->check(within(0, 65535));
  add("--grpc-port", arguments.grpc_port, "PORT", "Serves gRPC too, on this port")->check(within(0, 65535));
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
  add_tensorflow_flags(command, arguments);
  // A container's entry point puts its user's flags after its own.
  for (CLI::Option* option : command.get_options()) {
    if (option->nonpositional() && option->get_expected_max() == 1) option->take_last();
  }
}

int report(ExitStatus status, const std::string& message) {
  print_line(message);
  return status;
}

/// Last first, as CLI11 takes them. After `--flag=` it would take the next word for the value.
std::vector<std::string> words_for(const CLI::App& command, std::span<char*> given) {
  std::vector<std::string> words;
  for (const std::string_view word : given) {
    const std::string flag(word.substr(0, word.size() - 1));
    const CLI::Option* option =
        word.starts_with("--") && word.ends_with('=') ? command.get_option_no_throw(flag) : nullptr;
    if (option != nullptr && option->get_expected_min() == 0 && option->get_expected_max() == 1) {
      words.insert(words.end(), {flag, ""});
    } else {
      words.emplace_back(word);
    }
  }
  std::ranges::reverse(words);
  return words;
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
    app.parse(words_for(*app.get_subcommand("serve"), std::span(words, count).subspan(1)));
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
