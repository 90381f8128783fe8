#include "backend/llvm/cores.hpp"

#include <llvm/Support/Threading.h>
#include <pthread.h>
#include <sys/resource.h>

#include <atomic>
#include <exception>

namespace ferrule::backend {
namespace {

/// LLVM recurses, and is tested with this much. A thread's default may be far less.
constexpr size_t kStackBytes = 8 << 20;
/// Under a limit on memory, a thread for each so many bytes: malloc reserves up to 128 MiB for each.
constexpr rlim_t kBytesPerThread = 512 << 20;

size_t most_threads() {
  size_t most = llvm::hardware_concurrency().compute_thread_count();  // It follows the affinity mask.
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit{};
    if (::getrlimit(resource, &limit) == 0) most = std::min<size_t>(most, limit.rlim_cur / kBytesPerThread);
  }
  return most;
}

struct Queue {
  const std::vector<int>& tasks;
  const std::function<void(int)>& work;
  std::vector<std::exception_ptr> failures;
  std::atomic<size_t> next = 0;

  void drain() {
    for (size_t i = next++; i < tasks.size(); i = next++) {
      try {
        work(tasks[i]);
      } catch (...) {
        failures[i] = std::current_exception();
        next = tasks.size();
      }
    }
  }
};

std::vector<pthread_t> start_threads(size_t count, Queue& queue) {
  std::vector<pthread_t> threads;
  threads.reserve(count);
  pthread_attr_t attributes;
  if (::pthread_attr_init(&attributes) != 0) return threads;
  ::pthread_attr_setstacksize(&attributes, kStackBytes);
  const auto drain = [](void* given) -> void* {
    static_cast<Queue*>(given)->drain();
    return nullptr;
  };
  for (pthread_t thread{};
       threads.size() < count && ::pthread_create(&thread, &attributes, drain, &queue) == 0;)
    threads.push_back(thread);
  ::pthread_attr_destroy(&attributes);
  return threads;
}

}  // namespace

void run_on_cores(const std::vector<int>& tasks, const std::function<void(int)>& work) {
  Queue queue{tasks, work, std::vector<std::exception_ptr>(tasks.size())};
  // This thread only waits: the passes before have left its heap in pieces, which slows LLVM's many mallocs.
  const size_t wanted = tasks.size() == 1 ? 0 : std::min(tasks.size(), most_threads());
  for (const pthread_t thread : start_threads(wanted, queue)) ::pthread_join(thread, nullptr);
  queue.drain();
  for (const std::exception_ptr& failure : queue.failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace ferrule::backend
