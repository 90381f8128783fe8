#include "import/torch/node.hpp"

#include "library/found_sizes.hpp"
#include "library/precision.hpp"

namespace ferrule::import::torch {
namespace {

using enum ElementType;
using ir::Value;
using Kind = Argument::Kind;

int category(ElementType type) {
  return is_complex(type) ? 3 : (is_float(type) ? 2 : (type == Bool ? 0 : 1));
}

}  // namespace

ElementType promote(ElementType a, ElementType b) {
  if (category(a) < category(b)) std::swap(a, b);
  if (is_complex(a)) return real_type(b) == F64 ? C128 : a;
  if (a == b || category(a) > category(b)) return a;
  if (byte_width(a) != byte_width(b)) return byte_width(a) > byte_width(b) ? a : b;
  return is_float(a) ? F32 : signed_type(std::min(2 * byte_width(a), 8));
}

Value cast(Value x, ElementType to) {
  if (to == Bool && is_complex(x.element())) return not_equal(x, 0);
  const bool wraps = is_integer(to) && byte_width(to) < 4 && category(x.element()) > 1;
  return convert(wraps ? convert(x, I64) : x, to);
}

Handle Scope::handle_of(const Argument& argument) const {
  ir::Graph& target = *context.function.graph;
  switch (argument.kind) {
    case Kind::None: return {};
    case Kind::Int: return Handle(integer(target, I64, argument.integer));
    case Kind::Float: return Handle(scalar(target, F64, argument.number));
    case Kind::Bool: return Handle(scalar(target, Bool, argument.number));
    case Kind::Complex:
      return Handle(constant(
          target, Tensor::from_doubles(F64, {2}, {argument.number, argument.imaginary}).viewed_as(C128, {})));
    default: break;
  }
  if (!argument.is_named()) fail("expected a tensor or a number, but found a list, a graph or text");
  const auto found = handles.find(argument.text);
  if (found == handles.end()) {
    const auto maker = std::ranges::find_if(graph.calls, [&](const Call& call) {
      return std::ranges::find(call.outputs, argument.text, &Argument::text) != call.outputs.end();
    });
    fail("'{}' is not available; if it is a secondary result of {}, export the model without using it",
         argument.text, maker == graph.calls.end() ? "an op" : maker->place);
  }
  found->second.read();  // So that copies of the handle need not each replay its view.
  return found->second;
}

const TensorMeta& Scope::meta_of(const Argument& argument) const {
  const auto found = graph.tensors.find(argument.text);
  if (argument.kind != Kind::Tensor || found == graph.tensors.end())
    fail("expected a tensor of a declared type; export the model again");
  return found->second;
}

ElementType Node::result_type(size_t position) const {
  if (!has_output(position)) fail("it has no result {}", position);
  const Argument& output = call_.outputs[position];
  if (output.kind == Kind::Tensor) return scope_.meta_of(output).element();
  return output.kind == Kind::SymInt ? I64 : (output.kind == Kind::SymFloat ? F64 : Bool);
}

const TensorMeta& Node::result_meta() const {
  return scope_.meta_of(has_output(0) ? call_.outputs[0] : Argument{});
}

bool Node::has(Key key) {
  for (int i = 0; i < call_.arguments.size(); ++i) {
    if (key.position < 0 ? call_.arguments[i].first != key.name : i != key.position) continue;
    read_[i] = true;
    return call_.arguments[i].second.kind != Kind::None;
  }
  return false;
}

const Argument& Node::argument(Key key) {
  if (!has(key))
    fail("its argument {} is missing",
         key.position < 0 ? std::string(key.name) : std::to_string(key.position));
  if (key.position >= 0) return call_.arguments[key.position].second;
  return std::ranges::find_if(call_.arguments, [&](const auto& each) { return each.first == key.name; })
      ->second;
}

Handles Node::handles(Key key) {
  if (!has(key)) return {};
  const Argument& list = argument(key);
  return map_each(list.kind == Kind::List ? list.items : std::vector{list},
                  [&](const Argument& item) { return scope_.handle_of(item); });
}

Value Node::tensor(Key key) { return handle(key).read(); }

ir::Values Node::tensors(Key key) {
  return map_each(handles(key), [](const Handle& each) {
    if (!each) fail("a list of tensors holds None");
    return each.read();
  });
}

Value Node::subject() {
  has_lent_axis_ = tensor(0).rank() == 0;
  return has_lent_axis_ ? expand_axes(tensor(0), {0}) : tensor(0);
}

Value Node::operand(Key key) {
  size_t first = 0;
  while (!has_output(first) && first + 1 < call_.outputs.size()) ++first;
  ElementType type = result_type(first);
  if (call_.target.find("_.") != std::string::npos) {
    for (const auto& [name, other] : call_.arguments) {
      if (other.kind == Kind::Tensor && !scope_.meta_of(other).sizes.empty())
        type = promote(type, scope_.meta_of(other).element());
    }
  }
  const bool is_number = argument(key).kind != Kind::Tensor;
  return is_number && is_half(type) ? convert(tensor(key), F32) : library::widened(cast(tensor(key), type));
}

ElementType Node::common_type(Key a, Key b) {
  // A number yields to a tensor of its category, and so does a scalar tensor to one with axes.
  const auto weight = [&](Key key) {
    return argument(key).kind != Kind::Tensor ? 0 : (tensor(key).rank() == 0 ? 1 : 2);
  };
  if (weight(a) < weight(b)) std::swap(a, b);
  const ElementType strong = tensor(a).element();
  const ElementType weak = tensor(b).element();
  if (weight(a) == weight(b)) return promote(strong, weak);
  if (category(strong) >= category(weak)) return strong;
  if (is_complex(weak) && is_float(strong)) return strong == F64 ? C128 : C64;
  return weight(b) == 0 && category(weak) > 1 ? (is_complex(weak) ? C64 : F32) : weak;
}

void Node::fail_as_unknown(Value value) const {
  if (const auto name = known().deciding_input(scope_.context.function, value)) throw NeedsConstant(*name);
  fail("a number that must be known when compiling varies; export the model with fixed sizes");
}

std::optional<ir::Size> Node::try_size(Key key) {
  if (argument(key).kind == Kind::Int || argument(key).kind == Kind::Bool) return argument(key).integer;
  const auto sizes = known().sizes(tensor(key));
  return sizes && sizes->size() == 1 ? std::optional(sizes->front()) : std::nullopt;
}

ir::Size Node::size_of(const Argument& argument) {
  if (argument.kind == Kind::Int || argument.kind == Kind::Bool) return argument.integer;
  if (!argument.is_named()) fail("expected an integer");
  const Value value = scope_.handle_of(argument).read();
  if (element_count(value.shape()) != 1) fail("expected one integer, but found {}", to_string(value.type()));
  return scope_.context.finder.extent(value);
}

ir::Shape Node::sizes(Key key) {
  if (!has(key)) return {};
  if (argument(key).kind == Kind::Tensor && tensor(key).rank() == 1) {
    const std::optional<ir::Shape> all = known().sizes(tensor(key));
    if (!all) fail_as_unknown(tensor(key));
    return *all;
  }
  if (argument(key).kind != Kind::List) return {size(key)};
  return map_each(argument(key).items, [&](const Argument& item) { return size_of(item); });
}

int64_t Node::fixed(const ir::Size& size) {
  if (library::depends_on_data(size))
    fail("a number that must be fixed comes from data; give the input that decides it with --const");
  if (!size.is_constant())
    fail("a number that must be fixed is {}; export the model with that size fixed", to_string(size));
  return size.constant();
}

Dims Node::per_axis(Key key, int count, const Dims& fallback) {
  Dims list = integers(key);
  if (list.empty()) list = fallback;
  if (list.size() == 1) list.assign(count, int64_t{list[0]});
  if (list.size() != count) fail("expected {} numbers, but found [{}]", count, fmt::join(list, ","));
  return list;
}

double Node::number(Key key) {
  const Kind kind = argument(key).kind;
  if (kind == Kind::Int || kind == Kind::Float || kind == Kind::Bool) return argument(key).number;
  const std::optional<Tensor> value = known().constant(tensor(key));
  if (!value) fail_as_unknown(tensor(key));
  if (value->count() != 1 || is_complex(value->type()))
    fail("expected a real number, but found {}", describe(*value));
  return value->double_at(0);
}

std::string_view Node::choice(Key key, std::initializer_list<std::string_view> choices) {
  const std::string_view value = has(key) ? std::string_view(argument(key).text) : *choices.begin();
  if (!contains(choices, value)) fail("'{}' is not one of: {}", value, fmt::join(choices, ", "));
  return value;
}

void Node::ignore(std::initializer_list<Key> keys) {
  for (const Key key : keys) has(key);
}

void Node::check_arguments_were_read() {
  ignore({"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"});
  for (size_t i = 0; i < read_.size(); ++i) {
    if (!read_[i] && call_.arguments[i].second.kind != Kind::None) {
      fail("the argument '{}' is not supported; export the model without it", call_.arguments[i].first);
    }
  }
}

}  // namespace ferrule::import::torch
