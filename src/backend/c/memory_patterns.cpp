// A vector's loads and stores. None touches, or even forms the address of, an element that it is not asked
// for.
#include <bit>
#include <functional>

#include "backend/c/patterns.hpp"
#include "support/error.hpp"
#include "target/cost.hpp"

namespace ferrule::backend::c {
namespace {

using fmt::format;
using loop::Type;
using Kind = Layout::Kind;

bool has_stride(const Layout& layout, int64_t stride) {
  return layout.kind == Kind::Stride && layout.stride == stride;
}
bool is_whole(Type type, const Layout& layout) { return layout.active == type.lanes && !layout.has_mask; }

std::string parameters_of(const Layout& layout) {
  return format("void* p, {}{}{}", layout.kind == Kind::Indices ? "$O i" : "uint64_t i",
                layout.kind == Kind::GivenStride ? ", uint64_t stride" : "",
                layout.has_mask ? ", $U mask" : "");
}

std::string index_of(const Layout& layout, int lane) {
  if (layout.kind == Kind::Indices) return format("(uint64_t)(($o)i)[{}]", lane);
  if (layout.kind == Kind::GivenStride) return format("i + {} * stride", lane);
  return format("i {} {}", layout.stride < 0 ? '-' : '+', std::abs(lane * layout.stride));
}

std::string any_vector(std::string_view name, int lanes) {
  return format("typedef $S {} __attribute__((vector_size({} * sizeof($S)), aligned(1), may_alias));\n", name,
                lanes);
}

std::string numbers(int count, const std::function<int64_t(int)>& number) {
  std::string text;
  for (int i = 0; i < count; ++i) text += format(", {}", number(i));
  return text;
}

/// Puts x86's masked move, if there is one, in front of the `plain` body.
std::string with_masked_move(Type type, const Layout& layout, bool stores, const std::string& plain) {
  const int bytes = type.lanes * byte_width(type.element);
  if (!has_stride(layout, 1) || byte_width(type.element) < 4 || bytes < 16 || bytes > 64) return plain;
  std::string lanes =
      format("$make.U({})", numbers(type.lanes, [&](int i) { return i < layout.active; }).substr(2));
  lanes = !layout.has_mask              ? "-" + lanes
          : layout.active == type.lanes ? "mask"
                                        : format("(mask & -{})", lanes);
  const std::string place =
      format("({}*)((uintptr_t)p + i * sizeof($S))", byte_width(type.element) == 4 ? "float" : "double");
  const std::string bits = format("_mm512_movepi$B_mask(($Z){})", lanes);
  const std::string move = bytes == 64
                               ? (stores ? format("_mm512_mask_storeu_$ps({}, {}, ($X)x)", place, bits)
                                         : format("return ($T)_mm512_maskz_loadu_$ps({}, {})", bits, place))
                               : (stores ? format("$mm_maskstore_$ps({}, ($Z){}, ($X)x)", place, lanes)
                                         : format("return ($T)$mm_maskload_$ps({}, ($Z){})", place, lanes));
  return format("#if defined({})\n{};\n#else\n{}\n#endif", bytes == 64 ? "__AVX512DQ__" : "__AVX__", move,
                plain);
}

/// Whole vectors that cover the elements and go no further, shuffled together.
std::string interleaved_load(int lanes, int64_t stride) {
  std::string text = "$T r = $splat(0);\n";
  const int64_t span = (lanes - 1) * stride + 1;
  for (int64_t covered = 0; covered < span; covered += lanes) {
    const int64_t first = std::min(covered, span - lanes);
    text +=
        format("r = __builtin_shufflevector(r, $load(p, i + {}){});\n", first, numbers(lanes, [&](int lane) {
                 const int64_t position = lane * stride - first;
                 return position >= 0 && position < lanes ? lanes + position : lane;
               }));
  }
  return text + "return r;";
}

std::string load_body(Type type, const Layout& layout) {
  const int lanes = type.lanes;
  if (is_whole(type, layout) && layout.kind == Kind::Stride) {
    if (layout.stride == 1)
      return any_vector("any", lanes) + "return *(const any*)((const $S*)p + (ptrdiff_t)i);";
    if (layout.stride == -1) {
      return format("const $T x = $load(p, i - {});\nreturn __builtin_shufflevector(x, x{});", lanes - 1,
                    numbers(lanes, [&](int lane) { return lanes - 1 - lane; }));
    }
    if (layout.stride > 1 && layout.stride <= target::kLongestShuffledStride)
      return interleaved_load(lanes, layout.stride);
  }
  std::string text = "const $T r = {";
  for (int lane = 0; lane < lanes; ++lane) {
    const std::string element = format("$load.S(p, {})", index_of(layout, lane));
    text += format("\n    {},", lane >= layout.active ? "0"
                                : layout.has_mask     ? format("mask[{}] ? {} : ($S)0", lane, element)
                                                      : element);
  }
  return with_masked_move(type, layout, false, text + "\n};\nreturn r;");
}

/// In pieces of powers of two, which beat AVX's masked store.
std::string leading_store(int active) {
  std::string text;
  for (int first = 0, count = 0; first < active; first += count) {
    count = static_cast<int>(std::bit_floor(static_cast<unsigned>(active - first)));
    const std::string piece = format("piece{}", count);
    text += count == 1 ? format("$store.S(p, i + {0}, x[{0}]);\n", first)
                       : any_vector(piece, count) +
                             format("*({}*)(($S*)p + (ptrdiff_t)i + {}) = __builtin_shufflevector(x, x{});\n",
                                    piece, first, numbers(count, [&](int lane) { return first + lane; }));
  }
  text.pop_back();
  return text;
}

std::string store_body(Type type, const Layout& layout) {
  if (has_stride(layout, 1) && is_whole(type, layout))
    return any_vector("any", type.lanes) + "*(any*)(($S*)p + (ptrdiff_t)i) = x;";
  if (has_stride(layout, 1) && !layout.has_mask) {
    const std::string pieces = leading_store(layout.active);
    return type.lanes * byte_width(type.element) == 64 ? with_masked_move(type, layout, true, pieces)
                                                       : pieces;
  }
  std::vector<std::string> lines(layout.active);
  for (int lane = 0; lane < layout.active; ++lane) {
    lines[lane] = format("{}$store.S(p, {}, x[{}]);", layout.has_mask ? format("if (mask[{}]) ", lane) : "",
                         index_of(layout, lane), lane);
  }
  return with_masked_move(type, layout, true, fmt::to_string(fmt::join(lines, "\n")));
}

}  // namespace

Pattern load_pattern(Type type, const Layout& layout) {
  return {format("$T(const {})", parameters_of(layout)), load_body(type, layout)};
}

Pattern store_pattern(Type type, const Layout& layout) {
  return {format("void({}, $T x)", parameters_of(layout)), store_body(type, layout)};
}

std::string suffix_of(Type type, const Layout& layout) {
  std::string text;
  if (layout.active < type.lanes) text += format("_first_{}", layout.active);
  if (layout.kind == Kind::Indices) text += "_at";
  if (layout.kind == Kind::GivenStride) text += "_strided";
  if (layout.kind == Kind::Stride && layout.stride != 1)
    text += format("_{}every_{}", layout.stride < 0 ? "back_" : "", std::abs(layout.stride));
  return layout.has_mask ? text + "_where" : text;
}

}  // namespace ferrule::backend::c
