#include "library/suppression.hpp"

#include "ir/routines.hpp"
#include "library/floats.hpp"
#include "library/found_sizes.hpp"
#include "library/indexing.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::library {
namespace {

using namespace ir;
using enum ElementType;

/// Of `chosen`, [batch, room, 2], the first `counts` rows of each image, each after its image's number.
Value listed(Value chosen, Value counts) {
  const Size total = chosen.extent(0) * chosen.extent(1);
  const Value images = iota(chosen.graph(), {I32, {chosen.extent(0), chosen.extent(1), 1}}, 0);
  const Value rows = convert(reshape(concat({images, chosen}, 2), {total, 3}), I64);
  if (chosen.extent(0) == 1) return slice_axis(rows, 0, 0, found_size(reshape(counts, {}), total));
  return take(rows, 0, true_positions(flattened(positions_in(images, 1) < along(counts, images, {0, 1}))));
}

}  // namespace

Value suppress_overlaps(Value boxes, Value scores, Value most, const Size& most_bound,
                        Value overlap_threshold, Value score_threshold) {
  if (boxes.rank() != 3 || scores.rank() != 3)
    fail("the boxes {} and the scores {} must have three axes", to_string(boxes.type()),
         to_string(scores.type()));
  if (!is_float(boxes.element()) || !is_float(scores.element()))
    fail("the boxes {} and the scores {} must be floats", to_string(boxes.type()), to_string(scores.type()));
  Graph& graph = boxes.graph();
  const Size batch = scores.extent(0);
  const Size classes = at_bounds(scores.extent(1));
  const Size length = at_bounds(scores.extent(2));
  const int64_t bound = std::clamp<int64_t>(at_bounds(most_bound).bounds().high, 0, INT32_MAX);
  if (bound == 0 || contains(scores.shape(), 0)) return full(graph, {I64, {0, 3}}, 0);
  require(graph, at_least(INT32_MAX, length), "cannot choose among {0} boxes; the most is 2147483647",
          {length});

  const ElementType type = boxes.element() == F64 || scores.element() == F64 ? F64 : F32;
  boxes = with_length(broadcast_to(convert(boxes, type), {batch, scores.extent(2), 4}), 1, length);
  // Where a size depends on data, the routine sees its bound, and no score of NaN passes.
  scores = pad(convert(scores, type), scalar(graph, type, kNaN), {0, 0, 0},
               {0, classes - scores.extent(1), length - scores.extent(2)});
  const auto pair = [&](Value a, Value b) { return broadcast_to(stack({a, b}, 0), {batch, 2}); };
  const Value least = score_threshold ? convert(score_threshold, type) : scalar(graph, type, -kInfinity);
  const Node& node =
      graph.add(Routine{RoutineKind::Suppress, type, length, classes, static_cast<int>(bound)},
                {reshape(boxes, {batch, length * 4}), reshape(scores, {batch, classes * length}),
                 pair(convert(overlap_threshold, type), least),
                 pair(convert(most, I64), integer(graph, I64, score_threshold ? 0 : 1))});
  return listed(reshape(node.result(0), {batch, classes * min(length, bound), 2}), node.result(1));
}

}  // namespace ferrule::library
