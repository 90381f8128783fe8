// Builds nodes in their simplest form, and each only once.
#pragma once

#include <map>
#include <memory_resource>
#include <optional>
#include <unordered_map>

#include "interpreter/known_values.hpp"
#include "ir/graph.hpp"

namespace ferrule::optimize {

class Folder {
 public:
  /// Asked about each node that the usual rules leave as it is.
  using Rules = std::function<ir::Value(Folder&, const ir::Node&)>;

  explicit Folder(ir::Graph& graph, Rules further_rules = {})
      : graph_(graph), further_rules_(std::move(further_rules)) {}

  /// A value equal to `op` on `operands`, of the same type. The op has no region.
  ir::Value make(ir::Op op, const ir::Values& operands = {});
  /// Adds the constraint unless it always holds or has been checked already.
  void require(const ir::Require& constraint);
  /// Constants for the results of `node`, if they can be had at a modest price; otherwise none.
  ir::Values fold_constants(const ir::Node& node);

  /// Runs `build` for a new region, and then forgets the nodes made in it.
  ir::Values in_scope(const std::function<ir::Values()>& build);
  void declare_index(ir::Value index, const ir::Size& count);

  /// The elements of `value`, if they follow from the function's sizes.
  std::optional<std::vector<ir::Size>> sizes(ir::Value value);
  /// True if both are known to hold the same integers.
  bool same_integers(ir::Value a, ir::Value b);

  ir::Value reshape(ir::Value x, const ir::Shape& shape) { return make(ir::Reshape{shape}, {x}); }
  /// `axes` may come in any order.
  ir::Value broadcast(ir::Value x, const ir::Shape& shape, const ir::Axes& axes = {});
  ir::Value full(const ir::Type& type, double number);
  ir::Value binary(ir::BinaryOp op, ir::Value a, ir::Value b) { return make(ir::Binary{op}, {a, b}); }

 private:
  static constexpr int kNoEntry = -1;

  struct Entry {
    const ir::Node* node;
    ir::Value result;
    size_t hash;
    int earlier;  ///< The position of the entry before it with the same hash.
  };

  template <class Predicate>
  const Entry* find(size_t hash, const Predicate& is_same) const;
  void remember(size_t hash, const ir::Node& node, ir::Value result);
  ir::Value simplest(const ir::Node& node);
  ir::Value fold_sizes(const ir::Node& node);
  ir::Value fold_index(const ir::Node& node);

  ir::Graph& graph_;
  int64_t given_elements_ = 0;   ///< Of the constants that were not folded here.
  int64_t folded_elements_ = 0;  ///< Of the large ones that were.
  Rules further_rules_;
  interpreter::KnownValues known_{interpreter::KnownValues::Purpose::Folding};
  std::map<ir::Size, ir::Value, ir::SizeOrder> indices_;  ///< By the variable that stands for each.
  std::vector<Entry> entries_;                            ///< Those of the open scopes, in order.
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<size_t, int> latest_{&arena_};  ///< The position of the last entry of each hash.
};

/// True if results of these static types are worth keeping in place of the `stored` elements behind the
/// inputs.
bool is_modest_to_fold(int64_t stored, const std::vector<ir::Type>& inputs,
                       const std::vector<ir::Type>& results);

/// The one element of a constant whose elements are all the same.
const Tensor* splat_of(ir::Value value);

// The rules. Each gives a value to use in place of the node's result, or none.

ir::Value simplify_elementwise(Folder& folder, const ir::Node& node);
ir::Value simplify_indexing(Folder& folder, const ir::Node& node);
ir::Value simplify_structure(Folder& folder, const ir::Node& node);

}  // namespace ferrule::optimize
