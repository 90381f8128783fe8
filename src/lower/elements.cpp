#include "lower/elements.hpp"

#include "loop/math/functions.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {

using namespace ir;

namespace {

void place_at(Index& index, const Axes& axes, const Index& values) {
  for (int k = 0; k < axes.size(); ++k) index[axes[k]] = values[k];
}

/// Axes that a reshape keeps need no division, so it is taken apart into the smallest groups that match.
Index reshaped_index(const Index& index, const Shape& shape, const Shape& operand) {
  Index result;
  size_t begin = 0;
  Size count = 1;
  for (size_t end = 1; end < shape.size(); ++end) {
    count *= shape[end - 1];
    for (size_t next = result.size() + 1; next < operand.size(); ++next) {
      const Shape group = subrange(operand, result.size(), next);
      if (element_count(group) != count) continue;
      const Size position = Place::dense(0, subrange(shape, begin, end)).address(subrange(index, begin, end));
      result = joined(std::move(result), unflatten(position, group));
      begin = end;
      count = 1;
      break;
    }
  }
  const Size position = Place::dense(0, subrange(shape, begin)).address(subrange(index, begin));
  return joined(result, unflatten(position, subrange(operand, result.size())));
}

}  // namespace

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

  Reg operator()(const Weight& op) {
    const Place place = Place::dense(elements_.context_.buffers.prepared(op), type().shape);
    return elements_.load(place, index_, type().element, lanes_, guard_, frame_.is_kernel());
  }

  Reg operator()(const Constant& op) {
    Place place = Place::dense(0, type().shape);
    const Size address = place.address(index_);
    if (address.is_constant() && address.constant() >= 0 && address.constant() < op.value.count()) {
      return element_constant(frame_.builder(), op.value, address.constant());
    }
    place.buffer = elements_.context_.buffers.constant(op.value);
    return elements_.load(place, index_, type().element, lanes_, guard_, frame_.is_kernel());
  }

  Reg operator()(const Iota& op) {
    note(&Survey::other_uses, index_[op.axis]);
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
      const int buffer = elements_.context_.places.at(node_.operands[0]).buffer;
      return elements_.load(Place::dense(buffer, type().shape), index_, op.to, lanes_, guard_,
                            frame_.is_kernel());
    }
    const ElementType from_bits = unsigned_type(byte_width(from));
    const ElementType to_bits = unsigned_type(byte_width(op.to));
    const auto bits_at = [&](const Index& index) {
      return bitcast(to_memory(operand(0, index), from), from_bits);
    };
    Reg bits;
    if (byte_width(from) > byte_width(op.to)) {
      note(&Survey::choices, index_.back());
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

  Reg operator()(const Broadcast& op) { return operand(0, pick(index_, op.axes)); }
  Reg operator()(const Reshape& op) {
    return operand(0, reshaped_index(index_, op.shape, node_.operands[0].shape()));
  }
  Reg operator()(const Transpose& op) {
    return operand(0, pick(index_, inverse_permutation(op.permutation)));
  }

  Reg operator()(const Slice& op) {
    Index index = op.starts;
    for (int k = 0; k < index.size(); ++k) index[k] += index_[k] * op.strides[k];
    return operand(0, index);
  }

  Reg operator()(const Windows& op) {
    const int rank = node_.operands[0].rank();
    Index index = subrange(index_, 0, rank);
    for (int k = 0; k < op.axes.size(); ++k) {
      index[op.axes[k]] = index_[op.axes[k]] * op.strides[k] + index_[rank + k] * op.dilations[k];
    }
    return operand(0, index);
  }

  Reg operator()(const Pad& op) {
    Index index = index_;
    std::vector<Size> margins;
    for (int k = 0; k < index.size(); ++k) {
      const Size shifted = index_[k] - op.low[k];
      index[k] = floor_div(shifted, op.interior[k] + 1);
      if (!provably_at_most(op.low[k], 0)) margins.push_back(shifted);
      if (!provably_at_most(op.high[k], 0)) margins.push_back(node_.operands[0].extent(k) - 1 - index[k]);
      if (op.interior[k] > 0) margins.push_back(index[k] * (op.interior[k] + 1) - shifted);
    }
    return piece(0, index, margins, operand(1, {}));
  }

  Reg operator()(const Concat& op) {
    note(&Survey::choices, index_[op.axis]);
    Reg result;
    Index index = index_;
    for (int i = 0; i < node_.operands.size(); ++i) {
      const Size& extent = node_.operands[i].extent(op.axis);
      std::vector<Size> margins;
      if (i > 0) margins.push_back(index[op.axis]);
      if (i + 1 < node_.operands.size()) margins.push_back(extent - 1 - index[op.axis]);
      result = piece(i, index, margins, result);
      index[op.axis] -= extent;
    }
    return result ? result : zero();
  }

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
    for (const Index& term : terms())
      total = apply(op.op, total, operand(0, term_index(node_, 0, index_, term)));
    return round_to(total, type().element);
  }

  Reg operator()(const Dot& /*op*/) {
    Reg total = zero();
    for (const Index& term : terms()) {
      const Reg left = operand(0, term_index(node_, 0, index_, term));
      total = multiply_add(left, operand(1, term_index(node_, 1, index_, term)), total);
    }
    return round_to(total, type().element);
  }

  template <class Other>
  Reg operator()(const Other& /*op*/) {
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

  void note(std::vector<Size> Survey::* list, const Size& size) {
    if (elements_.survey_) (elements_.survey_->*list).push_back(size);
  }

  std::vector<Index> terms() const {
    const Shape extents = reduced_extents(node_);
    std::vector<Index> all;
    for (int64_t i = 0; i < element_count(extents).constant(); ++i) all.push_back(unflatten(i, extents));
    return all;
  }

  /// The operand's element where no margin is negative, and elsewhere `otherwise`, if there is one.
  Reg piece(int position, const Index& index, const std::vector<Size>& margins, Reg otherwise) {
    const auto negative = [](const Size& margin) { return provably_at_most(margin, -1); };
    if (contains(node_.operands[position].shape(), 0) || std::ranges::any_of(margins, negative))
      return otherwise;
    Guard guard = guard_;
    Reg inside;
    for (const Size& margin : margins) {
      note(&Survey::other_uses, margin);
      note(&Survey::margins, margin);
      const Reg condition = frame_.is_not_negative(margin, lanes_);
      guard = guard.with(condition);
      inside = both(inside, condition);
    }
    const Reg element = elements_.at(node_.operands[position], index, lanes_, guard);
    return inside && otherwise ? select(inside, element, otherwise) : element;
  }

  Elements& elements_;
  Frame& frame_;
  const Node& node_;
  const Index& index_;
  const Lanes& lanes_;
  const Guard& guard_;
};

