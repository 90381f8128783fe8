#include "derive/precision.hpp"

#include "derive/library_rules.hpp"
#include "ir/rewriter.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;

class Retyper : public Rewriter {
 public:
  Retyper(const Function& function, ElementType precision)
      : source_(function),
        precision_(precision),
        result_{function.name, std::make_unique<Graph>(), function.input_names, function.output_names,
                function.findings} {
    set_graph(*result_.graph);
    for (const Value input : function.body().parameters) graph().add_parameter(retyped(input.type()));
  }

  Function throughout() {
    is_inside_retyped_ = true;
    graph().set_results(inline_region(source_.body(), result_.body().parameters));
    return std::move(result_);
  }

  Function at_interface() {
    const Values results =
        inline_region(source_.body(), as_before(result_.body().parameters, source_.body().parameters));
    graph().set_results(map_each(results, [&](Value y) { return convert(y, retyped(y.element())); }));
    return std::move(result_);
  }

 private:
  ElementType retyped(ElementType type) const {
    if (is_complex(type)) return complex_type(precision_);
    return is_float(type) ? precision_ : type;
  }

  Type retyped(const Type& type) const { return {retyped(type.element), type.shape}; }

  Tensor retyped(const Tensor& value) const {
    if (retyped(value.type()) == value.type()) return value;
    Tensor result(retyped(value.type()), value.dims());
    for (int64_t i = 0; i < value.count(); ++i) result.set_complex(i, value.complex_at(i));
    return result;
  }

  static Values as_before(Values values, const Values& originals) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = convert(values[i], originals[i].element());
    return values;
  }

  Values rewrite(const Node& node, const Values& operands) override {
    if (!is_inside_retyped_) return copy(node, operands);
    // A library function has other coefficients in another precision.
    if (const LibraryRule* rule = find_rule(node)) return rule->rebuild(node, operands);
    if (const auto* op = node.as<Bitcast>(); op && real_type(op->to) != real_type(node.operands[0].element()))
      return {convert(bitcast(as_before(operands, node.operands)[0], op->to), retyped(op->to))};
    Op op = node.op;
    std::visit(Overloaded{
                   [&](Parameter& parameter) { parameter.type = retyped(parameter.type); },
                   [&](Constant& constant) { constant.value = retyped(constant.value); },
                   [&](Weight& weight) { weight.value = retyped(weight.value); },
                   [&](Iota& iota) { iota.type = retyped(iota.type); },
                   [&](Convert& conversion) { conversion.to = retyped(conversion.to); },
                   [&](Bitcast& parts) { parts.to = retyped(parts.to); },
                   [&](Routine& routine) { routine.element = retyped(routine.element); },
                   // These name no element type.
                   [](OneOf<SizeValue, Unary, Binary, Compare, Select, Broadcast, Reshape, Transpose, Slice,
                            Pad, Concat, Windows, Gather, Scatter, Reduce, Fold, Cumulative, Dot> auto&) {},
                   [](ControlOp auto&) {},
               },
               op);
    const auto regions = map_each(node.regions, [&](const Region* region) {
      const auto types = map_each(region->parameters, [&](Value x) { return retyped(x.type()); });
      return graph().make_region(types, [&](const Values& x) { return inline_region(*region, x); });
    });
    return graph().add(std::move(op), operands, regions).results();
  }

  const Function& source_;
  ElementType precision_;
  Function result_;
  bool is_inside_retyped_ = false;
};

}  // namespace

Function with_precision(const Function& function, ElementType precision) {
  return Retyper(function, precision).throughout();
}

Function with_interface_precision(const Function& function, ElementType precision) {
  return Retyper(function, precision).at_interface();
}

}  // namespace ferrule::derive
