// NAME_structs.hpp
#include "package/interfaces.hpp"
#include "package/source_text.hpp"
#include "package/structures.hpp"
#include "support/error.hpp"
#include "support/names.hpp"
#include "support/utility.hpp"

namespace ferrule::package {
namespace {

using Strings = std::vector<std::string>;

constexpr std::string_view kHeader =
    R"(// The arrays of @NAME@ as structures, compiled by Ferrule @VERSION@. C++17. Generated: do not edit.
#ifndef FERRULE_STRUCTS_@NAME@_HPP
#define FERRULE_STRUCTS_@NAME@_HPP

#include <array>

#include "@NAME@.hpp"

namespace @NAMESPACE@ {

/// Owns its elements, which are row-major and at first zeros. An extent of -1 follows a size of the model.
template <class T, int64_t... Extents>
class Array {
 public:
  using value_type = T;
  using Shape = std::array<int64_t, sizeof...(Extents)>;

  Array() {
    if constexpr (!is_inline_) elements_.resize(count_);
  }
  Array(std::initializer_list<T> values) : Array() { *this = values; }

  /// A move swaps, so that no array is ever left without the elements of its shape.
  Array(Array&& other) : Array() { *this = static_cast<Array&&>(other); }
  Array& operator=(Array&& other) noexcept {
    elements_.swap(other.elements_);
    shape_.swap(other.shape_);
    return *this;
  }
  Array(const Array&) = default;
  Array& operator=(const Array&) = default;

  /// Copies exactly size() elements, from a vector, an array or a span.
  Array& operator=(Span<const T> values) {
    if (static_cast<std::size_t>(values.size) != size()) {
      throw ::ferrule::Error("@NAME@: an array of " + std::to_string(size()) + " elements cannot take " +
                             std::to_string(values.size));
    }
    for (T& element : *this) element = *values.data++;
    return *this;
  }
  /// Likewise; `{}` gives zeros.
  Array& operator=(std::initializer_list<T> values) {
    if (values.size() > 0) return *this = Span<const T>(values.begin(), values.size());
    fill(T());
    return *this;
  }
  void fill(const T& value) {
    for (T& element : *this) element = value;
  }

  Shape shape() const { return is_fixed_ ? Shape{{Extents...}} : shape_; }
  std::size_t size() const { return elements_.size(); }
  T* data() { return elements_.data(); }
  const T* data() const { return elements_.data(); }
  T* begin() { return data(); }
  const T* begin() const { return data(); }
  T* end() { return data() + size(); }
  const T* end() const { return data() + size(); }

  /// An index for each axis. None is checked.
  template <class... Indices>
  T& operator()(Indices... indices) { return data()[offset_(indices...)]; }
  template <class... Indices>
  const T& operator()(Indices... indices) const { return data()[offset_(indices...)]; }
  T& operator[](std::size_t index) { return (*this)(index); }
  const T& operator[](std::size_t index) const { return (*this)(index); }

 private:
  friend struct Shapes_;

  template <class... Indices>
  int64_t offset_(Indices... indices) const {
    static_assert(sizeof...(Indices) == sizeof...(Extents), "give an index for each axis, as x(i, j) does");
    const Shape extents = shape();
    int64_t offset = 0;
    std::size_t axis = 0;
    ((offset = offset * extents[axis++] + static_cast<int64_t>(indices)), ...);
    return offset;
  }

  static constexpr bool is_fixed_ = ((Extents >= 0) && ...);
  static constexpr std::size_t count_ = is_fixed_ ? (static_cast<std::size_t>(Extents) * ...) : 0;
  // A larger one lies on the heap, so that a structure may lie on the stack.
  static constexpr bool is_inline_ = is_fixed_ && count_ * sizeof(T) <= 1024;

  std::conditional_t<is_inline_, std::array<T, count_>, std::vector<T>> elements_{};
  Shape shape_{};
};

template <class T>
Span<T> span_(T& scalar) { return {&scalar, 1}; }
template <class T, int64_t... Extents>
Span<T> span_(Array<T, Extents...>& array) { return array; }
template <class T, int64_t... Extents>
Span<const T> span_(const Array<T, Extents...>& array) { return array; }
@SHAPES@@TYPES@@FUNCTIONS@
}  // namespace @NAMESPACE@

#endif
)";

constexpr std::string_view kShapes = R"(
struct Shapes_ {
  static void check_sizes(int64_t workspace_bytes) {
    if (workspace_bytes < 0) throw ::ferrule::Error("@NAME@: a size is out of range");
  }

