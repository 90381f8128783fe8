#include "import/onnx/tensors.hpp"

#include <array>

#include "support/error.hpp"
#include "support/numbers.hpp"

namespace ferrule::import::onnx {
namespace {

namespace fs = std::filesystem;
using enum ElementType;

struct DataType {
  std::string_view name;
  std::optional<ElementType> element;
};

/// By number.
constexpr std::array<DataType, 27> kDataTypes{{{"UNDEFINED"},
                                               {"FLOAT", F32},
                                               {"UINT8", U8},
                                               {"INT8", I8},
                                               {"UINT16", U16},
                                               {"INT16", I16},
                                               {"INT32", I32},
                                               {"INT64", I64},
                                               {"STRING"},
                                               {"BOOL", Bool},
                                               {"FLOAT16", F16},
                                               {"DOUBLE", F64},
                                               {"UINT32", U32},
                                               {"UINT64", U64},
                                               {"COMPLEX64", C64},
                                               {"COMPLEX128", C128},
                                               {"BFLOAT16", BF16},
                                               {"FLOAT8E4M3FN"},
                                               {"FLOAT8E4M3FNUZ"},
                                               {"FLOAT8E5M2"},
                                               {"FLOAT8E5M2FNUZ"},
                                               {"UINT4"},
                                               {"INT4"},
                                               {"FLOAT4E2M1"},
                                               {"FLOAT8E8M0"},
                                               {"UINT2"},
                                               {"INT2"}}};

constexpr int kBytes = 2;
static_assert(kDataTypes[kBytes].element == U8);

DataType data_type_of(int64_t number) {
  return number >= 0 && number < kDataTypes.size() ? kDataTypes[number] : DataType{};
}

uint64_t byte_count(const TensorProto& proto, ElementType type) {
  return element_count(proto.dims) * byte_width(type);
}

void check_length(const TensorProto& proto, ElementType type, uint64_t length) {
  if (length == byte_count(proto, type)) return;
  fail("it is {}[{}], which takes {} bytes, but has {}; export the model again", to_string(type),
       fmt::join(proto.dims, ","), byte_count(proto, type), length);
}

uint64_t external_number(const TensorProto& proto, std::string_view key, uint64_t value) {
  const auto entry = proto.external_data.find(key);
  if (entry == proto.external_data.end()) return value;
  const std::string_view text = entry->second;
  if (!parse_whole(text, value))
    fail("the {} of its external data is '{}', which is no byte count", key, text);
  return value;
}

bool leaves_folder(const fs::path& relative) {
  return relative.empty() || relative.is_absolute() || *relative.lexically_normal().begin() == "..";
}

/// Links may lead to anywhere below the model's folder, or below the folder that the model itself is linked
/// from, as in a download cache.
bool is_beside(const fs::path& data, const fs::path& model) {
  std::error_code error;
  const fs::path real = fs::canonical(data, error);
  if (error) return true;  // Opening it reports why.
  const fs::path folder = fs::canonical(fs::absolute(model).parent_path(), error);
  return !leaves_folder(real.lexically_relative(folder)) ||
         !leaves_folder(real.lexically_relative(fs::canonical(model, error).parent_path()));
}

}  // namespace

std::optional<ElementType> holder_of_four_bits(int64_t data_type) {
  const std::string_view name = data_type_of(data_type).name;
  if (name != "INT4" && name != "UINT4") return std::nullopt;
  return name == "INT4" ? I8 : U8;
}

std::optional<ElementType> stored_type(int64_t data_type) {
  const std::optional<ElementType> holder = holder_of_four_bits(data_type);
  return holder ? holder : data_type_of(data_type).element;
}

ElementType element_type(int64_t data_type) {
  const DataType known = data_type_of(data_type);
  if (known.element) return *known.element;
  if (holder_of_four_bits(data_type)) {
    fail(
        "the element type {} is not supported here, but only for what is stored or comes from a "
        "QuantizeLinear; use integers of 8 bits",
        known.name);
  }
  fail(
      "the element type {} is not supported; export the model with bool, integers of 8 bits or more, or "
      "floats of 16 bits or more",
      known.name.empty() ? std::to_string(data_type) : std::string(known.name));
}

Tensor TensorReader::read(const TensorProto& proto) {
  try {
    const ElementType type = element_type(proto.data_type);
    if (proto.is_external) return read_external(proto, type);
    if (proto.raw_data) {
      check_length(proto, type, proto.raw_data->size());
      return {type, proto.dims, model_.share(*proto.raw_data)};
    }
    if (real_type(type) == F32 || real_type(type) == F64) {
      check_length(proto, type, proto.float_bytes.size());
      return Tensor::from_bytes(type, proto.dims, proto.float_bytes.data());
    }
    check_length(proto, type, proto.integers.size() * byte_width(type));
    // A 16-bit float is stored as its bits.
    return Tensor::from_integers(is_half(type) ? U16 : type, proto.dims, proto.integers)
        .viewed_as(type, proto.dims);
  } catch (Error& error) {
    if (!proto.name.empty()) add_place(error, fmt::format("tensor '{}'", proto.name));
    throw;
  }
}

Tensor TensorReader::read_packed(TensorProto proto) {
  const int64_t count = element_count(proto.dims);
  if (!proto.dims.empty() && proto.dims.back() % 2 == 0) {
    proto.dims.back() /= 2;
  } else {
    proto.dims = {(count + 1) / 2};
  }
  proto.data_type = kBytes;
  return read(proto);
}

Tensor TensorReader::read_external(const TensorProto& proto, ElementType type) {
  if (!proto.external_data.contains("location")) fail("its data is external, but no file is named");
  const MappedFile& file = external_file(proto.external_data.at("location"));
  const uint64_t offset = external_number(proto, "offset", 0);
  const uint64_t length = external_number(proto, "length", byte_count(proto, type));
  check_length(proto, type, length);
  if (offset > file.bytes().size() || length > file.bytes().size() - offset) {
    fail("{} is truncated: it has {} bytes, and {} are wanted from byte {}; copy it again",
         file.path().string(), file.bytes().size(), length, offset);
  }
  return {type, proto.dims, file.share(file.bytes().substr(offset, length))};
}

const MappedFile& TensorReader::external_file(std::string_view location) {
  if (const auto open = external_files_.find(location); open != external_files_.end()) return open->second;
  const fs::path path = model_.path().parent_path() / location;
  if (location.find('\0') != std::string_view::npos || leaves_folder(location) ||
      !is_beside(path, model_.path())) {
    fail("its data file '{}' lies outside the model's folder; save the model with its data beside it",
         location);
  }
  if (std::error_code error; !fs::is_regular_file(path, error)) {
    fail("its data file '{}' is missing; copy that file into the model's folder", location);
  }
  try {
    return external_files_.emplace(location, MappedFile(path)).first->second;
  } catch (Error& error) {
    add_place(error, path.string());
    throw;
  }
}

}  // namespace ferrule::import::onnx
