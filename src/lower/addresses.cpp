#include "lower/addresses.hpp"

#include "lower/interface/size_functions.hpp"
#include "lower/notes.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

using loop::kIndex;
using loop::kPointer;
using plan::Buffer;
using plan::Spare;
using Residence = Buffer::Residence;

// No size has a name that begins so.
constexpr const char* kContext =
    "\x02"
    "context";
constexpr const char* kInputs =
    "\x02"
    "inputs";
constexpr const char* kOutputs =
    "\x02"
    "outputs";
constexpr const char* kWorkspace =
    "\x02"
    "workspace";

std::string name_of(int buffer) {
  return fmt::format(
      "\x02"
      "buffer{}",
      buffer);
}

Reg offset(Reg pointer, Reg bytes) {
  return pointer.builder->pure(loop::Opcode::Offset, kPointer, {pointer, bytes});
}

Reg pointer_at(Reg array, int64_t position) {
  return array.builder->load(kPointer, {array, array.builder->index(position)}, true);
}

}  // namespace

Reg context_of(Frame& frame) { return frame.named(kContext, kPointer); }
Reg workspace_of(Frame& frame) { return frame.named(kWorkspace, kPointer); }

Addresses::Addresses(const plan::Entry& entry, ProgramBuilder& program) : entry_(entry), program_(program) {
  for (const Spare& spare : entry.spares) spares_[spare.input] = &spare;
  for (int i = 0; i < entry.buffers.size(); ++i) {
    if (entry.buffers[i].residence == Residence::Registers)
      in_registers_[entry.buffers[i].owner].push_back(i);
  }
}

void Addresses::begin_entry(Frame& frame) {
  loop::Builder& b = frame.builder();
  frame.bind_name(kContext, b.argument(kPointer));
  const Reg sizes = b.argument(kPointer);
  for (const char* name : {kInputs, kOutputs, kWorkspace}) frame.bind_name(name, b.argument(kPointer));
  bind_variables(frame, entry_.signature.sizes, sizes);
  begin_function(frame, 0);
  for (const Spare& spare : entry_.spares) {
    if (spare.when == Spare::When::Always) copy_always(frame, spare);
    if (spare.when == Spare::When::Compared) copy_if_equal(frame, spare);
  }
  if (entry_.input_table) copy_by_table(frame);
}

void Addresses::begin_function(Frame& frame, plan::Time owner) {
  for (const int buffer : in_registers_[owner])
    frame.bind_name(name_of(buffer), frame.builder().stack(entry_.buffers[buffer].bytes.constant()));
}

Reg Addresses::locate(Frame& frame, int buffer) {
  if (const auto spare = spares_.find(buffer); spare != spares_.end()) {
    if (spare->second->when == Spare::When::Always) return own_address(frame, spare->second->copy);
    if (spare->second->when == Spare::When::Compared) return frame.named(name_of(buffer), kPointer);
  }
  const Reg address = own_address(frame, buffer);
  const std::optional<Size>& part = entry_.buffers[buffer].worker_bytes;
  return part ? frame.for_worker(address, *part) : address;
}

Reg Addresses::own_address(Frame& frame, int number) {
  const Buffer& buffer = entry_.buffers[number];
  const auto in_block = [&](size_t member) {
    const auto position = static_cast<int64_t>(member / sizeof(void*));
    return offset(pointer_at(context_of(frame), position), frame.evaluate(buffer.offset));
  };
  switch (buffer.residence) {
    case Residence::Caller:
      return pointer_at(frame.named(buffer.role == Buffer::Role::Input ? kInputs : kOutputs, kPointer),
                        buffer.position);
    case Residence::State: return in_block(offsetof(ferrule_context, state));
    case Residence::Weights: return in_block(offsetof(ferrule_context, weights));
    case Residence::Workspace: return offset(workspace_of(frame), frame.evaluate(buffer.offset));
    case Residence::Registers: return frame.named(name_of(number), kPointer);
    case Residence::Library: {
      const auto [known, is_new] = data_offsets_.try_emplace(number);
      if (is_new)
        known->second =
            program_.data_offset(buffer.packing ? pack(*buffer.packing, buffer.contents) : buffer.contents,
                                 constant_notes(buffer));
      return frame.builder().address({loop::Address::Kind::Data, known->second});
    }
    case Residence::Nowhere: break;
  }
  FERRULE_BUG("buffer {} lies nowhere", number);
}

