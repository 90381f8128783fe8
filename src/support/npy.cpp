#include "support/npy.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/mapped_file.hpp"
#include "support/names.hpp"
#include "support/zip.hpp"

namespace ferrule {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
/// In the order of ElementType.
constexpr std::array<std::string_view, 15> kTypeCodes{"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4",
                                                      "u8", "f2", "V2", "f4", "f8", "c8", "c16"};

/// What follows `'key':` in the header, which is a Python dictionary.
std::string_view header_value(std::string_view header, std::string_view key) {
  const size_t start =
      header.find_first_not_of("'\": ", std::min(header.find(key), header.size()) + key.size());
  if (start == std::string_view::npos) fail("the array's header is damaged: it has no '{}'", key);
  return header.substr(start);
}

/// A sound array, but not of numbers that a tensor holds.
class OtherType : public Error {
 public:
  using Error::Error;
};

ElementType parse_type(std::string_view code) {
  if (code.starts_with('['))
    throw OtherType("this is a structured array; save each field as an array of its own");
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  if (code.starts_with('O'))
    throw OtherType("the array holds pickled Python objects, which are never loaded; save arrays of numbers");
  const auto* known = std::ranges::find(kTypeCodes, code);
  if (known == kTypeCodes.end())
    throw OtherType(fmt::format("the NumPy type '{}' is not supported; save arrays of numbers", code));
  return static_cast<ElementType>(FERRULE_BOOL + (known - kTypeCodes.begin()));
}

Dims parse_dims(std::string_view text) {
  Dims dims;
  text = text.substr(0, text.find(')'));
  for (size_t at = 0; (at = text.find_first_not_of("(, L", at)) != std::string_view::npos;) {
    const auto [end, error] = std::from_chars(&text[at], text.data() + text.size(), dims.emplace_back());
    if (error != std::errc()) fail("the array's header is damaged: its shape is unreadable");
    at = end - text.data();
  }
  return dims;
}

void swap_bytes(Tensor& tensor) {
  const int width = byte_width(real_type(tensor.type()));
  for (int64_t at = 0; at < tensor.byte_count(); at += width) {
    std::reverse(tensor.mutable_data() + at, tensor.mutable_data() + at + width);
  }
}

Tensor from_column_major(const Tensor& stored) {
  Tensor tensor(stored.type(), stored.dims());
  const int width = byte_width(stored.type());
  for (int64_t from = 0; from < stored.count(); ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (const int64_t extent : stored.dims()) {
      to = to * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(tensor.mutable_data() + to * width, stored.data() + from * width, width);
  }
  return tensor;
}

NpzContents decode_npz(std::string_view bytes) {
  if (bytes.empty()) fail("the file is empty; write it with numpy.savez");
  if (looks_like_npy(bytes)) return {{{"arr_0", decode_npy(bytes)}}};
  if (!looks_like_zip(bytes)) fail("this is not an .npz file; write it with numpy.savez");
  const ZipReader archive(bytes);
  NpzContents contents;
  size_t position = 0;
  for (std::string name : archive.names()) {
    const std::string entry = archive.read(position++);
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    try {
      contents.arrays.push_back({name, decode_npy(entry)});
    } catch (const OtherType& refusal) {
      contents.others[name] = fmt::format("array '{}': {}", name, refusal.what());
    } catch (Error& error) {
      add_place(error, fmt::format("array '{}'", name));
      throw;
    }
  }
  return contents;
}

template <class Decode>
auto decode_file(const std::filesystem::path& path, const Decode& decode) {
  try {
    return decode(MappedFile(path).bytes());
  } catch (Error& error) {
    add_place(error, path.string());
    throw;
  }
}

}  // namespace

bool looks_like_npy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Tensor decode_npy(std::string_view bytes) {
  if (!looks_like_npy(bytes)) fail("this is not a NumPy array; write it with numpy.save");
  const auto take = [&](uint64_t count) {
    if (count > bytes.size()) fail("the array is truncated; copy or write the file again");
    return std::exchange(bytes, bytes.substr(count)).substr(0, count);
  };
  const char major_version = take(kMagic.size() + 2)[kMagic.size()];
  const std::string_view length_bytes = take(major_version == 1 ? 2 : 4);
  uint32_t header_length = 0;
  std::memcpy(&header_length, length_bytes.data(), length_bytes.size());
  const std::string_view header = take(header_length);

  std::string_view code = header_value(header, "descr");
  code = code.substr(0, code.find_first_of("'\""));
  const ElementType type = parse_type(code);
  const Dims dims = parse_dims(header_value(header, "shape"));
  Tensor tensor = Tensor::from_bytes(type, dims, take(element_count(dims) * byte_width(type)).data());
  if (code.starts_with('>')) swap_bytes(tensor);
  return header_value(header, "fortran_order").starts_with("True") ? from_column_major(tensor) : tensor;
}

std::string encode_npy(const Tensor& tensor) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kPrefixBytes = kMagic.size() + 4;
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   kTypeCodes.at(static_cast<int>(tensor.type()) - FERRULE_BOOL),
                                   fmt::join(tensor.dims(), ", "), tensor.rank() == 1 ? "," : "");
  header.append(kAlignment - 1 - (kPrefixBytes + header.size()) % kAlignment, ' ').push_back('\n');
  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  return bytes.append(header).append(reinterpret_cast<const char*>(tensor.data()), tensor.byte_count());
}

Tensor read_npy(const std::filesystem::path& path) { return decode_file(path, decode_npy); }

NpzContents read_npz_numbers(const std::filesystem::path& path) { return decode_file(path, decode_npz); }

std::vector<NamedTensor> read_npz(const std::filesystem::path& path) {
  NpzContents contents = read_npz_numbers(path);
  if (!contents.others.empty()) fail("{}: {}", path.string(), contents.others.begin()->second);
  return std::move(contents.arrays);
}

void write_npz(const std::filesystem::path& path, const std::vector<NamedTensor>& arrays) {
  std::vector<std::pair<std::string, std::string>> entries;
  UniqueNames names;
  for (auto [name, value] : arrays) {
    std::ranges::replace(name, '\0', '_');
    entries.emplace_back(names.claim(name) + ".npy", encode_npy(value));
  }
  replace_file(path, write_zip(entries));
}

}  // namespace ferrule
