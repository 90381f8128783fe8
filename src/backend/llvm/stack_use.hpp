// The most stack that a call uses, from the frames and the calls of the finished code.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace llvm {
class Module;
}  // namespace llvm

namespace ferrule::backend {

struct Frame {
  int64_t bytes = 0;
  /// For each call, the callee and the functions that it is passed. The runtime has no recursion, and calls
  /// no function indirectly but one that it has just been passed.
  std::vector<std::vector<std::string>> calls;
  bool is_local = false;  ///< Another share may then have its own function of that name.
};
/// Of the functions that a share defines, by symbol.
using Frames = std::map<std::string, Frame>;

Frames find_frames(const llvm::Module& module, const std::map<std::string, int64_t>& frame_bytes);

class StackUse {
 public:
  explicit StackUse(const std::vector<Frames>& shares);

  /// For a function that is not local. One of the C library counts as none.
  int64_t bytes(const std::string& symbol);

 private:
  int64_t bytes(const Frames& share, const std::string& symbol);

  std::map<std::string, const Frames*> homes_;
  std::map<const Frame*, int64_t> known_;
};

}  // namespace ferrule::backend
