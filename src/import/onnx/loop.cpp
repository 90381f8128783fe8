#include "import/onnx/loop.hpp"

#include "import/draft.hpp"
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

/// A sequence to which each trip appends. The loop carries a buffer with room for all its elements.
struct List {
  Size start = 0;                   ///< Its length before the loop.
  int64_t appended = 0;             ///< By each trip.
  std::optional<ir::Type> element;  ///< Of those.
  /// If they differ in one axis, the buffer has them end to end, with that axis first.
  std::optional<int> joined_axis;
  size_t end = 0;  ///< Among what the loop carries, the place of the length that is then filled.

  Item after(const Values& carried, size_t position, const Size& trips) const {
    const Value buffer = carried[position];
    if (joined_axis) {
      const Size& room = buffer.extent(0);
      const Size filled = library::found_size(minimum(carried[end], size_value(buffer.graph(), room)), room);
      return {{}, Values{}, move_axis(slice_axis(buffer, 0, 0, filled), 0, *joined_axis), joined_axis};
    }
    ir::Slice filled{ir::Shape(buffer.rank(), 0), buffer.shape(), Dims(buffer.rank(), 1)};
    filled.shape[0] = start + trips * appended;
    return {.sequence = Values{}, .stacked = buffer.graph().add(filled, {buffer}).result()};
  }
};

/// The body takes (index, condition, state...), and gives (condition, state..., scan outputs...).
class Loop {
 public:
  explicit Loop(Node& node)
      : node_(node), graph_(node.graph()), body_(node.subgraph("body")), state_(subrange(node.items(), 2)) {
    go_ = node.has_input(1) ? node.scalar_input(1) : scalar(graph_, Bool, 1);
    if (const auto count = node.has_input(0) ? node.try_sizes(0) : std::nullopt;
        count && count->size() == 1 && !is_endless(count->front())) {
      limit_ = max(count->front(), 0);
    }
  }

