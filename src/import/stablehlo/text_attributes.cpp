#include "import/stablehlo/text_attributes.hpp"

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

std::optional<ElementType> element_named(std::string_view name) {
  using enum ElementType;
  static const std::unordered_map<std::string_view, ElementType> kNames{
      {"i1", Bool},   {"i8", I8},    {"i16", I16},  {"i32", I32},          {"i64", I64},
      {"si8", I8},    {"si16", I16}, {"si32", I32}, {"si64", I64},         {"index", I64},
      {"ui8", U8},    {"ui16", U16}, {"ui32", U32}, {"ui64", U64},         {"f16", F16},
      {"bf16", BF16}, {"f32", F32},  {"f64", F64},  {"complex<f32>", C64}, {"complex<f64>", C128}};
  const auto found = kNames.find(name);
  return found == kNames.end() ? std::nullopt : std::optional(found->second);
}

std::string decode_hex(std::string_view text) {
  const auto digit = [](char c) {
    if (c >= '0' && c <= '9') return c - '0';
    if ((c | ' ') < 'a' || (c | ' ') > 'f') fail("a constant holds a character that is no hexadecimal digit");
    return (c | ' ') - 'a' + 10;
  };
  if (!text.starts_with("0x") || text.size() % 2 != 0) fail("a constant's string is not hexadecimal bytes");
  std::string bytes(text.size() / 2 - 1, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = static_cast<char>(digit(text[2 * i + 2]) * 16 + digit(text[2 * i + 3]));
  }
  return bytes;
}

[[noreturn]] void refuse_elided(int line) {
  fail(
      "line {}: a constant was elided when the text was printed, and cannot be recovered; print it with no "
      "limit on large constants, or save `jax.export`'s serialize() bytes",
      line);
}

}  // namespace

AttributeParser::AttributeParser(Scanner& scanner) : scanner_(scanner), unfolding_(scanner.text().size()) {
  // Aliases may be defined after their uses, each at the start of a line.
  const std::string_view text = scanner.text();
  for (size_t start = 0; start < text.size(); start = std::min(text.find('\n', start), text.size()) + 1) {
    const size_t end = text[start] == '#' ? text.find_first_of(" \n", start) : kNowhere;
    if (end != kNowhere && text.substr(end).starts_with(" = ")) {
      aliases_[text.substr(start + 1, end - start - 1)] = end + 3;
    }
  }
}

ValueType AttributeParser::element_type() {
  scanner_.accept("!");
  std::string name(scanner_.word());
  if (scanner_.peek() == '<') {
    const std::string_view parameters = scanner_.skip();
    if (name == "complex") name += parameters;
  }
  if (name.ends_with(".token")) return ValueType::tuple({});
  const std::optional<ElementType> element = element_named(name);
  return element ? ValueType::tensor(*element, {}) : ValueType::unsupported(name);
}

ValueType AttributeParser::tensor_type() {
  const bool is_unranked = scanner_.accept("*x");
  Dims dims;
  while (scanner_.next_is_number() || scanner_.peek() == '?') {
    if (scanner_.peek() == '-') scanner_.expected("an extent");
    dims.push_back(scanner_.accept("?") ? kDynamic : scanner_.integer());
    scanner_.expect("x");
  }
  ValueType result = element_type();
  result.dims = std::move(dims);
  while (!scanner_.accept(">")) scanner_.skip();  // An encoding, such as bounds.
  return is_unranked ? ValueType::unsupported("tensor<*>") : result;
}

ValueType AttributeParser::type() {
  const limits::NestingLevel level(depth_);
  if (scanner_.accept("tensor<")) return tensor_type();
  if (!scanner_.accept("tuple<")) return element_type();
  std::vector<ValueType> parts;
  scanner_.list(">", [&] { parts.push_back(type()); });
  return ValueType::tuple(std::move(parts));
}

std::vector<ValueType> AttributeParser::types() {
  if (!scanner_.accept("(")) return {type()};
  std::vector<ValueType> all;
  scanner_.list(")", [&] { all.push_back(type()); });
  return all;
}

std::string AttributeParser::symbol() {
  scanner_.expect("@");
  return scanner_.peek() == '"' ? scanner_.quoted() : std::string(scanner_.word());
}