void Addresses::copy_always(Frame& frame, const Spare& spare) {
  loop::Builder& b = frame.builder();
  const Buffer& copy = entry_.buffers[spare.copy];
  const Reg from = own_address(frame, spare.input);
  const Reg to = own_address(frame, spare.copy);
  if (copy.residence != Residence::Registers) {
    b.runtime("ferrule_copy", kIndex, {to, from, frame.evaluate(copy.bytes)});
    return;
  }
  const ElementType element = copy.type.element;
  const ElementType part = is_complex(element) ? real_type(element) : memory_type(element);
  for (int64_t i = 0; i < copy.bytes.constant() / byte_width(part); ++i)
    b.store(b.load({part}, {from, b.index(i)}), {to, b.index(i)});
}

void Addresses::copy_if_equal(Frame& frame, const Spare& spare) {
  loop::Builder& b = frame.builder();
  const Reg given = own_address(frame, spare.input);
  const Reg copy = own_address(frame, spare.copy);
  Reg is_output = b.number({ElementType::Bool}, 0);
  for (const int output : spare.outputs) is_output = is_output | equal(given, own_address(frame, output));
  b.if_rarely(is_output, [&] {
    b.runtime("ferrule_copy", kIndex, {copy, given, frame.evaluate(entry_.buffers[spare.input].bytes)});
  });
  frame.bind_name(name_of(spare.input), select(is_output, copy, given));
}

void Addresses::look_up(Frame& frame, const Regs& row) {
  loop::Builder& b = frame.builder();
  const Reg places = frame.evaluate(entry_.buffers[*entry_.output_table].type.shape[0]);
  const Reg given = b.load(kPointer, {frame.named(kInputs, kPointer), row[0]});
  const Reg address = b.runtime("ferrule_spare_input", kPointer,
                                {own_address(frame, *entry_.output_table), places, given, row[1],
                                 offset(workspace_of(frame), row[2]), row[3]});
  b.store(address, {own_address(frame, *entry_.input_table), row[0]});
}

/// See runtime/spares.c. From here on, the inputs' addresses come from the entry's own table.
void Addresses::copy_by_table(Frame& frame) {
  loop::Builder& b = frame.builder();
  const auto table_of = [&](const Dims& numbers) {
    return program_.data_address(frame,
                                 Tensor::from_integers(ElementType::I64, {std::ssize(numbers)}, numbers));
  };
  Dims first_writes;
  for (const Buffer& buffer : entry_.buffers) {
    if (buffer.role == Buffer::Role::Output && buffer.residence == Residence::Caller)
      first_writes.push_back(buffer.first_write);
  }
  const Reg outputs = own_address(frame, *entry_.output_table);
  const Reg places = frame.evaluate(entry_.buffers[*entry_.output_table].type.shape[0]);
  b.runtime(
      "ferrule_list_outputs", loop::kNothing,
      {outputs, places, frame.named(kOutputs), table_of(first_writes), b.index(std::ssize(first_writes))});

  const Reg given = frame.named(kInputs);
  const Reg inputs = own_address(frame, *entry_.input_table);
  b.for_each(b.index(std::ssize(entry_.signature.inputs)),
             [&](Reg i) { b.store(b.load(kPointer, {given, i}), {inputs, i}); });
  std::vector<ir::Shape> varying_rows;
  Dims fixed_rows;
  for (const Spare& spare : entry_.spares) {
    if (spare.when != Spare::When::LookedUp) continue;
    const Buffer& input = entry_.buffers[spare.input];
    const ir::Shape row{input.position, input.free_from, entry_.buffers[spare.copy].offset, input.bytes};
    if (is_static(row)) {
      fixed_rows = joined(std::move(fixed_rows), ir::to_dims(row));
    } else {
      varying_rows.push_back(row);
    }
  }
  const Reg rows = table_of(fixed_rows);
  b.for_each(b.index(std::ssize(fixed_rows) / 4), [&](Reg i) {
    look_up(frame, map_each(ir::axis_range(0, 4), [&](int k) { return b.load(kIndex, {rows, i * 4 + k}); }));
  });
  for (size_t first = 0; first < varying_rows.size(); first += entry_.lookups_in_function) {
    Frame some({}, false);
    for (const ir::Shape& row : subrange(varying_rows, first, first + entry_.lookups_in_function))
      look_up(some, map_each(row, [&](const Size& size) { return some.evaluate(size); }));
    program_.finish(some, entry_.signature.name + ".spares", entry_.tier).call_from(frame);
  }
  frame.bind_name(kInputs, inputs);
}

}  // namespace ferrule::lower
