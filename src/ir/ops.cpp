#include "ir/ops.hpp"

#include <array>

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::ir {
namespace {

/// `AnyOp` is `Op` or `const Op`.
template <class AnyOp, class Action>
void visit_sizes(AnyOp& op, const Action& action) {
  const auto each = [&](auto&... shapes) { (std::ranges::for_each(shapes, std::cref(action)), ...); };
  const auto visitor = [&]<class Qualified>(Qualified& o) {
    using Kind = std::remove_const_t<Qualified>;
    if constexpr (OneOf<Kind, Parameter, Iota>) {
      each(o.type.shape);
    } else if constexpr (OneOf<Kind, SizeValue>) {
      action(o.size);
    } else if constexpr (OneOf<Kind, Broadcast, Reshape>) {
      each(o.shape);
    } else if constexpr (OneOf<Kind, Slice>) {
      each(o.starts, o.shape);
    } else if constexpr (OneOf<Kind, Pad>) {
      each(o.low, o.high);
    } else if constexpr (OneOf<Kind, Windows, Gather>) {
      each(o.window);
    } else if constexpr (OneOf<Kind, Routine>) {
      action(o.rows);
      action(o.columns);
    } else if constexpr (OneOf<Kind, Repeat>) {
      action(o.count);
    } else if constexpr (OneOf<Kind, Require>) {
      action(o.condition);
      each(o.details);
    } else {
      static_assert(ElementwiseOp<Kind> || OneOf<Kind, Constant, Weight, Bitcast, Transpose, Concat, Scatter,
                                                 Reduce, Fold, Cumulative, Dot, While, Branch, Composite>);
    }
  };
  std::visit(visitor, op);
}

}  // namespace

std::string_view name_of(const Op& op) {
  static constexpr std::array kNames{"parameter", "constant",  "weight", "iota",    "size",       "unary",
                                     "binary",    "compare",   "select", "convert", "bitcast",    "broadcast",
                                     "reshape",   "transpose", "slice",  "pad",     "concat",     "windows",
                                     "gather",    "scatter",   "reduce", "fold",    "cumulative", "dot",
                                     "routine",   "while",     "repeat", "branch",  "composite",  "require"};
  static_assert(kNames.size() == std::variant_size_v<Op>);
  if (const auto* unary = std::get_if<Unary>(&op)) return to_string(unary->op);
  if (const auto* binary = std::get_if<Binary>(&op)) return to_string(binary->op);
  if (const auto* compare = std::get_if<Compare>(&op)) return to_string(compare->op);
  return kNames.at(op.index());
}

Op map_sizes(Op op, const std::function<Size(const Size&)>& replace) {
  visit_sizes(op, [&](Size& size) { size = replace(size); });
  return op;
}

void for_each_size(const Op& op, const std::function<void(const Size&)>& action) { visit_sizes(op, action); }

bool has_fixed_sizes(const Op& op) {
  bool is_fixed = true;
  visit_sizes(op, [&](const Size& size) { is_fixed &= size.is_constant(); });
  return is_fixed;
}

std::string failure_message(const Require& require) {
  const std::string& text = require.message;
  std::string message;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool braced = text[i] == '{' && i + 2 < text.size() && text[i + 2] == '}';
    const int detail = braced ? text[i + 1] - '0' : -1;
    if (detail >= 0 && detail <= 9 && detail < require.details.size()) {
      message += to_string(require.details[detail]);
      i += 2;
    } else {
      message += text[i];
    }
  }
  return message;
}

}  // namespace ferrule::ir
