// From PTX's text to a `Program`.
#include <algorithm>
#include <cstdio>
#include <cstring>

#include "operations.h"
#include "tokens.h"

namespace stand_in {
namespace {

using std::string;
using std::string_view;

const Instruction* branch(const Instruction* at, uint64_t*) { return at + at->offset; }

// Taken if the predicate equals `mode`.
const Instruction* branch_if(const Instruction* at, uint64_t* registers) {
  if ((registers[at->operands[0]] & 1) == at->mode) return at + at->offset;
  // Keeps this a branch on the host, which is predicted, where a conditional move would wait.
  asm volatile("");
  return at + 1;
}

const Operations& operations() {
  static const Operations& all = *[] {
    auto* table = new Operations;
    add_arithmetic(*table);
    add_conversions(*table);
    add_accesses(*table);
    table->add({"ret"}, "", nullptr, kReturn);
    table->add({"exit"}, "", nullptr, kExit);
    table->add({"trap"}, "", nullptr, kTrap);
    table->add({"bar.sync"}, "x", nullptr, kBarrier);
    table->add({"barrier.sync"}, "x", nullptr, kBarrier);
    return table;
  }();
  return all;
}

struct Declaration {
  string name;
  uint64_t element, size, alignment;
};

// A register, a numbered range of them, or a variable. A local variable's address is in a register.
struct Symbol {
  uint64_t number_or_address, size = 0;
  uint32_t space = 0;
};

class Parser {
 public:
  Parser(const char* text, const Target& target, Program& program)
      : in_(text), target_(target), program_(program) {}

  void module() {
    header();
    while (!in_.peek().empty()) {
      for (string_view linkage : {".visible", ".weak"}) in_.accept(linkage);
      if (in_.accept(".extern") && in_.peek() != ".func") in_.refuse("only a .func may be .extern");
      if (in_.accept(".entry"))
        function(true);
      else if (in_.accept(".func"))
        function(false);
      else if (!variable() && !pragma())
        in_.refuse_next("a function or a variable");
    }
    for (auto& [name, function] : program_.functions) {
      if (function.is_kernel && !function.code.empty()) link(function);
    }
  }

 private:
  void header() {
    int major = 0, minor = 0, capability = 0;
    in_.expect(".version");
    if (std::sscanf(string(in_.take()).c_str(), "%2d.%1d", &major, &minor) != 2) in_.refuse("a bad version");
    if (major * 10 + minor > target_.newest_version)
      refuse_line(in_.line(), "the .version is newer than the driver", UNSUPPORTED_PTX_VERSION);
    in_.expect(".target");
    if (std::sscanf(in_.name().c_str(), "sm_%3d", &capability) != 1) in_.refuse("a bad target");
    if (capability > target_.capability) in_.refuse("the .target is newer than the device");
    if (capability >= 75 && major * 10 + minor < 63) in_.refuse("the .target is newer than the .version");
    in_.expect(".address_size");
    in_.expect("64");
  }

  bool pragma() {
    if (!in_.accept(".pragma")) return false;
    in_.expect("\"nounroll\"");
    in_.expect(";");
    return true;
  }

  uint64_t type_size() {
    static constexpr std::pair<string_view, int> kSizes[] = {{"8", 1}, {"16", 2}, {"32", 4}, {"64", 8}};
    for (char kind : {'b', 's', 'u', 'f'}) {
      for (auto [width, size] : kSizes) {
        if (in_.accept(string{'.', kind}.append(width))) return size;
      }
    }
    in_.refuse_next("a type");
  }

  Declaration declaration() {
    const uint64_t alignment = in_.accept(".align") ? in_.number() : 1, element = type_size();
    if (!std::has_single_bit(alignment)) in_.refuse("an alignment is a power of two");
    Declaration result{in_.name(), element, element, std::max(alignment, element)};
    while (in_.accept("[")) {
      result.size *= in_.number();
      in_.expect("]");
    }
    if (result.size == 0) in_.refuse("'" + result.name + "' is empty");
    return result;
  }

