// Computes some of an array's rows from the same rows of its sources.
#pragma once

#include <limits>
#include <map>
#include <optional>
#include <unordered_set>

#include "ir/graph.hpp"

namespace ferrule::optimize {

/// An array, seen as rows along one of its axes. A row may span several positions there.
struct Rows {
  ir::Value value;
  int axis;

  auto key() const { return std::tuple(value.node->id, value.index, axis); }
  bool operator==(const Rows& other) const { return key() == other.key(); }
  bool operator<(const Rows& other) const { return key() < other.key(); }
};

/// The nodes from which some arrays of `count` rows are made row by row, and what those begin with.
class RowCone {
 public:
  explicit RowCone(ir::Size count) : count_(std::move(count)) {}

  /// It stays within `region`, and stops at values that are there anyway, unless they are mere views.
  void add(const Rows& rows, const ir::Region& region, const std::unordered_set<ir::Value>& stored);
  void merge(const RowCone& other);

  const ir::Size& count() const { return count_; }
  size_t size() const { return made_.size(); }
  /// What it needs whole.
  const ir::Values& sources() const { return sources_; }
  /// The values that it makes, but for views, each with about its operations for one row.
  std::vector<std::pair<ir::Value, double>> computed() const;
  /// For one row: the operations of all, the elements of the largest, and the fewest rows of any product.
  double work() const;
  double widest() const { return widest_; }
  double fewest_product_rows() const { return fewest_product_rows_; }
  /// The most separate stretches of memory that some rows of any of its arrays take.
  double most_stretches() const { return most_stretches_; }

  /// Builds `length` rows from row `first` on, given what now stands for each source.
  std::map<Rows, ir::Value> build(ir::Value first, const ir::Size& length,
                                  const std::function<ir::Value(ir::Value)>& source) const;

 private:
  /// For each operand, the axis of its rows, or none if every row reads it alike.
  using OperandAxes = std::vector<std::optional<int>>;

  std::optional<OperandAxes> operand_axes(const Rows& rows) const;
  std::optional<int64_t> positions_in_row(const ir::Size& extent) const;
  double elements_in_row(const Rows& rows) const;

  ir::Size count_;
  /// With no operand axes, the rows are cut from the whole array.
  std::map<Rows, std::optional<OperandAxes>> made_;
  ir::Values sources_;
  double widest_ = 1;
  double fewest_product_rows_ = std::numeric_limits<double>::infinity();
  double most_stretches_ = 1;
};

/// Of the array, for one position along the axis. An unknown extent counts as a moderate one.
double elements_beside(const Rows& rows);

}  // namespace ferrule::optimize
