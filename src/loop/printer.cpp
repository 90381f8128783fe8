#include <array>
#include <bit>

#include "loop/program.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::loop {
namespace {

std::string to_string(Type type) {
  if (type.is_pointer) return "pointer";
  const std::string element(ferrule::to_string(type.element));
  return type.lanes == 1 ? element : fmt::format("{}x{}", element, type.lanes);
}

std::string constant_text(ElementType type, int64_t bits) {
  if (type == ElementType::F32) return fmt::to_string(std::bit_cast<float>(static_cast<int32_t>(bits)));
  return type == ElementType::F64 ? fmt::to_string(std::bit_cast<double>(bits)) : fmt::to_string(bits);
}

class Printer {
 public:
  Printer(const Function& function, std::string& text) : function_(function), text_(text) {}

  void print(std::string_view name) {
    const auto types = map_each(function_.arguments, [](Type type) { return to_string(type); });
    text_ += fmt::format("{} ({}) {{\n", name, fmt::join(types, ", "));
    print(function_.prologue, 1);
    print(function_.body, 1);
    text_ += "}\n";
  }

 private:
  std::string name(Id id) const {
    const Instruction& instruction = function_.instructions[id];
    if (instruction.opcode == Opcode::Argument) return fmt::format("argument{}", instruction.immediates[0]);
    if (instruction.opcode == Opcode::Buffer) return name(function_.buffers[instruction.immediates[0]]);
    if (instruction.opcode != Opcode::Constant) return fmt::format("%{}", id);
    const auto lanes = map_each(instruction.immediates,
                                [&](int64_t bits) { return constant_text(instruction.type.element, bits); });
    return lanes.size() == 1 ? lanes[0] : fmt::format("<{}>", fmt::join(lanes, ","));
  }

  static std::string mnemonic(const Instruction& instruction) {
    static constexpr std::array kNames{"argument", "constant", "buffer",  "unary",  "binary",   "compare",
                                       "select",   "convert",  "bitcast", "fma",    "scale",    "splat",
                                       "shuffle",  "offset",   "load",    "store",  "prefetch", "data",
                                       "stack",    "variable", "get",     "set",    "for",      "forever",
                                       "break",    "if",       "call",    "spread", "runtime",  "return"};
    static_assert(kNames.size() == static_cast<size_t>(Opcode::Return) + 1);
    const std::vector<int64_t>& immediates = instruction.immediates;
    switch (instruction.opcode) {
      case Opcode::Unary: return std::string(ir::to_string(static_cast<ir::UnaryOp>(immediates[0])));
      case Opcode::Binary: return std::string(ir::to_string(static_cast<ir::BinaryOp>(immediates[0])));
      case Opcode::Compare: return std::string(ir::to_string(static_cast<ir::CompareOp>(immediates[0])));
      case Opcode::Runtime: return instruction.symbol;
      default: break;
    }
    const std::string text = kNames.at(static_cast<size_t>(instruction.opcode));
    return immediates.empty() ? text : fmt::format("{}[{}]", text, fmt::join(immediates, ","));
  }

  void print(const Block& block, size_t depth) {
    const std::string indent(2 * depth, ' ');
    for (const Id id : block) {
      const Instruction& instruction = function_.instructions[id];
      text_ += indent;
      if (instruction.opcode <= Opcode::For && instruction.opcode != Opcode::Store &&
          instruction.opcode != Opcode::Set) {
        text_ += fmt::format("%{}: {} = ", id, to_string(instruction.type));
      }
      const auto operands = map_each(instruction.operands, [&](Id operand) { return name(operand); });
      text_ += fmt::format("{}({})", mnemonic(instruction), fmt::join(operands, ", "));
      for (const Block& inner : instruction.blocks) {
        text_ += " {\n";
        print(inner, depth + 1);
        text_ += indent + "}";
      }
      text_ += '\n';
    }
  }

  const Function& function_;
  std::string& text_;
};

}  // namespace

std::string to_string(const Program& program) {
  std::string text;
  for (const Entry& entry : program.entries)
    Printer(entry.body, text).print("function " + entry.signature.name);
  for (int i = 0; i < program.kernels.size(); ++i)
    Printer(program.kernels[i], text).print(fmt::format("kernel {}", i));
  return text;
}

}  // namespace ferrule::loop
