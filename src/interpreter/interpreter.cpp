#include "interpreter/interpreter.hpp"

#include <unordered_map>
#include <unordered_set>

#include "interpreter/arrays.hpp"
#include "interpreter/bounded.hpp"
#include "interpreter/elementwise.hpp"
#include "interpreter/routines.hpp"
#include "ir/signature.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::interpreter {
namespace {

using namespace ir;
using Tensors = std::vector<Tensor>;

/// A node at the sizes of one call.
struct Step {
  const Node* node;
  Op op;
  Dims dims;                   ///< Of the first result.
  Values last_uses;            ///< The region's own values that nothing later needs.
  std::vector<bool> can_move;  ///< For each operand: this is its last use of all.
};

struct OutOfWork {};

/// What entering a region costs, and so does each of its steps, in elements.
constexpr int64_t kOverhead = 64;

/// In elements. One takes about as long as this many terms of a product.
double work_of(const Step& step, const Tensors& operands) {
  constexpr double kTermsPerElement = 16;
  const Node& node = *step.node;
  if (node.as<Constant>() || node.as<Weight>()) return kOverhead;
  double work = static_cast<double>(element_count(step.dims));
  for (const Tensor& operand : operands) work = std::max(work, static_cast<double>(operand.count()));
  if (const auto* op = node.as<Dot>()) {
    const auto depth = static_cast<double>(element_count(pick(operands[0].dims(), op->left_contracted)));
    work += static_cast<double>(element_count(step.dims)) * depth / kTermsPerElement;
  }
  if (const auto* op = std::get_if<Routine>(&step.op))
    work *= static_cast<double>(std::max(op->rows.constant(), op->columns.constant()));
  return kOverhead + work;
}

class Machine {
 public:
  /// With `work_left`, it throws OutOfWork where that is not enough.
  explicit Machine(const SizeBindings& sizes, int64_t* work_left = nullptr)
      : sizes_(sizes), work_left_(work_left) {}

  Step prepare(const Node& node) const;
  Tensors execute(const Step& step, Tensors operands);
  Tensors run(const Region& region, Tensors arguments);
  void define(Value value, Tensor tensor) { values_.insert_or_assign(value, std::move(tensor)); }

 private:
  /// Checks the region's constraints the first time it is entered.
  const std::vector<Step>& steps_of(const Region& region);
  Op bound(const Op& op) const {
    return map_sizes(op, [&](const Size& size) { return size.substitute(sizes_); });
  }

  void spend(double work);

  const SizeBindings& sizes_;
  int64_t* work_left_;
  std::unordered_map<Value, Tensor> values_;
  std::unordered_map<const Region*, std::vector<Step>> steps_;
};

class Primitives {
 public:
  Primitives(Machine& machine, const Step& step, Tensors operands)
      : machine_(machine), node_(*step.node), dims_(step.dims), x_(std::move(operands)) {}

