// Where an entry's buffers lie on a GPU. OpenCL's host can add nothing to an address, so a buffer is a
// *base*, which the host passes to a launch, and an offset.
#pragma once

#include "lower/addresses.hpp"

namespace ferrule::lower::device {

/// A buffer as the host knows it.
struct Handle {
  Reg base;
  Reg offset;
};

/// True of the name of a base that the library itself has allocated, at a multiple of kAlignment.
bool is_aligned_base(const std::string& name);

class DeviceAddresses : public Addresses {
 public:
  using Addresses::Addresses;
  using Checker = std::function<void(Reg status)>;

  struct Base {
    std::string name;
    Size offset;
  };

  // On the host.

  using Addresses::declare_arguments;
  /// Copies the inputs that need it.
  void copy_spares(Frame& host, const Checker& check);
  Handle handle_of(Frame& host, int buffer);
  /// For an argument of a launch.
  Reg value_of(Frame& host, const Capture& capture);

  // On the device.

  /// Gives the function of a launch its teams' memory. `team` numbers the present one.
  void begin_launch(Frame& frame, const plan::Step& step, Reg team);
  /// In a launch that takes offsets, these buffers have them.
  void take_offsets(std::vector<int> buffers) { with_offsets_ = std::move(buffers); }
  /// Of a buffer that is there before any call, its base and its offset; of any other, only a name of its
  /// own.
  /// Asking gives a constant its room in the library.
  Base fixed_place(int buffer);

 private:
  Reg locate(Frame& frame, int buffer) override;
  /// Leaving aside any copy of it.
  Base base_of(int number);
  /// The buffer itself, or the copy that always stands for it.
  int holder_of(int buffer) const;

  std::vector<int> with_offsets_;
  /// The host's way to each argument that it has not bound by name.
  std::unordered_map<std::string, std::function<Reg(Frame&)>> sources_;
};

}  // namespace ferrule::lower::device
