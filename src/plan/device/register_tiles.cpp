#include "plan/device/register_tiles.hpp"

#include <cmath>

#include "plan/device/tuning.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"
#include "target/cost.hpp"

namespace ferrule::plan::device {
namespace {

/// What follows the sum, for one element.
struct Finishing {
  target::Cost cost = 1;
  bool reads_as_much = false;  ///< It takes in another array, and not just one line for all rows.
};

bool is_for_all_rows(ir::Value operand) {
  return operand.as<ir::Broadcast>() && element_count(operand.node->operands[0].shape()).is_constant();
}

Finishing finishing_of(const Work& work) {
  std::unordered_map<const ir::Node*, bool> follows{{work.anchors[0], true}};
  Finishing finishing;
  const std::function<bool(const ir::Node*)> visit = [&](const ir::Node* node) {
    if (node->id < work.anchors[0]->id) return false;
    if (const auto known = follows.find(node); known != follows.end()) return known->second;
    bool does = false;
    bool reads = false;
    for (const ir::Value operand : node->operands) {
      const bool is_from_sum = visit(operand.node);
      does |= is_from_sum;
      reads |= !is_from_sum && !is_for_all_rows(operand);
    }
    if (does) finishing = {finishing.cost + target::cost_of(*node), finishing.reads_as_much || reads};
    return follows[node] = does;
  };
  for (const ir::Value result : work.results) visit(result.node);
  return finishing;
}

}  // namespace

ir::Value lines_of(const ir::Node& product) {
  const ir::Value right = product.operands[1];
  const auto* part = right.as<ir::Slice>();
  const bool is_beginning =
      part && part->starts == ir::Shape(right.rank()) && part->strides == Dims(right.rank(), 1);
  return is_beginning ? right.node->operands[0] : right;
}

bool is_plain_layer(const Work& product) {
  return product.results.size() == 1 && lines_of(*product.anchors[0]).node->operands.empty() &&
         !finishing_of(product).reads_as_much;
}

ProductShape shape_of(const Work& product, const target::Gpu& gpu) {
  const ir::Node& node = *product.anchors[0];
  const ir::Dot& op = *product.product();
  ProductShape shape{.bytes = std::max(byte_width(node.types[0].element), 4)};
  const ir::Value lines = lines_of(node);
  const int run = kRunBytes / shape.bytes;
  const ir::Axes free = ir::other_axes(lines.rank(), joined(op.right_batch, op.right_contracted));
  if (free == ir::Axes{lines.rank() - 1} && lines.shape().back().is_constant() &&
      lines.shape().back().constant() % run == 0)
    shape.run = run;
  const int room = is_plain_layer(product) ? gpu.tile_bytes : std::min(gpu.tile_bytes, kLargestBusyTile);
  shape.most_totals =
      std::clamp(static_cast<int>(kMostFinishing / finishing_of(product).cost), 1, room / shape.bytes);
  return shape;
}

RegisterTiles fastest_tiles(const ProductShape& shape, int64_t team, Turns turns) {
  RegisterTiles best{.time = INFINITY};
  for (int height = 1; height <= kLongestTileSide; ++height) {
    for (int width = 1; width <= kLongestTileSide && height * width <= shape.most_totals; ++width) {
      const int64_t count = shape.batch * ceil_div(shape.rows, height) * ceil_div(shape.columns, width);
      RegisterTiles tiles{height, width, 1, ceil_div(count, team)};
      if (turns == Turns::Shared && height * width * shape.bytes <= kRunBytes)
        tiles.shares =
            static_cast<int>(std::max<int64_t>(std::min(team / count, shape.terms / kFewestTermsInShare), 1));
      const bool has_runs = shape.run > 1 && width % shape.run == 0;
      const double term =
          height * width + kRowLoadCost * height + (has_runs ? kRunLoadCost : kColumnLoadCost) * width;
      tiles.time = static_cast<double>(tiles.turns * ceil_div(shape.terms, tiles.shares)) * term;
      if (tiles.shares > 1) tiles.time += kBarrierCost + kShareCost * tiles.shares;
      if (tiles.time < best.time && (turns != Turns::One || tiles.turns == 1)) best = tiles;
    }
  }
  FERRULE_CHECK(std::isfinite(best.time));
  return best;
}

}  // namespace ferrule::plan::device
