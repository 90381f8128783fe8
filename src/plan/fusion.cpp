#include "plan/fusion.hpp"

#include "ir/residents.hpp"
#include "optimize/queries.hpp"
#include "optimize/widened_weights.hpp"
#include "plan/indices.hpp"
#include "plan/tuning.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {
namespace {

using namespace ir;
using namespace tuning;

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
  return terms.constant() <= (node.as<Dot>() ? 1 : kShortAxis) ||
         (is_tiny(shape) && terms.constant() * element_count(shape).constant() <= kMostWrittenTerms);
}

bool is_source(const Node& node) { return node.operands.empty() && node.regions.empty(); }

bool is_control(const Node& node) { return node.as<While>() || node.as<Repeat>() || node.as<Branch>(); }

bool is_always_a_group(const Node& node) {
  return is_control(node) || node.as<Scatter>() || node.as<Fold>() || node.as<Cumulative>() ||
         node.as<Routine>();
}

bool is_quantization(Value x) {
  return x.as<Convert>() && is_integer(x.element()) && byte_width(x.element()) == 1 &&
         is_float(x.operand(0).element());
}

/// True for quantised steps, for sums of their products, and for either less a zero point, in any type.
bool counts_steps(Value x, int depth = 8) {
  if (is_integer(x.element()) && (byte_width(x.element()) <= 2 || x.as<Dot>() || x.as<Reduce>())) return true;
  if (depth == 0) return false;
  const auto counts = [&](Value operand) { return counts_steps(operand, depth - 1); };
  if (optimize::is_binary(x, BinaryOp::Multiply)) return std::ranges::all_of(x.node->operands, counts);
  const bool shifts = optimize::is_binary(x, BinaryOp::Add) || optimize::is_binary(x, BinaryOp::Subtract);
  return (shifts || x.as<Convert>() || x.as<Reduce>() || is_plain_view(*x.node)) && counts(x.operand(0));
}

/// It is rounded by itself on every machine, so that what is quantised next falls on the same step.
bool is_dequantization(Value product) {
  // A product of two such numbers is exact.
  return counts_steps(product.operand(0)) != counts_steps(product.operand(1));
}

/// True for a transpose that brings another axis last, and for a reshape that repeats each element a few
/// times along its last.
bool scatters_last_axis(const Node& node, double shortest = kFewestLanes) {
  if (!node.as<Transpose>() && !node.as<Reshape>()) return false;
  const Value x = node.operands[0];
  const Shape& shape = node.types[0].shape;
  if (long_axes(shape).empty() || long_axes(x.shape()).empty()) return false;
  const int last = long_axes(shape).back();
  const int own = long_axes(x.shape()).back();
  if (const auto* op = node.as<Transpose>())
    return op->permutation[last] != own && !is_tiny(shape) && typical(shape[last]) >= shortest;
  return x.as<Broadcast>() && !contains(x.as<Broadcast>()->axes, own) &&
         typical(x.extent(own)) < kTinyElements && typical(shape[last]) >= kTinyElements;
}

/// True if a product or a reduction can write its result through these views at full speed.
bool suits_anchor(const Node& anchor, const Nodes& views) {
  const Shape& shape = anchor.types[0].shape;
  const auto is_transpose = [](const Node* view) { return view->as<Transpose>() != nullptr; };
  if (std::ranges::none_of(views, is_transpose)) return true;
  // Vectors run along the last axis, which must stay whole and last.
  const Axes axes = long_axes(shape);
  return !axes.empty() && std::ranges::all_of(views, [&](const Node* view) {
    const Axes from = long_axes(view->operands[0].shape());
    const Axes to = long_axes(view->types[0].shape);
    if (is_transpose(view)) return view->as<Transpose>()->permutation[to.back()] == from.back();
    return floor_mod(view->types[0].shape[to.back()], shape[axes.back()]) == 0;
  });
}

}  // namespace

/// Walks a region backwards, and weighs recomputing each value against storing it.
class Fusion::Decisions {
 public:
  Decisions(Fusion& fusion, const Region& region) : fusion_(fusion), region_(region) {}

  std::vector<Group> run() {
    for (const Node* node : region_.nodes) costs_[node] = tree_cost(*node);
    for (const Value result : region_.results) wanted_.insert(without_reshapes(result));
    for (auto node = region_.nodes.rbegin(); node != region_.nodes.rend(); ++node) decide(**node);
    std::ranges::reverse(groups_);
    return std::move(groups_);
  }

