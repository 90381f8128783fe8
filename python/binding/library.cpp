// The members of a loaded package, and the path of a call.
#include "library.hpp"

#include <algorithm>
#include <functional>
#include <mutex>
#include <shared_mutex>

#include "binding.hpp"
#include "interrupts.hpp"
#include "numbers.hpp"
#include "support/error.hpp"
#include "support/names.hpp"
#include "support/utility.hpp"

namespace ferrule::python {
namespace {

/// A fork takes this for itself, so that the child finds each state whole and unlocked. Since sharing has
/// priority, it first closes `fork_gate` to further calls.
std::shared_mutex fork_lock;
std::mutex fork_gate;

/// To be taken without the interpreter's lock.
struct StateLock {
  explicit StateLock(Library& library) : own(library.state_lock) {}

  std::shared_lock<std::shared_mutex> against_forks = [] {
    const std::scoped_lock gate(fork_gate);
    return std::shared_lock(fork_lock);
  }();
  std::scoped_lock<std::mutex> own;
};

void wait_for_states_in_forks() {
  const auto before = [] {
    const nb::gil_scoped_release unlocked;
    fork_gate.lock();
    fork_lock.lock();
  };
  const auto in_parent = [] {
    fork_lock.unlock();
    fork_gate.unlock();
  };
  const auto in_child = [] {
    // Their owner had another thread's number.
    new (&fork_lock) std::shared_mutex;
    new (&fork_gate) std::mutex;
    forget_interruptions();
  };
  nb::module_::import_("os").attr("register_at_fork")(
      nb::arg("before") = nb::cpp_function(before), nb::arg("after_in_parent") = nb::cpp_function(in_parent),
      nb::arg("after_in_child") = nb::cpp_function(in_child));
}

/// An input of a call: a Python number, or else an array.
class Argument {
 public:
  Argument(nb::handle value, ferrule_type type) {
    // A buffer of u16 must not pass for one of bf16.
    if (!write_number(value, type, &number_))
      array_.emplace(type == FERRULE_BF16 ? nb::handle(Py_None) : value, type);
  }
  explicit Argument(Borrowed array) : array_(std::move(array)) {}

  explicit operator bool() const { return !array_ || *array_; }
  const void* data() const { return array_ ? array_->data() : &number_; }
  bool has_shape(const Extents& shape) const { return array_ ? array_->has_shape(shape) : shape.empty(); }
  Input as_input(ferrule_type type) const {
    return array_ ? array_->as_input(type) : Input{type, data(), {}};
  }

 private:
  std::optional<Borrowed> array_;
  uint64_t number_ = 0;
};

/// All that a call needs for one set of input shapes, so that only the first such call checks and allocates.
struct Plan {
  Plan(const Function& function, const std::vector<Input>& arrays)
      : Plan(function, arrays, function.make_outputs(arrays)) {}

  bool suits(const std::vector<Argument>& arrays) const {
    return std::ranges::equal(arrays, input_shapes, std::mem_fn(&Argument::has_shape));
  }

  Call call;  ///< For its context and workspace; the arrays differ from call to call.
  Extents sizes;
  std::vector<Extents> input_shapes;
  std::vector<Extents> output_shapes;  ///< Of the last call.
  std::vector<size_t> output_bytes;
  std::vector<const void*> inputs;
  std::vector<void*> outputs;

 private:
  Plan(const Function& function, const std::vector<Input>& arrays, std::vector<Array> results)
      : call(function.prepare(arrays, {results.begin(), results.end()})),
        sizes(function.info().size_count),
        inputs(arrays.size()),
        outputs(results.size()) {
    Extents dims;
    for (const Input& array : arrays) {
      input_shapes.push_back(array.shape);
      dims.insert(dims.end(), array.shape.begin(), array.shape.end());
    }
    function.info().sizes_from_dims(dims.data(), sizes.data());
    for (const Array& result : results) {
      output_shapes.push_back(result.shape());
      output_bytes.push_back(result.size() * detail::type_info(result.type()).bytes);
    }
  }
};

class Entry {
 public:
  Entry(Library& library, const std::string& name)
      : library_(library), function_(library.model.function(name)) {}
  Entry(const Entry&) = delete;

