#include "driver.h"

#include <cstdlib>

namespace stand_in {

Driver& driver = *new Driver;
thread_local ContextStack context_stack;

int64_t setting(const char* name, int64_t otherwise) {
  const char* text = std::getenv((std::string("FERRULE_STAND_IN_") + name).c_str());
  return text && *text ? std::strtoll(text, nullptr, 10) : otherwise;
}

Context& current_context() {
  require(context_stack.size > 0, INVALID_CONTEXT);
  Context& context = driver.contexts.at(context_stack.handles[context_stack.size - 1]);
  require(context.references > 0, CONTEXT_IS_DESTROYED);
  require(context.fault == SUCCESS, context.fault);
  return context;
}

void destroy_contents(Context& context) {
  std::erase_if(driver.objects, [&](const auto& entry) { return entry.second->context == context.handle; });
  for (uint64_t address : context.allocations) {
    driver.counts.live_bytes -= memory.find(address, 1)->size;
    memory.free(address);
  }
  context = {context.handle, context.device, context.is_primary};
}

Handle add_object(std::unique_ptr<Object> object) {
  object->context = current_context().handle;
  return driver.objects.emplace(driver.new_handle(), std::move(object)).first->first;
}

Stream& stream_of(Handle handle, bool only_asked) {
  constexpr Handle kLegacy = 1, kPerThread = 2;
  Context& context = current_context();
  if (handle > kPerThread) return current_object<Stream>(handle);
  if (handle > kLegacy) {
    Stream& stream = context.thread_streams[std::this_thread::get_id()];
    stream.context = context.handle;
    return stream;
  }
  for (const auto& weak : driver.captures) {
    const auto capture = weak.lock();
    if (!capture) continue;
    for (const auto& [stream, behind] : capture->behind) {
      if (stream->context != context.handle || !stream->blocking) continue;
      require(!only_asked, STREAM_CAPTURE_IMPLICIT);
      capture->invalidate(STREAM_CAPTURE_IMPLICIT);
    }
  }
  return context.legacy_stream;
}

void submit(Handle handle, Work work) {
  Stream& stream = stream_of(handle);
  if (!stream.capture) return work();
  Capture& capture = *stream.capture;
  require(!capture.invalidated, STREAM_CAPTURE_INVALIDATED);
  capture.behind[&stream].insert(capture.work.size());
  capture.work.push_back(std::move(work));
}

void refuse_while_capturing() {
  bool refused = false;
  for (const auto& weak : driver.captures) {
    const auto capture = weak.lock();
    if (!capture || capture->mode == Capture::kRelaxed) continue;
    if (capture->mode == Capture::kGlobal || capture->thread == std::this_thread::get_id())
      refused = capture->invalidated = true;
  }
  require(!refused, STREAM_CAPTURE_UNSUPPORTED);
}

}  // namespace stand_in