  Tensors operator()(const Parameter& /*op*/) { FERRULE_BUG("a parameter has no value of its own"); }
  Tensors operator()(const Constant& op) { return {op.value}; }
  Tensors operator()(const Weight& op) { return {op.value}; }
  Tensors operator()(const Iota& op) { return {iota(op)}; }
  Tensors operator()(const SizeValue& op) { return {index_tensor(op.size.constant())}; }
  Tensors operator()(const Unary& op) { return {unary(op.op, x_[0], element())}; }
  Tensors operator()(const Binary& op) { return {binary(op.op, x_[0], x_[1], element())}; }
  Tensors operator()(const Compare& op) { return {compare(op.op, x_[0], x_[1])}; }
  Tensors operator()(const Select& /*op*/) { return {select(x_[0], x_[1], x_[2])}; }
  Tensors operator()(const Convert& op) { return {convert(x_[0], op.to)}; }
  Tensors operator()(const Bitcast& op) { return {x_[0].viewed_as(op.to, dims_)}; }
  Tensors operator()(const Broadcast& op) { return {broadcast(op, x_[0])}; }
  Tensors operator()(const Reshape& /*op*/) { return {x_[0].reshaped(dims_)}; }
  Tensors operator()(const Transpose& op) { return {transpose(x_[0], op.permutation)}; }
  Tensors operator()(const Slice& op) { return {slice(op, x_[0])}; }
  Tensors operator()(const Pad& op) { return {pad(op, x_[0], x_[1], dims_)}; }
  Tensors operator()(const Concat& op) { return {concat(op, x_, dims_)}; }
  Tensors operator()(const Windows& op) { return {windows(op, x_[0], dims_)}; }
  Tensors operator()(const Gather& op) { return {gather(op, x_[0], subrange(x_, 1), dims_)}; }
  Tensors operator()(const Scatter& op) { return {scatter(op, std::move(x_[0]), x_[1], subrange(x_, 2))}; }
  Tensors operator()(const Reduce& op) { return {reduce(op, x_[0], dims_)}; }
  Tensors operator()(const Cumulative& op) { return {cumulative(op, x_[0])}; }
  Tensors operator()(const Dot& op) { return {dot(op, x_[0], x_[1], dims_)}; }
  Tensors operator()(const Routine& op) { return routine(op, x_); }
  Tensors operator()(const Composite& /*op*/) { return run(0, std::move(x_)); }
  Tensors operator()(const Require& /*op*/) { return {}; }

  Tensors operator()(const Fold& op) {
    const size_t count = x_.size() / 2;
    const Tensors rows =
        map_each(subrange(x_, 0, count), [&](const Tensor& x) { return as_rows(x, op.axes); });
    Tensors results = map_each(rows, [&](const Tensor& x) { return Tensor(x.type(), dims_); });
    const int64_t length = rows[0].dims()[1];
    for (int64_t row = 0; row < results[0].count(); ++row) {
      Tensors state = subrange(x_, count);
      for (int64_t i = row * length; i < (row + 1) * length; ++i) {
        for (const Tensor& x : rows) copy_element(x, i, state.emplace_back(x.type(), Dims{}), 0);
        state = run(0, std::move(state));
      }
      for (size_t k = 0; k < count; ++k) copy_element(state[k], 0, results[k], row);
    }
    return results;
  }

  Tensors operator()(const While& /*op*/) {
    while (run(0, x_)[0].integer_at(0) != 0) x_ = run(1, std::move(x_));
    return std::move(x_);
  }

  Tensors operator()(const Repeat& op) {
    for (int64_t index = 0; index < op.count.constant(); ++index) {
      x_.insert(x_.begin(), index_tensor(index));
      x_ = run(0, std::move(x_));
    }
    return std::move(x_);
  }

  Tensors operator()(const Branch& /*op*/) {
    return run(std::min<uint64_t>(x_[0].integer_at(0), node_.regions.size() - 1), {});
  }

 private:
  static Tensor index_tensor(int64_t value) { return Tensor::from_integers(ElementType::I64, {}, {value}); }
  ElementType element() const { return node_.types[0].element; }
  Tensors run(size_t region, Tensors arguments) {
    return machine_.run(*node_.regions[region], std::move(arguments));
  }

  Machine& machine_;
  const Node& node_;
  const Dims& dims_;
  Tensors x_;
};

Step Machine::prepare(const Node& node) const {
  return {&node, bound(node.op),
          node.types.empty() ? Dims{} : to_dims(substitute(node.types[0].shape, sizes_))};
}

const std::vector<Step>& Machine::steps_of(const Region& region) {
  if (const auto known = steps_.find(&region); known != steps_.end()) return known->second;
  for (const Node* node : region.nodes) {
    if (!node->as<Require>()) continue;
    const auto constraint = std::get<Require>(bound(node->op));
    if (constraint.condition.constant() == 0) fail("{}", failure_message(constraint));
  }
  std::vector<Step> steps = map_each(region.nodes, [&](const Node* node) { return prepare(*node); });
  std::unordered_set<Value> needed(region.results.begin(), region.results.end());
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const Values inputs = inputs_of(*step->node);
    for (const Value value : joined(inputs, step->node->results())) {
      if (value.node->parent == &region && needed.insert(value).second) step->last_uses.push_back(value);
    }
    step->can_move = map_each(step->node->operands, [&](Value operand) {
      return contains(step->last_uses, operand) && std::ranges::count(inputs, operand) == 1;
    });
  }
  return steps_[&region] = std::move(steps);
}

