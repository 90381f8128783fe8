// Reading and writing at indices and under masks.
#include "import/torch/operators.hpp"
#include "library/arithmetic.hpp"
#include "library/found_sizes.hpp"
#include "library/indexing.hpp"
#include "library/ranking.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using enum ElementType;
using library::along;
using library::flattened;

Value nonzero(Node& node, Value mask) {
  if (is_complex(mask.element())) mask = cast(mask, Bool);
  return library::nonzero(mask, node.known().constant(mask));
}

Values columns_of(Value indices) {
  return map_each(axis_range(0, static_cast<int>(indices.extent(1).constant())),
                  [&](int k) { return library::slice_at(indices, 1, k); });
}

bool is_mask(Value index) { return index.element() == Bool || index.element() == U8; }

/// NumPy's advanced indexing, as points in a tensor whose indexed axes were moved to the front.
struct Points {
  explicit Points(Node& node, Key key = 1) {
    const Value x = node.tensor(0);
    Axes indexed;
    int axis = 0;
    for (const Handle& index : node.handles(key)) {
      if (!index) ++axis;
      if (index && is_mask(index.read()))
        with_shape(index.read(), subrange(x.shape(), axis, axis + index.read().rank()));
      for (const Value column : !index ? Values{}
                                       : (is_mask(index.read()) ? columns_of(nonzero(node, index.read()))
                                                                : Values{index.read()})) {
        indexed.push_back(axis++);
        indices.push_back(column);
      }
    }
    if (indexed.empty() || axis > x.rank()) fail("the indices do not suit {}", to_string(x.type()));
    order = joined(indexed, other_axes(x.rank(), indexed));
    indices = broadcast_together(indices);
    // The axes of the indices replace the indexed axes if those are neighbours, and else come first.
    const int count = indices[0].rank();
    const int place = indexed.back() - indexed[0] + 1 == indexed.size() ? indexed[0] : 0;
    shape = joined(indices[0].shape(), pick(x.shape(), subrange(order, indexed.size())));
    result_order = joined(joined(axis_range(count, count + place), axis_range(0, count)),
                          axis_range(count + place, static_cast<int>(shape.size())));
  }

  Values indices;
  Axes order;
  Shape shape;
  Axes result_order;
};

Value taken(Value x, const Points& points) {
  return transpose(library::take_points(transpose(x, points.order), points.indices), points.result_order);
}

Value with_points(Value x, const Points& points, Value updates, std::optional<BinaryOp> combine) {
  if (const int extra = updates.rank() - static_cast<int>(points.shape.size()); extra > 0)
    updates = squeeze(updates, axis_range(0, extra));
  updates = transpose(broadcast_to(updates, pick(points.shape, points.result_order)),
                      inverse_permutation(points.result_order));
  return transpose(library::put_points(transpose(x, points.order), points.indices, updates, combine),
                   inverse_permutation(points.order));
}

Value index(Node& node) { return taken(node.tensor(0), Points(node)); }

Value masked_index(Node& node) {
  const Value x = node.tensor(0);
  const Points points(node, "indices");
  const Value y = contains(x.shape(), 0)
                      ? full(node.graph(), {x.element(), pick(points.shape, points.result_order)}, 0)
                      : taken(x, points);
  return select(broadcast_to(node.tensor("mask"), y.shape()), y, cast(node.tensor("fill"), x.element()));
}

/// Unlike other writes, it moves an index that is out of range to the nearest end.
Value masked_accumulate(Node& node) {
  const Value x = node.tensor(0);
  Points points(node, "indices");
  for (size_t k = 0; k < points.indices.size(); ++k) {
    const Value extent = size_value(node.graph(), x.extent(points.order[k]));
    points.indices[k] = minimum(maximum(convert(points.indices[k], I64), -extent), extent - 1);
  }
  const Values both = broadcast_together({node.tensor("mask"), node.tensor("values")});
  return contains(x.shape(), 0) ? x : with_points(x, points, select(both[0], both[1], 0), BinaryOp::Add);
}

