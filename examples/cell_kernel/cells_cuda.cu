// Calls a surrogate and its Jacobian from a CUDA kernel, with a thread for each cell.
#include "closure.h"

struct Cells {
  double temperature[CELLS], flux[CELLS], gradient[CELLS], error[CELLS];
};

__global__ void solve(Cells* cells) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < CELLS) cells->error[i] = solve_cell(cells->temperature[i], cells->flux[i], &cells->gradient[i]);
}

static bool failed(cudaError_t status) {
  if (status != cudaSuccess) fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
  return status != cudaSuccess;
}

int main() {
  constexpr int kBlock = 128;
  Cells* cells = nullptr;
  if (failed(cudaMallocManaged(&cells, sizeof *cells))) return 2;
  set_up(cells->temperature, cells->flux);
  solve<<<(CELLS + kBlock - 1) / kBlock, kBlock>>>(cells);
  if (failed(cudaGetLastError()) || failed(cudaDeviceSynchronize())) return 2;
  return report(cells->gradient, cells->error);
}
