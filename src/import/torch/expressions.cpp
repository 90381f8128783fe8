#include "import/torch/expressions.hpp"

#include <charconv>

#include "import/torch/scaled_size.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"

namespace ferrule::import::torch {
namespace {

using ir::Size;

/// A float in the text keeps its exact value, which decides how a product with it is rounded.
struct Number : Ratio {
  // NOLINTNEXTLINE(google-explicit-constructor)
  Number(Ratio ratio, double exact = 0) : Ratio(std::move(ratio)), literal(exact) {}
  double literal;
};

Ratio whole(const Size& size) { return {size, 1}; }
Size integral(const Ratio& x) {
  if (floor_mod(x.numerator, x.denominator) != 0) fail("a fraction");
  return x.floor();
}

Ratio floor_divide(const Ratio& a, const Ratio& b) {
  return whole(floor_div(a.numerator * b.denominator, a.denominator * b.numerator));
}
Ratio modulo(const Ratio& a, const Ratio& b) { return whole(floor_mod(integral(a), integral(b))); }
Ratio larger(const Ratio& a, const Ratio& b) { return whole(max(integral(a), integral(b))); }
Ratio smaller(const Ratio& a, const Ratio& b) { return whole(min(integral(a), integral(b))); }
Size excess(const Ratio& a, const Ratio& b) { return subtract(a, b).numerator; }

Ratio power(const Ratio& base, const Ratio& exponent) {
  const Size count = integral(exponent);
  if (!count.is_constant() || count.constant() > 8 || count.constant() < -8) fail("a large power");
  Ratio result = whole(1);
  for (int64_t i = 0; i < std::abs(count.constant()); ++i) result = multiply(result, base);
  return count.constant() < 0 ? divide(whole(1), result) : result;
}

using Binary = Ratio (*)(const Ratio&, const Ratio&);

Ratio combined(Binary op, const Number& a, const Number& b, ir::Graph* checks) {
  const auto is_size = [](const Number& x) { return x.denominator == 1 && provably_at_most(0, x.numerator); };
  if (op == multiply && a.literal > 0 && is_size(b)) return rounded_product(b.numerator, a.literal, checks);
  if (op == multiply && b.literal > 0 && is_size(a)) return rounded_product(a.numerator, b.literal, checks);
  if (op == divide && b.literal > 0 && is_size(a)) return rounded_quotient(a.numerator, b.literal, checks);
  return op(a, b);
}

struct Infix {
  std::string_view spelling;
  int strength;
  Binary apply;
};

/// A longer spelling stands before one that begins it.
const std::vector<Infix>& infixes() {
  using R = const Ratio&;
  static const std::vector<Infix> kInfixes{
      {"or ", 1, larger},
      {"and ", 2, smaller},
      {"==", 4, [](R a, R b) { return whole(equals(excess(a, b), 0)); }},
      {"!=", 4, [](R a, R b) { return whole(1 - equals(excess(a, b), 0)); }},
      {"<=", 4, [](R a, R b) { return whole(at_least(excess(b, a), 0)); }},
      {">=", 4, [](R a, R b) { return whole(at_least(excess(a, b), 0)); }},
      {"<", 4, [](R a, R b) { return whole(at_least(excess(b, a), 1)); }},
      {">", 4, [](R a, R b) { return whole(at_least(excess(a, b), 1)); }},
      {"+", 5, add},
      {"-", 5, subtract},
      {"**", 8, power},
      {"*", 6, multiply},
      {"//", 6, floor_divide},
      {"/", 6, divide},
      {"%", 6, modulo},
  };
  return kInfixes;
}

Number call(std::string_view name, const std::vector<Number>& arguments, ir::Graph* checks) {
  static const std::map<std::string_view, Binary> kFolds{{"Add", add},
                                                         {"Mul", multiply},
                                                         {"Pow", power},
                                                         {"PowByNatural", power},
                                                         {"Rational", divide},
                                                         {"IntTrueDiv", divide},
                                                         {"FloatTrueDiv", divide},
                                                         {"FloorDiv", floor_divide},
                                                         {"CleanDiv", floor_divide},
                                                         {"Mod", modulo},
                                                         {"PythonMod", modulo},
                                                         {"Max", larger},
                                                         {"max", larger},
                                                         {"torch.sym_max", larger},
                                                         {"Min", smaller},
                                                         {"min", smaller},
                                                         {"torch.sym_min", smaller}};
  static const std::set<std::string_view> kIdentities{"",        "Symbol",   "Integer", "Float",
                                                      "ToFloat", "Identity", "float",   "torch.sym_float"};
  if (arguments.empty()) fail("no argument");
  Number x = arguments[0];
  if (kIdentities.contains(name)) return x;
  if (name == "FloorToInt" || name == "floor" || name == "math.floor") return whole(x.floor());
  if (name == "CeilToInt" || name == "ceiling" || name == "math.ceil") return whole(x.ceil());
  if (name == "TruncToInt" || name == "math.trunc" || name == "int") return whole(x.truncated());
  if (!kFolds.contains(name)) fail("an unknown function");
  for (size_t i = 1; i < arguments.size(); ++i) x = combined(kFolds.at(name), x, arguments[i], checks);
  return x;
}

class Parser {
 public:
  Parser(std::string_view text, const SizeLookup& lookup, ir::Graph* checks)
      : rest_(text), lookup_(lookup), checks_(checks) {}

