// The symbols that CasADi's `external` looks for. Its integers are 64 bits wide.
#include "lower/interface/exports.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

using loop::Address;
using loop::Builder;
using loop::Field;
using loop::kIndex;
using loop::kPointer;
using loop::kStatus;
using loop::Reg;
using loop::Regs;
using Ports = std::vector<casadi::Port>;

class ExternalWriter {
 public:
  ExternalWriter(Symbols& symbols, const casadi::External& external)
      : symbols_(symbols), external_(external), symbol_(external.prefix + symbols.program().name) {}

  void write(Address library, int64_t index, int64_t workspace_bytes) {
    describe(external_.inputs, "in");
    describe(external_.outputs, "out");
    if (!external_.jacobian.empty())
      add_lookup("jac_sparsity_" + symbol_, "const long long*", sparsities(external_.jacobian));
    const Ports all = joined(external_.inputs, external_.outputs);
    const int64_t inputs = std::ssize(external_.inputs);
    const int64_t outputs = std::ssize(external_.outputs);
    int64_t doubles = ceil_div(workspace_bytes, 8);
    for (const casadi::Port& port : all) doubles += port.entries();
    add_answers(symbol_ + "_work", {2 * inputs, 2 * outputs, 0, doubles});
    define(symbol_, kStatus, joined(pointers(4), {{ElementType::I32}}),
           "int(const double** arguments, double** results, long long* integers, double* work, int memory)",
           [&](Builder& b, const Regs& given) {
             return b.runtime("ferrule_call_from_casadi", kStatus,
                              {b.address(library), i32(b, index), b.address(symbols_.array(sparsities(all))),
                               i32(b, inputs), i32(b, outputs), given[0], given[1], given[3]});
           });
  }

 private:
  void define(const std::string& symbol, loop::Type result, const std::vector<loop::Type>& arguments,
              const std::string& c_type, const Symbols::Body& body) {
    if (symbols_.is_exported(symbol))
      fail("--casadi needs the symbol '{}', which another function has; rename that", symbol);
    symbols_.define({symbol, result, arguments, c_type, loop::Linkage::Exported}, body);
  }

  std::vector<Field> sparsities(const Ports& ports) {
    return map_each(
        ports, [&](const casadi::Port& port) { return Field(symbols_.array(map_each(port.sparsity, i64))); });
  }

  /// It writes each answer to its argument, unless that is null.
  void add_answers(const std::string& symbol, const Dims& answers) {
    define(symbol, kStatus, pointers(answers.size()),
           "int(long long* arguments, long long* results, long long* integers, long long* reals)",
           [&](Builder& b, const Regs& places) {
             for (size_t i = 0; i < answers.size(); ++i)
               b.if_then(not_equal(places[i], b.address({})),
                         [&] { b.store(b.index(answers[i]), {places[i], b.index(0)}); });
             return Reg{};
           });
  }

  /// It gives null for a position out of range.
  void add_lookup(const std::string& symbol, const std::string& c_item, const std::vector<Field>& items) {
    define(symbol, kPointer, {kIndex}, c_item + "(long long position)", [&](Builder& b, const Regs& given) {
      const Reg position = minimum(bitcast(given[0], ElementType::U64), static_cast<double>(items.size()));
      return b.load(kPointer, {b.address(symbols_.array(joined(items, {Address{}}))),
                               bitcast(position, ElementType::I64)});
    });
  }

  void describe(const Ports& ports, const std::string& side) {
    define(symbol_ + "_n_" + side, kIndex, {}, "long long()",
           [&](Builder& b, const Regs&) { return b.index(std::ssize(ports)); });
    add_lookup(symbol_ + "_sparsity_" + side, "const long long*", sparsities(ports));
    add_lookup(symbol_ + "_name_" + side, "const char*",
               map_each(ports, [&](const casadi::Port& port) { return Field(symbols_.text(port.name)); }));
  }

  Symbols& symbols_;
  const casadi::External& external_;
  std::string symbol_;
};

}  // namespace

void export_to_casadi(Symbols& symbols, const casadi::External& external, const std::vector<Entry>& entries,
                      Address library) {
  const auto entry =
      std::ranges::find(entries, external.function, [](const Entry& each) { return each.signature.name; });
  FERRULE_CHECK(entry != entries.end());
  ExternalWriter(symbols, external)
      .write(library, entry - entries.begin(), entry->workspace_bytes.constant());
}

}  // namespace ferrule::lower
