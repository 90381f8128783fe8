// Nearly all pretty forms are a list of operands, `key = value` pairs and bare values, and then types. One
// routine reads those, so that an op it has never met is still parsed, and can be named as unsupported.
#include "import/stablehlo/text_parser.hpp"

#include "import/stablehlo/text_attributes.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

/// The names that an op's pretty form leaves out or shortens.
struct PrettyForm {
  std::vector<std::string_view> bare_values;
  std::map<std::string_view, std::string_view> keys;
};

const PrettyForm& pretty_form(std::string_view op_name) {
  static const PrettyForm kPlain{{"value"}, {{"dim", "dimension"}, {"dims", "dimensions"}}};
  static const std::map<std::string_view, PrettyForm> kForms{
      {"broadcast", {{}, {{"sizes", "broadcast_sizes"}}}},
      {"broadcast_in_dim", {{}, {{"dims", "broadcast_dimensions"}}}},
      {"dynamic_broadcast_in_dim", {{}, {{"dims", "broadcast_dimensions"}}}},
      {"call", {{"callee"}}},
      {"compare", {{"comparison_direction", "compare_type"}}},
      {"composite", {{"name"}}},
      {"custom_call", {{"call_target_name"}}},
      {"dynamic_iota", {{}, {{"dim", "iota_dimension"}}}},
      {"dynamic_slice", {{}, {{"sizes", "slice_sizes"}}}},
      {"fft", {{}, {{"type", "fft_type"}, {"length", "fft_length"}}}},
      {"get_tuple_element", {{"index"}}},
      {"iota", {{}, {{"dim", "iota_dimension"}}}},
      {"pad",
       {{}, {{"low", "edge_padding_low"}, {"high", "edge_padding_high"}, {"interior", "interior_padding"}}}},
      {"rng_bit_generator", {{}, {{"algorithm", "rng_algorithm"}}}},
      {"transpose", {{}, {{"dims", "permutation"}}}},
  };
  const auto found = kForms.find(op_name.substr(op_name.find('.') + 1));
  return found == kForms.end() ? kPlain : found->second;
}

class TextParser {
 public:
  explicit TextParser(std::string_view text) : scanner_(text, "$.-"), attributes_(scanner_) {}

  Module parse() {
    declarations();
    if (scanner_.position() < scanner_.text().size()) scanner_.expected("a function");
    if (module_.functions.empty()) scanner_.expected("a function");
    if (module_.functions.size() == 1) module_.entry = module_.functions.begin()->first;
    return std::move(module_);
  }

 private:
  using Types = std::vector<ValueType>;
  /// An argument of a block that is yet to open.
  struct Argument {
    std::string_view name;
    ValueType type;
    std::string label;
    Dictionary entries;
  };
  using Arguments = std::vector<Argument>;

  void declarations() {
    const limits::NestingLevel level(depth_);
    while (scanner_.peek() != '}' && scanner_.position() < scanner_.text().size()) {
      if (scanner_.accept_word("module") || scanner_.accept_word("builtin.module")) {
        pretty_module();
      } else if (scanner_.accept("\"builtin.module\"")) {
        generic_container([&] { declarations_in_braces(); });
      } else if (scanner_.accept_word("func.func") || scanner_.accept_word("func")) {
        pretty_function();
      } else if (scanner_.accept("\"func.func\"")) {
        generic_function();
      } else if (scanner_.next_is("#") || scanner_.next_is("{-#") || scanner_.next_is("sdy.") ||
                 scanner_.next_is("\"sdy.")) {  // Aliases and resources are read on demand; meshes never.
        for (scanner_.skip(); !scanner_.at_new_line();) scanner_.skip();
      } else {
        scanner_.expected("a module or a function");
      }
      attributes_.optional_location();
    }
  }

  void declarations_in_braces() {
    scanner_.expect("{");
    declarations();
    scanner_.expect("}");
  }

  void pretty_module() {
    if (scanner_.peek() == '@') attributes_.symbol();
    if (scanner_.accept_word("attributes")) scanner_.skip();
    declarations_in_braces();
  }

  Dictionary generic_container(const std::function<void()>& content) {
    Dictionary entries;
    scanner_.expect("()");
    properties(entries);
    scanner_.expect("(");
    content();
    scanner_.expect(")");
    if (scanner_.peek() == '{') attributes_.dictionary(entries);
    for (const char* token : {":", "()", "->", "()"}) scanner_.expect(token);
    return entries;
  }

