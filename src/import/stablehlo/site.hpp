// What the handler of an op works with.
#pragma once

#include "import/stablehlo/lowering.hpp"
#include "interpreter/known_values.hpp"
#include "ir/builder.hpp"

namespace ferrule::import::stablehlo {

/// The state of one function's lowering.
class Lowering {
 public:
  Lowering(const Module& module, const OpTable& table, ir::Function& target);

  /// Lowers a block at the cursor. Arguments and results are flattened.
  ir::Values inline_block(const Block& block, const ir::Values& arguments);

 private:
  friend class Site;

  void lower(const Operation& op);
  /// Shares out flattened values, each checked against its declared type.
  void define(const std::vector<ValueId>& ids, const ir::Values& values);
  ir::Values flattened(const std::vector<ValueId>& ids) const;

  const Module& module_;
  const OpTable& table_;
  ir::Function& target_;
  interpreter::KnownValues known_;
  std::vector<std::optional<ir::Values>> values_;
  int depth_ = 0;
  int64_t operations_ = 0;  ///< Lowered so far.
  bool error_has_place_ = false;
};

/// One op, with its operands lowered. Whatever is missing or of the wrong kind is the file's fault, and
/// fails.
class Site {
 public:
  Site(Lowering& lowering, const Operation& operation);
  /// The same op on other operands.
  Site(const Site& site, ir::Values others)
      : op(site.op), operands(std::move(others)), lowering_(site.lowering_) {}

  /// Another op in the same place.
  Site(const Site& site, const Operation& other, ir::Values its_operands)
      : op(other), operands(std::move(its_operands)), lowering_(site.lowering_) {}

  const Operation& op;
  const ir::Values operands;  ///< With tuples flattened, and no tokens.

  ir::Graph& graph() const { return *lowering_.target_.graph; }
  const Module& module() const { return lowering_.module_; }
  ir::Value operand(size_t position) const;
  /// The declared types of the flattened results.
  std::vector<ValueType> result_types() const;
  ValueType result_type(size_t position = 0) const;
  /// For a result whose declared shape must be static.
  ir::Shape result_shape(size_t position = 0) const;

  /// Looks also among a composite's attributes and a custom call's configuration.
  const Attribute* attribute(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = std::nullopt) const;
  double number(std::string_view name) const;
  std::string text(std::string_view name, std::optional<std::string> otherwise = std::nullopt) const;
  Dims integers(std::string_view name) const;
  /// Exactly `count` integers, which are all `otherwise` if the attribute is missing or empty.
  Dims integers(std::string_view name, size_t count, int64_t otherwise) const;
  /// Below `rank`.
  int axis(std::string_view name, int rank) const;
  /// Distinct and below `rank`. A missing attribute is an empty list.
  ir::Axes axes(std::string_view name, int rank) const;

  /// The elements of a small integer tensor that decides a shape.
  ir::Shape sizes(ir::Value value) const;
  /// The same for exactly `count` elements.
  ir::Shape sizes(ir::Value value, size_t count) const;
  std::optional<Tensor> constant(ir::Value value) const { return lowering_.known_.constant(value); }

  /// A region of the op, or one of a custom call's `called_computations`.
  const Block& block(size_t position) const;
  /// Lowers that block at the cursor each time it is called.
  ir::RegionBuilder region(size_t position) const;
  ir::Values call(std::string_view function_name, const ir::Values& arguments) const;

 private:
  const Attribute& required(std::string_view name) const;

  Lowering& lowering_;
};

/// The handler for `op`, or null.
const Handler* find_handler(const OpTable& table, const Operation& op);

/// Makes a handler of a function with one result.
template <class Function>
Handler single(Function function) {
  return [function](Site& site) { return ir::Values{function(site)}; };
}

// The op families, each in the file of its name. `standard_ops` lists them.

void add_chlo_ops(OpTable& table);
void add_control_ops(OpTable& table);
void add_elementwise_ops(OpTable& table);
void add_fourier_ops(OpTable& table);
void add_indexing_ops(OpTable& table);
void add_normalization_ops(OpTable& table);
void add_linear_algebra_ops(OpTable& table);
void add_legacy_lapack_ops(OpTable& table);  ///< After those.
void add_product_ops(OpTable& table);
void add_random_ops(OpTable& table);
void add_reduction_ops(OpTable& table);
void add_segment_ops(OpTable& table);
void add_sorting_ops(OpTable& table);
void add_view_ops(OpTable& table);

}  // namespace ferrule::import::stablehlo
