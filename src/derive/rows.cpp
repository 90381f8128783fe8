#include "derive/rows.hpp"

#include "derive/library_rules.hpp"
#include "derive/sequential.hpp"
#include "ir/axis_map.hpp"
#include "optimize/folder.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;

/// What each element of a value depends on.
struct RowMap {
  /// Element `i` along this axis belongs to row `i / inner % count`. Negative if it depends on no row.
  int axis = -1;
  Size inner = 1;
  const Node* mixed_by = nullptr;  ///< Set if an element may depend on several.

  bool is_free() const { return axis < 0 && mixed_by == nullptr; }
  bool operator==(const RowMap&) const = default;
};

std::optional<Size> exact_quotient(const Size& a, const Size& b) {
  if (a == b) return 1;
  const Size quotient = b == 0 ? 0 : floor_div(a, b);
  return quotient * b == a ? std::optional(quotient) : std::nullopt;
}

/// True if a library function treats each position along this axis of an operand on its own, and keeps the
/// axis.
bool is_kept_apart(const Node& node, int position, int axis) {
  const int rank = node.operands[position].rank();
  switch (find_rule(node)->form) {
    case LibraryRule::Form::Elementwise: return true;
    case LibraryRule::Form::NamedAxes:
      return axis < std::ranges::min(joined(attribute<Dims>(node, "axes"), {rank}));
    case LibraryRule::Form::LastAxes: return axis < rank - attribute<int64_t>(node, "axis_count");
    case LibraryRule::Form::Matrices: return axis < rank - 2;
    case LibraryRule::Form::Columns:
      return axis < rank - 2 || (position + 1 == node.operands.size() && axis == rank - 1);
  }
  FERRULE_BUG("unknown form");
}

/// The axis along which these integers count from 0, if there is one.
std::optional<int> counting_axis(Value x) {
  if (const auto* op = x.as<Iota>()) return op->axis;
  if (x.as<Convert>() && bit_width(x.element()) >= 32) return counting_axis(x.operand(0));
  if (x.as<Broadcast>()) {
    const std::optional<int> axis = counting_axis(x.operand(0));
    return axis && x.operand(0).extent(*axis) != 1 ? result_axis(*x.node, 0, *axis) : std::nullopt;
  }
  if (x.as<Reshape>() && x.rank() > 0 && counting_axis(x.operand(0)) == 0 &&
      x.extent(0) == x.operand(0).extent(0))
    return 0;
  // Frameworks wrap the negative indices, of which a count has none.
  if (x.as<Select>() && x.operand(0).node->op == Op(Compare{CompareOp::Less}) &&
      x.operand(0).operand(0) == x.operand(2)) {
    const Tensor* limit = optimize::splat_of(x.operand(0).operand(1));
    if (limit != nullptr && limit->integer_at(0) == 0) return counting_axis(x.operand(2));
  }
  for (int axis = 0; x.as<Constant>() && axis < x.rank(); ++axis) {
    const Tensor& values = x.as<Constant>()->value;
    const int64_t stride = element_count(subrange(values.dims(), axis + 1));
    int64_t i = 0;
    while (i < values.count() && values.integer_at(i) == i / stride % values.dims()[axis]) ++i;
    if (i == values.count()) return axis;
  }
  return std::nullopt;
}

class RowTracker {
 public:
  explicit RowTracker(Size count) : count_(std::move(count)) {}

  std::vector<RowMap> run(const Region& region, const std::vector<RowMap>& parameters) {
    for (size_t i = 0; i < parameters.size(); ++i) rows_[region.parameters[i]] = parameters[i];
    for (const Node* node : region.nodes) {
      const bool is_free = std::ranges::all_of(find(inputs_of(*node)), &RowMap::is_free);
      const std::vector<RowMap> results = is_free ? std::vector<RowMap>(node->types.size()) : follow(*node);
      for (int i = 0; i < results.size(); ++i) rows_[node->result(i)] = results[i];
    }
    return find(region.results);
  }

 private:
  std::vector<RowMap> find(const Values& values) const {
    return map_each(values, [&](Value x) { return rows_.contains(x) ? rows_.at(x) : RowMap{}; });
  }

  static RowMap merged(const Node& node, const RowMap& a, const RowMap& b) {
    if (a.is_free() || b.mixed_by) return b;
    return b.is_free() || a.mixed_by || a == b ? a : RowMap{.mixed_by = &node};
  }

  static std::vector<RowMap> merged(const Node& node, std::vector<RowMap> a, const std::vector<RowMap>& b) {
    for (size_t i = 0; i < a.size(); ++i) a[i] = merged(node, a[i], b[i]);
    return a;
  }

