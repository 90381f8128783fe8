#include <string_view>
#include <type_traits>

#include "loop/program.hpp"

namespace ferrule::loop {
namespace {

/// Writes a program down with nothing left out; printing drops the payload of a NaN and a constant's type.
class Serializer {
 public:
  template <class... Parts>
  void add_all(const Parts&... parts) {
    (add(parts), ...);
  }

  uint64_t hash() const { return std::hash<std::string>()(bytes_); }

 private:
  template <class Number>
    requires std::is_scalar_v<Number>
  void add(Number number) {
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
  }

  template <std::ranges::range Items>
  void add(const Items& items) {
    add(items.size());
    for (const auto& item : items) add(item);
  }

  template <class... Kinds>
  void add(const std::variant<Kinds...>& either) {
    add(either.index());
    std::visit([this](const auto& value) { this->add(value); }, either);
  }

  // The bindings stop compiling when a structure gains a member.

  void add(const Type& type) {
    const auto& [element, lanes, is_pointer, space] = type;
    add_all(element, lanes, is_pointer, space);
  }

  void add(const Instruction& instruction) {
    const auto& [opcode, type, operands, immediates, blocks, symbol] = instruction;
    add_all(opcode, type, operands, immediates, blocks, symbol);
  }

  void add(const Function& function) {
    const auto& [arguments, instructions, body, name, result, linkage, tier, is_inlined, notes, threads,
                 resident_blocks, aligned] = function;
    add_all(arguments, instructions, body, name, result, linkage, tier, is_inlined, threads, resident_blocks,
            aligned);
  }

  void add(const Global& global) {
    const auto& [contents, symbol, c_type] = global;
    add_all(contents, symbol);
  }

  void add(const Integer& integer) { add_all(integer.type, integer.value); }
  void add(const Address& address) { add_all(address.kind, address.number); }
  void add(const OwnSize& /*field*/) {}

  std::string bytes_;
};

}  // namespace

uint64_t hash(const Program& program, std::string_view salt) {
  Serializer serializer;
  serializer.add_all(salt, program.name, program.functions, program.globals);
  for (const auto& [offset, contents] : program.data.pieces) {
    const std::string_view bytes(reinterpret_cast<const char*>(contents.data()), contents.byte_count());
    serializer.add_all(offset, std::hash<std::string_view>()(bytes));
  }
  return serializer.hash();
}

}  // namespace ferrule::loop
