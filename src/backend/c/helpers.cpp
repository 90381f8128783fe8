#include "backend/c/helpers.hpp"

#include <cctype>
#include <sstream>

#include "backend/c/spelling.hpp"
#include "support/error.hpp"

namespace ferrule::backend::c {
namespace {

using loop::Type;

std::string for_each_lane(std::string pattern, int lanes) {
  for (size_t open = 0; (open = pattern.find('`')) != std::string::npos;) {
    const size_t close = pattern.find('`', open + 1);
    std::string all;
    for (int lane = 0; lane < lanes; ++lane) {
      all += lane > 0 ? ", " : "";
      for (const char c : pattern.substr(open + 1, close - open - 1))
        all += c == '#' ? std::to_string(lane) : std::string(1, c);
    }
    pattern.replace(open, close + 1 - open, all);
  }
  return pattern;
}

std::string indented(const std::string& body) {
  std::string text;
  std::istringstream lines(body);
  for (std::string line; std::getline(lines, line);)
    text += (line.starts_with('#') ? "" : "  ") + line + "\n";
  return text;
}

std::string fused_condition(bool is_single) {
  return fmt::format(
      "defined(__FP_FAST_FMA{0}) || defined(FP_FAST_FMA{0}) || defined(__FMA__) || defined(__CUDA_ARCH__) || "
      "\\\n"
      "  defined(__NVPTX__) || defined(__AMDGCN__) || (defined(__ARM_FEATURE_FMA) && (__ARM_FP & {1})) || "
      "\\\n"
      "  (defined(__riscv_flen) && __riscv_flen >= {2})",
      is_single ? "F" : "", is_single ? 4 : 8, is_single ? 32 : 64);
}

}  // namespace

std::string Helpers::type(Type type) {
  if (type.lanes <= 1) return scalar_name(type);
  FERRULE_CHECK(type.element != ElementType::Bool);
  std::string name = tag_of(type);
  if (defined_.insert(name).second) {
    types_ += fmt::format("typedef {} {} __attribute__((vector_size({})));\n", scalar_name(type), name,
                          type.lanes * byte_width(type.element));
  }
  return name;
}

std::string Helpers::function(std::string_view kind, Type type, std::optional<Type> second) {
  if (kind == "load" && type.lanes > 1) return access(false, type, {.active = type.lanes});
  return define(kind, type, second,
                [&] { return is_opencl_ ? opencl_pattern_for(kind, type) : pattern_for(kind, type); });
}

std::string Helpers::access(bool stores, Type type, const Layout& layout, std::optional<Type> indices) {
  return define((stores ? "store" : "load") + suffix_of(type, layout), type, indices,
                [&] { return stores ? store_pattern(type, layout) : load_pattern(type, layout); });
}

std::string Helpers::define(std::string_view kind, Type type, std::optional<Type> second,
                            const std::function<Pattern()>& pattern) {
  std::string name = fmt::format("{}{}{}{}", prefix_, kind, second ? "_" + tag_of(*second) : "",
                                 type == loop::kPointer ? "" : "_" + tag_of(type));
  if (!defined_.insert(name).second) return name;
  const auto [shape, body] = pattern();
  // Expanding defines the functions that this one calls, so it comes first.
  const std::string head = FunctionType::parse(expand(shape, type, second)).head("INLINED ", name);
  const std::string lines = indented(expand(body, type, second));
  functions_ += fmt::format("\n{} {{\n{}}}\n", head, lines);
  return name;
}

std::optional<std::string> Helpers::fact(std::string_view key, Type of, std::optional<Type> second) {
  const int bits = of.lanes * bit_width(of.element);
  const bool is_single = bit_width(of.element) == 32;
  if (key == "T") return type(held(of));
  if (key == "S") return scalar_name(held(of));
  if (key == "I") return type(with_sign(of));
  if (key == "U") return type(without_sign(of));
  if (key == "V") return type(of);
  if (key == "O") return type(held(second.value_or(of)));
  if (key == "o") return type(with_sign(second.value_or(of)));
  if (key == "B") return std::to_string(bit_width(of.element));
  if (key == "W") return std::to_string(bits / 8);
  if (key == "X") return fmt::format("__m{}{}", bits, is_single ? "" : "d");
  if (key == "Z") return fmt::format("__m{}i", bits);
  if (key == "A") return is_single ? "float32x4_t" : "float64x2_t";
  if (key == "f") return is_single && !is_opencl_ ? "f" : "";
  if (key == "space") return std::string(space_name(second.value_or(of).space));
  if (key == "q") return is_single ? "f32" : "f64";
  if (key == "mm") return bits == 128 ? "_mm" : fmt::format("_mm{}", bits);
  if (key == "ps") return is_single ? "ps" : "pd";
  if (key.starts_with("cuda")) return fmt::format("__{}{}", is_single ? 'f' : 'd', key.substr(4));
  if (key == "fused")
    return always_fuses_ ? "1 /* for the same bits everywhere */" : fused_condition(is_single);
  return std::nullopt;
}

std::string Helpers::expand(std::string_view pattern, Type of, std::optional<Type> second) {
  const std::string text = for_each_lane(std::string(pattern), of.lanes);
  std::string result;
  for (size_t at = 0; at < text.size();) {
    if (text[at++] != '$') {
      result += text[at - 1];
      continue;
    }
    size_t end = at;
    while (end < text.size() && std::isalpha(static_cast<unsigned char>(text[end])) != 0) ++end;
    if (const auto known = fact(text.substr(at, end - at), of, second)) {
      result += *known;
    } else {
      end = text.find('(', at);
      const std::string call = text.substr(at, end - at);
      const Type callee = call.ends_with(".S")   ? Type{of.element}
                          : call.ends_with(".U") ? without_sign(of)
                                                 : of;
      result += function(call.substr(0, call.find('.')), callee);
    }
    at = end;
  }
  return result;
}

}  // namespace ferrule::backend::c
