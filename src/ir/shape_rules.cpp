#include "ir/shape_rules.hpp"

#include "ir/routines.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::ir {
namespace {

using ferrule::to_string;
using Types = std::vector<Type>;

/// A list in braces would copy the shape.
Types only(Type type) {
  Types types;
  types.push_back(std::move(type));
  return types;
}

class ShapeRules {
 public:
  ShapeRules(const Op& op, const Values& operands, const std::vector<const Region*>& regions)
      : op_(op), operands_(operands), regions_(regions) {}

  Types operator()(const Parameter& op) const { return only(checked(op.type)); }
  Types operator()(const Constant& op) const { return only(type_of(op.value)); }
  Types operator()(const Weight& op) const { return only(type_of(op.value)); }
  Types operator()(const SizeValue& /*op*/) const { return only({ElementType::I64, {}}); }
  Types operator()(const Require& /*op*/) const { return {}; }

  Types operator()(const Iota& op) const {
    expect_axes({op.axis}, op.type.rank());
    return only(checked(op.type));
  }

  Types operator()(const Unary& op) const {
    expect_count(1);
    expect(accepts(op.op, type(0).element), "is not defined for this element type");
    const bool to_real = op.op == UnaryOp::Abs || op.op == UnaryOp::Real || op.op == UnaryOp::Imag;
    return only({to_real ? real_type(type(0).element) : type(0).element, shape(0)});
  }

  Types operator()(const Binary& op) const {
    expect_count(2);
    expect(type(0) == type(1), "needs operands of one type and shape");
    expect(accepts(op.op, type(0).element), "is not defined for this element type");
    return only({op.op == BinaryOp::Complex ? complex_type(type(0).element) : type(0).element, shape(0)});
  }

  Types operator()(const Compare& /*op*/) const {
    expect_count(2);
    expect(type(0) == type(1), "needs operands of one type and shape");
    return only({ElementType::Bool, shape(0)});
  }

  Types operator()(const Select& /*op*/) const {
    expect_count(3);
    expect(type(1) == type(2), "needs choices of one type and shape");
    expect(type(0) == Type{ElementType::Bool, shape(1)}, "needs a bool condition of the choices' shape");
    return only(type(1));
  }

  Types operator()(const Convert& op) const {
    expect_count(1);
    return only({op.to, shape(0)});
  }

  Types operator()(const Bitcast& op) const {
    expect_count(1);
    expect(op.to != ElementType::Bool && type(0).element != ElementType::Bool, "is not defined for bool");
    const int from = byte_width(type(0).element);
    const int to = byte_width(op.to);
    Shape result = shape(0);
    if (from > to) result.emplace_back(from / to);
    if (from < to) {
      if (result.empty() || result.back() != to / from) reject("needs a last axis of {}", to / from);
      result.pop_back();
    }
    return only(checked({op.to, result}));
  }

  Types operator()(const Broadcast& op) const {
    expect_count(1);
    expect_axes(op.axes, static_cast<int>(op.shape.size()));
    expect(op.axes.size() == rank(0) && std::ranges::is_sorted(op.axes),
           "needs one increasing axis for each");
    for (int k = 0; k < rank(0); ++k) {
      if (shape(0)[k] != 1 && shape(0)[k] != op.shape[op.axes[k]])
        reject("cannot give {}", to_string(op.shape));
    }
    return like_operand(op.shape);
  }

  Types operator()(const Reshape& op) const {
    expect_count(1);
    if (equals(element_count(op.shape), element_count(shape(0))) == 0) {
      reject("cannot give {}, which has another number of elements", to_string(op.shape));
    }
    return like_operand(op.shape);
  }

  Types operator()(const Transpose& op) const {
    expect_count(1);
    expect_axes(op.permutation, rank(0));
    expect_per_axis(rank(0), op.permutation);
    return like_operand(pick(shape(0), op.permutation));
  }

  Types operator()(const Slice& op) const {
    expect_count(1);
    expect_per_axis(rank(0), op.starts, op.shape, op.strides);
    expect(!contains(op.strides, 0), "needs strides other than 0");
    for (int k = 0; k < rank(0); ++k) {
      if (!provably_at_most(1, op.shape[k])) continue;
      for (const Size& index : {op.starts[k], op.starts[k] + (op.shape[k] - 1) * op.strides[k]}) {
        if (provably_at_most(index, -1) || provably_at_most(shape(0)[k], index)) {
          reject("reads index {} of axis {}, which is out of range", to_string(index), k);
        }
      }
    }
    return like_operand(op.shape);
  }

