#include "lower/interface/size_functions.hpp"

#include <cstdlib>
#include <map>
#include <set>

#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

constexpr int64_t kMostBytes = int64_t{1} << 60;
/// The sizes that one function computes or tests. A back end's time grows with the square of a block's
/// length.
constexpr size_t kMostSizes = 64;
constexpr const char* kCType = "void(const int64_t* given, int64_t* results)";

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

/// A size, and its position in an array of I64.
using Placed = std::pair<Size, int64_t>;

/// Writes the functions (variables, results).
class Evaluator {
 public:
  Evaluator(Symbols& symbols, std::string name, const std::vector<Size>& variables)
      : symbols_(symbols), name_(std::move(name)) {
    for (const Size& variable : variables) positions_.emplace(variable, std::ssize(positions_));
  }

  /// The last result is -1 if any of `guarded` is too large.
  loop::Address add(const std::vector<Size>& results, const SizeSet& guarded = {}) {
    std::vector<Placed> placed;
    for (const Size& result : results) placed.emplace_back(result, std::ssize(placed));
    const std::vector<Size> tested(guarded.begin(), guarded.end());
    const int64_t last = std::ssize(results) - 1;
    if (placed.size() <= kMostSizes && tested.size() <= kMostSizes)
      return add_part(placed, tested, last, true);
    return add_parts(placed, tested, last);
  }

 private:
  loop::Address add_part(const std::vector<Placed>& results, const std::vector<Size>& tested, int64_t last,
                         bool is_inlined = false) {
    Frame frame;
    loop::Builder& b = frame.builder();
    const Reg variables = b.argument(loop::kPointer);
    const Reg destination = b.argument(loop::kPointer);
    SizeSet used;
    for (const Size& size : joined(map_each(results, std::mem_fn(&Placed::first)), tested))
      std::ranges::copy(size.variables(), std::inserter(used, used.end()));
    for (const Size& variable : used)
      frame.bind(variable, b.load(loop::kIndex, {variables, b.index(positions_.at(variable))}));
    Reg safe;
    for (const Size& size : tested) safe = both(safe, magnitude(frame, size) <= b.index(kMostBytes));
    for (const auto& [size, position] : results)
      b.store(frame.evaluate(size), {destination, b.index(position)});
    if (safe) {
      const loop::Access slot{destination, b.index(last)};
      b.store(select(safe, b.load(loop::kIndex, slot), -1), slot);
    }
    loop::Function function = b.finish();
    function.name = name_;
    function.tier = loop::kAnyCpu;
    function.is_inlined = is_inlined;
    function.notes.c_type = kCType;
    return symbols_.add(std::move(function));
  }

  /// Constants and repeats come from tables, and the rest from functions of bounded size.
  loop::Address add_parts(const std::vector<Placed>& results, const std::vector<Size>& tested, int64_t last) {
    std::vector<Placed> distinct;
    std::vector<loop::Record> constants;
    std::vector<loop::Record> repeats;
    std::map<Size, int64_t, ir::SizeOrder> first_positions;
    for (const auto& [size, position] : results) {
      if (size.is_constant()) {
        constants.push_back({i64(position), i64(size.constant())});
      } else if (const auto [first, is_new] = first_positions.emplace(size, position); is_new) {
        distinct.emplace_back(size, position);
      } else {
        repeats.push_back({i64(position), i64(first->second)});
      }
    }
    return symbols_.define(
        {name_, loop::kNothing, pointers(2), kCType}, [&](loop::Builder& b, const Regs& given) {
          const auto fill = [&](const std::vector<loop::Record>& rows, const std::function<Reg(Reg)>& value) {
            if (rows.empty()) return;
            const Reg table = b.address(symbols_.table(rows));
            b.for_each(b.index(std::ssize(rows)), [&](Reg row) {
              const Reg position = b.load(loop::kIndex, {table, row * 2});
              b.store(value(b.load(loop::kIndex, {table, row * 2 + 1})), {given[1], position});
            });
          };
          for (size_t i = 0; i < distinct.size(); i += kMostSizes)
            b.call(add_part(subrange(distinct, i, i + kMostSizes), {}, last).number, loop::kNothing, given);
          fill(constants, [](Reg constant) { return constant; });
          fill(repeats, [&](Reg first) { return b.load(loop::kIndex, {given[1], first}); });
          for (size_t i = 0; i < tested.size(); i += kMostSizes)
            b.call(add_part({}, subrange(tested, i, i + kMostSizes), last).number, loop::kNothing, given);
          return Reg{};
        });
  }

  Symbols& symbols_;
  std::string name_;
  std::map<Size, int64_t, ir::SizeOrder> positions_;
};

}  // namespace

void bind_variables(Frame& frame, const std::vector<Size>& variables, Reg pointer) {
  loop::Builder& b = frame.builder();
  for (int i = 0; i < variables.size(); ++i)
    frame.bind(variables[i], b.load(loop::kIndex, {pointer, b.index(i)}));
}

SizeFunctions add_size_functions(Symbols& symbols, const Entry& entry, const std::string& name) {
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
  return {Evaluator(symbols, name + ".measure", signature.sizes)
              .add(bytes, find_unbounded(joined(bytes, extents))),
          Evaluator(symbols, name + ".dims", signature.sizes).add(extents),
          Evaluator(symbols, name + ".sizes", given).add(solve_sizes(signature, given))};
}

}  // namespace ferrule::lower
