// A call from PyTorch's tensors to new ones. A trip through NumPy would take longer than a small network
// does.
#include <algorithm>
#include <functional>
#include <span>

#include "ferrule/model.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"
#include "tensors.hpp"
#include "torch_threads.hpp"

namespace ferrule::python {
namespace {

std::span<const int64_t> shape_of(const DenseTensor& tensor) {
  return {tensor.description.shape, static_cast<size_t>(tensor.description.ndim)};
}

/// The `main` of a package for the CPU, with no state and no separate weights.
class TensorFunction {
 public:
  explicit TensorFunction(const std::filesystem::path& folder) : model_(Model::load_code(folder)) {}
  TensorFunction(const TensorFunction&) = delete;

  nb::list call(const nb::args& values) {
    const ferrule_function_info& info = model_.info();
    FERRULE_CHECK(values.size() == info.input_count);
    std::vector<DenseTensor> tensors;
    tensors.reserve(values.size());
    for (const nb::handle value : values) tensors.emplace_back(value, info.inputs[tensors.size()]->type);
    std::unique_ptr<Prepared> prepared = take_prepared(tensors);
    std::vector<NewTensor> made(prepared->output_bytes.begin(), prepared->output_bytes.end());
    for (size_t i = 0; i < tensors.size(); ++i) prepared->inputs[i] = tensors[i].description.data;
    for (size_t i = 0; i < made.size(); ++i) prepared->outputs[i] = made[i].data();
    {
      const nb::gil_scoped_release unlocked;
      ferrule_context& context = prepared->call.context();
      context.executor = executor_;
      if (info.call(&context, prepared->sizes.data(), prepared->inputs.data(), prepared->outputs.data()) !=
          FERRULE_OK)
        throw Error(context.message);
    }
    nb::list results;
    for (size_t i = 0; i < made.size(); ++i)
      results.append(std::move(made[i]).finish(info.outputs[i]->type, prepared->call.output_shape(i)));
    idle_.push_back(std::move(prepared));
    return results;
  }

 private:
  /// For one set of input shapes, and one thread at a time.
  struct Prepared {
    Call call;  ///< For its context and workspace; the arrays differ from call to call.
    Extents sizes;
    std::vector<Extents> input_shapes;
    std::vector<size_t> output_bytes;
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
  };

  std::unique_ptr<Prepared> take_prepared(const std::vector<DenseTensor>& tensors) {
    if (!idle_.empty()) {
      std::unique_ptr<Prepared> last = std::move(idle_.back());
      idle_.pop_back();
      if (std::ranges::equal(tensors, last->input_shapes, std::ranges::equal, shape_of)) return last;
    }
    const ferrule_function_info& info = model_.info();
    std::vector<Input> inputs;
    for (const DenseTensor& tensor : tensors) {
      inputs.emplace_back(info.inputs[inputs.size()]->type, tensor.description.data,
                          Extents(shape_of(tensor).begin(), shape_of(tensor).end()));
    }
    const Function::Binding binding = model_.bind(inputs);
    std::vector<Output> outputs;
    for (const Extents& shape : binding.output_shapes)
      outputs.emplace_back(info.outputs[outputs.size()]->type, nullptr, shape);
    const auto bytes_of = [](const Output& output) -> size_t {
      return detail::count_elements(output.shape) * detail::type_info(output.type).bytes;
    };
    return std::make_unique<Prepared>(model_.prepare(inputs, outputs), binding.sizes,
                                      map_each(inputs, std::mem_fn(&Input::shape)),
                                      map_each(outputs, bytes_of), std::vector<const void*>(inputs.size()),
                                      std::vector<void*>(outputs.size()));
  }

  Model model_;
  const ferrule_executor* executor_ = torch_threads();
  std::vector<std::unique_ptr<Prepared>> idle_;  ///< The interpreter's lock guards it.
};

}  // namespace

void bind_tensor_function(nb::module_& module) {
  nb::class_<TensorFunction>(module, "TensorFunction")
      .def(nb::init<const std::filesystem::path&>())
      .def("call", &TensorFunction::call);
}

}  // namespace ferrule::python
