#include "lower/functions.hpp"

#include "lower/cpu/kernels.hpp"
#include "lower/device/addresses.hpp"
#include "lower/device/kernels.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

size_t hash_of(const loop::Function& function) {
  size_t seed = function.tier;
  for (const loop::Instruction& instruction : function.instructions) {
    seed = hash_combine(seed, static_cast<size_t>(instruction.opcode));
    for (const int64_t immediate : instruction.immediates) seed = hash_combine(seed, immediate);
  }
  return seed;
}

}  // namespace

Regs Callee::arguments_from(Frame& caller) const {
  return map_each(captures, [&](const Capture& capture) { return caller.named(capture.name, capture.type); });
}

std::string argument_name(int argument) { return fmt::format("\x02{}", argument); }

const Callee& ProgramBuilder::kernel(int number) {
  if (kernels_[number]) return *kernels_[number];
  const plan::Kernel& kernel = plan_.kernels[number];
  const auto locate = [&](Frame& frame, int argument) {
    const Reg pointer = frame.named(argument_name(argument), loop::kPointer);
    if (argument < kernel.array_count || !frame.has_team()) return pointer;
    return frame.for_worker(pointer, plan::aligned(kernel.scratch[argument - kernel.array_count]));
  };
  Frame frame(locate, kernel.workers > 1 && !is_for_gpu_);
  suit(frame);
  Elements elements(frame, kernel.leaves, kernel.fused_products, true);
  using cpu::emit;
  using device::emit;
  std::visit([&](const auto& loops) { emit(elements, kernel, loops); }, kernel.loops);
  return kernels_[number].emplace(finish(frame, fmt::format("kernel{}", number), kernel.tier));
}

void ProgramBuilder::suit(Frame& frame) const {
  frame.divides_narrowly = is_for_gpu_;
  frame.builder().avoids_doubles = is_for_gpu_ && plan_.avoids_doubles;
}

Callee ProgramBuilder::finish(Frame& frame, std::string name, int tier, loop::Type result,
                              const plan::Launch* launch) {
  loop::Function function = frame.builder().finish();
  function.tier = tier;
  function.result = result;
  if (launch != nullptr) {
    function.linkage = loop::Linkage::Kernel;
    function.block_threads = launch->block_threads;
    function.resident_blocks = launch->resident_blocks;
    for (int i = 0; i < frame.captures().size(); ++i) {
      if (device::is_aligned_base(frame.captures()[i].name)) function.aligned_arguments.push_back(i);
    }
  }
  // Kernels that differ only in their views can still come to the same instructions.
  const size_t hash = hash_of(function);
  for (auto [known, end] = functions_.equal_range(hash); known != end; ++known) {
    function.name = program_.functions[known->second].name;
    function.notes = program_.functions[known->second].notes;
    if (program_.functions[known->second] == function) return {known->second, result, frame.captures()};
  }
  function.name = std::move(name);
  function.notes = {};
  program_.functions.push_back(std::move(function));
  return {functions_.emplace(hash, std::ssize(program_.functions) - 1)->second, result, frame.captures()};
}

void ProgramBuilder::annotate(const Callee& callee, const std::function<loop::Notes()>& make) {
  loop::Notes& notes = program_.functions[callee.number].notes;
  if (notes == loop::Notes{}) notes = make();
}

int64_t ProgramBuilder::data_offset(const Tensor& contents, loop::Notes notes) {
  const int64_t offset = data_offset(contents);
  if (contents.count() > 0) program_.data.notes.try_emplace(offset, std::move(notes));
  return offset;
}

int64_t ProgramBuilder::data_offset(const Tensor& contents) {
  loop::Data& data = program_.data;
  for (auto [known, end] = pieces_.equal_range(contents.hash()); known != end; ++known) {
    if (data.pieces[known->second].second == contents) return data.pieces[known->second].first;
  }
  const int64_t offset = round_up(data.bytes, loop::kAlignment);
  pieces_.emplace(contents.hash(), data.pieces.size());
  data.pieces.emplace_back(offset, contents);
  data.bytes = offset + contents.byte_count();
  return offset;
}

Reg ProgramBuilder::data_address(Frame& frame, const Tensor& contents) {
  return frame.builder().address({loop::Address::Kind::Data, data_offset(contents)});
}

}  // namespace ferrule::lower
