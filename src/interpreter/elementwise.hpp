// The scalar ops on tensors. Floats are computed in double and rounded to their type.
#pragma once

#include "ir/scalar_ops.hpp"
#include "support/tensor.hpp"

namespace ferrule::interpreter {

Tensor unary(ir::UnaryOp op, const Tensor& x, ElementType result_type);
Tensor binary(ir::BinaryOp op, const Tensor& a, const Tensor& b, ElementType result_type);
Tensor compare(ir::CompareOp op, const Tensor& a, const Tensor& b);
Tensor convert(const Tensor& x, ElementType to);

/// `result[k] = op(a[i], b[j])`. The tensors may be one and the same.
void combine(ir::BinaryOp op, const Tensor& a, int64_t i, const Tensor& b, int64_t j, Tensor& result,
             int64_t k);

}  // namespace ferrule::interpreter
