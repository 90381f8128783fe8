// The functions and descriptors of one entry. The records follow ferrule/abi.h field by field.
#include "../../../runtime/levels.h"
#include "lower/interface/exports.hpp"
#include "lower/interface/size_functions.hpp"
#include "support/c_text.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

using loop::Address;
using loop::Builder;
using loop::Field;
using loop::kIndex;
using loop::kStatus;

constexpr const char* kCallType =
    "ferrule_status(ferrule_context* context, const int64_t* sizes, const void* const* inputs, "
    "void* const* outputs)";

Address texts(Symbols& symbols, const std::vector<std::string>& all) {
  return symbols.array(map_each(all, [&](const std::string& each) { return Field(symbols.text(each)); }));
}

Address describe_function(Symbols& symbols, const ir::Signature& signature, const EntryFunctions& functions) {
  return symbols.sized_record(
      "ferrule_function_info",
      {symbols.text(signature.name), texts(symbols, map_each(signature.sizes, std::mem_fn(&Size::name))),
       symbols.array(describe_arrays(symbols, signature.inputs)),
       symbols.array(describe_arrays(symbols, signature.outputs, signature.findings)),
       i32(std::ssize(signature.sizes)), i32(std::ssize(signature.inputs)),
       i32(std::ssize(signature.outputs)), functions.call, functions.workspace_bytes,
       functions.dims_from_sizes, functions.sizes_from_dims});
}

/// A library for several tiers has a body for each, and every call goes to the newest that can run.
Address add_bodies(Symbols& symbols, Entry& entry, const target::Target& target) {
  const std::string& name = entry.signature.name;
  const std::vector<loop::Type> arguments = entry.bodies.at(0).arguments;
  std::vector<Address> bodies;
  for (loop::Function& body : std::exchange(entry.bodies, {})) {
    body.name = name + ".body";
    body.result = kStatus;
    body.tier = static_cast<int>(bodies.size());
    bodies.push_back(symbols.add(std::move(body)));
  }
  if (bodies.size() == 1) return bodies[0];
  const std::vector<target::Target> tiers = target.tiers();
  return symbols.define({name + ".choose", kStatus, arguments}, [&](Builder& b, const Regs& given) {
    const Reg level = b.runtime("ferrule_known_level", {ElementType::I32}, {});
    for (size_t tier = bodies.size() - 1; tier > 0; --tier)
      b.if_then(equal(level, tiers.at(tier).level),
                [&] { b.leave(b.call(bodies[tier].number, kStatus, given)); });
    return b.call(bodies[0].number, kStatus, given);
  });
}

int level_of(const target::Target& target) {
  if (!target.has_extension) return target.level;
  if (target.architecture != target::Architecture::X86) return LEVEL_DOT_PRODUCT;
  return target.level | (target.level > 3 ? LEVEL_AVX512_VNNI : LEVEL_AVX_VNNI);
}

/// Wraps `call`, so that the outputs which carry findings go to the context and the status.
Address add_reporting_call(Symbols& symbols, const ir::Signature& seen, Address call) {
  const ir::Findings& findings = seen.findings;
  return symbols.define({seen.name + ".report", kStatus, pointers(4), kCallType}, [&](Builder& b,
                                                                                      const Regs& given) {
    const Regs known{b.address(call), i32(b, std::ssize(seen.outputs)), i32(b, std::ssize(findings.extents)),
                     b.address(texts(symbols, findings.constraints)),
                     slots(b, seen.outputs.size() + findings.extents.size() + 1)};
    return b.runtime("ferrule_call_and_report", kStatus, joined(known, given));
  });
}

/// An array of `items`, which are all pointers or all sizes.
Reg pack(Builder& b, const Regs& items) {
  const Reg array = slots(b, items.size());
  for (int i = 0; i < items.size(); ++i) b.store(items[i], {array, b.index(i)});
  return array;
}

std::vector<std::string> size_parameters(const ir::Signature& signature) {
  return map_each(ir::axis_range(0, static_cast<int>(signature.sizes.size())),
                  [](int i) { return fmt::format("int64_t size{}", i); });
}

/// As NAME.h declares NAME_F.
std::string typed_c_type(const ir::Signature& signature) {
  std::vector<std::string> parameters = joined({"ferrule_context* context"}, size_parameters(signature));
  for (size_t i = 0; i < signature.inputs.size(); ++i)
    parameters.push_back(fmt::format("const {}* input{}", c_type(signature.inputs[i].type.element), i));
  for (size_t i = 0; i < signature.outputs.size(); ++i)
    parameters.push_back(fmt::format("{}* output{}", c_type(signature.outputs[i].type.element), i));
  return fmt::format("ferrule_status({})", fmt::join(parameters, ", "));
}

}  // namespace

