#include "lower/resident_places.hpp"

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

template <class Items, class Projection = std::identity>
int position_of(const Items& items, const std::string& name, Projection name_of = {}) {
  const auto found = std::ranges::find(items, name, name_of);
  FERRULE_CHECK(found != items.end());
  return static_cast<int>(found - items.begin());
}

std::vector<ir::Port> without(const std::vector<ir::Port>& ports, const std::map<int, int64_t>& dropped) {
  std::vector<ir::Port> kept;
  for (int i = 0; i < ports.size(); ++i) {
    if (!dropped.contains(i)) kept.push_back(ports[i]);
  }
  return kept;
}

}  // namespace

StatePlaces find_state_places(const ir::Function& function, const ir::Residents& residents) {
  const Dims offsets = ir::block_offsets(residents.state);
  StatePlaces places;
  for (const auto& [owner, input, output] : residents.links) {
    if (owner != function.name) continue;
    const int64_t offset = offsets[position_of(residents.state, input, &NamedTensor::name)];
    places.inputs[position_of(function.input_names, input)] = offset;
    if (!output.empty()) places.outputs[position_of(function.output_names, output)] = offset;
  }
  return places;
}

StatePlaces find_weight_places(const ir::Function& preparation, const ir::Residents& residents) {
  const Dims offsets = ir::block_offsets(residents.weights);
  StatePlaces places;
  for (int i = 0; i < preparation.input_names.size(); ++i)
    places.inputs[i] =
        offsets[position_of(residents.weights, preparation.input_names[i], &NamedTensor::name)];
  return places;
}

ir::Signature without_state(ir::Signature signature, const StatePlaces& places) {
  signature.inputs = without(signature.inputs, places.inputs);
  signature.outputs = without(signature.outputs, places.outputs);
  for (ir::Findings::Extent& found : signature.findings.extents)
    found.output -=
        static_cast<int>(std::distance(places.outputs.begin(), places.outputs.lower_bound(found.output)));
  return signature;
}

int64_t PreparedSection::offset_of(const Buffer& buffer) {
  const size_t position = std::ranges::find(pieces_, buffer.prepared, &Buffer::prepared) - pieces_.begin();
  if (position == pieces_.size()) {
    pieces_.push_back(buffer);
    offsets_.push_back(bytes_);
    bytes_ += round_up(buffer.bytes.constant(), loop::kAlignment);
  }
  return offsets_[position];
}

std::vector<int> PreparedSection::destinations(Buffers& buffers, const std::vector<ir::Port>& outputs) const {
  return map_each(outputs, [&](const ir::Port& output) {
    const auto plain = std::ranges::find(pieces_, Prepared{output.name}, &Buffer::prepared);
    return plain != pieces_.end() ? buffers.add(*plain) : buffers.temporary(byte_count(output.type));
  });
}

void PreparedSection::emit_packings(Body& body, const std::vector<ir::Port>& outputs,
                                    const std::vector<int>& buffers) const {
  for (const Buffer& piece : pieces_) {
    if (!piece.prepared.packing) continue;
    const int source = buffers[position_of(outputs, piece.prepared.name, &ir::Port::name)];
    const int destination = body.context.buffers.add(piece);
    launch(body, body.frame, {piece.bytes},
           [&](Frame& kernel) { emit_packing(kernel, *piece.prepared.packing, source, destination); });
  }
}

}  // namespace ferrule::lower
