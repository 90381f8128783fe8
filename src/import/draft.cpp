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

/// Where data picks the branch, an extent that differs is found at run time: each branch pads its result, and
/// also gives its own extent.
Values choose_by_data(Value condition, const Draft& if_true, const Draft& if_false) {
  std::vector<std::tuple<int, int, Size>> uneven;
  for (int i = 0; i < if_true.results().size(); ++i) {
    for (int axis = 0; axis < if_true.results()[i].rank(); ++axis) {
      const Size& a = if_true.results()[i].extent(axis);
      const Size& b = if_false.results()[i].extent(axis);
      if (equals(a, b) == 0 || (a != b && library::depends_on_data(a * a + b * b))) {
        uneven.emplace_back(i, axis, max(library::at_bounds(a), library::at_bounds(b)));
      }
    }
  }
  const auto padded = [&](const Draft& draft) {
    Values results = draft.paste();
    for (const auto& [i, axis, bound] : uneven) {
      results.push_back(size_value(condition.graph(), results[i].extent(axis)));
      results[i] = library::with_length(results[i], axis, bound);
    }
    return results;
  };
  Values results = if_else(condition, [&] { return padded(if_true); }, [&] { return padded(if_false); });
  size_t next = if_true.results().size();
  for (const auto& [i, axis, bound] : uneven)
    results[i] = slice_axis(results[i], axis, 0, library::found_size(results[next++], bound));
  results.resize(if_true.results().size());
  return results;
}

}  // namespace

Values Draft::paste(const Values& arguments) const { return Paster().paste(*graph_, *region_, arguments); }

Values choose(Value condition, const std::optional<Size>& known, const Draft& if_true,
              const Draft& if_false) {
  if (!known) return choose_by_data(condition, if_true, if_false);
  const auto in_common_shapes = [&](const Draft& draft) {
    Values results = draft.paste();
    for (int i = 0; i < results.size(); ++i) {
      Shape shape = if_false.results()[i].shape();
      for (int k = 0; k < shape.size(); ++k) shape[k] += *known * (if_true.results()[i].extent(k) - shape[k]);
      results[i] = with_shape(results[i], shape);
    }
    return results;
  };
  return if_else(
      condition, [&] { return in_common_shapes(if_true); }, [&] { return in_common_shapes(if_false); });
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
