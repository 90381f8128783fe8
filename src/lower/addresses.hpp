// Where an entry's buffers are, in the entry's own function and in those that it is cut into.
#pragma once

#include <fmt/format.h>

#include "lower/functions.hpp"

namespace ferrule::lower {

/// A name for `Frame::named` that no size has.
inline std::string own_name(std::string_view word) { return fmt::format("\x02{}", word); }

/// The caller's `ferrule_context`.
inline Reg context_of(Frame& frame) { return frame.named(own_name("context"), loop::kPointer); }
inline Reg workspace_of(Frame& frame) { return frame.named(own_name("workspace"), loop::kPointer); }
/// The arrays of the caller's addresses.
inline Reg inputs_of(Frame& frame) { return frame.named(own_name("inputs"), loop::kPointer); }
inline Reg outputs_of(Frame& frame) { return frame.named(own_name("outputs"), loop::kPointer); }

Reg offset(Reg pointer, Reg bytes);

class Addresses {
 public:
  /// `program` takes the constants.
  Addresses(const plan::Entry& entry, ProgramBuilder& program);
  Addresses(const Addresses&) = delete;
  Addresses& operator=(const Addresses&) = delete;
  virtual ~Addresses() = default;

  /// Makes the buffers that are in the registers of the function which begins at this time.
  void begin_function(Frame& frame, plan::Time owner);
  Frame::Locator locator() {
    return [this](Frame& frame, int buffer) { return locate(frame, buffer); };
  }

 protected:
  virtual Reg locate(Frame& frame, int buffer) = 0;

  /// Those of an entry's body.
  void declare_arguments(Frame& frame);
  static std::string name_of(int buffer) { return own_name(fmt::format("buffer{}", buffer)); }
  /// Of a constant, among the library's data.
  int64_t data_offset(int buffer);

  const plan::Entry& entry_;
  ProgramBuilder& program_;
  std::unordered_map<int, const plan::Spare*> spares_;  ///< By input.

 private:
  std::unordered_map<plan::Time, std::vector<int>> in_registers_;
  std::unordered_map<int, int64_t> data_offsets_;
};

}  // namespace ferrule::lower
