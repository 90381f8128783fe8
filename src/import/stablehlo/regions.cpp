#include "import/stablehlo/regions.hpp"

#include "ir/rewriter.hpp"
#include "ir/verifier.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;

/// Replays a scalar region on arrays of one shape.
class Widener : public Rewriter {
 public:
  Values widen(const Region& region, const Values& arguments) {
    set_graph(arguments[0].graph());
    shape_ = arguments[0].shape();
    const Node holder{.regions = {&region}};
    for (const Value outer : captured_values(holder)) map(outer, broadcast(outer, shape_, {}));
    return inline_region(region, arguments);
  }

 private:
  Values rewrite(const Node& node, const Values& operands) override {
    if (node.as<Composite>()) return inline_region(*node.regions[0], operands);
    const Value result = copy(node, operands)[0];
    return {operands.empty() ? broadcast(result, shape_, {}) : result};
  }

  Shape shape_;
};

/// `x` with its first `count` axes made one.
Value with_one_leading_axis(Value x, size_t count) {
  return reshape(x, joined({element_count(subrange(x.shape(), 0, count))}, subrange(x.shape(), count)));
}

Values rows_at(const Values& arrays, Value index) {
  return map_each(arrays, [&](Value x) { return take(x, 0, index); });
}

}  // namespace

ScalarFunction::ScalarFunction(const Site& site, size_t position) : build_(site.region(position)) {
  const auto declared =
      ValueType::tuple(pick(site.module().value_types, site.block(position).arguments)).leaves();
  region_ = site.graph().make_region(
      map_each(declared, [](const ValueType& type) { return Type{type.element, {}}; }), build_);
  const auto is_scalar = [](Value result) { return result.rank() == 0; };
  if (declared.empty() || region_->results.empty() || !std::ranges::all_of(region_->results, is_scalar)) {
    fail("its region must take and give scalars");
  }
}

Values ScalarFunction::promoted(Values values) const {
  if (values.size() > region_->parameters.size()) fail("its region has too few arguments");
  for (size_t i = 0; i < values.size(); ++i) values[i] = convert(values[i], region_->parameters[i].element());
  return values;
}

std::optional<BinaryOp> ScalarFunction::as_binary() const {
  const Value result = region_->results[0];
  if (region_->results.size() != 1 || !result.as<Binary>() || result.type() != result.operand(0).type())
    return std::nullopt;
  const BinaryOp op = result.as<Binary>()->op;
  const Values swapped{result.operand(1), result.operand(0)};
  const bool matches =
      result.node->operands == region_->parameters || (is_reducer(op) && swapped == region_->parameters);
  return matches ? std::optional(op) : std::nullopt;
}

bool ScalarFunction::takes_second() const {
  return region_->parameters.size() == 2 && region_->results == Values{region_->parameters[1]};
}

Values ScalarFunction::map(const Values& arguments) const {
  if (arguments.size() != region_->parameters.size())
    fail("its region must take {} arguments", arguments.size());
  const Values aligned =
      map_each(promoted(arguments), [&](Value x) { return with_shape(x, arguments[0].shape()); });
  return is_scalar_region(*region_) ? Widener().widen(*region_, aligned) : map_in_loop(aligned);
}

Values ScalarFunction::map_in_loop(const Values& arguments) const {
  Graph& graph = arguments[0].graph();
  const Shape& shape = arguments[0].shape();
  const Size count = element_count(shape);
  const Values flat = map_each(arguments, [&](Value x) { return reshape(x, {count}); });
  Values results =
      map_each(region_->results, [&](Value x) { return full(graph, {x.element(), {count}}, 0); });
  if (count != 0) {
    results = repeat(graph, count, results, [&](Value index, Values state) {
      const Values elements = build_(rows_at(flat, index));
      for (size_t i = 0; i < state.size(); ++i) state[i] = put(state[i], 0, index, elements[i]);
      return state;
    });
  }
  return map_each(results, [&](Value x) { return reshape(x, shape); });
}

Values ScalarFunction::reduce(const Values& inputs, const Values& initial, const Axes& axes) const {
  const Values wide = promoted(inputs);
  const Values start = promoted(initial);
  if (const auto op = as_binary(); op && is_reducer(*op)) {
    const Value total = ir::reduce(*op, wide[0], axes);
    return {is_identity(initial[0], *op) ? total : binary(*op, start[0], total)};
  }
  if (is_scalar_region(*region_) && !axes.empty()) return fold(wide, start, axes, build_);
  const Axes kept = other_axes(wide[0].rank(), axes);
  const Values rows = map_each(
      wide, [&](Value x) { return with_one_leading_axis(transpose(x, joined(axes, kept)), axes.size()); });
  Values state = map_each(start, [&](Value x) { return broadcast(x, pick(wide[0].shape(), kept), {}); });
  if (rows[0].extent(0) == 0) return state;
  return repeat(wide[0].graph(), rows[0].extent(0), state,
                [&](Value index, const Values& totals) { return map(joined(totals, rows_at(rows, index))); });
}

bool is_identity(Value value, BinaryOp op) {
  return value.as<Constant>() && value.as<Constant>()->value == identity_of(op, value.element());
}

Values scatter_with(const ScalarFunction& combine, const Values& inputs, const Axes& axes,
                    const Values& starts, const Values& updates) {
  Values wide = combine.promoted(inputs);
  const Values changes = combine.promoted(updates);
  if (contains(changes[0].shape(), 0)) return wide;
  if (const auto op = combine.as_binary(); op || combine.takes_second()) {
    return {scatter(wide[0], axes, starts, changes[0], op, OutOfRange::Drop)};
  }
  const size_t batch_rank = starts.at(0).rank();
  const auto flat = [&](Value x) { return with_one_leading_axis(x, batch_rank); };
  const Values all_starts = map_each(starts, flat);
  const Values all_changes = map_each(changes, flat);
  return repeat(wide[0].graph(), all_starts[0].extent(0), wide, [&](Value index, Values state) {
    const Values at = rows_at(all_starts, index);
    const Values change = rows_at(all_changes, index);
    const Values old = map_each(state, [&](Value x) { return gather(x, axes, at, change[0].shape()); });
    const Values combined = combine.map(joined(old, change));
    if (combined.size() != state.size()) fail("its region must give {} results", state.size());
    for (size_t i = 0; i < state.size(); ++i)
      state[i] = scatter(state[i], axes, at, combined[i], std::nullopt, OutOfRange::Drop);
    return state;
  });
}

}  // namespace ferrule::import::stablehlo
