// Counter-based random bits (Salmon, Moraes, Dror and Shaw, 2011), laid out as XLA lays them out, so that a
// key gives the numbers that it gives in JAX.
#include <array>

#include "import/stablehlo/site.hpp"
#include "library/random.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;
using enum ElementType;
using library::from_words;

struct Generated {
  Values state;  ///< U64 scalars: the key, then the counter.
  Value bits;    ///< U64 if so many bits were asked for, and otherwise U32.
};

Value low_word(Value x) { return convert(x, U32); }
Value high_word(Value x) { return convert(x >> 32, U32); }

Values philox(Value key, Value counter_low, Value counter_high) {
  constexpr std::array<uint32_t, 2> kMultipliers{0xD2511F53, 0xCD9E8D57};
  constexpr std::array<uint32_t, 2> kKeySteps{0x9E3779B9, 0xBB67AE85};
  Values keys{low_word(key), high_word(key)};
  Values x{low_word(counter_low), high_word(counter_low), low_word(counter_high), high_word(counter_high)};
  for (int round = 0; round < 10; ++round) {
    const Value first = convert(x[0], U64) * kMultipliers[0];
    const Value second = convert(x[2], U64) * kMultipliers[1];
    x = {high_word(second) ^ x[1] ^ keys[0], low_word(second), high_word(first) ^ x[3] ^ keys[1],
         low_word(first)};
    keys = {keys[0] + kKeySteps[0], keys[1] + kKeySteps[1]};
  }
  return x;
}

Generated generate_philox(const Values& state, const Shape& shape, bool wide) {
  Graph& graph = state[0].graph();
  const Size count = element_count(shape);
  const int per_block = wide ? 2 : 4;
  const Size blocks = ceil_div(count, Size(per_block));
  // With a state of two words, the key doubles as the counter's upper half.
  const Value high = state[state.size() > 2 ? 2 : 0];
  const auto advanced = [&](Value steps) {
    const Value low = state[1] + steps;
    return Values{low, high + convert(low < state[1], U64)};
  };
  const Values counters = advanced(iota(graph, {U64, {blocks}}, 0));
  Values words = philox(state[0], counters[0], counters[1]);
  if (wide) words = {from_words(words[0], words[1]), from_words(words[2], words[3])};
  return {subrange(joined({state[0]}, advanced(size_value(graph, blocks, U64))), 0, state.size()),
          slice_axis(reshape(stack(words, 1), {blocks * per_block}), 0, 0, count)};
}

/// The axis along which the two words of a block are neighbours: the first even one, or else the longest.
int paired_axis(const Shape& shape) {
  if (!is_static(shape)) fail("THREE_FRY bits need a static shape; export with fixed sizes");
  const Dims dims = to_dims(shape);
  const auto even = std::ranges::find_if(dims, [](int64_t dim) { return dim % 2 == 0; });
  return static_cast<int>((even != dims.end() ? even : std::ranges::max_element(dims)) - dims.begin());
}

Generated generate_threefry(const Values& state, Shape shape, bool wide) {
  Graph& graph = state[0].graph();
  if (shape.empty()) shape = {1};
  const int axis = wide ? 0 : paired_axis(shape);
  Shape blocks = shape;
  if (!wide) blocks[axis] = ceil_div(shape[axis], Size(2));
  const Value counters = reshape(iota(graph, {U64, {element_count(blocks)}}, 0), blocks) + state[1];
  const Values words = library::threefry(state[0], counters);
  const Values next =
      joined({state[0], state[1] + size_value(graph, element_count(blocks), U64)}, subrange(state, 2));
  if (wide) return {next, from_words(words[0], words[1])};
  blocks[axis] *= 2;
  return {next, slice_axis(reshape(stack(words, axis + 1), blocks), axis, 0, shape[axis])};
}

Values lower_bit_generator(Site& site, const Shape& shape) {
  const Value words = site.operand(0);
  const ElementType type = site.result_type(1).element;
  if (words.element() != U64 || (words.shape() != Shape{2} && words.shape() != Shape{3}))
    fail("its state must be two or three u64");
  if (type == Bool || is_complex(type)) fail("it cannot give {}", to_string(type));
  const Values state = map_each(axis_range(0, static_cast<int>(words.extent(0).constant())),
                                [&](int k) { return reshape(slice_axis(words, 0, k, 1), {}); });
  const bool wide = bit_width(type) == 64;
  const Generated generated = site.text("rng_algorithm", "DEFAULT") == "THREE_FRY"
                                  ? generate_threefry(state, shape, wide)
                                  : generate_philox(state, shape, wide);
  return {stack(generated.state, 0),
          bitcast(convert(reshape(generated.bits, shape), unsigned_type(byte_width(type))), type)};
}

}  // namespace

void add_random_ops(OpTable& table) {
  table.ops["rng_bit_generator"] = [](Site& site) { return lower_bit_generator(site, site.result_shape(1)); };
  table.custom_calls["stablehlo.dynamic_rng_bit_generator"] = [](Site& site) {
    return lower_bit_generator(site, site.sizes(site.operand(1)));
  };
}

}  // namespace ferrule::import::stablehlo
