// Counter-based random numbers (Salmon, Moraes, Dror and Shaw, 2011). Each draw has a key of its own, which
// stays open while a model is imported; `draw_from_seed` then derives all of them from one input.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

/// The two U32 words of Threefry-2x32, for a U64 key and counter.
ir::Values threefry(ir::Value key, ir::Value counter);
/// The U64 with these two U32 words.
ir::Value from_words(ir::Value low, ir::Value high);
/// True for a node whose result, a U64 scalar, is the key of a draw.
bool is_open_key(const ir::Node& node);

/// U64.
ir::Value random_bits(ir::Graph& graph, const ir::Shape& shape);
/// Floats from 0 to below 1.
ir::Value random_uniform(ir::Graph& graph, const ir::Type& type);
/// Floats of mean 0 and deviation 1. 16-bit ones are left as F32, as are those of `random_exponential`.
ir::Value random_normal(ir::Graph& graph, const ir::Type& type);
/// Positive floats of mean 1.
ir::Value random_exponential(ir::Graph& graph, const ir::Type& type);
/// Bool: true with these probabilities.
ir::Value random_bernoulli(ir::Value probabilities);
/// [rows, count] I64: positions in `weights`, [rows, classes], each as likely as its share of the row.
ir::Value random_choices(ir::Value weights, const ir::Size& count);

struct Dropped {
  ir::Value value;
  ir::Value is_kept;
};

/// Zeroes elements with the scalar probability `ratio`, and scales the others to keep the mean. Only the
/// first `axes` axes have draws of their own.
Dropped dropout(ir::Value x, ir::Value ratio, int axes);

}  // namespace ferrule::library
