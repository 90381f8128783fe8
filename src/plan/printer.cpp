#include <array>

#include "plan/kernel_text.hpp"
#include "plan/plan.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {
namespace {

using fmt::format;
using Role = Buffer::Role;
using Residence = Buffer::Residence;

std::string comment(const ir::Origin& origin) {
  std::string text = origin ? "  # " + *origin : "";
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  return text;
}

class Printer {
 public:
  Printer(const Entry& entry, std::string& text, bool prepares = false)
      : entry_(entry), text_(text), prepares_(prepares) {
    for (const Spare& spare : entry.spares) spares_[spare.input] = &spare;
  }

  void print(const std::string& title) {
    text_ += format("{}, with {} bytes of workspace\n  buffers\n", title, readable(entry_.workspace_bytes));
    for (int i = 0; i < entry_.buffers.size(); ++i) {
      const Buffer& buffer = entry_.buffers[i];
      if (buffer.residence == Residence::Nowhere) continue;
      text_ += format("    {}: {}, {}{}{}\n", name(i), to_string(buffer.type), where(buffer), spare_of(i),
                      comment(buffer.origin));
    }
    text_ += "  steps\n";
    print(entry_.body, 2);
  }

 private:
  /// A name from the model is quoted, so that it is told from the planner's whatever it holds.
  std::string name(int number) const {
    const Buffer& buffer = entry_.buffers[number];
    if (buffer.role == Role::Input || buffer.role == Role::Output) return format("{:?}", buffer.name);
    return format("{}{}", buffer.role == Role::Temporary ? 't' : 'c', number);
  }

  std::string names(const std::vector<int>& buffers) const {
    std::vector<std::string> all;
    std::unordered_set<int> seen;
    for (const int buffer : buffers) {
      if (seen.insert(buffer).second) all.push_back(name(buffer));
    }
    return fmt::to_string(fmt::join(all, ", "));
  }

  /// Of those that hold a value, or else of the scratch.
  std::string names(const Accesses& accesses, bool with_values = true) const {
    std::vector<int> buffers;
    for (const Access& access : accesses) {
      const bool is_scratch = !access.value && entry_.buffers[access.buffer()].role == Role::Temporary;
      if (is_scratch != with_values) buffers.push_back(access.buffer());
    }
    return names(buffers);
  }

  std::string where(const Buffer& buffer) const {
    const std::string_view role = buffer.role == Role::Input ? "input" : "output";
    const std::string_view packed = buffer.packing ? "packed " : "";
    const std::string live = format("live from {} to {}", buffer.lifetime.first, buffer.lifetime.last);
    switch (buffer.residence) {
      case Residence::Caller: return format("{} {}", role, buffer.position);
      case Residence::State:
        return format("{} in the {} at {}", role, prepares_ ? "stored weights" : "state",
                      readable(buffer.offset));
      case Residence::Weights: return format("{}in the weights at {}", packed, readable(buffer.offset));
      case Residence::Library: return format("{}in the library", packed);
      case Residence::Registers: return "in registers, " + live;
      case Residence::Workspace:
        return format("in the workspace {}, {}{}",
                      buffer.slot < 0 ? "at " + readable(buffer.offset) : format("in slot {}", buffer.slot),
                      buffer.worker_bytes ? "one for each thread, " : "", live);
      case Residence::Team:
        return format("in each team's fast memory at {}, {}", readable(buffer.offset), live);
      case Residence::TeamWorkspace:
        return format("in each team's workspace at {}, {}", readable(buffer.offset), live);
      case Residence::Nowhere: break;
    }
    return "unused";
  }

  std::string spare_of(int input) const {
    if (!spares_.contains(input)) return "";
    const Spare& spare = *spares_.at(input);
    const std::string copied = format(", copied to {}", name(spare.copy));
    if (spare.when == Spare::When::Always) return copied;
    if (spare.when == Spare::When::Compared)
      return format("{} if it is also {}", copied, names(spare.outputs));
    return format("{} if it is also an output written before {}", copied, entry_.buffers[input].free_from);
  }

