#include "plan/regions.hpp"

#include <set>
#include <utility>

#include "plan/device/choices.hpp"
#include "plan/loop_bounds.hpp"
#include "plan/stages.hpp"
#include "plan/tuning.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {
namespace {

using namespace ir;

constexpr int kForever = INT32_MAX;

bool works_in_place(const Node& node) {
  return node.as<Scatter>() || node.as<ir::While>() || node.as<ir::Repeat>();
}

/// For what control flow hands on without touching it.
Access held(Value value, int buffer, Access::Order order = Access::Order::Any) {
  value = without_reshapes(value);
  return {value, Place::dense(buffer, value.shape()), order, true};
}

/// True for the state in which a counted loop only stacks its results, so that it needs no first value.
bool overwrites_all(const Node& loop, int state, const Fusion& fusion) {
  if (!loop.as<ir::Repeat>()) return false;
  const Region& body = *loop.regions[0];
  const Value next = body.results[state];
  const auto* op = next.as<Scatter>();
  if (!op || op->combine || op->axes.size() != 1 || next.operand(0) != body.parameters[1 + state])
    return false;
  Shape slice = next.shape();
  if (std::exchange(slice[op->axes[0]], 1) != loop.as<ir::Repeat>()->count) return false;
  const Value start = next.operand(2);
  const bool is_narrowed = start.as<Convert>() && start.element() == ElementType::I32 &&
                           provably_at_most(loop.as<ir::Repeat>()->count, INT32_MAX);
  return (is_narrowed ? start.operand(0) : start) == body.parameters[0] && next.operand(1).shape() == slice &&
         fusion.has_one_use(next) && fusion.has_one_use(next.operand(0));
}

class RegionPlanner {
 public:
  RegionPlanner(Draft& draft, const Region& region, const std::vector<int>& destinations)
      : draft_(draft),
        places_(draft.leaves.places),
        region_(region),
        destinations_(destinations),
        groups_(draft.fusion.group(region)) {}

  Block run(const std::vector<int>& buffers) {
    find_last_uses();
    find_preferred_buffers();
    const std::unordered_set<int> state(destinations_.begin(), destinations_.end());
    const Values parameters = subrange(region_.parameters, region_.parameters.size() - buffers.size());
    for (int i = 0; i < parameters.size(); ++i) {
      settle(parameters[i], buffers[i]);
      if (!state.contains(buffers[i])) owned_.erase(parameters[i]);
      block_.parameters.push_back(held(parameters[i], buffers[i]));
    }
    for (const Node* node : region_.nodes) {
      if (const auto* constraint = node->as<Require>())
        add({.action = Check{*constraint}, .node = node, .code = tuning::kCallCode});
    }
    for (const Chain& chain : find_chains(groups_, draft_.target, !draft_.is_in_row)) {
      now_ = chain.first;
      if (chain.tile_rows > 0 && !only_feeds_update(chain)) {
        plan_tiles(chain);
        continue;
      }
      for (; now_ <= chain.last; ++now_)
        groups_[now_].node ? plan_node(*groups_[now_].node) : plan_nest(groups_[now_]);
    }
    now_ = static_cast<int>(groups_.size()) - 1;
    deliver_results();
    return std::move(block_);
  }

 private:
  // Buffers.

  void find_last_uses() {
    for (int i = 0; i < groups_.size(); ++i) {
      for (const Read& read : groups_[i].reads) last_uses_[read.value] = i;
    }
    for (const Read& read : draft_.fusion.reads_of(region_.results)) last_uses_[read.value] = kForever;
  }

  /// A result would best be made in its destination, and so would whatever is updated in place to give it.
  void find_preferred_buffers() {
    for (int i = 0; i < destinations_.size(); ++i)
      preferred_.try_emplace(without_reshapes(region_.results[i]), destinations_[i]);
    for (auto group = groups_.rbegin(); group != groups_.rend(); ++group) {
      if (!group->node || !works_in_place(*group->node)) continue;
      for (int i = 0; i < group->results.size(); ++i) {
        // Tiny loop state is better in registers.
        if (!group->node->as<Scatter>() && is_tiny(group->results[i].shape()))
          preferred_.erase(group->results[i]);
        if (const auto found = preferred_.find(group->results[i]); found != preferred_.end()) {
          preferred_.try_emplace(without_reshapes(group->node->operands[i]), int{found->second});
        }
      }
    }
  }

  int last_use(Value value) const { return last_uses_.contains(value) ? last_uses_.at(value) : -1; }
  int buffer_of(Value value) const { return places_.at(value).buffer; }

  void occupy(int buffer, Value value) {
    int& until = busy_until_.try_emplace(buffer, -1).first->second;
    until = std::max({until, last_use(value), now_});
  }

