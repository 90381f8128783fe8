#include "device_arrays.hpp"

#include <bit>

#include "support/error.hpp"

namespace ferrule::python {
namespace {

/// Enough to keep a device busy between waits, and little of its memory.
constexpr size_t kMostHeldArrays = 256;
constexpr int64_t kMostSpareBytes = int64_t{256} << 20;

/// DLPack's numbers for CUDA's two default streams, and for no synchronisation.
constexpr int64_t kLegacyStream = 1;
constexpr int64_t kPerThreadStream = 2;
constexpr int64_t kNoStream = -1;

/// With four leading bits, so that sizes which vary a little share memory, and at most an eighth is wasted.
int64_t rounded_up(int64_t bytes) {
  if (bytes > INT64_MAX / 2) return bytes;
  const auto step = static_cast<int64_t>(std::max<uint64_t>(std::bit_floor<uint64_t>(bytes) / 8, 512));
  return std::max<int64_t>((bytes + step - 1) / step, 1) * step;
}

bool is_cuda(const DeviceArray& array) {
  return std::string_view(array.queue()->device().info().kind) == "cuda";
}

std::pair<int32_t, int32_t> dlpack_device(const DeviceArray& array) {
  return {is_cuda(array) ? nb::device::cuda::value : nb::device::opencl::value,
          array.queue()->device().open()->index};
}

nb::object to_dlpack(const DeviceArray& array, std::optional<int64_t> stream, const nb::kwargs& options) {
  if (!is_cuda(array))
    throw nb::buffer_error("an OpenCL array belongs to its model's own context; copy it with numpy.asarray");
  const int64_t consumer = stream.value_or(kLegacyStream);
  if (consumer == 0 || consumer < kNoStream)
    throw nb::value_error(
        "the stream must be 1 or 2 for a default stream, -1 for none, or a stream's handle");
  const auto [device_type, index] = dlpack_device(array);
  nb::object capsule =
      nb::ndarray<nb::array_api>(array.data(), array.shape.size(),
                                 reinterpret_cast<const size_t*>(array.shape.data()), keep_alive(array.lease),
                                 nullptr, dlpack_type(array.type), device_type, index)
          .cast(nb::rv_policy::reference)
          .attr("__dlpack__")(**options);
  // CUDA itself orders the default streams.
  if (consumer == kLegacyStream || consumer == kPerThreadStream) return capsule;
  array.lease->never_reuse();
  if (consumer != kNoStream) array.queue()->wait();
  return capsule;
}

nb::object to_host(const DeviceArray& array, nb::handle dtype, std::optional<bool> copy) {
  if (copy == false) throw nb::value_error("an array on a device reaches NumPy only as a copy");
  const int64_t bytes = bytes_of(array.type, array.shape);
  const Block block(bytes);
  array.queue()->waiting([&](const Device& device) {
    bytes > 0 ? device.download(block.data, array.data(), bytes) : device.wait();
  });
  const nb::object host = to_numpy(array.type, array.shape, block.data, block.owner);
  return dtype.is_none() ? host : host.attr("astype")(dtype, nb::arg("copy") = false);
}

nb::object dtype_of(const DeviceArray& array) {
  const Block block(0);
  return to_numpy(array.type, {0}, block.data, block.owner).attr("dtype");
}

}  // namespace

int64_t bytes_of(ferrule_type type, const Extents& shape) {
  return static_cast<int64_t>(detail::count_elements(shape) * detail::type_info(type).bytes);
}

Input as_input(const Foreign& array, const char* name) {
  ferrule_type type = FERRULE_BOOL;
  while (type <= FERRULE_C128 && dlpack_type(type) != array.dtype()) ++type;
  if (type > FERRULE_C128) fail("input '{}' has a type of element that Ferrule lacks; convert it", name);
  int64_t stride = 1;
  for (size_t k = array.ndim(); k-- > 0 && array.size() > 0; stride *= static_cast<int64_t>(array.shape(k))) {
    if (array.shape(k) != 1 && array.stride(k) != stride) {
      fail(
          "input '{}' lies on the device with strides; make it dense and row-major, as with .contiguous() or "
          "cupy.ascontiguousarray",
          name);
    }
  }
  return {type, array.data(), Extents(array.shape_ptr(), array.shape_ptr() + array.ndim())};
}

Queue::~Queue() {
  if (held_.empty()) return;
  ferrule_context context = device_.context();
  device_.info().wait(&context);  // There is nobody to tell of a fault.
}

void Queue::hold(std::vector<Foreign> arrays) { std::ranges::move(arrays, std::back_inserter(held_)); }

void Queue::limit_held() {
  size_t bytes = 0;
  for (const Foreign& array : held_) bytes += array.nbytes();
  if (held_.size() > kMostHeldArrays || bytes > kMostSpareBytes) wait();
}

void Queue::waiting(const std::function<void(const Device&)>& action) {
  std::vector<Foreign> finishing = std::exchange(held_, {});
  try {
    const nb::gil_scoped_release unlocked;
    action(device_);
  } catch (const Error&) {
    hold(std::move(finishing));
    throw;
  }
}

void Queue::wait() {
  waiting([](const Device& device) { device.wait(); });
}

Lease::Lease(std::shared_ptr<Queue> queue, int64_t bytes)
    : queue_(std::move(queue)), bytes_(rounded_up(bytes)) {
  auto& idle = queue_->idle_;
  if (auto found = idle.extract(bytes_)) {
    memory_ = std::move(found.mapped());
    return;
  }
  int64_t spare = 0;
  for (const auto& [length, memory] : idle) spare += length;
  if (spare > kMostSpareBytes) idle.clear();
  try {
    memory_ = queue_->device_.allocate(bytes_);
  } catch (const Error&) {
    idle.clear();
    bytes_ = bytes;
    memory_ = queue_->device_.allocate(bytes);
  }
}

Lease::~Lease() {
  if (is_reusable_) queue_->idle_.emplace(bytes_, std::move(memory_));
}

void bind_device_array(nb::module_& module) {
  const auto on_host = [](const char* method) {
    return [method](const DeviceArray& array) { return to_host(array, nb::none(), {}).attr(method)(); };
  };
  nb::class_<DeviceArray>(
      module, "DeviceArray",
      "An array on a model's GPU. `numpy.asarray` copies it to the host, and under CUDA a "
      "framework's `from_dlpack` takes it with no copy.")
      .def_prop_ro("shape", [](const DeviceArray& array) { return nb::tuple(nb::cast(array.shape)); })
      .def_prop_ro("dtype", dtype_of)
      .def("__array__", to_host, nb::arg("dtype") = nb::none(), nb::arg("copy") = nb::none())
      .def("__bool__", on_host("__bool__"))
      .def("__int__", on_host("__int__"))
      .def("__float__", on_host("__float__"))
      .def("__dlpack__", to_dlpack, nb::kw_only(), nb::arg("stream") = nb::none(), nb::arg("options"))
      .def("__dlpack_device__", dlpack_device)
      .def("__repr__", [](const DeviceArray& array) {
        return fmt::format("<ferrule.DeviceArray {} on {}:{}>", detail::describe(array.type, array.shape),
                           array.queue()->device().info().kind, dlpack_device(array).second);
      });
}

}  // namespace ferrule::python
