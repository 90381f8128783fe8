/* A real-time loop round a recurrent cell whose memory stays in the library. Before the loop it asks Linux to
 * kill the process on any system call but reading the clock, writing and leaving.
 *
 *   python export.py .
 *   ferrule compile cell.jaxexport -o cell --state memory=result.memory
 *   cc -I cell stream.c cell/libcell.a -o stream && ./stream signal.bin
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "cell.h"

enum { FRAME = 16, FRAMES = 10000 };

static struct {
  float frame[FRAME];
  float expected_level;
} recording[FRAMES];
static unsigned char workspace[cell_main_WORKSPACE_BYTES];

#define ALLOW(call) \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static int forbid_system_calls(void) {
  struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                ALLOW(SYS_clock_gettime), ALLOW(SYS_write), ALLOW(SYS_exit_group),
                                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
  const struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

int main(int count, char** words) {
  FILE* file = count == 2 ? fopen(words[1], "rb") : NULL;
  if (file == NULL || fread(recording, sizeof recording, 1, file) != 1) {
    fputs("usage: stream signal.bin\n", stderr);
    return 1;
  }
  ferrule_context context;
  ferrule_context_init(&context, workspace, sizeof workspace);
  ferrule_status status = cell_state_create(&context, &context.state);
  printf("system calls are "); /* The first use of a stream makes some of its own. */
  puts(forbid_system_calls() ? "forbidden" : "not policed here");
  double longest = 0;
  float largest_error = 0;
  for (int i = 0; i < FRAMES && status == FERRULE_OK; ++i) {
    float level;
    const double start = microseconds();
    status = cell_main(&context, recording[i].frame, &level);
    const double time = microseconds() - start;
    const float error = __builtin_fabsf(level - recording[i].expected_level);
    if (time > longest) longest = time;
    if (!(error <= largest_error)) largest_error = error;
  }
  if (status != FERRULE_OK) printf("%s\n", context.message);
  printf("the worst of %d calls took %.1f us; the largest error against JAX is %.1e\n", FRAMES, longest,
         largest_error);
  fflush(stdout);
  _exit(status);
}
