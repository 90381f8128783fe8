#include "import/pad_found_sizes.hpp"

#include "import/padded_arrays.hpp"
#include "ir/rewriter.hpp"
#include "library/found_sizes.hpp"
#include "library/indexing.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import {
namespace {

using namespace ir;
using library::at_bounds;
using library::depends_on_data;
using enum ElementType;

bool finds_sizes(const Region& region) {
  return std::ranges::any_of(region.nodes, [](const Node* node) {
    return library::size_found_by(*node) ||
           std::ranges::any_of(node->regions, [](const Region* inner) { return finds_sizes(*inner); });
  });
}

bool is_affected(const Node& node) {
  bool found = std::ranges::any_of(joined(node.types, types_of(node.operands)),
                                   [](const Type& type) { return varies(type.shape); });
  for_each_size(node.op, [&](const Size& size) { found |= depends_on_data(size); });
  return found;
}

class Padder : public Rewriter {
 public:
  explicit Padder(bool for_derivatives) : for_derivatives_(for_derivatives) {}

  Function pad(const Function& function) {
    body_ = &function.body();
    Function result = run(function);
    Values outputs = result.body().results;
    const auto report = [&](std::string name, Value value) {
      result.output_names.push_back(std::move(name));
      outputs.push_back(value);
    };
    for (int i = 0; i < body_->results.size(); ++i) {
      const Shape& shape = body_->results[i].shape();
      if (!varies(shape)) continue;
      outputs[i] = arrays_->packed(outputs[i], shape);
      for (int axis = 0; axis < shape.size(); ++axis) {
        if (!depends_on_data(shape[axis])) continue;
        result.findings.extents.push_back({i, axis});
        report(fmt::format("{}.extent{}", function.output_names[i], axis), arrays_->value_of(shape[axis]));
      }
    }
    if (!messages_.empty()) report("broken_constraint", broken_);
    result.findings.constraints = messages_;
    graph().set_results(outputs);
    return result;
  }

 private:
  Size rewrite_size(const Size& size) override { return at_bounds(size); }

  /// Loops and branches carry the broken constraint as one more value.
  Values carrying_verdict(const Region& region, const Values& arguments, Value verdict) {
    broken_ = verdict;
    const Values results = inline_region(region, arguments);
    return joined(results, {broken_});
  }

  /// The bound stands in the condition too, where reverse mode looks for one.
  Values repeat_up_to(const Size& count, const Values& start,
                      const std::function<Values(Value, const Values&)>& step) {
    const Value end = arrays_->value_of(count);
    const Value bound = size_value(graph(), at_bounds(count));
    const auto goes_on = [&](const Values& s) { return (s[0] < bound) & (s[0] < end); };
    const auto turn = [&](const Values& s) { return joined({s[0] + 1}, step(s[0], subrange(s, 1))); };
    return subrange(while_loop(joined({integer(graph(), I64, 0)}, start), goes_on, turn), 1);
  }

  Values controlled(const Node& node, const Values& operands) {
    const Value before = broken_;
    const Values start = joined(operands, {before});
    const auto state_in = [&](const Values& carried) { return subrange(carried, 0, operands.size()); };
    Values results;
    if (node.as<Branch>()) {
      results =
          branch(operands[0], map_each(node.regions, [&](const Region* region) -> std::function<Values()> {
                   return [=, this] { return carrying_verdict(*region, {}, before); };
                 }));
    } else if (node.as<While>()) {
      const auto goes_on = [&](const Values& s) {
        const Values answer = carrying_verdict(*node.regions[0], state_in(s), s.back());
        if (answer[1] != s.back()) refuse_found_size("a constraint in a loop's condition");
        return answer[0];
      };
      results = while_loop(start, goes_on, [&](const Values& s) {
        return carrying_verdict(*node.regions[1], state_in(s), s.back());
      });
    } else {
      const Size& count = node.as<Repeat>()->count;
      const auto step = [&](Value index, const Values& s) {
        return carrying_verdict(*node.regions[0], joined({index}, state_in(s)), s.back());
      };
      results =
          depends_on_data(count) ? repeat_up_to(count, start, step) : repeat(graph(), count, start, step);
    }
    broken_ = results.back();
    results.pop_back();
    return results;
  }

  void check_at_run_time(const Node& node, const Require& op) {
    const Value position = integer(graph(), I64, static_cast<int64_t>(messages_.size()));
    const bool shows_sizes = !op.details.empty();
    messages_.push_back(shows_sizes ? fmt::format("a size that depends on data does not suit {}",
                                                  node.origin ? *node.origin : "the model")
                                    : op.message);
    const Value own = select(equal(arrays_->value_of(op.condition), 0), position, -1);
    broken_ = select(broken_ < 0, own, broken_);
  }

  Values inline_region(const Region& region, const Values& arguments) override {
    if (&region == body_) {
      arrays_.emplace(graph());
      broken_ = integer(graph(), I64, -1);
      return Rewriter::inline_region(region, arguments);
    }
    const PaddedArrays outer = *arrays_;
    Values results = Rewriter::inline_region(region, arguments);
    arrays_ = outer;
    return results;
  }

  /// It stays whole, and so keeps its rule for derivatives, unless its definition now needs a true extent.
  Values rewrite_composite(const Node& node, const Values& operands) {
    if (for_derivatives_ && !may_fail(node) && !finds_sizes(*node.regions[0])) {
      const Node trial{.regions = map_each(node.regions, [&](const Region* r) { return copy_region(*r); })};
      if (captured_values(trial).empty()) return graph().add(node.op, operands, trial.regions).results();
    }
    return Rewriter::inline_region(*node.regions[0], operands);
  }

  Values rewrite_affected(const Node& node, const Values& operands) {
    if (node.as<Composite>()) return rewrite_composite(node, operands);
    if (const auto* op = node.as<Require>()) {
      check_at_run_time(node, *op);
      return {};
    }
    const Value result = arrays_->apply(node, operands);
    Values results = result ? Values{result} : copy(node, operands);
    if (for_derivatives_ && !node.as<Fold>() && !node.as<Routine>())
      results[0] = arrays_->with_true_slopes(node, operands, results[0]);
    return results;
  }

  Values rewrite(const Node& node, const Values& operands) override {
    if (const std::optional<Size> variable = library::size_found_by(node)) {
      arrays_->define(*variable, operands[0]);
      return operands;
    }
    if (node.as<Branch>() || node.as<While>() || node.as<Repeat>()) return controlled(node, operands);
    const bool is_plain = !node.as<Composite>() || !finds_sizes(*node.regions[0]);
    if (is_plain && !is_affected(node)) return copy(node, operands);
    Values results = rewrite_affected(node, operands);
    // An op may give another upper bound than the one that the other nodes expect.
    for (int i = 0; i < results.size(); ++i) {
      const Shape room = map_each(node.types[i].shape, at_bounds);
      for (int k = 0; k < room.size(); ++k) results[i] = library::with_length(results[i], k, room[k]);
    }
    return results;
  }

  bool for_derivatives_;
  const Region* body_ = nullptr;
  std::optional<PaddedArrays> arrays_;
  std::vector<std::string> messages_;
  Value broken_;  ///< The position among `messages_` of the first constraint that failed, or -1.
};

}  // namespace

Function pad_found_sizes(Function function, bool for_derivatives) {
  return finds_sizes(function.body()) ? Padder(for_derivatives).pad(function) : std::move(function);
}

}  // namespace ferrule::import
