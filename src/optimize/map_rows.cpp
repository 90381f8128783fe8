// Finds the batch axis of a mapped program, and turns the work along it back into the program of one row.
#include <set>
#include <unordered_set>

#include "ir/axis_map.hpp"
#include "ir/builder.hpp"
#include "ir/rewriter.hpp"
#include "optimize/axis_families.hpp"
#include "optimize/gpu_forms.hpp"
#include "optimize/progressions.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// Fewer rows are better spread over the threads step by step.
constexpr int64_t kFewestRows = 16;
/// With no loop, it takes so many passes over memory to repay the rows.
constexpr int kFewestPasses = 4;
/// A block has shared memory for a few values of this length.
constexpr int64_t kLongestRow = 1 << 14;
/// Each row reads all of a shared operand for itself. A tile of rows does better with a larger one, unless
/// that takes a launch for each turn of a loop.
constexpr int64_t kLargestOperand = 1 << 10;
constexpr int64_t kLargestOperandInLoop = 1 << 16;
/// Of a launch's arguments, those that are not the caller's arrays.
constexpr int kOtherArguments = 24;
/// So many inputs are tried for the batch axis.
constexpr size_t kMostCandidates = 4;

constexpr int kNone = -1;
constexpr int kSeveral = -2;

bool is_control(const Node& node) { return node.as<While>() || node.as<Repeat>() || node.as<Branch>(); }

Value beneath_shapes(Value x) {
  return x.as<Broadcast>() || x.as<Reshape>() ? beneath_shapes(x.operand(0)) : x;
}

/// Whether two values of a loop's two regions are the same formula of its state.
class Likeness {
 public:
  explicit Likeness(const Node& loop) {
    for (size_t i = 0; i < loop.operands.size(); ++i)
      known_.insert({loop.regions[0]->parameters[i].node, loop.regions[1]->parameters[i].node});
  }

  bool operator()(Value a, Value b) {
    if (a == b || (a.index == b.index && known_.contains({a.node, b.node}))) return true;
    if (a.index != b.index || a.as<Parameter>() || !a.node->regions.empty() || a.node->op != b.node->op ||
        !std::ranges::equal(a.node->operands, b.node->operands, std::ref(*this)))
      return false;
    return known_.insert({a.node, b.node}).second;
  }

 private:
  std::set<std::pair<const Node*, const Node*>> known_;
};

/// One family of axes, taken as the rows.
class Rows {
 public:
  Rows(const AxisFamilies& families, Value input, const GpuForms& forms)
      : families_(families), family_(families.of(input, 0)), count_(input.extent(0)), forms_(forms) {}

  const Size& count() const { return count_; }