  nb::list call(const nb::list& values, nb::handle convert) {
    const ferrule_function_info& info = function_.info();
    const std::vector<Argument> arrays = borrow(values, convert);
    std::unique_ptr<Plan> plan = take_plan(arrays);
    std::vector<Block> blocks(plan->output_bytes.begin(), plan->output_bytes.end());
    for (size_t i = 0; i < arrays.size(); ++i) plan->inputs[i] = arrays[i].data();
    for (size_t i = 0; i < blocks.size(); ++i) plan->outputs[i] = blocks[i].data;
    run(plan->call.context(), {plan->sizes.data(), plan->inputs.data(), plan->outputs.data()});
    nb::list results;
    const bool has_found_sizes = plan->call.context().output_sizes_count > 0;
    for (size_t i = 0; i < blocks.size(); ++i) {
      if (has_found_sizes) plan->output_shapes[i] = plan->call.output_shape(i);
      results.append(
          to_numpy(info.outputs[i]->type, plan->output_shapes[i], blocks[i].data, blocks[i].owner));
    }
    idle_plans_.push_back(std::move(plan));
    return results;
  }

  /// Each value is a DeviceArray of this library, or a DLPack capsule of its device. It only queues the work.
  nb::list call_on_device(const nb::list& values) {
    const ferrule_function_info& info = function_.info();
    FERRULE_CHECK(library_.queue && values.size() == info.input_count);
    Queue& queue = *library_.queue;
    std::vector<Foreign> foreign;
    std::vector<Input> arrays;
    for (const nb::handle value : values) {
      const char* name = info.inputs[arrays.size()]->name;
      arrays.push_back(nb::isinstance<DeviceArray>(value)
                           ? nb::cast<const DeviceArray&>(value).as_input()
                           : as_input(foreign.emplace_back(nb::cast<Foreign>(value, false)), name));
    }
    Function::Binding binding = function_.bind(arrays);
    std::vector<DeviceArray> results;
    Extents found;
    for (const Extents& shape : binding.output_shapes) {
      results.emplace_back(library_.queue, info.outputs[results.size()]->type, shape);
      found.resize(found.size() + shape.size());
    }
    const auto inputs = map_each(arrays, [](const Input& array) { return array.data; });
    const auto outputs = map_each(results, std::mem_fn(&DeviceArray::data));
    // Another thread may be queueing too, so each call takes a workspace of its own.
    const Lease workspace(library_.queue, binding.workspace_bytes);
    ferrule_context context = queue.device().context();
    context.workspace = workspace.data();
    context.workspace_bytes = binding.workspace_bytes;
    context.output_sizes = found.data();
    context.output_sizes_count = found.size();
    try {
      run(context, {binding.sizes.data(), inputs.data(), outputs.data()});
    } catch (...) {
      queue.hold(std::move(foreign));  // Some of the work may have been queued.
      throw;
    }
    queue.hold(std::move(foreign));
    queue.limit_held();
    nb::list list;
    auto next = found.begin();
    for (size_t i = 0; i < results.size(); ++i) {
      for (size_t k = 0; k < results[i].shape.size(); ++k) {
        if (info.outputs[i]->dims[k] == FERRULE_EXTENT_FROM_DATA) results[i].shape[k] = *next++;
      }
      list.append(std::move(results[i]));
    }
    return list;
  }

 private:
  struct Arguments {
    const int64_t* sizes;
    const void* const* inputs;
    void* const* outputs;
  };

  std::vector<Argument> borrow(const nb::list& values, nb::handle convert) const {
    FERRULE_CHECK(values.size() == function_.info().input_count);
    std::vector<Argument> arrays;
    arrays.reserve(values.size());
    for (const nb::handle value : values) {
      const ferrule_type type = function_.info().inputs[arrays.size()]->type;
      Argument array(value, type);
      if (!array) array = Argument(Borrowed(convert(arrays.size(), value), type));
      FERRULE_CHECK(array);
      arrays.push_back(std::move(array));
    }
    return arrays;
  }

  /// There are never more plans than threads that have called at once.
  std::unique_ptr<Plan> take_plan(const std::vector<Argument>& arrays) {
    if (!idle_plans_.empty()) {
      std::unique_ptr<Plan> plan = std::move(idle_plans_.back());
      idle_plans_.pop_back();
      if (plan->suits(arrays)) return plan;
    }
    std::vector<Input> inputs;
    for (const Argument& array : arrays)
      inputs.push_back(array.as_input(function_.info().inputs[inputs.size()]->type));
    return std::make_unique<Plan>(function_, inputs);
  }

  void run(ferrule_context& context, const Arguments& arguments) const {
    const Weights weights = library_.model.weights();  // Another thread may replace them during the call.
    context.weights = weights.get();
    context.state = library_.model.state().get();
    ferrule_status status = attempt(context, arguments);
    // A signal's handler that does not raise leaves the call to be made again.
    for (; status == FERRULE_CANCELLED; status = attempt(context, arguments)) {
      const bool has_raised = PyErr_CheckSignals() != 0;
      if (context.state != nullptr)
        PySys_WriteStderr(
            "ferrule: the interrupted call has left the state half-written; reset or restore it\n");
      if (has_raised) throw nb::python_error();
      if (context.state != nullptr) break;
    }
    if (status != FERRULE_OK) throw Error(context.message);
  }

