// The GPU of a package that ferrule/model.hpp has loaded. C++17.
//
// It is a handle: copies share one device and keep its library loaded. For a package that runs on the CPU it
// is false.
#ifndef FERRULE_DEVICE_HPP
#define FERRULE_DEVICE_HPP

#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "ferrule/device.h"
#include "ferrule/error.hpp"

namespace ferrule {

class Device {
 public:
  Device() = default;
  explicit operator bool() const { return shared_ != nullptr; }
  const ferrule_device_info& info() const { return *shared().info; }

  /// Opens it, unless that has been done. Any other use opens FERRULE_CURRENT_DEVICE.
  ferrule_device* open(std::int32_t index = FERRULE_CURRENT_DEVICE, void* stream = nullptr) const {
    Shared& own = shared();
    const std::lock_guard<std::mutex> lock(own.opening);
    if (own.device == nullptr) {
      ferrule_context context = context_for(nullptr, stream);
      if (own.info->open(&context, index) != FERRULE_OK) throw Error(context.message);
      own.device = device_in(context);
    }
    if (index != FERRULE_CURRENT_DEVICE && index != own.device->index)
      throw Error("this model is open on device " + std::to_string(own.device->index) +
                  "; load it again for another");
    return own.device;
  }

  /// One for the functions of ferrule/device.h and ferrule/resident.h, with this device if there is one.
  ferrule_context context(void* stream = nullptr) const {
    return context_for(*this ? open() : nullptr, stream);
  }

  /// Calls such a function, and throws its message if it fails.
  template <class Action, class... Arguments>
  void checked(void* stream, Action action, Arguments... arguments) const {
    ferrule_context own = context(stream);
    if (action(&own, arguments...) != FERRULE_OK) throw Error(own.message);
  }

  /// A device array, which is released with the last copy of the result.
  std::shared_ptr<void> allocate(std::int64_t bytes) const {
    void* array = nullptr;
    checked(nullptr, info().allocate, bytes, &array);
    return {array, [own = shared_](void* made) { own->info->release(own->device, made); }};
  }
  void upload(void* array, const void* from, std::int64_t bytes, void* stream = nullptr) const {
    checked(stream, info().upload, array, from, bytes);
  }
  void download(void* to, const void* array, std::int64_t bytes, void* stream = nullptr) const {
    checked(stream, info().download, to, array, bytes);
  }
  /// For all work on the stream, whose faults it throws.
  void wait(void* stream = nullptr) const { checked(stream, info().wait); }

 private:
  friend class Model;
  friend class Function;

  struct Shared {
    explicit Shared(std::shared_ptr<const ferrule_device_info> its_info) : info(std::move(its_info)) {}
    Shared(const Shared&) = delete;
    Shared& operator=(const Shared&) = delete;
    ~Shared() { info->close(device); }

    std::shared_ptr<const ferrule_device_info> info;
    std::mutex opening;
    ferrule_device* device = nullptr;
  };

  explicit Device(std::shared_ptr<const ferrule_device_info> info)
      : shared_(std::make_shared<Shared>(std::move(info))) {}

  Shared& shared() const {
    if (!shared_) throw Error("this model runs on the CPU; compile it with --device");
    return *shared_;
  }

  // A file may have included the header of a package that is older than GPUs first. Its context then has no
  // room for one, which the library reports.
  static ferrule_context context_for([[maybe_unused]] ferrule_device* device, [[maybe_unused]] void* stream,
                                     [[maybe_unused]] bool host_arrays = false) {
    ferrule_context context;
    ferrule_context_init(&context, nullptr, 0);
#ifdef FERRULE_HAS_DEVICE
    context.device = device;
    context.stream = stream;
    context.host_arrays = host_arrays ? 1 : 0;
#endif
    return context;
  }

  static ferrule_device* device_in([[maybe_unused]] const ferrule_context& context) {
#ifdef FERRULE_HAS_DEVICE
    return context.device;
#else
    return nullptr;
#endif
  }

  std::shared_ptr<Shared> shared_;
};

}  // namespace ferrule

#endif  // FERRULE_DEVICE_HPP