  void properties(Dictionary& entries) {
    if (!scanner_.accept("<")) return;
    attributes_.dictionary(entries);
    scanner_.expect(">");
  }

  void generic_function() {
    ModuleFunction function;
    const Dictionary entries =
        generic_container([&] { function.body = block({}, &function.argument_names); });
    function.result_names = result_names_in(entries);
    function.note_donations(entries);
    module_.functions[find_text(entries, "sym_name")] = std::move(function);
  }

  void pretty_function() {
    if (scanner_.next_is_word()) scanner_.word();  // Its visibility.
    const std::string name = attributes_.symbol();
    const Arguments parameters = arguments();
    ModuleFunction function;
    if (scanner_.accept("->")) {
      const auto result = [&] {
        attributes_.type();
        Dictionary entries;
        if (scanner_.peek() == '{') attributes_.dictionary(entries);
        function.result_names.push_back(find_text(entries, "jax.result_info"));
      };
      scanner_.accept("(") ? scanner_.list(")", result) : void(attributes_.type());
    }
    if (scanner_.accept_word("attributes")) scanner_.skip();
    for (size_t i = 0; i < parameters.size(); ++i) function.note_donation(i, parameters[i].entries);
    function.body = block(parameters, &function.argument_names);
    module_.functions[name] = std::move(function);
  }

  std::string_view value_name() {
    scanner_.expect("%");
    return scanner_.word();
  }

  Arguments arguments() {
    Arguments all;
    scanner_.expect("(");
    scanner_.list(")", [&] {
      Argument& argument = all.emplace_back(Argument{value_name()});
      scanner_.expect(":");
      argument.type = attributes_.type();
      Dictionary& entries = argument.entries;
      if (scanner_.peek() == '{') attributes_.dictionary(entries);
      argument.label = attributes_.optional_location().name;
      if (argument.label.empty()) argument.label = find_text(entries, "jax.arg_info");
    });
    return all;
  }

  ValueId use() {
    const size_t start = scanner_.position();
    const auto found = names_.find(value_name());
    const int64_t index = scanner_.accept("#") ? scanner_.integer() : 0;
    if (found == names_.end() || index < 0 || index >= found->second.size()) {
      scanner_.move_to(start);
      scanner_.expected("a value that is defined here");
    }
    return found->second[index];
  }

  void define(std::string_view name, std::vector<ValueId> values) {
    if (!names_.emplace(name, std::move(values)).second) {
      fail("line {}: the value %{} is defined twice", scanner_.line(), name);
    }
    defined_.push_back(name);
  }

  std::shared_ptr<const Block> block(Arguments parameters, std::vector<std::string>* labels = nullptr) {
    const limits::NestingLevel level(depth_);
    const size_t outer_names = defined_.size();
    auto result = std::make_shared<Block>();
    scanner_.expect("{");
    if (scanner_.accept("^")) {
      scanner_.word();
      if (scanner_.peek() == '(') parameters = arguments();
      scanner_.expect(":");
    }
    for (Argument& parameter : parameters) {
      result->arguments.push_back(module_.add_value(std::move(parameter.type)));
      define(parameter.name, {result->arguments.back()});
      if (labels != nullptr) labels->push_back(parameter.label);
    }
    Operation op = operation();
    for (; op.name != "return" && !op.name.ends_with(".return"); op = operation()) {
      result->operations.push_back(std::move(op));
    }
    result->results = op.operands;
    scanner_.expect("}");
    for (; defined_.size() > outer_names; defined_.pop_back()) names_.erase(defined_.back());
    return result;
  }

  Operation operation() {
    const int line = scanner_.line();
    std::vector<std::pair<std::string_view, size_t>> groups;
    size_t count = 0;
    if (scanner_.peek() == '%') {
      scanner_.list("=", [&] {
        const std::string_view name = value_name();
        count +=
            groups.emplace_back(name, scanner_.accept(":") ? static_cast<uint32_t>(scanner_.integer()) : 1)
                .second;
      });
    }
    Operation op;
    const bool is_generic = scanner_.peek() == '"';
    op.name = is_generic ? scanner_.quoted() : scanner_.word();
    if (op.name == "call") op.name = "func.call";
    const Types types = is_generic ? generic_operation(op) : pretty_operation(op, count);
    if (count > 0 && types.size() != count)
      scanner_.expected(fmt::format("{} result type(s) before this", count));
    for (const ValueType& type : types) op.results.push_back(module_.add_value(type));
    size_t next = 0;
    for (const auto& [name, size] : groups) {
      define(name, subrange(op.results, next, next + size));
      next += size;
    }
    op.position = fmt::format("line {}", line);
    op.source = attributes_.optional_location().source;
    return op;
  }

