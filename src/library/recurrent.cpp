#include "library/recurrent.hpp"

#include "library/indexing.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::library {
namespace {

using namespace ir;

/// Gives the next states, the output first, from one step's projected inputs.
using Step = std::function<Values(Value projected, const Values& states)>;

Value affine(Value x, Value weights, Value bias = {}, const std::function<Value(Value)>& own_product = {}) {
  const Value product = own_product ? own_product(x) : dot(x, weights, {{x.rank() - 1}, {1}});
  return bias ? product + broadcast_to(bias, product.shape()) : product;
}

Value both_biases(const RecurrentLayer& layer) {
  if (layer.input_bias && layer.state_bias) return layer.input_bias + layer.state_bias;
  return layer.input_bias ? layer.input_bias : layer.state_bias;
}

/// Some of the `total` equal blocks along `axis`.
Value blocks(Value x, int axis, int total, int first, int count = 1) {
  if (!x) return x;
  const Size length = floor_div(x.extent(axis), total);
  return slice_axis(x, axis, length * first, length * count);
}

Values run(Value x, Values states, const RecurrentLayer& layer, Value bias, const Step& step) {
  if (x.rank() != 3 || std::ranges::any_of(states, [](Value state) { return state.rank() != 2; })) {
    fail("a recurrent layer needs [time, batch, features] and states of [batch, width], but has {} and {}",
         to_string(x.type()), to_string(states[0].type()));
  }
  Graph& graph = x.graph();
  const Size steps = x.extent(0);
  for (Value& state : states) state = with_shape(state, {x.extent(1), state.extent(1)});
  // As one matrix, so that the rows of each step lie together, whatever order the input has in memory.
  const Value rows =
      affine(reshape(x, {steps * x.extent(1), x.extent(2)}), layer.input_weights, bias, layer.input_product);
  const Value projected = reshape(rows, {steps, x.extent(1), rows.extent(1)});
  const Value outputs = full(graph, {x.element(), joined({steps}, states[0].shape())}, 0);
  return repeat(graph, steps, joined({outputs}, states), [&](Value index, const Values& carried) {
    const Value time = layer.reverse ? size_value(graph, steps - 1) - index : index;
    const Values before = subrange(carried, 1);
    Values after = step(take(projected, 0, time), before);
    Value output = after[0];
    if (layer.lengths) {
      const Value is_live = time < convert(layer.lengths, ElementType::I64);
      output = select(along(is_live, output, {0}), output, 0);
      for (int i = 0; i < after.size(); ++i)
        after[i] = select(along(is_live, after[i], {0}), after[i], before[i]);
    }
    return joined({put(carried[0], 0, time, output)}, after);
  });
}

}  // namespace

Values simple_rnn(Value x, Value hidden, const RecurrentLayer& layer) {
  return run(x, {hidden}, layer, both_biases(layer), [&](Value projected, const Values& states) {
    return Values{layer.candidate(affine(states[0], layer.state_weights) + projected)};
  });
}

Values gru(Value x, Value hidden, const RecurrentLayer& layer, const GruCell& cell) {
  return run(x, {hidden}, layer, layer.input_bias, [&](Value projected, const Values& states) {
    const Value h = states[0];
    const auto from_state = [&](Value state, int first, int count) {
      return affine(state, blocks(layer.state_weights, 0, 3, first, count),
                    blocks(layer.state_bias, 0, 3, first, count));
    };
    const int count = cell.resets_after_product ? 3 : 2;
    const Value recurrent = from_state(h, 0, count);
    const auto gate = [&](int block) {
      return layer.gate(blocks(recurrent, 1, count, block) + blocks(projected, 1, 3, block));
    };
    const Value reset = gate(cell.reset);
    const Value kept = gate(1 - cell.reset);
    const Value past =
        cell.resets_after_product ? reset * blocks(recurrent, 1, 3, 2) : from_state(reset * h, 2, 1);
    const Value candidate = layer.candidate(past + blocks(projected, 1, 3, 2));
    return Values{(1 - kept) * candidate + kept * h};
  });
}

Values lstm(Value x, Value hidden, Value memory, const RecurrentLayer& layer, const LstmCell& cell) {
  return run(x, {hidden, memory}, layer, both_biases(layer), [&](Value projected, const Values& states) {
    const Value recurrent = affine(states[0], layer.state_weights, {}, layer.state_product);
    const auto drive_of = [&](int block) {
      return blocks(recurrent, 1, 4, block) + blocks(projected, 1, 4, block);
    };
    const auto gate = [&](int block, int peephole, Value seen) {
      const Value drive = drive_of(block);
      return layer.gate(
          cell.peepholes ? drive + along(blocks(cell.peepholes, 0, 3, peephole), seen, {1}) * seen : drive);
    };
    const Value admitted = gate(cell.input, 0, states[1]);
    const Value kept = cell.couples_gates ? 1 - admitted : gate(cell.forget, 2, states[1]);
    const Value c = kept * states[1] + admitted * layer.candidate(drive_of(cell.update));
    const Value h = gate(cell.output, 1, c) * cell.squash(c);
    return Values{cell.projection ? affine(h, cell.projection) : h, c};
  });
}

}  // namespace ferrule::library
