/* Runs tasks on the host's threads. */
#ifndef FERRULE_RUNTIME_EXECUTOR_H
#define FERRULE_RUNTIME_EXECUTOR_H

#include "ferrule/abi.h"
#include "float_mode.h"

typedef void task_function(void* closure, int64_t index);

struct job {
  task_function* task;
  void* closure;
};

static void run_in_default_mode(void* job, int64_t index) {
  const float_mode host_mode = read_mode();
  write_mode(DEFAULT_MODE);
  ((struct job*)job)->task(((struct job*)job)->closure, index);
  write_mode(host_mode);
}

INLINED void run_on_executor(const ferrule_executor* executor, int64_t count, struct job job) {
  executor->parallel_for(executor->self, count, run_in_default_mode, &job);
}

#endif
