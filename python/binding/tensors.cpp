#include "tensors.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace ferrule::python {
namespace {

using Description = nb::dlpack::dltensor;

/// `DLManagedTensorVersioned`
struct Owned {
  uint32_t major_version = 1;
  uint32_t minor_version = 0;
  void* context = nullptr;
  void (*release)(Owned* self) = nullptr;
  uint64_t flags = 0;
  Description description;
};

/// The start of a `DLPackExchangeAPI`. Its functions return 0, or else set an exception.
struct Exchange {
  uint32_t major_version;
  uint32_t minor_version;
  const void* older;
  const void* allocate;
  const void* take;
  int (*give)(Owned* tensor, void** object);
  /// It may be null. What it describes belongs to the object.
  int (*describe)(void* object, Description* description);
};

nb::handle kept(nb::object object) { return object.release(); }
bool is_true(const nb::object& flag) { return flag.is(nb::handle(Py_True)); }

struct Torch {
  explicit Torch(nb::handle module)
      : tensor(kept(module.attr("Tensor"))),
        parameter(kept(module.attr("nn").attr("Parameter"))),
        is_grad_enabled(kept(module.attr("is_grad_enabled"))),
        is_conj(kept(tensor.attr("is_conj"))),
        is_neg(kept(tensor.attr("is_neg"))) {
    constexpr const char* kName = "dlpack_exchange_api";
    const nb::object capsule = nb::getattr(tensor, "__dlpack_c_exchange_api__", nb::none());
    if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return;
    const auto* found = static_cast<const Exchange*>(PyCapsule_GetPointer(capsule.ptr(), kName));
    if (found->major_version == 1 && found->describe != nullptr) exchange = found;
  }

  nb::handle tensor;
  nb::handle parameter;
  nb::handle is_grad_enabled;
  nb::handle is_conj;
  nb::handle is_neg;
  const Exchange* exchange = nullptr;
};

const Torch* loaded_torch = nullptr;  // The interpreter's lock guards it.

const Torch& torch() {
  if (loaded_torch == nullptr) loaded_torch = new Torch(nb::module_::import_("torch"));
  return *loaded_torch;
}

const Exchange& exchange() {
  if (torch().exchange == nullptr) fail("this PyTorch has no C functions for DLPack; upgrade it");
  return *torch().exchange;
}

/// It imports nothing. A subclass may keep its values elsewhere.
bool is_plain_tensor(nb::handle object) {
  if (loaded_torch == nullptr) {
    const std::string_view name = Py_TYPE(object.ptr())->tp_name;
    if (name != "Tensor" && name != "Parameter") return false;
    if (PyDict_GetItemString(PyImport_GetModuleDict(), "torch") == nullptr) return false;
  }
  return object.type().is(torch().tensor) || object.type().is(torch().parameter);
}

bool is_empty(const Description& tensor) {
  return std::find(tensor.shape, tensor.shape + tensor.ndim, 0) != tensor.shape + tensor.ndim;
}

/// Whether its memory holds its very values, in row-major order. A tensor of zeros may have no memory.
bool is_dense(nb::handle object, const Description& tensor) {
  if (is_empty(tensor)) return true;
  int64_t step = 1;
  for (int k = tensor.ndim; tensor.strides != nullptr && k-- > 0; step *= tensor.shape[k]) {
    if (tensor.shape[k] != 1 && tensor.strides[k] != step) return false;
  }
  const bool is_complex = tensor.dtype.code == static_cast<uint8_t>(nb::dlpack::dtype_code::Complex);
  return tensor.data != nullptr && tensor.byte_offset == 0 && !is_true(torch().is_neg(object)) &&
         !(is_complex && is_true(torch().is_conj(object)));
}

bool has_type(const Description& tensor, ferrule_type type) {
  return tensor.device.device_type == nb::device::cpu::value && tensor.dtype == dlpack_type(type);
}

}  // namespace

bool view_tensor(nb::handle object, ferrule_type type, Py_buffer& view) {
  static_assert(sizeof(Py_ssize_t) == sizeof(int64_t));
  if (!is_plain_tensor(object) || torch().exchange == nullptr) return false;
  Description tensor;
  if (exchange().describe(object.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return false;
  }
  if (tensor.data == nullptr || !has_type(tensor, type) || !is_dense(object, tensor)) return false;
  if (is_true(torch().is_grad_enabled()) && is_true(object.attr("requires_grad"))) return false;
  view = {.buf = tensor.data,
          .obj = object.inc_ref().ptr(),
          .ndim = tensor.ndim,
          .shape = reinterpret_cast<Py_ssize_t*>(tensor.shape)};
  return true;
}

DenseTensor::DenseTensor(nb::handle tensor, ferrule_type type) : owner(nb::borrow(tensor)) {
  if (exchange().describe(owner.ptr(), &description) != 0) {
    PyErr_Clear();
    fail(
        "a tensor has no memory of its own, as under vmap or with vectorize=True; run the model eagerly "
        "there");
  }
  FERRULE_CHECK(has_type(description, type));
  if (is_dense(owner, description)) return;
  owner = tensor.attr("new_empty")(tensor.attr("shape")).attr("copy_")(tensor);
  if (exchange().describe(owner.ptr(), &description) != 0) throw nb::python_error();
  FERRULE_CHECK(is_dense(owner, description));
}

struct NewTensor::Managed : Owned {
  static constexpr std::align_val_t kAlignment{64};

  Extents layout;  ///< The shape, and then the strides.
};

void NewTensor::Delete::operator()(Managed* managed) const {
  ::operator delete(managed->description.data, Managed::kAlignment);
  delete managed;
}

NewTensor::NewTensor(size_t bytes) : managed_(new Managed) {
  managed_->description.data = ::operator new(bytes, Managed::kAlignment);
  managed_->release = [](Owned* self) { Delete()(static_cast<Managed*>(self)); };
}

void* NewTensor::data() const { return managed_->description.data; }

nb::object NewTensor::finish(ferrule_type type, Extents shape) && {
  const auto rank = static_cast<int32_t>(shape.size());
  Extents& layout = managed_->layout = std::move(shape);
  layout.resize(2 * layout.size(), 1);
  for (int k = rank - 1; k > 0; --k)
    layout[rank + k - 1] = layout[rank + k] * std::max<int64_t>(layout[k], 1);
  managed_->description = {data(),        {nb::device::cpu::value, 0}, rank, dlpack_type(type),
                           layout.data(), layout.data() + rank};
  const auto give = exchange().give;
  void* tensor = nullptr;
  if (give(managed_.release(), &tensor) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(tensor));
}

}  // namespace ferrule::python
