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

/// NAME_`action` calls the runtime's ferrule_`action`, with `table` before its own arguments.
Address forward(Symbols& symbols, const std::string& action, Address table, loop::Type result,
                const std::vector<loop::Type>& arguments, const char* c_type) {
  return symbols.define({symbols.symbol(action), result, arguments, c_type, loop::Linkage::Exported},
                        [&](Builder& b, const Regs& given) {
                          return b.runtime("ferrule_" + action, result, joined({b.address(table)}, given));
                        });
}

Address export_weights(Symbols& symbols, const Lowered& lowered, Address key, Address prepare) {
  const auto [arrays, layout] = describe_block(symbols, lowered.residents.weights, {}, key);
  const Address recipe = symbols.record(
      "struct recipe",
      {layout, i64(lowered.prepared_bytes), i64(lowered.preparation->workspace_bytes.constant()), prepare});
  return symbols.sized_record(
      "ferrule_weights_info",
      {arrays, i32(std::ssize(lowered.residents.weights)),
       forward(symbols, "weights_load", recipe, kStatus, pointers(3),
               "ferrule_status(ferrule_context* context, const char* path, const ferrule_weights** result)"),
       forward(symbols, "weights_create", recipe, kStatus, pointers(3),
               "ferrule_status(ferrule_context* context, const void* const* arrays, const ferrule_weights** "
               "result)"),
       forward(symbols, "weights_release", recipe, kNothing, pointers(1),
               "void(const ferrule_weights* weights)")});
}

Address export_state(Symbols& symbols, const Lowered& lowered, Address key) {
  const auto [arrays, layout] = describe_block(symbols, lowered.residents.state, lowered.initial_state, key);
  return symbols.sized_record(
      "ferrule_state_info",
      {arrays, i32(std::ssize(lowered.residents.state)),
       forward(symbols, "state_create", layout, kStatus, pointers(2),
               "ferrule_status(ferrule_context* context, ferrule_state** result)"),
       forward(symbols, "state_release", layout, kNothing, pointers(1), "void(ferrule_state* state)"),
       forward(symbols, "state_reset", layout, kNothing, pointers(1), "void(ferrule_state* state)"),
       forward(symbols, "state_array", layout, kPointer, {kPointer, {ElementType::I32}},
               "void*(ferrule_state* state, int32_t position)"),
       forward(symbols, "state_save", layout, kStatus, pointers(3),
               "ferrule_status(ferrule_context* context, const ferrule_state* state, const char* path)"),
       forward(symbols, "state_restore", layout, kStatus, pointers(3),
               "ferrule_status(ferrule_context* context, ferrule_state* state, const char* path)")});
}

}  // namespace

void export_residents(Symbols& symbols, const Lowered& lowered, Address key, Address prepare) {
  const Address info = symbols.sized_record(
      "ferrule_resident_info",
      {lowered.preparation ? export_weights(symbols, lowered, key, prepare) : Address{},
       lowered.residents.state.empty() ? Address{} : export_state(symbols, lowered, key)});
  symbols.define(
      {symbols.symbol("resident"), kPointer, {}, "const ferrule_resident_info*()", loop::Linkage::Exported},
      [&](Builder& b, const Regs&) { return b.address(info); });
}

}  // namespace ferrule::lower
