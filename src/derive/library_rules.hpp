// The library functions that the transformations keep whole. Any other Composite is replaced by its
// definition.
#pragma once

#include <map>
#include <string>

#include "derive/regions.hpp"

namespace ferrule::derive {

struct LibraryRule {
  /// Which axes the function treats position by position, and so where a batch may go.
  enum class Form : uint8_t {
    Elementwise,  ///< All.
    NamedAxes,    ///< Those before the attribute "axes".
    LastAxes,     ///< All but the last "axis_count".
    Matrices,     ///< All but the last two.
    Columns,      ///< Likewise, and the last axis of the last operand too.
  };

  /// The function of `node` on other operands, which may have another precision and more leading axes.
  std::function<ir::Values(const ir::Node& node, const ir::Values& operands)> rebuild;
  /// Without this, the definition is differentiated.
  std::function<ir::Values(const ir::Node& node, const ir::Values& tangents)> tangents;
  /// For a function that is linear in its last operand: that operand's cotangent. `others` are the rest.
  std::function<ir::Value(const ir::Node& node, const ir::Values& others, ir::Value cotangent)> transposed;
  Form form = Form::Matrices;
};

using LibraryRules = std::map<std::string, LibraryRule, std::less<>>;

template <class Kind>
const Kind& attribute(const ir::Node& node, const char* name) {
  return std::get<Kind>(node.as<ir::Composite>()->attributes.at(name));
}

/// Null unless the node is a Composite with a rule.
const LibraryRule* find_rule(const ir::Node& node);

/// True for a `library::mark_missing`. See `missing_tangent`.
bool is_missing(const ir::Node& node);

// Linear algebra.

void add_factorization_rules(LibraryRules& rules);
ir::Values routine_tangents(const ir::Node& node, const ir::Values& tangents);
/// For a TridiagonalSolve, given its three bands: the cotangent of its right-hand sides.
ir::Value transposed_tridiagonal_solve(const ir::Routine& op, const ir::Values& bands, ir::Value cotangent);

}  // namespace ferrule::derive
