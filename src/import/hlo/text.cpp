#include <charconv>

#include "import/hlo/hlo.hpp"
#include "import/hlo/module_builder.hpp"
#include "import/stablehlo/stablehlo.hpp"
#include "import/stablehlo/text_attributes.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::import::hlo {
namespace {

using namespace stablehlo;

/// The integers in "{0,1}", "1_0x-2_3" or "[2:6:2]".
Dims integers_in(std::string_view text) {
  Dims all;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data(); at != end;) {
    int64_t value = 0;
    const auto [next, error] = std::from_chars(at, end, value);
    if (error == std::errc()) all.push_back(value);
    at = next == at ? at + 1 : next;
  }
  return all;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (size_t start = text.find_first_not_of(separators); start != std::string_view::npos;) {
    const size_t end = text.find_first_of(separators, start);
    parts.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return parts;
}

/// For text with one group of two or three integers for each axis.
void set_triples(Instruction& instruction, const std::vector<std::string_view>& groups, int64_t third,
                 const std::vector<std::string_view>& names) {
  std::vector<Dims> lists(names.size());
  for (const std::string_view group : groups) {
    const Dims triple = joined(integers_in(group), {third});
    if (triple.size() < names.size())
      fail("{}: '{}' needs two or three integers", instruction.position, group);
    for (size_t k = 0; k < names.size(); ++k) lists[k].push_back(triple[k]);
  }
  for (size_t k = 0; k < names.size(); ++k) instruction.set(names[k], lists[k]);
}

/// "b01f_01io->b01f" says what StableHLO's `[b,0,1,f]x[0,1,i,o]->[b,0,1,f]` does.
void set_convolution_axes(Instruction& instruction, std::string_view labels) {
  const auto parts = map_each(
      split(labels, "_->"), [](std::string_view part) { return fmt::format("[{}]", fmt::join(part, ",")); });
  if (parts.size() != 3) fail("{}: '{}' are not the axes of a convolution", instruction.position, labels);
  const std::string text = fmt::format("{}x{}->{}", parts[0], parts[1], parts[2]);
  Scanner scanner(text, "");
  AttributeParser(scanner).convolution_axes(instruction.attributes);
}

void set_metadata(Instruction& instruction, std::string_view text, const StackFrames& frames) {
  Scanner scanner(text, "");
  for (scanner.expect("{"); !scanner.accept("}");) {
    if (scanner.accept("op_name=")) {
      instruction.label = scanner.quoted();
    } else if (scanner.accept("source_file=")) {
      instruction.source = scanner.quoted();
    } else if (scanner.accept("source_line=")) {
      instruction.source += fmt::format(":{}", scanner.integer());
    } else if (scanner.accept("stack_frame_id=")) {
      instruction.source = frames.source_of(scanner.integer());
    } else {
      scanner.skip();
    }
  }
}

std::string unquoted(std::string_view text) {
  return text.starts_with('"') ? Scanner(text, "").quoted() : std::string(text);
}

Attribute plain_value(std::string_view key, std::string_view text) {
  static const std::map<std::string_view, std::string> kAlgorithms{
      {"rng_default", "DEFAULT"}, {"rng_three_fry", "THREE_FRY"}, {"rng_philox", "PHILOX"}};
  if (text == "true" || text == "false") return {int64_t{text == "true" ? 1 : 0}};
  if (kAlgorithms.contains(text)) return {kAlgorithms.at(text)};
  if (text.starts_with('{')) return Attribute::of_integers(integers_in(text));
  double number = 0;
  if (!parse_double(text, number)) return {unquoted(text)};
  return key == "epsilon" ? Attribute{number} : Attribute::of_integers(integers_in(text));
}

void set_attribute(Instruction& instruction, std::string_view key, std::string_view text) {
  static const std::map<std::string_view, std::string_view> kRenamed{
      {"algorithm", "rng_algorithm"},
      {"custom_call_target", "call_target_name"},
      {"direction", "comparison_direction"},
      {"dynamic_slice_sizes", "slice_sizes"},
      {"lhs_batch_dims", "lhs_batching_dimensions"},
      {"lhs_contracting_dims", "lhs_contracting_dimensions"},
      {"rhs_batch_dims", "rhs_batching_dimensions"},
      {"rhs_contracting_dims", "rhs_contracting_dimensions"},
      {"type", "compare_type"}};
  static const std::map<std::string_view, size_t> kFirstComputation{
      {"to_apply", 0},  {"calls", 0},  {"called_computations", 0}, {"branch_computations", 0},
      {"condition", 0}, {"body", 1},   {"true_computation", 0},    {"false_computation", 1},
      {"select", 0},    {"scatter", 1}};
  if (const auto first = kFirstComputation.find(key); first != kFirstComputation.end()) {
    size_t position = first->second;
    for (const std::string_view name : split(text, "{}%, \r\n")) {
      instruction.computations.resize(std::max(instruction.computations.size(), position + 1));
      instruction.computations[position++] = name;
    }
  } else if (key == "window") {
    for (const std::string_view field : split(text, "{} "))
      instruction.set_window(field.substr(0, field.find('=')), integers_in(field));
  } else if (key == "slice") {
    set_triples(instruction, split(text, "{}, "), 1, {"start_indices", "limit_indices", "strides"});
  } else if (key == "padding") {
    set_triples(instruction, split(text, "x"), 0,
                {"edge_padding_low", "edge_padding_high", "interior_padding"});
  } else if (key == "dim_labels") {
    set_convolution_axes(instruction, text);
  } else if (key == "backend_config") {
    instruction.set_backend_config(unquoted(text));
  } else {
    instruction.attributes.emplace_back(kRenamed.contains(key) ? kRenamed.at(key) : key,
                                        plain_value(key, text));
  }
}

class TextParser {
 public:
  explicit TextParser(std::string_view text) : scanner_(text, ".-") {}

