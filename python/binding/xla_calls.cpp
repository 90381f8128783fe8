// Lets XLA's programs call compiled functions. Its threads never take the interpreter's lock.
#include <algorithm>
#include <deque>
#include <random>
#include <span>

#include "binding.hpp"
#include "library.hpp"
#include "support/error.hpp"
#include "xla_ffi.hpp"

namespace ferrule::python {
namespace {

std::vector<Input> inputs_of(const Function& function, const std::vector<Extents>& shapes) {
  FERRULE_CHECK(shapes.size() == function.info().input_count);
  std::vector<Input> inputs;
  for (const Extents& shape : shapes)
    inputs.emplace_back(function.info().inputs[inputs.size()]->type, nullptr, shape);
  return inputs;
}

/// A function, for inputs of certain shapes.
class Callee {
 public:
  /// An input whose offset is not negative lies there in the last operand. Each other is the next operand.
  Callee(Library& library, const std::string& name, const std::vector<Extents>& shapes, Extents offsets)
      : library_(library),
        function_(library.model.function(name)),
        binding_(function_.bind(inputs_of(function_, shapes))),
        offsets_(std::move(offsets)) {
    function_.set_weights({});  // Each call takes the latest.
  }

  void call(const xla::CallFrame& frame) {
    const ferrule_function_info& info = function_.info();
    std::unique_ptr<Room> room = take_room();
    xla::Buffer* const* operand = frame.operands.items;
    for (size_t i = 0; i < offsets_.size(); ++i) {
      room->inputs[i] =
          offsets_[i] < 0
              ? (*operand++)->data
              : static_cast<char*>(frame.operands.items[frame.operands.count - 1]->data) + offsets_[i];
    }
    for (int i = 0; i < info.output_count; ++i) room->outputs[i] = frame.results.items[i]->data;
    const Weights weights = [&] {
      const std::scoped_lock lock(library_.weights_lock);
      return library_.model.weights();
    }();
    ferrule_context context;
    ferrule_context_init(&context, room->workspace.data(), binding_.workspace_bytes);
    context.weights = weights.get();
    const ferrule_status status =
        info.call(&context, binding_.sizes.data(), room->inputs.data(), room->outputs.data());
    const std::scoped_lock lock(lock_);
    idle_rooms_.push_back(std::move(room));
    if (status != FERRULE_OK) throw Error(context.message);
  }

 private:
  /// What one call at a time works in.
  struct Room {
    Array workspace;
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
  };

  std::unique_ptr<Room> take_room() {
    const std::scoped_lock lock(lock_);
    if (idle_rooms_.empty()) {
      return std::make_unique<Room>(Array(FERRULE_U8, Extents{binding_.workspace_bytes}),
                                    std::vector<const void*>(offsets_.size()),
                                    std::vector<void*>(binding_.output_shapes.size()));
    }
    std::unique_ptr<Room> room = std::move(idle_rooms_.back());
    idle_rooms_.pop_back();
    return room;
  }

  Library& library_;
  Function function_;
  Function::Binding binding_;
  Extents offsets_;
  std::mutex lock_;
  std::vector<std::unique_ptr<Room>> idle_rooms_;
};

/// XLA may run a program after JAX has dropped it, even as the process ends, so no callee is ever freed.
struct Callees {
  static Callees& all() {
    static auto* const kAll = new Callees;
    return *kAll;
  }

  Callee& numbered(uint64_t number) {
    const std::scoped_lock guard(lock);
    if (number - first >= items.size())
      fail("this program calls code that another process compiled; compile it again in this one");
    return items[number - first];
  }

  /// Random, so that a program that was stored by another process finds none.
  uint64_t first = uint64_t{std::random_device{}()} << 31;
  std::mutex lock;
  std::deque<Callee> items;
};

xla::Failure* handle(xla::CallFrame* frame) {
  if (xla::Extension* question = frame->header.extensions;
      question && question->type == xla::kMetadataExtension) {
    xla::Metadata& answer = *reinterpret_cast<xla::MetadataExtension*>(question)->metadata;
    answer.version = {{sizeof(xla::Version), nullptr}, xla::kMajorVersion, xla::kMinorVersion};
    answer.traits = 0;
    return nullptr;
  }
  try {
    FERRULE_CHECK(frame->attributes.count == 1 && frame->attributes.kinds[0] == xla::kScalarAttribute);
    const auto& number = *static_cast<const xla::Scalar*>(frame->attributes.items[0]);
    FERRULE_CHECK(number.element_type == xla::kU64);
    Callees::all().numbered(*static_cast<const uint64_t*>(number.value)).call(*frame);
    return nullptr;
  } catch (const std::exception& error) {
    const std::string message = fmt::format("ferrule: {}", error.what());
    xla::FailureArguments failure{{sizeof failure, nullptr}, message.c_str(), xla::kInvalidArgument};
    return frame->api->make_failure(&failure);
  }
}

uint64_t add_callee(nb::handle library, const std::string& name, const std::vector<Extents>& shapes,
                    Extents offsets) {
  FERRULE_CHECK(offsets.size() == shapes.size());
  Callees& all = Callees::all();
  const std::scoped_lock guard(all.lock);
  all.items.emplace_back(nb::cast<Library&>(library), name, shapes, std::move(offsets));
  library.inc_ref();
  return all.first + all.items.size() - 1;
}

std::vector<Extents> output_shapes(const Library& library, const std::string& name,
                                   const std::vector<Extents>& shapes) {
  const Function function = library.model.function(name);
  for (const ferrule_array_info* output : std::span(function.info().outputs, function.info().output_count)) {
    if (std::ranges::count(std::span(output->dims, output->rank), FERRULE_EXTENT_FROM_DATA) > 0)
      fail("the size of '{}' depends on data, which JAX cannot trace; call the model outside of it",
           output->name);
  }
  return function.bind(inputs_of(function, shapes)).output_shapes;
}

}  // namespace

void bind_xla_calls(nb::module_& module) {
  module.attr("xla_handler") = nb::capsule(reinterpret_cast<void*>(&handle));
  module.def("add_callee", add_callee);
  module.def("output_shapes", output_shapes);
}

}  // namespace ferrule::python
