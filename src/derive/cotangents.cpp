#include <utility>

#include "derive/transposer.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {

using namespace ir;

void Cotangents::add(Value value, Value cotangent) {
  if (!cotangent) return;
  FERRULE_CHECK(cotangent.element() == value.element());
  Value& sum = sums_[value];
  sum = plus(sum, cast(cotangent, value.shape()));
}

void Cotangents::add_part(Value value, int axis, int64_t start, Value cotangent) {
  std::vector<Part>& parts = parts_[value];
  for (Part& part : parts) {
    if (part.axis == axis && part.start == start && part.cotangent.type() == cotangent.type()) {
      part.cotangent = part.cotangent + cotangent;
      return;
    }
  }
  parts.push_back({axis, start, cotangent});
}

Value Cotangents::take(Value value) {
  std::vector<Part> parts;
  if (const auto found = parts_.extract(value)) parts = std::move(found.mapped());
  std::ranges::sort(parts, {},
                    [](const Part& part) { return std::pair(part.start, part.cotangent.node->id); });
  // Each round joins parts that do not overlap.
  while (!parts.empty()) {
    const int axis = parts[0].axis;
    Values pieces;
    Size end = 0;
    const auto fill_up_to = [&](const Size& position) {
      Type gap = value.type();
      gap.shape[axis] = position - end;
      if (position != end) pieces.push_back(full(value.graph(), gap, 0));
    };
    const Size first = parts[0].start;
    end = first;
    for (const Part& part : std::exchange(parts, {})) {
      if (part.axis != axis || !provably_at_most(end, part.start)) {
        parts.push_back(part);
        continue;
      }
      fill_up_to(part.start);
      pieces.push_back(part.cotangent);
      end = part.start + part.cotangent.extent(axis);
    }
    Shape low(value.rank(), 0);
    Shape high = low;
    low[axis] = first;
    high[axis] = value.extent(axis) - end;
    add(value, pad(concat(pieces, axis), scalar(value.graph(), value.element(), 0), low, high));
  }
  const auto found = sums_.extract(value);
  return found ? found.mapped() : Value{};
}

Values Cotangents::take(const Values& values) {
  return map_each(values, [&](Value value) { return take(value); });
}

}  // namespace ferrule::derive
