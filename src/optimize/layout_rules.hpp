#pragma once

#include "optimize/folder.hpp"

namespace ferrule::optimize {

/// Further rules for a Folder.
class LayoutRules {
 public:
  ir::Value operator()(Folder& folder, const ir::Node& node);

 private:
  bool follows_product(ir::Value value);

  std::unordered_map<const ir::Node*, bool> known_;
};

}  // namespace ferrule::optimize
