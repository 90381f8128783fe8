// Every float in the pool lies in [-4, 4]. An exact one is also a multiple of 1/4, so that sums and products
// of such floats are the same in any order; only those feed comparisons, roundings and loop state.
#include "helpers/random_program.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <random>

#include "ir/builder.hpp"
#include "ir/signature.hpp"
#include "support/utility.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;
using enum ElementType;

constexpr int64_t kMostElements = 12000;
constexpr int kMostRoundings = 5;

/// The standard distributions differ between libraries; a seed must give one program everywhere.
class Random {
 public:
  explicit Random(uint32_t seed) : engine_(seed) {}

  int below(size_t limit) { return static_cast<int>(engine_() % limit); }
  bool one_in(int count) { return below(count) == 0; }
  template <class Item>
  Item among(std::initializer_list<Item> items) {
    return items.begin()[below(items.size())];
  }
  Axes shuffled(Axes axes) {
    for (size_t i = axes.size(); i > 1; --i) std::swap(axes[i - 1], axes[below(i)]);
    return axes;
  }
  Axes some_axes(int rank) {
    Axes axes = axis_range(0, rank);
    std::erase_if(axes, [&](int /*axis*/) { return one_in(2); });
    return axes;
  }
  Tensor tensor(ElementType type, const Dims& dims) {
    Tensor result(type, dims);
    for (int64_t i = 0; i < result.count(); ++i) {
      if (is_integer(type)) {
        const uint64_t high = engine_();
        result.set_integer(i, one_in(8) ? static_cast<int64_t>(high << 32 | engine_()) : below(24) - 4);
      } else {
        const double real = type == Bool ? below(2) : (below(33) - 16) / 4.0;
        result.set_complex(i, {real, (below(33) - 16) / 4.0});
      }
    }
    return result;
  }

 private:
  std::mt19937 engine_;
};

class Generator {
 public:
  explicit Generator(uint32_t seed) : random_(seed), symbolic_(random_.one_in(2)) {}

  Function generate() {
    if (symbolic_) {
      add(input({element(), {n_}}));
      add(input({element(), {m_}}));
      if (random_.one_in(4)) require(graph(), at_least(1000, n_), "n is {0}", {n_});
    }
    add(input({element(), shape()}));
    add(input({element(), shape()}));
    extend(3 + random_.below(14));
    for (const Item& item : pool_) {
      const bool is_input = item.value.as<Parameter>() != nullptr;
      if ((!item.used && !is_input) || random_.one_in(8)) output(item.value);
    }
    if (function_.output_names.empty() || random_.one_in(6)) output(pool_.back().value);
    return std::move(function_);
  }

 private:
  struct Item {
    Value value;
    int roundings = 0;  ///< 0 if exact.
    bool used = false;
  };

  Graph& graph() const { return *function_.graph; }
  Value input(const Type& type) {
    return function_.add_input(fmt::format("x{}", function_.input_names.size()), type);
  }
  void output(Value value) { function_.add_output(fmt::format("y{}", function_.output_names.size()), value); }

  ElementType element() {
    return random_.among({F32, F32, F32, F32, F32, F64, F64, I32, I32, Bool, integer_type()});
  }
  ElementType integer_type() { return random_.among({I8, I16, I32, I64, U8, U16, U32, U64}); }
  Size extent() {
    if (symbolic_ && random_.one_in(3)) return random_.one_in(3) ? m_ : n_;
    return random_.one_in(60) ? 0 : random_.among({1, 2, 3, 3, 4, 5, 8, 16, 17, 33, 70});
  }
  static int64_t most_elements(const Shape& shape) {
    return element_count(substitute(shape, {{"n", 70}, {"m", 17}})).constant();
  }
  Shape shape() {
    Shape result(random_.among({0, 1, 1, 2, 2, 2, 3, 4}));
    for (Size& size : result) size = extent();
    return most_elements(result) <= kMostElements ? result : shape();
  }

