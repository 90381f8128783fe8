// Finds the batch axis of a mapped program, and turns the work along it back into the program of one row.
#include <map>
#include <set>
#include <unordered_set>

#include "ir/builder.hpp"
#include "ir/rewriter.hpp"
#include "optimize/batch_rows.hpp"
#include "optimize/gpu_forms.hpp"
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
/// So many inputs are tried for the batch axis.
constexpr size_t kMostCandidates = 4;

/// The nodes of a region, by where they go: before the loop, into it, or after it. One that is cheap
/// to repeat, as it needs no row's result, may stand both before and inside.
struct Division {
  std::vector<const Node*> before;
  std::vector<const Node*> inside;
  std::vector<const Node*> after;
  Values leaving;  ///< Made inside, and used after.
};

Division divide(const Region& body, const BatchRows& rows) {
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
  Gain(const BatchRows& rows, const std::vector<const Node*>& nodes) : rows_(rows) { visit(nodes); }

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

  const BatchRows& rows_;
  int passes_ = 0;
  int64_t longest_ = 1;
  bool has_loop_ = false;
  int64_t largest_operand_ = 0;
};

/// Copies nodes with one row in place of all. What they take from outside comes through `outer`.
class RowCopier : public Rewriter {
 public:
  RowCopier(Graph& graph, const BatchRows& rows, Value index) : rows_(rows), index_(index) {
    set_graph(graph);
  }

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

  const BatchRows& rows_;
  Value index_;
};

struct Mapping {
  BatchRows rows;
  Division division;
};
using Mappings = std::map<const Region*, Mapping>;

class RowMapper : public Rewriter {
 public:
  explicit RowMapper(const Mappings& mappings) : mappings_(mappings) {}

 private:
  Values inline_region(const Region& region, const Values& arguments) override {
    const auto found = mappings_.find(&region);
    if (found == mappings_.end()) return Rewriter::inline_region(region, arguments);
    const BatchRows& rows = found->second.rows;
    const Division& division = found->second.division;
    for (size_t i = 0; i < arguments.size(); ++i) map(region.parameters[i], arguments[i]);
    for (const Node* node : division.before) visit(*node);
    const Values& leaving = division.leaving;
    const Values blank = map_each(leaving, [&](Value x) { return full(graph(), x.type(), 0); });
    const Region* turn =
        graph().make_region(joined({Type{ElementType::I64}}, types_of(blank)), [&](const Values& state) {
          Values next = RowCopier(graph(), rows, state[0]).run(division.inside, leaving, [&](Value x) {
            return mapped(x);
          });
          for (size_t i = 0; i < next.size(); ++i)
            next[i] = graph()
                          .add(Scatter{{rows.axis_of(leaving[i])}, std::nullopt, OutOfRange::Clamp},
                               {state[1 + i], next[i], state[0]})
                          .result();
          return next;
        });
    const Node& loop = graph().add(Repeat{rows.count(), true}, blank, {turn});
    for (int i = 0; i < leaving.size(); ++i) map(leaving[i], loop.result(i));
    for (const Node* node : division.after) visit(*node);
    return mapped(region.results);
  }

  const Mappings& mappings_;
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

class Search {
 public:
  Search(const Function& function, const GpuForms& forms)
      : inputs_(function.body().parameters),
        families_(function, [](const Node&) { return true; }),
        forms_(forms) {
    visit(function.body());
  }

  const Mappings& found() const { return found_; }

 private:
  /// A branch that stays outside the loop may hold a batch of its own, as each version for a size does.
  void visit(const Region& region) {
    std::vector<const Node*> outside = region.nodes;
    if (const std::optional<Mapping> mapping = mapping_of(region)) {
      outside = joined(mapping->division.before, mapping->division.after);
      found_.emplace(&region, *mapping);
    }
    for (const Node* node : outside) {
      if (!node->as<Branch>()) continue;
      for (const Region* inner : node->regions) visit(*inner);
    }
  }

  std::optional<Mapping> mapping_of(const Region& region) const {
    std::set<int> tried;
    for (const Value input : candidates(region)) {
      if (input.rank() == 0 || provably_at_most(input.extent(0), kFewestRows - 1) ||
          tried.size() == kMostCandidates || !tried.insert(families_.of(input, 0)).second)
        continue;
      const BatchRows rows(families_, input, forms_.bounds_loops);
      const Division division = divide(region, rows);
      if (!division.leaving.empty() &&
          std::ranges::all_of(division.leaving, [&](Value x) { return rows.has_rows(x); }) &&
          Gain(rows, division.inside).repays() && count_arrays(region, division) <= forms_.most_arrays)
        return Mapping{rows, division};
    }
    return std::nullopt;
  }

  /// The function's inputs. A version for one size sees them through a Reshape.
  Values candidates(const Region& region) const {
    Values fixed;
    for (const Node* node : region.nodes) {
      if (node->as<Reshape>() && contains(inputs_, node->operands[0]) && is_static(node->types[0].shape) &&
          !is_static(node->operands[0].shape()))
        fixed.push_back(node->result());
    }
    return joined(fixed, inputs_);
  }

  Values inputs_;
  AxisFamilies families_;
  const GpuForms& forms_;
  Mappings found_;
};

}  // namespace

std::optional<Function> map_rows(const Function& function, const GpuForms& forms) {
  const Search search(function, forms);
  if (search.found().empty()) return std::nullopt;
  return RowMapper(search.found()).run(function);
}

}  // namespace ferrule::optimize
