// Every kind is reduced to numbers `u . D v`, one for each output or variable, for fixed random `u` and `v`.
// First derivatives are compared with central differences of the function, and second ones with those of
// `vjp`.
#include "run/check_derivatives.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "derive/functions.hpp"
#include "derive/regions.hpp"
#include "driver/derive_pass.hpp"
#include "driver/port_names.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::run {
namespace {

using derive::Kind;
using Tensors = std::vector<Tensor>;

constexpr double kTolerance = 1e-6;
/// A long step suffers from curvature and kinks, and a short one from rounding, so the best of these counts.
constexpr std::array kSteps{1e-4, 1e-5, 1e-6, 1e-7, 1e-8};
constexpr double kShortestExcusedStep = 1e-6;
/// How many units in the last place a function's own rounding may come to.
constexpr double kRoundings = 4;

bool is_second_order(Kind kind) {
  return kind == Kind::Hessian || kind == Kind::BatchHessian || kind == Kind::Hvp;
}

/// A sum, and the size of its terms.
struct Sum {
  double value = 0;
  double magnitude = 0;

  void add(double term) {
    value += term;
    magnitude += std::abs(term);
  }
};

/// Adds `left . right`, with no conjugate.
void add_product(Sum& sum, const Tensor& left, const Tensor& right) {
  for (int64_t i = 0; i < left.count(); ++i) sum.add((left.complex_at(i) * right.complex_at(i)).real());
}

/// Adds `left . block . right`, for a block that holds `rows` independent ones.
void add_block(Sum& sum, const Tensor& left, const Tensor& block, const Tensor& right, int64_t rows) {
  for (int64_t i = 0; i < block.count(); ++i) {
    const int64_t height = left.count() / rows;
    const int64_t width = right.count() / rows;
    sum.add(left.double_at(i / width) * block.double_at(i) *
            right.double_at(i / width / height * width + i % width));
  }
}

class Checker {
 public:
  /// Each function takes `freed` weights last, and so do `inputs`.
  Checker(Model model, std::string name, Tensors inputs, size_t freed, std::vector<int> wrt)
      : model_(std::move(model)),
        name_(std::move(name)),
        inputs_(std::move(inputs)),
        own_count_(inputs_.size() - freed),
        wrt_(std::move(wrt)) {
    const Tensors results = call(name_, inputs_);
    result_count_ = results.size();
    outputs_ = derive::positions_where(results, [](const Tensor& y) { return derive::is_inexact(y.type()); });
    weights_ = random_like(pick(results, outputs_), false);
    directions_ = random_like(pick(inputs_, wrt_), true);
    probes_ = random_like(pick(inputs_, wrt_), true);
  }

  DerivativeCheck check(Kind kind) {
    const bool is_second = is_second_order(kind);
    const Sum derived = contracted(kind);
    DerivativeCheck result{function_name(kind), std::numeric_limits<double>::quiet_NaN()};
    for (const double step : kSteps) {
      const Sum ahead = value_at(step, is_second);
      const Sum behind = value_at(-step, is_second);
      const double difference = (ahead.value - behind.value) / (2 * step);
      const double noise = kRoundings * std::numeric_limits<double>::epsilon() * ahead.magnitude / step;
      const double gap = std::abs(difference - derived.value);
      // At the shortest steps, noise would excuse a real error.
      const double error = step >= kShortestExcusedStep && gap <= noise
                               ? 0
                               : gap / std::max(derived.magnitude, std::abs(difference));
      if (std::isnan(result.error) || error < result.error)
        result = {result.function, error, derived.value, difference};
    }
    return result;
  }

 private:
  std::string function_name(Kind kind) const { return derive::name_of(kind, name_); }

  Tensors call(const std::string& function, const Tensors& point, const Tensors& more = {}) const {
    Invocation invocation =
        prepare(model_.function(function),
                joined(joined(subrange(point, 0, own_count_), more), subrange(point, own_count_)));
    invocation.call();
    return map_each(invocation.outputs, std::mem_fn(&NamedTensor::value));
  }

  Tensors derivatives(Kind kind, const Tensors& point, const Tensors& more) const {
    return subrange(call(function_name(kind), point, more), result_count_);
  }

