#include "lower/stages.hpp"

#include "optimize/queries.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

void emit_kernel(Body& body, Frame& caller, const Task& task, const Size& elements) {
  const Step& step = task.step;
  launch(body, caller, work_of(body, step, elements), [&](Frame& kernel) {
    Elements inside(body.context, kernel);
    if (step.anchors.empty()) return emit_map(inside, task.outputs, task.rows);
    step.anchors[0]->as<ir::Dot>() ? emit_product(inside, task) : emit_reduction(inside, task);
  });
}

class StageEmitter {
 public:
  StageEmitter(Body& body, const Stage& stage, const std::vector<Step>& steps)
      : body_(body), stage_(stage), steps_(subrange(steps, stage.first, stage.last + 1)) {}

  void run(const std::function<std::optional<Place>(ir::Value)>& lasting) {
    for (const Step& step : steps_) {
      for (const ir::Value value : step.written()) {
        if (const std::optional<Place> place = lasting(value)) lasting_.emplace(value, *place);
      }
    }
    const auto next_id = [&] {
      return static_cast<loop::Id>(body_.frame.builder().function().instructions.size());
    };
    const loop::Id begin = next_id();
    body_.context.target.threads == 1 ? cover(body_.frame) : spread();
    body_.row_passes.push_back({begin, next_id(), buffers_read_by_rows()});
  }

 private:
  std::set<int> buffers_read_by_rows() const {
    const auto depth = static_cast<int>(stage_.fixed.size() + stage_.tiled.size());
    std::set<int> by_rows;
    std::set<int> others;
    for (const Step& step : steps_) {
      for (const ir::Value value : step.written()) {
        if (lasting_.contains(value) && step.local_axes(value) < depth) return {};
      }
      for (const Read& read : step.reads) {
        if (const auto place = body_.context.places.find(read.value); place != body_.context.places.end())
          (read.local_axes >= depth ? by_rows : others).insert(place->second.buffer);
      }
    }
    std::erase_if(by_rows, [&](int buffer) { return others.contains(buffer); });
    return by_rows;
  }

  void spread() {
    Work work{1};
    for (const Step& step : steps_) work.effort += effort_of(step, element_count(step.space()));
    // With too few rows to go round, it is better for each kernel to spread its own work.
    const Size units = element_count(stage_.fixed) * ceil_div(element_count(stage_.tiled), quantum());
    work.effort *= at_least(units, int64_t{2} * body_.context.target.threads);
    launch(body_, body_.frame, work, [&](Frame& frame) { cover(frame); });
  }

  /// Threads divide the rows at multiples of this, which leaves each row the same arithmetic.
  int64_t quantum() const {
    const bool is_even = floor_mod(element_count(stage_.tiled), stage_.tile_rows) == 0;
    return stage_.fixed.empty() && !is_even && stage_.tile_rows % kRowQuantum == 0 ? kRowQuantum
                                                                                   : stage_.tile_rows;
  }

  void cover(Frame& frame) {
    const Size extent = element_count(stage_.tiled);
    const int64_t rows = stage_.tile_rows;
    if (frame.has_team() && quantum() < rows) {
      const auto [first, count] = frame.share(ceil_div(extent, quantum()));
      const Size end = min((first + count) * quantum(), extent);
      frame.loop(ceil_div(end - first * quantum(), rows),
                 [&](const Size& tile) { emit_tile(frame, {}, first * quantum() + tile * rows, end); });
      return;
    }
    frame.shared_loop(joined(stage_.fixed, {ceil_div(extent, rows)}), [&](const Index& index) {
      emit_tile(frame, subrange(index, 0, index.size() - 1), index.back() * rows, extent);
    });
  }

  void emit_tile(Frame& frame, const Index& fixed, const Size& begin, const Size& end) {
    Rows rows{fixed, stage_.tiled, begin, stage_.tile_rows};
    if (floor_mod(element_count(stage_.tiled), stage_.tile_rows) != 0) {
      rows.count = Size::variable(frame.fresh_variable(0).name(), 1, stage_.tile_rows);
      frame.bind(rows.count, frame.evaluate(min(end - begin, stage_.tile_rows)));
    }
    const Size position = Place::dense(0, stage_.fixed).address(fixed) * element_count(stage_.tiled) + begin;
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Outputs outputs = map_each(steps_[i].written(), [&](ir::Value value) {
        if (lasting_.contains(value)) return Output{value, lasting_.at(value)};
        const ir::Shape row = row_of(value.shape());
        const int buffer = tile_buffer(value, ir::byte_count({value.element(), row}) * stage_.tile_rows, i);
        return Output{value, Place::dense(buffer, value.shape(), -position * element_count(row))};
      });
      emit_kernel(body_, frame, {steps_[i], outputs, rows},
                  rows.count * element_count(row_of(steps_[i].space())));
      for (const Output& output : outputs) body_.context.places[output.value] = output.place;
    }
  }

  ir::Shape row_of(const ir::Shape& shape) const {
    return subrange(optimize::long_extents(shape), stage_.fixed.size() + stage_.tiled.size());
  }

  /// One that no step from `now` on still reads, if there is one.
  int tile_buffer(ir::Value value, const Size& bytes, size_t now) {
    size_t last = now;
    for (size_t i = now; i < steps_.size(); ++i) last = steps_[i].read_of(value) ? i : last;
    Buffers& buffers = body_.context.buffers;
    auto found = std::ranges::find_if(
        tile_buffers_, [&](const TileBuffer& each) { return each.busy_until < now && each.bytes == bytes; });
    if (found == tile_buffers_.end())
      found = tile_buffers_.insert(found, {buffers.temporary(bytes), bytes, 0});
    found->busy_until = last;
    return found->buffer;
  }

  struct TileBuffer {
    int buffer;
    Size bytes;
    size_t busy_until;
  };

  Body& body_;
  const Stage& stage_;
  const std::vector<Step> steps_;
  std::unordered_map<ir::Value, Place> lasting_;
  std::vector<TileBuffer> tile_buffers_;
};

}  // namespace

void emit_step(Body& body, const Step& step, const Outputs& outputs) {
  if (step.anchors.empty() && suits_scalars(body.scalars, outputs)) {
    emit_map(body.scalars, outputs, std::nullopt);
  } else {
    emit_kernel(body, body.frame, {step, outputs}, element_count(step.space()));
  }
}

void emit_stage(Body& body, const Stage& stage, const std::vector<Step>& steps,
                const std::function<std::optional<Place>(ir::Value)>& lasting) {
  StageEmitter(body, stage, steps).run(lasting);
}

}  // namespace ferrule::lower