std::vector<Field> describe_arrays(Symbols& symbols, const std::vector<ir::Port>& ports,
                                   const ir::Findings& findings) {
  std::vector<Field> described;
  for (const auto& [name, type] : ports) {
    std::vector<Field> extents;
    std::vector<std::string> written;
    for (int axis = 0; axis < type.rank(); ++axis) {
      const Size& size = type.shape[axis];
      const bool is_found =
          contains(findings.extents, ir::Findings::Extent{static_cast<int>(described.size()), axis});
      const int64_t fixed = size.is_constant() ? size.constant() : -1;
      extents.push_back(i64(is_found ? FERRULE_EXTENT_FROM_DATA : fixed));
      written.push_back((is_found ? "<=" : "") + to_string(size));
    }
    described.emplace_back(symbols.sized_record(
        "ferrule_array_info", {symbols.text(name), i32(static_cast<int>(type.element)), i32(type.rank()),
                               symbols.array(extents), texts(symbols, written)}));
  }
  return described;
}

EntryFunctions add_checked_call(Symbols& symbols, Entry& entry, const target::Target& target,
                                const ResidentChecks& residents) {
  const ir::Signature& signature = entry.signature;
  const Address body = add_bodies(symbols, entry, target);
  const SizeFunctions sizes = add_size_functions(symbols, entry, signature.name);
  const EntryFunctions functions{symbols.declare(), symbols.declare(), sizes.dims_from_sizes,
                                 sizes.sizes_from_dims};
  const Address info = describe_function(symbols, signature, functions);
  // See `struct residents` and `struct arrays` in runtime/checks.h.
  const Address checks = symbols.record(
      "struct residents",
      {residents.key, i64(residents.state.empty() ? 0 : ir::block_offsets(residents.state).back()),
       i32(residents.has_weights), i32(entry.uses_state), i32(signature.findings.output_count())});
  const bool is_cpu = residents.device == Address{};
  const size_t arrays = signature.inputs.size() + signature.outputs.size();
  const auto measuring = [&](Builder& b) {
    return Regs{b.address(info), b.address(sizes.measure),
                slots(b, is_cpu ? 4 * arrays + 1 : 6 * arrays + 3)};
  };
  symbols.define_at(functions.call, {signature.name + ".call", kStatus, pointers(4), kCallType},
                    [&](Builder& b, const Regs& given) {
                      const Regs known = joined(
                          measuring(b), {b.address(body), i32(b, level_of(target)), b.address(checks)});
                      return is_cpu ? b.runtime("ferrule_call", kStatus, joined(known, given))
                                    : b.runtime("ferrule_device_call", kStatus,
                                                joined(joined({b.address(residents.device)}, known), given));
                    });
  symbols.define_at(functions.workspace_bytes,
                    {signature.name + ".workspace", kIndex, pointers(1), "int64_t(const int64_t* sizes)"},
                    [&](Builder& b, const Regs& given) {
                      return b.runtime("ferrule_workspace_bytes", kIndex, joined(measuring(b), given));
                    });
  return functions;
}

EntryExports export_entry(Symbols& symbols, const ir::Signature& signature, EntryFunctions functions) {
  const ir::Signature seen = public_part(signature);
  if (signature.findings.output_count() > 0)
    functions.call = add_reporting_call(symbols, seen, functions.call);
  const std::string symbol = symbols.symbol(seen.name);
  const std::vector sizes(seen.sizes.size(), kIndex);
  symbols.define(
      {symbol + "_workspace_bytes", kIndex, sizes,
       fmt::format("int64_t({})", fmt::join(size_parameters(seen), ", ")), loop::Linkage::Exported},
      [&](Builder& b, const Regs& given) {
        return b.call(functions.workspace_bytes.number, kIndex, {pack(b, given)});
      });
  const auto arguments =
      joined(joined(pointers(1), sizes), pointers(seen.inputs.size() + seen.outputs.size()));
  const Address typed =
      symbols.define({symbol, kStatus, arguments, typed_c_type(seen), loop::Linkage::Exported},
                     [&](Builder& b, const Regs& given) {
                       const size_t first_input = 1 + sizes.size();
                       const size_t first_output = first_input + seen.inputs.size();
                       return b.call(functions.call.number, kStatus,
                                     {given[0], pack(b, subrange(given, 1, first_input)),
                                      pack(b, subrange(given, first_input, first_output)),
                                      pack(b, subrange(given, first_output))});
                     });
  return {describe_function(symbols, seen, functions), typed};
}

}  // namespace ferrule::lower
