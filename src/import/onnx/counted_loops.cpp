#include "import/onnx/counted_loops.hpp"

#include <cmath>

#include "support/utility.hpp"

namespace ferrule::import::onnx {
namespace {

using namespace ir;

/// Exporters compare integers as floats.
Value as_counted(Value x) {
  const bool widens = x.as<Convert>() && is_integer(x.operand(0).element()) && byte_width(x.element()) >= 4;
  return widens || x.as<Reshape>() ? as_counted(x.operand(0)) : x;
}

std::optional<Size> whole_number(interpreter::KnownValues& known, Value x) {
  x = as_counted(x);
  if (element_count(x.shape()) != 1) return std::nullopt;
  if (const auto sizes = known.sizes(x)) return sizes->front();
  const std::optional<Tensor> tensor = known.constant(x);
  const double number = tensor ? tensor->double_at(0) : NAN;
  return std::abs(number) <= kMaxSize && number == std::floor(number)
             ? std::optional<Size>(static_cast<int64_t>(number))
             : std::nullopt;
}

bool is_less(Value x) { return x.as<Compare>() && x.as<Compare>()->op == CompareOp::Less; }

}  // namespace

bool passes_through(const GraphProto& body, size_t position) {
  if (position + 2 >= body.inputs.size() || position + 1 >= body.outputs.size()) return false;
  std::string_view name = body.outputs[position + 1].name;
  for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
    if (node->op_type == "Identity" && node->domain.empty() && node->inputs.size() == 1 &&
        contains(node->outputs, name))
      name = node->inputs[0];
  }
  return name == body.inputs[position + 2].name;
}

std::optional<Size> counted_trips(interpreter::KnownValues& known, Value first_condition, const Values& state,
                                  const Draft& step) {
  const Value test = as_counted(step.results().back());
  if (!is_less(test)) return std::nullopt;
  const Value next = as_counted(test.operand(0));
  const size_t counter = std::ranges::find(step.results(), next) - step.results().begin();
  if (counter >= state.size() || !next.as<Binary>() || next.as<Binary>()->op != BinaryOp::Add ||
      next.operand(0) != step.parameters()[counter + 1] || whole_number(known, next.operand(1)) != Size(1) ||
      !is_signed(next.element()) || byte_width(next.element()) < 4) {
    return std::nullopt;
  }
  const std::optional<Size> start = whole_number(known, state[counter]);
  const std::optional<Size> limit = whole_number(known, test.operand(1));
  if (!start || !limit) return std::nullopt;
  if (const std::optional<Size> enters = whole_number(known, first_condition);
      enters && enters->is_constant()) {
    return *enters == 0 ? 0 : max(*limit - *start, 1);
  }
  const Value first = as_counted(first_condition);
  const bool is_same_test = is_less(first) && whole_number(known, first.operand(0)) == start &&
                            whole_number(known, first.operand(1)) == limit;
  return is_same_test ? std::optional(max(*limit - *start, 0)) : std::nullopt;
}

}  // namespace ferrule::import::onnx
