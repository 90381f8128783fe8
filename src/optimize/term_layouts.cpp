// An instruction for several terms at once reads neighbours in memory, so the rows of an integer product have
// their terms last. This comes after all folding, which would take the transposes back into the products.
#include "ir/rewriter.hpp"
#include "optimize/optimize.hpp"
#include "optimize/product.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

bool is_integer_product(const Node& node) {
  return node.as<Dot>() && node.as<Dot>()->accumulator == ElementType::I32;
}

Product with_terms_last(Product product) {
  Dot& form = product.form;
  const Axes axes = long_axes(product.left.shape());
  const auto own = std::ranges::find(form.left_contracted, axes.back());
  if (own != form.left_contracted.end() &&
      !provably_at_most(product.left.extent(*own), kShortestLastAxis - 1)) {
    const auto position = static_cast<int>(own - form.left_contracted.begin());
    const Axes order =
        joined(other_axes(static_cast<int>(form.left_contracted.size()), {position}), {position});
    form.left_contracted = pick(form.left_contracted, order);
    form.right_contracted = pick(form.right_contracted, order);
    return product;
  }
  const Axes order = joined(other_axes(product.left.rank(), form.left_contracted), form.left_contracted);
  product.left = transpose(product.left, order);
  form.left_batch = pick(inverse_permutation(order), form.left_batch);
  form.left_contracted = pick(inverse_permutation(order), form.left_contracted);
  return product;
}

class TermMover : public Rewriter {
  Values rewrite(const Node& node, const Values& operands) override {
    if (!is_integer_product(node)) return copy(node, operands);
    const Product product{operands[0], operands[1], *node.as<Dot>()};
    // Windows slide over an image that has its features last already.
    if (product.left.as<Windows>() || is_fixed(product.left) ||
        long_axes(pick(product.left.shape(), product.left_free())).empty() ||
        provably_at_most(element_count(pick(product.right.shape(), product.right_free())),
                         kShortestLastAxis - 1))
      return copy(node, operands);
    return {with_terms_last(product).result()};
  }
};

}  // namespace

bool has_integer_products(const Function& function) {
  return find_node(function.body(), is_integer_product) != nullptr;
}

Function put_terms_last(const Function& function) { return TermMover().run(function); }

}  // namespace ferrule::optimize
