#include <array>
#include <bit>

#include "loop/program.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::loop {
namespace {

std::string to_string(Type type) {
  if (type.is_pointer) return "pointer";
  if (type == kNothing) return "nothing";
  const std::string element(ferrule::to_string(type.element));
  return type.lanes == 1 ? element : fmt::format("{}x{}", element, type.lanes);
}

std::string constant_text(ElementType type, int64_t bits) {
  if (type == ElementType::F32) return fmt::to_string(std::bit_cast<float>(static_cast<int32_t>(bits)));
  return type == ElementType::F64 ? fmt::to_string(std::bit_cast<double>(bits)) : fmt::to_string(bits);
}

bool has_result(const Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::Store:
    case Opcode::Prefetch:
    case Opcode::Set: return false;
    case Opcode::Position:
    case Opcode::Shared: return true;
    case Opcode::Call:
    case Opcode::Runtime: return instruction.type != kNothing;
    default: return instruction.opcode <= Opcode::For;
  }
}

std::string to_string(const Field& field) {
  static constexpr std::array kKinds{"null", "data", "global", "function"};
  return std::visit(
      Overloaded{
          [](Integer integer) { return fmt::format("{} {}", to_string(Type{integer.type}), integer.value); },
          [](Address address) {
            const std::string kind = kKinds.at(static_cast<size_t>(address.kind));
            return address == Address{} ? kind : fmt::format("{}[{}]", kind, address.number);
          },
          [](OwnSize) { return std::string("own size"); }},
      field);
}

std::string to_string(const Global& global) {
  if (const auto* text = std::get_if<std::string>(&global.contents)) return fmt::format("{:?}", *text);
  const auto rows = map_each(std::get<std::vector<Record>>(global.contents), [](const Record& record) {
    const auto fields = map_each(record, [](const Field& field) { return to_string(field); });
    return fmt::format("{{{}}}", fmt::join(fields, ", "));
  });
  return fmt::format("[{}]", fmt::join(rows, ", "));
}

class Printer {
 public:
  Printer(const Function& function, std::string& text) : function_(function), text_(text) {}

  void print(int number) {
    static constexpr std::array kLinkages{"", " exported", " at start", " at unload", " kernel"};
    const auto types = map_each(function_.arguments, [](Type type) { return to_string(type); });
    text_ += fmt::format("function {} {:?} ({}) -> {}{}", number, function_.name, fmt::join(types, ", "),
                         to_string(function_.result), kLinkages.at(static_cast<size_t>(function_.linkage)));
    if (function_.tier != 0)
      text_ += function_.tier == kAnyCpu ? " any cpu" : fmt::format(" tier {}", function_.tier);
    text_ += function_.is_inlined ? " inlined {\n" : " {\n";
    print(function_.body, 1);
    text_ += "}\n";
  }

 private:
  std::string name(Id id) const {
    const Instruction& instruction = function_.instructions[id];
    if (instruction.opcode == Opcode::Argument) return fmt::format("argument{}", instruction.immediates[0]);
    if (instruction.opcode != Opcode::Constant) return fmt::format("%{}", id);
    const auto lanes = map_each(instruction.immediates,
                                [&](int64_t bits) { return constant_text(instruction.type.element, bits); });
    return lanes.size() == 1 ? lanes[0] : fmt::format("<{}>", fmt::join(lanes, ","));
  }

  static std::string mnemonic(const Instruction& instruction) {
    static constexpr std::array kNames{
        "argument", "constant", "unary",     "binary",     "compare",  "select",  "convert",  "bitcast",
        "fma",      "scale",    "short_dot", "half",       "splat",    "shuffle", "offset",   "load",
        "store",    "prefetch", "data",      "global",     "function", "stack",   "variable", "get",
        "set",      "for",      "forever",   "break",      "if",       "call",    "spread",   "runtime",
        "position", "shared",   "barrier",   "atomic_add", "return"};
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
      if (has_result(instruction)) text_ += fmt::format("%{}: {} = ", id, to_string(instruction.type));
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
  for (int i = 0; i < program.functions.size(); ++i) Printer(program.functions[i], text).print(i);
  for (int i = 0; i < program.globals.size(); ++i) {
    const Global& global = program.globals[i];
    text += fmt::format("global {}{}{} = {}\n", i, global.symbol.empty() ? "" : " ", global.symbol,
                        to_string(global));
  }
  return text;
}

}  // namespace ferrule::loop