  void declare(const string& name, Symbol symbol) {
    if (!scopes_.back().emplace(name, symbol).second) in_.refuse("'" + name + "' is declared twice");
  }

  Symbol look_up(const string& name) {
    const size_t stem = name.find_last_not_of("0123456789") + 1;
    const string range = name.substr(0, stem) + "<";
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (const auto found = scope->find(name); found != scope->end()) return found->second;
      if (const auto found = scope->find(range); found != scope->end() && stem < name.size()) {
        const uint64_t index = std::strtoull(name.c_str() + stem, nullptr, 10);
        if (index < found->second.size) return {found->second.number_or_address + index};
      }
    }
    in_.refuse("'" + name + "' is not declared");
  }

  // One that lives as long as the module.
  bool variable() {
    const uint32_t space = in_.accept(".global")   ? kGlobal
                           : in_.accept(".const")  ? kConstant
                           : in_.accept(".shared") ? kShared
                                                   : 0u;
    if (space == 0) return false;
    const Declaration it = declaration();
    if (space == kConstant &&
        (constant_bytes_ = round_up(constant_bytes_, it.alignment) + it.size) > kMostConstantBytes)
      in_.refuse("the module has more than 64 KB of constants");
    const uint64_t address = memory.allocate(it.size, it.alignment, Space(space), target_.context);
    program_.variables.push_back(address);
    declare(it.name, {address, it.size, space});
    uint8_t* data = memory.find(address, it.size)->data;
    std::memset(data, 0, it.size);
    if (space != kShared && in_.accept("=")) {
      const bool list = in_.accept("{");
      uint64_t filled = 0;
      do {
        const uint64_t value = initial_value();
        if (filled == it.size) in_.refuse("'" + it.name + "' has too many values");
        std::memcpy(data + filled, &value, it.element);
        filled += it.element;
      } while (list && in_.accept(","));
      if (list) in_.expect("}");
    }
    in_.expect(";");
    return true;
  }

  uint64_t initial_value() {
    if (in_.at_number()) return in_.number();
    const bool generic = in_.accept("generic") && in_.accept("(");
    const uint64_t address = look_up(in_.name()).number_or_address;
    if (generic) in_.expect(")");
    return address + (in_.accept("+") ? in_.number() : 0);
  }

  Span parameter() {
    const Declaration it = declaration();
    const Span span{round_up(parameter_end_, it.alignment), it.size};
    parameter_end_ = span.offset + span.size;
    function_.parameter_bytes = std::max(function_.parameter_bytes, parameter_end_);
    declare(it.name, {Memory::kParameterStart + span.offset, span.size, kParameter});
    return span;
  }

  // Nothing, or a list in parentheses of what `item` reads.
  std::vector<Span> spans(Span (Parser::*item)()) {
    std::vector<Span> result;
    if (!in_.accept("(") || in_.accept(")")) return result;
    do result.push_back((this->*item)());
    while (in_.accept(","));
    in_.expect(")");
    return result;
  }

  Span formal() {
    in_.expect(".param");
    return parameter();
  }

  Span actual() {
    const Symbol symbol = look_up(in_.name());
    if (symbol.space != kParameter) in_.refuse("a call takes .param variables");
    return {symbol.number_or_address - Memory::kParameterStart, symbol.size};
  }

  Extent extent() {
    Extent result = {1, 1, 1};
    size_t axis = 0;
    do result[axis++] = in_.number();
    while (axis < 3 && in_.accept(","));
    return result;
  }

  bool directive() {
    if (in_.accept(".maxntid")) {
      const Extent most = extent();
      function_.most_threads = std::min(function_.most_threads, uint64_t{most[0]} * most[1] * most[2]);
    } else if (in_.accept(".reqntid")) {
      function_.required_block = extent();
    } else if (in_.accept(".minnctapersm") || in_.accept(".maxnreg")) {
      in_.number();
    } else {
      return in_.accept(".noreturn") || pragma();
    }
    return true;
  }

