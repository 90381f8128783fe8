// Lowers each function to an entry: its body, then a prologue that gives every buffer its address.
#include "schedule/schedule.hpp"

#include "schedule/memory_plan.hpp"
#include "schedule/regions.hpp"
#include "schedule/size_functions.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::schedule {
namespace {

using loop::kAlignment;
using loop::Opcode;

constexpr int64_t kMostScalarBytes = 256;

/// The constants of all entries, each once.
class DataSection {
 public:
  int64_t offset_of(const Tensor& contents) {
    const auto [entry, is_new] =
        offsets_.try_emplace(known_.constant(contents), round_up(data_.bytes, kAlignment));
    if (is_new) {
      data_.pieces.emplace_back(entry->second, contents);
      data_.bytes = entry->second + contents.byte_count();
    }
    return entry->second;
  }

  loop::Data take() { return std::move(data_); }

 private:
  Buffers known_;
  std::map<int, int64_t> offsets_;
  loop::Data data_;
};

class EntryLowering {
 public:
  EntryLowering(const ir::Function& function, const Target& target, KernelSet& kernels, DataSection& data,
                bool profiles, int variant)
      : function_(function),
        signature_(signature_of(function)),
        data_(data),
        body_{{target, Fusion(function, target)}, kernels},
        b_(body_.frame.builder()) {
    body_.variant = variant;
    if (profiles) body_.counters = body_.context.buffers.temporary(0);
  }

  loop::Entry run() {
    body_.frame.call_context();
    sizes_ = b_.argument(loop::kPointer);
    input_array_ = b_.argument(loop::kPointer);
    output_array_ = b_.argument(loop::kPointer);
    workspace_ = b_.argument(loop::kPointer);
    inputs_ = add_buffers(signature_.inputs, Buffer::Kind::Input);
    outputs_ = add_buffers(signature_.outputs, Buffer::Kind::Output);
    bind_variables(body_.frame, signature_.sizes, sizes_);
    lower_region(body_, function_.body(), inputs_, outputs_);

    lifetimes_ = find_lifetimes(b_.function(), b_.body(), buffers().size());
    plan_workspace();
    b_.prologue([&] {
      bind_variables(body_.frame, signature_.sizes, sizes_);
      return map_each(ir::axis_range(0, static_cast<int>(buffers().size())),
                      [&](int buffer) { return address_of(buffer); });
    });
    // The caller's memory may start anywhere, so there is room to align it.
    const Size workspace_bytes = plan_.bytes == 0 ? 0 : plan_.bytes + kAlignment - 1;
    loop::Entry entry{signature_, workspace_bytes, count_flops(function_.body()), b_.finish()};
    entry.profile = body_.profile;
    entry.body.variant = body_.variant;
    return entry;
  }

 private:
  const std::vector<Buffer>& buffers() const { return body_.context.buffers.all(); }

  std::vector<int> add_buffers(const std::vector<ir::Port>& ports, Buffer::Kind kind) {
    int position = 0;
    return map_each(ports, [&](const ir::Port& port) {
      return body_.context.buffers.add({kind, byte_count(port.type), position++});
    });
  }

  bool lives_in_registers(int buffer) const {
    return lifetimes_[buffer].is_scalars && ir::provably_at_most(buffers()[buffer].bytes, kMostScalarBytes) &&
           buffers()[buffer].bytes.is_constant();
  }

  /// The outputs that would spoil this input, were they the same memory, before it has been read.
  std::vector<int> threats_to(int input) const {
    std::vector<int> threats;
    const Size& bytes = buffers()[input].bytes;
    for (const int output : outputs_) {
      const int written = lifetimes_[output].first;
      const int read = lifetimes_[input].last;
      if (written < 0 || read < written ||
          (read == written && body_.pointwise_pairs.contains({input, output})))
        continue;
      const Size& other = buffers()[output].bytes;
      // Lengths in a fixed ratio are equal only when both are empty.
      const bool proportional = !bytes.is_constant() && !other.is_constant() &&
                                bytes * other.terms()[0].coefficient == other * bytes.terms()[0].coefficient;
      if (bytes == other || (!proportional && equals(bytes, other) != 0)) threats.push_back(output);
    }
    return threats;
  }

