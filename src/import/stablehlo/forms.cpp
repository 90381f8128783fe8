#include "import/stablehlo/forms.hpp"

#include <cmath>
#include <unordered_set>

#include "library/slopes.hpp"

namespace ferrule::import::stablehlo {

using namespace ir;

Value part(Value x, const Op& op, int position) {
  if (x) x = library::without_slope(x);
  return x && x.node->op == op ? x.operand(position) : Value{};
}

bool are_same(Value a, Value b) {
  if (!a || !b || a == b) return a && b;
  const bool is_plain = a.as<Broadcast>() || a.as<Reshape>() || a.as<Convert>() || a.as<Constant>();
  return is_plain && a.node->op == b.node->op &&
         std::ranges::equal(a.node->operands, b.node->operands, are_same);
}

Value beneath_views(Value x) {
  while (x && (x.as<Broadcast>() || x.as<Convert>() || x.as<Reshape>())) x = x.operand(0);
  return x;
}

bool is_number(Value x, double number) {
  x = beneath_views(x);
  if (!x || !x.as<Constant>() || x.rank() > 0) return false;
  const double found = x.as<Constant>()->value.double_at(0);
  if (std::isnan(number)) return std::isnan(found);
  return found == Tensor::from_doubles(x.element(), {}, {number}).double_at(0);
}

Value beside_number(Value y, BinaryOp op, double number) {
  for (const int side : {0, 1}) {
    if (is_number(part(y, Binary{op}, side), number)) return part(y, Binary{op}, 1 - side);
  }
  return {};
}

Value unless_number(Value y, double number) {
  return is_number(part(y, Select{}, 1), number) ? part(y, Select{}, 2) : Value{};
}

const Node* find_source(Value x, const std::function<bool(const Node&)>& test) {
  constexpr size_t kMostNodes = 400;
  if (!x) return nullptr;
  std::vector<const Node*> queue{x.node};
  std::unordered_set<const Node*> seen{x.node};
  for (size_t i = 0; i < std::min(queue.size(), kMostNodes); ++i) {
    if (test(*queue[i])) return queue[i];
    for (const Value input : inputs_of(*queue[i])) {
      if (seen.insert(input.node).second) queue.push_back(input.node);
    }
  }
  return nullptr;
}

}  // namespace ferrule::import::stablehlo
