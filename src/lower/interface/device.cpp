// The functions and descriptors of ferrule/device.h, and the tables that runtime/device/device.h describes.
#include "loop/rewrite.hpp"
#include "loop/spaces.hpp"
#include "lower/interface/exports.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

using loop::Address;
using loop::Builder;
using loop::kIndex;
using loop::kNothing;
using loop::kPointer;
using loop::kStatus;
using loop::Regs;

bool uses_doubles(const loop::Function& function) {
  return std::ranges::any_of(function.instructions, [](const loop::Instruction& each) {
    return each.type.element == ElementType::F64;
  });
}

int64_t shared_bytes(const loop::Function& kernel) {
  const auto found = std::ranges::find(kernel.instructions, loop::Opcode::Shared, &loop::Instruction::opcode);
  return found != kernel.instructions.end() ? found->immediates[0] : 0;
}

}  // namespace

Address describe_device(Symbols& symbols, const DeviceCode& code, const std::string& kind,
                        std::optional<DeviceInterface>& result) {
  result = {kind, loop::with_spaces(code.program, code.kernels), symbols.add(loop::Global{}).number};
  loop::emulate_missing_instructions(result->program, target::find_gpu(kind));
  std::vector<loop::Record> kernels;
  for (const loop::Function& function : result->program.functions) {
    if (function.linkage == loop::Linkage::Kernel)
      kernels.push_back({symbols.text(function.name), i32(function.block_threads),
                         i32(std::ssize(function.arguments)), i64(shared_bytes(function))});
  }
  const Address driver = symbols.define({"driver", kPointer}, [&](Builder& b, const Regs&) {
    return b.runtime(fmt::format("ferrule_{}_driver", kind), kPointer, {});
  });
  return symbols.record(
      "struct program",
      {driver, Address{Address::Kind::Global, result->text}, symbols.table(kernels), i64(std::ssize(kernels)),
       code.data_bytes > 0 ? Address{Address::Kind::Data, 0} : Address{}, i64(code.data_bytes),
       i32(std::ranges::any_of(result->program.functions, uses_doubles))});
}

void export_device(Symbols& symbols, const std::string& kind, Address program, Address state_layout) {
  constexpr loop::Type kInteger{ElementType::I32};
  const auto forward = [&](const std::string& action, loop::Type result,
                           const std::vector<loop::Type>& arguments) {
    const std::vector<Address> tables =
        action.ends_with("_state") ? std::vector{program, state_layout} : std::vector{program};
    return export_forwarder(symbols, "device_" + action, "ferrule_device_" + action, tables, result,
                            arguments, "");
  };
  const Address info = symbols.sized_record(
      "ferrule_device_info",
      {symbols.text(kind), forward("open", kStatus, {kPointer, kInteger}),
       forward("close", kNothing, pointers(1)), forward("allocate", kStatus, {kPointer, kIndex, kPointer}),
       forward("release", kNothing, pointers(2)), forward("upload", kStatus, joined(pointers(3), {kIndex})),
       forward("download", kStatus, joined(pointers(3), {kIndex})), forward("wait", kStatus, pointers(1)),
       forward("read_state", kStatus, {kPointer, kInteger, kPointer}),
       forward("write_state", kStatus, {kPointer, kInteger, kPointer})});
  symbols.define({symbols.symbol("device"), kPointer, {}, {}, loop::Linkage::Exported},
                 [&](Builder& b, const Regs&) { return b.address(info); });
}

}  // namespace ferrule::lower
