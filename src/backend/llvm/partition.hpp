// Divides a program into shares, each of which LLVM compiles alone. Only the program and the target decide
// them, so the code does not depend on the number of cores.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "backend/llvm/machine.hpp"
#include "loop/program.hpp"
#include "target/target.hpp"

namespace ferrule::backend {

/// The share with the globals, the data, all that is exported, and all that runtime/ keeps between calls.
constexpr int kFirstShare = 0;

class Partition {
 public:
  /// Where a function is defined.
  struct Home {
    int share = kFirstShare;
    bool is_used_elsewhere = false;
    int tier = 0;  ///< Of a routine, the oldest that calls it.
  };

  Partition(const loop::Program& program, const target::Target& target);

  size_t size() const { return shares_.size(); }
  Effort effort(int share) const { return shares_.at(share).effort; }
  /// All shares, in the order in which to start them.
  std::vector<int> longest_first() const;
  const std::vector<Home>& functions() const { return functions_; }
  /// Of each function of runtime/ that the program names.
  const std::map<std::string, Home>& runtime() const { return runtime_; }

 private:
  struct Share {
    int64_t cost = 0;
    Effort effort = Effort::Full;
  };

  int add_share(Share share);
  void divide(const loop::Program& program, const target::Target& target);
  void note_uses(const loop::Function& function, int share);
  void note_uses(const loop::Global& global);

  std::vector<Share> shares_{Share{}};
  std::vector<Home> functions_;
  std::map<std::string, Home> runtime_;
  int routines_share_ = kFirstShare;
};

}  // namespace ferrule::backend
