// A counted loop is transposed by a loop that runs its turns backwards.
#include <map>

#include "derive/sequential.hpp"
#include "derive/tape.hpp"
#include "interpreter/known_values.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;

/// Turns `first`, `first + 1`, ... of the loop.
struct Turns {
  Value first;
  Size count;
};

/// The sums that a backward loop carries, by their position among the state and then the outer values.
struct Carried {
  std::map<int, Reach::Form> forms;

  void include(int position, const Cotangent& cotangent) {
    forms[position] = std::max(forms[position], cotangent.form());
  }
  std::vector<int> positions() const {
    return map_each(forms, [](const auto& entry) { return entry.first; });
  }
  std::vector<Cotangent> unpack(const Values& values) const {
    return unpacked(values, map_each(forms, [](const auto& entry) { return entry.second; }));
  }
};

/// An array of `count` rows for each of `values`.
Values blank_tapes(const Values& values, const Size& count) {
  return map_each(values,
                  [&](Value x) { return full(x.graph(), {x.element(), joined({count}, x.shape())}, 0); });
}

Values rows_at(const Values& tapes, Value index) {
  return map_each(tapes, [&](Value tape) { return take(tape, 0, index); });
}

Values with_rows(Values tapes, Value index, const Values& rows) {
  for (size_t i = 0; i < tapes.size(); ++i) tapes[i] = put(tapes[i], 0, index, rows[i]);
  return tapes;
}

class LoopReversal {
 public:
  LoopReversal(Transposer& transposer, const Node& loop)
      : transposer_(transposer),
        graph_(transposer.graph),
        known_(transposer.known),
        loop_(loop),
        body_(*loop.regions[0]),
        state_(subrange(body_.parameters, 1)),
        count_(max(loop.as<Repeat>()->count, 0)),
        plan_(plan_tape(loop, transposer.is_linear)) {
    find_outer_values();
  }

  void record() {
    const std::vector<int> carried = transposer_.is_linear.known_in(loop_.results());
    Values state = known_(pick(loop_.operands, carried));
    if (plan_.stretch == 0) {
      state = run({index_of(0), count_}, body_.nodes, carried, state, plan_.stored, &tapes_);
    } else {
      const auto checkpoint = [&](const Values& values) {
        return pick(spread_out(values, carried, state_.size()), plan_.checkpointed);
      };
      const Values blank = blank_tapes(checkpoint(state), stretches());
      state = repeat(graph_, stretches(), joined(state, blank), [&](Value number, const Values& both) {
        const Values now = subrange(both, 0, carried.size());
        const Values saved = with_rows(subrange(both, carried.size()), number, checkpoint(now));
        return joined(run(stretch(number), body_.nodes, carried, now), saved);
      });
      tapes_ = subrange(state, carried.size());
      state.resize(carried.size());
      last_checkpoint_ = checkpoint(state);
      state = run(last_turns(), body_.nodes, carried, state);
    }
    known_.set(pick(loop_.results(), carried), state);
  }

  void reverse(const std::vector<Cotangent>& cotangents, Cotangents& sums) {
    final_ = cotangents;
    find_written_rows();
    summed_ = joined(state_, outer_);
    const std::vector<Cotangent> initial = joined(cotangents, sums.take(outer_));
    // What is carried is found by trial, like a GrowingSet.
    Carried carried;
    for (const int i : present(initial)) carried.include(i, initial[i]);
    const Region* sweep = nullptr;
    for (Carried tried; sweep == nullptr || tried.forms != carried.forms;) {
      tried = carried;
      sweep = graph_.make_region({}, [&](const Values& /*none*/) {
        return sweep_back(packed(pick(initial, tried.positions()), pick(summed_, tried.positions())), tried);
      });
      for (const auto& [i, form] : after_turn_.forms) {
        carried.include(i, initial[i]);
        carried.forms[i] = std::max(carried.forms[i], form);
      }
    }
    const Carried& last = provably_at_most(1, count_) ? after_turn_ : carried;
    transposer_.add_all(pick(joined(loop_.operands, outer_), last.positions()), last.unpack(call(*sweep, {})),
                        sums);
    transposer_.backward(outer_views_, sums);
  }

 private:
  Value index_of(const Size& turn) const { return size_value(graph_, turn); }
  Size stretches() const { return floor_div(count_, plan_.stretch); }
  Turns stretch(Value number) const { return {number * index_of(plan_.stretch), plan_.stretch}; }
  Turns last_turns() const {
    return {index_of(stretches() * plan_.stretch), floor_mod(count_, plan_.stretch)};
  }

  /// The positions among `summed_` of the sums that have to be carried.
  std::vector<int> present(const std::vector<Cotangent>& sums) const {
    return positions_where(axis_range(0, static_cast<int>(sums.size())), [&](int i) {
      return i >= state_.size() || (sums[i] && !contains(written_rows_, i));
    });
  }

  /// The linear values from outside, whose sums the backward loop carries. A view of one counts as outer too,
  /// so that reading one row of it costs one row.
  void find_outer_values() {
    const Values captured = captured_values(loop_);
    outer_ = pick(captured, transposer_.is_linear.linear_in(captured));
    for (const Node* node : body_.nodes) {
      const bool is_view = node->as<Reshape>() || node->as<Transpose>() || node->as<Slice>();
      const bool is_outer = is_view && contains(outer_, node->operands[0]);
      (is_outer ? outer_views_ : inner_nodes_).push_back(node);
      if (is_outer) outer_.push_back(node->result());
    }
  }

