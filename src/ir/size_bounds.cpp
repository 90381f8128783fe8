// Bounds of sizes, and the operations whose canonical form depends on them: division, minimum and maximum.
#include <algorithm>
#include <numeric>

#include "ir/size.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::ir {
namespace {

__extension__ using Wide = __int128;

/// Each step of a proof removes one atom and may fork; real shapes need three or four.
constexpr int kProofDepth = 6;
/// Past this, the scaling that a proof does could overflow.
constexpr int64_t kLargestProvable = int64_t{1} << 40;

int64_t saturate(Wide value) { return static_cast<int64_t>(std::clamp<Wide>(value, INT64_MIN, INT64_MAX)); }

Interval operator+(Interval a, Interval b) {
  return {a.low == INT64_MIN || b.low == INT64_MIN ? INT64_MIN : saturate(Wide{a.low} + b.low),
          a.high == INT64_MAX || b.high == INT64_MAX ? INT64_MAX : saturate(Wide{a.high} + b.high)};
}

Interval operator*(Interval a, Interval b) {
  // Widening "no bound" by one keeps it out of range when it is negated.
  const auto high = [](Interval x) { return Wide{x.high} + (x.high == INT64_MAX ? 1 : 0); };
  const auto [lowest, highest] =
      std::minmax({Wide{a.low} * b.low, a.low * high(b), high(a) * b.low, high(a) * high(b)});
  return {saturate(lowest), saturate(highest)};
}

int64_t floor_quotient(int64_t a, int64_t b) {
  if (b == 0) return 0;
  const Wide quotient = Wide{a} / b;
  return saturate(quotient * b != a && (a < 0) != (b < 0) ? quotient - 1 : quotient);
}

Interval quotient_bounds(Interval a, Interval b) {
  if (b.low < 0) return {INT64_MIN, INT64_MAX};
  const int64_t smallest = std::max<int64_t>(b.low, 1);
  const int64_t largest = std::max<int64_t>(b.high, 1);
  return {a.low == INT64_MIN ? INT64_MIN : floor_quotient(a.low, a.low < 0 ? smallest : largest),
          a.high == INT64_MAX ? INT64_MAX : floor_quotient(a.high, a.high < 0 ? largest : smallest)};
}

Size make_atom(Atom::Kind kind, const Size& first, const Size& second, Interval bounds) {
  if (bounds.low == bounds.high && bounds.low != INT64_MIN && bounds.low != INT64_MAX) return bounds.low;
  return Size::of(std::make_shared<Atom>(Atom{kind, {}, first, second, bounds}));
}

bool is_modest(const Size& size, int64_t limit = kLargestProvable) {
  const auto modest = [&](int64_t value) { return value > -limit && value < limit; };
  return modest(size.constant_term()) &&
         std::ranges::all_of(size.terms(), [&](const Term& term) { return modest(term.coefficient); });
}

bool non_negative(const Size& size, int depth);

/// Tries to prove `rest + weight*atom >= 0`, where `weight` has the sign given, by bounding the atom.
bool non_negative_without(const Atom& atom, const Size& rest, const Size& weight, bool positive, int depth) {
  const auto holds_at = [&](const Size& bound) {
    return is_modest(bound) && is_modest(weight, 1 << 20) && non_negative(rest + weight * bound, depth);
  };
  switch (atom.kind) {
    case Atom::Kind::Variable: return holds_at(positive ? atom.first : atom.second);
    case Atom::Kind::Min:
    case Atom::Kind::Max:
      return positive == (atom.kind == Atom::Kind::Min) ? holds_at(atom.first) && holds_at(atom.second)
                                                        : holds_at(atom.first) || holds_at(atom.second);
    case Atom::Kind::FloorDiv: {
      const Size& divisor = atom.second;
      if (divisor.bounds().low < 1 || !is_modest(divisor, 1 << 20) || !is_modest(atom.first) ||
          !is_modest(weight, 1 << 20)) {
        return false;
      }
      // The value is an integer, so it is enough that `divisor` times it is above `-divisor`.
      const Size dividend = positive ? atom.first - divisor + 1 : atom.first;
      return non_negative(divisor * rest + weight * dividend + divisor - 1, depth);
    }
  }
  return false;
}

bool non_negative(const Size& size, int depth) {
  const Interval bounds = size.bounds();
  if (bounds.low >= 0) return true;
  if (bounds.high < 0 || depth == 0 || !is_modest(size)) return false;
  // Atoms with constant bounds are already accounted for by the interval, unless they occur twice.
  for (auto term = size.terms().rbegin(); term != size.terms().rend(); ++term) {
    for (size_t i = 0; i < term->factors.size(); ++i) {
      const Atom& atom = *term->factors[i];
      if (atom.kind == Atom::Kind::Variable && (term->coefficient > 0 || atom.second.is_constant())) continue;
      Term others = *term;
      others.factors.erase(others.factors.begin() + static_cast<ptrdiff_t>(i));
      const Size weight = Size::sum(0, {others});
      const Interval sign = weight.bounds();
      if (sign.low < 0 && sign.high > 0) continue;
      const Size rest = size - Size::sum(0, {*term});
      return non_negative_without(atom, rest, weight, sign.low >= 0, depth - 1);
    }
  }
  return false;
}

bool is_below(const Size& value, const Size& limit) {
  return provably_at_most(0, value) && provably_at_most(value + 1, limit);
}

/// `term / divisor`, if that is exact.
std::optional<Term> divide_term(Term term, const Term& divisor) {
  if (term.coefficient == INT64_MIN || term.coefficient % divisor.coefficient != 0) return std::nullopt;
  term.coefficient /= divisor.coefficient;
  for (const auto& factor : divisor.factors) {
    const auto found = std::ranges::find_if(
        term.factors, [&](const auto& candidate) { return Size::of(candidate) == Size::of(factor); });
    if (found == term.factors.end()) return std::nullopt;
    term.factors.erase(found);
  }
  return term;
}

/// The terms of `a` that `divisor` divides exactly, divided by it.
Size exact_part(const Size& a, const Term& divisor) {
  std::vector<Term> quotient;
  for (const Term& term : a.terms()) {
    if (std::optional<Term> part = divide_term(term, divisor)) quotient.push_back(*std::move(part));
  }
  return Size::sum(divisor.factors.empty() ? floor_quotient(a.constant_term(), divisor.coefficient) : 0,
                   std::move(quotient));
}

Size divide_by_constant(const Size& a, int64_t b) {
  const Size quotient = exact_part(a, {b, {}});
  const Size rest = a - quotient * b;
  if (is_below(rest, b)) return quotient;
  // (4*i + j)/8 is i/2 if j is below 4.
  for (const Term& term : rest.terms()) {
    const int64_t common = std::gcd(term.coefficient % b, b);
    if (common == 1) continue;
    const Size coarse = exact_part(rest, {common, {}});
    if (is_below(rest - coarse * common, common)) return quotient + floor_div(coarse, b / common);
  }
  // (x/c + r)/b is (x + c*r)/(c*b).
  for (const Term& term : rest.terms()) {
    const Atom& inner = *term.factors.front();
    if (term.coefficient == 1 && term.factors.size() == 1 && inner.kind == Atom::Kind::FloorDiv &&
        inner.second.is_constant()) {
      const Size others = rest - Size::of(term.factors.front());
      return quotient + floor_div(inner.first + others * inner.second, inner.second * b);
    }
  }
  return quotient + make_atom(Atom::Kind::FloorDiv, rest, b, quotient_bounds(rest.bounds(), {b, b}));
}

Size divide_by_expression(const Size& a, const Size& b) {
  const Size quotient = exact_part(a, b.terms().front());
  const Size rest = a - quotient * b;
  if (rest == 0 || is_below(rest, b)) return quotient;
  if (b.terms().size() == 1 && b.constant_term() == 0) {
    return quotient + make_atom(Atom::Kind::FloorDiv, rest, b, quotient_bounds(rest.bounds(), b.bounds()));
  }
  return is_below(a, b) ? 0 : make_atom(Atom::Kind::FloorDiv, a, b, quotient_bounds(a.bounds(), b.bounds()));
}

Size extremum(Atom::Kind kind, const Size& a, const Size& b) {
  const bool smaller = kind == Atom::Kind::Min;
  if (provably_at_most(a, b)) return smaller ? a : b;
  if (provably_at_most(b, a)) return smaller ? b : a;
  const Interval x = a.bounds();
  const Interval y = b.bounds();
  const Interval bounds = smaller ? Interval{std::min(x.low, y.low), std::min(x.high, y.high)}
                                  : Interval{std::max(x.low, y.low), std::max(x.high, y.high)};
  return a.structural_order(b) > 0 ? make_atom(kind, a, b, bounds) : make_atom(kind, b, a, bounds);
}

}  // namespace

