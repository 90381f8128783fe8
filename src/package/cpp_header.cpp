#include "package/interfaces.hpp"
#include "package/source_text.hpp"
#include "support/error.hpp"
#include "support/names.hpp"
#include "support/utility.hpp"

namespace ferrule::embedded {
std::string_view error_header();
}

namespace ferrule::package {
namespace {

using Strings = std::vector<std::string>;

// The helpers are each package's own, so that packages from different releases can share a program. Their
// names end in an underscore, which no parameter's does.
constexpr std::string_view kHeader =
    R"(// @NAME@, compiled by Ferrule @VERSION@. C++17. Generated: do not edit.
#ifndef FERRULE_PACKAGE_@NAME@_HPP
#define FERRULE_PACKAGE_@NAME@_HPP

#include <complex>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>
@INCLUDES@
#include "@NAME@.h"

@ERROR@
namespace @NAMESPACE@ {

/// Contiguous elements: a vector, an array, a std::span, or `{pointer, count}`.
template <class T>
struct Span {
  Span(T* start, std::size_t count) : data(start), size(static_cast<int64_t>(count)) {}
  template <class Range, class = std::enable_if_t<std::is_convertible_v<decltype(std::data(std::declval<Range&>())), T*>>>
  Span(Range&& range) : Span(std::data(range), static_cast<std::size_t>(std::size(range))) {}

  T* begin() const { return data; }
  T* end() const { return data + size; }

  T* data;
  int64_t size;
};

/// The largest sizes that a Model will be called with.
struct Limits {
@LIMITS@};

// @NAME@_structs.hpp defines these, and the methods that take them.
@STRUCTURES@@CLASSES@
/// Holds a workspace, so each thread needs its own; copies are independent. @ALLOCATION@
/// A call that fails throws ferrule::Error.
class Model {
 public:
  explicit Model(@PARAMETER@const Limits& limits = {}@LAST_PARAMETER@) : @INITIALIZER@limits_(limits)@LAST_INITIALIZER@ {
@RESERVE@    ferrule_context_init(&context_, nullptr, 0);
  }

  const Limits& limits() const { return limits_; }
  /// Runs parallel work on the host's threads. The executor must outlive its use; null restores the default.
  void set_executor(const ferrule_executor* executor) { context_.executor = executor; }
#ifdef FERRULE_HAS_CANCEL
  /// While the flag is not 0, a loop whose count depends on data fails the call. It must outlive the calls.
  void set_cancel(const volatile int32_t* flag) { context_.cancel = flag; }
#endif
@METHODS@@SIZES_GETTER@@FUNCTIONS@
 private:
  [[noreturn]] static void fail_(const std::string& message) { throw ::ferrule::Error("@NAME@: " + message); }

  void reserve_(int64_t bytes) {
    if (bytes < 0) fail_("a limit is negative or too large");
    grow_(bytes);
  }

  void grow_(int64_t bytes) {
    if (bytes > static_cast<int64_t>(workspace_.size())) workspace_.resize(static_cast<std::size_t>(bytes));
  }

  ferrule_context* ready_() {
    context_.workspace = workspace_.data();
    context_.workspace_bytes = workspace_.size();
@SETUP@@SIZES_SETUP@    return &context_;
  }

  static void check_size_(const char* limit_name, int64_t size, int64_t limit) {
    if (size >= 0 && size <= limit) return;
    fail_("a size is " + std::to_string(size) + ", but the Model was made with " + limit_name + " = " +
          std::to_string(limit));
  }

