// Written for the first release, and never to be changed. It runs in the folder of the stored files.
#include "picker.hpp"
#include "smooth.hpp"
// The packages' copies of the ABI come first, whichever release they are from.
#include <ferrule/model.hpp>

int main() {
  smooth::Model model(smooth::Weights::load("gain_quarter/params.safetensors"));
  model.state().restore("level_4.safetensors");
  float x = 8, error = 0;
  model(&x, &error);
  if (error != 3 || model.state().level().data[0] != 5) return 1;

  picker::Model picker({.max_n = 4});
  std::vector<float> given{0, 2, 5, 0}, y(4);
  std::vector<int64_t> places(4);
  picker(given, places, y);
  if (picker.output_sizes()[0] != 2 || y[1] != 6) return 2;

  const auto loaded = ferrule::Model::load("smooth/");
  loaded.state().restore("level_4.safetensors");
  if (*loaded({{&x, {}}})[0].data<float>() != 2) return 3;
  const std::vector<ferrule::Array> results = ferrule::Model::load("select/")({{given.data(), {4}}});
  return results[0].shape() == ferrule::Extents{1, 2} && results[1].data<float>()[2] == 15 ? 0 : 4;
}
