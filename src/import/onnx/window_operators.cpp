// Convolution and pooling.
#include "import/onnx/operators.hpp"
#include "import/onnx/windows.hpp"
#include "library/activations.hpp"
#include "library/channel_norms.hpp"
#include "library/indexing.hpp"
#include "library/precision.hpp"
#include "library/sampling.hpp"

namespace ferrule::import::onnx {
namespace {

using ir::Axes;
using ir::Shape;
using ir::Size;
using ir::Value;
using library::Sliding;

std::string_view auto_pad(Node& node) {
  const std::string_view mode = node.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
  return mode.empty() ? "NOTSET" : mode;
}

void share_padding(Sliding& form, int k, const Size& total, bool more_is_high) {
  (more_is_high ? form.low : form.high)[k] = floor_div(total, 2);
  (more_is_high ? form.high : form.low)[k] = total - floor_div(total, 2);
}

/// As the attributes give it, without `auto_pad`.
Sliding stated_form(Node& node, const Shape& window) {
  const size_t count = window.size();
  const Shape pads = ir::to_shape(node.integers("pads", Dims(2 * count, 0)));
  return {window,
          node.integers("strides", Dims(count, 1)),
          node.integers("dilations", Dims(count, 1)),
          subrange(pads, 0, count),
          subrange(pads, count),
          node.flag("ceil_mode", false)};
}

Sliding checked_form(Node& node, const Shape& window) {
  const Sliding form = stated_form(node, window);
  form.check(node.input(0));
  return form;
}

Sliding form_of(Node& node, const Shape& window) {
  const Value x = node.input_of_rank(0, static_cast<int>(window.size()) + 2);
  Sliding form = checked_form(node, window);
  const std::string_view mode = auto_pad(node);
  if (mode != "NOTSET") form.ceil_mode = false;
  for (int k = 0; mode != "NOTSET" && k < form.count(); ++k) {
    const Size& extent = x.extent(k + 2);
    const Size needed = (ceil_div(extent, form.strides[k]) - 1) * form.strides[k] + form.span(k);
    share_padding(form, k, mode == "VALID" ? 0 : max(needed - extent, 0), mode == "SAME_UPPER");
  }
  return form;
}

Shape window_of_kernel(Node& node, Value kernel) {
  node.ignore({"kernel_shape"});
  return subrange(kernel.shape(), 2);
}

Sliding pool_form(Node& node) { return form_of(node, ir::to_shape(node.integers("kernel_shape"))); }

Value transposed_convolution(Node& node) {
  const Value x = node.input_of_rank(0, node.input(1).rank());
  Sliding form = checked_form(node, window_of_kernel(node, node.input(1)));
  const Dims extra = node.integers("output_padding", Dims(form.count(), 0));
  Dims wanted = node.integers("output_shape", {});
  if (wanted.size() == x.rank()) wanted = subrange(wanted, 2);
  if (extra.size() != form.count() || (!wanted.empty() && wanted.size() != form.count())) {
    fail("its output_padding and output_shape must have {} entries", form.count());
  }
  const std::string_view mode = auto_pad(node);
  for (int k = 0; k < form.count(); ++k) {
    const Size whole = (x.extent(k + 2) - 1) * form.strides[k] + extra[k] + form.span(k);
    if (!wanted.empty() || mode.starts_with("SAME")) {
      const Size excess = whole - (wanted.empty() ? x.extent(k + 2) * form.strides[k] : wanted[k]);
      share_padding(form, k, max(excess, 0), mode == "SAME_UPPER");
      form.high[k] += min(excess, 0);
    }
    form.high[k] -= extra[k];
  }
  return library::convolve_transposed(x, node.input(1), node.input_or_null(2), form,
                                      node.integer("group", 1));
}

ir::Values causal_convolution(Node& node) {
  const Value x = node.input_of_rank(0, 3);
  const Value kernel = node.input_of_rank(1, 3);
  if (!kernel.extent(0).is_constant()) fail("the number of features must be fixed");
  const Size kept = kernel.extent(2) - 1;
  const Value past = node.has_input(3)
                         ? node.input(3)
                         : full(node.graph(), {x.element(), {x.extent(0), x.extent(1), kept}}, 0);
  const Value all = ir::concat({past, x}, 2);
  const Value y = library::convolve(all, kernel, node.input_or_null(2),
                                    {{kernel.extent(2)}, {1}, {1}, {0}, {0}}, kernel.extent(0).constant());
  const bool is_linear = node.choice("activation", {"none", "silu", "swish"}) == "none";
  return {is_linear ? y : library::swish(y), slice_axis(all, 2, all.extent(2) - kept, kept)};
}

/// Samples each tap where its offset says, and then convolves the samples with a window of 1.
Value deformable_convolution(Node& node) {
  const Value x = node.input_of_rank(0, node.input(1).rank());
  const Sliding form = checked_form(node, window_of_kernel(node, node.input(1)));
  const int count = form.count();
  const Size groups = node.integer("offset_group", 1);
  const Size rows = x.extent(0) * groups;
  const Value offsets = library::regroup(library::widened(node.input_of_rank(2, x.rank())), 0, 2,
                                         joined(joined({rows}, form.window), {count}));
  const ir::Values coordinates = map_each(ir::axis_range(0, count), [&](int k) {
    const Value offset = library::slice_at(offsets, 1 + count, k);
    const auto index = [&](int axis, int64_t step) {
      return iota(node.graph(), offset.type(), axis) * static_cast<double>(step);
    };
    return offset + (index(1 + k, form.dilations[k]) + index(1 + count + k, form.strides[k]) -
                     size_value(node.graph(), form.low[k], offset.element()));
  });
  Value samples = library::sample(library::regroup(x, 0, 2, {rows, -1}), coordinates,
                                  library::Interpolation::Linear, library::Outside::Zeros, true);
  if (node.has_input(4))
    samples = samples * library::along(reshape(node.input(4), coordinates[0].shape()), samples,
                                       ir::other_axes(samples.rank(), {1}));
  const Value kernel = library::regroup(node.input(1), 1, x.rank(), joined({-1}, Shape(count, 1)));
  const Sliding points{Shape(count, 1), Dims(count, 1), Dims(count, 1), Shape(count, 0), Shape(count, 0)};
  return library::convolve(library::regroup(samples, 0, 2 + count, {x.extent(0), -1}), kernel,
                           node.input_or_null(3), points, node.integer("group", 1));
}

/// The indices count through the whole tensor.
ir::Values max_pool(Node& node) {
  const Value x = node.input(0);
  const Sliding form = pool_form(node);
  const bool is_column_major = node.flag("storage_order", false);
  if (!node.has_output(1)) return {library::max_pool(x, form)};
  const auto extent = [&](int axis) { return size_value(node.graph(), x.extent(axis)); };
  Value place = library::max_pool_indices(x, form);
  if (is_column_major) {
    Value rest = std::exchange(place, full_like(place, 0));
    for (int axis = x.rank() - 1; axis >= 2; --axis) {
      place = place * extent(axis) + rest % extent(axis);
      rest = rest / extent(axis);
    }
  }
  const Value plane = library::positions_in(place, 0) * extent(1) + library::positions_in(place, 1);
  return {library::max_pool(x, form),
          place + plane * size_value(node.graph(), element_count(subrange(x.shape(), 2)))};
}

/// The indices count through the shape that is asked for, as in PyTorch and ONNX Runtime but not in ONNX's
/// reference.
Value max_unpool(Node& node) {
  const Sliding form = checked_form(node, ir::to_shape(node.integers("kernel_shape")));
  const Value x = node.input_of_rank(0, form.count() + 2);
  Shape shape = x.shape();
  for (int k = 0; k < form.count(); ++k)
    shape[k + 2] = (shape[k + 2] - 1) * form.strides[k] + form.span(k) - form.low[k] - form.high[k];
  if (node.has_input(2)) shape = node.sizes(2);
  if (shape.size() != x.rank()) fail("the shape {} does not suit {}", to_string(shape), to_string(x.type()));
  const Value zeros = full(node.graph(), {x.element(), {element_count(shape)}}, 0);
  return reshape(library::put_points(zeros, {node.input(1)}, x, std::nullopt), shape);
}

double norm_order(Node& node) { return static_cast<double>(node.integer("p", 2)); }

Value norm_pool(Node& node) {
  const Value x = node.input(0);
  const Value all = library::patches(x, pool_form(node), scalar(node.graph(), x.element(), 0));
  return library::vector_norm(all, ir::axis_range(x.rank(), all.rank()), norm_order(node));
}

Lowering global_pool(Value (*pool)(Node&, Value, const Axes&)) {
  return [pool](Node& node) {
    const Axes spatial = ir::axis_range(std::min(2, node.input(0).rank()), node.input(0).rank());
    return expand_axes(pool(node, node.input(0), spatial), spatial);
  };
}

Value columns_to_image(Node& node) {
  return library::columns_to_image(node.input_of_rank(0, 3), stated_form(node, node.sizes(2)), node.sizes(1));
}

}  // namespace

Value convolve(Node& node, Value x, Value kernel, Value bias) {
  return library::convolve(x, kernel, bias, form_of(node, window_of_kernel(node, kernel)),
                           node.integer("group", 1));
}

OperatorTable window_operators() {
  return {
      {"Conv", 1,
       [](Node& node) { return convolve(node, node.input(0), node.input(1), node.input_or_null(2)); }},
      {"ConvTranspose", 1, transposed_convolution},
      {"CausalConvWithState", 27, causal_convolution},
      {"DeformConv", 19, deformable_convolution},
      {"MaxPool", 1, max_pool},
      {"MaxUnpool", 9, max_unpool},
      {"AveragePool", 1,
       [](Node& node) {
         return library::average_pool(node.input(0), pool_form(node), node.flag("count_include_pad", false));
       }},
      {"LpPool", 2, norm_pool},
      {"GlobalAveragePool", 1,
       global_pool([](Node&, Value x, const Axes& axes) { return library::mean(x, axes); })},
      {"GlobalMaxPool", 1,
       global_pool([](Node&, Value x, const Axes& axes) { return reduce(ir::BinaryOp::Max, x, axes); })},
      {"GlobalLpPool", 2, global_pool([](Node& node, Value x, const Axes& axes) {
         return library::vector_norm(x, axes, norm_order(node));
       })},
      {"Col2Im", 18, columns_to_image},
  };
}

}  // namespace ferrule::import::onnx
