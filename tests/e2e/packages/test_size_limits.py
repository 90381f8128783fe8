"""The limits of NAME.hpp and NAME.f90: every call within them works, and absurd ones give an error."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export
from resident_support import run_program, save_export
from test_fortran import numbers, run_fortran

from support import ferrule, node, save_model


def tail(x, skipped):
    return jnp.cumsum(jnp.cumsum(x[skipped.shape[0] :])[::-1]).sum()


def correlation(x, kernel):
    """Its table is largest where the kernel is half as long as `x`."""
    table = jnp.cumsum(jnp.outer(x[kernel.shape[0] :], kernel), 0)
    return jnp.cumsum(table, 1).max()


@pytest.fixture(params=[tail, correlation])
def shrinking(request, tmp_path):
    n, m = export.symbolic_shape("n, m", constraints=["n >= m + 1"])
    specs = [jax.ShapeDtypeStruct((size,), np.float32) for size in (n, m)]
    want = [request.param(np.ones(100, "f"), np.ones(count, "f")) for count in (99, 50, 1)]
    return save_export(tmp_path / "m.jaxexport", request.param, *specs), want


def test_a_workspace_that_shrinks_as_a_size_grows_in_cpp(shrinking, tmp_path):
    ferrule("compile", shrinking[0], "-o", tmp_path / "net")
    source = r"""#include <cstdio>
    #include "net.hpp"
    int main() {
      if (net_main_workspace_bytes(100, 50) <= net_main_workspace_bytes(100, 99)) return 1;
      net::Model model({.max_n = 100, .max_m = 99});
      for (int count : {99, 50, 1}) {
        std::vector<float> x(100, 1), other(count, 1), y(1);
        model(x, other, y);
        std::printf("%.1f ", y[0]);
      }
    }"""
    assert [float(word) for word in run_program(source, tmp_path / "net").split()] == shrinking[1]


def test_a_workspace_that_shrinks_as_a_size_grows_in_fortran(shrinking, tmp_path):
    body = """real :: x(1000) = 1, y
        integer :: i, status, counts(3) = [99, 50, 1]
        call model%init(max_n=100, max_m=99)
        do i = 1, 3
          call model%main(x(:100), x(:counts(i)), y)
          print *, y
        end do
        call model%main(x, x(:500), y, status)
        print *, status"""
    assert numbers(run_fortran(tmp_path, shrinking[0], body)).tolist() == [*shrinking[1], 5]


@pytest.fixture
def flattening(tmp_path):
    nodes = [node("Flatten", ["x"], ["y"], axis=3)]
    return save_model(tmp_path / "m.onnx", nodes, {"x": ["a", "b", "c", "d"]}, ["y"])


def test_products_beyond_64_bits_in_cpp(flattening, tmp_path):
    ferrule("compile", flattening, "-o", tmp_path / "net")
    source = r"""#include <cstdio>
    #include "net.hpp"
    int main() {
      const int64_t n = 1 << 22;
      const net::Limits all[] = {{n, n, n, 1}, {n, n, n, 0}, {INT64_MAX, 1, 1, 1}, {n, 0, n, n}};
      for (net::Limits limits : all) try {
        std::vector<float> none;
        net::Model model(limits);
        model(limits.max_a, limits.max_b, limits.max_c, limits.max_d, none, none);
        std::puts("fine");
      } catch (const ferrule::Error& error) {
        std::puts(error.what());
      }
    }"""
    refused = "net: a limit is negative or too large"
    assert run_program(source, tmp_path / "net").splitlines() == [refused, refused, refused, "fine"]


def test_products_beyond_64_bits_in_fortran(flattening, tmp_path):
    body = """integer, parameter :: n = 2**22
        real, allocatable :: x(:, :, :, :), y(:, :)
        integer :: status
        call model%init(n, n, n, 1, status)
        print *, status
        call model%init()
        allocate(x(0, n, n, n), y(0, 0))
        call model%main(x, y, status)
        print *, status"""
    assert numbers(run_fortran(tmp_path, flattening, body)).tolist() == [2, 2]
