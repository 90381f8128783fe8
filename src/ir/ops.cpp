#include "ir/ops.hpp"

#include <array>

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::ir {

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
  const auto each = [&](auto&... shapes) { ((shapes = map_each(shapes, replace)), ...); };
  std::visit(Overloaded{
                 [&](Parameter& o) { each(o.type.shape); },
                 [&](Iota& o) { each(o.type.shape); },
                 [&](SizeValue& o) { o.size = replace(o.size); },
                 [&](Broadcast& o) { each(o.shape); },
                 [&](Reshape& o) { each(o.shape); },
                 [&](Slice& o) { each(o.starts, o.shape); },
                 [&](Pad& o) { each(o.low, o.high); },
                 [&](Windows& o) { each(o.window); },
                 [&](Gather& o) { each(o.window); },
                 [&](Routine& o) {
                   o.rows = replace(o.rows);
                   o.columns = replace(o.columns);
                 },
                 [&](Repeat& o) { o.count = replace(o.count); },
                 [&](Require& o) {
                   o.condition = replace(o.condition);
                   each(o.details);
                 },
                 [](auto&) {},
             },
             op);
  return op;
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
