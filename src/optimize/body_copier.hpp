#pragma once

#include "ir/rewriter.hpp"

namespace ferrule::optimize {

/// Makes one function's work a part of another's.
class BodyCopier : public ir::Rewriter {
 public:
  /// At the cursor of `target`, with `arguments` for the inputs. Returns the outputs.
  ir::Values copy_body(ir::Graph& target, const ir::Function& function, const ir::Values& arguments) {
    set_graph(target);
    return inline_region(function.body(), arguments);
  }
};

}  // namespace ferrule::optimize
