#include "lower/interface/interface.hpp"

#include "loop/rewrite.hpp"
#include "lower/interface/exports.hpp"

namespace ferrule::lower {
namespace {

using loop::Address;
using loop::Builder;
using loop::Linkage;
using loop::Regs;

loop::Global lone(loop::Field field, std::string symbol = {}) {
  return {std::vector<loop::Record>{{field}}, std::move(symbol)};
}

/// Returns the ferrule_library_info.
Address export_library(Symbols& symbols, const std::vector<loop::Field>& functions,
                       const InterfaceOptions& options) {
  const Address library = symbols.sized_record(
      "ferrule_library_info", {i32(FERRULE_ABI_VERSION), i32(std::ssize(functions)), symbols.array(functions),
                               symbols.text(options.name), symbols.text(options.target_name)});
  symbols.define(
      {symbols.symbol("library"), loop::kPointer, {}, "const ferrule_library_info*()", Linkage::Exported},
      [&](Builder& b, const Regs&) { return b.address(library); });
  return library;
}

void add_runner(Symbols& symbols, Address library) {
  symbols.define({"_start", loop::kNothing, {}, {}, Linkage::Start}, [&](Builder& b, const Regs&) {
    return b.runtime("ferrule_run_request", loop::kNothing, {b.address(library)});
  });
}

}  // namespace

Interface add_interface(Lowered lowered, const target::Target& target, const InterfaceOptions& options) {
  Interface interface{std::move(lowered.program)};
  loop::Program& program = interface.program;
  program.name = options.name;
  Symbols symbols(program);
  symbols.add(lone(loop::Integer{ElementType::U8, options.flushes_subnormals}, "ferrule_flushes_subnormals"));
  const Address key = symbols.add(lone(loop::Integer{ElementType::U64, 0}));
  const bool has_weights = lowered.preparation.has_value();
  const Address device = lowered.device
                             ? describe_device(symbols, *lowered.device, options.device, interface.device)
                             : Address{};

  std::vector<loop::Field> infos;
  for (Entry& entry : lowered.entries) {
    const EntryFunctions functions =
        add_checked_call(symbols, entry, target, {key, lowered.residents.state, has_weights, device});
    const auto [info, typed] = export_entry(symbols, entry.signature, functions);
    infos.emplace_back(info);
    interface.entries.push_back(
        {public_part(entry.signature), entry.workspace_bytes, entry.flops, entry.profile, typed.number});
  }
  const Address library = export_library(symbols, infos, options);
  if (options.name != "ferrule")
    interface.shared_aliases.push_back({"ferrule_library", symbols.symbol("library")});
  Address state_layout;
  if (!lowered.residents.empty()) {
    Address prepare;
    if (has_weights)
      prepare = add_checked_call(symbols, *lowered.preparation, target,
                                 {key, lowered.residents.weights, true, device})
                    .call;
    state_layout = export_residents(symbols, lowered, key, prepare, device);
    interface.shared_aliases.push_back({"ferrule_resident", symbols.symbol("resident")});
  }
  if (lowered.device) {
    export_device(symbols, options.device, device, state_layout);
    interface.shared_aliases.push_back({"ferrule_device_functions", symbols.symbol("device")});
  }
  for (const casadi::External& external : options.externals)
    export_to_casadi(symbols, external, lowered.entries, library);
  if (options.has_runner) add_runner(symbols, library);
  interface.has_threads = connect_threads(symbols);
  loop::emulate_missing_instructions(program, target);

  // Last, so that it covers all else.
  if (!lowered.residents.empty())
    program.globals[key.number] =
        lone(loop::Integer{ElementType::U64, static_cast<int64_t>(hash(program, FERRULE_VERSION))});
  interface.residents = std::move(lowered.residents);
  return interface;
}

}  // namespace ferrule::lower