  int axis_of(Value x) const {
    int found = kNone;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (families_.of(x, axis) == family_) found = found == kNone ? axis : kSeveral;
    }
    return found;
  }
  bool has_rows(Value x) const { return axis_of(x) != kNone; }
  bool any_has_rows(const Values& values) const {
    return std::ranges::any_of(values, [&](Value x) { return has_rows(x); });
  }

  /// True if each row of its results comes from that row of its inputs alone.
  bool is_apart(const Node& node) const {
    if (std::ranges::any_of(joined(node.operands, node.results()),
                            [&](Value x) { return axis_of(x) == kSeveral; }))
      return false;
    if (is_control(node)) return is_apart_inside(node);
    if (!any_has_rows(node.operands)) return true;
    const int own = node.types.empty() ? kNone : axis_of(node.result());
    if (own == kNone || (node.as<Scatter>() && !has_rows(node.operands[1]))) return false;
    for (int i = 0; i < node.operands.size(); ++i) {
      const int axis = axis_of(node.operands[i]);
      if (axis != kNone && result_axis(node, i, axis) != own && counting_start(node) < 0) return false;
    }
    return !node.as<Scatter>() || counting_start(node) >= 0 || !any_has_rows(subrange(node.operands, 2));
  }

  /// Of a mapped Gather or Scatter, the operand that counts through the rows; or -1.
  int counting_start(const Node& node) const {
    if (!node.as<Gather>() && !node.as<Scatter>()) return -1;
    const Axes& axes = node.as<Gather>() ? node.as<Gather>()->axes : node.as<Scatter>()->axes;
    const int axis = axis_of(node.operands[0]);
    if (!contains(axes, axis)) return -1;
    const auto position =
        static_cast<int>(node.operands.size() - axes.size() + (std::ranges::find(axes, axis) - axes.begin()));
    const Value start = node.operands[position];
    const Size window =
        node.as<Gather>() ? node.as<Gather>()->window[axis] : node.operands[1].extent(start.rank() + axis);
    return window == 1 && has_rows(start) && counted_axis(start) == axis_of(start) ? position : -1;
  }

 private:
  bool is_apart_inside(const Node& node) const {
    if (may_fail(node) || (node.as<While>() && forms_.bounds_loops && !node.as<While>()->is_internal))
      return false;
    const Node* any_row =
        node.as<While>() && waits_for_all_rows(node) ? node.regions[0]->results[0].node : nullptr;
    return std::ranges::all_of(node.regions, [&](const Region* region) {
      return std::ranges::all_of(region->nodes,
                                 [&](const Node* inner) { return inner == any_row || is_apart(*inner); });
    });
  }

  /// A mapped While goes on while any row does, and leaves the others as they are. A row alone can just stop.
  bool waits_for_all_rows(const Node& loop) const {
    const Value any = loop.regions[0]->results[0];
    const auto* op = any.as<Reduce>();
    if (!op || (op->op != BinaryOp::Or && op->op != BinaryOp::Max) || any.node->parent != loop.regions[0] ||
        any.operand(0).rank() != 1 || !has_rows(any.operand(0)))
      return false;
    Likeness are_alike(loop);
    const Region& body = *loop.regions[1];
    for (size_t i = 0; i < body.results.size(); ++i) {
      const Value next = body.results[i];
      if (!next.as<Select>() || next.operand(2) != body.parameters[i] || !has_rows(next)) return false;
      Value flags = next.operand(0);
      while ((flags.as<Broadcast>() || flags.as<Reshape>()) && has_rows(flags.operand(0)))
        flags = flags.operand(0);
      if (!are_alike(beneath_shapes(any.operand(0)), flags)) return false;
    }
    return true;
  }

  const AxisFamilies& families_;
  int family_;
  Size count_;
  const GpuForms& forms_;
};

/// The nodes of a function's body, by where they go: before the loop, into it, or after it. One that is cheap
/// to repeat, as it needs no row's result, may stand both before and inside.
struct Division {
  std::vector<const Node*> before;
  std::vector<const Node*> inside;
  std::vector<const Node*> after;
  Values leaving;  ///< Made inside, and used after.
};

Division divide(const Region& body, const Rows& rows) {
  Division division;
  std::unordered_set<const Node*> inside;
  std::unordered_set<const Node*> after;
  std::unordered_set<Value> leaving;
  const auto leave = [&](const Values& values) {
    for (const Value x : values) {
      if (inside.contains(x.node) && leaving.insert(x).second) division.leaving.push_back(x);
    }
  };
  for (const Node* node : body.nodes) {
    const Values inputs = inputs_of(*node);
    const auto needs = [&](const auto& nodes) {
      return std::ranges::any_of(inputs, [&](Value x) { return nodes.contains(x.node); });
    };
    const Values results = node->results();
    const bool suits_row =
        !results.empty() && rows.is_apart(*node) && (rows.any_has_rows(results) || needs(inside)) &&
        std::ranges::none_of(joined(inputs, results), [](Value x) { return is_complex(x.element()); });
    const bool is_view = node->as<Broadcast>() || node->as<Reshape>() || node->as<Transpose>();
    if (needs(after) || (needs(inside) && !suits_row)) {
      after.insert(division.after.emplace_back(node));
      leave(inputs);
    } else if (suits_row && (needs(inside) || is_control(*node) || (!is_view && rows.any_has_rows(inputs)))) {
      inside.insert(division.inside.emplace_back(node));
    } else {
      division.before.push_back(node);
      if (suits_row && is_view) division.inside.push_back(node);
    }
  }
  leave(body.results);
  return division;
}

