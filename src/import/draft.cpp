#include "import/draft.hpp"

#include "import/import.hpp"
#include "ir/rewriter.hpp"
#include "library/found_sizes.hpp"
#include "library/indexing.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import {
namespace {

using namespace ir;

class Paster : public Rewriter {
 public:
  Values paste(Graph& graph, const Region& region, const Values& arguments) {
    set_graph(graph);
    for (const Value outer : captured_values(Node{.regions = {&region}})) map(outer, outer);
    const Origin origin = graph.origin();
    Values results = inline_region(region, arguments);
    graph.set_origin(origin);
    return results;
  }
};

/// An extent of a Branch's result that is found at run time: each side pads its result, and also gives its
/// own.
struct Uneven {
  int result;
  int axis;
  Size bound;
};

}  // namespace

bool Draft::finds(const Size& extent) const {
  return std::ranges::any_of(extent.variables(), [&](const Size& variable) {
    return library::depends_on_data(variable) && library::finds(*region_, variable);
  });
}

Values Draft::paste(const Values& arguments) const { return Paster().paste(*graph_, *region_, arguments); }

Values choose(Value condition, const std::optional<Size>& known, const Draft& if_true,
              const Draft& if_false) {
  using library::depends_on_data;
  std::vector<Shape> shapes;
  std::vector<Uneven> uneven;
  for (int i = 0; i < if_true.results().size(); ++i) {
    Shape& shape = shapes.emplace_back(if_false.results()[i].shape());
    for (int axis = 0; axis < shape.size(); ++axis) {
      const Size& a = if_true.results()[i].extent(axis);
      const Size b = shape[axis];
      if (a == b && !if_true.finds(a)) continue;
      const bool has_data = depends_on_data(a) || depends_on_data(b) || (known && depends_on_data(*known));
      if (has_data || (!known && equals(a, b) == 0)) {
        shape[axis] = max(library::at_bounds(a), library::at_bounds(b));
        uneven.push_back({i, axis, shape[axis]});
      } else if (known) {
        shape[axis] += *known * (a - b);
      }
    }
  }
  const auto in_common_shapes = [&](const Draft& draft) {
    Values results = draft.paste();
    for (const auto& [i, axis, bound] : uneven) {
      results.push_back(size_value(condition.graph(), results[i].extent(axis)));
      results[i] = library::with_length(results[i], axis, bound);
    }
    for (size_t i = 0; i < shapes.size(); ++i) results[i] = with_shape(results[i], shapes[i]);
    return results;
  };
  Values results = if_else(
      condition, [&] { return in_common_shapes(if_true); }, [&] { return in_common_shapes(if_false); });
  // Extents that agree on both sides agree afterwards.
  const auto on_both_sides = [&](const Uneven& at) {
    return Shape{if_true.results()[at.result].extent(at.axis), if_false.results()[at.result].extent(at.axis)};
  };
  Shape found;
  for (const Uneven& next : uneven) {
    const size_t twin = std::ranges::find(uneven, on_both_sides(next), on_both_sides) - uneven.begin();
    found.push_back(twin < found.size() ? found[twin]
                                        : library::found_size(results[shapes.size() + twin], next.bound));
    results[next.result] = slice_axis(results[next.result], next.axis, 0, found.back());
  }
  return subrange(results, 0, shapes.size());
}

Values stacks_for(const Values& items, const Size& count) {
  return map_each(items, [&](Value item) {
    return full(item.graph(), {item.element(), joined({count}, item.shape())}, 0);
  });
}

Values scan(Graph& graph, const Size& count, const Values& state, const Draft& step) {
  const Values start = joined(state, stacks_for(subrange(step.results(), state.size()), count));
  if (count == 0) return start;
  return repeat(graph, count, start, [&](Value index, const Values& carried) {
    Values next = step.paste(joined({index}, subrange(carried, 0, state.size())));
    for (size_t i = state.size(); i < next.size(); ++i) next[i] = put(carried[i], 0, index, next[i]);
    return next;
  });
}

Values scan_first_axis(const Values& state, Values inputs, const RegionBuilder& body) {
  if (inputs.empty()) fail("there is nothing to scan");
  Graph& graph = inputs[0].graph();
  for (Value& x : inputs)
    x = with_shape(x, joined({inputs[0].extent(to_axis(0, inputs[0].rank()))}, subrange(x.shape(), 1)));
  const Draft step(graph, joined({{ElementType::I64, {}}}, types_of(state)), [&](const Values& parameters) {
    return body(joined(subrange(parameters, 1),
                       map_each(inputs, [&](Value x) { return take(x, 0, parameters[0]); })));
  });
  if (step.results().size() < state.size()) fail("its body gives too few results");
  return scan(graph, inputs[0].extent(0), state, step);
}

}  // namespace ferrule::import
