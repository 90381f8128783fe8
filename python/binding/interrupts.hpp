// Ctrl-C while native code runs. Python only notes a signal, and handles it once that code has returned.
#pragma once

#include <cstdint>
#include <functional>

namespace ferrule::python {

/// For one call, made with the interpreter's lock held. On the main thread, its flag is set a moment after
/// SIGINT, so that a call which is about to end does so, and leaves its state whole.
class Interruption {
 public:
  /// A call that `can_restart` also makes way for a handler of the user's, which need not raise.
  explicit Interruption(bool can_restart);
  Interruption(const Interruption&) = delete;
  ~Interruption();

  /// For a context's `cancel`.
  const volatile int32_t* flag() const { return flag_; }

 private:
  const volatile int32_t* flag_ = nullptr;
};

/// Runs `work` without the interpreter's lock. If a signal's handler raises meanwhile, that exception comes
/// at once, and `work` goes on alone: it must own all that it uses, and should end when `is_abandoned` says
/// so.
void run_interruptibly(std::function<void(const std::function<bool()>& is_abandoned)> work);

/// For the child of a fork, which has one thread and no timer.
void forget_interruptions();

}  // namespace ferrule::python