  Types generic_operation(Operation& op) {
    scanner_.expect("(");
    scanner_.list(")", [&] { op.operands.push_back(use()); });
    properties(op.attributes);
    if (scanner_.accept("(")) scanner_.list(")", [&] { op.regions.push_back(block({})); });
    if (scanner_.peek() == '{') attributes_.dictionary(op.attributes);
    scanner_.expect(":");
    return result_types(0);
  }

  /// After the colon: a function type, or a list that ends with the results' types.
  Types result_types(size_t count) {
    Types types = attributes_.types();
    while (scanner_.accept(",")) types.push_back(attributes_.type());
    if (scanner_.accept("->")) return attributes_.types();
    return subrange(types, types.size() - std::min(count, types.size()));
  }

  Types pretty_operation(Operation& op, size_t count) {
    if (op.name.ends_with("hlo.while")) return pretty_while(op);
    if (op.name.ends_with("hlo.reduce")) return pretty_reduce(op);
    const PrettyForm& form = pretty_form(op.name);
    size_t bare_count = 0;
    if (op.name.ends_with("return") && scanner_.peek() != '%') return {};
    while (!scanner_.accept(":")) {
      if (scanner_.accept(",") || scanner_.accept("(") || scanner_.accept(")")) continue;
      if (scanner_.next_is("dense<") || scanner_.next_is("dense_resource<")) return constant_value(op, count);
      if (std::optional<Attribute> value = pretty_item(op, form);
          value && bare_count < form.bare_values.size()) {
        op.attributes.emplace_back(form.bare_values[bare_count++], *std::move(value));
      }
    }
    Types types = result_types(count);
    if (scanner_.peek() == '{') attributes_.dictionary(op.attributes);
    return types;
  }

  /// The type of such a value is the op's too.
  Types constant_value(Operation& op, size_t count) {
    ValueType type;
    op.attributes.emplace_back("value", attributes_.typed_elements(type));
    if (scanner_.peek() == '{') attributes_.dictionary(op.attributes);
    return Types(std::min<size_t>(count, 1), type);
  }

  /// Reads one part of a pretty form into `op`, or returns it if it is a bare value.
  std::optional<Attribute> pretty_item(Operation& op, const PrettyForm& form) {
    const size_t start = scanner_.position();
    if (scanner_.peek() == '%') {
      op.operands.push_back(use());
    } else if (scanner_.accept("{")) {
      const bool is_region = scanner_.peek() == '^' || scanner_.peek() == '%';
      scanner_.move_to(start);
      is_region ? op.regions.push_back(block({})) : attributes_.dictionary(op.attributes);
    } else if (op.name.ends_with("hlo.slice") && scanner_.accept("[")) {
      slice_ranges(op);
    } else if (const std::string_view key = scanner_.next_is_word() ? scanner_.word() : "";
               !key.empty() && scanner_.accept("=")) {
      const auto renamed = form.keys.find(key);
      keyed_value(op, renamed == form.keys.end() ? key : renamed->second);
    } else {
      scanner_.move_to(start);
      if (scanner_.peek() == '}') scanner_.expected("':' and types");
      return attributes_.attribute();
    }
    return std::nullopt;
  }