  void settle(Value value, int buffer) {
    places_[value] = Place::dense(buffer, value.shape());
    owned_.insert(value);
    occupy(buffer, value);
  }

  /// With `overwriting`, the present group is a loop nest that may replace what it reads element by element.
  int choose_buffer(Value value, bool overwriting = false) {
    int buffer = preferred_.contains(value) ? preferred_.at(value) : -1;
    if (const auto busy = busy_until_.find(buffer); busy != busy_until_.end() && busy->second >= now_) {
      const auto in_the_way = [&](const Read& read) {
        return !read.pointwise && places_.contains(read.value) && buffer_of(read.value) == buffer;
      };
      if (!overwriting || busy->second > now_ || claimed_.contains({buffer, now_}) ||
          std::ranges::any_of(groups_[now_].reads, in_the_way))
        buffer = -1;
    }
    if (buffer < 0) buffer = draft_.temporary(value.type());
    claimed_.insert({buffer, now_});
    occupy(buffer, value);
    return buffer;
  }

  /// A buffer for `result` that starts out holding `initial`: that value's own, if nothing else needs it.
  int buffer_holding(Value initial, Value result) {
    const Value source = without_reshapes(initial);
    if (owned_.contains(source) && last_use(source) == now_ && groups_[now_].read_of(source)->routes == 1) {
      occupy(buffer_of(source), result);
      return buffer_of(source);
    }
    const int buffer = choose_buffer(result);
    write(initial, buffer);
    return buffer;
  }

  /// Copies what was not made in its destination; through a spare buffer if it reads one that is overwritten.
  void deliver_results() {
    std::vector<int> pending;
    std::unordered_set<int> overwritten;
    for (int i = 0; i < destinations_.size(); ++i) {
      const Value source = block_.results.emplace_back(held(region_.results[i], destinations_[i])).value;
      if (places_.contains(source) && buffer_of(source) == destinations_[i]) continue;
      pending.push_back(i);
      overwritten.insert(destinations_[i]);
    }
    for (const int i : pending) {
      const Value source = block_.results[i].value;
      if (!places_.contains(source) || !overwritten.contains(buffer_of(source))) continue;
      const int spare = draft_.temporary(source.type());
      write(source, spare);
      places_[source].buffer = spare;
    }
    for (const int i : pending) write(region_.results[i], destinations_[i]);
  }

  // Steps.

  void add(Step step) { block_.steps.push_back(std::move(step)); }

  void write(Value value, int buffer) {
    value = without_reshapes(value);
    const Place place = Place::dense(buffer, value.shape());
    if (!is_complex(value.element())) return add(draft_.step_for({{.results = {value}}, {place}}));
    FERRULE_CHECK(places_.contains(value) || is_known_beforehand(value));
    const Access source{value, Place::dense(buffer_with(value), value.shape()), Access::Order::Pointwise};
    add({Copy{}, value.node, {source}, {{value, place}}, {}, tuning::kCallCode});
  }

  /// The buffer in which `value` already lies, or else a new one that it is written to.
  int buffer_with(Value value) {
    value = without_reshapes(value);
    if (places_.contains(value)) return buffer_of(value);
    if (is_known_beforehand(value)) return draft_.buffer_of_known(value);
    const int buffer = draft_.temporary(value.type());
    write(value, buffer);
    return buffer;
  }

  Place choose_place(Value value, bool overwriting = false) {
    owned_.insert(value);
    return Place::dense(choose_buffer(value, overwriting), value.shape());
  }

  /// True for a map, and a product that adds to its loop's state. A stage could not do that in place, and the
  /// copy would cost more than its tiles save.
  bool only_feeds_update(const Chain& chain) const {
    const Group& last = groups_[chain.last];
    if (draft_.target.gpu || chain.last != chain.first + 1 || !groups_[chain.first].anchors.empty() ||
        !last.product())
      return false;
    const auto state = preferred_.find(last.results[0]);
    return state != preferred_.end() && std::ranges::any_of(last.reads, [&](const Read& read) {
             return read.pointwise && places_.contains(read.value) && buffer_of(read.value) == state->second;
           });
  }

  void plan_tiles(const Chain& chain) {
    std::unordered_map<Value, Place> lasting;
    for (int i = chain.first; i <= chain.last; ++i) {
      for (const Value value : groups_[i].written()) {
        if (last_use(value) > chain.last) lasting.emplace(value, choose_place(value));
      }
    }
    add(plan_stage(draft_, chain, groups_, lasting));
  }

  void plan_nest(const Group& group) {
    const Values written = group.written();
    const std::vector<Place> outputs =
        map_each(written, [&](Value value) { return choose_place(value, group.terms.empty()); });
    add(draft_.step_for({group, outputs}));
    for (size_t i = 0; i < written.size(); ++i) places_[written[i]] = outputs[i];
  }

