// For telling JAX's functions by the ops that they leave. A null value is a mismatch, and passes through.
#pragma once

#include <functional>

#include "ir/graph.hpp"

namespace ferrule::import::stablehlo {

/// An operand of `x`, if that is made by `op`. Any rule that `x` has been given is looked through.
ir::Value part(ir::Value x, const ir::Op& op, int position = 0);
/// JAX broadcasts a value anew for each use.
bool are_same(ir::Value a, ir::Value b);
/// What `x` repeats, reshapes or converts.
ir::Value beneath_views(ir::Value x);
bool is_number(ir::Value x, double number);
/// `x`, if `y` is `op(x, number)` or `op(number, x)`.
ir::Value beside_number(ir::Value y, ir::BinaryOp op, double number);
/// The last choice of `y`, if it is a select whose first choice is this number.
ir::Value unless_number(ir::Value y, double number);
/// The nearest node that passes `test`, among the few hundred from which `x` is made; or null.
const ir::Node* find_source(ir::Value x, const std::function<bool(const ir::Node&)>& test);

}  // namespace ferrule::import::stablehlo
