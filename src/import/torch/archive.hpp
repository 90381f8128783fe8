#pragma once

#include "import/torch/program.hpp"
#include "support/limits.hpp"
#include "support/mapped_file.hpp"
#include "support/tensor.hpp"
#include "support/zip.hpp"

namespace ferrule::import::torch {

/// The entries of a .pt2 file. Pickled ones are never read.
class Archive {
 public:
  explicit Archive(MappedFile file);

  Program program() const { return parse_program(read_json("models/" + model_ + ".json")); }
  /// By the names that they would otherwise have. Only `ferrule.compile` writes them, for a live module.
  std::map<std::string, std::string> size_names() const;
  /// A parameter, buffer or constant. Two names for one tensor give equal results.
  const StoredTensor& find(const std::string& name) const;
  /// One that lies in row-major order is not copied.
  Tensor load(const StoredTensor& stored);

 private:
  size_t index_of(const std::string& entry) const;
  std::string read(const std::string& entry) const { return zip_.read(index_of(entry)); }
  std::string read_json(const std::string& entry) const;

  MappedFile file_;
  ZipReader zip_;
  limits::Unfolding copies_;  ///< Tensors may share an entry, and strides may repeat its elements.
  std::map<std::string, size_t> entries_;  ///< Without the top folder.
  std::string model_;
  std::map<std::string, StoredTensor> tensors_;
};

}  // namespace ferrule::import::torch
