// One thread's totals of a product, at one position of the batch. A tile that hangs over the edge reads the
// last row or column again, and stores nothing there.
#pragma once

#include <array>

#include "lower/device/kernels.hpp"

namespace ferrule::lower::device {

/// For the left operand and its rows, and for the right one and its columns.
template <class Item>
using Sides = std::array<Item, 2>;

inline Size at_most(Frame& frame, const Size& position, const Size& last) {
  return provably_at_most(position, last) ? position : frame.name(frame.evaluate(min(position, last)), last);
}

/// Along one side, the `length` places of one of `threads` threads, which take turns with runs of places.
Index runs_of(const Size& thread, const Size& threads, int length, int run);

class RegisterTile {
 public:
  RegisterTile(Elements& elements, const plan::Kernel& kernel, const plan::ThreadProduct& loops,
               const Index& batch, Sides<Index> own);

  Reg zero() const { return zero_; }
  const Index& own(int side) const { return own_[side]; }
  Size count(int side) const { return count_of(axes_[side]); }
  /// Into that side's axes, for the nearest position that exists.
  Index inside(int side, const Size& position) const;
  Index index_among(const plan::LoopAxes& axes, const Size& position) const;

  /// An element of `operand`, which is the product's own on that side or has it at its beginning.
  Reg factor(int side, ir::Value operand, const Index& own, const Index& term) const;
  void add_products(const Sides<Regs>& factors) const;

  /// Passes each total that exists, with its row and column, to `visit`.
  void for_each_total(const std::function<void(const Sides<Size>& place, Reg total)>& visit) const;
  /// Stores the work's results.
  void finish() const;
  /// Likewise, where `is_wanted` holds, but only once all threads of the block have read all that they need.
  void finish_last(Reg is_wanted) const;

 private:
  void for_each_place(const std::function<void(const Sides<Size>& place, size_t number)>& visit) const;
  /// Into the space, and then into the terms.
  Index index_at(const Sides<Index>& own, const Index& term) const;
  Index site_at(const Sides<Index>& own) const;
  Index site_at(const Sides<Size>& place) const;

  Elements& elements_;
  Frame& frame_;
  loop::Builder& b_;
  const plan::Kernel& kernel_;
  const plan::ThreadProduct& loops_;
  const ir::Node& node_;
  Sides<plan::LoopAxes> axes_;
  ir::SizeBindings batch_;
  Reg zero_;
  Sides<Index> own_;  ///< Its rows and columns.
  Regs totals_;
};

void emit_staged(Elements& elements, const plan::Kernel& kernel, const plan::ThreadProduct& loops,
                 const plan::ThreadProduct::Staging& staging);

}  // namespace ferrule::lower::device
