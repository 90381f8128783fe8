// PyTorch's tensors, through DLPack's table of C functions (dlpack.h, version 1.2 and later).
#pragma once

#include "binding.hpp"

namespace ferrule::python {

/// Gives `view` the address and the shape of a row-major PyTorch tensor of this type, and a reference to it.
/// False for any other object, and for a tensor whose gradient is being recorded.
bool view_tensor(nb::handle object, ferrule_type type, Py_buffer& view);

/// A tensor of this type whose memory holds its values in row-major order: the given one, or else a copy.
struct DenseTensor {
  DenseTensor(nb::handle tensor, ferrule_type type);

  nb::object owner;
  nb::dlpack::dltensor description;
};

/// Uninitialised memory that is to become a tensor.
class NewTensor {
 public:
  explicit NewTensor(size_t bytes);

  void* data() const;
  /// The tensor takes the memory.
  nb::object finish(ferrule_type type, Extents shape) &&;

 private:
  struct Managed;
  struct Delete {
    void operator()(Managed* managed) const;
  };

  std::unique_ptr<Managed, Delete> managed_;
};

}  // namespace ferrule::python
