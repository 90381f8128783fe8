// How much work a thread or a block should take.
#include <bit>

#include "optimize/queries.hpp"
#include "plan/device/choices.hpp"
#include "plan/device/tuning.hpp"
#include "plan/indices.hpp"
#include "support/utility.hpp"

namespace ferrule::plan::device {
namespace {

using namespace ir;

bool has_terms(const Node& node) { return node.as<Reduce>() || node.as<Fold>() || node.as<Dot>(); }

Size terms_of_all(const Node& node) {
  return element_count(node.types[0].shape) * element_count(reduced_extents(node));
}

/// Views cost nothing, and an update in place only as much as it changes.
Size work_of(const Node& node) {
  if (node.types.empty() || node.operands.empty() || is_plain_view(node)) return 0;
  if (has_terms(node)) return terms_of_all(node);
  return element_count(node.as<Scatter>() ? node.operands[1].shape() : node.types[0].shape);
}

/// `whole` is the loop's body, whose own gathers and scatters only move the row.
bool is_light(const Region& region, const Region& whole) {
  return std::ranges::all_of(region.nodes, [&](const Node* node) {
    if (!node->regions.empty() && !node->as<Fold>())
      return std::ranges::all_of(node->regions, [&](const Region* inner) { return is_light(*inner, whole); });
    const bool moves_row = &region == &whole && (node->as<Gather>() || node->as<Scatter>());
    return moves_row || provably_at_most(work_of(*node), kTermsForOneThread);
  });
}

}  // namespace

int64_t likely(const Size& size) {
  const Size value = size.substitute([](const Atom& variable) {
    return std::min(is_index_variable(variable) ? INT32_MAX : kLikelySize, variable.bounds.high);
  });
  return std::max<int64_t>(value.constant(), 1);
}

bool is_small(const Work& work) {
  if (!provably_at_most(element_count(work.space()), kElementsForOneBlock)) return false;
  if (work.anchors.empty()) return true;
  return provably_at_most(terms_of_all(*work.anchors[0]),
                          work.product() ? kTermsForOneBlock : kElementsForOneBlock);
}

bool suits_one_thread(const Region& body) { return is_light(body, body); }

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
  if (!shape.empty() && shape.back().is_constant() && shape.back().constant() > kWarp)
    shape.back() = round_up(shape.back().constant(), kRunBytes / byte_width(row.element));
  return shape;
}

int64_t rows_in_tile(std::span<const Group> chain, int depth, const target::Gpu& gpu) {
  if (std::ranges::all_of(chain, is_small)) return 0;
  const auto row_of = [&](Value x) {
    return likely(
        element_count(padded_row({x.element(), subrange(optimize::long_extents(x.shape()), depth)})));
  };
  // Backwards, a value is live from its last read to the group that writes it.
  std::unordered_map<Value, int64_t> bytes;
  int64_t longest = 1;
  for (const Group& group : chain) {
    for (const Value x : group.written()) {
      bytes[x] = row_of(x) * byte_width(x.element());
      longest = std::max(longest, row_of(x));
    }
  }
  std::unordered_set<Value> live;
  int64_t now = 0;
  int64_t most = 1;
  for (auto group = chain.rbegin(); group != chain.rend(); ++group) {
    for (const Read& read : group->reads)
      now += bytes.contains(read.value) && live.insert(read.value).second ? bytes[read.value] : 0;
    most = std::max(most, now);
    for (const Value x : group->written()) now -= live.contains(x) ? bytes[x] : 0;
  }
  int64_t rows = std::min((gpu.shared_bytes - kScratchBytes) / most,
                          std::max(kTileElements / longest, kRowsThatShareWeights));
  const Size count = element_count(subrange(optimize::long_extents(chain[0].space()), 0, depth));
  if (count.is_constant()) rows = std::min(rows, ceil_div(count.constant(), kBusyBlocks));
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(rows, 1)));
}

}  // namespace ferrule::plan::device
