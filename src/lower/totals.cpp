#include "lower/totals.hpp"

#include "lower/sites.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {

Regs read(const Regs& variables) {
  return map_each(variables, [](Reg variable) { return variable.builder->get(variable); });
}

ir::BinaryOp Totals::op(size_t k) const {
  return node_.as<ir::Dot>() ? ir::BinaryOp::Add : kernel_.work.anchors[k]->as<ir::Reduce>()->op;
}

Regs Totals::initial() const {
  if (node_.as<ir::Fold>()) return start_fold(elements_, node_);
  Regs identities;
  for (const ir::Node* anchor : kernel_.work.anchors)
    identities.push_back(element_constant(elements_.frame().builder(),
                                          identity_of(op(identities.size()), anchor->types[0].element), 0));
  return identities;
}

Regs Totals::combined(const Regs& a, const Regs& b) const {
  Regs totals;
  for (size_t k = 0; k < a.size(); ++k) totals.push_back(apply(op(k), a[k], b[k]));
  return totals;
}

Regs Totals::with_next_term(const Regs& totals, const Index& index, const Lanes& lanes, Reg working) const {
  const size_t rank = node_.types[0].rank();
  const auto index_of = [&](int operand) {
    return plan::term_index(node_, operand, subrange(index, 0, rank), subrange(index, rank));
  };
  const auto operand = [&](int position) {
    return elements_.at(node_.operands[position], index_of(position), lanes);
  };
  if (node_.as<ir::Fold>()) return fold_term(elements_, node_, totals, index_of(0), lanes);
  const auto with_term = [&](size_t k) {
    if (node_.as<ir::Dot>()) {
      const Reg left = operand(0);
      return add_product(left, operand(1), totals[0]);
    }
    const ir::Value value = kernel_.work.anchors[k]->operands[0];
    const Reg term = elements_.at(value, index_of(0), lanes);
    const Regs factors = op(k) == ir::BinaryOp::Add ? elements_.factors(value, term) : Regs{};
    return factors.empty() ? apply(op(k), totals[k], term) : multiply_add(factors[0], factors[1], totals[k]);
  };
  Regs next;
  for (size_t k = 0; k < totals.size(); ++k)
    next.push_back(working ? select(working, with_term(k), totals[k]) : with_term(k));
  store_sites(elements_, kernel_.work.terms, subrange(kernel_.outputs, kernel_.work.results.size()),
              {{index_of(0), lanes}});
  return next;
}

}  // namespace ferrule::lower
