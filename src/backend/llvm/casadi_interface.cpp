// The symbols that CasADi's `external` looks for. Its integers are 64 bits wide.
#include "backend/llvm/unit.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::backend {
namespace {

using llvm::Constant;
using Ports = std::vector<casadi::Port>;

class ExternalWriter {
 public:
  ExternalWriter(const Unit& unit, const casadi::External& external, const std::string& name)
      : unit_(unit), external_(external), symbol_(external.prefix + name), b_(unit.module.getContext()) {}

  void write(llvm::Function* library, int index, int64_t workspace_bytes) {
    describe(external_.inputs, "in");
    describe(external_.outputs, "out");
    if (!external_.jacobian.empty()) add_lookup("jac_sparsity_" + symbol_, sparsities(external_.jacobian));

    const Ports all = joined(external_.inputs, external_.outputs);
    int64_t doubles = ceil_div(workspace_bytes, 8);
    for (const casadi::Port& port : all) doubles += port.entries();
    llvm::Function* work =
        begin(symbol_ + "_work", b_.getInt32Ty(), std::vector<llvm::Type*>(4, b_.getPtrTy()));
    llvm::Value* ignored = b_.CreateAlloca(b_.getInt64Ty());
    llvm::Argument* answer = work->arg_begin();
    for (const int64_t count :
         {2 * std::ssize(external_.inputs), 2 * std::ssize(external_.outputs), int64_t{0}, doubles}) {
      b_.CreateStore(b_.getInt64(count), b_.CreateSelect(b_.CreateIsNull(answer), ignored, answer));
      ++answer;
    }
    b_.CreateRet(b_.getInt32(0));

    llvm::Function* call = begin(symbol_, b_.getInt32Ty(),
                                 joined(std::vector<llvm::Type*>(4, b_.getPtrTy()), {b_.getInt32Ty()}));
    const std::vector<llvm::Value*> arguments{b_.CreateCall(library),
                                              b_.getInt32(index),
                                              table(sparsities(all)),
                                              b_.getInt32(external_.inputs.size()),
                                              b_.getInt32(external_.outputs.size()),
                                              call->getArg(0),
                                              call->getArg(1),
                                              call->getArg(3)};
    auto* type = llvm::FunctionType::get(b_.getInt32Ty(),
                                         map_each(arguments, std::mem_fn(&llvm::Value::getType)), false);
    b_.CreateRet(
        b_.CreateCall(unit_.module.getOrInsertFunction("ferrule_call_from_casadi", type), arguments));
  }

 private:
  llvm::Function* begin(const std::string& symbol, llvm::Type* result,
                        const std::vector<llvm::Type*>& arguments) {
    llvm::Function* function = define_function(unit_, symbol, result, arguments, Cpu::Oldest);
    if (function->getName() != symbol)
      fail("--casadi needs the symbol '{}', which another function has; rename that", symbol);
    function->setLinkage(llvm::GlobalValue::ExternalLinkage);
    b_.SetInsertPoint(llvm::BasicBlock::Create(b_.getContext(), "", function));
    return function;
  }

  Constant* global(Constant* value) {
    auto* variable = new llvm::GlobalVariable(unit_.module, value->getType(), true,
                                              llvm::GlobalValue::PrivateLinkage, value);
    variable->setUnnamedAddr(llvm::GlobalValue::UnnamedAddr::Global);
    return variable;
  }

  Constant* table(const std::vector<Constant*>& items) {
    return global(llvm::ConstantArray::get(llvm::ArrayType::get(b_.getPtrTy(), items.size()), items));
  }

  std::vector<Constant*> sparsities(const Ports& ports) {
    return map_each(ports, [&](const casadi::Port& port) {
      return global(llvm::ConstantDataArray::get(b_.getContext(), port.sparsity));
    });
  }

  /// It gives null for a position out of range.
  void add_lookup(const std::string& symbol, const std::vector<Constant*>& items) {
    llvm::Value* position = begin(symbol, b_.getPtrTy(), {b_.getInt64Ty()})->getArg(0);
    position = b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, position, b_.getInt64(items.size()));
    Constant* answers = table(joined(items, {Constant::getNullValue(b_.getPtrTy())}));
    b_.CreateRet(b_.CreateLoad(b_.getPtrTy(), b_.CreateGEP(b_.getPtrTy(), answers, position)));
  }

  void describe(const Ports& ports, const std::string& side) {
    begin(symbol_ + "_n_" + side, b_.getInt64Ty(), {});
    b_.CreateRet(b_.getInt64(ports.size()));
    add_lookup(symbol_ + "_sparsity_" + side, sparsities(ports));
    add_lookup(symbol_ + "_name_" + side, map_each(ports, [&](const casadi::Port& port) {
                 return global(llvm::ConstantDataArray::getString(b_.getContext(), port.name));
               }));
  }

  const Unit& unit_;
  const casadi::External& external_;
  std::string symbol_;
  llvm::IRBuilder<> b_;
};

}  // namespace

void add_casadi_interface(const Unit& unit, const loop::Program& program, const std::string& name) {
  for (const casadi::External& external : program.externals) {
    const auto entry = std::ranges::find(program.entries, external.function,
                                         [](const loop::Entry& each) { return each.signature.name; });
    ExternalWriter(unit, external, name)
        .write(unit.module.getFunction(name + "_library"), static_cast<int>(entry - program.entries.begin()),
               entry->workspace_bytes.constant());
  }
}

}  // namespace ferrule::backend
