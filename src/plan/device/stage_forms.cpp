#include "plan/device/stage_forms.hpp"

#include <bit>
#include <cmath>

#include "optimize/queries.hpp"
#include "plan/device/choices.hpp"
#include "plan/device/register_tiles.hpp"
#include "plan/device/tuning.hpp"
#include "support/utility.hpp"

namespace ferrule::plan::device {
namespace {

using namespace ir;

/// A product in which all rows share the right operand.
struct Layer {
  const Group* group;
  ProductShape shape;  ///< For one row of the chain.
  Value spent;         ///< The longest value of the chain that nothing reads after it, if there is one.
};

class FormChooser {
 public:
  FormChooser(std::span<const Group> chain, int depth, const target::Gpu& gpu)
      : chain_(chain), depth_(depth), gpu_(gpu) {
    for (const Group& group : chain) {
      for (const Read& read : group.reads) last_readers_[read.value] = &group;
      for (const Value x : group.written()) {
        row_bytes_[x] = likely(byte_count({x.element(), padded_row({x.element(), row_of(x.shape())})}));
        longest_ = std::max(longest_, likely(element_count(row_of(x.shape()))));
      }
    }
    for (const Group& group : chain) add_if_layer(group);
  }

  StageForm choose(const Size& count, int64_t most_rows) const {
    const int64_t wanted = std::max(kTileElements / longest_, kRowsThatShareWeights);
    const int64_t rows_for_block = ceil_div(count.is_constant() ? count.constant() : INT32_MAX, kBusyBlocks);
    const bool is_network = std::ranges::any_of(layers_, [](const Layer& layer) {
      return layer.shape.terms * layer.shape.columns >= kWeightsWorthTiles;
    });
    if (is_network && std::min(rows_for_block, most_rows) >= kRowsThatShareWeights) {
      StageForm form = for_layers(std::min({wanted, rows_for_block, most_rows}));
      if (form.rows > 1) form.is_worthwhile = at_least(count, kRowsWorthTiles);
      if (form.is_worthwhile == 0) return {1, gpu_.block_threads};
      if (form.rows > 0) return form;
    }
    const int64_t rows = std::max<int64_t>(
        std::min({rows_that_fit({.threads = gpu_.block_threads}), wanted, rows_for_block}), 1);
    return {std::min(static_cast<int64_t>(std::bit_floor<uint64_t>(rows)), most_rows), gpu_.block_threads};
  }

 private:
  Shape row_of(const Shape& shape) const { return subrange(optimize::long_extents(shape), depth_); }

  void add_if_layer(const Group& group) {
    const Dot* op = group.product();
    if (!op || !op->left_batch.empty()) return;
    const Node& node = *group.anchors[0];
    const size_t rank = node.operands[0].rank() - op->left_contracted.size();
    const Shape counts{element_count(row_of(subrange(group.space(), 0, rank))),
                       element_count(subrange(group.space(), rank)), element_count(reduced_extents(node))};
    if (!is_static(counts) || counts[1] == 1 || counts[2] == 1) return;
    Layer layer{&group, shape_of(group, gpu_)};
    layer.shape.rows = counts[0].constant();
    layer.shape.columns = counts[1].constant();
    layer.shape.terms = counts[2].constant();
    const bool is_handed_on = group.results.size() == 1 && last_readers_.contains(group.results[0]);
    for (const Read& read : group.reads) {
      if (is_handed_on && row_bytes_.contains(read.value) && last_readers_.at(read.value) == &group &&
          (!layer.spent || row_bytes_.at(read.value) > row_bytes_.at(layer.spent)))
        layer.spent = read.value;
    }
    layers_.push_back(layer);
  }

  /// The height at which the layers take the least time for each row; none if not even one row fits.
  StageForm for_layers(int64_t most_rows) const {
    StageForm best;
    double soonest = INFINITY;
    for (int64_t rows = most_rows; rows > 0; --rows) {
      StageForm form{rows, kLayerThreads};
      double time = 0;
      for (Layer layer : layers_) {
        layer.shape.rows *= rows;
        const RegisterTiles tiles = fastest_tiles(
            layer.shape, form.threads, layer.shape.terms >= kTermsWorthSharing ? Turns::Shared : Turns::Any);
        time += tiles.time + kWeightFetchCost * static_cast<double>(layer.shape.terms * layer.shape.columns) /
                                 form.threads;
        if (layer.spent && tiles.turns == 1 && tiles.shares == 1)
          form.overwritten[layer.group->results[0]] = layer.spent;
      }
      time /= static_cast<double>(rows);
      if (time >= soonest || rows > rows_that_fit(form)) continue;
      soonest = time;
      best = std::move(form);
    }
    return best;
  }

  int64_t rows_that_fit(const StageForm& form) const {
    struct Room {
      const Group* first;
      const Group* last;
      int64_t bytes;
    };
    std::vector<Room> rooms;
    std::unordered_map<Value, size_t> places;
    for (const Group& group : chain_) {
      for (const Value x : group.written()) {
        if (!last_readers_.contains(x)) continue;
        if (!form.overwritten.contains(x)) rooms.push_back({&group});
        const size_t place =
            form.overwritten.contains(x) ? places.at(form.overwritten.at(x)) : rooms.size() - 1;
        places[x] = place;
        rooms[place] = {rooms[place].first, last_readers_.at(x),
                        std::max(rooms[place].bytes, row_bytes_.at(x))};
      }
    }
    std::vector<int64_t> live(chain_.size(), 1);
    for (const Room& room : rooms) {
      for (const Group* group = room.first; group <= room.last; ++group)
        live[group - chain_.data()] += room.bytes;
    }
    // A reduction, or a shared sum, needs up to a run of totals for each thread.
    return (gpu_.shared_bytes - int64_t{form.threads} * kRunBytes) / std::ranges::max(live);
  }

  std::span<const Group> chain_;
  int depth_;
  const target::Gpu& gpu_;
  std::unordered_map<Value, const Group*> last_readers_;
  std::unordered_map<Value, int64_t> row_bytes_;  ///< Of each value that the chain writes.
  int64_t longest_ = 1;                           ///< The most elements in such a row.
  std::vector<Layer> layers_;
};

}  // namespace

bool suits_stage(const Group& group, const Type& row, const target::Gpu& gpu) {
  if (!provably_at_most(byte_count(row) * kFewestRowsThatFit, gpu.shared_bytes)) return false;
  const Dot* product = group.product();
  if (!product) return true;
  const Value right = group.anchors[0]->operands[1];
  const Shape matrix = pick(right.shape(), other_axes(right.rank(), product->right_batch));
  return !group.anchors[0]->operands[0].as<Windows>() &&
         provably_at_most(element_count(matrix), kLargestSharedOperand);
}

Shape padded_row(const Type& row) {
  Shape shape = row.shape;
  const int64_t run = kRunBytes / byte_width(row.element);
  if (shape.empty() || !shape.back().is_constant()) return shape;
  const int64_t length = shape.back().constant();
  if (length > kWarp || (row.rank() == 1 && length % (4 * run) == 0))
    shape.back() = (ceil_div(length, run) | 1) * run;
  return shape;
}

StageForm stage_form(std::span<const Group> chain, const Shape& fixed, const Shape& tiled,
                     const target::Gpu& gpu) {
  if (std::ranges::all_of(chain, is_small)) return {};
  const Size count = element_count(joined(fixed, tiled));
  return FormChooser(chain, static_cast<int>(fixed.size() + tiled.size()), gpu)
      .choose(count, element_count(tiled).bounds().high);
}

}  // namespace ferrule::plan::device
