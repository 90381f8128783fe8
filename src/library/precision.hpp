#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

/// A 16-bit float as F32; any other value as it is.
inline ir::Value widened(ir::Value x) { return is_half(x.element()) ? convert(x, ElementType::F32) : x; }

/// A Composite of one operand and one result, which rounds a 16-bit float only once.
inline ir::Value widened_composite(std::string name, ir::Attributes attributes, ir::Value x,
                                   const std::function<ir::Value(ir::Value)>& definition) {
  return ir::composite(std::move(name), std::move(attributes), {x}, [&](const ir::Values& operands) {
    return ir::Values{convert(definition(widened(operands[0])), x.element())};
  })[0];
}

}  // namespace ferrule::library
