// LLVM's own work: optimising a module and turning it into machine code.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "target/target.hpp"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace ferrule::backend {

class Machine {
 public:
  explicit Machine(const target::Target& target);
  ~Machine();

  /// Gives an empty module this machine's triple and data layout.
  void adopt(llvm::Module& module) const;
  void optimize(llvm::Module& module) const;

  struct Code {
    std::string bytes;
    std::map<std::string, int64_t> frame_bytes;  ///< By function name; a function with no frame is absent.
  };
  Code emit(llvm::Module& module, bool as_assembly) const;

 private:
  std::unique_ptr<llvm::TargetMachine> machine_;
};

}  // namespace ferrule::backend
