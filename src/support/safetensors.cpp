// The format: a little-endian 64-bit length, a JSON header of that length, and the tensors' bytes.
#include "support/safetensors.hpp"

#include <nlohmann/json.hpp>

#include "support/error.hpp"

namespace ferrule {
namespace {

constexpr size_t kLengthBytes = 8;

ElementType element_type(const std::string& name) {
  using enum ElementType;
  static const std::map<std::string, ElementType> kTypes{
      {"BOOL", Bool}, {"I8", I8},   {"I16", I16}, {"I32", I32},   {"I64", I64}, {"U8", U8},   {"U16", U16},
      {"U32", U32},   {"U64", U64}, {"F16", F16}, {"BF16", BF16}, {"F32", F32}, {"F64", F64}, {"C64", C64}};
  if (!kTypes.contains(name)) fail("the element type {} is not supported; save it as F32", name);
  return kTypes.at(name);
}

Tensor read_tensor(const MappedFile& file, std::string_view data, const nlohmann::json& entry) {
  const ElementType type = element_type(entry.at("dtype"));
  const Dims dims = entry.at("shape");
  const int64_t begin = entry.at("data_offsets").at(0);
  const int64_t end = entry.at("data_offsets").at(1);
  if (end > std::ssize(data))
    fail("its bytes lie past the end, so the file is truncated; copy or download it again");
  if (begin < 0 || begin > end || end - begin != element_count(dims) * byte_width(type)) {
    fail("its bytes, from {} to {}, do not match its shape [{}]; save the file again", begin, end,
         fmt::join(dims, ","));
  }
  return {type, dims, file.share(data.substr(begin))};
}

}  // namespace

bool looks_like_safetensors(std::string_view bytes) {
  return bytes.size() > kLengthBytes && bytes[kLengthBytes] == '{' && bytes[kLengthBytes - 1] == 0;
}

std::vector<NamedTensor> read_safetensors(const MappedFile& file) {
  uint64_t length = 0;
  std::memcpy(&length, file.bytes().data(), kLengthBytes);
  const std::string_view rest = file.bytes().substr(kLengthBytes);
  if (length > rest.size()) fail("the safetensors header is truncated; copy or download the file again");
  std::vector<NamedTensor> tensors;
  try {
    const nlohmann::json header = nlohmann::json::parse(rest.substr(0, length));
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") continue;
      try {
        tensors.push_back({name, read_tensor(file, rest.substr(length), entry)});
      } catch (Error& error) {
        add_place(error, fmt::format("array '{}'", name));
        throw;
      }
    }
  } catch (const nlohmann::json::exception& error) {
    fail("the safetensors header is damaged ({}); save the file again", error.what());
  }
  return tensors;
}

}  // namespace ferrule
