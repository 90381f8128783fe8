#include "library/sampling.hpp"

#include "library/indexing.hpp"
#include "library/precision.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::library {
namespace {

using namespace ir;
using enum ElementType;

int radius_of(Interpolation kind) { return kind == Interpolation::Cubic ? 2 : 1; }

/// Keys's cubic convolution kernel.
Value cubic_weight(Value distance, double a) {
  const Value d = abs(distance);
  const Value near = (d * (a + 2) - (a + 3)) * d * d + 1;
  const Value far = (((d - 5) * d + 8) * d - 4) * a;
  return select(d <= 1, near, select(d < 2, far, 0));
}

Value cubic_slope(Value distance, double a) {
  const Value d = abs(distance);
  return sign(distance) *
         select(d <= 1, (d * (3 * (a + 2)) - 2 * (a + 3)) * d, select(d < 2, ((d * 3 - 10) * d + 8) * a, 0));
}

Value computable(Value x) {
  return is_integer(x.element()) ? convert(x, byte_width(x.element()) > 2 ? F64 : F32) : widened(x);
}

/// One element that a sample reads along one axis.
struct Tap {
  Value index;
  Value weight;  ///< Null for 1.
  Value is_inside;
};

Value folded(Value at, const Size& extent, Outside outside, bool align_corners) {
  if (outside == Outside::Zeros) return at;
  const Value last = size_value(at.graph(), extent - 1, at.element());
  if (outside == Outside::Reflection) {
    const double rim = align_corners ? 0 : 0.5;
    const Value span = maximum(last + 2 * rim, 1);
    at = span - abs(abs(at + rim) % (span * 2) - span) - rim;
  }
  return minimum(maximum(at, 0), last);
}

/// The slope of `folded`.
Value folding_slope(Value at, const Size& extent, Outside outside, bool align_corners) {
  if (outside == Outside::Zeros) return full_like(at, 1);
  const Value last = size_value(at.graph(), extent - 1, at.element());
  const Value place = folded(at, extent, outside, align_corners);
  const Value slope = convert((place > 0) & (place < last), at.element());
  if (outside == Outside::Border) return slope;
  const double rim = align_corners ? 0 : 0.5;
  const Value span = maximum(last + 2 * rim, 1);
  return select((at + rim < 0) ^ (abs(at + rim) % (span * 2) >= span), -slope, slope);
}

std::vector<Tap> taps_at(Value at, const Size& extent, Interpolation kind, Outside outside,
                         bool align_corners) {
  const auto tap = [&](Value whole, Value weight) {
    const Value inside = (whole >= 0) & (whole < size_value(at.graph(), extent, at.element()));
    return Tap{convert(whole, I32), weight, inside};
  };
  if (kind != Interpolation::Cubic) at = folded(at, extent, outside, align_corners);
  if (kind == Interpolation::Nearest) return {tap(unary(UnaryOp::RoundEven, at), {})};
  const Value below = floor(at);
  const Value fraction = at - below;
  if (kind == Interpolation::Linear) return {tap(below, 1 - fraction), tap(below + 1, fraction)};
  return map_each(axis_range(-1, 3), [&](int offset) {
    return tap(folded(below + offset, extent, outside, align_corners),
               cubic_weight(fraction - offset, -0.75));
  });
}

/// Those taps, with the slopes of their weights in place of the weights.
std::vector<Tap> slopes_at(Value at, const Size& extent, Interpolation kind, Outside outside,
                           bool align_corners) {
  std::vector<Tap> taps = taps_at(at, extent, kind, outside, align_corners);
  for (int i = 0; i < taps.size(); ++i) {
    taps[i].weight = kind == Interpolation::Cubic ? cubic_slope(at - floor(at) - (i - 1), -0.75)
                                                  : folding_slope(at, extent, outside, align_corners) *
                                                        (kind == Interpolation::Linear ? 2 * i - 1 : 0);
  }
  return taps;
}

/// The transpose of `interpolate`: adds `terms` into `image`, which has its features last too.
Value deposit(Value image, Value terms, const std::vector<std::vector<Tap>>& taps, const Values& indices) {
  if (indices.size() > taps.size()) return put_points(image, indices, terms, BinaryOp::Add);
  const Axes points = axis_range(0, terms.rank() - 1);
  for (const Tap& tap : taps[indices.size() - 1]) {
    const Value share = tap.weight ? terms * along(tap.weight, terms, points) : terms;
    image = deposit(image, select(along(tap.is_inside, terms, points), share, 0), taps,
                    joined(indices, {tap.index}));
  }
  return image;
}

/// In elements, for each spatial axis.
Values grid_coordinates(Value x, Value grid, bool align_corners) {
  const int count = x.rank() - 2;
  if (grid.rank() != x.rank() || count < 1)
    fail("the grid {} does not suit {}", to_string(grid.type()), to_string(x.type()));
  return map_each(axis_range(0, count), [&](int k) {
    const Value unit = widened(slice_at(grid, count + 1, count - 1 - k)) + 1;
    const Value extent = size_value(x.graph(), x.extent(k + 2), unit.element());
    return align_corners ? unit * 0.5 * (extent - 1) : (unit * extent - 1) * 0.5;
  });
}

/// Interpolates along the axes after those that `chosen` has a tap for. Gives [batch, points..., features].
Value interpolate(Value x, const std::vector<std::vector<Tap>>& taps, const std::vector<Tap>& chosen) {
  const Axes points = axis_range(0, taps[0][0].index.rank());
  if (chosen.size() == taps.size()) {
    Values starts{iota(x.graph(), chosen[0].index.type(), 0)};
    Value inside;
    for (const Tap& tap : chosen) {
      starts.push_back(tap.index);
      inside = inside ? inside & tap.is_inside : tap.is_inside;
    }
    Shape window(x.rank(), 1);
    window[1] = x.extent(1);
    const Value read =
        reshape(gather(x, other_axes(x.rank(), {1}), starts, window), joined(inside.shape(), {x.extent(1)}));
    return select(along(inside, read, points), read, 0);
  }
  Value total;
  for (const Tap& tap : taps[chosen.size()]) {
    Value term = interpolate(x, taps, joined(chosen, {tap}));
    if (tap.weight) term = term * along(convert(tap.weight, term.element()), term, points);
    total = total ? total + term : term;
  }
  return total;
}

}  // namespace

