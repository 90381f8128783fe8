// New tensors, copies and conversions. What PyTorch leaves uninitialised is zero.
#include <cmath>

#include "import/torch/operators.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using enum ElementType;

Shape wanted_shape(Node& node) {
  node.ignore({"self", "stride", "physical_layout"});
  return node.has("size") ? node.sizes("size") : node.tensor("self").shape();
}

Lowering filled(double value) {
  return [value](Node& node) { return full(node.graph(), {node.result_type(), wanted_shape(node)}, value); };
}

Lowering filled(const char* key) {
  return [key](Node& node) {
    return broadcast_to(cast(node.tensor(key), node.result_type()), wanted_shape(node));
  };
}

Size range_count(Node& node) {
  const auto number = [&](Key key, int64_t fallback) {
    return node.has(key) ? reshape(node.tensor(key), {}) : integer(node.graph(), I64, fallback);
  };
  const Value start = number("start", 0);
  const Value end = number("end", 0);
  const Value step = number("step", 1);
  // For floats, PyTorch's rule for the count depends on the type, and on its release.
  const bool has_floats = is_float(start.element()) || is_float(end.element()) || is_float(step.element());
  if (const std::vector<Extent>& declared = node.result_meta().sizes;
      has_floats && declared.size() == 1 && declared[0].expression.empty())
    return declared[0].example;
  return node.scope().context.finder.range_length(start, end, step);
}

Value arange(Node& node) {
  const ElementType type = is_integer(node.result_type()) ? I64 : F64;
  Value x = library::positions(node.graph(), range_count(node), type);
  if (node.has("step")) x = x * convert(node.tensor("step"), type);
  return node.has("start") ? x + convert(node.tensor("start"), type) : x;
}

/// The second half counts back from the end, so that both ends are exact.
Value linspace(Node& node) {
  const ElementType type = is_complex(node.result_type()) ? C128 : F64;
  // The ends of whole numbers are cut to whole numbers first.
  const auto end_at = [&](Key key) {
    return convert(
        is_integer(node.result_type()) ? cast(node.tensor(key), node.result_type()) : node.tensor(key), type);
  };
  const Value start = end_at("start");
  const Value end = end_at("end");
  const Value last = size_value(node.graph(), max(node.size("steps") - 1, 1), F64);
  const Value i = library::positions(node.graph(), node.size("steps"), F64);
  const Value step = (end - start) / convert(last, type);
  return select(i * 2 < last, start + convert(i, type) * step, end - convert(last - i, type) * step);
}

Value eye(Node& node) {
  return library::identity_like(
      full(node.graph(), {node.result_type(), {node.size("n"), node.size("m", node.size("n"))}}, 0));
}

/// It is the same tensor unless something about it changes.
Results converted(Node& node) {
  node.ignore({"other"});
  const TensorMeta& from = node.meta(0);
  if (node.flag("copy") || from.dtype != node.result_meta().dtype) return node.tensor(0);
  if (from.strides == node.result_meta().strides) return Handles{node.handle(0)};
  if (!is_contiguous(node.result_meta())) return node.tensor(0);
  const Size is_view = lies_contiguous(node.tensor(0).shape(), from, node.scope().context.lookup());
  return Handles{node.scope().twins.copy(node.handle(0), node.tensor(0), is_view)};
}

Value resize(Node& node) {
  const Shape shape = node.has("size") ? node.sizes("size") : node.tensor("the_template").shape();
  return reshape(library::with_length(library::flattened(node.tensor(0)), 0, element_count(shape)), shape);
}

/// With "wrap", a tall matrix starts a new diagonal one row below the end of each.
Value fill_diagonal(Node& node) {
  const Value x = node.tensor(0);
  Value row = library::positions_in(x, to_axis(0, x.rank()));
  if (node.flag("wrap")) row = row % size_value(node.graph(), x.extent(1) + 1);
  Value is_on = full(node.graph(), {Bool, x.shape()}, 1);
  for (int k = 1; k < x.rank(); ++k) is_on = is_on & equal(row, library::positions_in(x, k));
  return select(is_on, cast(node.tensor("fill_value"), x.element()), x);
}

}  // namespace

OperatorTable creation_operators() {
  return {
      {"zeros zeros_like new_zeros zero empty empty_like new_empty empty_strided new_empty_strided "
       "empty_permuted _efficientzerotensor",
       filled(0.0)},
      {"ones ones_like new_ones", filled(1.0)},
      {"full full_like new_full", filled("fill_value")},
      {"fill", filled("value")},
      {"scalar_tensor", [](Node& node) { return node.tensor(0); }},
      {"arange", arange},
      {"linspace", linspace},
      {"logspace", [](Node& node) { return pow(node.number("base", 10), linspace(node)); }},
      {"eye", eye},
      {"clone _lazy_clone _to_copy lift_fresh lift_fresh_copy alias_copy item _local_scalar_dense",
       [](Node& node) { return node.tensor(0); }},
      {"to type_as contiguous", converted},
      {"copy", [](Node& node) { return broadcast_to(node.tensor(1), node.tensor(0).shape()); }},
      {"resize resize_ resize_as resize_as_", resize},
      {"fill_diagonal", fill_diagonal},
  };
}

}  // namespace ferrule::import::torch
