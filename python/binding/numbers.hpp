// Python's numbers as the elements of arrays.
#pragma once

#include <cstring>
#include <utility>

#include "binding.hpp"

namespace ferrule::python {

/// Writes a bool, a float or any kind of int to `place`, if `type` is a usual one for it and holds it.
inline bool write_number(nb::handle value, ferrule_type type, void* place) {
  const auto write = [&](auto element) { return std::memcpy(place, &element, sizeof element) != nullptr; };
  if (PyBool_Check(value.ptr())) return type == FERRULE_BOOL && write(value.is(Py_True));
  if (PyFloat_CheckExact(value.ptr())) {
    const double real = PyFloat_AsDouble(value.ptr());
    return type == FERRULE_F64 ? write(real) : type == FERRULE_F32 && write(static_cast<float>(real));
  }
  if (!PyLong_Check(value.ptr())) return false;
  int overflow = 0;
  const int64_t whole = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow != 0) return false;
  if (type == FERRULE_I64) return write(whole);
  return type == FERRULE_I32 && std::in_range<int32_t>(whole) && write(static_cast<int32_t>(whole));
}

}  // namespace ferrule::python
