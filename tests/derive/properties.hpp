// What must hold of any function's derivatives, judged by the interpreter.
#pragma once

#include <gtest/gtest.h>

#include <random>

#include "derive/functions.hpp"
#include "derive/regions.hpp"
#include "helpers/expect_close.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/verifier.hpp"
#include "optimize/optimize.hpp"
#include "support/utility.hpp"

namespace ferrule::testing {

using Tensors = std::vector<Tensor>;

inline std::vector<int> inexact_in(const Tensors& arrays) {
  return derive::positions_where(arrays, [](const Tensor& x) { return derive::is_inexact(x.type()); });
}

/// From -1 to 1.
inline Tensor random_tensor(ElementType type, const Dims& dims, std::mt19937& engine) {
  const auto next = [&] { return static_cast<double>(engine()) / (1U << 31) - 1; };
  Tensor result(type, dims);
  for (int64_t i = 0; i < result.count(); ++i) {
    const double real = next();
    result.set_complex(i, {real, next()});
  }
  return result;
}

inline Tensors random_like(const Tensors& arrays, std::mt19937& engine) {
  return map_each(arrays, [&](const Tensor& x) { return random_tensor(x.type(), x.dims(), engine); });
}

/// `a + factor*b`
inline Tensor combined(const Tensor& a, double factor, const Tensor& b) {
  Tensor result(a.type(), a.dims());
  for (int64_t i = 0; i < a.count(); ++i) result.set_complex(i, a.complex_at(i) + factor * b.complex_at(i));
  return result;
}

inline double paired(const Tensors& left, const Tensors& right) {
  double sum = 0;
  for (size_t k = 0; k < left.size(); ++k) {
    for (int64_t i = 0; i < left[k].count(); ++i)
      sum += (left[k].complex_at(i) * right.at(k).complex_at(i)).real();
  }
  return sum;
}

/// A function of F64 or C128 at a point, with random directions there.
class Probe {
 public:
  Probe(const ir::Function& function, Tensors inputs, uint32_t seed)
      : function_(function),
        engine_(seed),
        inputs_(std::move(inputs)),
        results_(interpreter::run(function, inputs_)),
        wrt_(inexact_in(inputs_)),
        tangents_(random_like(pick(inputs_, wrt_), engine_)),
        cotangents_(random_like(pick(results_, inexact_in(results_)), engine_)) {}

  bool has_derivatives() const { return !tangents_.empty() && !cotangents_.empty(); }

  ir::Function derivative(derive::Kind kind) const {
    ir::Function derived =
        optimize::simplify(derive::derivative(function_, kind, {pick(function_.input_names, wrt_)}));
    ir::verify(derived);
    return derived;
  }

  /// The inputs of the `jvp` or the `vjp`.
  Tensors inputs_of(derive::Kind kind) const {
    return joined(inputs_, kind == derive::Kind::Jvp ? tangents_ : cotangents_);
  }

  void expect_finite_differences() const {
    EXPECT_TRUE(are_close(jvp(), central_difference([&](const Tensors& x) {
                            return pick(interpreter::run(function_, x), inexact_in(results_));
                          }),
                          1e-6))
        << "jvp";
  }

  void expect_adjoint() const {
    const double forward = paired(cotangents_, jvp());
    EXPECT_NEAR(paired(tangents_, run(derive::Kind::Vjp, cotangents_)), forward,
                1e-9 * (1 + std::abs(forward)))
        << "vjp";
  }

  void expect_jacobian() const {
    EXPECT_TRUE(are_close(times_tangents(run(derive::Kind::Jacobian, {}), cotangents_), jvp(), 1e-9))
        << "jacobian";
  }

  void expect_hessian() const {
    EXPECT_TRUE(are_close(times_tangents(run(derive::Kind::Hessian, cotangents_), tangents_), hvp(), 1e-9))
        << "hessian";
  }

  void expect_hvp() const {
    const ir::Function vjp = derivative(derive::Kind::Vjp);
    const auto gradient = [&](const Tensors& x) {
      return subrange(interpreter::run(vjp, joined(x, cotangents_)), results_.size());
    };
    EXPECT_TRUE(are_close(hvp(), central_difference(gradient), 1e-5)) << "hvp";
  }

 private:
  Tensors run(derive::Kind kind, const Tensors& more) const {
    const Tensors all = interpreter::run(derivative(kind), joined(inputs_, more));
    EXPECT_TRUE(are_close(subrange(all, 0, results_.size()), results_, 1e-11));
    return subrange(all, results_.size());
  }

  Tensors jvp() const { return run(derive::Kind::Jvp, tangents_); }
  Tensors hvp() const { return run(derive::Kind::Hvp, joined(cotangents_, tangents_)); }

  Tensors central_difference(const std::function<Tensors(const Tensors&)>& function) const {
    constexpr double kStep = 1e-6;
    const auto at = [&](double step) {
      Tensors moved = inputs_;
      for (size_t k = 0; k < wrt_.size(); ++k)
        moved[wrt_[k]] = combined(inputs_[wrt_[k]], step, tangents_[k]);
      return function(moved);
    };
    Tensors slopes = at(kStep);
    const Tensors behind = at(-kStep);
    for (size_t k = 0; k < slopes.size(); ++k)
      slopes[k] = combined(Tensor(slopes[k].type(), slopes[k].dims()), 0.5 / kStep,
                           combined(slopes[k], -1, behind[k]));
    return slopes;
  }

  Tensors times_tangents(const Tensors& blocks, const Tensors& like) const {
    Tensors products = map_each(like, [](const Tensor& x) { return Tensor(x.type(), x.dims()); });
    for (size_t k = 0; k < blocks.size(); ++k) {
      Tensor& product = products.at(k / tangents_.size());
      const Tensor& tangent = tangents_[k % tangents_.size()];
      EXPECT_EQ(blocks[k].dims(), joined(product.dims(), tangent.dims()));
      for (int64_t i = 0; i < blocks[k].count(); ++i) {
        const int64_t row = i / tangent.count();
        product.set_double(
            row, product.double_at(row) + blocks[k].double_at(i) * tangent.double_at(i % tangent.count()));
      }
    }
    return products;
  }

  const ir::Function& function_;
  std::mt19937 engine_;
  Tensors inputs_;
  Tensors results_;
  std::vector<int> wrt_;
  Tensors tangents_;
  Tensors cotangents_;
};

/// Expects that mapping over the inputs at `positions` equals a call for each of `members`, which agree
/// elsewhere.
inline void expect_batch(const ir::Function& function, const std::vector<int>& positions,
                         const std::vector<Tensors>& members) {
  const auto stacked = [](const std::vector<Tensors>& all, size_t position) {
    const Tensor& first = all[0][position];
    Tensor result(first.type(), joined({std::ssize(all)}, first.dims()));
    for (size_t i = 0; i < all.size(); ++i)
      std::memcpy(result.mutable_data() + i * first.byte_count(), all[i][position].data(),
                  first.byte_count());
    return result;
  };
  Tensors inputs = members[0];
  for (const int position : positions) inputs[position] = stacked(members, position);
  const auto singles =
      map_each(members, [&](const Tensors& member) { return interpreter::run(function, member); });
  Tensors want;
  for (size_t i = 0; i < singles[0].size(); ++i) want.push_back(stacked(singles, i));
  const ir::Function mapped = optimize::simplify(derive::batched(function, positions));
  ir::verify(mapped);
  EXPECT_TRUE(are_close(interpreter::run(mapped, inputs), want)) << "batch";
}

}  // namespace ferrule::testing
