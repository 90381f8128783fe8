// A weight of 16 bits or fewer stays that narrow. A short formula that widens it, as a dequantisation does,
// is not folded, but worked out in registers wherever it is used.
#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace ferrule::optimize {

/// The constants and weights beneath a formula.
struct Sources {
  int64_t count = 0;
  int64_t largest_bytes = 0;  ///< Of one of them.
  int64_t half_bytes = 0;     ///< Of all those of 16 bits.
  bool has_narrow = false;
  bool has_weight = false;
};

/// If `value` is a short and cheap formula of nothing else.
std::optional<Sources> sources_of(ir::Value value);

/// The elements of a formula of constants.
Tensor evaluated(ir::Value value);
/// Likewise, if it is a short and cheap one.
std::optional<Tensor> known_elements(ir::Value value);

/// True if those are known, and have no bit set.
bool is_zero(ir::Value value);

/// True if `op` on these operands is such a formula, with a result of this type that would take more room.
bool widens_weights(const ir::Op& op, const ir::Values& operands, const ir::Type& result);
inline bool is_widened_weight(ir::Value value) {
  return widens_weights(value.node->op, value.node->operands, value.type());
}

}  // namespace ferrule::optimize
