#include "lower/regions.hpp"

#include <utility>

#include "lower/loop_bounds.hpp"
#include "lower/stages.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

using namespace ir;

constexpr int kForever = INT32_MAX;

/// True for the state in which a counted loop only stacks its results, so that it needs no first value.
bool overwrites_all(const Node& loop, int state, const Fusion& fusion) {
  if (!loop.as<Repeat>()) return false;
  const Region& body = *loop.regions[0];
  const Value next = body.results[state];
  const auto* op = next.as<Scatter>();
  if (!op || op->combine || op->axes.size() != 1 || next.operand(0) != body.parameters[1 + state])
    return false;
  Shape slice = next.shape();
  if (std::exchange(slice[op->axes[0]], 1) != loop.as<Repeat>()->count) return false;
  const Value start = next.operand(2);
  const bool is_narrowed = start.as<Convert>() && start.element() == ElementType::I32 &&
                           provably_at_most(loop.as<Repeat>()->count, INT32_MAX);
  return (is_narrowed ? start.operand(0) : start) == body.parameters[0] && next.operand(1).shape() == slice &&
         fusion.has_one_use(next) && fusion.has_one_use(next.operand(0));
}

class RegionLowering {
 public:
  RegionLowering(Body& body, const Region& region, const std::vector<int>& destinations)
      : body_(body),
        context_(body.context),
        frame_(body.frame),
        b_(frame_.builder()),
        region_(region),
        destinations_(destinations),
        steps_(context_.fusion.plan(region)) {}

  void run(const std::vector<int>& parameters) {
    find_last_uses();
    find_preferred_buffers();
    for (int i = 0; i < parameters.size(); ++i) {
      settle(region_.parameters[i], parameters[i]);
      if (!contains(destinations_, parameters[i])) owned_.erase(region_.parameters[i]);
    }
    for (const Node* node : region_.nodes) {
      if (const auto* constraint = node->as<Require>()) check(*constraint);
    }
    for (const Stage& stage : find_stages(steps_, context_.target)) {
      now_ = stage.first;
      if (stage.tile_rows > 0) {
        lower_tiles(stage);
      } else {
        lower(steps_[now_]);
      }
    }
    deliver_results();
  }

 private:
  // Buffers.

  void find_last_uses() {
    for (int i = 0; i < steps_.size(); ++i) {
      for (const Read& read : steps_[i].reads) last_uses_[read.value] = i;
    }
    for (const Read& read : context_.fusion.reads_of(region_.results)) last_uses_[read.value] = kForever;
  }