/// Weighs the passes over memory that the loop would spare, and whether a block can hold a row.
class Gain {
 public:
  Gain(const Rows& rows, const std::vector<const Node*>& nodes) : rows_(rows) { visit(nodes); }

  bool repays() const {
    if (longest_ > kLongestRow || passes_ < kFewestPasses) return false;
    if (has_loop_) return largest_operand_ <= kLargestOperandInLoop;
    // One block can do a small batch whole, and the steps round it too.
    return largest_operand_ <= kLargestOperand &&
           !provably_at_most(rows_.count() * longest_, kLongestRow / kFewestPasses);
  }

 private:
  void visit(const std::vector<const Node*>& nodes) {
    for (const Node* node : nodes) {
      if (is_control(*node)) {
        has_loop_ |= !node->as<Branch>();
        passes_ += node->as<Branch>() ? 0 : kFewestPasses;
        for (const Region* region : node->regions) visit(region->nodes);
        continue;
      }
      if (node->types.empty() || node->operands.empty() || node->as<Broadcast>() || node->as<Reshape>() ||
          node->as<Transpose>())
        continue;
      const bool has_terms = node->as<Dot>() || node->as<Reduce>() || node->as<Fold>();
      passes_ += has_terms || node->as<Scatter>() || node->as<Cumulative>() || node->as<Concat>() ? 1 : 0;
      longest_ = std::max(longest_, length_of(node->as<Scatter>() ? node->operands[1] : node->result()));
      for (const Value x : has_terms ? node->operands : Values{}) {
        int64_t& most = rows_.has_rows(x) ? longest_ : largest_operand_;
        most = std::max(most, length_of(x));
      }
    }
  }

  int64_t length_of(Value x) const {
    Shape shape = x.shape();
    if (rows_.axis_of(x) >= 0) shape[rows_.axis_of(x)] = 1;
    return element_count(shape).bounds().high;
  }

  const Rows& rows_;
  int passes_ = 0;
  int64_t longest_ = 1;
  bool has_loop_ = false;
  int64_t largest_operand_ = 0;
};

/// Copies nodes with one row in place of all. What they take from outside comes through `outer`.
class RowCopier : public Rewriter {
 public:
  RowCopier(Graph& graph, const Rows& rows, Value index) : rows_(rows), index_(index) { set_graph(graph); }

  Values run(const std::vector<const Node*>& nodes, const Values& results,
             const std::function<Value(Value)>& outer) {
    const std::unordered_set<const Node*> own(nodes.begin(), nodes.end());
    std::unordered_set<Value> taken;
    for (const Node* node : nodes) {
      for (const Value x : inputs_of(*node)) {
        if (!own.contains(x.node) && taken.insert(x).second) map(x, row_of(x, outer(x)));
      }
      visit(*node);
    }
    return mapped(results);
  }

 private:
  Shape narrowed(Value old, Shape shape) const {
    if (rows_.has_rows(old)) shape[rows_.axis_of(old)] = 1;
    return shape;
  }

  /// The builder would add a check that there is a row, which a loop with no turns does not need.
  Value row_of(Value old, Value whole) const {
    if (!rows_.has_rows(old)) return whole;
    return graph().add(Gather{{rows_.axis_of(old)}, narrowed(old, old.shape())}, {whole, index_}).result();
  }