Value index_put(Node& node) {
  const Value x = node.tensor(0);
  Value updates = convert(node.tensor(2), x.element());
  const bool accumulates = node.flag("accumulate");
  const Handles given = node.handles(1);
  if (given.size() == 1 && given[0] && is_mask(given[0].read()) && element_count(updates.shape()) == 1) {
    const Value mask = given[0].read();
    updates = reshape(updates, {});
    return select(along(convert(mask, Bool), x, axis_range(0, mask.rank())),
                  accumulates ? x + updates : updates, x);
  }
  return with_points(x, Points(node), updates, accumulates ? std::optional(BinaryOp::Add) : std::nullopt);
}

Value with_axis(Value x) { return x.rank() == 0 ? expand_axes(x, {0}) : x; }

Value gather_along(Node& node) {
  node.ignore({"sparse_grad"});
  return library::take_along(node.subject(), node.axis("dim"), with_axis(node.tensor("index")));
}

Value take_along_dim(Node& node) {
  if (!node.has("dim")) return take(flattened(node.tensor(0)), 0, flattened(node.tensor(1)));
  const int axis = node.axis("dim");
  Shape own = node.tensor(0).shape();
  own[axis] = 1;
  return library::take_along(node.tensor(0), axis,
                             broadcast_to(node.tensor(1), broadcast_shape({own, node.tensor(1).shape()})));
}

using Put = std::function<Value(Value x, Value updates, std::optional<BinaryOp> combine)>;

/// Applies "reduce" and "include_self", if the node has them.
Value put_reducing(Node& node, const Put& put, Value updates, std::string_view usual) {
  using enum BinaryOp;
  Value x = node.subject();
  const std::string_view name =
      node.choice("reduce", {usual, "add", "sum", "mean", "multiply", "prod", "amax", "amin"});
  if (name.empty()) return put(x, updates, std::nullopt);
  const BinaryOp op =
      name == "amax" ? Max : (name == "amin" ? Min : (name == "multiply" || name == "prod" ? Multiply : Add));
  const bool includes_self = node.flag("include_self", true);
  if (!includes_self) x = put(x, constant(node.graph(), identity_of(op, x.element())), std::nullopt);
  const Value y = put(x, updates, op);
  if (name != "mean") return y;
  const Value counts =
      maximum(put(full_like(x, includes_self ? 1 : 0), scalar(node.graph(), x.element(), 1), Add), 1);
  return is_integer(x.element()) ? library::floored_quotient(y, counts) : y / counts;
}

Value updates_of(Node& node) {
  const Value updates = convert(node.tensor(3), node.result_type());
  return node.has("alpha") ? updates * convert(node.tensor("alpha"), updates.element()) : updates;
}

Lowering scattering(std::string_view usual) {
  return [usual](Node& node) {
    return put_reducing(
        node,
        [&](Value x, Value updates, std::optional<BinaryOp> combine) {
          return library::put_along(x, node.axis(1), with_axis(node.tensor(2)), updates, combine);
        },
        updates_of(node), usual);
  };
}

/// For `index_add` and its like, which write whole slices.
Lowering slicewise(std::string_view usual) {
  return [usual](Node& node) {
    const int axis = node.axis(1);
    return put_reducing(
        node,
        [&](Value x, Value updates, std::optional<BinaryOp> combine) {
          const Value rows = updates.rank() == 0 ? updates : move_axis(updates, axis, 0);
          return move_axis(
              library::put_points(move_axis(x, axis, 0), {with_axis(node.tensor(2))}, rows, combine), 0,
              axis);
        },
        updates_of(node), usual);
  };
}

