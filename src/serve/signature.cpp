#include "serve/signature.hpp"

#include "serve/http.hpp"
#include "serve/json.hpp"
#include "support/names.hpp"
#include "support/utility.hpp"

namespace ferrule::serve {
namespace {

bool is_complex(ferrule_type type) { return ferrule::is_complex(static_cast<ElementType>(type)); }

Dims dims_on_the_wire(ferrule_type type, Dims dims) {
  if (is_complex(type)) dims.push_back(2);
  return dims;
}

std::vector<Port> ports_of(const ferrule_array_info* const* arrays, int count,
                           std::string_view hidden_prefix) {
  std::vector<Port> ports;
  UniqueNames names;
  for (const ferrule_array_info* array : std::span(arrays, count)) {
    std::string_view own = array->name;
    if (own.starts_with(hidden_prefix)) own.remove_prefix(hidden_prefix.size());
    const std::string name = names.claim(std::string(JsonDocument(json_string(own)).root().text()));
    const Dims dims = map_each(std::span(array->dims, array->rank),
                               [](int64_t extent) { return std::max<int64_t>(extent, -1); });
    ports.push_back({name, json_string(name), real_type(static_cast<ElementType>(array->type)),
                     dims_on_the_wire(array->type, dims)});
  }
  return ports;
}

size_t find_port(const std::vector<Port>& ports, std::string_view role, std::string_view name) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found == ports.end()) {
    fail("there is no {} '{}'; there is: {}", role, excerpt(name),
         fmt::join(map_each(ports, std::mem_fn(&Port::name)), ", "));
  }
  return found - ports.begin();
}

}  // namespace

void Argument::borrow(std::string_view raw, ElementType type) {
  const auto* start = reinterpret_cast<const std::byte*>(raw.data());
  if (reinterpret_cast<uintptr_t>(start) % byte_width(type) == 0) {
    borrowed = start;
  } else {
    bytes.assign(start, start + raw.size());
  }
}

std::string_view Result::bytes() const {
  const int64_t length = element_count(dims) * byte_width(real_type(static_cast<ElementType>(array.type())));
  return {static_cast<const char*>(array.data()), static_cast<size_t>(length)};
}

Signature::Signature(Function function, std::string_view hidden_prefix)
    : function_(std::move(function)),
      inputs_(ports_of(function_.info().inputs, function_.info().input_count, "")),
      outputs_(ports_of(function_.info().outputs, function_.info().output_count, hidden_prefix)) {}

size_t Signature::find_input(std::string_view name) const { return find_port(inputs_, "input", name); }
size_t Signature::find_output(std::string_view name) const { return find_port(outputs_, "output", name); }

void Signature::check_complete(const std::vector<size_t>& given) const {
  std::vector<bool> is_given(inputs_.size());
  for (const size_t input : given) {
    if (is_given[input]) fail("the input '{}' is given twice", inputs_[input].name);
    is_given[input] = true;
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!is_given[i]) fail("the input '{}' is missing", inputs_[i].name);
  }
}

std::vector<Result> Signature::call(const std::vector<Argument>& arguments, State state, int64_t most_bytes,
                                    const volatile int32_t* cancel) const {
  std::vector<Input> inputs;
  inputs.reserve(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ferrule_type type = function_.info().inputs[i]->type;
    Dims dims = arguments[i].dims;
    if (is_complex(type)) {
      if (dims.empty() || dims.back() != 2)
        fail("input '{}' is complex, so its last axis must hold a real and an imaginary part",
             inputs_[i].name);
      dims.pop_back();
    }
    const void* data = arguments[i].borrowed != nullptr ? arguments[i].borrowed : arguments[i].bytes.data();
    inputs.emplace_back(type, data, std::move(dims));
  }
  if (const int64_t bytes = function_.bytes_needed(inputs); bytes > most_bytes) {
    refuse(Status::ContentTooLarge,
           "the call would need {} bytes, and may have {}; send smaller arrays, or raise --max-memory", bytes,
           most_bytes);
  }
  Function function = function_;
  function.set_state(std::move(state));
  std::vector<Array> arrays = function.make_outputs(inputs);
  Call call = function.prepare(inputs, {arrays.begin(), arrays.end()});
  call.context().cancel = cancel;
  try {
    call();
  } catch (const Error& error) {
    // What befalls a GPU is no fault of the request.
    if (call.status() == FERRULE_NO_MEMORY) refuse(Status::Unavailable, "{}", error.what());
    if (call.status() == FERRULE_DEVICE_FAULT) refuse(Status::InternalError, "{}", error.what());
    throw;
  }
  std::vector<Result> results;
  results.reserve(arrays.size());
  for (Array& array : arrays)
    results.push_back({dims_on_the_wire(array.type(), call.output_shape(results.size())), std::move(array)});
  return results;
}

}  // namespace ferrule::serve