 private:
  /// One way in which a group evaluates a value.
  struct Use {
    size_t group;
    size_t path;  ///< Names the views on the way, and so the index; 0 if there are none.
    double evaluations;
    /// Those views, if each takes every element once; the innermost is first.
    std::optional<Nodes> views;
  };

  /// Of an element, with the operands that nothing else uses; the others decide for themselves.
  Cost tree_cost(const Node& node) {
    if (is_reduction(node) && !is_written_out(node)) epilogues_.insert(&node);
    if (is_always_a_group(node) || epilogues_.contains(&node)) return 0;
    Cost cost = target::cost_of(node);
    for (const Value operand : node.operands) {
      const auto known = costs_.find(operand.node);
      if (known == costs_.end()) continue;
      depths_[&node] = std::max(depths_[&node], depths_[operand.node] + 1);
      if (!fusion_.has_one_use(operand) || wanted_.contains(operand)) continue;
      cost += known->second;
      if (epilogues_.contains(operand.node) && (is_elementwise(node) || node.as<Reshape>()))
        epilogues_.insert(&node);
    }
    if (is_reduction(node)) cost *= typical_count(reduced_extents(node));
    if (cost > kLargestExpression || depths_[&node] > kLargestExpression) {
      wanted_.insert(node.result());
      depths_[&node] = 0;
    }
    return cost;
  }

  bool is_cheaper_to_recompute(Value value, const std::vector<Use>& uses) const {
    const Node& node = *value.node;
    if (uses.size() > kMostUses) return false;
    if (node.as<Concat>() && node.operands.size() > kShortAxis && !is_tiny(value.shape())) return false;
    const double count = typical_count(value.shape());
    double evaluations = 0;
    for (const Use& use : uses) evaluations += std::max(use.evaluations, count * kLeastUse);
    const bool is_free = is_tiny(value.shape()) || epilogues_.contains(&node);
    const Cost storing = is_free ? 0 : cost_of_storing(fusion_.target_, count * byte_width(value.element()));
    return (evaluations - count) * costs_.at(&node) <= count * storing;
  }

  /// An expression that shares its operands can grow wide, though each tree in it is small.
  bool has_room(const std::vector<Use>& uses) const {
    const auto most = static_cast<Cost>(fusion_.target_.largest_function);
    return std::ranges::all_of(uses, [&](const Use& use) {
      const Node* own = groups_[use.group].node;
      return (own && own->as<Concat>()) || codes_[use.group] <= most;  // Each piece is a step of its own.
    });
  }

  bool can_anchor(const Node& node, const std::vector<Use>& uses) const {
    return uses.size() == 1 && uses[0].views && groups_[uses[0].group].anchors.empty() &&
           suits_anchor(node, *uses[0].views);
  }

  /// Were it read only during or after the update, the whole array would have to be copied first.
  bool is_part_of_updated(const Node& node) const {
    if (!node.as<Gather>() && !node.as<Slice>()) return false;
    const Value whole = without_reshapes(node.operands[0]);
    return updated_.contains(whole) && !is_tiny(whole.shape()) &&
           typical_count(node.types[0].shape) <= kLargestEarlyRead * typical_count(whole.shape());
  }

  /// A scatter of single elements is a scalar loop, while a pass of their own makes them in vectors.
  void note_scatter(const Node& node) {
    updated_.insert(without_reshapes(node.operands[0]));
    const Shape& updates = node.operands[1].shape();
    const size_t batch_rank = updates.size() - node.operands[0].rank();
    if (is_tiny(subrange(updates, 0, batch_rank)) ||
        typical_count(subrange(updates, batch_rank)) >= kFewestLanes)
      return;
    for (const Value operand : subrange(node.operands, 1)) {
      const auto cost = costs_.find(operand.node);
      if (cost != costs_.end() && cost->second > kLongestScattered) wanted_.insert(without_reshapes(operand));
    }
  }

