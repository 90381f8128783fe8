// Memory to and from NumPy.
#include <algorithm>
#include <new>

#include "binding.hpp"
#include "support/element_type.hpp"
#include "tensors.hpp"

namespace ferrule::python {
namespace {

using Code = nb::dlpack::dtype_code;

constexpr std::align_val_t kAlignment{64};

/// NumPy has no bf16 of its own, so that travels as its bits.
Code code_of(ElementType type) {
  if (type == ElementType::Bool) return Code::Bool;
  if (is_signed(type)) return Code::Int;
  if (is_unsigned(type) || type == ElementType::BF16) return Code::UInt;
  return is_complex(type) ? Code::Complex : Code::Float;
}

/// `format` is in the language of Python's `struct`.
bool has_code(std::string_view format, Code code) {
  if (format.starts_with('@') || format.starts_with('=') || format.starts_with('<')) format.remove_prefix(1);
  if (code == Code::Complex) return format == "Zf" || format == "Zd";
  const std::string_view letters = code == Code::Bool   ? "?"
                                   : code == Code::Int  ? "bhilq"
                                   : code == Code::UInt ? "BHILQ"
                                                        : "efd";
  return format.size() == 1 && letters.find(format[0]) != std::string_view::npos;
}

}  // namespace

nb::str to_text(std::string_view bytes) {
  PyObject* text = PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "replace");
  if (text == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(text);
}

Block::Block(size_t bytes)
    : data(::operator new(bytes, kAlignment)),
      owner(data, [](void* p) noexcept { ::operator delete(p, kAlignment); }) {}

nb::dlpack::dtype dlpack_type(ferrule_type type) {
  const auto element = static_cast<ElementType>(type);
  return {static_cast<uint8_t>(element == ElementType::BF16 ? Code::Bfloat : code_of(element)),
          static_cast<uint8_t>(bit_width(element)), 1};
}

nb::object to_numpy(ferrule_type type, const Extents& shape, void* data, nb::handle owner) {
  const auto element = static_cast<ElementType>(type);
  const nb::dlpack::dtype dtype = dlpack_type(element == ElementType::BF16 ? FERRULE_U16 : type);
  const auto* extents = reinterpret_cast<const size_t*>(shape.data());
  nb::object array = nb::ndarray<nb::numpy>(data, shape.size(), extents, owner, nullptr, dtype)
                         .cast(nb::rv_policy::reference);
  if (element != ElementType::BF16) return array;
  return nb::module_::import_("ferrule._arrays").attr("from_bits")(array);
}

nb::object share_as_bfloat16(nb::handle bits) {
  const auto array = nb::cast<nb::ndarray<uint16_t, nb::device::cpu>>(bits, false);
  return nb::ndarray<nb::array_api>(array.data(), array.ndim(),
                                    reinterpret_cast<const size_t*>(array.shape_ptr()), bits,
                                    array.stride_ptr(), dlpack_type(FERRULE_BF16))
      .cast(nb::rv_policy::reference);
}

Borrowed::Borrowed(nb::handle object, ferrule_type type) {
  auto view = std::make_unique<Py_buffer>();
  const auto element = static_cast<ElementType>(type);
  const bool is_tensor = PyObject_CheckBuffer(object.ptr()) == 0;
  if (is_tensor ? !view_tensor(object, type, *view)
                : PyObject_GetBuffer(object.ptr(), view.get(), PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) {
    PyErr_Clear();
    return;
  }
  view_.reset(view.release());
  const bool fits = is_tensor || (view_->itemsize == byte_width(element) && view_->format != nullptr &&
                                  has_code(view_->format, code_of(element)) &&
                                  PyBuffer_IsContiguous(view_.get(), 'C') != 0);
  if (!fits || reinterpret_cast<uintptr_t>(view_->buf) % byte_width(real_type(element)) != 0) view_.reset();
}

bool Borrowed::has_shape(const Extents& shape) const {
  return std::equal(shape.begin(), shape.end(), view_->shape, view_->shape + view_->ndim);
}

Input Borrowed::as_input(ferrule_type type) const {
  return {type, data(), Extents(view_->shape, view_->shape + view_->ndim)};
}

void Borrowed::Release::operator()(Py_buffer* view) const {
  PyBuffer_Release(view);
  delete view;
}

}  // namespace ferrule::python
