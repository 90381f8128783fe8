#include "optimize/widened_weights.hpp"

#include "interpreter/interpreter.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// Enough for four-bit steps and zero points, their scales, and the views of each.
constexpr int kMostNodes = 64;
/// A constant up to this size is folded whatever its type. Small arrays of bytes stay narrow too, since an
/// integer product is known by them.
constexpr int64_t kFewBytes = 16;
constexpr int64_t kFewHalves = 1024;

/// A weight may be used in so many parts, as for the phases of a transposed convolution.
constexpr int64_t kMostParts = 8;

bool is_view(const Op& op) {
  return std::visit([]<class Kind>(const Kind&) { return OneOf<Kind, Reshape, Transpose, Slice, Windows>; },
                    op);
}

bool is_cheap(const Op& op) {
  using enum BinaryOp;
  if (const auto* binary = std::get_if<Binary>(&op))
    return !contains(std::array{Remainder, Power, Atan2, Complex}, binary->op);
  return is_view(op) ||
         std::visit([]<class Kind>(const Kind&) { return OneOf<Kind, Convert, Bitcast, Broadcast, Pad>; },
                    op);
}

bool add_sources(Value value, Sources& sources, int& nodes_left) {
  if (--nodes_left < 0 || !is_static(value.shape()) || is_complex(value.element())) return false;
  if (value.as<Iota>()) return true;
  if (!value.as<Constant>() && !value.as<Weight>()) {
    return is_cheap(value.node->op) && std::ranges::all_of(value.node->operands, [&](Value operand) {
             return add_sources(operand, sources, nodes_left);
           });
  }
  const int64_t count = element_count(value.shape()).constant();
  const int width = byte_width(value.element());
  sources.count += count;
  sources.largest_bytes = std::max(sources.largest_bytes, count * width);
  sources.has_weight |= value.as<Weight>() != nullptr;
  // Of a separate zero point, only the type tells the range.
  if (width == 1)
    sources.has_narrow |= is_integer(value.element()) && (count > kFewBytes || value.as<Weight>());
  if (width == 2) sources.half_bytes += count * width;
  if (width == 2) sources.has_narrow |= count > kFewHalves;
  return true;
}

}  // namespace

std::optional<Sources> sources_of(Value value) {
  Sources sources;
  int nodes_left = kMostNodes;
  return add_sources(value, sources, nodes_left) ? std::optional(sources) : std::nullopt;
}

Tensor evaluated(Value value) {
  return interpreter::evaluate(*value.node, map_each(value.node->operands, evaluated))[0];
}

std::optional<Tensor> known_elements(Value value) {
  const std::optional<Sources> sources = sources_of(value);
  return sources && !sources->has_weight ? std::optional(evaluated(value)) : std::nullopt;
}

bool is_zero(Value value) {
  const std::optional<Tensor> known = known_elements(value);
  return known && *known == Tensor(known->type(), known->dims());
}

bool widens_weights(const Op& op, const Values& operands, const Type& result) {
  if (!is_cheap(op) || !is_static(result.shape) || is_complex(result.element)) return false;
  Sources sources;
  int nodes_left = kMostNodes - 1;
  if (!std::ranges::all_of(operands,
                           [&](Value operand) { return add_sources(operand, sources, nodes_left); }))
    return false;
  // A byte holds two weights at most. Beyond that, and some padding, the formula repeats them.
  const int64_t count = element_count(result.shape).constant();
  if (!sources.has_narrow || count > 3 * sources.count) return false;
  const int64_t bytes = count * byte_width(result.element);
  const int64_t stored = std::max(sources.largest_bytes, sources.half_bytes);
  // The other parts are likely to be used too.
  return bytes > stored || (bytes * kMostParts > stored && is_view(op) && is_widened_weight(operands[0]));
}

}  // namespace ferrule::optimize
