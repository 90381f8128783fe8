// A library for several levels of x86-64 has a body for each, and every call goes to the newest that can run.
#include "backend/llvm/unit.hpp"
#include "support/error.hpp"

namespace ferrule::backend {

Unit unit_for(const Unit& unit, const loop::Function& function) {
  Unit result = unit;
  result.target = unit.target.variants().at(function.variant);
  return result;
}

llvm::Function* translate_body(const Unit& unit, const loop::Entry& entry, const std::string& name) {
  llvm::Function* oldest = translate_function(unit, entry.body, name, Cpu::Target, true);
  if (entry.newer_bodies.empty()) return oldest;
  llvm::Function* chooser = define_function(unit, name + ".choose", oldest->getReturnType(),
                                            oldest->getFunctionType()->params(), Cpu::Oldest);
  llvm::IRBuilder<> b(llvm::BasicBlock::Create(unit.module.getContext(), "", chooser));
  const std::vector<llvm::Value*> arguments(llvm::make_pointer_range(chooser->args()).begin(),
                                            llvm::make_pointer_range(chooser->args()).end());
  const auto calling = [&](llvm::Function* body) {
    llvm::IRBuilder<> inside(llvm::BasicBlock::Create(b.getContext(), "", chooser));
    inside.CreateRet(inside.CreateCall(body, arguments));
    return inside.GetInsertBlock();
  };
  llvm::Value* level = b.CreateCall(unit.module.getOrInsertFunction("ferrule_known_level", b.getInt32Ty()));
  llvm::SwitchInst* choice = b.CreateSwitch(level, calling(oldest));
  for (const loop::Function& body : entry.newer_bodies) {
    const Unit newer = unit_for(unit, body);
    const std::string symbol = fmt::format("{}.v{}", name, newer.target.level);
    choice->addCase(b.getInt32(newer.target.level),
                    calling(translate_function(newer, body, symbol, Cpu::Target, true)));
  }
  return chooser;
}

}  // namespace ferrule::backend
