// Checks a plan by following what each buffer holds through its steps. It works out lifetimes and threats
// anew, from the accesses alone; a kernel's come from its surveyed indices, not from what fusion expected.
#include <array>
#include <map>
#include <set>

#include "plan/aliases.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {
namespace {

using Role = Buffer::Role;
using Residence = Buffer::Residence;
using Order = Access::Order;

constexpr std::array kLaidOut{Residence::Workspace, Residence::Team, Residence::TeamWorkspace};

class Verifier {
 public:
  Verifier(const Plan& plan, const Entry& entry) : plan_(plan), entry_(entry), uses_(entry.buffers.size()) {}

  void run() {
    for_each_step(entry_.body, [&](const Step& step) {
      for (const Access& write : step.writes) {
        if (step.blocks.empty()) uses_.at(write.buffer()).writes.push_back(step.time);
      }
    });
    for (const Access& parameter : entry_.body.parameters)
      uses_[parameter.buffer()].held = {parameter.value, 0};
    visit(entry_.body);
    for (const Access& result : entry_.body.results) read(result, now_ + 1);
    check_spares();
    for (int buffer = 0; buffer < uses_.size(); ++buffer) check_residence(buffer);
    for (const Residence memory : kLaidOut) check_overlaps(memory);
  }

 private:
  struct Held {
    ir::Value value;
    Time since = 0;
  };
  struct Use {
    std::vector<Time> writes;  ///< In order.
    Held held;
    Lifetime needed;
    std::set<Time> functions;
    Time free_from = 0;
  };

  [[noreturn]] void fault(int buffer, std::string_view what) const {
    const std::string& name = entry_.buffers[buffer].name;
    FERRULE_BUG("in the plan of '{}', buffer {}{} {}", entry_.signature.name, buffer,
                name.empty() ? "" : " ('" + name + "')", what);
  }

  // Contents.

  void visit(const Block& block) {
    for (const Step& step : block.steps) {
      FERRULE_CHECK(step.time > now_);
      now_ = step.time;
      for (const Access& access : step.reads) {
        read(access, now_);
        note_input(access, step);
      }
      step.blocks.empty() ? check_work(step) : check_blocks(step);
      FERRULE_CHECK(step.end >= now_);
      now_ = step.end;
    }
  }

  void need(int buffer, Time first, Time last) {
    Use& use = uses_[buffer];
    use.needed = {std::min(use.needed.first, first), std::max(use.needed.last, last)};
    if (entry_.buffers[buffer].residence == Residence::Registers ||
        entry_.buffers[buffer].role == Role::Input)
      use.functions.insert(function_);
  }

  void read(const Access& access, Time time) {
    const int buffer = access.buffer();
    const Use& use = uses_.at(buffer);
    const Role role = entry_.buffers[buffer].role;
    if ((role == Role::Constant || role == Role::Prepared) && use.writes.empty()) return;
    if (use.held.value != access.value)
      fault(buffer, fmt::format("no longer holds what step {} reads", time));
    const auto entered =
        std::ranges::find_if(loops_, [&](const Step* loop) { return loop->time > use.held.since; });
    if (entered != loops_.end()) {
      const auto write = std::ranges::lower_bound(use.writes, (*entered)->time);
      if (write != use.writes.end() && *write < (*entered)->end)
        fault(buffer,
              fmt::format("is written by step {} before the next turn of step {} reads it", *write, time));
      time = (*entered)->end;
    }
    need(buffer, use.held.since, time);
  }

  /// True if no element of `access` is read after the step has written the one at its position.
  bool precedes_writes(const Access& access, const Step& step) const {
    if (access.order == Order::Updated) return true;
    const auto* call = step.as<Call>();
    if (!call) return access.order != Order::Any;
    const Kernel& kernel = plan_.kernels[call->kernel];
    if (access.order == Order::Ahead)
      return kernel.stores_last && provably_at_most(kernel.busy_threads, kernel.workers);
    const auto* squares = std::get_if<SquareLoops>(&kernel.loops);
    return access.order == Order::Pointwise && !(squares && squares->overlap);
  }