  template <class Elements>
  static void set(Elements& array, const typename Elements::Shape& shape) {
    std::size_t count = 1;
    for (const int64_t extent : shape) {
      check_sizes(extent);
      count *= static_cast<std::size_t>(extent);
    }
    array.elements_.resize(count);
    array.shape_ = shape;
  }

  template <class Elements>
  static void check(const char* name, const Elements& array, const typename Elements::Shape& shape) {
    if (array.shape() == shape) return;
    const auto text = [](const auto& extents) {
      std::string list;
      for (const int64_t extent : extents) list += (list.empty() ? "" : ",") + std::to_string(extent);
      return "[" + list + "]";
    };
    throw ::ferrule::Error(std::string("@NAME@: '") + name + "' has the shape " + text(array.shape()) +
                           ", but must have " + text(shape) + "; make the inputs and outputs with the same sizes");
  }
};
)";

constexpr std::string_view kConstructor = R"(  explicit @TYPE@(@PARAMETERS@) {
    Shapes_::check_sizes(::@SYMBOL@_workspace_bytes(@SIZES@));
    const int64_t sizes_[] = {@SIZES@};
    int64_t dims_[@COUNT@];
    @INFO@->dims_from_sizes(sizes_, dims_);
@BODY@  }

)";

constexpr std::string_view kVisit = R"(
/// Calls `visit(name, span)` for each array, with the model's own name for it.
template <class Root, class Visit>
std::enable_if_t<std::is_same_v<const Root, const @TYPE@>> for_each_array([[maybe_unused]] Root& root,
                                                                  [[maybe_unused]] Visit&& visit) {
@BODY@}
)";

constexpr std::string_view kCall = R"(
inline void Model::@METHOD@([[maybe_unused]] const @INPUTS@& inputs_, [[maybe_unused]] @OUTPUTS@& outputs_) {
@CHECKS@@CALL@;
}
)";

constexpr std::string_view kHostCheck =
    R"(  if (workspace_.is_used()) fail_("structures lie in host memory; call use_host_arrays() first");
)";

constexpr std::string_view kFindSizes = R"(  int64_t dims_[@COUNT@] = {@GIVEN@};
  int64_t sizes_[@SIZE_COUNT@];
  @INFO@->sizes_from_dims(dims_, sizes_);
  @INFO@->dims_from_sizes(sizes_, dims_);
)";

/// What stands before `Inputs`: "predict_vjp" gives "PredictVjp", and "main" nothing.
std::string type_prefix(const std::string& function) {
  std::string text;
  for (size_t i = 0; function != "main" && i < function.size(); ++i) {
    const bool begins_word = i == 0 || function[i - 1] == '_';
    if (function[i] != '_') text += begins_word ? static_cast<char>(std::toupper(function[i])) : function[i];
  }
  return text;
}

int axis_count(const Root& root) {
  int count = 0;
  for (const Leaf& leaf : root.leaves) count += leaf.port.type.rank();
  return count;
}

class Writer {
 public:
  Writer(const backend::Library& library, const Structures& structures)
      : library_(library),
        structures_(structures),
        namespace_(cpp_namespace(library.name, !library.residents.empty() || library.has_device())),
        members_(c_member_names(structures)),
        types_(structures.records.size()) {}

  std::string text() {
    std::string types;
    UniqueNames unique;
    for (size_t i = 0; i < types_.size(); ++i) {
      if (structures_.records[i].path.empty()) continue;
      const std::string wanted = to_identifier(structures_.records[i].path, "item") + "_t";
      types_[i] = unique.claim(to_safe_identifier(wanted, "type"));
      types += fmt::format("\nstruct {} {{\n{}}};\n", types_[i], members(i));
    }
    std::string functions;
    const Strings methods = cpp_method_names(library_);
    bool has_sizes = false;
    for (size_t i = 0; i < methods.size(); ++i) {
      const ir::Signature& signature = library_.functions[i].signature;
      const Root& inputs = structures_.inputs[i];
      const Root& outputs = structures_.outputs[i];
      const std::string prefix = type_prefix(signature.name);
      types_[inputs.record] = signature.name + "_inputs_";
      types_[outputs.record] = signature.name + "_outputs_";
      types += root_type(inputs, unique.claim(prefix + "Inputs"), constructor(i, inputs, 0));
      types +=
          root_type(outputs, unique.claim(prefix + "Outputs"), constructor(i, outputs, axis_count(inputs)));
      functions += visit(inputs) + visit(outputs) + call(i, methods[i]);
      has_sizes |= !signature.sizes.empty();
    }
    if (const std::optional<Root>& state = structures_.state) {
      types_[state->record] = "state_values_";
      types += root_type(*state, "StateValues", "");
      functions += visit(*state) + state_copy(*state, true) + state_copy(*state, false);
    }
    return fill(kHeader, {{"NAME", library_.name},
                          {"NAMESPACE", namespace_},
                          {"VERSION", FERRULE_VERSION},
                          {"SHAPES", has_sizes ? fill(kShapes, {{"NAME", library_.name}}) : ""},
                          {"TYPES", types},
                          {"FUNCTIONS", functions}});
  }

