#include "ir/signature.hpp"

#include <set>

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::ir {
namespace {

std::vector<Port> ports(const std::vector<std::string>& names, const Values& values) {
  FERRULE_CHECK(names.size() == values.size());
  std::vector<Port> result;
  for (int i = 0; i < names.size(); ++i) result.push_back({names[i], values[i].type()});
  return result;
}

Shape input_extents(const Signature& signature) {
  Shape extents;
  for (const Port& input : signature.inputs) extents = joined(std::move(extents), input.type.shape);
  return extents;
}

}  // namespace

Signature signature_of(const Function& function) {
  Signature signature{function.name,
                      {},
                      ports(function.input_names, function.body().parameters),
                      ports(function.output_names, function.body().results),
                      function.findings};
  std::set<Size, SizeOrder> seen;
  for (const Size& extent : input_extents(signature)) {
    for (const Size& variable : extent.variables()) {
      if (seen.insert(variable).second) signature.sizes.push_back(variable);
    }
  }
  return signature;
}

Signature public_part(Signature signature) {
  signature.outputs.resize(signature.outputs.size() - signature.findings.output_count());
  return signature;
}

std::vector<Size> solve_sizes(const Signature& signature, const std::vector<Size>& extents) {
  const Shape declared = input_extents(signature);
  FERRULE_CHECK(declared.size() == extents.size());
  SizeBindings solved;
  // An extent that is a bare variable says most, so those are tried before any that must be inverted.
  for (size_t round = 0; round <= signature.sizes.size() && solved.size() < signature.sizes.size(); ++round) {
    for (int i = 0; i < declared.size(); ++i) {
      std::vector<Size> unknown = declared[i].variables();
      std::erase_if(unknown, [&](const Size& variable) { return solved.contains(variable.name()); });
      if (unknown.size() != 1 || (round == 0 && declared[i] != unknown[0])) continue;
      if (const std::optional<Size> slope = declared[i].slope(unknown[0])) {
        const Size rest = (declared[i] - *slope * unknown[0]).substitute(solved);
        solved[unknown[0].name()] = floor_div(extents[i] - rest, slope->substitute(solved));
      }
    }
  }
  return map_each(signature.sizes, [&](const Size& variable) {
    if (!solved.contains(variable.name())) {
      fail(
          "the inputs' shapes do not determine the size '{}'; export the model with an axis of just that "
          "size",
          variable.name());
    }
    return solved.at(variable.name());
  });
}

SizeBindings bind_sizes(const Signature& signature, const std::vector<Dims>& input_dims) {
  if (input_dims.size() != signature.inputs.size()) {
    fail("'{}' takes {} input(s), but {} were given", signature.name, signature.inputs.size(),
         input_dims.size());
  }
  const auto mismatch = [&](int i, std::string_view where) {
    fail("input '{}' must have the shape {}{}, but has {}", signature.inputs[i].name,
         to_string(signature.inputs[i].type.shape), where, to_string(to_shape(input_dims[i])));
  };
  Shape extents;
  for (int i = 0; i < input_dims.size(); ++i) {
    if (input_dims[i].size() != signature.inputs[i].type.rank()) mismatch(i, "");
    extents = joined(std::move(extents), to_shape(input_dims[i]));
  }
  const std::vector<Size> values = solve_sizes(signature, extents);
  SizeBindings bindings;
  for (int k = 0; k < values.size(); ++k) bindings[signature.sizes[k].name()] = max(values[k], 0);
  for (int i = 0; i < input_dims.size(); ++i) {
    const Shape& declared = signature.inputs[i].type.shape;
    const Shape expected = substitute(declared, bindings);
    if (expected != to_shape(input_dims[i])) {
      mismatch(i, is_static(declared) ? "" : fmt::format(", here {}", to_string(expected)));
    }
  }
  return bindings;
}

}  // namespace ferrule::ir