void Machine::spend(double work) {
  if (work > static_cast<double>(*work_left_)) throw OutOfWork();
  *work_left_ -= static_cast<int64_t>(work);
}

Tensors Machine::execute(const Step& step, Tensors operands) {
  if (work_left_ != nullptr) spend(work_of(step, operands));
  return std::visit(Primitives(*this, step, std::move(operands)), step.op);
}

Tensors Machine::run(const Region& region, Tensors arguments) {
  if (work_left_ != nullptr) spend(kOverhead);
  const std::vector<Step>& steps = steps_of(region);
  for (int i = 0; i < arguments.size(); ++i) define(region.parameters[i], std::move(arguments[i]));
  for (const Step& step : steps) {
    Tensors operands;
    for (int i = 0; i < step.can_move.size(); ++i) {
      Tensor& operand = values_.at(step.node->operands[i]);
      operands.push_back(step.can_move[i] ? std::move(operand) : Tensor(operand));
    }
    Tensors results = execute(step, std::move(operands));
    for (int i = 0; i < results.size(); ++i) define(step.node->result(i), std::move(results[i]));
    for (const Value value : step.last_uses) values_.erase(value);
  }
  Tensors results = map_each(region.results, [&](Value value) { return values_.at(value); });
  for (const Value value : joined(region.parameters, region.results)) {
    if (value.node->parent == &region) values_.erase(value);
  }
  return results;
}

Tensors evaluate_on(Machine machine, const Node& node, Tensors inputs) {
  const Values captured = captured_values(node);
  FERRULE_CHECK(inputs.size() == node.operands.size() + captured.size());
  for (int i = 0; i < captured.size(); ++i) machine.define(captured[i], inputs[node.operands.size() + i]);
  inputs.resize(node.operands.size());
  return machine.execute(machine.prepare(node), std::move(inputs));
}

bool is_empty(const Shape& shape) {
  return contains(shape, 0) &&
         std::ranges::all_of(shape, [](const Size& extent) { return extent.constant() >= 0; });
}

}  // namespace

Tensors run(const Function& function, const Tensors& inputs) {
  const Signature signature = signature_of(function);
  const SizeBindings sizes =
      bind_sizes(signature, map_each(inputs, [](const Tensor& x) { return x.dims(); }));
  for (int i = 0; i < inputs.size(); ++i) {
    const Port& input = signature.inputs[i];
    if (inputs[i].type() != input.type.element) {
      fail("input '{}' must be {}, but is {}", input.name, to_string(input.type), describe(inputs[i]));
    }
  }
  const auto shape_of = [&](const Port& output) { return substitute(output.type.shape, sizes); };
  if (std::ranges::all_of(signature.outputs, is_empty, shape_of)) {
    return map_each(signature.outputs, [&](const Port& output) {
      return Tensor(output.type.element, to_dims(shape_of(output)));
    });
  }
  return Machine(sizes).run(function.body(), inputs);
}

Tensors evaluate(const Node& node, Tensors inputs, const SizeBindings& sizes) {
  return evaluate_on(Machine(sizes), node, std::move(inputs));
}

std::optional<Tensors> evaluate_within(int64_t& work_left, const Node& node, Tensors inputs) {
  const SizeBindings none;
  try {
    return evaluate_on(Machine(none, &work_left), node, std::move(inputs));
  } catch (const OutOfWork&) {
    return std::nullopt;
  }
}

}  // namespace ferrule::interpreter
