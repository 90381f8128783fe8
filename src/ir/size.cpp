// The canonical form of sizes: sums, products, substitution and printing.
#include "ir/size.hpp"

#include <algorithm>

#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::ir {
namespace {

using AtomPointer = std::shared_ptr<const Atom>;

int64_t checked_add(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_add_overflow(a, b, &result)) fail("the size {} + {} does not fit in 64 bits", a, b);
  return result;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) fail("the size {} * {} does not fit in 64 bits", a, b);
  return result;
}

std::strong_ordering atom_order(const AtomPointer& a, const AtomPointer& b) {
  if (a == b) return std::strong_ordering::equal;
  if (a->kind != b->kind) return a->kind <=> b->kind;
  if (a->kind == Atom::Kind::Variable) return a->name <=> b->name;
  const auto order = a->first.structural_order(b->first);
  return order != 0 ? order : a->second.structural_order(b->second);
}

/// Higher degrees first.
std::strong_ordering monomial_order(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return b.factors.size() <=> a.factors.size();
  return std::lexicographical_compare_three_way(a.factors.begin(), a.factors.end(), b.factors.begin(),
                                                b.factors.end(), atom_order);
}

[[noreturn]] void refuse_growth() {
  fail(
      "a size grows past the limit of {} parts or {} levels; export the model with the sizes that it depends "
      "on fixed",
      limits::kMostSizeParts, limits::kDeepestSize);
}

/// Adds the atoms of `size` to `count`, at all levels, for as long as both are within their limits.
void count_parts(const Size& size, int64_t& count, int depth = 0) {
  for (const Term& term : size.terms()) {
    for (const AtomPointer& atom : term.factors) {
      if (++count > limits::kMostSizeParts || depth > limits::kDeepestSize) refuse_growth();
      if (atom->kind == Atom::Kind::Variable) continue;
      count_parts(atom->first, count, depth + 1);
      count_parts(atom->second, count, depth + 1);
    }
  }
}

void check_product(const Size& a, const Size& b) {
  int64_t in_a = 0;
  int64_t in_b = 0;
  count_parts(a, in_a);
  count_parts(b, in_b);
  if (in_a * std::ssize(b.terms()) + in_b * std::ssize(a.terms()) > limits::kMostSizeParts) refuse_growth();
}

Term product(const Term& a, const Term& b) {
  Term result{checked_multiply(a.coefficient, b.coefficient), {}};
  std::ranges::merge(a.factors, b.factors, std::back_inserter(result.factors),
                     [](const AtomPointer& x, const AtomPointer& y) { return atom_order(x, y) < 0; });
  return result;
}

bool atom_mentions(const Atom& atom, const Size& variable) {
  if (atom.kind == Atom::Kind::Variable) return atom.name == variable.name();
  return atom.first.mentions(variable) || atom.second.mentions(variable);
}

Size substitute_atom(const AtomPointer& atom,
                     const std::function<std::optional<Size>(const Atom&)>& replacement) {
  if (atom->kind == Atom::Kind::Variable) {
    std::optional<Size> value = replacement(*atom);
    return value ? *std::move(value) : Size::of(atom);
  }
  const Size first = atom->first.substitute(replacement);
  const Size second = atom->second.substitute(replacement);
  if (first == atom->first && second == atom->second) return Size::of(atom);
  if (atom->kind == Atom::Kind::FloorDiv) return floor_div(first, second);
  return atom->kind == Atom::Kind::Min ? min(first, second) : max(first, second);
}

std::string atom_text(const Atom& atom, bool stands_alone) {
  const auto grouped = [](const Size& size) {
    const Atom* inner = size.as_atom();
    const bool simple = size.is_constant() || (inner != nullptr && inner->kind != Atom::Kind::FloorDiv);
    return simple ? to_string(size) : "(" + to_string(size) + ")";
  };
  if (atom.kind == Atom::Kind::Variable) return atom.name;
  if (atom.kind == Atom::Kind::FloorDiv) {
    const std::string text = grouped(atom.first) + "/" + grouped(atom.second);
    return stands_alone ? text : "(" + text + ")";
  }
  return fmt::format("{}({},{})", atom.kind == Atom::Kind::Min ? "min" : "max", to_string(atom.first),
                     to_string(atom.second));
}

}  // namespace

Size Size::variable(std::string name, int64_t low, const Size& high) {
  const Interval bounds{low, std::max(low, high.bounds().high)};
  return of(std::make_shared<Atom>(Atom{Atom::Kind::Variable, std::move(name), low, high, bounds}));
}

Size Size::of(AtomPointer atom) {
  Size size = sum(0, {Term{1, {std::move(atom)}}});
  int64_t count = 0;
  count_parts(size, count);
  return size;
}

Size Size::sum(int64_t constant, std::vector<Term> terms) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return monomial_order(a, b) < 0; });
  Size result(constant);
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      result.constant_ = checked_add(result.constant_, term.coefficient);
    } else if (!merged.empty() && monomial_order(merged.back(), term) == 0) {
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (!merged.empty()) result.terms_ = std::make_shared<std::vector<Term>>(std::move(merged));
  return result;
}

int64_t Size::constant() const {
  if (!is_constant()) FERRULE_BUG("the size {} was taken for a constant", to_string(*this));
  return constant_;
}

const std::vector<Term>& Size::terms() const {
  static const std::vector<Term> kNone;
  return terms_ ? *terms_ : kNone;
}

