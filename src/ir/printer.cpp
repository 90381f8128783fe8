#include "ir/printer.hpp"

#include <unordered_map>

#include "ir/routines.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::ir {
namespace {

constexpr int64_t kShownElements = 8;

template <class Numbers>
std::string list(const Numbers& numbers) {
  return fmt::format("[{}]", fmt::join(numbers, ","));
}

std::string elements(const Tensor& tensor) {
  std::vector<std::string> texts;
  for (int64_t i = 0; i < std::min(tensor.count(), kShownElements); ++i)
    texts.push_back(element_text(tensor, i));
  if (tensor.count() > kShownElements) texts.emplace_back("...");
  return tensor.rank() == 0 ? texts[0] : list(texts);
}

std::string describe(const Composite& op) {
  std::string text = op.name;
  for (const auto& [name, value] : op.attributes) {
    text +=
        fmt::format(" {}={}", name, std::visit([](const auto& v) { return fmt::format("{}", v); }, value));
  }
  return text;
}

/// What the result types do not already say.
std::string attributes(const Op& op) {
  using fmt::format;
  return std::visit(
      Overloaded{
          [](const Constant& o) { return elements(o.value); },
          [](const Weight& o) { return format("{:?}", o.name); },
          [](const Iota& o) { return format("axis={}", o.axis); },
          [](const SizeValue& o) { return to_string(o.size); },
          [](const Broadcast& o) { return format("axes={}", list(o.axes)); },
          [](const Transpose& o) { return list(o.permutation); },
          [](const Slice& o) { return format("starts={} strides={}", to_string(o.starts), list(o.strides)); },
          [](const Pad& o) { return format("low={} interior={}", to_string(o.low), list(o.interior)); },
          [](const Concat& o) { return format("axis={}", o.axis); },
          [](const Windows& o) {
            return format("axes={} strides={} dilations={}", list(o.axes), list(o.strides),
                          list(o.dilations));
          },
          [](const Gather& o) { return format("axes={}", list(o.axes)); },
          [](const Scatter& o) {
            return format("{} axes={} {}", o.combine ? to_string(*o.combine) : "replace", list(o.axes),
                          o.out_of_range == OutOfRange::Clamp ? "clamp" : "drop");
          },
          [](const Reduce& o) { return format("{} axes={}", to_string(o.op), list(o.axes)); },
          [](const Fold& o) { return format("axes={}", list(o.axes)); },
          [](const Cumulative& o) {
            return format("{} axis={}{}", to_string(o.op), o.axis, o.reverse ? " reverse" : "");
          },
          [](const Dot& o) {
            const std::string batch = format(" batch={}x{}", list(o.left_batch), list(o.right_batch));
            return format("contract={}x{}{}", list(o.left_contracted), list(o.right_contracted),
                          o.left_batch.empty() ? "" : batch);
          },
          [](const Routine& o) { return format("{} option={}", symbol_of(o), o.option); },
          [](const Repeat& o) {
            return format("count={}{}", to_string(o.count), o.maps_rows ? " rows" : "");
          },
          [](const Composite& o) { return describe(o); },
          [](const Require& o) { return format("{} else {:?}", to_string(o.condition), failure_message(o)); },
          [](const ElementwiseOp auto&) { return std::string(); },
          [](const OneOf<Parameter, Bitcast, Reshape, While, Branch> auto&) { return std::string(); },
      },
      op);
}

class Printer {
 public:
  explicit Printer(bool with_origins) : with_origins_(with_origins) {}

  std::string print(const Function& function) {
    text_ = "function " + function.name;
    print(function.body(), 0);
    return text_ + '\n';
  }

 private:
  /// Numbers values in the order in which they appear.
  std::string name(Value value) {
    return fmt::format("%{}", numbers_.emplace(value, numbers_.size()).first->second);
  }

  std::string names(const Values& values) {
    return fmt::to_string(fmt::join(map_each(values, [&](Value value) { return name(value); }), ", "));
  }

  std::string declarations(const Values& values) {
    const auto declare = [&](Value value) { return name(value) + ": " + to_string(value.type()); };
    return fmt::to_string(fmt::join(map_each(values, declare), ", "));
  }

  void start_line(size_t depth) { text_ += '\n' + std::string(2 * depth, ' '); }

  void append(const std::string& words) {
    if (!words.empty()) text_ += ' ' + words;
  }

  void print(const Region& region, size_t depth) {
    text_ += fmt::format(" ({}) {{", declarations(region.parameters));
    for (const Node* node : region.nodes) {
      start_line(depth + 1);
      if (!node->types.empty()) text_ += declarations(node->results()) + " = ";
      text_ += name_of(node->op);
      append(names(node->operands));
      append(attributes(node->op));
      for (const Region* inner : node->regions) print(*inner, depth + 1);
      if (with_origins_ && node->origin) text_ += "  # " + *node->origin;
    }
    start_line(depth + 1);
    text_ += "return";
    append(names(region.results));
    start_line(depth);
    text_ += '}';
  }

  bool with_origins_;
  std::string text_;
  std::unordered_map<Value, size_t> numbers_;
};

}  // namespace

std::string to_string(const Function& function, bool with_origins) {
  return Printer(with_origins).print(function);
}

}  // namespace ferrule::ir
