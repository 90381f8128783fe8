// Indices and addresses, which are sizes, and how the planner weighs a size that only a call knows.
#pragma once

#include <string>
#include <vector>

#include "ir/type.hpp"
#include "target/target.hpp"

namespace ferrule::plan {

using ir::Size;
using Index = std::vector<Size>;

using target::kAlignment;
inline Size aligned(const Size& bytes) { return ceil_div(bytes, kAlignment) * kAlignment; }

/// Where a tensor lies: element `i` is at `offset + sum(i*strides)`, counted in elements.
struct Place {
  int buffer;
  Size offset;
  std::vector<Size> strides;

  static Place dense(int buffer, const ir::Shape& shape, const Size& offset = 0);
  Size address(const Index& index) const;
  bool operator==(const Place&) const = default;
};

/// The position of `index` in row-major order, and the reverse.
Size flatten(const Index& index, const ir::Shape& shape);
Index unflatten(const Size& position, const ir::Shape& shape);

/// Who made an index variable. Terms of a size stand in this order, so sums begin with what changes least.
enum class Maker : char { Loop = '0', Call, Stage, Domain, Survey, Lowering };

/// From `low` to `high`. Its name is none that a model can have.
Size index_variable(Maker maker, std::string_view name, const Size& high, int64_t low = 0);
/// Such names sort by their number.
Size index_variable(Maker maker, int number, const Size& high);

bool is_index_variable(const ir::Atom& variable);

/// The most that a growing `size` can be, in terms of the function's own variables.
Size upper_bound(const Size& size);
/// For weighing alternatives: unknown variables count as moderately large.
double typical(const Size& size);
/// The same with unknown variables counted as 1.
int64_t least(const Size& size);

/// Small enough to live in scalar registers.
bool is_tiny(const ir::Shape& shape);

}  // namespace ferrule::plan
