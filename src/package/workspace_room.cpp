// What a model's limits say about its workspace. That of `f(x[m:])`, for one, shrinks as `m` grows.
#include "package/interfaces.hpp"
#include "support/error.hpp"

namespace ferrule::package {

bool may_shrink(const ir::Size& workspace) {
  return std::ranges::any_of(workspace.terms(), [](const ir::Term& term) {
    return term.coefficient < 0 ||
           std::ranges::any_of(
               term.factors,
               [&](const auto& atom) {
                 if (atom->kind == ir::Atom::Kind::Variable) return false;
                 return (term.factors.size() > 1 && atom->bounds.low < 0) || may_shrink(atom->first) ||
                        may_shrink(atom->second) ||
                        (atom->kind == ir::Atom::Kind::FloorDiv && !atom->second.is_constant());
               });
  });
}

std::vector<std::string> lower_corners(const ir::Size& workspace, const std::vector<std::string>& limits,
                                       const std::string& zero) {
  std::vector<std::string> corners;
  for (size_t k = 0; k < limits.size() && may_shrink(workspace); ++k) {
    std::vector<std::string> sizes = limits;
    sizes[k] = zero;
    corners.push_back(fmt::to_string(fmt::join(sizes, ", ")));
  }
  return corners;
}

}  // namespace ferrule::package
