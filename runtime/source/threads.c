/* Standard C has no threads, so a source package has only the host's. */
#include "../executor.h"

FERRULE_CALLED void ferrule_spread(ferrule_context* context, int64_t count, task_function* task,
                                   void* closure) {
  const struct job job = {task, closure};
  if (context->executor != NULL) {
    run_on_executor(context->executor, count, job);
  } else {
    for (int64_t i = 0; i < count; ++i) task(closure, i);
  }
}
