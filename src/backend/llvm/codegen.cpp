// Puts a library's module together: data, kernels, interface and the parts of the runtime that they use.
#include "backend/llvm/codegen.hpp"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Linker/Linker.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

#include "backend/object/data_section.hpp"
#include "backend/llvm/machine.hpp"
#include "backend/llvm/unit.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::embedded {
std::string_view runtime_x86_64();
std::string_view runtime_aarch64();
std::string_view runtime_thumbv7em();
}  // namespace ferrule::embedded

namespace ferrule::backend {
namespace {

using target::Architecture;
using target::Target;

/// A return address and alignment for each frame; and the red zone that a leaf may use below its own.
constexpr int64_t kFrameOverhead = 16 + 64;
constexpr int64_t kRedZone = 128;
constexpr int kDefaultPriority = 65535;

std::string target_name(const Target& target) {
  return target.tuned_for == "native"
             ? fmt::format("{} (tuned for {})", target.name, llvm::sys::getHostCPUName().str())
             : target.name;
}

void link_runtime(llvm::Module& module, const Target& target) {
  const std::string_view bitcode = target.architecture == Architecture::X86 ? embedded::runtime_x86_64()
                                   : target.is_bare_metal()                 ? embedded::runtime_thumbv7em()
                                                                            : embedded::runtime_aarch64();
  auto runtime =
      llvm::getLazyBitcodeModule({{bitcode.data(), bitcode.size()}, "runtime"}, module.getContext());
  if (!runtime) FERRULE_BUG("the runtime does not load: {}", llvm::toString(runtime.takeError()));
  const auto make_private = [&](llvm::Module& linked, const llvm::StringSet<>& names) {
    for (const auto& name : names) {
      auto* value = llvm::dyn_cast_or_null<llvm::GlobalObject>(linked.getNamedValue(name.getKey()));
      if (value == nullptr || value->isDeclaration()) continue;
      value->setLinkage(llvm::GlobalValue::InternalLinkage);
      value->setComdat(nullptr);
      // The routines, which are the runtime's C++, run only after the CPU has been checked.
      auto* function = llvm::dyn_cast<llvm::Function>(value);
      if (function && (name.getKey().starts_with("ferrule_routine_") || name.getKey().starts_with("_Z")))
        set_cpu(*function, target, Cpu::Target);
    }
  };
  FERRULE_CHECK(
      !llvm::Linker::linkModules(module, std::move(*runtime), llvm::Linker::LinkOnlyNeeded, make_private));
  if (llvm::NamedMDNode* compiler_name = module.getNamedMetadata("llvm.ident"))
    module.eraseNamedMetadata(compiler_name);
}

/// The runtime has no recursion, and calls no function indirectly but one that it has just been passed.
int64_t stack_bytes(const llvm::Function& function, const Machine::Code& code,
                    std::map<const llvm::Function*, int64_t>& known) {
  if (const auto found = known.find(&function); found != known.end()) return found->second;
  int64_t deepest = kRedZone;
  for (const llvm::Instruction& instruction : llvm::instructions(function)) {
    const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
    if (call == nullptr) continue;
    int64_t depth = 0;
    for (const llvm::Value* operand : call->operand_values()) {
      const auto* callee = llvm::dyn_cast<llvm::Function>(operand);
      if (callee && !callee->isDeclaration()) depth += stack_bytes(*callee, code, known);
    }
    deepest = std::max(deepest, depth);
  }
  const auto frame = code.frame_bytes.find(function.getName().str());
  return known[&function] = deepest + kFrameOverhead + (frame == code.frame_bytes.end() ? 0 : frame->second);
}

/// The entry point of a static program, where the stack is aligned as after no call.
void add_runner(const Unit& unit, const std::string& name) {
  llvm::IRBuilder<> b(unit.module.getContext());
  llvm::Function* start = define_function(unit, "_start", b.getVoidTy(), {}, Cpu::Oldest);
  start->setLinkage(llvm::GlobalValue::ExternalLinkage);
  start->addFnAttr("stackrealign");
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "", start));
  b.CreateCall(unit.module.getOrInsertFunction("ferrule_run_request", b.getVoidTy(), b.getPtrTy()),
               {b.CreateCall(unit.module.getFunction(name + "_library"))});
  b.CreateUnreachable();
}

