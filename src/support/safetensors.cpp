// The format: a little-endian 64-bit length, a JSON header of that length, and the tensors' bytes.
#include "support/safetensors.hpp"

#include <fstream>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/json.hpp"
#include "support/utility.hpp"

namespace ferrule {
namespace {

using Json = CheckedJson<std::map>;

constexpr size_t kLengthBytes = 8;

/// In the order of ElementType. C128 is our own.
const std::vector<std::string>& type_names() {
  static const std::vector<std::string> kNames{"BOOL", "I8",  "I16",  "I32", "I64", "U8",  "U16", "U32",
                                               "U64",  "F16", "BF16", "F32", "F64", "C64", "C128"};
  return kNames;
}

ElementType element_type(const std::string& name) {
  const auto found = std::ranges::find(type_names(), name);
  if (found == type_names().end()) fail("the element type {} is not supported; save it as F32", name);
  return static_cast<ElementType>(FERRULE_BOOL + (found - type_names().begin()));
}

Tensor read_tensor(const MappedFile& file, std::string_view data, const Json& entry) {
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
    const auto header = parse_json<Json>(rest.substr(0, length));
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

void write_safetensors(const std::filesystem::path& path, std::vector<NamedTensor> arrays) {
  // With the widest elements first, every array is aligned.
  std::ranges::sort(arrays, {}, [](const NamedTensor& array) {
    return std::pair(-byte_width(array.value.type()), std::string_view(array.name));
  });
  nlohmann::ordered_json header = nlohmann::ordered_json::object();
  int64_t end = 0;
  for (const auto& [name, value] : arrays) {
    header[name] = {{"dtype", type_names()[static_cast<int>(value.type()) - FERRULE_BOOL]},
                    {"shape", value.dims()},
                    {"data_offsets", {end, end + value.byte_count()}}};
    end += value.byte_count();
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const nlohmann::json::exception&) {
    fail("{}: a weight's name is not UTF-8; rename it in the model", path.filename().string());
  }
  const int64_t length = round_up(std::ssize(text), kLengthBytes);
  text.resize(length, ' ');
  std::ofstream stream(path, std::ios::binary);
  stream.write(reinterpret_cast<const char*>(&length), kLengthBytes) << text;
  for (const NamedTensor& array : arrays)
    stream.write(reinterpret_cast<const char*>(array.value.data()), array.value.byte_count());
  stream.close();
  if (stream.fail()) fail("{}: cannot be written: {}", path.string(), last_system_error());
}

}  // namespace ferrule
