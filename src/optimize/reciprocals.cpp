#include <cmath>

#include "ir/builder.hpp"
#include "ir/rewriter.hpp"
#include "optimize/folder.hpp"
#include "optimize/optimize.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

class Reciprocator : public Rewriter {
  Values rewrite(const Node& node, const Values& operands) override {
    const auto* op = node.as<Binary>();
    const Tensor* divisor = op && op->op == BinaryOp::Divide ? splat_of(operands[1]) : nullptr;
    if (divisor == nullptr || !is_float(divisor->type()) || is_half(divisor->type()))
      return copy(node, operands);
    const double number = divisor->double_at(0);
    const bool is_single = divisor->type() == ElementType::F32;
    const bool is_normal =
        is_single ? std::isnormal(1 / static_cast<float>(number)) : std::isnormal(1 / number);
    if (!is_normal) return copy(node, operands);
    return {operands[0] * (is_single ? 1 / static_cast<float>(number) : 1 / number)};
  }
};

}  // namespace

Function multiply_by_reciprocals(const Function& function) { return Reciprocator().run(function); }

}  // namespace ferrule::optimize
