// Written for the first release, and never to be changed. It runs in the folder of the stored files.
#include <ferrule/compiler.hpp>

int main() {
  // By position, as C++17 has it, and then by name.
  ferrule::CompileOptions options{"smooth", "native", {}, {}, nullptr, "params.npz"};
  options.state = {"level=result.level"};
  options.flush_subnormals = true;
  const ferrule::Model model = ferrule::compile("smooth.jaxexport", options).load();
  model.state().restore("level_4.safetensors");
  const float x = 8;
  return *model({{&x, {}}})[0].data<float>() == 2 ? 0 : 1;
}