 private:
  /// A record is qualified, since a member may have its name.
  std::string type_of(const Member& member) const {
    std::string type = member.record ? fmt::format("::{}::{}", namespace_, types_[*member.record])
                                     : cpp_type(member.type.element);
    if (!member.record && member.type.rank() > 0) {
      const ir::Shape shape =
          member.is_flat ? ir::Shape{element_count(member.type.shape)} : member.type.shape;
      const Dims extents = map_each(
          shape, [](const ir::Size& extent) { return extent.is_constant() ? extent.constant() : -1; });
      type = fmt::format("Array<{}, {}>", type, fmt::join(extents, ", "));
    }
    for (size_t k = member.counts.size(); k-- > 0;)
      type = fmt::format("std::array<{}, {}>", type, member.counts[k]);
    return type;
  }

  std::string members(size_t record) const {
    std::string text;
    for (size_t i = 0; i < members_[record].size(); ++i) {
      const Member& member = structures_.records[record].members[i];
      const std::string remark = remark_on(member, members_[record][i]);
      text += fmt::format("  {} {}{{}};{}\n", type_of(member), members_[record][i],
                          remark.empty() ? "" : fmt::format("  /* {} */", remark));
    }
    return text;
  }

  /// NAME.hpp declares it under a name that no program of the user's can have taken.
  std::string root_type(const Root& root, const std::string& alias, const std::string& constructor) const {
    return fmt::format("\nstruct {0} {{\n{1}{2}}};\nusing {3} = {0};\n", types_[root.record], constructor,
                       members(root.record), alias);
  }

  std::string access(std::string_view root, const Leaf& leaf) const {
    return fmt::format("{}{}", root, c_access(leaf, members_));
  }

  std::string pointer(std::string_view root, const Leaf& leaf) const {
    return leaf.port.type.rank() == 0 ? "&" + access(root, leaf) : access(root, leaf) + ".data()";
  }

  std::string info(size_t function) const {
    return fmt::format("::{}_library()->functions[{}]", library_.name, function);
  }

  /// Visits each array whose shape follows a size, with that shape in terms of `dims_`. The first axis of
  /// `root` is `axis` there.
  template <class Visit>
  void each_symbolic(const Root& root, int axis, const Visit& visit) const {
    for (const Leaf& leaf : root.leaves) {
      const Strings extents =
          map_each(leaf.port.type.shape, [&](const ir::Size&) { return fmt::format("dims_[{}]", axis++); });
      const Member& member = structures_.member_of(leaf);
      if (member.has_symbolic_shape() && !(member.is_flat && element_count(member.type.shape).is_constant()))
        visit(leaf, fmt::format("{{{{{}}}}}", fmt::join(extents, member.is_flat ? " * " : ", ")));
    }
  }

  std::string dim_count(size_t function) const {
    return std::to_string(axis_count(structures_.inputs[function]) +
                          axis_count(structures_.outputs[function]));
  }

  std::string constructor(size_t function, const Root& root, int first_axis) const {
    const ir::Signature& signature = library_.functions[function].signature;
    if (signature.sizes.empty()) return "";
    UniqueNames locals;  // So that none shadows a member.
    for (const std::string& member : members_[root.record]) locals.claim(member);
    const Strings sizes = map_each(ParameterNames(signature).sizes,
                                   [&](const std::string& size) { return locals.claim(size); });
    std::string body;
    each_symbolic(root, first_axis, [&](const Leaf& leaf, const std::string& shape) {
      body += fmt::format("    Shapes_::set({}, {});\n", access("this->", leaf), shape);
    });
    return fill(kConstructor,
                {{"TYPE", types_[root.record]},
                 {"PARAMETERS",
                  with_commas(map_each(sizes, [](const std::string& size) { return "int64_t " + size; }))},
                 {"SYMBOL", library_.name + "_" + signature.name},
                 {"SIZES", with_commas(sizes)},
                 {"COUNT", dim_count(function)},
                 {"INFO", info(function)},
                 {"BODY", body}});
  }

