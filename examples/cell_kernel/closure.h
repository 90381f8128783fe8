/* What one cell of a solver does: it finds the temperature gradient that carries a given heat flux, by
 * Newton's method on the surrogate of ../heat_transport. */
#ifndef CELL_KERNEL_CLOSURE_H
#define CELL_KERNEL_CLOSURE_H

#include <stdio.h>

#include "transport_inline.h"

enum { CELLS = 4096, NEWTON_STEPS = 12 };

/* Returns what is left of the flux's error. */
transport_DEVICE double solve_cell(double temperature, double wanted_flux, double* gradient) {
  double flux = 0;
  *gradient = -2 * temperature;
  for (int step = 0; step < NEWTON_STEPS; ++step) {
    double by_temperature = 0;
    double by_gradient = 0;
    transport_jacobian_inline(&temperature, gradient, &flux, &by_temperature, &by_gradient);
    *gradient -= (flux - wanted_flux) / by_gradient;
  }
  transport_main_inline(&temperature, gradient, &flux);
  return fabs(flux - wanted_flux);
}

static inline void set_up(double* temperature, double* flux) {
  for (int i = 0; i < CELLS; ++i) {
    temperature[i] = 1 + 2.0 * i / CELLS;
    flux[i] = 0.5 + 3.0 * i / CELLS;
  }
}

/* Returns the program's exit status. */
static inline int report(const double* gradient, const double* error) {
  int solved = 0;
  for (int i = 0; i < CELLS; ++i) solved += error[i] < 1e-10;
  printf("%d of %d cells solved; the gradient runs from %.9f to %.9f\n", solved, CELLS, gradient[0],
         gradient[CELLS - 1]);
  return solved != CELLS;
}

#endif
