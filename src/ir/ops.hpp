// The primitives of the tensor IR and what each one means. Their shape rules are in shape_rules.cpp, and
// the interpreter is their executable definition.
#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/scalar_ops.hpp"
#include "ir/type.hpp"

namespace ferrule::ir {

// Sources: no operands.

/// An argument of a region.
struct Parameter {
  Type type;
  bool operator==(const Parameter&) const = default;
};

struct Constant {
  Tensor value;
  bool operator==(const Constant&) const = default;
};

/// A named parameter of the model. Nothing folds it until it is embedded, and so made a Constant.
struct Weight {
  std::string name;
  Tensor value;
  bool operator==(const Weight&) const = default;
};

/// Each element is its own index along `axis`.
struct Iota {
  Type type;
  int axis;
  bool operator==(const Iota&) const = default;
};

/// A size as an I64 scalar.
struct SizeValue {
  Size size;
  bool operator==(const SizeValue&) const = default;
};

// Elementwise: all operands have the result's shape.

struct Unary {
  UnaryOp op;
  bool operator==(const Unary&) const = default;
};

struct Binary {
  BinaryOp op;
  bool operator==(const Binary&) const = default;
};

struct Compare {
  CompareOp op;
  bool operator==(const Compare&) const = default;
};

/// (condition, if_true, if_false)
struct Select {
  bool operator==(const Select&) const = default;
};

/// Integers wrap. Floats round to nearest; to an integer they round towards zero and saturate, and NaN
/// becomes 0. To Bool is `x != 0`. From complex to any other kind, the imaginary part is dropped first.
struct Convert {
  ElementType to;
  bool operator==(const Convert&) const = default;
};

/// The same bytes, little-endian, as another type, never Bool. To a narrower type the result gains a last
/// axis; to a wider one the last axis is consumed. Only between equal widths is it elementwise.
struct Bitcast {
  ElementType to;
  bool operator==(const Bitcast&) const = default;
};

// Views: each element of the result is one element of an operand.

/// Operand axis `k` becomes result axis `axes[k]`, with `axes` increasing. It keeps its extent unless that is
/// the constant 1.
struct Broadcast {
  Shape shape;
  Axes axes;
  bool operator==(const Broadcast&) const = default;
};

/// The same elements in row-major order.
struct Reshape {
  Shape shape;
  bool operator==(const Reshape&) const = default;
};

/// Result axis `k` is operand axis `permutation[k]`.
struct Transpose {
  Axes permutation;
  bool operator==(const Transpose&) const = default;
};

/// Result index `i` reads `starts + i*strides`, always inside the operand. A negative stride reverses.
struct Slice {
  Shape starts;
  Shape shape;
  Dims strides;
  bool operator==(const Slice&) const = default;
};

/// (operand, scalar fill). Operand index `i` lands at `low + i*(interior+1)`. A negative `low` or `high`
/// crops.
struct Pad {
  Shape low;
  Shape high;
  Dims interior;
  bool operator==(const Pad&) const = default;
};

struct Concat {
  int axis;
  bool operator==(const Concat&) const = default;
};

/// Sliding windows, on which pooling and convolution are written. Each of `axes` now counts the windows that
/// fit, and one new last axis for each runs through a window: position `p` and offset `w` read
/// `p*strides[k] + w*dilations[k]`.
struct Windows {
  Axes axes;
  Shape window;
  Dims strides;
  Dims dilations;
  bool operator==(const Windows&) const = default;
};

// Indexing by data. There is one integer tensor of starts for each of `axes`, all of one shape B. Along other
// axes a window starts at 0. With B = [] these are a dynamic slice and a dynamic slice update.

/// (operand, starts...) gives B + window. A start is clamped so that its window fits.
struct Gather {
  Axes axes;
  Shape window;
  bool operator==(const Gather&) const = default;
};

enum class OutOfRange : uint8_t { Clamp, Drop };

/// (operand, updates of shape B + window, starts...) gives the operand with each window replaced, or with
/// `combine(old, update)`, in row-major order of B. A window that does not wholly fit is moved or dropped.
struct Scatter {
  Axes axes;
  std::optional<BinaryOp> combine;
  OutOfRange out_of_range;
  bool operator==(const Scatter&) const = default;
};

// Reductions. F16 and BF16 accumulate in a wider type and round once, except in a Fold.

/// Combines along the increasing `axes`, which disappear, in any order, starting from the op's identity.
struct Reduce {
  BinaryOp op;
  Axes axes;
  bool operator==(const Reduce&) const = default;
};

/// (n inputs of one shape, n scalar initial values) with a region (n accumulators, n elements) -> n
/// accumulators, applied along the increasing `axes` in row-major order. The region works on scalars alone,
/// with no loop or branch.
struct Fold {
  Axes axes;
  bool operator==(const Fold&) const = default;
};

/// Element `i` along `axis` combines the elements up to and including `i`, or from `i` on if `reverse`.
struct Cumulative {
  BinaryOp op;
  int axis;
  bool reverse;
  bool operator==(const Cumulative&) const = default;
};

/// Sums of products over the contracted axes, in any order, with or without fused multiply-add. The result's
/// axes are the batch axes, then the left operand's others, then the right's.
struct Dot {
  Axes left_contracted;
  Axes right_contracted;
  Axes left_batch;
  Axes right_batch;
  /// The type of the sums and of the result, if not that of both operands; it holds each of their values.
  /// Only `arrange` makes such products, so the passes before it meet none.
  std::optional<ElementType> accumulator;
  bool operator==(const Dot&) const = default;
};

// Algorithms that runtime/ does.

/// routines.hpp lists them.
enum class RoutineKind : uint8_t;

/// Solves one problem for each row of its operands, which are the flat arrays of routines.hpp; a matrix lies
/// column by column. `element` may be complex, though the arrays never are.
struct Routine {
  RoutineKind kind;
  ElementType element;
  Size rows;
  Size columns;
  int option;
  bool operator==(const Routine&) const = default;
};

// Control. A region may use any value that is visible where its node stands.

/// (state...) with the regions (state...) -> Bool scalar, and (state...) -> state.
struct While {
  bool is_internal = false;  ///< A pass made it of work that had no loop, so no limit on turns applies.
  bool operator==(const While&) const = default;
};

/// (state...) with a region (I64 index, state...) -> state, run for each index from 0 to below `count`.
struct Repeat {
  Size count;
  /// Each turn only fills its own row of the state, and reads none, so a GPU may run all turns at once.
  bool maps_rows = false;
  bool operator==(const Repeat&) const = default;
};

/// (integer scalar) runs that region, or the last one if it is out of range. The regions take nothing.
struct Branch {
  bool operator==(const Branch&) const = default;
};

using Attribute = std::variant<int64_t, double, std::string, Dims>;
using Attributes = std::map<std::string, Attribute>;

/// A library function kept whole. Its region takes the operands, uses no other outer value, and defines it.
struct Composite {
  std::string name;
  Attributes attributes;
  bool operator==(const Composite&) const = default;
};

/// A constraint on sizes, checked when its region is entered: where `condition` is 0, the call fails with
/// `message`, in which `{0}`, `{1}`, ... stand for `details`. It has no result, and is never dead.
struct Require {
  Size condition;
  std::string message;
  std::vector<Size> details;
  /// The model's own check of its data, which has a status of its own. It stands in a Branch on that data.
  bool is_check = false;
  bool operator==(const Require&) const = default;
};

using Op = std::variant<Parameter, Constant, Weight, Iota, SizeValue, Unary, Binary, Compare, Select, Convert,
                        Bitcast, Broadcast, Reshape, Transpose, Slice, Pad, Concat, Windows, Gather, Scatter,
                        Reduce, Fold, Cumulative, Dot, Routine, While, Repeat, Branch, Composite, Require>;

// A visit of an Op names the primitives that it has nothing to do for, as in `[](const ControlOp auto&) {}`.
// It has no case for "all others", so that a new primitive does not compile until each pass has a rule for
// it.

template <class Kind, class... Kinds>
concept OneOf = (std::same_as<Kind, Kinds> || ...);
template <class Kind>
concept SourceOp = OneOf<Kind, Parameter, Constant, Weight, Iota, SizeValue>;
/// A Bitcast is not among them, as it may change the shape.
template <class Kind>
concept ElementwiseOp = OneOf<Kind, Unary, Binary, Compare, Select, Convert>;
template <class Kind>
concept ControlOp = OneOf<Kind, While, Repeat, Branch, Composite, Require>;

/// "tanh", "dot", "while".
std::string_view name_of(const Op& op);

/// `op` with each size in its attributes replaced by `replace(size)`.
Op map_sizes(Op op, const std::function<Size(const Size&)>& replace);
void for_each_size(const Op& op, const std::function<void(const Size&)>& action);
/// True if every size in its attributes is a constant.
bool has_fixed_sizes(const Op& op);

/// The message of a failed constraint, with its details filled in.
std::string failure_message(const Require& require);

}  // namespace ferrule::ir
