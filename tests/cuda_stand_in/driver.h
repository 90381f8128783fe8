// What the driver keeps between calls, and the rules that all of its calls share.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "program.h"
#include "result.h"

namespace stand_in {

// Stands for any of cuda.h's opaque pointers. None is given out twice, so a stale one is refused.
using Handle = uintptr_t;
using Work = std::function<void()>;

struct Object {
  virtual ~Object() = default;
  Handle context = 0;
};

struct Stream;

struct Capture {
  enum Mode { kGlobal, kThreadLocal, kRelaxed };

  int mode;
  std::thread::id thread;
  std::vector<Work> work;
  bool invalidated = false;
  // The pieces of work, by index, that each stream in the capture has submitted or waited for.
  std::map<Stream*, std::set<size_t>> behind;
  const Stream* origin = nullptr;

  [[noreturn]] void invalidate(Result result) {
    invalidated = true;
    throw Failure{result};
  }
};

struct Stream : Object {
  bool blocking = true;  // Whether it is ordered with the legacy stream.
  std::shared_ptr<Capture> capture;
};

struct Context {
  Handle handle;
  int device;
  bool is_primary;
  int references = 0;  // Zero: destroyed, or a primary context that is not retained.
  Result fault = SUCCESS;
  std::set<uint64_t> allocations = {};
  std::map<std::thread::id, Stream> thread_streams = {};
  Stream legacy_stream = {};
};

struct Counts {
  int64_t launches, waits, allocations, uploads, downloads, copies, live_bytes, live_modules, retained;
};

struct Driver {
  std::mutex mutex;
  bool initialised = false;
  Handle last_handle = 0x1000;
  std::map<Handle, Context> contexts;
  std::map<Handle, std::unique_ptr<Object>> objects;
  std::vector<std::weak_ptr<Capture>> captures;
  Counts counts = {};

  Handle new_handle() { return last_handle += 16; }
};

// Never destroyed, since a library may call the driver while the process exits.
extern Driver& driver;

// A thread's contexts, the current one last. It has no destructor, for the same reason.
struct ContextStack {
  std::array<Handle, 256> handles;
  size_t size;
};
extern thread_local ContextStack context_stack;

// The environment's FERRULE_STAND_IN_`name`, as it is now.
int64_t setting(const char* name, int64_t otherwise);
inline int device_count() { return setting("DEVICES", 1); }
inline int capability() { return setting("CAPABILITY", 75); }
inline int driver_version() { return setting("VERSION", 12000); }

// The body of a call of the API.
template <class Body>
Result call(Body body) {
  const std::lock_guard lock(driver.mutex);
  try {
    require(driver.initialised, NOT_INITIALIZED);
    body();
    return SUCCESS;
  } catch (const Failure& failure) {
    return failure.result;
  }
}

template <class T>
T& pointee(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

// Fails unless there is one, it is alive, and no kernel has faulted in it.
Context& current_context();
void destroy_contents(Context& context);

Handle add_object(std::unique_ptr<Object> object);

template <class T>
T& object(Handle handle) {
  const auto found = driver.objects.find(handle);
  T* result = found == driver.objects.end() ? nullptr : dynamic_cast<T*>(found->second.get());
  require(result != nullptr, INVALID_HANDLE);
  return *result;
}

template <class T>
T& current_object(Handle handle) {
  const Handle context = current_context().handle;
  T& result = object<T>(handle);
  require(result.context == context, INVALID_HANDLE);
  return result;
}

// A stream of the current context. Naming the legacy stream fails while a blocking stream captures, and
// unless it is `only_asked` about, invalidates that capture.
Stream& stream_of(Handle handle, bool only_asked = false);

// Does the work at once, or records it if the stream is capturing.
void submit(Handle stream, Work work);

// For a call that a capture cannot record: fails, and invalidates the captures that forbid it.
void refuse_while_capturing();

}  // namespace stand_in
