// Loads any package at run time, and calls it with checked types and shapes. Header-only; C++17.
//
//   auto model = ferrule::Model::load("qlknn/");
//   std::vector<ferrule::Array> results = model({{x.data(), {25, 10}}});
//
// Failures throw ferrule::Error. A package is native code: load only those that you trust.
#ifndef FERRULE_MODEL_HPP
#define FERRULE_MODEL_HPP

#include <dlfcn.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ferrule/abi.h"
#include "ferrule/array.hpp"
#include "ferrule/error.hpp"
#include "ferrule/resident.hpp"

namespace ferrule {

/// A function bound to its arrays, with a workspace of its own. One thread uses it at a time.
class Call : public Residents {
 public:
  /// Reads the inputs' present values and writes the outputs. It allocates nothing. With device arrays, it
  /// only queues that work.
  void operator()() {
    context_.weights = weights().get();
    context_.state = state().get();
    status_ = function_->call(&context_, sizes_.data(), inputs_.data(), outputs_.data());
    if (status_ != FERRULE_OK) throw Error(context_.message);
  }

  /// That of the last call.
  ferrule_status status() const { return status_; }

  /// The shape that an output had after the last call. Where an extent depends on data it may be smaller
  /// than the buffer's; the elements then lie dense at the buffer's start.
  Extents output_shape(std::size_t output) const {
    Extents shape;
    auto found = output_sizes_.begin();
    for (std::size_t i = 0; i <= output; ++i) {
      shape = output_shapes_.at(i);
      for (std::size_t k = 0; k < shape.size(); ++k) {
        if (function_->outputs[i]->dims[k] == FERRULE_EXTENT_FROM_DATA) shape[k] = *found++;
      }
    }
    return shape;
  }

  /// For giving it an executor or a flag to cancel by. The workspace, the weights and the state are set for
  /// it.
  ferrule_context& context() { return context_; }

 private:
  friend class Function;
  Call() = default;

  std::shared_ptr<const ferrule_function_info> function_;
  std::vector<std::int64_t> sizes_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  std::vector<Extents> output_shapes_;
  std::vector<std::int64_t> output_sizes_;
  std::shared_ptr<void> workspace_;
  ferrule_context context_{};
  ferrule_status status_ = FERRULE_OK;
};

/// One function of a loaded package, which it keeps loaded. Any number of threads may use it at once,
/// unless they would share a state.
class Function : public Residents {
 public:
  const ferrule_function_info& info() const { return *function_; }

  /// Calls the function, and allocates its outputs and workspace.
  std::vector<Array> operator()(const std::vector<Input>& inputs) const {
    std::vector<Array> outputs = make_outputs(inputs);
    Call call = prepare(inputs, {outputs.begin(), outputs.end()});
    call();
    for (std::size_t i = 0; !call.output_sizes_.empty() && i < outputs.size(); ++i)
      outputs[i].shrink(call.output_shape(i));
    return outputs;
  }

  /// Zeros in the types and shapes that the outputs have for these inputs, or at most can have.
  std::vector<Array> make_outputs(const std::vector<Input>& inputs) const {
    const Binding binding = bind(inputs);
    std::vector<Array> outputs;
    for (const Extents& shape : binding.output_shapes) {
      outputs.emplace_back(info().outputs[outputs.size()]->type, shape);
    }
    return outputs;
  }

  /// What calling it with these inputs would allocate, for outputs and workspace; at most INT64_MAX.
  std::int64_t bytes_needed(const std::vector<Input>& inputs) const {
    const Binding binding = bind(inputs);
    std::int64_t total = binding.workspace_bytes;
    for (std::size_t i = 0; i < binding.output_shapes.size(); ++i) {
      const auto bytes = static_cast<std::int64_t>(detail::count_elements(binding.output_shapes[i]) *
                                                   detail::type_info(info().outputs[i]->type).bytes);
      total = bytes > INT64_MAX - total ? INT64_MAX : total + bytes;
    }
    return total;
  }

  /// Checks and allocates once, for any number of calls. The arrays' memory must outlive the result.
  Call prepare(const std::vector<Input>& inputs, const std::vector<Output>& outputs) const {
    Call call =
        bind_call(inputs, outputs, Device::context_for(device() ? device().open() : nullptr, nullptr, true));
    const auto workspace = std::make_shared<Array>(
        FERRULE_U8, Extents{static_cast<std::int64_t>(call.context_.workspace_bytes)});
    call.workspace_ = workspace;
    call.context_.workspace = workspace->data();
    return call;
  }

