#include "optimize/folder.hpp"

#include <utility>

#include "interpreter/interpreter.hpp"
#include "optimize/widened_weights.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// A constant of this many elements costs a few pages at most, however little it was made from.
constexpr int64_t kSmallConstant = 1024;
/// A broadcast or an iota of up to this many elements is written out, if that yields a small constant.
constexpr int64_t kLargestExpansion = int64_t{1} << 16;
/// No folded constant outgrows all that the folder was given by more than this factor,
constexpr int64_t kLargestGrowth = 4;
/// and this share of the free elements.
constexpr int64_t kFreeConstants = 16;

size_t hash_of(const Op& op, const Values& operands) {
  size_t hash = std::hash<std::string_view>()(name_of(op));
  for (const Value operand : operands) hash = hash_combine(hash, std::hash<Value>()(operand));
  if (const auto* constant = std::get_if<Constant>(&op)) return hash_combine(hash, constant->value.hash());
  if (const auto* weight = std::get_if<Weight>(&op)) return std::hash<std::string>()(weight->name);
  for_each_size(op, [&](const Size& size) { hash = hash_combine(hash, size.hash()); });
  return hash;
}

bool is_uniform(const Tensor& tensor) {
  const int width = byte_width(tensor.type());
  return std::memcmp(tensor.data(), tensor.data() + width, tensor.byte_count() - width) == 0;
}

/// The elements stored for a constant, an iota or a broadcast of one. A widened weight counts as stored.
std::optional<int64_t> stored_count(Value value) {
  if (const auto* constant = value.as<Constant>()) return constant->value.count();
  if (!is_static(value.shape())) return std::nullopt;
  if (value.as<Iota>()) return 0;
  if (value.as<Broadcast>()) return stored_count(value.operand(0));
  if (!is_widened_weight(value) || sources_of(value)->has_weight) return std::nullopt;
  return element_count(value.shape()).constant();
}

/// True if the node has no loop, no weight and no symbolic size inside.
bool runs_at_once(const Node& node) {
  const bool plain = !node.as<While>() && !node.as<Repeat>() && !node.as<Weight>() && !node.as<Require>() &&
                     has_fixed_sizes(node.op);
  return plain && std::ranges::all_of(node.regions, [](const Region* region) {
           return std::ranges::all_of(region->nodes, [](const Node* inner) { return runs_at_once(*inner); });
         });
}

int64_t count_of(const Type& type) { return element_count(type.shape).constant(); }

}  // namespace

bool is_modest_to_fold(int64_t stored, const std::vector<Type>& inputs, const std::vector<Type>& results) {
  const int64_t limit = std::max(kSmallConstant, 2 * stored);
  const auto is_too_large = [&](const Type& type) { return count_of(type) > limit; };
  const auto is_too_costly = [&](const Type& type) {
    return count_of(type) > std::max(kLargestExpansion, limit);
  };
  return std::ranges::none_of(results, is_too_large) && std::ranges::none_of(inputs, is_too_costly);
}

const Tensor* splat_of(Value value) {
  const auto* constant = (value.as<Broadcast>() ? value.operand(0) : value).as<Constant>();
  return constant != nullptr && constant->value.rank() == 0 ? &constant->value : nullptr;
}

template <class Predicate>
const Folder::Entry* Folder::find(size_t hash, const Predicate& is_same) const {
  const auto latest = latest_.find(hash);
  for (int i = latest == latest_.end() ? kNoEntry : latest->second; i != kNoEntry; i = entries_[i].earlier) {
    if (is_same(*entries_[i].node)) return &entries_[i];
  }
  return nullptr;
}

void Folder::remember(size_t hash, const Node& node, Value result) {
  int& latest = latest_.try_emplace(hash, kNoEntry).first->second;
  entries_.push_back({&node, result, hash, std::exchange(latest, static_cast<int>(entries_.size()))});
}

Values Folder::in_scope(const std::function<Values()>& build) {
  const size_t mark = entries_.size();
  Values results = build();
  for (; entries_.size() > mark; entries_.pop_back()) latest_[entries_.back().hash] = entries_.back().earlier;
  return results;
}

Value Folder::make(Op op, const Values& operands) {
  const size_t hash = hash_of(op, operands);
  const auto is_same = [&](const Node& made) { return made.operands == operands && made.op == op; };
  if (const Entry* entry = find(hash, is_same)) return entry->result;
  const Node& node = graph_.add(std::move(op), operands);
  if (const auto* constant = node.as<Constant>()) given_elements_ += constant->value.count();
  Value result;
  try {
    result = simplest(node);
    if (result && result.shape() != node.types[0].shape) result = reshape(result, node.types[0].shape);
  } catch (const Error&) {
    result = {};  // Composing views showed that a constraint never holds; the call will say which.
  }
  if (!result) result = node.result();
  FERRULE_CHECK(result.type() == node.types[0]);
  remember(hash, node, result);
  return result;
}

void Folder::require(const Require& constraint) {
  if (provably_at_most(1, constraint.condition)) return;
  const size_t hash = constraint.condition.hash();
  const auto is_same = [&](const Node& made) {
    const auto* earlier = made.as<Require>();
    return earlier != nullptr && earlier->condition == constraint.condition;
  };
  if (find(hash, is_same) == nullptr) remember(hash, graph_.add(constraint), {});
}

