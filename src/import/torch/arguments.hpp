// Ways of reading arguments that several families of operators share.
#pragma once

#include "import/torch/operators.hpp"
#include "library/arithmetic.hpp"

namespace ferrule::import::torch {

/// Of the first operand, or of the first two, broadcast together.
Lowering mapping(ir::Value (*function)(ir::Value));
Lowering combining(ir::Value (*function)(ir::Value, ir::Value));

/// A tensor in the type that the result is computed in. That is complex if any argument is.
ir::Value operand_or_complex(Node& node, Key key);
/// `a - b`, broadcast. Integers are subtracted as such, and only then take the type of `operand_or_complex`.
ir::Value difference(Node& node, Key a, Key b);
/// Of real or complex numbers.
ir::Value log_add_exp(ir::Value a, ir::Value b);

/// The axes in "dim"; all of them if there are none.
ir::Axes reduced_axes(Node& node);
/// With these axes put back, if "keepdim" says so.
ir::Value kept(Node& node, ir::Value reduced, const ir::Axes& axes);

/// Applies "reduction" to the losses of the elements.
ir::Value reduced_loss(Node& node, ir::Value losses);
/// The gradient of each element's loss, from the first argument, which is that of the reduced loss.
ir::Value unreduced(Node& node, const ir::Shape& shape);
library::LossReduction reduction_of(Node& node);

/// At least F32, whatever the result's type.
ir::Value matrices(Node& node, Key key);
ir::Value square_matrices(Node& node, Key key);
/// Both with the same batch.
ir::Values with_common_batch(ir::Value a, ir::Value b);
/// Whether PyTorch takes `b` for one vector for each matrix of `a`.
bool holds_vectors(ir::Value a, ir::Value b);

}  // namespace ferrule::import::torch
