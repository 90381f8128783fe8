#include "derive/casadi.hpp"

#include <utility>

#include "derive/functions.hpp"
#include "ir/builder.hpp"
#include "ir/signature.hpp"
#include "optimize/body_copier.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;
using Ports = std::vector<casadi::Port>;
using Conversion = std::function<Value(Value, size_t position)>;

/// A matrix whose column `j` has entries in the rows `j % period + i*period`; with a period of 0, none.
casadi::Port port(std::string name, int64_t rows, int64_t columns, int64_t period = 1) {
  const int64_t height = period == 0 ? 0 : rows / period;
  casadi::Sparsity sparsity{rows, columns};
  for (int64_t j = 0; j <= columns; ++j) sparsity.push_back(j * height);
  for (int64_t j = 0; j < columns; ++j) {
    for (int64_t i = 0; i < height; ++i) sparsity.push_back(j % period + i * period);
  }
  return {std::move(name), std::move(sparsity)};
}

Ports renamed(Ports ports, const std::string& prefix) {
  for (casadi::Port& each : ports) each.name = prefix + each.name;
  return ports;
}

/// CasADi offers a derivative the function's results. They are declared empty, so that it need not compute
/// them.
Ports unused(const Ports& outputs) {
  return map_each(outputs, [](const casadi::Port& each) {
    return port("out_" + each.name, each.rows(), each.columns(), 0);
  });
}

/// `inner`, less its first `dropped` outputs, between two conversions.
Function wrapped(const Function& inner, const std::vector<Type>& inputs, const Conversion& before,
                 size_t dropped, const Conversion& after) {
  Function result;
  Values arguments;
  for (const Type& type : inputs)
    arguments.push_back(
        before(result.add_input(fmt::format("i{}", arguments.size()), type), arguments.size()));
  const Values outputs = subrange(optimize::BodyCopier().copy_body(*result.graph, inner, arguments), dropped);
  for (size_t i = 0; i < outputs.size(); ++i) result.add_output(fmt::format("o{}", i), after(outputs[i], i));
  return result;
}

Value unchanged(Value x, size_t /*position*/) { return x; }

Value reversed_axes(Value x) {
  Axes order = axis_range(0, x.rank());
  std::ranges::reverse(order);
  return transpose(x, order);
}

/// A function of matrices, with the ports that CasADi sees.
struct Form {
  Function function;
  casadi::External external;
};

Function derivative_alone(const Form& of, Kind kind, int64_t most_turns = 0) {
  const Function& function = of.function;
  const Function both = derivative(function, kind, {function.input_names, {}, most_turns});
  return wrapped(both, types_of(both.body().parameters), unchanged, function.output_names.size(), unchanged);
}

Form forward(const Form& of) {
  const casadi::External& plain = of.external;
  return {derivative_alone(of, Kind::Jvp),
          {"fwd1_" + plain.prefix, "",
           joined(joined(plain.inputs, unused(plain.outputs)), renamed(plain.inputs, "fwd_")),
           renamed(plain.outputs, "fwd_")}};
}

Form adjoint(const Form& of, int64_t most_turns) {
  const casadi::External& plain = of.external;
  return {derivative_alone(of, Kind::Vjp, most_turns),
          {"adj1_" + plain.prefix, "",
           joined(joined(plain.inputs, unused(plain.outputs)), renamed(plain.outputs, "adj_")),
           renamed(plain.inputs, "adj_")}};
}

/// Its blocks have their axes in the reverse of the order in which their entries lie, like any other matrix.
Form jacobian(Form& of) {
  Form result;
  int64_t period = 1;
  try {
    const Function rows = derivative_alone(of, Kind::BatchJacobian);
    result.function = wrapped(rows, types_of(rows.body().parameters), unchanged, 0,
                              [](Value block, size_t) { return transpose(block, {1, 0, 2}); });
    period = of.function.body().parameters[0].extent(0).constant();
  } catch (const Error&) {  // The rows are not independent.
    result.function = derivative_alone(of, Kind::Jacobian);
  }
  casadi::External& plain = of.external;
  for (const casadi::Port& output : plain.outputs) {
    for (const casadi::Port& input : plain.inputs) {
      plain.jacobian.push_back(port(fmt::format("jac_{}_{}", output.name, input.name),
                                    output.rows() * output.columns(), input.rows() * input.columns(),
                                    input.entries() > 0 && output.entries() > 0 ? period : 0));
    }
  }
  result.external = {"jac_" + plain.prefix, "", joined(plain.inputs, unused(plain.outputs)), plain.jacobian};
  return result;
}

Shape as_matrix(const Port& array) {
  const Shape& shape = array.type.shape;
  if (!is_float(array.type.element) || shape.size() > 2 || contains(shape, 0)) {
    fail(
        "--casadi: '{}' is {}, but CasADi passes only matrices of floats that are not empty; reshape it in "
        "the model, or "
        "make an input a constant with --const",
        array.name, to_string(array.type));
  }
  return joined(shape, Shape(2 - shape.size(), 1));
}

Form first_form(const Function& function) {
  const Signature signature = signature_of(function);
  if (signature.findings.output_count() > 0 || signature.inputs.empty())
    fail("--casadi needs a model with inputs, in which no size depends on data");
  const auto ports = [](const std::vector<Port>& arrays, const char* letter) {
    Ports all;
    for (const Port& array : arrays) {
      const Dims dims = to_dims(as_matrix(array));
      all.push_back(port(fmt::format("{}{}", letter, all.size()), dims[0], dims[1]));
    }
    return all;
  };
  const casadi::External external{"", "", ports(signature.inputs, "i"), ports(signature.outputs, "o")};
  const auto types = map_each(signature.inputs,
                              [](const Port& input) { return Type{input.type.element, as_matrix(input)}; });
  return {wrapped(
              function, types, [&](Value x, size_t i) { return reshape(x, signature.inputs[i].type.shape); },
              0, [&](Value y, size_t i) { return reshape(y, as_matrix(signature.outputs[i])); }),
          external};
}

Function on_vectors(const Function& function) {
  const std::vector<Type> matrices = types_of(function.body().parameters);
  const auto unpacked = [&](Value x, size_t i) {
    const Shape& shape = matrices[i].shape;
    return convert(reversed_axes(reshape(x, Shape(shape.rbegin(), shape.rend()))), matrices[i].element);
  };
  const auto packed = [](Value y, size_t) {
    return reshape(convert(reversed_axes(y), ElementType::F64), {element_count(y.shape())});
  };
  return wrapped(
      function,
      map_each(matrices,
               [](const Type& type) { return Type{ElementType::F64, {element_count(type.shape)}}; }),
      unpacked, 0, packed);
}

}  // namespace

CasadiFunctions for_casadi(const Function& function, int64_t most_turns) {
  Form plain = first_form(function);
  Form reverse = adjoint(plain, most_turns);
  const Form slopes = jacobian(plain);
  const Form curvature = jacobian(reverse);
  const Form tangent = forward(plain);
  const Form second[] = {forward(reverse), forward(slopes), forward(tangent)};
  CasadiFunctions all;
  for (const Form* form : {&std::as_const(plain), &slopes, &tangent, &std::as_const(reverse), &curvature,
                           second, second + 1, second + 2}) {
    casadi::External& external = all.externals.emplace_back(form->external);
    external.function = external.prefix + "casadi";
    all.functions.emplace_back(on_vectors(form->function)).name = external.function;
  }
  return all;
}

}  // namespace ferrule::derive
