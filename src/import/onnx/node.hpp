#pragma once

#include <initializer_list>
#include <optional>
#include <set>
#include <string_view>

#include "import/import.hpp"
#include "import/onnx/proto.hpp"
#include "import/onnx/tensors.hpp"
#include "import/rank_cases.hpp"
#include "import/size_finder.hpp"
#include "interpreter/known_values.hpp"
#include "ir/builder.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::onnx {

/// What all the nodes of a model share.
struct Context {
  const ModelProto& model;
  const ir::Function& function;
  const Options& options;
  RankCase& rank_case;
  TensorReader tensors;
  interpreter::KnownValues known{};
  SizeFinder finder{function, known, options.most_extent};
  int depth = 0;           ///< Of subgraphs and calls.
  int64_t operations = 0;  ///< Lowered so far.
  int forks = 0;           ///< How often the rest of a graph was lowered for both sides of an `If`.
};

/// A tensor or a sequence of them. With neither, it is left out, or an empty optional.
struct Item {
  ir::Value tensor;
  std::optional<ir::Values> sequence;
  /// If their number may vary: elements that come before `sequence`, along its first axis.
  ir::Value stacked;
  /// If they differ in this axis, `stacked` has them joined along it instead, and cannot tell them apart.
  std::optional<int> joined_axis;
  bool has_four_bits = false;  ///< The tensor is INT4 or UINT4, held as I8 or U8.
  ir::Value packed;            ///< The bytes of such a tensor, if it is stored and its last axis is even.

  bool is_present() const { return tensor || sequence; }
  // Of a sequence.
  void check_even() const;
  ir::Size length() const;
  /// Fails unless the length is fixed.
  ir::Values elements() const;
  /// Fails unless there are elements, and of one shape.
  ir::Value as_stack() const;
};
using Items = std::vector<Item>;

Items to_items(const ir::Values& tensors);
/// Fails if one is no tensor.
ir::Values to_tensors(const Items& items);

/// Lowers a graph at the cursor, from its inputs to its outputs.
using Subgraph = std::function<Items(const Items& inputs)>;

/// The graph in which a node stands.
struct Surroundings {
  const GraphProto& graph;
  std::function<Items(const GraphProto& subgraph, const Items& inputs)> lower_subgraph;
  Subgraph lower_rest;  ///< From the node's outputs to the graph's.
};

/// A node as its lowering sees it. Every accessor fails with an Error if the node lacks what is asked for.
class Node {
 public:
  Node(Context& context, const NodeProto& proto, int64_t opset, Items inputs, Surroundings surroundings)
      : context_(context),
        proto_(proto),
        opset_(opset),
        inputs_(std::move(inputs)),
        surroundings_(std::move(surroundings)) {}

  Context& context() const { return context_; }
  const Surroundings& surroundings() const { return surroundings_; }
  ir::Graph& graph() const { return *context_.function.graph; }
  int64_t opset() const { return opset_; }
  int output_count() const { return static_cast<int>(proto_.outputs.size()); }
  bool has_output(int position) const {
    return position < output_count() && !proto_.outputs[position].empty();
  }
  /// As ir::require, but a condition that never holds is an error at once.
  void require(const ir::Size& condition, std::string message, std::vector<ir::Size> details) const;

  bool has_input(int position) const { return position < inputs_.size() && inputs_[position].is_present(); }
  ir::Value input(int position) const;
  std::string_view input_name(int position) const {
    return position < proto_.inputs.size() ? proto_.inputs[position] : "";
  }
  ir::Value input_or_null(int position) const { return has_input(position) ? input(position) : ir::Value{}; }
  ir::Value input_of_rank(int position, int rank) const;
  /// All of them, and at least one.
  ir::Values inputs() const;
  const Item& sequence(int position) const;
  const Items& items() const { return inputs_; }
  /// For a node that goes on as another operator.
  void replace_inputs(Items inputs) { inputs_ = std::move(inputs); }
  /// An input of one element, with no axes.
  ir::Value scalar_input(int position) const { return reshape(input(position), {}); }

  // Inputs that decide a size. All but the first throw NeedsConstant if that takes a model input's value;
  // `sizes` and `size` only if no call may find it.
  std::optional<ir::Shape> try_sizes(int position) const { return context_.known.sizes(input(position)); }
  ir::Shape sizes(int position) const { return context_.finder.extents(input(position)); }
  ir::Size size(int position) const;
  Dims known_integers(int position) const;
  double known_number(int position) const;
  /// A float is rounded towards zero, and saturates.
  int64_t known_integer(int position) const;
  std::vector<double> known_numbers(int position) const {
    return known_tensor(input(position), position).doubles();
  }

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
  Dims integers(std::string_view name, Dims fallback) {
    return has(name) ? integers(name) : std::move(fallback);
  }
  /// Empty if it is missing.
  std::vector<double> numbers(std::string_view name);
  std::string_view text(std::string_view name);
  int axis(int64_t fallback) { return to_axis(integer("axis", fallback), input(0).rank()); }
  Subgraph subgraph(std::string_view name);
  /// One of `choices`, of which the first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices);
  Tensor tensor(std::string_view name);
  /// For attributes that do not change the result.
  void ignore(std::initializer_list<std::string_view> names) { read_.insert(names); }
  // For variants of an operator that are not supported. `role` is the name in the operator's schema.
  void allow_only(std::string_view attribute, int64_t value);
  void refuse_input(int position, std::string_view role) const;
  void refuse_output(int position, std::string_view role) const;
  /// An attribute that the lowering never asked for, such as one from a later opset, might change the result.
  void check_attributes_were_read() const;

 private:
  const AttributeProto& needed(std::string_view name);
  Tensor known_tensor(ir::Value value, int position) const;

  Context& context_;
  const NodeProto& proto_;
  int64_t opset_;
  Items inputs_;
  Surroundings surroundings_;
  std::set<std::string_view> read_{"consumed_inputs"};  // A hint about memory, from the first opsets.
};

}  // namespace ferrule::import::onnx
