// Checks the results of Ferrule and of ONNX Runtime, times them in turn, and prints a Markdown table.
// usage: ferrule_benchmark CASES_FOLDER [CASE]
#include <chrono>
#include <fstream>
#include <nlohmann/json.hpp>

#include "driver/invoke.hpp"
#include "ferrule/compiler.hpp"
#include "runner.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::benchmark {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

struct Workload {
  std::string_view folder;
  std::vector<int64_t> batches;
};

const std::vector<Workload> kWorkloads{
    {"qlknn", {1, 25, 1024}},     {"mlp_tiny", {1, 25, 1024}}, {"mlp_surrogate", {1, 25, 1024}},
    {"mlp_6x256", {1, 25, 1024}}, {"go1_policy", {1}},
};

/// The arrays of `file` with their rows repeated, or cut, to `batch`.
std::vector<Tensor> read_batch(const fs::path& file, int64_t batch) {
  return map_each(read_npz(file), [&](const NamedTensor& array) {
    Tensor rows(array.value.type(), joined({batch}, subrange(array.value.dims(), 1)));
    for (int64_t i = 0; i < rows.byte_count(); ++i)
      rows.mutable_data()[i] = array.value.data()[i % array.value.byte_count()];
    return rows;
  });
}

double microseconds_a_call(const Runner& run, int64_t calls) {
  const Clock::time_point start = Clock::now();
  for (int64_t i = 0; i < calls; ++i) run();
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count() / static_cast<double>(calls);
}

/// The median time of each runner. They take turns, so that a busy spell on the machine meets all alike.
std::vector<double> time_in_turn(const std::vector<Runner>& runners) {
  constexpr int kRounds = 101;
  constexpr double kTurnMicroseconds = 5000;
  std::vector<std::vector<double>> times(runners.size());
  for (int round = 0; round < kRounds; ++round) {
    for (size_t k = 0; k < runners.size(); ++k) {
      const double estimate =
          microseconds_a_call(runners[k], 2);  // This also brings its data back into cache.
      times[k].push_back(
          microseconds_a_call(runners[k], 1 + static_cast<int64_t>(kTurnMicroseconds / estimate)));
    }
  }
  return map_each(times, [](std::vector<double> all) {
    std::ranges::sort(all);
    return all[kRounds / 2];
  });
}

void measure(const fs::path& folder, const Model& model, int64_t batch) {
  const auto description = nlohmann::json::parse(std::ifstream(folder / "case.json"));
  const driver::Tolerance tolerance{description.at("rtol").get<double>(),
                                    description.at("atol").get<double>()};
  std::vector<Tensor> inputs = read_batch(folder / "inputs.npz", batch);
  const std::vector<Tensor> expected = read_batch(folder / "expected.npz", batch);

  driver::Invocation ours = driver::prepare(model, inputs);
  auto theirs = map_each(expected, [](const Tensor& like) { return Tensor(like.type(), like.dims()); });
  const std::vector<Runner> runners{std::ref(ours.call),
                                    onnx_runtime_runner(folder / "model.onnx", inputs, theirs)};
  for (const Runner& run : runners) run();
  for (size_t i = 0; i < expected.size(); ++i) {
    driver::check_close(ours.outputs.at(i), expected[i], tolerance);
    driver::check_close({"of ONNX Runtime", theirs[i]}, expected[i], tolerance);
  }
  const std::vector<double> times = time_in_turn(runners);
  fmt::print("| `{}` | {} | {:.3f} | {:.2f} | {:.2f}x |\n", folder.filename().string(), batch, times[0],
             times[1], times[1] / times[0]);
  std::fflush(stdout);
}

std::string cpu_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(':') + 2);
  }
  return "An unnamed CPU";
}

void run_all(const fs::path& cases, std::string_view only) {
  fmt::print(
      "| Model | Batch | Ferrule, us | ONNX Runtime, us | Ratio |\n| --- | ---: | ---: | ---: | ---: |\n");
  std::string target;
  for (const auto& [folder, batches] : kWorkloads) {
    if (!only.empty() && folder != only) continue;
    const Model model = compile(cases / folder / "model.onnx").load();
    target = model.library_info().target;
    for (const int64_t batch : batches) measure(cases / folder, model, batch);
  }
  fmt::print(
      "\n{}, one thread, median time a call. Ferrule {} for {}, with the batch size left symbolic; ONNX "
      "Runtime {} from C++, with its outputs preallocated.\n",
      cpu_name(), FERRULE_VERSION, target, onnx_runtime_version());
}

}  // namespace
}  // namespace ferrule::benchmark

int main(int count, char** words) {
  try {
    if (count < 2) ferrule::fail("usage: ferrule_benchmark CASES_FOLDER [CASE]");
    ferrule::benchmark::run_all(words[1], count > 2 ? words[2] : "");
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
