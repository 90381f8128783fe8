#include "derive/stored_rule.hpp"

#include "derive/transpose.hpp"
#include "library/floats.hpp"
#include "library/matrices.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;

/// The tangent of result `position`, from the VJP of each of its elements in turn.
Value tangent_by_elements(const Region& vjp, const Values& arguments, const Values& tangents, int position) {
  const Values results = subrange(vjp.parameters, arguments.size());
  const Value result = results[position];
  Graph& graph = result.graph();
  const Size count = element_count(result.shape());
  if (!is_inexact(result.element()) || count == 0) return {};
  const ElementType real = real_type(result.element());
  const auto paired_with = [&](Value cotangent) {
    const Values pulled =
        call(vjp, joined(arguments, or_zeros(spread_out({cotangent}, {position}, results.size()), results)));
    Value total;
    for (size_t i = 0; i < tangents.size(); ++i) {
      if (tangents[i])
        total = plus(total, convert(sum(pulled[i] * tangents[i], axis_range(0, tangents[i].rank())), real));
    }
    return total;
  };
  const Value blank = full(graph, {result.element(), {count}}, 0);
  const Values flat = repeat(graph, count, {blank}, [&](Value index, const Values& state) {
    const Value unit =
        reshape(convert(equal(iota(graph, {ElementType::I64, {count}}, 0), index), real), result.shape());
    Value element = paired_with(convert(unit, result.element()));
    if (is_complex(result.element()))
      element = library::complex_of({element, paired_with(library::complex_of({full_like(unit, 0), -unit}))});
    return Values{put(state[0], 0, index, element)};
  });
  return reshape(flat[0], result.shape());
}

}  // namespace

Values stored_tangents(const Node& node, const Values& tangents) {
  Graph& graph = *node.graph;
  const Region& vjp = *node.regions[1];
  const size_t count = node.operands.size();
  const Values results = node.results();
  const std::vector<int> active = present_in(tangents);
  const Values operands = joined(node.operands, pick(tangents, active));
  const auto define = [&](const std::function<Values(const Values&, const Values&)>& find_tangents) {
    return graph.make_region(types_of(operands), [&](const Values& x) {
      return or_zeros(find_tangents(subrange(x, 0, count), spread_out(subrange(x, count), active, count)),
                      results);
    });
  };
  Composite op{"stored_tangent"};
  const Region* forward = nullptr;
  try {
    forward = define([&](const Values& x, const Values& t) {
      const Values cotangents =
          map_each(results, [](Value y) { return is_inexact(y.element()) ? Value{} : full_like(y, 0); });
      return subrange(transpose(graph, vjp, joined(x, cotangents), t).derivatives, count);
    });
  } catch (const NotTransposable&) {
    op.attributes["slow"] = int64_t{1};
    forward = define([&](const Values& x, const Values& t) {
      return map_each(axis_range(0, static_cast<int>(results.size())),
                      [&](int i) { return tangent_by_elements(vjp, x, t, i); });
    });
  }
  const Region* backward = graph.make_region(types_of(vjp.parameters),
                                             [&](const Values& x) { return pick(call(vjp, x), active); });
  return graph.add(op, operands, {forward, backward}).results();
}

bool is_stored_tangent(const Node& node) {
  return node.as<Composite>() && node.as<Composite>()->name == "stored_tangent";
}

bool is_slow_stored_tangent(const Node& node) {
  return is_stored_tangent(node) && node.as<Composite>()->attributes.contains("slow");
}

Values transposed_stored_tangent(const Node& node, const Values& operands, const Values& cotangents) {
  const Region& vjp = *node.regions[1];
  const Values arguments = subrange(operands, 0, operands.size() - vjp.results.size());
  return joined(Values(arguments.size()), call(vjp, joined(arguments, or_zeros(cotangents, node.results()))));
}

}  // namespace ferrule::derive
