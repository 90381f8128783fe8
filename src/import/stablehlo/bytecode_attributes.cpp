// The encodings of types, attributes and locations in the VHLO and builtin dialects.
#include "import/stablehlo/bytecode_tables.hpp"
#include "support/error.hpp"

namespace ferrule::import::stablehlo {
namespace {

using enum ElementType;

enum class VhloType : uint8_t { Complex = 1, Tensor = 20, TensorWithEncoding, Token, Tuple };
enum class BuiltinType : uint8_t { Integer, Complex = 9, Tensor = 13, TensorWithEncoding, Tuple };
enum class VhloAttribute : uint8_t {
  Array = 1,
  Boolean,
  Dictionary = 6,
  Float = 8,
  Integer,
  String = 14,
  Tensor
};
enum class BuiltinAttribute : uint8_t {
  Dictionary = 1,
  String,
  CallSite = 10,
  FileLineColumn,
  Fused,
  FusedWithMetadata,
  Name,
  FileRange = 22,
};

template <class Code>
Code code_of(uint64_t number) {
  return static_cast<Code>(std::min<uint64_t>(number, UINT8_MAX));
}

ValueType scalar(ElementType element) { return ValueType::tensor(element, {}); }

ValueType vhlo_scalar(uint64_t code) {
  static const std::map<uint64_t, ElementType> kSupported{
      {0, Bool}, {2, BF16}, {3, F16},  {4, F32}, {5, F64},  {9, I64},  {11, I8},
      {12, I16}, {13, I32}, {14, I64}, {16, U8}, {17, U16}, {18, U32}, {19, U64}};
  static const std::map<uint64_t, std::string> kOthers{
      {6, "f8E4M3FN"},   {7, "f8E5M2"},      {10, "i4"},         {15, "ui4"},           {24, "quant.uniform"},
      {25, "tensor<*>"}, {27, "f8E4M3FNUZ"}, {28, "f8E5M2FNUZ"}, {29, "f8E4M3B11FNUZ"}, {30, "quant.uniform"},
      {31, "i2"},        {32, "ui2"},        {34, "tf32"},       {35, "f8E4M3"},        {36, "f8E3M4"},
      {37, "f4E2M1FN"},  {38, "f6E2M3FN"},   {39, "f6E3M2FN"},   {40, "f8E8M0FNU"}};
  if (kSupported.contains(code)) return scalar(kSupported.at(code));
  return ValueType::unsupported(kOthers.contains(code) ? kOthers.at(code)
                                                       : fmt::format("number {} of VHLO", code));
}

ValueType builtin_integer(uint64_t width_and_sign) {
  constexpr uint64_t kUnsigned = 2;
  const uint64_t bits = width_and_sign >> 2;
  if (bits == 1) return scalar(Bool);
  if (bits != 8 && bits != 16 && bits != 32 && bits != 64)
    return ValueType::unsupported(fmt::format("i{}", bits));
  const int bytes = static_cast<int>(bits / 8);
  return scalar(width_and_sign % 4 == kUnsigned ? unsigned_type(bytes) : signed_type(bytes));
}

Attribute enumerator(uint64_t code, ByteReader& in) {
  static const std::map<uint64_t, std::vector<std::string>> kEnumerations{
      {3, {"EQ", "NE", "GE", "GT", "LE", "LT"}},
      {4, {"NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"}},
      {7, {"FFT", "IFFT", "RFFT", "IRFFT"}},
      {12, {"DEFAULT", "THREE_FRY", "PHILOX"}},
      {16, {"TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"}}};
  const auto names = kEnumerations.find(code);
  return names == kEnumerations.end() ? Attribute{} : Attribute{entry_at(names->second, in.varint())};
}

}  // namespace

std::string BytecodeTables::string_at(ByteReader& in) {
  const std::string_view string = entry_at(strings_, in.varint());
  unfolding_.add(string.size());
  return std::string(string);
}

ValueType BytecodeTables::type(uint64_t index) {
  const limits::NestingLevel level(depth_);
  const Entry& entry = entry_at(types_, index);
  unfolding_.add(sizeof(ValueType) + sizeof(int64_t) * entry.bytes.size());
  if (!entry.is_binary) {
    Scanner scanner(reader(entry.bytes).terminated_text(), ".");
    return AttributeParser(scanner).type();
  }
  if (entry.dialect == "vhlo") return vhlo_type(reader(entry.bytes));
  return entry.dialect == "builtin" ? builtin_type(reader(entry.bytes))
                                    : ValueType::unsupported(fmt::format("!{}", entry.dialect));
}

ValueType BytecodeTables::vhlo_type(ByteReader in) {
  const uint64_t code = in.varint();
  switch (code_of<VhloType>(code)) {
    case VhloType::Complex: return complex_type_of(in);
    case VhloType::TensorWithEncoding: in.varint(); [[fallthrough]];
    case VhloType::Tensor: return tensor_type(in);
    case VhloType::Token: return ValueType::tuple({});
    case VhloType::Tuple: return tuple_type(in);
  }
  return vhlo_scalar(code);
}

ValueType BytecodeTables::builtin_type(ByteReader in) {
  static const std::map<uint64_t, ElementType> kScalars{{1, I64}, {3, BF16}, {4, F16}, {5, F32}, {6, F64}};
  const uint64_t code = in.varint();
  switch (code_of<BuiltinType>(code)) {
    case BuiltinType::Integer: return builtin_integer(in.varint());
    case BuiltinType::Complex: return complex_type_of(in);
    case BuiltinType::TensorWithEncoding: in.varint(); [[fallthrough]];
    case BuiltinType::Tensor: return tensor_type(in);
    case BuiltinType::Tuple: return tuple_type(in);
  }
  return kScalars.contains(code) ? scalar(kScalars.at(code))
                                 : ValueType::unsupported(fmt::format("number {} of MLIR", code));
}

ValueType BytecodeTables::tensor_type(ByteReader& in) {
  Dims dims(in.count());
  for (int64_t& dim : dims) dim = std::max(in.signed_varint(), kDynamic);
  ValueType result = type(in.varint());
  result.dims = std::move(dims);
  return result;
}

ValueType BytecodeTables::tuple_type(ByteReader& in) {
  std::vector<ValueType> parts;
  for (size_t left = in.count(); left > 0; --left) parts.push_back(type(in.varint()));
  return ValueType::tuple(std::move(parts));
}

ValueType BytecodeTables::complex_type_of(ByteReader& in) {
  const ValueType part = type(in.varint());
  const bool is_known = part.kind == ValueType::Kind::Tensor && (part.element == F32 || part.element == F64);
  return is_known ? scalar(complex_type(part.element)) : ValueType::unsupported("complex");
}

Attribute BytecodeTables::attribute(uint64_t index) {
  const limits::NestingLevel level(depth_);
  const Entry& entry = entry_at(attributes_, index);
  unfolding_.add(sizeof(Attribute) + entry.bytes.size());
  if (entry.is_binary && entry.dialect == "vhlo") return vhlo_attribute(reader(entry.bytes));
  return entry.is_binary && entry.dialect == "builtin" ? builtin_attribute(reader(entry.bytes)) : Attribute{};
}

Attribute BytecodeTables::vhlo_attribute(ByteReader in) {
  const uint64_t code = in.varint();
  switch (code_of<VhloAttribute>(code)) {
    case VhloAttribute::Array: {
      AttributeList items;
      for (size_t left = in.count(); left > 0; --left) items.push_back(attribute(in.varint()));
      return {std::move(items)};
    }
    case VhloAttribute::Boolean: return {static_cast<int64_t>(in.varint())};
    case VhloAttribute::Dictionary: return dictionary(in);
    case VhloAttribute::Float:
    case VhloAttribute::Integer: return number(in);
    case VhloAttribute::String: return {string_at(in)};
    case VhloAttribute::Tensor: {
      const ValueType declared = type(in.varint());
      if (declared.kind != ValueType::Kind::Tensor) return {};
      return {Elements::from_bytes(declared.element, declared.dims, in.bytes(in.varint()))};
    }
  }
  return enumerator(code, in);
}

Attribute BytecodeTables::builtin_attribute(ByteReader in) {
  switch (code_of<BuiltinAttribute>(in.varint())) {
    case BuiltinAttribute::Dictionary: return dictionary(in);
    case BuiltinAttribute::String: return {string_at(in)};
    default: return {};
  }
}

Attribute BytecodeTables::dictionary(ByteReader& in) {
  Dictionary entries;
  for (size_t left = in.count(); left > 0; --left) {
    const std::string name = text(in.varint());
    entries.emplace_back(name, attribute(in.varint()));
  }
  return {std::move(entries)};
}

Attribute BytecodeTables::number(ByteReader& in) {
  const ValueType declared = type(in.varint());
  if (declared.kind != ValueType::Kind::Tensor || is_complex(declared.element)) return {};
  const int64_t bits = byte_width(declared.element) == 1 ? in.byte() : in.signed_varint();
  const Tensor value = Tensor::from_bytes(declared.element, {}, &bits);
  return is_float(value.type()) ? Attribute{value.double_at(0)} : Attribute{value.integer_at(0)};
}

std::string BytecodeTables::text(uint64_t attribute_index) {
  const Attribute value = attribute(attribute_index);
  return value.as<std::string>() ? *value.as<std::string>() : "";
}

const Location& BytecodeTables::location(uint64_t index) {
  const Entry& entry = entry_at(attributes_, index);
  if (!locations_[index]) {
    const limits::NestingLevel level(depth_);
    locations_[index] =
        entry.is_binary && entry.dialect == "builtin" ? decode_location(reader(entry.bytes)) : Location{};
  }
  unfolding_.add(locations_[index]->source.empty() ? locations_[index]->name.size()
                                                   : locations_[index]->source.size());
  return *locations_[index];
}

Location BytecodeTables::decode_location(ByteReader in) {
  const auto code = code_of<BuiltinAttribute>(in.varint());
  switch (code) {
    case BuiltinAttribute::CallSite: return {"", location(in.varint()).source};  // The innermost frame.
    case BuiltinAttribute::Fused:
    case BuiltinAttribute::FusedWithMetadata: return in.count() > 0 ? location(in.varint()) : Location{};
    case BuiltinAttribute::Name: return {text(in.varint()), location(in.varint()).source};
    case BuiltinAttribute::FileLineColumn:
    case BuiltinAttribute::FileRange: {
      const std::string file = text(in.varint());
      const bool has_line = code == BuiltinAttribute::FileLineColumn || in.count() > 0;
      return {"", has_line ? fmt::format("{}:{}", file, in.varint()) : file};
    }
    default: return {};
  }
}

}  // namespace ferrule::import::stablehlo
