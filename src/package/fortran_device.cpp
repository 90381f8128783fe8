// What NAME.f90 has for a GPU.
#include "package/interfaces.hpp"
#include "package/source_text.hpp"

namespace ferrule::package {
namespace {

constexpr std::string_view kOpen = R"(
  ! Gives this model a GPU of its own choice, before its weights, state and workspace. Without that, all models
  ! share the one that was current for the first of them.
  recursive subroutine ferrule_open_device(self, ferrule_index, status)
    class(@TYPE@), intent(inout) :: self
    integer(c_int32_t), intent(in) :: ferrule_index
    integer, intent(out), optional :: status
    self%context%struct_size = c_sizeof(self%context)
    call ferrule_finish(self, ferrule_c_open(self%context, ferrule_index), status)
  end subroutine
)";

constexpr std::string_view kClose = R"(
  ! Undoes open_device. Release the workspace first.
  recursive subroutine ferrule_close_device(self)
    class(@TYPE@), intent(inout) :: self
    if (.not. c_associated(self%context%device, ferrule_shared)) call ferrule_c_close(self%context%device)
    self%context%device = c_null_ptr
  end subroutine
)";

constexpr std::string_view kCreateWorkspace = R"(
  ! For the calls with device arrays, at the limits of init. A copy of the model shares it, until it creates its own.
  recursive subroutine ferrule_create_workspace(self, status)
    class(@TYPE@), intent(inout) :: self
    integer, intent(out), optional :: status
    type(c_ptr) :: ferrule_held
    integer(c_int32_t) :: ferrule_code
    if (ferrule_lacks_device(self, status)) return
    ferrule_code = ferrule_c_allocate(self%context, self%ferrule_room, ferrule_held)
    if (ferrule_code == 0) then
      self%context%workspace = ferrule_held
      self%context%workspace_bytes = self%ferrule_room
    end if
    call ferrule_finish(self, ferrule_code, status)
  end subroutine
)";

constexpr std::string_view kReleaseWorkspace = R"(
  recursive subroutine ferrule_release_workspace(self)
    class(@TYPE@), intent(inout) :: self
    call ferrule_c_release(self%context%device, self%context%workspace)
    self%context%workspace = c_null_ptr
    self%context%workspace_bytes = 0
  end subroutine
)";

constexpr std::string_view kWait = R"(
  ! For all work on the stream, whose faults it reports. Call it before you save, restore or reset a state.
  recursive subroutine ferrule_wait(self, stream, status)
    class(@TYPE@), intent(inout) :: self
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: status
    if (ferrule_lacks_device(self, status)) return
    if (present(stream)) self%context%stream = stream
    call ferrule_finish(self, ferrule_c_wait(self%context), status)
    self%context%stream = c_null_ptr
  end subroutine
)";

constexpr std::string_view kVariables = R"(
  type(c_ptr), save :: ferrule_shared = c_null_ptr
  integer(c_int64_t), save :: ferrule_opening(8) = 0  ! All zeros is an unlocked pthread_mutex_t.
)";

constexpr std::string_view kInterfaces =
    R"(    integer(c_int32_t) function ferrule_c_open(ferrule_caller, ferrule_index) bind(c, name="@NAME@_device_open")
      import
      type(ferrule_context) :: ferrule_caller
      integer(c_int32_t), value :: ferrule_index
    end function
    subroutine ferrule_c_close(ferrule_handle) bind(c, name="@NAME@_device_close")
      import
      type(c_ptr), value :: ferrule_handle
    end subroutine
    integer(c_int32_t) function ferrule_c_allocate(ferrule_caller, ferrule_count, ferrule_held) &
        bind(c, name="@NAME@_device_allocate")
      import
      type(ferrule_context) :: ferrule_caller
      integer(c_int64_t), value :: ferrule_count
      type(c_ptr) :: ferrule_held
    end function
    subroutine ferrule_c_release(ferrule_handle, ferrule_held) bind(c, name="@NAME@_device_release")
      import
      type(c_ptr), value :: ferrule_handle, ferrule_held
    end subroutine
    integer(c_int32_t) function ferrule_c_wait(ferrule_caller) bind(c, name="@NAME@_device_wait")
      import
      type(ferrule_context) :: ferrule_caller
    end function
    integer(c_int) function ferrule_c_lock(ferrule_mutex) bind(c, name="pthread_mutex_lock")
      import
      integer(c_int64_t) :: ferrule_mutex(*)
    end function
    integer(c_int) function ferrule_c_unlock(ferrule_mutex) bind(c, name="pthread_mutex_unlock")
      import
      integer(c_int64_t) :: ferrule_mutex(*)
    end function
)";

constexpr std::string_view kHelpers = R"(
  ! Gives a model that has no GPU the shared one.
  recursive logical function ferrule_lacks_device(self, status)
    class(@TYPE@), intent(inout) :: self
    integer, intent(out), optional :: status
    integer(c_int32_t) :: ferrule_code
    integer(c_int) :: ferrule_ignored
    ferrule_code = 0
    self%context%struct_size = c_sizeof(self%context)
    if (.not. c_associated(self%context%device)) then
      ferrule_ignored = ferrule_c_lock(ferrule_opening)
      self%context%device = ferrule_shared
      if (.not. c_associated(ferrule_shared)) then
        ferrule_code = ferrule_c_open(self%context, -1_c_int32_t)
        ferrule_shared = self%context%device
      end if
      ferrule_ignored = ferrule_c_unlock(ferrule_opening)
    end if
    ferrule_lacks_device = ferrule_code /= 0
    call ferrule_finish(self, ferrule_code, status)
  end function
)";

}  // namespace

FortranDevice fortran_device(const backend::Library& library, const std::string& type) {
  const auto text = [&](std::string_view pattern) {
    return fill(pattern, {{"NAME", library.name}, {"TYPE", type}});
  };
  return {.variables = std::string(kVariables),
          .interfaces = text(kInterfaces),
          .helpers = text(kHelpers),
          .methods = {{"open_device", text(kOpen)},
                      {"close_device", text(kClose)},
                      {"create_workspace", text(kCreateWorkspace)},
                      {"release_workspace", text(kReleaseWorkspace)},
                      {"wait", text(kWait)}}};
}

std::string_view fortran_device_check(const backend::Library& library) {
  return library.has_device() ? "    if (ferrule_lacks_device(self, status)) return\n" : "";
}

}  // namespace ferrule::package
