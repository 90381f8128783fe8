#include "optimize/expand_complex.hpp"

#include "ir/rewriter.hpp"
#include "optimize/expand_complex_math.hpp"
#include "optimize/optimize.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;
using library::complex_of;
using library::Parts;

bool any_complex(const Values& values) {
  return std::ranges::any_of(values, [](Value x) { return is_complex(x.element()); });
}

bool mentions_complex(const Region& region) {
  return any_complex(region.parameters) || std::ranges::any_of(region.nodes, [](const Node* node) {
           return any_complex(node->results()) ||
                  std::ranges::any_of(node->regions, [](const Region* r) { return mentions_complex(*r); });
         });
}

// While the pass runs, each complex value is a Complex node that only holds its two parts, and ends up dead.

Parts parts(Value z) { return {z.operand(0), z.operand(1)}; }

/// Each complex value replaced by its two parts.
Values flattened(const Values& values) {
  Values flat;
  for (const Value x : values)
    flat = joined(std::move(flat), is_complex(x.element()) ? x.node->operands : Values{x});
  return flat;
}

/// The inverse, for values whose element types are those of `like`.
Values paired(const Values& flat, const Values& like) {
  size_t next = 0;
  return map_each(like, [&](Value model) {
    const Value first = flat.at(next++);
    return is_complex(model.element()) ? complex_of({first, flat.at(next++)}) : first;
  });
}

/// As in memory: with a last axis that holds the two parts.
Value interleaved(Value x) { return is_complex(x.element()) ? stack(x.node->operands, x.rank()) : x; }

Value from_interleaved(Value pairs) {
  const int last = pairs.rank() - 1;
  const auto part = [&](int k) { return squeeze(slice_axis(pairs, last, k, 1), {last}); };
  return complex_of({part(0), part(1)});
}

Type interleaved_type(const Type& type) {
  return is_complex(type.element) ? Type{real_type(type.element), joined(type.shape, {2})} : type;
}

Value split_constant(Graph& graph, const Tensor& value) {
  const auto part = [&](int k) {
    Tensor result(real_type(value.type()), value.dims());
    const int width = byte_width(result.type());
    for (int64_t i = 0; i < value.count(); ++i)
      std::memcpy(result.mutable_data() + i * width, value.data() + (2 * i + k) * width, width);
    return constant(graph, std::move(result));
  };
  return complex_of({part(0), part(1)});
}

Value expand_bitcast(Value x, const Type& to) {
  const Value from = interleaved(x);
  const Type type = interleaved_type(to);
  const int ratio = byte_width(type.element) / byte_width(from.element());
  const Value result = ratio > 1 ? bitcast(reshape(from, joined(type.shape, {ratio})), type.element)
                                 : reshape(bitcast(from, type.element), type.shape);
  return is_complex(to.element) ? from_interleaved(result) : result;
}

Value expand_convert(Value x, ElementType to) {
  if (!is_complex(to)) return convert(parts(x).re, to);
  if (is_complex(x.element())) return complex_of(converted(parts(x), real_type(to)));
  const Value re = convert(x, real_type(to));
  return complex_of({re, full_like(re, 0)});
}

Value expand_unary(UnaryOp op, const Parts& z) {
  if (op == UnaryOp::Real) return z.re;
  if (op == UnaryOp::Imag) return z.im;
  return op == UnaryOp::Abs ? library::hypot(z.re, z.im) : complex_of(complex_unary(op, z));
}

Value expand_dot(const Dot& axes, const Parts& a, const Parts& b) {
  const auto times = [&](Value x, Value y) { return dot(x, y, axes); };
  return complex_of({times(a.re, b.re) - times(a.im, b.im), times(a.re, b.im) + times(a.im, b.re)});
}

/// `op` on the parts `{a.re, a.im, b.re, b.im}`.
Values combined(BinaryOp op, const Values& flat) {
  const Parts result = complex_binary(op, {flat[0], flat[1]}, {flat[2], flat[3]});
  return {result.re, result.im};
}

Values expand_reduce(const Reduce& op, Value z) {
  const Values start = flattened({split_constant(z.graph(), identity_of(op.op, z.element()))});
  return fold(flattened({z}), start, op.axes, [&](const Values& flat) { return combined(op.op, flat); });
}

Values expand_cumulative(const Cumulative& op, Value z) {
  const Size length = z.extent(op.axis);
  if (provably_at_most(length, 1)) return flattened({z});
  return repeat(z.graph(), max(length - 1, 0), flattened({z}), [&](Value step, const Values& state) {
    const Value at = op.reverse ? size_value(z.graph(), length - 2) - step : step + 1;
    const auto row = [&](Value index) {
      return map_each(state, [&](Value x) { return take(x, op.axis, index); });
    };
    const Values total = combined(op.op, joined(row(op.reverse ? at + 1 : step), row(at)));
    return Values{put(state[0], op.axis, at, total[0]), put(state[1], op.axis, at, total[1])};
  });
}

/// One window at a time, for a way to combine that mixes the parts.
Values expand_scatter(const Scatter& op, const Values& operands) {
  const Values target = flattened({operands[0]});
  const size_t batch_rank = operands[1].rank() - operands[0].rank();
  const Size count = element_count(subrange(operands[1].shape(), 0, batch_rank));
  if (count == 0) return target;
  const Values rows = map_each(flattened(subrange(operands, 1)), [&](Value x) {
    return reshape(x, joined({count}, subrange(x.shape(), batch_rank)));
  });
  return repeat(operands[0].graph(), count, target, [&](Value index, Values state) {
    const Values row = map_each(rows, [&](Value x) { return take(x, 0, index); });
    const Values starts = subrange(row, 2);
    const Values old = map_each(state, [&](Value x) { return gather(x, op.axes, starts, row[0].shape()); });
    const Values updated = combined(*op.combine, joined(old, subrange(row, 0, 2)));
    for (int k = 0; k < 2; ++k)
      state[k] = scatter(state[k], op.axes, starts, updated[k], {}, op.out_of_range);
    return state;
  });
}