  /// The same for a package that runs on a GPU, with device arrays and a stream; see ferrule/device.h.
  Call prepare_on_device(const std::vector<Input>& inputs, const std::vector<Output>& outputs,
                         void* stream = nullptr) const {
    Call call = bind_call(inputs, outputs,
                          Device::context_for(device().open(FERRULE_CURRENT_DEVICE, stream), stream));
    call.workspace_ = device().allocate(static_cast<std::int64_t>(call.context_.workspace_bytes));
    call.context_.workspace = call.workspace_.get();
    return call;
  }

  struct Binding {
    std::vector<std::int64_t> sizes;
    std::int64_t workspace_bytes;
    std::vector<Extents> output_shapes;
  };

  /// Checks the inputs' types and shapes, and gives what follows from them, for a call through `info()`.
  Binding bind(const std::vector<Input>& inputs) const {
    const ferrule_function_info& function = info();
    check_count("input", function.input_count, inputs.size());
    Extents dims;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      check_array("input", *function.inputs[i], nullptr, inputs[i]);
      dims.insert(dims.end(), inputs[i].shape.begin(), inputs[i].shape.end());
    }
    Binding binding{Extents(static_cast<std::size_t>(function.size_count)), 0, {}};
    function.sizes_from_dims(dims.data(), binding.sizes.data());
    binding.workspace_bytes = function.workspace_bytes(binding.sizes.data());
    if (binding.workspace_bytes < 0) {
      std::string text = "the inputs' shapes give sizes that are out of range:";
      for (std::size_t k = 0; k < binding.sizes.size(); ++k) {
        text.append(" ").append(function.size_names[k]).append("=").append(std::to_string(binding.sizes[k]));
      }
      throw Error(text);
    }
    for (int i = 0; i < function.output_count; ++i) {
      dims.insert(dims.end(), static_cast<std::size_t>(function.outputs[i]->rank), 0);
    }
    function.dims_from_sizes(binding.sizes.data(), dims.data());
    auto next = dims.begin();
    const auto take_shape = [&](const ferrule_array_info* array) {
      next += array->rank;
      return Extents(next - array->rank, next);
    };
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Extents shape = take_shape(function.inputs[i]);
      check_array("input", *function.inputs[i], &shape, inputs[i]);
    }
    for (int i = 0; i < function.output_count; ++i)
      binding.output_shapes.push_back(take_shape(function.outputs[i]));
    return binding;
  }

 private:
  friend class Model;
  explicit Function(std::shared_ptr<const ferrule_function_info> function) : function_(std::move(function)) {}

  /// All but the workspace itself.
  Call bind_call(const std::vector<Input>& inputs, const std::vector<Output>& outputs,
                 const ferrule_context& context) const {
    Binding binding = bind(inputs);
    check_count("output", info().output_count, outputs.size());
    Call call;
    static_cast<Residents&>(call) = *this;
    for (const Input& input : inputs) call.inputs_.push_back(input.data);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      check_array("output", *info().outputs[i], &binding.output_shapes[i], outputs[i]);
      call.outputs_.push_back(outputs[i].data);
      for (int k = 0; k < info().outputs[i]->rank; ++k) {
        if (info().outputs[i]->dims[k] == FERRULE_EXTENT_FROM_DATA) call.output_sizes_.push_back(0);
      }
    }
    call.function_ = function_;
    call.sizes_ = std::move(binding.sizes);
    call.context_ = context;
    call.context_.workspace_bytes = static_cast<std::size_t>(binding.workspace_bytes);
    call.output_shapes_ = std::move(binding.output_shapes);
    call.context_.output_sizes = call.output_sizes_.data();
    call.context_.output_sizes_count = call.output_sizes_.size();
    return call;
  }

  void check_count(const char* role, std::int32_t declared, std::size_t given) const {
    if (given == static_cast<std::size_t>(declared)) return;
    throw Error(std::string("'") + info().name + "' has " + std::to_string(declared) + " " + role +
                "(s), but " + std::to_string(given) + " were given");
  }

  /// With no `shape`, it checks what does not depend on the sizes.
  template <class Void>
  static void check_array(const char* role, const ferrule_array_info& declared, const Extents* shape,
                          const View<Void>& given) {
    bool fits = given.type == declared.type && given.shape.size() == static_cast<std::size_t>(declared.rank);
    for (std::size_t k = 0; fits && k < given.shape.size(); ++k) {
      fits = declared.dims[k] < 0 || declared.dims[k] == given.shape[k];
    }
    if (fits && (shape == nullptr || *shape == given.shape)) return;
    std::string text;
    for (int k = 0; k < declared.rank; ++k) text.append(k > 0 ? "," : "").append(declared.dim_text[k]);
    text = detail::type_info(declared.type).name + ("[" + text + "]");
    if (fits) text += ", here " + detail::describe(declared.type, *shape);
    throw Error(role + (" '" + std::string(declared.name)) + "' must be " + text + ", but is " +
                detail::describe(given.type, given.shape));
  }

  std::shared_ptr<const ferrule_function_info> function_;
};

