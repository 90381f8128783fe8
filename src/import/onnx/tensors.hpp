#pragma once

#include <map>

#include "import/onnx/proto.hpp"
#include "support/mapped_file.hpp"
#include "support/tensor.hpp"

namespace ferrule::import::onnx {

/// Fails, naming the type, if there is none for this `TensorProto.DataType`.
ElementType element_type(int64_t data_type);

/// Makes the tensors of one model. Raw and external data is not copied.
class TensorReader {
 public:
  explicit TensorReader(MappedFile model) : model_(std::move(model)) {}
  Tensor read(const TensorProto& proto);

 private:
  Tensor read_external(const TensorProto& proto, ElementType type);
  const MappedFile& external_file(std::string_view location);

  MappedFile model_;
  std::map<std::string_view, MappedFile> external_files_;
};

}  // namespace ferrule::import::onnx