const Atom* Size::as_atom() const {
  if (constant_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front().get() : nullptr;
}

const std::string& Size::name() const {
  const Atom* atom = as_atom();
  FERRULE_CHECK(atom != nullptr && atom->kind == Atom::Kind::Variable);
  return atom->name;
}

std::vector<Size> Size::variables() const {
  std::vector<Size> found;
  for (const Term& term : terms()) {
    for (const AtomPointer& atom : term.factors) {
      const std::vector<Size> inner = atom->kind == Atom::Kind::Variable
                                          ? std::vector{of(atom)}
                                          : joined(atom->first.variables(), atom->second.variables());
      for (const Size& variable : inner) {
        if (!contains(found, variable)) found.push_back(variable);
      }
    }
  }
  return found;
}

bool Size::mentions(const Size& variable) const {
  return std::ranges::any_of(terms(), [&](const Term& term) {
    return std::ranges::any_of(term.factors,
                               [&](const AtomPointer& a) { return atom_mentions(*a, variable); });
  });
}

std::optional<Size> Size::slope(const Size& variable) const {
  std::vector<Term> slope_terms;
  for (const Term& term : terms()) {
    Term rest{term.coefficient, {}};
    for (const AtomPointer& atom : term.factors) {
      if (!atom_mentions(*atom, variable)) {
        rest.factors.push_back(atom);
      } else if (atom->kind != Atom::Kind::Variable) {
        return std::nullopt;
      }
    }
    const size_t degree = term.factors.size() - rest.factors.size();
    if (degree > 1) return std::nullopt;
    if (degree == 1) slope_terms.push_back(std::move(rest));
  }
  return sum(0, std::move(slope_terms));
}

Size Size::substitute(const std::function<std::optional<Size>(const Atom&)>& replacement) const {
  Size result(constant_);
  for (const Term& term : terms()) {
    Size value(term.coefficient);
    for (const AtomPointer& atom : term.factors) value *= substitute_atom(atom, replacement);
    result += value;
  }
  return result;
}

Size Size::substitute(const SizeBindings& replacements) const {
  return substitute([&](const Atom& variable) -> std::optional<Size> {
    const auto found = replacements.find(variable.name);
    if (found == replacements.end()) return std::nullopt;
    return found->second;
  });
}

size_t Size::hash() const {
  size_t seed = constant_;
  for (const Term& term : terms()) {
    seed = hash_combine(seed, term.coefficient);
    for (const AtomPointer& atom : term.factors) {
      seed = hash_combine(seed, atom->kind == Atom::Kind::Variable
                                    ? std::hash<std::string>()(atom->name)
                                    : hash_combine(atom->first.hash(), atom->second.hash()));
    }
  }
  return seed;
}

std::strong_ordering Size::structural_order(const Size& other) const {
  if (terms_ != other.terms_) {
    const auto order = std::lexicographical_compare_three_way(
        terms().begin(), terms().end(), other.terms().begin(), other.terms().end(),
        [](const Term& a, const Term& b) {
          const auto monomials = monomial_order(a, b);
          return monomials != 0 ? monomials : a.coefficient <=> b.coefficient;
        });
    if (order != 0) return order;
  }
  return constant_ <=> other.constant_;
}

Size& Size::operator+=(const Size& other) {
  const int64_t constant = checked_add(constant_, other.constant_);
  if (terms_ && other.terms_) return *this = sum(constant, joined(*terms_, *other.terms_));
  constant_ = constant;
  if (!terms_) terms_ = other.terms_;
  return *this;
}

Size& Size::operator-=(const Size& other) { return *this += -other; }
Size& Size::operator*=(const Size& other) { return *this = *this * other; }

Size operator+(const Size& a, const Size& b) { return Size(a) += b; }
Size operator-(const Size& a, const Size& b) { return Size(a) -= b; }
Size operator-(const Size& a) { return a * -1; }

Size operator*(const Size& a, const Size& b) {
  const int64_t constant = checked_multiply(a.constant_term(), b.constant_term());
  if (a.is_constant() && b.is_constant()) return constant;
  if (a == 1) return b;
  if (b == 1) return a;
  if (!a.is_constant() && !b.is_constant()) check_product(a, b);
  std::vector<Term> terms;
  for (const Term& x : a.terms()) {
    for (const Term& y : b.terms()) terms.push_back(product(x, y));
    if (b.constant_term() != 0) terms.push_back(product(x, {b.constant_term(), {}}));
  }
  if (a.constant_term() != 0) {
    for (const Term& y : b.terms()) terms.push_back(product(y, {a.constant_term(), {}}));
  }
  return Size::sum(constant, std::move(terms));
}

std::string to_string(const Size& size) {
  std::string text;
  for (const Term& term : size.terms()) {
    if (term.coefficient > 0 && !text.empty()) text += '+';
    if (term.coefficient == -1) text += '-';
    if (term.coefficient != 1 && term.coefficient != -1) text += fmt::format("{}*", term.coefficient);
    const bool alone = term.coefficient == 1 && term.factors.size() == 1;
    const auto factors = map_each(term.factors, [&](const AtomPointer& a) { return atom_text(*a, alone); });
    text += fmt::to_string(fmt::join(factors, "*"));
  }
  if (text.empty()) return fmt::to_string(size.constant_term());
  return size.constant_term() == 0 ? text : fmt::format("{}{:+}", text, size.constant_term());
}

}  // namespace ferrule::ir
