// Which outputs a call may be given in the memory of which inputs.
#pragma once

#include <map>

#include "plan/plan.hpp"

namespace ferrule::plan {

/// Two arrays of the caller's may be one if they can be equally long, and two of the state if they are a
/// pair.
bool may_be_one(const Buffer& input, const Buffer& output);

/// When the memory of each input may first be written, without comparing all pairs.
class EarliestWrites {
 public:
  void add(const Buffer& output, Time first_write);
  /// Once all outputs are added.
  Time of(const Buffer& input);

 private:
  using Times = std::map<Size, Time, ir::SizeOrder>;

  Times by_bytes_;
  Times by_state_offset_;
  Times answers_;  ///< By the input's bytes.
};

}  // namespace ferrule::plan
