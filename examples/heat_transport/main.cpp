// Solves dT/dt = -dq/dx + S on 0 < x < 1, where a compiled surrogate gives the heat flux q(T, dT/dx). No heat
// crosses x = 0, and T = 1 at x = 1. Each step is backward Euler, solved by Newton's method with the
// surrogate's own Jacobian, so the number of right digits doubles with each iteration.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <vector>

#include "transport.hpp"

namespace {

using Field = std::vector<double>;

constexpr int kCells = 50;
constexpr int kSteps = 6;
constexpr int kMostIterations = 12;
constexpr double kWidth = 1.0 / kCells;
constexpr double kTimeStep = 0.1;
constexpr double kEdgeTemperature = 1;
constexpr double kTolerance = 1e-11;

double source(int cell) { return 12 * std::exp(-std::pow((cell + 0.5) * kWidth / 0.3, 2)); }

/// The equations of one Newton iteration, which couple each cell with its neighbours.
struct System {
  Field below = Field(kCells);
  Field diagonal = Field(kCells);
  Field above = Field(kCells);
  Field residual = Field(kCells);

  double largest_residual() const {
    return std::abs(std::ranges::max(residual, {}, [](double r) { return std::abs(r); }));
  }

  /// Subtracts the solution from `temperature`.
  void correct(Field& temperature) {
    for (int i = 1; i < kCells; ++i) {
      const double factor = below[i] / diagonal[i - 1];
      diagonal[i] -= factor * above[i - 1];
      residual[i] -= factor * residual[i - 1];
    }
    double change = 0;
    for (int i = kCells - 1; i >= 0; --i) {
      change = (residual[i] - above[i] * change) / diagonal[i];
      temperature[i] -= change;
    }
  }
};

/// Face `i` lies between the cells `i` and `i + 1`; beyond the last is the edge.
System linearize(transport::Model& model, const Field& temperature, const Field& previous) {
  Field mean(kCells), gradient(kCells), flux(kCells), by_mean(kCells), by_gradient(kCells);
  for (int i = 0; i < kCells; ++i) {
    const double next = i + 1 < kCells ? temperature[i + 1] : kEdgeTemperature;
    mean[i] = (temperature[i] + next) / 2;
    gradient[i] = (next - temperature[i]) / kWidth;
  }
  model.batch_jacobian(mean, gradient, flux, by_mean, by_gradient);  // All faces in one call.

  System system;
  for (int i = 0; i < kCells; ++i) {
    system.residual[i] = temperature[i] - previous[i] - kTimeStep * source(i);
    system.diagonal[i] = 1;
  }
  const double rate = kTimeStep / kWidth;
  for (int i = 0; i < kCells; ++i) {
    const double by_inner = rate * (by_mean[i] / 2 - by_gradient[i] / kWidth);
    const double by_outer = rate * (by_mean[i] / 2 + by_gradient[i] / kWidth);
    system.residual[i] += rate * flux[i];
    system.diagonal[i] += by_inner;
    if (i + 1 == kCells) break;
    system.above[i] = by_outer;
    system.residual[i + 1] -= rate * flux[i];
    system.below[i + 1] = -by_inner;
    system.diagonal[i + 1] -= by_outer;
  }
  return system;
}

/// Prints the residual of each iteration. False if they do not reach the tolerance.
bool advance(transport::Model& model, Field& temperature) {
  const Field previous = temperature;
  for (int iteration = 0; iteration < kMostIterations; ++iteration) {
    System system = linearize(model, temperature, previous);
    std::printf(" %8.1e", system.largest_residual());
    if (system.largest_residual() < kTolerance) return true;
    system.correct(temperature);
  }
  return false;
}

}  // namespace

int main() {
  transport::Model model({.max_faces = kCells});
  Field temperature(kCells, kEdgeTemperature);
  std::puts("\nThe largest residual in each Newton iteration, and the central temperature");
  for (int step = 1; step <= kSteps; ++step) {
    std::printf("t = %.1f:", step * kTimeStep);
    if (!advance(model, temperature)) {
      std::puts("  no convergence");
      return 1;
    }
    std::printf("  T = %.6f\n", temperature[0]);
  }
  return 0;
}
