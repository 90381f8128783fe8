#include "backend/c/symbols.hpp"

#include "loop/routine_symbols.hpp"
#include "support/error.hpp"
#include "support/names.hpp"
#include "support/utility.hpp"

namespace ferrule::backend::c {
namespace {

/// A model's names tell most at their ends.
std::string shortened(const std::string& text) {
  constexpr size_t kLongest = 40;
  const std::string name = to_identifier("x " + text, "x").substr(1);
  if (name.size() <= kLongest) return name;
  return "_" + to_identifier(name.substr(name.size() - kLongest), "x");
}

FunctionType type_of(const loop::Function& function) {
  if (!function.notes.c_type.empty()) return FunctionType::parse(function.notes.c_type);
  FunctionType type{scalar_name(function.result == loop::kStatus ? function.result : held(function.result))};
  UniqueNames names;
  for (size_t i = 0; i < function.arguments.size(); ++i) {
    FERRULE_CHECK(function.arguments[i].lanes == 1);
    const std::string hint = i < function.notes.arguments.size() ? function.notes.arguments[i] : "argument";
    const size_t space = std::min(hint.find(' '), hint.size());
    type.types.push_back(scalar_name(held(function.arguments[i])));
    type.names.push_back(
        names.claim(to_identifier(hint.substr(0, space), "argument") + shortened(hint.substr(space))));
  }
  return type;
}

}  // namespace

Symbols::Symbols(const loop::Program& program, Form form, bool always_fuses)
    : program_(program),
      form_(form),
      prefix_(form == Form::OpenCl ? "do_" : program.name + (form == Form::Header ? "_inline_" : "_")),
      helpers_(form == Form::Header ? prefix_ : "", always_fuses, form == Form::OpenCl) {
  const auto keeps_name = [](const loop::Function& function) {
    return function.linkage == loop::Linkage::Exported || function.linkage == loop::Linkage::Kernel;
  };
  UniqueNames names;
  for (const loop::Function& function : program.functions) {
    if (keeps_name(function)) names.claim(function.name);
  }
  for (const loop::Function& function : program.functions) {
    const std::string own = prefix_ + to_identifier(function.name, "f") + shortened(function.notes.subject);
    functions_.emplace_back(keeps_name(function) ? function.name : names.claim(own), type_of(function));
  }
  for (const auto& [offset, contents] : program.data.pieces) {
    const auto notes = program.data.notes.find(offset);
    const std::string subject = notes == program.data.notes.end() ? "" : shortened(notes->second.subject);
    if (!data_.contains(offset))
      data_[offset] = names.claim(fmt::format("{}data{}{}", prefix_, data_.size(), subject));
  }
}

std::string Symbols::global_name(int64_t number) const { return fmt::format("ferrule_table{}", number); }

std::string Symbols::runtime_name(const std::string& symbol) const {
  if (form_ == Form::Header)
    return prefix_ + (loop::is_routine(symbol) ? family_of(symbol).name + "_" : "") + symbol;
  return loop::is_routine(symbol) ? prefix_ + symbol.substr(std::string_view("ferrule_").size()) : symbol;
}

std::string Symbols::stack(const std::string& name, int64_t bytes) const {
  const std::string size = bytes == 0 ? "[1] = {{0}}" : fmt::format("[{}]", ceil_div(bytes, 8));
  return fmt::format("{}cell {}{};", form_ == Form::Header ? prefix_ : "ferrule_", name, size);
}

std::string Symbols::address(loop::Address address) {
  using Kind = loop::Address::Kind;
  references_.insert(address);
  switch (address.kind) {
    case Kind::Null: return "NULL";
    case Kind::Data:
      return (form_ == Form::Header ? prefix_ + "weights()->" : "") + data_name(address.number);
    case Kind::Global: return global_name(address.number);
    case Kind::Function: return function_name(address.number);
  }
  FERRULE_BUG("unknown kind of address");
}

std::string Symbols::runtime(const std::string& symbol) {
  runtime_symbols_.insert(symbol);
  return runtime_name(symbol);
}

}  // namespace ferrule::backend::c
