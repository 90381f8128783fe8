// What NAME.h and NAME.hpp gain with separate weights or state.
#include "package/interfaces.hpp"
#include "package/source_text.hpp"
#include "support/error.hpp"
#include "support/names.hpp"

namespace ferrule::package {
namespace {

constexpr std::string_view kWeightsInC = R"(
/* The weights, as ferrule_weights_info describes them. A call needs a set in its context.
@ARRAYS@ */
ferrule_status @NAME@_weights_load(ferrule_context* context, const char* path, const ferrule_weights** result);
ferrule_status @NAME@_weights_create(ferrule_context* context, const void* const* arrays,
    const ferrule_weights** result);
void @NAME@_weights_release(const ferrule_weights* weights);
)";

constexpr std::string_view kStateInC = R"(
/* The state, as ferrule_state_info describes it. A call needs one in its context.
@ARRAYS@ */
ferrule_status @NAME@_state_create(ferrule_context* context, ferrule_state** result);
void @NAME@_state_release(ferrule_state* state);
void @NAME@_state_reset(ferrule_state* state);
void* @NAME@_state_array(ferrule_state* state, int32_t index);
ferrule_status @NAME@_state_save(ferrule_context* context, const ferrule_state* state, const char* path);
ferrule_status @NAME@_state_restore(ferrule_context* context, ferrule_state* state, const char* path);
)";

constexpr std::string_view kChecked = R"(
template <class Action, class... Arguments>
void checked_(Action action, Arguments... arguments) {
  ferrule_context context;
  ferrule_context_init(&context, nullptr, 0);
  if (action(&context, arguments...) != FERRULE_OK) throw ::ferrule::Error(std::string("@NAME@: ") + context.message);
}
)";

constexpr std::string_view kWeightsClass = R"(
/// A set of weights, which never changes. Copies share it, and any number of threads may use it at once.
class Weights {
 public:
  /// From a safetensors file, such as the package's params.safetensors.
  static Weights load(const std::string& path) { return Weights(::@NAME@_weights_load, path.c_str()); }
  /// From a copy of each array that @NAME@.h lists.
  static Weights from_arrays(const std::array<const void*, @COUNT@>& arrays) {
    return Weights(::@NAME@_weights_create, arrays.data());
  }

  const ferrule_weights* get() const { return handle_.get(); }

 private:
  template <class Action, class Source>
  Weights(Action action, Source source) {
    const ferrule_weights* made = nullptr;
    checked_(action, source, &made);
    handle_.reset(made, ::@NAME@_weights_release);
  }

  std::shared_ptr<const ferrule_weights> handle_;
};
)";

constexpr std::string_view kStateClass = R"(
/// The arrays that calls update in place, at first with their initial values. Copies are independent.
class State {
 public:
  State() { checked_(::@NAME@_state_create, &handle_); }
  State(const State& other) : State() { *this = other; }
  State& operator=(const State& other) {
    static constexpr std::size_t bytes[] = {@BYTES@};
    for (int32_t i = 0; i < static_cast<int32_t>(std::size(bytes)); ++i) std::memmove(at_(i), other.at_(i), bytes[i]);
    return *this;
  }
  ~State() { ::@NAME@_state_release(handle_); }

  void reset() { ::@NAME@_state_reset(handle_); }
  /// As a safetensors file, which appears whole or not at all.
  void save(const std::string& path) const { checked_(::@NAME@_state_save, handle_, path.c_str()); }
  /// If it throws, the state is as it was.
  void restore(const std::string& path) { checked_(::@NAME@_state_restore, handle_, path.c_str()); }
  ferrule_state* get() { return handle_; }

  // The arrays themselves, to read or write between calls.
@ARRAYS@
 private:
  void* at_(int32_t index) const { return ::@NAME@_state_array(handle_, index); }

  ferrule_state* handle_ = nullptr;
};
)";