  ferrule_status attempt(ferrule_context& context, const Arguments& arguments) const {
    const Interruption interruption(context.state == nullptr);
    context.cancel = interruption.flag();
    const nb::gil_scoped_release unlocked;
    std::optional<StateLock> lock;
    if (context.state != nullptr) lock.emplace(library_);
    return function_.info().call(&context, arguments.sizes, arguments.inputs, arguments.outputs);
  }

  Library& library_;
  Function function_;
  std::vector<std::unique_ptr<Plan>> idle_plans_;
};

nb::list state_names(const Library& library) {
  nb::list list;
  UniqueNames names;  // Names that are no UTF-8 may become one text.
  const ferrule_state_info* info = library.model.resident_info().state;
  for (int i = 0; info != nullptr && i < info->array_count; ++i)
    list.append(to_text(names.claim(to_text(info->arrays[i]->name).c_str())));
  return list;
}

template <class Action>
void with_state(Library& library, const Action& action) {
  State state = library.model.state();
  if (!state) fail("this model has no state; compile it with `state=`");
  const nb::gil_scoped_release unlocked;
  const StateLock lock(library);
  action(state);
}

/// The array itself, or from a GPU a copy.
nb::object read_state(Library& library, size_t index) {
  const State state = library.model.state();
  const ferrule_array_info& info = state.info(index);
  const Extents shape(info.dims, info.dims + info.rank);
  if (!library.queue) return to_numpy(info.type, shape, state.array(index).data, keep_alive(state));
  const Block block(bytes_of(info.type, shape));
  with_state(library, [&](State& own) { own.read(index, block.data); });
  return to_numpy(info.type, shape, block.data, block.owner);
}

void write_state(Library& library, size_t index, nb::handle value) {
  const ferrule_array_info& info = library.model.state().info(index);
  const Borrowed array(value, info.type);
  FERRULE_CHECK(array && array.has_shape(Extents(info.dims, info.dims + info.rank)));
  with_state(library, [&](State& state) { state.write(index, array.data()); });
}

/// Returns the device's index.
int open_device(const Library& library, int index) {
  const Device device = library.model.device();
  const nb::gil_scoped_release unlocked;
  return device.open(index)->index;
}

DeviceArray upload(const Library& library, nb::handle value, const std::string& type_name) {
  ferrule_type type = FERRULE_BOOL;
  while (detail::type_info(type).name != type_name) ++type;
  const Borrowed host(value, type);
  FERRULE_CHECK(library.queue && host);
  DeviceArray array(library.queue, type, host.as_input(type).shape);
  const int64_t bytes = bytes_of(type, array.shape);
  if (bytes > 0)
    library.queue->waiting([&](const Device& device) { device.upload(array.data(), host.data(), bytes); });
  return array;
}

void set_weights(Library& library, const nb::list& values) {
  const ferrule_weights_info* info = library.model.resident_info().weights;
  FERRULE_CHECK(info != nullptr && values.size() == info->array_count);
  std::vector<Borrowed> arrays;
  std::vector<Input> inputs;
  for (const nb::handle value : values) {
    const ferrule_type type = info->arrays[arrays.size()]->type;
    FERRULE_CHECK(arrays.emplace_back(value, type));
    inputs.push_back(arrays.back().as_input(type));
  }
  Weights weights = library.model.make_weights(inputs);
  const std::scoped_lock lock(library.weights_lock);
  library.model.set_weights(std::move(weights));
}

}  // namespace

void bind_library(nb::module_& module) {
  using Path = const std::filesystem::path&;
  wait_for_states_in_forks();
  nb::class_<Library>(module, "Library")
      .def(nb::init<Path, bool>())
      .def("open_device", open_device)
      .def("upload", upload)
      .def("owns",
           [](const Library& library, const DeviceArray& array) { return array.queue() == library.queue; })
      .def("make_state", [](Library& library) { library.model.set_state(library.model.make_state()); })
      .def("set_weights", set_weights)
      .def("state_names", state_names)
      .def("read_state", read_state)
      .def("write_state", write_state)
      .def("reset_state", [](Library& library) { with_state(library, [](State& state) { state.reset(); }); })
      .def("save_state",
           [](Library& library, Path file) { with_state(library, [&](State& state) { state.save(file); }); })
      .def("restore_state", [](Library& library, Path file) {
        with_state(library, [&](State& state) { state.restore(file); });
      });
  nb::class_<Entry>(module, "Entry")
      .def(nb::init<Library&, const std::string&>(), nb::keep_alive<1, 2>())
      .def("call", &Entry::call)
      .def("call_on_device", &Entry::call_on_device);
}

}  // namespace ferrule::python
