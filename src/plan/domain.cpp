#include "plan/domain.hpp"

#include "optimize/queries.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {
namespace {

/// What `variable` is divided by somewhere in `size`.
std::optional<Size> divisor_of(const Size& size, const Size& variable) {
  for (const ir::Term& term : size.terms()) {
    for (const auto& atom : term.factors) {
      if (atom->kind == ir::Atom::Kind::FloorDiv && atom->first == variable) return atom->second;
    }
  }
  return std::nullopt;
}

Size stage_index(std::string_view name, const Size& count) {
  return provably_at_most(count, 1) ? 0 : index_variable(Maker::Stage, name, count - 1);
}

}  // namespace

Index RowTile::position() const {
  Index index;
  for (const Size& extent : fixed) index.push_back(stage_index(fmt::format("fixed{}", index.size()), extent));
  return index;
}

Size RowTile::quanta() const { return stage_index("quanta", ceil_div(element_count(tiled), quantum)); }

Size RowTile::count() const {
  return floor_mod(element_count(tiled), rows) == 0 ? rows : index_variable(Maker::Stage, "rows", rows, 1);
}

ir::Shape RowTile::row_of(const ir::Shape& shape) const {
  return subrange(optimize::long_extents(shape), fixed.size() + tiled.size());
}

ir::Shape extents_of(const LoopAxes& axes) { return map_each(axes, std::mem_fn(&LoopAxis::extent)); }

Domain::Domain(const Leaves& leaves, const ir::Shape& shape, const std::vector<int>& kinds,
               const std::optional<RowTile>& tile, const std::function<void(Surveyor&, const Index&)>& sample)
    : index_(shape.size()) {
  const auto add_axis = [&](const Size& extent, int kind) {
    return extent == 1 ? Size(0) : axes_.emplace_back(new_axis(extent, kind)).variable;
  };
  const ir::Axes axes = long_axes(shape);
  Index leading;
  if (tile) {
    const Size row = tile->begin() + add_axis(tile->count(), kinds[axes[tile->fixed.size()]]);
    leading = joined(tile->position(), unflatten(row, tile->tiled));
  }
  for (int k = 0; k < axes.size(); ++k)
    index_[axes[k]] = k < leading.size() ? leading[k] : add_axis(shape[axes[k]], kinds[axes[k]]);

  Surveyor surveyor(leaves, {leading, tile ? joined(tile->fixed, tile->tiled) : ir::Shape{}});
  sample(surveyor, index_);
  survey_ = surveyor.take();
  for (size_t position = 0; position < axes_.size();) position += split(position) ? 0 : 1;
  for (size_t position = 0; position + 1 < axes_.size();) position += merge(position) ? 0 : 1;
}

LoopAxes Domain::axes_of(int kind) const {
  LoopAxes result = axes_;
  std::erase_if(result, [&](const LoopAxis& axis) { return axis.kind != kind; });
  return result;
}

LoopAxis Domain::new_axis(const Size& extent, int kind) {
  return {index_variable(Maker::Domain, axis_count_++, extent - 1), extent, kind};
}

void Domain::substitute(const ir::SizeBindings& replacements) {
  index_ = ir::substitute(index_, replacements);
  survey_.substitute(replacements);
}

bool Domain::split(size_t position) {
  const LoopAxis axis = axes_[position];
  for (const Size& size : survey_.sizes()) {
    const std::optional<Size> divisor = divisor_of(size, axis.variable);
    if (!divisor) continue;
    const Size quotient = floor_div(axis.extent, *divisor);
    if (quotient * *divisor != axis.extent || quotient == 1) continue;
    const LoopAxis high = new_axis(quotient, axis.kind);
    const LoopAxis low = new_axis(*divisor, axis.kind);
    axes_[position] = low;
    axes_.insert(axes_.begin() + static_cast<ptrdiff_t>(position), high);
    substitute({{axis.variable.name(), high.variable * *divisor + low.variable}});
    return true;
  }
  return false;
}

bool Domain::merge(size_t position) {
  const LoopAxis high = axes_[position];
  const LoopAxis low = axes_[position + 1];
  const auto runs_on = [&](const Size& size) {
    const std::optional<Size> step = size.slope(low.variable);
    return step && size.slope(high.variable) == *step * low.extent;
  };
  if (high.kind != low.kind || !std::ranges::all_of(survey_.sizes(), runs_on)) return false;
  axes_[position] = new_axis(high.extent * low.extent, high.kind);
  axes_.erase(axes_.begin() + static_cast<ptrdiff_t>(position) + 1);
  const Index parts = unflatten(axes_[position].variable, {high.extent, low.extent});
  substitute({{high.variable.name(), parts[0]}, {low.variable.name(), parts[1]}});
  return true;
}

}  // namespace ferrule::plan
