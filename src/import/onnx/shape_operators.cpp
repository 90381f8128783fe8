// Constants, shapes, and the operators that only rearrange elements.
#include <cmath>

#include "import/onnx/broadcasting.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/stored.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"

namespace ferrule::import::onnx {
namespace {

using enum ElementType;
using ir::Axes;
using ir::Shape;
using ir::Size;
using ir::Value;

template <class Item>
Dims list_dims(const std::vector<Item>& items) {
  return {static_cast<int64_t>(items.size())};
}

Tensor constant_value(Node& node) {
  if (node.has("value_float")) return Tensor::from_doubles(F32, {}, {node.number("value_float", 0)});
  if (node.has("value_int")) return Tensor::from_integers(I64, {}, {node.integer("value_int")});
  if (const AttributeProto* list = node.find("value_floats")) {
    return Tensor::from_bytes(F32, list_dims(list->floats), list->floats.data());
  }
  if (const AttributeProto* list = node.find("value_ints")) {
    return Tensor::from_integers(I64, list_dims(list->integers), list->integers);
  }
  fail("only constants that are dense tensors of numbers are supported");
}

Items constant_item(Node& node) {
  const AttributeProto* value = node.find("value");
  if (value != nullptr && value->tensors.size() == 1)
    return {stored_item(node.context(), value->tensors[0], false)};
  return {{constant(node.graph(), constant_value(node))}};
}

Value constant_of_shape(Node& node) {
  const Tensor fill = node.has("value") ? node.tensor("value") : Tensor(F32, {});
  return broadcast(reshape(constant(node.graph(), fill), {}), node.sizes(0), {});
}

Value shape(Node& node) {
  const int64_t rank = node.input(0).rank();
  const auto position = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = position(node.integer("start", 0));
  const Shape extents =
      subrange(node.input(0).shape(), start, std::max(start, position(node.integer("end", rank))));
  return size_tensor(node.graph(), extents, list_dims(extents), I64);
}

Size range_count(Node& node) {
  const Value start = node.scalar_input(0);
  const Value limit = node.scalar_input(1);
  return node.context().finder.range_length(start, limit, node.scalar_input(2));
}

Value range(Node& node) {
  node.ignore({"stash_type"});
  const ElementType type = node.input(0).element();
  const ElementType wide = is_half(type) ? F32 : type;
  const Value index = iota(node.graph(), {wide, {range_count(node)}}, 0);
  const Value offset = index * convert(node.scalar_input(2), wide);
  return convert(offset + convert(node.scalar_input(0), wide), type);
}

Value reshape_to(Node& node) {
  const Value x = node.input(0);
  Shape shape = node.sizes(1);
  const bool zero_is_zero = node.flag("allowzero", false);
  for (int k = 0; k < shape.size(); ++k) {
    if (shape[k] == 0 && !zero_is_zero) shape[k] = x.extent(to_axis(k, x.rank()));
  }
  return library::reshape_with_rest(x, shape);
}

Value flatten(Node& node) {
  const Value x = node.input(0);
  const int64_t given = node.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : to_axis(given, x.rank());
  return reshape(x, {element_count(subrange(x.shape(), 0, axis)), element_count(subrange(x.shape(), axis))});
}

Value squeeze_axes(Node& node) {
  const Value x = node.input(0);
  if (const Dims axes = node.integers_from("axes", 1); !axes.empty())
    return squeeze(x, to_axes(axes, x.rank()));
  Axes ones;
  for (int k = 0; k < x.rank(); ++k) {
    if (node.context().rank_case.is_one(node.graph(), x.extent(k))) ones.push_back(k);
  }
  return squeeze(x, ones);
}

Value unsqueeze(Node& node) {
  const Dims axes = node.integers_from("axes", 1);
  return expand_axes(node.input(0), to_axes(axes, node.input(0).rank() + static_cast<int>(axes.size())));
}

Value permute(Node& node) {
  const Value x = node.input(0);
  if (node.has("perm")) return transpose(x, to_axes(node.integers("perm"), x.rank()));
  Axes reversed = ir::axis_range(0, x.rank());
  std::ranges::reverse(reversed);
  return transpose(x, reversed);
}

Value expand(Node& node) { return expanded(node, node.input(0), node.sizes(1)); }

Value eye_like(Node& node) {
  const Value x = node.input_of_rank(0, 2);
  const Value is_one = equal(library::depth_below_diagonal(x), -static_cast<double>(node.integer("k", 0)));
  return convert(is_one, node.has("dtype") ? element_type(node.integer("dtype")) : x.element());
}

Value depth_to_space(Node& node) {
  return library::depth_to_space(node.input(0), node.integer("blocksize"),
                                 node.choice("mode", {"DCR", "CRD"}) == "DCR");
}

}  // namespace

OperatorTable shape_operators() {
  return {
      {"Identity", 1, [](Node& node) { return node.items(); }},
      {"Constant", 1, constant_item},
      {"ConstantOfShape", 9, constant_of_shape},
      {"Shape", 1, shape},
      {"Size", 1, [](Node& node) { return size_value(node.graph(), element_count(node.input(0).shape())); }},
      {"Range", 11, range},
      {"Reshape", 5, reshape_to},
      {"Flatten", 1, flatten},
      {"Squeeze", 1, squeeze_axes},
      {"Unsqueeze", 1, unsqueeze},
      {"Transpose", 1, permute},
      {"Expand", 8, expand},
      {"Tile", 6, [](Node& node) { return library::tile(node.input(0), node.sizes(1)); }},
      {"EyeLike", 9, eye_like},
      {"DepthToSpace", 1, depth_to_space},
      {"SpaceToDepth", 1,
       [](Node& node) { return library::space_to_depth(node.input(0), node.integer("blocksize"), true); }},
  };
}

}  // namespace ferrule::import::onnx