  /// A result would best be made in its destination, and so would whatever is updated in place to give it.
  void find_preferred_buffers() {
    for (int i = 0; i < destinations_.size(); ++i)
      preferred_.try_emplace(without_reshapes(region_.results[i]), destinations_[i]);
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
      if (!step->node || !(step->node->as<Scatter>() || step->node->as<While>() || step->node->as<Repeat>()))
        continue;
      for (int i = 0; i < step->results.size(); ++i) {
        // Tiny loop state is better in registers.
        if (!step->node->as<Scatter>() && is_tiny(step->results[i].shape()))
          preferred_.erase(step->results[i]);
        if (const auto found = preferred_.find(step->results[i]); found != preferred_.end()) {
          preferred_.try_emplace(without_reshapes(step->node->operands[i]), int{found->second});
        }
      }
    }
  }

  int last_use(Value value) const { return last_uses_.contains(value) ? last_uses_.at(value) : -1; }
  int buffer_of(Value value) const { return context_.places.at(value).buffer; }

  void occupy(int buffer, Value value) {
    int& until = busy_until_.try_emplace(buffer, -1).first->second;
    until = std::max({until, last_use(value), now_});
  }

  void settle(Value value, int buffer) {
    context_.places[value] = Place::dense(buffer, value.shape());
    owned_.insert(value);
    occupy(buffer, value);
  }

  /// With `overwriting`, the present step is a loop nest that may replace what it reads element by element.
  int choose_buffer(Value value, bool overwriting = false) {
    int buffer = preferred_.contains(value) ? preferred_.at(value) : -1;
    if (const auto busy = busy_until_.find(buffer); busy != busy_until_.end() && busy->second >= now_) {
      const auto in_the_way = [&](const Read& read) {
        return buffer_of(read.value) == buffer && !read.pointwise;
      };
      if (!overwriting || busy->second > now_ || claimed_.contains({buffer, now_}) ||
          std::ranges::any_of(steps_[now_].reads, in_the_way))
        buffer = -1;
    }
    if (buffer < 0) buffer = context_.buffers.temporary(byte_count(value.type()));
    claimed_.insert({buffer, now_});
    occupy(buffer, value);
    return buffer;
  }

  /// A buffer for `result` that starts out holding `initial`: that value's own, if nothing else needs it.
  int buffer_holding(Value initial, Value result) {
    const Value source = without_reshapes(initial);
    if (owned_.contains(source) && last_use(source) == now_ && steps_[now_].read_of(source)->routes == 1) {
      occupy(buffer_of(source), result);
      return buffer_of(source);
    }
    const int buffer = choose_buffer(result);
    write(initial, buffer);
    return buffer;
  }

  /// Copies what was not made in its destination; through a spare buffer if it reads one that is overwritten.
  void deliver_results() {
    std::vector<int> pending;
    for (int i = 0; i < destinations_.size(); ++i) {
      const Value source = without_reshapes(region_.results[i]);
      if (!context_.places.contains(source) || buffer_of(source) != destinations_[i]) pending.push_back(i);
    }
    const std::vector<int> overwritten = pick(destinations_, pending);
    for (const int i : pending) {
      const Value source = without_reshapes(region_.results[i]);
      if (!context_.places.contains(source) || !contains(overwritten, buffer_of(source))) continue;
      const int spare = context_.buffers.temporary(byte_count(source.type()));
      write(source, spare);
      context_.places[source].buffer = spare;
    }
    for (const int i : pending) write(region_.results[i], destinations_[i]);
  }

  // Kernels.

  /// Emits the work of `node`, which has none if `shape` is empty, here in scalars or as a call of a kernel.
  void emit(const Node& node, const Shape& shape, bool in_scalars,
            const std::function<void(Elements&)>& work) {
    const auto fill = [&](Frame& frame) {
      Elements elements(context_, frame);
      work(elements);
    };
    if (contains(shape, 0)) return;
    in_scalars ? work(body_.scalars)
               : launch(body_, frame_, {.elements = element_count(shape), .label = label_of(node)}, fill);
  }

  void write(const Output& output) {
    emit_step(body_, {.results = {output.value}, .reads = context_.fusion.reads_of({output.value})},
              {output});
  }

  void write(Value value, int buffer) {
    value = without_reshapes(value);
    if (context_.places.contains(value)) body_.pointwise_pairs.emplace(buffer_of(value), buffer);
    if (is_complex(value.element())) {
      b_.runtime("ferrule_copy", loop::kIndex,
                 {frame_.pointer(buffer), frame_.pointer(buffer_with(value)),
                  frame_.evaluate(byte_count(value.type()))});
    } else {
      write({value, Place::dense(buffer, value.shape())});
    }
  }

  /// The buffer in which `value` already lies, or else a new one that it is written to.
  int buffer_with(Value value) {
    value = without_reshapes(value);
    if (context_.places.contains(value)) return buffer_of(value);
    if (const auto* constant = value.as<Constant>()) return context_.buffers.constant(constant->value);
    if (const auto* weight = value.as<Weight>()) return context_.buffers.prepared(*weight);
    const int buffer = context_.buffers.temporary(byte_count(value.type()));
    write(value, buffer);
    return buffer;
  }

  Outputs choose_outputs(const Values& values, bool overwriting = false) {
    return map_each(values, [&](Value value) {
      return Output{value, Place::dense(choose_buffer(value, overwriting), value.shape())};
    });
  }

  void lower_tiles(const Stage& stage) {
    emit_stage(body_, stage, steps_, [&](Value value) -> std::optional<Place> {
      if (last_use(value) <= stage.last) return std::nullopt;
      owned_.insert(value);
      return choose_outputs({value})[0].place;
    });
  }

  void lower(const Step& step) {
    if (!step.node) {
      const Outputs outputs = choose_outputs(step.written(), step.terms.empty());
      for (const Read& read : step.reads) {
        for (const Output& output : outputs) {
          if (read.pointwise && step.terms.empty())
            body_.pointwise_pairs.emplace(buffer_of(read.value), output.place.buffer);
        }
      }
      emit_step(body_, step, outputs);
      for (const Output& output : outputs) {
        context_.places[output.value] = output.place;
        owned_.insert(output.value);
      }
      return;
    }
    const Node& node = *step.node;
    const bool in_place = node.as<Scatter>() || node.as<While>() || node.as<Repeat>();
    const std::vector<int> buffers = map_each(step.results, [&](Value result) {
      const bool starts_full = in_place && !overwrites_all(node, result.index, context_.fusion);
      return starts_full ? buffer_holding(node.operands[result.index], result) : choose_buffer(result);
    });
    const Outputs outputs = map_each(step.results, [&](Value result) {
      return Output{result, Place::dense(buffers[result.index], result.shape())};
    });
    std::visit(
        Overloaded{
            [&](const Concat& op) { lower_concat(node, op.axis, outputs[0].place); },
            [&](const Scatter&) {
              const Shape& shape = node.operands[1].shape();
              emit(node, shape, is_tiny(shape),
                   [&](Elements& elements) { emit_scatter(elements, node, outputs[0].place); });
            },
            [&](const Cumulative&) {
              emit(node, node.types[0].shape, false,
                   [&](Elements& elements) { emit_cumulative(elements, node, outputs[0].place); });
            },
            [&](const Fold&) {
              emit(node, node.types[0].shape,
                   is_tiny(node.operands[0].shape()) && is_tiny(node.types[0].shape),
                   [&](Elements& elements) {
                     emit_reduction(elements, {{.anchors = {&node}, .results = step.results}, outputs});
                   });
            },
            [&](const Routine&) {
              const auto operands =
                  map_each(node.operands, [&](Value operand) { return buffer_with(operand); });
              emit(node, {node.operands[0].extent(0)}, false,
                   [&](Elements& elements) { emit_routine(elements, node, joined(operands, buffers)); });
            },
            [&](const While&) { lower_while(node, buffers); },
            [&](const Repeat& op) { lower_repeat(*node.regions[0], op.count, buffers); },
            [&](const Branch&) { lower_cases(node, scalar(node.operands[0]), 0, buffers); },
            [&](const auto&) { FERRULE_BUG("{} has no kernel", name_of(node.op)); },
        },
        node.op);
    for (const Value result : step.results) settle(result, buffers[result.index]);
  }

  void lower_concat(const Node& node, int axis, Place place) {
    for (const Value piece : node.operands) {
      write({piece, place});
      place.offset += piece.extent(axis) * place.strides[axis];
    }
  }

  // Control flow.

  Reg scalar(Value value) { return body_.scalars.at(value, {}, {}); }

  void check(const Require& constraint, std::optional<ferrule_status> status = std::nullopt) {
    b_.if_rarely(equal(frame_.evaluate(constraint.condition), 0), [&] {
      const auto count = std::ssize(constraint.details);
      const Reg details = b_.stack(8 * count);
      for (int i = 0; i < count; ++i)
        b_.store(frame_.evaluate(constraint.details[i]), {details, b_.index(i)});
      const Tensor text = Tensor::from_bytes(ElementType::U8, {std::ssize(constraint.message) + 1},
                                             constraint.message.c_str());
      const Regs arguments{frame_.call_context(), frame_.pointer(context_.buffers.constant(text)), details,
                           b_.index(count)};
      const Reg usual = b_.runtime("ferrule_fail_constraint", {ElementType::I32}, arguments);
      b_.effect(loop::Opcode::Return, {}, {status ? b_.bits({ElementType::I32}, {*status}) : usual});
    });
  }

  void lower_while(const Node& node, const std::vector<int>& state) {
    const int64_t limit = context_.target.most_turns;
    const Reg turns_left = limit > 0 && turns_depend_on_data(node) ? b_.variable(b_.index(limit)) : Reg{};
    const Reg cancel = b_.runtime("ferrule_cancel_flag", loop::kPointer, {frame_.call_context()});
    b_.forever([&] {
      const int goes_on = context_.buffers.temporary(1);
      lower_region(body_, *node.regions[0], state, {goes_on});
      b_.effect(loop::Opcode::Break, {}, {~frame_.load(goes_on, 0, ElementType::Bool, {}, {}, false)});
      b_.if_rarely(not_equal(b_.runtime("ferrule_read_flag", {ElementType::I32}, {cancel}), 0), [&] {
        b_.effect(loop::Opcode::Return, {},
                  {b_.runtime("ferrule_fail_cancelled", {ElementType::I32}, {frame_.call_context()})});
      });
      if (turns_left) {
        const Reg left = b_.get(turns_left);
        const std::string place = node.origin ? " at " + *node.origin : "";
        check(
            {frame_.name(left, limit), fmt::format("the loop{} needs more than {} iterations", place, limit)},
            FERRULE_TOO_MANY_ITERATIONS);
        b_.set(turns_left, left - 1);
      }
      lower_region(body_, *node.regions[1], state, state);
    });
  }

  void lower_repeat(const Region& region, const Size& count, const std::vector<int>& state) {
    frame_.loop(count, [&](const Size& index) {
      context_.sizes[region.parameters[0]] = index;
      // The index is never read from memory, but it is a parameter like the others.
      lower_region(body_, region, joined({context_.buffers.temporary(0)}, state), state);
    });
  }

  void lower_cases(const Node& node, Reg choice, size_t position, const std::vector<int>& results) {
    const auto run_case = [&] { lower_region(body_, *node.regions[position], {}, results); };
    if (position + 1 == node.regions.size()) {
      run_case();
    } else {
      b_.if_then(equal(convert(choice, ElementType::I64), static_cast<double>(position)), run_case,
                 [&] { lower_cases(node, choice, position + 1, results); });
    }
  }

  Body& body_;
  Context& context_;
  Frame& frame_;
  loop::Builder& b_;
  const Region& region_;
  const std::vector<int>& destinations_;
  const std::vector<Step> steps_;

  int now_ = -1;  ///< The step being lowered; of row tiles, their first.
  std::unordered_map<Value, int> last_uses_;
  std::unordered_map<Value, int> preferred_;
  std::unordered_set<Value> owned_;  ///< Values whose buffers this region may overwrite once they are dead.
  std::map<int, int> busy_until_;    ///< For a buffer, the last step that needs what it holds.
  std::set<std::pair<int, int>> claimed_;
};

}  // namespace

void lower_region(Body& body, const Region& region, const std::vector<int>& parameters,
                  const std::vector<int>& destinations) {
  RegionLowering(body, region, destinations).run(parameters);
}

}  // namespace ferrule::lower
