#include "library/random.hpp"

#include <array>
#include <cmath>
#include <numbers>

#include "library/indexing.hpp"
#include "library/precision.hpp"
#include "library/slopes.hpp"
#include "support/error.hpp"

namespace ferrule::library {
namespace {

using namespace ir;
using enum ElementType;

constexpr std::string_view kMarker = "random_key";

/// The variable, which nothing defines, keeps the key from being taken for a constant.
Value open_key(Graph& graph) {
  return composite(std::string(kMarker), {}, {integer(graph, U64, 0)},
                   [&](const Values&) { return Values{size_value(graph, Size::variable("#key"), U64)}; })[0];
}

/// An element's counter is its row-major position.
Values random_words(Graph& graph, const Shape& shape) {
  Value counter = full(graph, {U64, shape}, 0);
  for (int k = 0; k < shape.size(); ++k)
    counter = counter * size_value(graph, shape[k], U64) + iota(graph, {U64, shape}, k);
  return threefry(open_key(graph), counter);
}

int digits_of(ElementType type) {
  if (!is_float(type)) fail("it cannot draw {} from this distribution; draw real floats", to_string(type));
  return type == F64 ? 53 : (type == F32 ? 24 : (type == F16 ? 11 : 8));
}

/// The fraction that has the leading `digits` bits of `word`.
Value fraction_of(Value word, int digits, ElementType type) {
  const Value leading = word >> (bit_width(word.element()) - digits);
  return convert(convert(leading, signed_type(byte_width(word.element()))), type) * std::ldexp(1.0, -digits);
}

/// Strictly between 0 and 1.
Value open_fraction_of(Value word, ElementType type) {
  const int digits = digits_of(type) - 1;
  return fraction_of(word, digits, type) + std::ldexp(0.5, -digits);
}

}  // namespace

Values threefry(Value key, Value counter) {
  constexpr std::array kRotations{13, 15, 26, 6, 17, 29, 16, 24};
  constexpr uint32_t kParity = 0x1BD11BDA;
  Values keys{convert(key, U32), convert(key >> 32, U32)};
  keys.push_back(keys[0] ^ keys[1] ^ kParity);
  Values x{convert(counter, U32) + keys[0], convert(counter >> 32, U32) + keys[1]};
  for (int round = 0; round < 20; ++round) {
    x[0] = x[0] + x[1];
    const Value raised = x[1] << kRotations[round % 8];
    x[1] = (raised | (x[1] >> (32 - kRotations[round % 8]))) ^ x[0];
    if (round % 4 != 3) continue;
    const int injection = round / 4 + 1;
    x = {x[0] + keys[injection % 3], x[1] + keys[(injection + 1) % 3] + injection};
  }
  return x;
}

Value from_words(Value low, Value high) {
  const Value upper = convert(high, U64) << 32;
  return upper | convert(low, U64);
}

bool is_open_key(const Node& node) { return node.as<Composite>() && node.as<Composite>()->name == kMarker; }

Value random_bits(Graph& graph, const Shape& shape) {
  const Values words = random_words(graph, shape);
  return from_words(words[0], words[1]);
}

Value random_uniform(Graph& graph, const Type& type) {
  const int digits = digits_of(type.element);
  if (type.element == F64) return fraction_of(random_bits(graph, type.shape), digits, F64);
  return convert(fraction_of(random_words(graph, type.shape)[0], digits, F32), type.element);
}

/// By Box and Muller's method.
Value random_normal(Graph& graph, const Type& type) {
  const ElementType wide = is_half(type.element) ? F32 : type.element;
  const Values words = wide == F64 ? Values{random_bits(graph, type.shape), random_bits(graph, type.shape)}
                                   : random_words(graph, type.shape);
  const Value radius = sqrt(log(open_fraction_of(words[0], wide)) * -2);
  return radius * cos(open_fraction_of(words[1], wide) * (2 * std::numbers::pi));
}

Value random_exponential(Graph& graph, const Type& type) {
  const ElementType wide = is_half(type.element) ? F32 : type.element;
  return -log(open_fraction_of(
      wide == F64 ? random_bits(graph, type.shape) : random_words(graph, type.shape)[0], wide));
}

Value random_bernoulli(Value probabilities) {
  const Value wide = widened(probabilities);
  return random_uniform(wide.graph(), wide.type()) < wide;
}

Value random_choices(Value weights, const Size& count) {
  const Value ends = cumulative(BinaryOp::Add, convert(weights, F64), 1);
  const Shape pairs{weights.extent(0), count, weights.extent(1)};
  const Value total = broadcast(reduce(BinaryOp::Max, ends, {1}), {pairs[0], count}, {0});
  const Value drawn = random_uniform(weights.graph(), total.type()) * total;
  return sum(convert(broadcast(ends, pairs, {0, 2}) <= broadcast(drawn, pairs, {0, 1}), I64), {2});
}

Dropped dropout(Value x, Value ratio, int axes) {
  const Value wide = widened(x);
  const Value rest = with_no_slope(1 - convert(ratio, real_type(wide.element())));
  const Shape own(x.shape().begin(), x.shape().begin() + axes);
  const Value is_kept = along(random_bernoulli(broadcast_to(rest, own)), x, axis_range(0, axes));
  return {convert(wide * convert(select(is_kept, 1 / rest, 0), wide.element()), x.element()), is_kept};
}

}  // namespace ferrule::library
