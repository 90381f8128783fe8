#include "lower/frame.hpp"

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

/// Vectors of indices are half the size in 32 bits.
ElementType narrowest_type(std::initializer_list<Size> sizes, bool is_vector) {
  const auto fits = [](const Size& size) {
    return size.bounds().low >= INT32_MIN && size.bounds().high <= INT32_MAX;
  };
  return is_vector && std::ranges::all_of(sizes, fits) ? ElementType::I32 : ElementType::I64;
}

}  // namespace

Lanes Lanes::first(int active, int count) {
  if (count == 1) return {};
  return {count,
          active,
          {},
          plan::index_variable(plan::Maker::Lowering, fmt::format("lane{}", active), active - 1)};
}

Reg Lanes::full_mask(loop::Builder& builder) const {
  return active == count ? mask : both(builder.ramp({ElementType::I32, count}) < active, mask);
}

Guard Guard::with(Reg condition) const {
  if (!condition) return *this;
  return condition.lanes() == 1 ? Guard{both(uniform, condition), per_lane}
                                : Guard{uniform, both(per_lane, condition)};
}

Frame::Frame(Locator locate, bool has_team) : locate_(std::move(locate)), captures_(std::in_place) {
  if (!has_team) return;
  worker_ = builder_.argument(loop::kIndex);
  team_size_ = builder_.argument(loop::kIndex);
}

Reg Frame::named(const std::string& name, loop::Type type) {
  Reg& value = names_[name];
  if (!value) {
    if (!captures_) FERRULE_BUG("'{}' has no value", name);
    value = builder_.argument(type);
    captures_->push_back({name, type});
  }
  return value;
}

void Frame::bind(const Size& variable, Reg value) {
  if (!variable.is_constant()) bind_name(variable.name(), value);
}

Size Frame::name(Reg value, const Size& highest) {
  const Size variable = plan::index_variable(plan::Maker::Lowering, variable_count_++, highest);
  bind(variable, value);
  return variable;
}

Reg Frame::for_worker(Reg pointer, const Size& worker_bytes) {
  // Where teams nest, only one of them has more than one worker, so the offsets can add up.
  return builder_.pure(loop::Opcode::Offset, loop::kPointer, {pointer, worker_ * evaluate(worker_bytes)});
}

std::pair<Size, Size> Frame::turns_of_worker(const Size& count) {
  const Reg total = maximum(evaluate(count), 0);
  // Rounding up leaves the last worker, which also does what is done once, the least.
  const auto boundary = [&](Reg worker) { return (total * worker + team_size_ - 1) / team_size_; };
  const Reg first = boundary(worker_);
  return {name(first, count), name(boundary(worker_ + 1) - first, count)};
}

void Frame::shared_loop(const ir::Shape& shape, const std::function<void(const Index&)>& body, bool hoist) {
  if (shape.empty()) return once([&] { body({}); });
  if (!has_team()) {
    const auto rest = [&](const Size& i) {
      shared_loop(subrange(shape, 1), [&](const Index& inner) { body(joined({i}, inner)); }, hoist);
    };
    return loop(shape[0], rest, hoist);
  }
  if (element_count(shape).bounds().high <= 0) return;
  const auto [first, count] = turns_of_worker(element_count(shape));
  const auto turn = [&, start = first](Reg i) {
    body(index_at(start + name(i, element_count(shape) - 1), shape));
  };
  builder_.for_each(evaluate(count), turn, hoist);
}

Index Frame::index_at(const Size& position, const ir::Shape& shape) {
  Index index = plan::unflatten(position, shape);
  for (size_t k = 0; k < index.size(); ++k)
    index[k] = shape[k] == 1 ? 0 : name(evaluate(index[k]), shape[k] - 1);
  return index;
}

void Frame::once(const std::function<void()>& body) {
  has_team() ? builder_.if_then(equal(worker_ + 1, team_size_), body) : body();
}

bool Frame::varies(const Size& size, const Lanes& lanes) const {
  if (lanes.count == 1 || size.is_constant()) return false;
  return std::ranges::any_of(size.variables(), [&](const Size& variable) {
    const auto bound = names_.find(variable.name());
    return variable == lanes.variable || (bound != names_.end() && bound->second.lanes() > 1);
  });
}

