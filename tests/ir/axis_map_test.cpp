#include "ir/axis_map.hpp"

#include <gtest/gtest.h>

#include <set>

#include "helpers/random_program.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/builder.hpp"
#include "ir/signature.hpp"
#include "support/utility.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;
using Tensors = std::vector<Tensor>;

int64_t index_along(const Tensor& tensor, int axis, int64_t position) {
  return position / element_count(subrange(tensor.dims(), axis + 1)) % tensor.dims()[axis];
}

Tensor with_other_values_at(const Tensor& tensor, int axis, int64_t index) {
  Tensor changed = Tensor::from_bytes(tensor.type(), tensor.dims(), tensor.data());
  for (int64_t i = 0; i < tensor.count(); ++i) {
    if (index_along(tensor, axis, i) == index) changed.set_integer(i, tensor.double_at(i) == 1 ? 0 : 1);
  }
  return changed;
}

/// Changes the operand at each index along `axis`. Returns whether any result changed.
bool check_axis(const Node& node, const Tensors& inputs, const SizeBindings& sizes, int operand, int axis) {
  const std::optional<int> image = result_axis(node, operand, axis);
  if (!image) return false;
  const Tensors before = interpreter::evaluate(node, inputs, sizes);
  bool has_effect = false;
  for (int64_t index = 0; index < std::min<int64_t>(inputs[operand].dims()[axis], 3); ++index) {
    Tensors changed = inputs;
    changed[operand] = with_other_values_at(inputs[operand], axis, index);
    const Tensors after = interpreter::evaluate(node, changed, sizes);
    for (size_t k = 0; k < after.size(); ++k) {
      const int width = byte_width(after[k].type());
      for (int64_t i = 0; i < after[k].count(); ++i) {
        if (std::memcmp(before[k].data() + i * width, after[k].data() + i * width, width) == 0) continue;
        has_effect = true;
        EXPECT_EQ(index_along(after[k], *image, i), index)
            << name_of(node.op) << ", operand " << operand << ", axis " << axis;
      }
    }
  }
  return has_effect;
}

TEST(AxisMap, AgreesWithTheInterpreterOnRandomPrograms) {
  std::set<std::string> seen;
  for (uint32_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    const ir::Function function = random_program(seed);
    const Tensors arguments = random_inputs(function, seed);
    const SizeBindings sizes =
        bind_sizes(signature_of(function), map_each(arguments, [](const Tensor& x) { return x.dims(); }));
    std::unordered_map<Value, Tensor> values;
    for (size_t i = 0; i < arguments.size(); ++i) values[function.body().parameters[i]] = arguments[i];
    for (const Node* node : function.body().nodes) {
      const Tensors inputs = map_each(inputs_of(*node), [&](Value x) { return values.at(x); });
      const Tensors results = interpreter::evaluate(*node, inputs, sizes);
      for (int i = 0; i < results.size(); ++i) values[node->result(i)] = results[i];
      for (int operand = 0; operand < node->operands.size(); ++operand) {
        for (int axis = 0; axis < inputs[operand].rank(); ++axis) {
          if (check_axis(*node, inputs, sizes, operand, axis)) seen.emplace(name_of(node->op));
        }
      }
    }
  }
  for (const char* name : {"add", "bitcast", "broadcast", "reshape", "transpose", "slice", "pad", "concat",
                           "windows", "gather", "scatter", "reduce", "fold", "cumulative", "dot"})
    EXPECT_TRUE(seen.contains(name)) << name;
}

TEST(AxisMap, FindsEveryAxisThatIsKept) {
  Graph graph;
  const auto array = [&](const Shape& shape) { return graph.add_parameter({ElementType::F32, shape}); };
  const auto images = [](Value y, int operand) {
    return map_each(axis_range(0, y.operand(operand).rank()),
                    [&](int axis) { return result_axis(*y.node, operand, axis).value_or(-1); });
  };
  const Value x = array({2, 3, 4});
  const Value starts = graph.add_parameter({ElementType::I32, {5}});
  EXPECT_EQ(images(transpose(x, {2, 0, 1}), 0), (Axes{1, 2, 0}));
  EXPECT_EQ(images(reshape(x, {6, 1, 4}), 0), (Axes{-1, -1, 2}));
  EXPECT_EQ(images(broadcast(array({1, 3}), {2, 7, 3}, {0, 2}), 0), (Axes{-1, 2}));
  EXPECT_EQ(images(slice(x, {0, 1, 0}, {1, 2, 2}, {1, 1, 2}), 0), (Axes{0, -1, -1}));
  EXPECT_EQ(images(sum(x, {1}), 0), (Axes{0, -1, 1}));
  const Value rows = gather(x, {1}, {starts}, {2, 1, 4});
  EXPECT_EQ(images(rows, 0), (Axes{1, -1, 3}));
  EXPECT_EQ(images(rows, 1), (Axes{0}));
  EXPECT_EQ(images(scatter(x, {1}, {starts}, rows, std::nullopt, OutOfRange::Drop), 1), (Axes{-1, 0, -1, 2}));
  const Value product = dot(x, array({6, 3, 2}), {{0}, {2}, {1}, {1}});
  EXPECT_EQ(images(product, 0), (Axes{-1, 0, 1}));
  EXPECT_EQ(images(product, 1), (Axes{2, 0, -1}));
  EXPECT_EQ(mixed_axes(*product.node, 1), (Axes{2}));
}

}  // namespace
}  // namespace ferrule::testing
