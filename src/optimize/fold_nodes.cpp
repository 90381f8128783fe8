#include <utility>

#include "ir/rewriter.hpp"
#include "optimize/folder.hpp"
#include "optimize/passes.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

class NodeFolder : public Rewriter {
 public:
  explicit NodeFolder(Folder::Rules further_rules) : further_rules_(std::move(further_rules)) {}

 private:
  Folder& folder() {
    if (!folder_) folder_ = std::make_unique<Folder>(graph(), further_rules_);
    return *folder_;
  }

  Values rewrite(const Node& node, const Values& operands) override {
    if (const auto* constraint = node.as<Require>()) {
      folder().require(*constraint);
      return {};
    }
    if (node.regions.empty() && node.types.size() == 1) return {folder().make(node.op, operands)};
    if (std::optional<Values> results = take_known_course(node, operands)) return *std::move(results);
    const auto regions =
        map_each(node.regions, [&](const Region* region) { return fold_region(node, *region); });
    const Node& copy = graph().add(node.op, operands, regions);
    const Values constants = folder().fold_constants(copy);
    if (!constants.empty()) return constants;
    return map_each(copy.results(), [&](Value result) {
      return contains(result.shape(), 0) ? folder().full(result.type(), 0) : result;
    });
  }

  std::optional<Values> take_known_course(const Node& node, const Values& operands) {
    if (const auto* loop = node.as<Repeat>()) {
      if (provably_at_most(loop->count, 0)) return operands;
      if (loop->count != 1) return std::nullopt;
      return inline_region(*node.regions[0], joined({folder().full({ElementType::I64, {}}, 0)}, operands));
    }
    if (!node.as<Branch>()) return std::nullopt;
    const size_t last = node.regions.size() - 1;
    const Tensor* index = splat_of(operands[0]);
    if (index == nullptr && last > 0) return std::nullopt;
    return inline_region(*node.regions[index ? std::min<uint64_t>(index->integer_at(0), last) : 0], {});
  }

  const Region* fold_region(const Node& owner, const Region& region) {
    return graph().make_region(types_of(region.parameters), [&](const Values& parameters) {
      if (const auto* loop = owner.as<Repeat>()) folder().declare_index(parameters[0], loop->count);
      if (!owner.as<Composite>()) return folder().in_scope([&] { return inline_region(region, parameters); });
      // A definition may not use outer values, so it gets a folder that knows none.
      std::unique_ptr<Folder> outer = std::exchange(folder_, nullptr);
      Values results = inline_region(region, parameters);
      folder_ = std::move(outer);
      return results;
    });
  }

  Folder::Rules further_rules_;
  std::unique_ptr<Folder> folder_;
};

}  // namespace

Function fold_nodes(const Function& function, Folder::Rules further_rules) {
  return NodeFolder(std::move(further_rules)).run(function);
}

}  // namespace ferrule::optimize