  /// Puts a result in the pool, brought back into its range. It is exact if its sources were, unless
  /// `rounds`.
  void add(Value value, bool rounds = false) {
    const int roundings = is_float(value.element()) ? roundings_ + (rounds || roundings_ > 0 ? 1 : 0) : 0;
    if (most_elements(value.shape()) <= kMostElements && value.rank() <= 5)
      pool_.push_back({value, roundings});
  }
  static Value clamped(Value x) { return is_float(x.element()) ? minimum(maximum(x, -4), 4) : x; }
  static Value on_grid(Value x) { return is_float(x.element()) ? clamped(floor(x * 4) / 4) : x; }
  /// For a result of sums and products whose magnitude is about `scale` times too large.
  void add_scaled(Value x, double scale) {
    if (!is_float(x.element())) return add(x);
    x = x * std::exp2(-std::ceil(std::log2(std::max(scale, 1.0))));
    const bool stays_exact = roundings_ == 0 && random_.one_in(2);
    add(stays_exact ? on_grid(x) : clamped(x), !stays_exact);
  }

  Value use(Item& item) {
    item.used = true;
    roundings_ = std::max(roundings_, item.roundings);
    return item.value;
  }
  /// Recent values are preferred, which makes chains.
  Value any(bool exact = false) {
    for (size_t reach = 2;; reach = std::min(reach + 1, pool_.size())) {
      Item& item = pool_[pool_.size() - 1 - random_.below(std::min(reach, pool_.size()))];
      if (item.roundings <= (exact ? 0 : kMostRoundings)) return use(item);
    }
  }
  Value with_axis(bool exact = false) {
    const Value x = any(exact);
    return x.rank() > 0 ? x : like({x.element(), {extent()}}, exact);
  }
  static Value exactly_as(Value x, ElementType to) {
    return convert(is_integer(x.element()) && is_float(to) ? x % 5 : x, to);
  }
  Value like(const Type& type, bool exact = false) {
    for (int attempt = 0; attempt < 6; ++attempt) {
      Item& item = pool_[random_.below(pool_.size())];
      const bool same = item.value.element() == type.element;
      if (item.value.shape() != type.shape || item.roundings > (same && !exact ? kMostRoundings : 0))
        continue;
      if (same || attempt > 3) return exactly_as(use(item), type.element);
    }
    if (nesting_ == 0 && random_.one_in(3)) return input(type);
    if (is_static(type.shape) && (type.rank() == 0 || random_.one_in(2))) {
      const Tensor value = random_.tensor(type.element, to_dims(type.shape));
      return random_.one_in(4) ? weight(graph(), fmt::format("w{}", graph().node_count()), value)
                               : constant(graph(), value);
    }
    if (random_.one_in(5))
      return exactly_as(iota(graph(), {I32, type.shape}, random_.below(type.rank())), type.element);
    const Axes axes = other_axes(type.rank(), {random_.below(type.rank())});
    return broadcast(like({type.element, pick(type.shape, axes)}, exact), type.shape, axes);
  }
  Value indices(const Shape& shape) { return like({random_.among({I32, I32, I64, U8}), shape}); }
  BinaryOp reducer(ElementType type) {
    using enum BinaryOp;
    return is_float(type) ? random_.among({Add, Add, Max, Min})
                          : random_.among({Add, Multiply, Max, Min, And, Or, Xor});
  }
  CompareOp comparison() { return static_cast<CompareOp>(random_.below(6)); }

  void extend(int steps) {
    static constexpr std::array kSteps{
        &Generator::arithmetic, &Generator::arithmetic, &Generator::arithmetic, &Generator::smooth,
        &Generator::smooth,     &Generator::discrete,   &Generator::choose,     &Generator::change_type,
        &Generator::rearrange,  &Generator::rearrange,  &Generator::cut,        &Generator::grow,
        &Generator::pool,       &Generator::read,       &Generator::write,      &Generator::reduction,
        &Generator::reduction,  &Generator::arg_max,    &Generator::product,    &Generator::product,
        &Generator::loop,       &Generator::conditional};
    for (int step = 0; step < steps; ++step) {
      roundings_ = 0;
      (this->*kSteps[random_.below(kSteps.size() - (nesting_ < 2 ? 0 : 2))])();
    }
  }

  void arithmetic() {
    using enum BinaryOp;
    const Value a = any();
    const Value b = random_.one_in(5) ? full_like(a, random_.among({0, 1, 1, -1, 2})) : like(a.type());
    if (a.element() == Bool) return add(binary(random_.among({And, Or, Xor}), a, b));
    if (is_integer(a.element())) {
      return add(binary(random_.among({Add, Subtract, Multiply, Divide, Remainder, Power, Max, Min, And, Or,
                                       Xor, ShiftLeft, ShiftRightLogical, ShiftRightArithmetic}),
                        a, b));
    }
    const BinaryOp op = random_.among({Add, Subtract, Multiply, Max, Min});
    op == Max || op == Min ? add(binary(op, a, b)) : add_scaled(binary(op, a, b), op == Multiply ? 4 : 1);
  }