  void check_work(const Step& step) {
    std::set<int> written;
    for (const Access& write : step.writes) {
      const Role role = entry_.buffers[write.buffer()].role;
      if (role == Role::Input || role == Role::Constant) fault(write.buffer(), "may only be read");
      if (!written.insert(write.buffer()).second)
        fault(write.buffer(), fmt::format("takes two results of step {}", now_));
      uses_[write.buffer()].held = {write.value, now_};
      need(write.buffer(), now_, now_);
      for (const Step* loop : loops_) {
        if (loop->is_concurrent()) check_concurrent_write(write.buffer(), *loop);
      }
    }
    std::set<int> declared = written;
    for (const Access& access : step.reads) {
      if (written.contains(access.buffer()) && !precedes_writes(access, step))
        fault(access.buffer(), fmt::format("is written by step {} while that still reads it", now_));
      declared.insert(access.buffer());
    }
    if (const auto* call = step.as<Call>()) {
      for (const int argument : call->arguments) {
        if (!declared.contains(argument))
          fault(argument, fmt::format("is an unlisted argument of step {}", now_));
      }
    }
  }

  /// Another worker may be at any step of the stage.
  void check_concurrent_write(int buffer, const Step& stage) {
    need(buffer, stage.time, stage.end);
    const Buffer& written = entry_.buffers[buffer];
    const bool is_divided =
        written.worker_bytes && written.bytes == *written.worker_bytes * stage.as<Stage>()->workers;
    if (!is_divided && std::ranges::count(stage.writes, buffer, &Access::buffer) == 0)
      fault(buffer, fmt::format("is written by all workers of step {}", stage.time));
  }

  /// Another team may be at any step of another turn.
  void check_teams_apart(const Step& launch) const {
    const Step& loop = launch.blocks[0].steps.at(0);
    for_each_step(loop.blocks[0], [&](const Step& step) {
      for (const Access& write : step.writes) {
        const Residence memory = entry_.buffers[write.buffer()].residence;
        if (memory != Residence::Team && memory != Residence::TeamWorkspace &&
            memory != Residence::Registers &&
            std::ranges::count(loop.writes, write.buffer(), &Access::buffer) == 0)
          fault(write.buffer(), fmt::format("is written by all teams of step {}", launch.time));
      }
    });
  }

  void hand_on(const Accesses& accesses, Time since) {
    for (const Access& access : accesses) uses_[access.buffer()].held = {access.value, since};
  }

  void check_blocks(const Step& step) {
    const Time outer_function = function_;
    if (step.is_function()) function_ = step.time;
    if (step.as<Launch>() && step.as<Launch>()->has_many_teams()) check_teams_apart(step);
    if (step.is_loop()) loops_.push_back(&step);
    for (const Block& block : step.blocks) {
      // Each case must make its own results.
      for (const Access& write : step.writes) uses_[write.buffer()].held = {};
      hand_on(block.parameters, step.time);
      visit(block);
      // A loop's condition must leave the state as it is.
      if (step.as<While>() && &block == step.blocks.data()) {
        for (const Access& parameter : block.parameters) read(parameter, step.end);
      }
      for (const Access& result : step.as<Stage>() ? step.writes : block.results) read(result, step.end);
    }
    if (step.is_loop()) {
      loops_.pop_back();
      for (const Access& write : step.writes) need(write.buffer(), step.time, step.end);
    }
    function_ = outer_function;
    hand_on(step.writes, step.end);
  }

  // Inputs that may be outputs.

  void note_input(const Access& access, const Step& step) {
    if (entry_.buffers[access.buffer()].role != Role::Input) return;
    Time free_from = precedes_writes(access, step) ? now_ : now_ + 1;
    for (const Step* loop : loops_) {
      const bool has_own_rows =
          loop->as<Stage>() && access.by_rows && std::ranges::all_of(loop->writes, &Access::by_rows);
      if (!has_own_rows) free_from = std::max(free_from, loop->end);
    }
    Time& latest = uses_[access.buffer()].free_from;
    latest = std::max(latest, free_from);
  }

  Time first_write(int buffer) const {
    return uses_[buffer].writes.empty() ? kNever : uses_[buffer].writes[0];
  }

