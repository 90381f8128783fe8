// Operators whose results share the storage of their argument.
#include "import/torch/operators.hpp"
#include "library/einsum.hpp"
#include "library/indexing.hpp"
#include "library/slopes.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;

using View = std::function<Results(Node& node, Value x)>;

/// Unlike `Node::axis`, it takes a scalar to have none.
int axis_in(Node& node, Value x, const char* key = "dim") { return to_axis(node.integer(key, 0), x.rank()); }

Lowering view(const View& make) {
  return [make](Node& node) { return as_views(node, make(node, node.tensor(0))); };
}

/// For `view_copy` and its like, and for a reshape that cannot be a view.
Lowering copy(const View& make) {
  return [make](Node& node) { return make(node, node.tensor(0)); };
}

Lowering view_if_possible(const View& make) {
  return [make](Node& node) -> Results {
    if (reshapes_in_place(node.meta(0), node.result_meta())) return view(make)(node);
    const Value y = copy(make)(node).handles[0].read();
    const Size is_view =
        can_be_viewed_as(node.tensor(0).shape(), node.meta(0), y.shape(), node.scope().context.lookup());
    return Handles{node.scope().twins.copy(node.handle(0), y, is_view)};
  };
}

Value reshaped(Node& node, Value x) { return library::reshape_with_rest(x, node.sizes(1)); }
Value reshaped_like(Node& node, Value x) { return reshape(x, node.tensor(1).shape()); }

Value flatten(Node& node, Value /*x*/) {
  const int begin = node.axis("start_dim", 0);
  const int end = node.axis("end_dim", -1) + 1;
  if (begin >= end) fail("start_dim comes after end_dim");
  const Value x = node.subject();
  return library::regroup(x, begin, end, {element_count(subrange(x.shape(), begin, end))});
}

Value unflatten(Node& node, Value x) {
  return library::regroup(x, axis_in(node, x), axis_in(node, x) + 1, node.sizes("sizes"));
}

/// An extent that varies stays, as it did when the model was traced.
Value squeeze_ones(Node& node, Value x) {
  Axes axes =
      node.has("dim") ? to_axes(node.integers("dim"), std::max(x.rank(), 1)) : axis_range(0, x.rank());
  Context& context = node.scope().context;
  const std::vector<Extent>& declared = node.meta(0).sizes;
  const bool is_as_declared = !context.has_other_ranks;
  std::erase_if(axes, [&](int k) {
    if (k >= x.rank() || (is_as_declared && k >= declared.size())) return true;
    if (is_as_declared && declared[k] == Extent{1}) return false;
    const bool goes = context.rank_case.is_one(node.graph(), x.extent(k));
    context.has_other_ranks |= goes;
    return !goes;
  });
  return squeeze(x, axes);
}

Value swap_axes(Value x, int64_t a, int64_t b) {
  if (x.rank() < 2) return x;
  Axes order = axis_range(0, x.rank());
  std::swap(order[to_axis(a, x.rank())], order[to_axis(b, x.rank())]);
  return transpose(x, order);
}

Value swapped(Node& node, Value x) { return swap_axes(x, node.integer(1), node.integer(2)); }
Value permuted(Node& node, Value x) { return transpose(x, to_axes(node.integers(1), x.rank())); }

Value reverse_axes(Node& /*node*/, Value x) {
  Axes order = axis_range(0, x.rank());
  std::ranges::reverse(order);
  return transpose(x, order);
}

Value move_axes(Node& node, Value x) {
  node.ignore({1, 2});
  if (x.rank() == 0) return x;
  const Axes from = to_axes(node.integers(1), x.rank());
  const Axes to = to_axes(node.integers(2), x.rank());
  if (from.size() != to.size()) fail("the sources and destinations differ in number");
  return transpose(x, pick(joined(from, other_axes(x.rank(), from)),
                           inverse_permutation(joined(to, other_axes(x.rank(), to)))));
}

Value expand(Node& node, Value x) {
  node.ignore({"implicit"});
  Shape shape = node.sizes(1);
  for (int k = 1; k <= std::min<int>(x.rank(), std::ssize(shape)); ++k) {
    if (shape[shape.size() - k] == -1) shape[shape.size() - k] = x.extent(x.rank() - k);
  }
  return broadcast_to(x, shape);
}

