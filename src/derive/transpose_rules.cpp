// The transposes of the linear primitives. A known operand that is added, or that fills, can only be zeros.
#include "derive/library_rules.hpp"
#include "derive/sequential.hpp"
#include "derive/transposer.hpp"
#include "ir/shape_rules.hpp"
#include "library/floats.hpp"
#include "library/matrices.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;

class TransposeRules {
 public:
  TransposeRules(const Transposer& transposer, const Node& node, Value cotangent, Cotangents& sums)
      : transposer_(transposer),
        node_(node),
        graph_(*node.graph),
        x_(node.operands[0]),
        ct_(cotangent),
        sums_(sums) {}

  template <class Other>
  void operator()(const Other& /*op*/) const {
    refuse_nonlinear(node_);
  }

  void operator()(const Unary& op) const {
    expect(op.op == UnaryOp::Negate || op.op == UnaryOp::Real || op.op == UnaryOp::Imag);
    if (op.op == UnaryOp::Negate) return give(0, -ct_);
    const Value zeros = full_like(ct_, 0);
    give(0, op.op == UnaryOp::Real ? library::complex_of({ct_, zeros}) : library::complex_of({zeros, -ct_}));
  }

  void operator()(const Binary& op) const {
    switch (op.op) {
      case BinaryOp::Add:
      case BinaryOp::Subtract: give(0, ct_); return give(1, op.op == BinaryOp::Add ? ct_ : -ct_);
      case BinaryOp::Multiply: return is_linear(0) ? give(0, ct_ * known(1)) : give(1, ct_ * known(0));
      case BinaryOp::Divide: return give(0, ct_ / known(1));
      case BinaryOp::Complex: give(0, library::real_part(ct_)); return give(1, -unary(UnaryOp::Imag, ct_));
      default: refuse_nonlinear(node_);
    }
  }

  void operator()(const Select& /*op*/) const {
    give(1, select(known(0), ct_, 0));
    give(2, select(known(0), 0, ct_));
  }

  void operator()(const Convert& op) const {
    expect(is_inexact(op.to) && is_inexact(x_.element()));
    give(0, convert(ct_, x_.element()));
  }

  void operator()(const Bitcast& op) const {
    expect(real_type(op.to) == real_type(x_.element()));
    give(0, library::conjugate(bitcast(library::conjugate(ct_), x_.element())));
  }

  void operator()(const Broadcast& op) const {
    Axes kept;
    for (int k = 0; k < x_.rank(); ++k) {
      if (x_.extent(k) == op.shape[op.axes[k]]) kept.push_back(op.axes[k]);
    }
    give(0, sum(ct_, other_axes(ct_.rank(), kept)));
  }

  void operator()(const Reshape& /*op*/) const { give(0, ct_); }
  void operator()(const Transpose& op) const { give(0, transpose(ct_, inverse_permutation(op.permutation))); }
  void operator()(const Windows& /*op*/) const { give(0, transposed_windows(node_, ct_)); }

  void operator()(const Slice& op) const {
    Value ct = ct_;
    Shape low = op.starts;
    Shape high;
    Dims interior;
    Axes cut;
    for (int k = 0; k < x_.rank(); ++k) {
      if (op.strides[k] < 0) {
        ct = reverse(ct, {k});
        low[k] += (op.shape[k] - 1) * op.strides[k];
      }
      interior.push_back(op.shape[k] == 1 ? 0 : std::abs(op.strides[k]) - 1);
      high.push_back(x_.extent(k) - padded_extent(op.shape[k], low[k], 0, interior[k]));
      if (low[k] != 0 || high[k] != 0 || interior[k] != 0) cut.push_back(k);
    }
    if (cut.size() == 1 && interior[cut[0]] == 0 && is_static({low[cut[0]], op.shape[cut[0]]}))
      return sums_.add_part(x_, cut[0], low[cut[0]].constant(), ct);
    give(0, pad(ct, zero(), low, high, interior));
  }

  void operator()(const Pad& op) const {
    if (is_linear(1)) {
      const Value inside = full(graph_, {ElementType::Bool, x_.shape()}, 0);
      const Value is_fill = graph_.add(op, {inside, scalar(graph_, ElementType::Bool, 1)}).result();
      give(1, sum(select(is_fill, ct_, 0), axis_range(0, ct_.rank())));
    }
    const auto cropped = [](const Size& amount) { return max(-amount, 0); };
    const Value whole = pad(ct_, zero(), map_each(op.low, cropped), map_each(op.high, cropped));
    const Slice inner{map_each(op.low, [](const Size& amount) { return max(amount, 0); }), x_.shape(),
                      map_each(op.interior, [](int64_t gap) { return gap + 1; })};
    give(0, graph_.add(inner, {whole}).result());
  }

