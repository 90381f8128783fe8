/* How the command talks to a runner: a static program that calls one function of a library on another
 * machine. The request is the end of the runner's standard input, and the reply is its standard output. Both
 * machines are little-endian. */
#pragma once

#include <stdint.h>

enum { RUNNER_ALIGNMENT = 64, RUNNER_MOST_SAMPLES = 20000, RUNNER_MOST_FINDINGS = 64 };

#define RUNNER_MAGIC "\177ferrule reply\n"

/* The last bytes of the request. Before it lie the inputs, each padded to
 * RUNNER_ALIGNMENT, and then the padded lengths of the inputs and of the outputs, as int64_t. */
struct runner_request {
  int64_t inputs_offset;
  int64_t function;
  int64_t times_calls;
};

/* After RUNNER_MAGIC, with its terminator. The padded outputs follow if the status is 0. */
struct runner_reply {
  int64_t status;
  char message[512];
  int64_t found_sizes[RUNNER_MOST_FINDINGS];
  int64_t group; /* calls in each sample */
  int64_t sample_count;
  int64_t nanoseconds[RUNNER_MOST_SAMPLES];
};