  Types operator()(const Pad& op) const {
    expect_count(2);
    expect(type(1) == Type{type(0).element, {}}, "needs a scalar fill of the operand's element type");
    expect_per_axis(rank(0), op.low, op.high, op.interior);
    expect_at_least(op.interior, 0, "interior padding");
    for (const Size& amount : joined(joined(op.low, op.high), to_shape(op.interior))) {
      if (amount.bounds().high < -limits::kMostElements || amount.bounds().low > limits::kMostElements)
        reject("cannot pad by {}", to_string(amount));
    }
    Shape result;
    for (int k = 0; k < rank(0); ++k) {
      result.push_back(padded_extent(shape(0)[k], op.low[k], op.high[k], op.interior[k]));
    }
    return like_operand(result);
  }

  Types operator()(const Concat& op) const {
    expect(!operands_.empty(), "needs an operand");
    expect_axes({op.axis}, rank(0));
    const Axes others = other_axes(rank(0), {op.axis});
    Shape result = shape(0);
    for (int i = 1; i < operands_.size(); ++i) {
      if (type(i).element != type(0).element || rank(i) != rank(0) ||
          pick(shape(i), others) != pick(result, others)) {
        reject("needs operands that differ only along axis {}", op.axis);
      }
      result[op.axis] += shape(i)[op.axis];
    }
    return like_operand(result);
  }

  Types operator()(const Windows& op) const {
    expect_count(1);
    expect_axes(op.axes, rank(0));
    expect_per_axis(op.axes.size(), op.window, op.strides, op.dilations);
    expect_at_least(joined(op.strides, op.dilations), 1, "strides and dilations");
    Shape result = shape(0);
    for (int k = 0; k < op.axes.size(); ++k) {
      const Size span = padded_extent(op.window[k], 0, 0, op.dilations[k] - 1);
      result[op.axes[k]] = max(floor_div(result[op.axes[k]] - span, op.strides[k]) + 1, 0);
    }
    return like_operand(joined(result, op.window));
  }

  Types operator()(const Gather& op) const {
    const Shape batch = starts_shape(1, op.axes);
    expect_window_fits(op.window);
    return like_operand(joined(batch, op.window));
  }

  Types operator()(const Scatter& op) const {
    const Shape batch = starts_shape(2, op.axes);
    expect(type(1).element == type(0).element, "needs updates of the operand's element type");
    expect(subrange(shape(1), 0, batch.size()) == batch, "needs one update for each start");
    expect_window_fits(subrange(shape(1), batch.size()));
    expect(!op.combine || (accepts(*op.combine, type(0).element) && *op.combine != BinaryOp::Complex),
           "cannot combine elements of this type");
    return only(type(0));
  }

  Types operator()(const Reduce& op) const {
    expect_reducer(op.op);
    return like_operand(reduced_shape(op.axes));
  }

  Types operator()(const Fold& op) const {
    const size_t count = operands_.size() / 2;
    expect(count > 0 && operands_.size() == 2 * count, "needs one initial value for each input");
    Types scalars;
    Types results;
    for (int i = 0; i < count; ++i) {
      scalars.push_back({type(i).element, {}});
      results.push_back({type(i).element, reduced_shape(op.axes)});
      expect(shape(i) == shape(0), "needs inputs of one shape");
      expect(operands_[count + i].type() == scalars[i], "needs scalar initial values of the inputs' types");
    }
    expect_region(0, joined(scalars, scalars), scalars);
    return results;
  }

  Types operator()(const Cumulative& op) const {
    expect_reducer(op.op);
    expect_axes({op.axis}, rank(0));
    return only(type(0));
  }

  Types operator()(const Dot& op) const {
    expect_count(2);
    expect((op.accumulator || type(0).element == type(1).element) && type(0).element != ElementType::Bool,
           "needs operands of one numeric type");
    const Axes left = joined(op.left_batch, op.left_contracted);
    const Axes right = joined(op.right_batch, op.right_contracted);
    expect_axes(left, rank(0));
    expect_axes(right, rank(1));
    if (op.left_batch.size() != op.right_batch.size() || pick(shape(0), left) != pick(shape(1), right)) {
      reject("needs the left axes [{}] to match the right axes [{}]", fmt::join(left, ","),
             fmt::join(right, ","));
    }
    return only({op.accumulator.value_or(type(0).element),
                 joined(pick(shape(0), joined(op.left_batch, other_axes(rank(0), left))),
                        pick(shape(1), other_axes(rank(1), right)))});
  }

  Types operator()(const Routine& op) const {
    const RoutineForm form = form_of(op);
    expect(!operands_.empty() && rank(0) == 2, "needs a batch of flat arrays");
    const auto batched = [&](const Type& one) { return Type{one.element, {shape(0)[0], one.shape[0]}}; };
    const Types wanted = map_each(form.operands, batched);
    if (types_of(operands_) != wanted) reject("needs {}", list(wanted));
    return map_each(form.results, batched);
  }

  Types operator()(const While& /*op*/) const {
    Types state = types_of(operands_);
    expect_region(0, state, {{ElementType::Bool, {}}});
    expect_region(1, state, state);
    return state;
  }