  void keyed_value(Operation& op, std::string_view key) {
    static const std::map<std::string_view, std::string_view> kWindowKeys{{"stride", "window_strides"},
                                                                          {"pad", "padding"},
                                                                          {"lhs_dilate", "lhs_dilation"},
                                                                          {"rhs_dilate", "rhs_dilation"},
                                                                          {"reverse", "window_reversal"}};
    if (key == "dim_numbers") return attributes_.convolution_axes(op.attributes);
    if (key == "contracting_dims" || key == "batching_dims") {
      const std::string_view role = key.substr(0, key.find('_'));
      op.attributes.emplace_back(fmt::format("lhs_{}_dimensions", role), attributes_.attribute());
      scanner_.expect("x");
      op.attributes.emplace_back(fmt::format("rhs_{}_dimensions", role), attributes_.attribute());
    } else if (key == "format") {
      scanner_.expect("e");
      op.attributes.emplace_back("exponent_bits", Attribute{scanner_.integer()});
      scanner_.expect("m");
      op.attributes.emplace_back("mantissa_bits", Attribute{scanner_.integer()});
    } else if (key == "window") {
      Dictionary window;
      attributes_.dictionary(window);
      for (auto& [name, value] : window) {
        if (!kWindowKeys.contains(name)) scanner_.expected("a convolution's window before this");
        op.attributes.emplace_back(kWindowKeys.at(name), std::move(value));
      }
    } else {
      op.attributes.emplace_back(key, attributes_.attribute());
    }
  }

  void slice_ranges(Operation& op) {
    Dims starts;
    Dims limits;
    Dims strides;
    scanner_.list("]", [&] {
      starts.push_back(scanner_.integer());
      scanner_.expect(":");
      limits.push_back(scanner_.integer());
      strides.push_back(scanner_.accept(":") ? scanner_.integer() : 1);
    });
    op.attributes.emplace_back("start_indices", Attribute::of_integers(starts));
    op.attributes.emplace_back("limit_indices", Attribute::of_integers(limits));
    op.attributes.emplace_back("strides", Attribute::of_integers(strides));
  }

  Types pretty_while(Operation& op) {
    Arguments state;
    scanner_.expect("(");
    scanner_.list(")", [&] {
      state.push_back({value_name()});
      scanner_.expect("=");
      op.operands.push_back(use());
    });
    Types types = scanner_.accept(":") ? result_types(state.size()) : Types{};
    if (types.size() != state.size()) scanner_.expected("a type for each piece of state before this");
    for (size_t i = 0; i < types.size(); ++i) state[i].type = types[i];
    if (scanner_.accept_word("attributes")) scanner_.skip();
    for (const char* keyword : {"cond", "do"}) {
      scanner_.expect(keyword);
      op.regions.push_back(block(state));
    }
    return types;
  }

  Types pretty_reduce(Operation& op) {
    std::vector<ValueId> initial;
    do {
      scanner_.expect("(");
      op.operands.push_back(use());
      scanner_.expect("init:");
      initial.push_back(use());
      scanner_.expect(")");
    } while (scanner_.accept(","));
    op.operands = joined(op.operands, initial);
    if (scanner_.accept_word("applies"))
      op.regions.push_back(applying(scanner_.word(), module_.value_types[initial[0]]));
    for (const char* token : {"across", "dimensions", "="}) scanner_.expect(token);
    op.attributes.emplace_back("dimensions", attributes_.attribute());
    if (scanner_.peek() == '{') scanner_.skip();
    scanner_.expect(":");
    Types types = result_types(0);
    if (!op.regions.empty()) return types;
    scanner_.expect("reducer");
    Arguments parameters(2 * initial.size());
    for (size_t i = 0; i < initial.size(); ++i) {  // Each pair is an accumulator and an element.
      const Arguments pair = arguments();
      if (pair.size() != 2) scanner_.expected("two arguments before this");
      parameters[i] = pair[0];
      parameters[initial.size() + i] = pair[1];
    }
    op.regions.push_back(block(parameters));
    return types;
  }

  /// The type is taken by value, since adding values moves the one that it came from.
  std::shared_ptr<const Block> applying(std::string_view op_name, ValueType type) {
    auto result = std::make_shared<Block>();
    result->arguments = {module_.add_value(type), module_.add_value(type)};
    result->results = {module_.add_value(std::move(type))};
    result->operations.push_back({std::string(op_name),
                                  result->arguments,
                                  result->results,
                                  {},
                                  {},
                                  fmt::format("line {}", scanner_.line())});
    return result;
  }

  Scanner scanner_;
  AttributeParser attributes_;
  Module module_;
  std::unordered_map<std::string_view, std::vector<ValueId>> names_;
  std::vector<std::string_view> defined_;
  int depth_ = 0;
};

}  // namespace

Module parse_text(std::string_view text) { return TextParser(text).parse(); }

}  // namespace ferrule::import::stablehlo
