#include "import/pad_found_sizes.hpp"

#include "ir/rewriter.hpp"
#include "ir/shape_rules.hpp"
#include "library/arithmetic.hpp"
#include "library/found_sizes.hpp"
#include "library/indexing.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import {
namespace {

using namespace ir;
using library::at_bounds;
using library::depends_on_data;
using library::positions_in;
using enum ElementType;

bool varies(const Shape& shape) { return std::ranges::any_of(shape, depends_on_data); }

bool finds_sizes(const Region& region) {
  return std::ranges::any_of(region.nodes, [](const Node* node) {
    return library::size_found_by(*node) ||
           std::ranges::any_of(node->regions, [](const Region* inner) { return finds_sizes(*inner); });
  });
}

bool is_affected(const Node& node) {
  bool found = std::ranges::any_of(joined(node.types, types_of(node.operands)),
                                   [](const Type& type) { return varies(type.shape); });
  map_sizes(node.op, [&](const Size& size) {
    found |= depends_on_data(size);
    return size;
  });
  return found;
}

[[noreturn]] void refuse(std::string_view what) {
  fail("{} cannot use a size that depends on data; rewrite it with a mask of fixed size, as `where` takes",
       what);
}

/// True if a reshape between these shapes leaves the padding where it belongs.
bool keeps_places(Shape from, Shape to) {
  std::erase(from, 1);
  std::erase(to, 1);
  const auto only_first_varies = [](const Shape& shape) { return !varies(subrange(shape, 1)); };
  return from == to || (only_first_varies(from) && only_first_varies(to));
}

class Padder : public Rewriter {
 public:
  Function pad(const Function& function) {
    body_ = &function.body();
    Function result = run(function);
    Values outputs = result.body().results;
    const auto report = [&](std::string name, Value value) {
      result.output_names.push_back(std::move(name));
      outputs.push_back(value);
    };
    for (int i = 0; i < body_->results.size(); ++i) {
      const Shape& shape = body_->results[i].shape();
      if (!varies(shape)) continue;
      outputs[i] = packed(outputs[i], shape);
      for (int axis = 0; axis < shape.size(); ++axis) {
        if (!depends_on_data(shape[axis])) continue;
        result.findings.extents.push_back({i, axis});
        report(fmt::format("{}.extent{}", function.output_names[i], axis), value_of(shape[axis]));
      }
    }
    if (!messages_.empty()) report("broken_constraint", broken_);
    result.findings.constraints = messages_;
    graph().set_results(outputs);
    return result;
  }

 private:
  Size rewrite_size(const Size& size) override { return at_bounds(size); }

  static Shape padded(const Shape& shape) { return map_each(shape, at_bounds); }

  Value value_of(const Atom& atom) {
    if (atom.kind == Atom::Kind::Variable) {
      const auto count = counts_.find(atom.name);
      if (count == counts_.end()) refuse("the result of a loop or a branch");
      return count->second;
    }
    const Value a = value_of(atom.first);
    const Value b = value_of(atom.second);
    if (atom.kind == Atom::Kind::FloorDiv) return library::floored_quotient(a, b);
    return atom.kind == Atom::Kind::Min ? minimum(a, b) : maximum(a, b);
  }

  Value value_of(const Size& size) {
    if (!depends_on_data(size)) return size_value(graph(), size);
    Value total = integer(graph(), I64, size.constant_term());
    for (const Term& term : size.terms()) {
      Value product = integer(graph(), I64, term.coefficient);
      for (const auto& atom : term.factors) {
        product = product *
                  (depends_on_data(Size::of(atom)) ? value_of(*atom) : size_value(graph(), Size::of(atom)));
      }
      total = total + product;
    }
    return total;
  }

  /// `x` with `fill` in its padding along `axes`.
  Value masked(Value x, const Shape& shape, const Axes& axes, Value fill) {
    for (const int axis : axes) {
      if (depends_on_data(shape[axis])) x = select(positions_in(x, axis) < value_of(shape[axis]), x, fill);
    }
    return x;
  }

  Value masked_operand(const Node& node, int position, const Axes& axes, BinaryOp reducer) {
    const Value old = node.operands[position];
    return masked(mapped(old), old.shape(), axes, constant(graph(), identity_of(reducer, old.element())));
  }

  /// The elements of `x`, which truly has `shape`, at these row-major places.
  Value elements_at(Value x, const Shape& shape, Value places) {
    if (contains(x.shape(), 0) || x.rank() == 0)
      return x.rank() == 0 ? broadcast_to(x, places.shape())
                           : full(graph(), {x.element(), places.shape()}, 0);
    Values indices(x.rank());
    for (int k = x.rank() - 1; k > 0; --k) {
      indices[k] = places % value_of(shape[k]);
      places = places / value_of(shape[k]);
    }
    indices[0] = places;
    return library::take_points(x, indices);
  }

