"""Builds source packages, and programs that check them on any system."""

import numpy as np

from support import execute, ferrule, node, save_model

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]

CHECKER = """#include <stdio.h>
#include "net.h"

static char workspace[1 << 22];
static int wrong;

static void compare(const float* got, const float* want, int count) {{
  for (int i = 0; i < count; ++i) {{
    const float limit = {atol}f + {rtol}f * (want[i] < 0 ? -want[i] : want[i]);
    wrong += !(got[i] - want[i] <= limit && want[i] - got[i] <= limit);
  }}
}}

int main(void) {{
  ferrule_context context;
  ferrule_context_init(&context, workspace, sizeof workspace);
{calls}
  printf("%d wrong", wrong);
  return 0;
}}
"""


# For the package of `emit_residents`. It prints three times the first weight.
RESIDENTS = r"""#include <stdio.h>
#include "net.h"
int main(void) {
  static char room[net_main_WORKSPACE_BYTES];
  const float x[24] = {1};
  ferrule_context context;
  ferrule_context_init(&context, room, sizeof room);
  if (net_weights_load(&context, "missing", &context.weights) != FERRULE_BAD_FILE) return 1;
  if (net_weights_load(&context, "net/params.safetensors", &context.weights)) return 2;
  if (net_state_create(&context, &context.state)) return 3;
  for (int i = 0; i < 2; ++i) {
    if (net_main(&context, x) || net_state_save(&context, context.state, "state")) return 4;
  }
  net_state_reset(context.state);
  if (net_state_restore(&context, context.state, "state") || net_main(&context, x)) return 5;
  printf("%.9g", *(float*)net_state_array(context.state, 0));
  net_state_release(context.state);
  net_weights_release(context.weights);
  return 0;
}
"""


def emit_residents(folder, weights):
    nodes = [node("MatMul", ["x", "w"], ["a"]), node("Add", ["total", "a"], ["next"])]
    model = save_model(folder / "m.onnx", nodes, {"x": [1, 24], "total": [1, 24]}, ["next"], {"w": weights})
    ferrule(
        "compile",
        model,
        "-o",
        folder / "net",
        "--emit",
        "c",
        "--weights",
        "separate",
        "--state",
        "total=next",
    )
    return folder / "net"


def c_array(name, values):
    return f"static const float {name}[] = {{{', '.join(f'{x:.9e}f' for x in np.ravel(values))}}};\n"


def checker(runs, rtol, atol):
    """A C program that prints "0 wrong". Each run is (function, sizes, inputs, expected outputs), in f32."""
    calls = ""
    for function, sizes, inputs, outputs in runs:
        calls += "{\n" + "".join(c_array(f"x{i}", x) for i, x in enumerate(inputs))
        calls += "".join(
            c_array(f"w{i}", y) + f"static float y{i}_[{y.size}];\n" for i, y in enumerate(outputs)
        )
        arrays = [f"x{i}" for i in range(len(inputs))] + [f"y{i}_" for i in range(len(outputs))]
        calls += f"if (net_{function}(&context, {', '.join([*map(str, sizes), *arrays])})) return 1;\n"
        calls += "".join(f"compare(y{i}_, w{i}, {y.size});\n" for i, y in enumerate(outputs)) + "}\n"
    return CHECKER.format(calls=calls, rtol=rtol, atol=atol)


def sources(package):
    return sorted(package.glob("*.c"))


def run_with(package, source, *compiler):
    """Builds a program from `source` and all the package's files, and returns what it prints."""
    folder = package.parent
    (folder / "main.c").write_text(source)
    execute(*compiler, "-I", package, "main.c", *sources(package), "-lm", "-o", "main", cwd=folder)
    return execute(folder / "main", cwd=folder).stdout
