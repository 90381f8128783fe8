/* Calls a surrogate and its Jacobian from an OpenMP target loop. With no device, the host runs it. */
#include "closure.h"

int main(void) {
  static double temperature[CELLS], flux[CELLS], gradient[CELLS], error[CELLS];
  set_up(temperature, flux);
#pragma omp target teams distribute parallel for map(to : temperature, flux) map(from : gradient, error)
  for (int i = 0; i < CELLS; ++i) error[i] = solve_cell(temperature[i], flux[i], &gradient[i]);
  return report(gradient, error);
}