  Module parse() {
    if (scanner_.next_is("HloModule")) skip_line();
    table("FileNames", [&] { frames_.files.push_back(scanner_.quoted()); });
    table("FunctionNames", [&] { scanner_.skip(); });
    table("FileLocations", [&] {  // The file, the function and the line come first.
      const Dims numbers = joined(integers_in(scanner_.skip()), {0, 0, 0});
      frames_.location_files.push_back(numbers[0]);
      frames_.location_lines.push_back(numbers[2]);
    });
    table("StackFrames",
          [&] { frames_.frame_locations.push_back(joined(integers_in(scanner_.skip()), {0})[0]); });
    std::string entry;
    while (scanner_.position() < scanner_.text().size()) {
      const bool is_entry = scanner_.accept_word("ENTRY");
      const std::string key = computation();
      if (is_entry) entry = key;
    }
    return builder_.finish(entry);
  }

 private:
  void table(std::string_view title, const std::function<void()>& row) {
    if (!scanner_.accept_word(title)) return;
    while (scanner_.next_is_number()) {
      scanner_.integer();
      row();
    }
  }

  void skip_line() {
    for (scanner_.skip(); !scanner_.at_new_line();) scanner_.skip();
  }

  /// True if the next token touches the last.
  bool is_attached() {
    const size_t position = scanner_.position();
    return position < scanner_.text().size() &&
           std::string_view(" \t\r\n").find(scanner_.text()[position - 1]) == std::string_view::npos;
  }

  std::string name() {
    scanner_.accept("%");
    return std::string(scanner_.word());
  }

  std::string computation() {
    std::string key = name();
    if (scanner_.peek() == '(') scanner_.skip();
    if (scanner_.accept("->")) type();
    scanner_.expect("{");
    std::string root;
    std::string last;
    while (!scanner_.accept("}")) {
      const bool is_root = scanner_.accept_word("ROOT");
      Instruction next = instruction();
      (is_root ? root : last) = next.key;
      builder_.add(std::move(next));
    }
    if (scanner_.peek() == ',') skip_line();
    builder_.end_computation(key, root.empty() ? last : root);
    return key;
  }

