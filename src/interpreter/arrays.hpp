// The primitives that move and reduce elements, on tensors. All sizes in their attributes are constants.
#pragma once

#include <vector>

#include "ir/ops.hpp"

namespace ferrule::interpreter {

void copy_element(const Tensor& from, int64_t i, Tensor& to, int64_t j);
Tensor filled(const Tensor& scalar, const Dims& dims);

Tensor iota(const ir::Iota& op);
Tensor select(const Tensor& condition, const Tensor& if_true, const Tensor& if_false);
Tensor broadcast(const ir::Broadcast& op, const Tensor& x);
Tensor transpose(const Tensor& x, const ir::Axes& permutation);
Tensor slice(const ir::Slice& op, const Tensor& x);
Tensor pad(const ir::Pad& op, const Tensor& x, const Tensor& fill, const Dims& dims);
Tensor concat(const ir::Concat& op, const std::vector<Tensor>& pieces, const Dims& dims);
Tensor windows(const ir::Windows& op, const Tensor& x, const Dims& dims);
Tensor gather(const ir::Gather& op, const Tensor& x, const std::vector<Tensor>& starts, const Dims& dims);
/// Works in place if no other tensor shares the bytes of `x`.
Tensor scatter(const ir::Scatter& op, Tensor x, const Tensor& updates, const std::vector<Tensor>& starts);

/// `x` as a matrix whose columns run through `axes`, and whose rows run through the others.
Tensor as_rows(const Tensor& x, const ir::Axes& axes);
Tensor reduce(const ir::Reduce& op, const Tensor& x, const Dims& dims);
Tensor cumulative(const ir::Cumulative& op, const Tensor& x);
Tensor dot(const ir::Dot& op, const Tensor& left, const Tensor& right, const Dims& dims);

}  // namespace ferrule::interpreter
