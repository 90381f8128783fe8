// Gives products their operands as narrow as they are stored, and sums of a type of their own.
#include <cmath>

#include "ir/rewriter.hpp"
#include "optimize/folder.hpp"
#include "optimize/narrow_forms.hpp"
#include "optimize/queries.hpp"
#include "optimize/widened_weights.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// A divisor further from 1 than this might overflow a scale and a bias, though not their sum.
constexpr double kMostDoublings = 60;

/// False if some window might hold only padding.
bool has_no_empty_window(const Windows& op, Value image) {
  const auto* padding = image.as<Pad>();
  if (padding == nullptr) return true;
  Shape reach(image.rank(), 0);
  for (size_t k = 0; k < op.axes.size(); ++k) reach[op.axes[k]] = op.dilations[k] == 1 ? op.window[k] - 1 : 0;
  return std::ranges::all_of(axis_range(0, image.rank()), [&](int k) {
    return padding->interior[k] == 0 && provably_at_most(max(padding->low[k], padding->high[k]), reach[k]) &&
           (reach[k] == 0 || provably_at_most(1, image.operand(0).extent(k)));
  });
}

/// With a positive scale, the highest step is the highest number.
Value pooled(const Reduce& op, Value patches) {
  if (!patches.as<Windows>() || !has_no_empty_window(*patches.as<Windows>(), patches.operand(0))) return {};
  std::optional<Scaled> x = as_scaled(patches, -INFINITY);
  const auto is_scalar = [](const Runs& runs) { return element_count(runs.values.shape()) == 1; };
  if (!x || !x->scale || !is_scalar(*x->scale) || !whole_zero(*x) || (x->zero && !is_scalar(*x->zero)) ||
      std::ranges::any_of(
          x->views, [&](const Node* view) { return view->as<Pad>() && view != patches.operand(0).node; }))
    return {};
  const std::optional<Tensor> scale = known_elements(x->scale->values);
  if (!scale || !(scale->double_at(0) > 0) || std::isinf(scale->double_at(0))) return {};
  const Value lowest = constant(patches.graph(), identity_of(op.op, x->steps.element()));
  const Value steps = reduce(op.op, apply_views(x->views, x->steps, lowest), op.axes);
  return convert(
      dequantized(steps, x->zero ? x->zero->through(*steps.node) : x->zero, x->scale->through(*steps.node)),
      patches.element());
}

/// Weights that have no zero point, and one scale for all the terms of a sum, are only converted.
Value with_scaled_sums(Product product, const Scaled& right) {
  const ElementType type = product.left.element();
  const std::optional<Runs> runs = apply_views(right.views, right.scale);
  if (!runs || runs->values.element() != type || is_half(type) ||
      (right.zero && !is_zero(right.zero->values)) || has_nibbles(right.steps) ||
      !is_widened_weight(product.right) || product.is_depthwise())
    return {};
  const Value scale = runs->beside_sums(product.right.shape(), product.form.right_contracted);
  if (!scale) return {};
  product.right = apply_views(right.views, right.steps);
  product.form.accumulator = type;
  return product.result() * product.for_columns(scale);
}

class Narrower : public Rewriter {
 public:
  Narrower(const Function& function, const NarrowForms& forms) : forms_(forms) {
    count_uses(function.body(), uses_);
  }

 private:
  Values rewrite(const Node& node, const Values& operands) override {
    Value better;
    if (const auto* op = node.as<Dot>()) better = narrowed({operands[0], operands[1], *op});
    if (const auto* op = node.as<Reduce>(); op && op->op == BinaryOp::Max) better = pooled(*op, operands[0]);
    if (node.as<Unary>() && is_unary(node.result(), UnaryOp::RoundEven))
      better = requantized(node.operands[0]);
    return better ? Values{better} : copy(node, operands);
  }

  Value narrowed(const Product& product) {
    const std::optional<Scaled> left = as_scaled(product.left);
    const std::optional<Scaled> right = as_scaled(product.right);
    if (!left && !right) return {};
    // Only the panel is widened a vector at a time.
    const bool swaps =
        product.is_better_swapped() || (left && sources_of(product.left) && !sources_of(product.right));
    if (!swaps) return with_panel_right(product, left, right);
    const Value result = with_panel_right(product.swapped(), right, left);
    return result ? transpose(result, product.swapped().swap()) : result;
  }

