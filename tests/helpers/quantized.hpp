// Random parts of quantised programs. Their scales are powers of two, so that every form of a sum is exact.
#pragma once

#include <random>

#include "ir/builder.hpp"
#include "library/indexing.hpp"
#include "library/quantization.hpp"

namespace ferrule::testing {

class QuantizedProgram {
 public:
  explicit QuantizedProgram(uint32_t seed) : random_(seed) {}

  ir::Function function;
  std::vector<Tensor> inputs;

  bool chance(unsigned in) { return random_() % in == 0; }
  template <class Item>
  Item one_of(std::initializer_list<Item> items) {
    return items.begin()[random_() % items.size()];
  }
  ElementType any_byte() { return one_of({ElementType::U8, ElementType::I8}); }
  /// Perhaps as a variable, which then has that value.
  ir::Size size(int64_t extent, bool may_vary) {
    if (!may_vary || chance(2)) return extent;
    const std::string name = "n" + std::to_string(sizes_.size());
    sizes_[name] = extent;
    return ir::Size::variable(name);
  }

  /// Half of its elements are at the ends of the range, where a sum would saturate.
  ir::Value array(ElementType type, const ir::Shape& shape, bool is_weight, int64_t low, int64_t high) {
    Tensor tensor(type, ir::to_dims(substitute(shape, sizes_)));
    for (int64_t i = 0; i < tensor.count(); ++i)
      tensor.set_integer(
          i, chance(2) ? one_of({low, high}) : low + static_cast<int64_t>(random_() % (high - low + 1)));
    return source(tensor, shape, is_weight);
  }
  ir::Value bytes(ElementType type, const ir::Shape& shape, bool is_weight) {
    return is_signed(type) ? array(type, shape, is_weight, INT8_MIN, INT8_MAX)
                           : array(type, shape, is_weight, 0, UINT8_MAX);
  }
  ir::Value nibbles(ElementType type, ir::Shape shape) {
    const ir::Size length = std::exchange(shape.back(), ceil_div(shape.back(), 2));
    const ir::Value all = library::unpack_nibbles(bytes(ElementType::U8, shape, true), type);
    return slice_axis(all, all.rank() - 1, 0, length);
  }
  ir::Value scales(const ir::Shape& shape, bool is_weight, double least = 0x1p-6) {
    Tensor tensor(ElementType::F32, ir::to_dims(substitute(shape, sizes_)));
    for (int64_t i = 0; i < tensor.count(); ++i) tensor.set_double(i, least * one_of({1, 2, 4}));
    return source(tensor, shape, is_weight);
  }

 private:
  ir::Value source(const Tensor& tensor, const ir::Shape& shape, bool is_weight) {
    const std::string name = "a" + std::to_string(function.graph->node_count());
    if (is_weight) return weight(*function.graph, name, tensor);
    inputs.push_back(tensor);
    return function.add_input(name, {tensor.type(), shape});
  }

  std::mt19937 random_;
  ir::SizeBindings sizes_;
};

}  // namespace ferrule::testing
