// Pooling in regions of an image, and choosing among boxes.
#include "import/onnx/operators.hpp"
#include "library/floats.hpp"
#include "library/found_sizes.hpp"
#include "library/indexing.hpp"
#include "library/precision.hpp"

namespace ferrule::import::onnx {
namespace {

using enum ElementType;
using ir::Shape;
using ir::Value;
using ir::Values;
using library::along;
using library::slice_at;

/// The number of samples in a bin may come from data, so a loop runs over them for each region.
Value align_regions(Node& node) {
  ir::Graph& graph = node.graph();
  const Value x = library::widened(node.input_of_rank(0, 4));
  const bool is_shifted =
      node.choice("coordinate_transformation_mode", {node.opset() < 16 ? "output_half_pixel" : "half_pixel",
                                                     "half_pixel", "output_half_pixel"}) == "half_pixel";
  const bool takes_mean = node.choice("mode", {"avg", "max"}) == "avg";
  const Value boxes = convert(node.input_of_rank(1, 2), x.element()) * node.number("spatial_scale", 1) -
                      (is_shifted ? 0.5 : 0);
  const Shape bins{node.integer("output_height", 1), node.integer("output_width", 1)};
  const Shape shape = joined({boxes.extent(0)}, bins);
  const auto ratio = static_cast<double>(node.integer("sampling_ratio", 0));
  Values starts;
  Values lengths;
  Values counts;
  for (int k = 0; k < 2; ++k) {
    starts.push_back(broadcast(slice_at(boxes, 1, 1 - k), shape, {0}));
    const Value length = broadcast(slice_at(boxes, 1, 3 - k), shape, {0}) - starts[k];
    lengths.push_back((is_shifted ? length : maximum(length, 1)) / size_value(graph, bins[k], x.element()));
    counts.push_back(ratio > 0 ? full_like(length, ratio)
                               : select(library::is_finite(length), maximum(ceil(lengths[k]), 0), 0));
  }
  const Value images = broadcast(node.input(2), shape, {0});
  const Value pixels = move_axis(x, 1, 3);
  const Value all = counts[0] * counts[1];
  const Value start =
      full(graph, {x.element(), joined(shape, {x.extent(1)})}, takes_mean ? 0 : -library::kInfinity);
  const auto spread = [&](Value y) { return along(y, start, {0, 1, 2}); };
  const Value most = convert(reduce(ir::BinaryOp::Max, all, {0, 1, 2}), I32);
  const Value total = ir::while_loop(
      {integer(graph, I32, 0), start}, [&](const Values& s) { return s[0] < most; },
      [&](const Values& s) {
        const Value round = convert(s[0], x.element());
        Value is_inside = full(graph, {Bool, shape}, 1);
        Values at;
        for (int k = 0; k < 2; ++k) {
          const Value step = k == 0 ? floor(round / counts[1]) : round % counts[1];
          const Value place =
              starts[k] + (iota(graph, all.type(), k + 1) + (step + 0.5) / counts[k]) * lengths[k];
          const Value extent = size_value(graph, x.extent(k + 2), x.element());
          is_inside = is_inside & (place >= -1) & (place <= extent);
          at.push_back(minimum(maximum(place, 0), extent - 1));
        }
        // The maximum is that of the weighted corners, as in ONNX's reference.
        const ir::BinaryOp combine = takes_mean ? ir::BinaryOp::Add : ir::BinaryOp::Max;
        Value result = s[1];
        for (int corner = 0; corner < 4; ++corner) {
          const Values whole{floor(at[0]) + (corner >> 1), floor(at[1]) + (corner & 1)};
          const Value weight = (1 - abs(at[0] - whole[0])) * (1 - abs(at[1] - whole[1]));
          const Value read =
              library::take_points(pixels, {images, convert(whole[0], I64), convert(whole[1], I64)});
          result = binary(combine, result, select(spread(is_inside), read * spread(weight), 0));
        }
        return Values{s[0] + 1, select(spread(round < all), result, s[1])};
      })[1];
  return convert(move_axis(select(spread(all > 0), takes_mean ? total / spread(all) : total, 0), 3, 1),
                 node.input(0).element());
}

/// Each bin is the maximum over whole elements, or 0 if it has none.
Value pool_regions(Node& node) {
  const Value x = node.input_of_rank(0, 4);
  const Value boxes = library::widened(node.input_of_rank(1, 2));
  const Dims bins = node.integers("pooled_shape");
  if (bins.size() != 2) fail("its pooled_shape must have two entries");
  const double scale = node.number("spatial_scale", 1);
  Value y = take(x, 0, convert(slice_at(boxes, 1, 0), I64));
  for (int k = 0; k < 2; ++k) {
    const ir::Type type{boxes.element(), {boxes.extent(0), bins[k], x.extent(k + 2)}};
    const auto edge = [&](int column) {
      return broadcast(unary(ir::UnaryOp::RoundAway, slice_at(boxes, 1, column) * scale), type.shape, {0});
    };
    const Value length = maximum(edge(4 - k) - edge(2 - k) + 1, 1) / static_cast<double>(bins[k]);
    const Value bin = iota(node.graph(), type, 1);
    const Value at = iota(node.graph(), type, 2) - edge(2 - k);
    const Value wide = broadcast(y, joined(y.shape(), {bins[k]}), {0, 1, 2, 3});
    const Value is_inside = (at >= floor(bin * length)) & (at < ceil((bin + 1) * length));
    y = reduce(ir::BinaryOp::Max, select(along(is_inside, wide, {0, 4, 2}), wide, -library::kInfinity), {2});
  }
  return select(equal(y, -library::kInfinity), 0, y);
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
