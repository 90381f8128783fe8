#include "backend/c/statements.hpp"

#include "backend/c/expressions.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::backend::c {
namespace {

using fmt::format;
using loop::Id;
using loop::Instruction;
using loop::Opcode;

class Writer {
 public:
  Writer(Symbols& symbols, int64_t number)
      : symbols_(symbols),
        function_(symbols.program().functions[number]),
        type_(symbols.function_type(number)),
        values_(symbols, number) {}

  std::string run() {
    std::vector<bool> is_read(type_.names.size());
    for (Id id = 0; id < function_.instructions.size(); ++id) {
      if (values_.use_of(id) == Use::None) continue;
      if (at(id).opcode == Opcode::Argument) is_read[at(id).immediates[0]] = true;
      if (at(id).opcode == Opcode::Stack) line(symbols_.stack(values_.name_of(id), at(id).immediates[0]));
    }
    for (size_t i = 0; i < is_read.size(); ++i) {
      if (!is_read[i]) line(format("(void){};", type_.names[i]));
    }
    write(function_.body);
    const bool has_returned = !function_.body.empty() && at(function_.body.back()).opcode == Opcode::Return;
    if (type_.result != "void" && !has_returned) line("return 0;");
    return "{\n" + text_ + "}\n";
  }

 private:
  const Instruction& at(Id id) const { return function_.instructions[id]; }
  std::string operand(Id id) { return values_.assigned(id, values_.type_of(id)); }
  std::string type_name(Id id) { return symbols_.helpers().type(values_.type_of(id)); }
  bool is_written(Id id) const {
    return values_.use_of(id) != Use::None && values_.use_of(id) != Use::Folded;
  }

  void line(const std::string& statement) { text_.append(2 * depth_, ' ').append(statement).append("\n"); }

  void write(const loop::Block& block) {
    for (const Id id : block) {
      if (is_written(id)) write(id, at(id));
    }
  }

  void nest(const std::string& head, const loop::Block& block) {
    line(head + " {");
    ++depth_;
    write(block);
    --depth_;
  }

  void write(Id id, const Instruction& instruction) {
    const std::vector<Id>& x = instruction.operands;
    switch (instruction.opcode) {
      case Opcode::Stack:
      case Opcode::Shared: return;
      case Opcode::Variable: return void(undeclared_.insert(id));
      case Opcode::Set: return assign(x[0], x[1]);
      case Opcode::For: return repeat(loop_head(id), instruction);
      case Opcode::Forever: return repeat("for (;;)", instruction);
      case Opcode::Break:
        FERRULE_CHECK(loops_.back() == Opcode::Forever);
        return line(format("if ({}) break;", operand(x[0])));
      case Opcode::If: branch("if", instruction); return line("}");
      case Opcode::Return:
        return line(x.empty() ? "return;" : format("return {};", values_.passed(x[0], type_.result)));
      default: break;
    }
    if (values_.use_of(id) == Use::Effect) return line(values_.definition(id) + ";");
    const std::string type =
        instruction.type.is_pointer ? type_name(id) + " const" : "const " + type_name(id);
    std::string value = values_.definition(id);
    if (instruction.opcode == Opcode::Load && instruction.type.lanes > 1 &&
        is_float(instruction.type.element))
      value = values_.call("kept", instruction.type, {value});
    line(format("{} {} = {};", type, values_.name_of(id), value));
  }

  /// A variable's first Set follows it in its block.
  void assign(Id variable, Id value) {
    const std::string name = values_.name_of(variable);
    const std::string text = values_.assigned(value, values_.type_of(variable));
    if (text != name)
      line(
          format("{}{} = {};", undeclared_.erase(variable) > 0 ? type_name(variable) + " " : "", name, text));
  }

  std::string loop_head(Id id) {
    const Id count = at(id).operands[0];
    if (at(count).opcode == Opcode::Constant && at(count).immediates[0] > 0)
      return format("for (uint64_t {0} = 0; {0} < {1}; ++{0})", values_.name_of(id), operand(count));
    return format("for (uint64_t {0} = 0, end{1} = {2}; {0} < end{1}; ++{0})", values_.name_of(id), id,
                  values_.call("max", loop::kIndex, {operand(count), "0"}));
  }

  void repeat(const std::string& head, const Instruction& instruction) {
    loops_.push_back(instruction.opcode);
    nest(head, instruction.blocks[0]);
    line("}");
    loops_.pop_back();
  }

  /// Without its last brace. Many cases make a chain, since compilers limit how deeply blocks nest.
  void branch(std::string_view word, const Instruction& instruction) {
    const std::string condition = operand(instruction.operands[0]);
    const bool is_rare = instruction.immediates[0] != 0 && !symbols_.is_for_devices();
    nest(format("{} ({})", word, is_rare ? format("UNLIKELY({})", condition) : condition),
         instruction.blocks[0]);
    if (instruction.blocks.size() == 1) return;
    loop::Block rest = instruction.blocks[1];
    std::erase_if(rest, [&](Id id) { return !is_written(id); });
    if (rest.size() == 1 && at(rest[0]).opcode == Opcode::If) return branch("} else if", at(rest[0]));
    nest("} else", rest);
  }

  Symbols& symbols_;
  const loop::Function& function_;
  const FunctionType& type_;
  Expressions values_;
  std::string text_;
  size_t depth_ = 1;
  std::set<Id> undeclared_;
  std::vector<Opcode> loops_;
};

}  // namespace

std::string body_text(Symbols& symbols, int64_t function) { return Writer(symbols, function).run(); }

}  // namespace ferrule::backend::c
