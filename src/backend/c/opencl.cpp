// The text that an OpenCL driver builds.
#include "backend/c/prepare.hpp"
#include "backend/c/source.hpp"
#include "backend/c/statements.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::backend {
namespace {

/// What the C of the other forms takes from its headers.
constexpr std::string_view kPrelude = R"(#pragma OPENCL FP_CONTRACT OFF
#if defined(__EMBEDDED_PROFILE__) && !defined(cles_khr_int64) && !defined(__opencl_c_int64)
#error this device has no 64-bit integers; choose another with FERRULE_DEVICE
#endif
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif

#define int8_t char
#define int16_t short
#define int32_t int
#define int64_t long
#define uint8_t uchar
#define uint16_t ushort
#define uint32_t uint
#define uint64_t ulong
#undef UINT64_C
#define UINT64_C(digits) digits##ul
#define INLINED static inline
#define FERRULE_CALLED static
#define STANDARD(name) name
#define UNLIKELY(condition) (condition)
#ifdef __clang__
#define ANY __attribute__((may_alias))
#else
#define ANY
#endif
typedef ulong ANY ferrule_cell;
/* An argument of this type tells the driver that wide loads are aligned. */
typedef uint4 ANY ferrule_run;

/* PoCL miscompiles the branches round a barrier once they have been optimised. */
#ifdef POCL_DEVICE_ADDRESS_BITS
#define HAS_BARRIER __attribute__((optnone, noinline))
#define PIECE static __attribute__((noinline))
#else
#define HAS_BARRIER
#define PIECE static inline __attribute__((always_inline))
#endif
)";

bool has_barrier(const loop::Program& program, const loop::Function& function) {
  return std::ranges::any_of(function.instructions, [&](const loop::Instruction& each) {
    return each.opcode == loop::Opcode::Barrier ||
           (each.opcode == loop::Opcode::Call && has_barrier(program, program.functions[each.immediates[0]]));
  });
}

std::string head_of(const c::Symbols& symbols, int64_t number) {
  const loop::Function& function = symbols.program().functions[number];
  const bool is_kernel = function.linkage == loop::Linkage::Kernel;
  std::string before = is_kernel ? fmt::format("__kernel __attribute__((reqd_work_group_size({}, 1, 1))) ",
                                               function.block_threads)
                                 : "PIECE ";
  if (has_barrier(symbols.program(), function)) before += "HAS_BARRIER ";
  c::FunctionType type = symbols.function_type(number);
  for (const int argument : function.aligned_arguments) type.types[argument] = "__global ferrule_run*";
  // PoCL shares a `__local` variable between work-groups if its address has been folded into another
  // function.
  const auto shared =
      std::ranges::find(function.instructions, loop::Opcode::Shared, &loop::Instruction::opcode);
  if (shared != function.instructions.end()) {
    type.types.emplace_back("__local ferrule_run*");
    type.names.emplace_back("shared");
  }
  return type.head(before, symbols.function_name(number));
}

}  // namespace

std::string opencl_source(loop::Program program, const target::Target& target) {
  c::prepare(program, target);
  c::Symbols symbols(program, c::Symbols::Form::OpenCl, true);
  std::string functions;
  for (int64_t i = 0; i < std::ssize(program.functions); ++i) {
    const loop::Function& function = program.functions[i];
    functions += fmt::format("\n{}{} {}", c::comment(function.notes.comment), head_of(symbols, i),
                             c::body_text(symbols, i));
  }
  c::RuntimeText runtime;
  runtime.file("portable.h");
  return fmt::format("{}{}{}{}", kPrelude, symbols.helpers().text(),
                     runtime.functions(symbols.runtime_symbols()), functions);
}

}  // namespace ferrule::backend
