#include "support/tensor.hpp"

#include <cmath>
#include <new>
#include <string_view>

#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule {
namespace {

constexpr std::align_val_t kAlignment{64};

/// Rounds towards zero and saturates; NaN becomes 0.
int64_t saturate(double value, ElementType type) {
  if (std::isnan(value)) return 0;
  const int value_bits = bit_width(type) - (is_signed(type) ? 1 : 0);
  const double limit = std::ldexp(1.0, value_bits);
  const auto highest = static_cast<int64_t>(UINT64_MAX >> (64 - value_bits));
  if (value >= limit) return highest;
  if (is_unsigned(type)) return value <= 0 ? 0 : static_cast<int64_t>(static_cast<uint64_t>(value));
  return value <= -limit ? ~highest : static_cast<int64_t>(value);
}

}  // namespace

int64_t element_count(const Dims& dims) {
  limits::check_rank(dims.size());
  if (std::ranges::any_of(dims, [](int64_t dim) { return dim < 0; })) {
    fail("the shape [{}] has a negative extent", fmt::join(dims, ","));
  }
  int64_t count = 1;
  for (const int64_t dim : dims) {
    if (dim > limits::kMostElements / count)
      fail("the shape [{}] has too many elements; the limit is {}", fmt::join(dims, ","),
           limits::kMostElements);
    count *= std::max<int64_t>(dim, 1);
  }
  return contains(dims, 0) ? 0 : count;
}

Tensor::Tensor(ElementType type, Dims dims) : Tensor(type, std::move(dims), nullptr) {
  auto* bytes = static_cast<std::byte*>(::operator new(byte_count(), kAlignment));
  std::memset(bytes, 0, byte_count());
  data_.reset(bytes, [](std::byte* p) { ::operator delete(p, kAlignment); });
  owned_ = true;
}

Tensor::Tensor(ElementType type, Dims dims, std::shared_ptr<const std::byte> data)
    : type_(type), dims_(std::move(dims)), count_(element_count(dims_)), data_(std::move(data)) {}

Tensor Tensor::from_bytes(ElementType type, Dims dims, const void* bytes) {
  Tensor tensor(type, std::move(dims));
  if (tensor.count() > 0) std::memcpy(tensor.mutable_data(), bytes, tensor.byte_count());
  return tensor;
}

Tensor Tensor::from_doubles(ElementType type, Dims dims, const std::vector<double>& values) {
  Tensor tensor(type, std::move(dims));
  FERRULE_CHECK(tensor.count() == values.size());
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set_double(i, values[i]);
  return tensor;
}

Tensor Tensor::from_integers(ElementType type, Dims dims, const std::vector<int64_t>& values) {
  Tensor tensor(type, std::move(dims));
  FERRULE_CHECK(tensor.count() == values.size());
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set_integer(i, values[i]);
  return tensor;
}

Tensor Tensor::viewed_as(ElementType type, Dims dims) const {
  Tensor view(type, std::move(dims), data_);
  view.owned_ = owned_;
  FERRULE_CHECK(view.byte_count() == byte_count());
  return view;
}

int64_t Tensor::integer_at(int64_t i) const {
  switch (type_) {
    case ElementType::Bool: return load<uint8_t>(i) != 0 ? 1 : 0;
    case ElementType::I8: return load<int8_t>(i);
    case ElementType::I16: return load<int16_t>(i);
    case ElementType::I32: return load<int32_t>(i);
    case ElementType::U8: return load<uint8_t>(i);
    case ElementType::U16: return load<uint16_t>(i);
    case ElementType::U32: return load<uint32_t>(i);
    case ElementType::I64:
    case ElementType::U64: return load<int64_t>(i);
    default: FERRULE_BUG("{} read as an integer", to_string(type_));
  }
}

double Tensor::double_at(int64_t i) const {
  switch (type_) {
    case ElementType::F16:
    case ElementType::BF16: return decode_half(type_, load<uint16_t>(i));
    case ElementType::F32: return load<float>(i);
    case ElementType::F64: return load<double>(i);
    case ElementType::C64: return load<float>(2 * i);
    case ElementType::C128: return load<double>(2 * i);
    case ElementType::U64: return static_cast<double>(load<uint64_t>(i));
    default: return static_cast<double>(integer_at(i));
  }
}

std::complex<double> Tensor::complex_at(int64_t i) const {
  if (!is_complex(type_)) return double_at(i);
  return {double_at(i), type_ == ElementType::C64 ? load<float>(2 * i + 1) : load<double>(2 * i + 1)};
}

std::vector<int64_t> Tensor::integers() const {
  std::vector<int64_t> values(count_);
  for (int64_t i = 0; i < count_; ++i) values[i] = integer_at(i);
  return values;
}

std::vector<double> Tensor::doubles() const {
  std::vector<double> values(count_);
  for (int64_t i = 0; i < count_; ++i) values[i] = double_at(i);
  return values;
}

void Tensor::set_integer(int64_t i, int64_t value) {
  if (is_integer(type_)) {
    const int width = byte_width(type_);
    std::memcpy(mutable_data() + i * width, &value, width);  // Little-endian: the low bytes come first.
  } else if (real_type(type_) == ElementType::F32) {
    set_double(i, static_cast<float>(value));  // Going through a double would round twice.
  } else {
    set_double(i, static_cast<double>(value));
  }
}

void Tensor::set_double(int64_t i, double value) {
  switch (type_) {
    case ElementType::Bool: store<uint8_t>(i, value != 0 ? 1 : 0); break;
    case ElementType::F16:
    case ElementType::BF16: store(i, encode_half(type_, value)); break;
    case ElementType::F32: store(i, static_cast<float>(value)); break;
    case ElementType::F64: store(i, value); break;
    case ElementType::C64:
    case ElementType::C128: set_complex(i, value); break;
    default: set_integer(i, saturate(value, type_));
  }
}

void Tensor::set_complex(int64_t i, std::complex<double> value) {
  switch (type_) {
    case ElementType::C64: store(i, std::complex<float>(value)); break;
    case ElementType::C128: store(i, value); break;
    default: set_double(i, value.real());
  }
}

bool Tensor::operator==(const Tensor& other) const {
  return type_ == other.type_ && dims_ == other.dims_ &&
         (count_ == 0 || data() == other.data() || std::memcmp(data(), other.data(), byte_count()) == 0);
}

size_t Tensor::hash() const {
  const std::string_view sample(reinterpret_cast<const char*>(data()), std::min<int64_t>(byte_count(), 256));
  return hash_combine(std::hash<std::string_view>()(sample), count_);
}

std::string describe(const Tensor& tensor) {
  return fmt::format("{}[{}]", to_string(tensor.type()), fmt::join(tensor.dims(), ","));
}

std::string element_text(const Tensor& tensor, int64_t i) {
  const ElementType type = tensor.type();
  const auto number = [&](double value) {
    return real_type(type) == ElementType::F64 ? fmt::to_string(value)
                                               : fmt::to_string(static_cast<float>(value));
  };
  if (type == ElementType::Bool) return tensor.integer_at(i) != 0 ? "true" : "false";
  if (type == ElementType::U64) return fmt::to_string(tensor.load<uint64_t>(i));
  if (is_integer(type)) return fmt::to_string(tensor.integer_at(i));
  if (is_float(type)) return number(tensor.double_at(i));
  const std::complex<double> value = tensor.complex_at(i);
  return fmt::format("({}, {})", number(value.real()), number(value.imag()));
}

}  // namespace ferrule
