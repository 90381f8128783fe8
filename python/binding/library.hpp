// A loaded package.
#pragma once

#include <mutex>

#include "device_arrays.hpp"
#include "ferrule/model.hpp"

namespace ferrule::python {

/// The interpreter's lock guards `model`, and `state_lock` the memory of its state.
struct Library {
  /// With `is_for_gpu`, it has neither weights nor state yet, and so needs no driver.
  Library(const std::filesystem::path& folder, bool is_for_gpu)
      : model(is_for_gpu ? Model::load_code(folder) : Model::load(folder)),
        queue(is_for_gpu ? std::make_shared<Queue>(model.device()) : nullptr) {}

  Model model;
  std::shared_ptr<Queue> queue;
  std::mutex state_lock;
  /// XLA's threads read the weights under this, in place of the interpreter's lock. A change takes both.
  std::mutex weights_lock;
};

}  // namespace ferrule::python
