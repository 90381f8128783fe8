// NAME_structs.f90. Its calls go through those of NAME.f90, which check the shapes.
#include <array>

#include "package/fortran_text.hpp"
#include "package/interfaces.hpp"
#include "package/source_text.hpp"
#include "package/structures.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::package {
namespace {

using Strings = std::vector<std::string>;

constexpr std::string_view kModule =
    R"f90(! The arrays of @BASE@ as derived types, compiled by Ferrule @VERSION@. Fortran 2018. Generated: do not edit.
! Each array has the model's dimensions in reverse order, and sequences count from 1.
module @MODULE@
  use, intrinsic :: iso_c_binding
  use @BASE@, only: @TYPE@
  implicit none
  private
  public :: @PUBLIC@
@TYPES@
contains
@PROCEDURES@end module
)f90";

// A statement has at most 255 further lines, so the arguments get short names. Those of an ASSOCIATE would
// not count as contiguous, and so be copied.
constexpr std::string_view kCall = R"(
  recursive subroutine @CALL@(self, @INPUTS@, @OUTPUTS@, status)
    class(@TYPE@), intent(inout), target :: self
    type(@INPUT_TYPE@), intent(in), target :: @INPUTS@
    type(@OUTPUT_TYPE@), intent(inout), target :: @OUTPUTS@
    integer, intent(out), optional :: status
@POINTERS@@CHECKS@@POINTING@    call self%@BINDING@(@ARGUMENTS@)
  end subroutine
)";

constexpr std::string_view kAllocate = R"(
  ! Gives each allocatable array its shape, and zeros.
  recursive subroutine @ALLOCATE@(@PARAMETERS@)
    type(@INPUT_TYPE@), intent(inout) :: @INPUTS@
    type(@OUTPUT_TYPE@), intent(inout) :: @OUTPUTS@
@BODY@  end subroutine
)";

constexpr std::string_view kStateCopy = R"(
  recursive subroutine @NAME@(self, @VALUES@, status)
    class(@TYPE@), intent(inout), target :: self
    type(@VALUES_TYPE@), intent(@INTENT@), target :: @VALUES@
    integer, intent(out), optional :: status
    interface
@INTERFACE@    end interface
    @RESULT_TYPE@ :: ferrule_result
    if (ferrule_fails(self, .not. c_associated(self%context%state), @CODE@, "there is no state; call create_state first", status)) return
@BODY@  end subroutine
)";

constexpr std::string_view kHostInterface =
    R"(      type(c_ptr) function ferrule_array(ferrule_state, ferrule_index) bind(c, name=@SYMBOL@)
        import
        type(c_ptr), value :: ferrule_state
        integer(c_int32_t), value :: ferrule_index
      end function
      type(c_ptr) function ferrule_memcpy(ferrule_to, ferrule_from, ferrule_count) bind(c, name="memcpy")
        import
        type(c_ptr), value :: ferrule_to, ferrule_from
        integer(c_size_t), value :: ferrule_count
      end function
)";

constexpr std::string_view kDeviceInterface =
    R"(      integer(c_int32_t) function ferrule_copy(ferrule_caller, ferrule_index, ferrule_host) bind(c, name=@SYMBOL@)
        import
        type(c_ptr), value :: ferrule_caller, ferrule_host
        integer(c_int32_t), value :: ferrule_index
      end function
)";

constexpr std::string_view kHostCopy =
    "    ferrule_result = ferrule_memcpy(@TO@, @FROM@, @BYTES@_c_size_t)\n";

constexpr std::string_view kDeviceCopy =
    R"(    ferrule_result = ferrule_copy(c_loc(self%context), @INDEX@_c_int32_t, @HOST@)
    if (ferrule_fails(self, ferrule_result /= 0, ferrule_result, self%message(), status)) return
)";

