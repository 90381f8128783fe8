// A library's arrays as nested structures, which follow the dots of their names. Each language spells them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/library.hpp"

namespace ferrule::package {

/// An array or a record, or a sequence of equal ones.
struct Member {
  std::string key;            ///< The model's own text.
  Dims counts;                ///< Of the sequences, outermost first.
  std::optional<int> record;  ///< An array has none.
  ir::Type type;              ///< Of an array.
  /// The data decides an extent after the first, so an index by the shape's bounds would find a wrong
  /// element.
  bool is_flat = false;

  bool has_symbolic_shape() const { return !record && !ir::is_static(type.shape); }
};

struct Record {
  std::string path;  ///< Of its first use. A root's is empty.
  std::vector<Member> members;
};

struct Step {
  int record;
  int member;
  Dims indices;  ///< One for each of the member's counts.
};

/// One of the model's arrays, with the way to it from its root.
struct Leaf {
  ir::Port port;
  std::vector<Step> steps;
};

/// All the inputs or outputs of a function, or the whole state.
struct Root {
  int record;
  std::vector<Leaf> leaves;  ///< In the order of the ABI.
};

struct Structures {
  explicit Structures(const backend::Library& library);

  const Member& member_of(const Leaf& leaf) const;

  /// Each follows those that it holds. Equal subtrees share one, so that one can be assigned to the other.
  std::vector<Record> records;
  std::vector<Root> inputs;  ///< Of each function.
  std::vector<Root> outputs;
  std::optional<Root> state;
};

/// For each record, an identifier for each member.
using MemberNames = std::vector<std::vector<std::string>>;

/// For C and C++.
MemberNames c_member_names(const Structures& structures);
/// Likewise: `state.layers[1].bias`.
std::string c_access(const Leaf& leaf, const MemberNames& names);
/// What a declaration of `member` as `name` leaves unsaid, for a comment; it may be nothing.
std::string remark_on(const Member& member, const std::string& name);

}  // namespace ferrule::package
