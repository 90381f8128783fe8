// Products and convolutions. Hints on precision are not needed: every product is computed in full.
#include "import/stablehlo/site.hpp"
#include "library/convolution.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;

/// Computes `product` on the first two operands in the result's type, or in their own where that is wider.
Value in_result_type(const Site& site, const std::function<Value(Value, Value)>& product) {
  const ElementType result = site.result_type().element;
  ElementType type = result == ElementType::Bool ? ElementType::I32 : result;
  for (const ElementType own : {site.operand(0).element(), site.operand(1).element()}) {
    if (!is_float(own) || !is_float(type) || own == type) continue;
    if (byte_width(own) >= byte_width(type)) type = is_half(own) ? ElementType::F32 : own;
  }
  const Value left = convert(site.operand(0), type);
  return convert(product(left, convert(site.operand(1), type)), result);
}

Value lower_dot_general(Site& site) {
  return in_result_type(site, [&](Value left, Value right) {
    return dot(left, right,
               {site.axes("lhs_contracting_dimensions", left.rank()),
                site.axes("rhs_contracting_dimensions", right.rank()),
                site.axes("lhs_batching_dimensions", left.rank()),
                site.axes("rhs_batching_dimensions", right.rank())});
  });
}

Value lower_convolution(Site& site) {
  const int rank = site.operand(0).rank();
  const auto layout = [&](const std::string& part, const char* outer, const char* feature) {
    return library::ConvolutionAxes{site.axis(part + outer, rank), site.axis(part + feature, rank),
                                    site.axes(part + "_spatial_dimensions", rank)};
  };
  library::Convolution form{
      .input = layout("input", "_batch_dimension", "_feature_dimension"),
      .kernel = layout("kernel", "_output_feature_dimension", "_input_feature_dimension"),
      .output = layout("output", "_batch_dimension", "_feature_dimension")};
  const size_t count = form.kernel.spatial.size();
  const Shape padding = site.operands.size() > 2 ? site.sizes(site.operand(2), 2 * count)
                                                 : to_shape(site.integers("padding", 2 * count, 0));
  const Dims reversal = site.integers("window_reversal", count, 0);
  Axes reversed;
  for (size_t k = 0; k < count; ++k) {
    form.low.push_back(padding[2 * k]);
    form.high.push_back(padding[2 * k + 1]);
    if (reversal[k] != 0) reversed.push_back(form.kernel.spatial[k]);
  }
  form.strides = site.integers("window_strides", count, 1);
  form.input_dilations = site.integers("lhs_dilation", count, 1);
  form.kernel_dilations = site.integers("rhs_dilation", count, 1);
  form.feature_groups = site.integer("feature_group_count", 1);
  form.batch_groups = site.integer("batch_group_count", 1);
  return in_result_type(site, [&](Value input, Value kernel) {
    return library::convolution(input, reverse(kernel, reversed), form);
  });
}

}  // namespace

void add_product_ops(OpTable& table) {
  table.ops.insert({
      {"dot", single([](Site& site) { return in_result_type(site, matmul); })},
      {"dot_general", single(lower_dot_general)},
      {"convolution", single(lower_convolution)},
      {"dynamic_conv", single(lower_convolution)},
  });
}

}  // namespace ferrule::import::stablehlo
