#include "import/torch/shared_storage.hpp"

#include "ir/builder.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::torch {
namespace {

ir::Shape examples(const std::vector<Extent>& extents) {
  return map_each(extents, [](const Extent& extent) { return ir::Size(extent.example); });
}

/// The offset after its last element.
int64_t end_of(const TensorMeta& meta) {
  int64_t end = meta.offset.example + 1;
  for (size_t k = 0; k < meta.sizes.size(); ++k) {
    if (meta.sizes[k].example == 0) return 0;
    end += (meta.sizes[k].example - 1) * meta.strides[k].example;
  }
  return end;
}

/// Marks the bytes of its elements, along the axes from `axis` on.
void mark(std::vector<bool>& bytes, const TensorMeta& meta, size_t axis, int64_t offset) {
  if (axis == meta.sizes.size()) {
    const int width = byte_width(meta.element());
    std::fill_n(bytes.begin() + offset * width, width, true);
    return;
  }
  const int64_t stride = meta.strides[axis].example;
  for (int64_t i = 0; i < (stride == 0 ? 1 : meta.sizes[axis].example); ++i)
    mark(bytes, meta, axis + 1, offset + i * stride);
}

std::vector<bool> bytes_of(const TensorMeta& meta) {
  std::vector<bool> bytes(end_of(meta) * byte_width(meta.element()));
  if (!bytes.empty()) mark(bytes, meta, 0, meta.offset.example);
  return bytes;
}

}  // namespace

bool overlap(const StoredTensor& a, const StoredTensor& b) {
  if (a.entry != b.entry || a == b) return a == b;
  if (a.meta.dtype == b.meta.dtype &&
      std::min(end_of(a.meta), end_of(b.meta)) <= std::max(a.meta.offset.example, b.meta.offset.example)) {
    return false;
  }
  const std::vector<bool> first = bytes_of(a.meta);
  const std::vector<bool> second = bytes_of(b.meta);
  for (size_t i = 0; i < std::min(first.size(), second.size()); ++i) {
    if (first[i] && second[i]) return true;
  }
  return false;
}

void share_storages(const std::vector<std::pair<const StoredTensor*, Handle*>>& tensors) {
  std::map<std::string, std::vector<std::pair<const TensorMeta*, Handle*>>> groups;
  for (const auto& [stored, handle] : tensors) {
    const auto meets = [&](const auto& other) {
      return *other.first != *stored && overlap(*other.first, *stored);
    };
    if (std::ranges::any_of(tensors, meets)) groups[stored->entry].emplace_back(&stored->meta, handle);
  }
  for (const auto& [entry, members] : groups) {
    const ir::Value first = members[0].second->read();
    int64_t length = 0;
    for (const auto& [meta, handle] : members) {
      if (meta->element() != first.element()) {
        fail(
            "the model changes a stored tensor that is also stored as a view of another type; keep only one, "
            "and "
            "make the view in forward()");
      }
      length = std::max(length, end_of(*meta));
    }
    const Handle storage(full(first.graph(), {first.element(), {length}}, 0));
    for (const auto& [meta, handle] : members) {
      const Handle view = storage.alias(
          strided_view(storage.read(), examples(meta->sizes), examples(meta->strides), meta->offset.example));
      view.write(handle->read());
      *handle = view;
    }
  }
}

}  // namespace ferrule::import::torch
