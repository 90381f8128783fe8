#pragma once

#include <map>

#include "import/onnx/proto.hpp"
#include "support/mapped_file.hpp"
#include "support/tensor.hpp"

namespace ferrule::import::onnx {

/// Fails, naming the type, if there is none for this `TensorProto.DataType`.
ElementType element_type(int64_t data_type);
/// I8 for INT4, and U8 for UINT4.
std::optional<ElementType> holder_of_four_bits(int64_t data_type);
/// Either of these, if there is one.
std::optional<ElementType> stored_type(int64_t data_type);

/// Makes the tensors of one model. Raw and external data is not copied.
class TensorReader {
 public:
  explicit TensorReader(MappedFile model) : model_(std::move(model)) {}
  Tensor read(const TensorProto& proto);
  /// The bytes of a tensor of four bits: with half its last axis if that is even, and else as one list.
  Tensor read_packed(TensorProto proto);

 private:
  Tensor read_external(const TensorProto& proto, ElementType type);
  const MappedFile& external_file(std::string_view location);

  MappedFile model_;
  std::map<std::string_view, MappedFile> external_files_;
};

}  // namespace ferrule::import::onnx
