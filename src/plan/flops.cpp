#include "plan/flops.hpp"

#include "plan/work.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {

using ir::Size;

Size count_flops(const ir::Region& region) {
  Size total = 0;
  for (const ir::Node* node : region.nodes) {
    const bool real = !node->operands.empty() && is_float(node->operands[0].element());
    const auto results = [&] { return real ? element_count(node->types[0].shape) : 0; };
    const auto terms = [&](int operand) { return element_count(node->operands[operand].shape()); };
    const std::vector<Size> inner =
        map_each(node->regions, [](const ir::Region* each) { return count_flops(*each); });
    total +=
        std::visit(Overloaded{
                       [&](const ir::Unary&) { return results(); },
                       [&](const ir::Binary&) { return results(); },
                       [&](const ir::Cumulative&) { return results(); },
                       [&](const ir::Dot&) { return 2 * results() * element_count(reduced_extents(*node)); },
                       [&](const ir::Reduce&) { return real ? terms(0) : 0; },
                       [&](const ir::Scatter& op) { return real && op.combine ? terms(1) : 0; },
                       [&](const ir::Fold&) { return inner[0] * terms(0); },
                       [&](const ir::Repeat& op) { return inner[0] * op.count; },
                       [&](const ir::While&) { return inner[0] + inner[1]; },
                       [&](const ir::Branch&) { return std::ranges::max(inner, {}, typical); },
                       [](const auto&) { return Size(0); },
                   },
                   node->op);
  }
  return total;
}

}  // namespace ferrule::plan
