// Where an entry's buffers are, in the entry's own function and in those that it is cut into.
#pragma once

#include "lower/functions.hpp"

namespace ferrule::lower {

/// The caller's `ferrule_context`.
Reg context_of(Frame& frame);
Reg workspace_of(Frame& frame);

class Addresses {
 public:
  Addresses(const plan::Entry& entry, ProgramBuilder& program);

  /// Declares the arguments of an entry's body, and copies the inputs that need it.
  void begin_entry(Frame& frame);
  /// Makes the buffers that are in the registers of the function which begins at this time.
  void begin_function(Frame& frame, plan::Time owner);
  Frame::Locator locator() {
    return [this](Frame& frame, int buffer) { return locate(frame, buffer); };
  }

 private:
  Reg locate(Frame& frame, int buffer);
  /// Leaving aside any copy of it.
  Reg own_address(Frame& frame, int number);

  void copy_always(Frame& frame, const plan::Spare& spare);
  void copy_if_equal(Frame& frame, const plan::Spare& spare);
  void copy_by_table(Frame& frame);
  /// `row` has the input's position, its `free_from`, the offset of its copy, and its length.
  void look_up(Frame& frame, const Regs& row);

  const plan::Entry& entry_;
  ProgramBuilder& program_;
  std::unordered_map<int, const plan::Spare*> spares_;  ///< By input.
  std::unordered_map<plan::Time, std::vector<int>> in_registers_;
  std::unordered_map<int, int64_t> data_offsets_;
};

}  // namespace ferrule::lower
