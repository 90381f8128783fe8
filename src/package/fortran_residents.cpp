// What NAME.f90 gains with separate weights or state.
#include "package/fortran_text.hpp"
#include "package/interfaces.hpp"
#include "package/source_text.hpp"

namespace ferrule::package {
namespace {

// Each procedure declares the C function that it calls.

constexpr std::string_view kWithFile = R"(
  recursive subroutine ferrule_@METHOD@(self, ferrule_path, status)
    class(@TYPE@), intent(inout) :: self
    character(len=*), intent(in) :: ferrule_path
    integer, intent(out), optional :: status
    interface
      integer(c_int32_t) function ferrule_c_@METHOD@(@PARAMETERS@) bind(c, name=@SYMBOL@)
        import
        type(ferrule_context) :: ferrule_caller
        character(kind=c_char), intent(in) :: ferrule_file(*)
        type(c_ptr)@PASSING@ :: ferrule_handle
      end function
    end interface
    type(c_ptr) :: ferrule_held
    integer(c_int32_t) :: ferrule_code
@DEVICE@    ferrule_held = self%context%@FIELD@
    ferrule_code = ferrule_c_@METHOD@(@ARGUMENTS@)
    self%context%@FIELD@ = ferrule_held
    call ferrule_finish(self, ferrule_code, status)
  end subroutine
)";

constexpr std::string_view kCreate = R"(
  recursive subroutine ferrule_@METHOD@(self, status)
    class(@TYPE@), intent(inout) :: self
    integer, intent(out), optional :: status
    interface
      integer(c_int32_t) function ferrule_c_@METHOD@(ferrule_caller, ferrule_handle) bind(c, name=@SYMBOL@)
        import
        type(ferrule_context) :: ferrule_caller
        type(c_ptr) :: ferrule_handle
      end function
    end interface
    type(c_ptr) :: ferrule_held
    integer(c_int32_t) :: ferrule_code
@DEVICE@    ferrule_held = self%context%@FIELD@
    ferrule_code = ferrule_c_@METHOD@(self%context, ferrule_held)
    self%context%@FIELD@ = ferrule_held
    call ferrule_finish(self, ferrule_code, status)
  end subroutine
)";

constexpr std::string_view kOnHandle = R"(
  recursive subroutine ferrule_@METHOD@(self)
    class(@TYPE@), intent(inout) :: self
    interface
      subroutine ferrule_c_@METHOD@(ferrule_handle) bind(c, name=@SYMBOL@)
        import
        type(c_ptr), value :: ferrule_handle
      end subroutine
    end interface
    call ferrule_c_@METHOD@(self%context%@FIELD@)
@AFTER@  end subroutine
)";

}  // namespace

std::vector<FortranMethod> resident_methods(const backend::Library& library, const std::string& type) {
  std::vector<FortranMethod> methods;
  const auto add = [&](const std::string& verb, const std::string& field, std::string_view pattern) {
    const bool makes = verb == "load";
    const std::string name = verb + "_" + field;
    std::string text =
        fill(pattern, {{"METHOD", name},
                       {"TYPE", type},
                       {"FIELD", field},
                       {"DEVICE", std::string(fortran_device_check(library))},
                       {"SYMBOL", fortran_string(library.name + "_" + field + "_" + verb)},
                       {"PARAMETERS", makes ? "ferrule_caller, ferrule_file, ferrule_handle"
                                            : "ferrule_caller, ferrule_handle, ferrule_file"},
                       {"ARGUMENTS", makes ? "self%context, trim(ferrule_path) // c_null_char, ferrule_held"
                                           : "self%context, ferrule_held, trim(ferrule_path) // c_null_char"},
                       {"PASSING", makes ? "" : ", value"},
                       {"AFTER", verb == "release" ? "    self%context%" + field + " = c_null_ptr\n" : ""}});
    methods.push_back({name, std::move(text)});
  };
  if (!library.residents.weights.empty()) {
    add("load", "weights", kWithFile);
    add("release", "weights", kOnHandle);
  }
  if (!library.residents.state.empty()) {
    add("create", "state", kCreate);
    for (const char* verb : {"save", "restore"}) add(verb, "state", kWithFile);
    for (const char* verb : {"reset", "release"}) add(verb, "state", kOnHandle);
  }
  return methods;
}

}  // namespace ferrule::package
