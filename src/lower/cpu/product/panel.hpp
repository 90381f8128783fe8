// Where a product's vectors come from.
//
// A constant is packed beforehand, column by column, so that every shape of tile reads the same packing,
// front to back. Any other panel is read where it lies, or packed one block of a few columns at a time.
#pragma once

#include "lower/cpu/product/tiling.hpp"

namespace ferrule::lower {

class Panel {
 public:
  Panel(const Contraction& product, const Tiling& tiling);

  /// False if its vectors would have to be gathered for too few rows to repay that.
  bool is_usable() const { return is_usable_; }
  bool is_constant() const { return constant_.has_value(); }
  bool is_contiguous() const { return is_contiguous_; }
  bool needs_packing() const { return needs_packing_; }

  /// For a panel of known width.
  Column column(int64_t number) const;

  /// Until `release`, `vector` reads this copy.
  void pack(const Point& base, const Columns& columns, const Block& block);
  void release() { packed_.reset(); }

  /// For a folded column, `term` has the first of the terms.
  Reg vector(const Point& term, const Column& column) const;

  // Of a constant, in elements.
  Size column_start(const Point& base, const Size& column) const;
  Size column_stride() const;
  void prefetch(const Size& address) const;

 private:
  struct Packed {
    Size first_column;
    Size first_term;
    int width;
  };

  bool pack_constant();
  Size constant_address(const Point& term, const Column& column) const;
  Size packed_address(const Point& term, const Size& column) const;
  void pack_transposed(const Point& base, const Column& column, const Block& block);

  const Contraction& product_;
  const Tiling& tiling_;
  int fold_ = 1;  ///< Of the last column.
  bool is_usable_ = true;
  bool is_contiguous_ = false;
  bool needs_packing_ = false;
  std::optional<int> constant_;
  std::optional<int> buffer_;
  std::optional<Packed> packed_;
};

}  // namespace ferrule::lower
