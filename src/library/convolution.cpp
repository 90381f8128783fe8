#include "library/convolution.hpp"

#include "ir/builder.hpp"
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

Value define(Value input, Value kernel, const Convolution& form) {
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

}  // namespace

Value convolution(Value input, Value kernel, Convolution form) {
  complete(form, input, kernel);
  return composite("convolution", {}, {input, kernel},
                   [&](const Values& x) { return Values{define(x[0], x[1], form)}; })[0];
}

}  // namespace ferrule::library
