#include "loop/spaces.hpp"

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::loop {
namespace {

class Specialiser {
 public:
  explicit Specialiser(const Program& source) : source_(source) { result_.name = source.name; }

  void add_kernel(int64_t number, std::string name) {
    const std::vector<Type>& arguments = source_.functions[number].arguments;
    result_.functions[add(number, std::vector(arguments.size(), Space::Global))].name = std::move(name);
  }

  Program take() { return std::move(result_); }

 private:
  int64_t add(int64_t number, const std::vector<Space>& spaces) {
    if (const auto known = made_.find({number, spaces}); known != made_.end()) return known->second;
    Function function = source_.functions[number];
    for (size_t i = 0; i < spaces.size(); ++i) {
      if (function.arguments[i].is_pointer) function.arguments[i].space = spaces[i];
    }
    function.is_inlined = function.linkage != Linkage::Kernel;
    // An instruction follows its operands.
    for (Instruction& each : function.instructions) {
      const auto space_of = [&](Id operand) { return function.instructions[operand].type.space; };
      if (each.type.is_pointer) each.type.space = space_made_by(each, function);
      if (each.opcode == Opcode::Call)
        each.immediates[0] = add(each.immediates[0], map_each(each.operands, space_of));
    }
    result_.functions.push_back(std::move(function));
    return made_[{number, spaces}] = std::ssize(result_.functions) - 1;
  }

  static Space space_made_by(const Instruction& instruction, const Function& function) {
    switch (instruction.opcode) {
      case Opcode::Argument: return function.arguments[instruction.immediates[0]].space;
      case Opcode::Constant: return Space::Global;
      case Opcode::Stack: return Space::Private;
      case Opcode::Shared: return Space::Shared;
      case Opcode::Offset: return function.instructions[instruction.operands[0]].type.space;
      case Opcode::Select: return function.instructions[instruction.operands[1]].type.space;
      default: FERRULE_BUG("the opcode {} makes no address on a GPU", static_cast<int>(instruction.opcode));
    }
  }

  const Program& source_;
  Program result_;
  std::map<std::pair<int64_t, std::vector<Space>>, int64_t> made_;
};

}  // namespace

Program with_spaces(const Program& program, const std::vector<int64_t>& kernels) {
  Specialiser specialiser(program);
  for (size_t i = 0; i < kernels.size(); ++i) specialiser.add_kernel(kernels[i], fmt::format("kernel{}", i));
  return specialiser.take();
}

}  // namespace ferrule::loop
