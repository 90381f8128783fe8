// The elementwise ops of CHLO, the dialect that JAX lowers to before StableHLO.
#include "import/stablehlo/site.hpp"
#include "library/elementary.hpp"
#include "library/floats.hpp"
#include "library/special.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;

Value conjugate(Value z) {
  if (!is_complex(z.element())) return z;
  const library::Parts parts = library::parts_of(z);
  return library::complex_of({parts.re, -parts.im});
}

/// The upper half of the full product.
Value multiply_high(Value a, Value b) {
  const ElementType type = a.element();
  if (!is_integer(type) || b.element() != type) fail("it needs integers of one type");
  if (const int bytes = byte_width(type); bytes < 8) {
    const ElementType wide = is_signed(type) ? signed_type(2 * bytes) : unsigned_type(2 * bytes);
    return convert((convert(a, wide) * convert(b, wide)) >> bit_width(type), type);
  }
  // Only the upper halves carry a sign. No sum of these products overflows.
  const auto low = [](Value x) { return x & UINT32_MAX; };
  const Value carry = binary(BinaryOp::ShiftRightLogical, low(a) * low(b), full_like(a, 32));
  const Value first = (a >> 32) * low(b) + carry;
  const Value second = low(a) * (b >> 32) + low(first);
  return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32);
}

Value lower_constant_like(Site& site) {
  const Value like = site.operand(0);
  const Attribute* value = site.attribute("value");
  if (value != nullptr && value->as<int64_t>())
    return broadcast_to(integer(site.graph(), site.result_type().element, *value->as<int64_t>()),
                        like.shape());
  return full(site.graph(), {site.result_type().element, like.shape()}, site.number("value"));
}

/// NumPy's rule, unless the op names the axes that its operand of lower rank goes to.
Values broadcast_operands(const Site& site) {
  Values operands = site.operands;
  if (site.attribute("broadcast_dimensions") != nullptr && site.operand(0).rank() != site.operand(1).rank()) {
    const int lower = operands[0].rank() < operands[1].rank() ? 0 : 1;
    const int rank = operands[1 - lower].rank();
    operands[lower] = expand_axes(operands[lower], other_axes(rank, site.axes("broadcast_dimensions", rank)));
  }
  return broadcast_together(operands);
}

void add_broadcasting_ops(OpTable& table) {
  for (const std::string name : {"add",
                                 "and",
                                 "atan2",
                                 "compare",
                                 "complex",
                                 "divide",
                                 "maximum",
                                 "minimum",
                                 "multiply",
                                 "or",
                                 "power",
                                 "remainder",
                                 "select",
                                 "shift_left",
                                 "shift_right_arithmetic",
                                 "shift_right_logical",
                                 "subtract",
                                 "xor",
                                 "chlo.next_after",
                                 "chlo.polygamma",
                                 "chlo.zeta"}) {
    table.ops["chlo.broadcast_" + name.substr(name.find('.') + 1)] = [plain =
                                                                          table.ops.at(name)](Site& site) {
      Site aligned(site, broadcast_operands(site));
      return plain(aligned);
    };
  }
}

}  // namespace

void add_chlo_ops(OpTable& table) {
  static const std::map<std::string, Value (*)(Value)> kUnary{
      {"acos", library::acos},
      {"acosh", library::acosh},
      {"asin", library::asin},
      {"asinh", library::asinh},
      {"atan", library::atan},
      {"atanh", library::atanh},
      {"bessel_i1e", library::bessel_i1e},
      {"conj", conjugate},
      {"cosh", library::cosh},
      {"digamma", library::digamma},
      {"erf_inv", library::erf_inv},
      {"erfc", library::erfc},
      {"is_inf", library::is_infinite},
      {"is_neg_inf", [](Value x) { return equal(x, -library::kInfinity); }},
      {"is_pos_inf", [](Value x) { return equal(x, library::kInfinity); }},
      {"lgamma", library::lgamma},
      {"sinh", library::sinh}};
  static const std::map<std::string, Value (*)(Value, Value)> kBinary{{"mulhi", multiply_high},
                                                                      {"next_after", library::next_after},
                                                                      {"polygamma", library::polygamma},
                                                                      {"zeta", library::zeta}};
  for (const auto& [name, function] : kUnary)
    table.ops["chlo." + name] = single([function](Site& s) { return function(s.operand(0)); });
  for (const auto& [name, function] : kBinary)
    table.ops["chlo." + name] = single([function](Site& s) { return function(s.operand(0), s.operand(1)); });
  // Older exports wrap these in custom calls.
  for (const std::string name : {"acos", "acosh", "asin", "asinh", "atanh", "cosh", "mulhi", "sinh"})
    table.custom_calls["mhlo." + name] = table.ops.at("chlo." + name);
  table.ops["chlo.constant"] = table.ops.at("constant");
  table.ops["chlo.constant_like"] = single(lower_constant_like);
  add_broadcasting_ops(table);
}

}  // namespace ferrule::import::stablehlo
