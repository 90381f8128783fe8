// ONNX Runtime's own forms of attention. Queries, keys and values are [batch, heads, time, width].
#include "import/onnx/broadcasting.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/quantized.hpp"
#include "library/attention.hpp"
#include "library/indexing.hpp"
#include "library/precision.hpp"
#include "library/quantization.hpp"
#include "library/statistics.hpp"

namespace ferrule::import::onnx {
namespace {

using enum ElementType;
using ir::Shape;
using ir::Size;
using ir::Value;
using ir::Values;
using library::along;
using library::positions_in;
using library::split_heads;
using library::widened;

Value scores_of(Node& node, Value query, Value key) {
  const double scale = node.number("scale", 0);
  return library::attention_scores(query, key, scale == 0 ? std::nullopt : std::optional(scale));
}

Value weighed(Value scores, Value value) {
  return library::merge_heads(library::weigh_values(library::softmax(scores, {3}), value));
}

/// Which keys count, as [batch, queries, keys] or with extents of 1.
Value visible_keys(const Node& node, int position, Value scores) {
  const Value mask = node.input(position);
  const Size& batch = scores.extent(0);
  if (mask.rank() == 2) return expand_axes(mask > 0, {1});
  if (mask.rank() == 3) return mask > 0;
  const bool has_starts = mask.rank() == 1 && mask.extent(0) == 2 * batch;
  if (mask.rank() != 1 || (!has_starts && equals(mask.extent(0), batch) == 0)) {
    fail(
        "its mask '{}' is {}, which is not supported; give the keys' ends, their ends and then starts, or a "
        "mask of 2 or 3 axes",
        node.input_name(position), to_string(mask.type()));
  }
  const Value keys = iota(node.graph(), {mask.element(), {batch, 1, scores.extent(3)}}, 2);
  if (!has_starts) return keys < along(mask, keys, {0});
  const Values bounds = library::split(mask, 0, {batch, batch});
  return (keys < along(bounds[0], keys, {0})) & (keys >= along(bounds[1], keys, {0}));
}

struct Attended {
  Value query;
  Value key;
  Value value;
  Value past_key;  ///< This and the next may be null.
  Value past_value;
};

/// The result, and all the keys and values. `mask` and `bias` are positions of optional inputs.
Values attend(Node& node, const Attended& x, int mask, std::optional<int> bias) {
  const Value key = x.past_key ? ir::concat({x.past_key, x.key}, 2) : x.key;
  const Value value = x.past_value ? ir::concat({x.past_value, x.value}, 2) : x.value;
  Value scores = scores_of(node, x.query, key);
  const double penalty = node.number("mask_filter_value", -10000);
  if (node.has_input(mask)) {
    const Value zero = scalar(node.graph(), scores.element(), 0);
    const Value added = expand_axes(select(visible_keys(node, mask, scores), zero, penalty), {1});
    scores = scores + stretched(node, added, scores.shape());
  }
  if (bias && node.has_input(*bias))
    scores = scores + stretched(node, widened(node.input(*bias)), scores.shape());
  if (node.flag("unidirectional", false)) {
    node.require(equals(x.query.extent(2), x.key.extent(2)),
                 "unidirectional attention needs as many new keys as queries, but has {0} and {1}",
                 {x.key.extent(2), x.query.extent(2)});
    scores = library::mask_future(scores, key.extent(2) - x.key.extent(2));
  }
  return {weighed(scores, value), key, value};
}

/// For the two operators that project their input themselves. `project` makes some of the columns.
Values attend_to_self(Node& node, const std::function<Value(const Size& first, const Size& count)>& project,
                      ElementType type, int mask, int past, std::optional<int> bias) {
  node.allow_only("do_rotary", 0);
  node.allow_only("past_present_share_buffer", 0);
  node.ignore({"rotary_embedding_dim"});
  const Size columns = node.input_of_rank(1, 2).extent(1);
  Shape widths = ir::to_shape(node.integers("qkv_hidden_sizes", {}));
  if (widths.empty()) widths.assign(3, floor_div(columns, 3));
  if (widths.size() != 3 || equals(widths[0] + widths[1] + widths[2], columns) == 0) {
    fail("its weights '{}' are {}, which does not divide into queries, keys and values of the widths {}",
         node.input_name(1), to_string(node.input(1).type()), to_string(widths));
  }
  const auto part = [&](const Size& first, const Size& count) {
    Value y = project(first, count);
    if (node.has_input(2)) {
      const Value all = fitted(node, 2, {{columns}}, "the columns of the weights");
      y = y + broadcast_to(convert(slice_axis(all, 0, first, count), y.element()), y.shape());
    }
    return split_heads(convert(y, type), node.integer("num_heads"));
  };
  Attended x{part(0, widths[0]), part(widths[0], widths[1]), part(widths[0] + widths[1], widths[2])};
  if (node.has_input(past)) {
    x.past_key = library::slice_at(node.input_of_rank(past, 5), 0, 0);
    x.past_value = library::slice_at(node.input(past), 0, 1);
  }
  const Values results = attend(node, x, mask, bias);
  if (!node.has_output(1)) return {results[0]};
  return {results[0], ir::stack({results[1], results[2]}, 0)};
}

Values self_attention(Node& node) {
  node.refuse_input(6, "past_sequence_length");
  const auto project = [&](const Size& first, const Size& count) {
    return matmul(node.input_of_rank(0, 3), slice_axis(node.input(1), 1, first, count));
  };
  return attend_to_self(node, project, node.input(0).element(), 3, 4, 5);
}

Values quantized_self_attention(Node& node) {
  const Value left = library::centred(node.input_of_rank(0, 3), single(node, 6));
  const auto project = [&](const Size& first, const Size& count) {
    const Value steps = slice_axis(node.input(1), 1, first, count);
    const auto of_columns = [&](Value all, Value like) {
      if (!all || all.rank() == 0) return all;
      return broadcast_to(slice_axis(all, 0, first, count), like.shape());
    };
    const Shape columns{node.input(1).extent(1)};
    const Value total = matmul(left, library::centred(steps, of_columns(spread(node, 7, columns, 0), steps)));
    return scaled_sums(total, needed_single(node, 3), of_columns(needed_spread(node, 4, columns, 0), total));
  };
  return attend_to_self(node, project, node.input(3).element(), 5, 8, std::nullopt);
}

Values multi_head_attention(Node& node) {
  node.refuse_input(8, "past_sequence_length");
  node.refuse_input(9, "cache_indirection");
  node.refuse_output(3, "qk");
  if (!node.has_input(1) || !node.has_input(2))
    fail(
        "packed queries, keys and values are not supported; optimise the model for the CPU, which keeps them "
        "apart");
  const Size width = node.input_of_rank(0, 3).extent(2);
  const auto part = [&](int position) {
    // Keys and values that come in heads are from an earlier call, and have had their bias.
    if (position > 0 && node.input(position).rank() == 4) return node.input(position);
    Value x = node.input_of_rank(position, 3);
    if (node.has_input(3))
      x = x + broadcast_to(slice_axis(node.input_of_rank(3, 1), 0, position * width, x.extent(2)), x.shape());
    return split_heads(x, node.integer("num_heads"));
  };
  return attend(node, {part(0), part(1), part(2), node.input_or_null(6), node.input_or_null(7)}, 4, 5);
}

/// `positions` is [batch, time], and the tables of cosines and of sines are the input `tables` and the next.
Value rotated(const Node& node, Value x, Value positions, int tables, const Size& pairs, bool interleaved) {
  const auto rows = [&](int position) {
    return take(slice_axis(widened(node.input_of_rank(position, 2)), 1, 0, pairs), 0, positions);
  };
  const Value cosine = rows(tables);
  return convert(library::rotate_pairs(widened(x), cosine, rows(tables + 1), interleaved), x.element());
}

/// [batch, time]
Value steps_in(Value x) { return iota(x.graph(), {I64, {x.extent(0), x.extent(2)}}, 1); }

Value rotary_embedding(Node& node) {
  node.allow_only("is_packed_batching", 0);
  if (node.number("scale", 1) != 1) fail("the attribute 'scale' is not supported; scale the tables instead");
  const Value given = node.input(0);
  const int64_t width = node.integer("rotary_embedding_dim", 0);
  const int64_t heads = node.integer("num_heads", 0);
  const Size pairs = width == 0 ? node.input_of_rank(2, 2).extent(1) : width / 2;
  const Value x = given.rank() == 3
                      ? split_heads(given, width == 0 ? floor_div(given.extent(2), max(2 * pairs, 1)) : heads)
                      : node.input_of_rank(0, 4);
  const Value steps = steps_in(x);
  const Value positions = node.input(1).rank() < 2 ? steps + convert(node.scalar_input(1), I64)
                                                   : stretched(node, node.input(1), steps.shape());
  const Value y = rotated(node, x, positions, 2, pairs, node.flag("interleaved", false));
  return given.rank() == 3 ? library::merge_heads(y) : y;
}

void check_group_attention(Node& node) {
  int position = 11;
  for (const char* role :
       {"head_sink", "k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"})
    node.refuse_input(position++, role);
  node.refuse_output(3, "output_qk");
  node.allow_only("causal", 1);
  for (const char* name : {"qk_output", "sliding_window_cache", "kv_cache_bit_width"})
    node.allow_only(name, 0);
  if (node.integer("smooth_softmax", 0) != -1) node.allow_only("smooth_softmax", 0);
  node.choice("k_quant_type", {"NONE"});
  node.choice("v_quant_type", {"NONE"});
  node.ignore({"qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"});  // They go with the weights above.
}

Values group_inputs(Node& node) {
  const int64_t heads = node.integer("num_heads");
  const int64_t shared = node.integer("kv_num_heads");
  if (!node.has_input(1))
    return library::split(split_heads(node.input(0), Size(heads) + 2 * Size(shared)), 1,
                          {heads, shared, shared});
  return {split_heads(node.input(0), heads), split_heads(node.input(1), shared),
          split_heads(node.input(2), shared)};
}

/// The cache either grows, or has room and keeps its length. Each row's new keys go after its own earlier
/// ones.
Values group_query_attention(Node& node) {
  check_group_attention(node);
  ir::Graph& graph = node.graph();
  Values x = group_inputs(node);
  const Size batch = x[0].extent(0);
  const Size count = x[0].extent(2);
  const Size total = node.size(6);
  const Value is_prompt = size_value(graph, equals(total, count), Bool);
  const Value last = convert(with_shape(library::flattened(node.input(5)), {batch}), I64);
  const Value earlier = select(is_prompt, 0, last - size_value(graph, count - 1));
  const Value steps = steps_in(x[0]);
  const Value times = steps + along(earlier, steps, {0});
  const bool interleaved = node.flag("rotary_interleaved", false);
  if (node.flag("do_rotary", false)) {
    Value positions = times;
    if (node.has_input(9)) {
      const Value given = stretched(node, convert(node.input_of_rank(9, 2), I64), steps.shape());
      positions = select(is_prompt, steps + library::slice_at(library::flattened(given), 0, 0), given);
    }
    for (const int i : {0, 1})
      x[i] = rotated(node, x[i], positions, 7, node.input_of_rank(7, 2).extent(1), interleaved);
  }
  const auto cache = [&](Value now, int past) {
    const Value before = node.has_input(past) ? node.input_of_rank(past, 4) : slice_axis(now, 2, 0, 0);
    return scatter(library::with_length(before, 2, max(total, before.extent(2))), {0, 2},
                   {library::positions(graph, batch), earlier}, expand_axes(now, {1}), std::nullopt,
                   ir::OutOfRange::Drop);
  };
  const Value key = cache(x[1], 3);
  const Value value = cache(x[2], 4);
  Value scores = scores_of(node, x[0], key);
  if (const double cap = node.number("softcap", 0); cap > 0) scores = tanh(scores / cap) * cap;
  if (node.has_input(10)) {
    const Value bias = library::with_length(widened(node.input_of_rank(10, 4)), 3, key.extent(2));
    scores = scores + stretched(node, bias, scores.shape());
  }
  const Value age = along(times, scores, {0, 2}) - positions_in(scores, 3);
  const int64_t window = node.integer("local_window_size", -1);
  const Value is_visible = window < 0 ? age >= 0 : (age >= 0) & (age < static_cast<double>(window));
  return {weighed(library::mask_scores(scores, is_visible), value), key, value};
}

}  // namespace

OperatorTable fused_attention_operators() {
  return {
      {"com.microsoft.Attention", 1, self_attention, 7},
      {"com.microsoft.QAttention", 1, quantized_self_attention, 9},
      {"com.microsoft.MultiHeadAttention", 1, multi_head_attention, 10},
      {"com.microsoft.GroupQueryAttention", 1, group_query_attention, 17},
      {"com.microsoft.RotaryEmbedding", 1, rotary_embedding, 4},
  };
}

}  // namespace ferrule::import::onnx