constexpr std::string_view kDeviceWeightsClass = R"(
/// A set of weights on a GPU, which never changes. Copies share it, and any number of threads may use it at
/// once. A Model runs on the device of its first weights.
class Weights {
 public:
  /// From a safetensors file, such as the package's params.safetensors.
  static Weights load(const std::string& path, const Device& chosen = Device::shared()) {
    return Weights(chosen, ::@NAME@_weights_load, path.c_str());
  }
  /// From a copy of each host array that @NAME@.h lists.
  static Weights from_arrays(const std::array<const void*, @COUNT@>& arrays, const Device& chosen = Device::shared()) {
    return Weights(chosen, ::@NAME@_weights_create, arrays.data());
  }

  const ferrule_weights* get() const { return handle_.get(); }
  const Device& device() const { return device_; }

 private:
  template <class Action, class Source>
  Weights(const Device& chosen, Action action, Source source) : device_(chosen) {
    const ferrule_weights* made = nullptr;
    device_.checked(nullptr, action, source, &made);
    handle_.reset(made, ::@NAME@_weights_release);
  }

  Device device_;
  std::shared_ptr<const ferrule_weights> handle_;
};
)";

constexpr std::string_view kDeviceStateClass = R"(
/// The arrays that calls update in place on a GPU, at first with their initial values. Copies are independent,
/// and lie on the original's device. Each function waits for the calls of the state's Model.
class State {
 public:
  State() : State(Device::shared()) {}
  explicit State(const Device& chosen) : device_(chosen) { device_.checked(nullptr, ::@NAME@_state_create, &handle_); }
  State(const State& other) : State(other.device_) { *this = other; }
  State& operator=(const State& other) {
    if (device_.get() != other.device_.get()) {
      State moved(other.device_);
      std::swap(device_, moved.device_);
      std::swap(handle_, moved.handle_);
      stream_ = nullptr;
    }
    static constexpr std::size_t bytes[] = {@BYTES@};
    for (int32_t i = 0; i < static_cast<int32_t>(std::size(bytes)); ++i) {
      std::vector<unsigned char> elements(bytes[i]);
      other.copy_(::@NAME@_device_read_state, i, elements.data());
      copy_(::@NAME@_device_write_state, i, elements.data());
    }
    return *this;
  }
  ~State() { ::@NAME@_state_release(handle_); }

  void reset() {
    device_.wait(stream_);
    ::@NAME@_state_reset(handle_);
  }
  /// As a safetensors file, which appears whole or not at all.
  void save(const std::string& path) const { device_.checked(stream_, ::@NAME@_state_save, handle_, path.c_str()); }
  /// If it throws, the state is as it was.
  void restore(const std::string& path) { device_.checked(stream_, ::@NAME@_state_restore, handle_, path.c_str()); }
  ferrule_state* get() { return handle_; }

  // Copy an array to or from the host.
@COPIES@
  // The arrays themselves, in host memory. Once you have asked for one, each call copies the whole state there
  // and back, and waits.
@ARRAYS@
 private:
  friend class Model;

  void* at_(int32_t index) const {
    device_.wait(stream_);
    void* elements = ::@NAME@_state_array(handle_, index);
    if (elements == nullptr) throw ::ferrule::Error("@NAME@: the state cannot be copied from its device");
    return elements;
  }

  template <class T>
  static T* whole_(Span<T> array, int64_t needed) {
    if (array.size == needed) return array.data;
    throw ::ferrule::Error("@NAME@: this array of the state has " + std::to_string(needed) + " elements, not " +
                           std::to_string(array.size));
  }

  template <class Action, class T>
  void copy_(Action action, int32_t index, T* host) const {
    device_.checked(stream_, [&](ferrule_context* context) {
      context->state = handle_;
      return action(context, index, host);
    });
  }

  Device device_;
  ferrule_state* handle_ = nullptr;
  void* stream_ = nullptr;
};
)";

constexpr std::string_view kStateCopies =
    R"(  void @READ@(Span<@TYPE@> to) const { copy_(::@NAME@_device_read_state, @INDEX@, whole_(to, @COUNT@)); }
  void @WRITE@(Span<const @TYPE@> from) { copy_(::@NAME@_device_write_state, @INDEX@, whole_(from, @COUNT@)); }
)";

