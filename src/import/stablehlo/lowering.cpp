#include "import/stablehlo/lowering.hpp"

#include <utility>

#include "import/stablehlo/site.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

const Handler* find_in(const OpTable::Handlers& handlers, std::string_view name) {
  const auto found = handlers.find(name);
  return found == handlers.end() ? nullptr : &found->second;
}

/// `value` with the static extents that its declaration adds.
ir::Value as_declared(ir::Value value, const ValueType& type) {
  ir::Shape shape = value.shape();
  bool agrees = type.kind == ValueType::Kind::Tensor && type.element == value.element() &&
                type.dims.size() == shape.size();
  for (size_t k = 0; agrees && k < shape.size(); ++k) {
    if (type.dims[k] == kDynamic) continue;
    agrees = ir::equals(shape[k], type.dims[k]) != 0;
    shape[k] = type.dims[k];
  }
  if (agrees) return ir::with_shape(value, shape);
  const auto extent = [](int64_t dim) { return dim == kDynamic ? "?" : fmt::to_string(dim); };
  fail("a value is declared as {}[{}], but is {}", to_string(type.element),
       fmt::join(map_each(type.dims, extent), ","), to_string(value.type()));
}

}  // namespace

const OpTable& standard_ops() {
  static const OpTable kTable = [] {
    OpTable table;
    add_control_ops(table);
    add_elementwise_ops(table);
    add_fourier_ops(table);
    add_indexing_ops(table);
    add_normalization_ops(table);
    add_linear_algebra_ops(table);
    add_legacy_lapack_ops(table);
    add_product_ops(table);
    add_random_ops(table);
    add_reduction_ops(table);
    add_segment_ops(table);
    add_sorting_ops(table);
    add_view_ops(table);
    add_chlo_ops(table);  // Refers to the ops above.
    return table;
  }();
  return kTable;
}

const Handler* find_handler(const OpTable& table, const Operation& op) {
  std::string_view name = op.name;
  if (name.starts_with("stablehlo.") || name.starts_with("mhlo.")) name.remove_prefix(name.find('.') + 1);
  if (name == "custom_call") return find_in(table.custom_calls, find_text(op.attributes, "call_target_name"));
  if (name == "composite") {
    const std::string composite = find_text(op.attributes, "name");
    const Handler* handler = find_in(table.composites, composite);
    if (handler == nullptr && composite.starts_with("chlo.")) handler = find_in(table.ops, composite);
    if (handler != nullptr) return handler;
  }
  return find_in(table.ops, name);
}

Lowering::Lowering(const Module& module, const OpTable& table, ir::Function& target)
    : module_(module), table_(table), target_(target), values_(module.value_types.size()) {}

ir::Values Lowering::inline_block(const Block& block, const ir::Values& arguments) {
  const limits::NestingLevel level(depth_);
  const ir::Origin origin = target_.graph->origin();
  define(block.arguments, arguments);
  for (const Operation& op : block.operations) lower(op);
  target_.graph->set_origin(origin);
  return flattened(block.results);
}

void Lowering::lower(const Operation& op) {
  target_.graph->set_origin(op.place());
  try {
    limits::count_operation(operations_);
    const Handler* handler = find_handler(table_, op);
    if (handler == nullptr) fail("it is not supported");
    Site site(*this, op);
    define(op.results, (*handler)(site));
  } catch (Error& error) {
    // The innermost op is the one at fault.
    if (!std::exchange(error_has_place_, true)) add_place(error, fmt::format("{}: {}", op.place(), op.name));
    throw;
  }
}

void Lowering::define(const std::vector<ValueId>& ids, const ir::Values& values) {
  size_t next = 0;
  for (const ValueId id : ids) {
    values_[id] = map_each(module_.value_types[id].leaves(), [&](const ValueType& type) {
      if (next == values.size()) fail("more values are declared than the {} that there are", values.size());
      return as_declared(values[next++], type);
    });
  }
  if (next != values.size()) fail("{} value(s) are declared, but there are {}", next, values.size());
}

ir::Values Lowering::flattened(const std::vector<ValueId>& ids) const {
  ir::Values all;
  for (const ValueId id : ids) {
    if (!values_[id]) fail("a value is used before it is defined");
    all.insert(all.end(), values_[id]->begin(), values_[id]->end());
  }
  return all;
}

ir::Values lower_call(const Module& module, std::string_view function_name, ir::Function& target,
                      const ir::Values& arguments, const OpTable& table) {
  try {
    return Lowering(module, table, target).inline_block(*module.function(function_name).body, arguments);
  } catch (const Error&) {
    // Only now, since the cases for other platforms may hold anything, and are never reached.
    check_supported(module, function_name, table);
    throw;
  }
}

}  // namespace ferrule::import::stablehlo
