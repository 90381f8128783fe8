#include "backend/llvm/machine.hpp"

#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/PassInfo.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <mutex>

#include "backend/llvm/workarounds.hpp"
#include "support/error.hpp"

namespace ferrule::backend {
namespace {

/// The loop IR is already fused, vectorised, unrolled and hoisted, so LLVM only cleans up; its standard
/// pipeline takes several times as long. The second round is for the entry's checks, which become constant
/// once the runtime is inlined.
constexpr const char* kPasses =
    "always-inline,function(lower-expect,sroa,early-cse),always-inline,"
    "function(simplifycfg,instcombine<no-verify-fixpoint>,loop-mssa(loop-rotate,licm)),"
    "function(loop(loop-unroll-full),sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,adce)"
    ",globaldce";
/// Neighbouring loads become one only where their alignment is known.
constexpr const char* kPassesForPtx = ",function(infer-alignment)";
/// The oldest GPU, and the first version of PTX that knows it. A driver compiles that for any newer one.
constexpr const char* kOldestGpu = "sm_75";
constexpr const char* kPtxVersion = "+ptx63";

void initialize_llvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
    LLVMInitializeARMTargetInfo();
    LLVMInitializeARMTarget();
    LLVMInitializeARMTargetMC();
    LLVMInitializeARMAsmPrinter();
    LLVMInitializeARMAsmParser();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    LLVMInitializeAArch64AsmParser();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
}

struct Diagnostics : llvm::DiagnosticHandler {
  std::map<std::string, int64_t> frame_bytes;
  std::string errors;

  bool handleDiagnostics(const llvm::DiagnosticInfo& info) override {
    if (const auto* frame = llvm::dyn_cast<llvm::DiagnosticInfoStackSize>(&info)) {
      frame_bytes[frame->getFunction().getName().str()] = static_cast<int64_t>(frame->getStackSize());
    } else if (info.getSeverity() == llvm::DS_Error) {
      llvm::raw_string_ostream stream(errors);
      llvm::DiagnosticPrinterRawOStream printer(stream);
      info.print(printer);
    }
    return true;
  }
};

/// LLVM's own switches for these passes are global, and so would reach other threads' work.
class ChosenPasses : public llvm::legacy::PassManager {
 public:
  explicit ChosenPasses(Effort effort) : effort_(effort) {}

  void add(llvm::Pass* pass) override {
    std::unique_ptr<llvm::Pass> owned(pass);
    if (effort_ == Effort::Full || !is_costly(*pass)) PassManager::add(owned.release());
  }

 private:
  static bool is_costly(const llvm::Pass& pass) {
    const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass.getPassID());
    return info != nullptr &&
           llvm::is_contained({"canon-freeze", "loop-reduce", "machine-scheduler", "post-RA-sched"},
                              info->getPassArgument());
  }

  Effort effort_;
};

}  // namespace

void set_cpu(llvm::Function& function, const target::Target& target, Cpu cpu) {
  if (target.gpu) return;
  const bool is_extended = target.has_extension && cpu == Cpu::Target;
  if (target.architecture == target::Architecture::X86) {
    if (is_extended) function.addFnAttr("target-features", target.level > 3 ? "+avx512vnni" : "+avxvnni");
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
    function.addFnAttr("target-features",
                       is_extended ? "+neon,+fp-armv8,+v8a,+dotprod" : "+neon,+fp-armv8,+v8a");
  }
  const std::string tuning =
      target.tuned_for == "native" ? llvm::sys::getHostCPUName().str() : target.tuned_for;
  function.addFnAttr("tune-cpu", cpu == Cpu::Target ? tuning : "generic");
}

Machine::Machine(const target::Target& target) {
  initialize_llvm();
  const std::string triple = target.gpu                                         ? "nvptx64-nvidia-cuda"
                             : target.architecture == target::Architecture::X86 ? "x86_64-unknown-linux-gnu"
                             : target.is_bare_metal() ? "thumbv7em-unknown-none-eabihf"
                                                      : "aarch64-unknown-linux-gnu";
  std::string error;
  const llvm::Target* found = llvm::TargetRegistry::lookupTarget(triple, error);
  if (found == nullptr) FERRULE_BUG("{}", error);
  llvm::TargetOptions options;
  options.UseInitArray = true;
  const bool is_bare = target.is_bare_metal();
  if (is_bare) options.FloatABIType = llvm::FloatABI::Hard;
  const std::string cpu = target.gpu ? kOldestGpu : is_bare ? target.tuned_for : "";
  const char* features = target.gpu ? kPtxVersion : is_bare ? "-fp64" : "";
  machine_.reset(found->createTargetMachine(triple, cpu, features, options,
                                            is_bare ? llvm::Reloc::Static : llvm::Reloc::PIC_,
                                            llvm::CodeModel::Small, llvm::CodeGenOptLevel::Default));
}

Machine::~Machine() = default;

void Machine::adopt(llvm::Module& module) const {
  module.setTargetTriple(machine_->getTargetTriple().str());
  module.setDataLayout(machine_->createDataLayout());
}

void Machine::optimize(llvm::Module& module) const {
  std::string faults;
  llvm::raw_string_ostream stream(faults);
  if (llvm::verifyModule(module, &stream)) FERRULE_BUG("invalid LLVM IR: {}", faults);
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(machine_.get());
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graphs, modules);
  llvm::ModulePassManager passes;
  const bool is_ptx = machine_->getTargetTriple().isNVPTX();
  if (llvm::Error error =
          builder.parsePassPipeline(passes, std::string(kPasses) + (is_ptx ? kPassesForPtx : "")))
    FERRULE_BUG("{}", llvm::toString(std::move(error)));
  passes.run(module, modules);
  if (!is_ptx) avoid_faults(module);
}

Machine::Code Machine::emit(llvm::Module& module, Effort effort, bool as_assembly) const {
  auto handler = std::make_unique<Diagnostics>();
  const Diagnostics& diagnostics = *handler;
  module.getContext().setDiagnosticHandler(std::move(handler));
  // Asking for a warning above 0 bytes is how LLVM tells each frame's size.
  for (llvm::Function& function : module) function.addFnAttr("warn-stack-size", "0");
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  ChosenPasses passes(effort);
  const auto kind = as_assembly ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile;
  FERRULE_CHECK(!machine_->addPassesToEmitFile(passes, stream, nullptr, kind));
  passes.run(module);
  if (!diagnostics.errors.empty()) FERRULE_BUG("LLVM: {}", diagnostics.errors);
  return {std::string(bytes), diagnostics.frame_bytes};
}

}  // namespace ferrule::backend
