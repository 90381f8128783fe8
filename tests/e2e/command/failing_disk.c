/* For LD_PRELOAD. It counts the calls that change files, and from the FAIL_AT-th on, gives ENOSPC; or, with
 * FAIL_SIGNAL, sends that signal just before that call. With FAIL_EXCHANGE, two folders cannot be exchanged,
 * as on NFS. It prints "reached" once it strikes. */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static int setting(const char* name) {
  const char* text = getenv(name);
  return text == NULL ? 0 : atoi(text);
}

static bool is_full(void) {
  static int calls;
  if (++calls == setting("FAIL_AT")) {
    NEXT(write)(STDOUT_FILENO, "reached", 7);
    kill(getpid(), setting("FAIL_SIGNAL"));
  }
  if (calls < setting("FAIL_AT") || setting("FAIL_SIGNAL") != 0) return false;
  errno = ENOSPC;
  return true;
}

static bool is_file(int descriptor) {
  struct stat status;
  return descriptor > STDERR_FILENO && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ssize_t write(int file, const void* bytes, size_t count) {
  return is_file(file) && is_full() ? -1 : NEXT(write)(file, bytes, count);
}

ssize_t writev(int file, const struct iovec* parts, int count) {
  return is_file(file) && is_full() ? -1 : NEXT(writev)(file, parts, count);
}

int fsync(int file) { return is_full() ? -1 : NEXT(fsync)(file); }

int mkdir(const char* path, mode_t mode) { return is_full() ? -1 : NEXT(mkdir)(path, mode); }

/* These take no room, so only a signal comes between them. */
static void interrupt(void) {
  if (setting("FAIL_SIGNAL") != 0) is_full();
}

int rename(const char* from, const char* to) {
  interrupt();
  return NEXT(rename)(from, to);
}

int unlinkat(int folder, const char* path, int flags) {
  interrupt();
  return NEXT(unlinkat)(folder, path, flags);
}

int renameat2(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) {
  interrupt();
  if (setting("FAIL_EXCHANGE") == 0) return NEXT(renameat2)(from_folder, from, to_folder, to, flags);
  errno = EINVAL;
  return -1;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
