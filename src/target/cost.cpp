#include "target/cost.hpp"

#include <cmath>

#include "ir/routines.hpp"
#include "support/utility.hpp"

namespace ferrule::target {
namespace {

using ir::BinaryOp;
using ir::UnaryOp;

/// The inline math functions count their instructions; a test holds them near to that.
Cost cost_of(UnaryOp op, ElementType type) {
  switch (op) {
    case UnaryOp::Sqrt: return 6;
    case UnaryOp::Tanh: return type == ElementType::F64 ? 45 : 15;
    case UnaryOp::Exp: return 19;
    case UnaryOp::Logistic: return 23;
    case UnaryOp::Expm1: return 28;
    case UnaryOp::Log: return 34;
    case UnaryOp::Log1p:
    case UnaryOp::Sin:
    case UnaryOp::Cos:
    case UnaryOp::Tan: return 40;
    case UnaryOp::Erf: return type == ElementType::F64 ? 70 : 45;
    case UnaryOp::Cbrt: return 67;
    default: return 1;
  }
}

Cost cost_of(BinaryOp op) {
  switch (op) {
    case BinaryOp::Divide: return 5;
    case BinaryOp::Remainder: return 15;
    case BinaryOp::Atan2: return 40;
    case BinaryOp::Power: return 80;
    default: return 1;
  }
}

}  // namespace

Cost cost_of(const ir::Node& node) {
  if (const auto* op = node.as<ir::Unary>()) return cost_of(op->op, node.types[0].element);
  if (const auto* op = node.as<ir::Binary>()) return cost_of(op->op);
  // One start serves a whole slice, while a batch of them gives each element an address.
  if (node.as<ir::Gather>()) return node.types[0].rank() == node.operands[0].rank() ? 0.25 : 8;
  if (node.as<ir::Concat>()) return static_cast<Cost>(node.operands.size());
  const bool is_arithmetic_on_indices = node.as<ir::Broadcast>() || node.as<ir::Reshape>() ||
                                        node.as<ir::Transpose>() || node.as<ir::Slice>() ||
                                        node.as<ir::Windows>();
  return is_arithmetic_on_indices || node.operands.empty() ? 0 : 1;
}

Cost cost_of_storing(const Target& target, double bytes) {
  return bytes > static_cast<double>(room_for_stream(target.l2_bytes)) ? 12 : 3;
}

Cost cost_of_stride(const std::optional<ir::Size>& stride, int lanes) {
  if (!stride) return 4.0 * lanes;
  if (*stride == 0 || *stride == 1) return 0;
  const bool is_shuffled =
      stride->is_constant() && stride->constant() >= -1 && stride->constant() <= kLongestShuffledStride;
  return is_shuffled ? 2 * std::abs(static_cast<double>(stride->constant())) : 1.5 * lanes;
}

Cost cost_of_scattering(int lanes) { return 2.0 * lanes; }

Cost cost_of_tile(int height, int width, bool is_far) {
  // Multiply-adds and loads run side by side, and a far vector takes as long as four of either.
  const double loads = height + width;
  return std::max({1.0 * height * width, loads, is_far ? 4.0 * width : 0}) + 0.3 * loads + 1;
}

ir::Size cost_of_pass(const ir::Size& elements) { return elements; }

ir::Size cost_of_problem(const ir::Routine& op) {
  // Even the quickest routine passes over its arrays a few times.
  constexpr int64_t kPasses = 2;
  const ir::RoutineForm form = form_of(op);
  ir::Size elements;
  for (const ir::Type& type : joined(form.operands, form.results)) elements += element_count(type.shape);
  return kPasses * elements;
}

ir::Size cost_of_product(const Target& target, const ir::Size& multiply_adds, ElementType type) {
  return ceil_div(multiply_adds, target.lanes_of(std::max(byte_width(type), 4)));
}

}  // namespace ferrule::target
