// The functions and descriptors of ferrule/resident.h, and the tables that runtime/blocks.h describes.
#include "lower/interface/exports.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

using loop::Address;
using loop::Builder;
using loop::kNothing;
using loop::kPointer;
using loop::kStatus;
using loop::Regs;

struct Block {
  Address arrays;
  Address layout;
};

Block describe_block(Symbols& symbols, const std::vector<NamedTensor>& all,
                     std::vector<std::optional<int64_t>> initial, Address key) {
  initial.resize(all.size());
  const std::vector<loop::Field> infos = describe_arrays(
      symbols,
      map_each(all, [](const NamedTensor& each) { return ir::Port{each.name, ir::type_of(each.value)}; }));
  const Dims offsets = ir::block_offsets(all);
  std::vector<loop::Record> rows;
  for (int i = 0; i < all.size(); ++i) {
    rows.push_back({infos[i], i64(offsets[i]), i64(all[i].value.byte_count()),
                    initial[i] ? Address{Address::Kind::Data, *initial[i]} : Address{}});
  }
  return {symbols.array(infos), symbols.record("struct layout", {key, symbols.table(rows, "struct slot"),
                                                                 i64(std::ssize(all)), i64(offsets.back())})};
}

/// Exports NAME_`action`, which the runtime does with a table, and for a GPU with that too.
struct Forwarder {
  Symbols& symbols;
  Address table;
  Address device;

  Address operator()(const std::string& action, loop::Type result, const std::vector<loop::Type>& arguments,
                     const char* c_type) const {
    const bool is_cpu = device == Address{};
    return export_forwarder(symbols, action, (is_cpu ? "ferrule_" : "ferrule_device_") + action,
                            is_cpu ? std::vector{table} : std::vector{device, table}, result, arguments,
                            c_type);
  }
};

Address export_weights(Symbols& symbols, const Lowered& lowered, Address key, Address prepare,
                       Address device) {
  const auto [arrays, layout] = describe_block(symbols, lowered.residents.weights, {}, key);
  const Address recipe = symbols.record(
      "struct recipe",
      {layout, i64(lowered.prepared_bytes), i64(lowered.preparation->workspace_bytes.constant()), prepare});
  const Forwarder forward{symbols, recipe, device};
  return symbols.sized_record(
      "ferrule_weights_info",
      {arrays, i32(std::ssize(lowered.residents.weights)),
       forward("weights_load", kStatus, pointers(3),
               "ferrule_status(ferrule_context* context, const char* path, const ferrule_weights** result)"),
       forward("weights_create", kStatus, pointers(3),
               "ferrule_status(ferrule_context* context, const void* const* arrays, const ferrule_weights** "
               "result)"),
       forward("weights_release", kNothing, pointers(1), "void(const ferrule_weights* weights)")});
}

Address export_state(Symbols& symbols, const Lowered& lowered, const Block& block, Address device) {
  const auto [arrays, layout] = block;
  const Forwarder forward{symbols, layout, device};
  return symbols.sized_record(
      "ferrule_state_info",
      {arrays, i32(std::ssize(lowered.residents.state)),
       forward("state_create", kStatus, pointers(2),
               "ferrule_status(ferrule_context* context, ferrule_state** result)"),
       forward("state_release", kNothing, pointers(1), "void(ferrule_state* state)"),
       forward("state_reset", kNothing, pointers(1), "void(ferrule_state* state)"),
       forward("state_array", kPointer, {kPointer, {ElementType::I32}},
               "void*(ferrule_state* state, int32_t position)"),
       forward("state_save", kStatus, pointers(3),
               "ferrule_status(ferrule_context* context, const ferrule_state* state, const char* path)"),
       forward("state_restore", kStatus, pointers(3),
               "ferrule_status(ferrule_context* context, ferrule_state* state, const char* path)")});
}

}  // namespace

Address export_forwarder(Symbols& symbols, const std::string& suffix, const std::string& symbol,
                         const std::vector<Address>& tables, loop::Type result,
                         const std::vector<loop::Type>& arguments, const char* c_type) {
  return symbols.define({symbols.symbol(suffix), result, arguments, c_type, loop::Linkage::Exported},
                        [&](Builder& b, const Regs& given) {
                          return b.runtime(
                              symbol, result,
                              joined(map_each(tables, [&](Address each) { return b.address(each); }), given));
                        });
}

Address export_residents(Symbols& symbols, const Lowered& lowered, Address key, Address prepare,
                         Address device) {
  const bool has_state = !lowered.residents.state.empty();
  const Block state =
      has_state ? describe_block(symbols, lowered.residents.state, lowered.initial_state, key) : Block{};
  const Address info = symbols.sized_record(
      "ferrule_resident_info",
      {lowered.preparation ? export_weights(symbols, lowered, key, prepare, device) : Address{},
       has_state ? export_state(symbols, lowered, state, device) : Address{}});
  symbols.define(
      {symbols.symbol("resident"), kPointer, {}, "const ferrule_resident_info*()", loop::Linkage::Exported},
      [&](Builder& b, const Regs&) { return b.address(info); });
  return state.layout;
}

}  // namespace ferrule::lower
