#include "lower/cpu/addresses.hpp"

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::lower::cpu {

using loop::kIndex;
using loop::kPointer;
using plan::Buffer;
using plan::Spare;
using Residence = Buffer::Residence;

static Reg pointer_at(Reg array, int64_t position) {
  return array.builder->load(kPointer, {array, array.builder->index(position)}, true);
}

void CpuAddresses::begin_entry(Frame& frame) {
  declare_arguments(frame);
  begin_function(frame, 0);
  for (const Spare& spare : entry_.spares) {
    if (spare.when == Spare::When::Always) copy_always(frame, spare);
    if (spare.when == Spare::When::Compared) copy_if_equal(frame, spare);
  }
  if (entry_.input_table) copy_by_table(frame);
}

Reg CpuAddresses::locate(Frame& frame, int buffer) {
  if (const auto spare = spares_.find(buffer); spare != spares_.end()) {
    if (spare->second->when == Spare::When::Always) return own_address(frame, spare->second->copy);
    if (spare->second->when == Spare::When::Compared) return frame.named(name_of(buffer), kPointer);
  }
  const Reg address = own_address(frame, buffer);
  const std::optional<Size>& part = entry_.buffers[buffer].worker_bytes;
  return part ? frame.for_worker(address, *part) : address;
}

Reg CpuAddresses::own_address(Frame& frame, int number) {
  const Buffer& buffer = entry_.buffers[number];
  const auto in_block = [&](size_t member) {
    const auto position = static_cast<int64_t>(member / sizeof(void*));
    return offset(pointer_at(context_of(frame), position), frame.evaluate(buffer.offset));
  };
  switch (buffer.residence) {
    case Residence::Caller:
      return pointer_at(buffer.role == Buffer::Role::Input ? inputs_of(frame) : outputs_of(frame),
                        buffer.position);
    case Residence::State: return in_block(offsetof(ferrule_context, state));
    case Residence::Weights: return in_block(offsetof(ferrule_context, weights));
    case Residence::Workspace: return offset(workspace_of(frame), frame.evaluate(buffer.offset));
    case Residence::Registers: return frame.named(name_of(number), kPointer);
    case Residence::Library: return frame.builder().address({loop::Address::Kind::Data, data_offset(number)});
    case Residence::Team:
    case Residence::TeamWorkspace:
    case Residence::Nowhere: break;
  }
  FERRULE_BUG("buffer {} lies nowhere", number);
}

void CpuAddresses::copy_always(Frame& frame, const Spare& spare) {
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

void CpuAddresses::copy_if_equal(Frame& frame, const Spare& spare) {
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

void CpuAddresses::look_up(Frame& frame, const Regs& row) {
  loop::Builder& b = frame.builder();
  const Reg places = frame.evaluate(entry_.buffers[*entry_.output_table].type.shape[0]);
  const Reg given = b.load(kPointer, {inputs_of(frame), row[0]});
  const Reg address = b.runtime("ferrule_spare_input", kPointer,
                                {own_address(frame, *entry_.output_table), places, given, row[1],
                                 offset(workspace_of(frame), row[2]), row[3]});
  b.store(address, {own_address(frame, *entry_.input_table), row[0]});
}

/// See runtime/spares.c. From here on, the inputs' addresses come from the entry's own table.
void CpuAddresses::copy_by_table(Frame& frame) {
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
  b.runtime("ferrule_list_outputs", loop::kNothing,
            {outputs, places, outputs_of(frame), table_of(first_writes), b.index(std::ssize(first_writes))});

  const Reg given = inputs_of(frame);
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
  frame.bind_name(own_name("inputs"), inputs);
}

}  // namespace ferrule::lower::cpu
