// The scales and zero points among a node's inputs. One that does not fit its tensor is an error that names
// it.
#pragma once

#include "import/onnx/node.hpp"

namespace ferrule::import::onnx {

// Each of these three is null if the node lacks the input.

/// One number for a whole tensor.
ir::Value single(const Node& node, int position);
/// A scalar if there is one number for all. Else it is given `shape`, from a list along `axis` or by
/// broadcasting.
ir::Value spread(const Node& node, int position, const ir::Shape& shape, int64_t axis);
/// As `spread`, but with a `block` above 0 there is one number for each run of so many along `axis`.
ir::Value spread_blocks(const Node& node, int position, const ir::Shape& shape, int64_t axis, int64_t block);

// The same for inputs that are not optional.
ir::Value needed_single(const Node& node, int position);
ir::Value needed_spread(const Node& node, int position, const ir::Shape& shape, int64_t axis);

/// `shape` with the number of blocks along `axis`.
ir::Shape shape_of_blocks(ir::Shape shape, int axis, int64_t block);
/// An input that has one of these shapes, as the first of them.
ir::Value fitted(const Node& node, int position, const std::vector<ir::Shape>& shapes,
                 std::string_view purpose);

/// An input less its zero point, as I32.
ir::Value centred(const Node& node, int position, int zero, int64_t axis);
/// I32 sums of products as real numbers.
ir::Value scaled_sums(ir::Value total, ir::Value left_scale, ir::Value right_scale);

struct Quantized {
  ir::Value steps;
  ir::Value scale;
  ir::Value zero;
};

/// As U8, over the range of `x` and 0.
Quantized quantize_dynamically(ir::Value x);
/// The product of `x`, so quantised, with I32 `weights` that are centred. `scale` is theirs, for each column.
ir::Value dynamic_product(const Node& node, ir::Value x, ir::Value weights,
                          const std::function<ir::Value(const ir::Shape& product)>& scale);

}  // namespace ferrule::import::onnx
