#include "import/draft.hpp"
#include "import/onnx/broadcasting.hpp"
#include "import/onnx/operators.hpp"
#include "library/attention.hpp"
#include "library/einsum.hpp"
#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/precision.hpp"
#include "library/statistics.hpp"

namespace ferrule::import::onnx {
namespace {

using ir::Shape;
using ir::Size;
using ir::Value;
using ir::Values;
using library::along;
using library::regroup;
using library::widened;

/// An input as [batch, heads, time, width].
Value by_heads(Node& node, int position, std::string_view count) {
  node.ignore({count});
  return node.input(position).rank() == 3 ? library::split_heads(node.input(position), node.integer(count))
                                          : node.input_of_rank(position, 4);
}

Value like_query(Node& node, Value y) {
  return convert(node.input(0).rank() == 3 ? library::merge_heads(y) : y, node.input(0).element());
}

Value scores_of(Node& node, Value query, Value key) {
  const Value scores = library::attention_scores(
      query, key, node.has("scale") ? std::optional(node.number("scale", 1)) : std::nullopt);
  const bool wants_double = element_type(node.integer("softmax_precision", 1)) == ElementType::F64;
  return wants_double ? convert(scores, ElementType::F64) : scores;
}

/// A mask that is too short leaves out the last keys.
Value full_length_mask(Value mask, const Size& keys) {
  if (mask.rank() == 0) return mask;
  Shape high(mask.rank(), 0);
  high.back() = keys - mask.shape().back();
  const double excluded = mask.element() == ElementType::Bool ? 0 : -library::kInfinity;
  if (!is_float(mask.element()) && mask.element() != ElementType::Bool)
    mask = convert(mask, ElementType::F32);
  return mask.shape().back() == 1
             ? mask
             : pad(mask, scalar(mask.graph(), mask.element(), excluded), Shape(mask.rank(), 0), high);
}

Values attention(Node& node) {
  const auto with_past = [&](int position, int past) {
    const Value now = by_heads(node, position, "kv_num_heads");
    return node.has_input(past) ? ir::concat({node.input(past), now}, 2) : now;
  };
  const Value key = with_past(1, 4);
  const Value value = with_past(2, 5);
  const Value raw = scores_of(node, by_heads(node, 0, "q_num_heads"), key);
  const double cap = node.number("softcap", 0);
  const Value capped = cap > 0 ? tanh(raw / cap) * cap : raw;
  Value masked = capped;
  if (node.has_input(3))
    masked = library::mask_scores(
        masked, stretched(node, full_length_mask(node.input(3), key.extent(2)), masked.shape()));
  if (node.flag("is_causal", false))
    masked = library::mask_future(masked, node.has_input(4) ? node.input(4).extent(2) : 0);
  if (node.has_input(6))
    masked =
        library::mask_scores(masked, library::positions_in(masked, 3) < along(node.input(6), masked, {0}));
  const Value weights = library::masked_softmax(masked, 3);
  const Value stage =
      Values{raw, capped, masked, weights}[to_axis(node.integer("qk_matmul_output_mode", 0), 4)];
  return {like_query(node, library::weigh_values(weights, value)), key, value,
          convert(stage, node.input(0).element())};
}

Value flex_attention(Node& node) {
  const auto modified = [&](std::string_view name, Value x) {
    if (!node.has(name)) return x;
    const Values results = to_tensors(node.subgraph(name)({{x}}));
    if (results.size() != 1) fail("its {} must give one result", name);
    return with_shape(results[0], x.shape());
  };
  const Value scores =
      modified("score_mod", scores_of(node, node.input_of_rank(0, 4), node.input_of_rank(1, 4)));
  return library::weigh_values(modified("prob_mod", library::masked_softmax(scores, 3)), node.input(2));
}

Value rotary_embedding(Node& node) {
  const Value x = widened(by_heads(node, 0, "num_heads"));
  const int64_t given = node.integer("rotary_embedding_dim", 0);
  const Size half = floor_div(given == 0 ? x.extent(3) : given, 2);
  const auto table = [&](int position) {
    const Value all = widened(node.input(position));
    return slice_axis(node.has_input(3) ? take(all, 0, node.input(3)) : all, 2, 0, half);
  };
  const Value cosines = table(1);
  return like_query(node, library::rotate_pairs(x, cosines, table(2), node.flag("interleaved", false)));
}

/// The state of each head is a matrix from keys to values, which decays and is corrected at each step.
Values linear_attention(Node& node) {
  node.ignore({"chunk_size"});
  ir::Graph& graph = node.graph();
  const std::string_view rule = node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const Size heads = node.integer("kv_num_heads");
  const auto of_heads = [&](int position, const Size& count) {
    return library::split_heads(widened(node.input(position)), count);
  };
  const Value key = of_heads(1, heads);
  const Value value = of_heads(2, heads);
  const Value query = regroup(of_heads(0, node.integer("q_num_heads")), 1, 2, {heads, -1});
  const Value decay = rule.starts_with("gated") ? exp(of_heads(4, heads)) : Value{};
  const Value rate = rule.ends_with("delta") ? of_heads(5, node.input_of_rank(5, 3).extent(2)) : Value{};
  const ir::Type type{key.element(), {key.extent(0), heads, key.extent(3), value.extent(3)}};
  const Value start =
      node.has_input(3) ? with_shape(convert(node.input(3), type.element), type.shape) : full(graph, type, 0);
  const Draft step(graph, {{ElementType::I64, {}}, type}, [&](const Values& parameters) {
    const auto now = [&](Value x) { return take(x, x.rank() - 2, parameters[0]); };
    Value state = parameters[1];
    Value written = now(value);
    if (decay) state = state * along(now(decay), state, {0, 1, 2});
    if (rate)
      written = (written - library::einsum("bhkv,bhk->bhv", {state, now(key)})) *
                broadcast_to(now(rate), written.shape());
    state = state + along(now(key), state, {0, 1, 2}) * along(written, state, {0, 1, 3});
    return Values{state, matmul(now(query), state)};
  });
  const Values results = scan(graph, key.extent(2), {start}, step);
  const Value y = regroup(move_axis(results[1], 0, 1), 2, 5, {-1});
  const double scale = node.number("scale", 0);
  return {convert(scale == 0 ? y / sqrt(size_value(graph, key.extent(3), y.element())) : y * scale,
                  node.input(0).element()),
          convert(results[0], node.input(node.has_input(3) ? 3 : 0).element())};
}

}  // namespace

OperatorTable attention_operators() {
  return {
      {"Attention", 23, attention},
      {"RotaryEmbedding", 23, rotary_embedding},
      {"LinearAttention", 27, linear_attention},
      {"ai.onnx.preview.FlexAttention", 1, flex_attention},
  };
}

}  // namespace ferrule::import::onnx
