#include "import/torch/handle.hpp"

#include "import/torch/node.hpp"
#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "library/slopes.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;

bool is_detached(Value x) { return library::without_slope(x) != x; }

bool conjugates(const ir::Node& view) {
  return view.as<Composite>() && view.as<Composite>()->name == "conjugate";
}

/// It may show an element more than once.
bool repeats(const ir::Node* view) {
  return view->as<Broadcast>() || view->as<Windows>() || view->as<Gather>();
}

bool is_step(Value view) {
  using enum UnaryOp;
  const bool is_part = view.as<Unary>() && contains(std::array{Real, Imag, Negate}, view.as<Unary>()->op);
  return is_detached(view) || view.as<Reshape>() || view.as<Transpose>() || view.as<Slice>() ||
         view.as<Bitcast>() || is_part || conjugates(*view.node) || repeats(view.node);
}

bool is_view_of(Value view, Value base) {
  while (view != base && is_step(view)) view = view.operand(0);
  return view == base;
}

/// From the view down to the base.
std::vector<const ir::Node*> chain_of(Value view, Value base) {
  std::vector<const ir::Node*> chain;
  for (; view != base; view = view.operand(0)) {
    if (!is_step(view))
      fail("a tensor is changed in place while it has a view that Ferrule cannot follow; clone() that view");
    chain.push_back(view.node);
  }
  return chain;
}

Value applied(const ir::Node& view, Value x) {
  if (is_detached(view.result())) return library::with_no_slope(x);
  if (conjugates(view)) return conjugate_view(x);
  return x.graph().add(view.op, joined({x}, subrange(view.operands, 1))).result();
}

/// `whole`, after the view of it has been given these values. Where the view repeats elements, only those
/// that are `touched` count.
Value written_through(const ir::Node& view, Value whole, Value update, Value touched) {
  if (view.as<Reshape>() || is_detached(view.result())) return reshape(update, whole.shape());
  if (conjugates(view)) return library::conjugate(update);
  if (view.as<Bitcast>()) return bitcast(update, whole.element());
  if (const auto* op = view.as<Unary>()) {
    if (op->op == UnaryOp::Negate) return -update;
    const auto [re, im] = library::parts_of(whole);
    return library::complex_of(op->op == UnaryOp::Real ? library::Parts{update, im}
                                                       : library::Parts{re, update});
  }
  if (const auto* op = view.as<Transpose>()) return transpose(update, inverse_permutation(op->permutation));
  if (const auto* op = view.as<Slice>())
    return library::replace_slice(whole, update, op->starts, op->strides);
  const Size count = element_count(whole.shape());
  const Value places =
      select(touched, applied(view, reshape(library::positions(whole.graph(), count), whole.shape())),
             size_value(whole.graph(), count));
  return reshape(library::put_points(library::flattened(whole), {places}, update, std::nullopt),
                 whole.shape());
}

/// The elements of the view's operand that those of the view touch.
Value touched_through(const ir::Node& view, Value touched) {
  const Value whole = view.operands[0];
  if (!view.as<Bitcast>() && !view.as<Unary>())
    return written_through(view, full(whole.graph(), {ElementType::Bool, whole.shape()}, 0), touched,
                           touched);
  if (touched.rank() > whole.rank()) return reduce(BinaryOp::Or, touched, {whole.rank()});
  return broadcast(touched, whole.shape(), axis_range(0, touched.rank()));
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

bool Handle::is_conjugated() const {
  return std::ranges::count_if(chain_of(view_, base_),
                               [](const ir::Node* step) { return conjugates(*step); }) %
             2 ==
         1;
}

Value Handle::read() const {
  if (stored() == base_) return view_;
  const std::vector<const ir::Node*> chain = chain_of(view_, base_);
  view_ = base_ = stored();
  for (auto view = chain.rbegin(); view != chain.rend(); ++view) view_ = applied(**view, view_);
  return view_;
}

void Handle::write(Value update) const {
  storage_->was_written = true;
  mirror(update);
}

void Handle::mirror(Value update) const {
  const Value view = read();
  if (view.rank() == 0) update = reshape(update, {});  // Ops along a dim give a scalar one axis.
  update = broadcast_to(cast(update, view.element()), view.shape());
  const std::vector<const ir::Node*> chain = chain_of(view, base_);
  Value touched = std::ranges::any_of(chain, repeats)
                      ? full(view.graph(), {ElementType::Bool, view.shape()}, 1)
                      : Value{};
  for (const ir::Node* step : chain) {
    update = written_through(*step, step->operands[0], update, touched);
    if (touched) touched = touched_through(*step, touched);
  }
  storage_->value = update;
}

bool Handle::has_view(Value x) const { return is_view_of(x, view_); }

bool Handle::can_be_written() const { return is_view_of(view_, base_); }

Handle Handle::alias(Value view) const {
  Handle result = *this;
  result.view_ = view;
  return result;
}

Value conjugate_view(Value z) {
  if (!is_complex(z.element())) return z;
  return composite("conjugate", {}, {z}, [](const Values& x) { return Values{library::conjugate(x[0])}; })[0];
}

Value strided_view(Value storage, const Shape& shape, const Shape& strides, const Size& offset) {
  if (strides.size() != shape.size()) fail("the sizes and strides differ in number");
  ir::Graph& graph = storage.graph();
  Size last = offset;
  Value places = broadcast_to(size_value(graph, offset), shape);
  for (int k = 0; k < places.rank(); ++k) {
    places = places + library::positions_in(places, k) * size_value(graph, strides[k]);
    last += (shape[k] - 1) * strides[k];
  }
  require(graph, max(at_least(storage.extent(0), last + 1), at_least(0, element_count(shape))),
          "as_strided reads outside its argument");
  return take(storage, 0, places);
}

bool is_contiguous(const TensorMeta& meta) {
  const auto runs = runs_of(meta);
  return runs.empty() || (runs.size() == 1 && runs[0].second == 1);
}

bool reshapes_in_place(const TensorMeta& from, const TensorMeta& to) { return runs_of(from) == runs_of(to); }

}  // namespace ferrule::import::torch
