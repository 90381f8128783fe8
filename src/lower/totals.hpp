// The running totals of a kernel's anchors, whatever loops lead through their terms.
#pragma once

#include "lower/elements.hpp"
#include "plan/kernel.hpp"

namespace ferrule::lower {

/// The values of these variables.
Regs read(const Regs& variables);

class Totals {
 public:
  Totals(Elements& elements, const plan::Kernel& kernel)
      : elements_(elements), kernel_(kernel), node_(*kernel.work.anchors[0]) {}

  /// The op of the `k`-th total, which is not a Fold's.
  ir::BinaryOp op(size_t k) const;
  Regs initial() const;
  Regs combined(const Regs& a, const Regs& b) const;
  /// After one more term, in the lanes that `working` selects. `index` is into the space and then the terms.
  Regs with_next_term(const Regs& totals, const Index& index, const Lanes& lanes = {},
                      Reg working = {}) const;

 private:
  Elements& elements_;
  const plan::Kernel& kernel_;
  const ir::Node& node_;
};

}  // namespace ferrule::lower