  static void check_count_(const char* array, int64_t given, std::initializer_list<int64_t> extents) {
    uint64_t needed = 1;  // It may wrap on its way to an extent of 0, or at sizes that the call refuses.
    for (const int64_t extent : extents) needed *= static_cast<uint64_t>(extent);
    if (static_cast<uint64_t>(given) == needed) return;
    fail_(array + (" needs " + std::to_string(static_cast<int64_t>(needed))) + " elements, but has " + std::to_string(given));
  }

@MEMBERS@  Limits limits_;
  @WORKSPACE@ workspace_;
  ferrule_context context_;
@LAST_MEMBERS@@SIZES_MEMBER@};

}  // namespace @NAMESPACE@

#endif
)";

constexpr std::string_view kPointerCall = R"(
@ARRAYS@@DECLARATION@ {
@CHECKS@    if (::@SYMBOL@(@ARGUMENTS@) != FERRULE_OK) fail_(context_.message);
  }
)";

constexpr std::string_view kSpanCall = R"(
  /// The same, with each array's length checked.
@DECLARATION@ {
@BODY@    @METHOD@(@ARGUMENTS@);
  }
)";

constexpr std::string_view kFindDims = R"(    const int64_t sizes_[] = {@SIZES@};
    int64_t dims_[@COUNT@];
    ::@NAME@_library()->functions[@INDEX@]->dims_from_sizes(sizes_, dims_);
)";

constexpr std::string_view kSizesGetter =
    R"(  /// The extents that the last call found in its data. Such an output lies dense at the start of its buffer.
  const int64_t* output_sizes() const { return output_sizes_; }
)";

constexpr std::string_view kSizesSetup = R"(    context_.output_sizes = output_sizes_;
    context_.output_sizes_count = std::size(output_sizes_);
)";

/// The member of Limits for each size variable.
using LimitNames = std::map<std::string, std::string>;

/// Functions whose names become one identifier overload it, unless their arrays have the same types.
class MethodNames {
 public:
  explicit MethodNames(const backend::Library& library) : library_(library) {}

  std::string claim(const ir::Signature& signature) {
    if (signature.name == "main") return "operator()";
    std::string name = to_method_name(signature.name, "call");
    if ((name == "Weights" && !library_.residents.weights.empty()) ||
        (name == "State" && !library_.residents.state.empty()) ||
        (library_.has_device() && has_word(" Device use_device_arrays use_host_arrays ", name)))
      name.insert(0, "call_");
    const auto types = [](const std::vector<ir::Port>& ports) {
      return map_each(ports, [](const ir::Port& port) { return cpp_type(port.type.element); });
    };
    return taken_[{types(signature.inputs), types(signature.outputs)}].claim(name);
  }

 private:
  const backend::Library& library_;
  std::map<std::pair<Strings, Strings>, UniqueNames> taken_;
};

class MethodWriter {
 public:
  MethodWriter(const backend::Library& library, int index, const LimitNames& limits, std::string method)
      : library_(library),
        index_(index),
        limits_(limits),
        signature_(library.functions[index].signature),
        names_(signature_),
        ports_(joined(signature_.inputs, signature_.outputs)),
        method_(std::move(method)) {}

  std::string pointer_method() const {
    Strings parameters = size_parameters();
    Strings arguments = joined({"ready_()"}, names_.sizes);
    for (int i = 0; i < ports_.size(); ++i) {
      const std::string& name = names_.arrays[i];
      const ElementType type = ports_[i].type.element;
      parameters.push_back(fmt::format("{}* {}", element(i), name));
      arguments.push_back(is_complex(type)
                              ? fmt::format("reinterpret_cast<{}{}*>({})", qualifier(i), c_type(type), name)
                              : name);
    }
    return fill(kPointerCall, {{"ARRAYS", array_comments(signature_, "  /// ")},
                               {"DECLARATION", declaration("  void " + method_, parameters)},
                               {"CHECKS", size_checks() + room_check()},
                               {"SYMBOL", library_.name + "_" + signature_.name},
                               {"ARGUMENTS", fmt::to_string(fmt::join(arguments, ", "))}});
  }

