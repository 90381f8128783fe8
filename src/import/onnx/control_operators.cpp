// Loops and scans.
#include "import/draft.hpp"
#include "import/onnx/branches.hpp"
#include "import/onnx/counted_loops.hpp"
#include "library/found_sizes.hpp"
#include "library/indexing.hpp"
#include "support/limits.hpp"

namespace ferrule::import::onnx {
namespace {

using enum ElementType;
using ir::Size;
using ir::Value;
using ir::Values;

/// The body takes (index, condition, state...), and gives (condition, state..., scan outputs...).
class Loop {
 public:
  explicit Loop(Node& node)
      : node_(node), graph_(node.graph()), body_(node.subgraph("body")), state_(subrange(node.items(), 2)) {
    go_ = node.has_input(1) ? node.scalar_input(1) : scalar(graph_, Bool, 1);
    if (const auto count = node.has_input(0) ? node.try_sizes(0) : std::nullopt;
        count && count->size() == 1 && !is_endless(count->front())) {
      count_ = max(count->front(), 0);
    }
  }

  /// The index is a mere value if that will do, else a size. Only a loop whose shapes change is written out.
  Items lower() {
    std::exception_ptr first_error;
    for (const bool index_is_size : {false, true}) {
      try {
        draft_body(index_is_size);
        break;
      } catch (const limits::Exceeded&) {
        throw;
      } catch (const Error&) {
        if (!first_error) first_error = std::current_exception();
      }
    }
    if (step_) return to_items(as_region());
    if (const std::optional<Items> items = unrolled()) return *items;
    std::rethrow_exception(first_error);
  }

 private:
  static constexpr int64_t kMostUnrolled = 1024;

  static bool is_endless(const Size& count) {
    return count.is_constant() && count.constant() >= ir::kMaxSize;
  }

  std::optional<bool> known_truth(Value condition) const {
    const auto sizes = node_.context().known.sizes(condition);
    return sizes && sizes->size() == 1 && sizes->front().is_constant() ? std::optional(sizes->front() != 0)
                                                                       : std::nullopt;
  }

  Items run_body(Value index, Value go, const Items& state) const {
    Items results = body_(joined({{index}, {go}}, state));
    if (results.size() <= state.size() || !results[0].tensor) fail("its body gives too few results");
    return results;
  }

  /// As (index, state...) -> (state..., scan outputs..., condition). It runs only while the condition is
  /// true.
  void draft_body(bool index_is_size) {
    if (!std::ranges::all_of(state_, [](const Item& item) { return !!item.tensor; })) {
      fail(
          "it carries a sequence, so its trip count must be fixed and at most {}; collect results in a "
          "tensor instead",
          kMostUnrolled);
    }
    step_ = Draft(graph_, joined({{I64, {}}}, types_of(to_tensors(state_))), [&](const Values& parameters) {
      Value index = parameters[0];
      if (index_is_size)
        index = size_value(graph_, library::found_size(index, max(count_.value_or(ir::kMaxSize) - 1, 0)));
      Items given = to_items(subrange(parameters, 1));
      for (size_t i = 0; i < given.size(); ++i) {
        if (passes_through(node_.find("body")->graphs[0], i)) given[i] = state_[i];
      }
      const Values results = to_tensors(run_body(index, scalar(graph_, Bool, 1), given));
      Values next = joined(subrange(results, 1), {reshape(results[0], {})});
      for (size_t i = 0; i < state_.size(); ++i) next[i] = with_shape(next[i], parameters[i + 1].shape());
      return next;
    });
  }

