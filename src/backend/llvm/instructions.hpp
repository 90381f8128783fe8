// The instructions of the loop IR, as LLVM's.
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include "loop/program.hpp"
#include "target/target.hpp"

namespace ferrule::backend {

class Unit;

llvm::Type* translate_type(llvm::LLVMContext& context, loop::Type type);
void translate_body(Unit& unit, const loop::Function& source, llvm::Function& function);

/// The operands of a Load or Store.
struct MemoryAccess {
  llvm::Value* pointer;
  llvm::Value* offset;
  llvm::Value* stride;
  llvm::Value* mask;  ///< Null if there is none.
  loop::Type type;
  int active;
};
llvm::Value* emit_load(const target::Target& target, llvm::IRBuilder<>& builder, const MemoryAccess& access);
void emit_store(const target::Target& target, llvm::IRBuilder<>& builder, const MemoryAccess& access,
                llvm::Value* value);

// For NVIDIA's GPUs.

unsigned address_space(loop::Space space);
void mark_as_kernel(llvm::Function& function, const loop::Function& source);
/// Of an opcode that only a GPU has.
llvm::Value* emit_for_gpu(llvm::IRBuilder<>& builder, const loop::Instruction& instruction,
                          const std::vector<llvm::Value*>& operands);

llvm::Value* emit_scale(llvm::IRBuilder<>& builder, llvm::Value* x, llvm::Value* n);
llvm::Value* emit_short_dot(const target::Target& target, llvm::IRBuilder<>& builder,
                            const target::ShortDot& kind, llvm::Value* left, llvm::Value* right,
                            llvm::Value* totals);
/// Between F32 and the bits of an F16.
llvm::Value* emit_to_half(llvm::IRBuilder<>& builder, llvm::Value* x);
llvm::Value* emit_from_half(llvm::IRBuilder<>& builder, llvm::Value* bits);
llvm::Value* emit_float_extremum(const target::Target& target, llvm::IRBuilder<>& builder, bool is_max,
                                 llvm::Value* x, llvm::Value* y);

}  // namespace ferrule::backend
