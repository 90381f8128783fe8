#include "schedule/fusion.hpp"

#include <map>

#include "schedule/scalars.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::schedule {
namespace {

using namespace ir;

constexpr int64_t kTinyElements = 16;
/// A reduction this short, as over x, y and z, is written out wherever it is used.
constexpr int64_t kShortReduction = 4;
/// The most terms that a tiny product or reduction is written out for.
constexpr int64_t kTinyWork = 128;
/// Bounds on one fused expression, which keep basic blocks and the emitter's recursion small.
constexpr double kLargestCost = 300;
constexpr size_t kMostUses = 16;
constexpr size_t kMostResults = 16;
constexpr size_t kSiblingDistance = 12;
constexpr double kUnbounded = 1e30;

double typical_count(const Shape& shape) {
  double count = 1;
  for (const Size& extent : shape) count *= typical(extent);
  return count;
}

bool is_reduction(const Node& node) { return node.as<Reduce>() || node.as<Dot>(); }

bool is_written_out(const Node& node) {
  const Size terms = element_count(reduced_extents(node));
  if (!terms.is_constant()) return false;
  const Shape& shape = node.types[0].shape;
  return terms.constant() <= (node.as<Dot>() ? 1 : kShortReduction) ||
         (is_tiny(shape) && terms.constant() * element_count(shape).constant() <= kTinyWork);
}

bool is_free_view(const Node& node) {
  return node.as<Broadcast>() || node.as<Reshape>() || node.as<Transpose>() || node.as<Slice>() ||
         node.as<Windows>();
}

bool is_source(const Node& node) { return node.operands.empty() && node.regions.empty(); }

bool is_control(const Node& node) { return node.as<While>() || node.as<Repeat>() || node.as<Branch>(); }

bool is_always_a_step(const Node& node) {
  return is_control(node) || node.as<Scatter>() || node.as<Fold>() || node.as<Cumulative>() ||
         node.as<Routine>();
}

/// True if row `i` of the node's result uses only row `i` of that operand.
bool keeps_rows(const Node& node, int position) {
  const Shape& from = node.operands[position].shape();
  if (node.types.empty() || from.empty() || node.types[0].shape.empty() || from[0] != node.types[0].shape[0])
    return false;
  return std::visit(Overloaded{
                        [](const Reshape&) { return true; },
                        [](const Bitcast&) { return true; },
                        [](const Broadcast& op) { return op.axes[0] == 0; },
                        [](const Transpose& op) { return op.permutation[0] == 0; },
                        [](const Slice& op) { return op.starts[0] == 0 && op.strides[0] == 1; },
                        [](const Pad& op) { return op.low[0] == 0 && op.interior[0] == 0; },
                        [](const Concat& op) { return op.axis != 0; },
                        [](const Windows& op) { return !contains(op.axes, 0); },
                        [&](const Gather& op) {
                          return position > 0 ||
                                 (node.types[0].rank() == from.size() && !contains(op.axes, 0));
                        },
                        [](const Reduce& op) { return !contains(op.axes, 0); },
                        [&](const Dot& op) {
                          if (!op.left_batch.empty())
                            return (position == 0 ? op.left_batch : op.right_batch)[0] == 0;
                          return position == 0 && !contains(op.left_contracted, 0);
                        },
                        [&](const auto&) { return is_elementwise(node); },
                    },
                    node.op);
}

/// Gathers the stored values under some expressions.
class ReadFinder {
 public:
  explicit ReadFinder(const Fusion& fusion) : fusion_(fusion) {}

  void add(Value value, bool pointwise, bool row_local) {
    seen_.clear();
    visit(value, pointwise, row_local);
  }

  void add_operands(const Node& node) {
    seen_.clear();
    visit_operands(node, true, true);
  }

  std::vector<Read> take() { return std::move(reads_); }

