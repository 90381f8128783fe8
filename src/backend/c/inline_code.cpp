// The body of NAME_inline.h. It stands in a user's file, so each name has a prefix and each pragma is undone.
#include <regex>

#include "backend/c/constants.hpp"
#include "backend/c/prepare.hpp"
#include "backend/c/reach.hpp"
#include "backend/c/source.hpp"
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

bool calls_routine(const loop::Program& program, const loop::Function& function, std::set<int64_t>& seen) {
  return std::ranges::any_of(function.instructions, [&](const loop::Instruction& each) {
    if (each.opcode != loop::Opcode::Call) return is_routine(each.symbol);
    return seen.insert(each.immediates[0]).second &&
           calls_routine(program, program.functions[each.immediates[0]], seen);
  });
}

/// Spells out the macros of runtime/portable.h, in text that has nothing of the model's.
std::string without_macros(std::string text, const std::string& device) {
  const std::vector<std::pair<const char*, std::string>> replacements{
      {R"(\bSTANDARD\((\w+)\))", "$1"},
      {R"(\bFERRULE_GNU\b)", "defined(__GNUC__)"},
      {R"(\b(INLINED|FERRULE_CALLED)\b)", device},
      {"#ifdef FERRULE_SOURCE", "#if 1"},
      {"#include .*\n", ""}};
  for (const auto& [pattern, replacement] : replacements)
    text = std::regex_replace(text, std::regex(pattern), replacement);
  return text;
}

std::string support_text(Symbols& symbols, const std::string& device) {
  RuntimeText runtime;
  runtime.file("portable.h");
  const std::string functions = std::regex_replace(runtime.functions(symbols.runtime_symbols()),
                                                   std::regex(R"(\bferrule_)"), symbols.prefix());
  return cell_type(symbols.prefix()) + without_macros(symbols.helpers().text() + "\n" + functions, device);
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

InlineCode inline_code(lower::Lowered lowered, const std::string& name, const target::Target& target) {
  loop::Program& program = lowered.program;
  program.name = name;
  std::vector<int64_t> roots;
  std::vector<std::optional<int64_t>> numbers;
  for (lower::Entry& entry : lowered.entries) {
    loop::Function& body = entry.bodies.at(0);
    numbers.emplace_back();
    if (std::set<int64_t> seen; c::calls_routine(program, body, seen)) continue;
    body.name = entry.signature.name + ".body";
    body.result = loop::kStatus;
    body.notes.c_type = "int(void* context, void* sizes, void* inputs, void* outputs, void* workspace)";
    numbers.back() = roots.emplace_back(std::ssize(program.functions));
    program.functions.push_back(std::move(body));
  }
  c::drop_context(program);
  c::prepare(program, target);
  c::Symbols symbols(program, c::Symbols::Form::Header);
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
  code.bodies = map_each(
      numbers, [&](std::optional<int64_t> number) { return number ? symbols.function_name(*number) : ""; });
  return code;
}

std::string refusal_of_fast_math() { return c::RuntimeText().file("source/numbers.h"); }

}  // namespace ferrule::backend
