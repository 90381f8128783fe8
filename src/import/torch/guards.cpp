#include "import/torch/guards.hpp"

#include <regex>

#include "import/torch/expressions.hpp"
#include "library/found_sizes.hpp"
#include "support/names.hpp"

namespace ferrule::import::torch {
namespace {

using ir::kMaxSize;
using ir::Size;
using ir::Value;

/// How the export names the input at a path such as `L['batch']['image'][0]`: "batch_image_0".
std::string input_name_of(std::string_view path) { return to_lower(to_identifier(path.substr(1), "")); }

class Guards {
 public:
  Guards(const Program& program, Context& context, Handles& inputs)
      : program_(program), context_(context), graph_(*context.function.graph), inputs_(inputs) {
    int position = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::string& kind = program.input_roles[i].kind;
      if (kind != "user_input" && kind != "constant_input") continue;
      // `strict=True` numbers the inputs.
      places_.try_emplace(input_name_of(fmt::format("L['flat_args'][{}]", position++)), i);
      if (program.graph.inputs[i].is_named()) places_[input_name_of("L " + program.graph.inputs[i].text)] = i;
    }
  }

  void apply() {
    for (const auto& [symbol, size] : context_.symbols) require_range(symbol, to_string(size), size);
    for (const std::string& guard : program_.guards) {
      // A constraint on an integer's value fails with its origin as the message.
      graph_.set_origin(fmt::format("the export's guard {}", guard));
      const std::optional<Size> holds =
          parse_size(guard, [&](const std::string& name) { return size_named(name); });
      if (!holds)
        fail("it holds only if {}, which Ferrule cannot check; export it with those sizes fixed", guard);
      require(graph_, *holds, fmt::format("the model was exported for sizes with {}", guard));
    }
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (program_.graph.inputs[i].kind == Argument::Kind::SymInt && inputs_[i]) constrain_integer(i);
    }
  }

 private:
  /// PyTorch traces with sizes of 2 or more, and then takes the graph to hold for 0 and 1 as well.
  ir::Interval range_of(const std::string& symbol) const {
    if (!program_.ranges.contains(symbol)) return {0, kMaxSize};
    const auto& [low, high] = program_.ranges.at(symbol);
    return {low.value_or(0) > 2 ? std::min(*low, kMaxSize) : 0,
            std::clamp<int64_t>(high.value_or(kMaxSize), 0, kMaxSize)};
  }

  void require_range(const std::string& symbol, const std::string& name, const Size& size) {
    const auto [lowest, highest] = range_of(symbol);
    graph_.set_origin(fmt::format("the export, which is for {} from {} to {}", name, lowest, highest));
    require(
        graph_, min(at_least(size, lowest), at_least(highest, size)),
        fmt::format("the size {} is {{0}}, but the model was exported for {} to {}", name, lowest, highest),
        {size});
  }

  void constrain_integer(size_t place) {
    const std::string& name = program_.graph.inputs[place].text;
    if (!program_.graph.integers.contains(name)) return;
    const std::optional<Size> size = parse_size(program_.graph.integers.at(name).expression,
                                                [&](const std::string& symbol) -> std::optional<Size> {
                                                  if (context_.symbols.contains(symbol))
                                                    return context_.symbols.at(symbol);
                                                  const auto [lowest, highest] = range_of(symbol);
                                                  if (lowest > 0 || highest < kMaxSize)
                                                    require_range(symbol, name, integer_at(place));
                                                  return std::nullopt;
                                                });
    if (!size) return;
    graph_.set_origin(fmt::format("the export, in which {} equals {}", name, to_string(*size)));
    require(graph_, equals(integer_at(place), *size),
            fmt::format("the model was exported for {} equal to {}", name, to_string(*size)));
    inputs_[place] = Handle(size_value(graph_, *size));
  }

  /// An integer input, as a size that constraints can speak of.
  Size integer_at(size_t place) {
    const Value x = inputs_[place].read();
    if (const auto known = context_.known.sizes(x)) return known->front();
    if (!integers_.contains(place)) {
      const auto found = [&](Value y) {
        return library::found_size(minimum(maximum(y, 0), kMaxSize), kMaxSize);
      };
      const Size above = found(x);
      const Size below = found(-maximum(x, -kMaxSize));
      require(graph_, at_least(kMaxSize - 1, above + below),
              fmt::format("{} is too large for the checks of the export", program_.graph.inputs[place].text));
      integers_[place] = above - below;
    }
    return integers_.at(place);
  }

  /// For `L['n']` and `L['x'].size()[0]`. An input is dense, so its strides follow from its sizes.
  std::optional<Size> size_named(const std::string& name) {
    static const std::regex kForm(R"((L.*?)(?:\.(size|stride)\(\)\[(\d{1,2})\])?)");
    std::smatch parts;
    if (name.size() > 500 || !std::regex_match(name, parts, kForm)) return std::nullopt;
    const auto place = places_.find(input_name_of(parts.str(1)));
    if (place == places_.end() || !inputs_[place->second]) return std::nullopt;
    const Value x = inputs_[place->second].read();
    if (!parts[2].matched)
      return x.type() == ir::Type{ElementType::I64} ? std::optional(integer_at(place->second)) : std::nullopt;
    const int axis = std::stoi(parts.str(3));
    if (axis >= x.rank()) return std::nullopt;
    return parts[2] == "size" ? x.extent(axis) : element_count(subrange(x.shape(), axis + 1));
  }

  const Program& program_;
  Context& context_;
  ir::Graph& graph_;
  Handles& inputs_;
  std::map<std::string, size_t> places_;  ///< Among the graph's inputs.
  std::map<size_t, Size> integers_;
};

}  // namespace

void apply_guards(const Program& program, Context& context, Handles& inputs) {
  Guards(program, context, inputs).apply();
}

}  // namespace ferrule::import::torch