 private:
  void visit(Value value, bool pointwise, bool row_local) {
    const auto [entry, is_new] = seen_.try_emplace(value, 0);
    const int flag = 1 << ((pointwise ? 1 : 0) + (row_local ? 2 : 0));
    if ((entry->second & flag) != 0) return;
    entry->second |= flag;
    if (!fusion_.is_stored(value)) {
      visit_operands(*value.node, pointwise, row_local);
      return;
    }
    const auto [position, is_first] = positions_.try_emplace(value, reads_.size());
    if (is_first) reads_.push_back({value, true, true, 0});
    Read& read = reads_[position->second];
    read.pointwise &= pointwise;
    read.row_local &= row_local;
    read.routes += is_new ? 1 : 0;
  }

  void visit_operands(const Node& node, bool pointwise, bool row_local) {
    for (int i = 0; i < node.operands.size(); ++i) {
      visit(node.operands[i], pointwise && is_elementwise(node), row_local && keeps_rows(node, i));
    }
  }

  const Fusion& fusion_;
  std::unordered_map<Value, int> seen_;
  std::unordered_map<Value, size_t> positions_;
  std::vector<Read> reads_;
};

}  // namespace

/// Walks a region backwards, and weighs recomputing each value against storing it.
class Fusion::Decisions {
 public:
  Decisions(Fusion& fusion, const Region& region) : fusion_(fusion), region_(region) {}

  std::vector<Step> run() {
    for (const Node* node : region_.nodes) costs_[node] = tree_cost(*node);
    for (const Value result : region_.results) wanted_.insert(without_reshapes(result));
    for (auto node = region_.nodes.rbegin(); node != region_.nodes.rend(); ++node) decide(**node);
    std::ranges::reverse(steps_);
    return std::move(steps_);
  }

 private:
  /// One way in which a step evaluates a value.
  struct Use {
    size_t step;
    size_t path;  ///< Names the views on the way, and so the index; 0 if there are none.
    double evaluations;
  };

  static double own_cost(const Node& node) {
    if (const auto* op = node.as<Unary>()) return cost_of(op->op);
    if (const auto* op = node.as<Binary>()) return cost_of(op->op);
    if (node.as<Gather>()) return node.types[0].rank() == node.operands[0].rank() ? 0.25 : 8;
    if (node.as<Concat>()) return static_cast<double>(node.operands.size());
    return is_free_view(node) || is_source(node) ? 0 : 1;
  }

  /// Of an element, with the operands that nothing else uses; the others decide for themselves.
  double tree_cost(const Node& node) {
    if (is_always_a_step(node) || (is_reduction(node) && !is_written_out(node))) return 0;
    double cost = own_cost(node);
    for (const Value operand : node.operands) {
      const auto known = costs_.find(operand.node);
      if (known == costs_.end()) continue;
      depths_[&node] = std::max(depths_[&node], depths_[operand.node] + 1);
      if (fusion_.has_one_use(operand) && !wanted_.contains(operand)) cost += known->second;
    }
    if (is_reduction(node)) cost *= typical_count(reduced_extents(node));
    if (cost > kLargestCost || depths_[&node] > kLargestCost) {
      wanted_.insert(node.result());
      depths_[&node] = 0;
    }
    return cost;
  }

  bool is_cheaper_to_recompute(Value value, const std::vector<Use>& uses) const {
    const Node& node = *value.node;
    if (uses.size() > kMostUses) return false;
    if (node.as<Concat>() && node.operands.size() > kShortReduction && !is_tiny(value.shape())) return false;
    const double count = typical_count(value.shape());
    double evaluations = 0;
    for (const Use& use : uses) evaluations += std::max(use.evaluations, count / 2);
    // In instructions for each element: nothing in registers, little in cache, more beyond it.
    double storing =
        count * byte_width(value.element()) * 4 > static_cast<double>(fusion_.target_.l2_bytes) ? 12 : 3;
    if (is_tiny(value.shape())) storing = 0;
    return (evaluations - count) * costs_.at(&node) <= count * storing;
  }