Value select_at(Node& node, Value x) {
  const int axis = axis_in(node, x);
  if (const std::optional<Size> index = node.try_size("index")) return library::slice_at(x, axis, *index);
  return take(x, axis, library::from_start(node.tensor("index"), x.extent(axis)));
}

Value slice_range(Node& node, Value x) {
  const auto bound = [&](Key key, int64_t fallback) {
    if (!node.has(key)) return Size(fallback);
    return node.scope().context.finder.slice_bound(node.tensor(key), 0, x.extent(axis_in(node, x)), 1);
  };
  const Size start = bound("start", 0);
  return library::slice_between(x, axis_in(node, x), start, bound("end", INT64_MAX), node.integer("step", 1));
}

Value narrow(Node& node, Value x) {
  const int axis = axis_in(node, x);
  if (const std::optional<Size> start = node.try_size("start")) {
    return slice_axis(x, axis, library::from_start(*start, x.extent(axis)), node.size("length"));
  }
  Shape window = x.shape();
  window[axis] = node.size("length");
  return gather(x, {axis}, {library::from_start(node.tensor("start"), x.extent(axis))}, window);
}

/// As many parts as the export has results, each of `length` but the last.
Values split_evenly(Node& node, Value x, const Size& length) {
  const int axis = axis_in(node, x);
  Shape lengths(std::max<size_t>(node.call().outputs.size(), 1), length);
  lengths.back() = x.extent(axis) - length * (std::ssize(lengths) - 1);
  return library::split(x, axis, lengths);
}

Values split(Node& node, Value x) {
  if (node.argument(1).kind == Argument::Kind::List)
    return library::split(x, axis_in(node, x), node.sizes(1));
  return split_evenly(node, x, node.size(1));
}

Values chunk(Node& node, Value x) {
  return split_evenly(node, x, ceil_div(x.extent(axis_in(node, x)), node.size(1)));
}

Values unbind(Node& node, Value x) {
  if (x.extent(axis_in(node, x)) == 0) return {};
  return map_each(split_evenly(node, x, 1), [&](Value part) { return squeeze(part, {axis_in(node, x)}); });
}

Values split_along(Node& node, Value x, int axis) {
  const bool is_listed = node.argument(1).kind == Argument::Kind::Tensor && node.tensor(1).rank() == 1;
  Shape cuts = node.sizes(1);
  if (!is_listed && node.argument(1).kind != Argument::Kind::List) {
    const Size count = std::ssize(node.call().outputs);
    cuts = map_each(axis_range(1, static_cast<int>(count.constant())), [&](int i) {
      return floor_div(x.extent(axis), count) * i + min(floor_mod(x.extent(axis), count), i);
    });
  }
  Values parts;
  for (size_t i = 0; i <= cuts.size(); ++i)
    parts.push_back(
        library::slice_between(x, axis, i == 0 ? 0 : cuts[i - 1], i == cuts.size() ? INT64_MAX : cuts[i], 1));
  return parts;
}

Values split_at(Node& node, Value x) { return split_along(node, x, axis_in(node, x)); }

Value diagonal(Node& node, Value x) {
  const int usual = node.call().target.starts_with("aten.linalg_") ? -2 : 0;
  const Axes axes = to_axes({node.integer("dim1", usual), node.integer("dim2", usual + 1)}, x.rank());
  return library::diagonal_of(x, axes[0], axes[1], node.integer("offset", 0));
}

Value unfold(Node& node, Value x) {
  const int axis = to_axis(node.integer(node.has("dim") ? "dim" : "dimension"), std::max(x.rank(), 1));
  const Size size = node.size("size");
  const int64_t step = node.integer("step");
  return x.rank() == 0 ? slice_axis(expand_axes(x, {0}), 0, 0, size)
                       : windows(x, {axis}, {size}, {step}, {1});
}

/// The axes from the slowest in memory to the fastest, for a tensor that fills its storage.
Axes memory_order(const TensorMeta& meta) {
  Axes order = axis_range(0, static_cast<int>(std::min(meta.sizes.size(), meta.strides.size())));
  std::ranges::sort(order, std::greater{}, [&](int k) { return meta.strides[k].example; });
  uint64_t step = 1;
  for (auto k = order.rbegin(); k != order.rend(); step *= meta.sizes[*k++].example) {
    if (meta.offset.example != 0 || (meta.sizes[*k].example != 1 && meta.strides[*k].example != step)) {
      fail("it depends on the memory layout of a view with gaps; call contiguous() on that tensor first");
    }
  }
  return order;
}