Library compile(const loop::Program& program, const Target& target, const std::string& name,
                bool as_assembly) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module(name, context);
  const Machine machine(target);
  machine.adopt(module);

  const std::string own = name == "llvm" ? "llvm_" : name;  // LLVM keeps all of `llvm.*` for itself.
  auto* data_type = llvm::ArrayType::get(llvm::Type::getInt8Ty(context), program.data.bytes);
  auto* data = new llvm::GlobalVariable(module, data_type, true, llvm::GlobalValue::ExternalLinkage, nullptr,
                                        own + ".data");
  data->setAlignment(llvm::Align(loop::kAlignment));
  data->setDSOLocal(true);
  Unit unit{module, target, data};
  for (const loop::Function& kernel : program.kernels) {
    unit.kernels.push_back(translate_function(
        unit_for(unit, kernel), kernel, fmt::format("{}.kernel{}", own, unit.kernels.size()), Cpu::Target));
  }
  Library library{name, target_name(target), {}, program.data.bytes};
  library.data = program.data;
  library.residents = program.residents;
  const std::vector<llvm::Function*> entries = add_interface(unit, program, name, library.target);
  add_casadi_interface(unit, program, name);
  if (program.has_runner) add_runner(unit, name);
  library.is_bare_metal = target.is_bare_metal();
  library.has_threads = module.getFunction("ferrule_spread") != nullptr;
  if (library.has_threads) {
    auto stop = module.getOrInsertFunction("ferrule_stop_threads", llvm::Type::getVoidTy(context));
    llvm::appendToGlobalDtors(module, llvm::cast<llvm::Function>(stop.getCallee()), kDefaultPriority);
  }
  llvm::Type* byte = llvm::Type::getInt8Ty(context);
  auto* flushes = new llvm::GlobalVariable(module, byte, true, llvm::GlobalValue::ExternalLinkage,
                                           llvm::ConstantInt::get(byte, target.flushes_subnormals ? 1 : 0),
                                           "ferrule_flushes_subnormals");
  link_runtime(module, target);
  flushes->setLinkage(llvm::GlobalValue::InternalLinkage);
  machine.optimize(module);
  module.appendModuleInlineAsm(data_placeholder(own + ".data", data_section_bytes(library)));

  Machine::Code code = machine.emit(module, as_assembly);
  std::map<const llvm::Function*, int64_t> depths;
  for (int i = 0; i < entries.size(); ++i) {
    const loop::Entry& entry = program.entries[i];
    library.functions.push_back({public_part(entry.signature), entry.workspace_bytes,
                                 stack_bytes(*entries[i], code, depths), entry.flops, entry.profile});
  }
  library.object = std::move(code.bytes);
  return library;
}

}  // namespace

void set_cpu(llvm::Function& function, const Target& target, Cpu cpu) {
  if (target.architecture == Architecture::X86) {
    function.addFnAttr("target-cpu", cpu == Cpu::Oldest ? "x86-64" : fmt::format("x86-64-v{}", target.level));
    function.addFnAttr("min-legal-vector-width",
                       std::to_string(cpu == Cpu::Oldest ? 0 : 8 * target.vector_bytes));
  } else if (target.is_bare_metal()) {
    function.addFnAttr("target-cpu", target.tuned_for);
    // A Cortex-M7's unit for doubles is optional, so the single-precision one that both have is all that is
    // used.
    function.addFnAttr("target-features", "+thumb-mode,-fp64");
    return;
  } else {
    function.addFnAttr("target-cpu", "generic");
    function.addFnAttr("target-features", "+neon,+fp-armv8,+v8a");
  }
  const std::string tuning =
      target.tuned_for == "native" ? llvm::sys::getHostCPUName().str() : target.tuned_for;
  function.addFnAttr("tune-cpu", cpu == Cpu::Target ? tuning : "generic");
}

llvm::Function* define_function(const Unit& unit, const std::string& name, llvm::Type* result,
                                const std::vector<llvm::Type*>& arguments, Cpu cpu) {
  llvm::Function* function = llvm::Function::Create(llvm::FunctionType::get(result, arguments, false),
                                                    llvm::GlobalValue::InternalLinkage, name, unit.module);
  function->setDoesNotThrow();
  // For profilers and debuggers. On bare metal, the tables would draw in an unwinder.
  if (!unit.target.is_bare_metal()) function->setUWTableKind(llvm::UWTableKind::Async);
  function->addFnAttr("no-builtins");
  set_cpu(*function, unit.target, cpu);
  return function;
}

Library generate(const loop::Program& program, const Target& target, const std::string& name) {
  return compile(program, target, name, false);
}

std::string assembly(const loop::Program& program, const Target& target, const std::string& name) {
  return compile(program, target, name, true).object;
}

}  // namespace ferrule::backend