Attribute AttributeParser::attribute() {
  const limits::NestingLevel level(depth_);
  unfolding_.add(sizeof(Attribute));
  if (scanner_.peek() == '"') return {scanner_.quoted()};
  if (scanner_.peek() == '@') return {symbol()};
  if (scanner_.next_is_number()) return number();
  if (scanner_.accept("#")) return dialect_attribute();
  if (ValueType declared; scanner_.next_is("dense<") || scanner_.next_is("dense_resource<"))
    return typed_elements(declared);
  if (scanner_.peek() == '{') {
    Dictionary entries;
    dictionary(entries);
    return {std::move(entries)};
  }
  if (const bool is_array = scanner_.accept("array<"); is_array || scanner_.accept("[")) {
    if (is_array) type();
    scanner_.accept(":");
    AttributeList items;
    scanner_.list(is_array ? ">" : "]", [&] { items.push_back(attribute()); });
    return {std::move(items)};
  }
  if (scanner_.next_is_word()) {
    const std::string_view word = scanner_.word();
    if (word == "true" || word == "false") return {int64_t{word == "true" ? 1 : 0}};
    if (scanner_.peek() != '<' && word != "loc") return {std::string(word)};
  }
  scanner_.skip();
  if (scanner_.accept("->")) types();
  return {};
}

Attribute AttributeParser::typed_elements(ValueType& declared) {
  return scanner_.word() == "dense" ? dense(declared) : resource(declared);
}

Attribute AttributeParser::number() {
  const size_t start = scanner_.position();
  const std::string_view text = scanner_.literal();
  const bool is_real = !text.starts_with("0x") && text.find_first_of(".eE") != kNowhere;
  Tensor value(is_real ? ElementType::F64 : ElementType::I64, {});
  scanner_.move_to(start);
  scanner_.read_element(value, 0);
  return is_real ? Attribute{value.double_at(0)} : Attribute{value.integer_at(0)};
}

void AttributeParser::elements(Tensor& tensor, int axis, int64_t& next) {
  if (axis == tensor.rank()) return scanner_.read_element(tensor, next++);
  scanner_.expect("[");
  for (int64_t i = 0; i < tensor.dims()[axis]; ++i) {
    if (i > 0) scanner_.expect(",");
    elements(tensor, axis + 1, next);
  }
  scanner_.expect("]");
}

Attribute AttributeParser::dense(ValueType& declared) {
  // The type comes after the elements, but decides how they are read.
  const size_t start = scanner_.position();
  const size_t length = scanner_.skip().size();
  scanner_.expect(":");
  declared = type();
  if (declared.kind != ValueType::Kind::Tensor) return {};
  const size_t end = scanner_.position();
  const int64_t count = element_count(declared.dims);
  scanner_.move_to(start);
  scanner_.expect("<");
  Elements result{Tensor(declared.element, {}), declared.dims};
  if (scanner_.next_is("\"__elided__")) refuse_elided(scanner_.line());
  if (count > 0 && scanner_.peek() == '"') {
    result = Elements::from_bytes(declared.element, declared.dims, decode_hex(scanner_.quoted_raw()));
  } else if (count > 0) {
    if (scanner_.peek() == '[' && count > length) scanner_.expected(fmt::format("{} elements", count));
    if (scanner_.peek() == '[') result.tensor = Tensor(declared.element, declared.dims);
    int64_t next = 0;
    elements(result.tensor, 0, next);
  }
  if (count > 0) scanner_.expect(">");
  scanner_.move_to(end);
  return {std::move(result)};
}

Attribute AttributeParser::resource(ValueType& declared) {
  constexpr size_t kAlignmentBytes = 4;
  const int line = scanner_.line();
  scanner_.expect("<");
  const std::string key = fmt::format(" {}: \"", scanner_.skip());
  scanner_.expect(">");
  scanner_.expect(":");
  declared = type();
  if (declared.kind != ValueType::Kind::Tensor) return {};
  const size_t found = scanner_.text().find(key, scanner_.text().find("{-#"));
  if (found == kNowhere) refuse_elided(line);
  const size_t end = scanner_.position();
  scanner_.move_to(found + key.size() - 1);
  const std::string bytes = decode_hex(scanner_.quoted_raw());
  unfolding_.add(bytes.size());
  scanner_.move_to(end);
  const std::string_view data = std::string_view(bytes).substr(std::min(kAlignmentBytes, bytes.size()));
  return {Elements::from_bytes(declared.element, declared.dims, data)};
}