  bool has_one_row(const Region& region) const {
    return std::ranges::any_of(region.nodes, [&](const Node* node) {
      return node->as<Require>() && node->as<Require>()->condition == equals(count_, 1);
    });
  }

  std::vector<RowMap> follow(const Node& node) {
    std::vector<RowMap> results(node.types.size());
    if (node.as<While>() || node.as<Repeat>()) {
      results = find(node.operands);
      const std::vector<RowMap> index(node.as<Repeat>() ? 1 : 0);
      for (std::vector<RowMap> before; before != results;) {
        before = results;
        results = merged(node, results, run(*node.regions.back(), joined(index, results)));
      }
    } else if (node.as<Branch>()) {
      for (const Region* region : node.regions) {
        if (!has_one_row(*region)) results = merged(node, results, run(*region, {}));
      }
    } else if (node.as<Composite>() && find_rule(node) == nullptr) {
      results = run(*node.regions[0], find(node.operands));
    } else {
      RowMap all;
      const std::vector<RowMap> inputs = find(inputs_of(node));
      for (int i = 0; i < inputs.size(); ++i)
        all = merged(node, all, inputs[i].axis < 0 ? inputs[i] : through(node, i, inputs[i]));
      results.assign(results.size(), all);
    }
    return results;
  }

  RowMap through(const Node& node, int position, const RowMap& rows) {
    if (node.as<Reshape>()) return reshaped(node, rows);
    const std::optional<int> axis = axis_of_rows(node, position, rows);
    return axis ? RowMap{*axis, rows.inner} : RowMap{.mixed_by = &node};
  }

  RowMap reshaped(const Node& node, const RowMap& rows) const {
    const Size stride = rows.inner * element_count(subrange(node.operands[0].shape(), rows.axis + 1));
    const Shape& shape = node.types[0].shape;
    for (int axis = 0; axis < shape.size(); ++axis) {
      const std::optional<Size> inner = exact_quotient(stride, element_count(subrange(shape, axis + 1)));
      if (inner && exact_quotient(shape[axis], *inner * count_)) return {axis, *inner};
    }
    return {.mixed_by = &node};
  }

  /// The axis of the starts of a Gather or a Scatter that counts through `axis` of the indexed array.
  static std::optional<int> counted_axis(const Node& node, const Axes& axes, const Shape& window, int axis) {
    if (!contains(axes, axis) || window[axis] != 1) return std::nullopt;
    const Value start = node.operands[node.operands.size() - axes.size() + position_in(axes, axis)];
    const std::optional<int> along = counting_axis(start);
    return along && start.extent(*along) == node.operands[0].extent(axis) ? along : std::nullopt;
  }

  std::optional<int> axis_of_rows(const Node& node, int position, const RowMap& rows) const {
    const int axis = rows.axis;
    const std::optional<int> kept = result_axis(node, position, axis);
    if (kept && node.types[0].shape[*kept] == node.operands[position].extent(axis)) return kept;
    if (const auto* op = node.as<Gather>(); op && position == 0)
      return counted_axis(node, op->axes, op->window, axis);
    if (const auto* op = node.as<Scatter>(); op && position == 1) {
      for (int k = 0; k < node.types[0].rank(); ++k) {
        if (counted_axis(node, op->axes, window_of(node), k) == axis) return k;
      }
    }
    // Whole copies of the rows may follow one another.
    const auto has_whole_copies = [&](Value piece) {
      return exact_quotient(piece.extent(axis), rows.inner * count_).has_value();
    };
    const bool stays = node.as<Concat>() ? std::ranges::all_of(node.operands, has_whole_copies)
                                         : node.as<Composite>() && is_kept_apart(node, position, axis);
    return stays ? std::optional(axis) : std::nullopt;
  }

  Size count_;
  std::unordered_map<Value, RowMap> rows_;
};

}  // namespace

void check_rows_are_independent(const Region& region) {
  const Size count = region.parameters.at(0).extent(0);
  if (provably_at_most(count, 1)) return;
  const std::vector<RowMap> results =
      RowTracker(count).run(region, std::vector(region.parameters.size(), RowMap{0}));
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].is_free() || results[i] == RowMap{0}) continue;
    const Node& culprit = results[i].mixed_by ? *results[i].mixed_by : *region.results[i].node;
    fail(
        "the rows are not independent: {} may carry one row's values into another; derive without 'batch_', "
        "or export the function of one row and map it with --batch",
        culprit.origin ? *culprit.origin : std::string(name_of(culprit.op)));
  }
}

}  // namespace ferrule::derive
