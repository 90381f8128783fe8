// Finds what each group reads, and from that, which groups can share one pass over memory.
#include <utility>

#include "plan/fusion.hpp"
#include "plan/tuning.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {
namespace {

using namespace ir;
using namespace tuning;

constexpr int kAllAxes = 31;

/// Gathers the stored values under some expressions.
class ReadFinder {
 public:
  /// Under `innermost_view`, indices are those of the group's loops again.
  explicit ReadFinder(const Fusion& fusion, const Node* innermost_view = nullptr)
      : fusion_(fusion), innermost_view_(innermost_view) {}

  void add(Value value) {
    seen_.clear();
    visit(value, false, 0);
  }

  void add_operands(const Node& node, bool pointwise, int local) {
    seen_.clear();
    visit_operands(node, pointwise, local);
  }

  std::vector<Read> take() { return std::move(reads_); }

 private:
  void visit(Value value, bool pointwise, int local) {
    const auto [entry, is_new] = seen_.try_emplace(value, 0);
    const uint64_t flag = uint64_t{1} << (2 * std::min(local, kAllAxes) + (pointwise ? 1 : 0));
    if ((entry->second & flag) != 0) return;
    entry->second |= flag;
    if (!fusion_.is_stored(value)) {
      visit_operands(*value.node, pointwise, local);
      return;
    }
    const auto [position, is_first] = positions_.try_emplace(value, reads_.size());
    if (is_first) reads_.push_back({value, true, kAllAxes, 0});
    Read& read = reads_[position->second];
    read.pointwise &= pointwise;
    read.local_axes = std::min(read.local_axes, local);
    read.routes += is_new ? 1 : 0;
  }

  void visit_operands(const Node& node, bool pointwise, int local) {
    for (int i = 0; i < node.operands.size(); ++i) {
      if (is_elementwise(node)) {
        visit(node.operands[i], pointwise, local);
      } else {
        visit(node.operands[i], false,
              &node == innermost_view_ ? kAllAxes : std::min(local, local_axes(node, i)));
      }
    }
  }

  const Fusion& fusion_;
  const Node* innermost_view_;
  std::unordered_map<Value, uint64_t> seen_;
  std::unordered_map<Value, size_t> positions_;
  std::vector<Read> reads_;
};

bool is_plain_reduction(const Group& group) {
  return !group.anchors.empty() && group.anchors[0]->as<Reduce>() &&
         std::ranges::all_of(group.views, [](const Node* view) { return view->as<Reshape>() != nullptr; });
}

Size leading_extent(const Group& group) {
  const Axes axes = group.node ? Axes{} : long_axes(group.space());
  return axes.empty() ? 1 : group.space()[axes[0]];
}

bool depends_on(const Group& group, const Group& earlier) {
  return std::ranges::any_of(earlier.written(), [&](Value value) { return group.read_of(value) != nullptr; });
}

bool shares_reads(const Group& group, const Group& other) {
  return std::ranges::any_of(group.reads,
                             [&](const Read& read) { return other.read_of(read.value) != nullptr; });
}

/// True if all that `reads` has of the host's work is its results, at the index at hand.
bool follows_pointwise(const std::vector<Read>& reads, const Group& host) {
  return std::ranges::none_of(reads, [&](const Read& read) {
    return contains(host.terms, read.value) || (contains(host.results, read.value) && !read.pointwise);
  });
}

}  // namespace

std::vector<Read> Fusion::reads_of(const Values& values) const {
  ReadFinder finder(*this);
  for (const Value value : values) finder.add(value);
  return finder.take();
}

void Fusion::find_reads(Group& group) const {
  if (group.node) {
    group.reads = reads_of(inputs_of(*group.node));
    return;
  }
  ReadFinder finder(*this, group.views.empty() ? nullptr : group.views[0]);
  const Values written = group.written();
  for (const Value value : written)
    finder.add_operands(*value.node, !contains(group.terms, value), group.local_axes(value));
  group.reads = finder.take();
  std::erase_if(group.reads, [&](const Read& read) { return contains(written, read.value); });
}

