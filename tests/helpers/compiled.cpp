#include "helpers/compiled.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <list>
#include <numeric>

#include "driver/compile.hpp"
#include "ir/rewriter.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::testing {
namespace {

enum class Side : uint8_t { Start, End };

/// Memory that touches unreadable pages on one side, and has a margin that must stay as it is on the other.
class GuardedMemory {
 public:
  GuardedMemory(int64_t bytes, Side side)
      : length_(round_up(bytes, sysconf(_SC_PAGESIZE))),
        bytes_(bytes),
        offset_(side == Side::End ? length_ - bytes : 0),
        garbage_(side == Side::End ? std::byte{0x7b} : std::byte{0xff}) {
    void* all = mmap(nullptr, length_ + 2 * kGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    FERRULE_CHECK(all != MAP_FAILED);
    start_ = static_cast<std::byte*>(all) + kGuardBytes;
    FERRULE_CHECK(mprotect(start_, length_, PROT_READ | PROT_WRITE) == 0);
    std::fill_n(start_, length_, garbage_);
  }
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;
  ~GuardedMemory() { munmap(start_ - kGuardBytes, length_ + 2 * kGuardBytes); }

  std::byte* data() const { return start_ + offset_; }
  void forbid_writes() const { FERRULE_CHECK(mprotect(start_, length_, PROT_READ) == 0); }
  bool has_its_margin() const {
    const std::vector<std::byte> margin(length_ - bytes_, garbage_);
    return std::equal(margin.begin(), margin.end(), offset_ > 0 ? start_ : start_ + bytes_);
  }

 private:
  /// Many pages, since a stray index is multiplied by a stride.
  static constexpr int64_t kGuardBytes = 16 << 20;

  int64_t length_;
  int64_t bytes_;
  int64_t offset_;
  std::byte garbage_;
  std::byte* start_;
};

std::vector<Tensor> run_at(Side side, const Function& model, const std::vector<Tensor>& inputs,
                           bool aliased) {
  std::list<GuardedMemory> memory;
  std::vector<Input> views;
  std::vector<const void*> input_addresses;
  std::multimap<int64_t, std::byte*> by_length;
  Dims dims;
  for (const Tensor& input : inputs) {
    std::byte* data = memory.emplace_back(input.byte_count(), side).data();
    std::copy_n(input.data(), input.byte_count(), data);
    views.emplace_back(static_cast<ferrule_type>(input.type()), data, input.dims());
    input_addresses.push_back(data);
    dims = joined(dims, input.dims());
    aliased ? void(by_length.emplace(input.byte_count(), data)) : memory.back().forbid_writes();
  }
  const std::vector<Array> shapes = model.make_outputs(views);
  std::vector<void*> output_addresses;
  for (const Array& shape : shapes) {
    const int64_t bytes = element_count(shape.shape()) * byte_width(static_cast<ElementType>(shape.type()));
    const auto shared = by_length.extract(bytes);
    output_addresses.push_back(shared ? shared.mapped() : memory.emplace_back(bytes, side).data());
  }
  const ferrule_function_info& function = model.info();
  Dims sizes(function.size_count);
  function.sizes_from_dims(dims.data(), sizes.data());
  const int64_t workspace_bytes = function.workspace_bytes(sizes.data());
  ferrule_context context;
  // A workspace is 63 bytes longer than a multiple of 64. At a page's end it so has the worst alignment, and
  // no slack behind it; at a page's start it has none before it.
  ferrule_context_init(&context, memory.emplace_back(workspace_bytes, side).data(), workspace_bytes);
  context.weights = model.weights().get();
  context.state = model.state().get();
  for (int i = 0; i < function.output_count; ++i) {
    const ferrule_array_info& output = *function.outputs[i];
    context.output_sizes_count +=
        std::count(output.dims, output.dims + output.rank, FERRULE_EXTENT_FROM_DATA);
  }
  context.output_sizes = reinterpret_cast<int64_t*>(
      memory.emplace_back(context.output_sizes_count * sizeof(int64_t), side).data());
  const ferrule_status status =
      function.call(&context, sizes.data(), input_addresses.data(), output_addresses.data());
  FERRULE_CHECK(std::ranges::all_of(memory, &GuardedMemory::has_its_margin));
  if (status != FERRULE_OK) throw Error(context.message);
  std::vector<Tensor> outputs;
  for (const Array& shape : shapes) {
    outputs.push_back(Tensor::from_bytes(static_cast<ElementType>(shape.type()), shape.shape(),
                                         output_addresses[outputs.size()]));
  }
  return outputs;
}

std::vector<Tensor> run_on_device(const Function& model, const std::vector<Tensor>& inputs, bool aliased) {
  const Device& device = model.device();
  std::vector<std::shared_ptr<void>> memory;
  // Oclgrind loses track of what is initialised in a buffer that takes a released one's number, or into part
  // of which an input is copied, as to its spare.
  const bool tracks_values = std::getenv("OCLGRIND_UNINITIALIZED") != nullptr;
  static auto& unreleased = *new std::vector<std::pair<Call, decltype(memory)>>;
  std::multimap<int64_t, void*> by_length;
  const std::vector<Input> views = map_each(inputs, [&](const Tensor& input) {
    void* array = memory.emplace_back(device.allocate(input.byte_count())).get();
    device.upload(array, input.data(), input.byte_count());
    if (aliased && !tracks_values) by_length.emplace(input.byte_count(), array);
    return Input(static_cast<ferrule_type>(input.type()), array, input.dims());
  });
  std::vector<Tensor> results;
  const std::vector<Output> outputs = map_each(model.make_outputs(views), [&](const Array& shape) {
    const int64_t bytes =
        results.emplace_back(static_cast<ElementType>(shape.type()), shape.shape()).byte_count();
    const auto shared = by_length.extract(bytes);
    return Output(shape.type(), shared ? shared.mapped() : memory.emplace_back(device.allocate(bytes)).get(),
                  shape.shape());
  });
  Call call = model.prepare_on_device(views, outputs);
  call();
  if (tracks_values) unreleased.emplace_back(call, memory);
  for (size_t i = 0; i < results.size(); ++i)
    device.download(results[i].mutable_data(), outputs[i].data, results[i].byte_count());
  return results;
}

std::vector<Tensor> run(const Function& model, const std::vector<Tensor>& inputs, bool aliased) {
  if (model.device()) return run_on_device(model, inputs, aliased);
  std::vector<Tensor> outputs = run_at(Side::End, model, inputs, aliased);
  const std::vector<Tensor> again = run_at(Side::Start, model, inputs, aliased);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] != again[i])
      FERRULE_BUG("the output '{}' depends on its memory's place or garbage", model.info().outputs[i]->name);
  }
  return outputs;
}

