#include "lower/addresses.hpp"

#include "lower/interface/size_functions.hpp"
#include "lower/notes.hpp"

namespace ferrule::lower {

using loop::kPointer;
using plan::Buffer;

Reg offset(Reg pointer, Reg bytes) {
  return pointer.builder->pure(loop::Opcode::Offset, kPointer, {pointer, bytes});
}

Addresses::Addresses(const plan::Entry& entry, ProgramBuilder& program) : entry_(entry), program_(program) {
  for (const plan::Spare& spare : entry.spares) spares_[spare.input] = &spare;
  for (int i = 0; i < entry.buffers.size(); ++i) {
    if (entry.buffers[i].residence == Buffer::Residence::Registers)
      in_registers_[entry.buffers[i].owner].push_back(i);
  }
}

void Addresses::declare_arguments(Frame& frame) {
  loop::Builder& b = frame.builder();
  frame.bind_name(own_name("context"), b.argument(kPointer));
  const Reg sizes = b.argument(kPointer);
  for (const char* word : {"inputs", "outputs", "workspace"})
    frame.bind_name(own_name(word), b.argument(kPointer));
  bind_variables(frame, entry_.signature.sizes, sizes);
}

void Addresses::begin_function(Frame& frame, plan::Time owner) {
  for (const int buffer : in_registers_[owner])
    frame.bind_name(name_of(buffer), frame.builder().stack(entry_.buffers[buffer].bytes.constant()));
}

int64_t Addresses::data_offset(int buffer) {
  const Buffer& constant = entry_.buffers[buffer];
  const auto [known, is_new] = data_offsets_.try_emplace(buffer);
  if (is_new) {
    known->second = program_.data_offset(
        constant.packing ? pack(*constant.packing, constant.contents) : constant.contents,
        constant_notes(constant));
  }
  return known->second;
}

}  // namespace ferrule::lower
