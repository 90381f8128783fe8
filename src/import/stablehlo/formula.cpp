#include "import/stablehlo/formula.hpp"

#include <unordered_set>

#include "ferrule/error.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/builder.hpp"
#include "ir/rewriter.hpp"
#include "library/slopes.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;

/// One element is the quickest to run. But a small extent may also be that of a table of coefficients, or of
/// a list of cases, so the second try keeps those.
constexpr std::array<int64_t, 2> kLargestKept{1, 12};
constexpr int64_t kMostElements = 1 << 15;
/// A loop need not end at a sample.
constexpr double kMostTurns = 300;

class Shrinker : public Rewriter {
 public:
  explicit Shrinker(Shape extents) : extents_(std::move(extents)) {}

  Function copy_of(const Values& arguments, const std::vector<const Node*>& nodes, Value result) {
    Function function;
    set_graph(*function.graph);
    for (const Value x : arguments) map(x, function.add_input("x", rewrite_type(x.type())));
    for (const Node* node : nodes) {
      const Value plain = library::without_slope(node->result());
      plain.node == node ? visit(*node) : map(node->result(), mapped(plain));
    }
    function.add_output("y", mapped(result));
    return function;
  }

 private:
  Size rewrite_size(const Size& size) override {
    return contains(extents_, size) ? 1
                                    : size.substitute([](const Atom& /*variable*/) { return int64_t{1}; });
  }

  Values rewrite(const Node& node, const Values& operands) override {
    if (node.as<Require>()) return {};
    if (!node.as<While>()) return copy(node, operands);
    const auto goes_on = [&](const Values& state) {
      const Value own = inline_region(*node.regions[0], subrange(state, 1))[0];
      return own & (state[0] < kMostTurns);
    };
    const auto turn = [&](const Values& state) {
      const Values next = inline_region(*node.regions[1], subrange(state, 1));
      return joined({state[0] + 1}, next);
    };
    return subrange(while_loop(joined({scalar(graph(), ElementType::I32, 0)}, operands), goes_on, turn), 1);
  }

  Shape extents_;
};

bool has_value(const Function& function, const Sample& sample) {
  std::vector<Tensor> inputs;
  for (const Value x : function.body().parameters) {
    Tensor input(x.element(), to_dims(x.shape()));
    for (int64_t i = 0; i < input.count(); ++i) {
      const std::complex<double> number = sample[inputs.size()];
      is_complex(x.element()) ? input.set_complex(i, number) : input.set_double(i, number.real());
    }
    inputs.push_back(std::move(input));
  }
  const Tensor y = interpreter::run(function, inputs)[0];
  const double tolerance = real_type(y.type()) == ElementType::F64 ? 1e-9 : 2e-5;
  return y.count() > 0 &&
         std::abs(y.complex_at(0) - sample.back()) <= tolerance * (1 + std::abs(sample.back()));
}

}  // namespace

Formula::Formula(Values arguments, Value result, size_t most_nodes)
    : arguments_(std::move(arguments)), result_(result) {
  std::unordered_set<const Node*> seen;
  for (Values pending{result}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (contains(arguments_, value) || !seen.insert(value.node).second) continue;
    if (value.as<Parameter>() || value.as<Weight>() || seen.size() > most_nodes) return;
    const Value plain = library::without_slope(value);
    pending = joined(std::move(pending), plain == value ? inputs_of(*value.node) : Values{plain});
  }
  nodes_.assign(seen.begin(), seen.end());
  std::ranges::sort(nodes_, {}, &Node::id);
}

std::optional<Function> Formula::shrunk(int64_t largest_kept) const {
  Shape extents = result_.shape();
  std::erase_if(extents,
                [&](const Size& size) { return size.is_constant() && size.constant() <= largest_kept; });
  try {
    Function function = Shrinker(extents).copy_of(arguments_, nodes_, result_);
    const auto is_small = [](const Type& type) {
      return element_count(to_dims(type.shape)) <= kMostElements;
    };
    const auto makes_little = [&](const Node* node) { return std::ranges::all_of(node->types, is_small); };
    if (std::ranges::all_of(types_of(function.body().parameters), is_small) &&
        std::ranges::all_of(function.body().nodes, makes_little))
      return function;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its ops do not work element by element.
  }
  return std::nullopt;
}

bool Formula::is_elementwise() const {
  return std::ranges::all_of(nodes_, [](const Node* node) {
    return ir::is_elementwise(*node) || node->as<Broadcast>() || node->as<Constant>() ||
           library::without_slope(node->result()).node != node;
  });
}

bool Formula::has_values(const std::vector<Sample>& samples) {
  if (nodes_.empty()) return false;
  const size_t tries = is_elementwise() ? 1 : kLargestKept.size();
  for (size_t i = 0; i < tries; ++i) {
    if (copies_.size() == i) copies_.push_back(shrunk(kLargestKept[i]));
    const std::optional<Function>& copy = copies_[i];
    if (copy && std::ranges::all_of(samples, [&](const Sample& sample) { return has_value(*copy, sample); }))
      return true;
  }
  return false;
}

Value aligned_with(Value argument, Value result) {
  std::unordered_map<Value, Value> user_of{{result, {}}};
  Values queue{result};
  for (size_t i = 0; i < queue.size() && !user_of.contains(argument); ++i) {
    const Value value = queue[i];
    const Value plain = library::without_slope(value);
    const bool is_view = value.as<Broadcast>() || value.as<Transpose>() || value.as<Reshape>();
    if (value.node->id < argument.node->id || (plain == value && !is_view && !is_elementwise(*value.node)))
      continue;
    for (const Value operand : plain == value ? value.node->operands : Values{plain}) {
      if (user_of.emplace(operand, value).second) queue.push_back(operand);
    }
  }
  if (!user_of.contains(argument)) return {};
  Value aligned = argument;
  for (Value user = user_of.at(argument); user; user = user_of.at(user)) {
    if (!is_elementwise(*user.node) && !user.as<Composite>())
      aligned = user.graph().add(user.node->op, {aligned}).result();
  }
  return aligned;
}

}  // namespace ferrule::import::stablehlo