Interval Size::bounds() const {
  Interval total{constant_, constant_};
  for (const Term& term : terms()) {
    Interval value{term.coefficient, term.coefficient};
    for (const auto& atom : term.factors) value = value * atom->bounds;
    total = total + value;
  }
  return total;
}

bool provably_at_most(const Size& a, const Size& b) {
  if (a.is_constant() && b.is_constant()) return a.constant() <= b.constant();
  const Interval x = a.bounds();
  const Interval y = b.bounds();
  if (x.high <= y.low && x.high != INT64_MAX && y.low != INT64_MIN) return true;
  return a == b || (is_modest(a) && is_modest(b) && non_negative(b - a, kProofDepth));
}

Size floor_div(const Size& a, const Size& b) {
  if (!b.is_constant()) return divide_by_expression(a, b);
  if (a.is_constant() || b == 0) return floor_quotient(a.constant_term(), b.constant());
  if (b.constant() < 0) return floor_div(-a, -b);
  return b == 1 ? a : divide_by_constant(a, b.constant());
}

Size ceil_div(const Size& a, const Size& b) {
  return b.bounds().low > 0 ? floor_div(a + b - 1, b) : -floor_div(-a, b);
}

Size floor_mod(const Size& a, const Size& b) { return a - b * floor_div(a, b); }
Size min(const Size& a, const Size& b) { return extremum(Atom::Kind::Min, a, b); }
Size max(const Size& a, const Size& b) { return extremum(Atom::Kind::Max, a, b); }
Size clamp(const Size& value, const Size& low, const Size& high) { return min(max(value, low), high); }

Size at_least(const Size& a, const Size& b) {
  if (provably_at_most(b, a)) return 1;
  if (a.is_constant() && b.is_constant()) return 0;
  return provably_at_most(a + 1, b) ? 0 : clamp(a - b + 1, 0, 1);
}

Size equals(const Size& a, const Size& b) { return min(at_least(a, b), at_least(b, a)); }

}  // namespace ferrule::ir
