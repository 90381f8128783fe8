#include "import/onnx/named_activations.hpp"

#include "library/activations.hpp"
#include "library/floats.hpp"
#include "library/slopes.hpp"
#include "support/error.hpp"
#include "support/names.hpp"
#include "support/utility.hpp"

namespace ferrule::import::onnx {
namespace {

using ir::Value;

struct ActivationKind {
  std::string_view name;
  std::vector<double> defaults;  ///< Of alpha, then beta, as far as it takes them.
  Value (*apply)(Value x, double alpha, double beta);
};

const std::vector<ActivationKind>& activation_kinds() {
  static const std::vector<ActivationKind> kKinds{
      {"relu", {}, [](Value x, double, double) { return library::relu(x); }},
      {"tanh", {}, [](Value x, double, double) { return tanh(x); }},
      {"sigmoid", {}, [](Value x, double, double) { return logistic(x); }},
      {"softsign", {}, [](Value x, double, double) { return library::softsign(x); }},
      {"softplus", {}, [](Value x, double, double) { return library::softplus(x); }},
      {"leakyrelu", {0.01F}, [](Value x, double a, double) { return library::leaky_relu(x, a); }},
      {"thresholdedrelu", {1}, [](Value x, double a, double) { return select(x > a, x, 0); }},
      {"elu", {1}, [](Value x, double a, double) { return library::elu(x, a); }},
      {"affine", {1, 0}, [](Value x, double a, double b) { return x * a + b; }},
      {"scaledtanh", {1, 1}, [](Value x, double a, double b) { return tanh(x * b) * a; }},
      {"hardsigmoid", {0.2F, 0.5}, library::hard_sigmoid},
      {"hardswish", {}, [](Value x, double, double) { return library::hard_swish(x); }},
      {"selu",
       {1.67326319F, 1.05070102F},
       [](Value x, double a, double b) { return library::elu(x, a) * b; }},
      {"clip",
       {-library::kInfinity, library::kInfinity},
       [](Value x, double a, double b) {
         return library::limited(ir::BinaryOp::Min, library::limited(ir::BinaryOp::Max, x, a), b);
       }},
  };
  return kKinds;
}

}  // namespace

library::Activation named_activation(std::string_view name, std::array<std::vector<double>, 2>& parameters) {
  const auto kind = std::ranges::find(activation_kinds(), to_lower(std::string(name)), &ActivationKind::name);
  if (kind == activation_kinds().end()) fail("there is no activation '{}'", name);
  std::array<double, 2> numbers{};
  for (size_t k = 0; k < kind->defaults.size(); ++k) {
    numbers[k] = parameters[k].empty() ? kind->defaults[k] : parameters[k].front();
    parameters[k] = subrange(parameters[k], 1);
  }
  return [apply = kind->apply, numbers](Value x) { return apply(x, numbers[0], numbers[1]); };
}

}  // namespace ferrule::import::onnx
