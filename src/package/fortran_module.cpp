// NAME.f90. Fortran sees each array's memory with the dimensions reversed.
#include "package/fortran_text.hpp"
#include "package/interfaces.hpp"
#include "package/source_text.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::package {
namespace {

using Strings = std::vector<std::string>;

constexpr std::string_view kModule =
    R"f90(! @MODULE@, compiled by Ferrule @VERSION@. Fortran 2018. Generated: do not edit.
! Each array has the model's dimensions in reverse order. A status is 0 on success; if you ask for none, a
! failure stops the program with its message.
module @MODULE@
  use, intrinsic :: iso_c_binding
  implicit none
  private

  ! The ferrule_context of the C ABI.
  type, bind(c) :: ferrule_context
    integer(c_size_t) :: struct_size = 0
    type(c_ptr) :: workspace = c_null_ptr
    integer(c_size_t) :: workspace_bytes = 0
    type(c_ptr) :: weights = c_null_ptr, state = c_null_ptr, executor = c_null_ptr, output_sizes = c_null_ptr
    integer(c_size_t) :: output_sizes_count = 0
    character(kind=c_char) :: message(512) = c_null_char
    type(c_ptr) :: cancel = c_null_ptr, device = c_null_ptr, stream = c_null_ptr
    integer(c_int32_t) :: host_arrays = 0
  end type

  ! It holds a workspace, so each thread needs its own; copies are independent.
  type, public :: @TYPE@
    type(ferrule_context) :: context
    ! The extents that the last call found in its data, in the order that @NAME@.h gives.
    integer(c_int64_t) :: output_sizes(@FOUND@) = 0
    @WORKSPACE@
    integer(c_int64_t), private :: ferrule_limits(@LIMIT_COUNT@) = -1
  contains
    procedure :: init => ferrule_init
    procedure :: message => ferrule_message
@BINDINGS@  end type
@VARIABLES@
  interface
@INTERFACES@  end interface

contains

  ! @INIT_COMMENT@
  recursive subroutine ferrule_init(@LIMITS@)
    class(@TYPE@), intent(inout) :: self
@LIMIT_TYPES@    integer, intent(out), optional :: status
    integer(c_int64_t) :: ferrule_needs(@FUNCTION_COUNT@)
@INIT_VARIABLES@@NEEDS@    if (any(ferrule_needs < 0)) then
      call ferrule_refuse(self, "a limit is negative or too large", status)
      return
    end if
@CORNERS@    self%ferrule_limits = [integer(c_int64_t) :: @LIMIT_VALUES@]
@INIT@  end subroutine

  ! Why the last failed call failed.
  recursive function ferrule_message(self) result(ferrule_text)
    class(@TYPE@), intent(in) :: self
    character(len=512) :: ferrule_text
    ferrule_text = transfer(self%context%message, ferrule_text)
    ferrule_text(index(ferrule_text, c_null_char):) = ""
  end function
@PROCEDURES@
  recursive subroutine ferrule_prepare(self)
    class(@TYPE@), intent(inout), target :: self
    self%context%struct_size = c_sizeof(self%context)
    self%context%output_sizes = c_loc(self%output_sizes)
    self%context%output_sizes_count = size(self%output_sizes)
@PREPARE@  end subroutine

  recursive subroutine ferrule_finish(self, ferrule_code, status)
    class(@TYPE@), intent(in) :: self
    integer(c_int32_t), intent(in) :: ferrule_code
    integer, intent(out), optional :: status
    if (present(status)) then
      status = ferrule_code
    else if (ferrule_code /= 0) then
      error stop "@MODULE@: " // trim(ferrule_message(self))
    end if
  end subroutine