/// A loaded package. As a Function, it is the package's `main`.
class Model : public Function {
 public:
  /// `path` is a package's folder, or its shared library. Separate weights come from the params.safetensors
  /// beside that, or from `weights`.
  static Model load(const std::filesystem::path& path, const std::filesystem::path& weights = {}) {
    Model model = load_code(path);
    const std::filesystem::path folder = std::filesystem::is_directory(path) ? path : path.parent_path();
    if (model.resident_info().weights != nullptr || !weights.empty())
      model.set_weights(model.load_weights(weights.empty() ? folder / "params.safetensors" : weights));
    if (model.resident_info().state != nullptr) model.set_state(model.make_state());
    return model;
  }

  /// The same with no weights and no state, which are yours to set. It opens no GPU, so you may choose one.
  static Model load_code(const std::filesystem::path& path) {
    try {
      return Model(open(std::filesystem::is_directory(path) ? library_in(path) : path));
    } catch (const std::runtime_error& error) {
      throw Error(path.string() + ": " + error.what());
    }
  }

  const ferrule_library_info& library_info() const { return *library_; }
  const ferrule_resident_info& resident_info() const { return resident_; }

  Function function(std::string_view name) const {
    Function found = find(library_, name);
    static_cast<Residents&>(found) = *this;
    return found;
  }

  /// From a safetensors file. To use them, give them to `set_weights`.
  Weights load_weights(const std::filesystem::path& file) const {
    const auto info = weights_info();
    const ferrule_weights* made = nullptr;
    device().checked(nullptr, info->load, file.c_str(), &made);
    return {info, made};
  }

  /// From a copy of each array, in the order of `resident_info().weights`.
  Weights make_weights(const std::vector<Input>& arrays) const {
    const auto info = weights_info();
    check_count("weight", info->array_count, arrays.size());
    std::vector<const void*> starts;
    for (const Input& array : arrays) {
      check_array("weight", *info->arrays[starts.size()], nullptr, array);
      starts.push_back(array.data);
    }
    const ferrule_weights* made = nullptr;
    device().checked(nullptr, info->create, starts.data(), &made);
    return {info, made};
  }

  /// A further state, with the initial values.
  State make_state() const {
    if (resident_.state == nullptr) throw Error("this model keeps no state; compile it with --state");
    ferrule_state* made = nullptr;
    device().checked(nullptr, resident_.state->create, &made);
    return {{library_, resident_.state}, made, device()};
  }

 private:
  using Library = std::shared_ptr<const ferrule_library_info>;
  struct Opened {
    Library library;
    ferrule_resident_info resident;
    const ferrule_device_info* device;
  };

  explicit Model(const Opened& opened)
      : Function(find(opened.library, "main")), library_(opened.library), resident_(opened.resident) {
    if (opened.device != nullptr) device_ = Device({library_, opened.device});
  }

  std::shared_ptr<const ferrule_weights_info> weights_info() const {
    if (resident_.weights == nullptr)
      throw Error("this model has its weights embedded; compile it with --weights separate");
    return {library_, resident_.weights};
  }

  static Function find(const Library& library, std::string_view name) {
    std::string names;
    for (int i = 0; i < library->function_count; ++i) {
      const ferrule_function_info* function = library->functions[i];
      if (function->name == name)
        return Function(std::shared_ptr<const ferrule_function_info>(library, function));
      names.append(i > 0 ? ", " : "").append(function->name);
    }
    throw Error("there is no function '" + std::string(name) + "'; there is: " + names);
  }

