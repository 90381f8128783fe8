#include "plan/survey.hpp"

#include "ir/residents.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {

using namespace ir;

bool Row::holds(const Element& element) const {
  const Axes axes = subrange(long_axes(element.value.shape()), 0, extents.size());
  return pick(element.value.shape(), axes) == extents && pick(element.index, axes) == index;
}

std::vector<Size> Survey::addresses() const { return joined(loads, stores); }

std::vector<Size> Survey::sizes() const {
  return joined(joined(addresses(), scattered), joined(joined(counters, margins), choices));
}

void Survey::substitute(const SizeBindings& replacements) {
  for (Index* list : {&loads, &stores, &scattered, &counters, &choices, &margins})
    *list = ir::substitute(*list, replacements);
}

void Surveyor::compute(Value value, const Index& index, bool is_guarded) {
  const auto [element, is_new] = seen_.emplace(value, index);
  if (!is_new || finished_anchors_.contains(value.node)) return;
  const Index& own = element->index;
  if (value.rank() > 0) {
    const int bytes = byte_width(value.element());
    survey_.widest_element = std::max(survey_.widest_element, bytes);
    survey_.widest_lane = std::max({survey_.widest_lane, bytes, is_integer(value.element()) ? 1 : 4});
  }
  if (is_empty(value.shape()) || leaves_.sizes.contains(value)) return;
  if (value.as<Constant>() && flatten(own, value.shape()).is_constant()) return;
  if (const auto place = leaves_.places.find(value); place != leaves_.places.end()) {
    load(place->second, own);
    leaf_loads_.emplace_back(*element, survey_.loads.back());
  } else if (is_known_beforehand(value)) {
    load(Place::dense(0, value.shape()), own);
  } else {
    compute_operands(*value.node, own, is_guarded);
  }
}

void Surveyor::compute_operands(const Node& node, const Index& index, bool is_guarded) {
  if (is_plain_view(node)) {
    compute(node.operands[0], viewed_index(node, index), is_guarded);
  } else if (const auto* iota = node.as<Iota>()) {
    survey_.counters.push_back(index[iota->axis]);
    spend(1);
  } else if (node.as<Pad>() || node.as<Concat>()) {
    if (const auto* op = node.as<Concat>()) survey_.choices.push_back(index[op->axis]);
    for (const Piece& piece : pieces_at(node, index)) {
      survey_.margins = joined(std::move(survey_.margins), piece.margins);
      const auto tests = std::ranges::count_if(
          piece.margins, [](const Size& margin) { return !provably_at_most(0, margin); });
      spend(target::kEdgeTest * static_cast<double>(tests));
      compute(piece.value, piece.index, is_guarded || tests > 0);
    }
  } else if (const auto* op = node.as<Gather>()) {
    const Value source = node.operands[0];
    const Index batch = subrange(index, 0, index.size() - source.rank());
    Index moved = subrange(index, batch.size());
    for (int k = 0; k < op->axes.size(); ++k) {
      const int axis = op->axes[k];
      moved[axis] +=
          window_start(node.operands[1 + k], batch, source.extent(axis) - op->window[axis], is_guarded);
    }
    compute(source, moved, is_guarded);
  } else if (node.as<Reduce>() || node.as<Dot>()) {
    for (const Index& term : terms_of(node)) {
      for (int i = 0; i < node.operands.size(); ++i)
        compute(node.operands[i], term_index(node, i, index, term), is_guarded);
      spend(target::cost_of(node));
    }
  } else if (node.as<Bitcast>() && (!is_elementwise(node) || is_complex(node.operands[0].element()))) {
    compute_bits(node, index, is_guarded);
  } else {
    for (const Value operand : node.operands) compute(operand, index, is_guarded);
    spend(target::cost_of(node));
    if (node.as<Unary>()) survey_.longest_op = std::max(survey_.longest_op, target::cost_of(node));
  }
}

