#include "ir/type.hpp"

#include <numeric>

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::ir {

Type type_of(const Tensor& tensor) { return {tensor.type(), to_shape(tensor.dims())}; }
Shape to_shape(const Dims& dims) { return {dims.begin(), dims.end()}; }
bool is_static(const Shape& shape) { return std::ranges::all_of(shape, &Size::is_constant); }

Dims to_dims(const Shape& shape) {
  return map_each(shape, [](const Size& size) { return size.constant(); });
}

Shape substitute(const Shape& shape, const SizeBindings& bindings) {
  return map_each(shape, [&](const Size& size) { return size.substitute(bindings); });
}

Size element_count(const Shape& shape) {
  return contains(shape, 0) ? 0 : std::accumulate(shape.begin(), shape.end(), Size(1), std::multiplies());
}

Size byte_count(const Type& type) { return element_count(type.shape) * byte_width(type.element); }

Axes axis_range(int begin, int end) {
  Axes axes(std::max(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Axes other_axes(int rank, const Axes& axes) {
  Axes others = axis_range(0, rank);
  std::erase_if(others, [&](int axis) { return contains(axes, axis); });
  return others;
}

Axes long_axes(const Shape& shape) {
  Axes axes = axis_range(0, static_cast<int>(shape.size()));
  std::erase_if(axes, [&](int axis) { return shape[axis] == 1; });
  return axes;
}

Axes inverse_permutation(const Axes& permutation) {
  Axes inverse(permutation.size());
  for (int i = 0; i < permutation.size(); ++i) inverse.at(permutation[i]) = i;
  return inverse;
}

std::string to_string(const Shape& shape) {
  return fmt::format("[{}]",
                     fmt::join(map_each(shape, [](const Size& size) { return to_string(size); }), ","));
}

std::string to_string(const Type& type) {
  return std::string(ferrule::to_string(type.element)) + to_string(type.shape);
}

}  // namespace ferrule::ir
