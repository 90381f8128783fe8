/* Calls a library that was compiled with --threads: from several threads at once, on the host's executor,
 * after a fork, and after loading it again. It prints how many threads the process has at each point. usage:
 * threaded_caller LIBRARY ROWS COLUMNS */
#include <dirent.h>
#include <dlfcn.h>
#include <fenv.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ferrule/abi.h"

static const ferrule_function_info* function;
static int64_t rows;
static size_t bytes;
static float* input;
static float* expected;

static void require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "%s\n", what);
  exit(1);
}

static void report_threads(const char* when) {
  int count = -2;
  usleep(20000); /* A joined thread may linger in the listing. */
  DIR* folder = opendir("/proc/self/task");
  while (readdir(folder) != NULL) ++count;
  closedir(folder);
  printf("%s %d\n", when, count);
  fflush(stdout);
}

static void* load(const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  require(library != NULL, "it does not load");
  const ferrule_library_info* (*describe)(void) = dlsym(library, "ferrule_library");
  function = describe()->functions[0];
  return library;
}

/* The first call gives the bits that all others must. */
static void* call(void* executor) {
  const size_t room = (size_t)function->workspace_bytes(&rows);
  ferrule_context context;
  ferrule_context_init(&context, malloc(room), room);
  context.executor = executor;
  for (int i = 0; i < 20; ++i) {
    void* output = calloc(bytes, 1);
    const void* given = input;
    require(function->call(&context, &rows, &given, &output) == FERRULE_OK, context.message);
    if (expected == NULL) expected = memcpy(malloc(bytes), output, bytes);
    require(memcmp(output, expected, bytes) == 0, "the bits differ");
    free(output);
  }
  free(context.workspace);
  return NULL;
}

static void backwards(void* tasks_run, int64_t count, void (*task)(void*, int64_t), void* closure) {
  fesetround(FE_UPWARD); /* A host's threads may be in any mode. */
  for (; count > 0; ++*(int*)tasks_run) task(closure, --count);
  fesetround(FE_TONEAREST);
}

int main(int count, char** words) {
  require(count == 4, "usage: threaded_caller LIBRARY ROWS COLUMNS");
  rows = atoi(words[2]);
  bytes = (size_t)rows * (size_t)atoi(words[3]) * sizeof(float);
  input = malloc(bytes);
  for (size_t i = 0; i < bytes / sizeof(float); ++i) input[i] = (float)(i % 101) / 101;

  void* library = load(words[1]);
  int tasks_run = 0;
  ferrule_executor executor = {sizeof executor, &tasks_run, backwards};
  call(&executor);
  require(tasks_run > 0, "the executor was not used");
  report_threads("executor");
  call(NULL);
  report_threads("pool");

  pthread_t callers[3];
  for (int i = 0; i < 3; ++i) pthread_create(&callers[i], NULL, call, NULL);
  for (int i = 0; i < 3; ++i) pthread_join(callers[i], NULL);
  if (fork() == 0) {
    call(NULL);
    return 0;
  }
  int status = 1;
  wait(&status);
  require(status == 0, "the call failed after a fork");

  dlclose(library);
  report_threads("unloaded");
  load(words[1]);
  call(NULL);
  report_threads("reloaded");
  return 0;
}