constexpr std::string_view kFailHelper = R"(
  recursive logical function ferrule_fails(self, ferrule_failed, ferrule_code, ferrule_text, status)
    class(@TYPE@), intent(inout) :: self
    logical, intent(in) :: ferrule_failed
    integer, intent(in) :: ferrule_code
    character(len=*), intent(in) :: ferrule_text
    integer, intent(out), optional :: status
    integer :: ferrule_at
    ferrule_fails = ferrule_failed
    if (present(status)) status = 0
    if (.not. ferrule_failed) return
    if (.not. present(status)) error stop "@BASE@: " // trim(ferrule_text)
    status = ferrule_code
    self%context%message = c_null_char
    do ferrule_at = 1, min(len_trim(ferrule_text), 511)
      self%context%message(ferrule_at) = ferrule_text(ferrule_at:ferrule_at)
    end do
  end function
)";

/// In parentheses and reversed, if there are any.
std::string subscripts(Strings items) {
  std::ranges::reverse(items);
  return items.empty() ? "" : "(" + with_commas(items) + ")";
}

/// Does nothing but keep a compiler from warning of an unused argument.
std::string as_used(const std::string& name) {
  return fmt::format("    associate (ferrule_unused => {})\n    end associate\n", name);
}

std::string_view zero_of(ElementType type) { return type == ElementType::Bool ? ".false._c_bool" : "0"; }

int rank_of(const Member& member) {
  return static_cast<int>(member.counts.size()) + (member.record ? 0 : member.type.rank());
}

/// A large array is too, since gfortran stores a whole image of each type's default values in the object
/// file.
bool is_allocatable(const Member& member) {
  constexpr int64_t kLargestInline = int64_t{1} << 16;
  if (member.record) return false;
  if (member.has_symbolic_shape()) return true;
  return element_count(ir::to_shape(member.counts)).constant() * byte_count(member.type).constant() >
         kLargestInline;
}

Strings counts_of(const Member& member) {
  return map_each(member.counts, [](int64_t count) { return std::to_string(count); });
}

/// Fortran takes `T` for `t`. So that neither silently means the other, all such keys get a number.
Strings component_names(const Record& record) {
  Strings names = map_each(record.members, [](const Member& member) {
    return to_identifier(member.key, "item").substr(0, kLongestFortranName);
  });
  std::map<std::string, int> uses;
  for (const std::string& name : names) ++uses[to_lower(name)];
  std::map<std::string, int> numbers;
  for (std::string& name : names) {
    const std::string folded = to_lower(name);
    if (uses[folded] == 1) continue;
    int& number = ++numbers[folded];
    while (uses.contains(fmt::format("{}_{}", folded, number))) ++number;
    name += fmt::format("_{}", number);
  }
  return names;
}

class Writer {
 public:
  Writer(const backend::Library& library, const Structures& structures, const FortranModule& base)
      : library_(library),
        structures_(structures),
        base_(base),
        names_(base.names),
        members_(map_each(structures.records, component_names)),
        types_(structures.records.size()) {
    // A module's name is global, like the symbols.
    for (const backend::CompiledFunction& function : library.functions) claim(function.signature.name);
    module_ = claim("structs");
    for (size_t i = 0; i < library.functions.size(); ++i) {
      types_[structures.inputs[i].record] = claim(library.functions[i].signature.name + "_inputs");
      types_[structures.outputs[i].record] = claim(library.functions[i].signature.name + "_outputs");
    }
    if (structures.state) types_[structures.state->record] = claim("state_values");
    for (size_t i = 0; i < types_.size(); ++i) {
      if (types_[i].empty()) types_[i] = claim(to_identifier(structures.records[i].path, "item") + "_t");
      fits_.push_back(std::ranges::all_of(structures.records[i].members, [&](const Member& member) {
        return rank_of(member) <= kHighestFortranRank && (!member.record || fits_[*member.record]);
      }));
    }
  }

