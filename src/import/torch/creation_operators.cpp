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
    return broadcast_to(convert(node.tensor(key), node.result_type()), wanted_shape(node));
  };
}

Size range_count(Node& node) {
  const auto number = [&](Key key, int64_t fallback) {
    return node.has(key) ? reshape(node.tensor(key), {}) : integer(node.graph(), I64, fallback);
  };
  const Value start = number("start", 0);
  const Value end = number("end", 0);
  return node.scope().context.finder.range_length(start, end, number("step", 1));
}

Value arange(Node& node) {
  const ElementType type = is_integer(node.result_type()) ? I64 : F64;
  Value x = library::positions(node.graph(), range_count(node), type);
  if (node.has("step")) x = x * convert(node.tensor("step"), type);
  return node.has("start") ? x + convert(node.tensor("start"), type) : x;
}

/// The second half counts back from the end, so that both ends are exact.
Value linspace(Node& node) {
  const Value start = convert(node.tensor("start"), F64);
  const Value end = convert(node.tensor("end"), F64);
  const Value last = size_value(node.graph(), max(node.size("steps") - 1, 1), F64);
  const Value i = library::positions(node.graph(), node.size("steps"), F64);
  const Value step = (end - start) / last;
  return select(i * 2 < last, start + i * step, end - (last - i) * step);
}

Value eye(Node& node) {
  return library::identity_like(
      full(node.graph(), {node.result_type(), {node.size("n"), node.size("m", node.size("n"))}}, 0));
}

/// It is the same tensor unless something about it changes.
Results converted(Node& node) {
  node.ignore({"other"});
  const bool is_same = !node.flag("copy") && node.meta(0).dtype == node.result_meta().dtype &&
                       node.meta(0).strides == node.result_meta().strides;
  return is_same ? Results(Handles{node.handle(0)}) : Results(node.tensor(0));
}

Value resize(Node& node) {
  const Shape shape = node.sizes("size");
  return reshape(library::with_length(library::flattened(node.tensor(0)), 0, element_count(shape)), shape);
}

}  // namespace

OperatorTable creation_operators() {
  return {
      {"zeros zeros_like new_zeros zero empty empty_like new_empty empty_strided new_empty_strided "
       "empty_permuted",
       filled(0.0)},
      {"ones ones_like new_ones", filled(1.0)},
      {"full full_like new_full", filled("fill_value")},
      {"fill", filled("value")},
      {"scalar_tensor", [](Node& node) { return node.tensor(0); }},
      {"arange", arange},
      {"linspace", linspace},
      {"logspace", [](Node& node) { return pow(node.number("base", 10), linspace(node)); }},
      {"eye", eye},
      {"clone _to_copy lift_fresh_copy alias_copy item _local_scalar_dense",
       [](Node& node) { return node.tensor(0); }},
      {"to type_as contiguous", converted},
      {"copy", [](Node& node) { return broadcast_to(node.tensor(1), node.tensor(0).shape()); }},
      {"resize resize_", resize},
  };
}

}  // namespace ferrule::import::torch
