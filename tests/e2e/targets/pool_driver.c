/* Drives runtime/threads.c, as a shared library of its own, for ThreadSanitizer to watch. Tasks touch plain
 * memory, so any ordering that the pool fails to give is a reported race.
 * usage: pool_driver LIBRARY [race] */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "ferrule/abi.h"

enum { TASKS = 4, CALLERS = 3, ROUNDS = 200, PAUSE_US = 100000 };

static void (*spread)(ferrule_context*, int64_t, void (*)(void*, int64_t), void*);
static int lets_tasks_race;

struct work {
  pthread_t caller;
  int awaits_help;
  int helped;
  long given;
  long results[TASKS];
};

static void require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "%s\n", what);
  exit(1);
}

/* The flag is relaxed, so that it orders nothing. */
static void task(void* closure, int64_t index) {
  struct work* work = closure;
  work->results[lets_tasks_race ? 0 : index] += work->given + index;
  if (!pthread_equal(pthread_self(), work->caller)) __atomic_store_n(&work->helped, 1, __ATOMIC_RELAXED);
  for (int waited = 0; work->awaits_help && !__atomic_load_n(&work->helped, __ATOMIC_RELAXED); ++waited) {
    require(waited < 60000, "no worker woke up");
    usleep(1000);
  }
}

static void call(long given, int awaits_help) {
  ferrule_context context;
  ferrule_context_init(&context, NULL, 0);
  struct work* work = malloc(sizeof *work);
  *work = (struct work){.caller = pthread_self(), .awaits_help = awaits_help, .given = given};
  spread(&context, TASKS, task, work);
  for (int i = 0; i < TASKS && !lets_tasks_race; ++i)
    require(work->results[i] == given + i, "a task did not run exactly once");
  free(work);
}

static void* call_often(void* unused) {
  for (long round = 1; round <= ROUNDS; ++round) call(round, 0);
  return unused;
}

static void call_at_once(void) {
  pthread_t callers[CALLERS];
  for (int i = 0; i < CALLERS; ++i) pthread_create(&callers[i], NULL, call_often, NULL);
  for (int i = 0; i < CALLERS; ++i) pthread_join(callers[i], NULL);
}

int main(int count, char** words) {
  lets_tasks_race = count > 2;
  for (int load = 0; load < 4; ++load) {
    void* library = dlopen(words[1], RTLD_NOW);
    require(library != NULL, "it does not load");
    spread = dlsym(library, "ferrule_spread");
    call_at_once(); /* They also compete to start the workers. */
    for (int i = 0; i < 3; ++i) {
      call(1, 1);
      usleep(i * PAUSE_US / 2); /* The workers spin, or fall asleep. */
      call(2, 1);
    }
    call_at_once();
    if (load % 2 == 1) usleep(PAUSE_US);
    dlclose(library);
  }
  return 0;
}
