#include "backend/llvm/runtime.hpp"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Linker/Linker.h>

#include <set>

#include "backend/llvm/machine.hpp"
#include "backend/llvm/unit.hpp"
#include "loop/routine_symbols.hpp"
#include "support/error.hpp"

namespace ferrule::embedded {
std::string_view runtime_x86_64();
std::string_view runtime_aarch64();
std::string_view runtime_thumbv7em();
std::string_view runtime_nvptx64();
}  // namespace ferrule::embedded

namespace ferrule::backend {
namespace {

using target::Target;

std::unique_ptr<llvm::Module> load_runtime(llvm::LLVMContext& context, const Target& target) {
  const std::string_view bitcode = target.gpu ? embedded::runtime_nvptx64()
                                   : target.architecture == target::Architecture::X86
                                       ? embedded::runtime_x86_64()
                                   : target.is_bare_metal() ? embedded::runtime_thumbv7em()
                                                            : embedded::runtime_aarch64();
  auto runtime = llvm::getLazyBitcodeModule({{bitcode.data(), bitcode.size()}, "runtime"}, context);
  if (!runtime) FERRULE_BUG("the runtime does not load: {}", llvm::toString(runtime.takeError()));
  return std::move(*runtime);
}

void make_private(llvm::Module& module, const llvm::StringSet<>& names) {
  for (const auto& name : names) {
    auto* value = llvm::dyn_cast_or_null<llvm::GlobalObject>(module.getNamedValue(name.getKey()));
    if (value == nullptr || value->isDeclaration()) continue;
    value->setLinkage(llvm::GlobalValue::InternalLinkage);
    value->setComdat(nullptr);
  }
}

void set_cpu_below(llvm::Function& function, const Target& target, std::set<llvm::Function*>& done) {
  if (function.isDeclaration() || !done.insert(&function).second) return;
  set_cpu(function, target, Cpu::Target);
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
    if (call && call->getCalledFunction()) set_cpu_below(*call->getCalledFunction(), target, done);
  }
}

/// The routines run only after the CPU has been checked. What several tiers call is compiled for the oldest.
void set_cpus_of_routines(llvm::Module& module, const Target& target, const Partition& partition) {
  const std::vector<Target> tiers = target.tiers();
  std::set<llvm::Function*> done;
  for (int tier = 0; tier < tiers.size(); ++tier) {
    for (const auto& [symbol, home] : partition.runtime()) {
      llvm::Function* function = module.getFunction(symbol);
      if (function && loop::is_routine(symbol) && home.tier == tier)
        set_cpu_below(*function, tiers[tier], done);
    }
  }
}

}  // namespace

void link_runtime(llvm::Module& module, const Target& target, const Partition& partition, int share) {
  const auto is_needed = [&](const auto& each) {
    return each.second.share == share || module.getFunction(each.first) != nullptr;
  };
  if (share != kFirstShare && std::ranges::none_of(partition.runtime(), is_needed)) return;
  std::unique_ptr<llvm::Module> runtime = load_runtime(module.getContext(), target);
  std::vector<std::string> between_shares;
  for (const auto& [symbol, home] : partition.runtime()) {
    llvm::Function* function = runtime->getFunction(symbol);
    if (function == nullptr) FERRULE_BUG("the runtime has no {}", symbol);
    if (!home.is_used_elsewhere || function->hasFnAttribute(llvm::Attribute::AlwaysInline)) continue;
    between_shares.push_back(symbol);
    home.share == share ? void(module.getOrInsertFunction(symbol, function->getFunctionType()))
                        : function->deleteBody();
  }
  FERRULE_CHECK(
      !llvm::Linker::linkModules(module, std::move(runtime), llvm::Linker::LinkOnlyNeeded, make_private));
  set_cpus_of_routines(module, target, partition);
  for (const std::string& symbol : between_shares) {
    if (llvm::Function* function = module.getFunction(symbol)) hide(*function);
  }
  for (llvm::GlobalVariable& global : module.globals()) {
    if (share != kFirstShare && !global.isConstant())
      FERRULE_BUG("the runtime would have two of {}", global.getName().str());
    // The runtime has now found those that the program has named for it.
    if (global.hasInitializer() && global.hasExternalLinkage())
      global.setLinkage(llvm::GlobalValue::InternalLinkage);
  }
  if (llvm::NamedMDNode* compiler_name = module.getNamedMetadata("llvm.ident"))
    module.eraseNamedMetadata(compiler_name);
}

}  // namespace ferrule::backend
