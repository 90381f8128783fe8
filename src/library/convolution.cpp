#include "library/convolution.hpp"

#include "ir/builder.hpp"
#include "ir/shape_rules.hpp"
#include "library/indexing.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::library {
namespace {

using namespace ir;

Axes in_order(const ConvolutionAxes& axes) { return joined({axes.outer, axes.feature}, axes.spatial); }

void check_layout(const ConvolutionAxes& axes, int rank, std::string_view name) {
  if (!std::ranges::is_permutation(in_order(axes), axis_range(0, rank))) {
    fail("a convolution's {} must have {} axes, each with one role", name, rank);
  }
}

template <class List>
void complete(List& list, size_t count, int64_t otherwise, std::string_view name) {
  if (list.empty()) list.assign(count, otherwise);
  if (list.size() != count) fail("a convolution over {} axes cannot have {} {}", count, list.size(), name);
}

void complete(Convolution& form, Value input, Value kernel) {
  check_layout(form.input, input.rank(), "input");
  check_layout(form.kernel, input.rank(), "kernel");
  check_layout(form.kernel, kernel.rank(), "kernel");
  check_layout(form.output, input.rank(), "output");
  const size_t count = form.input.spatial.size();
  complete(form.strides, count, 1, "strides");
  complete(form.low, count, 0, "paddings");
  complete(form.high, count, 0, "paddings");
  complete(form.input_dilations, count, 1, "dilations");
  complete(form.kernel_dilations, count, 1, "dilations");
  if (std::min(form.feature_groups, form.batch_groups) != 1) {
    fail("a convolution cannot have {} feature groups and {} batch groups", form.feature_groups,
         form.batch_groups);
  }
}

/// Splits `axis` into the groups and what each holds, and renumbers `axes` to match. The role of `axis` goes
/// to the second of the two.
Value split_groups(Value x, int axis, int64_t groups, ConvolutionAxes& axes) {
  Shape shape = x.shape();
  if (equals(floor_mod(shape[axis], groups), 0) == 0) {
    fail("axis {} of {} cannot be split into a convolution's {} groups", axis, to_string(x.type()), groups);
  }
  shape[axis] = floor_div(shape[axis], groups);
  shape.insert(shape.begin() + axis, groups);
  const auto renumbered = [&](int k) { return k >= axis ? k + 1 : k; };
  axes = {renumbered(axes.outer), renumbered(axes.feature), map_each(axes.spatial, renumbered)};
  return reshape(x, shape);
}

Value padded(Value x, const Convolution& form) {
  Shape low(x.rank(), 0);
  Shape high = low;
  Dims interior(x.rank(), 0);
  for (size_t k = 0; k < form.input.spatial.size(); ++k) {
    const int axis = form.input.spatial[k];
    low[axis] = form.low[k];
    high[axis] = form.high[k];
    interior[axis] = std::max<int64_t>(form.input_dilations[k], 0) - 1;
  }
  return pad(x, scalar(x.graph(), x.element(), 0), low, high, interior);
}

Value as_product(Value input, Value kernel, const Convolution& form) {
  const int64_t groups = form.feature_groups * form.batch_groups;
  const Size features = kernel.extent(form.kernel.outer);
  ConvolutionAxes in = form.input;
  ConvolutionAxes weights = form.kernel;
  Dot product;
  input = padded(input, form);
  if (groups > 1) {
    product.left_batch = {form.batch_groups > 1 ? in.outer : in.feature};
    product.right_batch = {weights.outer};
    input = split_groups(input, product.left_batch[0], groups, in);
    kernel = split_groups(kernel, product.right_batch[0], groups, weights);
  }
  const Value patches =
      windows(input, in.spatial, pick(kernel.shape(), weights.spatial), form.strides, form.kernel_dilations);
  product.left_contracted = joined(axis_range(input.rank(), patches.rank()), {in.feature});
  product.right_contracted = joined(weights.spatial, {weights.feature});
  Value result = dot(patches, kernel, product);

  // What is left of the input's axes keeps its order, and the features come last.
  const int last = static_cast<int>(in.spatial.size()) + 1;
  if (groups > 1) {
    result = reshape(move_axis(result, 0, last), joined(subrange(result.shape(), 1, last + 1), {features}));
  }
  const auto position = [&](int axis) { return axis > form.input.feature ? axis - 1 : axis; };
  const Axes found = joined({position(form.input.outer), last}, map_each(form.input.spatial, position));
  return transpose(result, pick(found, inverse_permutation(in_order(form.output))));
}

Value define(Value input, Value kernel, const Convolution& form);

/// Of the taps along `axis`, every `step`-th from each of `begin` up to `end` on. Each such set becomes
/// output features of its own within a group, the set that begins last coming first.
Value tap_sets(Value kernel, const Convolution& form, int axis, int64_t step, int64_t begin, int64_t end) {
  const int outer = form.kernel.outer;
  const int64_t groups = form.feature_groups * form.batch_groups;
  const Size features = kernel.extent(outer);
  const Value from_first = slice_axis(kernel, axis, begin, kernel.extent(axis) - begin);
  const Value sets = reverse(windows(from_first, {axis}, {end - begin}, {step}, {1}), {kernel.rank()});
  const Value grouped = regroup(sets, outer, outer + 1, {groups, floor_div(features, groups)});
  return regroup(move_axis(grouped, grouped.rank() - 1, outer + 1), outer, outer + 3,
                 {features * (end - begin)});
}

/// Where the input is spread out by `step` along spatial axis `k`, a result meets only every `step`-th tap.
/// The results of each phase are therefore a convolution of the input as it is, and no inserted zero is
/// multiplied. No tap is added either, which would turn an infinity into NaN: phases with one tap fewer have
/// a convolution to themselves.
Value by_phases(Value input, Value kernel, const Convolution& form, int k) {
  const int rank = input.rank();
  const int64_t step = form.input_dilations[k];
  const int64_t taps = kernel.extent(form.kernel.spatial[k]).constant();
  const int64_t groups = form.feature_groups * form.batch_groups;
  const Size features = kernel.extent(form.kernel.outer);
  const Size extent = input.extent(form.input.spatial[k]);
  const Size count = max(padded_extent(extent, form.low[k], form.high[k], step - 1) - taps + 1, 0);
  const Size skipped = floor_mod(step - 1 - form.low[k], step);
  const Size periods = ceil_div(skipped + count, step);

  Convolution dense = form;
  dense.output = {0, rank - 1, axis_range(1, rank - 1)};
  dense.input_dilations[k] = 1;
  dense.low[k] = -floor_div(step - 1 - form.low[k], step);
  const auto phases = [&](int64_t begin, int64_t end) {
    const Value sets = tap_sets(kernel, form, form.kernel.spatial[k], step, begin, end);
    dense.high[k] = periods + sets.extent(form.kernel.spatial[k]) - 1 - extent - dense.low[k];
    return regroup(define(input, sets, dense), rank - 1, rank,
                   {groups, end - begin, floor_div(features, groups)});
  };
  const int64_t longer = taps % step;
  Values pieces;
  if (taps >= step) pieces.push_back(phases(longer, step));
  if (longer > 0) pieces.push_back(phases(0, longer));
  Value all = concat(pieces, rank);
  Shape untouched(all.rank(), 0);
  untouched[rank] = step - all.extent(rank);
  all = pad(all, scalar(all.graph(), all.element(), 0), untouched, Shape(all.rank(), 0));

  all = regroup(move_axis(all, rank, k + 2), k + 1, k + 3, {all.extent(k + 1) * step});
  all = slice_axis(regroup(all, rank - 1, rank + 1, {features}), k + 1, skipped, count);
  return transpose(all, pick(in_order(dense.output), inverse_permutation(in_order(form.output))));
}

Value define(Value input, Value kernel, const Convolution& form) {
  const bool splits_evenly =
      floor_mod(kernel.extent(form.kernel.outer), form.feature_groups * form.batch_groups) == 0;
  for (int k = static_cast<int>(form.strides.size()) - 1; k >= 0 && splits_evenly; --k) {
    const Size& taps = kernel.extent(form.kernel.spatial[k]);
    if (form.input_dilations[k] > 1 && form.strides[k] == 1 && form.kernel_dilations[k] == 1 &&
        form.low[k].is_constant() && taps.is_constant() && taps != 0)
      return by_phases(input, kernel, form, k);
  }
  return as_product(input, kernel, form);
}

}  // namespace

Value convolution(Value input, Value kernel, Convolution form) {
  complete(form, input, kernel);
  return composite("convolution", {}, {input, kernel},
                   [&](const Values& x) { return Values{define(x[0], x[1], form)}; })[0];
}

}  // namespace ferrule::library
