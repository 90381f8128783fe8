// Questions that several passes, and the planner, ask of a graph.
#pragma once

#include <unordered_map>

#include "ir/graph.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {

inline bool is_unary(ir::Value x, ir::UnaryOp op) { return x.as<ir::Unary>() && x.as<ir::Unary>()->op == op; }
inline bool is_binary(ir::Value x, ir::BinaryOp op) {
  return x.as<ir::Binary>() && x.as<ir::Binary>()->op == op;
}

inline bool is_narrow(ElementType type) { return byte_width(type) <= 2 && type != ElementType::Bool; }

/// True if `to` holds every value of `from`.
bool is_lossless(ElementType from, ElementType to);

/// True for a constant of I8 whose elements lie from `-largest` to `largest`.
bool is_small_bytes(ir::Value x, int largest);

/// The extents that are not the constant 1.
inline ir::Shape long_extents(const ir::Shape& shape) { return pick(shape, long_axes(shape)); }

using UseCounts = std::unordered_map<ir::Value, int>;

/// Adds each use as an operand or as a region's result, in inner regions too.
inline void count_uses(const ir::Region& region, UseCounts& counts) {
  for (const ir::Node* node : region.nodes) {
    for (const ir::Value operand : node->operands) ++counts[operand];
    for (const ir::Region* inner : node->regions) count_uses(*inner, counts);
  }
  for (const ir::Value result : region.results) ++counts[result];
}

}  // namespace ferrule::optimize
