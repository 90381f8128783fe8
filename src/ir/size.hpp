#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/abi.h"

namespace ferrule::ir {

constexpr int64_t kMaxSize = FERRULE_MAX_SIZE;

struct Atom;

/// A coefficient times one or more atoms, which stand in sorted order.
struct Term {
  int64_t coefficient;
  std::vector<std::shared_ptr<const Atom>> factors;
};

/// Inclusive bounds. INT64_MIN and INT64_MAX stand for no bound.
struct Interval {
  int64_t low;
  int64_t high;
};

/// An integer expression over named variables: an extent such as `(t-3)/2+1`, or an index in a kernel.
/// It is a polynomial in canonical form whose atoms are variables, floor divisions, minima and maxima, so
/// `==` proves equality, while `!=` only means that equality was not proved.
class Size {
 public:
  Size(int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)

  /// A variable is known by its name: give every mention of one name the same inclusive bounds.
  static Size variable(std::string name, int64_t low = 0, const Size& high = kMaxSize);
  static Size of(std::shared_ptr<const Atom> atom);
  /// `constant + sum(terms)`, with the terms in any order.
  static Size sum(int64_t constant, std::vector<Term> terms);

  bool is_constant() const { return terms_ == nullptr; }
  /// For a constant size.
  int64_t constant() const;
  int64_t constant_term() const { return constant_; }
  const std::vector<Term>& terms() const;
  /// The atom, if this size is exactly one atom.
  const Atom* as_atom() const;
  /// For a size that is exactly one variable.
  const std::string& name() const;

  Interval bounds() const;
  /// The variables that it mentions, each once.
  std::vector<Size> variables() const;
  bool mentions(const Size& variable) const;
  /// `c` if this is `c*variable + d` and neither `c` nor `d` mentions the variable.
  std::optional<Size> slope(const Size& variable) const;

  /// Replaces each variable for which `replacement` has a value.
  Size substitute(const std::function<std::optional<Size>(const Atom&)>& replacement) const;
  Size substitute(const std::map<std::string, Size>& replacements) const;

  size_t hash() const;
  std::strong_ordering structural_order(const Size& other) const;
  bool operator==(const Size& other) const { return structural_order(other) == 0; }

  Size& operator+=(const Size& other);
  Size& operator-=(const Size& other);
  Size& operator*=(const Size& other);

 private:
  int64_t constant_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;
};

struct Atom {
  enum class Kind : uint8_t { Variable, FloorDiv, Min, Max };

  Kind kind;
  std::string name;  ///< Of a variable.
  Size first;        ///< The operands; of a variable, its lowest and its highest value.
  Size second;
  Interval bounds;
};

/// Arithmetic is exact: a coefficient that overflows 64 bits is an Error.
Size operator+(const Size& a, const Size& b);
Size operator-(const Size& a, const Size& b);
Size operator-(const Size& a);
Size operator*(const Size& a, const Size& b);

/// Rounds towards minus infinity. Where the divisor is 0 the value is unspecified, and nothing traps.
Size floor_div(const Size& a, const Size& b);
Size ceil_div(const Size& a, const Size& b);
/// `a - b*floor_div(a, b)`
Size floor_mod(const Size& a, const Size& b);
Size min(const Size& a, const Size& b);
Size max(const Size& a, const Size& b);
Size clamp(const Size& value, const Size& low, const Size& high);

/// Conditions are sizes that are 1 where they hold and 0 where not. They fold to a constant when decidable.
Size at_least(const Size& a, const Size& b);
Size equals(const Size& a, const Size& b);

/// True if `a <= b` for all values of the variables; false if not, or if no proof was found.
bool provably_at_most(const Size& a, const Size& b);

std::string to_string(const Size& size);

/// For ordered containers; the order says nothing about the values.
struct SizeOrder {
  bool operator()(const Size& a, const Size& b) const { return a.structural_order(b) < 0; }
};

/// Values for size variables, by name.
using SizeBindings = std::map<std::string, Size>;

}  // namespace ferrule::ir
