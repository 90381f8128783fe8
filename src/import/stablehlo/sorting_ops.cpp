#include "import/stablehlo/regions.hpp"
#include "library/sort.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;

/// The op's region takes the two elements of its first operand, then those of its second, and so on.
Values sorted_by_region(const Site& site, const Values& operands, int axis,
                        const std::optional<Size>& count = std::nullopt) {
  const ScalarFunction comparator(site, 0);
  const auto precedes = [&](const Values& first, const Values& second) {
    Values arguments;
    for (size_t i = 0; i < first.size(); ++i) arguments.insert(arguments.end(), {first[i], second[i]});
    const Values results = comparator.map(arguments);
    if (results.size() != 1 || results[0].element() != ElementType::Bool)
      fail("its comparator must give one bool");
    return results[0];
  };
  return library::sort(operands, axis, precedes, count);
}

Values lower_sort(Site& site) {
  const int rank = site.operand(0).rank();
  const int64_t axis = site.integer("dimension", -1);
  if (axis < -rank || axis >= rank) fail("{} has no axis {}", to_string(site.operand(0).type()), axis);
  return sorted_by_region(site, site.operands, static_cast<int>(axis < 0 ? axis + rank : axis));
}

Values lower_top_k(const Site& site, const Size& k) {
  const Value x = site.operand(0);
  if (x.rank() == 0 || is_complex(x.element())) fail("it cannot rank {}", to_string(x.type()));
  const library::Ranking top = library::rank_by(x, {x, site.integer("largest", 1) != 0}, x.rank() - 1, k);
  return {top.values, convert(top.indices, site.result_type(1).element)};
}

/// The exact answer meets any target of recall. The operands are the inputs, an initial value for each, and
/// then `k` if it is no attribute.
Values lower_approximate_top_k(Site& site) {
  const size_t count = site.result_types().size();
  const int axis = site.axis("reduction_dim", site.operand(0).rank());
  const Dims declared = site.result_type().dims;
  // Unless it is asked to aggregate, the op declares more than `k` candidates.
  Size k = axis < declared.size() ? declared[axis] : kDynamic;
  if (k == kDynamic)
    k = site.attribute("top_k") ? site.integer("top_k") : site.sizes(site.operand(2 * count), 1)[0];
  return sorted_by_region(site, subrange(site.operands, 0, count), axis, k);
}

}  // namespace

void add_sorting_ops(OpTable& table) {
  const Handler top_k = [](Site& site) { return lower_top_k(site, site.integer("k")); };
  table.ops.insert({{"sort", lower_sort}, {"chlo.top_k", top_k}});
  table.custom_calls.insert({
      {"mhlo.topk", top_k},
      {"stablehlo.dynamic_top_k",
       [](Site& site) { return lower_top_k(site, site.sizes(site.operand(1), 1)[0]); }},
      {"ApproxTopK", lower_approximate_top_k},
      {"stablehlo.dynamic_approx_top_k", lower_approximate_top_k},
  });
}

}  // namespace ferrule::import::stablehlo