constexpr std::string_view kWeightsMethods = R"(  const Weights& weights() const { return weights_; }
  void set_weights(Weights weights) { weights_ = std::move(weights); }
)";

constexpr std::string_view kStateMethods = R"(  State& state() { return state_; }
  const State& state() const { return state_; }
  /// Copy the whole state to or from a structure.
  inline void read_state(state_values_& values_);
  inline void write_state(const state_values_& values_);
)";

std::string listed(const std::vector<NamedTensor>& arrays) {
  std::string text;
  for (size_t i = 0; i < arrays.size(); ++i)
    text += fmt::format(" *   {}: \"{}\", {}\n", i, escaped(arrays[i].name), describe(arrays[i].value));
  return text;
}

/// They get their names last, so that the arrays' own are those of a package for the CPU.
std::string state_copies(const backend::Library& library, UniqueNames& names) {
  std::string text;
  int index = 0;
  for (const auto& [name, value] : library.residents.state) {
    const std::string method = to_method_name(name, "array");
    text += fill(kStateCopies, {{"NAME", library.name},
                                {"READ", names.claim("read_" + method)},
                                {"WRITE", names.claim("write_" + method)},
                                {"TYPE", cpp_type(value.type())},
                                {"INDEX", std::to_string(index++)},
                                {"COUNT", std::to_string(value.count())}});
  }
  return text;
}

std::string state_class(const backend::Library& library) {
  UniqueNames names;
  for (const char* own : {"reset", "save", "restore", "get", "State"}) names.claim(own);
  if (library.has_device()) names.claim("Device");
  std::vector<int64_t> bytes;
  std::string arrays;
  for (const auto& [name, value] : library.residents.state) {
    arrays += fmt::format("  Span<{0}> {1}() {{ return {{static_cast<{0}*>(at_({2})), {3}}}; }}\n",
                          cpp_type(value.type()), names.claim(to_method_name(name, "array")), bytes.size(),
                          value.count());
    bytes.push_back(value.byte_count());
  }
  return fill(library.has_device() ? kDeviceStateClass : kStateClass,
              {{"NAME", library.name},
               {"COPIES", state_copies(library, names)},
               {"BYTES", fmt::to_string(fmt::join(bytes, ", "))},
               {"ARRAYS", arrays}});
}

}  // namespace

std::string resident_declarations(const backend::Library& library) {
  if (library.residents.empty()) return "";
  const auto part = [&](std::string_view pattern, const std::vector<NamedTensor>& arrays) {
    return arrays.empty() ? "" : fill(pattern, {{"NAME", library.name}, {"ARRAYS", listed(arrays)}});
  };
  return part(kWeightsInC, library.residents.weights) + part(kStateInC, library.residents.state) +
         fmt::format("\nconst ferrule_resident_info* {}_resident(void);\n", library.name);
}

ResidentText resident_text(const backend::Library& library) {
  const bool has_device = library.has_device();
  if (library.residents.empty() && !has_device) return {};
  ResidentText text =
      has_device ? device_text(library) : ResidentText{.classes = fill(kChecked, {{"NAME", library.name}})};
  text.includes.insert(0, "#include <array>\n#include <cstring>\n#include <memory>\n");
  if (!library.residents.weights.empty()) {
    text.classes +=
        fill(has_device ? kDeviceWeightsClass : kWeightsClass,
             {{"NAME", library.name}, {"COUNT", std::to_string(library.residents.weights.size())}});
    text.parameter = "Weights weights, ";
    text.initializer = "weights_(std::move(weights)), ";
    text.methods += kWeightsMethods;
    text.setup += "    context_.weights = weights_.get();\n";
    text.members += "  Weights weights_;\n";
  }
  if (!library.residents.state.empty()) {
    text.classes += state_class(library);
    text.methods += kStateMethods;
    text.setup += "    context_.state = state_.get();\n";
    if (has_device) text.setup += "    state_.stream_ = context_.stream;\n";
    text.last_members = has_device ? "  State state_{device()};\n" : "  State state_;\n";
  }
  return text;
}

}  // namespace ferrule::package
