#include "interpreter/known_values.hpp"

#include "interpreter/bounded.hpp"
#include "interpreter/symbolic.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::interpreter {
namespace {

using namespace ir;

/// Ample for any shape, list of pads or table of splits.
constexpr int64_t kMostElements = 256;
/// Arithmetic on sizes that grows past this many atoms is not a shape, and would only slow the proofs.
constexpr int kMostAtoms = 256;

bool is_small(const Type& type) {
  return is_static(type.shape) && element_count(type.shape).constant() <= kMostElements;
}

bool can_hold_sizes(const Type& type) {
  return (type.element == ElementType::Bool || is_integer(type.element)) && is_small(type);
}

bool has_variables_inside(const Node& node) {
  return !has_fixed_sizes(node.op) || std::ranges::any_of(node.regions, [](const Region* region) {
    return std::ranges::any_of(region->nodes, [](const Node* n) { return has_variables_inside(*n); });
  });
}

int atom_count(const Size& size) {
  int count = 0;
  for (const Term& term : size.terms()) {
    for (const auto& atom : term.factors) count += 1 + atom_count(atom->first) + atom_count(atom->second);
  }
  return count;
}

/// Calls `finish` on `root` and the nodes it needs, inputs first, stopping at those that are done. It keeps
/// its own stack, since a chain of nodes may be of any length.
template <class IsDone, class Finish>
void finish_in_order(const Node& root, const IsDone& is_done, const Finish& finish) {
  std::vector<const Node*> stack{&root};
  while (!stack.empty()) {
    const Node& node = *stack.back();
    const size_t depth = stack.size();
    if (!is_done(node)) {
      for (const Value input : inputs_of(node)) {
        if (!is_done(*input.node)) stack.push_back(input.node);
      }
      if (stack.size() > depth) continue;
      finish(node);
    }
    stack.pop_back();
  }
}

}  // namespace

KnownValues::KnownValues(Purpose purpose) : purpose_(purpose), work_left_(limits::kElementsForSizes) {}

std::optional<Tensor> KnownValues::constant(Value value) {
  if (state_of(*value.node) != State::Constant) return std::nullopt;
  const auto is_done = [&](const Node& node) {
    return tensors_.contains(&node) || states_.at(&node) == State::Unknown;
  };
  finish_in_order(*value.node, is_done, [&](const Node& node) { compute(node); });
  if (!tensors_.contains(value.node)) return std::nullopt;
  return tensors_.at(value.node)[value.index];
}

void KnownValues::compute(const Node& node) {
  const Values inputs = inputs_of(node);
  std::optional<std::vector<Tensor>> results;
  if (std::ranges::all_of(inputs, [&](Value x) { return tensors_.contains(x.node); })) {
    work_left_ += 4 * kMostElements;  // So small tensors never use it up.
    results = evaluate_within(work_left_, node,
                              map_each(inputs, [&](Value x) { return tensors_.at(x.node)[x.index]; }));
  }
  if (!results) {
    given_up_.insert(&node);
    states_[&node] = State::Unknown;
    return;
  }
  if (node.as<Constant>() || node.as<Weight>())
    work_left_ += results->front().count() * limits::kElementsPerStored;
  tensors_[&node] = *std::move(results);
}

std::optional<Sizes> KnownValues::sizes(Value value) {
  if (!can_hold_sizes(value.type())) return std::nullopt;
  if (state_of(*value.node) == State::Symbolic) return sizes_.at(value.node);
  const std::optional<Tensor> tensor = constant(value);
  if (!tensor) return std::nullopt;
  const Sizes elements = to_shape(tensor->integers());
  const auto is_right = [&](const Size& size) { return size.constant() >= 0 || is_signed(value.element()); };
  return std::ranges::all_of(elements, is_right) ? std::optional(elements) : std::nullopt;
}

