#include "torch_threads.hpp"

#include <dlfcn.h>

#include "binding.hpp"

namespace ferrule::python {
namespace {

/// GNU's entry points, which LLVM's and Intel's runtimes have too.
struct OpenMp {
  /// With 0 threads, the team is as large as `torch.set_num_threads` has made it.
  void (*parallel)(void (*work)(void*), void* data, unsigned threads, unsigned flags);
  int (*thread_number)();
  int (*team_size)();
};

struct Tasks {
  const OpenMp& open_mp;
  int64_t count;
  void (*run)(void* closure, int64_t i);
  void* closure;
};

void run_own_tasks(void* data) {
  const Tasks& tasks = *static_cast<Tasks*>(data);
  for (int64_t i = tasks.open_mp.thread_number(); i < tasks.count; i += tasks.open_mp.team_size())
    tasks.run(tasks.closure, i);
}

void parallel_for(void* self, int64_t count, void (*run)(void*, int64_t), void* closure) {
  Tasks tasks{*static_cast<OpenMp*>(self), count, run, closure};
  tasks.open_mp.parallel(run_own_tasks, &tasks, 0, 0);
}

template <class Function>
bool find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(::dlsym(library, name));
  return function != nullptr;
}

}  // namespace

const ferrule_executor* torch_threads() {
  static OpenMp open_mp{};  // The interpreter's lock guards it.
  static const ferrule_executor kExecutor{sizeof(ferrule_executor), &open_mp, parallel_for};
  if (open_mp.parallel != nullptr) return &kExecutor;
  // A process may have several runtimes; PyTorch's is among the libraries that its module needs.
  const auto file = nb::cast<std::filesystem::path>(nb::module_::import_("torch._C").attr("__file__"));
  void* library = ::dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  const bool is_there = library != nullptr && find(library, "omp_get_thread_num", open_mp.thread_number) &&
                        find(library, "omp_get_num_threads", open_mp.team_size) &&
                        find(library, "GOMP_parallel", open_mp.parallel);
  return is_there ? &kExecutor : nullptr;
}

}  // namespace ferrule::python