  /// With `to_scale`, each element is of the size of its own, or of its array's largest if it is 0.
  Tensors random_like(const Tensors& arrays, bool to_scale) {
    const auto next = [&] {
      return (engine_() % 2 == 0 ? 1 : -1) * (0.5 + static_cast<double>(engine_() % 1024) / 1024);
    };
    return map_each(arrays, [&](const Tensor& array) {
      double largest = 0;
      for (int64_t i = 0; i < array.count(); ++i) largest = std::max(largest, std::abs(array.complex_at(i)));
      Tensor result(array.type(), array.dims());
      for (int64_t i = 0; i < array.count(); ++i) {
        const double own = std::abs(array.complex_at(i));
        const double scale =
            to_scale && largest > 0 && std::isfinite(largest) ? (own > 0 ? own : largest) : 1;
        const double real = next();
        result.set_complex(i, {real * scale, next() * scale});
      }
      return result;
    });
  }

  static Sum paired(const Tensors& left, const Tensors& right) {
    Sum sum;
    for (size_t i = 0; i < left.size(); ++i) add_product(sum, left[i], right[i]);
    return sum;
  }

  /// The weighted outputs, or their gradient times the probes, after a step in the directions.
  Sum value_at(double step, bool of_gradient) const {
    Tensors moved = inputs_;
    for (size_t k = 0; k < wrt_.size(); ++k) {
      const Tensor& start = inputs_[wrt_[k]];
      Tensor& end = moved[wrt_[k]] = Tensor(start.type(), start.dims());
      for (int64_t i = 0; i < end.count(); ++i)
        end.set_complex(i, start.complex_at(i) + step * directions_[k].complex_at(i));
    }
    return of_gradient ? paired(probes_, derivatives(Kind::Vjp, moved, weights_))
                       : paired(weights_, pick(call(name_, moved), outputs_));
  }

  Sum contracted(Kind kind) const {
    if (kind == Kind::Jvp) return paired(weights_, derivatives(kind, inputs_, directions_));
    if (kind == Kind::Vjp) return paired(directions_, derivatives(kind, inputs_, weights_));
    if (kind == Kind::Hvp) return paired(probes_, derivatives(kind, inputs_, joined(weights_, directions_)));
    const bool is_first = kind == Kind::Jacobian || kind == Kind::BatchJacobian;
    const bool has_rows = kind == Kind::BatchJacobian || kind == Kind::BatchHessian;
    const Tensors blocks = derivatives(kind, inputs_, is_first ? Tensors{} : weights_);
    Sum sum;
    for (size_t i = 0; i < blocks.size(); ++i) {
      const Tensor& left = (is_first ? weights_ : probes_)[i / wrt_.size()];
      add_block(sum, left, blocks[i], directions_[i % wrt_.size()], has_rows ? left.dims()[0] : 1);
    }
    return sum;
  }

  Model model_;
  std::string name_;
  Tensors inputs_;
  size_t own_count_;
  std::vector<int> wrt_;
  std::vector<int> outputs_;
  size_t result_count_ = 0;
  std::mt19937 engine_;
  Tensors weights_;     ///< Of the outputs.
  Tensors directions_;  ///< Of the steps.
  Tensors probes_;      ///< Of the gradient.
};

}  // namespace

bool DerivativeCheck::passed() const { return error <= kTolerance; }

std::vector<DerivativeCheck> check_derivatives(Request request) {
  driver::Job& job = request.job;
  job.precision = "f64";
  job.io.clear();
  if (job.derive.empty()) job.derive = {"jvp", "vjp"};
  const std::vector<Kind> kinds = derive::find_kinds(job.derive);
  if (std::ranges::any_of(kinds, is_second_order)) job.derive.emplace_back("vjp");
  BoundModel bound = bind_model(request);
  bound.model.residents = {};  // Finite differences need a function of its arguments alone.
  std::vector<ir::Function>& functions = bound.model.functions;
  const std::vector<std::string> names = driver::find_variables(functions[bound.function], job.wrt);
  const std::vector<ir::Weight> weights = derive::find_weights(functions[bound.function], names);
  for (ir::Function& function : functions) function = derive::with_weights_as_inputs(function, weights);
  const driver::NameIndex inputs(functions[bound.function].input_names);
  const std::vector<int> wrt =
      map_each(names, [&](const std::string& name) { return static_cast<int>(*inputs.find(name)); });
  Checker checker(driver::load_library(compile_for_sizes(std::move(bound.model), bound.sizes, job)),
                  request.function, joined(bound.inputs, map_each(weights, std::mem_fn(&ir::Weight::value))),
                  weights.size(), wrt);
  return map_each(kinds, [&](Kind kind) { return checker.check(kind); });
}

}  // namespace ferrule::run
