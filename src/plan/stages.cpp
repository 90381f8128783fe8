#include "plan/stages.hpp"

#include <span>

#include "plan/cpu/choices.hpp"
#include "plan/device/stage_forms.hpp"
#include "plan/tuning.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {
namespace {

using tuning::kRowQuantum;

class StagePlanner {
 public:
  StagePlanner(Draft& draft, const RowTile& tile, std::span<const Group> groups,
               const std::unordered_map<ir::Value, Place>& lasting, device::StageForm form = {})
      : draft_(draft),
        groups_(groups),
        lasting_(lasting),
        stage_{.tile = tile, .team = form.threads},
        form_(std::move(form)) {
    for (size_t i = 0; i < groups_.size(); ++i) {
      for (const Read& read : groups_[i].reads) last_uses_[read.value] = i;
    }
  }

  Step run() {
    if (draft_.options.threads > 1) share();
    const int outer_team = draft_.team;
    if (draft_.target.gpu) draft_.team = stage_.team;
    const auto first_own_buffer = static_cast<int>(draft_.entry.buffers.size());
    Step step{stage_, &groups_[0].main_node(), {}, {}, {{}}, tuning::kCallCode};
    for (size_t i = 0; i < groups_.size(); ++i) {
      const Step& call = step.blocks[0].steps.emplace_back(call_for(i));
      for (const Access& write : call.writes) {
        if (write.value && lasting_.contains(write.value)) step.writes.push_back(write);
      }
    }
    draft_.team = outer_team;
    for (int buffer = first_own_buffer; buffer < draft_.entry.buffers.size() && stage_.workers > 1;
         ++buffer) {
      if (draft_.entry.buffers[buffer].role == Buffer::Role::Temporary)
        draft_.entry.buffers[buffer].worker_bytes = draft_.divide(buffer);
    }
    return step;
  }

 private:
  void share() {
    RowTile& tile = stage_.tile;
    const Size rows = element_count(tile.tiled);
    // Threads divide the rows at multiples of this, which leaves each row the same arithmetic.
    const bool is_finer =
        tile.fixed.empty() && floor_mod(rows, tile.rows) != 0 && tile.rows % kRowQuantum == 0;
    const int64_t quantum = is_finer ? kRowQuantum : tile.rows;
    Size cost;
    for (const Group& group : groups_)
      cost += cpu::cost_of(group, element_count(group.space()), draft_.target);
    // With too few rows to go round, it is better for each kernel to share its own work.
    cost *= at_least(element_count(tile.fixed) * ceil_div(rows, quantum),
                     tuning::kTurnsForWorker * draft_.options.threads);
    stage_.surplus = cost - draft_.target.cost_worth_sharing;
    if (stage_.surplus.bounds().high < 0) return;
    stage_.workers = draft_.options.threads;
    tile.quantum = quantum;
  }

  Step call_for(size_t position) {
    const Group& group = groups_[position];
    const RowTile& tile = stage_.tile;
    const Size first_row = flatten(tile.position(), tile.fixed) * element_count(tile.tiled) + tile.begin();
    bool stores_last = false;
    const std::vector<Place> outputs = map_each(group.written(), [&](ir::Value value) {
      if (lasting_.contains(value)) return lasting_.at(value);
      ir::Shape row = tile.row_of(value.shape());
      ir::Shape whole = value.shape();
      if (draft_.target.gpu && !row.empty()) {
        row = device::padded_row({value.element(), row});
        whole[long_axes(whole).back()] = row.back();
      }
      const ir::Type type{value.element(), joined({tile.rows}, row)};
      const std::optional<int> reused = buffer_of_operand(value, type);
      stores_last |= reused.has_value();
      return Place::dense(reused ? *reused : tile_buffer(value, type, position), whole,
                          -first_row * element_count(row));
    });
    Step step = draft_.call_for({group, outputs, tile, {}, stores_last});
    for (const Access& write : step.writes) {
      if (write.value) draft_.leaves.places[write.value] = write.place;
    }
    return step;
  }

  /// If the form has `value` overwrite an operand, that one's buffer, with room for it.
  std::optional<int> buffer_of_operand(ir::Value value, const ir::Type& type) {
    const auto operand = form_.overwritten.find(value);
    if (operand == form_.overwritten.end() || lasting_.contains(operand->second)) return std::nullopt;
    const int buffer = draft_.leaves.places.at(operand->second).buffer;
    Size& bytes = draft_.entry.buffers[buffer].bytes;
    bytes = max(bytes, byte_count(type));
    return buffer;
  }

  /// One that no group from `now` on still reads, if there is one.
  int tile_buffer(ir::Value value, const ir::Type& type, size_t now) {
    // Shared memory is packed by each buffer's own lifetime, which reuse would only lengthen.
    if (draft_.target.gpu) return draft_.temporary(type);
    auto found = std::ranges::find_if(tile_buffers_, [&](const TileBuffer& each) {
      return each.busy_until < now && each.bytes == byte_count(type);
    });
    if (found == tile_buffers_.end())
      found = tile_buffers_.insert(found, {draft_.temporary(type), byte_count(type), 0});
    found->busy_until = last_uses_.contains(value) ? std::max(now, last_uses_.at(value)) : now;
    return found->buffer;
  }

  struct TileBuffer {
    int buffer;
    Size bytes;
    size_t busy_until;
  };

  Draft& draft_;
  std::span<const Group> groups_;
  const std::unordered_map<ir::Value, Place>& lasting_;
  Stage stage_;
  device::StageForm form_;
  std::unordered_map<ir::Value, size_t> last_uses_;
  std::vector<TileBuffer> tile_buffers_;
};

}  // namespace

Step plan_stage(Draft& draft, const Chain& chain, const std::vector<Group>& groups,
                const std::unordered_map<ir::Value, Place>& lasting) {
  const auto own = std::span(groups).subspan(chain.first, chain.last - chain.first + 1);
  const auto tile_of = [&](int64_t rows) { return RowTile{chain.fixed, chain.tiled, rows, rows}; };
  if (!draft.target.gpu) return StagePlanner(draft, tile_of(chain.tile_rows), own, lasting).run();
  const device::StageForm form = device::stage_form(own, chain.fixed, chain.tiled, *draft.target.gpu);
  Step stage = StagePlanner(draft, tile_of(form.rows), own, lasting, form).run();
  if (form.is_worthwhile == 1) return stage;

  for (const Group& group : own) {
    for (const ir::Value value : group.written()) draft.leaves.places.erase(value);
  }
  Step by_rows = StagePlanner(draft, tile_of(1), own, lasting, {1, draft.target.gpu->block_threads}).run();
  Step branch{Branch{form.is_worthwhile}, stage.node, {}, stage.writes, {}, tuning::kCallCode};
  for (const Step* each : {&by_rows, &stage}) branch.blocks.push_back({{}, {*each}, each->writes});
  return branch;
}

}  // namespace ferrule::plan
