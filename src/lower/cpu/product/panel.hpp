// Where a product's vectors come from: the operand itself, its packing, or a copy of a few of its columns.
#pragma once

#include "lower/cpu/product/contraction.hpp"

namespace ferrule::lower::cpu {

class Panel {
 public:
  explicit Panel(const Contraction& product) : product_(product), p_(product.loops) {}

  /// Until `release`, `vector` reads this copy.
  void copy(const Iteration& base, const Columns& columns, const TermRange& block);
  void release() { copied_.reset(); }

  /// For a folded column, the lanes of `terms` run over the terms.
  Reg vector(const Iteration& terms, const Column& column) const;

  // Of a packing, in elements.
  Size column_start(const Iteration& base, const Size& column) const;
  void prefetch(const Size& address) const;

 private:
  struct Copied {
    Size first_column;
    Size first_vector;
    int width;
  };

  Reg from_source(const Iteration& terms, const Column& column) const;
  /// Of the vector that has this term, among those of its column.
  Size vector_number(const Iteration& term, int fold) const;
  Size copied_address(const Iteration& term, const Size& column) const;
  void copy_transposed(const Iteration& base, const Column& column, const TermRange& block);

  const Contraction& product_;
  const plan::ProductLoops& p_;
  std::optional<Copied> copied_;
};

}  // namespace ferrule::lower::cpu
