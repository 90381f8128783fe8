// Convolution and pooling, and their gradients.
#include "import/torch/operators.hpp"
#include "library/convolution.hpp"
#include "library/indexing.hpp"
#include "library/sliding.hpp"
#include "library/statistics.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using library::Sliding;

Sliding form_of(Node& node, const Shape& window, const Dims& usual_strides) {
  const int count = static_cast<int>(window.size());
  Sliding form{window, node.per_axis("stride", count, usual_strides), node.per_axis("dilation", count, {1})};
  form.ceil_mode = node.flag("ceil_mode");
  if (!node.has("padding") || node.argument("padding").kind != Argument::Kind::Text) {
    form.low = form.high = to_shape(node.per_axis("padding", count, {0}));
    return form;
  }
  for (int k = 0; k < count; ++k) {
    const Size total = node.choice("padding", {"valid", "same"}) == "same" ? form.span(k) - 1 : 0;
    form.low.push_back(floor_div(total, 2));
    form.high.push_back(total - form.low[k]);
  }
  return form;
}

Sliding kernel_form(Node& node, bool transposed) {
  Sliding form = form_of(node, subrange(node.tensor("weight").shape(), 2), {1});
  const Dims extra = node.per_axis("output_padding", form.count(), {0});
  for (int k = 0; transposed && k < form.count(); ++k) form.high[k] -= extra[k];
  return form;
}

/// The input may lack its batch axis.
Value convolve(Node& node, bool transposed) {
  node.ignore({"benchmark", "deterministic", "cudnn_enabled", "allow_tf32"});
  const Value kernel = node.operand("weight");
  const Axes batch = node.tensor(0).rank() < kernel.rank() ? Axes{0} : Axes{};
  const auto apply = transposed ? library::convolve_transposed : library::convolve;
  return squeeze(apply(expand_axes(node.operand(0), batch), kernel, node.operand_or_null("bias"),
                       kernel_form(node, transposed), node.integer("groups", 1)),
                 batch);
}

Values convolution_gradients(Node& node) {
  node.ignore({"bias_sizes", "output_mask"});
  const Value gradient = node.tensor(0);
  const Value input = node.tensor(1);
  const Value kernel = node.tensor(2);
  const bool transposed = node.flag("transposed");
  const int64_t groups = node.integer("groups");
  // A transposed convolution is the gradient of a plain one, with the roles of its two images exchanged.
  const Value large = transposed ? gradient : input;
  const Value small = transposed ? input : gradient;
  Sliding form = kernel_form(node, false);
  for (int k = 0; k < form.count(); ++k)
    form.high[k] =
        (small.extent(k + 2) - 1) * form.strides[k] + form.span(k) - form.low[k] - large.extent(k + 2);
  const library::ConvolutionAxes swapped{1, 0, axis_range(2, input.rank())};
  return {(transposed ? library::convolve : library::convolve_transposed)(gradient, kernel, {}, form, groups),
          library::convolution(
              large, small,
              {swapped, swapped, swapped, form.dilations, form.low, form.high, {}, form.strides, 1, groups}),
          sum(gradient, other_axes(gradient.rank(), {1}))};
}

Sliding pool_form(Node& node, int count) {
  const Dims window = node.per_axis("kernel_size", count, {});
  return form_of(node, to_shape(window), window);
}

Lowering max_pool(int count) {
  return [count](Node& node) {
    const Value x = node.tensor(0);
    return Values{library::max_pool(x, pool_form(node, count)),
                  node.has_output(1) ? library::max_pool_indices(x, pool_form(node, count)) : Value{}};
  };
}

Value average(Node& node, Value x, const Sliding& form) {
  const bool counts_padding = node.flag("count_include_pad", true);
  return node.has("divisor_override") ? library::sum_pool(x, form) / node.number("divisor_override")
                                      : library::average_pool(x, form, counts_padding);
}

Lowering average_pool(int count) {
  return [count](Node& node) { return average(node, node.operand(0), pool_form(node, count)); };
}

