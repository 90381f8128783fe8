#include "library/regions.hpp"

#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/precision.hpp"
#include "support/utility.hpp"

namespace ferrule::library {

using namespace ir;
using enum ElementType;

/// The number of samples in a bin may come from data, so a loop runs over them for each region.
Value align_regions(Value x, Value boxes, Value images, const RegionSampling& form) {
  Graph& graph = x.graph();
  const ElementType type = x.element();
  const Shape& bins = form.bins;
  const bool takes_mean = form.takes_mean;
  x = widened(x);
  boxes = convert(boxes, x.element()) * form.scale - (form.is_shifted ? 0.5 : 0);
  const Shape shape = joined({boxes.extent(0)}, bins);
  const auto ratio = static_cast<double>(form.samples);
  Values starts;
  Values lengths;
  Values counts;
  for (int k = 0; k < 2; ++k) {
    starts.push_back(broadcast(slice_at(boxes, 1, 1 - k), shape, {0}));
    const Value length = broadcast(slice_at(boxes, 1, 3 - k), shape, {0}) - starts[k];
    lengths.push_back((form.is_shifted ? length : maximum(length, 1)) /
                      size_value(graph, bins[k], x.element()));
    counts.push_back(ratio > 0 ? full_like(length, ratio)
                               : select(is_finite(length), maximum(ceil(lengths[k]), 0), 0));
  }
  images = broadcast(convert(images, I64), shape, {0});
  const Value pixels = move_axis(x, 1, 3);
  const Value all = counts[0] * counts[1];
  const Value start = full(graph, {x.element(), joined(shape, {x.extent(1)})}, takes_mean ? 0 : -kInfinity);
  const auto spread = [&](Value y) { return along(y, start, {0, 1, 2}); };
  const Value most = convert(reduce(BinaryOp::Max, all, {0, 1, 2}), I32);
  const Value total = while_loop(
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
        const BinaryOp combine = takes_mean ? BinaryOp::Add : BinaryOp::Max;
        Value result = s[1];
        for (int corner = 0; corner < 4; ++corner) {
          const Values whole{floor(at[0]) + (corner >> 1), floor(at[1]) + (corner & 1)};
          const Value weight = (1 - abs(at[0] - whole[0])) * (1 - abs(at[1] - whole[1]));
          const Value read = take_points(pixels, {images, convert(whole[0], I64), convert(whole[1], I64)});
          result = binary(combine, result, select(spread(is_inside), read * spread(weight), 0));
        }
        return Values{s[0] + 1, select(spread(round < all), result, s[1])};
      })[1];
  return convert(move_axis(select(spread(all > 0), takes_mean ? total / spread(all) : total, 0), 3, 1), type);
}

Value pool_regions(Value x, Value boxes, Value images, const Dims& bins, double scale) {
  boxes = widened(boxes);
  Value y = take(x, 0, convert(images, I64));
  for (int k = 0; k < 2; ++k) {
    const Type type{boxes.element(), {boxes.extent(0), bins[k], x.extent(k + 2)}};
    const auto edge = [&](int column) {
      return broadcast(unary(UnaryOp::RoundAway, slice_at(boxes, 1, column) * scale), type.shape, {0});
    };
    const Value length = maximum(edge(3 - k) - edge(1 - k) + 1, 1) / static_cast<double>(bins[k]);
    const Value bin = iota(x.graph(), type, 1);
    const Value at = iota(x.graph(), type, 2) - edge(1 - k);
    const Value wide = broadcast(y, joined(y.shape(), {bins[k]}), {0, 1, 2, 3});
    const Value is_inside = (at >= floor(bin * length)) & (at < ceil((bin + 1) * length));
    y = reduce(BinaryOp::Max, select(along(is_inside, wide, {0, 4, 2}), wide, -kInfinity), {2});
  }
  return select(equal(y, -kInfinity), 0, y);
}

}  // namespace ferrule::library
