// Memory to and from NumPy.
#include <algorithm>
#include <new>

#include "binding.hpp"
#include "support/element_type.hpp"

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
  return array.attr("view")(nb::module_::import_("ml_dtypes").attr("bfloat16"));
}

Borrowed::Borrowed(nb::handle object, ferrule_type type) {
  auto view = std::make_unique<Py_buffer>();
  if (PyObject_GetBuffer(object.ptr(), view.get(), PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) {
    PyErr_Clear();
    return;
  }
  view_.reset(view.release());
  const auto element = static_cast<ElementType>(type);
  const bool fits = view_->itemsize == byte_width(element) && view_->format != nullptr &&
                    has_code(view_->format, code_of(element)) &&
                    PyBuffer_IsContiguous(view_.get(), 'C') != 0 &&
                    reinterpret_cast<uintptr_t>(view_->buf) % byte_width(real_type(element)) == 0;
  if (!fits) view_.reset();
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