  std::string text() {
    std::string types;
    for (size_t i = 0; i < types_.size(); ++i) types += fits_[i] ? definition(i) : "";
    std::string procedures;
    for (size_t i = 0; i < library_.functions.size(); ++i) procedures += function(i);
    if (const std::optional<Root>& state = structures_.state; state && fits_[state->record]) {
      const std::string reader = public_.emplace_back(claim("read_state"));
      const std::string writer = public_.emplace_back(claim("write_state"));
      procedures += state_copy(*state, reader, reader) + state_copy(*state, writer, reader);
    }
    if (procedures.find("ferrule_fails(") != std::string::npos)
      procedures += fill(kFailHelper, {{"TYPE", base_.type}, {"BASE", base_.name}});
    return with_continuations(fill(kModule, {{"MODULE", module_},
                                             {"BASE", base_.name},
                                             {"TYPE", base_.type},
                                             {"VERSION", FERRULE_VERSION},
                                             {"PUBLIC", with_commas(joined({base_.type}, public_))},
                                             {"TYPES", types},
                                             {"PROCEDURES", procedures + floor_helper_for(procedures)}}));
  }

 private:
  std::string claim(const std::string& ending) { return names_.claim(base_.name + "_" + ending, "struct"); }

  std::string definition(size_t record) const {
    std::string text = fmt::format("\n  type, public :: {}\n", types_[record]);
    for (size_t i = 0; i < members_[record].size(); ++i) {
      const Member& member = structures_.records[record].members[i];
      const std::string& name = members_[record][i];
      if (const std::string remark = remark_on(member, name); !remark.empty())
        text += fmt::format("    ! {}: {}\n", name, remark);
      if (member.record) {
        text += fmt::format("    type({}) :: {}{}\n", types_[*member.record], name,
                            subscripts(counts_of(member)));
      } else if (is_allocatable(member)) {
        text += fmt::format("    {}, allocatable :: {}{}\n", fortran_type(member.type.element), name,
                            subscripts(Strings(rank_of(member), ":")));
      } else {
        const Strings extents = map_each(member.type.shape, [](const ir::Size& extent) {
          return extent.constant() > INT32_MAX ? fortran_expression(extent) : to_string(extent);
        });
        text += fmt::format("    {} :: {}{} = {}\n", fortran_type(member.type.element), name,
                            subscripts(joined(counts_of(member), extents)), zero_of(member.type.element));
      }
    }
    return text + "  end type\n";
  }

  /// The component that holds an array, with any others of its sequence.
  std::string component(const std::string& root, const Leaf& leaf) const {
    std::string text = root;
    for (const Step& step : leaf.steps) {
      text += "%" + members_[step.record][step.member];
      if (&step != &leaf.steps.back()) text += subscripts(indices_of(step));
    }
    return text;
  }

  std::string array(const std::string& root, const Leaf& leaf) const {
    const Strings indices = indices_of(leaf.steps.back());
    return component(root, leaf) +
           (indices.empty() ? "" : subscripts(joined(indices, Strings(leaf.port.type.rank(), ":"))));
  }

  static Strings indices_of(const Step& step) {
    return map_each(step.indices, [](int64_t index) { return std::to_string(index + 1); });
  }

  /// For an ALLOCATE statement.
  std::string with_extents(const std::string& root, const Leaf& leaf, const ir::SizeBindings& sizes) const {
    const Strings extents = map_each(substitute(leaf.port.type.shape, sizes), fortran_expression);
    return component(root, leaf) + subscripts(joined(counts_of(structures_.member_of(leaf)), extents));
  }

  /// One for each allocatable component.
  std::vector<Leaf> allocatables(const Root& root) const {
    std::vector<Leaf> leaves = root.leaves;
    std::erase_if(leaves, [&](const Leaf& leaf) {
      return !is_allocatable(structures_.member_of(leaf)) ||
             std::ranges::any_of(leaf.steps.back().indices, [](int64_t index) { return index > 0; });
    });
    return leaves;
  }

