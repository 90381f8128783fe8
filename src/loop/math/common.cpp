#include <cmath>

#include "loop/math/coefficients.hpp"
#include "loop/math/functions.hpp"
#include "support/utility.hpp"

namespace ferrule::loop::math {

Reg evaluate(const Polynomial& polynomial, Reg x) {
  const std::vector<double>& coefficients = is_single(x) ? polynomial.f32 : polynomial.f64;
  Reg sum = x.builder->number(x.type(), coefficients.back());
  for (auto next = coefficients.rbegin() + 1; next != coefficients.rend(); ++next) sum = fma(sum, x, *next);
  return sum;
}

Reg evaluate_in_pairs(const Polynomial& polynomial, Reg x) {
  Polynomial even;
  Polynomial odd;
  for (const auto type : {&Polynomial::f32, &Polynomial::f64}) {
    for (size_t i = 0; i < (polynomial.*type).size(); ++i)
      ((i % 2 == 0 ? even : odd).*type).push_back((polynomial.*type)[i]);
  }
  const Reg square = x * x;
  const Reg odd_sum = evaluate(odd, square);
  return fma(odd_sum, x, evaluate(even, square));
}

Reg sign_bit(Reg x) { return bits_of(x) & bits_of(x.builder->number({x.element()}, -0.0)); }

Reg with_sign_of(Reg magnitude, Reg x) {
  const Reg sign = sign_bit(x);
  return bitcast(bits_of(magnitude) | sign, x.element());
}

Rounded round_product(Reg x, double factor) {
  // Adding this pushes the fraction out of the significand, whose low bits then hold the integer.
  const Reg shift = x.builder->number({x.element()}, std::ldexp(1.5, fraction_bits(x)));
  const Reg shifted = fma(x, factor, shift);
  const Reg shift_bits = bits_of(shift);
  return {shifted - shift, bits_of(shifted) - shift_bits};
}

loop::Regs mend_rare_lanes(Reg rare, const loop::Regs& values, const std::string& symbol) {
  loop::Builder& b = *rare.builder;
  const int lanes = rare.lanes();
  const auto count = std::ssize(values);
  const loop::Regs results = map_each(values, [&](Reg value) { return b.variable(splat(value, lanes)); });
  b.if_rarely(across_lanes(rare, [](Reg x, Reg y) { return x | y; }), [&] {
    const Reg memory = b.stack(count * lanes * 8);
    const auto row = [&](int i) { return loop::Access{memory, b.index(int64_t{i} * lanes)}; };
    for (int i = 0; i < count; ++i) b.store(convert(splat(values[i], lanes), ElementType::F64), row(i));
    b.runtime(symbol, loop::kIndex, {memory, b.index(lanes)});
    for (int i = 0; i < count; ++i) {
      const Reg mended = convert(b.load({ElementType::F64, lanes}, row(i)), values[i].element());
      b.set(results[i], select(rare, mended, values[i]));
    }
  });
  return map_each(results, [&](Reg result) { return b.get(result); });
}

Reg rarely_builtin(Reg rare, Reg usual, const std::string& name, const loop::Regs& arguments) {
  loop::Builder& b = *rare.builder;
  const Reg result = b.variable(usual);
  b.if_rarely(rare, [&] { b.set(result, b.runtime(name, usual.type(), arguments)); });
  return b.get(result);
}

}  // namespace ferrule::loop::math
