// Runs a grid: a block at a time, and in a block a thread at a time, from barrier to barrier.
#include <algorithm>
#include <cfenv>
#include <cstring>
#include <utility>

#include "program.h"
#include "result.h"

namespace stand_in {
namespace {

constexpr size_t kMostFrames = 256;

struct Frame {
  const Function* function = nullptr;
  std::vector<uint64_t> registers;
  std::vector<uint8_t> parameters;
  const Instruction* at = nullptr;
  size_t local_start = 0;
};

[[noreturn]] void fail(Result result, const Instruction* at, const char* cause) {
  throw Failure{result, "line " + std::to_string(at->line) + ": " + cause};
}

void copy_spans(const Frame& from, const std::vector<Span>& sources, Frame& to,
                const std::vector<Span>& targets) {
  for (size_t i = 0; i < sources.size(); ++i)
    std::memcpy(&to.parameters[targets[i].offset], &from.parameters[sources[i].offset], sources[i].size);
}

// When a thread has exited, its state serves another, whose registers then start with stale values.
class Thread {
 public:
  void start(const Function& kernel, const Launch& launch, const Extent& block, const Extent& thread) {
    const bool is_new = frames_.empty();
    depth_ = 0;
    local_.clear();
    Frame& frame = enter(kernel);
    if (is_new) std::ranges::copy(launch.parameters, frame.parameters.begin());
    for (auto [first, values] : {std::pair{kThreadIndex, &thread},
                                 {kBlockSize, &launch.block},
                                 {kBlockIndex, &block},
                                 {kGridSize, &launch.grid}}) {
      for (int axis = 0; axis < 3; ++axis) frame.registers[first + axis] = (*values)[axis];
    }
  }

  // Gives the barrier at which the thread then waits, or null if it has exited.
  const Instruction* resume() {
    try {
      return run();
    } catch (Failure& failure) {
      failure.detail += ", in thread " + position(kThreadIndex) + " of block " + position(kBlockIndex);
      throw;
    }
  }

 private:
  const Instruction* run() {
    for (;;) {
      Frame& frame = frames_[depth_ - 1];
      memory.show(kLocal, local_);
      memory.show(kParameter, frame.parameters);
      const Instruction* at = frame.at;
      uint64_t* registers = frame.registers.data();
      while (at->handler) at = at->handler(at, registers);
      frame.at = at + 1;
      switch (static_cast<Control>(at->mode)) {
        case kBarrier: return at;
        case kExit: return nullptr;
        case kTrap: fail(LAUNCH_FAILED, at, "a trap");
        case kCall: call(frame.function->calls[at->offset]); break;
        case kReturn:
          if (depth_ == 1) return nullptr;
          leave();
      }
    }
  }

  Frame& enter(const Function& function) {
    if (depth_ == frames_.size()) frames_.emplace_back();
    Frame& frame = frames_[depth_++];
    if (frame.function != &function) {
      frame.function = &function;
      frame.registers = function.registers;
      frame.parameters.assign(function.parameter_bytes, kGarbage);
    }
    frame.at = function.code.data();
    frame.local_start = local_.size();
    for (const Function::Local& local : function.locals) {
      const uint64_t offset = round_up(local_.size(), local.alignment);
      if (offset + local.size > kMostLocalBytes)
        fail(HARDWARE_STACK_ERROR, frame.at, "more than 512 KB of local memory");
      frame.registers[local.address_register] = Memory::kLocalStart + offset;
      local_.resize(offset + local.size, kGarbage);
    }
    return frame;
  }

  void call(const Function::Call& call) {
    if (depth_ == kMostFrames)
      fail(HARDWARE_STACK_ERROR, frames_[depth_ - 1].at - 1, "calls nest too deeply");
    Frame& callee = enter(*call.callee);
    const Frame& caller = frames_[depth_ - 2];
    std::copy_n(caller.registers.begin(), kCarry, callee.registers.begin());
    copy_spans(caller, call.arguments, callee, call.callee->parameters);
  }

  void leave() {
    const Frame& callee = frames_[--depth_];
    Frame& caller = frames_[depth_ - 1];
    copy_spans(callee, callee.function->results, caller,
               caller.function->calls[caller.at[-1].offset].results);
    local_.resize(callee.local_start);
  }

  std::string position(uint32_t first) const {
    const uint64_t* axes = &frames_[0].registers[first];
    return "(" + std::to_string(axes[0]) + ", " + std::to_string(axes[1]) + ", " + std::to_string(axes[2]) +
           ")";
  }

  std::vector<Frame> frames_;
  size_t depth_ = 0;
  std::vector<uint8_t> local_;
};

template <class Visit>
void for_each_index(const Extent& extent, bool backwards, Visit visit) {
  const auto turn = [&](uint32_t index, int axis) { return backwards ? extent[axis] - 1 - index : index; };
  for (uint32_t z = 0; z < extent[2]; ++z) {
    for (uint32_t y = 0; y < extent[1]; ++y) {
      for (uint32_t x = 0; x < extent[0]; ++x) visit(Extent{turn(x, 0), turn(y, 1), turn(z, 2)});
    }
  }
}

void run_block(const Function& kernel, const Launch& launch, const Extent& block,
               std::vector<Thread>& threads) {
  for (uint64_t address : kernel.shared) {
    const Region* region = memory.find(address, 1);
    std::memset(region->data, kGarbage, region->size);
  }
  // The first `waiting` of `threads` are at `barrier`.
  size_t waiting = 0;
  const Instruction* barrier = nullptr;
  const auto resume = [&](size_t index) {
    const Instruction* stop = threads[index].resume();
    if (!stop) return;
    if (waiting > 0 && stop != barrier) fail(LAUNCH_FAILED, stop, "other threads wait at another barrier");
    barrier = stop;
    if (index != waiting) std::swap(threads[index], threads[waiting]);
    ++waiting;
  };
  for_each_index(launch.block, launch.backwards, [&](const Extent& thread) {
    if (waiting == threads.size()) threads.emplace_back();
    threads[waiting].start(kernel, launch, block, thread);
    resume(waiting);
  });
  while (const size_t count = std::exchange(waiting, 0)) {
    for (size_t i = 0; i < count; ++i) resume(i);
  }
}

// A device knows nothing of how the host's thread rounds or flushes, and raises none of its flags.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

}  // namespace

void run(const Function& kernel, const Launch& launch) {
  const DefaultFloatMode float_mode;
  memory.running_context = launch.context;
  std::vector<Thread> threads;
  for_each_index(launch.grid, launch.backwards,
                 [&](const Extent& block) { run_block(kernel, launch, block, threads); });
}

}  // namespace stand_in