  /// The inputs or the outputs of a function, as an argument.
  struct Side {
    const Root& root;
    std::string name;
  };
  using Sides = std::array<Side, 2>;
  using Parts = std::map<std::string_view, std::string>;

  std::string function(size_t index) {
    const ir::Signature& signature = library_.functions[index].signature;
    const Root& inputs = structures_.inputs[index];
    const Root& outputs = structures_.outputs[index];
    if (!fits_[inputs.record] || !fits_[outputs.record])
      return fmt::format("\n  ! {} is left out: Fortran has no arrays of its rank.\n", signature.name);
    const std::string call = public_.emplace_back(claim(signature.name + "_call"));
    const bool needs_room = !allocatables(inputs).empty() || !allocatables(outputs).empty();
    const std::string allocate = !needs_room ? "" : public_.emplace_back(claim(signature.name + "_allocate"));
    FortranNames locals = names_;
    const Sides sides{Side{inputs, locals.claim("inputs", "")}, Side{outputs, locals.claim("outputs", "")}};
    const Parts parts{{"CALL", call},
                      {"ALLOCATE", allocate},
                      {"TYPE", base_.type},
                      {"BINDING", base_.bindings[index]},
                      {"INPUTS", sides[0].name},
                      {"OUTPUTS", sides[1].name},
                      {"INPUT_TYPE", types_[inputs.record]},
                      {"OUTPUT_TYPE", types_[outputs.record]}};
    return call_text(sides, parts) +
           (allocate.empty() ? "" : allocation(sides, parts, signature.sizes, locals));
  }

  std::string call_text(const Sides& sides, Parts parts) const {
    Strings arguments;
    std::string pointers;
    std::string pointing;
    std::string checks;
    for (const auto& [root, name] : sides) {
      if (root.leaves.empty()) checks += as_used(name);
      for (const Leaf& leaf : allocatables(root)) checks += room_check(name, leaf, parts.at("ALLOCATE"));
      for (const Leaf& leaf : root.leaves) {
        const ir::Type& type = leaf.port.type;
        const std::string& pointer = arguments.emplace_back(fmt::format("ferrule_{}", arguments.size()));
        pointers += fmt::format("    {}, pointer{} :: {}{}\n", fortran_type(type.element),
                                type.rank() > 0 ? ", contiguous" : "", pointer,
                                subscripts(Strings(type.rank(), ":")));
        pointing += fmt::format("    {} => {}\n", pointer, array(name, leaf));
      }
    }
    parts.insert({{"POINTERS", pointers},
                  {"CHECKS", checks},
                  {"POINTING", pointing},
                  {"ARGUMENTS", with_commas(joined(arguments, {"status"}))}});
    return fill(kCall, parts);
  }

  /// What NAME.f90 cannot see: that a component is allocated, and the extents of its sequences.
  std::string room_check(const std::string& root, const Leaf& leaf, const std::string& allocate) const {
    const std::string whole = component(root, leaf);
    const Member& member = structures_.member_of(leaf);
    std::string text = refusal(fmt::format(".not. allocated({})", whole),
                               fmt::format("{} is not allocated; call {}", whole, allocate));
    for (int k = 0; k < member.counts.size(); ++k) {
      text += refusal(fmt::format("lbound({0}, {1}) /= 1 .or. size({0}, {1}) /= {2}", whole,
                                  rank_of(member) - k, member.counts[k]),
                      fmt::format("{} has the wrong bounds; call {}", whole, allocate));
    }
    return text;
  }