Lowering average_pool_gradient(int count) {
  return [count](Node& node) {
    const Sliding form = pool_form(node, count);
    const Value ones = full_like(node.operand(1), 1);
    const Value shares = node.operand(0) * average(node, ones, form) / library::sum_pool(ones, form);
    const Value each = broadcast(shares, joined(shares.shape(), form.window), axis_range(0, shares.rank()));
    return library::sum_patches(each, form, subrange(ones.shape(), ones.rank() - count));
  };
}

/// Puts each value at its index in an image of zeros.
Value unpool(Value values, Value indices, const Shape& extents, std::optional<BinaryOp> combine) {
  const int first = std::max(values.rank() - static_cast<int>(extents.size()), 0);
  const auto flat = [&](Value x) { return library::regroup(x, first, x.rank(), {-1}); };
  const Value zeros =
      full(values.graph(),
           {values.element(), joined(subrange(values.shape(), 0, first), {element_count(extents)})}, 0);
  return library::regroup(library::put_along(zeros, first, flat(indices), flat(values), combine), first,
                          first + 1, extents);
}

Value max_unpool(Node& node) {
  node.ignore({"stride", "padding"});
  return unpool(node.tensor(0), node.tensor(1), node.sizes("output_size"), std::nullopt);
}

Lowering max_pool_gradient(int count) {
  return [count](Node& node) {
    node.ignore({"kernel_size", "stride", "padding", "dilation", "ceil_mode", "output_size"});
    const Value x = node.tensor(1);
    return unpool(node.tensor(0), node.tensor("indices"), subrange(x.shape(), x.rank() - count),
                  BinaryOp::Add);
  };
}

/// The windows start at nearly even steps, which a number from 0 to 1 for each feature and axis shifts.
Lowering fractional_max_pool(int count) {
  return [count](Node& node) {
    ir::Graph& graph = node.graph();
    const int first = to_axis(-count, node.tensor(0).rank());
    const Value x = library::regroup(node.tensor(0), 0, first,
                                     {element_count(subrange(node.tensor(0).shape(), 0, first))});
    const Shape window = to_shape(node.per_axis("kernel_size", count, {}));
    const Shape extents = to_shape(node.per_axis("output_size", count, {}));
    const Value samples = reshape(node.tensor("random_samples"), {x.extent(0), count});
    const Shape shape = joined(joined({x.extent(0)}, extents), window);
    Value places = full(graph, {ElementType::I64, shape}, 0);
    for (int k = 0; k < count; ++k) {
      const Size room = x.extent(k + 1) - window[k];
      const Value shift = broadcast(library::slice_at(samples, 1, count == 2 ? 1 - k : k), shape, {0});
      const Value step =
          size_value(graph, room, shift.element()) / size_value(graph, extents[k] - 1, shift.element());
      const Value i = library::positions_in(places, k + 1);
      const Value start = convert((convert(i, shift.element()) + shift) * step, ElementType::I64) -
                          convert(shift * step, ElementType::I64);
      places = places * size_value(graph, x.extent(k + 1)) + library::positions_in(places, count + k + 1) +
               select(equal(i, size_value(graph, extents[k] - 1)), size_value(graph, room), start);
    }
    places = library::regroup(places, count + 1, places.rank(), {element_count(window)});
    const Value all =
        library::take_points(library::regroup(x, 1, x.rank(), {element_count(subrange(x.shape(), 1))}),
                             {library::positions_in(places, 0), places});
    const Value best =
        expand_axes(library::arg_extreme(BinaryOp::Max, all, count + 1, library::Tie::First), {count + 1});
    return map_each(Values{all, places}, [&](Value y) {
      return reshape(library::take_along(y, count + 1, best),
                     joined(subrange(node.tensor(0).shape(), 0, first), extents));
    });
  };
}

Shape pooled_extents(Node& node, int count) {
  const Shape extents = node.sizes("output_size");
  return extents.size() == 1 ? Shape(count, extents[0]) : extents;
}

