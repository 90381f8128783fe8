#include "helpers/compiled.hpp"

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

class GuardedMemory {
 public:
  explicit GuardedMemory(int64_t bytes)
      : page_(sysconf(_SC_PAGESIZE)), length_(round_up(bytes, page_) + 2 * page_), bytes_(bytes) {
    start_ = static_cast<std::byte*>(mmap(nullptr, length_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    FERRULE_CHECK(start_ != MAP_FAILED &&
                  mprotect(start_ + page_, length_ - 2 * page_, PROT_READ | PROT_WRITE) == 0);
    std::memset(start_ + page_, 0x7b, length_ - 2 * page_);
  }
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;
  ~GuardedMemory() { munmap(start_, length_); }

  std::byte* data() const { return start_ + length_ - page_ - bytes_; }

 private:
  int64_t page_;
  int64_t length_;
  int64_t bytes_;
  std::byte* start_;
};

std::vector<Tensor> run(const Model& model, const std::vector<Tensor>& inputs, bool aliased) {
  std::list<GuardedMemory> memory;
  std::vector<Input> views;
  std::vector<const void*> input_addresses;
  std::multimap<int64_t, std::byte*> by_length;
  Dims dims;
  for (const Tensor& input : inputs) {
    std::byte* data = memory.emplace_back(input.byte_count()).data();
    std::copy_n(input.data(), input.byte_count(), data);
    views.emplace_back(static_cast<ferrule_type>(input.type()), data, input.dims());
    input_addresses.push_back(data);
    dims = joined(dims, input.dims());
    if (aliased) by_length.emplace(input.byte_count(), data);
  }
  const std::vector<Array> shapes = model.make_outputs(views);
  std::vector<void*> output_addresses;
  for (const Array& shape : shapes) {
    const int64_t bytes = element_count(shape.shape()) * byte_width(static_cast<ElementType>(shape.type()));
    const auto shared = by_length.extract(bytes);
    output_addresses.push_back(shared ? shared.mapped() : memory.emplace_back(bytes).data());
  }
  const ferrule_function_info& function = model.info();
  Dims sizes(function.size_count);
  function.sizes_from_dims(dims.data(), sizes.data());
  const int64_t workspace_bytes = function.workspace_bytes(sizes.data());
  ferrule_context context;
  ferrule_context_init(&context, memory.emplace_back(workspace_bytes).data(), workspace_bytes);
  if (function.call(&context, sizes.data(), input_addresses.data(), output_addresses.data()) != FERRULE_OK)
    throw Error(context.message);
  std::vector<Tensor> outputs;
  for (const Array& shape : shapes) {
    outputs.push_back(Tensor::from_bytes(static_cast<ElementType>(shape.type()), shape.shape(),
                                         output_addresses[outputs.size()]));
  }
  return outputs;
}

}  // namespace

std::vector<std::string> runnable_targets() {
  const std::string best = schedule::find_target("native").name;
  std::vector<std::string> names{best};
  for (int level = schedule::find_target(best).level - 1; level >= 2; --level)
    names.push_back(fmt::format("x86-64-v{}", level));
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

Model compile_function(const ir::Function& function, const schedule::Target& target) {
  std::vector<ir::Function> functions;
  functions.push_back(ir::Rewriter().run(function));
  return driver::load_library(driver::build_library(std::move(functions), {}, target));
}

std::vector<Tensor> run_guarded(const Model& model, const std::vector<Tensor>& inputs) {
  return run(model, inputs, false);
}
std::vector<Tensor> run_aliased(const Model& model, const std::vector<Tensor>& inputs) {
  return run(model, inputs, true);
}

}  // namespace ferrule::testing
