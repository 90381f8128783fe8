"""NAME_inline.h: a model inside the user's own loop."""

import re
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from resident_support import save_export
from source_support import STRICT, c_array

from support import execute, ferrule, node, save_model

W = np.random.default_rng(0).normal(size=(3, 200)).astype(np.float32) / 4
X = np.float32([0.5, -1.25, 1e6])


def closure(x):
    """With a loop that depends on data, and an angle that takes the slow path."""
    hidden = jnp.tanh((x * np.float32([1, 1, 1e-6])) @ W)
    halvings = jax.lax.while_loop(lambda v: v > 1, lambda v: v / 2, x[2])
    return hidden @ W.T * halvings + jnp.sin(x)


PROGRAM = """#include <stdio.h>
#include "net_inline.h"
#include "other_inline.h"
#include "net.h"
int main(void) {
  float x[3] = {0.5f, -1.25f, 1e6f}, y[3], jacobian[9];
  if (net_jacobian_inline(x, y, jacobian) || other_main_inline(x, x)) return 1;
  for (int i = 0; i < 3; ++i) printf("%.9g %.9g ", x[i], y[i]);
  for (int i = 0; i < 9; ++i) printf("%.9g ", jacobian[i]);
  return 0;
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inline")
    model = save_export(folder / "model", closure, X)
    ferrule("compile", model, "-o", folder / "net", "--emit", "c", "--derive", "jacobian")
    ferrule("compile", model, "-o", folder / "other", "--emit", "c", "--target", "native", "--threads", "2")
    return folder


@pytest.mark.parametrize(
    "compiler",
    [
        ["gcc", "-std=c99", "-O2", "-fopenacc", *STRICT],
        ["clang++-19", "-xc++", "-fsanitize=undefined", "-fno-sanitize-recover=all", *STRICT],
        ["clang-19", "-O2", "-ffast-math", "-fno-finite-math-only"],
        ["tcc"],
    ],
    ids=lambda words: words[0],
)
def test_two_headers_give_jaxs_values_and_derivatives(folder, tmp_path, compiler):
    (tmp_path / "main.c").write_text(PROGRAM)
    execute(
        *compiler, "-I", folder / "net", "-I", folder / "other", "main.c", "-lm", "-o", "main", cwd=tmp_path
    )
    printed = np.float32(execute(tmp_path / "main").stdout.split())
    want = np.concatenate([np.repeat(closure(X), 2), jax.jacfwd(closure)(X).ravel()])
    np.testing.assert_allclose(printed, want, 1e-4, 1e-5)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")
def test_on_a_gpu_the_weights_are_global_and_only_the_model_fuses(folder, tmp_path):
    kernel = (
        '#include "net_inline.h"\n__global__ void k(float* x) { net_jacobian_inline(x, x + 3, x + 6); }\n'
    )
    (tmp_path / "k.cu").write_text(kernel)
    nvcc = ["nvcc", "-Werror", "all-warnings", "-I", folder / "net", "-ptx", "k.cu", "-o", "-"]
    code = execute(*nvcc, cwd=tmp_path).stdout
    assert re.search(r"\.global .*net_inline_all", code) and ".const" not in code
    assert "fma.rn.f32" in code and "mul.f32" not in code
    assert "approx" not in execute(*nvcc, "--use_fast_math", cwd=tmp_path).stdout


def complaint(package, call=""):
    source = f'#include "net_inline.h"\nint main(void) {{ {call}; }}'
    return execute("cc", "-fsyntax-only", "-I", package, "-xc", "-", input=source, status=1).stderr


def test_an_open_size_is_refused_until_it_has_a_value(tmp_path):
    model = save_model(tmp_path / "m.onnx", [node("Neg", ["x"], ["y"])], {"x": ["n"]}, ["y"])
    ferrule("compile", model, "-o", tmp_path / "net", "--emit", "c")
    assert "--dim n=1" in complaint(tmp_path / "net")
    ferrule("compile", model, "-o", tmp_path / "net", "--emit", "c", "--dim", "n=5")
    assert "in  x: f32[5]" in (tmp_path / "net/net_inline.h").read_text()


def test_too_much_scratch_refuses_only_that_function(tmp_path):
    small = save_export(tmp_path / "small", jnp.tanh, X)
    large = save_export(
        tmp_path / "large", lambda x: jnp.cumsum(jnp.cumsum(x, 0), 1).T @ x, np.ones((300, 300), np.float32)
    )
    ferrule("compile", small, "-o", tmp_path / "net", "--emit", "c", f"--signature=large={large}")
    said = complaint(tmp_path / "net", "float x[3] = {0}; net_main_inline(x, x); net_large_inline(x, x)")
    assert re.search(r"no net_large_inline: it would need \d+ bytes of stack.*takes a workspace", said)
    assert "no net_main_inline" not in said
    ferrule("compile", small, "-o", tmp_path / "net", "--emit", "c", f"--signature=main_inline={small}")
    assert "names like 'main_inline'" in complaint(tmp_path / "net")


def with_routines(x):
    a = x[:49].reshape(7, 7)
    square = a @ a.T + 3 * jnp.eye(7, dtype=x.dtype)
    hermitian = square + 1j * (a - a.T)
    parts = [
        jnp.linalg.solve(square, a),
        jnp.linalg.eigvalsh(square),
        jnp.linalg.eigvalsh(hermitian),
        jnp.sort(jnp.linalg.eigvals(square).real),
        jnp.fft.rfft(x).imag,
        jnp.sort(x),
    ]
    return jnp.concatenate([part.ravel() for part in parts])


def test_factorisations_transforms_and_sorts_are_inline_too(tmp_path):
    x = np.random.default_rng(1).normal(size=300).astype(np.float32)
    want = with_routines(x)
    model = save_export(tmp_path / "model", with_routines, x)
    for name in ("net", "other"):
        ferrule("compile", model, "-o", tmp_path / name, "--emit", "c")
    text = (tmp_path / "net/net_inline.h").read_text()
    assert all(
        f"net_inline_{family}_" in text for family in ("dense_f32", "fourier", "order", "linear_algebra_c64")
    )
    headers = '#include "net/net_inline.h"\n#include "other/other_inline.h"\n'
    (tmp_path / "main.c").write_text(f"""{headers}#include <stdio.h>
    {c_array("x", x)}
    int main(void) {{
      float y[{want.size}];
      if (net_main_inline(x, y)) return 1;
      for (int i = 0; i < {want.size}; ++i) printf("%.9g ", y[i]);
      return 0;
    }}""")
    for compiler in (["gcc", "-std=c99", "-fopenacc"], ["clang++-19", "-xc++", "-O1"]):
        execute(*compiler, *STRICT, "main.c", "-lm", "-o", "main", cwd=tmp_path)
        np.testing.assert_allclose(np.float32(execute(tmp_path / "main").stdout.split()), want, 1e-4, 1e-4)
    if shutil.which("nvcc"):
        kernel = '#include "net/net_inline.h"\n__global__ void k(float* x) { net_main_inline(x, x + 300); }\n'
        (tmp_path / "k.cu").write_text(kernel)
        execute("nvcc", "-Werror", "all-warnings", "-c", "k.cu", cwd=tmp_path)


def test_no_macro_of_the_runtime_reaches_the_user(folder):
    defined = re.findall(r"#define (\w+)", (folder / "net/net_inline.h").read_text())
    assert [name for name in defined if not name.startswith(("net_", "FERRULE_PACKAGE_net_"))] == []
