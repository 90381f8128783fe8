// A CPU packs a product's weights for its vectors. A GPU only needs them transposed.
#include "interpreter/interpreter.hpp"
#include "ir/builder.hpp"
#include "ir/residents.hpp"
#include "ir/rewriter.hpp"
#include "optimize/gpu_forms.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

class Transposer : public Rewriter {
  Values rewrite(const Node& node, const Values& operands) override {
    const auto* op = node.as<Dot>();
    if (!op || !is_known_beforehand(operands[1])) return copy(node, operands);
    const Axes bound = joined(op->right_batch, op->right_contracted);
    const Axes order = joined(bound, other_axes(operands[1].rank(), bound));
    const auto batch = static_cast<int>(op->right_batch.size());
    const Dot form{op->left_contracted, axis_range(batch, static_cast<int>(bound.size())), op->left_batch,
                   axis_range(0, batch), op->accumulator};
    return {dot(operands[0], transposed(operands[1], order), form)};
  }

  /// That of a separate weight is left to the preparation.
  Value transposed(Value weights, const Axes& order) {
    const Value view = transpose(weights, order);
    if (view == weights || !weights.as<Constant>()) return view;
    const Origin own = graph().origin();
    graph().set_origin(weights.node->origin);
    const Value result =
        constant(graph(), interpreter::evaluate(*view.node, {weights.as<Constant>()->value})[0]);
    graph().set_origin(own);
    return result;
  }
};

}  // namespace

Function put_columns_last(const Function& function) { return Transposer().run(function); }

}  // namespace ferrule::optimize