  /// The true elements first, and then zeros.
  Value packed(Value x, const Shape& shape) {
    const Size count = element_count(shape);
    const Value flat = keeps_places(shape, {count})
                           ? library::flattened(x)
                           : elements_at(x, shape, library::positions(graph(), element_count(x.shape())));
    return reshape(masked(flat, {count}, {0}, scalar(graph(), x.element(), 0)), x.shape());
  }

  Value reshaped(Value x, const Shape& from, const Shape& to) {
    const Shape room = padded(to);
    if (keeps_places(from, to))
      return reshape(library::with_length(library::flattened(x), 0, element_count(room)), room);
    Value places = full(graph(), {I64, room}, 0);
    for (int k = 0; k < to.size(); ++k) places = places * value_of(to[k]) + positions_in(places, k);
    return elements_at(x, from, places);
  }

  Value sliced(Value x, const Slice& op) {
    const Shape room = padded(op.shape);
    for (int k = 0; k < x.rank(); ++k) {
      const Size last = op.starts[k] + (room[k] - 1) * op.strides[k];
      const bool is_fixed = !depends_on_data(last) &&
                            (room[k] == 0 || (provably_at_most(0, min(op.starts[k], last)) &&
                                              provably_at_most(max(op.starts[k], last) + 1, x.extent(k))));
      x = is_fixed || (op.starts[k] == 0 && op.strides[k] == 1 && room[k] == x.extent(k))
              ? slice_axis(x, k, op.starts[k], room[k], op.strides[k])
              : take(x, k,
                     library::positions(graph(), room[k]) * integer(graph(), I64, op.strides[k]) +
                         value_of(op.starts[k]));
    }
    return x;
  }

  Value padded_more(const Node& node, const Pad& op, const Values& operands) {
    if (varies(op.low)) refuse("padding at the start");
    const Value x =
        masked(operands[0], node.operands[0].shape(), axis_range(0, operands[0].rank()), operands[1]);
    Shape high = padded(node.types[0].shape);
    for (int k = 0; k < x.rank(); ++k) high[k] -= padded_extent(x.extent(k), op.low[k], 0, op.interior[k]);
    return ir::pad(x, operands[1], op.low, high, op.interior);
  }

  /// Each piece overwrites the padding of the one before.
  Value concatenated(const Node& node, int axis, const Values& pieces) {
    Value result = concat(pieces, axis);
    Size start = 0;
    for (int i = 0; i < pieces.size(); ++i) {
      if (depends_on_data(start))
        result = scatter(result, {axis}, {value_of(start)}, pieces[i], std::nullopt, OutOfRange::Clamp);
      start += node.operands[i].extent(axis);
    }
    return result;
  }

  /// The highest start along `axis` at which a window fits among the true elements.
  Value last_start(const Node& node, int axis, const Shape& window) {
    if (depends_on_data(window[axis])) refuse("a window at a position from data");
    return value_of(node.operands[0].extent(axis) - window[axis]);
  }

  Value gathered(const Node& node, const Gather& op, const Values& operands) {
    Values starts = subrange(operands, 1);
    for (int i = 0; i < starts.size(); ++i)
      starts[i] = minimum(convert(starts[i], I64), last_start(node, op.axes[i], op.window));
    return gather(operands[0], op.axes, starts, padded(op.window));
  }

  /// The updates that are only padding get a start that is out of range.
  Value scattered(const Node& node, const Scatter& op, const Values& operands) {
    Values starts = subrange(operands, 2);
    const Shape& updates = node.operands[1].shape();
    const int batch = static_cast<int>(updates.size()) - operands[0].rank();
    const Shape window = subrange(updates, batch);
    for (const int axis : other_axes(operands[0].rank(), op.axes)) {
      if (depends_on_data(window[axis]) && window[axis] != node.operands[0].extent(axis))
        refuse("an update of part of an axis");
    }
    const Value nowhere = integer(graph(), I64, -1);
    for (int i = 0; i < starts.size(); ++i) {
      const Value start = convert(starts[i], I64);
      const Value last = last_start(node, op.axes[i], window);
      starts[i] = op.out_of_range == OutOfRange::Clamp ? maximum(minimum(start, last), 0)
                                                       : select(start <= last, start, nowhere);
      starts[i] = masked(starts[i], updates, axis_range(0, batch), nowhere);
    }
    return scatter(operands[0], op.axes, starts, operands[1], op.combine, OutOfRange::Drop);
  }

  /// Loops and branches carry the broken constraint as one more value.
  Values carrying_verdict(const Region& region, const Values& arguments, Value verdict) {
    broken_ = verdict;
    const Values results = inline_region(region, arguments);
    return joined(results, {broken_});
  }

