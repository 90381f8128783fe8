#pragma once

#include <initializer_list>
#include <optional>
#include <set>
#include <string_view>

#include "import/onnx/proto.hpp"
#include "import/onnx/tensors.hpp"
#include "interpreter/known_values.hpp"
#include "ir/builder.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::onnx {

/// What all the nodes of a model share.
struct Context {
  Context(const ir::Function& into, const MappedFile& file) : function(into), tensors(file) {}

  const ir::Function& function;
  TensorReader tensors;
  interpreter::KnownValues known;
};

/// A node as its lowering sees it. Every accessor fails with an Error if the node lacks what is asked for.
class Node {
 public:
  /// An input that is left out is a null value.
  Node(Context& context, const NodeProto& proto, int64_t opset, ir::Values inputs)
      : context_(context), proto_(proto), opset_(opset), inputs_(std::move(inputs)) {}

  ir::Graph& graph() const { return *context_.function.graph; }
  int64_t opset() const { return opset_; }
  int output_count() const { return static_cast<int>(proto_.outputs.size()); }
  bool has_output(int position) const {
    return position < output_count() && !proto_.outputs[position].empty();
  }
  /// As ir::require, but a condition that never holds is an error at once.
  void require(const ir::Size& condition, std::string message, std::vector<ir::Size> details) const;

  bool has_input(int position) const { return position < inputs_.size() && inputs_[position]; }
  ir::Value input(int position) const;
  /// All of them, and at least one.
  const ir::Values& inputs() const;
  /// An input of one element, with no axes.
  ir::Value scalar_input(int position) const { return reshape(input(position), {}); }

  // Inputs that decide a size. All but the first throw NeedsConstant if that takes a model input's value.
  std::optional<ir::Shape> try_sizes(int position) const { return context_.known.sizes(input(position)); }
  ir::Shape sizes(int position) const;
  ir::Size size(int position) const;
  Dims known_integers(int position) const;
  double known_number(int position) const;

  // Lists that were attributes in early opsets, and are inputs now. They are empty if the node has neither.
  ir::Shape sizes_from(std::string_view attribute, int position);
  Dims integers_from(std::string_view attribute, int position);

  const AttributeProto* find(std::string_view name);
  bool has(std::string_view name) { return find(name) != nullptr; }
  int64_t integer(std::string_view name);
  int64_t integer(std::string_view name, int64_t fallback) { return has(name) ? integer(name) : fallback; }
  bool flag(std::string_view name, bool fallback) { return has(name) ? integer(name) != 0 : fallback; }
  double number(std::string_view name, double fallback);
  Dims integers(std::string_view name) { return needed(name).integers; }
  /// One of `choices`, of which the first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices);
  Tensor tensor(std::string_view name);
  /// For attributes that do not change the result.
  void ignore(std::initializer_list<std::string_view> names) { read_.insert(names); }
  /// An attribute that the lowering never asked for, such as one from a later opset, might change the result.
  void check_attributes_were_read() const;

 private:
  const AttributeProto& needed(std::string_view name);
  Tensor known_tensor(ir::Value value, int position) const;

  Context& context_;
  const NodeProto& proto_;
  int64_t opset_;
  ir::Values inputs_;
  std::set<std::string_view> read_{"consumed_inputs"};  // A hint about memory, from the first opsets.
};

/// A negative axis counts from the end.
int to_axis(int64_t axis, int rank);
/// They must be distinct.
ir::Axes to_axes(const Dims& axes, int rank);

}  // namespace ferrule::import::onnx