Value masked_scatter(Node& node) {
  const Values both = broadcast_together({node.tensor(0), convert(node.tensor(1), Bool)});
  if (element_count(node.tensor(2).shape()) == 0) return both[0];
  const Value places = cumulative(BinaryOp::Add, convert(flattened(both[1]), I64), 0) - 1;
  return select(both[1], reshape(take(flattened(node.tensor(2)), 0, places), both[0].shape()), both[0]);
}

Value masked_select(Node& node) {
  const Values both = broadcast_together({node.tensor(0), node.tensor(1)});
  return take(flattened(both[0]), 0, squeeze(nonzero(node, flattened(both[1])), {1}));
}

/// Only the sorted form, which is all that PyTorch has on a CPU.
Values unique(Node& node) {
  node.ignore({"sorted", "return_inverse", "return_counts"});
  const Value x = node.has("dim") ? node.tensor(0) : flattened(node.tensor(0));
  const library::Uniques found = library::unique(x, node.has("dim") ? node.axis("dim") : 0, true);
  const Value inverse = node.has("dim") ? found.inverse : reshape(found.inverse, node.tensor(0).shape());
  return {found.values, node.flag("return_inverse") ? inverse : Value{},
          node.flag("return_counts") ? found.counts : Value{}};
}

Value search_sorted(Node& node, Key sorted_key, Key values_key) {
  node.ignore({"out_int32"});
  const bool says_right = node.choice("side", {"left", "right"}) == "right";
  const bool from_right = node.flag("right") || says_right;
  const ElementType type = node.common_type(sorted_key, values_key);
  Value sorted = convert(node.tensor(sorted_key), type);
  const int last = to_axis(-1, sorted.rank());
  if (node.has("sorter")) sorted = library::take_along(sorted, last, node.tensor("sorter"));
  return library::count_below(sorted, convert(node.tensor(values_key), type), from_right);
}

Value is_in(Node& node) {
  node.ignore({"assume_unique"});
  const ElementType type = node.common_type(0, 1);
  const int rank = node.tensor(0).rank();
  const Values both = broadcast_together(
      {expand_axes(convert(node.tensor(0), type), {rank}), flattened(convert(node.tensor(1), type))});
  const Value found = reduce(BinaryOp::Or, equal(both[0], both[1]), {rank});
  return node.flag("invert") ? ~found : found;
}

Value put_flat(Node& node) {
  const Value y =
      library::put_points(flattened(node.tensor(0)), {flattened(node.tensor(1))}, flattened(node.tensor(2)),
                          node.flag("accumulate") ? std::optional(BinaryOp::Add) : std::nullopt);
  return reshape(y, node.tensor(0).shape());
}

}  // namespace

OperatorTable indexing_operators() {
  return {
      {"index _unsafe_index", index},
      {"index_put _unsafe_index_put", index_put},
      {"index_select",
       [](Node& node) { return take(node.subject(), node.axis("dim"), with_axis(node.tensor("index"))); }},
      {"take", [](Node& node) { return library::take_points(flattened(node.tensor(0)), {node.tensor(1)}); }},
      {"gather", gather_along},
      {"take_along_dim", take_along_dim},
      {"scatter scatter_reduce", scattering("")},
      {"scatter_add", scattering("add")},
      {"index_copy index_fill index_reduce", slicewise("")},
      {"index_add", slicewise("add")},
      {"masked_scatter", masked_scatter},
      {"masked_select", masked_select},
      {"nonzero argwhere", [](Node& node) { return nonzero(node, node.tensor(0)); }},
      {"nonzero_numpy where.default", [](Node& node) { return columns_of(nonzero(node, node.subject())); }},
      {"_unique _unique2 unique_dim", unique},
      {"searchsorted", [](Node& node) { return search_sorted(node, 0, 1); }},
      {"bucketize", [](Node& node) { return search_sorted(node, 1, 0); }},
      {"isin", is_in},
      {"_unsafe_masked_index", masked_index},
      {"_unsafe_masked_index_put_accumulate", masked_accumulate},
      {"put", put_flat},
  };
}

}  // namespace ferrule::import::torch
