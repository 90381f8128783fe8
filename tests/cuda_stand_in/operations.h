// The table of instructions, and the means to fill it from plain functions of numbers.
#pragma once

#include <bit>
#include <cmath>
#include <limits>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>

#include "program.h"

namespace stand_in {

// An operation's key is its opcode, a space, and the shape of its operands: `x` for a register or a literal,
// `a` for an address, and braces. So `ld.v2.f32 {%f1, %f2}, [%rd1];` is "ld.v2.f32 {xx}a".
class Operations {
 public:
  using Pieces = std::initializer_list<std::string_view>;

  void add(Pieces opcode, std::string_view shape, Instruction::Handler handler, uint32_t mode = 0);
  const Instruction* find(const std::string& key) const;

  // `F` takes the sources, and last, if it likes, a `Mode`. It gives the destination.
  template <class F>
  void define(Pieces opcode, F, uint32_t mode = 0) {
    define_as<F>(opcode, &F::operator(), mode);
  }

 private:
  template <class F, class R, class... A>
  void define_as(Pieces opcode, R (F::*)(A...) const, uint32_t mode);

  std::unordered_map<std::string, Instruction> table_;
};

void add_arithmetic(Operations& operations);
void add_conversions(Operations& operations);
void add_accesses(Operations& operations);

enum class Mode : uint32_t {};

// A register's bits beyond the type that is read mean nothing.
template <class T>
T from_bits(uint64_t bits) {
  if constexpr (std::is_same_v<T, float>)
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  else if constexpr (std::is_same_v<T, double>)
    return std::bit_cast<double>(bits);
  else if constexpr (std::is_same_v<T, bool>)
    return bits & 1;
  else
    return static_cast<T>(bits);
}

// Arithmetic on `.f32` keeps neither the sign nor the payload of a NaN.
template <class T>
uint64_t to_bits(T value) {
  if constexpr (std::is_same_v<T, float>)
    return std::isnan(value) ? 0x7fffffff : std::bit_cast<uint32_t>(value);
  else if constexpr (std::is_same_v<T, double>)
    return std::bit_cast<uint64_t>(value);
  else
    return static_cast<uint64_t>(value);
}

// What `.ftz` does to an operand or a result.
template <class T>
T flushed(T value) {
  if constexpr (std::is_same_v<T, float>) {
    if (std::fabs(value) < std::numeric_limits<float>::min()) return std::copysign(0.0f, value);
  }
  return value;
}

template <class F, class Indices, class... A>
struct Apply;

template <class F, size_t... I, class... A>
struct Apply<F, std::index_sequence<I...>, A...> {
  static const Instruction* handle(const Instruction* at, uint64_t* registers) {
    registers[at->operands[0]] =
        to_bits(F{}(from_bits<A>(std::is_same_v<A, Mode> ? at->mode : registers[at->operands[I + 1]])...));
    return at + 1;
  }
};

template <class F, class R, class... A>
void Operations::define_as(Pieces opcode, R (F::*)(A...) const, uint32_t mode) {
  constexpr size_t count = (1 + ... + !std::is_same_v<A, Mode>);
  add(opcode, {"xxxxx", count}, Apply<F, std::index_sequence_for<A...>, A...>::handle, mode);
}

}  // namespace stand_in