  ValueType type() {
    using enum ElementType;
    static const std::map<std::string_view, ElementType> kElements{
        {"pred", Bool}, {"s8", I8},   {"s16", I16}, {"s32", I32}, {"s64", I64},
        {"u8", U8},     {"u16", U16}, {"u32", U32}, {"u64", U64}, {"f16", F16},
        {"bf16", BF16}, {"f32", F32}, {"f64", F64}, {"c64", C64}, {"c128", C128}};
    const limits::NestingLevel level(depth_);
    if (scanner_.accept("(")) {
      std::vector<ValueType> parts;
      scanner_.list(")", [&] { parts.push_back(type()); });
      return ValueType::tuple(std::move(parts));
    }
    const std::string_view element = scanner_.word();
    if (scanner_.peek() != '[') scanner_.expected("a shape");
    const std::string_view dims = scanner_.skip();
    if (scanner_.peek() == '{' && is_attached()) scanner_.skip();  // A layout does not change a value.
    if (element == "token") return ValueType::tuple({});
    if (dims.find_first_of("<?-") != std::string_view::npos)
      return ValueType::unsupported(fmt::format("{}{}", element, dims));
    return kElements.contains(element) ? ValueType::tensor(kElements.at(element), integers_in(dims))
                                       : ValueType::unsupported(std::string(element));
  }

  Instruction instruction() {
    Instruction result{.position = fmt::format("line {}", scanner_.line())};
    result.key = result.name = name();
    scanner_.expect("=");
    result.type = type();
    result.opcode = scanner_.word();
    scanner_.expect("(");
    if (result.opcode == "constant") {
      literal(result);
    } else if (result.opcode == "parameter") {
      result.parameter_number = scanner_.integer();
      scanner_.expect(")");
    } else {
      scanner_.list(")", [&] { result.operands.push_back(operand()); });
    }
    while (scanner_.accept(",")) {
      const std::string_view key = scanner_.word();
      scanner_.expect("=");
      const std::string_view text = attribute_text();
      key == "metadata" ? set_metadata(result, text, frames_) : set_attribute(result, key, text);
    }
    return result;
  }

  /// Older text gives each operand's type too.
  std::string operand() {
    const size_t start = scanner_.position();
    if (scanner_.peek() != '(') {
      std::string key = name();
      if (scanner_.peek() != '[') return key;
    }
    scanner_.move_to(start);
    type();
    return name();
  }

  std::string_view attribute_text() {
    std::string_view text = scanner_.skip();
    while (is_attached() && scanner_.peek() != ',' && scanner_.peek() != '}') {
      const std::string_view more = scanner_.skip();
      text = {text.begin(), more.end()};
    }
    if (scanner_.peek() == '\0') scanner_.expected("'}'");
    return text;
  }

  void literal(Instruction& instruction) {
    if (scanner_.next_is("{...}") || scanner_.next_is("{ ... }")) {
      fail(
          "{}: the printer wrote {{...}} in place of a large constant, which cannot be recovered; save the "
          "HloModuleProto (as_serialized_hlo_module_proto) or a jax.export instead, which keep it",
          instruction.position);
    }
    const ValueType& declared = instruction.type;
    if (declared.kind == ValueType::Kind::Tensor) {
      const int64_t count = element_count(declared.dims);
      if (count > scanner_.text().size()) scanner_.expected(fmt::format("{} elements", count));
      Tensor tensor(declared.element, declared.dims);
      int64_t next = 0;
      count == 0 ? void(scanner_.skip()) : elements(tensor, 0, next);
      instruction.attributes.emplace_back("value", Attribute{Elements{tensor, declared.dims}});
    } else {
      while (scanner_.peek() != ')') scanner_.skip();
    }
    scanner_.expect(")");
  }

  void elements(Tensor& tensor, int axis, int64_t& next) {
    if (axis == tensor.rank()) return scanner_.read_element(tensor, next++);
    scanner_.expect("{");
    for (int64_t i = 0; i < tensor.dims()[axis]; ++i) {
      if (i > 0) scanner_.expect(",");
      elements(tensor, axis + 1, next);
    }
    scanner_.expect("}");
  }

  Scanner scanner_;
  StackFrames frames_;
  ModuleBuilder builder_;
  int depth_ = 0;
};

}  // namespace

bool looks_like_text(std::string_view bytes) {
  Scanner scanner(bytes, "");
  return scanner.accept_word("HloModule") || scanner.accept_word("ENTRY");
}

Model read_text(std::string_view bytes, const Options& options) {
  return model_of("HLO text", TextParser(bytes).parse(), options);
}

}  // namespace ferrule::import::hlo
