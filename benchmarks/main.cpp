// One contestant of the benchmark, called from C++. It writes its results, prints its version, and then
// answers each line of its input with the microseconds a call of one turn.
// usage: ferrule_benchmark ferrule PACKAGE FUNCTION IN.npz OUT.npz
//        ferrule_benchmark onnxruntime MODEL LIBRARY IN.npz OUT.npz
//        ferrule_benchmark peak TARGET "" IN.npz OUT.npz
#include <chrono>
#include <iostream>

#include "run/invoke.hpp"
#include "runner.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::benchmark {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kTurnMicroseconds = 5000;

double microseconds_a_call(const Runner& run, int64_t calls) {
  const Clock::time_point start = Clock::now();
  for (int64_t i = 0; i < calls; ++i) run();
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count() / static_cast<double>(calls);
}

void take_turns(const Runner& run, const std::vector<NamedTensor>& outputs, const std::string& file,
                std::string_view version) {
  run();
  write_npz(file, outputs);
  std::cout << version << std::endl;
  for (std::string line; std::getline(std::cin, line);) {
    run();  // This brings its data back into cache.
    const double estimate = microseconds_a_call(run, 1);
    std::cout << microseconds_a_call(run, 1 + static_cast<int64_t>(kTurnMicroseconds / estimate))
              << std::endl;
  }
}

void compete(const std::vector<std::string>& words) {
  if (words.size() != 6) fail("usage: ferrule_benchmark CONTESTANT MODEL FUNCTION IN.npz OUT.npz");
  if (words[1] == "peak") return take_turns(peak_runner(words[2]), {}, words[5], words[2]);
  if (words[1] == "ferrule") {
    run::Request request{.function = words[3], .inputs = words[4]};
    request.job.model = words[2];
    run::Invocation ours = run::prepare(request);
    ours.call();
    take_turns(std::ref(ours.call), ours.results(), words[5], FERRULE_VERSION);
    return;
  }
  auto inputs = map_each(read_npz(words[4]), [](const NamedTensor& array) {
    return Tensor::from_bytes(array.value.type(), array.value.dims(), array.value.data());
  });
  const std::string version = open_onnx_runtime(words[3]);
  std::vector<NamedTensor> outputs;
  const Runner run = onnx_runtime_runner(words[2], inputs, outputs);
  take_turns(run, outputs, words[5], version);
}

}  // namespace
}  // namespace ferrule::benchmark

int main(int count, char** words) {
  try {
    ferrule::benchmark::compete({words, words + count});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
