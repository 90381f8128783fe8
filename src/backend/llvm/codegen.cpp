#include "backend/llvm/codegen.hpp"

#include <llvm/TargetParser/Host.h>

#include "backend/llvm/cores.hpp"
#include "backend/llvm/machine.hpp"
#include "backend/llvm/runtime.hpp"
#include "backend/llvm/stack_use.hpp"
#include "backend/llvm/unit.hpp"
#include "backend/object/merge.hpp"
#include "support/utility.hpp"

namespace ferrule::backend {
namespace {

using target::Target;

struct Compiled {
  std::vector<std::string> code;  ///< For each share.
  std::vector<Frames> frames;
};

Compiled compile(const loop::Program& program, const Target& target, bool as_assembly) {
  const Partition partition(program, target);
  Compiled compiled{std::vector<std::string>(partition.size()), std::vector<Frames>(partition.size())};
  run_on_cores(partition.longest_first(), [&](int share) {
    llvm::LLVMContext context;
    context.setDiscardValueNames(true);
    llvm::Module module(program.name, context);
    const Machine machine(target);
    machine.adopt(module);
    Unit(module, program, target, partition, share).translate();
    link_runtime(module, target, partition, share);
    machine.optimize(module);
    Machine::Code code = machine.emit(module, partition.effort(share), as_assembly);
    compiled.frames[share] = find_frames(module, code.frame_bytes);
    compiled.code[share] = std::move(code.bytes);
  });
  return compiled;
}

}  // namespace

ObjectCode generate(const loop::Program& program, const Target& target) {
  Compiled compiled = compile(program, target, false);
  ObjectCode object{merge_objects(std::move(compiled.code))};
  StackUse stack(compiled.frames);
  for (int i = 0; i < program.functions.size(); ++i) {
    if (program.functions[i].linkage == loop::Linkage::Exported)
      object.stack_bytes[i] = stack.bytes(program.functions[i].name);
  }
  return object;
}

std::string assembly(const loop::Program& program, const Target& target) {
  return fmt::to_string(fmt::join(compile(program, target, true).code, ""));
}

std::string describe(const Target& target) {
  // The name of a particular CPU says what it has.
  const bool names_extension = target.has_extension && target.tuned_for != target.name;
  const std::string name =
      names_extension ? fmt::format("{}+{}", target.name, target.extension_name()) : target.name;
  return target.tuned_for == "native"
             ? fmt::format("{} (tuned for {})", name, llvm::sys::getHostCPUName().str())
             : name;
}

}  // namespace ferrule::backend