  Types operator()(const Repeat& /*op*/) const {
    Types state = types_of(operands_);
    expect_region(0, joined({{ElementType::I64, {}}}, state), state);
    return state;
  }

  Types operator()(const Branch& /*op*/) const {
    expect_count(1);
    expect(is_integer(type(0).element) && rank(0) == 0, "needs an integer scalar to choose by");
    expect(!regions_.empty(), "needs a region");
    Types results = types_of(regions_[0]->results);
    for (int i = 0; i < regions_.size(); ++i) expect_region(i, {}, results);
    return results;
  }

  Types operator()(const Composite& /*op*/) const {
    Types results = types_of(regions_.at(0)->results);
    expect_region(0, types_of(operands_), results);
    return results;
  }

 private:
  const Type& type(int operand) const { return operands_[operand].type(); }
  const Shape& shape(int operand) const { return type(operand).shape; }
  int rank(int operand) const { return type(operand).rank(); }
  Types like_operand(Shape result) const { return only(checked({type(0).element, std::move(result)})); }

  static std::string list(const Types& types) {
    return fmt::format("({})", fmt::join(map_each(types, [](const Type& t) { return to_string(t); }), ", "));
  }

  template <class... Args>
  [[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) const {
    fail("{}{} {}", name_of(op_), list(types_of(operands_)),
         fmt::format(format, std::forward<Args>(args)...));
  }

  void expect(bool condition, std::string_view complaint) const {
    if (!condition) reject("{}", complaint);
  }

  void expect_count(size_t count) const {
    if (operands_.size() != count) reject("needs {} operand(s)", count);
  }

  void expect_axes(const Axes& axes, int axis_count) const {
    for (const int axis : axes) {
      if (axis < 0 || axis >= axis_count || std::ranges::count(axes, axis) > 1) {
        reject("needs distinct axes below {}, not [{}]", axis_count, fmt::join(axes, ","));
      }
    }
  }

  template <class... Lists>
  void expect_per_axis(size_t count, const Lists&... lists) const {
    if (((lists.size() != count) || ...)) reject("needs attributes for exactly {} axes", count);
  }

  void expect_at_least(const Dims& values, int64_t lowest, std::string_view what) const {
    if (std::ranges::any_of(values, [&](int64_t value) { return value < lowest; })) {
      reject("needs {} of at least {}", what, lowest);
    }
  }

  void expect_reducer(BinaryOp op) const {
    expect_count(1);
    if (!is_reducer(op) || !accepts(op, type(0).element)) reject("cannot combine by {}", to_string(op));
  }

  void expect_window_fits(const Shape& window) const {
    expect_per_axis(rank(0), window);
    for (int k = 0; k < rank(0); ++k) {
      if (provably_at_most(shape(0)[k] + 1, window[k]))
        reject("cannot fit a window of {}", to_string(window));
    }
  }

  void expect_region(size_t position, const Types& parameters, const Types& results) const {
    expect(position < regions_.size(), "lacks a region");
    const Types found_parameters = types_of(regions_[position]->parameters);
    const Types found_results = types_of(regions_[position]->results);
    if (found_parameters != parameters || found_results != results) {
      reject("needs region {} to be {} -> {}, not {} -> {}", position, list(parameters), list(results),
             list(found_parameters), list(found_results));
    }
  }

  /// The shape shared by the start tensors, which are the operands from `first` on.
  Shape starts_shape(int first, const Axes& axes) const {
    expect_count(first + axes.size());
    expect_axes(axes, rank(0));
    for (int i = first; i < operands_.size(); ++i) {
      expect(is_integer(type(i).element) && shape(i) == shape(first), "needs integer starts of one shape");
    }
    return axes.empty() ? Shape{} : shape(first);
  }

  Shape reduced_shape(const Axes& axes) const {
    expect_axes(axes, rank(0));
    expect(std::ranges::is_sorted(axes), "needs increasing axes");
    return pick(shape(0), other_axes(rank(0), axes));
  }

  Type checked(Type result) const {
    for (const Size& extent : result.shape) {
      if (extent.bounds().high < 0) reject("would give {}, with a negative extent", to_string(result));
    }
    // Fails if it is too large at any sizes.
    ferrule::element_count(
        map_each(result.shape, [](const Size& extent) { return std::max<int64_t>(extent.bounds().low, 0); }));
    return result;
  }

  const Op& op_;
  const Values& operands_;
  const std::vector<const Region*>& regions_;
};

}  // namespace

Types infer_types(const Op& op, const Values& operands, const std::vector<const Region*>& regions) {
  return std::visit(ShapeRules(op, operands, regions), op);
}

Size padded_extent(const Size& extent, const Size& low, const Size& high, int64_t interior) {
  return low + extent + high + (interior == 0 ? 0 : max(extent - 1, 0) * interior);
}

}  // namespace ferrule::ir
