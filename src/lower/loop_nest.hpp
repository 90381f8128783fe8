// Chooses the loops of a kernel from a survey of its accesses, and emits them.
#pragma once

#include <functional>
#include <optional>

#include "lower/elements.hpp"

namespace ferrule::lower {

/// The part of its leading long axes that a kernel covers: one position along some, and a range of the next
/// ones, taken as one.
struct Rows {
  Index fixed;
  ir::Shape tiled;
  Size begin;
  Size count;
};

struct LoopAxis {
  Size variable;
  Size extent;
  int group;  ///< Axes of different groups, such as kept and reduced ones, are never merged.
};
using LoopAxes = std::vector<LoopAxis>;

ir::Shape extents_of(const LoopAxes& axes);

/// One iteration: values for the loop axes' variables, and the lanes that they mention.
struct Point {
  ir::SizeBindings values;
  Lanes lanes;
  int slot = 0;  ///< Tells apart the interleaved iterations of one pass.

  Point with(const LoopAxis& axis, const Size& value) const;
};

/// A kernel's iteration space. It begins as the axes of a tensor, then splits those that a reshape divides,
/// and merges neighbours that every access treats as one.
class Domain {
 public:
  /// `sample` does the kernel's work for one index; it is emitted into a frame that is thrown away.
  Domain(Elements& elements, const ir::Shape& shape, const std::vector<int>& groups,
         const std::optional<Rows>& rows, const std::function<void(Elements&, const Index&)>& sample);

  const LoopAxes& axes() const { return axes_; }
  LoopAxes axes_of(int group) const;
  /// The tensor's index, in terms of the loop axes.
  const Index& index() const { return index_; }
  Index index(const Point& point) const { return ir::substitute(index_, point.values); }
  const Survey& survey() const { return survey_; }

 private:
  void substitute(const ir::SizeBindings& replacements);
  std::vector<Size> surveyed_sizes() const;
  bool split(Frame& frame, size_t position);
  bool merge(Frame& frame, size_t position);

  LoopAxes axes_;
  Index index_;
  Survey survey_;
};

/// Loops, outermost first: `outer`, then `inner` in steps of `interleave` vectors, then `unrolled`.
struct Nest {
  LoopAxes outer;
  std::optional<LoopAxis> inner;
  LoopAxes unrolled;
  int lanes = 1;
  int interleave = 1;
  bool masked_tail = true;  ///< Otherwise a tail of unknown length runs in scalars.
  bool narrow_tail = true;  ///< A tail of known length uses the narrowest vector that holds it.
  bool peeled =
      false;  ///< The first and the last vector stand apart, so that the others need test no margin.
  bool shared = false;  ///< Between the frame's workers, if it has any.
};

struct Vectorization {
  std::optional<LoopAxis> axis;  ///< None if scalar code is cheapest.
  int lanes = 1;
  bool masked_tail = false;
};

/// The axis along which vectors do the most work for each instruction. `lane_sum_cost(axis)` is what that
/// choice adds to each element's cost, or none to rule it out.
Vectorization choose_vectors(const Domain& domain, const Target& target,
                             const std::function<std::optional<double>(const LoopAxis&)>& lane_sum_cost = {});

/// Loops over `axes`, with vectors if the chosen axis is among them, and short trailing axes unrolled.
Nest arrange(const LoopAxes& axes, const Vectorization& vectors, int interleave);

/// The narrowest vector that holds `count` lanes.
int lanes_for(int64_t count, int widest);

/// Calls `body` with the iterations of each pass through the innermost loop, which it should load before it
/// stores.
void sweep(Frame& frame, const Nest& nest, const Point& base,
           const std::function<void(const std::vector<Point>&)>& body, bool hoist = true);

/// An element, or a vector of them.
struct Site {
  Index index;
  Lanes lanes;
  Regs totals;  ///< Of a product or of reductions: their results there.
};
using SiteWork = std::function<void(Elements&, const std::vector<Site>&)>;

Domain domain_of(Elements& elements, const ir::Shape& shape, const std::optional<Rows>& rows,
                 const SiteWork& work);

/// Covers the domain in any order: with the best loops in a kernel, and written out in scalars elsewhere.
void for_each_site(Elements& elements, const Domain& domain, const SiteWork& work);
void for_each_site(Elements& elements, const ir::Shape& shape, const SiteWork& work);

}  // namespace ferrule::lower
