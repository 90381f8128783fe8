#include "plan/resident_places.hpp"

#include "plan/tuning.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {
namespace {

using Positions = std::unordered_map<std::string_view, int>;

/// Of equal names, the first counts.
template <class Items, class Name = std::identity>
Positions positions_of(const Items& items, Name name = {}) {
  Positions positions;
  for (int i = 0; i < items.size(); ++i) positions.try_emplace(std::invoke(name, items[i]), i);
  return positions;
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
  const Positions arrays = positions_of(residents.state, &NamedTensor::name);
  const Positions inputs = positions_of(function.input_names);
  const Positions outputs = positions_of(function.output_names);
  StatePlaces places;
  for (const auto& [owner, input, output] : residents.links) {
    if (owner != function.name) continue;
    const int64_t offset = offsets[arrays.at(input)];
    places.inputs[inputs.at(input)] = offset;
    if (!output.empty()) places.outputs[outputs.at(output)] = offset;
  }
  return places;
}

StatePlaces find_weight_places(const ir::Function& preparation, const ir::Residents& residents) {
  const Dims offsets = ir::block_offsets(residents.weights);
  const Positions weights = positions_of(residents.weights, &NamedTensor::name);
  StatePlaces places;
  for (int i = 0; i < preparation.input_names.size(); ++i)
    places.inputs[i] = offsets[weights.at(preparation.input_names[i])];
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

const Buffer* PreparedSection::find(const std::string& name, const std::optional<Packing>& packing) const {
  for (auto [piece, end] = pieces_.equal_range(name); piece != end; ++piece) {
    if (piece->second.packing == packing) return &piece->second;
  }
  return nullptr;
}

void PreparedSection::place(Entry& entry) {
  for (Buffer& buffer : entry.buffers) {
    if (buffer.role != Buffer::Role::Prepared) continue;
    const Buffer* known = find(buffer.name, buffer.packing);
    buffer.offset = known ? known->offset : bytes_;
    if (known) continue;
    pieces_.emplace(buffer.name, buffer);
    bytes_ += aligned(buffer.bytes).constant();
  }
}

std::vector<int> PreparedSection::destinations(Draft& preparation) const {
  return map_each(signature_of(*preparation.entry.function).outputs, [&](const ir::Port& output) {
    const Buffer* plain = find(output.name, std::nullopt);
    return plain ? preparation.add(*plain) : preparation.temporary(output.type);
  });
}

void PreparedSection::add_packings(Draft& preparation, KernelTable& kernels) const {
  Block& body = preparation.entry.body;
  const Positions outputs = positions_of(preparation.entry.function->output_names);
  for (const auto& [name, piece] : pieces_) {
    if (!piece.packing) continue;
    const Access source{body.results[outputs.at(name)].value, body.results[outputs.at(name)].place};
    const int packed = preparation.add(piece);
    const Call call{kernels.add(*piece.packing), {source.buffer(), packed}};
    body.steps.push_back({call, source.value.node, {source}, {{{}, {packed}}}, {}, tuning::kCallCode});
  }
}

}  // namespace ferrule::plan
