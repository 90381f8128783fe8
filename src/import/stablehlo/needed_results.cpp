#include "import/stablehlo/needed_results.hpp"

#include <set>

#include "import/stablehlo/lowering.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using Ids = std::set<ValueId>;

void add_uses(const Operation& op, Ids& used) {
  used.insert(op.operands.begin(), op.operands.end());
  for (const auto& region : op.regions) {
    used.insert(region->results.begin(), region->results.end());
    for (const Operation& inner : region->operations) add_uses(inner, used);
  }
}

std::vector<int> positions_among(const std::vector<ValueId>& ids, const Ids& used) {
  std::vector<int> positions;
  for (int i = 0; i < ids.size(); ++i) {
    if (used.contains(ids[i])) positions.push_back(i);
  }
  return positions;
}

bool is_supported(const Module& module, std::string_view function_name) {
  try {
    check_supported(module, function_name);
    return true;
  } catch (const Unsupported&) {
    return false;
  }
}

class Pruner {
 public:
  explicit Pruner(Module& module) : module_(module) {}

  /// `used` receives what the block still reads. An op with no results is an assertion, and stays.
  Block pruned(const Block& block, const std::vector<int>& results, Ids& used) {
    const limits::NestingLevel level(depth_);
    Block kept{block.arguments, {}, pick(block.results, results)};
    used.insert(kept.results.begin(), kept.results.end());
    for (auto op = block.operations.rbegin(); op != block.operations.rend(); ++op) {
      limits::count_operation(operations_);
      const std::vector<int> needed = positions_among(op->results, used);
      if (needed.empty() && !op->results.empty()) continue;
      kept.operations.push_back(needed.size() < op->results.size() ? narrowed(*op, needed) : *op);
      add_uses(kept.operations.back(), used);
    }
    std::ranges::reverse(kept.operations);
    return kept;
  }

 private:
  /// A function stays whole if cutting it gains nothing, since its name may have a rule for derivatives.
  Operation narrowed(Operation call, const std::vector<int>& results) {
    const std::string callee = find_text(call.attributes, "callee");
    if (callee.empty()) return call;
    const Block& whole = *module_.function(callee).body;
    if (whole.results.size() != call.results.size() || whole.arguments.size() != call.operands.size())
      return call;
    Ids used;
    Block body = pruned(whole, results, used);
    const std::vector<int> arguments = positions_among(body.arguments, used);
    if (arguments.size() == body.arguments.size() && is_supported(module_, callee)) return call;
    body.arguments = pick(body.arguments, arguments);
    const std::string name = fmt::format("{} (part {})", callee, module_.functions.size());
    module_.functions[name].body = std::make_shared<Block>(std::move(body));
    call.operands = pick(call.operands, arguments);
    call.results = pick(call.results, results);
    call.attributes = {{"callee", Attribute{name}}};
    return call;
  }

  Module& module_;
  int depth_ = 0;
  int64_t operations_ = 0;
};

}  // namespace

std::vector<int> keep_needed_results(Module& module, std::string_view function_name,
                                     const std::vector<std::string>& names, const Options& options) {
  const std::shared_ptr<const Block> body = module.function(function_name).body;
  std::vector<int> results;
  std::vector<int> leaves;
  int next = 0;
  for (int i = 0; i < body->results.size(); ++i) {
    const int first = std::exchange(next, next + module.value_types[body->results[i]].leaves().size());
    if (std::ranges::count_if(subrange(names, first, next), options.needs_output) == 0) continue;
    results.push_back(i);
    leaves = joined(std::move(leaves), ir::axis_range(first, next));
  }
  if (next != names.size())
    fail("it lists {} output(s), but gives {}; export the model again", names.size(), next);
  Block kept{body->arguments, body->operations, pick(body->results, results)};
  if (Ids used; !is_supported(module, function_name)) kept = Pruner(module).pruned(*body, results, used);
  module.functions.find(function_name)->second.body = std::make_shared<Block>(std::move(kept));
  return leaves;
}

}  // namespace ferrule::import::stablehlo