  Values controlled(const Node& node, const Values& operands) {
    const Value before = broken_;
    const Values start = joined(operands, {before});
    const auto state_in = [&](const Values& carried) { return subrange(carried, 0, operands.size()); };
    Values results;
    if (node.as<Branch>()) {
      results =
          branch(operands[0], map_each(node.regions, [&](const Region* region) -> std::function<Values()> {
                   return [=, this] { return carrying_verdict(*region, {}, before); };
                 }));
    } else if (node.as<While>()) {
      const auto goes_on = [&](const Values& s) {
        const Values answer = carrying_verdict(*node.regions[0], state_in(s), s.back());
        if (answer[1] != s.back()) refuse("a constraint in a loop's condition");
        return answer[0];
      };
      results = while_loop(start, goes_on, [&](const Values& s) {
        return carrying_verdict(*node.regions[1], state_in(s), s.back());
      });
    } else {
      const Size& count = node.as<Repeat>()->count;
      const auto step = [&](Value index, const Values& s) {
        return carrying_verdict(*node.regions[0], joined({index}, state_in(s)), s.back());
      };
      const Value end = value_of(count);
      results =
          !depends_on_data(count)
              ? repeat(graph(), count, start, step)
              : subrange(while_loop(
                             joined({integer(graph(), I64, 0)}, start),
                             [&](const Values& s) { return s[0] < end; },
                             [&](const Values& s) { return joined({s[0] + 1}, step(s[0], subrange(s, 1))); }),
                         1);
    }
    broken_ = results.back();
    results.pop_back();
    return results;
  }

  void check_at_run_time(const Node& node, const Require& op) {
    const Value position = integer(graph(), I64, static_cast<int64_t>(messages_.size()));
    messages_.push_back(fmt::format("a size that depends on data does not suit {}",
                                    node.origin ? *node.origin : "the model"));
    const Value own = select(equal(value_of(op.condition), 0), position, -1);
    broken_ = select(broken_ < 0, own, broken_);
  }

  Values inline_region(const Region& region, const Values& arguments) override {
    if (&region == body_) {
      broken_ = integer(graph(), I64, -1);
      return Rewriter::inline_region(region, arguments);
    }
    const auto outer = counts_;
    Values results = Rewriter::inline_region(region, arguments);
    counts_ = outer;
    return results;
  }

  Values rewrite_affected(const Node& node, const Values& x) {
    const auto old_shape = [&] { return node.operands[0].shape(); };
    return std::visit(
        Overloaded{
            [&](const SizeValue& op) -> Values { return {value_of(op.size)}; },
            [&](const Reshape& op) -> Values { return {reshaped(x[0], old_shape(), op.shape)}; },
            [&](const Slice& op) -> Values { return {sliced(x[0], op)}; },
            [&](const Pad& op) -> Values { return {padded_more(node, op, x)}; },
            [&](const Concat& op) -> Values { return {concatenated(node, op.axis, x)}; },
            [&](const Gather& op) -> Values { return {gathered(node, op, x)}; },
            [&](const Scatter& op) -> Values { return {scattered(node, op, x)}; },
            [&](const Reduce& op) { return copy(node, {masked_operand(node, 0, op.axes, op.op)}); },
            [&](const Cumulative& op) { return copy(node, {masked_operand(node, 0, {op.axis}, op.op)}); },
            [&](const Dot& op) {
              return copy(node, {masked_operand(node, 0, op.left_contracted, BinaryOp::Add),
                                 masked_operand(node, 1, op.right_contracted, BinaryOp::Add)});
            },
            [&](const Composite&) { return Rewriter::inline_region(*node.regions[0], x); },
            [&](const Require& op) -> Values {
              check_at_run_time(node, op);
              return {};
            },
            [&](const Fold& op) {
              return varies(pick(old_shape(), op.axes)) ? (refuse("this reduction"), x) : copy(node, x);
            },
            [&](const Routine& op) {
              return varies({op.rows, op.columns}) ? (refuse("linear algebra"), x) : copy(node, x);
            },
            [&](const auto&) { return copy(node, x); },
        },
        node.op);
  }

  Values rewrite(const Node& node, const Values& operands) override {
    if (const std::optional<Size> variable = library::size_found_by(node)) {
      counts_[variable->name()] = operands[0];
      return operands;
    }
    if (node.as<Branch>() || node.as<While>() || node.as<Repeat>()) return controlled(node, operands);
    if (!is_affected(node)) return copy(node, operands);
    Values results = rewrite_affected(node, operands);
    // An op may give another upper bound than the one that the other nodes expect.
    for (int i = 0; i < results.size(); ++i) {
      const Shape room = padded(node.types[i].shape);
      for (int k = 0; k < room.size(); ++k) results[i] = library::with_length(results[i], k, room[k]);
    }
    return results;
  }

  const Region* body_ = nullptr;
  std::map<std::string, Value> counts_;
  std::vector<std::string> messages_;
  Value broken_;  ///< The position among `messages_` of the first constraint that failed, or -1.
};

}  // namespace

Function pad_found_sizes(Function function) {
  return finds_sizes(function.body()) ? Padder().pad(function) : std::move(function);
}

}  // namespace ferrule::import
