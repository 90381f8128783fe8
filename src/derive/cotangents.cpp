#include <utility>

#include "derive/transposer.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;

Cotangent total_of(const Cotangent& a, const Cotangent& b) {
  return a ? Cotangent{a.value + b.value, a.reach.either(b.reach)} : b;
}

/// An array of `shape` that holds `pieces` from their `starts` along `axis`, and zeros between them.
Value laid_out(const Values& pieces, const Dims& starts, int axis, const Shape& shape) {
  Graph& graph = pieces[0].graph();
  Values row;
  Size end = starts[0];
  for (size_t i = 0; i < pieces.size(); ++i) {
    Type gap{pieces[i].element(), shape};
    gap.shape[axis] = starts[i] - end;
    if (gap.shape[axis] != 0) row.push_back(full(graph, gap, 0));
    row.push_back(pieces[i]);
    end = starts[i] + pieces[i].extent(axis);
  }
  Shape low(shape.size(), 0);
  Shape high = low;
  low[axis] = starts[0];
  high[axis] = shape[axis] - end;
  return pad(concat(row, axis), scalar(graph, pieces[0].element(), 0), low, high);
}

Cotangent laid_out(const std::vector<Cotangent>& pieces, const Dims& starts, int axis, const Shape& shape) {
  const Value value = laid_out(map_each(pieces, std::mem_fn(&Cotangent::value)), starts, axis, shape);
  const Reach& first = pieces[0].reach;
  Size covered = 0;
  for (const Cotangent& piece : pieces) covered += piece.reach == first ? piece.value.extent(axis) : 0;
  if (covered == shape[axis] && first.form() != Reach::Form::Elements) return {value, first};
  return {value,
          Reach::where(laid_out(map_each(pieces, std::mem_fn(&Cotangent::flags)), starts, axis, shape))};
}

}  // namespace

void Cotangents::add(Value value, const Cotangent& cotangent) {
  if (!cotangent) return;
  FERRULE_CHECK(cotangent.value.element() == value.element());
  const bool fits = cotangent.value.shape() == value.shape();
  Cotangent& sum = sums_[value];
  sum = total_of(sum, fits ? cotangent : cotangent.moved([&](Value x) { return cast(x, value.shape()); }));
}

void Cotangents::add_part(Value value, int axis, int64_t start, const Cotangent& cotangent) {
  std::vector<Part>& parts = parts_[value];
  for (Part& part : parts) {
    if (part.axis == axis && part.start == start && part.cotangent.value.type() == cotangent.value.type()) {
      part.cotangent = total_of(part.cotangent, cotangent);
      return;
    }
  }
  parts.push_back({axis, start, cotangent});
}

Cotangent Cotangents::take(Value value) {
  std::vector<Part> parts;
  if (const auto found = parts_.extract(value)) parts = std::move(found.mapped());
  std::ranges::sort(parts, {},
                    [](const Part& part) { return std::pair(part.start, part.cotangent.value.node->id); });
  // Each round joins parts that do not overlap.
  while (!parts.empty()) {
    const int axis = parts[0].axis;
    std::vector<Cotangent> pieces;
    Dims starts;
    Size end = 0;
    for (const Part& part : std::exchange(parts, {})) {
      if (!pieces.empty() && (part.axis != axis || !provably_at_most(end, part.start))) {
        parts.push_back(part);
        continue;
      }
      pieces.push_back(part.cotangent);
      starts.push_back(part.start);
      end = part.start + part.cotangent.value.extent(axis);
    }
    add(value, laid_out(pieces, starts, axis, value.shape()));
  }
  const auto found = sums_.extract(value);
  return found ? found.mapped() : Cotangent{};
}

std::vector<Cotangent> Cotangents::take(const Values& values) {
  return map_each(values, [&](Value value) { return take(value); });
}

}  // namespace ferrule::derive
