// The FlatBuffer around a JAX export's module.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/type.hpp"

namespace ferrule::import::jax {

/// One array of a flattened pytree.
struct Leaf {
  ir::Type type;     ///< A PRNG key is its words, along one more axis.
  std::string root;  ///< The argument that it is part of: a keyword, or "arg0". For a result, "result".
  std::string path;  ///< From there: "['dense'][0]".
};

struct Exported {
  std::vector<Leaf> inputs;
  std::vector<Leaf> outputs;
  std::vector<int> kept_inputs;  ///< Those that the module takes.
  std::vector<std::string> platforms;
  std::string_view module;  ///< VHLO bytecode, inside the file's bytes.
  /// Takes the inputs, then a cotangent for each output, and gives one for each input. Null unless stored.
  std::unique_ptr<Exported> vjp;
};

bool looks_like_export(std::string_view bytes);
Exported decode_export(std::string_view bytes);

}  // namespace ferrule::import::jax
