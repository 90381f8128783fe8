#pragma once

#include "import/ratio.hpp"
#include "interpreter/known_values.hpp"

namespace ferrule::import {

/// Turns the values that decide shapes into sizes. It follows more than KnownValues does, since exporters
/// divide and scale sizes as floats and count a mask by summing it. What is left comes from data: a call
/// finds it, if the user has given a bound.
class SizeFinder {
 public:
  SizeFinder(const ir::Function& function, interpreter::KnownValues& known, int64_t most_extent)
      : function_(function), known_(known), most_extent_(most_extent) {}

  /// The bound of each extent that is computed from data, or 0 if there may be none.
  int64_t most_extent() const { return most_extent_; }
  void set_most_extent(int64_t most) { most_extent_ = most; }

  /// The element at a row-major position, if it needs no such bound.
  std::optional<Ratio> follow(ir::Value x, int64_t position = 0);
  /// The elements of a short list of integers. A call fails if one from data is negative or past the bound.
  ir::Shape extents(ir::Value list);
  ir::Size extent(ir::Value scalar) { return extents(scalar).at(0); }
  /// How many numbers lie from `start` to before `limit`, `step` apart. All are scalars.
  ir::Size range_length(ir::Value start, ir::Value limit, ir::Value step);
  /// An element of `list` as the start or the end of a slice with this step along an axis of `extent`.
  ir::Size slice_bound(ir::Value list, int64_t position, const ir::Size& extent, int64_t step);

 private:
  struct Element {
    ir::Value of;
    int64_t position;
  };

  static Element source_of(Element x);
  Ratio followed(Element x, int& steps_left);
  Ratio computed(Element x, int& steps_left);
  /// The same element gives the same size, for as long as that is in scope.
  ir::Size found(Element x, const std::function<ir::Size(ir::Value)>& find);
  /// Fails, with the ways out, unless there is a bound.
  void need_bound(ir::Value value);

  const ir::Function& function_;
  interpreter::KnownValues& known_;
  int64_t most_extent_;
  std::unordered_map<ir::Value, std::map<int64_t, ir::Size>> found_;
};

}  // namespace ferrule::import
