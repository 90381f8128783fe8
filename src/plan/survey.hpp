// How the work for one element depends on its index, from which the loops round it are chosen.
#pragma once

#include <set>

#include "plan/indices.hpp"
#include "target/cost.hpp"

namespace ferrule::plan {

/// What the indices show of when memory may be overwritten.
struct Locality {
  /// The leaves of which each element is read only to make the results' elements at the same position.
  std::unordered_set<ir::Value> pointwise;
  /// In a row tile, the leaves of which only the row at hand is read,
  std::unordered_set<ir::Value> by_rows;
  bool writes_by_rows = true;  ///< and whether only that row is written.
};

/// A position along the leading long axes, which have these extents.
struct Row {
  Index index;
  ir::Shape extents;

  bool holds(const Element& element) const;
};

struct Survey {
  std::vector<Size> loads;      ///< Addresses.
  std::vector<Size> stores;     ///< Likewise.
  std::vector<Size> scattered;  ///< Indices that decide an address by way of data.
  std::vector<Size> counters;   ///< Indices that are values.
  std::vector<Size> choices;    ///< Indices that choose between the pieces of a concatenation.
  std::vector<Size> margins;    ///< Sizes that are negative outside a piece.
  int widest_element = 4;       ///< In bytes.
  int widest_lane = 1;          ///< Likewise, but only a float or a condition counts as 4 at least.
  target::Cost cost = 1;        ///< With the loop's own counting.
  target::Cost longest_op = 0;  ///< The cost of the dearest unary operation.
  Locality locality;

  std::vector<Size> addresses() const;
  /// All the sizes above.
  std::vector<Size> sizes() const;
  void substitute(const ir::SizeBindings& replacements);
};

class Surveyor {
 public:
  explicit Surveyor(const Leaves& leaves, Row row = {}) : leaves_(leaves), row_(std::move(row)) {}

  /// Computing this element, unless that has been counted.
  void compute(ir::Value value, const Index& index, bool is_guarded = false);
  /// Taking one more term into the totals of a work's anchors, and storing its `terms`.
  void accumulate(const Work& work, const std::vector<Place>& outputs, const Index& element,
                  const Index& term);
  /// Computing and storing a work's results, at this index of its space. It comes last.
  void finish(const Work& work, const std::vector<Place>& outputs, const Index& index);

  /// The element of `start`, as the start of a window.
  Size window_start(ir::Value start, const Index& index, const Size& highest, bool is_guarded = false);
  /// An index that no loop under survey decides.
  Size unknown(const Size& highest);
  void load(const Place& place, const Index& index);
  void store(const Place& place, const Index& index);
  void spend(target::Cost cost) { survey_.cost += cost; }

  Survey take() { return std::move(survey_); }

 private:
  struct ElementHash {
    size_t operator()(const Element& element) const { return element.hash(); }
  };

  void compute_operands(const ir::Node& node, const Index& index, bool is_guarded);
  void compute_bits(const ir::Node& node, const Index& index, bool is_guarded);
  void count_divisions(const Size& size);

  const Leaves& leaves_;
  Row row_;
  Survey survey_;
  std::unordered_set<Element, ElementHash> seen_;
  std::unordered_set<const ir::Node*> finished_anchors_;
  std::vector<std::pair<Element, Size>> leaf_loads_;
  std::set<Size, ir::SizeOrder> divisions_;
  int unknown_count_ = 0;
};

}  // namespace ferrule::plan