  void operator()(const Concat& op) const {
    Size start = 0;
    for (int i = 0; i < node_.operands.size(); ++i) {
      const Size extent = node_.operands[i].extent(op.axis);
      if (is_linear(i)) give(i, slice_axis(ct_, op.axis, start, extent));
      start += extent;
    }
  }

  /// Adds into the sum so far, so that a loop that reads one row on each turn also writes just one.
  void operator()(const Gather& op) const {
    const Values starts = known_from(1);
    give(0, scatter(or_zeros(sums_.take(x_), x_), op.axes, starts, ct_, BinaryOp::Add, OutOfRange::Clamp));
  }

  void operator()(const Scatter& op) const {
    expect(!op.combine || op.combine == BinaryOp::Add || op.combine == BinaryOp::Subtract);
    const Values starts = known_from(2);
    const Value updates = node_.operands[1];
    if (is_linear(1)) {
      Value read = gather(ct_, op.axes, starts, window_of(node_));
      if (const Value counts = updates_that_count(op, starts)) read = select(counts, read, 0);
      give(1, op.combine == BinaryOp::Subtract ? -read : read);
    }
    give(0, op.combine ? ct_
                       : scatter(ct_, op.axes, starts, full_like(updates, 0), std::nullopt, op.out_of_range));
  }

  void operator()(const Reduce& op) const {
    expect(op.op == BinaryOp::Add);
    give(0, broadcast(ct_, x_.shape(), other_axes(x_.rank(), op.axes)));
  }

  void operator()(const Cumulative& op) const {
    expect(op.op == BinaryOp::Add);
    give(0, cumulative(op.op, ct_, op.axis, !op.reverse));
  }

  void operator()(const Dot& /*op*/) const {
    const int position = is_linear(0) ? 0 : 1;
    transpose_product(node_, position, known(1 - position), ct_, sums_);
  }

  void operator()(const Routine& op) const {
    expect(op.kind == RoutineKind::TridiagonalSolve && ct_);
    give(3, transposed_tridiagonal_solve(op, {known(0), known(1), known(2)}, ct_));
  }

 private:
  bool is_linear(int position) const { return transposer_.is_linear(node_.operands[position]); }
  Value zero() const { return scalar(graph_, ct_.element(), 0); }

  void expect(bool is_linear_use) const {
    if (!is_linear_use) refuse_nonlinear(node_);
  }

  Value known(int position) const {
    expect(!is_linear(position));
    return transposer_.known(node_.operands[position]);
  }

  Values known_from(int first) const {
    return map_each(axis_range(first, static_cast<int>(node_.operands.size())),
                    [&](int i) { return known(i); });
  }

  void give(int position, Value cotangent) const {
    if (is_linear(position)) sums_.add(node_.operands[position], cotangent);
  }

  /// Says which elements of a Scatter's updates were neither dropped nor overwritten. Null if all of them.
  Value updates_that_count(const Scatter& op, const Values& starts) const {
    const Shape shape = node_.operands[1].shape();
    const Shape window = window_of(node_);
    const Shape batch = subrange(shape, 0, shape.size() - window.size());
    const auto spread = [&](Value x) { return broadcast(x, shape, axis_range(0, x.rank())); };
    if (!op.combine && element_count(batch) != 1) {
      const Value numbers =
          spread(reshape(iota(graph_, {ElementType::I64, {element_count(batch)}}, 0), batch));
      const Value nobody = full(graph_, {ElementType::I64, x_.shape()}, -1);
      const Value winners = scatter(nobody, op.axes, starts, numbers, std::nullopt, op.out_of_range);
      return equal(gather(winners, op.axes, starts, window), numbers);
    }
    Value fits;
    for (size_t k = 0; op.out_of_range == OutOfRange::Drop && k < starts.size(); ++k) {
      const Value start = convert(starts[k], ElementType::I64);
      const Value last = size_value(graph_, x_.extent(op.axes[k]) - window[op.axes[k]]);
      const Value is_inside = equal(minimum(maximum(start, 0), last), start);
      fits = fits ? fits & is_inside : is_inside;
    }
    return fits ? spread(fits) : Value{};
  }

  const Transposer& transposer_;
  const Node& node_;
  Graph& graph_;
  Value x_;
  Value ct_;
  Cotangents& sums_;
};

}  // namespace

void transpose_primitive(const Transposer& transposer, const Node& node, Value cotangent, Cotangents& sums) {
  std::visit(TransposeRules(transposer, node, cotangent, sums), node.op);
}

}  // namespace ferrule::derive
