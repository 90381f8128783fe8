#include "lower/elements.hpp"

#include "loop/math/functions.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {

using namespace ir;

/// The element of one node.
class Elements::Evaluator {
 public:
  Evaluator(Elements& elements, const Node& node, const Index& index, const Lanes& lanes, const Guard& guard)
      : elements_(elements),
        frame_(elements.frame_),
        node_(node),
        index_(index),
        lanes_(lanes),
        guard_(guard) {}

  Reg operator()(const Iota& op) {
    const bool narrow = byte_width(type().element) <= 4 && type().shape[op.axis].bounds().high <= INT32_MAX;
    return convert_element(
        frame_.evaluate(index_[op.axis], lanes_, narrow ? ElementType::I32 : ElementType::I64),
        type().element);
  }

  Reg operator()(const SizeValue& op) { return frame_.evaluate(op.size); }

  Reg operator()(const Bitcast& op) {
    const ElementType from = node_.operands[0].element();
    if (is_complex(from)) {
      // Only an input is still complex, and it lies in memory as pairs of reals.
      const int buffer = elements_.leaves_.places.at(node_.operands[0]).buffer;
      return frame_.load(buffer, plan::flatten(index_, type().shape), op.to, lanes_, guard_,
                         elements_.is_kernel_);
    }
    const ElementType from_bits = unsigned_type(byte_width(from));
    const ElementType to_bits = unsigned_type(byte_width(op.to));
    const auto bits_at = [&](const Index& index) {
      return bitcast(to_memory(operand(0, index), from), from_bits);
    };
    Reg bits;
    if (byte_width(from) > byte_width(op.to)) {
      const Reg shift =
          frame_.evaluate(index_.back() * bit_width(op.to), lanes_, ElementType::I32) & (bit_width(from) - 1);
      const Reg whole = bits_at(subrange(index_, 0, index_.size() - 1));
      bits = convert(whole >> convert(shift, from_bits), to_bits);
    } else if (byte_width(from) < byte_width(op.to)) {
      for (int part = 0; part < byte_width(op.to) / byte_width(from); ++part) {
        const Reg shifted = convert(bits_at(joined(index_, {part})), to_bits) << part * bit_width(from);
        bits = bits ? bits | shifted : shifted;
      }
    } else {
      bits = bits_at(index_);
    }
    return from_memory(bitcast(bits, memory_type(op.to)), op.to);
  }

  Reg operator()(const Pad& /*op*/) { return from_pieces(); }
  Reg operator()(const Concat& /*op*/) { return from_pieces(); }

  Reg operator()(const Gather& op) {
    const Value source = node_.operands[0];
    const size_t batch_rank = index_.size() - source.rank();
    Index index = subrange(index_, batch_rank);
    for (int k = 0; k < op.axes.size(); ++k) {
      const int axis = op.axes[k];
      index[axis] += elements_.window_start(node_.operands[1 + k], subrange(index_, 0, batch_rank),
                                            source.extent(axis) - op.window[axis], lanes_, guard_);
    }
    return operand(0, index);
  }

  Reg operator()(const Reduce& op) {
    Reg total = element_constant(frame_.builder(), identity_of(op.op, type().element), 0);
    for (const Index& term : plan::terms_of(node_))
      total = apply(op.op, total, operand(0, plan::term_index(node_, 0, index_, term)));
    return round_to(total, type().element);
  }

  Reg operator()(const Dot& /*op*/) {
    Reg total = zero();
    for (const Index& term : plan::terms_of(node_)) {
      const Reg left = operand(0, plan::term_index(node_, 0, index_, term));
      total = add_product(left, operand(1, plan::term_index(node_, 1, index_, term)), total);
    }
    return round_to(total, type().element);
  }

  template <class Other>
  Reg operator()(const Other& /*op*/) {
    if (plan::is_plain_view(node_)) return operand(0, plan::viewed_index(node_, index_));
    return elements_.combine(node_, map_each(node_.operands, [&](Value value) {
                               return elements_.at(value, index_, lanes_, guard_);
                             }));
  }