  recursive subroutine ferrule_refuse(self, ferrule_text, status)
    class(@TYPE@), intent(inout) :: self
    character(len=*), intent(in) :: ferrule_text
    integer, intent(out), optional :: status
    character(len=512) :: ferrule_padded
    ferrule_padded = ferrule_text
    self%context%message = transfer(ferrule_padded(:511) // c_null_char, self%context%message)
    call ferrule_finish(self, @BAD_SIZE@_c_int32_t, status)
  end subroutine

  recursive logical function ferrule_misfits(self, ferrule_name, ferrule_given, ferrule_wanted, status)
    class(@TYPE@), intent(inout) :: self
    character(len=*), intent(in) :: ferrule_name
    integer(c_int64_t), intent(in) :: ferrule_given(:), ferrule_wanted(:)
    integer, intent(out), optional :: status
    character(len=400) :: ferrule_texts(2)
    ferrule_misfits = any(ferrule_given /= ferrule_wanted)
    if (.not. ferrule_misfits) return
    write (ferrule_texts(1), '(*(i0, :, ", "))') ferrule_given
    write (ferrule_texts(2), '(*(i0, :, ", "))') ferrule_wanted
    call ferrule_refuse(self, "'" // ferrule_name // "' has the shape (" // trim(ferrule_texts(1)) // &
                        "), but must have (" // trim(ferrule_texts(2)) // ")", status)
  end function
@HELPERS@end module
)f90";

using Parts = std::map<std::string_view, std::string>;

/// The parts of the module that concern its workspace.
Parts workspace_parts(bool has_device) {
  if (has_device) {
    return {{"WORKSPACE", "integer(c_int64_t), private :: ferrule_room = 0"},
            {"INIT_COMMENT",
             "Sets the largest sizes, which are 1 by default, and opens the GPU if the model has none."},
            {"INIT_VARIABLES", ""},
            {"INIT", R"(    self%ferrule_room = maxval(ferrule_needs)
    if (ferrule_lacks_device(self, status)) return
)"},
            {"PREPARE", "    self%context%host_arrays = 1\n"}};
  }
  return {{"WORKSPACE", "integer(c_int8_t), allocatable, private :: workspace(:)"},
          {"INIT_COMMENT",
           "Makes the workspace for sizes up to these, which are 1 by default. Nothing else allocates."},
          {"INIT_VARIABLES", "    integer :: ferrule_failure\n"},
          {"INIT", R"(    if (allocated(self%workspace)) deallocate(self%workspace)
    allocate(self%workspace(maxval(ferrule_needs) + 1), stat=ferrule_failure)
    if (present(status)) status = 0
    if (ferrule_failure /= 0) call ferrule_refuse(self, "there is not enough memory for these limits", status)
)"},
          {"PREPARE", R"(    self%context%workspace = c_null_ptr
    if (.not. allocated(self%workspace)) return
    self%context%workspace = c_loc(self%workspace)
    self%context%workspace_bytes = size(self%workspace, kind=c_size_t)
)"}};
}

constexpr std::string_view kInterface = R"(    function ferrule_call_@INDEX@(@ARGUMENTS@) &
        bind(c, name=@SYMBOL@) result(ferrule_code)
      import
      type(ferrule_context), intent(inout) :: ferrule_caller
@SIZES@@ARRAYS@      integer(c_int32_t) :: ferrule_code
    end function
    function ferrule_bytes_@INDEX@(@SIZE_NAMES@) &
        bind(c, name=@WORKSPACE@) result(ferrule_count)
      import
@SIZES@      integer(c_int64_t) :: ferrule_count
    end function
)";

constexpr std::string_view kProcedure = R"(
@COMMENTS@  recursive subroutine ferrule_run_@INDEX@(@PARAMETERS@)
    class(@TYPE@), intent(inout), target :: self
@ARRAYS@    integer, intent(out), optional :: status
@SIZES@@RANGE@@CHECKS@@ROOM@    call ferrule_prepare(self)
    call ferrule_finish(self, ferrule_call_@INDEX@(@ARGUMENTS@), status)
  end subroutine
)";

// A second interface to the function, with other types, would be an error, so this goes through its address.
constexpr std::string_view kDeviceProcedure = R"(
  ! The same with the sizes and device arrays, after create_workspace. It only queues its work on the stream.
  recursive subroutine ferrule_queue_@INDEX@(@PARAMETERS@)
    class(@TYPE@), intent(inout), target :: self
@SIZES@@ARRAYS@    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: status
    abstract interface
      integer(c_int32_t) function ferrule_form_@INDEX@(@C_PARAMETERS@) bind(c)
        import
        type(ferrule_context), intent(inout) :: ferrule_caller
@C_SIZES@@C_ARRAYS@      end function
    end interface
    procedure(ferrule_form_@INDEX@), pointer :: ferrule_function
    if (.not. c_associated(self%context%workspace)) then
      call ferrule_refuse(self, "a call with device arrays needs a workspace; call create_workspace first", status)
      return
    end if
    call c_f_procpointer(c_funloc(ferrule_call_@INDEX@), ferrule_function)
    call ferrule_prepare(self)
    self%context%host_arrays = 0
    if (present(stream)) self%context%stream = stream
    call ferrule_finish(self, ferrule_function(@ARGUMENTS@), status)
    self%context%stream = c_null_ptr
  end subroutine
)";

constexpr std::string_view kLimitHelper = R"(
  pure integer(c_int64_t) function ferrule_limit(ferrule_given)
    integer, intent(in), optional :: ferrule_given
    ferrule_limit = 1
    if (present(ferrule_given)) ferrule_limit = ferrule_given
  end function
)";

