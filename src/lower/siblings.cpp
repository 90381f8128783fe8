// Finds what each step reads, and from that, which steps can share one pass over memory.
#include <utility>

#include "lower/fusion.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

using namespace ir;

constexpr size_t kMostResults = 16;
constexpr size_t kMostAnchors = 4;
constexpr size_t kSiblingDistance = 12;
constexpr int kAllAxes = 31;

/// Gathers the stored values under some expressions.
class ReadFinder {
 public:
  /// Under `innermost_view`, indices are those of the step's loops again.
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

bool is_plain_reduction(const Step& step) {
  return !step.anchors.empty() && step.anchors[0]->as<Reduce>() &&
         std::ranges::all_of(step.views, [](const Node* view) { return view->as<Reshape>() != nullptr; });
}

Size leading_extent(const Step& step) {
  const Axes axes = step.node ? Axes{} : long_axes(step.space());
  return axes.empty() ? 1 : step.space()[axes[0]];
}

bool depends_on(const Step& step, const Step& earlier) {
  return std::ranges::any_of(earlier.written(), [&](Value value) { return step.read_of(value) != nullptr; });
}

bool shares_reads(const Step& step, const Step& other) {
  return std::ranges::any_of(step.reads,
                             [&](const Read& read) { return other.read_of(read.value) != nullptr; });
}

/// True if all that `reads` has of the host's work is its results, at the index at hand.
bool follows_pointwise(const std::vector<Read>& reads, const Step& host) {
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

void Fusion::find_reads(Step& step) const {
  if (step.node) {
    step.reads = reads_of(inputs_of(*step.node));
    return;
  }
  ReadFinder finder(*this, step.views.empty() ? nullptr : step.views[0]);
  const Values written = step.written();
  for (const Value value : written)
    finder.add_operands(*value.node, !contains(step.terms, value), step.local_axes(value));
  step.reads = finder.take();
  std::erase_if(step.reads, [&](const Read& read) { return contains(written, read.value); });
}

/// Makes `host` do the work of a later step too, if one pass can do both and they have data in common.
bool Fusion::join(Step& host, const Step& step) const {
  if (host.node || host.written().size() >= kMostResults) return false;
  const bool depends = depends_on(step, host);
  if (step.anchors.empty()) {
    if (is_tiny(step.space()) || host.results[0].shape() != step.space() ||
        !follows_pointwise(step.reads, host) ||
        !(depends || (host.anchors.empty() && shares_reads(step, host)))) {
      return false;
    }
  } else if (!is_plain_reduction(step)) {
    return false;
  } else if (const Node& anchor = *step.anchors[0]; host.anchors.empty()) {
    // The reduction takes its terms as they are made.
    const Value operand = anchor.operands[0];
    if (!depends || is_tiny(operand.shape()) || host.space() != operand.shape()) return false;
    ReadFinder under(*this);
    if (!is_stored(operand)) under.add_operands(*operand.node, true, 0);
    if (!follows_pointwise(under.take(), host) || is_read_after(anchor, step.results[0], host.results))
      return false;
    host.terms = std::exchange(host.results, {});
    host.anchors = step.anchors;
    host.views = step.views;
  } else {
    const Node& first = *host.anchors[0];
    if (!is_plain_reduction(host) || depends || !shares_reads(step, host) ||
        host.anchors.size() >= kMostAnchors || first.operands[0].shape() != anchor.operands[0].shape() ||
        host.results[0].shape() != step.results[0].shape() ||
        first.as<Reduce>()->axes != anchor.as<Reduce>()->axes) {
      return false;
    }
    host.anchors.push_back(&anchor);
  }
  host.results.push_back(step.results[0]);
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

void Fusion::join_siblings(std::vector<Step>& steps, const Region& region) const {
  std::vector<Step> kept;
  const auto joins_earlier = [&](const Step& step) {
    for (size_t distance = 1; !step.node && distance <= std::min(kept.size(), kSiblingDistance); ++distance) {
      Step& host = kept[kept.size() - distance];
      if (join(host, step)) return true;
      if (depends_on(step, host)) break;
    }
    return false;
  };
  for (Step& step : steps) {
    if (!joins_earlier(step)) kept.push_back(std::move(step));
  }
  // What only its own step used need not be written after all.
  std::unordered_set<Value> needed;
  for (const Read& read : reads_of(region.results)) needed.insert(read.value);
  for (const Step& step : kept) {
    for (const Read& read : step.reads) needed.insert(read.value);
  }
  for (Step& step : kept) {
    if (step.node) continue;
    const Value last = step.results.back();
    const auto is_idle = [&](Value value) { return value != last && !needed.contains(value); };
    std::erase_if(step.results, is_idle);
    std::erase_if(step.terms, is_idle);
  }
  steps = std::move(kept);
}

/// Moves a step that would only interrupt a chain of row tiles, as the making of a mask does, before the
/// chain.
void Fusion::gather_chains(std::vector<Step>& steps) {
  for (size_t i = 1; i + 1 < steps.size(); ++i) {
    const Size rows = leading_extent(steps[i + 1]);
    if (steps[i].node || rows == 1 || leading_extent(steps[i]) == rows) continue;
    for (size_t k = i; k > i - std::min(i, kSiblingDistance); --k) {
      if (leading_extent(steps[k - 1]) != rows || depends_on(steps[k], steps[k - 1])) break;
      std::swap(steps[k], steps[k - 1]);
    }
  }
}

}  // namespace ferrule::lower
