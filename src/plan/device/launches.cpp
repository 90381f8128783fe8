#include "plan/device/launches.hpp"

#include <set>
#include <utility>

#include "plan/device/choices.hpp"
#include "plan/device/register_tiles.hpp"
#include "plan/device/tuning.hpp"
#include "plan/profile.hpp"
#include "plan/tuning.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::plan::device {
namespace {

using Form = Launch::Form;

/// Each of the caller's arrays is an argument of the launches that use it.
void add_arrays(const Entry& entry, const Step& step, std::set<int>& arrays) {
  for (const Access& access : joined(step.reads, step.writes)) {
    if (entry.buffers[access.buffer()].residence == Buffer::Residence::Caller) arrays.insert(access.buffer());
  }
  for (const Block& block : step.blocks) {
    for (const Step& inner : block.steps) add_arrays(entry, inner, arrays);
  }
}

int64_t most_arrays(const Entry& entry, const target::Gpu& gpu) {
  return gpu.most_arguments - kOtherArguments - std::ssize(entry.signature.sizes);
}

bool holds_inside(const Step& step, const std::function<bool(const Step&)>& test) {
  return std::ranges::all_of(step.blocks,
                             [&](const Block& block) { return std::ranges::all_of(block.steps, test); });
}

/// A status, or a copy by the driver, needs the host.
bool can_leave_host(const Step& step) {
  const bool is_bounded = step.as<While>() && step.as<While>()->most_turns > 0;
  return !step.as<Check>() && !step.as<Copy>() && !is_bounded && holds_inside(step, can_leave_host);
}

class Gatherer {
 public:
  Gatherer(Entry& entry, const KernelTable& kernels, const target::Gpu& gpu, const Options& options)
      : entry_(entry), kernels_(kernels), gpu_(gpu), options_(options) {}

  void gather(Block& block) {
    std::vector<Step> run;
    std::set<int> arrays;
    int barriers = 0;
    const auto end_run = [&] {
      if (!run.empty()) block.steps.push_back(launch_of(std::exchange(run, {})));
      arrays.clear();
      barriers = 0;
    };
    for (Step& step : std::exchange(block.steps, {})) {
      if (!is_small(step) || !can_be_launched(step)) {
        end_run();
        block.steps.push_back(alone(std::move(step)));
        continue;
      }
      add_arrays(entry_, step, arrays);
      if (std::ssize(arrays) > most_arrays(entry_, gpu_) || barriers >= kMostBarriersInRun) {
        end_run();
        add_arrays(entry_, step, arrays);
      }
      barriers += barriers_in(step);
      run.push_back(std::move(step));
    }
    end_run();
  }

 private:
  bool is_serial(const Step& step) const {
    return plan::is_serial(step, [&](int number) -> const Kernel& { return kernels_[number]; });
  }

  int barriers_in(const Step& step) const {
    if (is_serial(step)) return 0;
    int count = 1;
    for (const Block& block : step.blocks) {
      for (const Step& inner : block.steps) count += barriers_in(inner);
    }
    return count;
  }

  bool is_small(const Step& step) const {
    if (const auto* call = step.as<Call>()) return device::is_small(kernels_[call->kernel].work);
    const bool maps_rows = step.as<Repeat>() && step.as<Repeat>()->team > 0;
    return !step.as<Stage>() && !maps_rows &&
           holds_inside(step, [&](const Step& inner) { return is_small(inner); });
  }

  bool can_be_launched(const Step& step) const {
    std::set<int> arrays;
    add_arrays(entry_, step, arrays);
    return can_leave_host(step) && (step.blocks.empty() || std::ssize(arrays) <= most_arrays(entry_, gpu_));
  }

  /// Its turns may run at once only if each writes the state by nothing but the scatter of its row.
  static bool writes_own_rows(const Step& loop) {
    bool holds = true;
    for_each_step(loop.blocks[0], [&](const Step& step) {
      for (const Access& write : step.writes) {
        if (std::ranges::count(loop.writes, write.buffer(), &Access::buffer) > 0)
          holds &= write.value.as<ir::Scatter>() && step.node == write.value.node &&
                   std::ranges::count(loop.blocks[0].results, write.value, &Access::value) > 0;
      }
    });
    return holds;
  }

  /// It has only maps and plain layers, and some of those overwrite their inputs.
  bool is_plain_network(const Step& stage) const {
    const std::vector<Step>& steps = stage.blocks[0].steps;
    const auto kernel_of = [&](const Step& step) -> const Kernel& {
      return kernels_[step.as<Call>()->kernel];
    };
    return std::ranges::any_of(steps, &Kernel::stores_last, kernel_of) &&
           std::ranges::all_of(steps, [&](const Step& step) {
             const Kernel& kernel = kernel_of(step);
             return kernel.work.anchors.empty() || (kernel.work.product() && is_plain_layer(kernel.work));
           });
  }