constexpr std::string_view kRangeCheck = R"(    if (ferrule_bytes_@INDEX@(@SIZES@) < 0) then
      call ferrule_refuse(self, "the arrays' shapes give sizes that are out of range", status)
      return
    end if
)";

constexpr std::string_view kGrowHelper = R"(
  ! Sizes below the limits may need more than the limits do. If there is no memory, the call reports it.
  recursive subroutine ferrule_grow(self, ferrule_count)
    class(@TYPE@), intent(inout) :: self
    integer(c_int64_t), intent(in) :: ferrule_count
    integer :: ferrule_failure
    if (allocated(self%workspace)) then
      if (size(self%workspace, kind=c_int64_t) >= ferrule_count) return
      deallocate(self%workspace)
    end if
    allocate(self%workspace(ferrule_count + 1), stat=ferrule_failure)
  end subroutine
)";

std::string limit_value(const std::string& limit) { return fmt::format("ferrule_limit({})", limit); }

class FunctionWriter {
 public:
  FunctionWriter(const backend::Library& library, size_t index, FortranNames names)
      : signature_(library.functions[index].signature),
        workspace_(library.functions[index].workspace_bytes),
        symbol_(library.name + "_" + signature_.name),
        index_(std::to_string(index)),
        device_check_(fortran_device_check(library)),
        ports_(joined(signature_.inputs, signature_.outputs)) {
    for (const ir::Port& port : ports_) arrays_.push_back(names.claim(port.name, "array"));
    for (size_t k = 0; k < signature_.sizes.size(); ++k) sizes_.push_back(fmt::format("ferrule_size_{}", k));
  }

  bool fits_fortran() const {
    return std::ranges::all_of(ports_,
                               [](const ir::Port& port) { return port.type.rank() <= kHighestFortranRank; });
  }

  std::string interface() const {
    return fill(
        kInterface,
        {{"INDEX", index_},
         {"ARGUMENTS", with_commas(joined(joined({"ferrule_caller"}, sizes_), arrays_))},
         {"SYMBOL", fortran_string(symbol_)},
         {"WORKSPACE", fortran_string(symbol_ + "_workspace_bytes")},
         {"SIZE_NAMES", with_commas(sizes_)},
         {"SIZES",
          sizes_.empty() ? "" : fmt::format("      integer(c_int64_t), value :: {}\n", with_commas(sizes_))},
         {"ARRAYS", declarations(false)}});
  }

  /// `limits` are the components that hold the limit of each size.
  std::string procedure(const std::string& type, const Strings& limits) const {
    return fill(kProcedure, {{"INDEX", index_},
                             {"TYPE", type},
                             {"COMMENTS", comments()},
                             {"PARAMETERS", with_commas(joined(joined({"self"}, arrays_), {"status"}))},
                             {"ARRAYS", declarations(true)},
                             {"SIZES", solved_sizes()},
                             {"RANGE", range_check()},
                             {"CHECKS", shape_checks()},
                             {"ROOM", device_check_.empty() ? room_check(limits) : device_check_},
                             {"ARGUMENTS", with_commas(joined(joined({"self%context"}, sizes_), arrays_))}});
  }

  std::string device_procedure(const std::string& type, FortranNames names) const {
    names.claim("stream", "array");
    const Strings arrays =
        map_each(ports_, [&](const ir::Port& port) { return names.claim(port.name, "array"); });
    const Strings sizes =
        map_each(signature_.sizes, [&](const ir::Size& size) { return names.claim(size.name(), "size"); });
    const auto widened = [](const std::string& size) { return size + " + 0_c_int64_t"; };
    const auto declared = [](std::string_view kind, const Strings& items) {
      return items.empty() ? "" : fmt::format("    {} :: {}\n", kind, with_commas(items));
    };
    return fill(
        kDeviceProcedure,
        {{"INDEX", index_},
         {"TYPE", type},
         {"PARAMETERS", with_commas(joined(joined(joined({"self"}, sizes), arrays), {"stream", "status"}))},
         {"SIZES", declared("integer, intent(in)", sizes)},
         {"ARRAYS", declared("type(c_ptr), intent(in)", arrays)},
         {"C_PARAMETERS", with_commas(joined(joined({"ferrule_caller"}, sizes), arrays))},
         {"C_SIZES", declared("    integer(c_int64_t), value", sizes)},
         {"C_ARRAYS", declared("    type(c_ptr), value", arrays)},
         {"ARGUMENTS", with_commas(joined(joined({"self%context"}, map_each(sizes, widened)), arrays))}});
  }