  /// Finds the outputs of a scan: state that is never read, and of which each turn writes a row of its own.
  /// The cotangent of such a row is that of the loop's result, so none has to be carried.
  void find_written_rows() {
    std::unordered_map<Value, int> uses;
    for (const Node* node : body_.nodes) {
      for (const Value input : inputs_of(*node)) ++uses[input];
    }
    for (const Value result : body_.results) ++uses[result];
    interpreter::KnownValues values(interpreter::KnownValues::Purpose::Folding);
    const Size turn = Size::variable("this turn", 0, count_ - 1);
    values.assume(body_.parameters[0], turn);
    written_rows_ = positions_where(axis_range(0, static_cast<int>(state_.size())), [&](int i) {
      const Value next = body_.results[i];
      const auto* op = next.as<Scatter>();
      if (op == nullptr || op->combine || next.operand(0) != state_[i] || uses[state_[i]] > 1 ||
          uses[next] > 1 || transposer_.is_linear(loop_.operands[i]) || op->axes.size() != 1 ||
          next.operand(2).rank() > 0 || window_of(*next.node)[op->axes[0]] != 1)
        return false;
      const auto row = values.sizes(next.operand(2));
      const std::optional<Size> slope = row ? row->front().slope(turn) : std::nullopt;
      return slope && slope->is_constant() && *slope != 0 && provably_at_most(0, row->front()) &&
             provably_at_most(row->front() + 1, next.extent(op->axes[0]));
    });
  }

  /// Runs `nodes` for some turns, on the `carried` pieces of the state. Fills `tapes` with the `stored`
  /// values.
  Values run(const Turns& turns, const Nodes& nodes, const std::vector<int>& carried, const Values& state,
             const Values& stored = {}, Values* tapes = nullptr) {
    if (turns.count == 0) return state;
    const Values initial = joined(state, blank_tapes(stored, turns.count));
    const Values results = repeat(graph_, turns.count, initial, [&](Value turn, const Values& both) {
      known_.set({body_.parameters[0]}, {turn + turns.first});
      known_.set(pick(state_, carried), subrange(both, 0, carried.size()));
      transposer_.forward(nodes);
      return joined(known_(pick(body_.results, carried)),
                    with_rows(subrange(both, carried.size()), turn, known_(stored)));
    });
    if (tapes != nullptr) *tapes = subrange(results, carried.size());
    return subrange(results, 0, carried.size());
  }

  Values sweep_back(Values sums, const Carried& carried) {
    if (plan_.stretch == 0) return run_back({index_of(0), count_}, tapes_, sums, carried);
    const auto replay = [&](const Turns& turns, const Values& checkpoint, const Values& later) {
      Values tapes;
      run(turns, plan_.replayed, plan_.checkpointed, checkpoint, plan_.stored, &tapes);
      return run_back(turns, tapes, later, carried);
    };
    sums = replay(last_turns(), last_checkpoint_, sums);
    return repeat(graph_, stretches(), sums, [&](Value step, const Values& later) {
      const Value number = index_of(stretches() - 1) - step;
      const Turns turns = stretch(number);
      return replay(turns, rows_at(tapes_, number), later);
    });
  }

  Values run_back(const Turns& turns, const Values& tapes, const Values& initial, const Carried& carried) {
    if (turns.count == 0) return initial;
    return repeat(graph_, turns.count, initial, [&](Value step, const Values& later) {
      const Value turn = index_of(turns.count - 1) - step;
      known_.set({body_.parameters[0]}, {turn + turns.first});
      known_.set(plan_.stored, rows_at(tapes, turn));
      transposer_.forward(plan_.recomputed);
      Cotangents sums;
      const std::vector<int> positions = carried.positions();
      transposer_.add_all(pick(joined(body_.results, outer_), positions), carried.unpack(later), sums);
      transposer_.add_all(pick(body_.results, written_rows_), pick(final_, written_rows_), sums);
      transposer_.backward(inner_nodes_, sums);
      const std::vector<Cotangent> earlier = sums.take(summed_);
      after_turn_ = {};
      for (const int i : joined(positions, present(earlier))) after_turn_.include(i, earlier[i]);
      return packed(pick(earlier, positions), pick(summed_, positions));
    });
  }

  Transposer& transposer_;
  Graph& graph_;
  Substitution& known_;
  const Node& loop_;
  const Region& body_;
  const Values state_;
  const Size count_;
  const TapePlan plan_;

  Values outer_;
  Nodes outer_views_;
  Nodes inner_nodes_;
  std::vector<int> written_rows_;
  Values tapes_;  ///< Of the stored values, or else of the checkpoints.
  Values last_checkpoint_;
  std::vector<Cotangent> final_;  ///< Those of the loop's results.
  Values summed_;                 ///< The state, and then the outer values.
  Carried after_turn_;            ///< What the latest trial of a turn gave.
};

}  // namespace

Reversal record_loop(Transposer& transposer, const Node& loop) {
  const auto reversal = std::make_shared<LoopReversal>(transposer, loop);
  reversal->record();
  return [reversal](const std::vector<Cotangent>& cotangents, Cotangents& sums) {
    reversal->reverse(cotangents, sums);
  };
}

}  // namespace ferrule::derive
