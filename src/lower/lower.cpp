// Lowers each function to an entry: its body, then a prologue that gives every buffer its address.
#include "lower/lower.hpp"

#include "lower/flops.hpp"
#include "lower/interface/size_functions.hpp"
#include "lower/memory_plan.hpp"
#include "lower/regions.hpp"
#include "lower/resident_places.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

using loop::kAlignment;
using loop::Opcode;

constexpr int64_t kMostScalarBytes = 256;
/// With more, the comparisons are a loop. Written out, their number grows with the square of the arrays'.
constexpr size_t kMostComparisons = 32;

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
                PreparedSection& prepared, StatePlaces state, bool profiles, int variant)
      : function_(function),
        signature_(signature_of(function)),
        data_(data),
        prepared_(prepared),
        state_(std::move(state)),
        body_{{target, Fusion(function, target)}, kernels},
        b_(body_.frame.builder()) {
    body_.variant = variant;
    if (profiles) body_.counters = body_.context.buffers.temporary(0);
  }

  Entry run() {
    add_inputs();
    outputs_ = add_buffers(signature_.outputs, Buffer::Kind::Output, state_.outputs);
    lower_region(body_, function_.body(), inputs_, outputs_);
    return finish();
  }

  /// After all other entries, which have by then asked for each form of each prepared value that they read.
  Entry run_as_preparation() {
    add_inputs();
    const std::vector<int> values = prepared_.destinations(body_.context.buffers, signature_.outputs);
    lower_region(body_, function_.body(), inputs_, values);
    prepared_.emit_packings(body_, signature_.outputs, values);
    signature_.outputs.clear();
    return finish();
  }

 private:
  void add_inputs() {
    body_.frame.call_context();
    sizes_ = b_.argument(loop::kPointer);
    input_array_ = b_.argument(loop::kPointer);
    output_array_ = b_.argument(loop::kPointer);
    workspace_ = b_.argument(loop::kPointer);
    inputs_ = add_buffers(signature_.inputs, Buffer::Kind::Input, state_.inputs);
    bind_variables(body_.frame, signature_.sizes, sizes_);
  }

  Entry finish() {
    lifetimes_ = find_lifetimes(b_.function(), b_.body(), buffers(), body_.row_passes);
    plan_workspace();
    b_.prologue([&] {
      bind_variables(body_.frame, signature_.sizes, sizes_);
      return map_each(ir::axis_range(0, static_cast<int>(buffers().size())),
                      [&](int buffer) { return address_of(buffer); });
    });
    // The caller's memory may start anywhere, so there is room to align it.
    const Size workspace_bytes = plan_.bytes == 0 ? 0 : plan_.bytes + kAlignment - 1;
    Entry entry{without_state(signature_, state_), workspace_bytes, count_flops(function_.body())};
    entry.bodies.push_back(b_.finish());
    entry.profile = body_.profile;
    entry.uses_state = !state_offsets_.empty();
    return entry;
  }

  const std::vector<Buffer>& buffers() const { return body_.context.buffers.all(); }

  std::vector<int> add_buffers(const std::vector<ir::Port>& ports, Buffer::Kind kind,
                               const std::map<int, int64_t>& in_state) {
    std::vector<int> added;
    int position = 0;
    for (int i = 0; i < ports.size(); ++i) {
      added.push_back(body_.context.buffers.add({kind, byte_count(ports[i].type), position}));
      in_state.contains(i) ? void(state_offsets_[added.back()] = in_state.at(i)) : void(++position);
    }
    return added;
  }

  std::optional<int64_t> state_offset(int buffer) const {
    return state_offsets_.contains(buffer) ? std::optional(state_offsets_.at(buffer)) : std::nullopt;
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
      if (state_offset(input) != state_offset(output)) continue;
      const int written = lifetimes_[output].first;
      const int read = lifetimes_[input].last_read;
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
    plan_ = plan_memory(allocations, round_up(8 * kCounters * std::ssize(body_.profile), kAlignment));
  }

  Reg array_element(Reg array, int position) { return b_.load(loop::kPointer, {array, b_.index(position)}); }

  /// An address in the block that the context points to at `field`.
  Reg in_block(size_t field, int64_t offset) {
    const Reg block = array_element(body_.frame.call_context(), static_cast<int>(field / sizeof(void*)));
    return b_.pure(Opcode::Offset, loop::kPointer, {block, b_.index(offset)});
  }

  Reg port_address(int buffer) {
    if (const auto offset = state_offset(buffer)) return in_block(offsetof(ferrule_context, state), *offset);
    const Buffer& port = buffers()[buffer];
    return array_element(port.kind == Buffer::Kind::Input ? input_array_ : output_array_, port.position);
  }

  Reg in_workspace(int buffer) {
    return b_.pure(Opcode::Offset, loop::kPointer,
                   {workspace_, body_.frame.evaluate(plan_.offsets[allocation_of_.at(buffer)])});
  }

  /// Whether an input that is no state is an output that is written before its last read. One table serves
  /// all inputs: the outputs in the order of their first writes.
  Reg is_written_early(int input) {
    const auto first_write = [&](int output) { return lifetimes_[output].first; };
    std::vector<int> order = outputs_;
    std::erase_if(order, [&](int output) { return first_write(output) < 0 || state_offset(output); });
    std::ranges::sort(order, {}, [&](int output) { return std::pair(first_write(output), output); });
    const auto late = std::ranges::lower_bound(order, lifetimes_[input].last_read, {}, first_write);
    const Dims positions = map_each(order, [&](int output) { return int64_t{buffers()[output].position}; });
    const Tensor table = Tensor::from_integers(ElementType::I32, {std::ssize(order)}, positions);
    return b_.runtime("ferrule_is_output", loop::kIndex,
                      {port_address(input), output_array_, constant_address(table),
                       b_.index(late - order.begin())}) > 0;
  }

  Reg is_threatened(int input) {
    std::vector<int> threats = threats_to(input);
    Reg threatened;
    if (threats.size() > kMostComparisons) {
      threatened = is_written_early(input);
      std::erase_if(threats,
                    [&](int output) { return lifetimes_[output].first < lifetimes_[input].last_read; });
    }
    for (const int output : threats) {
      const Reg same = equal(port_address(input), port_address(output));
      threatened = threatened ? threatened | same : same;
    }
    return threatened;
  }

  Reg constant_address(const Tensor& contents) {
    return b_.pure(Opcode::Data, loop::kPointer, {}, {data_.offset_of(contents)});
  }

  /// The caller's array; or a copy of it, in a call where it is also an output that threatens it.
  Reg input_address(int buffer) {
    const Reg given = port_address(buffer);
    if (!allocation_of_.contains(buffer)) return given;
    const Reg threatened = is_threatened(buffer);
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
      case Buffer::Kind::Output: return port_address(buffer);
      case Buffer::Kind::Prepared:
        return in_block(offsetof(ferrule_context, weights), prepared_.offset_of(description));
      case Buffer::Kind::Constant: return constant_address(description.contents);
      case Buffer::Kind::Temporary: break;
    }
    return lives_in_registers(buffer) ? b_.stack(description.bytes.constant()) : in_workspace(buffer);
  }

  const ir::Function& function_;
  ir::Signature signature_;
  DataSection& data_;
  PreparedSection& prepared_;
  const StatePlaces state_;
  std::map<int, int64_t> state_offsets_;  ///< By buffer.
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

