/* The threads of a library that was compiled for more than one. They start at the first call that needs them,
 * and stop when the library is unloaded. The caller claims tasks like any worker, so a call also completes if
 * they could not start, are serving another call, or were lost in a fork. */
#include <stdbool.h>

#include "executor.h"

/* The runtime is built with no system headers; these are Linux's declarations. */
typedef unsigned long pthread_t;
int pthread_create(pthread_t* thread, const void* attributes, void* (*start)(void*), void* argument);
int pthread_join(pthread_t thread, void** result);
int getpid(void);
int sched_yield(void);
long syscall(long number, ...);

#if defined(__x86_64__)
enum { SYS_FUTEX = 202 };
#define RELAX() __asm__ volatile("pause")
#else
enum { SYS_FUTEX = 98 };
#define RELAX() __asm__ volatile("isb")
#endif

/* Waking a sleeper takes tens of microseconds, so a worker spins for a few hundred before it sleeps. */
enum { FUTEX_WAIT_PRIVATE = 128, FUTEX_WAKE_PRIVATE = 129, MOST_THREADS = 256, SPINS = 20000 };

static struct {
  _Alignas(64) uint32_t unclaimed; /* tasks; all ones once the library is being unloaded */
  struct job job;
  _Alignas(64) uint32_t unfinished;
  _Alignas(64) uint32_t sleepers;
  bool busy;
  int process; /* the one that started the threads */
  int count;
  pthread_t threads[MOST_THREADS];
} pool;

#define LOAD(field) __atomic_load_n(&pool.field, __ATOMIC_SEQ_CST)
#define STORE(field, value) __atomic_store_n(&pool.field, value, __ATOMIC_SEQ_CST)
#define ADD(field, value) __atomic_add_fetch(&pool.field, value, __ATOMIC_SEQ_CST)

/* False if there was no task to claim. */
static bool work_on_one(void) {
  uint32_t left = LOAD(unclaimed);
  do {
    if (left == 0 || left == UINT32_MAX) return false;
  } while (!__atomic_compare_exchange_n(&pool.unclaimed, &left, left - 1, true, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST));
  pool.job.task(pool.job.closure, left);
  ADD(unfinished, -1);
  return true;
}

static void* serve(void* unused) {
  write_mode(DEFAULT_MODE);
  for (int idle = 0; LOAD(unclaimed) != UINT32_MAX;) {
    if (work_on_one()) {
      idle = 0;
    } else if (++idle < SPINS) {
      RELAX();
    } else {
      ADD(sleepers, 1);
      syscall(SYS_FUTEX, &pool.unclaimed, FUTEX_WAIT_PRIVATE, 0, NULL);
      ADD(sleepers, -1);
      idle = 0;
    }
  }
  return unused;
}

static void publish(uint32_t unclaimed) {
  STORE(unclaimed, unclaimed);
  if (LOAD(sleepers) > 0) syscall(SYS_FUTEX, &pool.unclaimed, FUTEX_WAKE_PRIVATE, MOST_THREADS);
}

/* src/lower/interface/threads.cpp makes this the library's destructor. */
void ferrule_stop_threads(void) {
  if (pool.count == 0 || pool.process != getpid()) return;
  /* A call that is under way as the process exits keeps its threads. */
  if (__atomic_exchange_n(&pool.busy, true, __ATOMIC_ACQUIRE)) return;
  publish(UINT32_MAX);
  for (int i = 0; i < pool.count; ++i) pthread_join(pool.threads[i], NULL);
}

void ferrule_spread(ferrule_context* context, int64_t count, task_function* task, void* closure) {
  const struct job job = {task, closure};
  if (context->executor != NULL) {
    run_on_executor(context->executor, count, job);
    return;
  }
  if (__atomic_exchange_n(&pool.busy, true, __ATOMIC_ACQUIRE)) {
    for (int64_t i = 0; i < count; ++i) task(closure, i);
    return;
  }
  if (pool.process == 0) {
    pool.process = getpid();
    while (pool.count < count - 1 && pthread_create(&pool.threads[pool.count], NULL, serve, NULL) == 0)
      ++pool.count;
  }
  pool.job = job;
  STORE(unfinished, count - 1);
  publish(count - 1);
  /* The caller keeps the first share, so that from kernel to kernel its data stays in its cache. */
  task(closure, 0);
  for (int idle = 0; LOAD(unfinished) > 0;) {
    if (work_on_one()) continue;
    if (++idle < SPINS) {
      RELAX();
    } else {
      sched_yield();
    }
  }
  __atomic_store_n(&pool.busy, false, __ATOMIC_RELEASE);
}
