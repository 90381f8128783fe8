// Times here are those of an operation on a vector.
#include "optimize/lane_choice.hpp"

#include <cmath>
#include <map>
#include <unordered_set>

#include "../../runtime/dense/options.h"
#include "ir/axis_map.hpp"
#include "ir/residents.hpp"
#include "ir/vector_routines.hpp"
#include "optimize/axis_families.hpp"
#include "optimize/progressions.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// Layouts are chosen once for all targets, and so for the widest vectors.
constexpr double kLanes = 16;
/// What an unknown extent, or an unknown number of turns, counts as.
constexpr double kModerate = 64;
/// For each element: gathering it into a vector, and moving it as a part of a square that is turned over.
constexpr double kGathering = 0.5;
constexpr double kTurning = 0.25;
/// Storing it on a cache line of its own.
constexpr double kScattering = 2;
/// Combining the lanes of a vector.
constexpr double kLaneSum = 4;
/// What a term of a product loses when neither of its factors serves all lanes.
constexpr double kUnsharedTerm = 0.02;
/// What an element of a long row loses if a call turns out to have only a few problems.
constexpr double kIdleLanes = 0.25;
/// The fewest terms of a product that are worth lanes of their own.
constexpr double kTermsInPiece = 4;
/// The estimates are rough, so a new layout must gain so many times what it loses, and at least so much.
constexpr double kMargin = 2;
constexpr double kLeastGain = 200;
/// Products with more terms than this in one problem, or more weights, are best in register tiles.
constexpr double kMostTerms = 1 << 16;
constexpr double kMostWeights = 1 << 10;

double moderate(const Size& size) {
  return size.is_constant() ? static_cast<double>(size.constant()) : kModerate;
}

double moderate_count(const Shape& shape) {
  double count = 1;
  for (const Size& extent : shape) count *= moderate(extent);
  return count;
}

double terms_of(const Node& product) {
  return moderate_count(product.types[0].shape) *
         moderate_count(pick(product.operands[0].shape(), product.as<Dot>()->left_contracted));
}

/// Of each element, with vectors along an axis of this extent.
double time_along(const Size& extent) {
  return std::min(kGathering, std::ceil(moderate(extent) / kLanes) / moderate(extent));
}

int last_long_axis(Value x) {
  const Axes axes = long_axes(x.shape());
  return axes.empty() ? -1 : axes.back();
}

bool could_fill_lanes(Value x, int axis) {
  return x.extent(axis).bounds().high >= static_cast<int64_t>(kLanes);
}

struct Family {
  std::vector<std::pair<Value, int>> members;
  bool is_tangled = false;  ///< Some value has two of its axes.
  double gain = 0;
  double loss = 0;
};

class Chooser {
 public:
  explicit Chooser(const Function& function) : axes_(function, can_move_axes) {
    for (const Value input : function.body().parameters) cross_border(input, 1);
    visit(function.body(), 1);
    for (const Value output : function.body().results) cross_border(output, 1);
  }

  std::unordered_map<Value, int> choose() const {
    std::vector<const Family*> worthy;
    for (const auto& [number, family] : families_) {
      if (!family.is_tangled && family.gain > kMargin * family.loss + kLeastGain) worthy.push_back(&family);
    }
    std::ranges::sort(worthy, {}, [](const Family* family) { return family->loss - family->gain; });
    std::unordered_map<Value, int> chosen;
    for (const Family* family : worthy) {
      if (std::ranges::none_of(family->members,
                               [&](const auto& member) { return chosen.contains(member.first); }))
        chosen.insert(family->members.begin(), family->members.end());
    }
    return chosen;
  }

