// Finds all that cannot be lowered, so that one message names it all.
#include <set>

#include "import/stablehlo/site.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

std::string_view advice_for(std::string_view name) {
  static constexpr std::string_view kOneDevice =
      "a compiled library runs on one device; export without sharding, pmap or shard_map";
  static constexpr std::string_view kHost =
      "a compiled library has no host to talk to; pass the data as inputs and outputs";
  static constexpr std::string_view kPlatform =
      "this kernel belongs to a GPU or a TPU; export with platforms=['cpu']";
  static const std::vector<std::pair<std::string_view, std::string_view>> kAdvice{
      {"callback",
       "it calls back into Python, which a compiled library does not have; remove the callback, "
       "or write it with JAX operations"},
      {".all_", kOneDevice},
      {".collective_", kOneDevice},
      {".reduce_scatter", kOneDevice},
      {"sdy.", kOneDevice},
      {".infeed", kHost},
      {".outfeed", kHost},
      {".send", kHost},
      {".recv", kHost},
      {"@cu", kPlatform},
      {"@hip", kPlatform},
      {"@tpu", kPlatform},
      {"triton", kPlatform},
      {"mosaic", kPlatform},
      {"quantize", "export the model with float or plain integer types"},
      {"vhlo.",
       "this version of the op is newer than Ferrule; update Ferrule, or save the export's mlir_module() "
       "text"}};
  for (const auto& [part, advice] : kAdvice) {
    if (name.find(part) != std::string_view::npos) return advice;
  }
  return {};
}

class Survey {
 public:
  Survey(const Module& module, const OpTable& table) : module_(module), table_(table) {}

  void run(const Block& entry) {
    check_types(entry.arguments, "the inputs");
    for (reach(entry); !pending_.empty(); pending_.pop_front()) {
      for (const Operation& op : pending_.front().block->operations) check(op, pending_.front().caller);
    }
    unsupported_.throw_if_any();
  }

 private:
  struct Pending {
    const Block* block;
    std::string
        caller;  ///< JAX shares the bodies of library functions, so only their calls have a source line.
  };

  void reach(const Block& block) {
    if (seen_.insert(&block).second) pending_.push_back({&block, source_});
  }

  void reach(const Attribute* callee) {
    if (callee == nullptr) return;
    if (const auto* name = callee->as<std::string>()) reach(*module_.function(*name).body);
    if (const auto* names = callee->as<AttributeList>()) {
      for (const Attribute& name : *names) reach(&name);
    }
  }

  void check_types(const std::vector<ValueId>& values, std::string_view place) {
    for (const ValueType& type : ValueType::tuple(pick(module_.value_types, values)).leaves()) {
      if (type.kind != ValueType::Kind::Unsupported) continue;
      unsupported_.add("the type " + type.name, place,
                       "use bool, 8 to 64-bit integers, f16, bf16, f32, f64 or complex numbers");
    }
  }

  void check(const Operation& op, const std::string& caller) {
    source_ = op.source.empty() ? caller : op.source;
    const std::string place = op.source.empty() && !caller.empty()
                                  ? fmt::format("{}, called from {}", op.place(), caller)
                                  : op.place();
    check_types(op.results, place);
    const Handler* handler = find_handler(table_, op);
    if (handler == nullptr) {
      const std::string target = find_text(op.attributes, "call_target_name");
      const std::string name = target.empty() ? op.name : fmt::format("{} @{}", op.name, target);
      unsupported_.add(name, place, advice_for(name));
    }
    for (const auto& region : op.regions) reach(*region);
    reach(find(op.attributes, "callee"));
    reach(find(op.attributes, "called_computations"));
    if (handler == &table_.ops.at("composite")) reach(find(op.attributes, "decomposition"));
  }

  const Module& module_;
  const OpTable& table_;
  std::set<const Block*> seen_;
  std::deque<Pending> pending_;
  std::string source_;  ///< Of the op under way.
  UnsupportedList unsupported_;
};

}  // namespace

void check_supported(const Module& module, std::string_view function_name, const OpTable& table) {
  Survey(module, table).run(*module.function(function_name).body);
}

}  // namespace ferrule::import::stablehlo