size_t Elements::KeyHash::operator()(const Key& key) const {
  size_t seed = std::hash<Value>()(key.value);
  for (const Size& size : key.index) seed = hash_combine(seed, size.hash());
  return seed;
}

Elements::Key Elements::key(Value value, const Index& index, const Lanes& lanes, const Guard& guard) const {
  Key result{value, index, {guard.uniform.id, -1, -1, 1}};
  for (int k = 0; k < index.size(); ++k) {
    if (value.extent(k) == 1) result.index[k] = 0;
  }
  if (std::ranges::any_of(result.index, [&](const Size& size) { return frame_.varies(size, lanes); })) {
    result.conditions = {guard.uniform.id, guard.per_lane.id, lanes.mask.id, lanes.count};
  }
  return result;
}

/// An element that all lanes share is read once, so their own conditions cannot guard it; its bounds do.
Guard Elements::guard_for(Value value, const Index& index, const Lanes& lanes, const Guard& guard) {
  if (!guard.per_lane) return guard;
  const Index own = key(value, index, lanes, guard).index;
  if (std::ranges::any_of(own, [&](const Size& size) { return frame_.varies(size, lanes); })) return guard;
  Guard shared{guard.uniform};
  for (int k = 0; k < own.size(); ++k) {
    for (const Size& margin : {own[k], value.extent(k) - 1 - own[k]})
      shared = shared.with(frame_.is_not_negative(margin, lanes));
  }
  return shared;
}