/// Makes `host` do the work of a later group too, if one pass can do both and they have data in common.
bool Fusion::join(Group& host, const Group& group) const {
  if (host.node || host.written().size() >= kMostResults) return false;
  const bool depends = depends_on(group, host);
  if (group.anchors.empty()) {
    if (is_tiny(group.space()) || host.results[0].shape() != group.space() ||
        !follows_pointwise(group.reads, host) ||
        !(depends || (host.anchors.empty() && shares_reads(group, host)))) {
      return false;
    }
  } else if (!is_plain_reduction(group)) {
    return false;
  } else if (const Node& anchor = *group.anchors[0]; host.anchors.empty()) {
    // The reduction takes its terms as they are made.
    const Value operand = anchor.operands[0];
    if (!depends || is_tiny(operand.shape()) || host.space() != operand.shape()) return false;
    ReadFinder under(*this);
    if (!is_stored(operand)) under.add_operands(*operand.node, true, 0);
    if (!follows_pointwise(under.take(), host) || is_read_after(anchor, group.results[0], host.results))
      return false;
    host.terms = std::exchange(host.results, {});
    host.anchors = group.anchors;
    host.views = group.views;
  } else {
    const Node& first = *host.anchors[0];
    if (!is_plain_reduction(host) || depends || !shares_reads(group, host) ||
        host.anchors.size() >= kMostAnchors || first.operands[0].shape() != anchor.operands[0].shape() ||
        host.results[0].shape() != group.results[0].shape() ||
        first.as<Reduce>()->axes != anchor.as<Reduce>()->axes) {
      return false;
    }
    host.anchors.push_back(&anchor);
  }
  host.results.push_back(group.results[0]);
  find_reads(host);
  return true;
}

/// True if the way from `anchor` to `result` needs one of `values`.
bool Fusion::is_read_after(const Node& anchor, Value result, const Values& values) const {
  std::unordered_set<Value> seen{anchor.result()};
  for (Values pending{result}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (contains(values, value)) return true;
    if (seen.insert(value).second && (value == result || !is_stored(value)))
      pending = joined(std::move(pending), value.node->operands);
  }
  return false;
}

void Fusion::join_siblings(std::vector<Group>& groups, const Region& region) const {
  std::vector<Group> kept;
  const auto joins_earlier = [&](const Group& group) {
    for (size_t distance = 1; !group.node && distance <= std::min(kept.size(), kSiblingDistance);
         ++distance) {
      Group& host = kept[kept.size() - distance];
      if (join(host, group)) return true;
      if (depends_on(group, host)) break;
    }
    return false;
  };
  for (Group& group : groups) {
    if (!joins_earlier(group)) kept.push_back(std::move(group));
  }
  // What only its own group used need not be written after all.
  std::unordered_set<Value> needed;
  for (const Read& read : reads_of(region.results)) needed.insert(read.value);
  for (const Group& group : kept) {
    for (const Read& read : group.reads) needed.insert(read.value);
  }
  for (Group& group : kept) {
    if (group.node) continue;
    const Value last = group.results.back();
    const auto is_idle = [&](Value value) { return value != last && !needed.contains(value); };
    std::erase_if(group.results, is_idle);
    std::erase_if(group.terms, is_idle);
  }
  groups = std::move(kept);
}

/// Moves a group that would only interrupt a chain of row tiles, as the making of a mask does, before the
/// chain.
void Fusion::gather_chains(std::vector<Group>& groups) {
  for (size_t i = 1; i + 1 < groups.size(); ++i) {
    const Size rows = leading_extent(groups[i + 1]);
    if (groups[i].node || rows == 1 || leading_extent(groups[i]) == rows) continue;
    for (size_t k = i; k > i - std::min(i, kSiblingDistance); --k) {
      if (leading_extent(groups[k - 1]) != rows || depends_on(groups[k], groups[k - 1])) break;
      std::swap(groups[k], groups[k - 1]);
    }
  }
}

}  // namespace ferrule::plan
