#pragma once

#include <memory>

#include "import/torch/program.hpp"
#include "ir/graph.hpp"

namespace ferrule::import::torch {

/// A PyTorch tensor: a view of a storage that others may share and change. A storage is the IR value that it
/// holds now, and a view is the chain of IR views from that value, which is replayed after a change and
/// inverted to make one.
class Handle {
 public:
  Handle() = default;
  /// With a storage of its own.
  explicit Handle(ir::Value value) : storage_(std::make_shared<Storage>(value)), base_(value), view_(value) {}

  explicit operator bool() const { return !!view_; }
  bool is_shared() const { return storage_.use_count() > 1; }
  bool shares_storage(const Handle& other) const { return storage_ == other.storage_; }
  /// Whether the chain conjugates, as PyTorch's conjugate and negative bits say.
  bool is_conjugated() const;
  ir::Value read() const;
  void write(ir::Value update) const;
  /// A write that the program makes only for some sizes, and that `was_written` does not count.
  void mirror(ir::Value update) const;
  bool was_written() const { return storage_->was_written; }
  bool can_be_written() const;
  ir::Value stored() const { return storage_->value; }
  /// Whether views alone lead from what `read` gave to `x`.
  bool has_view(ir::Value x) const;
  /// `view` was made from what `read` gave.
  Handle alias(ir::Value view) const;

 private:
  struct Storage {
    ir::Value value;
    bool was_written = false;
  };

  std::shared_ptr<Storage> storage_;
  mutable ir::Value base_;
  mutable ir::Value view_;
};

using Handles = std::vector<Handle>;

/// The conjugate, as a step that a chain can invert.
ir::Value conjugate_view(ir::Value z);
/// PyTorch's `as_strided`, of a list.
ir::Value strided_view(ir::Value storage, const ir::Shape& shape, const ir::Shape& strides,
                       const ir::Size& offset);

bool is_contiguous(const TensorMeta& meta);
/// Whether PyTorch's `reshape` gives a view, not a copy, for the export's example.
bool reshapes_in_place(const TensorMeta& from, const TensorMeta& to);

}  // namespace ferrule::import::torch