Value Folder::simplest(const Node& node) {
  const Type& type = node.types[0];
  // A complex output ends as this view of its parts, and a plan knows no other complex value.
  if (node.as<Bitcast>() && is_complex(type.element) && !is_elementwise(node)) return {};
  if (contains(type.shape, 0)) {
    return splat_of(node.result()) && splat_of(node.result())->double_at(0) == 0 ? Value{} : full(type, 0);
  }
  if (const auto* constant = node.as<Constant>()) {
    const Tensor& value = constant->value;
    if (value.rank() == 0 || !is_uniform(value)) return {};
    return broadcast(make(Constant{Tensor::from_bytes(value.type(), {}, value.data())}), type.shape);
  }
  for (const auto rules : {simplify_elementwise, simplify_indexing, simplify_structure}) {
    if (const Value better = rules(*this, node)) return better;
  }
  if (node.as<Broadcast>() || node.as<Iota>() || is_widened_weight(node.result())) return {};
  const Values constants = fold_constants(node);
  const Value known = constants.empty() ? fold_sizes(node) : constants[0];
  return known || !further_rules_ ? known : further_rules_(*this, node);
}

Values Folder::fold_constants(const Node& node) {
  const auto is_stored = [](Value operand) { return stored_count(operand).has_value(); };
  if (!std::ranges::all_of(node.operands, is_stored) || !runs_at_once(node)) return {};
  const Values inputs = inputs_of(node);
  int64_t stored = 0;
  for (const Value input : inputs) {
    const std::optional<int64_t> count = stored_count(input);
    if (!count) return {};
    stored += *count;
  }
  if (!is_modest_to_fold(stored, types_of(inputs), node.types)) return {};
  // Each step of a long chain may be modest, and still double a constant or copy a large one.
  int64_t count = 0;
  for (const Type& type : node.types) count += count_of(type) > kSmallConstant ? count_of(type) : 0;
  const int64_t given = given_elements_;
  if (count > limits::kFreeElements / kFreeConstants + kLargestGrowth * given ||
      folded_elements_ + count > limits::kFreeElements + limits::kElementsPerStored * given)
    return {};
  folded_elements_ += count;
  const std::vector<Tensor> tensors = interpreter::evaluate(node, map_each(inputs, evaluated));
  // A weight in another form still goes by its own name.
  Graph& graph = *node.graph;
  const Origin origin = graph.origin();
  if (inputs.size() == 1 && inputs[0].node->origin) graph.set_origin(inputs[0].node->origin);
  Values results = map_each(tensors, [&](const Tensor& tensor) { return make(Constant{tensor}); });
  graph.set_origin(origin);
  given_elements_ = given;
  return results;
}

Value Folder::fold_sizes(const Node& node) {
  const Type& type = node.types[0];
  const std::optional<std::vector<Size>> elements = sizes(node.result());
  if (!elements) return fold_index(node);
  if (is_static(*elements)) {
    return make(Constant{Tensor::from_integers(type.element, to_dims(type.shape), to_dims(*elements))});
  }
  const bool is_plain = node.as<SizeValue>() || (node.as<Convert>() && node.operands[0].as<SizeValue>());
  if (type.rank() > 0 || is_plain) return {};
  return make(Convert{type.element}, {make(SizeValue{elements->front()})});
}

/// Frameworks wrap and clamp a loop's index before they use it, which usually changes nothing.
Value Folder::fold_index(const Node& node) {
  const Type& type = node.types[0];
  const auto elements = type.rank() == 0 ? known_.sizes(node.result()) : std::nullopt;
  const auto index = elements ? indices_.find(elements->front()) : indices_.end();
  if (index == indices_.end() || (node.as<Convert>() && node.operands[0] == index->second)) return {};
  return make(Convert{type.element}, {index->second});
}

void Folder::declare_index(Value index, const Size& count) {
  const Size variable = Size::variable(fmt::format("loop index %{}", index.node->id), 0, count - 1);
  indices_.emplace(variable, index);
  known_.assume(index, variable);
}

std::optional<std::vector<Size>> Folder::sizes(Value value) {
  std::optional<std::vector<Size>> elements = known_.sizes(value);
  const auto varies = [&](const Size& size) {
    return std::ranges::any_of(size.variables(), [&](const Size& v) { return indices_.contains(v); });
  };
  return elements && std::ranges::any_of(*elements, varies) ? std::nullopt : elements;
}

bool Folder::same_integers(Value a, Value b) {
  const auto elements = known_.sizes(a);
  return elements && elements == known_.sizes(b);
}

Value Folder::broadcast(Value x, const Shape& shape, const Axes& axes) {
  Axes order = axis_range(0, x.rank());
  std::ranges::sort(order, {}, [&](int k) { return axes[k]; });
  if (!std::ranges::is_sorted(order)) x = make(Transpose{order}, {x});
  return x.shape() == shape ? x : make(Broadcast{shape, pick(axes, order)}, {x});
}

Value Folder::full(const Type& type, double number) {
  return broadcast(make(Constant{Tensor::from_doubles(type.element, {}, {number})}), type.shape);
}

}  // namespace ferrule::optimize