  Step alone(Step step) {
    if (step.as<Call>()) return launch_of({std::move(step)});
    if (const auto* stage = step.as<Stage>()) {
      const RowTile& tile = stage->tile;
      const Size tiles = element_count(tile.fixed) * ceil_div(element_count(tile.tiled), tile.rows);
      Launch launch{Form::Blocks, stage->team, min(tiles, kMostBlocks)};
      if (stage->team < gpu_.block_threads)
        launch.resident_blocks = kResidentLayerBlocks - (is_plain_network(step) ? 0 : 1);
      return wrapped(launch, {std::move(step)});
    }
    const auto* loop = step.as<Repeat>();
    if (loop && loop->team > 0 && can_be_launched(step) && writes_own_rows(step)) {
      const bool has_blocks = !is_serial(step);
      const Size blocks = ceil_div(loop->count, has_blocks ? 1 : kLoneThreadsInBlock);
      const Launch launch{has_blocks ? Form::Blocks : Form::Threads,
                          has_blocks ? gpu_.block_threads : kLoneThreadsInBlock, min(blocks, kMostBlocks)};
      return wrapped(launch, {std::move(step)});
    }
    for (Block& block : step.blocks) gather(block);
    return step;
  }

  Step launch_of(std::vector<Step> steps) {
    const bool has_one_thread = std::ranges::all_of(steps, [&](const Step& step) { return is_serial(step); });
    Launch launch{Form::Single, has_one_thread ? 1 : gpu_.block_threads};
    if (const auto* call = steps[0].as<Call>(); call && steps.size() == 1) {
      launch.form = Form::Grid;
      launch.blocks = min(ceil_div(kernels_[call->kernel].busy_threads, launch.block_threads), kMostBlocks);
      launch.takes_offsets = call->arguments.size() <= kMostOffsets;
    }
    return wrapped(launch, std::move(steps));
  }

  Step wrapped(Launch launch, std::vector<Step> steps) {
    Step whole{.node = steps[0].node, .code = tuning::kCallCode};
    whole.blocks.push_back({.steps = std::move(steps)});
    std::set<int> arrays;
    add_arrays(entry_, whole, arrays);
    whole.code += static_cast<double>(kOtherArguments + arrays.size());
    if (!launch.has_many_teams()) launch.resident_blocks = 1;
    if (!launch.has_lone_threads()) share_decisions(whole.blocks[0]);
    if (options_.profiles) {
      int count = 0;
      for_each_step(whole.blocks[0], [&](const Step& step) { count += step.blocks.empty() ? 1 : 0; });
      launch.counter = entry_.profile.size();
      launch.flops = flops_in(whole.blocks[0]);
      const std::string first = whole.node->types.empty() ? "a loop" : label_of(*whole.node);
      entry_.profile.push_back(count > 1 ? fmt::format("{} steps from {}", count, first) : first);
    }
    whole.action = std::move(launch);
    return whole;
  }

  /// What all of a block's threads go by must lie in memory, not in one thread's registers.
  void share_decisions(Block& block) const {
    for_each_step(block, [&](Step& step) {
      if (step.blocks.empty() || is_serial(step)) return;
      if (step.as<While>()) step.blocks[0].results[0].is_direct = false;
      for (Access& read : step.reads) read.is_direct &= !step.as<Branch>();
    });
  }

  /// Of its kernels, with one turn of a While and all cases of a Branch.
  Size flops_in(const Block& block) const {
    Size total;
    for (const Step& step : block.steps) {
      if (const auto* call = step.as<Call>()) {
        Kernel whole = kernels_[call->kernel];
        whole.tile.reset();
        total += flops_of(whole);
      }
      for (const Block& inner : step.blocks)
        total += flops_in(inner) * (step.as<Repeat>() ? step.as<Repeat>()->count : 1);
    }
    return total;
  }

  Entry& entry_;
  const KernelTable& kernels_;
  const target::Gpu& gpu_;
  const Options& options_;
};

}  // namespace

void gather_launches(Entry& entry, const KernelTable& kernels, const target::Gpu& gpu,
                     const Options& options) {
  Gatherer(entry, kernels, gpu, options).gather(entry.body);
}

std::vector<int> surplus_inputs(const Entry& entry, const target::Gpu& gpu) {
  std::set<int> copied;
  for_each_step(entry.body, [&](const Step& step) {
    std::set<int> arrays;
    if (step.as<Launch>()) add_arrays(entry, step, arrays);
    int64_t surplus = std::ssize(arrays) - most_arrays(entry, gpu);
    for (const int array : arrays) {
      if (entry.buffers[array].role == Buffer::Role::Input && surplus-- > 0) copied.insert(array);
    }
    if (step.as<Launch>() && surplus > 0)
      fail(
          "one launch would need more than {} arguments; give the model fewer outputs or sizes, or compile "
          "it for the CPU",
          gpu.most_arguments);
  });
  return {copied.begin(), copied.end()};
}

}  // namespace ferrule::plan::device