Reg Elements::at(Value value, const Index& index, const Lanes& lanes, const Guard& outer) {
  FERRULE_CHECK(index.size() == value.rank());
  const Guard guard = guard_for(value, index, lanes, outer);
  if (const auto assumed = assumed_.find(value); assumed != assumed_.end()) return assumed->second;
  const Key wanted = key(value, index, lanes, guard);
  if (const auto known = known_.find(wanted);
      known != known_.end() && frame_.builder().is_visible(known->second)) {
    return known->second;
  }
  if (survey_ && value.rank() > 0)
    survey_->widest_element = std::max(survey_->widest_element, byte_width(value.element()));
  Reg element;
  if (contains(value.shape(), 0)) {
    element = frame_.builder().number({register_type(value.element())}, 0);
  } else if (const auto size = context_.sizes.find(value); size != context_.sizes.end()) {
    element = frame_.evaluate(size->second);
  } else if (const auto place = context_.places.find(value); place != context_.places.end()) {
    element = load(place->second, wanted.index, value.element(), lanes, guard, frame_.is_kernel());
  } else {
    element = std::visit(Evaluator(*this, *value.node, wanted.index, lanes, guard), value.node->op);
  }
  return known_[wanted] = element;
}

Regs Elements::factors(Value value, Reg element) const {
  const loop::Instruction& product = element.definition();
  if (context_.target.is_reproducible || !is_float(value.element()) || is_half(value.element()) ||
      !value.as<Binary>() || value.as<Binary>()->op != BinaryOp::Multiply ||
      !context_.fusion.has_one_use(value) || product.opcode != loop::Opcode::Binary) {
    return {};
  }
  return {{element.builder, product.operands[0]}, {element.builder, product.operands[1]}};
}