  Values as_region() {
    const Values state = to_tensors(state_);
    const Values outputs = subrange(step_->results(), state.size(), step_->results().size() - 1);
    const bool ignores_condition = !node_.has_input(1);
    const bool is_limit_known = !node_.has_input(0) || node_.try_sizes(0);
    const std::optional<Size> counted = ignores_condition || !is_limit_known
                                            ? std::nullopt
                                            : counted_trips(node_.context().known, go_, state, *step_);
    if (counted) count_ = count_ ? min(*count_, *counted) : *counted;
    if (!outputs.empty() && !count_) {
      if (node_.has_input(0) && !is_endless(node_.size(0))) count_ = max(node_.size(0), 0);
    }
    if (!outputs.empty() && !count_) {
      fail(
          "its scan outputs need a limit on the trip count that follows from the inputs' sizes; export it "
          "with one");
    }
    if (count_ && (counted || ignores_condition ||
                   (known_truth(go_) == true && known_truth(step_->results().back()) == true))) {
      Values results = scan(graph_, *count_, state, *step_);
      results.pop_back();
      return results;
    }
    if (!node_.has_input(0) && ignores_condition)
      fail("it has neither a trip count nor a condition, so it never ends");
    const auto goes_on = [&](const Values& s) {
      return node_.has_input(0) ? s[1] & (s[0] < node_.scalar_input(0)) : s[1];
    };
    const Size room = max(count_.value_or(0), 1);
    const Values start = joined(joined({integer(graph_, I64, 0), go_}, state), stacks_for(outputs, room));
    Values results = while_loop(start, goes_on, [&](const Values& s) {
      Values next = step_->paste(joined({s[0]}, subrange(s, 2, 2 + state.size())));
      const Value go = ignores_condition ? s[1] : next.back();
      next.pop_back();
      for (size_t i = state.size(); i < next.size(); ++i) next[i] = put(s[2 + i], 0, s[0], next[i]);
      return joined({s[0] + 1, go}, next);
    });
    const Size trips = outputs.empty() ? 0 : library::found_size(results[0], *count_);
    for (size_t i = 2 + state.size(); i < results.size(); ++i)
      results[i] = slice_axis(results[i], 0, 0, trips);
    return subrange(results, 2);
  }

  std::optional<Items> unrolled() {
    if (node_.has_input(0) && !node_.try_sizes(0)) node_.size(0);
    if (count_ && (!count_->is_constant() || count_->constant() > kMostUnrolled)) return std::nullopt;
    Items state = state_;
    Value go = go_;
    std::vector<Values> outputs(std::max<int64_t>(node_.output_count() - std::ssize(state), 0));
    for (int64_t index = 0; !count_ || index < count_->constant(); ++index) {
      const std::optional<bool> goes_on = node_.has_input(1) ? known_truth(go) : true;
      if (index == 0 && !goes_on) node_.size(1);
      if (!goes_on || index > kMostUnrolled) return std::nullopt;
      if (!*goes_on) break;
      const Items results = run_body(integer(graph_, I64, index), go, state);
      go = results[0].tensor;
      state = subrange(results, 1, 1 + state.size());
      const Values made = to_tensors(subrange(results, 1 + state.size()));
      for (size_t i = 0; i < std::min(made.size(), outputs.size()); ++i) outputs[i].push_back(made[i]);
    }
    return joined(state, to_items(map_each(outputs, [](const Values& steps) { return stack(steps, 0); })));
  }

  Node& node_;
  ir::Graph& graph_;
  Subgraph body_;
  Items state_;
  Value go_;
  std::optional<Size> count_;
  std::optional<Draft> step_;
};

Values scan_values(Node& node, const Values& all, std::string_view input_directions) {
  const int64_t count = node.integer("num_scan_inputs");
  if (count < 1 || count > all.size()) fail("it cannot scan {} of its {} inputs", count, all.size());
  const auto entry = [&](std::string_view list, size_t i) {
    const Dims entries = node.integers(list, {});
    return i < entries.size() ? entries[i] : 0;
  };
  const Values state = subrange(all, 0, all.size() - count);
  Values inputs = subrange(all, state.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = move_axis(inputs[i], to_axis(entry("scan_input_axes", i), inputs[i].rank()), 0);
    if (entry(input_directions, i) != 0) inputs[i] = reverse(inputs[i], {0});
  }
  const Subgraph body = node.subgraph("body");
  Values results =
      scan_first_axis(state, inputs, [&](const Values& given) { return to_tensors(body(to_items(given))); });
  node.ignore({"scan_output_directions", "scan_output_axes"});  // There may be no scan output.
  for (size_t i = 0; state.size() + i < results.size(); ++i) {
    Value& output = results[state.size() + i];
    if (entry("scan_output_directions", i) != 0) output = reverse(output, {0});
    output = move_axis(output, 0, to_axis(entry("scan_output_axes", i), output.rank()));
  }
  return results;
}

/// In opset 8, every array has a batch axis in front.
Values scan_each_row(Node& node) {
  if (node.has_input(0) || node.items().size() < 2)
    fail("sequence lengths are not supported; export with opset 9 or later");
  return scan_first_axis({}, to_tensors(subrange(node.items(), 1)),
                         [&](const Values& row) { return scan_values(node, row, "directions"); });
}

}  // namespace

OperatorTable control_operators() {
  return {
      {"If", 1, lower_if},
      {"Loop", 1, [](Node& node) { return Loop(node).lower(); }},
      {"Scan", 8, scan_each_row},
      {"Scan", 9, [](Node& node) { return scan_values(node, node.inputs(), "scan_input_directions"); }},
  };
}

}  // namespace ferrule::import::onnx