 private:
  /// Calls `visit(family, axis)` for each axis that could fill a vector.
  template <class Visit>
  void for_each_family(Value x, const Visit& visit) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.extent(axis).bounds().high >= static_cast<int64_t>(kLanes))
        visit(families_[axes_.of(x, axis)], axis);
    }
  }

  void enrol(Value x) {
    for_each_family(x, [&](Family& family, int axis) {
      family.is_tangled |= !family.members.empty() && family.members.back().first == x;
      family.members.emplace_back(x, axis);
    });
  }

  /// The value is needed, or comes, in the layout that it has.
  void cross_border(Value x, double turns) {
    if (!crossed_.insert(x).second) return;
    for_each_family(x, [&](Family& family, int axis) {
      const int last = last_long_axis(x);
      if (axis != last)
        family.loss +=
            turns * moderate_count(x.shape()) * (moderate(x.extent(last)) < kLanes ? kGathering : kTurning);
    });
  }

  /// Elementwise work runs along all axes as one, so it is other nodes that confine vectors to the last.
  void weigh(const Node& node, double turns) {
    const bool reduces = node.as<Reduce>() || node.as<Fold>();
    const Value x = reduces ? node.operands[0] : node.as<Scatter>() ? node.operands[1] : node.result();
    const double count = turns * (node.as<Dot>() ? terms_of(node) : moderate_count(x.shape()));
    const int last = last_long_axis(x);
    for_each_family(x, [&](Family& family, int axis) {
      const double moved = time_along(x.extent(axis));
      double now = time_along(x.extent(last));
      if (node.as<Dot>() && is_known_beforehand(node.operands[1])) {
        // Weights are packed so that several terms of a narrow product share a vector.
        const double pieces = terms_of(node) / moderate_count(x.shape()) / kTermsInPiece;
        now = time_along(x.extent(last) * static_cast<int64_t>(std::clamp(pieces, 1.0, kLanes)));
      }
      for (const Value operand : node.operands) {
        // A part of a short row, or a column, is gathered.
        const int own = last_long_axis(operand);
        if (own >= 0 && axes_.of(operand, own) != axes_.of(x, last) &&
            axes_.of(operand, own) != axes_.of(x, axis) &&
            (node.as<Transpose>() ||
             (node.as<Slice>() && long_axes(x.shape()).size() < long_axes(operand.shape()).size())))
          now = std::max(now, kTurning);
      }
      if (reduces && axis != last && !result_axis(node, 0, last))
        now += kLaneSum / std::max(moderate(x.extent(last)), kLanes);
      if (node.as<Dot>() && axis < node.as<Dot>()->left_batch.size()) family.loss += count * kUnsharedTerm;
      if (!x.extent(axis).is_constant() && axis != last && moderate(x.extent(last)) >= kLanes / 2)
        family.loss += count * kIdleLanes;
      (now > moved ? family.gain : family.loss) += count * std::abs(now - moved);
    });
  }

  void visit(const Region& region, double turns) {
    std::ranges::for_each(region.parameters, [&](Value x) { enrol(x); });
    for (const Node* node : region.nodes) {
      const Values results = node->results();
      std::ranges::for_each(results, [&](Value x) { enrol(x); });
      const auto* counted = node->as<Repeat>();
      const double inner_turns = turns * (counted             ? moderate(counted->count)
                                          : node->as<While>() ? kModerate
                                                              : 1);
      for (const Region* inner : node->regions) visit(*inner, inner_turns);
      if (node->operands.empty() || (!node->regions.empty() && !node->as<Fold>())) continue;
      const bool moves = can_move_axes(*node);
      if (moves && node->as<Routine>()) continue;
      if (moves && !is_elementwise(*node) && !node->as<Reshape>()) weigh(*node, turns);
      if (!moves) {
        for (const Value x : joined(node->operands, results)) cross_border(x, turns);
      } else if (!is_elementwise(*node)) {
        weigh_mixing(*node, turns);
      }
    }
  }

  /// A node that takes an axis apart, or picks along it, would do so across the lanes.
  void weigh_mixing(const Node& node, double turns) {
    const auto mixes = [&](Value x, int axis, double elements) {
      if (axis != last_long_axis(x) && could_fill_lanes(x, axis))
        families_[axes_.of(x, axis)].loss += turns * elements;
    };
    const Value x = node.operands[0];
    const Value result = node.result();
    if (const auto* op = node.as<Scatter>()) {
      for (size_t k = 0; k < op->axes.size(); ++k) {
        if (!counted_axis(node.operands[2 + k]))
          mixes(x, op->axes[k], kScattering * moderate_count(node.operands[1].shape()));
      }
    } else if (node.as<Reshape>() || node.as<Gather>() || node.as<Slice>() || node.as<Concat>() ||
               node.as<Cumulative>()) {
      const auto is_kin = [&](Value a, int axis, Value b) {
        return std::ranges::any_of(axis_range(0, b.rank()),
                                   [&](int k) { return axes_.of(b, k) == axes_.of(a, axis); });
      };
      const double elements = kGathering * moderate_count(result.shape());
      for (int axis = 0; axis < x.rank(); ++axis) {
        if (!is_kin(x, axis, result) || (node.as<Cumulative>() && node.as<Cumulative>()->axis == axis))
          mixes(x, axis, elements);
      }
      for (int axis = 0; axis < result.rank() && !node.as<Gather>(); ++axis) {
        if (!is_kin(result, axis, x)) mixes(result, axis, elements);
      }
    }
  }

  AxisFamilies axes_;
  std::map<int, Family> families_;
  std::unordered_set<Value> crossed_;
};

}  // namespace

bool can_move_axes(const Node& node) {
  if (const auto* op = node.as<Routine>())
    return runs_across(*op) && floor_mod(node.operands[0].extent(0), DENSE_INTERLEAVED_PROBLEMS) == 0;
  if (node.as<Windows>() || (node.as<Bitcast>() && !is_elementwise(node))) return false;
  if (std::ranges::any_of(node.operands, [](Value x) { return x.as<Windows>() || is_complex(x.element()); }))
    return false;
  const auto* product = node.as<Dot>();
  if (product == nullptr) return !node.types.empty() && !is_complex(node.types[0].element);
  if (product->accumulator || is_half(node.types[0].element)) return false;
  const Shape& shape = node.types[0].shape;
  if (!product->left_batch.empty())
    return terms_of(node) <= kMostTerms * moderate_count(subrange(shape, 0, product->left_batch.size()));
  return std::ranges::any_of(node.operands,
                             [](Value x) { return moderate_count(x.shape()) <= kMostWeights; });
}

std::unordered_map<Value, int> choose_lane_axes(const Function& function) {
  return Chooser(function).choose();
}

}  // namespace ferrule::optimize
