// Dynamic slices, gather and scatter.
#include "import/stablehlo/regions.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;

/// Gather and scatter have the same dimension numbers under different names.
struct Vocabulary {
  const char* indexed;
  const char* collapsed;
  const char* window;
  const char* operand_batching;
  const char* indices_batching;
};

constexpr Vocabulary kGather{"start_index_map", "collapsed_slice_dims", "offset_dims",
                             "operand_batching_dims", "start_indices_batching_dims"};
constexpr Vocabulary kScatter{"scatter_dims_to_operand_dims", "inserted_window_dims", "update_window_dims",
                              "input_batching_dims", "scatter_indices_batching_dims"};

struct Indexing {
  Axes axes;  ///< Never empty, unless the operand is a scalar.
  Values starts;
  Shape batch;
  Axes window_axes;  ///< The operand's axes that the result or the updates keep.
  Axes order;        ///< The axes of the result or the updates: those of the batch, then those of a window.
};

Indexing read_indexing(const Site& site, const Vocabulary& names, int rank, Value indices) {
  const int64_t vector_axis = site.integer("index_vector_dim", 0);
  if (vector_axis < 0 || vector_axis > indices.rank()) fail("'index_vector_dim' is out of range");
  const Axes batch_axes = other_axes(indices.rank(), {static_cast<int>(vector_axis)});
  const Axes paired = site.axes(names.indices_batching, indices.rank());
  const Axes batching = site.axes(names.operand_batching, rank);
  Indexing result{site.axes(names.indexed, rank), {}, pick(indices.shape(), batch_axes)};
  if (vector_axis == indices.rank()) indices = expand_axes(indices, {indices.rank()});
  if (indices.extent(static_cast<int>(vector_axis)) != static_cast<int64_t>(result.axes.size()) ||
      paired.size() != batching.size() || contains(paired, vector_axis)) {
    fail("its dimension numbers do not suit indices of {}", to_string(indices.type()));
  }
  for (int k = 0; k < result.axes.size(); ++k) {
    result.starts.push_back(reshape(slice_axis(indices, static_cast<int>(vector_axis), k, 1), result.batch));
  }
  for (int k = 0; k < batching.size(); ++k) {
    result.axes.push_back(batching[k]);
    result.starts.push_back(
        iota(site.graph(), {ElementType::I32, result.batch}, paired[k] - (paired[k] > vector_axis ? 1 : 0)));
  }
  if (result.axes.empty() && rank > 0) {  // The starts are what carries the batch's shape.
    result.axes = {0};
    result.starts = {full(site.graph(), {ElementType::I32, result.batch}, 0)};
  }
  result.window_axes = other_axes(rank, joined(site.axes(names.collapsed, rank), batching));
  const int full_rank = static_cast<int>(result.batch.size() + result.window_axes.size());
  const Axes window = site.axes(names.window, full_rank);
  if (window.size() != result.window_axes.size())
    fail("'{}' must hold {} axes", names.window, result.window_axes.size());
  result.order = joined(other_axes(full_rank, window), window);
  return result;
}

Value lower_gather(Site& site) {
  const Value x = site.operand(0);
  const Shape window =
      site.operands.size() > 2 ? site.sizes(site.operand(2)) : to_shape(site.integers("slice_sizes"));
  if (window.size() != x.rank()) fail("it needs {} slice sizes", x.rank());
  const Indexing indexing = read_indexing(site, kGather, x.rank(), site.operand(1));
  const Shape shape = joined(indexing.batch, pick(window, indexing.window_axes));
  Value gathered;
  if (contains(shape, 0) || contains(x.shape(), 0)) {
    gathered = full(site.graph(), {x.element(), shape}, 0);
  } else {
    gathered = x.rank() == 0 ? broadcast(x, shape, {})
                             : reshape(gather(x, indexing.axes, indexing.starts, window), shape);
  }
  return transpose(gathered, inverse_permutation(indexing.order));
}

Values lower_scatter(Site& site) {
  const size_t count = site.operands.size() / 2;
  if (count == 0 || site.operands.size() % 2 == 0) fail("it needs inputs, indices and as many updates");
  Values inputs = subrange(site.operands, 0, count);
  const Shape shape = inputs[0].shape();
  Indexing indexing = read_indexing(site, kScatter, inputs[0].rank(), site.operands[count]);
  if (shape.empty()) {
    inputs = map_each(inputs, [](Value x) { return reshape(x, {1}); });
    indexing.axes = {0};
    indexing.starts = {full(site.graph(), {ElementType::I32, indexing.batch}, 0)};
  }
  const int batch_rank = static_cast<int>(indexing.batch.size());
  const Axes inserted = map_each(other_axes(inputs[0].rank(), indexing.window_axes),
                                 [&](int axis) { return batch_rank + axis; });
  const Values updates = map_each(subrange(site.operands, count + 1), [&](Value update) {
    return expand_axes(transpose(update, indexing.order), inserted);
  });
  const ScalarFunction combine(site, 0);
  if (contains(shape, 0)) return combine.promoted(inputs);
  return map_each(scatter_with(combine, inputs, indexing.axes, indexing.starts, updates),
                  [&](Value x) { return reshape(x, shape); });
}

/// The axes along which a window can move, and their starts.
std::pair<Axes, Values> moving_starts(const Site& site, size_t first, const Shape& window) {
  const Value x = site.operand(0);
  if (window.size() != x.rank() || site.operands.size() != first + x.rank())
    fail("it needs a start and a size for each axis");
  Axes axes = axis_range(0, x.rank());
  std::erase_if(axes, [&](int k) { return window[k] == x.extent(k); });
  return {axes, pick(subrange(site.operands, first), axes)};
}

Value lower_dynamic_slice(Site& site) {
  const Shape window = to_shape(site.integers("slice_sizes"));
  const auto [axes, starts] = moving_starts(site, 1, window);
  return axes.empty() ? site.operand(0) : gather(site.operand(0), axes, starts, window);
}

Value lower_dynamic_update_slice(Site& site) {
  const Value update = site.operand(1);
  const auto [axes, starts] = moving_starts(site, 2, update.shape());
  return axes.empty() ? update
                      : scatter(site.operand(0), axes, starts, update, std::nullopt, OutOfRange::Clamp);
}

}  // namespace

void add_indexing_ops(OpTable& table) {
  table.ops.insert({
      {"dynamic_slice", single(lower_dynamic_slice)},
      {"dynamic_update_slice", single(lower_dynamic_update_slice)},
      {"gather", single(lower_gather)},
      {"dynamic_gather", single(lower_gather)},
      {"scatter", lower_scatter},
  });
}

}  // namespace ferrule::import::stablehlo
