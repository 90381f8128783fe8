#include "import/onnx/node.hpp"

#include "library/indexing.hpp"

namespace ferrule::import::onnx {
namespace {

constexpr std::string_view kPlainerForm = "make the model without that option, or with standard operators";

template <class Item>
const Item& only(const std::vector<Item>& items, std::string_view name, std::string_view kind) {
  if (items.size() != 1) fail("the attribute '{}' must be one {}", name, kind);
  return items[0];
}

}  // namespace

void Item::check_even() const {
  if (joined_axis)
    fail(
        "a loop has appended tensors of different lengths to this sequence, so it can only be joined along "
        "axis {}",
        *joined_axis);
}

ir::Size Item::length() const {
  check_even();
  return (stacked ? stacked.extent(0) : 0) + std::ssize(*sequence);
}

ir::Values Item::elements() const {
  check_even();
  if (!stacked) return *sequence;
  if (!stacked.extent(0).is_constant())
    fail("the length of a sequence varies from call to call; stack it into one tensor before exporting");
  const ir::Values rows = library::split(stacked, 0, library::equal_lengths(stacked.extent(0), 1));
  return joined(map_each(rows, [](ir::Value row) { return squeeze(row, {0}); }), *sequence);
}

ir::Value Item::as_stack() const {
  check_even();
  if (stacked && sequence->empty()) return stacked;
  const ir::Value rest = stack(*sequence, 0);
  return stacked ? ir::concat({stacked, rest}, 0) : rest;
}

Items to_items(const ir::Values& tensors) {
  return map_each(tensors, [](ir::Value tensor) { return Item{tensor}; });
}

ir::Values to_tensors(const Items& items) {
  return map_each(items, [](const Item& item) {
    if (!item.tensor) fail("expected a tensor, but found a sequence or nothing");
    return item.tensor;
  });
}

void Node::require(const ir::Size& condition, std::string message, std::vector<ir::Size> details) const {
  if (condition == 0) fail("{}", ir::failure_message({condition, std::move(message), std::move(details)}));
  ir::require(graph(), condition, std::move(message), std::move(details));
}

ir::Value Node::input(int position) const {
  if (!has_input(position)) fail("its input {} is missing; check the model with onnx.checker", position);
  if (!inputs_[position].tensor)
    fail("its input '{}' must be a tensor, not a sequence", input_name(position));
  return inputs_[position].tensor;
}

ir::Value Node::input_of_rank(int position, int rank) const {
  const ir::Value x = input(position);
  if (x.rank() != rank)
    fail("its input '{}' must have {} axes, but is {}", input_name(position), rank, to_string(x.type()));
  return x;
}

ir::Values Node::inputs() const {
  return map_each(ir::axis_range(0, std::max(static_cast<int>(inputs_.size()), 1)),
                  [&](int position) { return input(position); });
}

const Item& Node::sequence(int position) const {
  if (!has_input(position) || !inputs_[position].sequence) fail("its input {} must be a sequence", position);
  return inputs_[position];
}

Tensor Node::known_tensor(ir::Value value, int position) const {
  if (std::optional<Tensor> tensor = context_.known.constant(value)) return *std::move(tensor);
  if (const auto name = context_.known.deciding_input(context_.function, value)) throw NeedsConstant(*name);
  fail(
      "its input '{}' must be known when compiling, but varies with the sizes; export the model with fixed "
      "sizes",
      input_name(position));
}

Dims Node::known_integers(int position) const {
  const ir::Value value = input(position);
  if (!is_integer(value.element())) {
    fail("its input '{}' must hold integers, but is {}", input_name(position), to_string(value.type()));
  }
  return known_tensor(value, position).integers();
}

double Node::known_number(int position) const {
  return known_tensor(scalar_input(position), position).double_at(0);
}

int64_t Node::known_integer(int position) const {
  return known_tensor(convert(scalar_input(position), ElementType::I64), position).integer_at(0);
}

ir::Size Node::size(int position) const {
  const ir::Shape all = sizes(position);
  if (all.size() != 1) fail("its input '{}' must be one number", input_name(position));
  return all[0];
}

ir::Shape Node::sizes_from(std::string_view attribute, int position) {
  return has_input(position) ? sizes(position) : ir::to_shape(integers_from(attribute, position));
}

Dims Node::integers_from(std::string_view attribute, int position) {
  if (has_input(position)) return known_integers(position);
  return has(attribute) ? integers(attribute) : Dims{};
}

const AttributeProto* Node::find(std::string_view name) {
  const auto found = std::ranges::find(proto_.attributes, name, &AttributeProto::name);
  if (found == proto_.attributes.end()) return nullptr;
  read_.insert(found->name);
  return &*found;
}

const AttributeProto& Node::needed(std::string_view name) {
  const AttributeProto* attribute = find(name);
  if (attribute == nullptr) fail("the attribute '{}' is missing; check the model with onnx.checker", name);
  return *attribute;
}

int64_t Node::integer(std::string_view name) {
  const AttributeProto& attribute = needed(name);
  // Writers that follow proto3 leave a zero out.
  if (attribute.integers.empty() && attribute.floats.empty() && attribute.strings.empty()) return 0;
  return only(attribute.integers, name, "integer");
}

double Node::number(std::string_view name, double fallback) {
  const AttributeProto* attribute = find(name);
  if (attribute == nullptr) return fallback;
  return attribute->floats.empty() ? static_cast<double>(integer(name))
                                   : only(attribute->floats, name, "float");
}

std::vector<double> Node::numbers(std::string_view name) {
  const AttributeProto* attribute = find(name);
  if (attribute == nullptr) return {};
  if (!attribute->tensors.empty()) return tensor(name).doubles();
  return {attribute->floats.begin(), attribute->floats.end()};
}

std::string_view Node::text(std::string_view name) { return only(needed(name).strings, name, "string"); }

Subgraph Node::subgraph(std::string_view name) {
  return [this, &graph = only(needed(name).graphs, name, "graph")](const Items& inputs) {
    return surroundings_.lower_subgraph(graph, inputs);
  };
}

std::string_view Node::choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::string_view value = has(name) ? text(name) : *choices.begin();
  if (!contains(choices, value)) {
    fail("the attribute '{}' is '{}', but must be one of: {}", name, value, fmt::join(choices, ", "));
  }
  return value;
}

Tensor Node::tensor(std::string_view name) {
  return context_.tensors.read(only(needed(name).tensors, name, "tensor"));
}

void Node::allow_only(std::string_view attribute, int64_t value) {
  if (integer(attribute, value) != value)
    fail("the attribute '{}' is {}, but only {} is supported; {}", attribute, integer(attribute), value,
         kPlainerForm);
}

void Node::refuse_input(int position, std::string_view role) const {
  if (has_input(position))
    fail("its input {} ('{}') is not supported; {}", role, input_name(position), kPlainerForm);
}

void Node::refuse_output(int position, std::string_view role) const {
  if (has_output(position))
    fail("its output {} ('{}') is not supported; {}", role, proto_.outputs[position], kPlainerForm);
}

void Node::check_attributes_were_read() const {
  for (const AttributeProto& attribute : proto_.attributes) {
    if (!read_.contains(attribute.name) && !attribute.name.starts_with('_')) {
      fail("the attribute '{}' is not supported; export the model without it, or with an earlier opset",
           attribute.name);
    }
  }
}

}  // namespace ferrule::import::onnx