  /// The index is a mere value if that will do, else a size; only then may sizes come from data. A loop whose
  /// shapes change is written out.
  Items lower() {
    SizeFinder& finder = node_.context().finder;
    const int64_t most_extent = finder.most_extent();
    std::exception_ptr first_error;
    for (int attempt = 0; !step_ && attempt < (most_extent > 0 ? 3 : 2); ++attempt) {
      try {
        finder.set_most_extent(attempt == 2 ? most_extent : 0);
        index_is_size_ = attempt > 0;
        survey_body();
      } catch (const limits::Exceeded&) {
        throw;
      } catch (const Error&) {
        if (!first_error || attempt == 2) first_error = std::current_exception();
      }
    }
    const int64_t most_in_body = finder.most_extent();
    finder.set_most_extent(most_extent);
    if (!step_) {
      if (const std::optional<Items> items = unrolled()) return *items;
      if (most_extent == 0) std::rethrow_exception(first_error);
      joins_lists_ = true;
      survey_body();
    }
    try {
      settle_count();
      finder.set_most_extent(most_in_body);
      if (!lists_.empty()) make_room_for_lists();
      finder.set_most_extent(most_extent);
    } catch (const limits::Exceeded&) {
      throw;
    } catch (const Error&) {
      finder.set_most_extent(most_extent);
      if (const std::optional<Items> items = lists_.empty() ? std::nullopt : unrolled()) return *items;
      throw;
    }
    return as_region();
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

  bool is_unchanged(size_t position) const { return passes_through(node_.find("body")->graphs[0], position); }

  Items run_body(Value index, Value go, const Items& state) const {
    Items results = body_(joined({{index}, {go}}, state));
    if (results.size() <= state.size() || !results[0].tensor) fail("its body gives too few results");
    return results;
  }

  /// Drafts the body with each list as it is before the loop, which shows what a trip appends.
  void survey_body() {
    count_ = limit_;
    carried_.clear();
    lists_.clear();
    for (size_t i = 0; i < state_.size(); ++i) {
      const Item& item = state_[i];
      const bool is_list = item.sequence && !is_unchanged(i);
      if (!item.is_present() && !is_unchanged(i))
        fail("it carries an optional, so its trip count must be fixed and at most {}", kMostUnrolled);
      const Value start = is_list && item.length() != 0 ? item.as_stack() : item.tensor;
      carried_.push_back(start ? start : full(graph_, {F32, {0}}, 0));
      if (is_list) lists_[i] = {item.length()};
    }
    draft_body(false);
  }

  void make_room_for_lists() {
    for (auto& [i, list] : lists_) {
      if (!list.element) continue;
      if (list.joined_axis) {
        ir::Shape shape = list.element->shape;
        shape.erase(shape.begin() + *list.joined_axis);
        carried_[i] = full(
            graph_, {list.element->element, joined({Size(node_.context().finder.most_extent())}, shape)}, 0);
        list.end = carried_.size();
        carried_.push_back(integer(graph_, I64, 0));
        continue;
      }
      const Size room = list.start + max(*count_, 1) * list.appended;
      const ir::Shape shape = joined({list.start}, list.element->shape);
      carried_[i] = list.start == 0
                        ? full(graph_, {list.element->element, joined({room}, list.element->shape)}, 0)
                        : library::with_length(with_shape(carried_[i], shape), 0, room);
    }
    draft_body(true);
  }

  /// As (index, state...) -> (state..., scan outputs..., condition). It runs only while the condition is
  /// true.
  void draft_body(bool has_room) {
    step_ = Draft(graph_, joined({{I64, {}}}, types_of(carried_)), [&](const Values& parameters) {
      const Size turn = index_is_size_ || has_room
                            ? library::found_size(parameters[0], max(count_.value_or(ir::kMaxSize) - 1, 0))
                            : 0;
      Values next = subrange(parameters, 1);
      Items given = to_items(subrange(next, 0, state_.size()));
      for (size_t i = 0; i < given.size(); ++i) {
        if (is_unchanged(i)) given[i] = state_[i];
        if (lists_.contains(i)) given[i] = lists_.at(i).after(next, i, turn);
      }
      const Items results =
          run_body(index_is_size_ ? size_value(graph_, turn) : parameters[0], scalar(graph_, Bool, 1), given);
      for (size_t i = 0; i < given.size(); ++i) {
        if (lists_.contains(i)) {
          const Item& after = results[i + 1];
          if (!after.sequence || after.stacked != given[i].stacked) refuse_list();
          has_room ? append(i, *after.sequence, parameters[0], next) : note(lists_.at(i), *after.sequence);
        } else if (state_[i].tensor) {
          next[i] = with_shape(to_tensors({results[i + 1]})[0], next[i].shape());
        }
      }
      return joined(joined(next, to_tensors(subrange(results, 1 + given.size()))),
                    {reshape(results[0].tensor, {})});
    });
    for (auto& [i, list] : lists_) {
      for (int k = 0; !has_room && list.element && k < list.element->rank(); ++k) {
        if (!step_->finds(list.element->shape[k])) continue;
        if (!joins_lists_ || list.joined_axis || list.start != 0) {
          step_.reset();
          refuse_list();
        }
        list.joined_axis = k;
      }
    }
  }

  [[noreturn]] static void refuse_list() {
    fail(
        "it does more to a sequence than append as many tensors in each trip, of one shape or, with "
        "--max-extent N, differing in one axis; so its trip count must be fixed and at most {}; collect "
        "results in a tensor instead",
        kMostUnrolled);
  }

  static void note(List& list, const Values& added) {
    list.appended = std::ssize(added);
    if (!added.empty()) list.element = added[0].type();
  }

  /// Puts what the trip `index` has added to the list at `position` into what the loop carries.
  void append(size_t position, const Values& added, Value index, Values& carried) const {
    const List& list = lists_.at(position);
    if (added.size() != list.appended) refuse_list();
    Value& buffer = carried[position];
    const ir::Shape row = subrange(buffer.shape(), 1);
    for (int64_t k = 0; k < list.appended; ++k) {
      if (list.joined_axis) {
        const Value rows = move_axis(added[k], to_axis(*list.joined_axis, added[k].rank()), 0);
        const Value places = library::positions(graph_, rows.extent(0)) + carried[list.end];
        buffer = library::put_points(buffer, {places}, with_shape(rows, joined({rows.extent(0)}, row)),
                                     std::nullopt);
        carried[list.end] = carried[list.end] + size_value(graph_, rows.extent(0));
      } else {
        const Value place = index * static_cast<double>(list.appended) + size_value(graph_, list.start + k);
        buffer = put(buffer, 0, place, with_shape(added[k], row));
      }
    }
  }

  Values scan_outputs() const {
    return subrange(step_->results(), carried_.size(), step_->results().size() - 1);
  }

  /// What grows with each trip needs a bound on their number.
  void settle_count() {
    const bool is_limit_known = !node_.has_input(0) || node_.try_sizes(0);
    const std::optional<Size> counted = !node_.has_input(1) || !is_limit_known
                                            ? std::nullopt
                                            : counted_trips(node_.context().known, go_, carried_, *step_);
    if (counted) count_ = count_ ? min(*count_, *counted) : *counted;
    const bool grows = !scan_outputs().empty() || !lists_.empty();
    const bool never_stops_early =
        !node_.has_input(1) || (known_truth(go_) == true && known_truth(step_->results().back()) == true);
    // If it may stop early, a limit from data need not be within the user's bound; only the trips must.
    const bool needs_limit = never_stops_early || is_limit_known || node_.context().finder.most_extent() == 0;
    if (grows && !count_ && node_.has_input(0) && needs_limit && !is_endless(node_.size(0)))
      count_ = max(node_.size(0), 0);
    runs_to_count_ = count_ && (counted || never_stops_early);
    if (!node_.has_input(0) && !node_.has_input(1))
      fail("it has neither a trip count nor a condition, so it never ends");
    if (!grows || count_) return;
    is_cut_off_ = true;
    count_ = node_.context().finder.most_extent();
    if (count_ == 0) {
      fail(
          "it collects a result from each trip, so their number needs a limit; export it with one, or give "
          "one "
          "with --max-extent N");
    }
  }

  Items as_region() {
    if (runs_to_count_) {
      const Values results = scan(graph_, *count_, carried_, *step_);
      return as_items(subrange(results, 0, results.size() - 1), *count_);
    }
    const auto wants_more = [&](const Values& s) {
      return node_.has_input(0) ? s[1] & (s[0] < node_.scalar_input(0)) : s[1];
    };
    const auto goes_on = [&](const Values& s) {
      return is_cut_off_ ? wants_more(s) & (s[0] < size_value(graph_, *count_)) : wants_more(s);
    };
    const Values outputs = scan_outputs();
    const Values start = joined(joined({integer(graph_, I64, 0), go_}, carried_),
                                stacks_for(outputs, max(count_.value_or(0), 1)));
    Values results = while_loop(start, goes_on, [&](const Values& s) {
      Values next = step_->paste(joined({s[0]}, subrange(s, 2, 2 + carried_.size())));
      const Value go = node_.has_input(1) ? next.back() : s[1];
      next.pop_back();
      for (size_t i = carried_.size(); i < next.size(); ++i) next[i] = put(s[2 + i], 0, s[0], next[i]);
      return joined({s[0] + 1, go}, next);
    });
    if (is_cut_off_) require_room(~wants_more(results), *count_);
    const Size trips = outputs.empty() && lists_.empty() ? 0 : library::found_size(results[0], *count_);
    for (size_t i = 2 + carried_.size(); i < results.size(); ++i)
      results[i] = slice_axis(results[i], 0, 0, trips);
    return as_items(subrange(results, 2), trips);
  }

  Items as_items(const Values& results, const Size& trips) const {
    Items items = to_items(joined(subrange(results, 0, state_.size()), subrange(results, carried_.size())));
    for (size_t i = 0; i < state_.size(); ++i) {
      if (!state_[i].tensor) items[i] = state_[i];
    }
    for (const auto& [i, list] : lists_) {
      if (list.joined_axis)
        require_room(results[list.end] <= size_value(graph_, results[i].extent(0)), results[i].extent(0));
      if (list.element) items[i] = list.after(results, i, trips);
    }
    return items;
  }

  static void require_room(Value fits, const Size& room) {
    library::require_of_data(
        fits, fmt::format("a loop collects more than {} results; compile with a larger --max-extent",
                          to_string(room)));
  }

  std::optional<Items> unrolled() {
    if (node_.has_input(0) && !node_.try_sizes(0)) {
      if (node_.context().finder.most_extent() > 0) return std::nullopt;
      node_.known_integer(0);
    }
    if (limit_ && (!limit_->is_constant() || limit_->constant() > kMostUnrolled)) return std::nullopt;
    Items state = state_;
    Value go = go_;
    std::vector<Values> outputs(std::max<int64_t>(node_.output_count() - std::ssize(state), 0));
    for (int64_t index = 0; !limit_ || index < limit_->constant(); ++index) {
      const std::optional<bool> goes_on = node_.has_input(1) ? known_truth(go) : true;
      if (index == 0 && !goes_on && lists_.empty()) node_.known_integer(1);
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
  std::optional<Size> limit_;  ///< The trip count that the node states, if it follows from sizes.
  std::optional<Size> count_;  ///< The most trips.
  bool runs_to_count_ = false;
  bool is_cut_off_ = false;  ///< The count is only the user's bound.
  bool index_is_size_ = false;
  bool joins_lists_ = false;  ///< The last resort, since little can be done with such a list.
  Values carried_;  ///< For each of `state_`: its tensor, its list's buffer, or a stand-in. Then the lists'
                    ///< ends.
  std::map<size_t, List> lists_;
  std::optional<Draft> step_;
};

}  // namespace

Items lower_loop(Node& node) { return Loop(node).lower(); }

}  // namespace ferrule::import::onnx