  void check_spares() {
    EarliestWrites writes;
    std::vector<int> outputs;
    for (int i = 0; i < uses_.size(); ++i) {
      if (entry_.buffers[i].role != Role::Output) continue;
      if (entry_.buffers[i].first_write > first_write(i)) fault(i, "is written earlier than the plan says");
      writes.add(entry_.buffers[i], first_write(i));
      outputs.push_back(i);
    }
    std::set<int> spared;
    for (const Spare& spare : entry_.spares) {
      check_spare(spare, outputs);
      spared.insert(spare.input);
    }
    for (int i = 0; i < uses_.size(); ++i) {
      if (entry_.buffers[i].role != Role::Input || spared.contains(i)) continue;
      if (const Time written = writes.of(entry_.buffers[i]); written < uses_[i].free_from)
        fault(i, fmt::format("may be an output that step {} writes while it is still to be read", written));
    }
    if (entry_.input_table) need(*entry_.input_table, 0, now_);
    if (entry_.output_table) need(*entry_.output_table, 0, 0);
  }

  void check_spare(const Spare& spare, const std::vector<int>& outputs) {
    const Buffer& input = entry_.buffers[spare.input];
    const Use& use = uses_[spare.input];
    need(spare.copy, 0, use.needed.last);
    uses_[spare.copy].functions.insert(use.functions.begin(), use.functions.end());
    if (entry_.buffers[spare.copy].bytes != input.bytes) fault(spare.input, "does not fit its copy");
    const auto is_missed = [&](int output) {
      return first_write(output) < use.free_from && may_be_one(input, entry_.buffers[output]) &&
             !contains(spare.outputs, output);
    };
    if ((spare.when == Spare::When::Compared && std::ranges::any_of(outputs, is_missed)) ||
        (spare.when == Spare::When::LookedUp && input.free_from < use.free_from))
      fault(spare.input, "is not copied for every output that could spoil it");
  }

  // Memory.

  void check_residence(int number) const {
    const Buffer& buffer = entry_.buffers[number];
    const Use& use = uses_[number];
    if (buffer.role != Role::Temporary || use.needed.is_empty()) return;
    if (buffer.residence == Residence::Registers) {
      if (use.functions != std::set{buffer.owner}) fault(number, "is in the registers of another function");
    } else if (!contains(kLaidOut, buffer.residence)) {
      fault(number, "lies nowhere");
    } else if (buffer.lifetime.first > use.needed.first || buffer.lifetime.last < use.needed.last) {
      fault(number, fmt::format("is needed from {} to {}, which is beyond its lifetime", use.needed.first,
                                use.needed.last));
    }
  }

  /// The bytes of the fixed buffers, counted on through one number for each slot.
  std::pair<int64_t, int64_t> span_of(int number) const {
    const Buffer& buffer = entry_.buffers[number];
    if (buffer.slot < 0) return {buffer.offset.constant(), (buffer.offset + max(buffer.bytes, 1)).constant()};
    if (provably_at_most(entry_.slots.at(buffer.slot) + 1, buffer.bytes))
      fault(number, "does not fit its slot");
    return {INT64_MAX - 1 - buffer.slot, INT64_MAX - buffer.slot};
  }

  void check_overlaps(Residence memory) const {
    std::vector<std::pair<Time, int>> births;
    for (int i = 0; i < uses_.size(); ++i) {
      if (entry_.buffers[i].residence == memory) births.emplace_back(entry_.buffers[i].lifetime.first, i);
    }
    std::ranges::sort(births);
    std::map<int64_t, int> live;  // By where they begin.
    std::multimap<Time, int64_t> deaths;
    for (const auto& [time, buffer] : births) {
      for (; !deaths.empty() && deaths.begin()->first < time; deaths.erase(deaths.begin()))
        live.erase(deaths.begin()->second);
      const auto [begin, end] = span_of(buffer);
      if (const auto after = live.lower_bound(end); after != live.begin()) {
        const int other = std::prev(after)->second;
        if (span_of(other).second > begin)
          fault(buffer, fmt::format("overlaps buffer {} while both live", other));
      }
      live.emplace(begin, buffer);
      deaths.emplace(entry_.buffers[buffer].lifetime.last, begin);
    }
  }

  const Plan& plan_;
  const Entry& entry_;
  std::vector<Use> uses_;
  std::vector<const Step*> loops_;
  Time now_ = 0;
  Time function_ = 0;
};

}  // namespace

void verify(const Plan& plan) {
  for (const std::vector<Entry>& tiers : plan.entries) {
    for (const Entry& entry : tiers) Verifier(plan, entry).run();
  }
  if (plan.preparation) Verifier(plan, *plan.preparation).run();
}

}  // namespace ferrule::plan