  std::string visit(const Root& root) const {
    std::string body;
    for (const Leaf& leaf : root.leaves)
      body += fmt::format("  visit(\"{}\", span_({}));\n", escaped(leaf.port.name), access("root.", leaf));
    return fill(kVisit, {{"TYPE", types_[root.record]}, {"BODY", body}});
  }

  /// The inputs' shapes give the sizes, and those give every shape.
  std::string shape_checks(size_t function) const {
    const size_t size_count = library_.functions[function].signature.sizes.size();
    if (size_count == 0) return "";
    const Root& inputs = structures_.inputs[function];
    Strings given;
    for (const Leaf& leaf : inputs.leaves) {
      for (int axis = 0; axis < leaf.port.type.rank(); ++axis)
        given.push_back(fmt::format("{}.shape()[{}]", access("inputs_.", leaf), axis));
    }
    std::string text = fill(kFindSizes, {{"COUNT", dim_count(function)},
                                         {"GIVEN", with_commas(given)},
                                         {"SIZE_COUNT", std::to_string(size_count)},
                                         {"INFO", info(function)}});
    const auto check = [&](const Root& root, int first_axis, std::string_view parameter) {
      each_symbolic(root, first_axis, [&](const Leaf& leaf, const std::string& shape) {
        text += fmt::format("  Shapes_::check(\"{}\", {}, {});\n", c_access(leaf, members_),
                            access(parameter, leaf), shape);
      });
    };
    check(inputs, 0, "inputs_.");
    check(structures_.outputs[function], axis_count(inputs), "outputs_.");
    return text;
  }

  std::string call(size_t function, const std::string& method) const {
    const Root& inputs = structures_.inputs[function];
    const Root& outputs = structures_.outputs[function];
    Strings arguments;
    for (size_t k = 0; k < library_.functions[function].signature.sizes.size(); ++k)
      arguments.push_back(fmt::format("sizes_[{}]", k));
    for (const Leaf& leaf : inputs.leaves) arguments.push_back(pointer("inputs_.", leaf));
    for (const Leaf& leaf : outputs.leaves) arguments.push_back(pointer("outputs_.", leaf));
    return fill(kCall,
                {{"METHOD", method},
                 {"INPUTS", types_[inputs.record]},
                 {"OUTPUTS", types_[outputs.record]},
                 {"CHECKS", std::string(library_.has_device() ? kHostCheck : "") + shape_checks(function)},
                 {"CALL", declaration("  this->" + method, arguments)}});
  }

  std::string state_copy(const Root& state, bool reads) const {
    const std::string_view verb = reads ? "read" : "write";
    std::string body;
    for (size_t i = 0; i < state.leaves.size(); ++i) {
      const int64_t bytes = byte_count(state.leaves[i].port.type).constant();
      const std::string value = pointer("values_.", state.leaves[i]);
      const std::string kept = fmt::format("::{}_state_array(state_.get(), {})", library_.name, i);
      if (bytes == 0) continue;
      if (library_.has_device()) {
        body += fmt::format(
            "  if (::{}_device_{}_state(ready_(), {}, {}) != FERRULE_OK) fail_(context_.message);\n",
            library_.name, verb, i, value);
      } else {
        body += fmt::format("  std::memcpy({}, {}, {});\n",
                            reads ? fmt::format("static_cast<void*>({})", value) : kept, reads ? kept : value,
                            bytes);
      }
    }
    return fmt::format("\ninline void Model::{}_state([[maybe_unused]] {}state_values_& values_) {{\n{}}}\n",
                       verb, reads ? "" : "const ", body);
  }

  const backend::Library& library_;
  const Structures& structures_;
  std::string namespace_;
  MemberNames members_;
  Strings types_;  ///< Of each record.
};

}  // namespace

std::string cpp_structures(const backend::Library& library, const Structures& structures) {
  return Writer(library, structures).text();
}

}  // namespace ferrule::package
