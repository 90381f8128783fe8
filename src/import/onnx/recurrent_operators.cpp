#include "import/onnx/named_activations.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/quantized.hpp"
#include "library/indexing.hpp"
#include "library/precision.hpp"
#include "library/quantization.hpp"
#include "library/recurrent.hpp"

namespace ferrule::import::onnx {
namespace {

using ir::Value;
using ir::Values;
using library::Activation;

/// The functions take the alphas and betas that they need, in order.
std::vector<Activation> activations(Node& node, const std::vector<std::string_view>& usual, int directions) {
  std::vector<std::string_view> names = directions == 2 ? joined(usual, usual) : usual;
  if (const AttributeProto* given = node.find("activations")) {
    if (given->strings.size() < names.size()) fail("it needs {} activations", names.size());
    names = given->strings;
  }
  std::array lists{node.numbers("activation_alpha"), node.numbers("activation_beta")};
  return map_each(names, [&](std::string_view name) { return named_activation(name, lists); });
}

/// What a cell needs for one direction.
struct Direction {
  Value x;
  Values states;
  library::RecurrentLayer layer;
  Activation squash;
  Value peepholes;
  int index;
};

/// `hidden_axis` is the axis of R that meets the state.
Values recur(Node& node, const std::vector<std::string_view>& usual, int state_count,
             const std::function<Values(const Direction&)>& cell, int hidden_axis = 2) {
  node.ignore({"hidden_size"});
  const std::string_view way = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const int count = way == "bidirectional" ? 2 : 1;
  const bool batch_first = node.flag("layout", false);
  const std::vector<Activation> functions = activations(node, usual, count);
  const auto clipped = [&](const Activation& function) -> Activation {
    if (!node.has("clip")) return function;
    return [function, limit = node.number("clip", 0)](Value x) {
      return function(minimum(maximum(x, -limit), limit));
    };
  };
  const Value x = move_axis(library::widened(node.input_of_rank(0, 3)), batch_first ? 1 : 0, 0);
  const ir::Type state_type{x.element(), {x.extent(1), node.input_of_rank(2, 3).extent(hidden_axis)}};
  if (!node.has_input(1)) fail("it lacks its weights W");
  std::vector<Values> results(1 + state_count);
  for (int d = 0; d < count; ++d) {
    const auto part = [&](int position, int rank, int axis = 0) {
      return node.has_input(position)
                 ? library::slice_at(library::widened(node.input_of_rank(position, rank)), axis, d)
                 : Value{};
    };
    const Activation* own = &functions[d * usual.size()];
    Direction direction{x, {}, {part(1, 3), part(2, 3)}, own[usual.size() - 1], part(7, 2), d};
    if (const Value bias = part(3, 2)) {
      const Values halves = library::split(bias, 0, ir::Shape(2, floor_div(bias.extent(0), 2)));
      direction.layer.input_bias = halves[0];
      direction.layer.state_bias = halves[1];
    }
    direction.layer.lengths = node.input_or_null(4);
    direction.layer.reverse = d == 1 || way == "reverse";
    direction.layer.gate = clipped(own[0]);
    direction.layer.candidate = clipped(own[usual.size() > 1 ? 1 : 0]);
    for (int s = 0; s < state_count; ++s) {
      direction.states.push_back(node.has_input(5 + s) ? part(5 + s, 3, batch_first ? 1 : 0)
                                                       : full(node.graph(), state_type, 0));
    }
    const Values made = cell(direction);
    for (size_t i = 0; i < made.size(); ++i) results[i].push_back(convert(made[i], node.input(0).element()));
  }
  const Value outputs = stack(results[0], 1);
  return joined({batch_first ? move_axis(outputs, 2, 0) : outputs},
                map_each(subrange(results, 1),
                         [&](const Values& states) { return stack(states, batch_first ? 1 : 0); }));
}

Values simple_rnn(Node& node) {
  return recur(node, {"tanh"}, 1,
               [](const Direction& d) { return library::simple_rnn(d.x, d.states[0], d.layer); });
}

Values gru(Node& node) {
  const library::GruCell cell{.reset = 1, .resets_after_product = node.flag("linear_before_reset", false)};
  return recur(node, {"sigmoid", "tanh"}, 1,
               [&](const Direction& d) { return library::gru(d.x, d.states[0], d.layer, cell); });
}

Values lstm_cell(Node& node, const Direction& d) {
  const library::LstmCell cell{.input = 0,
                               .forget = 2,
                               .update = 3,
                               .output = 1,
                               .peepholes = d.peepholes,
                               .couples_gates = node.flag("input_forget", false),
                               .squash = d.squash};
  return library::lstm(d.x, d.states[0], d.states[1], d.layer, cell);
}

Values lstm(Node& node) {
  return recur(node, {"sigmoid", "tanh", "tanh"}, 2, [&](const Direction& d) { return lstm_cell(node, d); });
}

/// The weights are transposed. The whole input is quantised at once, and the state at each step.
Values quantized_lstm(Node& node) {
  const auto cell = [&](Direction d) {
    const auto product = [&](Value steps, int position) {
      const auto parameter = [&](int at) {
        const ir::Shape full{node.input(1).extent(0), steps.extent(1)};
        const Value all = fitted(node, at, {node.input(at).rank() == 1 ? subrange(full, 0, 1) : full},
                                 "its directions and gates");
        return library::slice_at(all, 0, d.index);
      };
      const auto spread = [](Value x, const ir::Shape& shape) {
        return x.rank() == 0 ? x : broadcast_to(x, shape);
      };
      return [&node, steps, spread, scale = parameter(position), zero = parameter(position + 1)](Value x) {
        return dynamic_product(node, x, library::centred(steps, spread(zero, steps.shape())),
                               [&](const ir::Shape& shape) { return spread(scale, shape); });
      };
    };
    d.layer.input_product = product(d.layer.input_weights, 8);
    d.layer.state_product = product(d.layer.state_weights, 10);
    return lstm_cell(node, d);
  };
  return recur(node, {"sigmoid", "tanh", "tanh"}, 2, cell, 1);
}

}  // namespace

OperatorTable recurrent_operators() {
  return {
      {"RNN", 7, simple_rnn},
      {"GRU", 7, gru},
      {"LSTM", 7, lstm},
      {"com.microsoft.DynamicQuantizeLSTM", 1, quantized_lstm, 12},
  };
}

}  // namespace ferrule::import::onnx
