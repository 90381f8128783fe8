// A buffer that lives and dies inside a launch belongs to a team, in fast memory while there is room.
#include "plan/device/launches.hpp"
#include "plan/device/tuning.hpp"
#include "plan/finishing.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::plan::device {
namespace {

using Residence = Buffer::Residence;

/// Kernels find their scratch in shared memory whatever else lies there, so it comes first.
int64_t place_scratch(Entry& entry, const Block& block) {
  int64_t most = 0;
  for_each_step(block, [&](const Step& step) {
    int64_t end = 0;
    for (const Access& write : step.writes) {
      if (write.value) continue;
      Buffer& buffer = entry.buffers[write.buffer()];
      buffer.residence = Residence::Team;
      buffer.offset = end;
      end += round_up(buffer.bytes.constant(), kRunBytes);
    }
    most = std::max(most, end);
  });
  return most;
}

void add_room(Entry& entry, const Step& step, Launch& launch, const std::vector<Buffer*>& buffers) {
  for (Buffer* buffer : buffers) buffer->residence = Residence::TeamWorkspace;
  launch.room_bytes = aligned(lay_out(entry, buffers, 0));
  const int teams_in_block = launch.form == Launch::Form::Threads ? launch.block_threads : 1;
  launch.blocks =
      min(launch.blocks, max(floor_div(kMostRoomBytes / teams_in_block, max(launch.room_bytes, 1)), 1));
  const Size bytes = max(launch.blocks, 0) * teams_in_block * launch.room_bytes;
  launch.room = entry.buffers.size();
  entry.buffers.push_back({.type = {ElementType::U8, {bytes}},
                           .bytes = bytes,
                           .residence = Residence::Workspace,
                           .lifetime = {step.time, step.end}});
}

}  // namespace

void give_teams_memory(Entry& entry, const target::Gpu& gpu) {
  std::multimap<Time, int> by_birth;
  for (int i = 0; i < entry.buffers.size(); ++i) {
    if (entry.buffers[i].role == Buffer::Role::Temporary)
      by_birth.emplace(entry.buffers[i].lifetime.first, i);
  }
  for_each_step(entry.body, [&](Step& step) {
    auto* launch = std::get_if<Launch>(&step.action);
    if (!launch) return;
    launch->team_bytes = place_scratch(entry, step.blocks[0]);
    FERRULE_CHECK(launch->team_bytes <= gpu.shared_bytes);
    if (launch->form == Launch::Form::Grid) return;
    std::vector<Buffer*> own;
    for (auto each = by_birth.lower_bound(step.time); each != by_birth.upper_bound(step.end); ++each) {
      Buffer& buffer = entry.buffers[each->second];
      if (buffer.residence == Residence::Workspace && buffer.lifetime.last <= step.end)
        own.push_back(&buffer);
    }
    const int64_t limit = launch->has_lone_threads() ? kMostStackBytes : gpu.shared_bytes;
    launch->team_bytes = place_fixed(own, launch->team_bytes, limit, kRunBytes, Residence::Team);
    std::erase_if(own, [](const Buffer* buffer) { return buffer->residence == Residence::Team; });
    if (launch->has_many_teams() && !own.empty()) add_room(entry, step, *launch, own);
  });
}

}  // namespace ferrule::plan::device
