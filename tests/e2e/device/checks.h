/* What both callers share. Their package, `net`, gives y = reverse(x) + 1 for an f32[n]. */
#ifndef CHECKS_H
#define CHECKS_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "net.h"

enum { N = 300 };
static ferrule_context context;
static float host[N];

#define CHECK(condition) \
  ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, context.message), exit(1)))
#define REFUSED(call, status, words) CHECK((call) == (status) && strstr(context.message, words) != NULL)

static void fill(float* array) {
  for (int i = 0; i < N; ++i) host[i] = (float)i;
  CHECK(net_device_upload(&context, array, host, sizeof host) == FERRULE_OK);
}

static void expect_one_step(const float* array) {
  CHECK(net_device_download(&context, host, array, sizeof host) == FERRULE_OK);
  for (int i = 0; i < N; ++i) CHECK(host[i] == (float)(N - i));
}

#endif
