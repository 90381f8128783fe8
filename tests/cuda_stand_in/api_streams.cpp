// The API's calls for streams, events, and the graphs that streams capture.
#include <chrono>
#include <optional>

#include "driver.h"

namespace stand_in {
namespace {

using Clock = std::chrono::steady_clock;

struct Event : Object {
  bool is_timed = true;
  std::optional<Clock::time_point> time;
  // If it was last recorded in a capture: which one, and the work that it follows there.
  bool is_captured = false;
  std::weak_ptr<Capture> capture;
  std::set<size_t> behind;
};

struct Graph : Object {
  std::vector<Work> work;
};

struct ExecutableGraph : Object {
  std::vector<Work> work;
};

template <class T>
Result destroy(Handle handle) {
  return call([&] {
    object<T>(handle);
    driver.objects.erase(handle);
  });
}

// Takes every stream out of a capture.
std::shared_ptr<Capture> finish_capture(Stream& origin) {
  std::shared_ptr<Capture> capture = origin.capture;
  for (const auto& [stream, behind] : capture->behind) stream->capture.reset();
  return capture;
}

const Event& finished_event(Handle handle) {
  const Event& event = object<Event>(handle);
  const Result fault = driver.contexts.at(event.context).fault;
  require(fault == SUCCESS, fault);
  if (const auto capture = event.capture.lock()) capture->invalidate(CAPTURED_EVENT);
  require(!event.is_captured);
  return event;
}

}  // namespace

extern "C" {

Result cuStreamCreate(Handle* handle, unsigned flags) {
  return call([&] {
    constexpr unsigned kNonBlocking = 1;
    require(handle && flags <= kNonBlocking);
    auto stream = std::make_unique<Stream>();
    stream->blocking = flags != kNonBlocking;
    *handle = add_object(std::move(stream));
  });
}

Result cuStreamDestroy_v2(Handle handle) {
  return call([&] {
    if (Stream& stream = object<Stream>(handle); stream.capture)
      stream.capture->invalidate(STREAM_CAPTURE_UNSUPPORTED);
    driver.objects.erase(handle);
  });
}

Result cuStreamSynchronize(Handle handle) {
  return call([&] {
    ++driver.counts.waits;
    if (Stream& stream = stream_of(handle); stream.capture)
      stream.capture->invalidate(STREAM_CAPTURE_UNSUPPORTED);
    refuse_while_capturing();
  });
}

Result cuStreamIsCapturing(Handle handle, int* status) {
  return call([&] {
    constexpr int kNone = 0, kActive = 1, kInvalidated = 2;
    const Capture* capture = stream_of(handle, true).capture.get();
    pointee(status) = !capture ? kNone : capture->invalidated ? kInvalidated : kActive;
  });
}

Result cuStreamWaitEvent(Handle stream_handle, Handle event_handle, unsigned flags) {
  return call([&] {
    Stream& stream = stream_of(stream_handle);
    const Event& event = object<Event>(event_handle);
    require(flags == 0);
    const auto capture = event.capture.lock();
    if (!capture) {
      require(!event.is_captured);
      if (stream.capture && event.time) stream.capture->invalidate(STREAM_CAPTURE_ISOLATION);
      return;
    }
    if (&stream == &current_context().legacy_stream) capture->invalidate(STREAM_CAPTURE_IMPLICIT);
    if (stream.capture && stream.capture != capture) capture->invalidate(STREAM_CAPTURE_MERGE);
    if (stream.context != event.context) capture->invalidate(STREAM_CAPTURE_UNSUPPORTED);
    stream.capture = capture;
    capture->behind[&stream].insert(event.behind.begin(), event.behind.end());
  });
}

Result cuEventCreate(Handle* handle, unsigned flags) {
  return call([&] {
    constexpr unsigned kDisableTiming = 2, kAllFlags = 7;
    require(handle && flags <= kAllFlags);
    auto event = std::make_unique<Event>();
    event->is_timed = !(flags & kDisableTiming);
    *handle = add_object(std::move(event));
  });
}

Result cuEventRecord(Handle event_handle, Handle stream_handle) {
  return call([&] {
    Event& event = current_object<Event>(event_handle);
    Stream& stream = stream_of(stream_handle);
    require(!stream.capture || !stream.capture->invalidated, STREAM_CAPTURE_INVALIDATED);
    event.time = Clock::now();
    event.capture = stream.capture;
    event.is_captured = stream.capture != nullptr;
    if (stream.capture) event.behind = stream.capture->behind[&stream];
  });
}

Result cuEventSynchronize(Handle handle) {
  return call([&] {
    ++driver.counts.waits;
    finished_event(handle);
    refuse_while_capturing();
  });
}

Result cuEventElapsedTime(float* milliseconds, Handle start_handle, Handle end_handle) {
  return call([&] {
    const Event &start = finished_event(start_handle), &end = finished_event(end_handle);
    require(start.time && end.time && start.is_timed && end.is_timed, INVALID_HANDLE);
    pointee(milliseconds) = std::chrono::duration<float, std::milli>(*end.time - *start.time).count();
  });
}

Result cuEventDestroy_v2(Handle handle) { return destroy<Event>(handle); }

Result cuStreamBeginCapture_v2(Handle handle, int mode) {
  return call([&] {
    Stream& stream = stream_of(handle);
    require(mode >= Capture::kGlobal && mode <= Capture::kRelaxed);
    require(&stream != &current_context().legacy_stream, STREAM_CAPTURE_UNSUPPORTED);
    require(!stream.capture, ILLEGAL_STATE);
    stream.capture = std::make_shared<Capture>(
        Capture{mode, std::this_thread::get_id(), {}, false, {{&stream, {}}}, &stream});
    std::erase_if(driver.captures, [](const auto& capture) { return capture.expired(); });
    driver.captures.push_back(stream.capture);
  });
}

Result cuStreamEndCapture(Handle handle, Handle* graph_handle) {
  return call([&] {
    Stream& stream = stream_of(handle);
    pointee(graph_handle) = 0;
    require(stream.capture != nullptr, ILLEGAL_STATE);
    if (stream.capture->origin != &stream) stream.capture->invalidate(STREAM_CAPTURE_UNMATCHED);
    if (stream.capture->mode != Capture::kRelaxed && stream.capture->thread != std::this_thread::get_id())
      stream.capture->invalidate(STREAM_CAPTURE_WRONG_THREAD);
    const auto capture = finish_capture(stream);
    require(!capture->invalidated, STREAM_CAPTURE_INVALIDATED);
    require(capture->behind[&stream].size() == capture->work.size(), STREAM_CAPTURE_UNJOINED);
    auto graph = std::make_unique<Graph>();
    graph->work = std::move(capture->work);
    *graph_handle = add_object(std::move(graph));
  });
}

Result cuGraphInstantiateWithFlags(Handle* handle, Handle graph, unsigned long long) {
  return call([&] {
    require(handle != nullptr);
    auto executable = std::make_unique<ExecutableGraph>();
    executable->work = current_object<Graph>(graph).work;
    *handle = add_object(std::move(executable));
  });
}

Result cuGraphLaunch(Handle handle, Handle stream) {
  return call([&] {
    const ExecutableGraph& graph = current_object<ExecutableGraph>(handle);
    if (const auto capture = stream_of(stream).capture) capture->invalidate(STREAM_CAPTURE_UNSUPPORTED);
    for (const Work& work : graph.work) work();
  });
}

Result cuGraphExecDestroy(Handle handle) { return destroy<ExecutableGraph>(handle); }
Result cuGraphDestroy(Handle handle) { return destroy<Graph>(handle); }

}  // extern "C"

}  // namespace stand_in
