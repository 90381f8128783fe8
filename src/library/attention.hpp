// Scaled dot-product attention over [..., heads, time, width], in the steps that callers adjust between.
// Keys and values may have fewer heads than the queries: each then serves a run of them.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

/// `query key' * scale`, at least F32. The default scale is `1/sqrt(width)`.
ir::Value attention_scores(ir::Value query, ir::Value key, std::optional<double> scale);
/// A Bool mask says which scores count; any other is added. It is broadcast.
ir::Value mask_scores(ir::Value scores, ir::Value mask);
/// Query `i` sees the keys up to `i + offset`.
ir::Value mask_future(ir::Value scores, const ir::Size& offset);
/// A softmax that gives zeros for a row in which nothing counts.
ir::Value masked_softmax(ir::Value scores, int axis);
ir::Value weigh_values(ir::Value weights, ir::Value values);

/// Rotary embedding of [batch, heads, time, width], by tables of [batch, time, pairs]. A pair is two
/// neighbours if `interleaved`, and else lies in two halves. Elements after the pairs stay.
ir::Value rotate_pairs(ir::Value x, ir::Value cosines, ir::Value sines, bool interleaved);

/// Between [batch, time, heads*width] and [batch, heads, time, width].
ir::Value split_heads(ir::Value x, const ir::Size& heads);
ir::Value merge_heads(ir::Value x);

}  // namespace ferrule::library
