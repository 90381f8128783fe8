#include "library/channel_norms.hpp"

#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/precision.hpp"
#include "library/slopes.hpp"
#include "support/error.hpp"

namespace ferrule::library {
namespace {

using namespace ir;

Value per_channel(Value values, Value x) {
  return along(convert(values, x.element()), x, axis_range(1, std::min(1 + values.rank(), x.rank())));
}

}  // namespace

Value scale_channels(Value x, Value scale, Value shift) {
  Value y = widened(x);
  if (scale) y = y * per_channel(scale, y);
  if (shift) y = y + per_channel(shift, y);
  return convert(y, x.element());
}

Moments moments(Value x, const Axes& axes, double correction) {
  x = widened(x);
  const Value centre = mean(x, axes);
  Value centred = x - along(centre, x, other_axes(x.rank(), axes));
  if (is_complex(x.element())) centred = abs(centred);
  Size count = 1;
  for (const int axis : axes) count *= x.extent(axis);
  return {centre, sum(centred * centred, axes) /
                      maximum(size_value(x.graph(), count, centred.element()) - correction, 0)};
}

Value batch_normalize(Value x, const Moments& by, Value scale, Value shift, double epsilon) {
  const Value wide = widened(x);
  const Value deviation = sqrt(convert(by.variance, wide.element()) + epsilon);
  const Value factor = scale ? convert(scale, wide.element()) / deviation : 1 / deviation;
  return convert(scale_channels(wide - per_channel(by.mean, wide), factor, shift), x.element());
}

Standardized standardize_groups(Value x, const Size& groups, double epsilon) {
  if (x.rank() < 2 || groups.bounds().high < 1)
    fail("{} has no features to split into {} groups", to_string(x.type()), to_string(groups));
  const Value grouped =
      regroup(x, 1, 2, {groups, groups == x.extent(1) ? 1 : floor_div(x.extent(1), groups)});
  Standardized result = standardize(grouped, axis_range(2, grouped.rank()), epsilon);
  result.value = reshape(result.value, x.shape());
  return result;
}

Value vector_norm(Value x, const Axes& axes, double p) {
  const Value wide = widened(x);
  const Value size = p == 2 && !is_complex(x.element()) ? wide : abs(wide);
  const auto norm = [&] {
    if (p == 0) return sum(convert(not_equal(size, 0), size.element()), axes);
    if (p == 1) return sum(size, axes);
    if (p == 2) return norm_root(sum(size * size, axes));
    if (std::abs(p) == kInfinity) return reduce(p > 0 ? BinaryOp::Max : BinaryOp::Min, size, axes);
    return norm_root(sum(pow(size, p), axes), p);
  };
  return convert(norm(), real_type(x.element()));
}

}  // namespace ferrule::library
