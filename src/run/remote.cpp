#include "run/remote.hpp"

#include <fstream>
#include <sstream>

#include "../../runtime/runner.h"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/utility.hpp"

namespace ferrule::run {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDescribe = "uname -sm; cat /proc/cpuinfo";
/// The runner is its own request. A dropped connection ends the shell by a signal, and it cleans up then too.
constexpr const char* kUploadAndRun =
    R"(d=$(mktemp -d "${TMPDIR:-/tmp}/ferrule.XXXXXX") || exit; trap "rm -rf \"\$d\"" EXIT; trap exit HUP INT PIPE TERM; )"
    R"(cat >"$d/run" && chmod +x "$d/run" && "$d/run" <"$d/run")";
constexpr int kSshFailed = 255;

std::string last_words(std::string text) {
  while (text.ends_with('\n') || text.ends_with('\r')) text.pop_back();
  return text.empty() ? "it said nothing" : text.substr(text.size() - std::min<size_t>(text.size(), 500));
}

/// The script has no single quote, so any login shell passes it on whole.
std::string over_ssh(const std::string& host, const std::string& script,
                     const fs::path& input = "/dev/null") {
  const Finished done =
      run_process({"ssh", "-T", "-o", "ConnectTimeout=10", "-o", "ServerAliveInterval=5", "-o",
                   "ServerAliveCountMax=3", "--", host, fmt::format("sh -c '{}'", script)},
                  input);
  if (done.status == kSshFailed)
    fail("{}: the connection failed or was lost: {}; check that `ssh {}` works", host,
         last_words(done.errors), host);
  if (done.status != 0) {
    fail("{}: the run ended with status {}: {}; the machine must let programs run from its $TMPDIR or /tmp",
         host, done.status, last_words(done.errors));
  }
  return done.output;
}

std::string under_launcher(const std::string& launcher, const fs::path& program) {
  const Finished done = run_process({"sh", "-c", launcher + " \"$0\"", program}, program);
  if (done.status != 0) {
    fail("the launcher '{}' ended with status {}: {}; check it, and that --target suits it", launcher,
         done.status, last_words(done.errors));
  }
  return done.output;
}

int64_t padded_bytes(const ir::Port& port) {
  return round_up(byte_count(port.type).constant(), RUNNER_ALIGNMENT);
}

void append_request(const fs::path& program, const ir::Signature& signature, const BoundModel& bound,
                    bool times_calls) {
  std::ofstream file(program, std::ios::binary | std::ios::app);
  const auto put = [&](const void* bytes, int64_t count) {
    file.write(static_cast<const char*>(bytes), count);
  };
  const auto pad = [&](int64_t count) {
    file << std::string(round_up(count, RUNNER_ALIGNMENT) - count, '\0');
  };
  const auto length = static_cast<int64_t>(fs::file_size(program));
  pad(length);
  for (const Tensor& input : bound.inputs) {
    put(input.data(), input.byte_count());
    pad(input.byte_count());
  }
  const Dims lengths = map_each(joined(signature.inputs, signature.outputs), padded_bytes);
  put(lengths.data(), 8 * std::ssize(lengths));
  const runner_request request{round_up(length, RUNNER_ALIGNMENT), static_cast<int64_t>(bound.function),
                               times_calls ? 1 : 0};
  put(&request, sizeof request);
  file.close();
  if (file.fail()) fail("{}: cannot be written: {}", program.string(), last_system_error());
}

Timing timing_of(const runner_reply& reply) {
  Dims samples(reply.nanoseconds,
               reply.nanoseconds + std::clamp<int64_t>(reply.sample_count, 1, RUNNER_MOST_SAMPLES));
  std::ranges::sort(samples);
  const auto at = [&](size_t i) {
    return static_cast<double>(samples[i]) / 1000 / static_cast<double>(std::max<int64_t>(reply.group, 1));
  };
  return {at(samples.size() / 2), at(samples.size() * 99 / 100), at(samples.size() - 1),
          reply.group * reply.sample_count};
}

