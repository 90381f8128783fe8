// Constants, shapes, and the ops that only move elements. A dynamic form takes from an operand what the
// static one takes from an attribute or its result's type.
#include <array>

#include "import/stablehlo/site.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;

Value lower_constant(Site& site) {
  const Attribute* value = site.attribute("value");
  if (value == nullptr || !value->as<Elements>()) fail("its value must be a dense array");
  const auto& [tensor, dims] = *value->as<Elements>();
  return broadcast_to(constant(site.graph(), tensor), to_shape(dims));
}

Value lower_iota(Site& site, const Shape& shape) {
  return iota(site.graph(), {site.result_type().element, shape},
              site.axis("iota_dimension", static_cast<int>(shape.size())));
}

Value lower_broadcast_in_dim(Site& site, const Shape& shape) {
  return broadcast(site.operand(0), shape, site.axes("broadcast_dimensions", static_cast<int>(shape.size())));
}

Value lower_broadcast(Site& site) {
  return broadcast_to(site.operand(0),
                      joined(to_shape(site.integers("broadcast_sizes")), site.operand(0).shape()));
}

/// The three lists that an op's static form has as attributes, and its dynamic form as operands from `first`
/// on.
std::array<Shape, 3> per_axis_lists(Site& site, size_t first, const std::array<const char*, 3>& names) {
  const int rank = site.operand(0).rank();
  std::array<Shape, 3> lists;
  for (size_t i = 0; i < lists.size(); ++i) {
    lists[i] = site.operands.size() > first ? site.sizes(site.operand(first + i), rank)
                                            : to_shape(site.integers(names[i]));
    if (lists[i].size() != rank) fail("the attribute '{}' must hold {} integers", names[i], rank);
  }
  if (!is_static(lists[2]))
    fail("'{}' must not depend on symbolic sizes; export with those sizes fixed", names[2]);
  return lists;
}

Value slice_between(Value x, const Shape& starts, const Shape& limits, const Dims& strides) {
  Shape shape;
  for (int k = 0; k < x.rank(); ++k) {
    if (strides[k] < 1) fail("its strides must be positive");
    shape.push_back(ceil_div(limits[k] - starts[k], Size(strides[k])));
  }
  return slice(x, starts, shape, strides);
}

Value lower_slice(Site& site) {
  const auto [starts, limits, strides] =
      per_axis_lists(site, 1, {"start_indices", "limit_indices", "strides"});
  return slice_between(site.operand(0), starts, limits, to_dims(strides));
}

/// JAX writes a slice of symbolic extent at a computed start as the range from `start` to `start + extent`.
Value lower_real_dynamic_slice(Site& site) {
  const Value x = site.operand(0);
  const Value starts = site.operand(1);
  const Value limits = site.operand(2);
  const bool adds_extents =
      limits.as<Binary>() && limits.as<Binary>()->op == BinaryOp::Add && limits.operand(0) == starts;
  if (!adds_extents || site.sizes(site.operand(3)) != Shape(x.rank(), 1)) return lower_slice(site);
  const Axes axes = axis_range(0, x.rank());
  const Values each = map_each(axes, [&](int k) { return reshape(slice_axis(starts, 0, k, 1), {}); });
  return gather(x, axes, each, site.sizes(limits.operand(1), x.rank()));
}

Value lower_pad(Site& site) {
  const auto [low, high, interior] =
      per_axis_lists(site, 2, {"edge_padding_low", "edge_padding_high", "interior_padding"});
  return pad(site.operand(0), site.operand(1), low, high, to_dims(interior));
}

Value lower_dimension_size(Site& site) {
  const Value x = site.operand(0);
  return size_value(site.graph(), x.extent(site.axis("dimension", x.rank())), site.result_type().element);
}

}  // namespace

void add_view_ops(OpTable& table) {
  table.ops.insert({
      {"constant", single(lower_constant)},
      {"arith.constant", single(lower_constant)},
      {"chlo.constant", single(lower_constant)},
      {"iota", single([](Site& s) { return lower_iota(s, s.result_shape()); })},
      {"dynamic_iota", single([](Site& s) { return lower_iota(s, s.sizes(s.operand(0))); })},
      {"get_dimension_size", single(lower_dimension_size)},
      {"broadcast", single(lower_broadcast)},
      {"broadcast_in_dim", single([](Site& s) { return lower_broadcast_in_dim(s, s.result_shape()); })},
      {"dynamic_broadcast_in_dim",
       single([](Site& s) { return lower_broadcast_in_dim(s, s.sizes(s.operand(1))); })},
      {"reshape", single([](Site& s) { return reshape(s.operand(0), s.result_shape()); })},
      {"dynamic_reshape", single([](Site& s) { return reshape(s.operand(0), s.sizes(s.operand(1))); })},
      {"transpose",
       single([](Site& s) { return transpose(s.operand(0), s.axes("permutation", s.operand(0).rank())); })},
      {"reverse",
       single([](Site& s) { return reverse(s.operand(0), s.axes("dimensions", s.operand(0).rank())); })},
      {"concatenate",
       single([](Site& s) { return concat(s.operands, s.axis("dimension", s.operand(0).rank())); })},
      {"slice", single(lower_slice)},
      {"real_dynamic_slice", single(lower_real_dynamic_slice)},
      {"pad", single(lower_pad)},
      {"dynamic_pad", single(lower_pad)},
  });
}

}  // namespace ferrule::import::stablehlo
