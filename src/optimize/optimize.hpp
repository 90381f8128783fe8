// The passes from tensor IR to tensor IR.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace ferrule::optimize {

/// Makes each Weight a Constant.
ir::Function embed_weights(const ir::Function& function);

/// Replaces each Composite by its definition, unless it `stays`.
ir::Function inline_composites(const ir::Function& function, bool (*stays)(const ir::Node&) = nullptr);

/// Where a While also ends once a counter reaches a modest bound, makes it a Repeat of that many turns, which
/// do nothing once the condition has failed. That is slower, but reverse mode can go through it.
ir::Function count_bounded_loops(const ir::Function& function);

/// False if the next two would only copy the function, given no sizes.
bool depends_on_sizes(const ir::Function& function);

/// Gives size variables these values, in the signature too. Fails if a name is unknown, or if no call could
/// then succeed.
ir::Function fix_sizes(const ir::Function& function, const std::map<std::string, int64_t>& sizes);

/// Adds a copy of the body for each combination of these sizes; all others still work. Fails if a name is
/// unknown.
ir::Function specialize_sizes(const ir::Function& function,
                              const std::map<std::string, std::vector<int64_t>>& sizes);

/// Folds constants, applies exact algebra, composes views, and removes repeated, dead and loop-invariant
/// work. Results change only as the primitives' definitions allow, and by the rounding of small powers,
/// which become products.
ir::Function simplify(const ir::Function& function);

/// For a simplified function: turns each F32 and F64 division by one constant into a product, as XLA does.
ir::Function multiply_by_reciprocals(const ir::Function& function);

/// False if the next would only copy the function.
bool has_tails(const ir::Function& function);

/// For a simplified function with no complex values: leaves out the work on rows that a mask drops from some
/// count on. Sums then have another order.
ir::Function skip_tails(const ir::Function& function);

/// What a machine's products take best.
struct NarrowForms {
  /// Of the rows, beside a panel of I8, where it has an instruction for several terms at once.
  std::optional<ElementType> row_type;
  /// Beside constant weights that go no further from 0 than this, rows of U8 are better still.
  std::optional<int> largest_small_weight;
  /// It has room for rows of F32, and multiplies floats faster than single integers.
  bool prefers_floats = true;
  /// A product may become a loop of many small ones.
  bool allows_loops = true;
};
/// False if the next would only copy the function.
bool has_narrow_products(const ir::Function& function);
/// For a simplified function: multiplies narrow operands as they are, in sums of a wider type. Where both are
/// quantised bytes, the sums are exact and only then scaled, which rounds otherwise than the formula does.
/// The result has to be simplified again.
ir::Function narrow_products(const ir::Function& function, const NarrowForms& forms);

/// For a simplified function: chooses the layouts and the forms of products and stencils that run fastest.
/// With `keeps_arithmetic`, no choice that depends on the size of a batch changes how a row is rounded.
ir::Function arrange(const ir::Function& function, bool keeps_arithmetic = false);

/// False if the next would only copy the function.
bool has_integer_products(const ir::Function& function);
/// For an arranged function, and a CPU that takes several terms at once. Nothing may simplify the result.
ir::Function put_terms_last(const ir::Function& function);

}  // namespace ferrule::optimize
