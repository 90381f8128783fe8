// NAME_structs.h
#include "package/interfaces.hpp"
#include "package/source_text.hpp"
#include "package/structures.hpp"
#include "package/system_names.hpp"
#include "support/error.hpp"
#include "support/names.hpp"
#include "support/utility.hpp"

namespace ferrule::package {
namespace {

using Strings = std::vector<std::string>;

constexpr std::string_view kHeader =
    R"(/* The arrays of @NAME@ as structures, compiled by Ferrule @VERSION@. C99. Generated: do not edit.
 * An array of a fixed shape lies in its structure. Any other is a pointer to memory of yours. */
#ifndef FERRULE_STRUCTS_@NAME@_H
#define FERRULE_STRUCTS_@NAME@_H
@INCLUDES@
#include "@NAME@.h"
@TYPES@@FUNCTIONS@
#endif
)";

constexpr std::string_view kCall = R"(
/* Calls @SYMBOL@. */
@DECLARATION@ {
@UNUSED@@CALL@;
}
)";

constexpr std::string_view kStateCopy = R"(
/* Copies @DIRECTION@. */
static inline ferrule_status @FUNCTION@(ferrule_context* context, @CONST@@TYPE@* values) {
@BODY@}
)";

constexpr std::string_view kStateCheck = R"(  if (!context->state) {
    strcpy(context->message, "the context has no state; make one with state_create");
    return FERRULE_BAD_CONTEXT;
  }
)";

/// Those that follow a member's name. C has no empty arrays, so such a one has an element that is not used.
Dims extents_of(const Member& member) {
  if (member.record || member.has_symbolic_shape()) return member.counts;
  const int64_t count = element_count(member.type.shape).constant();
  Dims extents =
      member.is_flat || count == 0 ? Dims{std::max<int64_t>(count, 1)} : ir::to_dims(member.type.shape);
  if (is_complex(member.type.element)) extents.push_back(2);
  return joined(member.counts, extents);
}

class Writer {
 public:
  Writer(const backend::Library& library, const Structures& structures)
      : library_(library),
        structures_(structures),
        members_(c_member_names(structures)),
        types_(structures.records.size()) {
    for (const backend::CompiledFunction& function : library.functions)
      globals_.claim(library.name + "_" + function.signature.name);
    for (size_t i = 0; i < library.functions.size(); ++i) {
      types_[structures.inputs[i].record] = claim(library.functions[i].signature.name + "_inputs");
      types_[structures.outputs[i].record] = claim(library.functions[i].signature.name + "_outputs");
    }
    if (structures.state) types_[structures.state->record] = claim("state_values");
    for (size_t i = 0; i < types_.size(); ++i) {
      if (types_[i].empty()) types_[i] = claim(to_identifier(structures.records[i].path, "item") + "_t");
    }
  }

  std::string text() {
    std::string types;
    for (size_t i = 0; i < types_.size(); ++i) types += definition(i);
    std::string functions;
    for (size_t i = 0; i < library_.functions.size(); ++i) functions += call(i);
    if (structures_.state) functions += state_copy(true) + state_copy(false);
    return fill(kHeader, {{"NAME", library_.name},
                          {"VERSION", FERRULE_VERSION},
                          {"INCLUDES", structures_.state ? "\n#include <string.h>\n" : ""},
                          {"TYPES", types},
                          {"FUNCTIONS", functions}});
  }

 private:
  std::string claim(const std::string& ending) {
    const std::string wanted = library_.name + "_" + ending;
    const std::string name = globals_.claim(wanted);
    return is_system_global(name, true) ? globals_.claim(wanted) : name;
  }

  std::string definition(size_t record) const {
    std::string text;
    for (size_t i = 0; i < members_[record].size(); ++i) {
      const Member& member = structures_.records[record].members[i];
      text += fmt::format("  {}{} {}", member.record ? types_[*member.record] : c_type(member.type.element),
                          member.has_symbolic_shape() ? "*" : "", members_[record][i]);
      for (const int64_t extent : extents_of(member)) text += fmt::format("[{}]", extent);
      const std::string remark = remark_on(member, members_[record][i]);
      text += remark.empty() ? ";\n" : fmt::format("; /* {} */\n", remark);
    }
    return fmt::format("\ntypedef struct {0} {{\n{1}}} {0};\n", types_[record],
                       text.empty() ? "  char unused_; /* C has no empty structures. */\n" : text);
  }

  std::string address(std::string_view root, const Leaf& leaf) const {
    const Member& member = structures_.member_of(leaf);
    std::string text =
        fmt::format("{}{}->{}", member.has_symbolic_shape() ? "" : "&", root, c_access(leaf, members_));
    for (size_t axis = member.counts.size(); axis < extents_of(member).size(); ++axis) text += "[0]";
    return text;
  }

  std::string call(size_t index) {
    const ir::Signature& signature = library_.functions[index].signature;
    const std::string symbol = library_.name + "_" + signature.name;
    const std::string name = claim(signature.name + "_call");
    UniqueNames locals = globals_;
    Strings parameters{"ferrule_context* context"};
    Strings arguments{"context"};
    for (const std::string& size : ParameterNames(signature).sizes)
      parameters.push_back("int64_t " + arguments.emplace_back(locals.claim(size)));
    std::string unused;
    const auto add = [&](const Root& root, std::string_view qualifier, const std::string& parameter) {
      parameters.push_back(fmt::format("{}{}* {}", qualifier, types_[root.record], parameter));
      for (const Leaf& leaf : root.leaves) arguments.push_back(address(parameter, leaf));
      if (root.leaves.empty()) unused += fmt::format("  (void){};\n", parameter);
    };
    add(structures_.inputs[index], "const ", locals.claim("inputs"));
    add(structures_.outputs[index], "", locals.claim("outputs"));
    return fill(kCall, {{"SYMBOL", symbol},
                        {"DECLARATION", declaration("static inline ferrule_status " + name, parameters)},
                        {"UNUSED", unused},
                        {"CALL", declaration("  return " + symbol, arguments)}});
  }

  std::string state_copy(bool reads) {
    const Root& state = structures_.state.value();
    const std::string verb = reads ? "read" : "write";
    std::string body(library_.has_device() ? "  ferrule_status status = FERRULE_OK;\n" : kStateCheck);
    for (size_t i = 0; i < state.leaves.size(); ++i) {
      const int64_t bytes = byte_count(state.leaves[i].port.type).constant();
      const std::string value = address("values", state.leaves[i]);
      const std::string kept = fmt::format("{}_state_array(context->state, {})", library_.name, i);
      if (library_.has_device()) {
        body += fmt::format("  if (status == FERRULE_OK) status = {}_device_{}_state(context, {}, {});\n",
                            library_.name, verb, i, value);
      } else {
        body += fmt::format("  memcpy({}, {}, {});\n", reads ? value : kept, reads ? kept : value, bytes);
      }
    }
    return fill(
        kStateCopy,
        {{"DIRECTION", reads ? "the context's state into `values`" : "`values` into the context's state"},
         {"FUNCTION", claim(verb + "_state")},
         {"CONST", reads ? "" : "const "},
         {"TYPE", types_[state.record]},
         {"BODY", body + (library_.has_device() ? "  return status;\n" : "  return FERRULE_OK;\n")}});
  }

  const backend::Library& library_;
  const Structures& structures_;
  MemberNames members_;
  UniqueNames globals_;
  Strings types_;  ///< Of each record.
};

}  // namespace

std::string c_structures(const backend::Library& library, const Structures& structures) {
  return Writer(library, structures).text();
}

}  // namespace ferrule::package