Value resample(Value x, int axis, Value coordinates, const Filter& filter) {
  if (filter.kind == Interpolation::Nearest) return take(x, axis, convert(coordinates, I32));
  Graph& graph = x.graph();
  const Size reach = filter.most_stretch * radius_of(filter.kind);
  const Value offset = iota(graph, {coordinates.element(), {reach * 2, coordinates.extent(0)}}, 0);
  const Value centre = along(coordinates, offset, {1});
  const Value at = floor(centre) + offset - size_value(graph, reach - 1, offset.element());
  const Value distance = filter.stretch ? (at - centre) / filter.stretch : at - centre;
  Value weights = filter.kind == Interpolation::Cubic ? cubic_weight(distance, filter.cubic_coefficient)
                                                      : maximum(1 - abs(distance), 0);
  if (filter.excludes_outside)
    weights = select((at >= 0) & (at < size_value(graph, x.extent(axis), at.element())), weights, 0);
  if (filter.excludes_outside || filter.stretch) {
    const Value total = sum(weights, {0});
    weights = weights / along(select(equal(total, 0), 1, total), weights, {1});
  }
  const Value wide = computable(x);
  const Value indices = convert(at, I32);
  weights = convert(weights, wide.element());
  if (filter.stretch) {
    const Value taken = take(wide, axis, indices);
    return sum(taken * along(weights, taken, {axis, axis + 1}), {axis});
  }
  Value total;
  for (int k = 0; k < 2 * radius_of(filter.kind); ++k) {
    const Value taken = take(wide, axis, slice_at(indices, 0, k));
    const Value term = taken * along(slice_at(weights, 0, k), taken, {axis});
    total = total ? total + term : term;
  }
  return total;
}

Value sample(Value x, const Values& coordinates, Interpolation kind, Outside outside, bool align_corners) {
  if (coordinates.empty() || x.rank() != coordinates.size() + 2)
    fail("cannot sample {} at {} coordinates", to_string(x.type()), coordinates.size());
  std::vector<std::vector<Tap>> taps;
  for (int k = 0; k < coordinates.size(); ++k) {
    const Value at = with_shape(coordinates[k], joined({x.extent(0)}, subrange(coordinates[k].shape(), 1)));
    taps.push_back(taps_at(at, x.extent(k + 2), kind, outside, align_corners));
  }
  const Value result = interpolate(kind == Interpolation::Nearest ? x : computable(x), taps, {});
  return convert(move_axis(result, result.rank() - 1, 1), x.element());
}

Value grid_sample(Value x, Value grid, Interpolation kind, Outside outside, bool align_corners) {
  return sample(x, grid_coordinates(x, grid, align_corners), kind, outside, align_corners);
}

Values grid_sample_gradients(Value gradient, Value x, Value grid, Interpolation kind, Outside outside,
                             bool align_corners) {
  const Values coordinates = grid_coordinates(x, grid, align_corners);
  const Axes axes = axis_range(0, x.rank() - 2);
  const int last = x.rank() - 1;
  x = widened(x);
  gradient = move_axis(widened(gradient), 1, last);
  const auto taps = map_each(
      axes, [&](int k) { return taps_at(coordinates[k], x.extent(k + 2), kind, outside, align_corners); });
  const Values slopes = map_each(axes, [&](int k) {
    auto sloped = taps;
    sloped[k] = slopes_at(coordinates[k], x.extent(k + 2), kind, outside, align_corners);
    return sum(interpolate(x, sloped, {}) * gradient, {last}) *
           (size_value(x.graph(), x.extent(k + 2) - (align_corners ? 1 : 0), x.element()) * 0.5);
  });
  const Value image =
      deposit(full_like(move_axis(x, 1, last), 0), gradient, taps, {positions_in(coordinates[0], 0)});
  return {move_axis(image, last, 1), stack(Values(slopes.rbegin(), slopes.rend()), last)};
}

Value affine_grid(Value maps, const Shape& extents, bool align_corners) {
  const int count = static_cast<int>(extents.size());
  if (maps.rank() != 3) fail("expected a batch of matrices, but found {}", to_string(maps.type()));
  const Value wide = widened(maps);
  const Shape shape = joined(joined({maps.extent(0)}, extents), {count});
  const auto column = [&](int k) { return broadcast(slice_at(wide, 2, k), shape, {0, count + 1}); };
  Value grid = column(count);
  for (int k = 0; k < count; ++k) {
    const Value twice = positions(maps.graph(), extents[k], wide.element()) * 2;
    const Value extent = size_value(maps.graph(), extents[k], wide.element());
    const Value unit = (twice - (extent - 1)) / (align_corners ? maximum(extent - 1, 1) : extent);
    grid = grid + column(count - 1 - k) * along(unit, grid, {k + 1});
  }
  return convert(grid, maps.element());
}

}  // namespace ferrule::library
