// Embeddings, attention and recurrent layers.
#include "import/torch/operators.hpp"
#include "library/activations.hpp"
#include "library/attention.hpp"
#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "library/precision.hpp"
#include "library/random.hpp"
#include "library/recurrent.hpp"
#include "library/slopes.hpp"
#include "library/statistics.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using enum ElementType;
using library::along;

/// The row at "padding_idx" learns nothing.
Value embedding(Node& node) {
  node.ignore({"scale_grad_by_freq", "sparse"});
  const Value rows = take(node.tensor(0), 0, node.tensor(1));
  const Size padding = node.size("padding_idx", -1);
  if (provably_at_most(padding, -1) || !is_float(rows.element())) return rows;
  const Value is_padding = along(equal(convert(node.tensor(1), I64), size_value(node.graph(), padding)), rows,
                                 axis_range(0, rows.rank() - 1));
  return library::with_slope_of(rows, select(is_padding, 0, rows));
}

Value embedding_gradient(Node& node) {
  const Value indices = convert(node.tensor(1), I64);
  const Size count = node.size("num_weights");
  Value gradient = node.operand(0);
  const Axes outer = axis_range(0, indices.rank());
  if (node.flag("scale_grad_by_freq")) {
    const Value uses = library::put_points(full(node.graph(), {gradient.element(), {count}}, 0), {indices},
                                           scalar(node.graph(), gradient.element(), 1), BinaryOp::Add);
    gradient = gradient / along(take(uses, 0, indices), gradient, outer);
  }
  gradient = select(along(equal(indices, node.number("padding_idx")), gradient, outer), 0, gradient);
  const Type table{gradient.element(), {count, gradient.extent(gradient.rank() - 1)}};
  return library::put_points(full(node.graph(), table, 0), {indices}, gradient, BinaryOp::Add);
}

/// The modes are 0 for a sum, 1 for a mean and 2 for a maximum. An empty bag gives zeros.
Value embedding_bags(Node& node) {
  node.ignore({"scale_grad_by_freq", "sparse"});
  ir::Graph& graph = node.graph();
  const Value indices = library::flattened(node.tensor(1));
  const Value offsets = library::flattened(node.tensor(2));
  const Size bags = offsets.extent(0) - (node.flag("include_last_offset") ? 1 : 0);
  const int64_t mode = node.integer("mode", 0);
  const Value one = integer(graph, I64, 1);
  const Value starts =
      library::put_points(full(graph, {I64, indices.shape()}, 0), {offsets}, one, BinaryOp::Add);
  // Only the public op counts a negative index from the end.
  const Size given = node.size("padding_idx", -1);
  const bool wraps = node.has("padding_idx") && node.call().target.starts_with("aten.embedding_bag");
  const Size padding = wraps ? library::from_start(given, node.tensor(0).extent(0)) : given;
  const Value bag = select(equal(convert(indices, I64), size_value(graph, padding)), size_value(graph, bags),
                           cumulative(BinaryOp::Add, starts, 0) - 1);
  Value rows = library::widened(take(node.tensor(0), 0, indices));
  if (node.has("per_sample_weights")) rows = rows * along(node.operand("per_sample_weights"), rows, {0});
  const BinaryOp op = mode == 2 ? BinaryOp::Max : BinaryOp::Add;
  const Value total = library::put_points(
      full(graph, {rows.element(), {bags, rows.extent(1)}}, mode == 2 ? -library::kInfinity : 0), {bag}, rows,
      op);
  const Value counts = along(
      convert(library::put_points(full(graph, {I64, {bags}}, 0), {bag}, one, BinaryOp::Add), rows.element()),
      total, {0});
  return mode == 0 ? total : (mode == 1 ? total / maximum(counts, 1) : select(counts > 0, total, 0));
}

Value dropped(Value x, double ratio) {
  return ratio == 0 ? x : library::dropout(x, scalar(x.graph(), F64, ratio), x.rank()).value;
}

Value masked_scores(Node& node) {
  node.ignore({"enable_gqa"});
  Value scores =
      library::attention_scores(node.operand("query"), node.operand("key"),
                                node.has("scale") ? std::optional(node.number("scale")) : std::nullopt);
  if (node.flag("is_causal")) scores = library::mask_future(scores, 0);
  return node.has("attn_mask") ? library::mask_scores(scores, node.tensor("attn_mask")) : scores;
}

Value attention_weights(Node& node, Value scores) {
  const int last = scores.rank() - 1;
  return node.has("attn_mask") ? library::masked_softmax(scores, last) : library::softmax(scores, {last});
}

Values attention(Node& node) {
  const Value scores = masked_scores(node);
  const Value weights = dropped(attention_weights(node, scores), node.number("dropout_p", 0));
  return {library::weigh_values(weights, node.operand("value")),
          node.has_output(1) ? library::log_sum_exp(scores, {scores.rank() - 1}) : Value{}};
}

