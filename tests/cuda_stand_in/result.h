// The driver's results, with the numbers that cuda.h gives them.
#pragma once

#include <string>

#define FERRULE_CUDA_ERRORS(X)                                                            \
  X(INVALID_VALUE, 1, "invalid argument")                                                 \
  X(OUT_OF_MEMORY, 2, "out of memory")                                                    \
  X(NOT_INITIALIZED, 3, "the driver is not initialised")                                  \
  X(NO_DEVICE, 100, "there is no CUDA device")                                            \
  X(INVALID_DEVICE, 101, "invalid device ordinal")                                        \
  X(INVALID_CONTEXT, 201, "invalid device context")                                       \
  X(INVALID_PTX, 218, "the PTX did not compile")                                          \
  X(UNSUPPORTED_PTX_VERSION, 222, "the PTX is too new for the driver")                    \
  X(INVALID_HANDLE, 400, "invalid resource handle")                                       \
  X(ILLEGAL_STATE, 401, "the resource is in the wrong state")                             \
  X(NOT_FOUND, 500, "no symbol has that name")                                            \
  X(ILLEGAL_ADDRESS, 700, "a kernel used an illegal address")                             \
  X(CONTEXT_IS_DESTROYED, 709, "the context is destroyed")                                \
  X(HARDWARE_STACK_ERROR, 714, "a kernel overflowed its stack")                           \
  X(MISALIGNED_ADDRESS, 716, "a kernel used a misaligned address")                        \
  X(LAUNCH_FAILED, 719, "a kernel failed")                                                \
  X(STREAM_CAPTURE_UNSUPPORTED, 900, "not permitted while a stream is capturing")         \
  X(STREAM_CAPTURE_INVALIDATED, 901, "an earlier error invalidated the capture")          \
  X(STREAM_CAPTURE_MERGE, 902, "two captures would merge")                                \
  X(STREAM_CAPTURE_UNMATCHED, 903, "the capture began in another stream")                 \
  X(STREAM_CAPTURE_UNJOINED, 904, "the capture has a fork that is not joined")            \
  X(STREAM_CAPTURE_ISOLATION, 905, "a capture would depend on work outside it")           \
  X(STREAM_CAPTURE_IMPLICIT, 906, "the legacy stream would depend on a capturing stream") \
  X(CAPTURED_EVENT, 907, "the event was recorded in a capturing stream")                  \
  X(STREAM_CAPTURE_WRONG_THREAD, 908, "the capture began in another thread")

namespace stand_in {

enum Result : int {
  SUCCESS = 0,
#define X(name, number, text) name = number,
  FERRULE_CUDA_ERRORS(X)
#undef X
};

// Thrown anywhere; the call of the API that it reaches returns `result`.
struct Failure {
  Result result;
  std::string detail = "";
};

inline void require(bool condition, Result otherwise = INVALID_VALUE) {
  if (!condition) throw Failure{otherwise};
}

}  // namespace stand_in
