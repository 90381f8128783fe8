// The body of NAME_inline.h. It stands in a user's file, so each name has a prefix and each pragma is undone.
#include "backend/c/constants.hpp"
#include "backend/c/local_text.hpp"
#include "backend/c/prepare.hpp"
#include "backend/c/reach.hpp"
#include "backend/c/source.hpp"
#include "loop/routine_symbols.hpp"
#include "support/c_text.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::backend {
namespace c {
namespace {

using fmt::format;
using loop::Address;

/// CUDA and HIP give a function's static array a copy in the device's global memory. OpenACC allows none.
constexpr std::string_view kWeights = R"(
/* The weights, as the bits of their elements. */
typedef struct {
@MEMBERS@} @PREFIX@data;

#if defined(__CUDACC__) || defined(__HIPCC__)
@DEVICE@ const @PREFIX@data* @PREFIX@weights(void) {
#endif
static const @PREFIX@data @PREFIX@all = {@VALUES@};
#if !defined(__CUDACC__) && !defined(__HIPCC__)
#ifdef _OPENACC
#pragma acc declare copyin(@PREFIX@all)
#endif
@DEVICE@ const @PREFIX@data* @PREFIX@weights(void) {
#endif
  return &@PREFIX@all;
}
)";

std::string support_text(Symbols& symbols, const std::string& device) {
  const auto runtime = [] {
    RuntimeText text;
    text.file("portable.h");
    return text;
  };
  std::string text =
      cell_type(symbols.prefix()) +
      local_text(symbols.helpers().text() + "\n" + runtime().functions(symbols.runtime_symbols()),
                 symbols.prefix(), device, true);
  std::set<std::string> families;
  for (const std::string& symbol : symbols.runtime_symbols()) {
    if (!loop::is_routine(symbol)) continue;
    const RoutineFamily family = family_of(symbol);
    if (families.insert(family.name).second)
      text += local_text(family.definitions + runtime().file(family.path),
                         symbols.prefix() + family.name + "_", device, false);
  }
  return text;
}

std::string weights_text(const Symbols& symbols, const std::map<Address, Written>& reached,
                         const std::string& device) {
  const loop::Data& data = symbols.program().data;
  std::string members;
  std::vector<std::string> values;
  for (const auto& [offset, contents] : std::map(data.pieces.rbegin(), data.pieces.rend())) {
    if (!reached.contains({Address::Kind::Data, offset})) continue;
    const Words words{contents};
    if (data.notes.contains(offset)) members += "  " + comment(data.notes.at(offset).comment);
    members += format("  {};\n", words.declarator(symbols.data_name(offset)));
    values.push_back(words.initializer());
  }
  if (values.empty()) return "";
  return fill(kWeights, {{"PREFIX", symbols.prefix()},
                         {"DEVICE", device},
                         {"MEMBERS", members},
                         {"VALUES", fmt::to_string(fmt::join(values, ", "))}});
}

}  // namespace
}  // namespace c

InlineCode inline_code(lower::Lowered lowered, const std::string& name, const target::Target& target,
                       const SourceOptions& options) {
  loop::Program& program = lowered.program;
  program.name = name;
  std::vector<int64_t> roots;
  for (lower::Entry& entry : lowered.entries) {
    roots.push_back(std::ssize(program.functions));
    loop::Function& body = program.functions.emplace_back(std::move(entry.bodies.at(0)));
    body.name = entry.signature.name + ".body";
    body.result = loop::kStatus;
    body.notes.c_type = "int(void* context, void* sizes, void* inputs, void* outputs, void* workspace)";
  }
  c::drop_context(program);
  c::prepare(program, target);
  c::Symbols symbols(program, c::Symbols::Form::Header, options.is_reproducible);
  const std::map<loop::Address, c::Written> reached = c::write_reached(symbols, roots);
  const std::string device = name + "_DEVICE";
  InlineCode code{c::support_text(symbols, device) + c::weights_text(symbols, reached, device),
                  {},
                  symbols.prefix() + "cell"};
  // Each function follows those that it calls.
  for (const auto& [address, written] : reached) {
    if (address.kind != loop::Address::Kind::Function) continue;
    code.text += fmt::format(
        "\n{}{} {}", c::comment(program.functions[address.number].notes.comment),
        symbols.function_type(address.number).head(device + " ", symbols.function_name(address.number)),
        written.text);
  }
  code.bodies = map_each(roots, [&](int64_t number) { return symbols.function_name(number); });
  c::RuntimeText runtime;
  code.opening = runtime.file("source/numbers.h") + runtime.file("source/strict.h");
  code.closing = runtime.file("source/strict_end.h");
  return code;
}

}  // namespace ferrule::backend
