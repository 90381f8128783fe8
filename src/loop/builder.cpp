#include "loop/builder.hpp"

#include <bit>
#include <numeric>

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::loop {
namespace {

std::vector<Id> ids(const Regs& regs) {
  return map_each(regs, [](Reg reg) { return reg.id; });
}

size_t hash(const Instruction& instruction) {
  size_t seed = hash_combine(static_cast<size_t>(instruction.opcode), instruction.type.lanes);
  for (const Id operand : instruction.operands) seed = hash_combine(seed, operand);
  for (const int64_t immediate : instruction.immediates) seed = hash_combine(seed, immediate);
  return seed;
}

std::vector<int64_t> sequence(int64_t first, int count) {
  std::vector<int64_t> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

Regs aligned(Regs regs) {
  const int lanes = std::ranges::max(regs, {}, &Reg::lanes).lanes();
  for (Reg& reg : regs) reg = splat(reg, lanes);
  return regs;
}

}  // namespace

Builder::Builder() { scopes_.push_back({scope_count_++, false, {}}); }

Function Builder::finish() {
  FERRULE_CHECK(scopes_.size() == 1);
  function_.body = std::move(scopes_.back().block);
  return std::move(function_);
}

Reg Builder::append(Instruction instruction, int depth) {
  const auto id = static_cast<Id>(function_.instructions.size());
  for (const Id operand : instruction.operands) FERRULE_CHECK(is_visible({this, operand}));
  function_.instructions.push_back(std::move(instruction));
  positions_.push_back({depth, depth < 0 ? 0 : scopes_[depth].serial});
  if (depth >= 0) scopes_[depth].block.push_back(id);
  return {this, id};
}

Reg Builder::shared(Instruction instruction, int depth) {
  const size_t key = hash(instruction);
  for (auto [known, end] = known_.equal_range(key); known != end;) {
    const Reg candidate{this, known->second};
    if (!is_visible(candidate)) {
      known = known_.erase(known);
    } else if (candidate.definition() == instruction) {
      return candidate;
    } else {
      ++known;
    }
  }
  const Reg reg = append(std::move(instruction), depth);
  known_.emplace(key, reg.id);
  return reg;
}

bool Builder::is_visible(Reg reg) const {
  const auto [depth, serial] = positions_.at(reg.id);
  return reg.builder == this && (depth < 0 || (depth < scopes_.size() && scopes_[depth].serial == serial));
}

Reg Builder::argument(Type type) {
  function_.arguments.push_back(type);
  return append({Opcode::Argument, type, {}, {std::ssize(function_.arguments) - 1}}, -1);
}

Reg Builder::bits(Type type, std::vector<int64_t> lanes) {
  return shared({Opcode::Constant, type, {}, std::move(lanes)}, -1);
}

Reg Builder::number(Type type, double value) {
  if (type.element == ElementType::F32)
    return bits(type, {std::bit_cast<int32_t>(static_cast<float>(value))});
  return bits(
      type, {type.element == ElementType::F64 ? std::bit_cast<int64_t>(value) : static_cast<int64_t>(value)});
}

Reg Builder::ramp(Type type) { return bits(type, sequence(0, type.lanes)); }

Reg Builder::pure(Opcode opcode, Type type, const Regs& operands, std::vector<int64_t> immediates) {
  int needed = 0;
  for (const Reg operand : operands) {
    FERRULE_CHECK(operand.builder == this);
    needed = std::max(needed, positions_[operand.id].depth);
  }
  int depth = static_cast<int>(scopes_.size()) - 1;
  while (depth > needed && scopes_[depth].hoists) --depth;
  return shared({opcode, type, ids(operands), std::move(immediates)}, depth);
}

Reg Builder::effect(Opcode opcode, Type type, const Regs& operands, std::vector<int64_t> immediates) {
  return append({opcode, type, ids(operands), std::move(immediates)}, static_cast<int>(scopes_.size()) - 1);
}

Reg Builder::address(Address of) {
  switch (of.kind) {
    case Address::Kind::Null: return bits(kPointer, {0});
    case Address::Kind::Data: return pure(Opcode::Data, kPointer, {}, {of.number});
    case Address::Kind::Global: return pure(Opcode::Global, kPointer, {}, {of.number});
    case Address::Kind::Function: return pure(Opcode::Function, kPointer, {}, {of.number});
  }
  FERRULE_BUG("unknown kind of address");
}

Reg Builder::runtime(std::string symbol, Type result, const Regs& arguments) {
  const Reg call = effect(Opcode::Runtime, result, arguments);
  function_.instructions[call.id].symbol = std::move(symbol);
  return call;
}

Regs Builder::access_operands(const Access& access, int lanes) {
  Regs operands{access.pointer, access.offset, access.stride ? access.stride : index(1)};
  if (access.mask) operands.push_back(splat(access.mask, lanes));
  return operands;
}

Reg Builder::load(Type type, const Access& access, bool invariant) {
  const Regs operands = access_operands(access, type.lanes);
  const int active = access.active > 0 ? access.active : type.lanes;
  return invariant ? pure(Opcode::Load, type, operands, {active})
                   : effect(Opcode::Load, type, operands, {active});
}

void Builder::store(Reg value, const Access& access) {
  effect(Opcode::Store, value.type(), joined({value}, access_operands(access, value.lanes())),
         {access.active > 0 ? access.active : value.lanes()});
}

Reg Builder::variable(Reg initial) {
  const Reg result = effect(Opcode::Variable, initial.type(), {});
  set(result, initial);
  return result;
}

void Builder::set(Reg variable, Reg value) {
  value = splat(value, variable.lanes());
  FERRULE_CHECK(value.type() == variable.type());
  effect(Opcode::Set, variable.type(), {variable, value});
}

Reg Builder::nest(Instruction instruction, bool hoist, const std::vector<std::function<void(Reg)>>& bodies) {
  // It joins its block only when complete, after whatever was hoisted out of it.
  const Reg reg = append(std::move(instruction), -1);
  for (const auto& body : bodies) {
    scopes_.push_back({scope_count_++, hoist, {}});
    positions_[reg.id] = {static_cast<int>(scopes_.size()) - 1, scopes_.back().serial};
    body(reg);
    function_.instructions[reg.id].blocks.push_back(std::move(scopes_.back().block));
    scopes_.pop_back();
  }
  scopes_.back().block.push_back(reg.id);
  return reg;
}

void Builder::for_each(Reg count, const std::function<void(Reg)>& body, bool hoist) {
  nest({Opcode::For, kIndex, {count.id}}, hoist, {body});
}

void Builder::forever(const std::function<void()>& body) {
  nest({Opcode::Forever}, true, {[&](Reg) { body(); }});
}

void Builder::if_then(Reg condition, const std::function<void()>& then,
                      const std::function<void()>& otherwise) {
  std::vector<std::function<void(Reg)>> bodies{[&](Reg) { then(); }};
  if (otherwise) bodies.emplace_back([&](Reg) { otherwise(); });
  nest({Opcode::If, {}, {condition.id}, {0}}, false, bodies);
}

void Builder::if_rarely(Reg condition, const std::function<void()>& then) {
  nest({Opcode::If, {}, {condition.id}, {1}}, false, {[&](Reg) { then(); }});
}

std::optional<int64_t> constant_integer(Reg x) {
  const Instruction& definition = x.definition();
  if (definition.opcode != Opcode::Constant || definition.immediates.size() != 1 || is_float(x.element())) {
    return std::nullopt;
  }
  return definition.immediates[0];
}

Reg Operand::beside(const Operand& other) const {
  FERRULE_CHECK(reg_ || other.reg_);
  return reg_ ? reg_ : other.reg_.builder->number({other.reg_.element()}, number_);
}

Reg splat(Reg x, int lanes) {
  if (x.lanes() == lanes) return x;
  FERRULE_CHECK(x.lanes() == 1);
  if (x.definition().opcode == Opcode::Constant)
    return x.builder->bits({x.element(), lanes}, x.definition().immediates);
  return x.builder->pure(Opcode::Splat, {x.element(), lanes}, {x});
}

Reg shuffle(Reg x, std::vector<int64_t> lanes) {
  const Type type{x.element(), static_cast<int>(lanes.size())};
  return x.builder->pure(Opcode::Shuffle, type, {x}, std::move(lanes));
}

Reg interleaved(const Regs& vectors) {
  if (vectors.size() == 1) return vectors[0];
  std::array<Regs, 2> alternate;
  for (size_t i = 0; i < vectors.size(); ++i) alternate[i % 2].push_back(vectors[i]);
  const Regs pair{interleaved(alternate[0]), interleaved(alternate[1])};
  const int count = pair[0].lanes();
  return pair[0].builder->pure(
      Opcode::Shuffle, {pair[0].element(), 2 * count}, pair,
      map_each(sequence(0, 2 * count), [&](int64_t lane) { return lane / 2 + lane % 2 * count; }));
}

Regs transposed(Regs rows) {
  const int count = static_cast<int>(rows.size());
  for (Reg& row : rows) row = splat(row, count);
  // Each round exchanges one bit of the row's number with that bit of the lane's.
  for (int bit = 1; bit < count; bit *= 2) {
    std::vector<int64_t> low(count);
    std::vector<int64_t> high(count);
    for (int lane = 0; lane < count; ++lane) {
      low[lane] = (lane & bit) == 0 ? lane : count + lane - bit;
      high[lane] = low[lane] + bit;
    }
    for (int i = 0; i < count; ++i) {
      if ((i & bit) != 0) continue;
      const Regs pair{rows[i], rows[i + bit]};
      rows[i] = pair[0].builder->pure(Opcode::Shuffle, pair[0].type(), pair, low);
      rows[i + bit] = pair[0].builder->pure(Opcode::Shuffle, pair[0].type(), pair, high);
    }
  }
  return rows;
}

Reg unary(ir::UnaryOp op, Reg x) {
  return x.builder->pure(Opcode::Unary, x.type(), {x}, {static_cast<int>(op)});
}

Reg binary(ir::BinaryOp op, const Operand& a, const Operand& b) {
  const Regs operands = aligned({a.beside(b), b.beside(a)});
  FERRULE_CHECK(operands[0].type() == operands[1].type());
  // Address arithmetic is full of these.
  if (op == ir::BinaryOp::Add || op == ir::BinaryOp::Multiply) {
    const int64_t identity = op == ir::BinaryOp::Add ? 0 : 1;
    if (constant_integer(operands[0]) == identity) return operands[1];
    if (constant_integer(operands[1]) == identity) return operands[0];
  }
  return operands[0].builder->pure(Opcode::Binary, operands[0].type(), operands, {static_cast<int>(op)});
}

Reg compare(ir::CompareOp op, const Operand& a, const Operand& b) {
  const Regs operands = aligned({a.beside(b), b.beside(a)});
  FERRULE_CHECK(operands[0].type() == operands[1].type());
  return operands[0].builder->pure(Opcode::Compare, {ElementType::Bool, operands[0].lanes()}, operands,
                                   {static_cast<int>(op)});
}

Reg select(Reg condition, const Operand& if_true, const Operand& if_false) {
  const Regs operands = aligned({condition, if_true.beside(if_false), if_false.beside(if_true)});
  FERRULE_CHECK(operands[1].type() == operands[2].type());
  return condition.builder->pure(Opcode::Select, operands[1].type(), operands);
}

Reg convert(Reg x, ElementType to) {
  return x.element() == to ? x : x.builder->pure(Opcode::Convert, {to, x.lanes()}, {x});
}

Reg bitcast(Reg x, ElementType to) {
  FERRULE_CHECK(byte_width(to) == byte_width(x.element()));
  return x.element() == to ? x : x.builder->pure(Opcode::Bitcast, {to, x.lanes()}, {x});
}

Reg fma(Reg a, const Operand& b, const Operand& c) {
  if (!is_float(a.element())) return a * b + c;
  const Regs operands = aligned({a, b.beside(a), c.beside(a)});
  return a.builder->pure(Opcode::Fma, operands[0].type(), operands);
}

Reg tame_quotient(Reg a, Reg b) {
  return a.builder->pure(Opcode::Binary, a.type(), {a, b}, {static_cast<int>(ir::BinaryOp::Divide), 1});
}

Reg multiply_add(Reg a, Reg b, Reg c) {
  if (!is_float(a.element())) return a * b + c;
  const Regs operands = aligned({a, b, c});
  return a.builder->pure(Opcode::Fma, operands[0].type(), operands, {1});
}

Reg short_dot(const target::ShortDot& kind, Reg left, Reg right, Reg totals) {
  Builder& b = *totals.builder;
  const auto words = [&](Reg x) {
    return b.pure(Opcode::Bitcast, {ElementType::I32, x.lanes() * byte_width(x.element()) / 4}, {x});
  };
  return b.pure(Opcode::ShortDot, totals.type(), {splat(words(left), totals.lanes()), words(right), totals},
                {static_cast<int>(kind.left), static_cast<int>(kind.right), kind.largest_right});
}

Reg half(HalfOp op, Reg x) {
  // What is only moved keeps its bits.
  if (const Instruction& source = x.definition(); source.opcode == Opcode::Half && op == HalfOp::Encode &&
                                                  source.immediates[0] == static_cast<int>(HalfOp::Decode))
    return {x.builder, source.operands[0]};
  const ElementType to = op == HalfOp::Encode ? ElementType::U16 : ElementType::F32;
  return x.builder->pure(Opcode::Half, {to, x.lanes()}, {x}, {static_cast<int>(op)});
}

Reg across_lanes(Reg x, const std::function<Reg(Reg, Reg)>& combine) {
  for (int half = x.lanes() / 2; half > 0; half /= 2) {
    const Reg low = shuffle(x, sequence(0, half));
    x = combine(low, shuffle(x, sequence(half, half)));
  }
  return x;
}

Reg both(Reg a, Reg b) {
  if (a && b) return a & b;
  return a ? a : b;
}

Reg operator>>(Reg a, const Operand& b) {
  return binary(is_signed(a.element()) ? ir::BinaryOp::ShiftRightArithmetic : ir::BinaryOp::ShiftRightLogical,
                a, b);
}

}  // namespace ferrule::loop
