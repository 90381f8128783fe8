// Arrays on a GPU. All work on them goes to its default stream, and the interpreter's lock guards all here.
#pragma once

#include <functional>
#include <map>

#include "binding.hpp"
#include "ferrule/device.hpp"

namespace ferrule::python {

int64_t bytes_of(ferrule_type type, const Extents& shape);

/// Another framework's array, from a DLPack capsule.
using Foreign = nb::ndarray<nb::ro>;
/// Fails unless it is dense and row-major.
Input as_input(const Foreign& array, const char* name);

/// The memory that one model's queued work uses.
class Queue {
 public:
  explicit Queue(Device device) : device_(std::move(device)) {}
  Queue(const Queue&) = delete;
  ~Queue();

  const Device& device() const { return device_; }

  /// Keeps arrays that queued work reads until that has ended, since their frameworks know nothing of it.
  void hold(std::vector<Foreign> arrays);
  /// Waits, if it holds much.
  void limit_held();
  /// Runs something that waits for the stream, without the interpreter's lock.
  void waiting(const std::function<void(const Device&)>& action);
  void wait();

 private:
  friend class Lease;

  Device device_;
  /// By length. Releasing memory would wait for the device, while later work on the stream may use it at
  /// once.
  std::multimap<int64_t, std::shared_ptr<void>> idle_;
  std::vector<Foreign> held_;
};

/// Memory of a queue, which gets it back.
class Lease {
 public:
  Lease(std::shared_ptr<Queue> queue, int64_t bytes);
  Lease(const Lease&) = delete;
  ~Lease();

  void* data() const { return memory_.get(); }
  const std::shared_ptr<Queue>& queue() const { return queue_; }
  /// For memory that another stream may still be using at the end.
  void never_reuse() { is_reusable_ = false; }

 private:
  std::shared_ptr<Queue> queue_;
  int64_t bytes_;
  std::shared_ptr<void> memory_;
  bool is_reusable_ = true;
};

/// `ferrule.DeviceArray`.
struct DeviceArray {
  DeviceArray(std::shared_ptr<Queue> queue, ferrule_type its_type, Extents its_shape)
      : type(its_type),
        shape(std::move(its_shape)),
        lease(std::make_shared<Lease>(std::move(queue), bytes_of(type, shape))) {}

  void* data() const { return lease->data(); }
  const std::shared_ptr<Queue>& queue() const { return lease->queue(); }
  Input as_input() const { return {type, data(), shape}; }

  ferrule_type type;
  Extents shape;
  std::shared_ptr<Lease> lease;
};

}  // namespace ferrule::python
