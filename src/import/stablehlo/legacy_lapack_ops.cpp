// The LAPACK calls that JAX 0.4.38 still exports in their older form: options and sizes are the first
// operands, and scratch arrays are among the results. Each is passed on to the handler of its present form.
#include "import/stablehlo/site.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;

struct Option {
  const char* name;
  int operand;
  std::string_view letters;  ///< For the values 0, 1, ...; none if the operand is the letter itself.
};

struct LegacyCall {
  std::string_view name;
  std::vector<Option> options;
  std::vector<int> arrays;
  /// Which result of the present form each result is, or kScratch; for real and for complex matrices.
  std::vector<int> real_results;
  std::vector<int> complex_results = real_results;
};

constexpr int kScratch = -1;

Values lower(Site& site, const LegacyCall& call, const Handler& present) {
  Operation op = site.op;
  for (const auto& [name, operand, letters] : call.options) {
    const std::optional<Tensor> given = site.constant(site.operand(operand));
    if (!given || given->count() != 1) fail("its option '{}' must be a constant", name);
    const auto value = static_cast<size_t>(given->integer_at(0));
    if (!letters.empty() && value >= letters.size()) fail("its option '{}' cannot be {}", name, value);
    op.attributes.emplace_back(name,
                               Attribute{letters.empty() ? given->integer_at(0) : int64_t{letters[value]}});
  }
  Site modern(site, op, map_each(call.arrays, [&](int position) { return site.operand(position); }));
  const Values results = present(modern);
  Values all;
  for (const int source :
       is_complex(modern.operand(0).element()) ? call.complex_results : call.real_results) {
    all.push_back(
        source != kScratch
            ? results.at(source)
            : full(site.graph(), {site.result_type(all.size()).element, site.result_shape(all.size())}, 0));
  }
  return all;
}

}  // namespace

void add_legacy_lapack_ops(OpTable& table) {
  static const std::vector<LegacyCall> kCalls{
      {"potrf", {{"uplo", 0, "UL"}}, {3}, {0, 1}},
      {"trsm",
       {{"side", 0, "RL"}, {"uplo", 1, "UL"}, {"trans_x", 2, "NTC"}, {"diag", 3, "NU"}},
       {8, 9, 7},
       {0}},
      {"geev",
       {{"compute_left", 2}, {"compute_right", 3}},
       {4},
       {kScratch, kScratch, kScratch, 0, 1, 2, 3, 4},
       {kScratch, kScratch, 0, 1, 2, 3}},
      {"gees", {{"sort", 3}}, {4}, {0, 2, 3, 1, 4, 5}, {0, kScratch, 2, 1, 3, 4}},
      {"gehrd", {}, {6}, {0, 1, 2, kScratch}},
      {"sytrd", {{"uplo", 1, "UL"}}, {5}, {0, 1, 2, 3, 4, kScratch}},
      {"hetrd", {{"uplo", 1, "UL"}}, {5}, {0, 1, 2, 3, 4, kScratch}},
  };
  for (const LegacyCall& call : kCalls) {
    const Handler present = table.custom_calls.at(fmt::format("lapack_s{}_ffi", call.name));
    for (const char type : {'s', 'd', 'c', 'z'}) {
      table.custom_calls.emplace(
          fmt::format("{}_{}{}", call.name == "trsm" ? "blas" : "lapack", type, call.name),
          [&call, present](Site& site) { return lower(site, call, present); });
    }
  }
}

}  // namespace ferrule::import::stablehlo
