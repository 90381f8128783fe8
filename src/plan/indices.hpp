// Which elements of its operands an element needs. Planning surveys these, and lowering computes them. A
// chain of views is arithmetic on an index that cancels in its canonical form; this is all there is to
// fusion.
#pragma once

#include <optional>

#include "plan/work.hpp"

namespace ferrule::plan {

/// One element of a value. Along an extent of 1 its index is 0, whatever was asked for.
struct Element {
  Element(ir::Value its_value, Index its_index);

  size_t hash() const;
  bool operator==(const Element&) const = default;

  ir::Value value;
  Index index;
};

/// True for a node whose every element is one of its only operand: a Broadcast, Reshape, Transpose, Slice or
/// Windows.
bool is_plain_view(const ir::Node& node);
/// The index into such a view's operand.
Index viewed_index(const ir::Node& view, const Index& index);
/// The index into the result of a chain of reshapes and transposes, of their operand's element at `index`.
Index index_after(const Nodes& views, Index index);

/// An operand of a Pad or a Concat. It has the element if no margin is negative.
struct Piece {
  ir::Value value;
  Index index;
  std::vector<Size> margins;
};
/// Those that may have it. Where two do, the later one counts.
std::vector<Piece> pieces_at(const ir::Node& node, const Index& index);

/// The index into an operand of a Reduce, Fold or Dot, for this element of its result and this term.
Index term_index(const ir::Node& node, int operand, const Index& element, const Index& term);
/// All terms of a short sum.
std::vector<Index> terms_of(const ir::Node& node);

/// For an integer scalar that is a short sum of loop indices and sizes, and cannot have wrapped.
std::optional<Size> as_size(const Leaves& leaves, ir::Value value, int depth = 4);

/// The start of a Gather's or a Scatter's window.
struct Start {
  std::optional<Size> known;  ///< If it is a size that needs no clamping.
  Index index;                ///< Into what holds it, below any broadcasts.
};
/// `is_guarded` says that `index` itself may be out of range.
Start trace_start(const Leaves& leaves, ir::Value start, const Index& index, const Size& highest,
                  bool is_guarded);

}  // namespace ferrule::plan