  void plan_workspace() {
    std::vector<Allocation> allocations;
    for (int i = 0; i < buffers().size(); ++i) {
      Lifetime life = lifetimes_[i];
      const Buffer::Kind kind = buffers()[i].kind;
      const bool is_spare_input = kind == Buffer::Kind::Input && !threats_to(i).empty();
      if (life.first < 0 || i == body_.counters ||
          !(is_spare_input || (kind == Buffer::Kind::Temporary && !lives_in_registers(i))))
        continue;
      if (is_spare_input) life.first = 0;
      allocation_of_[i] = allocations.size();
      allocations.push_back({buffers()[i].bytes, life});
    }
    plan_ = plan_memory(allocations, round_up(8 * loop::kCounters * std::ssize(body_.profile), kAlignment));
  }

  Reg array_element(Reg array, int position) { return b_.load(loop::kPointer, {array, b_.index(position)}); }

  Reg in_workspace(int buffer) {
    return b_.pure(Opcode::Offset, loop::kPointer,
                   {workspace_, body_.frame.evaluate(plan_.offsets[allocation_of_.at(buffer)])});
  }

  /// The caller's array; or a copy of it, in a call where it is also an output that threatens it.
  Reg input_address(int buffer) {
    const Reg given = array_element(input_array_, buffers()[buffer].position);
    if (!allocation_of_.contains(buffer)) return given;
    Reg threatened;
    for (const int output : threats_to(buffer)) {
      const Reg same = equal(given, array_element(output_array_, buffers()[output].position));
      threatened = threatened ? threatened | same : same;
    }
    const Reg spare = in_workspace(buffer);
    b_.if_rarely(threatened, [&] {
      b_.runtime("ferrule_copy", loop::kIndex, {spare, given, body_.frame.evaluate(buffers()[buffer].bytes)});
    });
    return select(threatened, spare, given);
  }

  Reg address_of(int buffer) {
    if (lifetimes_[buffer].first < 0) return {};
    if (buffer == body_.counters) return workspace_;
    const Buffer& description = buffers()[buffer];
    switch (description.kind) {
      case Buffer::Kind::Input: return input_address(buffer);
      case Buffer::Kind::Output: return array_element(output_array_, description.position);
      case Buffer::Kind::Constant:
        return b_.pure(Opcode::Data, loop::kPointer, {}, {data_.offset_of(description.contents)});
      case Buffer::Kind::Temporary: break;
    }
    return lives_in_registers(buffer) ? b_.stack(description.bytes.constant()) : in_workspace(buffer);
  }

  const ir::Function& function_;
  const ir::Signature signature_;
  DataSection& data_;
  Body body_;
  loop::Builder& b_;
  Reg sizes_;
  Reg input_array_;
  Reg output_array_;
  Reg workspace_;
  std::vector<int> inputs_;
  std::vector<int> outputs_;
  std::vector<Lifetime> lifetimes_;
  std::map<int, size_t> allocation_of_;
  MemoryPlan plan_;
};

}  // namespace

loop::Program lower(const std::vector<ir::Function>& functions, const Target& target, bool profiles) {
  KernelSet kernels;
  DataSection data;
  const std::vector<Target> variants = target.variants();
  auto entries = map_each(functions, [&](const ir::Function& function) {
    const auto lower_variant = [&](int variant) {
      return EntryLowering(function, variants[variant], kernels, data, profiles, variant).run();
    };
    loop::Entry entry = lower_variant(0);
    for (int variant = 1; variant < variants.size(); ++variant) {
      loop::Entry newer = lower_variant(variant);
      entry.workspace_bytes = max(entry.workspace_bytes, newer.workspace_bytes);
      entry.newer_bodies.push_back(std::move(newer.body));
    }
    add_size_functions(entry);
    return entry;
  });
  return {std::move(entries), kernels.take(), data.take()};
}

}  // namespace ferrule::schedule
