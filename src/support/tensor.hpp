#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "support/element_type.hpp"

namespace ferrule {

using Dims = std::vector<int64_t>;

/// The product of `dims`. Fails if one is negative or the product is beyond any memory.
int64_t element_count(const Dims& dims);

/// A dense row-major array in the compiler's own memory. Copies share their bytes, so write only to a
/// tensor that you have just made.
class Tensor {
 public:
  Tensor() : Tensor(ElementType::F32, {0}) {}
  /// Zeros, aligned to a cache line.
  Tensor(ElementType type, Dims dims);
  /// Bytes that live elsewhere, such as in a mapped file, which `data` keeps alive. Any alignment will do.
  Tensor(ElementType type, Dims dims, std::shared_ptr<const std::byte> data);

  static Tensor from_bytes(ElementType type, Dims dims, const void* bytes);
  static Tensor from_doubles(ElementType type, Dims dims, const std::vector<double>& values);
  static Tensor from_integers(ElementType type, Dims dims, const std::vector<int64_t>& values);

  ElementType type() const { return type_; }
  const Dims& dims() const { return dims_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  int64_t count() const { return count_; }
  int64_t byte_count() const { return count_ * byte_width(type_); }
  const std::byte* data() const { return data_.get(); }
  std::byte* mutable_data() { return const_cast<std::byte*>(data_.get()); }
  /// True if these bytes were allocated for this tensor and no other tensor shares them.
  bool is_sole_owner() const { return owned_ && data_.use_count() == 1; }

  /// The same bytes under another shape and type of the same total length.
  Tensor viewed_as(ElementType type, Dims dims) const;
  Tensor reshaped(Dims dims) const { return viewed_as(type_, std::move(dims)); }

  /// Element `i` exactly as stored; `T` has the element's width.
  template <class T>
  T load(int64_t i) const {
    T value;
    std::memcpy(&value, data() + i * sizeof(T), sizeof(T));
    return value;
  }
  template <class T>
  void store(int64_t i, T value) {
    std::memcpy(mutable_data() + i * sizeof(T), &value, sizeof(T));
  }

  /// Element `i` of a Bool or integer tensor. A U64 keeps its bit pattern.
  int64_t integer_at(int64_t i) const;
  /// Element `i` of any tensor; of a complex one, the real part.
  double double_at(int64_t i) const;
  std::complex<double> complex_at(int64_t i) const;
  std::vector<int64_t> integers() const;
  std::vector<double> doubles() const;

  /// These convert to the element type as `ir::Convert` does.
  void set_integer(int64_t i, int64_t value);
  void set_double(int64_t i, double value);
  void set_complex(int64_t i, std::complex<double> value);

  /// Equal in type, shape and every bit.
  bool operator==(const Tensor& other) const;
  /// Reads a bounded sample of the bytes, so it is cheap for any size.
  size_t hash() const;

 private:
  ElementType type_;
  bool owned_ = false;
  Dims dims_;
  int64_t count_;
  std::shared_ptr<const std::byte> data_;
};

/// "f32[2,3]"
std::string describe(const Tensor& tensor);
/// Element `i` in the fewest digits that tell it from its neighbours.
std::string element_text(const Tensor& tensor, int64_t i);

}  // namespace ferrule
