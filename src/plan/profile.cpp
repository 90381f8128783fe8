#include "plan/profile.hpp"

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {
namespace {

/// For one element of `value`, down to the leaves or what is `seen`.
Size flops_under(ir::Value value, const Work& work, std::unordered_set<ir::Value>& seen) {
  const ir::Node& node = *value.node;
  if (!seen.insert(value).second) return 0;
  const bool real = is_float(value.element());
  Size total = real && (node.as<ir::Unary>() || node.as<ir::Binary>() || node.as<ir::Reduce>()) ? 1 : 0;
  if (real && node.as<ir::Dot>()) total = 2;
  for (const ir::Value operand : node.operands) {
    if (!contains(work.terms, operand)) total += flops_under(operand, work, seen);
  }
  return node.as<ir::Dot>() || node.as<ir::Reduce>() ? total * element_count(reduced_extents(node)) : total;
}

}  // namespace

Size flops_of(const Kernel& kernel) {
  const Work& work = kernel.work;
  if (work.node || work.main_node().as<ir::Fold>()) return 0;
  std::unordered_set<ir::Value> seen;
  Size flops;
  for (const ir::Value value : work.results) flops += flops_under(value, work, seen);
  for (const ir::Value value : work.terms)
    flops += flops_under(value, work, seen) * element_count(reduced_extents(*work.anchors[0]));
  return flops * kernel.elements();
}

std::string label_of(const ir::Node& node) {
  const std::string what = fmt::format("{} {}", name_of(node.op), to_string(node.types[0]));
  return node.origin ? fmt::format("{}: {}", what, *node.origin) : what;
}

}  // namespace ferrule::plan