  std::string span_method() const {
    if (ports_.empty()) return "";
    const std::optional<std::string> inferred = inferred_sizes();
    Strings parameters = inferred ? Strings{} : size_parameters();
    Strings arguments = names_.sizes;
    for (int i = 0; i < ports_.size(); ++i) {
      parameters.push_back(fmt::format("Span<{}> {}", element(i), names_.arrays[i]));
      arguments.push_back(names_.arrays[i] + ".data");
    }
    return fill(kSpanCall, {{"DECLARATION", declaration("  void " + method_, parameters)},
                            {"BODY", inferred.value_or("") + size_checks() + count_checks()},
                            {"METHOD", "this->" + method_},
                            {"ARGUMENTS", fmt::to_string(fmt::join(arguments, ", "))}});
  }

  std::string structure_method() const {
    return fmt::format("\n  inline void {0}(const {1}_inputs_& inputs_, {1}_outputs_& outputs_);\n", method_,
                       signature_.name);
  }

 private:
  std::string_view qualifier(int port) const { return port < signature_.inputs.size() ? "const " : ""; }

  std::string element(int port) const {
    return fmt::format("{}{}", qualifier(port), cpp_type(ports_[port].type.element));
  }

  Strings size_parameters() const {
    return map_each(names_.sizes, [](const std::string& size) { return "int64_t " + size; });
  }

  std::string size_checks() const {
    std::string text;
    for (int k = 0; k < names_.sizes.size(); ++k) {
      text += fmt::format("    check_size_(\"{0}\", {1}, limits_.{0});\n",
                          limits_.at(signature_.sizes[k].name()), names_.sizes[k]);
    }
    return text;
  }

  std::string room_check() const {
    if (!may_shrink(library_.functions[index_].workspace_bytes)) return "";
    return fmt::format("    grow_(::{}_{}_workspace_bytes({}));  // Smaller sizes may need more.\n",
                       library_.name, signature_.name, fmt::join(names_.sizes, ", "));
  }

  /// Each from the first input whose length is a multiple of that size alone.
  std::optional<std::string> inferred_sizes() const {
    std::map<std::string, std::string> values;
    for (int i = 0; i < signature_.inputs.size(); ++i) {
      const ir::Size count = element_count(ports_[i].type.shape);
      for (const ir::Size& size : count.variables()) {
        const std::optional<ir::Size> slope = count.slope(size);
        if (slope && slope->is_constant() && slope->constant() > 0 && count == *slope * size)
          values.emplace(size.name(), fmt::format("{}.size / {}", names_.arrays[i], slope->constant()));
      }
    }
    std::string text;
    for (int k = 0; k < names_.sizes.size(); ++k) {
      const auto value = values.find(signature_.sizes[k].name());
      if (value == values.end()) return std::nullopt;
      text += fmt::format("    const int64_t {} = {};\n", names_.sizes[k], value->second);
    }
    return text;
  }

  std::string count_checks() const {
    std::string text;
    std::map<ir::Size, std::string, ir::SizeOrder> variables;
    for (int k = 0; k < names_.sizes.size(); ++k) variables.emplace(signature_.sizes[k], names_.sizes[k]);
    int dim_count = 0;
    bool needs_dims = false;
    for (int i = 0; i < ports_.size(); ++i) {
      Strings factors;
      for (const ir::Size& extent : ports_[i].type.shape) {
        const auto size = variables.find(extent);
        if (extent.is_constant()) {
          factors.push_back(std::to_string(extent.constant()));
        } else if (size != variables.end()) {
          factors.push_back(size->second);
        } else {
          factors.push_back(fmt::format("dims_[{}]", dim_count));
          needs_dims = true;
        }
        ++dim_count;
      }
      text += fmt::format("    check_count_(\"{0}\", {0}.size, {{{1}}});\n", names_.arrays[i],
                          fmt::join(factors, ", "));
    }
    if (!needs_dims) return text;
    return fill(kFindDims, {{"SIZES", fmt::to_string(fmt::join(names_.sizes, ", "))},
                            {"COUNT", std::to_string(dim_count)},
                            {"NAME", library_.name},
                            {"INDEX", std::to_string(index_)}}) +
           text;
  }

