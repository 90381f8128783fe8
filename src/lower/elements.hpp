// Emits the code for one element of a tensor, through every value that is not stored. Views become arithmetic
// on the index and vanish in its canonical form; this is all there is to fusion.
#pragma once

#include <unordered_map>

#include "lower/frame.hpp"
#include "lower/fusion.hpp"

namespace ferrule::lower {

/// What all the kernels of an entry share.
struct Context {
  const Target& target;
  Fusion fusion;
  Buffers buffers;
  std::unordered_map<ir::Value, Place> places;  ///< Of the values stored so far.
  /// Integer scalars that are a known size, as the index of a loop is.
  std::unordered_map<ir::Value, Size> sizes;
};

/// How some code depends on its index, from which the loops round it are chosen.
struct Survey {
  std::vector<Size> addresses;
  std::vector<Size> scattered;   ///< Indices that decide an address by way of data.
  std::vector<Size> other_uses;  ///< Indices that are values or conditions.
  std::vector<Size> choices;     ///< Indices that choose between the pieces of a concatenation.
  std::vector<Size> margins;     ///< Among the other uses, those that are negative outside a piece.
  std::vector<Size> loads;       ///< Among the addresses, those that are read.
  std::vector<Size> stores;      ///< Among the addresses, those that are written.
  int widest_element = 4;        ///< In bytes.
  int instructions = 0;
};

class Elements {
 public:
  Elements(Context& context, Frame& frame, Survey* survey = nullptr)
      : context_(context), frame_(frame), survey_(survey) {}

  Context& context() const { return context_; }
  Frame& frame() const { return frame_; }

  /// A scalar if the element is the same in all lanes.
  Reg at(ir::Value value, const Index& index, const Lanes& lanes, const Guard& guard = {});
  /// Makes `element` the answer of `at` for any index, as for an accumulator.
  void assume(ir::Value value, Reg element) { assumed_[value] = element; }
  void forget_assumptions() { assumed_.clear(); }
  /// If `element` of `value` is a product that a sum may take in unrounded, its two factors. Only one that
  /// nothing else sees is, so that no two users disagree on a value.
  Regs factors(ir::Value value, Reg element) const;
  /// The results of a Fold's region.
  Regs call(const ir::Region& region, const Regs& arguments);

  /// The element of `start` as the start of a window: a size from 0 to `highest`. `fits` gains the condition
  /// that it needed no clamping.
  Size window_start(ir::Value start, const Index& index, const Size& highest, const Lanes& lanes,
                    const Guard& guard, Reg* fits = nullptr);

  Reg load(const Place& place, const Index& index, ElementType type, const Lanes& lanes,
           const Guard& guard = {}, bool invariant = false);
  void store(const Place& place, const Index& index, ElementType type, const Lanes& lanes, Reg element);

 private:
  struct Key {
    ir::Value value;
    Index index;
    std::array<int, 4> conditions;
    bool operator==(const Key&) const = default;
  };
  struct KeyHash {
    size_t operator()(const Key& key) const;
  };
  class Evaluator;

  Key key(ir::Value value, const Index& index, const Lanes& lanes, const Guard& guard) const;
  Guard guard_for(ir::Value value, const Index& index, const Lanes& lanes, const Guard& guard);
  /// For an integer scalar that is a short sum of loop indices and sizes, and cannot have wrapped.
  std::optional<Size> as_size(ir::Value value, int depth = 4) const;
  Reg combine(const ir::Node& node, const Regs& operands);

  Context& context_;
  Frame& frame_;
  Survey* survey_;
  std::unordered_map<Key, Reg, KeyHash> known_;
  std::unordered_map<ir::Value, Reg> assumed_;
  std::unordered_map<loop::Id, Regs> angles_;
};

/// The index into an operand of a Reduce, Fold or Dot, for this element of its result and this term.
Index term_index(const ir::Node& node, int operand, const Index& element, const Index& term);

/// The index into a Reshape's or a Transpose's result of its operand's element at `index`.
Index index_after(const ir::Node& view, const Index& index);

}  // namespace ferrule::lower
