// What the parts of the module `ferrule._core` share. python/ferrule/_core.pyi describes the module.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <string_view>

#include "ferrule/array.hpp"

namespace ferrule::python {

namespace nb = nanobind;

/// A model's names may be any bytes.
nb::str to_text(std::string_view bytes);

/// A Python object that keeps `value` alive.
template <class Value>
nb::capsule keep_alive(Value value) {
  return nb::capsule(new Value(std::move(value)), [](void* p) noexcept { delete static_cast<Value*>(p); });
}

/// Uninitialised memory, aligned so that JAX and PyTorch take it with no copy.
struct Block {
  explicit Block(size_t bytes);

  void* data;
  nb::capsule owner;
};

nb::dlpack::dtype dlpack_type(ferrule_type type);

nb::object to_numpy(ferrule_type type, const Extents& shape, void* data, nb::handle owner);

/// An object whose `__dlpack__` gives the memory of a writable array of u16, as bf16.
nb::object share_as_bfloat16(nb::handle bits);

/// Borrows the memory of a Python object, by the buffer protocol or as a PyTorch tensor's.
class Borrowed {
 public:
  /// Empty unless `object` is dense, row-major, aligned and of this type. A bf16 is taken as a u16.
  Borrowed(nb::handle object, ferrule_type type);

  explicit operator bool() const { return view_ != nullptr; }
  const void* data() const { return view_->buf; }
  bool has_shape(const Extents& shape) const;
  Input as_input(ferrule_type type) const;

 private:
  struct Release {
    void operator()(Py_buffer* view) const;
  };

  std::unique_ptr<Py_buffer, Release> view_;
};

void bind_device_array(nb::module_& module);
void bind_leaves(nb::module_& module);
void bind_library(nb::module_& module);
void bind_program(nb::module_& module);
void bind_trees(nb::module_& module);
void bind_xla_calls(nb::module_& module);
void bind_tensor_function(nb::module_& module);

}  // namespace ferrule::python
