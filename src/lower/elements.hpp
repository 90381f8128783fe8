// Emits the code for one element of a tensor, through every value that is not a leaf. All kernels, and the
// scalar code between them, are loops round this.
#pragma once

#include <array>

#include "lower/frame.hpp"
#include "plan/indices.hpp"

namespace ferrule::lower {

class Elements {
 public:
  /// In a kernel, no leaf changes before it is read, so loads are pure.
  Elements(Frame& frame, const plan::Leaves& leaves, const plan::FusedProducts& fused_products,
           bool is_kernel)
      : frame_(frame), leaves_(leaves), fused_products_(fused_products), is_kernel_(is_kernel) {}

  Frame& frame() const { return frame_; }

  /// A scalar if the element is the same in all lanes.
  Reg at(ir::Value value, const Index& index, const Lanes& lanes = {}, const Guard& guard = {});
  /// Makes `element` the answer of `at` for any index, as for an accumulator.
  void assume(ir::Value value, Reg element) { assumed_[value] = element; }
  void forget_assumptions() { assumed_.clear(); }
  /// If `element` of `value` is a product that a sum may take in unrounded, its two factors.
  Regs factors(ir::Value value, Reg element) const;
  /// The results of a Fold's region.
  Regs call(const ir::Region& region, const Regs& arguments);

  /// The element of `start` as the start of a window: a size from 0 to `highest`. Given `fits`, it is not
  /// clamped to that, and may be used only under the condition that this gains.
  Size window_start(ir::Value start, const Index& index, const Size& highest, const Lanes& lanes,
                    const Guard& guard, Reg* fits = nullptr);

  void store(const Place& place, const Index& index, ElementType type, const Lanes& lanes, Reg element) {
    frame_.store(place.buffer, place.address(index), type, element, lanes);
  }

 private:
  struct Key {
    plan::Element element;
    std::array<int, 4> conditions;
    bool operator==(const Key&) const = default;
  };
  struct KeyHash {
    size_t operator()(const Key& key) const { return key.element.hash(); }
  };
  class Evaluator;

  Guard guard_for_all_lanes(const plan::Element& element, const Lanes& lanes, const Guard& guard);
  Reg compute(const plan::Element& element, const Lanes& lanes, const Guard& guard);
  Reg combine(const ir::Node& node, const Regs& operands);

  Frame& frame_;
  const plan::Leaves& leaves_;
  const plan::FusedProducts& fused_products_;
  bool is_kernel_;
  std::unordered_map<Key, Reg, KeyHash> known_;
  std::unordered_map<ir::Value, Reg> assumed_;
  std::unordered_map<loop::Id, Regs> angles_;
};

}  // namespace ferrule::lower
