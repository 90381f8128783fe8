// Fills the LLVM module of one share of a program with its functions and globals.
#pragma once

#include <llvm/IR/Module.h>

#include "backend/llvm/partition.hpp"

namespace ferrule::backend {

class Unit {
 public:
  Unit(llvm::Module& module, const loop::Program& program, const target::Target& target,
       const Partition& partition, int share);

  void translate();

  llvm::Module& module() const { return module_; }
  const target::Target& target_of(const loop::Function& function) const {
    return tiers_.at(std::max(function.tier, 0));
  }
  /// Only a declaration, if it belongs to another share.
  llvm::Function* function(int64_t number);
  llvm::Constant* address(loop::Address of);

 private:
  std::string symbol_of(int64_t function) const;
  void define_function(int64_t number);
  void define_globals();
  llvm::Constant* contents_of(const loop::Global& global, bool has_addresses);
  llvm::Constant* constant_of(const loop::Record& record, bool has_addresses);

  llvm::Module& module_;
  const loop::Program& program_;
  const std::vector<target::Target> tiers_;
  const Partition& partition_;
  const int share_;
  const std::string prefix_;  ///< Of each symbol that is not exported.
  llvm::GlobalVariable* data_;
  std::map<int64_t, llvm::Function*> functions_;
  std::vector<llvm::GlobalVariable*> globals_;
};

/// Only the other shares can see it, until their objects are merged.
inline void hide(llvm::GlobalValue& value) {
  value.setLinkage(llvm::GlobalValue::ExternalLinkage);
  value.setVisibility(llvm::GlobalValue::HiddenVisibility);
}

}  // namespace ferrule::backend
