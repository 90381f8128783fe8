// Cuts an entry into functions of bounded size, so that compiling it takes a time in proportion to its
// length.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "plan/finishing.hpp"
#include "plan/tuning.hpp"

namespace ferrule::plan {
namespace {

using target::Cost;

Step part_of(std::vector<Step> steps) {
  Step part{.action = Part{}, .code = tuning::kCallCode};
  part.blocks.push_back({.steps = std::move(steps)});
  return part;
}

Cost sum_of(const std::vector<Cost>& costs) { return std::reduce(costs.begin(), costs.end()); }

class Cutter {
 public:
  explicit Cutter(Cost most) : most_(most) {}

  /// Returns the code that stays in the block's function.
  Cost cut(Block& block) const {
    std::vector<Cost> codes;
    for (Step& step : block.steps) codes.push_back(cut(step));
    while (sum_of(codes) > most_ && block.steps.size() > 1) {
      gather(block.steps, codes);
      codes.assign(block.steps.size(), tuning::kCallCode);
    }
    return sum_of(codes);
  }

 private:
  Cost cut(Step& step) const {
    // A stage is a short row of calls, and one that threads share is a function already.
    if (step.as<Stage>()) return step.code * static_cast<double>(1 + 2 * step.blocks[0].steps.size());
    if (step.as<Launch>()) {
      cut(step.blocks[0]);
      return step.code;
    }
    Cost code = step.code;
    for (Block& block : step.blocks) code += cut(block);
    if (code <= most_) return code;
    for (Block& block : step.blocks) {
      Step part = part_of(std::move(block.steps));
      block.steps.clear();
      block.steps.push_back(std::move(part));
    }
    return step.code + tuning::kCallCode * static_cast<double>(step.blocks.size());
  }

  /// Into parts of about equal size.
  void gather(std::vector<Step>& steps, const std::vector<Cost>& codes) const {
    const Cost share = sum_of(codes) / std::ceil(sum_of(codes) / most_);
    std::vector<Step> parts;
    Cost code = INFINITY;
    for (size_t i = 0; i < steps.size(); ++i) {
      if (code >= share || code + codes[i] > most_) {
        parts.push_back(part_of({}));
        code = 0;
      }
      parts.back().blocks[0].steps.push_back(std::move(steps[i]));
      code += codes[i];
    }
    steps = std::move(parts);
  }

  Cost most_;
};

}  // namespace

void cut_into_parts(Block& body, Cost most) { Cutter(std::max(most, 4 * tuning::kCallCode)).cut(body); }

}  // namespace ferrule::plan
