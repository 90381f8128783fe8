// Calls the compiled surrogate as a hydrodynamics code would, on all the cells of a grid at once, and
// compares its results with those of JAX, where it was trained.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <vector>

#include "eos.hpp"

namespace {

struct Grid {
  std::vector<float> state;  // For each cell, log10 of its density and of its temperature.
  std::vector<float> log_pressure;
  std::vector<float> log_energy;
};

Grid read_grid(const char* path) {
  Grid grid;
  std::ifstream file(path);
  for (float density, temperature, pressure, energy; file >> density >> temperature >> pressure >> energy;) {
    grid.state.insert(grid.state.end(), {density, temperature});
    grid.log_pressure.push_back(pressure);
    grid.log_energy.push_back(energy);
  }
  return grid;
}

double microseconds_a_call(eos::Model& model, int64_t cells, Grid& grid) {
  constexpr int kCalls = 20000;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kCalls; ++i)
    model(cells, grid.state.data(), grid.log_pressure.data(), grid.log_energy.data());
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / kCalls;
}

}  // namespace

int main(int count, char** words) {
  const Grid reference = count == 2 ? read_grid(words[1]) : Grid{};
  const auto cells = static_cast<int>(reference.log_pressure.size());
  if (cells == 0) {
    std::fputs("usage: eos_demo reference.txt\n", stderr);
    return 2;
  }
  Grid grid{reference.state, std::vector<float>(cells), std::vector<float>(cells)};

  eos::Model model({.max_cells = cells});  // The only allocation.
  model(grid.state, grid.log_pressure, grid.log_energy);

  std::puts("\nPartly ionised hydrogen\n  density, kg/m^3   temperature, K   pressure, Pa   energy, J/kg");
  for (int i = 0; i < std::min(cells, 5); ++i) {
    std::printf("  %15.3e %16.0f %14.3e %14.3e\n", std::pow(10, grid.state[2 * i]),
                std::pow(10, grid.state[2 * i + 1]), std::pow(10, grid.log_pressure[i]),
                std::pow(10, grid.log_energy[i]));
  }
  float largest = 0;
  bool agrees = true;
  for (int i = 0; i < cells; ++i) {
    for (const float error :
         {grid.log_pressure[i] - reference.log_pressure[i], grid.log_energy[i] - reference.log_energy[i]}) {
      largest = std::max(largest, std::abs(error));
      agrees = agrees && std::abs(error) < 1e-5;
    }
  }
  std::printf("Largest difference from JAX over %d cells: %.1e (in log10)\n", cells, largest);
  std::printf("A call takes %.3f us for one cell, and %.2f us for %d\n", microseconds_a_call(model, 1, grid),
              microseconds_a_call(model, cells, grid), cells);
  return agrees ? 0 : 1;
}
