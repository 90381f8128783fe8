#pragma once

#include <string>
#include <vector>

#include "ir/size.hpp"
#include "support/element_type.hpp"
#include "support/tensor.hpp"

namespace ferrule::ir {

using Shape = std::vector<Size>;
using Axes = std::vector<int>;

struct Type {
  ElementType element;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  bool operator==(const Type&) const = default;
};

Type type_of(const Tensor& tensor);
Shape to_shape(const Dims& dims);
bool is_static(const Shape& shape);
/// For a static shape.
Dims to_dims(const Shape& shape);
Shape substitute(const Shape& shape, const SizeBindings& bindings);
Size element_count(const Shape& shape);
Size byte_count(const Type& type);

/// `begin, begin+1, ..., end-1`
Axes axis_range(int begin, int end);
/// The axes below `rank` that are not in `axes`, in increasing order.
Axes other_axes(int rank, const Axes& axes);
/// The axes whose extent is not the constant 1.
Axes long_axes(const Shape& shape);
Axes inverse_permutation(const Axes& permutation);

/// "[n,3]" and "f32[n,3]"
std::string to_string(const Shape& shape);
std::string to_string(const Type& type);

}  // namespace ferrule::ir