  Size parse() {
    const Ratio result = expression(0);
    if (!rest_.empty()) fail("more text");
    return integral(result);
  }

 private:
  bool sees(std::string_view text) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    return rest_.starts_with(text);
  }

  bool takes(std::string_view text) {
    if (!sees(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  /// Up to and including `end`.
  std::string_view take_through(char end) {
    const std::string_view taken = rest_.substr(0, rest_.find(end) + 1);
    if (taken.empty()) fail("an open bracket");
    rest_.remove_prefix(taken.size());
    return taken;
  }

  Number expression(int weakest) {
    const limits::NestingLevel level(depth_);
    Number left = takes("not ") ? Number(whole(1 - integral(expression(3))))
                                : (takes("-") ? Number(negate(expression(7))) : operand());
    while (true) {
      const auto infix =
          std::ranges::find_if(infixes(), [&](const Infix& each) { return sees(each.spelling); });
      if (infix == infixes().end() || infix->strength <= weakest) break;
      takes(infix->spelling);
      left = combined(infix->apply, left, expression(infix->strength), checks_);
    }
    return left;
  }

  /// With any attributes, subscripts and empty calls.
  std::string name() {
    std::string text;
    while (!rest_.empty()) {
      if (rest_.starts_with('[') || rest_.starts_with("()")) {
        text += take_through(rest_[0] == '[' ? ']' : ')');
      } else if (std::isalnum(static_cast<unsigned char>(rest_[0])) != 0 || rest_[0] == '_' ||
                 rest_[0] == '.') {
        text += take_through(rest_[0]);
      } else {
        break;
      }
    }
    return text;
  }

  Number number() {
    const char* end = rest_.data() + rest_.size();
    int64_t integer = 0;
    double real = 0;
    const auto as_integer = std::from_chars(rest_.data(), end, integer);
    const auto as_real = std::from_chars(rest_.data(), end, real);
    rest_.remove_prefix(as_real.ptr - rest_.data());
    // Guards compare with the ends of 64 bits. Any number far beyond the sizes does as well, and cannot
    // overflow.
    constexpr int64_t kFar = int64_t{1} << 60;
    if (real >= kFar) return whole(kFar);
    if ((as_integer.ptr == as_real.ptr && as_integer.ec == std::errc()) || real == 0) return whole(integer);
    return {Ratio::near(real), real};
  }

  Number operand() {
    if (takes("'")) {
      const Number quoted = expression(0);
      take_through('\'');
      return quoted;
    }
    if (!rest_.empty() && std::isdigit(static_cast<unsigned char>(rest_[0])) != 0) return number();
    const std::string word = name();
    if (!takes("(")) {
      const std::optional<Size> size = lookup_(word);
      if (!size) fail("an unknown name");
      return whole(*size);
    }
    std::vector<Number> arguments{expression(0)};
    if (word == "Symbol" || word == "Float") {  // Keywords follow, which say nothing of the value.
      take_through(')');
    } else {
      while (takes(",")) arguments.push_back(expression(0));
      if (!takes(")")) fail("an open bracket");
    }
    return call(word, arguments, checks_);
  }

  std::string_view rest_;
  const SizeLookup& lookup_;
  ir::Graph* checks_;
  int depth_ = 0;
};

}  // namespace

std::optional<Size> parse_size(std::string_view text, const SizeLookup& lookup, ir::Graph* checks) {
  try {
    return Parser(text, lookup, checks).parse();
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace ferrule::import::torch
