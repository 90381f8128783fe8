// The separate weights and the state of a package that ferrule/model.hpp has loaded. C++17.
//
// Both are handles: copies share one object and keep its library loaded. An empty handle is false.
#ifndef FERRULE_RESIDENT_HPP
#define FERRULE_RESIDENT_HPP

#include <cstring>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "ferrule/array.hpp"
#include "ferrule/device.hpp"
#include "ferrule/error.hpp"
#include "ferrule/resident.h"

namespace ferrule {

/// A set of weights, which never changes.
class Weights {
 public:
  Weights() = default;
  explicit operator bool() const { return handle_ != nullptr; }
  const ferrule_weights* get() const { return handle_.get(); }

 private:
  friend class Model;
  Weights(const std::shared_ptr<const ferrule_weights_info>& info, const ferrule_weights* made)
      : handle_(made, [info](const ferrule_weights* weights) { info->release(weights); }) {}

  std::shared_ptr<const ferrule_weights> handle_;
};

/// The arrays that calls update in place. One thread uses it at a time.
class State {
 public:
  State() = default;
  explicit operator bool() const { return handle_ != nullptr; }
  ferrule_state* get() const { return handle_.get(); }

  /// The number of arrays.
  std::size_t size() const { return info_ ? static_cast<std::size_t>(info_->array_count) : 0; }
  const ferrule_array_info& info(std::size_t index) const {
    if (index >= size()) throw Error("the state has no array " + std::to_string(index));
    return *info_->arrays[index];
  }

  /// The array itself, to read or write between calls. On a GPU, each later call then copies the whole state
  /// to keep it true, which `read` and `write` avoid.
  Output array(std::size_t index) const {
    const ferrule_array_info& declared = info(index);
    void* elements = info_->array(get(), static_cast<std::int32_t>(index));
    if (elements == nullptr) throw Error("the state cannot be copied from its device");
    return {declared.type, elements, Extents(declared.dims, declared.dims + declared.rank)};
  }
  Output array(std::string_view name) const {
    for (std::size_t i = 0; i < size(); ++i) {
      if (info(i).name == name) return array(i);
    }
    throw Error("the state has no array '" + std::string(name) + "'");
  }

  /// Copy an array's elements to or from the host.
  void read(std::size_t index, void* to) const {
    device_ ? on_device(device_.info().read_state, index, to)
            : void(std::memmove(to, array(index).data, bytes_of(index)));
  }
  void write(std::size_t index, const void* from) const {
    device_ ? on_device(device_.info().write_state, index, from)
            : void(std::memmove(array(index).data, from, bytes_of(index)));
  }

  /// Back to the initial values.
  void reset() const { functions().reset(get()); }
  /// As a safetensors file, which appears whole or not at all.
  void save(const std::filesystem::path& file) const {
    device_.checked(nullptr, functions().save, get(), file.c_str());
  }
  /// If it throws, the state is as it was.
  void restore(const std::filesystem::path& file) const {
    device_.checked(nullptr, functions().restore, get(), file.c_str());
  }

 private:
  friend class Model;
  State(const std::shared_ptr<const ferrule_state_info>& info, ferrule_state* made, Device device)
      : device_(std::move(device)),
        info_(info),
        handle_(made, [info](ferrule_state* state) { info->release(state); }) {}

  const ferrule_state_info& functions() const {
    if (!info_) throw Error("this model keeps no state; compile it with --state");
    return *info_;
  }

  std::size_t bytes_of(std::size_t index) const {
    const ferrule_array_info& declared = info(index);
    return detail::count_elements(Extents(declared.dims, declared.dims + declared.rank)) *
           detail::type_info(declared.type).bytes;
  }

  template <class Action, class Memory>
  void on_device(Action action, std::size_t index, Memory memory) const {
    ferrule_context context = device_.context();
    context.state = get();
    if (action(&context, static_cast<std::int32_t>(index), memory) != FERRULE_OK)
      throw Error(context.message);
  }

  Device device_;
  std::shared_ptr<const ferrule_state_info> info_;
  std::shared_ptr<ferrule_state> handle_;
};

/// The weights, the state and the GPU that a Model, a Function or a Call uses. What is made from one begins
/// with the same.
class Residents {
 public:
  const Weights& weights() const { return weights_; }
  void set_weights(Weights weights) { weights_ = std::move(weights); }
  const State& state() const { return state_; }
  void set_state(State state) { state_ = std::move(state); }
  const Device& device() const { return device_; }

 private:
  friend class Model;

  Device device_;
  Weights weights_;
  State state_;
};

}  // namespace ferrule

#endif  // FERRULE_RESIDENT_HPP
