// The addresses of buffers on a CPU, and the copies of inputs that are also outputs.
#pragma once

#include "lower/addresses.hpp"

namespace ferrule::lower::cpu {

class CpuAddresses : public Addresses {
 public:
  using Addresses::Addresses;

  /// Declares the arguments of an entry's body, and copies the inputs that need it.
  void begin_entry(Frame& frame);

 private:
  Reg locate(Frame& frame, int buffer) override;
  /// Leaving aside any copy of it.
  Reg own_address(Frame& frame, int number);

  void copy_always(Frame& frame, const plan::Spare& spare);
  void copy_if_equal(Frame& frame, const plan::Spare& spare);
  void copy_by_table(Frame& frame);
  /// `row` has the input's position, its `free_from`, the offset of its copy, and its length.
  void look_up(Frame& frame, const Regs& row);
};

}  // namespace ferrule::lower::cpu