Attribute AttributeParser::dialect_attribute() {
  const std::string_view name = scanner_.word();
  if (const auto alias = aliases_.find(name); alias != aliases_.end()) {
    const size_t end = scanner_.position();
    scanner_.move_to(alias->second);
    Attribute value = attribute();
    unfolding_.add(scanner_.position() - alias->second);
    scanner_.move_to(end);
    return value;
  }
  if (scanner_.peek() != '<') return {};
  Dictionary fields;
  if (name == "stablehlo" || name == "mhlo" || name == "chlo") {  // <comparison_direction LT>
    scanner_.expect("<");
    scanner_.word();
    Attribute enumerator{std::string(scanner_.word())};
    scanner_.expect(">");
    return enumerator;
  }
  if (name.ends_with(".rng_algorithm") || name.ends_with(".rng_distribution")) {
    const std::string_view text = scanner_.skip();
    return {std::string(text.substr(1, text.size() - 2))};
  }
  if (!name.ends_with(".conv") && !name.ends_with(".gather") && !name.ends_with(".scatter") &&
      !name.ends_with(".dot") && !name.ends_with(".ragged_dot")) {
    scanner_.skip();
    return {};
  }
  scanner_.expect("<");
  if (scanner_.peek() == '[') convolution_axes(fields);
  scanner_.accept_word("raw");
  scanner_.list(">", [&] {
    const std::string field(scanner_.word());
    scanner_.expect("=");
    fields.emplace_back(field, attribute());
  });
  return {std::move(fields)};
}

void AttributeParser::dictionary(Dictionary& entries) {
  scanner_.expect("{");
  scanner_.list("}", [&] {
    const std::string key = scanner_.peek() == '"' ? scanner_.quoted() : std::string(scanner_.word());
    Attribute value = scanner_.accept("=") ? attribute() : Attribute{int64_t{1}};
    if (scanner_.accept(":")) type();
    if (key.ends_with("dimension_numbers") && value.as<Dictionary>()) {
      entries = joined(std::move(entries), *value.as<Dictionary>());
    } else {
      entries.emplace_back(key, std::move(value));
    }
  });
}

void AttributeParser::convolution_axes(Dictionary& entries) {
  static const std::map<std::string_view, std::string_view> kRoles{
      {"b", "batch"}, {"f", "feature"}, {"i", "input_feature"}, {"o", "output_feature"}};
  for (const auto& [part, opening] : {std::pair{"input", ""}, {"kernel", "x"}, {"output", "->"}}) {
    scanner_.expect(opening);
    scanner_.expect("[");
    std::map<int64_t, int64_t> spatial;
    int64_t axis = 0;
    scanner_.list("]", [&] {
      if (scanner_.next_is_number()) {
        spatial[scanner_.integer()] = axis++;
        return;
      }
      const auto role = kRoles.find(scanner_.word());
      if (role == kRoles.end()) scanner_.expected("the axes of a convolution");
      entries.emplace_back(fmt::format("{}_{}_dimension", part, role->second), Attribute{axis++});
    });
    entries.emplace_back(
        fmt::format("{}_spatial_dimensions", part),
        Attribute::of_integers(map_each(spatial, [](const auto& entry) { return entry.second; })));
  }
}

Location AttributeParser::optional_location() {
  if (!scanner_.accept("loc(")) return {};
  Location result = location();
  scanner_.expect(")");
  return result;
}

Location AttributeParser::location() {
  const limits::NestingLevel level(depth_);
  Location result;
  const auto skip_to = [&](std::string_view close) {
    while (!scanner_.accept(close)) scanner_.skip();
  };
  if (scanner_.accept("#")) return aliased_location(scanner_.word());
  if (scanner_.accept("callsite(")) {  // The innermost frame comes first.
    result = {"", location().source};
    skip_to(")");
  } else if (scanner_.accept_word("fused")) {
    if (scanner_.peek() == '<') scanner_.skip();
    scanner_.expect("[");
    if (scanner_.peek() != ']') result = location();
    skip_to("]");
  } else if (!scanner_.accept_word("unknown")) {
    result.name = scanner_.quoted();
    if (scanner_.accept(":")) {
      result = {"", fmt::format("{}:{}", result.name, scanner_.integer())};
      while (scanner_.accept(":") || scanner_.accept_word("to") || scanner_.next_is_number()) {
        if (scanner_.next_is_number()) scanner_.integer();
      }
    } else if (scanner_.accept("(")) {
      result.source = location().source;
      scanner_.expect(")");
    }
  }
  return result;
}

Location AttributeParser::aliased_location(std::string_view alias) {
  const auto [known, is_new] = locations_.try_emplace(alias);
  const auto definition = aliases_.find(alias);
  if (!is_new || definition == aliases_.end()) return known->second;
  const size_t end = scanner_.position();
  scanner_.move_to(definition->second);
  Location result = optional_location();
  scanner_.move_to(end);
  return locations_[alias] = std::move(result);
}

}  // namespace ferrule::import::stablehlo