  void smooth() {
    using enum UnaryOp;
    Value x = any(random_.one_in(3));
    if (!is_float(x.element())) x = exactly_as(x, F32);
    const auto apply = [&]() -> Value {
      switch (random_.below(8)) {
        case 0: return unary(random_.among({Exp, Expm1, Tan}), x * 0.25);
        case 1: return unary(random_.among({Sqrt, Cbrt, Log, Log1p}), abs(x) + 0.5);
        case 2: return x / (abs(like(x.type())) + 1);
        case 3: return pow(abs(x) * 0.125 + 0.75, random_.among({-2.0, -1.0, -0.5, 0.5, 1.5, 2.0, 3.0}));
        case 4: return binary(BinaryOp::Atan2, x, abs(like(x.type())) + 1);
        case 5:
          return composite("swish", {}, {x},
                           [](const Values& v) { return Values{v[0] * logistic(v[0])}; })[0];
        default: return unary(random_.among({Logistic, Tanh, Erf, Sin, Cos}), x);
      }
    };
    add(apply(), true);
  }

  void discrete() {
    using enum UnaryOp;
    const Value x = any(true);
    if (x.element() == Bool) return add(~x);
    if (is_integer(x.element()))
      return add(unary(random_.among({Negate, Abs, Sign, Not, PopCount, LeadingZeros}), x));
    if (random_.one_in(6)) return add(x % (abs(like(x.type(), true)) + 0.5));
    add(unary(random_.among({Negate, Abs, Sign, Floor, Ceil, RoundEven, RoundAway}), x));
  }

  void choose() {
    const Value x = any(true);
    const Value other = like(x.type(), true);
    const Value condition = compare(comparison(), x, other);
    if (random_.one_in(4)) return add(condition);
    const Value if_true = like({element(), x.shape()});
    add(select(condition, if_true, like(if_true.type())));
  }

  void change_type() {
    const Value x = any(true);
    if (random_.one_in(2) || x.element() == Bool) return add(exactly_as(x, element()));
    if (is_float(x.element()) && random_.one_in(2)) {
      const Value half = convert(x, random_.among({F16, BF16}));
      return add(on_grid(convert(half * half * 0.25 - half, x.element())));
    }
    // Adding 0 gives a zero one sign.
    const int width = random_.one_in(3) ? 1 : byte_width(x.element());
    const Value bits = bitcast(is_float(x.element()) ? x + 0 : x, unsigned_type(width));
    add(bits.rank() > x.rank() && random_.one_in(2) ? bitcast(bits, signed_type(byte_width(x.element())))
                                                    : bits);
  }

  void rearrange() {
    const Value x = any();
    const int axis = random_.below(x.rank() + 1);
    Shape shape = x.shape();
    switch (random_.below(4)) {
      case 0: return add(transpose(x, random_.shuffled(axis_range(0, x.rank()))));
      case 1: return add(reshape(x, pick(shape, random_.shuffled(axis_range(0, x.rank())))));
      case 2:
        return add(reshape(x, joined(subrange(shape, 0, axis), {element_count(subrange(shape, axis))})));
      default:
        shape.insert(shape.begin() + axis, extent());
        if (most_elements(shape) <= kMostElements) add(broadcast(x, shape, other_axes(x.rank() + 1, {axis})));
    }
  }

  void cut() {
    const Value x = with_axis();
    const int axis = random_.below(x.rank());
    const int64_t stride = random_.among({1, 1, 1, 2, 3, -1, -2});
    const int skipped = x.extent(axis) == 1 ? 0 : random_.below(2);
    Size count = max(ceil_div(x.extent(axis) - skipped, Size(std::abs(stride))), 0);
    if (random_.one_in(3)) count = min(count, 1 + random_.below(4));
    add(slice_axis(x, axis, stride > 0 ? skipped : x.extent(axis) - 1 - skipped, count, stride));
  }