  std::string assignment(const Step& step, const std::string& what) const {
    const bool in_place = std::ranges::any_of(step.writes, [&](const Access& write) {
      return contains(map_each(step.reads, std::mem_fn(&Access::buffer)), write.buffer());
    });
    const Size& offset = step.writes[0].place.offset;
    const std::string scratch = names(step.writes, false);
    return format("{} = {} ({}){}{}{}", names(step.writes), what, names(step.reads),
                  in_place ? ", in place" : "",
                  offset.is_constant() && offset != 0 ? format(", from element {}", offset.constant()) : "",
                  scratch.empty() ? "" : ", with " + scratch);
  }

  std::string heading(const Step& step) const {
    const std::string state = step.writes.empty() ? "" : ", carrying " + names(step.writes);
    return std::visit(
        Overloaded{
            [&](const Scalars& action) {
              return assignment(step, "scalar " + operations_of(action.work, step.reads));
            },
            [&](const Call& action) { return assignment(step, format("kernel {}", action.kernel)); },
            [&](const Copy&) { return assignment(step, "copy"); },
            [&](const Check& action) {
              return format("check {}, else {:?}", readable(action.constraint.condition),
                            failure_message(action.constraint));
            },
            [&](const Stage& action) {
              const RowTile& tile = action.tile;
              return format("for each tile of {} rows of {}{}{}", tile.rows, to_string(tile.tiled),
                            tile.fixed.empty() ? "" : ", at each of " + to_string(tile.fixed),
                            action.workers > 1 ? format(", on {} threads", action.workers) : "");
            },
            [&](const Repeat& action) { return format("repeat {} times{}", readable(action.count), state); },
            [&](const While& action) {
              return format("while {}{}{}", names(step.blocks[0].results),
                            action.most_turns > 0 ? format(", at most {} times", action.most_turns) : "",
                            state);
            },
            [&](const Branch& action) {
              if (const auto* size = std::get_if<Size>(&action.choice))
                return format("{} = branch on {}", names(step.writes), readable(*size));
              return format("{} = branch on {} ({})", names(step.writes),
                            operations_of({.results = {std::get<ir::Value>(action.choice)}}, step.reads),
                            names(step.reads));
            },
            [&](const Part&) { return std::string("in a function of its own"); },
            [&](const Launch& action) {
              static constexpr std::array kTeams{"as one team", "as one team", "a block for each turn",
                                                 "a thread for each turn"};
              return format(
                  "launch {} x {} threads, {}{}", readable(action.blocks), action.block_threads,
                  kTeams.at(static_cast<size_t>(action.form)),
                  action.team_bytes > 0 ? format(", with {} bytes of fast memory", action.team_bytes) : "");
            },
        },
        step.action);
  }

  void print(const Block& block, size_t depth) {
    const std::string indent(2 * depth, ' ');
    for (const Step& step : block.steps) {
      text_ += format("{}{}: {}", indent, step.time, heading(step));
      if (step.node && !step.as<Stage>() && !step.as<Launch>()) text_ += comment(step.node->origin);
      text_ += '\n';
      for (size_t i = 0; i < step.blocks.size(); ++i) {
        if (step.as<Branch>()) text_ += format("{} case {}\n", indent, i);
        if (step.as<While>() && i > 0) text_ += indent + " do\n";
        print(step.blocks[i], depth + 1);
      }
    }
  }

  const Entry& entry_;
  std::string& text_;
  bool prepares_;
  std::unordered_map<int, const Spare*> spares_;
};

}  // namespace

std::string to_string(const Plan& plan) {
  std::string text;
  for (const std::vector<Entry>& tiers : plan.entries) {
    for (const Entry& entry : tiers)
      Printer(entry, text).print(format("function {} for {}", entry.signature.name, plan.tiers[entry.tier]));
  }
  if (plan.preparation) Printer(*plan.preparation, text, true).print("preparation of the weights");
  for (size_t i = 0; i < plan.kernels.size(); ++i)
    text += format("kernel {}{}: {}\n", i,
                   plan.tiers.size() > 1 ? " for " + plan.tiers[plan.kernels[i].tier] : "",
                   fmt::join(describe(plan.kernels[i]), "\n  "));
  return text;
}

}  // namespace ferrule::plan