  /// Where a reduction's windows slide beside the last axis, vectors run along that, and padding is only a
  /// mask on whole ones, if their lanes are wide enough to have one.
  void note_windows(const Node& node, const std::vector<Use>& uses) {
    const Axes axes = long_axes(node.operands[0].shape());
    const Value image = without_reshapes(node.operands[0]);
    const auto* op = image.as<Pad>();
    if (op == nullptr || byte_width(image.element()) < 4 || !fusion_.target_.has_masks || uses.size() != 1 ||
        groups_[uses[0].group].product() || axes.empty() || contains(node.as<Windows>()->axes, axes.back()))
      return;
    const int last = long_axes(image.shape()).back();
    if (op->low[last] == 0 && op->high[last] == 0 && op->interior == Dims(image.rank(), 0))
      masked_.insert(image);
  }

  /// Each register tile reads the rows of an integer product, several neighbouring terms at once.
  void note_product(const Node& node) {
    if (!fusion_.target_.short_dot || node.as<Dot>()->accumulator != ElementType::I32) return;
    Value rows = node.operands[0];
    while (rows.as<Windows>() || rows.as<Reshape>()) rows = rows.operand(0);
    for (Value x = rows; is_elementwise(*x.node) || is_plain_view(*x.node); x = x.operand(0)) {
      if (!scatters_last_axis(*x.node, 2)) continue;
      if (!optimize::sources_of(rows)) wanted_.insert(rows);
      return;
    }
  }

  /// Such a view is gathered anew each time that it is read. Products copy what they need for themselves.
  bool is_gathered_often(const Node& node, const std::vector<Use>& uses) const {
    if (!scatters_last_axis(node)) return false;
    double evaluations = 0;
    for (const Use& use : uses) {
      const Group& group = groups_[use.group];
      if (!group.product() && !group.node) evaluations += use.evaluations;
    }
    return evaluations >= kReadsWorthCopying * typical_count(node.types[0].shape);
  }

  /// As the weights of a depthwise convolution are. Products copy what they need for themselves.
  bool is_widened_often(Value weights, const std::vector<Use>& uses) const {
    const double count = typical_count(weights.shape());
    const auto is_often = [&](const Use& use) {
      return !groups_[use.group].product() && use.evaluations >= kReadsWorthWidening * count &&
             use.evaluations < kUnbounded;
    };
    return fusion_.target_.has_vectors() && !fusion_.target_.gpu && is_float(weights.element()) &&
           count <= kMostStoredWidened && std::ranges::all_of(uses, is_often);
  }

  /// Quantised results are stored as bytes, unless the same kernel can go on to other bytes.
  bool is_worth_keeping_narrow(const Node& node, const std::vector<Use>& uses) const {
    if (!is_quantization(node.result()) || !epilogues_.contains(&node)) return false;
    const Group& group = groups_[uses[0].group];
    return uses.size() > 1 || !uses[0].views || !group.anchors.empty() ||
           byte_width(group.results[0].element()) > 1;
  }

  void decide(const Node& node) {
    if (node.as<Scatter>()) note_scatter(node);
    if (node.as<Dot>() && !is_written_out(node)) note_product(node);
    if (node.types.empty() && !is_control(node)) return;
    if (is_always_a_group(node)) {
      add_group(node, true);
      return;
    }
    const Value value = node.result();
    const std::vector<Use> uses = std::move(uses_[value]);
    if (node.as<Windows>()) note_windows(node, uses);
    const bool has_loops = is_reduction(node) && !is_written_out(node);
    if (wanted_.contains(value) && !is_known_beforehand(value)) {
      add_group(node, node.as<Concat>() != nullptr);
    } else if (uses.empty() || is_source(node)) {
      return;
    } else if (in_registers_.contains(value) || optimize::is_widened_weight(value)) {
      in_registers_.insert(node.operands.begin(), node.operands.end());
      if (!in_registers_.contains(value) && is_widened_often(value, uses)) {
        add_group(node, false);
      } else {
        pass_on(node, uses);
      }
    } else if (is_part_of_updated(node) || is_gathered_often(node, uses) ||
               is_worth_keeping_narrow(node, uses)) {
      add_group(node, false);
    } else if (has_loops ? can_anchor(node, uses)
                         : is_plain_view(node) || (uses.size() == 1 && masked_.contains(value)) ||
                               (has_room(uses) && is_cheaper_to_recompute(value, uses))) {
      pass_on(node, uses);
    } else {
      add_group(node, node.as<Concat>() != nullptr);
    }
  }