  void function(bool is_kernel) {
    function_ = {};
    function_.is_kernel = is_kernel;
    function_.registers.resize(kFirstFree);
    literals_.clear(), labels_.clear(), branches_.clear();
    parameter_end_ = 0;
    scopes_.emplace_back();
    uint32_t number = kThreadIndex;
    for (const char* special : {"%tid.", "%ntid.", "%ctaid.", "%nctaid."}) {
      for (char axis : {'x', 'y', 'z'}) declare(string(special) + axis, {number++});
    }
    if (!is_kernel) function_.results = spans(&Parser::formal);
    function_.name = in_.name();
    function_.parameters = spans(&Parser::formal);
    if (is_kernel && parameter_end_ > kMostParameterBytes)
      in_.refuse("'" + function_.name + "' has more than 4096 bytes of parameters");
    while (directive()) continue;
    Function& entry = program_.functions[function_.name];
    if (!in_.accept(";")) {
      if (!entry.code.empty()) in_.refuse("'" + function_.name + "' is defined twice");
      in_.expect("{");
      block();
      emit({.mode = kReturn});
      resolve_branches();
      entry = std::move(function_);
    }
    scopes_.pop_back();
  }

  void resolve_branches() {
    for (const auto& [index, label] : branches_) {
      const auto found = labels_.find(label);
      if (found == labels_.end())
        refuse_line(function_.code[index].line, "there is no label '" + label + "'");
      function_.code[index].offset = found->second - index;
    }
  }

  void block() {
    scopes_.emplace_back();
    const uint64_t parameter_end = parameter_end_;
    while (!in_.accept("}")) {
      if (in_.accept("{")) {
        block();
      } else if (in_.accept(".reg")) {
        registers();
      } else if (in_.accept(".param")) {
        parameter();
        in_.expect(";");
      } else if (in_.accept(".local")) {
        const Declaration it = declaration();
        function_.locals.push_back({new_registers(1), it.size, it.alignment});
        declare(it.name, {function_.locals.back().address_register, it.size, kLocal});
        in_.expect(";");
      } else if (!variable() && !pragma()) {
        statement();
      }
    }
    parameter_end_ = parameter_end;
    scopes_.pop_back();
  }

  uint32_t new_registers(uint64_t count, uint64_t value = ~uint64_t{0}) {
    function_.registers.insert(function_.registers.end(), count, value);
    return function_.registers.size() - count;
  }

  void registers() {
    if (!in_.accept(".pred")) type_size();
    do {
      string name = in_.name();
      uint64_t count = 1;
      if (in_.accept("<")) {
        name += '<';
        count = in_.number();
        in_.expect(">");
      }
      declare(name, {new_registers(count), count});
    } while (in_.accept(","));
    in_.expect(";");
  }

  uint32_t literal(uint64_t value) {
    const auto [place, is_new] = literals_.try_emplace(value);
    if (is_new) place->second = new_registers(1, value);
    return place->second;
  }

  uint32_t operand() {
    if (in_.at_number()) return literal(in_.number());
    const Symbol symbol = look_up(string(in_.take()));
    if (symbol.space == kShared) function_.shared.insert(symbol.number_or_address);
    return symbol.space == 0 || symbol.space == kLocal ? symbol.number_or_address
                                                       : literal(symbol.number_or_address);
  }

  void emit(Instruction instruction) {
    instruction.line = in_.line();
    function_.code.push_back(instruction);
  }