  static std::filesystem::path library_in(const std::filesystem::path& folder) {
    std::vector<std::filesystem::path> found;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      std::filesystem::path library = folder / ("lib" + entry.path().stem().string() + ".so");
      if (entry.path().extension() == ".h" && std::filesystem::exists(library))
        found.push_back(std::move(library));
    }
    if (found.size() == 1) return found[0];
    if (found.empty() && std::filesystem::exists(folder / "CMakeLists.txt") &&
        std::filesystem::exists(folder / "manifest.json"))
      throw Error("this package is C source; build it with CMake, and load the shared library");
    throw Error(found.empty() ? "this folder holds no package; make one with `ferrule compile`"
                              : "this folder holds several packages; give the path of one libNAME.so");
  }

  /// dlopen answers a name that it has seen with the library it loaded then, even if the file has since been
  /// replaced. Spelling the file's inode into its path, as "/" and "/.", gives each file a name of its own.
  static std::string name_for_dlopen(const std::filesystem::path& file) {
    struct stat status{};
    if (::stat(file.c_str(), &status) != 0) throw Error("there is no such package; check the path");
    std::string name = std::filesystem::absolute(file).parent_path().string();
    for (auto bits = status.st_ino; bits != 0; bits /= 2) name += bits % 2 != 0 ? "/." : "/";
    return name + "/" + file.filename().string();
  }

  /// dlopen maps an ELF file's segments even where the file ends before them, and reading there is SIGBUS.
  /// Any other damage is left for dlopen to report.
  static void check_segments(const std::filesystem::path& file) {
    std::ifstream stream(file, std::ios::binary);
    const auto field = [&](std::uint64_t offset, int bytes) {
      std::uint64_t value = 0;
      stream.seekg(static_cast<std::streamoff>(offset));
      for (int i = 0; i < bytes; ++i) value |= static_cast<std::uint64_t>(stream.get() & 0xff) << 8 * i;
      return value;
    };
    constexpr std::uint64_t kLittleEndianElf64 = 0x0102464c457f;
    if (field(0, 6) != kLittleEndianElf64) return;
    const std::uint64_t length = std::filesystem::file_size(file);
    const std::uint64_t table = field(32, 8);
    const std::uint64_t stride = field(54, 2);
    const std::uint64_t count = field(56, 2);
    bool is_whole = true;
    for (std::uint64_t i = 0; stream && is_whole && i < count; ++i) {
      const std::uint64_t start = field(table + i * stride + 8, 8);
      const std::uint64_t bytes = field(table + i * stride + 32, 8);
      is_whole = bytes == 0 || (start <= length && bytes <= length - start);
    }
    if (stream && is_whole) return;
    throw Error(file.filename().string() + " is truncated, or damaged: it ends after " +
                std::to_string(length) + " bytes; copy the package again, or compile the model again");
  }

  static Opened open(const std::filesystem::path& file) {
    const std::string name = name_for_dlopen(file);
    check_segments(file);
    void* handle = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) {
      std::string cause = ::dlerror();
      if (cause.rfind(name + ": ", 0) == 0) cause.erase(0, name.size() + 2);
      throw Error("cannot load the library (" + cause +
                  "); it may be damaged, on a disk mounted noexec, or compiled with a --target of another "
                  "architecture");
    }
    const std::shared_ptr<void> owner(handle, ::dlclose);
    const auto describe =
        reinterpret_cast<const ferrule_library_info* (*)()>(::dlsym(handle, "ferrule_library"));
    if (describe == nullptr) throw Error("this library was not made by Ferrule");
    const ferrule_library_info* library = describe();
    if (library->abi_version != FERRULE_ABI_VERSION) {
      throw Error("the library has ABI version " + std::to_string(library->abi_version) +
                  ", and this program " + std::to_string(FERRULE_ABI_VERSION) +
                  "; build both with one release of Ferrule");
    }
    const auto residents =
        reinterpret_cast<const ferrule_resident_info* (*)()>(::dlsym(handle, "ferrule_resident"));
    const auto device =
        reinterpret_cast<const ferrule_device_info* (*)()>(::dlsym(handle, "ferrule_device_functions"));
    return {{owner, library},
            residents != nullptr ? *residents()
                                 : ferrule_resident_info{sizeof(ferrule_resident_info), nullptr, nullptr},
            device != nullptr ? device() : nullptr};
  }

  Library library_;
  ferrule_resident_info resident_;
};

}  // namespace ferrule

#endif  // FERRULE_MODEL_HPP
