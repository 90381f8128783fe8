// The transposes of the linear primitives. A known operand that is added, or that fills, can only be zeros.
#include "derive/library_rules.hpp"
#include "derive/sequential.hpp"
#include "derive/transposer.hpp"
#include "ir/routines.hpp"
#include "ir/shape_rules.hpp"
#include "library/floats.hpp"
#include "library/matrices.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;

Value zero_like(Value x) { return scalar(x.graph(), x.element(), 0); }

/// True for the tangent of a layer's product, perhaps with a bias.
bool is_of_layer(Value t) {
  while (t.as<Reshape>() || t.as<Transpose>() || t.node->op == Op(Binary{BinaryOp::Add})) t = t.operand(0);
  return t.as<Dot>() != nullptr;
}

/// True for the select that is the tangent of `relu` after a layer. That passes NaN on to the outputs, so its
/// zeros hide nothing, and flags for them would only slow every network down.
bool is_rectifier(const Node& select) {
  const Value test = select.operands[0];
  if (test.node->op != Op(Compare{CompareOp::Greater}) || !is_of_layer(select.operands[1])) return false;
  const Op& tested = test.operand(0).node->op;
  return tested == Op(Binary{BinaryOp::Max}) || tested == Op(Composite{"relu"});
}

class TransposeRules {
 public:
  TransposeRules(const Transposer& transposer, const Node& node, const Cotangent& cotangent, Cotangents& sums)
      : transposer_(transposer),
        node_(node),
        graph_(*node.graph),
        x_(node.operands[0]),
        cotangent_(cotangent),
        ct_(cotangent.value),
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
      case BinaryOp::Multiply: {
        const int position = is_linear(0) ? 0 : 1;
        const Value factor = known(1 - position);
        return give(position, is_known_finite(factor) ? ct_ * factor : cotangent_.reach.cut(ct_ * factor));
      }
      case BinaryOp::Divide: return give(0, cotangent_.reach.cut(ct_ / known(1)));
      case BinaryOp::Complex: give(0, library::real_part(ct_)); return give(1, -unary(UnaryOp::Imag, ct_));
      default: refuse_nonlinear(node_);
    }
  }

  void operator()(const Select& /*op*/) const {
    const auto side = [&](bool holds) {
      return is_rectifier(node_) ? cotangent_.reach : cotangent_.reach.both(Reach::where(known(0), holds));
    };
    give(1, {select(known(0), ct_, 0), side(true)});
    give(2, {select(known(0), 0, ct_), side(false)});
  }

  void operator()(const Convert& op) const {
    expect(is_inexact(op.to) && is_inexact(x_.element()));
    give(0, convert(ct_, x_.element()));
  }

  void operator()(const Bitcast& op) const {
    expect(real_type(op.to) == real_type(x_.element()));
    const Axes parts = ct_.rank() > x_.rank() ? Axes{x_.rank()} : Axes{};
    const Reach reach = cotangent_.reach.moved([&](Value flags) {
      const Value numbers = sum(flags, parts);
      return broadcast(numbers, x_.shape(), axis_range(0, numbers.rank()));
    });
    give(0, {library::conjugate(bitcast(library::conjugate(ct_), x_.element())), reach});
  }

  void operator()(const Broadcast& op) const {
    Axes kept;
    for (int k = 0; k < x_.rank(); ++k) {
      if (x_.extent(k) == op.shape[op.axes[k]]) kept.push_back(op.axes[k]);
    }
    move(0, [&](Value x) { return sum(x, other_axes(x.rank(), kept)); });
  }

  void operator()(const Reshape& /*op*/) const { give(0, ct_); }
  void operator()(const Transpose& op) const {
    move(0, [&](Value x) { return transpose(x, inverse_permutation(op.permutation)); });
  }
  void operator()(const Windows& /*op*/) const { give(0, transposed_windows(node_, cotangent_)); }

  void operator()(const Slice& op) const {
    Cotangent ct = cotangent_;
    Shape low = op.starts;
    Shape high;
    Dims interior;
    Axes cut;
    for (int k = 0; k < x_.rank(); ++k) {
      if (op.strides[k] < 0) {
        ct = ct.moved([&](Value x) { return reverse(x, {k}); });
        low[k] += (op.shape[k] - 1) * op.strides[k];
      }
      interior.push_back(op.shape[k] == 1 ? 0 : std::abs(op.strides[k]) - 1);
      high.push_back(x_.extent(k) - padded_extent(op.shape[k], low[k], 0, interior[k]));
      if (low[k] != 0 || high[k] != 0 || interior[k] != 0) cut.push_back(k);
    }
    if (cut.size() == 1 && interior[cut[0]] == 0 && is_static({low[cut[0]], op.shape[cut[0]]}))
      return sums_.add_part(x_, cut[0], low[cut[0]].constant(), ct);
    give(0, cut.empty() ? ct : ct.placed([&](Value x) { return pad(x, zero_like(x), low, high, interior); }));
  }

  void operator()(const Pad& op) const {
    if (is_linear(1)) {
      const Value inside = full(graph_, {ElementType::Bool, x_.shape()}, 0);
      const Value is_fill = graph_.add(op, {inside, scalar(graph_, ElementType::Bool, 1)}).result();
      give(1,
           cotangent_.placed([&](Value x) { return sum(select(is_fill, x, 0), axis_range(0, x.rank())); }));
    }
    const auto cropped = [](const Size& amount) { return max(-amount, 0); };
    const Shape low = map_each(op.low, cropped);
    const Shape high = map_each(op.high, cropped);
    const bool crops = joined(low, high) != Shape(2 * low.size(), 0);
    const Cotangent whole =
        crops ? cotangent_.placed([&](Value x) { return pad(x, zero_like(x), low, high); }) : cotangent_;
    const Slice inner{map_each(op.low, [](const Size& amount) { return max(amount, 0); }), x_.shape(),
                      map_each(op.interior, [](int64_t gap) { return gap + 1; })};
    give(0, whole.moved([&](Value x) { return graph_.add(inner, {x}).result(); }));
  }

  void operator()(const Concat& op) const {
    Size start = 0;
    for (int i = 0; i < node_.operands.size(); ++i) {
      const Size extent = node_.operands[i].extent(op.axis);
      move(i, [&](Value x) { return slice_axis(x, op.axis, start, extent); });
      start += extent;
    }
  }

  /// Adds into the sum so far, so that a loop that reads one row on each turn also writes just one.
  void operator()(const Gather& op) const {
    const Values starts = known_from(1);
    const auto added = [&](Value total, Value updates) {
      return scatter(total, op.axes, starts, updates, BinaryOp::Add, OutOfRange::Clamp);
    };
    const Cotangent old = sums_.take(x_);
    Cotangent total{added(or_zeros(old.value, x_), ct_)};
    if (old.form() != Reach::Form::Everywhere) {
      const Value before = old ? old.flags() : full(graph_, {ElementType::Bool, x_.shape()}, 0);
      total.reach = Reach::where(added(before, cotangent_.flags()));
    }
    give(0, total);
  }

  void operator()(const Scatter& op) const {
    expect(!op.combine || op.combine == BinaryOp::Add || op.combine == BinaryOp::Subtract);
    const Values starts = known_from(2);
    const Value updates = node_.operands[1];
    if (is_linear(1)) {
      Cotangent read =
          cotangent_.moved([&](Value x) { return gather(x, op.axes, starts, window_of(node_)); });
      if (const Value counts = updates_that_count(op, starts))
        read = {select(counts, read.value, 0), read.reach.both(Reach::where(counts))};
      give(1, {op.combine == BinaryOp::Subtract ? -read.value : read.value, read.reach});
    }
    const auto cleared = [&](Value x) {
      const Value zeros = full(graph_, {x.element(), updates.shape()}, 0);
      return scatter(x, op.axes, starts, zeros, std::nullopt, op.out_of_range);
    };
    give(0, op.combine ? cotangent_ : cotangent_.placed(cleared));
  }

  void operator()(const Reduce& op) const {
    expect(op.op == BinaryOp::Add);
    move(0, [&](Value x) { return broadcast(x, x_.shape(), other_axes(x_.rank(), op.axes)); });
  }

  void operator()(const Cumulative& op) const {
    expect(op.op == BinaryOp::Add);
    move(0, [&](Value x) { return cumulative(op.op, x, op.axis, !op.reverse); });
  }

  void operator()(const Dot& /*op*/) const {
    const int position = is_linear(0) ? 0 : 1;
    transpose_product(node_, position, known(1 - position), cotangent_, sums_);
  }

  void operator()(const Routine& op) const {
    expect(op.kind == RoutineKind::TridiagonalSolve && ct_);
    const Reach reach = cotangent_.reach.mixed({1}, ct_.shape());
    give(3, {reach.cut(transposed_tridiagonal_solve(op, {known(0), known(1), known(2)}, ct_)), reach});
  }

 private:
  bool is_linear(int position) const { return transposer_.is_linear(node_.operands[position]); }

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

  void give(int position, const Cotangent& cotangent) const {
    if (is_linear(position)) sums_.add(node_.operands[position], cotangent);
  }

  /// For a cotangent that reaches as far as the result's does.
  void give(int position, Value value) const { give(position, {value, cotangent_.reach}); }

  void move(int position, const Move& how) const {
    if (is_linear(position)) give(position, cotangent_.moved(how));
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
  const Cotangent& cotangent_;
  Value ct_;  ///< Its value.
  Cotangents& sums_;
};

}  // namespace

void transpose_primitive(const Transposer& transposer, const Node& node, const Cotangent& cotangent,
                         Cotangents& sums) {
  std::visit(TransposeRules(transposer, node, cotangent, sums), node.op);
}

}  // namespace ferrule::derive
