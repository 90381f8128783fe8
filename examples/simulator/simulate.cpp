// Steps the simulator of make_package.py by its named members.
#include <cstdio>

#include "plasma_structs.hpp"

namespace {

// Equal subtrees share a type, which has the name of the first: both species are a `state_species_t`.
void cool_the_core(plasma::state_species_t& species) {
  for (int cell = 0; cell < 8; ++cell) species.T[cell] *= 0.5F;
}

}  // namespace

int main() {
  plasma::Model model;  // Its state is that of the example arguments.
  plasma::Inputs in;
  plasma::Outputs out;
  plasma::StateValues now;

  in.controls.dt = 0.01F;
  in.controls.heating = {5, 0};
  for (int turn = 1; turn <= 100; ++turn) {
    if (turn > 50) in.controls.heating[1] = 8;
    model(in, out);
    if (turn % 25 != 0) continue;

    model.read_state(now);
    if (turn == 75) {
      cool_the_core(now.state.species[0]);
      model.write_state(now);
    }
    std::printf("t %.2f energy %.5f T", now.state.t, out.result.energy);
    for (const auto& species : now.state.species) std::printf(" %.5f", species.T[0]);
    std::printf("\n");
  }
}
