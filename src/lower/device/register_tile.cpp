#include "lower/device/register_tile.hpp"

#include "support/utility.hpp"

namespace ferrule::lower::device {

Index runs_of(const Size& thread, const Size& threads, int length, int run) {
  run = std::min(run, length);
  return map_each(ir::axis_range(0, length),
                  [&](int i) { return (thread + i / run * threads) * run + i % run; });
}

RegisterTile::RegisterTile(Elements& elements, const plan::Kernel& kernel, const plan::ThreadProduct& loops,
                           const Index& batch, Sides<Index> own)
    : elements_(elements),
      frame_(elements.frame()),
      b_(frame_.builder()),
      kernel_(kernel),
      loops_(loops),
      node_(*kernel.work.anchors[0]),
      axes_{loops.rows, loops.columns},
      batch_(with({}, loops.batch, batch)),
      zero_(b_.number({register_type(node_.types[0].element)}, 0)),
      own_(std::move(own)) {
  for (size_t i = 0; i < own_[0].size() * own_[1].size(); ++i) totals_.push_back(b_.variable(zero_));
}

Index RegisterTile::index_among(const plan::LoopAxes& axes, const Size& position) const {
  if (axes.size() == 1) return {position};
  return frame_.index_at(frame_.name(frame_.evaluate(position), count_of(axes) - 1), extents_of(axes));
}

Index RegisterTile::inside(int side, const Size& position) const {
  return index_among(axes_[side], at_most(frame_, position, count(side) - 1));
}

Index RegisterTile::index_at(const Sides<Index>& own, const Index& term) const {
  return ir::substitute(kernel_.index,
                        with(with(with(batch_, axes_[0], own[0]), axes_[1], own[1]), loops_.summed, term));
}

Index RegisterTile::site_at(const Sides<Index>& own) const {
  return subrange(index_at(own, Index(loops_.summed.size())), 0, node_.types[0].rank());
}

Index RegisterTile::site_at(const Sides<Size>& place) const {
  return site_at(Sides<Index>{index_among(axes_[0], place[0]), index_among(axes_[1], place[1])});
}

Reg RegisterTile::factor(int side, ir::Value operand, const Index& own, const Index& term) const {
  Sides<Index> both{Index(axes_[0].size()), Index(axes_[1].size())};
  both[side] = own;
  const Index index = index_at(both, term);
  const size_t rank = node_.types[0].rank();
  const Index own_index = plan::term_index(node_, side, subrange(index, 0, rank), subrange(index, rank));
  return convert(elements_.at(operand, own_index), zero_.element());
}

void RegisterTile::add_products(const Sides<Regs>& factors) const {
  auto total = totals_.begin();
  for (const Reg left : factors[0]) {
    for (const Reg right : factors[1]) {
      b_.set(*total, multiply_add(left, right, b_.get(*total)));
      ++total;
    }
  }
}

void RegisterTile::for_each_place(const std::function<void(const Sides<Size>&, size_t)>& visit) const {
  const auto exists = [&](int side, size_t i) {
    return frame_.is_not_negative(count(side) - 1 - own_[side][i]);
  };
  for (size_t i = 0; i < own_[0].size(); ++i) {
    where(frame_, exists(0, i), [&] {
      for (size_t j = 0; j < own_[1].size(); ++j)
        where(frame_, exists(1, j), [&] { visit({own_[0][i], own_[1][j]}, i * own_[1].size() + j); });
    });
  }
}

void RegisterTile::for_each_total(const std::function<void(const Sides<Size>&, Reg)>& visit) const {
  for_each_place([&](const Sides<Size>& place, size_t number) { visit(place, b_.get(totals_[number])); });
}

void RegisterTile::finish() const {
  for_each_total([&](const Sides<Size>& place, Reg total) {
    finish_sites(elements_, kernel_.work, kernel_.outputs, {{site_at(place), {}, {total}}});
  });
}

void RegisterTile::finish_last(Reg is_wanted) const {
  const plan::Work& work = kernel_.work;
  const auto columns = map_each(own_[1], [&](const Size& column) { return inside(1, column); });
  Sites sites;
  for (const Size& position : own_[0]) {
    const Index row = inside(0, position);
    // Past the last row, a total may come from whatever the memory held.
    const Reg exists = loops_.readable_rows > 0 ? frame_.is_not_negative(count(0) - 1 - position) : Reg{};
    for (const Index& column : columns) {
      const Reg total = b_.get(totals_[sites.size()]);
      sites.push_back({plan::index_after(work.views, site_at(Sides<Index>{row, column})),
                       {},
                       {exists ? select(exists, total, zero_) : total}});
    }
  }
  const Regs held = map_each(compute_sites(elements_, work.results, sites, work.anchors),
                             [&](Reg result) { return b_.variable(result); });
  barrier(frame_);
  where(frame_, is_wanted, [&] {
    for_each_place([&](const Sides<Size>& place, size_t number) {
      elements_.store(kernel_.outputs[0], plan::index_after(work.views, site_at(place)),
                      work.results[0].element(), {}, b_.get(held[number]));
    });
  });
}

}  // namespace ferrule::lower::device
