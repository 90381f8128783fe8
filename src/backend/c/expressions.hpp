// The C expression for each value of a function.
#pragma once

#include "backend/c/symbols.hpp"
#include "backend/c/uses.hpp"

namespace ferrule::backend::c {

class Expressions {
 public:
  Expressions(Symbols& symbols, int64_t function);

  Use use_of(loop::Id id) const { return uses_[id]; }
  /// Of a value that is named.
  std::string name_of(loop::Id id) const;
  /// What holds it. A vector of conditions is a mask: integers with all bits set or none.
  loop::Type type_of(loop::Id id) const;

  /// What computes it, or for a statement does its work.
  std::string definition(loop::Id id) { return make(id).text; }
  /// Where C converts it to `type`, as in an assignment.
  std::string assigned(loop::Id id, loop::Type type);
  /// Likewise, to a type of the ABI or the runtime.
  std::string passed(loop::Id id, const std::string& c_type);
  std::string call(std::string_view kind, loop::Type type, const std::vector<std::string>& arguments);

 private:
  /// How tightly an expression binds.
  enum class Rank : uint8_t { Atom, Prefix, Product, Sum, Loose };
  struct Text {
    std::string text;
    Rank rank = Rank::Atom;

    /// As an operand that must bind at least as tightly as `most`.
    std::string within(Rank most) const { return rank <= most ? text : "(" + text + ")"; }
  };

  const loop::Instruction& at(loop::Id id) const { return function_.instructions[id]; }
  std::optional<int64_t> uniform_integer(loop::Id id) const;
  int mask_bytes_of(const loop::Instruction& instruction) const;

  Text value(loop::Id id);
  Text value(loop::Id id, loop::Type type);
  Text loosely(loop::Id id, loop::Type type);
  Text cast(const Text& x, loop::Type from, loop::Type to);
  Text converted(const Text& x, loop::Type from, loop::Type to);

  Text make(loop::Id id);
  Text constant(const loop::Instruction& instruction, loop::Type type);
  Text unary(const loop::Instruction& instruction, loop::Type type);
  Text binary(const loop::Instruction& instruction, loop::Type type);
  Text infix(const loop::Instruction& instruction, ir::BinaryOp op, loop::Type type);
  Text shift(const loop::Instruction& instruction, loop::Type type);
  Text compare(const loop::Instruction& instruction, loop::Type type);
  bool may_merge_bits(loop::Id id) const;
  Text select(const loop::Instruction& instruction, loop::Type type);
  Text convert(const loop::Instruction& instruction);
  Text bitcast(const loop::Instruction& instruction);
  Text shuffle(const loop::Instruction& instruction, loop::Type type);
  Text access(const loop::Instruction& instruction);
  Text invoke(const std::string& name, const FunctionType& type, const loop::Instruction& instruction);

  Symbols& symbols_;
  Helpers& helpers_;
  const loop::Function& function_;
  const FunctionType& own_type_;
  std::vector<Use> uses_;
  std::vector<uint8_t> mask_bytes_;  ///< Of each lane, for vectors of conditions.
};

}  // namespace ferrule::backend::c
