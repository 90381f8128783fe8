// Lays buffers out in one workspace, sharing room between those that are never live at once.
#include <map>
#include <queue>
#include <set>
#include <utility>

#include "plan/finishing.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {
namespace {

constexpr int64_t kMostWorkspace = INT64_MAX / 2;

/// Hands out the lowest gap that is long enough.
class Gaps {
 public:
  int64_t take(int64_t bytes) {
    const auto gap =
        std::ranges::find_if(gaps_, [&](const auto& each) { return each.second - each.first >= bytes; });
    const auto [begin, end] = *gap;
    gaps_.erase(gap);
    if (begin + bytes < end) gaps_.emplace(begin + bytes, end);
    return begin;
  }

  void give_back(int64_t begin, int64_t end) {
    if (const auto next = gaps_.extract(end)) end = next.mapped();
    const auto after = gaps_.lower_bound(begin);
    if (after != gaps_.begin() && std::prev(after)->second == begin) begin = std::prev(after)->first;
    gaps_[begin] = end;
  }

 private:
  std::map<int64_t, int64_t> gaps_{{0, INT64_MAX}};  ///< From each beginning to its end.
};

template <class Item>
using EarliestFirst = std::priority_queue<Item, std::vector<Item>, std::greater<>>;

/// A slot grows to suit a buffer that is provably the larger.
std::vector<Size> choose_slots(const std::vector<Buffer*>& buffers) {
  std::vector<Size> slots;
  std::set<int> free;
  EarliestFirst<std::pair<Time, int>> live;
  for (Buffer* buffer : buffers) {
    if (buffer->bytes.is_constant()) continue;
    for (; !live.empty() && live.top().first < buffer->lifetime.first; live.pop())
      free.insert(live.top().second);
    auto slot = std::ranges::find_if(free, [&](int i) { return provably_at_most(buffer->bytes, slots[i]); });
    if (slot == free.end())
      slot = std::ranges::find_if(free, [&](int i) { return provably_at_most(slots[i], buffer->bytes); });
    if (slot == free.end()) {
      slot = free.insert(static_cast<int>(slots.size())).first;
      slots.push_back(buffer->bytes);
    }
    buffer->slot = free.extract(slot).value();
    slots[buffer->slot] = max(slots[buffer->slot], buffer->bytes);
    live.emplace(buffer->lifetime.last, buffer->slot);
  }
  return slots;
}

}  // namespace

int64_t place_fixed(const std::vector<Buffer*>& buffers, int64_t begin, int64_t limit, int64_t alignment,
                    Buffer::Residence residence) {
  Gaps gaps;
  EarliestFirst<std::tuple<Time, int64_t, int64_t>> live;
  int64_t total = 0;
  for (Buffer* buffer : buffers) {
    if (!buffer->bytes.is_constant()) continue;
    for (; !live.empty() && std::get<0>(live.top()) < buffer->lifetime.first; live.pop())
      gaps.give_back(std::get<1>(live.top()), std::get<2>(live.top()));
    const int64_t bytes = round_up(std::max<int64_t>(buffer->bytes.constant(), 1), alignment);
    if (bytes > kMostWorkspace - total)
      fail("the workspace would be larger than any memory; compile for smaller arrays");
    const int64_t offset = gaps.take(bytes);
    if (offset + bytes > limit - begin) {
      gaps.give_back(offset, offset + bytes);
      continue;
    }
    live.emplace(buffer->lifetime.last, offset, offset + bytes);
    buffer->residence = residence;
    buffer->offset = begin + offset;
    total = std::max(total, offset + bytes);
  }
  return begin + total;
}

Size lay_out(Entry& entry, const std::vector<Buffer*>& buffers, int64_t begin) {
  if (buffers.empty()) return begin;
  Size end = place_fixed(buffers, begin, INT64_MAX, kAlignment, buffers[0]->residence);
  const std::vector<Size> slots = choose_slots(buffers);
  // Rounding the sum, not each term, lets like terms merge, so an offset stays short however many precede it.
  const std::vector<Size> offsets = map_each(slots, [&](const Size& slot) {
    const Size bytes = max(slot, 0);  // It can be negative in a branch that these sizes never take.
    return aligned(std::exchange(end, end + bytes + (aligned(bytes) == bytes ? 0 : kAlignment - 1)));
  });
  for (Buffer* buffer : buffers) {
    if (buffer->slot < 0) continue;
    buffer->offset = offsets[buffer->slot];
    buffer->slot += static_cast<int>(entry.slots.size());
  }
  entry.slots = joined(std::move(entry.slots), slots);
  return end;
}

void lay_out_workspace(Entry& entry) {
  std::vector<Buffer*> buffers;
  for (Buffer& buffer : entry.buffers) {
    if (buffer.residence == Buffer::Residence::Workspace) buffers.push_back(&buffer);
  }
  std::ranges::sort(buffers, {},
                    [](const Buffer* buffer) { return std::pair(buffer->lifetime.first, buffer); });
  const Size end = lay_out(entry, buffers, round_up(8 * kCounters * std::ssize(entry.profile), kAlignment));
  // The caller's memory may start anywhere, so there is room to align it.
  entry.workspace_bytes = end == 0 ? 0 : aligned(end) + kAlignment - 1;
}

}  // namespace ferrule::plan
