#include "import/torch/archive.hpp"

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::torch {
namespace {

Dims fixed(const std::vector<Extent>& extents) {
  return map_each(extents, [](const Extent& extent) {
    if (!extent.expression.empty() || extent.example < 0)
      fail("its layout is damaged; export the model again");
    return extent.example;
  });
}

void check_fits(const Dims& dims, const Dims& strides, int64_t offset, int64_t available) {
  __int128 last = offset;
  for (size_t k = 0; k < dims.size(); ++k) last += static_cast<__int128>(dims[k] - 1) * strides[k];
  if (last >= available) {
    fail("its shape [{}] reaches element {}, but its bytes hold {}; export the model again",
         fmt::join(dims, ","), last, available);
  }
}

bool is_row_major(const Dims& dims, const Dims& strides) {
  int64_t step = 1;
  for (size_t k = dims.size(); k-- > 0; step *= dims[k]) {
    if (dims[k] != 1 && strides[k] != step) return false;
  }
  return true;
}

Tensor gather_strided(ElementType type, const Dims& dims, const Dims& strides, const char* first) {
  Tensor tensor(type, dims);
  const int width = byte_width(type);
  Dims index(dims.size(), 0);
  for (int64_t i = 0, at = 0; i < tensor.count(); ++i) {
    std::memcpy(tensor.mutable_data() + i * width, first + at * width, width);
    for (size_t k = dims.size(); k-- > 0;) {
      if (++index[k] < dims[k]) {
        at += strides[k];
        break;
      }
      at -= strides[k] * (std::exchange(index[k], 0) - 1);
    }
  }
  return tensor;
}

}  // namespace

Archive::Archive(MappedFile file)
    : file_(std::move(file)), zip_(file_.bytes()), copies_(file_.bytes().size()) {
  std::vector<std::string> models;
  for (size_t i = 0; i < zip_.names().size(); ++i) {
    const std::filesystem::path entry = zip_.names()[i].substr(zip_.names()[i].find('/') + 1);
    entries_[entry.string()] = i;
    if (entry.parent_path() == "models" && entry.extension() == ".json")
      models.push_back(entry.stem().string());
  }
  if (models.empty())
    fail("this archive holds no exported program, as AOTInductor's do not; save one with torch.export.save");
  if (models.size() > 1 && !contains(models, "model")) {
    fail("this archive holds several programs ({}); save each by itself with torch.export.save",
         fmt::join(models, ", "));
  }
  model_ = models.size() == 1 ? models[0] : "model";
  if (entries_.contains("byteorder") && read("byteorder") != "little")
    fail("it was written on a big-endian machine; export it on a little-endian one");
  for (const std::string_view kind : {"weights", "constants"}) {
    const std::string config = fmt::format("data/{0}/{1}_{0}_config.json", kind, model_);
    if (!entries_.contains(config))
      fail("its {} are pickled, as before PyTorch 2.9; export it again with 2.9 or later", kind);
    for (auto& [name, stored] : parse_stored_tensors(read_json(config))) {
      stored.entry = fmt::format("data/{}/{}", kind, stored.entry);
      tensors_[name] = stored;
    }
  }
}

size_t Archive::index_of(const std::string& entry) const {
  if (!entries_.contains(entry)) fail("the archive lacks the entry '{}'; export the model again", entry);
  return entries_.at(entry);
}

std::string Archive::read_json(const std::string& entry) const {
  limits::Unfolding(file_.bytes().size(), limits::kJsonBytesPerStored).add(zip_.length(index_of(entry)));
  return read(entry);
}

std::map<std::string, std::string> Archive::size_names() const {
  const std::string entry = "extra/ferrule_size_names.json";
  return parse_size_names(entries_.contains(entry) ? read_json(entry) : "{}");
}

const StoredTensor& Archive::find(const std::string& name) const {
  if (!tensors_.contains(name)) fail("the archive does not hold it; export the model again");
  return tensors_.at(name);
}

Tensor Archive::load(const StoredTensor& stored) {
  if (stored.is_pickled)
    fail("it is pickled, as tensor subclasses are, and is never loaded; export the model with plain tensors");
  const ElementType type = stored.meta.element();
  const Dims dims = fixed(stored.meta.sizes);
  const Dims strides = fixed(stored.meta.strides);
  if (element_count(dims) == 0) return {type, dims};
  const std::optional<std::string_view> in_place = zip_.locate(index_of(stored.entry));
  const std::string inflated = in_place ? "" : read(stored.entry);
  const std::string_view bytes = in_place.value_or(inflated);
  const int64_t offset = fixed({stored.meta.offset})[0];
  check_fits(dims, strides, offset, std::ssize(bytes) / byte_width(type));
  const std::string_view own = bytes.substr(offset * byte_width(type));
  if (in_place && is_row_major(dims, strides)) return {type, dims, file_.share(own)};
  copies_.add(element_count(dims) * byte_width(type));
  return gather_strided(type, dims, strides, own.data());
}

}  // namespace ferrule::import::torch
