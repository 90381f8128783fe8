#include "import/stablehlo/module.hpp"

#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

/// No attribute that lists integers is longer than a few times a rank.
constexpr int64_t kLongestList = 4096;

Elements bool_elements(Dims dims, std::string_view bytes) {
  const int64_t count = element_count(dims);
  const bool is_packed = bytes.size() != count;
  if (count > 0 && bytes.size() == 1 && (bytes[0] == 0 || bytes[0] == '\xff' || count > 8)) {
    return {Tensor::from_integers(ElementType::Bool, {}, {bytes[0]}), std::move(dims)};
  }
  if (is_packed && bytes.size() != ceil_div(count, 8)) {
    fail("a constant of {} booleans cannot have {} bytes", count, bytes.size());
  }
  Tensor tensor(ElementType::Bool, dims);
  for (int64_t i = 0; i < count; ++i)
    tensor.set_integer(i, is_packed ? bytes[i / 8] >> (i % 8) & 1 : bytes[i]);
  return {tensor, std::move(dims)};
}

}  // namespace

std::vector<ValueType> ValueType::leaves() const {
  if (kind != Kind::Tuple) return {*this};
  std::vector<ValueType> all;
  for (const ValueType& part : parts) all = joined(std::move(all), part.leaves());
  return all;
}

Elements Elements::from_bytes(ElementType type, Dims dims, std::string_view bytes) {
  if (type == ElementType::Bool) return bool_elements(std::move(dims), bytes);
  const bool is_splat = bytes.size() == byte_width(type);
  if (!is_splat && bytes.size() != element_count(dims) * byte_width(type)) {
    fail("a constant of {}[{}] cannot have {} bytes", to_string(type), fmt::join(dims, ","), bytes.size());
  }
  return {Tensor::from_bytes(type, is_splat ? Dims{} : dims, bytes.data()), std::move(dims)};
}

Attribute Attribute::of_integers(const Dims& integers) {
  return {map_each(integers, [](int64_t integer) { return Attribute{integer}; })};
}

std::optional<Dims> Attribute::integers() const {
  if (const auto* integer = as<int64_t>()) return Dims{*integer};
  if (const auto* elements = as<Elements>()) {
    const Tensor& tensor = elements->tensor;
    const int64_t count = element_count(elements->dims);
    if (is_float(tensor.type()) || is_complex(tensor.type()) || count > kLongestList) return std::nullopt;
    return tensor.rank() == 0 ? Dims(count, tensor.integer_at(0)) : tensor.integers();
  }
  if (!as<AttributeList>()) return std::nullopt;
  Dims all;
  for (const Attribute& item : *as<AttributeList>()) {
    const std::optional<Dims> part = item.integers();
    if (!part) return std::nullopt;
    all = joined(std::move(all), *part);
  }
  return all;
}

const Attribute* find(const Dictionary& dictionary, std::string_view name) {
  for (const auto& [key, attribute] : dictionary) {
    if (key == name) return &attribute;
  }
  return nullptr;
}

std::string find_text(const Dictionary& dictionary, std::string_view name) {
  const Attribute* attribute = find(dictionary, name);
  return attribute != nullptr && attribute->as<std::string>() ? *attribute->as<std::string>() : "";
}

std::string Operation::place() const {
  return position.empty() || source.empty() ? position + source : position + ", " + source;
}

std::vector<std::string> result_names_in(const Dictionary& attributes) {
  const Attribute* results = find(attributes, "res_attrs");
  if (results == nullptr || !results->as<AttributeList>()) return {};
  return map_each(*results->as<AttributeList>(), [](const Attribute& result) {
    return result.as<Dictionary>() ? find_text(*result.as<Dictionary>(), "jax.result_info") : "";
  });
}

void ModuleFunction::note_donation(size_t argument, const Dictionary& attributes) {
  const Attribute* result = find(attributes, "tf.aliasing_output");
  if (result != nullptr && result->as<int64_t>())
    aliased_results[static_cast<int>(argument)] = static_cast<int>(*result->as<int64_t>());
}

void ModuleFunction::note_donations(const Dictionary& attributes) {
  const Attribute* found = find(attributes, "arg_attrs");
  const AttributeList* arguments = found != nullptr ? found->as<AttributeList>() : nullptr;
  for (size_t i = 0; arguments != nullptr && i < arguments->size(); ++i) {
    if (const auto* entries = (*arguments)[i].as<Dictionary>()) note_donation(i, *entries);
  }
}

ValueId Module::add_value(ValueType type) {
  limits::check_rank(type.dims.size());
  value_types.push_back(std::move(type));
  return static_cast<ValueId>(value_types.size()) - 1;
}

const ModuleFunction& Module::function(std::string_view name) const {
  const auto found = functions.find(name);
  if (found == functions.end()) fail("the module has no function '{}'; export the whole program", name);
  return found->second;
}

}  // namespace ferrule::import::stablehlo
