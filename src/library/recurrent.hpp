// One direction of one recurrent layer. The inputs of all steps go through their weights in one product, and
// only the product with the state is in the loop.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

using Activation = std::function<ir::Value(ir::Value)>;

/// The weights have one block of rows for each gate. Members that the cell does without are null.
struct RecurrentLayer {
  ir::Value input_weights;  ///< [gates*hidden, inputs]
  ir::Value state_weights;  ///< [gates*hidden, outputs]
  ir::Value input_bias;     ///< [gates*hidden]
  ir::Value state_bias;
  ir::Value lengths;  ///< [batch]. Past its length a row keeps its state, and its output is 0.
  bool reverse = false;
  Activation gate = ir::logistic;
  Activation candidate = ir::tanh;
  /// For an LSTM: if set, these take the place of the products of a matrix with the two weights.
  std::function<ir::Value(ir::Value)> input_product;
  std::function<ir::Value(ir::Value)> state_product;
};

struct LstmCell {
  /// The block of each gate.
  int input;
  int forget;
  int update;
  int output;
  ir::Value peepholes;         ///< [3*hidden], for the input, output and forget gates.
  ir::Value projection;        ///< [outputs, hidden]
  bool couples_gates = false;  ///< The forget gate is one less the input gate.
  Activation squash = ir::tanh;
};

struct GruCell {
  int reset;  ///< The block of the reset gate, 0 or 1. The update gate has the other, and the candidate 2.
  bool resets_after_product;
};

// `x` is [time, batch, inputs] and each state [batch, width]. The results are the outputs of all steps, and
// then the last states.

ir::Values simple_rnn(ir::Value x, ir::Value hidden, const RecurrentLayer& layer);
ir::Values gru(ir::Value x, ir::Value hidden, const RecurrentLayer& layer, const GruCell& cell);
ir::Values lstm(ir::Value x, ir::Value hidden, ir::Value memory, const RecurrentLayer& layer,
                const LstmCell& cell);

}  // namespace ferrule::library
