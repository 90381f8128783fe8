// What NAME.hpp has for a GPU.
#include "package/interfaces.hpp"
#include "package/source_text.hpp"

namespace ferrule::package {
namespace {

constexpr std::string_view kDeviceClass = R"(
/// A GPU with this package's kernels on it. Copies share it, and any number of threads may use it at once.
class Device {
 public:
  /// Opens it anew. For the index and the stream, see ferrule_device_info's `open`.
  explicit Device(int32_t index, void* stream = nullptr) {
    ferrule_context context = context_for_(stream);
    check_(::@NAME@_device_open(&context, index), context);
    handle_.reset(context.device, ::@NAME@_device_close);
  }

  /// The one that all share which are given no other. Its first user opens FERRULE_CURRENT_DEVICE.
  static Device shared() {
    static std::mutex opening;
    static std::weak_ptr<ferrule_device> known;
    const std::lock_guard<std::mutex> lock(opening);
    Device device;
    device.handle_ = known.lock();
    if (!device.handle_) device = Device(FERRULE_CURRENT_DEVICE);
    known = device.handle_;
    return device;
  }

  ferrule_device* get() const { return handle_.get(); }

  /// A device array, which is released with the last copy of the result.
  template <class T>
  std::shared_ptr<T> allocate(std::size_t count) const {
    void* array = nullptr;
    checked(nullptr, ::@NAME@_device_allocate, bytes_<T>(count), &array);
    return {static_cast<T*>(array), [own = handle_](T* made) { ::@NAME@_device_release(own.get(), made); }};
  }
  /// These two wait for the copy.
  template <class T>
  void upload(T* array, const T* from, std::size_t count, void* stream = nullptr) const {
    checked(stream, ::@NAME@_device_upload, array, from, bytes_<T>(count));
  }
  template <class T>
  void download(T* to, const T* array, std::size_t count, void* stream = nullptr) const {
    checked(stream, ::@NAME@_device_download, to, array, bytes_<T>(count));
  }
  /// For all work on the stream, whose faults it throws.
  void wait(void* stream = nullptr) const { checked(stream, ::@NAME@_device_wait); }

  /// Calls a function of @NAME@.h with a context for this device, and throws its message if it fails.
  template <class Action, class... Arguments>
  void checked(void* stream, Action action, Arguments... arguments) const {
    ferrule_context context = context_for_(stream);
    check_(action(&context, arguments...), context);
  }

 private:
  Device() = default;

  template <class T>
  static int64_t bytes_(std::size_t count) {
    return count > INT64_MAX / sizeof(T) ? INT64_MAX : static_cast<int64_t>(count * sizeof(T));
  }

  static void check_(ferrule_status status, const ferrule_context& context) {
    if (status != FERRULE_OK) throw ::ferrule::Error(std::string("@NAME@: ") + context.message);
  }

  ferrule_context context_for_(void* stream) const {
    ferrule_context context;
    ferrule_context_init(&context, nullptr, 0);
    context.device = get();
    context.stream = stream;
    return context;
  }

  std::shared_ptr<ferrule_device> handle_;
};

/// A Model's. It has memory only while `is_used`, as a call with host arrays needs none.
class Workspace_ {
 public:
  explicit Workspace_(Device device) : device_(std::move(device)) {}
  Workspace_(const Workspace_& other) : device_(other.device_) { change_(other.bytes_, other.is_used()); }
  Workspace_& operator=(const Workspace_& other) {
    Workspace_ copy(other);
    std::swap(device_, copy.device_);
    std::swap(memory_, copy.memory_);
    bytes_ = copy.bytes_;
    return *this;
  }

  const Device& device() const { return device_; }
  void* data() const { return memory_.get(); }
  std::size_t size() const { return bytes_; }
  void resize(std::size_t bytes) { change_(bytes, is_used()); }
  bool is_used() const { return memory_ != nullptr; }
  void use(bool wanted) {
    if (wanted != is_used()) change_(bytes_, wanted);
  }

 private:
  void change_(std::size_t bytes, bool used) {
    memory_ = used ? device_.allocate<unsigned char>(bytes) : nullptr;
    bytes_ = bytes;
  }

  Device device_;
  std::shared_ptr<unsigned char> memory_;
  std::size_t bytes_ = 0;
};
)";

constexpr std::string_view kMethods = R"(  const Device& device() const { return workspace_.device(); }
  /// From now on a call takes device arrays, and only queues its work on the stream, which must outlive its
  /// use here. The first time, this allocates the workspace on the device. If you change the stream, see that
  /// the new one follows the calls on the old.
  void use_device_arrays(void* stream = nullptr) { use_(true, stream); }
  /// As at first: a call takes ordinary memory, copies it, and waits. The device keeps room for those copies.
  void use_host_arrays() { use_(false, nullptr); }
)";

constexpr std::string_view kSetup = R"(    context_.device = device().get();
    context_.host_arrays = workspace_.is_used() ? 0 : 1;
)";

constexpr std::string_view kUse = R"(  void use_(bool device_arrays, void* stream) {
    workspace_.use(device_arrays);
    context_.stream = stream;
    ready_();
  }

)";

}  // namespace

ResidentText device_text(const backend::Library& library) {
  const bool has_weights = !library.residents.weights.empty();
  return {.includes = "#include <mutex>\n",
          .classes = fill(kDeviceClass, {{"NAME", library.name}}),
          .last_parameter = has_weights ? "" : ", const Device& chosen = Device::shared()",
          .last_initializer = has_weights ? ", workspace_(weights_.device())" : ", workspace_(chosen)",
          .methods = std::string(kMethods),
          .setup = std::string(kSetup),
          .members = std::string(kUse)};
}

}  // namespace ferrule::package
