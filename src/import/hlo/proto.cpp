// HloModuleProto. The numbers are those of the fields in XLA's hlo.proto and xla_data.proto.
#include <bit>
#include <protozero/pbf_reader.hpp>

#include "import/hlo/hlo.hpp"
#include "import/hlo/module_builder.hpp"
#include "import/message.hpp"
#include "import/stablehlo/stablehlo.hpp"
#include "interpreter/arrays.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::import::hlo {
namespace {

using namespace stablehlo;

[[noreturn]] void fail_corrupt() {
  fail("this HloModuleProto is truncated or corrupt; export or download the model again");
}

struct ElementEncoding {
  ElementType type;
  int literal_field;
  bool is_varint;
};

const ElementEncoding* encoding_of(int64_t primitive_type) {
  using enum ElementType;
  static const std::map<int64_t, ElementEncoding> kEncodings{
      {1, {Bool, 2, true}}, {2, {I8, 15}},  {3, {I16, 17}},      {4, {I32, 4, true}}, {5, {I64, 5, true}},
      {6, {U8, 3}},         {7, {U16, 16}}, {8, {U32, 6, true}}, {9, {U64, 7, true}}, {10, {F16, 11}},
      {11, {F32, 8}},       {12, {F64, 9}}, {15, {C64, 12}},     {16, {BF16, 13}},    {18, {C128, 18}}};
  const auto found = kEncodings.find(primitive_type);
  return found == kEncodings.end() ? nullptr : &found->second;
}

enum ShapeField : uint8_t { kElementType = 2, kDimensions, kTupleShapes, kLayout, kIsDynamic };

ValueType read_type(const Message& shape, int& depth) {
  constexpr int64_t kTuple = 13;
  constexpr int64_t kToken = 17;
  const limits::NestingLevel level(depth);
  const int64_t code = shape.integer(kElementType);
  if (code == kTuple || code == kToken) {
    return ValueType::tuple(map_each(shape.parts(kTupleShapes),
                                     [&](std::string_view part) { return read_type(Message(part), depth); }));
  }
  if (contains(shape.integers(kIsDynamic), 1)) return ValueType::unsupported("with a bounded dynamic extent");
  if (encoding_of(code) == nullptr) return ValueType::unsupported(fmt::format("number {} of XLA", code));
  return ValueType::tensor(encoding_of(code)->type, shape.integers(kDimensions));
}

/// Unlike text, a literal here lists its elements in the order of its layout.
Attribute read_literal(const Message& literal) {
  const Message shape = literal.message(1);
  const ElementEncoding* encoding = encoding_of(shape.integer(kElementType));
  if (encoding == nullptr) return {};
  const Dims dims = shape.integers(kDimensions);
  const Dims minor_to_major = shape.message(kLayout).integers(1);
  const ir::Axes natural = ir::axis_range(0, static_cast<int>(dims.size()));
  const ir::Axes order =
      minor_to_major.empty() ? natural : ir::Axes(minor_to_major.rbegin(), minor_to_major.rend());
  const Dims integers = encoding->is_varint ? literal.integers(encoding->literal_field) : Dims{};
  const std::string_view bytes = literal.bytes(encoding->literal_field);
  const size_t count = encoding->is_varint ? integers.size() : bytes.size() / byte_width(encoding->type);
  if (!std::ranges::is_permutation(order, natural) || count != element_count(dims)) fail_corrupt();
  const Tensor stored = encoding->is_varint
                            ? Tensor::from_integers(encoding->type, pick(dims, order), integers)
                            : Tensor::from_bytes(encoding->type, pick(dims, order), bytes.data());
  return {Elements{interpreter::transpose(stored, ir::inverse_permutation(order)), dims}};
}

/// The integers of a field of the instruction, or of a message in it, and the attribute that they are.
struct Field {
  int outer;  ///< 0 for the instruction itself.
  int number;
  std::string_view name;
  bool is_list = true;
};

void set_integers(const Message& proto, Instruction& instruction) {
  static const std::vector<Field> kFields{{0, 14, "dimensions"},
                                          {0, 32, "fft_length"},
                                          {16, 3, "kernel_input_feature_dimension", false},
                                          {16, 4, "kernel_output_feature_dimension", false},
                                          {16, 6, "kernel_spatial_dimensions"},
                                          {16, 7, "input_batch_dimension", false},
                                          {16, 8, "input_feature_dimension", false},
                                          {16, 9, "output_batch_dimension", false},
                                          {16, 10, "output_feature_dimension", false},
                                          {16, 11, "input_spatial_dimensions"},
                                          {16, 12, "output_spatial_dimensions"},
                                          {30, 1, "lhs_contracting_dimensions"},
                                          {30, 2, "rhs_contracting_dimensions"},
                                          {30, 3, "lhs_batching_dimensions"},
                                          {30, 4, "rhs_batching_dimensions"},
                                          {33, 1, "offset_dims"},
                                          {33, 2, "collapsed_slice_dims"},
                                          {33, 3, "start_index_map"},
                                          {33, 4, "index_vector_dim", false},
                                          {33, 5, "operand_batching_dims"},
                                          {33, 6, "start_indices_batching_dims"},
                                          {48, 1, "update_window_dims"},
                                          {48, 2, "inserted_window_dims"},
                                          {48, 3, "scatter_dims_to_operand_dims"},
                                          {48, 4, "index_vector_dim", false},
                                          {48, 5, "input_batching_dims"},
                                          {48, 6, "scatter_indices_batching_dims"},
                                          {59, 1, "left_side", false},
                                          {59, 2, "lower", false},
                                          {59, 3, "unit_diagonal", false},
                                          {62, 1, "lower", false}};
  for (const auto& [outer, number, name, is_list] : kFields) {
    if (outer != 0 && !proto.has(outer)) continue;
    const auto read = [&](const Message& holder) {
      return is_list ? holder.integers(number) : Dims{holder.integer(number)};
    };
    instruction.set(name, outer == 0 ? read(proto) : read(proto.message(outer)));
  }
}

void set_window(const Message& window, Instruction& instruction) {
  for (const auto& [number, field] :
       {std::pair{1, "size"}, {2, "stride"}, {5, "rhs_dilate"}, {6, "lhs_dilate"}, {7, "rhs_reversal"}}) {
    instruction.set_window(field, window.column(1, number));
  }
  Dims padding;
  for (const std::string_view axis : window.parts(1))
    padding = joined(padding, {Message(axis).integer(3), Message(axis).integer(4)});
  instruction.set_window("pad", padding);
}

/// The attributes whose fields cannot be told from their absence, and so go by the opcode.
void set_by_opcode(const Message& proto, Instruction& instruction) {
  const auto integer = [&](std::string_view name, int field) {
    instruction.set(name, {proto.integer(field)});
  };
  const auto text = [&](std::string_view name, std::string_view value) {
    instruction.attributes.emplace_back(name, Attribute{std::string(value)});
  };
  const auto choice = [&](std::string_view name, uint64_t value, const std::vector<std::string_view>& names) {
    text(name, value < names.size() ? names[value] : "UNKNOWN");
  };
  const auto columns = [&](const Message& holder, int field, const std::vector<std::string_view>& names) {
    for (int k = 0; k < names.size(); ++k) instruction.set(names[k], holder.column(field, k + 1));
  };
  const std::string& opcode = instruction.opcode;
  if (opcode == "constant") instruction.attributes.emplace_back("value", read_literal(proto.message(8)));
  if (opcode == "get-tuple-element") integer("index", 13);
  if (opcode == "slice") columns(proto, 17, {"start_indices", "limit_indices", "strides"});
  if (opcode == "pad")
    columns(proto.message(21), 1, {"edge_padding_low", "edge_padding_high", "interior_padding"});
  if (opcode == "dynamic-slice" || opcode == "gather")
    instruction.set("slice_sizes", proto.integers(opcode == "gather" ? 34 : 20));
  if (opcode == "sort") integer("is_stable", 60);
  if (opcode == "fft") choice("fft_type", proto.integer(31), {"FFT", "IFFT", "RFFT", "IRFFT"});
  if (opcode == "rng-bit-generator")
    choice("rng_algorithm", proto.integer(70), {"DEFAULT", "THREE_FRY", "PHILOX"});
  if (opcode == "triangular-solve")
    choice("transpose_a", proto.message(59).integer(4), {"INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"});
  if (opcode == "compare") {
    text("comparison_direction", proto.bytes(63));
    text("compare_type", proto.bytes(72));
  } else if (opcode == "reduce-precision") {
    integer("exponent_bits", 18);
    integer("mantissa_bits", 19);
  } else if (opcode == "topk") {
    integer("k", 81);
    integer("largest", 85);
  } else if (opcode == "convolution") {
    instruction.set("feature_group_count", {std::max<int64_t>(proto.integer(50), 1)});
    instruction.set("batch_group_count", {std::max<int64_t>(proto.integer(58), 1)});
  } else if (opcode == "custom-call") {
    text("call_target_name", proto.bytes(28));
    instruction.set_backend_config(proto.bytes(43));
  } else if (opcode.starts_with("batch-norm")) {
    instruction.attributes.emplace_back(
        "epsilon", Attribute{double{std::bit_cast<float>(static_cast<uint32_t>(proto.integer(24)))}});
    integer("feature_index", 25);
  }
}

Instruction read_instruction(const Message& proto, const StackFrames& frames) {
  const auto keys = [&](int field) {
    return map_each(proto.integers(field), [](int64_t id) { return fmt::to_string(id); });
  };
  const Message metadata = proto.message(7);
  int depth = 0;
  Instruction instruction{.key = fmt::to_string(proto.integer(35)),
                          .name = std::string(proto.bytes(1)),
                          .opcode = std::string(proto.bytes(2)),
                          .type = read_type(proto.message(3), depth),
                          .operands = keys(36),
                          .computations = keys(38),
                          .parameter_number = proto.integer(9),
                          .label = std::string(metadata.bytes(2)),
                          .position = fmt::format("instruction '{}'", proto.bytes(1)),
                          .source = frames.source_of(metadata.integer(15))};
  if (metadata.has(3)) instruction.source = fmt::format("{}:{}", metadata.bytes(3), metadata.integer(4));
  if (instruction.opcode == "while") std::ranges::reverse(instruction.computations);
  if (proto.has(15)) set_window(proto.message(15), instruction);
  set_integers(proto, instruction);
  set_by_opcode(proto, instruction);
  return instruction;
}

Module read_module(const Message& module) {
  const Message index = module.message(17);
  const StackFrames frames{map_each(index.parts(1), [](std::string_view name) { return std::string(name); }),
                           index.column(3, 1), index.column(3, 3), index.column(4, 1)};
  ModuleBuilder builder;
  std::string entry;
  for (const std::string_view part : module.parts(3)) {
    const Message computation(part);
    const std::string key = fmt::to_string(computation.integer(5));
    for (const std::string_view instruction : computation.parts(2))
      builder.add(read_instruction(Message(instruction), frames));
    builder.end_computation(key, fmt::to_string(computation.integer(6)));
    if (computation.bytes(1) == module.bytes(2)) entry = key;
  }
  return builder.finish(entry);
}

/// A module starts with two names, and then its first computation.
bool starts_as_module(std::string_view bytes) {
  const auto is_name = [](protozero::data_view text) {
    return std::all_of(text.data(), text.data() + text.size(), [](unsigned char c) { return c >= ' '; });
  };
  constexpr auto kBytes = protozero::pbf_wire_type::length_delimited;
  try {
    protozero::pbf_reader reader(bytes.data(), bytes.size());
    for (const uint32_t field : {1, 2}) {
      if (!reader.next() || reader.tag() != field || !reader.has_wire_type(kBytes) ||
          !is_name(reader.get_view()))
        return false;
    }
    return reader.next() && reader.tag() == 3 && reader.has_wire_type(kBytes);
  } catch (const protozero::exception&) {
    return false;
  }
}

/// XLA's dumps wrap the module in the first field of a HloProto.
bool starts_as_wrapper(std::string_view bytes) {
  const auto ends_length = [](char c) { return static_cast<unsigned char>(c) < 0x80; };
  const std::string_view::const_iterator last =
      bytes.starts_with('\n') ? std::find_if(bytes.begin() + 1, bytes.end(), ends_length) : bytes.end();
  return last != bytes.end() && starts_as_module({last + 1, bytes.end()});
}

}  // namespace

bool looks_like_proto(std::string_view bytes) { return starts_as_module(bytes) || starts_as_wrapper(bytes); }

Model read_proto(std::string_view bytes, const Options& options) {
  try {
    const Message outer(bytes);
    return model_of("HloModuleProto", read_module(starts_as_module(bytes) ? outer : outer.message(1)),
                    options);
  } catch (const protozero::exception&) {
    fail_corrupt();
  }
}

}  // namespace ferrule::import::hlo
