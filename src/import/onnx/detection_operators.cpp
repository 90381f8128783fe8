// Pooling in regions of an image, and choosing among boxes.
#include "import/onnx/operators.hpp"
#include "library/indexing.hpp"
#include "library/regions.hpp"
#include "library/suppression.hpp"

namespace ferrule::import::onnx {
namespace {

using enum ElementType;
using ir::Value;
using ir::Values;

Value align_regions(Node& node) {
  const bool is_shifted =
      node.choice("coordinate_transformation_mode", {node.opset() < 16 ? "output_half_pixel" : "half_pixel",
                                                     "half_pixel", "output_half_pixel"}) == "half_pixel";
  return library::align_regions(node.input_of_rank(0, 4), node.input_of_rank(1, 2), node.input(2),
                                {.bins = {node.integer("output_height", 1), node.integer("output_width", 1)},
                                 .scale = node.number("spatial_scale", 1),
                                 .samples = node.integer("sampling_ratio", 0),
                                 .is_shifted = is_shifted,
                                 .takes_mean = node.choice("mode", {"avg", "max"}) == "avg"});
}

Value pool_regions(Node& node) {
  const Value rows = node.input_of_rank(1, 2);
  const Dims bins = node.integers("pooled_shape");
  if (bins.size() != 2) fail("its pooled_shape must have two entries");
  return library::pool_regions(node.input_of_rank(0, 4), slice_axis(rows, 1, 1, 4),
                               library::slice_at(rows, 1, 0), bins, node.number("spatial_scale", 1));
}

Value suppress_overlaps(Node& node) {
  ir::Graph& graph = node.graph();
  Value boxes = node.input_of_rank(0, 3);
  const Value scores = node.input_of_rank(1, 3);
  if (node.flag("center_point_box", false)) {
    const Values parts = library::split(boxes, 2, {2, 2});
    boxes = ir::concat({parts[0] - parts[1] * 0.5, parts[0] + parts[1] * 0.5}, 2);
  }
  const Value most = node.has_input(2) ? node.scalar_input(2) : integer(graph, I64, 0);
  const auto known = node.context().known.sizes(most);
  const bool is_modest = known && provably_at_most(known->front(), ir::kMaxSize);
  return library::suppress_overlaps(
      boxes, scores, most, is_modest ? known->front() : scores.extent(2),
      node.has_input(3) ? node.scalar_input(3) : scalar(graph, boxes.element(), 0),
      node.has_input(4) ? node.scalar_input(4) : Value{});
}

}  // namespace

OperatorTable detection_operators() {
  return {
      {"RoiAlign", 10, align_regions},
      {"MaxRoiPool", 1, pool_regions},
      {"NonMaxSuppression", 10, suppress_overlaps},
  };
}

}  // namespace ferrule::import::onnx