Value strided(Node& node, Value x) {
  return strided_view(library::flattened(transpose(x, memory_order(node.meta(0)))), node.sizes("size"),
                      node.sizes("stride"), node.size("storage_offset", 0));
}

Value stride(Node& node) {
  const Axes order = memory_order(node.meta(0));
  if (order.size() != node.tensor(0).rank()) fail("its argument does not declare a stride for each axis");
  const Axes faster(std::ranges::find(order, axis_in(node, node.tensor(0))) + 1, order.end());
  return size_value(node.graph(), element_count(pick(node.tensor(0).shape(), faster)));
}

Value test_contiguity(Node& node) {
  if (node.integer("memory_format", 1) != 1) fail("only the default memory format can be tested");
  return scalar(node.graph(), ElementType::Bool, is_contiguous(node.meta(0)) ? 1 : 0);
}

Value storage_offset(Node& node) {
  if (!node.meta(0).offset.expression.empty())
    fail("the storage offset varies; export the model with fixed sizes");
  return size_value(node.graph(), node.meta(0).offset.example);
}

Value reinterpret(Node& node, Value x) {
  node.ignore({1});
  const int ratio = byte_width(node.result_type()) / byte_width(x.element());
  if (ratio > 1) return bitcast(library::regroup(x, x.rank() - 1, x.rank(), {-1, ratio}), node.result_type());
  const Value y = bitcast(x, node.result_type());
  return ratio == 1 ? y : library::regroup(y, x.rank() - 1, y.rank(), {-1});
}

Value with_rank(Value x, size_t rank) {
  if (rank == x.rank()) return x;
  if (rank < 3 || x.rank() == 0) return reshape(x, joined(Shape(rank - x.rank(), 1), x.shape()));
  return expand_axes(x, x.rank() == 1 ? Axes{0, 2} : Axes{2});
}

/// Of one tensor or of several.
Lowering at_least_rank(int rank) {
  return [rank](Node& node) {
    return map_each(node.handles(0), [&](const Handle& each) {
      if (!each) fail("a list of tensors holds None");
      return each.alias(with_rank(each.read(), std::max(rank, each.read().rank())));
    });
  };
}

/// A copy if the tensor has the conjugate bit, or for a real one the negative bit.
Lowering resolving(bool is_for_complex) {
  return [=](Node& node) {
    const bool copies =
        is_complex(node.tensor(0).element()) == is_for_complex && node.handle(0).is_conjugated();
    return copies ? Results(node.tensor(0)) : Results(Handles{node.handle(0)});
  };
}

/// With nothing to sum, the tensor itself.
Results sum_to_size(Node& node) {
  const Shape shape = node.sizes("size");
  const Value x = node.tensor(0);
  if (shape == x.shape() && !shape.empty()) return Handles{node.handle(0)};
  const int extra = x.rank() - static_cast<int>(shape.size());
  Axes axes = axis_range(0, x.rank());
  std::erase_if(axes, [&](int k) { return k >= extra && shape[k - extra] != 1; });
  return reshape(sum(node.operand(0), axes), shape);
}

Value unsqueeze(Node& node, Value x) { return expand_axes(x, {to_axis(node.integer(1), x.rank() + 1)}); }

Value with_view_replaced(Node& node, Value (*make)(Node&, Value)) {
  const Handle whole(node.tensor(0));
  whole.alias(make(node, whole.read())).write(node.tensor(1));
  return whole.read();
}

Value zeros_for_gradient(Node& node) {
  return full(node.graph(), {node.result_type(), node.sizes("input_sizes")}, 0);
}

/// The gradient of a view that repeats no element.
Lowering placed_in_zeros(Value (*make)(Node&, Value)) {
  return [make](Node& node) {
    const Handle whole(zeros_for_gradient(node));
    whole.alias(make(node, whole.read())).write(node.tensor(0));
    return whole.read();
  };
}

Value unfold_gradient(Node& node) {
  const Value zeros = zeros_for_gradient(node);
  const Value places = reshape(library::positions(node.graph(), element_count(zeros.shape())), zeros.shape());
  return reshape(
      library::put_points(library::flattened(zeros), {unfold(node, places)}, node.tensor(0), BinaryOp::Add),
      zeros.shape());
}

}  // namespace

