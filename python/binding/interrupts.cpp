#include "interrupts.hpp"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <future>
#include <thread>

#include "binding.hpp"

namespace ferrule::python {
namespace {

/// Longer than a step of training or control, and shorter than a person waits before pressing again.
constexpr long kGraceNanoseconds = 300'000'000;

enum class Watch : uint8_t { Off, On, Counting };

std::atomic<Watch> watch = Watch::Off;
int32_t cancelled = 0;
struct sigaction next_handler;
bool raises_keyboard_interrupt = false;
std::optional<timer_t> timer;
thread_local std::optional<bool> is_main;
std::atomic<int> abandoned_threads = 0;

bool is_main_thread() {
  if (!is_main) is_main = ::gettid() == ::getpid();
  return *is_main;
}

void set_timer(long nanoseconds) {
  const itimerspec once{.it_value = {.tv_nsec = nanoseconds}};
  ::timer_settime(*timer, 0, &once, nullptr);
}

/// The timer sends SIGINT too, which Python never sees.
void on_interrupt(int number, siginfo_t* info, void* context) {
  if (info->si_code == SI_TIMER && info->si_value.sival_ptr == &timer) {
    if (watch == Watch::Counting) __atomic_store_n(&cancelled, 1, __ATOMIC_RELAXED);
    return;
  }
  if (Watch expected = Watch::On; watch.compare_exchange_strong(expected, Watch::Counting))
    set_timer(kGraceNanoseconds);
  (next_handler.sa_flags & SA_SIGINFO) != 0 ? next_handler.sa_sigaction(number, info, context)
                                            : next_handler.sa_handler(number);
}

/// Each `signal.signal` takes this handler away, so each call looks. False if Python does not handle SIGINT.
bool install_handler() {
  // Only ever in front of Python's own, since a later library's handler may pass the signal back to this one.
  struct sigaction present{};
  ::sigaction(SIGINT, nullptr, &present);
  if (present.sa_sigaction != on_interrupt) {
    if (present.sa_handler == SIG_DFL || present.sa_handler == SIG_IGN) return false;
    if (next_handler.sa_handler != nullptr && next_handler.sa_handler != present.sa_handler) return false;
    const nb::module_ signals = nb::module_::import_("signal");
    raises_keyboard_interrupt = signals.attr("getsignal")(SIGINT).is(signals.attr("default_int_handler"));
    next_handler = present;
    present.sa_sigaction = on_interrupt;
    present.sa_flags &= ~SA_SIGINFO;
  }
  // Code that sets a handler of its own for a while, as readline does, puts this one back without its flags.
  if ((present.sa_flags & SA_SIGINFO) == 0) {
    present.sa_flags |= SA_SIGINFO;
    ::sigaction(SIGINT, &present, nullptr);
  }
  if (timer) return true;
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGINT;
  event.sigev_value.sival_ptr = &timer;
  if (timer_t made{}; ::timer_create(CLOCK_MONOTONIC, &event, &made) == 0) timer = made;
  return timer.has_value();
}

/// A thread that is still compiling would meet the destructors of its statics.
void leave_before_destructors() {
  if (abandoned_threads == 0) return;
  const auto leave = [](int status, void*) {
    std::fflush(nullptr);
    ::_exit(status);
  };
  ::on_exit(leave, nullptr);
}

}  // namespace

Interruption::Interruption(bool can_restart) {
  if (!is_main_thread() || !install_handler() || !(can_restart || raises_keyboard_interrupt)) return;
  __atomic_store_n(&cancelled, 0, __ATOMIC_RELAXED);
  flag_ = &cancelled;
  watch = Watch::On;
}

Interruption::~Interruption() {
  if (flag_ != nullptr && watch.exchange(Watch::Off) == Watch::Counting) set_timer(0);
}

void run_interruptibly(std::function<void(const std::function<bool()>&)> work) {
  if (!is_main_thread()) {
    const nb::gil_scoped_release unlocked;
    return work([] { return false; });
  }
  // Whichever side is the second to set it knows that the other has gone.
  const auto has_parted = std::make_shared<std::atomic<bool>>(false);
  std::packaged_task<void()> task([=, work = std::move(work)] { work([=] { return has_parted->load(); }); });
  std::future<void> done = task.get_future();
  std::thread worker([has_parted, task = std::move(task)]() mutable {
    std::exchange(task, {})();
    if (has_parted->exchange(true)) --abandoned_threads;
  });
  const auto is_done = [&] {
    const nb::gil_scoped_release unlocked;
    return done.wait_for(std::chrono::milliseconds(50)) == std::future_status::ready;
  };
  while (!is_done()) {
    if (PyErr_CheckSignals() == 0) continue;
    [[maybe_unused]] static const int registered = Py_AtExit(leave_before_destructors);
    if (!has_parted->exchange(true)) ++abandoned_threads;
    worker.detach();
    throw nb::python_error();
  }
  worker.join();
  done.get();
}

void forget_interruptions() {
  watch = Watch::Off;
  timer.reset();
  is_main.reset();
  abandoned_threads = 0;
}

}  // namespace ferrule::python
