// Instructions that reach memory, each access checked.
#include <algorithm>
#include <cstdio>
#include <cstring>

#include "operations.h"
#include "result.h"

namespace stand_in {
namespace {

using Spaces = std::pair<const char*, uint32_t>;

constexpr Spaces kLoads[] = {{"ld", kGlobal | kShared | kLocal | kConstant},
                             {"ld.volatile", kGlobal | kShared | kLocal},
                             {"ld.global", kGlobal},
                             {"ld.global.nc", kGlobal},
                             {"ld.volatile.global", kGlobal},
                             {"ld.shared", kShared},
                             {"ld.volatile.shared", kShared},
                             {"ld.local", kLocal},
                             {"ld.const", kConstant},
                             {"ld.param", kParameter}};
constexpr Spaces kStores[] = {{"st", kGlobal | kShared | kLocal},
                              {"st.volatile", kGlobal | kShared | kLocal},
                              {"st.global", kGlobal},
                              {"st.volatile.global", kGlobal},
                              {"st.shared", kShared},
                              {"st.volatile.shared", kShared},
                              {"st.local", kLocal},
                              {"st.param", kParameter}};
constexpr Spaces kAtomics[] = {
    {"atom", kGlobal | kShared}, {"atom.global", kGlobal}, {"atom.shared", kShared}};

[[noreturn]] void fault(const Instruction* at, uint64_t address, uint64_t bytes) {
  char detail[100];
  const bool misaligned = address % bytes != 0;
  std::snprintf(detail, sizeof detail, "line %d: %s access of %d bytes at %#llx", at->line,
                misaligned ? "a misaligned" : "an illegal", static_cast<int>(bytes),
                static_cast<unsigned long long>(address));
  throw Failure{misaligned ? MISALIGNED_ADDRESS : ILLEGAL_ADDRESS, detail};
}

template <uint64_t Bytes>
uint8_t* reach(const Instruction* at, uint64_t base) {
  const uint64_t address = base + at->offset;
  const Region* region = memory.find(address, Bytes);
  if (address % Bytes || !region || !(region->space & at->mode) || region->context != memory.running_context)
      [[unlikely]]
    fault(at, address, Bytes);
  return region->data + (address - region->start);
}

template <class T, int Count>
const Instruction* load(const Instruction* at, uint64_t* registers) {
  T values[Count];
  std::memcpy(values, reach<sizeof values>(at, registers[at->operands[Count]]), sizeof values);
  for (int i = 0; i < Count; ++i) registers[at->operands[i]] = to_bits(values[i]);
  return at + 1;
}

template <class T, int Count>
const Instruction* store(const Instruction* at, uint64_t* registers) {
  T values[Count];
  for (int i = 0; i < Count; ++i) values[i] = from_bits<T>(registers[at->operands[i + 1]]);
  std::memcpy(reach<sizeof values>(at, registers[at->operands[0]]), values, sizeof values);
  return at + 1;
}

template <class T>
void add_loads_and_stores(Operations& table, Operations::Pieces types) {
  for (std::string_view type : types) {
    for (auto [name, spaces] : kLoads) {
      table.add({name, type}, "xa", load<T, 1>, spaces);
      table.add({name, ".v2", type}, "{xx}a", load<T, 2>, spaces);
      if (sizeof(T) < 8) table.add({name, ".v4", type}, "{xxxx}a", load<T, 4>, spaces);
    }
    for (auto [name, spaces] : kStores) {
      table.add({name, type}, "ax", store<T, 1>, spaces);
      table.add({name, ".v2", type}, "a{xx}", store<T, 2>, spaces);
      if (sizeof(T) < 8) table.add({name, ".v4", type}, "a{xxxx}", store<T, 4>, spaces);
    }
  }
}

// `Update` takes the old value and two sources, and gives the new value.
template <class T, class Update>
const Instruction* atomic(const Instruction* at, uint64_t* registers) {
  const uint64_t base = registers[at->operands[1]];
  uint8_t* place = reach<sizeof(T)>(at, base);
  uint64_t old = 0;
  std::memcpy(&old, place, sizeof(T));
  // Arithmetic on `.f32` flushes subnormals in global memory, and keeps them in shared memory.
  const bool flushes = memory.find(base + at->offset, 1)->space == kGlobal;
  const auto f = [&](T value) { return flushes ? flushed(value) : value; };
  const uint64_t updated =
      to_bits(f(Update{}(f(from_bits<T>(old)), f(from_bits<T>(registers[at->operands[2]])),
                         from_bits<T>(registers[at->operands[3]]))));
  std::memcpy(place, &updated, sizeof(T));
  registers[at->operands[0]] = old;
  return at + 1;
}

template <class... T, class Update>
void add_atomic(Operations& table, std::string_view name, Operations::Pieces types, Update) {
  for (auto [prefix, spaces] : kAtomics) {
    const auto* type = types.begin();
    (table.add({prefix, name, *type++}, name == ".cas" ? "xaxx" : "xax", atomic<T, Update>, spaces), ...);
  }
}

}  // namespace

void add_accesses(Operations& table) {
  add_loads_and_stores<int8_t>(table, {".s8"});
  add_loads_and_stores<int16_t>(table, {".s16"});
  add_loads_and_stores<int32_t>(table, {".s32"});
  add_loads_and_stores<uint8_t>(table, {".u8", ".b8"});
  add_loads_and_stores<uint16_t>(table, {".u16", ".b16"});
  add_loads_and_stores<uint32_t>(table, {".u32", ".b32", ".f32"});
  add_loads_and_stores<uint64_t>(table, {".s64", ".u64", ".b64", ".f64"});
  using U32 = uint32_t;
  using U64 = uint64_t;
  add_atomic<U32, U32, U64, float, double>(table, ".add", {".s32", ".u32", ".u64", ".f32", ".f64"},
                                           [](auto a, auto b, auto) { return a + b; });
  add_atomic<int32_t, U32, int64_t, U64>(table, ".min", {".s32", ".u32", ".s64", ".u64"},
                                         [](auto a, auto b, auto) { return std::min(a, b); });
  add_atomic<int32_t, U32, int64_t, U64>(table, ".max", {".s32", ".u32", ".s64", ".u64"},
                                         [](auto a, auto b, auto) { return std::max(a, b); });
  add_atomic<U32, U64>(table, ".and", {".b32", ".b64"}, [](auto a, auto b, auto) { return a & b; });
  add_atomic<U32, U64>(table, ".or", {".b32", ".b64"}, [](auto a, auto b, auto) { return a | b; });
  add_atomic<U32, U64>(table, ".xor", {".b32", ".b64"}, [](auto a, auto b, auto) { return a ^ b; });
  add_atomic<U32, U64>(table, ".exch", {".b32", ".b64"}, [](auto, auto b, auto) { return b; });
  add_atomic<uint16_t, U32, U64>(table, ".cas", {".b16", ".b32", ".b64"},
                                 [](auto a, auto b, auto c) { return a == b ? c : a; });
}

}  // namespace stand_in