  void add_group(const Node& node, bool has_own_kernel) {
    for (const Value result : node.results()) fusion_.stored_.insert(result);
    const size_t group = groups_.size();
    groups_.push_back({{.node = has_own_kernel ? &node : nullptr, .results = node.results()}});
    codes_.push_back(0);
    if (!has_own_kernel) {
      pass_on(node, {{group, 0, typical_count(node.types[0].shape), Nodes{}}});
      return;
    }
    for (int i = 0; i < node.operands.size(); ++i) {
      if (node.as<Routine>()) wanted_.insert(without_reshapes(node.operands[i]));
      add_use(node.operands[i], {group, size_t{1} + i, typical_count(node.operands[i].shape())});
    }
    for (const Value captured : captured_values(node)) add_use(captured, {group, SIZE_MAX, kUnbounded});
  }

  void pass_on(const Node& node, const std::vector<Use>& uses) {
    if (is_reduction(node) && !is_written_out(node)) {
      groups_[uses[0].group].anchors = {&node};
      groups_[uses[0].group].views = *uses[0].views;
    }
    const double copies = is_tiny(node.types[0].shape) ? typical_count(node.types[0].shape) : 1;
    for (const Use& use : uses) codes_[use.group] += copies * target::cost_of(node);
    for (int i = 0; i < node.operands.size(); ++i) {
      for (Use use : uses) {
        if (!is_elementwise(node)) use.path = hash_combine(use.path, view_number(node, i));
        if (use.views && (node.as<Reshape>() || node.as<Transpose>())) {
          use.views->insert(use.views->begin(), &node);
        } else if (!is_elementwise(node)) {
          use.views.reset();
        }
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
    if (!is_plain_view(node)) return hash_combine(node.id + 1, node.as<Reduce>() ? 0 : position);
    std::vector<const Node*>& alike =
        views_[hash_combine(node.op.index(), element_count(node.types[0].shape).hash())];
    for (const Node* other : subrange(alike, alike.size() - std::min(alike.size(), kMostUses))) {
      if (other->op == node.op) return other->id + 1;
    }
    return alike.emplace_back(&node)->id + 1;
  }

  void add_use(Value value, const Use& use) {
    std::vector<Use>& uses = uses_[value];
    const auto same = [&](const Use& other) { return other.group == use.group && other.path == use.path; };
    if (uses.size() <= kMostUses && std::ranges::none_of(uses, same)) uses.push_back(use);
  }

  Fusion& fusion_;
  const Region& region_;
  std::vector<Group> groups_;
  std::vector<Cost> codes_;  ///< Of each group, so far.
  std::unordered_set<Value> wanted_;
  std::unordered_set<Value> updated_;       ///< By a Scatter further on.
  std::unordered_set<Value> in_registers_;  ///< The parts of a widened weight.
  std::unordered_set<Value> masked_;        ///< Pads that cost nothing where they are used.
  /// Products and reductions, and what is computed only from one. Storing such a value spares storing the
  /// sum.
  std::unordered_set<const Node*> epilogues_;
  std::unordered_map<Value, std::vector<Use>> uses_;
  std::unordered_map<const Node*, Cost> costs_;
  std::unordered_map<const Node*, int> depths_;
  std::unordered_map<size_t, std::vector<const Node*>> views_;
};

Fusion::Fusion(const Function& function, const target::Target& target) : target_(target) {
  optimize::count_uses(function.body(), use_counts_);
  for (const auto& [value, count] : use_counts_) {
    if (value.as<Constant>() || value.as<Weight>()) constant_bytes_ += byte_count(value.type()).constant();
  }
}

FusedProducts Fusion::fusable_products() const {
  FusedProducts products;
  for (const auto& [value, count] : use_counts_) {
    if (count == 1 && optimize::is_binary(value, BinaryOp::Multiply) && is_float(value.element()) &&
        !is_half(value.element()) && !is_dequantization(value))
      products.insert(value);
  }
  return products;
}

std::vector<Group> Fusion::group(const Region& region) {
  stored_.insert(region.parameters.begin(), region.parameters.end());
  std::vector<Group> groups = Decisions(*this, region).run();
  for (Group& group : groups) find_reads(group);
  join_siblings(groups, region);
  gather_chains(groups);
  return groups;
}

}  // namespace ferrule::plan