  Value with_panel_right(Product product, const std::optional<Scaled>& left,
                         const std::optional<Scaled>& right) {
    if (const Value exact = left && right ? as_integer_product(product, *left, *right, forms_) : Value{}) {
      if (is_binary(exact, BinaryOp::Multiply)) scaled_sums_.insert(exact);
      return exact;
    }
    if (const Value blocks =
            left && right && forms_.allows_loops ? as_block_products(product, *left, *right) : Value{})
      return blocks;
    const ElementType type = product.left.element();
    if (!right || is_complex(type)) return is_half(type) ? in_singles(product) : Value{};
    if (const Value scaled = with_scaled_sums(product, *right)) return scaled;
    if (right->is_exact() && !has_nibbles(right->steps)) {
      product.right = apply_views(right->views, right->steps);
    } else if (const Value panel = is_widened_weight(product.right) && !product.is_depthwise()
                                       ? as_narrow_panel(product, *right)
                                       : Value{}) {
      product.right = panel;
    }
    if (is_half(type)) return in_singles(product);
    if (product.right.element() != type) product.form.accumulator = type;
    return product.result();
  }

  /// A row's element serves one register tile after another, so it is widened once, before them all.
  Value in_singles(Product product) const {
    const ElementType type = product.left.element();
    const bool has_rows = !long_axes(pick(product.right.shape(), product.right_free())).empty();
    if (forms_.prefers_floats && has_rows && !product.is_depthwise()) {
      const std::optional<Scaled> rows = as_scaled(product.left);
      if (rows && rows->is_exact())
        product.left = apply_views(rows->views, convert(rows->steps, ElementType::F32));
    }
    product.form.accumulator = ElementType::F32;
    return convert(product.result(), type);
  }

  /// Where quantised sums are quantised anew, the division joins their scale and their bias.
  Value requantized(Value quotient) {
    if (!is_binary(quotient, BinaryOp::Divide) || uses_[quotient] != 1) return {};
    const Value divisor = runs_of(mapped(quotient.operand(1))).values;
    if (element_count(divisor.shape()) != 1 || !sources_of(divisor)) return {};
    const Tensor* number = splat_of(quotient.operand(1));
    if (number && !(std::abs(std::log2(std::abs(number->double_at(0)))) < kMostDoublings)) return {};
    const Value scaled = divided(quotient.operand(0), reshape(divisor, {}), number);
    return scaled ? unary(UnaryOp::RoundEven, scaled) : scaled;
  }

  /// For an old value. `number` is the divisor's, if that is a constant.
  Value divided(Value x, Value divisor, const Tensor* number) {
    if (uses_[x] != 1) return {};
    if (const Value sums = mapped(x); scaled_sums_.contains(sums))
      return sums.operand(0) * (sums.operand(1) / divisor);
    const bool is_view = x.as<Transpose>() || x.as<Reshape>();
    const bool limits =
        (is_binary(x, BinaryOp::Max) || is_binary(x, BinaryOp::Min)) && number && number->double_at(0) > 0;
    if (!is_view && !((limits || is_binary(x, BinaryOp::Add)) && sources_of(x.operand(1)))) return {};
    const Value inner = divided(x.operand(0), divisor, number);
    if (!inner) return {};
    return graph()
        .add(x.node->op, is_view ? Values{inner} : Values{inner, mapped(x.operand(1)) / divisor})
        .result();
  }

  const NarrowForms& forms_;
  UseCounts uses_;
  std::unordered_set<Value> scaled_sums_;  ///< New values: integer sums, converted, times a scale.
};

}  // namespace

bool has_narrow_products(const Function& function) {
  return find_node(function.body(), [](const Node& node) { return node.as<Dot>() != nullptr; }) &&
         find_node(function.body(), [&](const Node& node) {
           return std::ranges::any_of(node.operands, is_narrow, &Value::element);
         });
}

Function narrow_products(const Function& function, const NarrowForms& forms) {
  return Narrower(function, forms).run(function);
}

}  // namespace ferrule::optimize
