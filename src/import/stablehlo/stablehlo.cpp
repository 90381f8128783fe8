#include "import/stablehlo/stablehlo.hpp"

#include "import/stablehlo/bytecode_parser.hpp"
#include "import/stablehlo/bytecode_tables.hpp"
#include "import/stablehlo/jax_rules.hpp"
#include "import/stablehlo/scanner.hpp"
#include "import/stablehlo/text_parser.hpp"

namespace ferrule::import::stablehlo {

Model model_of(std::string format, const Module& module, const Options& options) {
  Model model{std::move(format)};
  model.functions.push_back(lower_function(module, module.entry, options, ops_for(options)));
  model.derivative_note = kLostRulesNote;
  model.is_for_xla = true;
  return model;
}

bool looks_like_text(std::string_view bytes) {
  Scanner scanner(bytes, ".");
  return scanner.accept("#loc") || scanner.accept_word("module") || scanner.accept_word("builtin.module") ||
         scanner.accept_word("func.func") || scanner.accept("\"builtin.module\"") ||
         scanner.accept("\"func.func\"");
}

Model read_text(std::string_view bytes, const Options& options) {
  return model_of("StableHLO text", parse_text(bytes), options);
}

bool looks_like_bytecode(std::string_view bytes) { return bytes.starts_with(kBytecodeMagic); }

Model read_bytecode(std::string_view bytes, const Options& options) {
  return model_of("StableHLO bytecode", parse_bytecode(bytes), options);
}

}  // namespace ferrule::import::stablehlo