  void grow() {
    const Value x = with_axis();
    const int axis = random_.below(x.rank());
    if (random_.one_in(2)) {
      Type other = x.type();
      other.shape[axis] = extent();
      if (most_elements(other.shape) > kMostElements) return;
      const Value piece = like(other);
      return add(concat(random_.one_in(3) ? Values{piece, x, piece} : Values{x, piece}, axis));
    }
    Shape low(x.rank(), 0);
    Shape high = low;
    Dims interior(x.rank(), 0);
    low[axis] = random_.below(4) - 1;
    high[axis] = random_.below(3) + 1;
    interior[axis] = random_.among({0, 0, 0, 1, 2});
    if (random_.one_in(2)) std::swap(low, high);
    add(pad(x, like({x.element(), {}}), low, high, interior));
  }

  void pool() {
    const Value x = with_axis();
    const int axis = random_.below(x.rank());
    const Value all =
        windows(x, {axis}, {random_.among({1, 2, 3})}, {random_.among({1, 2})}, {random_.among({1, 1, 2})});
    random_.one_in(3) ? add(all) : add_scaled(reduce(reducer(x.element()), all, {x.rank()}), 2);
  }

  struct Indexing {
    Axes axes;
    Values starts;
    Shape window;
    Shape batch;
  };

  Indexing indexing(Value x) {
    Indexing result{{}, {}, x.shape(), random_.one_in(2) ? Shape{} : Shape{extent()}};
    if (most_elements(joined(result.batch, x.shape())) > 8 * kMostElements) result.batch = {};
    for (const int axis : random_.shuffled(axis_range(0, x.rank()))) {
      if (!result.axes.empty() && random_.one_in(2)) continue;
      result.axes.push_back(axis);
      result.starts.push_back(indices(result.batch));
      result.window[axis] = min(x.extent(axis), random_.among({1, 1, 2, 3}));
    }
    return result;
  }

  void read() {
    const Value x = with_axis();
    const Indexing where = indexing(x);
    add(gather(x, where.axes, where.starts, where.window));
  }

  void write() {
    const Value x = with_axis();
    const Indexing where = indexing(x);
    const Value updates = like({x.element(), joined(where.batch, where.window)});
    const auto combine = random_.one_in(2) ? std::optional(reducer(x.element())) : std::nullopt;
    const OutOfRange rule = random_.among({OutOfRange::Clamp, OutOfRange::Drop});
    const Value result = scatter(x, where.axes, where.starts, updates, combine, rule);
    combine ? add_scaled(result, std::sqrt(most_elements(where.batch))) : add(result);
  }

  void reduction() {
    const Value x = with_axis();
    const BinaryOp op = reducer(x.element());
    const bool running = random_.one_in(4);
    Axes axes = running ? Axes{} : random_.some_axes(x.rank());
    if (axes.empty()) axes = {random_.below(x.rank())};
    const Value result = running ? cumulative(op, x, axes[0], random_.one_in(2)) : reduce(op, x, axes);
    add_scaled(result,
               op == BinaryOp::Add ? static_cast<double>(most_elements(pick(x.shape(), axes))) / 2 : 1);
  }

  void arg_max() {
    const Value x = with_axis(true);
    const int axis = random_.below(x.rank());
    const Values inputs{x, iota(graph(), {I32, x.shape()}, axis)};
    const Values initial{like({x.element(), {}}, true), integer(graph(), I32, -1)};
    const Values best = fold(inputs, initial, {axis}, [](const Values& v) {
      const Value is_better = v[2] > v[0];
      return Values{select(is_better, v[2], v[0]), select(is_better, v[3], v[1])};
    });
    if (random_.one_in(2)) add(best[0]);
    add(best[1]);
  }

  void product() {
    Value left = with_axis();
    if (left.element() == Bool) left = convert(left, F32);
    const Axes order = random_.shuffled(axis_range(0, left.rank()));
    const int contracted = left.rank() > 1 && random_.one_in(5) ? 2 : 1;
    const int paired = contracted + (left.rank() > contracted && random_.one_in(3) ? 1 : 0);
    Shape shape = pick(left.shape(), subrange(order, 0, paired));
    if (!random_.one_in(5)) shape.push_back(extent());
    if (most_elements(shape) > kMostElements) return;
    const Axes place = random_.shuffled(axis_range(0, static_cast<int>(shape.size())));
    const Axes back = inverse_permutation(place);
    const Type type{left.element(), pick(shape, back)};
    const Value right = is_static(type.shape) && random_.one_in(2)
                            ? constant(graph(), random_.tensor(type.element, to_dims(type.shape)))
                            : like(type);
    const Dot axes{subrange(order, 0, contracted), subrange(place, 0, contracted),
                   subrange(order, contracted, paired), subrange(place, contracted, paired)};
    add_scaled(dot(left, right, axes), 4 * std::sqrt(most_elements(subrange(shape, 0, contracted))));
  }