std::optional<std::string> KnownValues::deciding_input(const Function& function, Value value) {
  const Values& inputs = function.body().parameters;
  std::unordered_set<const Node*> seen;
  for (Values stack{value}; !stack.empty();) {
    const Value next = stack.back();
    stack.pop_back();
    if (!seen.insert(next.node).second || state_of(*next.node) != State::Unknown) continue;
    if (const auto input = std::ranges::find(inputs, next); input != inputs.end()) {
      return function.input_names[input - inputs.begin()];
    }
    stack = joined(std::move(stack), inputs_of(*next.node));
  }
  if (std::ranges::any_of(seen, [&](const Node* node) { return given_up_.contains(node); })) {
    fail(
        "a value that is needed when compiling takes more than the limit of {} elements to compute; store it "
        "in the model as a constant",
        limits::kElementsForSizes);
  }
  return std::nullopt;
}

void KnownValues::assume(Value parameter, const Size& size) {
  FERRULE_CHECK(states_.emplace(parameter.node, State::Symbolic).second);
  sizes_[parameter.node] = {size};
}

KnownValues::State KnownValues::state_of(const Node& node) {
  // What may not be evaluated is unknown whatever its inputs are, so those are not looked at.
  const auto is_done = [&](const Node& next) {
    return states_.contains(&next) || (!may_evaluate(next) && states_.emplace(&next, State::Unknown).second);
  };
  if (!is_done(node))
    finish_in_order(node, is_done, [&](const Node& next) { states_.emplace(&next, classify(next)); });
  return states_.at(&node);
}

KnownValues::State KnownValues::classify(const Node& node) {
  if (node.as<Parameter>()) return State::Unknown;
  if (const auto* op = node.as<SizeValue>(); op && !op->size.is_constant()) {
    sizes_[&node] = {op->size};
    return State::Symbolic;
  }
  bool symbolic = false;
  for (const Value input : inputs_of(node)) {
    if (states_.at(input.node) == State::Unknown) return State::Unknown;
    symbolic |= states_.at(input.node) == State::Symbolic;
  }
  if (has_variables_inside(node) || may_fail(node)) return State::Unknown;
  return symbolic ? classify_sizes(node) : State::Constant;
}

KnownValues::State KnownValues::classify_sizes(const Node& node) {
  if (!node.regions.empty() || !can_hold_sizes(node.types[0])) return State::Unknown;
  const Type& type = node.types[0];
  std::vector<Sizes> operands;
  for (const Value operand : node.operands) {
    std::optional<Sizes> elements = sizes(operand);
    if (!elements) return State::Unknown;
    operands.push_back(*std::move(elements));
  }
  std::optional<Sizes> result;
  try {
    const auto size_of = [&](Value x) {
      const std::optional<Sizes> elements = x.rank() == 0 ? sizes(x) : std::nullopt;
      return elements ? std::optional(elements->front()) : std::nullopt;
    };
    const auto floored = purpose_ == Purpose::Shapes ? as_floored_division(node, size_of) : std::nullopt;
    result = floored ? Sizes{*floored} : evaluate_symbolically(node, operands);
  } catch (const Error&) {
    return State::Unknown;  // A coefficient overflowed, where the op itself would wrap.
  }
  const auto is_usable = [&](const Size& size) {
    return atom_count(size) <= kMostAtoms && fits(size, type.element);
  };
  if (!result || !std::ranges::all_of(*result, is_usable)) return State::Unknown;
  if (is_static(*result)) {
    tensors_[&node] = {Tensor::from_integers(type.element, to_dims(type.shape), to_dims(*result))};
    return State::Constant;
  }
  sizes_[&node] = *std::move(result);
  return State::Symbolic;
}

bool KnownValues::may_evaluate(const Node& node) const {
  return purpose_ == Purpose::Shapes ||
         (!node.as<Weight>() && node.regions.empty() && std::ranges::all_of(node.types, is_small));
}

bool KnownValues::fits(const Size& size, ElementType type) const {
  if (type == ElementType::Bool) return true;
  if (purpose_ == Purpose::Shapes && !size.is_constant() && is_signed(type) && bit_width(type) >= 32)
    return true;
  const Interval bounds = size.bounds();
  if (!size.is_constant() && (bounds.low == INT64_MIN || bounds.high == INT64_MAX)) return false;
  const int64_t highest = INT64_MAX >> std::max(64 - bit_width(type) - (is_signed(type) ? 0 : 1), 0);
  return bounds.low >= (is_signed(type) ? ~highest : 0) && bounds.high <= highest;
}

}  // namespace ferrule::interpreter