 private:
  const Type& type() const { return node_.types[0]; }
  Reg zero() { return frame_.builder().number({register_type(type().element)}, 0); }
  Reg operand(int position, const Index& index) {
    return elements_.at(node_.operands[position], index, lanes_, guard_);
  }

  /// A vector that is masked off whole still has an address, and where that is on no mapped page, its load
  /// takes hundreds of cycles. So along the axes that all lanes share, it stays in the array.
  Index nearest_inside(Value value, Index index) const {
    const auto varies = [&](const Size& size) { return frame_.varies(size, lanes_); };
    if (std::ranges::none_of(index, varies)) return index;
    for (int k = 0; k < index.size(); ++k) {
      if (value.extent(k) != type().shape[k] && !varies(index[k]))
        index[k] = max(min(index[k], value.extent(k) - 1), 0);
    }
    return index;
  }

  static bool lies_inside(const Index& index, const Shape& shape) {
    return std::ranges::equal(index, shape, [](const Size& i, const Size& extent) {
      return provably_at_most(0, i) && provably_at_most(i + 1, extent);
    });
  }

  Reg from_pieces() {
    Reg result;
    for (const auto& [value, index, margins] : plan::pieces_at(node_, index_)) {
      Guard guard = guard_;
      Reg inside;
      for (const Size& margin : margins) {
        const Reg condition = frame_.is_not_negative(margin, lanes_);
        guard = guard.with(condition);
        inside = both(inside, condition);
      }
      const Index nearest = nearest_inside(value, index);
      // Few CPUs have a mask for narrow lanes, so what is safe to load is loaded without.
      const bool is_safe = byte_width(value.element()) < 4 && lies_inside(nearest, value.shape());
      const Reg element = elements_.at(value, nearest, lanes_, is_safe ? guard_ : guard);
      result = inside && result ? select(inside, element, result) : element;
    }
    return result ? result : zero();
  }

  Elements& elements_;
  Frame& frame_;
  const Node& node_;
  const Index& index_;
  const Lanes& lanes_;
  const Guard& guard_;
};

/// An element that all lanes share is read once, so their own conditions cannot guard it; its bounds do.
Guard Elements::guard_for_all_lanes(const plan::Element& element, const Lanes& lanes, const Guard& guard) {
  if (!guard.per_lane) return guard;
  Guard shared{guard.uniform};
  for (int k = 0; k < element.index.size(); ++k) {
    for (const Size& margin : {element.index[k], element.value.extent(k) - 1 - element.index[k]})
      shared = shared.with(frame_.is_not_negative(margin, lanes));
  }
  return shared;
}

Reg Elements::at(Value value, const Index& index, const Lanes& lanes, const Guard& outer) {
  if (const auto assumed = assumed_.find(value); assumed != assumed_.end()) return assumed->second;
  Key key{{value, index}};
  const bool varies =
      std::ranges::any_of(key.element.index, [&](const Size& size) { return frame_.varies(size, lanes); });
  const Guard guard = varies ? outer : guard_for_all_lanes(key.element, lanes, outer);
  key.conditions = {guard.uniform.id, guard.per_lane.id, varies ? lanes.mask.id : -1,
                    varies ? lanes.count : 1};
  if (const auto known = known_.find(key);
      known != known_.end() && frame_.builder().is_visible(known->second))
    return known->second;
  const Reg element = compute(key.element, lanes, guard);
  return known_[std::move(key)] = element;
}

Reg Elements::compute(const plan::Element& element, const Lanes& lanes, const Guard& guard) {
  const auto& [value, index] = element;
  if (plan::is_empty(value.shape())) return frame_.builder().number({register_type(value.element())}, 0);
  if (const auto size = leaves_.sizes.find(value); size != leaves_.sizes.end())
    return frame_.evaluate(size->second);
  if (const auto* op = value.as<Constant>()) {
    const Size position = plan::flatten(index, value.shape());
    if (position.is_constant() && position.constant() >= 0 && position.constant() < op->value.count())
      return element_constant(frame_.builder(), op->value, position.constant());
  }
  if (const auto place = leaves_.places.find(value); place != leaves_.places.end())
    return frame_.load(place->second.buffer, place->second.address(index), value.element(), lanes, guard,
                       is_kernel_);
  return std::visit(Evaluator(*this, *value.node, index, lanes, guard), value.node->op);
}

