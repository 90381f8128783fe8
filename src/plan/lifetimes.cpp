// Finds when, and in which function, each buffer is in use.
#include <algorithm>

#include "plan/finishing.hpp"
#include "plan/tuning.hpp"

namespace ferrule::plan {
namespace {

using Role = Buffer::Role;
using Residence = Buffer::Residence;

void number_steps(Block& block, Time& time) {
  for (Step& step : block.steps) {
    step.time = ++time;
    for (Block& inner : step.blocks) number_steps(inner, time);
    step.end = step.blocks.empty() ? time : ++time;
  }
}

class LifetimeFinder {
 public:
  explicit LifetimeFinder(Entry& entry) : entry_(entry), is_local_(entry.buffers.size(), true) {}

  std::vector<bool> run() {
    for (Buffer& buffer : entry_.buffers) {
      buffer.lifetime = {};
      buffer.first_write = kNever;
      buffer.free_from = 0;
    }
    Time time = 0;
    number_steps(entry_.body, time);
    visit(entry_.body);
    for (const Access& result : entry_.body.results) touch(result, time + 1);
    for (size_t i = 0; i < is_local_.size(); ++i) {
      Buffer& buffer = entry_.buffers[i];
      const bool is_small =
          buffer.bytes.is_constant() && buffer.bytes.constant() <= tuning::kMostRegisterBytes;
      if (buffer.role == Role::Temporary && !buffer.lifetime.is_empty())
        buffer.residence = is_local_[i] && is_small ? Residence::Registers : Residence::Workspace;
      is_local_[i] = is_local_[i] && is_small && buffer.owner == 0;
    }
    return std::move(is_local_);
  }

 private:
  void visit(const Block& block) {
    for (const Step& step : block.steps) {
      for (const Access& read : step.reads) note_read(read, step);
      for (const Access& write : step.writes) {
        // What a loop hands on holds its contents through every turn.
        if (!step.as<Branch>()) touch(write, step.time);
        touch(write, step.end);
        Time& first_write = entry_.buffers[write.buffer()].first_write;
        if (step.blocks.empty()) first_write = std::min(first_write, step.time);
      }
      const Time outer_function = function_;
      if (step.is_function()) function_ = step.time;
      if (step.is_loop()) loops_.push_back(&step);
      for (const Block& inner : step.blocks) {
        visit(inner);
        for (const Access& result : inner.results) touch(result, step.end);
      }
      if (step.is_loop()) loops_.pop_back();
      function_ = outer_function;
    }
  }

  void touch(const Access& access, Time time) {
    Buffer& buffer = entry_.buffers[access.buffer()];
    Lifetime& life = buffer.lifetime;
    if (life.is_empty()) buffer.owner = function_;
    if (!access.is_direct || buffer.owner != function_) is_local_[access.buffer()] = false;
    life = {std::min(life.first, buffer.role == Role::Input ? 0 : time), std::max(life.last, time)};
    if (!loops_.empty() && loops_.back()->is_concurrent())
      life = {std::min(life.first, loops_.back()->time), std::max(life.last, loops_.back()->end)};
    // What enters a loop is needed again in its next turn.
    const auto entered = std::ranges::upper_bound(loops_, life.first, {}, &Step::time);
    if (entered != loops_.end()) life.last = std::max(life.last, (*entered)->end);
  }

  void note_read(const Access& read, const Step& step) {
    touch(read, step.time);
    Buffer& buffer = entry_.buffers[read.buffer()];
    if (buffer.role != Role::Input) return;
    Time free_from = read.order == Access::Order::Any ? step.time + 1 : step.time;
    // A later turn reads it again, unless each has rows of its own.
    if (!loops_.empty() &&
        !(loops_[0]->as<Stage>() && read.by_rows && std::ranges::all_of(loops_[0]->writes, &Access::by_rows)))
      free_from = loops_[0]->end;
    buffer.free_from = std::max(buffer.free_from, free_from);
  }

  Entry& entry_;
  std::vector<bool> is_local_;  ///< Each access is direct, and in its owner.
  std::vector<const Step*> loops_;
  Time function_ = 0;
};

}  // namespace

std::vector<bool> find_lifetimes(Entry& entry) { return LifetimeFinder(entry).run(); }

}  // namespace ferrule::plan
