// Where an entry finds the arrays that outlast a call.
#pragma once

#include "ir/residents.hpp"
#include "plan/draft.hpp"

namespace ferrule::plan {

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
  /// Gives each of the entry's prepared buffers its offset.
  void place(Entry& entry);
  int64_t bytes() const { return bytes_; }

  /// Where the preparation leaves its outputs: in the block, unless they are only read packed.
  std::vector<int> destinations(Draft& preparation) const;
  /// Adds the steps that make the packed forms from those.
  void add_packings(Draft& preparation, KernelTable& kernels) const;

 private:
  const Buffer* find(const std::string& name, const std::optional<Packing>& packing) const;

  std::multimap<std::string, Buffer> pieces_;
  int64_t bytes_ = ir::kBlockHeaderBytes;
};

}  // namespace ferrule::plan