  void statement() {
    const bool guarded = in_.accept("@"), negated = guarded && in_.accept("!");
    const uint32_t guard = guarded ? operand() : 0;
    if (in_.peek().empty()) in_.refuse_next("'}'");
    const string word(in_.take());
    if (!guarded && in_.accept(":")) {
      if (!labels_.emplace(word, function_.code.size()).second) in_.refuse("'" + word + "' is defined twice");
      return;
    }
    if (word == "bra" || word == "bra.uni") {
      branches_.emplace_back(function_.code.size(), in_.name());
      emit({.handler = guarded ? branch_if : branch, .operands = {guard}, .mode = !negated});
    } else {
      if (guarded) emit({.handler = branch_if, .operands = {guard}, .offset = 2, .mode = negated});
      word == "call" || word == "call.uni" ? call() : operation(word);
    }
    in_.expect(";");
  }

  void call() {
    Function::Call call{nullptr, {}, spans(&Parser::actual), in_.line()};
    if (!call.results.empty()) in_.expect(",");
    const string name = in_.name();
    const auto callee = program_.functions.find(name);
    if (callee == program_.functions.end()) in_.refuse("'" + name + "' is not a declared function");
    callee->second.name = name;
    call.callee = &callee->second;
    if (in_.accept(",")) call.arguments = spans(&Parser::actual);
    emit({.offset = static_cast<int32_t>(function_.calls.size()), .mode = kCall});
    function_.calls.push_back(std::move(call));
  }

  void operation(const string& opcode) {
    string key = opcode + " ";
    std::vector<uint32_t> operands;
    int64_t offset = 0;
    while (in_.peek() != ";") {
      if (!operands.empty()) in_.expect(",");
      if (in_.accept("{")) key += '{';
      const bool is_address = in_.accept("[");
      key += is_address ? 'a' : 'x';
      operands.push_back(operand());
      if (is_address && in_.accept("+")) offset = in_.number();
      if (is_address) in_.expect("]");
      if (in_.accept("}")) key += '}';
    }
    const Instruction* found = operations().find(key);
    if (!found) in_.refuse("'" + opcode + "' is unknown, or does not take these operands");
    if (offset != static_cast<int32_t>(offset)) in_.refuse("an address's offset has more than 32 bits");
    Instruction instruction = *found;
    std::ranges::copy(operands, instruction.operands.begin());
    instruction.offset = offset;
    emit(instruction);
  }

  // Checks the calls that a kernel can reach, and gathers its shared variables.
  void link(Function& kernel) {
    const auto same_sizes = [](const auto& a, const auto& b) {
      return std::ranges::equal(a, b, {}, &Span::size, &Span::size);
    };
    std::vector<const Function*> reached = {&kernel};
    for (size_t i = 0; i < reached.size(); ++i) {
      for (const Function::Call& call : reached[i]->calls) {
        const Function& callee = *call.callee;
        if (callee.code.empty() || callee.is_kernel)
          refuse_line(call.line, "no .func defines '" + callee.name + "'");
        if (!same_sizes(call.arguments, callee.parameters) || !same_sizes(call.results, callee.results))
          refuse_line(call.line, "the call does not fit '" + callee.name + "'");
        if (std::ranges::count(reached, &callee) == 0) reached.push_back(&callee);
        kernel.shared.insert(callee.shared.begin(), callee.shared.end());
      }
    }
    for (uint64_t address : kernel.shared) {
      const uint64_t alignment = address & -address;
      kernel.shared_bytes = round_up(kernel.shared_bytes, alignment) + memory.find(address, 1)->size;
    }
    if (kernel.shared_bytes > kMostSharedBytes)
      refuse_line(kernel.code[0].line, "'" + kernel.name + "' has more than 48 KB of shared memory");
  }

  Tokens in_;
  const Target& target_;
  Program& program_;
  std::vector<std::unordered_map<string, Symbol>> scopes_{1};
  uint64_t constant_bytes_ = 0;

  // The function that is being read.
  Function function_;
  uint64_t parameter_end_ = 0;
  std::unordered_map<uint64_t, uint32_t> literals_;
  std::unordered_map<string, int> labels_;
  std::vector<std::pair<int, string>> branches_;
};

}  // namespace

void parse(const char* text, const Target& target, Program& program) {
  Parser(text, target, program).module();
}

}  // namespace stand_in