/// A library finds the stand-in by its name, in place of any real driver. A real GPU's context is kept, as
/// making one takes longer than most tests do.
void load_cuda() {
  const bool is_real = std::getenv("FERRULE_REAL_GPU") != nullptr;
  void* driver = ::dlopen(is_real ? "libcuda.so.1" : FERRULE_CUDA_STAND_IN, RTLD_NOW);
  FERRULE_CHECK(driver != nullptr);
  if (!is_real) return;
  void* context = nullptr;
  FERRULE_CHECK(reinterpret_cast<int (*)(unsigned)>(::dlsym(driver, "cuInit"))(0) == 0);
  FERRULE_CHECK(
      reinterpret_cast<int (*)(void**, int)>(::dlsym(driver, "cuDevicePrimaryCtxRetain"))(&context, 0) == 0);
}

}  // namespace

std::vector<std::string> runnable_targets() {
  if (const char* device = std::getenv("FERRULE_TEST_DEVICE")) return {device};
  const target::Target best = target::find_target("native");
  std::vector<std::string> names{best.name};
  if (best.has_extension) names.push_back(fmt::format("{}+{}", best.name, best.extension_name()));
  for (int level = best.level - 1; level >= 2; --level) names.push_back(fmt::format("x86-64-v{}", level));
  return names;
}

std::vector<uint32_t> test_seeds(uint32_t count) {
  const auto setting = [](const char* name, uint32_t otherwise) -> uint32_t {
    const char* text = std::getenv(name);
    return text != nullptr ? std::stoul(text) : otherwise;
  };
  std::vector<uint32_t> seeds(setting("FERRULE_SEEDS", count));
  std::iota(seeds.begin(), seeds.end(), setting("FERRULE_FIRST_SEED", 0));
  return seeds;
}

target::Target target_named(const std::string& name) {
  if (name == "cuda") load_cuda();
  return name == "cuda" || name == "opencl" ? target::find_gpu(name) : target::find_target(name);
}

Model compile_function(const ir::Function& function, const target::Target& target, CompileOptions options) {
  if (target.gpu) {
    options.device = target.name;
    options.threads = 1;
  }
  std::vector<ir::Function> functions;
  functions.push_back(ir::Rewriter().run(function));
  return driver::load_library(driver::build_library(std::move(functions), options,
                                                    target.gpu ? target::find_target("native") : target));
}

std::vector<Tensor> run_guarded(const Function& model, const std::vector<Tensor>& inputs) {
  return run(model, inputs, false);
}
std::vector<Tensor> run_aliased(const Function& model, const std::vector<Tensor>& inputs) {
  return run(model, inputs, true);
}

}  // namespace ferrule::testing