 private:
  std::string comments() const {
    std::string text = fmt::format("  ! {}\n", signature_.name);
    for (size_t i = 0; i < ports_.size(); ++i) {
      const ir::Shape reversed(ports_[i].type.shape.rbegin(), ports_[i].type.shape.rend());
      text +=
          fmt::format("  !   {} {}: {}, the model's \"{}\"\n", i < signature_.inputs.size() ? "in " : "out",
                      arrays_[i], escaped(ir::to_string(reversed)), escaped(ports_[i].name));
    }
    return text;
  }

  /// With `contiguous`, the compiler copies a strided section and nothing else.
  std::string declarations(bool has_shapes) const {
    std::string text;
    for (size_t i = 0; i < ports_.size(); ++i) {
      const int rank = ports_[i].type.rank();
      const std::string extents = has_shapes ? with_commas(Strings(rank, ":")) : "*";
      text += fmt::format("{}{}, intent({}){} :: {}{}\n", has_shapes ? "    " : "      ",
                          fortran_type(ports_[i].type.element), i < signature_.inputs.size() ? "in" : "inout",
                          has_shapes && rank > 0 ? ", contiguous" : "", arrays_[i],
                          rank > 0 ? "(" + extents + ")" : "");
    }
    return text;
  }

  std::string solved_sizes() const {
    if (sizes_.empty()) return "";
    std::vector<ir::Size> extents;
    for (size_t i = 0; i < signature_.inputs.size(); ++i) {
      for (int axis = ports_[i].type.rank(); axis > 0; --axis)
        extents.push_back(
            ir::Size::variable(fmt::format("size({}, {}, c_int64_t)", arrays_[i], axis), 0, INT64_MAX));
    }
    const std::vector<ir::Size> values = solve_sizes(signature_, extents);
    std::string text = fmt::format("    integer(c_int64_t) :: {}\n", with_commas(sizes_));
    for (size_t k = 0; k < sizes_.size(); ++k)
      text += fmt::format("    {} = {}\n", sizes_[k], fortran_expression(values[k]));
    return text;
  }

  /// Where computing an extent could overflow.
  std::string range_check() const {
    const auto is_product = [](const ir::Size& extent) { return extent.bounds().high > INT64_MAX / 4; };
    const bool has_products = std::ranges::any_of(
        ports_, [&](const ir::Port& port) { return std::ranges::any_of(port.type.shape, is_product); });
    return has_products ? fill(kRangeCheck, {{"INDEX", index_}, {"SIZES", with_commas(sizes_)}}) : "";
  }

  std::string room_check(const Strings& limits) const {
    if (!may_shrink(workspace_)) return "";
    return fmt::format("    if (.not. any([{0}] > [{1}])) call ferrule_grow(self, ferrule_bytes_{2}({0}))\n",
                       with_commas(sizes_), with_commas(limits), index_);
  }

  std::string shape_checks() const {
    ir::SizeBindings renamed;
    for (size_t k = 0; k < sizes_.size(); ++k)
      renamed[signature_.sizes[k].name()] = ir::Size::variable(sizes_[k]);
    std::string text;
    for (size_t i = 0; i < ports_.size(); ++i) {
      Strings wanted = map_each(substitute(ports_[i].type.shape, renamed), fortran_expression);
      std::ranges::reverse(wanted);
      if (wanted.empty()) continue;
      text += fmt::format(
          "    if (ferrule_misfits(self, \"{0}\", shape({0}, c_int64_t), [{1}], status)) return\n",
          arrays_[i], with_commas(wanted));
    }
    return text;
  }

  const ir::Signature& signature_;
  ir::Size workspace_;
  std::string symbol_;
  std::string index_;
  std::string device_check_;
  std::vector<ir::Port> ports_;
  Strings arrays_;
  Strings sizes_;
};

}  // namespace

