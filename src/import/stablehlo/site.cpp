#include "import/stablehlo/site.hpp"

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {

Site::Site(Lowering& lowering, const Operation& operation)
    : op(operation), operands(lowering.flattened(operation.operands)), lowering_(lowering) {}

ir::Value Site::operand(size_t position) const {
  if (position >= operands.size()) fail("it needs more than {} operand(s)", operands.size());
  return operands[position];
}

std::vector<ValueType> Site::result_types() const {
  return ValueType::tuple(pick(module().value_types, op.results)).leaves();
}

ValueType Site::result_type(size_t position) const {
  const std::vector<ValueType> types = result_types();
  if (position >= types.size()) fail("it needs more than {} result(s)", types.size());
  return types[position];
}

ir::Shape Site::result_shape(size_t position) const {
  const Dims dims = result_type(position).dims;
  if (contains(dims, kDynamic)) fail("the shape of its result must be static");
  return ir::to_shape(dims);
}

const Attribute* Site::attribute(std::string_view name) const {
  if (const Attribute* own = find(op.attributes, name)) return own;
  for (const char* holder :
       {"composite_attributes", "mhlo.backend_config", "backend_config", "mhlo.attributes"}) {
    const Attribute* nested = find(op.attributes, holder);
    if (nested == nullptr || !nested->as<Dictionary>()) continue;
    if (const Attribute* found = find(*nested->as<Dictionary>(), name)) return found;
  }
  return nullptr;
}

const Attribute& Site::required(std::string_view name) const {
  const Attribute* found = attribute(name);
  if (found == nullptr) fail("it lacks the attribute '{}'", name);
  return *found;
}

int64_t Site::integer(std::string_view name, std::optional<int64_t> otherwise) const {
  if (otherwise && attribute(name) == nullptr) return *otherwise;
  const Dims values = integers(name);
  if (values.size() != 1) fail("the attribute '{}' must be one integer", name);
  return values[0];
}

double Site::number(std::string_view name) const {
  const auto* value = required(name).as<double>();
  return value != nullptr ? *value : static_cast<double>(integer(name));
}

std::string Site::text(std::string_view name, std::optional<std::string> otherwise) const {
  if (otherwise && attribute(name) == nullptr) return *std::move(otherwise);
  const auto* value = required(name).as<std::string>();
  if (value == nullptr) fail("the attribute '{}' must be a name or a string", name);
  return *value;
}

Dims Site::integers(std::string_view name) const {
  std::optional<Dims> values = required(name).integers();
  if (!values) fail("the attribute '{}' must hold integers", name);
  return *std::move(values);
}

Dims Site::integers(std::string_view name, size_t count, int64_t otherwise) const {
  Dims values = attribute(name) != nullptr ? integers(name) : Dims{};
  if (values.empty()) values.assign(count, otherwise);
  if (values.size() != count)
    fail("the attribute '{}' must hold {} integers, not {}", name, count, values.size());
  return values;
}

int Site::axis(std::string_view name, int rank) const {
  const int64_t value = integer(name);
  if (value < 0 || value >= rank)
    fail("the attribute '{}' must be an axis below {}, not {}", name, rank, value);
  return static_cast<int>(value);
}

ir::Axes Site::axes(std::string_view name, int rank) const {
  const Dims values = attribute(name) != nullptr ? integers(name) : Dims{};
  return map_each(values, [&](int64_t value) {
    if (value < 0 || value >= rank || std::ranges::count(values, value) > 1) {
      fail("the attribute '{}' must hold distinct axes below {}, not [{}]", name, rank,
           fmt::join(values, ","));
    }
    return static_cast<int>(value);
  });
}

ir::Shape Site::sizes(ir::Value value) const {
  if (std::optional<ir::Shape> known = lowering_.known_.sizes(value)) return *std::move(known);
  if (const auto input = lowering_.known_.deciding_input(lowering_.target_, value))
    throw NeedsConstant(*input);
  fail("a size depends on computed values, but must follow from the inputs' shapes");
}

ir::Shape Site::sizes(ir::Value value, size_t count) const {
  ir::Shape known = sizes(value);
  if (known.size() != count) fail("an operand must hold {} size(s), not {}", count, known.size());
  return known;
}

const Block& Site::block(size_t position) const {
  if (position < op.regions.size()) return *op.regions[position];
  const Attribute* called = attribute("called_computations");
  const AttributeList* names = called != nullptr ? called->as<AttributeList>() : nullptr;
  if (names == nullptr || position >= names->size() || !(*names)[position].as<std::string>())
    fail("it lacks a region");
  return *module().function(*(*names)[position].as<std::string>()).body;
}

ir::RegionBuilder Site::region(size_t position) const {
  return [&lowering = lowering_, &body = block(position)](const ir::Values& arguments) {
    return lowering.inline_block(body, arguments);
  };
}

ir::Values Site::call(std::string_view function_name, const ir::Values& arguments) const {
  return lowering_.inline_block(*module().function(function_name).body, arguments);
}

}  // namespace ferrule::import::stablehlo