  Values rewrite(const Node& node, const Values& given) override {
    Values operands = given;
    if (is_control(node)) {
      const auto regions = map_each(node.regions, [&](const Region* region) {
        const auto types =
            map_each(region->parameters, [&](Value x) { return Type{x.element(), narrowed(x, x.shape())}; });
        return graph().make_region(
            types, [&](const Values& parameters) { return inline_region(*region, parameters); });
      });
      graph().set_origin(node.origin);
      return graph().add(node.op, operands, regions).results();
    }
    if (!rows_.any_has_rows(node.operands) && !node.as<Broadcast>()) {
      Values results = copy(node, operands);
      for (int i = 0; i < results.size(); ++i) results[i] = row_of(node.result(i), results[i]);
      return results;
    }
    const int counting = rows_.counting_start(node);
    if (counting >= 0) operands[counting] = full_like(operands[counting], 0);
    Op op = node.op;
    const Shape shape = narrowed(node.result(), node.types[0].shape);
    if (auto* view = std::get_if<Broadcast>(&op)) view->shape = shape;
    if (auto* view = std::get_if<Reshape>(&op)) view->shape = shape;
    if (auto* view = std::get_if<Slice>(&op)) view->shape = shape;
    if (auto* view = std::get_if<Gather>(&op)) view->window = narrowed(node.operands[0], view->window);
    const auto regions = map_each(node.regions, [&](const Region* region) { return copy_region(*region); });
    return graph().add(op, operands, regions).results();
  }

  const Rows& rows_;
  Value index_;
};

class RowMapper : public Rewriter {
 public:
  RowMapper(const Region& body, const Rows& rows, const Division& division)
      : body_(body), rows_(rows), division_(division) {}

 private:
  Values inline_region(const Region& region, const Values& arguments) override {
    if (&region != &body_) return Rewriter::inline_region(region, arguments);
    for (size_t i = 0; i < arguments.size(); ++i) map(region.parameters[i], arguments[i]);
    for (const Node* node : division_.before) visit(*node);
    const Values& leaving = division_.leaving;
    const Values blank = map_each(leaving, [&](Value x) { return full(graph(), x.type(), 0); });
    const Region* turn =
        graph().make_region(joined({Type{ElementType::I64}}, types_of(blank)), [&](const Values& state) {
          Values next = RowCopier(graph(), rows_, state[0]).run(division_.inside, leaving, [&](Value x) {
            return mapped(x);
          });
          for (size_t i = 0; i < next.size(); ++i)
            next[i] = graph()
                          .add(Scatter{{rows_.axis_of(leaving[i])}, std::nullopt, OutOfRange::Clamp},
                               {state[1 + i], next[i], state[0]})
                          .result();
          return next;
        });
    const Node& loop = graph().add(Repeat{rows_.count(), true}, blank, {turn});
    for (int i = 0; i < leaving.size(); ++i) map(leaving[i], loop.result(i));
    for (const Node* node : division_.after) visit(*node);
    return mapped(region.results);
  }

  const Region& body_;
  const Rows& rows_;
  const Division& division_;
};

/// Of the caller's arrays, those that the loop might have to be given.
size_t count_arrays(const Region& body, const Division& division) {
  std::unordered_set<Value> read;
  for (const Node* node : joined(division.before, division.inside)) {
    for (const Value x : inputs_of(*node)) {
      if (x.as<Parameter>()) read.insert(x);
    }
  }
  return read.size() + std::min(division.leaving.size(), body.results.size());
}

}  // namespace

std::optional<Function> map_rows(const Function& function, const GpuForms& forms) {
  const Region& body = function.body();
  const AxisFamilies families(function, [](const Node&) { return true; });
  std::set<int> tried;
  for (const Value input : body.parameters) {
    if (input.rank() == 0 || provably_at_most(input.extent(0), kFewestRows - 1) ||
        tried.size() == kMostCandidates || !tried.insert(families.of(input, 0)).second)
      continue;
    const Rows rows(families, input, forms);
    const Division division = divide(body, rows);
    if (!division.leaving.empty() &&
        std::ranges::all_of(division.leaving, [&](Value x) { return rows.has_rows(x); }) &&
        Gain(rows, division.inside).repays() &&
        count_arrays(body, division) + kOtherArguments <= forms.most_arrays)
      return RowMapper(body, rows, division).run(function);
  }
  return std::nullopt;
}

}  // namespace ferrule::optimize