/// Gives a function whose complex inputs and outputs are interleaved parts.
class Expander : public Rewriter {
 public:
  Function expand(const Function& function) {
    Function result{function.name, std::make_unique<Graph>(), function.input_names, function.output_names,
                    function.findings};
    set_graph(*result.graph);
    const Values inputs = map_each(function.body().parameters, [&](Value input) {
      const Value parameter = graph().add_parameter(interleaved_type(input.type()));
      return is_complex(input.element()) ? from_interleaved(parameter) : parameter;
    });
    graph().set_results(map_each(inline_region(function.body(), inputs), interleaved));
    return result;
  }

 private:
  Values rewrite(const Node& node, const Values& operands) override {
    if (!any_complex(operands) && !any_complex(node.results())) return copy(node, operands);
    const Value x = operands.empty() ? Value{} : operands[0];
    const auto each_part = [&] { return on_each_part(node, operands); };
    const auto pair = [&](const Values& flat) { return paired(flat, node.results()); };
    return std::visit(
        Overloaded{
            [&](const Constant& op) { return Values{split_constant(graph(), op.value)}; },
            [&](const Weight& op) {
              const Type type = interleaved_type(node.types[0]);
              const Tensor pairs = op.value.viewed_as(type.element, to_dims(type.shape));
              return Values{from_interleaved(weight(graph(), op.name, pairs))};
            },
            [&](const Iota& op) {
              const Value re = iota(graph(), {real_type(op.type.element), op.type.shape}, op.axis);
              return Values{expand_convert(re, op.type.element)};
            },
            [&](const Unary& op) { return Values{expand_unary(op.op, parts(x))}; },
            [&](const Binary& op) {
              return pair(op.op == BinaryOp::Complex ? operands : combined(op.op, flattened(operands)));
            },
            [&](const Compare& op) { return Values{complex_compare(op.op, parts(x), parts(operands[1]))}; },
            [&](const Convert& op) { return Values{expand_convert(x, op.to)}; },
            [&](const Bitcast&) { return Values{expand_bitcast(x, node.types[0])}; },
            [&](const Dot& op) { return Values{expand_dot(op, parts(x), parts(operands[1]))}; },
            [&](const Reduce& op) {
              return op.op == BinaryOp::Add ? each_part() : pair(expand_reduce(op, x));
            },
            [&](const Cumulative& op) {
              return op.op == BinaryOp::Add ? each_part() : pair(expand_cumulative(op, x));
            },
            [&](const Scatter& op) {
              const bool is_linear =
                  !op.combine || op.combine == BinaryOp::Add || op.combine == BinaryOp::Subtract;
              return is_linear ? each_part() : pair(expand_scatter(op, operands));
            },
            // These only move elements.
            [&](const OneOf<Select, Broadcast, Reshape, Transpose, Slice, Pad, Concat, Windows,
                            Gather> auto&) { return each_part(); },
            [&](const OneOf<Fold, While, Repeat, Branch, Composite> auto&) {
              return pair(with_flat_regions(node, operands));
            },
            [](const OneOf<Parameter, SizeValue, Routine, Require> auto& op) -> Values {
              FERRULE_BUG("{} cannot have complex values here", name_of(op));
            }},
        node.op);
  }

  Values on_each_part(const Node& node, const Values& operands) {
    const auto part = [&](int k) {
      return copy(node,
                  map_each(operands, [&](Value x) { return is_complex(x.element()) ? x.operand(k) : x; }))[0];
    };
    return {complex_of({part(0), part(1)})};
  }

  Values with_flat_regions(const Node& node, const Values& operands) {
    const auto regions = map_each(node.regions, [&](const Region* region) {
      std::vector<Type> types;
      for (const Value x : region->parameters)
        types.insert(types.end(), is_complex(x.element()) ? 2 : 1, {real_type(x.element()), x.shape()});
      return graph().make_region(types, [&](const Values& flat) {
        return flattened(inline_region(*region, paired(flat, region->parameters)));
      });
    });
    return graph().add(node.op, flattened(operands), regions).results();
  }
};

/// Puts the complex inputs and outputs of a function back around its expanded body.
class Boundary : public Rewriter {
 public:
  Function wrap(const Function& expanded, const Function& original) {
    Function result{original.name, std::make_unique<Graph>(), original.input_names, original.output_names,
                    original.findings};
    set_graph(*result.graph);
    const Values inputs = map_each(original.body().parameters, [&](Value input) {
      return bitcast(graph().add_parameter(input.type()), real_type(input.element()));
    });
    Values outputs = inline_region(expanded.body(), inputs);
    for (size_t i = 0; i < outputs.size(); ++i)
      outputs[i] = bitcast(outputs[i], original.body().results[i].element());
    graph().set_results(outputs);
    return result;
  }
};

}  // namespace

bool has_complex_values(const Function& function) { return mentions_complex(function.body()); }

Function expand_complex(const Function& function) {
  if (!has_complex_values(function)) return Rewriter().run(function);
  // Some formulas call library functions.
  return Boundary().wrap(simplify(inline_composites(Expander().expand(function))), function);
}

}  // namespace ferrule::optimize
