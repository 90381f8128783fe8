// The inner loop of a product: rows x columns vectors of accumulators that stay in registers for a whole
// block of the sum, and from which the outputs are then computed.
#pragma once

#include "lower/cpu/product/panel.hpp"

namespace ferrule::lower::cpu {

/// Consecutive rows along `down`.
struct RowSpan {
  Iteration base;  ///< With the positions along the outer axes.
  Size first;
  Size count;  ///< A constant, or fewer than the main tile has.
};

class RegisterTiles {
 public:
  RegisterTiles(const Contraction& product, const Panel& panel);

  void emit(const RowSpan& rows, const Columns& columns, const TermRange& block, bool fetches_ahead);

 private:
  struct Tile {
    const RowSpan& rows;
    const Columns& columns;
    const TermRange& block;
  };
  using Fetch = std::function<void(const Iteration&)>;

  Regs accumulate(const Tile& tile, const Size& first_row, int height, const Fetch& fetch) const;
  Reg row_vector(const Iteration& term, const Column& column) const;
  Fetch fetch_ahead(const Tile& tile) const;
  void finish_row(const Tile& tile, const Size& row, const Regs& totals) const;
  void emit_parked(const Tile& tile, const Fetch& fetch);

  const Contraction& product_;
  const plan::ProductLoops& p_;
  const Panel& panel_;
  Frame& frame_;
  Reg parking_;
};

}  // namespace ferrule::lower::cpu
