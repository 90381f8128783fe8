"""The generated Fortran module, under gfortran's strictest checks and with floating-point traps on."""

import json

import numpy as np
import pytest

from support import SHARED, execute, ferrule, needs_shared, node, save_model

GFORTRAN = "gfortran -std=f2018 -Wall -Wextra -Werror -fopenmp -ffpe-trap=invalid,zero,overflow"


def run_fortran(folder, model, body, *options, status=0):
    ferrule("compile", model, "-o", folder / "net", *options)
    (folder / "user.f90").write_text(
        f"program user\nuse net\nimplicit none\ntype(net_model) :: model\n{body}\nend\n"
    )
    execute(*GFORTRAN.split(), "net/net.f90", "user.f90", "net/libnet.a", "-o", "user", cwd=folder)
    return execute(folder / "user", cwd=folder, status=status)


def numbers(done):
    return np.array(done.stdout.split(), float)


@pytest.fixture
def product(tmp_path):
    nodes = [node("MatMul", ["x", "w"], ["p"]), node("Log", ["p"], ["y"])]
    weights = {"w": np.arange(1, 13, dtype=np.float32).reshape(3, 4)}
    return save_model(tmp_path / "m.onnx", nodes, {"x": ["n", 3]}, ["y"], weights), weights["w"]


@pytest.mark.parametrize(("kind", "options"), [(4, []), (8, ["--io", "f64"])])
def test_dimensions_are_reversed_and_sections_copied(tmp_path, product, kind, options):
    body = f"""real({kind}) :: x(3, 2), y(4, 2), wide(5, 4), spread(8, 2)
        x = reshape([1, 2, 3, 4, 5, 6], [3, 2])
        call model%init(max_n=2)
        call model%main(x, y)
        wide = -1
        wide(::2, ::2) = x
        spread = 0
        call model%main(wide(::2, ::2), spread(::2, :))
        print *, y, spread(::2, :), sum(abs(spread(2::2, :)))
        call model%main(x(:, 1:0), y(:, 1:0))"""
    want = np.log(np.arange(1, 7).reshape(2, 3) @ product[1]).ravel()
    np.testing.assert_allclose(
        numbers(run_fortran(tmp_path, product[0], body, *options)), [*want, *want, 0], 1e-6
    )


def test_traps_of_the_host_do_not_fire_inside(tmp_path, product):
    body = """real :: x(3, 2), y(4, 2)
        x(:, 1) = 0
        x(:, 2) = -1
        call model%init(max_n=2)
        call model%main(x, y)
        print *, y(1, :)"""
    np.testing.assert_array_equal(numbers(run_fortran(tmp_path, product[0], body)), [-np.inf, np.nan])


def test_a_wrong_shape_gives_a_status_or_stops(tmp_path, product):
    body = """real :: x(2, 3) = 1, y(4, 3)
        integer :: status
        call model%init(max_n=-1, status=status)
        print '(i0, 1x, a)', status, trim(model%message())
        call model%init(max_n=3)
        call model%main(x, y, status)
        print '(i0, 1x, a)', status, trim(model%message())
        call model%main(transpose(x), y)"""
    done = run_fortran(tmp_path, product[0], body, status=1)
    assert done.stdout.splitlines() == [
        "2 a limit is negative or too large",
        "2 'x' has the shape (2, 3), but must have (3, 3)",
    ]
    assert "net: 'y' has the shape (4, 3), but must have (4, 2)" in done.stderr


def test_each_openmp_thread_has_a_model(tmp_path, product):
    body = """real :: x(3, 50, 64), y(4, 50, 64), serial(4, 50)
        integer :: i
        call random_number(x)
        x = x + 1
        call model%init(max_n=50)
        !$omp parallel do num_threads(4) firstprivate(model)
        do i = 1, 64
          call model%main(x(:, :, i), y(:, :, i))
        end do
        do i = 1, 64
          call model%main(x(:, :, i), serial)
          print *, maxval(abs(serial - y(:, :, i)))
        end do"""
    np.testing.assert_array_equal(numbers(run_fortran(tmp_path, product[0], body)), np.zeros(64))


def test_hostile_names_and_size_expressions(tmp_path):
    names = ["size", "Size", "x\n! & 'y\"", "é" * 90, "a" * 70, "a" * 71, "net", "_", "c_float", "status"]
    nodes = [node("Sum", names, ["total"]), node("Slice", ["total", "one", "end", "zero", "two"], ["self"])]
    weights = {"one": [1], "end": [2**62], "zero": [0], "two": [2]}
    model = save_model(tmp_path / "m.onnx", nodes, {name: ["N"] for name in names}, ["self"], weights)
    body = f"""real :: x(5) = [1, 2, 3, 4, 5], y(2)
        call model%init(5)
        call model%main({"x, " * len(names)}y)
        print *, y"""
    np.testing.assert_array_equal(numbers(run_fortran(tmp_path, model, body)), [20, 40])


@needs_shared
@pytest.mark.parametrize(("kind", "options"), [(4, []), (8, ["--precision", "f64"])])
def test_qlknn_with_its_jacobian(tmp_path, kind, options):
    folder = SHARED / "cases/qlknn"
    np.savetxt(tmp_path / "x.txt", np.load(folder / "inputs.npz")["arr_0"])

    def arguments(rows):
        return ", &\n".join(
            [f"x(:, :{rows})"]
            + [f"y(:, :{rows}, {i})" for i in range(1, 9)]
            + [f"slopes(:, :, :{rows}, {i})" for i in range(1, 9)]
        )

    body = f"""real({kind}) :: x(10, 25), y(1, 25, 8), slopes(10, 1, 25, 8)
        open (10, file="x.txt")
        read (10, *) x
        call model%init(max_batch_size=25)
        call model%batch_jacobian({arguments(0)})
        call model%batch_jacobian({arguments(25)})
        print *, y, slopes"""
    got = numbers(run_fortran(tmp_path, folder / "model.onnx", body, "--derive", "batch_jacobian", *options))
    want = np.concatenate(
        [array.ravel() for array in np.load(folder / "expected_batch_jacobian.npz").values()]
    )
    case = json.loads((folder / "case.json").read_text())
    np.testing.assert_allclose(got, want, case["rtol"], case["atol"])
