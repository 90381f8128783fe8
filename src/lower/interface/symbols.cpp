#include "lower/interface/symbols.hpp"

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {

using loop::Address;

Address Symbols::add(loop::Function function) {
  program_.functions.push_back(std::move(function));
  return {Address::Kind::Function, std::ssize(program_.functions) - 1};
}

Address Symbols::define(const Prototype& prototype, const Body& body) {
  const Address address = declare();
  define_at(address, prototype, body);
  return address;
}

void Symbols::define_at(Address declared, const Prototype& prototype, const Body& body) {
  if (prototype.linkage == loop::Linkage::Exported && !exported_.insert(prototype.name).second)
    fail("two functions need the symbol '{}'; rename one of the model's functions", prototype.name);
  loop::Builder b;
  const loop::Reg result =
      body(b, map_each(prototype.arguments, [&](loop::Type type) { return b.argument(type); }));
  if (result && prototype.result != loop::kNothing) b.leave(result);
  loop::Function& function = program_.functions.at(declared.number) = b.finish();
  function.name = prototype.name;
  function.result = prototype.result;
  function.linkage = prototype.linkage;
  function.tier = prototype.tier;
  function.notes.c_type = prototype.c_type;
}

Address Symbols::add(loop::Global global) {
  program_.globals.push_back(std::move(global));
  return {Address::Kind::Global, std::ssize(program_.globals) - 1};
}

Address Symbols::array(const std::vector<loop::Field>& items) {
  return table(map_each(items, [](const loop::Field& item) { return loop::Record{item}; }));
}

Address Symbols::sized_record(std::string c_type, const loop::Record& fields) {
  return record(std::move(c_type), joined({loop::OwnSize{}}, fields));
}

Address Symbols::shared(loop::Global global) {
  const auto [known, is_new] = known_.try_emplace(global);
  if (is_new) known->second = add(std::move(global));
  return known->second;
}

}  // namespace ferrule::lower
