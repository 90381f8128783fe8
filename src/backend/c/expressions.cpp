#include "backend/c/expressions.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "loop/rewrite.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"
#include "target/cost.hpp"

namespace ferrule::backend::c {
namespace {

using fmt::format;
using ir::BinaryOp;
using ir::UnaryOp;
using loop::Id;
using loop::Instruction;
using loop::Opcode;
using loop::Type;

constexpr int kUsualMaskBytes = 4;

bool is_mask(Type type) { return type.element == ElementType::Bool && type.lanes > 1; }
/// C does arithmetic on these as `int`, which may overflow.
bool is_narrow(Type type) {
  return type.lanes == 1 && is_integer(type.element) && byte_width(type.element) < 4;
}

bool is_finite(ElementType element, int64_t bits) {
  if (element == ElementType::F32) return std::isfinite(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  return element != ElementType::F64 || std::isfinite(std::bit_cast<double>(bits));
}

BinaryOp on_conditions(BinaryOp op) {
  if (op == BinaryOp::Max) return BinaryOp::Or;
  if (op == BinaryOp::Min || op == BinaryOp::Multiply) return BinaryOp::And;
  return op == BinaryOp::Add || op == BinaryOp::Subtract ? BinaryOp::Xor : op;
}

}  // namespace

Expressions::Expressions(Symbols& symbols, int64_t function)
    : symbols_(symbols),
      helpers_(symbols.helpers()),
      function_(symbols.program().functions[function]),
      own_type_(symbols.function_type(function)),
      uses_(find_uses(function_)),
      mask_bytes_(uses_.size()) {
  for (size_t id = 0; id < uses_.size(); ++id) {
    if (is_mask(function_.instructions[id].type)) mask_bytes_[id] = mask_bytes_of(function_.instructions[id]);
  }
}

/// A mask has the width of what was compared, so that it is rarely converted.
int Expressions::mask_bytes_of(const Instruction& instruction) const {
  for (const Id operand : instruction.operands) {
    const Instruction& source = at(operand);
    if (source.type.lanes == 1 || source.opcode == Opcode::Constant || source.opcode == Opcode::Splat)
      continue;
    return byte_width(type_of(operand).element);
  }
  const bool compares_numbers =
      instruction.opcode == Opcode::Compare && !is_mask(at(instruction.operands[0]).type);
  return compares_numbers ? byte_width(at(instruction.operands[0]).type.element) : kUsualMaskBytes;
}

Type Expressions::type_of(Id id) const {
  const Type type = at(id).type;
  return is_mask(type) ? Type{unsigned_type(mask_bytes_[id]), type.lanes} : held(type);
}

std::string Expressions::name_of(Id id) const {
  const Opcode opcode = at(id).opcode;
  if (opcode == Opcode::Shared) return "shared";  // The kernel's last argument.
  return format("{}{}",
                opcode == Opcode::For        ? "i"
                : opcode == Opcode::Variable ? "r"
                : opcode == Opcode::Stack    ? "local"
                                             : "v",
                id);
}

std::optional<int64_t> Expressions::uniform_integer(Id id) const {
  const Instruction& x = at(id);
  if (x.opcode != Opcode::Constant || x.immediates.size() != 1 || x.type.is_pointer ||
      !is_integer(x.type.element))
    return std::nullopt;
  const int unused = 64 - bit_width(x.type.element);
  return static_cast<int64_t>(static_cast<uint64_t>(x.immediates[0]) << unused) >> unused;
}

// Operands.

Expressions::Text Expressions::value(Id id) {
  const Instruction& instruction = at(id);
  if (instruction.opcode == Opcode::Argument) {
    const size_t position = instruction.immediates[0];
    const std::string own = helpers_.type(type_of(id));
    if (own_type_.types[position] == own) return {own_type_.names[position]};
    return {format("({}){}", own, own_type_.names[position]), Rank::Prefix};
  }
  return instruction.opcode == Opcode::Constant || uses_[id] == Use::Folded ? make(id) : Text{name_of(id)};
}

/// Only a mask may have another type than the one that is wanted.
Expressions::Text Expressions::value(Id id, Type type) {
  if (!is_mask(at(id).type)) return value(id);
  if (at(id).opcode == Opcode::Constant) return constant(at(id), type);
  return converted(value(id), with_sign(type_of(id)), type);
}

/// A small count needs no suffix where something else gives the type.
Expressions::Text Expressions::loosely(Id id, Type type) {
  const std::optional<int64_t> known = uniform_integer(id);
  if (known && type.lanes == 1 && *known >= 0 && *known <= INT32_MAX) return {std::to_string(*known)};
  return value(id, type);
}

std::string Expressions::assigned(Id id, Type type) { return loosely(id, type).text; }

std::string Expressions::passed(Id id, const std::string& c_type) {
  const Instruction& instruction = at(id);
  if (instruction.opcode == Opcode::Argument && own_type_.types[instruction.immediates[0]] == c_type)
    return own_type_.names[instruction.immediates[0]];
  const Text x = loosely(id, type_of(id));
  const bool needs_no_cast = instruction.opcode == Opcode::Function || c_type == helpers_.type(type_of(id)) ||
                             (uniform_integer(id) && x.rank == Rank::Atom);
  return needs_no_cast ? x.text : format("({}){}", c_type, x.within(Rank::Prefix));
}

std::string Expressions::call(std::string_view kind, Type type, const std::vector<std::string>& arguments) {
  return format("{}({})", helpers_.function(kind, type), fmt::join(arguments, ", "));
}

/// Of a vector, it keeps the bits.
Expressions::Text Expressions::cast(const Text& x, Type from, Type to) {
  return from == to ? x : Text{format("({}){}", helpers_.type(to), x.within(Rank::Prefix)), Rank::Prefix};
}

/// From and to the held forms of these types.
Expressions::Text Expressions::converted(const Text& x, Type from, Type to) {
  if (held(from) == held(to)) return x;
  const bool needs_sign = is_float(to.element) || byte_width(to.element) > byte_width(from.element);
  const Text source = needs_sign ? cast(x, held(from), from) : x;
  if (to.lanes == 1) return cast(source, from, held(to));
  return cast({format("__builtin_convertvector({}, {})", source.text, helpers_.type(to))}, to, held(to));
}

// Instructions.

Expressions::Text Expressions::make(Id id) {
  const Instruction& instruction = at(id);
  const Type type = type_of(id);
  const std::vector<Id>& x = instruction.operands;
  const int64_t immediate = instruction.immediates.empty() ? 0 : instruction.immediates[0];
  const auto each = [&] {
    return map_each(x, [&](Id operand) { return assigned(operand, type_of(operand)); });
  };
  switch (instruction.opcode) {
    case Opcode::Constant: return constant(instruction, type);
    case Opcode::Unary: return unary(instruction, type);
    case Opcode::Binary: return binary(instruction, type);
    case Opcode::Compare: return compare(instruction, type);
    case Opcode::Select: return select(instruction, type);
    case Opcode::Convert: return convert(instruction);
    case Opcode::Bitcast: return bitcast(instruction);
    case Opcode::Fma: return {call(immediate != 0 ? "multiply_add" : "fma", type, each())};
    case Opcode::ShortDot: {
      const target::ShortDot kind = kind_of(instruction);
      std::vector<std::string> operands = each();
      if (kind.right == ElementType::U8) std::swap(operands[0], operands[1]);
      return {call(kind.largest_right < INT8_MAX ? "dot_u8_small" : format("dot_{}", to_string(kind.left)),
                   type, operands)};
    }
    case Opcode::Splat:
      if (!is_mask(instruction.type)) return {call("splat", type, each())};
      return {"-" + call("splat", type, {passed(x[0], scalar_name(type))}), Rank::Prefix};
    case Opcode::Shuffle: return shuffle(instruction, type);
    case Opcode::Offset: return uniform_integer(x[1]) == 0 ? value(x[0]) : Text{call("at", type, each())};
    case Opcode::Load:
    case Opcode::Store: return access(instruction);
    case Opcode::Prefetch: return {call("prefetch", loop::kPointer, each())};
    case Opcode::Data:
      return {"(void*)" + symbols_.address({loop::Address::Kind::Data, immediate}), Rank::Prefix};
    case Opcode::Global:
      return {"(void*)" + symbols_.address({loop::Address::Kind::Global, immediate}), Rank::Prefix};
    case Opcode::Function: return {symbols_.address({loop::Address::Kind::Function, immediate})};
    case Opcode::Get: return {name_of(x[0])};
    case Opcode::Call:
      return invoke(symbols_.address({loop::Address::Kind::Function, immediate}),
                    symbols_.function_type(immediate), instruction);
    case Opcode::Position: {
      static constexpr std::array kQuestions{"get_local_id", "get_group_id", "get_num_groups"};
      return {format("(uint64_t){}(0)", kQuestions.at(immediate)), Rank::Prefix};
    }
    case Opcode::Barrier: return {"barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)"};
    case Opcode::AtomicAdd: {
      const std::vector<std::string> all = each();
      return {format("{}({}, {}, {})", helpers_.function("add_atomically", type, at(x[1]).type), all[1],
                     all[2], all[0])};
    }
    case Opcode::Runtime:
      // Any other is OpenCL's own.
      if (!instruction.symbol.starts_with("ferrule_"))
        return {format("{}({})", instruction.symbol, fmt::join(each(), ", "))};
      return invoke(symbols_.runtime(instruction.symbol), runtime_type(instruction.symbol), instruction);
    default: FERRULE_BUG("the opcode {} is no expression in C", static_cast<int>(instruction.opcode));
  }
}

Expressions::Text Expressions::constant(const Instruction& instruction, Type type) {
  if (type.is_pointer) return {format("({})0", scalar_name(type)), Rank::Prefix};
  const int64_t first = instruction.immediates[0];
  if (instruction.type == loop::kIndex && first < 0 && first >= -INT32_MAX)
    return {format("(uint64_t){}", first), Rank::Prefix};
  const auto lanes = map_each(instruction.immediates, [&](int64_t bits) {
    if (is_mask(instruction.type)) bits = -(bits & 1);
    if (is_finite(type.element, bits)) return literal(type.element, bits);
    return call("from_bits", {type.element}, {literal(without_sign(type).element, bits)});
  });
  if (type.lanes > 1) return {call(lanes.size() == 1 ? "splat" : "make", type, lanes)};
  if (is_narrow(type)) return {format("({}){}", scalar_name(type), lanes[0]), Rank::Prefix};
  return {lanes[0], lanes[0].starts_with('-') ? Rank::Prefix : Rank::Atom};
}

Expressions::Text Expressions::unary(const Instruction& instruction, Type type) {
  const Text x = value(instruction.operands[0], type);
  const auto apply = [&](std::string_view kind) { return Text{call(kind, type, {x.text})}; };
  const auto prefix = [&](std::string_view sign) {
    return Text{format("{}{}{}", is_narrow(type) ? format("({})", scalar_name(type)) : "", sign,
                       x.within(Rank::Atom)),
                Rank::Prefix};
  };
  const auto op = static_cast<UnaryOp>(instruction.immediates[0]);
  switch (op) {
    case UnaryOp::Negate: return prefix("-");
    case UnaryOp::Not:
      return type.element == ElementType::Bool ? Text{prefix("!").text, Rank::Loose} : prefix("~");
    case UnaryOp::Abs: return apply("abs");
    case UnaryOp::PopCount: return apply("count_ones");
    case UnaryOp::LeadingZeros: return apply("leading_zeros");
    case UnaryOp::Floor: return apply("floor");
    case UnaryOp::Ceil: return apply("ceil");
    case UnaryOp::RoundEven: return apply("round");
    case UnaryOp::Sqrt: return apply("sqrt");
    default: FERRULE_BUG("the loop IR has no {}", to_string(op));
  }
}

Expressions::Text Expressions::binary(const Instruction& instruction, Type type) {
  auto op = static_cast<BinaryOp>(instruction.immediates[0]);
  if (instruction.type.element == ElementType::Bool) op = on_conditions(op);
  const auto apply = [&](std::string_view kind) {
    return Text{call(kind, instruction.type,
                     map_each(instruction.operands, [&](Id x) { return assigned(x, type); }))};
  };
  switch (op) {
    case BinaryOp::Max: return apply("max");
    case BinaryOp::Min: return apply("min");
    case BinaryOp::Remainder: return apply("remainder");
    case BinaryOp::Divide:
      return is_float(type.element) && !symbols_.is_for_devices() ? infix(instruction, op, type)
                                                                  : apply("divide");
    case BinaryOp::Multiply:
      return is_float(type.element) && symbols_.is_for_devices() ? apply("multiply")
                                                                 : infix(instruction, op, type);
    case BinaryOp::ShiftLeft:
    case BinaryOp::ShiftRightLogical:
    case BinaryOp::ShiftRightArithmetic: return shift(instruction, type);
    default: return infix(instruction, op, type);
  }
}

Expressions::Text Expressions::infix(const Instruction& instruction, BinaryOp op, Type type) {
  static const std::map<BinaryOp, std::pair<char, Rank>> kOperators{
      {BinaryOp::Add, {'+', Rank::Sum}},          {BinaryOp::Subtract, {'-', Rank::Sum}},
      {BinaryOp::Multiply, {'*', Rank::Product}}, {BinaryOp::Divide, {'/', Rank::Product}},
      {BinaryOp::And, {'&', Rank::Loose}},        {BinaryOp::Or, {'|', Rank::Loose}},
      {BinaryOp::Xor, {'^', Rank::Loose}}};
  auto [sign, rank] = kOperators.at(op);
  const Id first = instruction.operands[0];
  const Id second = instruction.operands[1];
  Text a = at(second).opcode == Opcode::Constant ? value(first, type) : loosely(first, type);
  Text b = loosely(second, type);
  const std::optional<int64_t> known = uniform_integer(second);
  if (op == BinaryOp::Add && type.lanes == 1 && known && *known < 0 && *known >= -INT32_MAX) {
    sign = '-';
    b = {std::to_string(-*known)};
  }
  const Type wide{ElementType::U32};
  if (is_narrow(type)) a = cast(a, type, wide);
  const Text result{format("{} {} {}", a.within(rank == Rank::Loose ? Rank::Prefix : rank), sign,
                           b.within(rank == Rank::Sum ? Rank::Product : Rank::Prefix)),
                    rank};
  return is_narrow(type) ? cast(result, wide, type) : result;
}

/// The loop IR leaves a shift past the width unspecified, but C leaves it undefined.
Expressions::Text Expressions::shift(const Instruction& instruction, Type type) {
  const auto op = static_cast<BinaryOp>(instruction.immediates[0]);
  const int last = bit_width(type.element) - 1;
  const Type shifted = op == BinaryOp::ShiftRightArithmetic ? with_sign(type) : type;
  const Type working = is_narrow(type) && op == BinaryOp::ShiftLeft ? Type{ElementType::U32} : shifted;
  const std::optional<int64_t> known = uniform_integer(instruction.operands[1]);
  const std::string count =
      known
          ? std::to_string(*known & last)
          : cast({format("{} & {}", value(instruction.operands[1]).within(Rank::Prefix), last), Rank::Loose},
                 type, type.lanes > 1 ? shifted : type)
                .within(Rank::Prefix);
  const Text x = cast(value(instruction.operands[0]), type, working);
  const Text result{
      format("{} {} {}", x.within(Rank::Prefix), op == BinaryOp::ShiftLeft ? "<<" : ">>", count),
      Rank::Loose};
  return cast(result, is_narrow(type) ? Type{ElementType::I32} : working, type);
}

Expressions::Text Expressions::compare(const Instruction& instruction, Type type) {
  static constexpr std::array kSigns{"==", "!=", "<", "<=", ">", ">="};
  static constexpr std::array kKinds{"equal", "unequal", "less", "at_most", "greater", "at_least"};
  const size_t op = instruction.immediates[0];
  const std::vector<Id>& x = instruction.operands;
  Type compared = at(x[0]).type;
  if (compared.element == ElementType::Bool) compared = type.lanes > 1 ? type : Type{ElementType::U32};
  // In a function, no compiler warns that the outcome is known.
  if (type.lanes == 1 && is_integer(compared.element) && !compared.is_pointer)
    return {call(kKinds.at(op), compared, {assigned(x[0], compared), assigned(x[1], compared)})};
  const auto side = [&](Id id) {
    return cast(value(id, type), held(compared), compared).within(Rank::Prefix);
  };
  const Text outcome{format("{} {} {}", side(x[0]), kSigns.at(op), side(x[1])), Rank::Loose};
  return type.lanes > 1 ? cast(outcome, with_sign(type), type) : outcome;
}

/// Whether a compiler may see `(a & k) | (b & ~k)` in it, in lanes that AVX-512 can mask.
bool Expressions::may_merge_bits(Id id) const {
  const Instruction& instruction = at(id);
  if (instruction.type.is_pointer || byte_width(instruction.type.element) < 4) return false;
  if (instruction.opcode == Opcode::Bitcast) return may_merge_bits(instruction.operands[0]);
  const auto is = [](const Instruction& each, BinaryOp op) {
    return each.opcode == Opcode::Binary && each.immediates[0] == static_cast<int>(op);
  };
  return is(instruction, BinaryOp::Or) || is(instruction, BinaryOp::Xor) ||
         (is(instruction, BinaryOp::Add) &&
          std::ranges::any_of(instruction.operands, [&](Id x) { return is(at(x), BinaryOp::And); }));
}

Expressions::Text Expressions::select(const Instruction& instruction, Type type) {
  const std::vector<Id>& x = instruction.operands;
  // A call computes both choices, so that what `apart` adds can move out of a loop.
  if (type.lanes > 1 || may_merge_bits(x[1]) || may_merge_bits(x[2])) {
    const auto choice = [&](Id id) {
      const std::string text = value(id, type).text;
      return may_merge_bits(id) ? call("apart", type, {text}) : text;
    };
    const Text condition = type.lanes > 1 ? value(x[0], without_sign(type)) : value(x[0]);
    return {call("select", type, {condition.text, choice(x[1]), choice(x[2])})};
  }
  return {format("{} ? {} : {}", value(x[0]).within(Rank::Prefix), value(x[1]).within(Rank::Sum),
                 value(x[2]).within(Rank::Sum)),
          Rank::Loose};
}

Expressions::Text Expressions::convert(const Instruction& instruction) {
  const Type from = at(instruction.operands[0]).type;
  const Type to = instruction.type;
  const Text x = value(instruction.operands[0]);
  if (to.lanes > 1 || !is_float(from.element) || is_float(to.element)) return converted(x, from, to);
  return {format("{}({})",
                 helpers_.function(is_signed(to.element) ? "signed_from" : "unsigned_from", held(to), from),
                 x.text)};
}

Expressions::Text Expressions::bitcast(const Instruction& instruction) {
  const Type from = type_of(instruction.operands[0]);
  const Type to = held(instruction.type);
  const Text x = value(instruction.operands[0]);
  if (from == to || to.lanes > 1 || from.lanes > 1) return cast(x, from, to);
  return {is_float(to.element) ? call("from_bits", to, {x.text}) : call("bits", from, {x.text})};
}

Expressions::Text Expressions::shuffle(const Instruction& instruction, Type type) {
  const std::vector<Id>& x = instruction.operands;
  if (type.lanes == 1) {
    const std::string lane = format("{}[{}]", value(x[0]).within(Rank::Atom), instruction.immediates[0]);
    return type.element == ElementType::Bool ? Text{lane + " != 0", Rank::Loose} : Text{lane};
  }
  const Type source{type.element, at(x[0]).type.lanes};
  const auto lanes =
      map_each(instruction.immediates, [&](int64_t lane) { return lane % (source.lanes * std::ssize(x)); });
  return {format("__builtin_shufflevector({}, {}, {})", value(x[0], source).text,
                 value(x.back(), source).text, fmt::join(lanes, ", "))};
}

Expressions::Text Expressions::access(const Instruction& instruction) {
  const bool stores = instruction.opcode == Opcode::Store;
  const std::vector<Id> x = subrange(instruction.operands, stores ? 1 : 0);
  const Type type = held(instruction.type);
  const Type offset = at(x[1]).type;
  Layout layout{.active = static_cast<int>(instruction.immediates[0]), .has_mask = x.size() > 3};
  std::vector<std::string> arguments{
      value(x[0]).text, offset.lanes > 1
                            ? value(x[1]).text
                            : converted(loosely(x[1], offset), with_sign(offset), loop::kIndex).text};
  if (offset.lanes > 1) layout.kind = Layout::Kind::Indices;
  if (has_stride(function_, instruction)) {
    const std::optional<int64_t> known = uniform_integer(x[2]);
    // Other strides need no function of their own.
    if (known && *known >= -1 && *known <= target::kLongestShuffledStride) {
      layout.stride = *known;
    } else {
      layout.kind = Layout::Kind::GivenStride;
      arguments.push_back(assigned(x[2], loop::kIndex));
    }
  }
  if (layout.has_mask && type.lanes > 1) arguments.push_back(value(x[3], without_sign(type)).text);
  if (stores) arguments.push_back(assigned(instruction.operands[0], type));
  if (type.lanes > 1) {
    const std::string name = helpers_.access(
        stores, type, layout, offset.lanes > 1 ? std::optional(with_sign(offset)) : std::nullopt);
    return {format("{}({})", name, fmt::join(arguments, ", "))};
  }
  const std::optional<Type> address = symbols_.is_opencl() ? std::optional(at(x[0]).type) : std::nullopt;
  const std::string move = format("{}({})", helpers_.function(stores ? "store" : "load", type, address),
                                  fmt::join(arguments, ", "));
  if (!layout.has_mask) return {move};
  return {
      format("{} ? {} : ({})0", value(x[3]).within(Rank::Prefix), move, stores ? "void" : scalar_name(type)),
      Rank::Loose};
}

Expressions::Text Expressions::invoke(const std::string& name, const FunctionType& type,
                                      const Instruction& instruction) {
  FERRULE_CHECK(type.types.size() == instruction.operands.size());
  std::vector<std::string> arguments(type.types.size());
  for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = passed(instruction.operands[i], type.types[i]);
  const std::string own = scalar_name(held(instruction.type));
  const bool is_used = uses_[&instruction - function_.instructions.data()] == Use::Named;
  return {format("{}{}({})", is_used && own != type.result ? "(" + own + ")" : "", name,
                 fmt::join(arguments, ", "))};
}

}  // namespace ferrule::backend::c
