// How much work a thread or a block should take.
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

}  // namespace ferrule::plan::device