Lowering adaptive_average(int count) {
  return [count](Node& node) {
    return library::adaptive_average_pool(node.tensor(0), pooled_extents(node, count));
  };
}

Lowering adaptive_max(int count) {
  return
      [count](Node& node) { return library::adaptive_max_pool(node.tensor(0), pooled_extents(node, count)); };
}

/// The pool of an identity matrix is the matrix of the pool.
Value adaptive_average_gradient(Node& node, int count) {
  Value gradient = node.operand(0);
  for (const int from_end : axis_range(-count, 0)) {
    const int axis = to_axis(from_end, gradient.rank());
    const Size extent = node.tensor(1).extent(to_axis(from_end, node.tensor(1).rank()));
    const Value identity =
        convert(library::one_hot(library::positions(node.graph(), extent), 1, extent), gradient.element());
    const Value matrix = library::adaptive_average_pool(identity, {gradient.extent(axis)});
    gradient = move_axis(dot(gradient, matrix, {{axis}, {1}}), gradient.rank() - 1, axis);
  }
  return gradient;
}

Sliding patch_form(Node& node) { return form_of(node, to_shape(node.per_axis("kernel_size", 2, {})), {1}); }

Value image_to_columns(Node& node) {
  const Value x = node.tensor(0);
  const int features = to_axis(-3, x.rank());
  const Value all = library::patches(x, patch_form(node), scalar(node.graph(), x.element(), 0));
  const Value ordered =
      move_axis(library::regroup(all, features + 1, features + 3, {-1}), features + 1, features + 3);
  return library::regroup(ordered, features, features + 3, {-1});
}

}  // namespace

OperatorTable window_operators() {
  return {
      {"conv1d conv2d conv3d", [](Node& node) { return convolve(node, false); }},
      {"conv_transpose1d conv_transpose2d conv_transpose3d", [](Node& node) { return convolve(node, true); }},
      {"convolution _convolution", [](Node& node) { return convolve(node, node.flag("transposed")); }},
      {"convolution_backward", convolution_gradients},
      {"max_pool1d max_pool1d_with_indices", max_pool(1)},
      {"max_pool2d max_pool2d_with_indices", max_pool(2)},
      {"max_pool3d max_pool3d_with_indices", max_pool(3)},
      {"max_pool2d_with_indices_backward adaptive_max_pool2d_backward fractional_max_pool2d_backward",
       max_pool_gradient(2)},
      {"max_pool3d_with_indices_backward adaptive_max_pool3d_backward fractional_max_pool3d_backward",
       max_pool_gradient(3)},
      {"fractional_max_pool2d", fractional_max_pool(2)},
      {"fractional_max_pool3d", fractional_max_pool(3)},
      {"max_unpool2d max_unpool3d", max_unpool},
      {"avg_pool1d", average_pool(1)},
      {"avg_pool2d", average_pool(2)},
      {"avg_pool3d", average_pool(3)},
      {"avg_pool2d_backward", average_pool_gradient(2)},
      {"avg_pool3d_backward", average_pool_gradient(3)},
      {"adaptive_avg_pool1d", adaptive_average(1)},
      {"adaptive_avg_pool2d _adaptive_avg_pool2d", adaptive_average(2)},
      {"adaptive_avg_pool3d _adaptive_avg_pool3d", adaptive_average(3)},
      {"_adaptive_avg_pool2d_backward", [](Node& node) { return adaptive_average_gradient(node, 2); }},
      {"_adaptive_avg_pool3d_backward", [](Node& node) { return adaptive_average_gradient(node, 3); }},
      {"adaptive_max_pool1d", adaptive_max(1)},
      {"adaptive_max_pool2d", adaptive_max(2)},
      {"adaptive_max_pool3d", adaptive_max(3)},
      {"im2col", image_to_columns},
      {"col2im",
       [](Node& node) {
         return library::columns_to_image(node.tensor(0), patch_form(node), pooled_extents(node, 2));
       }},
  };
}

}  // namespace ferrule::import::torch