  /// Builds the inside of a region, and gives exact values of these types.
  Values nested(const Values& parameters, const std::vector<Type>& types) {
    const size_t outer_size = pool_.size();
    ++nesting_;
    roundings_ = 0;
    for (const Value parameter : parameters) add(parameter);
    extend(1 + random_.below(4));
    Values results = map_each(types, [&](const Type& type) {
      // Each exact value that nothing used yet has its say, so that the region's work is not dead.
      Value result = like(type, true);
      for (size_t i = outer_size + parameters.size(); i < pool_.size(); ++i) {
        if (pool_[i].used || pool_[i].roundings > 0) continue;
        Value x = use(pool_[i]);
        if (x.shape() != type.shape) x = on_grid(reduce(BinaryOp::Add, x, axis_range(0, x.rank())));
        result = on_grid(result + exactly_as(x, type.element));
      }
      return result;
    });
    --nesting_;
    pool_.resize(outer_size);
    roundings_ = 0;
    return results;
  }

  Values loop_body(Value index, const Values& state) {
    Values next = nested(joined({index}, subrange(state, 0, 3)), types_of(subrange(state, 0, 3)));
    if (random_.one_in(2)) next[1] = state[0];
    if (random_.one_in(4)) next[0] = state[1];
    if (random_.one_in(4)) next[2] = state[2];
    // The trace is written in place, and its rounding never feeds back.
    const Value row = exactly_as(next[0], F32);
    return joined(next, {put(state[3], 0, index, tanh(row + take(state[3], 0, index - 1) * 0.5))});
  }

  void loop() {
    const Value x = any(true);
    if (most_elements(x.shape()) > kMostElements / 4) return;
    const Values state{x, like(x.type(), true), any(true), full(graph(), {F32, joined({4}, x.shape())}, 0)};
    const Size count = symbolic_ && random_.one_in(3) ? min(n_, 6) : random_.among({0, 1, 2, 3, 5});
    Values results;
    if (random_.one_in(2)) {
      results = repeat(graph(), count, state, [&](Value i, const Values& s) { return loop_body(i, s); });
    } else {
      const Value limit = random_.one_in(2) ? size_value(graph(), count, I32) : like({I32, {}}) % 6;
      const int step = random_.among({1, 1, 2});
      results = while_loop(
          joined(state, {integer(graph(), I32, random_.among({0, 0, 1}))}),
          [&](const Values& s) { return s[4] < limit; },
          [&](const Values& s) { return joined(loop_body(s[4], s), {s[4] + step}); });
    }
    roundings_ = 0;
    for (int i = 0; i < results.size(); ++i) {
      if (!random_.one_in(4)) add(results[i], i == 3);
    }
  }

  void conditional() {
    const std::vector<Type> types{any(true).type(), any(true).type()};
    const Value index = symbolic_ && random_.one_in(4) ? size_value(graph(), n_ - 1) : indices({}) % 4;
    const std::vector<std::function<Values()>> cases(2 + random_.below(2), [&] { return nested({}, types); });
    for (const Value result : branch(index, cases)) add(result);
  }

  Random random_;
  bool symbolic_;
  Size n_ = Size::variable("n");
  Size m_ = Size::variable("m");
  Function function_;
  std::vector<Item> pool_;
  int roundings_ = 0;  ///< The most among the sources of the step under way.
  int nesting_ = 0;
};

}  // namespace

Function random_program(uint32_t seed) { return Generator(seed).generate(); }

std::vector<Tensor> random_inputs(const Function& function, uint32_t seed) {
  Random random(~seed);
  const Signature signature = signature_of(function);
  SizeBindings sizes;
  for (const Size& variable : signature.sizes) {
    const int size = sizes.empty() ? random.among({0, 1, 3, 5, 17, 33, 70}) : random.among({1, 3, 5, 17});
    sizes[variable.name()] = std::max<int64_t>(size, variable.bounds().low);
  }
  return map_each(signature.inputs, [&](const Port& input) {
    return random.tensor(input.type.element, to_dims(substitute(input.type.shape, sizes)));
  });
}

}  // namespace ferrule::testing