  bool can_anchor(const std::vector<Use>& uses) const {
    return uses.size() == 1 && uses[0].path == 0 && !steps_[uses[0].step].node &&
           !steps_[uses[0].step].anchor;
  }

  void decide(const Node& node) {
    if (node.types.empty() && !is_control(node)) return;
    if (is_always_a_step(node)) {
      add_step(node, true);
      return;
    }
    const Value value = node.result();
    const std::vector<Use> uses = std::move(uses_[value]);
    const bool has_loops = is_reduction(node) && !is_written_out(node);
    if (wanted_.contains(value) && !node.as<Constant>()) {
      add_step(node, node.as<Concat>() != nullptr);
    } else if (uses.empty() || is_source(node)) {
      return;
    } else if (has_loops ? can_anchor(uses) : is_free_view(node) || is_cheaper_to_recompute(value, uses)) {
      pass_on(node, uses);
    } else {
      add_step(node, node.as<Concat>() != nullptr);
    }
  }

  void add_step(const Node& node, bool has_own_kernel) {
    for (const Value result : node.results()) fusion_.stored_.insert(result);
    const size_t step = steps_.size();
    steps_.push_back({has_own_kernel ? &node : nullptr, nullptr, node.results()});
    if (!has_own_kernel) {
      pass_on(node, {{step, 0, typical_count(node.types[0].shape)}});
      return;
    }
    for (int i = 0; i < node.operands.size(); ++i) {
      if (node.as<Routine>()) wanted_.insert(without_reshapes(node.operands[i]));
      add_use(node.operands[i], {step, size_t{1} + i, typical_count(node.operands[i].shape())});
    }
    for (const Value captured : captured_values(node)) add_use(captured, {step, SIZE_MAX, kUnbounded});
  }

  void pass_on(const Node& node, const std::vector<Use>& uses) {
    if (is_reduction(node) && !is_written_out(node)) steps_[uses[0].step].anchor = &node;
    for (int i = 0; i < node.operands.size(); ++i) {
      for (Use use : uses) {
        if (!is_elementwise(node)) use.path = hash_combine(use.path, view_number(node, i));
        if (is_reduction(node)) use.evaluations *= typical_count(reduced_extents(node));
        // Scattered reads of a formula would be scattered reads of all its operands.
        if (node.as<Gather>() && i == 0 && node.types[0].rank() > node.operands[0].rank())
          use.evaluations = kUnbounded;
        add_use(node.operands[i], use);
      }
    }
  }

  /// Equal for views that map indices alike.
  size_t view_number(const Node& node, int position) {
    if (!is_free_view(node)) return hash_combine(node.id + 1, node.as<Reduce>() ? 0 : position);
    std::vector<const Node*>& alike =
        views_[hash_combine(node.op.index(), element_count(node.types[0].shape).hash())];
    for (const Node* other : subrange(alike, alike.size() - std::min(alike.size(), kMostUses))) {
      if (other->op == node.op) return other->id + 1;
    }
    return alike.emplace_back(&node)->id + 1;
  }

  void add_use(Value value, const Use& use) {
    std::vector<Use>& uses = uses_[value];
    const auto same = [&](const Use& other) { return other.step == use.step && other.path == use.path; };
    if (uses.size() <= kMostUses && std::ranges::none_of(uses, same)) uses.push_back(use);
  }

  Fusion& fusion_;
  const Region& region_;
  std::vector<Step> steps_;
  std::unordered_set<Value> wanted_;
  std::unordered_map<Value, std::vector<Use>> uses_;
  std::unordered_map<const Node*, double> costs_;
  std::unordered_map<const Node*, int> depths_;
  std::unordered_map<size_t, std::vector<const Node*>> views_;
};

const Read* Step::read_of(Value value) const {
  const auto found = std::ranges::find(reads, value, &Read::value);
  return found == reads.end() ? nullptr : &*found;
}

Fusion::Fusion(const Function& function, const Target& target) : target_(target) {
  count_uses(function.body());
}