/// A login script may have printed something first.
RemoteResult read_reply(std::string_view bytes, const ir::Signature& signature) {
  const auto take = [&](size_t count) {
    if (bytes.size() < count) fail("the reply was cut short; try again");
    const char* start = bytes.data();
    bytes.remove_prefix(count);
    return start;
  };
  take(std::min(bytes.find(RUNNER_MAGIC), bytes.size()) + sizeof RUNNER_MAGIC);
  const auto reply = std::make_unique<runner_reply>();
  std::memcpy(reply.get(), take(sizeof(runner_reply)), sizeof(runner_reply));
  if (reply->status != FERRULE_OK)
    fail("{}", std::string(reply->message, strnlen(reply->message, sizeof reply->message)));
  std::vector<Dims> shapes =
      map_each(signature.outputs, [](const ir::Port& port) { return to_dims(port.type.shape); });
  for (size_t k = 0; k < signature.findings.extents.size(); ++k) {
    int64_t& extent = shapes[signature.findings.extents[k].output][signature.findings.extents[k].axis];
    extent = std::clamp<int64_t>(reply->found_sizes[k], 0, extent);
  }
  RemoteResult result{{}, timing_of(*reply)};
  for (const ir::Port& port : signature.outputs)
    result.outputs.push_back({port.name, Tensor::from_bytes(port.type.element, shapes[result.outputs.size()],
                                                            take(padded_bytes(port)))});
  return result;
}

}  // namespace

std::string target_of_machine(std::string_view description) {
  std::istringstream text{std::string(description)};
  const std::set<std::string> words{std::istream_iterator<std::string>(text), {}};
  const auto has = [&](std::initializer_list<const char*> all) {
    return std::ranges::all_of(all, [&](const char* word) { return words.contains(word); });
  };
  if (has({"Linux", "x86_64"})) {
    if (!has({"avx2", "fma", "bmi1", "bmi2", "movbe", "f16c"})) return "x86-64-v2";
    if (has({"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}))
      return has({"avx512_vnni"}) ? "x86-64-v4+vnni" : "x86-64-v4";
    return has({"avx_vnni"}) ? "x86-64-v3+vnni" : "x86-64-v3";
  }
  if (!has({"Linux", "aarch64"})) fail("it is not Linux on x86-64 or AArch64, which --remote needs");
  // By part number, the larger cores first; 0x41 is Arm itself.
  static const std::pair<const char*, const char*> kCores[] = {
      {"0xd4f", "neoverse-v2"}, {"0xd40", "neoverse-v1"}, {"0xd0c", "neoverse-n1"}, {"0xd41", "cortex-a78"},
      {"0xd0b", "cortex-a76"},  {"0xd08", "cortex-a72"},  {"0xd05", "cortex-a55"},  {"0xd03", "cortex-a53"}};
  for (const auto& [part, name] : kCores) {
    if (has({"0x41", part})) return name;
  }
  return has({"asimddp"}) ? "aarch64+dotprod" : "aarch64";
}

RemoteResult run_elsewhere(Request request, const Elsewhere& place, bool times_calls) {
  driver::Job& job = request.job;
  BoundModel bound = bind_model(request);
  if (!place.host.empty() && job.target == "native") {
    job.announce("connect");
    const std::string description = over_ssh(place.host, kDescribe);
    try {
      job.target = target_of_machine(description);
    } catch (Error& error) {
      add_place(error, place.host);
      throw;
    }
  }
  job.dims.clear();
  job.adds_runner = true;
  const backend::Library library = compile_for_sizes(std::move(bound.model), bound.sizes, job);
  const ir::Signature& signature = library.functions[bound.function].signature;
  const TemporaryFolder folder;
  backend::write_runner(library, folder / "run");
  append_request(folder / "run", signature, bound, times_calls);
  job.announce("run");
  const std::string reply = place.host.empty() ? under_launcher(place.launcher, folder / "run")
                                               : over_ssh(place.host, kUploadAndRun, folder / "run");
  try {
    return read_reply(reply, signature);
  } catch (Error& error) {
    add_place(error, place.host.empty() ? place.launcher : place.host);
    throw;
  }
}

}  // namespace ferrule::run
