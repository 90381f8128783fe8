// LLVM's own work: optimising a module and turning it into machine code.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "target/target.hpp"

namespace llvm {
class Function;
class Module;
class TargetMachine;
}  // namespace llvm

namespace ferrule::backend {

/// Which CPUs a function may run on. Whatever runs before the CPU has been checked must suit the oldest.
enum class Cpu : uint8_t { Oldest, Target };

void set_cpu(llvm::Function& function, const target::Target& target, Cpu cpu);

/// Light leaves out strength reduction and both schedulers, whose time grows with the square of the accesses
/// in a block.
enum class Effort : uint8_t { Full, Light };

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
  Code emit(llvm::Module& module, Effort effort, bool as_assembly) const;

 private:
  std::unique_ptr<llvm::TargetMachine> machine_;
};

}  // namespace ferrule::backend