FortranModule fortran_module(const backend::Library& library) {
  FortranNames names;
  const std::string module = names.claim(library.name, "module");
  const std::string type = names.claim(module + "_model", "type");
  FortranNames limit_names = names;
  FortranNames binding_names;
  for (const char* member : {"context", "output_sizes", "workspace", "init", "message"})
    binding_names.claim(member, "call");
  std::map<std::string, size_t> limit_of;
  Strings limits;
  Strings other_limits;  // Second names for some of those.
  Strings limit_values;
  const auto add_limit = [&](const std::string& size) {
    std::string& value =
        limit_values.emplace_back(limit_value(limits.emplace_back(limit_names.claim("max_" + size, "size"))));
    if (!library.other_size_names.contains(size)) return;
    other_limits.push_back(limit_names.claim("max_" + library.other_size_names.at(size), "size"));
    value = fmt::format("merge({}, {}, present({}))", limit_value(other_limits.back()), value,
                        other_limits.back());
  };
  Parts parts = workspace_parts(library.has_device());
  for (const char* part :
       {"BINDINGS", "VARIABLES", "INTERFACES", "PROCEDURES", "NEEDS", "CORNERS", "HELPERS"})
    parts[part] = "";
  const auto bind = [&](const std::string& name, const std::string& procedure) {
    std::string binding = binding_names.claim(name, "call");
    parts["BINDINGS"] += fmt::format("    procedure :: {} => ferrule_{}\n", binding, procedure);
    return binding;
  };
  const auto add = [&](const std::vector<FortranMethod>& methods) {
    for (const auto& [name, text] : methods) {
      bind(name, name);
      parts["PROCEDURES"] += text;
    }
  };
  add(resident_methods(library, type));
  Strings bindings(library.functions.size());
  std::vector<size_t> on_device;
  size_t found = 1;
  for (size_t index = 0; index < library.functions.size(); ++index) {
    const ir::Signature& signature = library.functions[index].signature;
    const FunctionWriter writer(library, index, names);
    if (!writer.fits_fortran()) {
      parts["BINDINGS"] +=
          fmt::format("    ! {} is left out: Fortran has no arrays of its rank.\n", signature.name);
      parts["NEEDS"] += fmt::format("    ferrule_needs({}) = 0\n", index + 1);
      continue;
    }
    found = std::max(found, signature.findings.extents.size());
    Strings largest;
    Strings stored;
    for (const ir::Size& size : signature.sizes) {
      const auto [limit, is_new] = limit_of.try_emplace(size.name(), limits.size());
      if (is_new) add_limit(size.name());
      largest.push_back(limit_values[limit->second]);
      stored.push_back(fmt::format("self%ferrule_limits({})", limit->second + 1));
    }
    for (const std::string& sizes :
         lower_corners(library.functions[index].workspace_bytes, largest, "0_c_int64_t")) {
      parts["CORNERS"] +=
          fmt::format("    ferrule_needs({0}) = max(ferrule_needs({0}), ferrule_bytes_{1}({2}))\n", index + 1,
                      index, sizes);
    }
    bindings[index] = bind(signature.name, fmt::format("run_{}", index));
    parts["NEEDS"] +=
        fmt::format("    ferrule_needs({}) = ferrule_bytes_{}({})\n", index + 1, index, with_commas(largest));
    parts["INTERFACES"] += writer.interface();
    parts["PROCEDURES"] += writer.procedure(type, stored);
    if (library.has_device()) {
      parts["PROCEDURES"] += writer.device_procedure(type, names);
      on_device.push_back(index);
    }
  }
  // These get their names last, so that the others' are those of a package for the CPU.
  if (library.has_device()) {
    const FortranDevice device = fortran_device(library, type);
    for (const size_t index : on_device)
      bind(library.functions[index].signature.name + "_on_device", fmt::format("queue_{}", index));
    add(device.methods);
    parts["VARIABLES"] += device.variables;
    parts["INTERFACES"] += device.interfaces;
    parts["HELPERS"] += device.helpers;
  }
  if (!limits.empty()) parts["HELPERS"] += kLimitHelper;
  if (!parts["CORNERS"].empty() && !library.has_device())
    parts["HELPERS"] += fill(kGrowHelper, {{"TYPE", type}});
  parts["HELPERS"] += floor_helper_for(parts["PROCEDURES"]);
  parts.insert({{"MODULE", module},
                {"TYPE", type},
                {"NAME", library.name},
                {"VERSION", FERRULE_VERSION},
                {"FOUND", std::to_string(found)},
                {"FUNCTION_COUNT", std::to_string(library.functions.size())},
                {"BAD_SIZE", std::to_string(int{FERRULE_BAD_SIZE})},
                {"LIMITS", with_commas(joined(joined(joined({"self"}, limits), {"status"}), other_limits))},
                {"LIMIT_COUNT", std::to_string(limits.size())},
                {"LIMIT_VALUES", with_commas(limit_values)},
                {"LIMIT_TYPES", limits.empty() ? ""
                                               : fmt::format("    integer, intent(in), optional :: {}\n",
                                                             with_commas(joined(limits, other_limits)))}});
  return {with_continuations(fill(kModule, parts)), module, type, bindings, names};
}

}  // namespace ferrule::package
