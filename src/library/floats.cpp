#include "library/floats.hpp"

#include "support/error.hpp"

namespace ferrule::library {

using namespace ir;

namespace {

Value bits_of(Value x) { return bitcast(x, signed_type(byte_width(x.element()))); }

}  // namespace

Value sign_bit(Value x) { return bits_of(x) < 0; }

Value odd_extension(Value x, const std::function<Value(Value)>& positive_half) {
  const Value is_negative = sign_bit(x);
  return negated_if(is_negative, positive_half(negated_if(is_negative, x)));
}

Value next_after(Value x, Value towards) {
  if (!is_float(x.element())) fail("next_after needs floats, not {}", to_string(x.type()));
  // A step from zero starts at the zero on the side that it goes to.
  const Value bits = bits_of(select(equal(x, 0), copy_sign(x, towards), x));
  const Value shrinks = ((x > 0) & (towards < x)) | ((x < 0) & (towards > x));
  const Value stepped = bitcast(select(shrinks, bits - 1, bits + 1), x.element());
  return select(is_nan(x) | is_nan(towards), kNaN, select(equal(x, towards), towards, stepped));
}

Value leading_half(Value x) {
  const double lowest_kept_bit = x.element() == ElementType::F32 ? 0x1p12 : 0x1p27;
  return bitcast(bits_of(x) & -lowest_kept_bit, x.element());
}

Value hypot(Value x, Value y) {
  const Value a = convert(x, ElementType::F64);
  const Value b = convert(y, ElementType::F64);
  const auto length = [](Value u, Value v) { return sqrt(u * u + v * v); };
  Value result;
  if (x.element() == ElementType::F64) {
    const Value size = abs(a) + abs(b);
    const Value scale = select(size > 0x1p500, 0x1p-600, select(size < 0x1p-500, 0x1p600, full_like(a, 1)));
    result = length(a * scale, b * scale) / scale;
  } else {
    result = convert(length(a, b), x.element());
  }
  return select(is_infinite(x) | is_infinite(y), kInfinity, result);
}

Value polynomial(Value x, const std::vector<double>& coefficients) {
  Value total = full_like(x, coefficients.back());
  for (size_t k = coefficients.size() - 1; k-- > 0;) total = total * x + coefficients[k];
  return total;
}

}  // namespace ferrule::library
