// Lets a routine skip the results that nothing reads, and lets a Fourier transform take and give complex
// numbers as they lie in memory.
#include "../../runtime/dense/options.h"
#include "../../runtime/fourier/lengths.h"
#include "ir/builder.hpp"
#include "ir/rewriter.hpp"
#include "ir/routines.hpp"
#include "optimize/passes.hpp"
#include "optimize/queries.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

Value before_reshapes(Value x) {
  while (x.as<Reshape>()) x = x.operand(0);
  return x;
}

/// The array of pairs of which `x` is this part; or null.
Value pairs_behind(Value x, int part) {
  x = before_reshapes(x);
  const auto* op = x.as<Slice>();
  if (op == nullptr || x.operand(0).shape().back() != 2) return {};
  Slice whole_part{Shape(x.rank(), 0), x.operand(0).shape(), Dims(x.rank(), 1)};
  whole_part.starts.back() = part;
  whole_part.shape.back() = 1;
  return *op == whole_part ? x.operand(0) : Value{};
}

bool is_zero(Value x) {
  const Tensor* number = splat_of(before_reshapes(x));
  return number != nullptr && number->double_at(0) == 0;
}

class RoutineReformer : public Rewriter {
 public:
  explicit RoutineReformer(const Function& function) { count_uses(function.body(), uses_); }

 private:
  Values rewrite(const Node& node, const Values& operands) override {
    if (node.as<Concat>()) {
      if (const Value pairs = with_paired_result(node, operands)) return {pairs};
    }
    const auto* op = node.as<Routine>();
    if (op == nullptr) return copy(node, operands);
    if (op->kind == RoutineKind::Fourier && operands.size() == 2) return with_plainer_operand(*op, operands);
    if (op->kind == RoutineKind::HermitianEigen && is_unread(node, 0))
      return with_option(node, operands, op->option | DENSE_VALUES_ONLY);
    if (op->kind == RoutineKind::SingularValues && is_unread(node, 1) && is_unread(node, 2))
      return with_option(node, operands, 0);
    return copy(node, operands);
  }

  bool is_unread(const Node& node, int result) const { return !uses_.contains(node.result(result)); }

  Values with_option(const Node& node, const Values& operands, int option) {
    Routine op = *node.as<Routine>();
    op.option = option;
    Values results = graph().add(op, operands).results();
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].type() != node.types[i]) results[i] = full(graph(), node.types[i], 0);
    }
    return results;
  }

  Values with_plainer_operand(Routine op, Values parts) {
    if (const Value pairs = pairs_behind(parts[0], 0); pairs && pairs == pairs_behind(parts[1], 1)) {
      op.option |= FOURIER_PAIRED_OPERAND;
      parts = {reshape(pairs, {parts[0].extent(0), 2 * parts[0].extent(1)})};
    } else if (op.option == 0 && op.columns == 1 && is_zero(parts[1])) {
      op.option = FOURIER_REAL | FOURIER_WHOLE_SPECTRUM;
      parts.pop_back();
    }
    return graph().add(op, parts).results();
  }

  /// If all that happens to both parts of a transform is that `concat` puts them side by side.
  Value with_paired_result(const Node& concat, const Values& operands) {
    const Shape& shape = concat.types[0].shape;
    if (operands.size() != 2 || concat.as<Concat>()->axis + 1 != shape.size() || shape.back() != 2) return {};
    const Node& transform = *before_reshapes(operands[0]).node;
    const auto* given = transform.as<Routine>();
    if (given == nullptr || given->kind != RoutineKind::Fourier || transform.types.size() != 2) return {};
    for (const int part : {0, 1}) {
      if (before_reshapes(operands[part]) != transform.result(part) || operands[part].shape().back() != 1)
        return {};
      for (Value x = concat.operands[part];; x = x.operand(0)) {
        if (uses_.at(x) != 1 || x.node->parent != concat.parent) return {};
        if (!x.as<Reshape>()) break;
      }
    }
    Routine op = *given;
    op.option |= FOURIER_PAIRED_RESULT;
    graph().set_origin(transform.origin);
    return reshape(graph().add(op, transform.operands).result(), shape);
  }

  UseCounts uses_;
};

}  // namespace

Function reform_routines(const Function& function) { return RoutineReformer(function).run(function); }

}  // namespace ferrule::optimize
