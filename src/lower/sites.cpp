#include "lower/sites.hpp"

#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

Sites all_sites(const ir::Shape& shape) {
  Sites sites;
  for (int64_t i = 0; i < element_count(shape).constant(); ++i) sites.push_back({plan::unflatten(i, shape)});
  return sites;
}

}  // namespace

Regs compute_sites(Elements& elements, const ir::Values& values, const Sites& sites,
                   const plan::Nodes& anchors) {
  Regs results;
  for (const Site& site : sites) {
    auto total = site.totals.begin();
    for (const ir::Node* anchor : anchors) {
      for (const ir::Value value : anchor->results())
        elements.assume(value, round_to(*total++, value.element()));
    }
    for (const ir::Value value : values) results.push_back(elements.at(value, site.index, site.lanes));
  }
  elements.forget_assumptions();
  return results;
}

void store_sites(Elements& elements, const ir::Values& values, const std::vector<Place>& places,
                 const Sites& sites, const plan::Nodes& anchors) {
  const Regs results = compute_sites(elements, values, sites, anchors);
  auto result = results.begin();
  for (const Site& site : sites) {
    for (size_t i = 0; i < values.size(); ++i)
      elements.store(places[i], site.index, values[i].element(), site.lanes, *result++);
  }
}

void finish_sites(Elements& elements, const plan::Work& work, const std::vector<Place>& outputs,
                  Sites sites) {
  for (Site& site : sites) site.index = plan::index_after(work.views, std::move(site.index));
  store_sites(elements, work.results, outputs, sites, work.anchors);
}

Regs start_fold(Elements& elements, const ir::Node& fold) {
  return map_each(subrange(fold.operands, fold.types.size()),
                  [&](ir::Value value) { return elements.at(value, {}); });
}

Regs fold_term(Elements& elements, const ir::Node& fold, const Regs& totals, const Index& index,
               const Lanes& lanes) {
  const Regs terms = map_each(subrange(fold.operands, 0, totals.size()),
                              [&](ir::Value value) { return elements.at(value, index, lanes); });
  return elements.call(*fold.regions[0], joined(totals, terms));
}

void update_window(Elements& elements, const ir::Node& scatter, const Place& place, const Index& batch,
                   const Cover& window, std::optional<int> shared_axis, bool is_atomic) {
  const ir::Scatter& op = *scatter.as<ir::Scatter>();
  const ir::Value updated = scatter.operands[0];
  const ir::Value updates = scatter.operands[1];
  const ElementType type = updated.element();
  Frame& frame = elements.frame();
  Index corner(updated.rank());
  Reg fits;
  for (int k = 0; k < op.axes.size(); ++k) {
    const int axis = op.axes[k];
    const Size highest = updated.extent(axis) - updates.shape()[batch.size() + axis];
    corner[axis] = elements.window_start(scatter.operands[2 + k], batch, highest, {}, {},
                                         op.out_of_range == ir::OutOfRange::Drop ? &fits : nullptr);
  }
  if (shared_axis) {
    const auto [first, count] = frame.turns_of_worker(updated.extent(*shared_axis));
    const auto natural = [](Reg x) { return bitcast(x, ElementType::U64); };
    const Reg place_in_part = frame.evaluate(corner[*shared_axis]) - frame.evaluate(first);
    fits = both(fits, natural(place_in_part) < natural(frame.evaluate(count)));
  }
  const Place moved{place.buffer, place.address(corner), place.strides};
  const auto update = [&] {
    window([&](const Sites& sites) {
      for (const auto& [index, lanes, totals] : sites) {
        Reg element = elements.at(updates, joined(batch, index), lanes);
        if (is_atomic) {
          frame.builder().effect(
              loop::Opcode::AtomicAdd, element.type(),
              {element, frame.pointer(moved.buffer), frame.evaluate(moved.address(index))});
          continue;
        }
        if (op.combine) {
          const Reg old = frame.load(moved.buffer, moved.address(index), type, lanes);
          element = round_to(apply(*op.combine, old, element), type);
        }
        elements.store(moved, index, type, lanes, element);
      }
    });
  };
  fits ? frame.builder().if_then(fits, update) : update();
}

void write_out(Elements& elements, const plan::Work& work, const std::vector<Place>& outputs) {
  const ir::Shape space = work.space();
  if (plan::is_empty(space)) return;
  if (work.node) {
    const size_t batch_rank = space.size() - work.results[0].rank();
    for (const Site& batch : all_sites(subrange(space, 0, batch_rank))) {
      update_window(elements, *work.node, outputs[0], batch.index,
                    [&](const auto& visit) { visit(all_sites(subrange(space, batch_rank))); });
    }
    return;
  }
  Sites sites = all_sites(space);
  for (const ir::Node* fold : work.anchors) {
    for (Site& site : sites) site.totals = start_fold(elements, *fold);
    for (const Index& term : plan::terms_of(*fold)) {
      for (Site& site : sites)
        site.totals =
            fold_term(elements, *fold, site.totals, plan::term_index(*fold, 0, site.index, term), {});
    }
  }
  finish_sites(elements, work, outputs, std::move(sites));
}

}  // namespace ferrule::lower