OperatorTable view_operators() {
  return {
      {"alias positive to_dense", view([](Node&, Value x) { return x; })},
      {"requires_grad_", view([](Node& node, Value x) {
         return node.flag("requires_grad", true) ? x : library::with_no_slope(x);
       })},
      {"resolve_conj", resolving(true)},
      {"resolve_neg", resolving(false)},
      {"sum_to_size", sum_to_size},
      {"detach", view([](Node&, Value x) { return library::with_no_slope(x); })},
      {"view _unsafe_view", view(reshaped)},
      {"view_as", view(reshaped_like)},
      {"view.dtype", view(reinterpret)},
      {"reshape", view_if_possible(reshaped)},
      {"reshape_as", view_if_possible(reshaped_like)},
      {"flatten ravel", view_if_possible(flatten)},
      {"unflatten", view(unflatten)},
      {"squeeze", view(squeeze_ones)},
      {"unsqueeze", view(unsqueeze)},
      {"atleast_1d", at_least_rank(1)},
      {"atleast_2d", at_least_rank(2)},
      {"atleast_3d", at_least_rank(3)},
      {"permute", view(permuted)},
      {"transpose swapaxes swapdims", view(swapped)},
      {"t mT", view([](Node&, Value x) { return swap_axes(x, -1, -2); })},
      {"mH matrix_H adjoint", view([](Node&, Value x) { return conjugate_view(swap_axes(x, -1, -2)); })},
      {"numpy_T", view(reverse_axes)},
      {"movedim moveaxis", view(move_axes)},
      {"expand broadcast_to", view(expand)},
      {"expand_as", view([](Node& node, Value x) { return broadcast_to(x, node.tensor(1).shape()); })},
      {"select", view(select_at)},
      {"slice", view(slice_range)},
      {"narrow", view(narrow)},
      {"split split_with_sizes unsafe_split unsafe_split_with_sizes", view(split)},
      {"chunk unsafe_chunk", view(chunk)},
      {"tensor_split", view(split_at)},
      {"vsplit", view([](Node& node, Value x) { return split_along(node, x, 0); })},
      {"hsplit", view([](Node& node, Value x) { return split_along(node, x, x.rank() > 1 ? 1 : 0); })},
      {"dsplit", view([](Node& node, Value x) { return split_along(node, x, 2); })},
      {"unbind", view(unbind)},
      {"diagonal linalg_diagonal", view(diagonal)},
      {"unfold", view(unfold)},
      {"as_strided", view(strided)},
      {"view_copy _reshape_copy", copy(reshaped)},
      {"permute_copy", copy(permuted)},
      {"transpose_copy", copy(swapped)},
      {"expand_copy", copy(expand)},
      {"squeeze_copy", copy(squeeze_ones)},
      {"unsqueeze_copy", copy(unsqueeze)},
      {"select_copy", copy(select_at)},
      {"slice_copy", copy(slice_range)},
      {"split_copy split_with_sizes_copy", copy(split)},
      {"t_copy", copy([](Node&, Value x) { return swap_axes(x, -1, -2); })},
      {"detach_copy", copy([](Node&, Value x) { return library::with_no_slope(x); })},
      {"narrow_copy", copy(narrow)},
      {"unbind_copy", copy(unbind)},
      {"unfold_copy", copy(unfold)},
      {"as_strided_copy", copy(strided)},
      {"diagonal_copy", copy(diagonal)},
      {"select_scatter", [](Node& node) { return with_view_replaced(node, select_at); }},
      {"slice_scatter", [](Node& node) { return with_view_replaced(node, slice_range); }},
      {"diagonal_scatter", [](Node& node) { return with_view_replaced(node, diagonal); }},
      {"as_strided_scatter", [](Node& node) { return with_view_replaced(node, strided); }},
      {"select_backward", placed_in_zeros(select_at)},
      {"slice_backward", placed_in_zeros(slice_range)},
      {"diagonal_backward", placed_in_zeros(diagonal)},
      {"unfold_backward", unfold_gradient},
      {"sym_size",
       [](Node& node) { return size_value(node.graph(), node.subject().extent(node.axis("dim"))); }},
      {"sym_numel",
       [](Node& node) { return size_value(node.graph(), element_count(node.tensor(0).shape())); }},
      {"sym_stride", stride},
      {"sym_storage_offset", storage_offset},
      {"sym_is_contiguous", test_contiguity},
  };
}

}  // namespace ferrule::import::torch