void Surveyor::compute_bits(const Node& node, const Index& index, bool is_guarded) {
  const Value source = node.operands[0];
  const int parts = byte_width(node.types[0].element) / byte_width(source.element());
  if (is_complex(source.element())) {
    load(Place::dense(0, node.types[0].shape), index);
  } else if (parts == 0) {
    survey_.choices.push_back(index.back());
    compute(source, subrange(index, 0, index.size() - 1), is_guarded);
  } else {
    for (int part = 0; part < parts; ++part) compute(source, joined(index, {part}), is_guarded);
  }
  // Each part is shifted, converted and merged.
  spend(3 * std::max(parts, 1));
}

void Surveyor::accumulate(const Work& work, const std::vector<Place>& outputs, const Index& element,
                          const Index& term) {
  const Node& first = *work.anchors[0];
  for (const Node* anchor : work.anchors) {
    const size_t count = anchor->as<Fold>() ? anchor->types.size() : anchor->operands.size();
    for (int i = 0; i < count; ++i) compute(anchor->operands[i], term_index(*anchor, i, element, term));
    if (!anchor->as<Fold>()) spend(target::cost_of(*anchor));
  }
  if (first.as<Fold>()) {
    for (const Node* inner : first.regions[0]->nodes) spend(target::cost_of(*inner));
  }
  for (size_t i = 0; i < work.terms.size(); ++i) {
    const Element made(work.terms[i], term_index(first, 0, element, term));
    compute(made.value, made.index);
    store(outputs[work.results.size() + i], made.index);
    survey_.locality.writes_by_rows &= row_.holds(made);
  }
}

void Surveyor::finish(const Work& work, const std::vector<Place>& outputs, const Index& index) {
  const size_t loads_of_terms = leaf_loads_.size();
  const Element here(work.results[0], index_after(work.views, index));
  finished_anchors_.insert(work.anchors.begin(), work.anchors.end());
  for (size_t i = 0; i < work.results.size(); ++i) {
    compute(work.results[i], here.index);
    store(outputs[i], here.index);
  }
  Locality& locality = survey_.locality;
  locality.writes_by_rows &= row_.holds(here);
  for (const auto& [element, address] : leaf_loads_) locality.by_rows.insert(element.value);
  if (work.terms.empty()) locality.pointwise = locality.by_rows;
  const Shape& shape = here.value.shape();
  const Size position = flatten(here.index, shape);
  for (size_t i = 0; i < leaf_loads_.size(); ++i) {
    const auto& [element, address] = leaf_loads_[i];
    if (!row_.holds(element)) locality.by_rows.erase(element.value);
    if (i < loads_of_terms || address != position ||
        element_count(element.value.shape()) != element_count(shape))
      locality.pointwise.erase(element.value);
  }
}

Size Surveyor::window_start(Value start, const Index& index, const Size& highest, bool is_guarded) {
  const Start traced = trace_start(leaves_, start, index, highest, is_guarded);
  if (traced.known) return *traced.known;
  compute(start, index, is_guarded);
  survey_.scattered = joined(std::move(survey_.scattered), traced.index);
  return unknown(max(highest, 0));
}

Size Surveyor::unknown(const Size& highest) {
  return index_variable(Maker::Survey, unknown_count_++, highest);
}

void Surveyor::count_divisions(const Size& size) {
  for (const Term& term : size.terms()) {
    for (const auto& atom : term.factors) {
      if (atom->kind != Atom::Kind::FloorDiv || !divisions_.insert(Size::of(atom)).second) continue;
      spend(target::kIndexDivision);
      count_divisions(atom->first);
    }
  }
}

void Surveyor::load(const Place& place, const Index& index) {
  count_divisions(survey_.loads.emplace_back(place.address(index)));
  spend(target::kAccess);
}

void Surveyor::store(const Place& place, const Index& index) {
  count_divisions(survey_.stores.emplace_back(place.address(index)));
  spend(target::kAccess);
}

}  // namespace ferrule::plan
