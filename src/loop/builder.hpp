// Builds loop IR. A pure instruction is made once and placed outside every loop that it does not depend on,
// so a kernel can be written element by element with no thought for either.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "loop/program.hpp"

namespace ferrule::loop {

class Builder;

/// An instruction's result.
struct Reg {
  Builder* builder = nullptr;
  Id id = -1;

  const Instruction& definition() const;
  Type type() const { return definition().type; }
  ElementType element() const { return type().element; }
  int lanes() const { return type().lanes; }
  explicit operator bool() const { return builder != nullptr; }
};
using Regs = std::vector<Reg>;

/// The elements that a Load or Store touches.
struct Access {
  Reg pointer;
  Reg offset;
  Reg stride;  ///< 1 if absent.
  Reg mask;
  int active = 0;  ///< All lanes if 0.
};

class Builder {
 public:
  Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  const Function& function() const { return function_; }
  Function finish();

  Reg argument(Type type);
  Reg bits(Type type, std::vector<int64_t> lanes);
  Reg number(Type type, double value);
  Reg index(int64_t value) { return bits(kIndex, {value}); }
  /// 0, 1, 2, ...
  Reg ramp(Type type);

  Reg pure(Opcode opcode, Type type, const Regs& operands, std::vector<int64_t> immediates = {});
  /// Stays where it is put.
  Reg effect(Opcode opcode, Type type, const Regs& operands, std::vector<int64_t> immediates = {});
  Reg address(Address of);
  Reg call(int64_t function, Type result, const Regs& arguments) {
    return effect(Opcode::Call, result, arguments, {function});
  }
  Reg runtime(std::string symbol, Type result, const Regs& arguments);

  /// An `invariant` load reads memory that nothing changes before it, so it is treated as pure.
  Reg load(Type type, const Access& access, bool invariant = false);
  void store(Reg value, const Access& access);
  Reg stack(int64_t bytes) { return effect(Opcode::Stack, kPointer, {}, {bytes}); }

  Reg variable(Reg initial);
  Reg get(Reg variable) { return effect(Opcode::Get, variable.type(), {variable}); }
  void set(Reg variable, Reg value);

  /// With `hoist` false nothing leaves the loop, which spares registers round a tile of accumulators.
  void for_each(Reg count, const std::function<void(Reg index)>& body, bool hoist = true);
  void forever(const std::function<void()>& body);
  void if_then(Reg condition, const std::function<void()>& then, const std::function<void()>& otherwise = {});
  void if_rarely(Reg condition, const std::function<void()>& then);

  /// Returns from the function.
  void leave(Reg result) { effect(Opcode::Return, kNothing, {result}); }

  /// True if `reg` may be used at the cursor.
  bool is_visible(Reg reg) const;

  /// Where the inline math for an F32 would need an F64, it calls OpenCL's own function.
  bool avoids_doubles = false;

 private:
  struct Scope {
    int serial;
    bool hoists;
    Block block;
  };
  struct Position {
    int depth;  ///< -1 for an instruction that stands in no block.
    int serial;
  };

  Reg append(Instruction instruction, int depth);
  Reg shared(Instruction instruction, int depth);
  Reg nest(Instruction instruction, bool hoist, const std::vector<std::function<void(Reg)>>& bodies);
  Regs access_operands(const Access& access, int lanes);

  Function function_;
  std::vector<Scope> scopes_;
  int scope_count_ = 0;
  std::vector<Position> positions_;
  std::unordered_multimap<size_t, Id> known_;
};

/// The value of an integer constant whose lanes are all equal.
std::optional<int64_t> constant_integer(Reg x);

/// A register, or a number that takes the type of the register beside it. Scalars are splat to suit vectors.
class Operand {
 public:
  Operand(Reg reg) : reg_(reg) {}              // NOLINT(google-explicit-constructor)
  Operand(double number) : number_(number) {}  // NOLINT(google-explicit-constructor)
  Reg beside(const Operand& other) const;