void Fusion::count_uses(const Region& region) {
  for (const Node* node : region.nodes) {
    for (const Value operand : node->operands) ++use_counts_[operand];
    for (const Region* inner : node->regions) count_uses(*inner);
  }
  for (const Value result : region.results) ++use_counts_[result];
}

std::vector<Step> Fusion::plan(const Region& region) {
  stored_.insert(region.parameters.begin(), region.parameters.end());
  std::vector<Step> steps = Decisions(*this, region).run();
  for (Step& step : steps) find_reads(step);
  join_siblings(steps, region);
  return steps;
}

std::vector<Read> Fusion::reads_of(const Values& values) const {
  ReadFinder finder(*this);
  for (const Value value : values) finder.add(value, false, false);
  return finder.take();
}

void Fusion::find_reads(Step& step) const {
  if (step.node) {
    step.reads = reads_of(inputs_of(*step.node));
    return;
  }
  ReadFinder finder(*this);
  for (const Value result : step.results) finder.add_operands(*result.node);
  step.reads = finder.take();
  std::erase_if(step.reads, [&](const Read& read) { return contains(step.results, read.value); });
}

/// Moves a loop nest into an earlier one of the same shape with which it shares data, so that one pass does
/// both.
void Fusion::join_siblings(std::vector<Step>& steps, const Region& region) const {
  std::vector<Step> kept;
  const auto find_host = [&](const Step& step) -> Step* {
    if (step.node || step.anchor || is_tiny(step.results[0].shape())) return nullptr;
    for (size_t distance = 1; distance <= std::min(kept.size(), kSiblingDistance); ++distance) {
      Step& host = kept[kept.size() - distance];
      bool depends = false;
      bool pointwise = true;
      bool shares = false;
      for (const Read& read : step.reads) {
        const bool made_there = contains(host.results, read.value);
        depends |= made_there;
        pointwise &= !made_there || read.pointwise;
        shares |= !host.anchor && host.read_of(read.value) != nullptr;
      }
      const bool fits = !host.node && host.results.size() < kMostResults &&
                        host.results[0].shape() == step.results[0].shape();
      if (fits && pointwise && (depends || shares)) return &host;
      if (depends) break;
    }
    return nullptr;
  };
  for (Step& step : steps) {
    if (Step* host = find_host(step)) {
      host->results.push_back(step.results[0]);
      find_reads(*host);
    } else {
      kept.push_back(std::move(step));
    }
  }
  // What only its own step used need not be written after all.
  std::unordered_set<Value> needed;
  for (const Read& read : reads_of(region.results)) needed.insert(read.value);
  for (const Step& step : kept) {
    for (const Read& read : step.reads) needed.insert(read.value);
  }
  for (Step& step : kept) {
    if (step.node || step.results.size() == 1) continue;
    const Value last = step.results.back();
    std::erase_if(step.results, [&](Value result) { return result != last && !needed.contains(result); });
  }
  steps = std::move(kept);
}

Value without_reshapes(Value value) {
  while (value.as<Reshape>() || (value.as<Bitcast>() && is_complex(value.element())))
    value = value.operand(0);
  return value;
}

Shape reduced_extents(const Node& node) {
  const Shape& shape = node.operands[0].shape();
  if (const auto* op = node.as<Dot>()) return pick(shape, op->left_contracted);
  return pick(shape, node.as<Reduce>() ? node.as<Reduce>()->axes : node.as<Fold>()->axes);
}

bool is_tiny(const Shape& shape) {
  return is_static(shape) && element_count(shape).constant() <= kTinyElements;
}

double typical(const Size& size) {
  if (size.is_constant()) return static_cast<double>(size.constant());
  const Size value =
      size.substitute([](const Atom& variable) { return std::min<int64_t>(64, variable.bounds.high); });
  return static_cast<double>(std::max<int64_t>(value.constant(), 1));
}

}  // namespace ferrule::schedule