Reg Frame::evaluate(const ir::Atom& atom, const Lanes& lanes, ElementType type) {
  if (atom.kind == ir::Atom::Kind::Variable) {
    if (lanes.count > 1 && atom.name == lanes.variable.name()) return builder_.ramp({type, lanes.count});
    return convert(named(atom.name), type);
  }
  const ElementType exact = narrowest_type(
      {atom.first, atom.second}, divides_narrowly || varies(atom.first, lanes) || varies(atom.second, lanes));
  const Reg a = evaluate(atom.first, lanes, exact);
  Reg b = evaluate(atom.second, lanes, exact);
  if (atom.kind != ir::Atom::Kind::FloorDiv)
    return convert(atom.kind == ir::Atom::Kind::Min ? minimum(a, b) : maximum(a, b), type);
  // With no bound, a caller's absurd sizes may wrap round to any value, and must still not trap.
  const bool may_wrap = !atom.second.is_constant() && atom.second.bounds().high == INT64_MAX;
  if (atom.second.bounds().low < 1 || may_wrap) b = select(equal(b, 0), 1, b);
  if (ir::provably_at_most(0, atom.first) && ir::provably_at_most(0, atom.second)) {
    const ElementType natural = unsigned_type(byte_width(exact));
    const Reg dividend = bitcast(a, natural);
    return convert(dividend / bitcast(b, natural), type);
  }
  if (may_wrap) b = select(equal(b, -1) & equal(a, builder_.bits({exact}, {INT64_MIN})), 1, b);
  const Reg quotient = a / b;
  const Reg rest = a - quotient * b;
  const Reg inexact = not_equal(rest, 0);
  return convert(quotient - convert(inexact & ((rest ^ b) < 0), exact), type);
}

Reg Frame::evaluate(const Size& size, const Lanes& lanes, ElementType type) {
  Regs terms;
  for (const ir::Term& term : size.terms()) {
    Reg product = builder_.bits({type}, {term.coefficient});
    for (const auto& atom : term.factors) product = evaluate(*atom, lanes, type) * product;
    terms.push_back(product);
  }
  // Scalars first, so that they stay scalar; the constant last, so that neighbours share the rest.
  Reg sum = builder_.bits({type}, {0});
  for (const bool scalars : {true, false}) {
    for (const Reg term : terms) {
      if ((term.lanes() == 1) == scalars) sum = sum + term;
    }
  }
  return sum + builder_.bits({type}, {size.constant_term()});
}

Reg Frame::is_not_negative(const Size& size, const Lanes& lanes) {
  if (ir::provably_at_most(0, size)) return {};
  return evaluate(size, lanes, narrowest_type({size}, varies(size, lanes))) >= 0;
}

void Frame::loop(const Size& count, const std::function<void(const Size&)>& body, bool hoist) {
  if (count.bounds().high <= 0) return;
  if (count == 1) {
    body(0);
  } else if (ir::provably_at_most(count, 1)) {
    builder_.if_then(evaluate(count) > 0, [&] { body(0); });
  } else {
    builder_.for_each(evaluate(count), [&](Reg index) { body(name(index, count - 1)); }, hoist);
  }
}

loop::Access Frame::access(int buffer, const Size& address, const Lanes& lanes) {
  loop::Access result{pointer(buffer), {}, {}, lanes.mask, lanes.active};
  const std::optional<Size> stride = address.slope(lanes.variable);
  if (stride && !varies(*stride, lanes) && !varies(address - *stride * lanes.variable, lanes)) {
    result.offset = evaluate(address - *stride * lanes.variable);
    result.stride = evaluate(*stride);
  } else {
    result.offset = evaluate(address, lanes, narrowest_type({address}, true));
  }
  return result;
}

Reg Frame::load(int buffer, const Size& address, ElementType type, const Lanes& lanes, const Guard& guard,
                bool invariant) {
  if (!varies(address, lanes) && !guard.per_lane) {
    return from_memory(builder_.load({memory_type(type)},
                                     {pointer(buffer), evaluate(address), {}, guard.uniform}, invariant),
                       type);
  }
  loop::Access where = access(buffer, address, lanes);
  where.mask = both(both(where.mask, guard.per_lane), guard.uniform);
  return from_memory(builder_.load({memory_type(type), lanes.count}, where, invariant), type);
}

void Frame::store(int buffer, const Size& address, ElementType type, Reg value, const Lanes& lanes) {
  const Reg stored = splat(to_memory(value, type), lanes.count);
  builder_.store(stored, lanes.count == 1 ? loop::Access{pointer(buffer), evaluate(address)}
                                          : access(buffer, address, lanes));
}

}  // namespace ferrule::lower