  std::string allocation(const Sides& sides, Parts parts, const std::vector<ir::Size>& variables,
                         FortranNames& locals) const {
    Strings sizes;
    ir::SizeBindings renamed;
    for (const ir::Size& size : variables) {
      const std::string& name = sizes.emplace_back(locals.claim(size.name(), "size"));
      renamed[size.name()] = ir::Size::variable(fmt::format("({} + 0_c_int64_t)", name));
    }
    std::string body =
        sizes.empty() ? "" : fmt::format("    integer, intent(in) :: {}\n", with_commas(sizes));
    for (const auto& [root, name] : sides) {
      const std::vector<Leaf> leaves = allocatables(root);
      if (leaves.empty()) body += as_used(name);
      for (const Leaf& leaf : leaves) {
        body += fmt::format("    if (allocated({0})) deallocate({0})\n    allocate({1})\n    {0} = {2}\n",
                            component(name, leaf), with_extents(name, leaf, renamed),
                            zero_of(leaf.port.type.element));
      }
    }
    parts.insert(
        {{"PARAMETERS", with_commas(joined({sides[0].name, sides[1].name}, sizes))}, {"BODY", body}});
    return fill(kAllocate, parts);
  }

  static std::string refusal(const std::string& condition, const std::string& message) {
    return fmt::format("    if (ferrule_fails(self, {}, {}, \"{}\", status)) return\n", condition,
                       int{FERRULE_BAD_ARRAY}, message);
  }

  /// `reader` is the procedure that reads, which also allocates.
  std::string state_copy(const Root& state, const std::string& name, const std::string& reader) const {
    const bool reads = name == reader;
    const std::string verb = reads ? "read" : "write";
    const std::string values = FortranNames(names_).claim("values", "");
    std::string body;
    for (const Leaf& leaf : allocatables(state)) {
      const std::string whole = component(values, leaf);
      if (reads)
        body +=
            fmt::format("    if (.not. allocated({})) allocate({})\n", whole, with_extents(values, leaf, {}));
      body += room_check(values, leaf, reader);
      for (int axis = 0; axis < leaf.port.type.rank(); ++axis) {
        body += refusal(fmt::format("size({}, {}, c_int64_t) /= {}", whole, leaf.port.type.rank() - axis,
                                    fortran_expression(leaf.port.type.shape[axis])),
                        whole + " has the wrong shape");
      }
    }
    for (size_t i = 0; i < state.leaves.size(); ++i) {
      const int64_t bytes = byte_count(state.leaves[i].port.type).constant();
      const std::string host = fmt::format("c_loc({})", array(values, state.leaves[i]));
      const std::string kept = fmt::format("ferrule_array(self%context%state, {}_c_int32_t)", i);
      if (bytes == 0) continue;
      body += library_.has_device() ? fill(kDeviceCopy, {{"INDEX", std::to_string(i)}, {"HOST", host}})
                                    : fill(kHostCopy, {{"TO", reads ? host : kept},
                                                       {"FROM", reads ? kept : host},
                                                       {"BYTES", std::to_string(bytes)}});
    }
    const std::string symbol =
        library_.name + (library_.has_device() ? "_device_" + verb + "_state" : "_state_array");
    return fill(kStateCopy, {{"NAME", name},
                             {"TYPE", base_.type},
                             {"VALUES", values},
                             {"VALUES_TYPE", types_[state.record]},
                             {"INTENT", reads ? "inout" : "in"},
                             {"INTERFACE", fill(library_.has_device() ? kDeviceInterface : kHostInterface,
                                                {{"SYMBOL", fortran_string(symbol)}})},
                             {"RESULT_TYPE", library_.has_device() ? "integer" : "type(c_ptr)"},
                             {"CODE", std::to_string(int{FERRULE_BAD_CONTEXT})},
                             {"BODY", body}});
  }

  const backend::Library& library_;
  const Structures& structures_;
  const FortranModule& base_;
  FortranNames names_;
  MemberNames members_;
  std::string module_;
  Strings types_;           ///< Of each record.
  std::vector<bool> fits_;  ///< Likewise: whether Fortran has arrays of its ranks.
  Strings public_;
};

}  // namespace

std::string fortran_structures(const backend::Library& library, const Structures& structures,
                               const FortranModule& base) {
  return Writer(library, structures, base).text();
}

}  // namespace ferrule::package
