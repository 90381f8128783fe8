// A CPU packs a product's weights for its vectors. A GPU only needs them transposed, with lines that begin
// where a wide load can.
#include "interpreter/interpreter.hpp"
#include "ir/builder.hpp"
#include "ir/residents.hpp"
#include "ir/rewriter.hpp"
#include "optimize/gpu_forms.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// Padding would make shorter lines much longer.
constexpr int64_t kShortestPaddedLine = 32;

class Transposer : public Rewriter {
  Values rewrite(const Node& node, const Values& operands) override {
    const auto* op = node.as<Dot>();
    if (!op || !is_known_beforehand(operands[1])) return copy(node, operands);
    const Axes bound = joined(op->right_batch, op->right_contracted);
    const Axes order = joined(bound, other_axes(operands[1].rank(), bound));
    const auto batch = static_cast<int>(op->right_batch.size());
    const Dot form{op->left_contracted, axis_range(batch, static_cast<int>(bound.size())), op->left_batch,
                   axis_range(0, batch), op->accumulator};
    const Value weights = transposed(operands[1], order);
    const bool has_lines = weights.as<Constant>() && weights.rank() == bound.size() + 1;
    return {dot(operands[0], has_lines ? padded(weights) : weights, form)};
  }

  Value folded(Value view, Value source, const std::vector<Tensor>& operands) {
    const Origin own = graph().origin();
    graph().set_origin(source.node->origin);
    const Value result = constant(graph(), interpreter::evaluate(*view.node, operands)[0]);
    graph().set_origin(own);
    return result;
  }

  Value padded(Value weights) {
    const int64_t length = weights.shape().back().constant();
    Shape high(weights.rank());
    high.back() = round_up(length, kRunBytes / std::max(byte_width(weights.element()), 4)) - length;
    if (length < kShortestPaddedLine || high.back() == 0) return weights;
    const Value zero = scalar(graph(), weights.element(), 0);
    const Shape origin(weights.rank());
    const Value lines = folded(pad(weights, zero, origin, high), weights,
                               {weights.as<Constant>()->value, zero.as<Constant>()->value});
    return slice(lines, origin, weights.shape());
  }

  /// That of a separate weight is left to the preparation.
  Value transposed(Value weights, const Axes& order) {
    const Value view = transpose(weights, order);
    if (view == weights || !weights.as<Constant>()) return view;
    return folded(view, weights, {weights.as<Constant>()->value});
  }
};

}  // namespace

Function put_columns_last(const Function& function) { return Transposer().run(function); }

}  // namespace ferrule::optimize
