// Where an entry finds the arrays that outlast a call.
#pragma once

#include "ir/residents.hpp"
#include "lower/launch.hpp"

namespace ferrule::lower {

/// For the inputs and the outputs that lie in the context's state, by position, their offsets in it.
struct StatePlaces {
  std::map<int, int64_t> inputs;
  std::map<int, int64_t> outputs;
};

StatePlaces find_state_places(const ir::Function& function, const ir::Residents& residents);
/// The preparation is given the stored weights as its state.
StatePlaces find_weight_places(const ir::Function& preparation, const ir::Residents& residents);
/// What is left for a caller to pass.
ir::Signature without_state(ir::Signature signature, const StatePlaces& places);

/// The block behind the context's weights: each prepared value, once in each form that some entry reads.
class PreparedSection {
 public:
  int64_t offset_of(const Buffer& buffer);
  int64_t bytes() const { return bytes_; }

  /// Where the preparation leaves its outputs: in the block, unless they are only read packed.
  std::vector<int> destinations(Buffers& buffers, const std::vector<ir::Port>& outputs) const;
  /// Makes the packed forms from those buffers.
  void emit_packings(Body& body, const std::vector<ir::Port>& outputs, const std::vector<int>& buffers) const;

 private:
  std::vector<Buffer> pieces_;
  Dims offsets_;
  int64_t bytes_ = ir::kBlockHeaderBytes;
};

}  // namespace ferrule::lower
