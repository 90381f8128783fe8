// The operators of torchvision.
#include <cmath>

#include "import/torch/operators.hpp"
#include "library/indexing.hpp"
#include "library/regions.hpp"
#include "library/suppression.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using library::slice_at;

Value of_rank(Node& node, Key key, int rank) {
  const Value x = node.tensor(key);
  if (x.rank() != rank) fail("expected {} axes, but found {}", rank, to_string(x.type()));
  return x;
}

Value suppress_overlaps(Node& node) {
  const Value given = of_rank(node, "dets", 2);
  const Size& count = given.extent(0);
  // A box whose corners are the wrong way round overlaps nothing.
  const Values corners = library::split(given, 1, {2, 2});
  const Value boxes = concat({corners[0], maximum(corners[0], corners[1])}, 1);
  const Value scores = of_rank(node, "scores", 1);
  // PyTorch sorts NaN first.
  const Value ranks = select(is_nan(scores), INFINITY, scores);
  // torchvision compares with a double, so the threshold is rounded down.
  const double threshold = node.number("iou_threshold");
  const auto near = static_cast<float>(threshold);
  const double below = boxes.element() == ElementType::F64
                           ? threshold
                           : (near > threshold ? std::nextafter(near, -INFINITY) : near);
  const Value kept = library::suppress_overlaps(expand_axes(boxes, {0}), expand_axes(ranks, {0, 1}),
                                                size_value(node.graph(), count), count,
                                                scalar(node.graph(), boxes.element(), below), {});
  // torchvision traces with a count of 2 or more.
  node.scope().context.needless_conditions.push_back(at_least(kept.extent(0), 2));
  return slice_at(kept, 1, 2);
}

/// Each row is an image's number and a box.
Value align_regions(Node& node) {
  const Value rows = of_rank(node, "rois", 2);
  // For the message of reverse mode, which cannot go through a loop of that many turns.
  if (node.integer("sampling_ratio") <= 0)
    node.graph().set_origin(node.call().place + ", which needs a sampling_ratio above 0 for a bound");
  return library::align_regions(of_rank(node, "input", 4), slice_axis(rows, 1, 1, 4), slice_at(rows, 1, 0),
                                {.bins = {node.size("pooled_height"), node.size("pooled_width")},
                                 .scale = node.number("spatial_scale"),
                                 .samples = node.integer("sampling_ratio"),
                                 .is_shifted = node.flag("aligned")});
}

Value pool_regions(Node& node) {
  const Value rows = of_rank(node, "rois", 2);
  return library::pool_regions(of_rank(node, "input", 4), slice_axis(rows, 1, 1, 4), slice_at(rows, 1, 0),
                               {node.integer("pooled_height"), node.integer("pooled_width")},
                               node.number("spatial_scale"));
}

}  // namespace

OperatorTable detection_operators() {
  return {
      {"torchvision.nms.default", suppress_overlaps},
      {"torchvision.roi_align.default", align_regions},
      {"torchvision.roi_pool.default", pool_regions},
  };
}

}  // namespace ferrule::import::torch
