#include "import/torch/handle.hpp"

#include "library/indexing.hpp"
#include "library/slopes.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;

bool is_detached(Value x) { return library::without_slope(x) != x; }

/// From the view down to the base.
std::vector<const ir::Node*> chain_of(Value view, Value base) {
  std::vector<const ir::Node*> chain;
  for (; view != base; view = view.operand(0)) {
    if (!is_detached(view) && !view.as<Reshape>() && !view.as<Transpose>() && !view.as<Slice>() &&
        !view.as<Broadcast>() && !view.as<Windows>() && !view.as<Gather>()) {
      fail(
          "a tensor is changed in place while it is also viewed as another type; call run_decompositions() "
          "before saving");
    }
    chain.push_back(view.node);
  }
  return chain;
}

Value applied(const ir::Node& view, Value x) {
  if (is_detached(view.result())) return library::with_no_slope(x);
  return x.graph().add(view.op, joined({x}, subrange(view.operands, 1))).result();
}

/// The view's operand, after the view has been given these values.
Value written_through(const ir::Node& view, Value update) {
  const Value whole = view.operands[0];
  if (view.as<Reshape>() || is_detached(view.result())) return reshape(update, whole.shape());
  if (const auto* op = view.as<Transpose>()) return transpose(update, inverse_permutation(op->permutation));
  if (const auto* op = view.as<Slice>())
    return library::replace_slice(whole, update, op->starts, op->strides);
  const Value places =
      reshape(library::positions(whole.graph(), element_count(whole.shape())), whole.shape());
  return reshape(
      library::put_points(library::flattened(whole), {applied(view, places)}, update, std::nullopt),
      whole.shape());
}

/// The runs of axes that step through memory as one, as (count, stride).
std::vector<std::pair<uint64_t, uint64_t>> runs_of(const TensorMeta& meta) {
  std::vector<std::pair<uint64_t, uint64_t>> runs;
  for (size_t k = 0; k < std::min(meta.sizes.size(), meta.strides.size()); ++k) {
    const uint64_t count = meta.sizes[k].example;
    const uint64_t stride = meta.strides[k].example;
    if (count == 1) continue;
    if (runs.empty() || runs.back().second != count * stride) runs.emplace_back(1, 0);
    runs.back() = {runs.back().first * count, stride};
  }
  return runs;
}

}  // namespace

Value Handle::read() const {
  if (*storage_ == base_) return view_;
  const std::vector<const ir::Node*> chain = chain_of(view_, base_);
  view_ = base_ = *storage_;
  for (auto view = chain.rbegin(); view != chain.rend(); ++view) view_ = applied(**view, view_);
  return view_;
}

void Handle::write(Value update) const {
  const Value view = read();
  update = broadcast_to(convert(update, view.element()), view.shape());
  for (const ir::Node* step : chain_of(view, base_)) update = written_through(*step, update);
  *storage_ = update;
}

Handle Handle::alias(Value view) const {
  Handle result = *this;
  result.view_ = view;
  return result;
}

bool reshapes_in_place(const TensorMeta& from, const TensorMeta& to) { return runs_of(from) == runs_of(to); }

}  // namespace ferrule::import::torch
