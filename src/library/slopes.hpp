// How an importer states a derivative that the plain formula would not give.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

/// Has the elements of `value`, and all the derivatives of `model`, which is of the same type and is never
/// computed for its own sake.
ir::Value with_slope_of(ir::Value value, ir::Value model);
inline ir::Value with_no_slope(ir::Value value) { return with_slope_of(value, full_like(value, 0)); }
/// For a model: zeros, whose derivative by `x` is `slope`. Higher derivatives are those of `slope`.
ir::Value sloped(ir::Value x, ir::Value slope);
/// The identity, as a mark that survives every transformation. In a model it says that `complaint` has no
/// derivative, which is an error if an output turns out to need one.
ir::Value mark_missing(ir::Value x, const std::string& complaint);
/// `x` to the power `1/order`, but flat where `x` is 0, as PyTorch's norms and deviations are.
ir::Value norm_root(ir::Value x, double order = 2);
/// `atan2`, but flat at the origin, as in PyTorch.
ir::Value polar_angle(ir::Value y, ir::Value x);
/// `x` limited by `op`, which is Max or Min. On the limit, all the slope is that of `x`.
ir::Value limited(ir::BinaryOp op, ir::Value x, const ir::Operand& limit);
/// The `value` of a `with_slope_of`; any other as it is.
ir::Value without_slope(ir::Value x);

/// `definition(operands)`, of which every derivative comes from `vjp`. That takes the operands and a
/// cotangent for each result, and gives one for each operand; those of integers mean nothing.
ir::Values with_stored_vjp(ir::Graph& graph, const ir::Values& operands, const ir::RegionBuilder& definition,
                           const ir::RegionBuilder& vjp);
/// True for the Composite that this makes, whose second region is the VJP.
bool has_stored_vjp(const ir::Node& node);

}  // namespace ferrule::library
