#include "lower/device/addresses.hpp"

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::lower::device {

using loop::kPointer;
using loop::kStatus;
using plan::Buffer;
using plan::Spare;
using Residence = Buffer::Residence;

bool is_aligned_base(const std::string& name) {
  return name == own_name("data") || name == own_name("weights");
}

DeviceAddresses::Base DeviceAddresses::base_of(int number) {
  const Buffer& buffer = entry_.buffers[number];
  const auto from_context = [&](const char* word, const Size& offset) {
    sources_[own_name(word)] = [word](Frame& host) {
      return host.builder().runtime(fmt::format("ferrule_device_{}", word), kPointer, {context_of(host)});
    };
    return Base{own_name(word), offset};
  };
  switch (buffer.residence) {
    case Residence::Caller:
      sources_[name_of(number)] = [&buffer](Frame& host) {
        // The table of inputs may have changed since the entry began.
        const bool is_input = buffer.role == Buffer::Role::Input;
        return host.builder().load(
            kPointer, {is_input ? inputs_of(host) : outputs_of(host), host.builder().index(buffer.position)});
      };
      return {name_of(number)};
    case Residence::Registers: return {name_of(number)};
    case Residence::State: return from_context("state", buffer.offset);
    case Residence::Weights: return from_context("weights", buffer.offset);
    case Residence::Library: return from_context("data", data_offset(number));
    case Residence::Workspace: return {own_name("workspace"), buffer.offset};
    case Residence::Team: return {own_name("team"), buffer.offset};
    case Residence::TeamWorkspace: return {own_name("room"), buffer.offset};
    case Residence::Nowhere: break;
  }
  FERRULE_BUG("buffer {} lies nowhere", number);
}

DeviceAddresses::Base DeviceAddresses::fixed_place(int buffer) {
  const Residence residence = entry_.buffers[buffer].residence;
  return residence == Residence::Library || residence == Residence::Weights ? base_of(buffer)
                                                                            : Base{name_of(buffer)};
}

int DeviceAddresses::holder_of(int buffer) const {
  const auto spare = spares_.find(buffer);
  return spare != spares_.end() && spare->second->when == Spare::When::Always ? spare->second->copy : buffer;
}

Reg DeviceAddresses::value_of(Frame& host, const Capture& capture) {
  const auto source = sources_.find(capture.name);
  return source != sources_.end() ? source->second(host) : host.named(capture.name, capture.type);
}

/// An input that has been copied is null in the table of inputs.
void DeviceAddresses::copy_spares(Frame& host, const Checker& check) {
  loop::Builder& b = host.builder();
  Reg table;
  for (const Spare& spare : entry_.spares) {
    const Buffer& input = entry_.buffers[spare.input];
    const Reg place = host.evaluate(entry_.buffers[spare.copy].offset);
    if (spare.when == Spare::When::Always) {
      const auto [name, start] = base_of(spare.input);
      check(b.runtime("ferrule_device_copy", kStatus,
                      {context_of(host), workspace_of(host), place, value_of(host, {name, kPointer}),
                       host.evaluate(start), host.evaluate(input.bytes)}));
      continue;
    }
    if (!table) {
      const auto count = std::ssize(entry_.signature.inputs);
      table = b.stack(8 * count);
      b.for_each(b.index(count), [&](Reg i) { b.store(b.load(kPointer, {inputs_of(host), i}), {table, i}); });
      host.bind_name(own_name("inputs"), table);
    }
    const auto outputs = std::ssize(entry_.signature.outputs) - entry_.signature.findings.output_count();
    check(b.runtime("ferrule_device_spare", kStatus,
                    {context_of(host), offset(table, b.index(int64_t{8} * input.position)), outputs_of(host),
                     b.index(outputs), workspace_of(host), place, host.evaluate(input.bytes)}));
  }
}

Handle DeviceAddresses::handle_of(Frame& host, int buffer) {
  buffer = holder_of(buffer);
  const auto [name, start] = base_of(buffer);
  const Handle own{value_of(host, {name, kPointer}), host.evaluate(start)};
  if (!spares_.contains(buffer)) return own;
  const Handle copy = handle_of(host, spares_.at(buffer)->copy);
  const Reg is_copied = equal(own.base, host.builder().address({}));
  return {select(is_copied, copy.base, own.base), select(is_copied, copy.offset, own.offset)};
}

Reg DeviceAddresses::locate(Frame& frame, int buffer) {
  if (contains(with_offsets_, buffer) && entry_.buffers[buffer].residence != Residence::Team) {
    const auto position = std::ranges::find(with_offsets_, buffer) - with_offsets_.begin();
    const std::string base = own_name(fmt::format("base{}", position));
    const std::string start = own_name(fmt::format("offset{}", position));
    sources_[base] = [this, buffer](Frame& host) { return handle_of(host, buffer).base; };
    sources_[start] = [this, buffer](Frame& host) { return handle_of(host, buffer).offset; };
    const Reg pointer = frame.named(base, kPointer);
    return offset(pointer, frame.named(start));
  }
  buffer = holder_of(buffer);
  const auto [name, start] = base_of(buffer);
  const Reg base = frame.named(name, kPointer);
  const Reg own = start == 0 ? base : offset(base, frame.evaluate(start));
  if (!spares_.contains(buffer)) return own;
  return select(equal(own, frame.builder().address({})), locate(frame, spares_.at(buffer)->copy), own);
}

void DeviceAddresses::begin_launch(Frame& frame, const plan::Step& step, Reg team) {
  const plan::Launch& launch = *step.as<plan::Launch>();
  begin_function(frame, step.time);
  if (launch.team_bytes > 0) {
    const loop::Opcode memory = launch.has_lone_threads() ? loop::Opcode::Stack : loop::Opcode::Shared;
    frame.bind_name(own_name("team"), frame.builder().effect(memory, kPointer, {}, {launch.team_bytes}));
  }
  if (launch.room)
    frame.bind_name(own_name("room"),
                    offset(locate(frame, *launch.room), team * frame.evaluate(launch.room_bytes)));
}

}  // namespace ferrule::lower::device
