// The LLVM module of one library, and the parts that fill it.
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include "loop/builder.hpp"
#include "target/target.hpp"

namespace ferrule::backend {

struct Unit {
  llvm::Module& module;
  target::Target target;
  llvm::GlobalVariable* data = nullptr;
  std::vector<llvm::Function*> kernels;
};

/// Which CPUs a function may run on. Whatever runs before the CPU has been checked must suit the oldest.
enum class Cpu : uint8_t { Oldest, Target };

llvm::Function* define_function(const Unit& unit, const std::string& name, llvm::Type* result,
                                const std::vector<llvm::Type*>& arguments, Cpu cpu);
void set_cpu(llvm::Function& function, const target::Target& target, Cpu cpu);

llvm::Type* translate_type(llvm::LLVMContext& context, loop::Type type);
/// An entry's body returns a status; other functions return nothing.
llvm::Function* translate_function(const Unit& unit, const loop::Function& function, const std::string& name,
                                   Cpu cpu, bool returns_status = false);

/// With the variant of the target that `function` is for.
Unit unit_for(const Unit& unit, const loop::Function& function);
llvm::Function* translate_body(const Unit& unit, const loop::Entry& entry, const std::string& name);

/// The operands of a Load or Store.
struct MemoryAccess {
  llvm::Value* pointer;
  llvm::Value* offset;
  llvm::Value* stride;
  llvm::Value* mask;  ///< Null if there is none.
  loop::Type type;
  int active;
};
llvm::Value* emit_load(const Unit& unit, llvm::IRBuilder<>& builder, const MemoryAccess& access);
void emit_store(const Unit& unit, llvm::IRBuilder<>& builder, const MemoryAccess& access, llvm::Value* value);

llvm::Value* emit_fma(const Unit& unit, llvm::IRBuilder<>& builder, llvm::ArrayRef<llvm::Value*> operands,
                      bool may_round_twice);
llvm::Value* emit_scale(const Unit& unit, llvm::IRBuilder<>& builder, llvm::Value* x, llvm::Value* n);
llvm::Value* emit_float_extremum(const Unit& unit, llvm::IRBuilder<>& builder, bool is_max, llvm::Value* x,
                                 llvm::Value* y);

/// Adds everything that ferrule/abi.h describes. Returns each entry's typed function.
std::vector<llvm::Function*> add_interface(const Unit& unit, const loop::Program& program,
                                           const std::string& name, const std::string& target_name);

/// After `add_interface`.
void add_casadi_interface(const Unit& unit, const loop::Program& program, const std::string& name);

}  // namespace ferrule::backend