  const backend::Library& library_;
  int index_;
  const LimitNames& limits_;
  const ir::Signature& signature_;
  ParameterNames names_;
  std::vector<ir::Port> ports_;
  std::string method_;
};

}  // namespace

Strings cpp_method_names(const backend::Library& library) {
  MethodNames names(library);
  return map_each(library.functions,
                  [&](const backend::CompiledFunction& function) { return names.claim(function.signature); });
}

std::string cpp_header(const backend::Library& library) {
  LimitNames limits;
  UniqueNames limit_names;
  const Strings method_names = cpp_method_names(library);
  std::string structures = library.residents.state.empty() ? "" : "struct state_values_;\n";
  std::string members;
  std::string other_members;
  std::string reserve;
  std::string methods;
  size_t found = 0;
  for (int index = 0; index < library.functions.size(); ++index) {
    const ir::Signature& signature = library.functions[index].signature;
    found = std::max(found, signature.findings.extents.size());
    Strings largest;
    for (const ir::Size& size : signature.sizes) {
      std::string& limit = limits[size.name()];
      if (limit.empty()) {
        limit = limit_names.claim("max_" + to_identifier(size.name(), "size"));
        const int64_t least = std::max<int64_t>(size.bounds().low, 1);
        members += fmt::format("  int64_t {} = {};\n", limit, least);
        if (library.other_size_names.contains(size.name())) {
          const std::string other = limit_names.claim("max_" + library.other_size_names.at(size.name()));
          other_members +=
              fmt::format("  int64_t {} = {};  ///< Another name for {}.\n", other, least, limit);
          reserve +=
              fmt::format("    limits_.{0} = limits_.{1} = limits.{1} != {2} ? limits.{1} : limits.{0};\n",
                          limit, other, least);
        }
      }
      largest.push_back("limits_." + limit);
    }
    reserve += fmt::format("    reserve_(::{}_{}_workspace_bytes({}));\n", library.name, signature.name,
                           fmt::join(largest, ", "));
    for (const std::string& sizes : lower_corners(library.functions[index].workspace_bytes, largest, "0"))
      reserve +=
          fmt::format("    grow_(::{}_{}_workspace_bytes({}));\n", library.name, signature.name, sizes);
    const MethodWriter writer(library, index, limits, method_names[index]);
    methods += writer.pointer_method() + writer.span_method() + writer.structure_method();
    structures += fmt::format("struct {0}_inputs_;\nstruct {0}_outputs_;\n", signature.name);
  }
  const ResidentText resident = resident_text(library);
  return fill(kHeader,
              {{"NAME", library.name},
               {"NAMESPACE", cpp_namespace(library.name, !library.residents.empty() || library.has_device())},
               {"VERSION", FERRULE_VERSION},
               {"ERROR", std::string(embedded::error_header())},
               {"LIMITS", members + other_members},
               {"STRUCTURES", structures},
               {"INCLUDES", resident.includes},
               {"CLASSES", resident.classes},
               {"PARAMETER", resident.parameter},
               {"INITIALIZER", resident.initializer},
               {"LAST_PARAMETER", resident.last_parameter},
               {"LAST_INITIALIZER", resident.last_initializer},
               {"LAST_MEMBERS", resident.last_members},
               {"ALLOCATION",
                library.has_device() ? "At first it takes host arrays." : "Only constructing one allocates."},
               {"WORKSPACE", library.has_device() ? "Workspace_" : "std::vector<unsigned char>"},
               {"METHODS", resident.methods},
               {"SETUP", resident.setup},
               {"MEMBERS", resident.members},
               {"RESERVE", reserve},
               {"SIZES_GETTER", std::string(found > 0 ? kSizesGetter : "")},
               {"SIZES_SETUP", std::string(found > 0 ? kSizesSetup : "")},
               {"SIZES_MEMBER", found > 0 ? fmt::format("  int64_t output_sizes_[{}] = {{}};\n", found) : ""},
               {"FUNCTIONS", methods}});
}

}  // namespace ferrule::package
