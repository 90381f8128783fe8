// Winograd's F(2 x 2, 3 x 3) makes four results of 16 products where a convolution takes 36. In integers it
// is exact, and its sums and differences of bytes fit factors of 16 bits, which some CPUs have to use anyway.
#include "library/indexing.hpp"
#include "optimize/narrow_forms.hpp"
#include "optimize/widened_weights.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;
using Grid = std::vector<Values>;

/// With fewer features or tiles, transforming the image or the weights takes the time that is saved.
constexpr int64_t kFewestFeatures = 32;
constexpr int64_t kFewestTiles = 16;
/// With more, a sum that is halved might have overflowed.
constexpr int64_t kMostFeatures = 1024;
/// The weights of so many results lie together: those of one register tile, which then reads whole lines.
constexpr int64_t kColumns = 16;

Values of_image(const Values& x) { return {x[0] - x[2], x[1] + x[2], x[2] - x[1], x[1] - x[3]}; }
Values of_weights(const Values& w) { return {w[0], w[0] + w[2] + w[1], w[0] + w[2] - w[1], w[2]}; }
Values of_sums(const Values& m) { return {m[0] + ((m[1] + m[2]) >> 1), ((m[1] - m[2]) >> 1) - m[3]}; }

Grid along_both_axes(Values (*transform)(const Values&), int count,
                     const std::function<Value(int, int)>& element) {
  const Axes positions = axis_range(0, count);
  const Grid rows = map_each(
      positions, [&](int i) { return transform(map_each(positions, [&](int j) { return element(i, j); })); });
  Grid result(rows[0].size());
  for (size_t j = 0; j < result.size(); ++j) {
    const Values column = transform(map_each(rows, [&](const Values& row) { return row[j]; }));
    for (size_t i = 0; i < result.size(); ++i) result[i].push_back(column[i]);
  }
  return result;
}

/// A kernel works these out from the bytes as it copies them, so they lie as its vectors do: pairs of
/// features, side by side for some results.
Grid panels_of(Value weights) {
  const Size results = weights.extent(0);
  const Size features = weights.extent(3);
  const Size columns = floor_mod(results, kColumns) == 0 ? kColumns : results;
  const Shape pairs{floor_div(results, columns), columns, floor_div(features, 2), 2};
  const Axes order{0, 2, 1, 3};
  Grid panels = along_both_axes(of_weights, 3, [&](int i, int j) {
    const Value tap = slice(weights, {0, i, j, 0}, {results, 1, 1, features});
    return convert(transpose(reshape(tap, pairs), order), ElementType::I16);
  });
  for (Values& row : panels) {
    for (Value& panel : row) panel = reshape(transpose(panel, order), {results, features});
  }
  return panels;
}

}  // namespace

Value by_winograd(const Product& product) {
  const auto* op = product.left.as<Windows>();
  if (op == nullptr || *op != Windows{{1, 2}, {3, 3}, {1, 1}, {1, 1}} ||
      product.left.element() != ElementType::I16 ||
      product.form != Dot{{4, 5, 3}, {1, 2, 3}, {}, {}, ElementType::I32} || product.right.rank() != 4 ||
      product.left.rank() != 6 || !is_static(subrange(product.left.shape(), 1)) || !sources_of(product.right))
    return {};
  const Shape shape = joined(subrange(product.left.shape(), 0, 3), {product.right.extent(0)});
  const Shape tiles{shape[0], ceil_div(shape[1], 2), ceil_div(shape[2], 2), product.left.extent(3)};
  const int64_t features = tiles[3].constant();
  if (std::min(features, shape[3].constant()) < kFewestFeatures || features > kMostFeatures ||
      features % 2 != 0 || (tiles[1] * tiles[2]).constant() < kFewestTiles)
    return {};

  Value image = product.left.operand(0);
  for (const int axis : {1, 2}) image = library::with_length(image, axis, 2 * tiles[axis] + 2);
  const Grid rows = along_both_axes(
      of_image, 4, [&](int i, int j) { return slice(image, {0, i, j, 0}, tiles, {1, 2, 2, 1}); });
  const Grid panels = panels_of(product.right);
  const Grid sums = along_both_axes(of_sums, 4, [&](int i, int j) {
    return dot(rows[i][j], panels[i][j], {{3}, {1}, {}, {}, ElementType::I32});
  });

  const Type spread{ElementType::I32, {tiles[0], tiles[1], 2, tiles[2], 2, shape[3]}};
  const auto either = [&](int axis, Value first, Value second) {
    return select(equal(iota(image.graph(), spread, axis), 0), first, second);
  };
  const auto row = [&](int i) {
    return either(4, broadcast(sums[i][0], spread.shape, {0, 1, 3, 5}),
                  broadcast(sums[i][1], spread.shape, {0, 1, 3, 5}));
  };
  const Value upper = row(0);
  const Value all = reshape(either(2, upper, row(1)), {tiles[0], 2 * tiles[1], 2 * tiles[2], shape[3]});
  return slice(all, Shape(4, 0), shape);
}

}  // namespace ferrule::optimize