 private:
  Reg reg_;
  double number_ = 0;
};

Reg splat(Reg x, int lanes);
Reg shuffle(Reg x, std::vector<int64_t> lanes);
/// The first lane of each, then the second of each, and so on. Their number is a power of 2.
Reg interleaved(const Regs& vectors);
/// Lane `j` of result `i` is lane `i` of `rows[j]`. Their number and their lanes are one power of 2.
Regs transposed(Regs rows);
Reg unary(ir::UnaryOp op, Reg x);
Reg binary(ir::BinaryOp op, const Operand& a, const Operand& b);
Reg compare(ir::CompareOp op, const Operand& a, const Operand& b);
Reg select(Reg condition, const Operand& if_true, const Operand& if_false);
Reg convert(Reg x, ElementType to);
Reg bitcast(Reg x, ElementType to);
Reg fma(Reg a, const Operand& b, const Operand& c);
/// `a / b` of F32s below 2^20 in size, where `b` is at least 1, and is 1 if `a` is below 2^-60. A second
/// immediate says so, and spares a GPU its test for extreme exponents.
Reg tame_quotient(Reg a, Reg b);
/// For a term of a sum: fused only where the CPU has an instruction for that.
Reg multiply_add(Reg a, Reg b, Reg c);
/// `totals` plus, in each lane, the products of all lanes of `left` with the next few of `right`.
Reg short_dot(const target::ShortDot& kind, Reg left, Reg right, Reg totals);
Reg half(HalfOp op, Reg x);
/// Combines all lanes, pairwise, into a scalar.
Reg across_lanes(Reg x, const std::function<Reg(Reg, Reg)>& combine);
/// `a & b`, where a missing condition holds.
Reg both(Reg a, Reg b);

inline Reg operator-(Reg x) { return unary(ir::UnaryOp::Negate, x); }
inline Reg operator~(Reg x) { return unary(ir::UnaryOp::Not, x); }
inline Reg abs(Reg x) { return unary(ir::UnaryOp::Abs, x); }
inline Reg floor(Reg x) { return unary(ir::UnaryOp::Floor, x); }
inline Reg operator+(const Operand& a, const Operand& b) { return binary(ir::BinaryOp::Add, a, b); }
inline Reg operator-(const Operand& a, const Operand& b) { return binary(ir::BinaryOp::Subtract, a, b); }
inline Reg operator*(const Operand& a, const Operand& b) { return binary(ir::BinaryOp::Multiply, a, b); }
inline Reg operator/(const Operand& a, const Operand& b) { return binary(ir::BinaryOp::Divide, a, b); }
inline Reg operator&(const Operand& a, const Operand& b) { return binary(ir::BinaryOp::And, a, b); }
inline Reg operator|(const Operand& a, const Operand& b) { return binary(ir::BinaryOp::Or, a, b); }
inline Reg operator^(const Operand& a, const Operand& b) { return binary(ir::BinaryOp::Xor, a, b); }
inline Reg operator<<(const Operand& a, const Operand& b) { return binary(ir::BinaryOp::ShiftLeft, a, b); }
/// Arithmetic for signed types, logical for unsigned ones.
Reg operator>>(Reg a, const Operand& b);
inline Reg operator<(const Operand& a, const Operand& b) { return compare(ir::CompareOp::Less, a, b); }
inline Reg operator<=(const Operand& a, const Operand& b) { return compare(ir::CompareOp::LessEqual, a, b); }
inline Reg operator>(const Operand& a, const Operand& b) { return compare(ir::CompareOp::Greater, a, b); }
inline Reg operator>=(const Operand& a, const Operand& b) {
  return compare(ir::CompareOp::GreaterEqual, a, b);
}
inline Reg equal(const Operand& a, const Operand& b) { return compare(ir::CompareOp::Equal, a, b); }
inline Reg not_equal(const Operand& a, const Operand& b) { return compare(ir::CompareOp::NotEqual, a, b); }
inline Reg maximum(const Operand& a, const Operand& b) { return binary(ir::BinaryOp::Max, a, b); }
inline Reg minimum(const Operand& a, const Operand& b) { return binary(ir::BinaryOp::Min, a, b); }

inline const Instruction& Reg::definition() const { return builder->function().instructions[id]; }

}  // namespace ferrule::loop