Values attention_gradients(Node& node) {
  node.ignore({"logsumexp"});
  if (node.number("dropout_p", 0) != 0)
    fail("it would have to draw its dropout again; call eval() on the model before tracing it");
  const Value gradient = node.operand(0);
  const Value query = node.operand("query");
  const Value key = node.operand("key");
  const Value weights = attention_weights(node, masked_scores(node));
  const Value level = along(sum(gradient * node.operand("out"), {3}), weights, {0, 1, 2});
  const Value scale = node.has("scale")
                          ? node.operand("scale")
                          : 1 / sqrt(size_value(node.graph(), query.extent(3), query.element()));
  const Value to_scores =
      weights * (library::attention_scores(gradient, node.operand("value"), 1) - level) * scale;
  // Each head of the keys and values serves a run of the queries' heads.
  const auto to_heads = [&](Value scores, Value rows) {
    return sum(library::regroup(matmul(library::transposed(scores), rows), 1, 2, {key.extent(1), -1}), {2});
  };
  return {library::weigh_values(to_scores, key), to_heads(to_scores, query), to_heads(weights, gradient)};
}

/// Takes [time, batch, features], the states, the weights and, for an LSTM, perhaps a projection.
using Cell = Values (*)(Value x, const Values& states, const library::RecurrentLayer& layer,
                        Value projection);

Values lstm(Value x, const Values& states, const library::RecurrentLayer& layer, Value projection) {
  if (states.size() != 2) fail("an LSTM has two states");
  return library::lstm(x, states[0], states[1], layer,
                       {.input = 0, .forget = 1, .update = 2, .output = 3, .projection = projection});
}

Values gru(Value x, const Values& states, const library::RecurrentLayer& layer, Value /*projection*/) {
  return library::gru(x, states[0], layer, {.reset = 0, .resets_after_product = true});
}

Values tanh_rnn(Value x, const Values& states, const library::RecurrentLayer& layer, Value /*projection*/) {
  return library::simple_rnn(x, states[0], layer);
}

Values relu_rnn(Value x, const Values& states, const library::RecurrentLayer& layer, Value /*projection*/) {
  library::RecurrentLayer rectified = layer;
  rectified.candidate = library::relu;
  return library::simple_rnn(x, states[0], rectified);
}

Values widened_list(Node& node, Key key) {
  const Values all = map_each(node.tensors(key), library::widened);
  if (all.empty()) fail("a list of tensors is empty");
  return all;
}

Lowering stacked(Cell cell) {
  return [cell](Node& node) {
    const int64_t layers = node.integer("num_layers");
    const int directions = node.flag("bidirectional") ? 2 : 1;
    const int time_axis = node.flag("batch_first") ? 1 : 0;
    const double dropout = node.number("dropout") * (node.flag("train") ? 1 : 0);
    const Values initial = widened_list(node, "hx");
    const Values weights = widened_list(node, "params");
    const int64_t plain = node.flag("has_biases") ? 4 : 2;
    const int64_t each = layers < 1 ? 0 : std::ssize(weights) / layers / directions;
    if (each != plain && each != plain + 1)
      fail("{} weights do not suit {} layer(s)", weights.size(), layers);
    Value x = move_axis(node.operand(0), time_axis, 0);
    std::vector<Values> last(initial.size());
    for (int64_t level = 0; level < layers; ++level) {
      Values outputs;
      for (int d = 0; d < directions; ++d) {
        const int64_t index = level * directions + d;
        const Value* own = &weights[index * each];
        const library::RecurrentLayer layer{
            own[0], own[1], plain == 4 ? own[2] : Value{}, plain == 4 ? own[3] : Value{}, {}, d == 1};
        const Values made =
            cell(x, map_each(initial, [&](Value all) { return library::slice_at(all, 0, index); }), layer,
                 each > plain ? own[plain] : Value{});
        outputs.push_back(made[0]);
        for (size_t s = 0; s + 1 < made.size(); ++s) last[s].push_back(made[s + 1]);
      }
      x = dropped(concat(outputs, 2), level + 1 < layers ? dropout : 0);
    }
    return joined({move_axis(x, 0, time_axis)},
                  map_each(last, [](const Values& states) { return stack(states, 0); }));
  };
}

Lowering single_step(Cell cell) {
  return [cell](Node& node) {
    const library::RecurrentLayer layer{node.operand("w_ih"), node.operand("w_hh"),
                                        node.operand_or_null("b_ih"), node.operand_or_null("b_hh")};
    return subrange(cell(expand_axes(node.operand(0), {0}), widened_list(node, "hx"), layer, {}), 1);
  };
}

}  // namespace

OperatorTable layer_operators() {
  return {
      {"embedding", embedding},
      {"embedding_dense_backward", embedding_gradient},
      {"embedding_bag _embedding_bag _embedding_bag_forward_only", embedding_bags},
      {"scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu", attention},
      {"_scaled_dot_product_flash_attention_for_cpu_backward", attention_gradients},
      {"lstm.input", stacked(lstm)},
      {"gru.input", stacked(gru)},
      {"rnn_tanh.input", stacked(tanh_rnn)},
      {"rnn_relu.input", stacked(relu_rnn)},
      {"lstm_cell", single_step(lstm)},
      {"gru_cell", single_step(gru)},
      {"rnn_tanh_cell", single_step(tanh_rnn)},
      {"rnn_relu_cell", single_step(relu_rnn)},
  };
}

}  // namespace ferrule::import::torch
