#include "backend/c/reach.hpp"

#include "backend/c/constants.hpp"
#include "backend/c/statements.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::backend::c {

using loop::Address;

std::map<Address, Written> write_reached(Symbols& symbols, const std::vector<int64_t>& roots) {
  std::vector<Address> pending =
      map_each(roots, [](int64_t root) { return Address{Address::Kind::Function, root}; });
  std::map<Address, Written> all;
  for (const Address root : pending) all[root];
  for (size_t next = 0; next < pending.size(); ++next) {
    const Address address = pending[next];
    if (address.kind == Address::Kind::Function) all[address].text = body_text(symbols, address.number);
    if (address.kind == Address::Kind::Global) all[address].text = global_text(symbols, address.number);
    for (const Address used : symbols.take_references()) {
      if (!all.contains(used)) pending.push_back(used);
      all[used].users.insert(address);
    }
  }
  return all;
}

std::string cell_type(std::string_view prefix) {
  return fmt::format(
      "/* Eight bytes of stack. */\n"
      "typedef union {{\n  int64_t integer;\n  double real;\n  float singles[2];\n  void* addresses[8 / "
      "sizeof(void*)];\n}} {}cell;\n",
      prefix);
}

}  // namespace ferrule::backend::c