Reg Elements::combine(const Node& node, const Regs& operands) {
  const ElementType type = node.types[0].element;
  if (const auto* op = node.as<Unary>()) {
    if (op->op != UnaryOp::Sin && op->op != UnaryOp::Cos) return round_to(apply(op->op, operands[0]), type);
    // The sine and cosine of one angle share nearly all their work, and it has a branch, so it is not pure.
    Regs& pair = angles_[operands[0].id];
    if (pair.empty() || !frame_.builder().is_visible(pair[0])) {
      const auto [sine, cosine] = math::sin_cos(operands[0]);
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

std::optional<Size> Elements::as_size(Value value, int depth) const {
  if (const auto size = context_.sizes.find(value); size != context_.sizes.end()) return size->second;
  if (value.rank() > 0 || depth == 0 ||
      (value.element() != ElementType::I32 && value.element() != ElementType::I64))
    return std::nullopt;
  std::optional<Size> size;
  const auto* op = value.as<Binary>();
  if (value.as<Constant>()) size = value.as<Constant>()->value.integer_at(0);
  if (value.as<SizeValue>()) size = value.as<SizeValue>()->size;
  if (value.as<Convert>()) size = as_size(value.operand(0), depth - 1);
  if (op && (op->op == BinaryOp::Add || op->op == BinaryOp::Subtract)) {
    const std::optional<Size> a = as_size(value.operand(0), depth - 1);
    const std::optional<Size> b = a ? as_size(value.operand(1), depth - 1) : std::nullopt;
    if (a && b) size = op->op == BinaryOp::Add ? *a + *b : *a - *b;
  }
  return size && size->bounds().low >= INT32_MIN && size->bounds().high <= INT32_MAX ? size : std::nullopt;
}

Size Elements::window_start(Value start, const Index& index, const Size& highest, const Lanes& lanes,
                            const Guard& guard, Reg* fits) {
  Value source = start;
  Index source_index = index;
  while (source.as<Broadcast>() || source.as<Reshape>()) {
    const auto* op = source.as<Broadcast>();
    source_index = op ? pick(source_index, op->axes)
                      : reshaped_index(source_index, source.shape(), source.operand(0).shape());
    source = source.operand(0);
  }
  // Counters, such as the batch index of a batched gather, stay symbolic: the access remains contiguous.
  if (const auto* op = source.as<Iota>();
      op && byte_width(source.element()) >= 4 && !guard.uniform && !guard.per_lane) {
    if (provably_at_most(source.extent(op->axis) - 1, highest))
      return source.extent(op->axis) == 1 ? 0 : source_index[op->axis];
  }
  std::optional<Size> known = as_size(source);
  const Reg element = at(start, index, lanes, guard);
  if (const auto number = constant_integer(element); number && start.element() != ElementType::U64)
    known = *number;
  if (known && provably_at_most(0, *known) && provably_at_most(*known, highest)) return *known;

  if (survey_) survey_->scattered = joined(std::move(survey_->scattered), source_index);
  const bool narrow =
      element.lanes() > 1 && byte_width(start.element()) <= 4 && highest.bounds().high <= INT32_MAX;
  const ElementType type =
      is_signed(start.element()) ? signed_type(narrow ? 4 : 8) : unsigned_type(narrow ? 4 : 8);
  const Reg wide = convert(element, type);
  const Reg limit = convert(frame_.evaluate(max(highest, 0)), type);
  const Reg clamped = minimum(maximum(wide, 0), limit);
  if (fits) *fits = both(*fits, equal(clamped, wide));
  return frame_.name(bitcast(clamped, signed_type(byte_width(type))), max(highest, 0));
}

Reg Elements::load(const Place& place, const Index& index, ElementType type, const Lanes& lanes,
                   const Guard& guard, bool invariant) {
  const Size address = place.address(index);
  if (survey_) {
    survey_->addresses.push_back(address);
    survey_->loads.push_back(address);
  }
  return frame_.load(place.buffer, address, type, lanes, guard, invariant);
}

void Elements::store(const Place& place, const Index& index, ElementType type, const Lanes& lanes,
                     Reg element) {
  const Size address = place.address(index);
  // A scattered store costs about twice a scattered load.
  if (survey_) {
    survey_->addresses.insert(survey_->addresses.end(), 2, address);
    survey_->stores.push_back(address);
  }
  frame_.store(place.buffer, address, type, element, lanes);
}

Index term_index(const Node& node, int operand, const Index& element, const Index& term) {
  const int rank = node.operands[operand].rank();
  Index index(rank);
  if (const auto* op = node.as<Dot>()) {
    const Axes& batch = operand == 0 ? op->left_batch : op->right_batch;
    const Axes& contracted = operand == 0 ? op->left_contracted : op->right_contracted;
    const Axes free = other_axes(rank, joined(batch, contracted));
    place_at(index, batch, element);
    place_at(index, contracted, term);
    place_at(index, free, subrange(element, operand == 0 ? batch.size() : element.size() - free.size()));
    return index;
  }
  const Axes& axes = node.as<Reduce>() ? node.as<Reduce>()->axes : node.as<Fold>()->axes;
  place_at(index, axes, term);
  place_at(index, other_axes(rank, axes), element);
  return index;
}

Index index_after(const Node& view, const Index& index) {
  if (const auto* op = view.as<Transpose>()) return pick(index, op->permutation);
  return reshaped_index(index, view.operands[0].shape(), view.types[0].shape);
}

}  // namespace ferrule::lower