  void plan_node(const Node& node) {
    const Values results = node.results();
    Accesses updated;
    std::vector<int> buffers;
    std::vector<Place> outputs;
    for (const Value result : results) {
      const bool starts_full = works_in_place(node) && !overwrites_all(node, result.index, draft_.fusion);
      const int buffer =
          starts_full ? buffer_holding(node.operands[result.index], result) : choose_buffer(result);
      if (starts_full) updated.push_back(held(node.operands[result.index], buffer, Access::Order::Updated));
      buffers.push_back(buffer);
      outputs.push_back(Place::dense(buffer, result.shape()));
    }
    if (const auto* op = node.as<Concat>()) {
      plan_concat(node, op->axis, outputs[0]);
    } else {
      Step step = step_for(node, outputs, buffers);
      step.reads = joined(std::move(step.reads), updated);
      add(std::move(step));
    }
    for (const Value result : results) settle(result, buffers[result.index]);
  }

  void plan_concat(const Node& node, int axis, Place place) {
    for (const Value piece : node.operands) {
      Step step = draft_.step_for({{.results = {piece}}, {place}});
      step.writes[0].value = node.result();
      for (Access& read : step.reads) {
        if (read.order == Access::Order::Pointwise) read.order = Access::Order::Any;
      }
      add(std::move(step));
      place.offset += piece.extent(axis) * place.strides[axis];
    }
  }

  Step step_for(const Node& node, const std::vector<Place>& outputs, const std::vector<int>& buffers) {
    if (node.as<Fold>()) return draft_.step_for({{.anchors = {&node}, .results = node.results()}, outputs});
    if (!node.regions.empty()) return control_flow(node, buffers);
    Task task{{.node = &node, .results = node.results()}, outputs};
    if (node.as<Routine>())
      task.operands = map_each(node.operands, [&](Value operand) { return buffer_with(operand); });
    return draft_.step_for(task);
  }

  Step control_flow(const Node& node, const std::vector<int>& buffers) {
    Step step{.node = &node, .code = tuning::kCallCode};
    for (const Value result : node.results()) step.writes.push_back(held(result, buffers[result.index]));
    const auto add_block = [&](int region, const std::vector<int>& parameters,
                               const std::vector<int>& results) {
      step.blocks.push_back(plan_region(draft_, *node.regions[region], parameters, results));
    };
    if (const auto* op = node.as<ir::Repeat>()) {
      Repeat repeat{op->count, node.regions[0]->parameters[0], draft_.new_index(op->count)};
      draft_.leaves.sizes[repeat.parameter] = repeat.index;
      const auto outside = std::pair(draft_.team, draft_.is_in_row);
      if (op->maps_rows && draft_.target.gpu && !std::exchange(draft_.is_in_row, true))
        repeat.team = draft_.team = device::suits_one_thread(*node.regions[0]) ? 1 : draft_.team;
      step.action = repeat;
      add_block(0, buffers, buffers);
      std::tie(draft_.team, draft_.is_in_row) = outside;
    } else if (const auto* loop = node.as<ir::While>()) {
      const int64_t limit = loop->is_internal ? 0 : draft_.options.most_turns;
      step.action = While{limit > 0 && turns_depend_on_data(node) ? limit : 0};
      add_block(0, buffers, {draft_.temporary({ElementType::Bool})});
      add_block(1, buffers, buffers);
    } else {
      FERRULE_CHECK(node.as<ir::Branch>());
      step.action = Branch{node.operands[0]};
      step.reads = draft_.scalar_reads(node.operands, step.code);
      // A GPU's host, or all threads of a block, fetch the choice as one number.
      if (draft_.target.gpu && !step.reads.empty())
        step.reads = {held(node.operands[0], buffer_with(node.operands[0]))};
      for (Access& read : step.reads) read.order = Access::Order::Ahead;
      for (int i = 0; i < node.regions.size(); ++i) add_block(i, {}, buffers);
    }
    return step;
  }

  Draft& draft_;
  std::unordered_map<Value, Place>& places_;
  const Region& region_;
  const std::vector<int>& destinations_;
  const std::vector<Group> groups_;
  Block block_;

  int now_ = -1;  ///< The group being planned; of a chain, its first.
  std::unordered_map<Value, int> last_uses_;
  std::unordered_map<Value, int> preferred_;
  std::unordered_set<Value> owned_;  ///< Values whose buffers this region may overwrite once they are dead.
  std::map<int, int> busy_until_;    ///< For a buffer, the last group that needs what it holds.
  std::set<std::pair<int, int>> claimed_;
};

}  // namespace

Block plan_region(Draft& draft, const Region& region, const std::vector<int>& parameters,
                  const std::vector<int>& destinations) {
  return RegionPlanner(draft, region, destinations).run(parameters);
}

}  // namespace ferrule::plan
