#include "lower/size_functions.hpp"

#include <cstdlib>
#include <set>

#include "lower/fusion.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

constexpr int64_t kMostBytes = int64_t{1} << 60;

/// A bound on the size, or else kMostBytes + 1. It uses no floats, since the host's traps may be on.
Reg magnitude(Frame& frame, const Size& size) {
  loop::Builder& b = frame.builder();
  const Reg cap = b.index(kMostBytes + 1);
  const auto capped = [&](Reg x) { return minimum(abs(maximum(x, -cap)), cap); };
  const auto number = [&](int64_t value) {
    return b.index(std::abs(std::clamp(value, -kMostBytes - 1, kMostBytes + 1)));
  };
  const auto times = [&](Reg x, Reg y) {
    // With so many leading zeros a product is below 2^62, and with fewer it is at least 2^61.
    const Reg fits = unary(ir::UnaryOp::LeadingZeros, x) + unary(ir::UnaryOp::LeadingZeros, y) >= 66;
    return minimum(select(fits, x, 1) * select(fits, y, cap), cap);
  };
  Reg sum = number(size.constant_term());
  for (const ir::Term& term : size.terms()) {
    Reg product = number(term.coefficient);
    for (const auto& atom : term.factors) product = times(product, capped(frame.evaluate(Size::of(atom))));
    sum = minimum(sum + product, cap);
  }
  return sum;
}

using SizeSet = std::set<Size, ir::SizeOrder>;

/// Adds the operands of the divisions, minima and maxima in `size` that may wrap.
void find_wrapping_operands(const Size& size, SizeSet& found) {
  for (const ir::Term& term : size.terms()) {
    for (const auto& atom : term.factors) {
      if (atom->kind == ir::Atom::Kind::Variable) continue;
      for (const Size& operand : {atom->first, atom->second}) {
        const auto [low, high] = operand.bounds();
        if (!operand.is_constant() && (low == INT64_MIN || high == INT64_MAX)) found.insert(operand);
        find_wrapping_operands(operand, found);
      }
    }
  }
}

/// What a call must test, to know that `sizes` are exact and not too large.
SizeSet find_unbounded(const std::vector<Size>& sizes) {
  SizeSet found;
  for (const Size& size : sizes) {
    const auto [low, high] = size.bounds();
    if (high > kMostBytes || low < -kMostBytes) found.insert(size);
    find_wrapping_operands(size, found);
  }
  return found;
}

/// (variables, results). The last result is -1 if any of `guarded` is too large.
loop::Function evaluator(const std::vector<Size>& variables, const std::vector<Size>& results,
                         const SizeSet& guarded = {}) {
  Frame frame;
  loop::Builder& b = frame.builder();
  bind_variables(frame, variables, b.argument(loop::kPointer));
  const Reg destination = b.argument(loop::kPointer);
  Reg safe;
  for (const Size& size : guarded) safe = both(safe, magnitude(frame, size) <= b.index(kMostBytes));
  for (int i = 0; i < results.size(); ++i) {
    const Reg value = frame.evaluate(results[i]);
    b.store(safe && i + 1 == results.size() ? select(safe, value, -1) : value, {destination, b.index(i)});
  }
  return b.finish();
}

}  // namespace

void bind_variables(Frame& frame, const std::vector<Size>& variables, Reg pointer) {
  loop::Builder& b = frame.builder();
  for (int i = 0; i < variables.size(); ++i)
    frame.bind(variables[i], b.load(loop::kIndex, {pointer, b.index(i)}));
}

void add_size_functions(loop::Entry& entry) {
  const ir::Signature& signature = entry.signature;
  std::vector<Size> bytes;
  std::vector<Size> extents;
  for (const ir::Port& port : joined(signature.inputs, signature.outputs)) {
    bytes.push_back(byte_count(port.type));
    extents = joined(std::move(extents), port.type.shape);
  }
  std::vector<Size> given;
  for (const ir::Port& input : signature.inputs) {
    for (int k = 0; k < input.type.rank(); ++k)
      given.push_back(Size::variable(fmt::format("\x01extent{}", given.size()), 0, INT64_MAX));
  }
  bytes.push_back(entry.workspace_bytes);
  // An empty array, too, may have an extent that is too large.
  entry.measure = evaluator(signature.sizes, bytes, find_unbounded(joined(bytes, extents)));
  entry.dims_from_sizes = evaluator(signature.sizes, extents);
  entry.sizes_from_dims = evaluator(given, solve_sizes(signature, given));
}

Size count_flops(const ir::Region& region) {
  Size total = 0;
  for (const ir::Node* node : region.nodes) {
    const bool real = !node->operands.empty() && is_float(node->operands[0].element());
    const auto results = [&] { return real ? element_count(node->types[0].shape) : 0; };
    const auto terms = [&](int operand) { return element_count(node->operands[operand].shape()); };
    const std::vector<Size> inner =
        map_each(node->regions, [](const ir::Region* each) { return count_flops(*each); });
    total +=
        std::visit(Overloaded{
                       [&](const ir::Unary&) { return results(); },
                       [&](const ir::Binary&) { return results(); },
                       [&](const ir::Cumulative&) { return results(); },
                       [&](const ir::Dot&) { return 2 * results() * element_count(reduced_extents(*node)); },
                       [&](const ir::Reduce&) { return real ? terms(0) : 0; },
                       [&](const ir::Scatter& op) { return real && op.combine ? terms(1) : 0; },
                       [&](const ir::Fold&) { return inner[0] * terms(0); },
                       [&](const ir::Repeat& op) { return inner[0] * op.count; },
                       [&](const ir::While&) { return inner[0] + inner[1]; },
                       [&](const ir::Branch&) { return std::ranges::max(inner, {}, typical); },
                       [](const auto&) { return Size(0); },
                   },
                   node->op);
  }
  return total;
}

}  // namespace ferrule::lower
