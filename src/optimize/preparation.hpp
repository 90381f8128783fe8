// For weights that lie apart from the code: the work on them that constant folding would otherwise do.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "optimize/folder.hpp"

namespace ferrule::optimize {

/// Gathers what depends only on weights into one function, which runs when they are loaded.
class Preparation {
 public:
  /// Each Weight of the result stands for a prepared value, and has a type but no elements. A function may
  /// pass through more than once. It holds no Composite.
  ir::Function hoist_from(const ir::Function& function);

  /// Its inputs are the stored weights, and its outputs the prepared values that `functions` use, by name.
  ir::Function finish(const std::vector<ir::Function>& functions);

 private:
  class Hoister;

  ir::Function function_{"prepare"};
  Folder folder_{*function_.graph};
  std::map<std::string, ir::Value>
      values_;  ///< In `function_`, by the name of a stored or a prepared weight.
};

/// The Weights of a region and of those inside it, each name once, in order.
std::vector<ir::Weight> weights_in(const ir::Region& region);

}  // namespace ferrule::optimize
