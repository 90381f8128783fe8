// The arrays that ferrule/model.hpp passes. All are dense and row-major. C++17.
#ifndef FERRULE_ARRAY_HPP
#define FERRULE_ARRAY_HPP

#include <complex>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "ferrule/abi.h"
#include "ferrule/error.hpp"

namespace ferrule {

using Extents = std::vector<std::int64_t>;

namespace detail {

template <class T>
constexpr ferrule_type type_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return FERRULE_BOOL;
  } else if constexpr (std::is_integral_v<T>) {
    return (std::is_signed_v<T> ? FERRULE_I8 : FERRULE_U8) + (sizeof(T) > 1) + (sizeof(T) > 2) +
           (sizeof(T) > 4);
  } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return std::is_same_v<T, float> ? FERRULE_F32 : FERRULE_F64;
  } else {
    static_assert(
        std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>,
        "this type is no array element; for f16 and bf16, give the ferrule_type and a void pointer");
    return std::is_same_v<T, std::complex<float>> ? FERRULE_C64 : FERRULE_C128;
  }
}

struct TypeInfo {
  const char* name;
  std::size_t bytes;
};

inline TypeInfo type_info(ferrule_type type) {
  static constexpr TypeInfo kTypes[] = {{"bool", 1}, {"i8", 1},  {"i16", 2}, {"i32", 4}, {"i64", 8},
                                        {"u8", 1},   {"u16", 2}, {"u32", 4}, {"u64", 8}, {"f16", 2},
                                        {"bf16", 2}, {"f32", 4}, {"f64", 8}, {"c64", 8}, {"c128", 16}};
  if (type < FERRULE_BOOL || type > FERRULE_C128) throw Error("unknown element type " + std::to_string(type));
  return kTypes[type - FERRULE_BOOL];
}

/// "f32[25,10]"
inline std::string describe(ferrule_type type, const Extents& shape) {
  std::string text;
  for (const std::int64_t extent : shape) text += (text.empty() ? "" : ",") + std::to_string(extent);
  return type_info(type).name + ("[" + text + "]");
}

inline std::size_t count_elements(const Extents& shape) {
  constexpr std::int64_t kLimit = std::numeric_limits<std::ptrdiff_t>::max() / 16;
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0 || (count > 0 && extent > kLimit / count)) {
      throw Error("an array cannot have the extent " + std::to_string(extent));
    }
    count *= extent;
  }
  return static_cast<std::size_t>(count);
}

}  // namespace detail

/// An array that owns its elements.
class Array {
 public:
  /// Zeros.
  Array(ferrule_type type, Extents shape)
      : type_(type),
        shape_(std::move(shape)),
        size_(detail::count_elements(shape_)),
        lines_((size_ * detail::type_info(type).bytes + sizeof(Line) - 1) / sizeof(Line)) {}

  template <class T>
  Array(const std::vector<T>& values, Extents shape) : Array(detail::type_of<T>(), std::move(shape)) {
    if (values.size() != size_) {
      throw Error(std::to_string(values.size()) + " values cannot fill " + detail::describe(type_, shape_));
    }
    T* elements = data<T>();
    for (std::size_t i = 0; i < size_; ++i) elements[i] = values[i];
  }

  ferrule_type type() const { return type_; }
  const Extents& shape() const { return shape_; }
  /// The number of elements.
  std::size_t size() const { return size_; }

  /// Throws unless `T` is the element type, or void.
  template <class T = void>
  const T* data() const {
    if constexpr (!std::is_void_v<T>) {
      if (detail::type_of<T>() != type_) {
        throw Error(detail::describe(type_, shape_) + " cannot be read as " +
                    detail::type_info(detail::type_of<T>()).name);
      }
    }
    return static_cast<const T*>(static_cast<const void*>(lines_.data()));
  }
  template <class T = void>
  T* data() {
    return const_cast<T*>(std::as_const(*this).template data<T>());
  }

 private:
  friend class Function;

  /// Keeps the first elements.
  void shrink(Extents shape) {
    size_ = detail::count_elements(shape);
    shape_ = std::move(shape);
  }

  struct alignas(64) Line {
    unsigned char bytes[64];
  };

  ferrule_type type_;
  Extents shape_;
  std::size_t size_;
  std::vector<Line> lines_;
};

/// An array in the caller's memory: `{pointer, {25, 10}}`, or an Array.
template <class Void>
struct View {
  View(ferrule_type element, Void* start, Extents extents)
      : type(element), data(start), shape(std::move(extents)) {}
  template <class T>
  View(T* start, Extents extents)
      : View(detail::type_of<std::remove_const_t<T>>(), start, std::move(extents)) {}
  // NOLINTNEXTLINE(google-explicit-constructor)
  View(std::conditional_t<std::is_const_v<Void>, const Array, Array>& array)
      : View(array.type(), array.data(), array.shape()) {}

  ferrule_type type;
  Void* data;
  Extents shape;
};
using Input = View<const void>;
using Output = View<void>;

}  // namespace ferrule

#endif  // FERRULE_ARRAY_HPP