Regs Elements::factors(Value value, Reg element) const {
  const loop::Instruction& product = element.definition();
  if (!fused_products_.contains(value) || product.opcode != loop::Opcode::Binary) return {};
  return {{element.builder, product.operands[0]}, {element.builder, product.operands[1]}};
}

Reg Elements::combine(const Node& node, const Regs& operands) {
  const ElementType type = node.types[0].element;
  if (const auto* op = node.as<Unary>()) {
    if (op->op != UnaryOp::Sin && op->op != UnaryOp::Cos) return round_to(apply(op->op, operands[0]), type);
    // The sine and cosine of one angle share nearly all their work, and it has a branch, so it is not pure.
    Regs& pair = angles_[operands[0].id];
    if (pair.empty() || !frame_.builder().is_visible(pair[0])) {
      const auto [sine, cosine] = loop::math::sin_cos(operands[0]);
      pair = {sine, cosine};
    }
    return round_to(pair[op->op == UnaryOp::Sin ? 0 : 1], type);
  }
  if (const auto* op = node.as<Binary>()) {
    for (int i = 0; i < 2 && (op->op == BinaryOp::Add || op->op == BinaryOp::Subtract); ++i) {
      const Regs x = factors(node.operands[i], operands[i]);
      if (x.empty()) continue;
      if (op->op == BinaryOp::Add) return multiply_add(x[0], x[1], operands[1 - i]);
      return i == 0 ? multiply_add(x[0], x[1], -operands[1]) : multiply_add(-x[0], x[1], operands[0]);
    }
    return round_to(apply(op->op, operands[0], operands[1]), type);
  }
  if (const auto* op = node.as<Compare>()) return compare(op->op, operands[0], operands[1]);
  if (node.as<Select>()) return select(operands[0], operands[1], operands[2]);
  if (node.as<Convert>()) return convert_element(operands[0], type);
  if (node.as<Bitcast>())
    return from_memory(bitcast(to_memory(operands[0], node.operands[0].element()), memory_type(type)), type);
  FERRULE_BUG("{} has no elements of its own", name_of(node.op));
}

Regs Elements::call(const Region& region, const Regs& arguments) {
  std::unordered_map<Value, Reg> local;
  for (int i = 0; i < arguments.size(); ++i) local[region.parameters[i]] = arguments[i];
  const auto element_of = [&](Value value) {
    return local.contains(value) ? local.at(value) : at(value, {}, {});
  };
  for (const Node* node : region.nodes) {
    if (is_elementwise(*node)) local[node->result()] = combine(*node, map_each(node->operands, element_of));
  }
  return map_each(region.results, element_of);
}

Size Elements::window_start(Value start, const Index& index, const Size& highest, const Lanes& lanes,
                            const Guard& guard, Reg* fits) {
  const bool is_guarded = guard.uniform || guard.per_lane;
  if (const auto known = plan::trace_start(leaves_, start, index, highest, is_guarded).known) return *known;
  const Reg element = at(start, index, lanes, guard);
  if (const auto number = constant_integer(element);
      number && start.element() != ElementType::U64 && *number >= 0 && provably_at_most(*number, highest))
    return *number;
  const bool narrow =
      element.lanes() > 1 && byte_width(start.element()) <= 4 && highest.bounds().high <= INT32_MAX;
  const ElementType type =
      is_signed(start.element()) ? signed_type(narrow ? 4 : 8) : unsigned_type(narrow ? 4 : 8);
  const Reg wide = convert(element, type);
  const Reg limit = convert(frame_.evaluate(max(highest, 0)), type);
  const auto natural = [&](Reg x) { return bitcast(x, unsigned_type(byte_width(type))); };
  if (fits) *fits = both(*fits, natural(wide) <= natural(limit));
  const Reg inside = fits ? wide : minimum(maximum(wide, 0), limit);
  return frame_.name(bitcast(inside, signed_type(byte_width(type))), max(highest, 0));
}

}  // namespace ferrule::lower
