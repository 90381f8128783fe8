// Adds functions and globals to a program.
#pragma once

#include <map>
#include <set>

#include "loop/builder.hpp"

namespace ferrule::lower {

inline loop::Field i32(int64_t value) { return loop::Integer{ElementType::I32, value}; }
inline loop::Field i64(int64_t value) { return loop::Integer{ElementType::I64, value}; }
inline loop::Reg i32(loop::Builder& builder, int64_t value) {
  return builder.bits({ElementType::I32}, {value});
}
inline std::vector<loop::Type> pointers(size_t count) { return std::vector(count, loop::kPointer); }

/// Stack for `count` pointers or sizes, on any machine.
inline loop::Reg slots(loop::Builder& builder, size_t count) {
  return builder.stack(8 * static_cast<int64_t>(count));
}

class Symbols {
 public:
  struct Prototype {
    std::string name;
    loop::Type result;
    std::vector<loop::Type> arguments;
    std::string c_type;  ///< See loop::Notes.
    loop::Linkage linkage = loop::Linkage::Internal;
    int tier = loop::kAnyCpu;
  };
  /// Builds a function's body, and returns its result; or nothing, for one that is zero or has none.
  using Body = std::function<loop::Reg(loop::Builder& builder, const loop::Regs& arguments)>;

  explicit Symbols(loop::Program& program) : program_(program) {}

  loop::Program& program() { return program_; }
  /// NAME_`suffix`
  std::string symbol(const std::string& suffix) const { return program_.name + "_" + suffix; }
  bool is_exported(const std::string& symbol) const { return exported_.contains(symbol); }

  loop::Address add(loop::Function function);
  loop::Address define(const Prototype& prototype, const Body& body);
  /// An address for a function that `define_at` is yet to give.
  loop::Address declare() { return add(loop::Function{}); }
  void define_at(loop::Address declared, const Prototype& prototype, const Body& body);

  /// A global of its own. Those below are shared with any that has the same contents.
  loop::Address add(loop::Global global);
  loop::Address text(std::string characters) { return shared({std::move(characters)}); }
  loop::Address table(std::vector<loop::Record> rows, std::string c_type = {}) {
    return shared({std::move(rows), {}, std::move(c_type)});
  }
  loop::Address array(const std::vector<loop::Field>& items);
  loop::Address record(std::string c_type, loop::Record fields) {
    return table({std::move(fields)}, std::move(c_type));
  }
  /// A structure that begins with its own size.
  loop::Address sized_record(std::string c_type, const loop::Record& fields);

 private:
  loop::Address shared(loop::Global global);

  loop::Program& program_;
  std::map<loop::Global, loop::Address> known_;
  std::set<std::string> exported_;
};

}  // namespace ferrule::lower
