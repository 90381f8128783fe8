#include "import/saved_model/tensors.hpp"

#include "ir/builder.hpp"
#include "support/error.hpp"

namespace ferrule::import::saved_model {
namespace {

struct Encoding {
  ElementType type;
  int field;  ///< Of a TensorProto that lists its elements.
  bool is_varint;
};

const Encoding& encoding_of(int64_t data_type) {
  using enum ElementType;
  static const std::map<int64_t, Encoding> kEncodings{
      {1, {F32, 5}},          {2, {F64, 6}},          {3, {I32, 7, true}},  {4, {U8, 7, true}},
      {5, {I16, 7, true}},    {6, {I8, 7, true}},     {8, {C64, 9}},        {9, {I64, 10, true}},
      {10, {Bool, 11, true}}, {14, {BF16, 13, true}}, {17, {U16, 7, true}}, {18, {C128, 12}},
      {19, {F16, 13, true}},  {22, {U32, 16, true}},  {23, {U64, 17, true}}};
  if (!kEncodings.contains(data_type))
    fail("TensorFlow's data type {} is not supported; pass only arrays of numbers of 8 bits or more",
         data_type);
  return kEncodings.at(data_type);
}

}  // namespace

ElementType element_of(int64_t data_type) { return encoding_of(data_type).type; }

Dims dims_of(const Message& shape) {
  if (shape.integer(3) != 0)
    fail("an input's rank is unknown; save the model with a shape in each TensorSpec");
  return shape.column(2, 1);
}

ir::Value constant_of(ir::Graph& graph, const Message& proto) {
  const auto [type, field, is_varint] = encoding_of(proto.integer(1));
  const Dims dims = dims_of(proto.message(2));
  const int64_t width = byte_width(type);
  std::string bytes(proto.bytes(4));
  if (!bytes.empty() && std::ssize(bytes) != element_count(dims) * width) fail_damaged();
  if (is_varint) {
    for (const int64_t number : proto.integers(field))
      bytes.append(reinterpret_cast<const char*>(&number), width);
  } else {
    for (const std::string_view packed : proto.parts(field)) bytes += packed;
  }
  // The last element that is listed repeats.
  const int64_t count = element_count(dims);
  const int64_t listed = std::min<int64_t>(std::ssize(bytes) / width, count);
  if (listed == count) return ir::constant(graph, Tensor::from_bytes(type, dims, bytes.data()));
  const ir::Value last = ir::constant(
      graph, listed == 0 ? Tensor(type, {}) : Tensor::from_bytes(type, {}, &bytes[(listed - 1) * width]));
  if (listed <= 1) return broadcast_to(last, ir::to_shape(dims));
  const ir::Value first = ir::constant(graph, Tensor::from_bytes(type, {listed}, bytes.data()));
  return reshape(pad(first, last, {0}, {count - listed}), ir::to_shape(dims));
}

std::map<std::string, std::string_view> entries_of(const Message& message, int field) {
  std::map<std::string, std::string_view> entries;
  for (const std::string_view part : message.parts(field)) {
    const Message entry(part);
    entries[std::string(entry.bytes(1))] = entry.bytes(2);
  }
  return entries;
}

void fail_damaged() { fail("this SavedModel is truncated or corrupt; save or download it again"); }

}  // namespace ferrule::import::saved_model