bool is_all_zeros(const Tensor& tensor) {
  return std::all_of(tensor.data(), tensor.data() + tensor.byte_count(),
                     [](std::byte b) { return b == std::byte{}; });
}

}  // namespace

Lowered lower(const std::vector<ir::Function>& functions, const Target& target, bool profiles,
              const ir::Residents& residents, const ir::Function* preparation) {
  KernelSet kernels;
  DataSection data;
  PreparedSection prepared;
  Lowered program{.residents = residents};
  const std::vector<Target> variants = target.tiers();
  program.entries = map_each(functions, [&](const ir::Function& function) {
    const auto lower_variant = [&](int variant) {
      return EntryLowering(function, variants[variant], kernels, data, prepared,
                           find_state_places(function, residents), profiles, variant)
          .run();
    };
    Entry entry = lower_variant(0);
    for (int variant = 1; variant < variants.size(); ++variant) {
      Entry newer = lower_variant(variant);
      entry.workspace_bytes = max(entry.workspace_bytes, newer.workspace_bytes);
      entry.bodies.push_back(std::move(newer.bodies[0]));
    }
    return entry;
  });
  if (preparation != nullptr) {
    Target one_thread = variants[0];
    one_thread.threads = 1;
    program.preparation = EntryLowering(*preparation, one_thread, kernels, data, prepared,
                                        find_weight_places(*preparation, residents), false, 0)
                              .run_as_preparation();
    program.prepared_bytes = prepared.bytes();
  }
  program.initial_state = map_each(residents.state, [&](const NamedTensor& array) {
    return is_all_zeros(array.value) ? std::nullopt : std::optional(data.offset_of(array.value));
  });
  program.program.functions = kernels.take();
  program.program.data = data.take();
  return program;
}

}  // namespace ferrule::lower
