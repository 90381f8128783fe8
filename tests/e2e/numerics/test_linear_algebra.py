"""JAX's linear algebra, compiled, against JAX. A factor that is not unique is judged by what it satisfies."""

import platform

import jax
import jax.numpy as jnp
import jax.scipy.linalg as jsl
import numpy as np
import pytest
from derivative_support import Reference, save_export
from jax import lax
from jax_support import check_against_jax

from support import call, ferrule

TYPES = [np.float32, np.float64, np.complex64, np.complex128]


def matrices(dtype, *shape, seed=0):
    random = np.random.default_rng(seed)
    values = random.normal(size=shape) + 1j * random.normal(size=shape)
    return (values if np.issubdtype(dtype, np.complexfloating) else values.real).astype(dtype)


def adjoint(a):
    return jnp.swapaxes(a, -1, -2).conj()


def tolerance(dtype, n):
    return 100 * (n + 1) * np.finfo(dtype).eps


def direct(a, b):
    n = a.shape[-1]
    dominant = a / jnp.sqrt(n + 1.0).astype(a.dtype) + 3 * jnp.eye(n, dtype=a.dtype)
    solves = [
        lax.linalg.triangular_solve(dominant, b, left_side=True, lower=False),
        lax.linalg.triangular_solve(dominant, adjoint(b), lower=True, transpose_a=True, conjugate_a=True),
        lax.linalg.triangular_solve(dominant / 4, b, left_side=True, transpose_a=True, unit_diagonal=True),
    ]
    return jnp.linalg.cholesky(dominant @ adjoint(dominant)), lax.linalg.lu(a), jnp.linalg.qr(a), solves


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [(dtype, shape) for dtype in TYPES for shape in [(3, 3), (2, 9, 9)]]
    + [(np.float64, shape) for shape in [(1, 1), (5, 4, 4), (150, 150), (9, 33, 33)]]
    + [(np.float32, shape) for shape in [(21, 6, 6), (2, 77, 77)]]
    + [(np.complex128, (2, 70, 70)), (np.complex64, (40, 40))],
)
def test_direct_methods(tmp_path, dtype, shape):
    arguments = matrices(dtype, *shape), matrices(dtype, *shape[:-1], 2, seed=1)
    check_against_jax(tmp_path, direct, arguments, tolerance(dtype, shape[-1]))


def singular(a):
    u, s, vh = jnp.linalg.svd(a, full_matrices=False)
    full_u, _, full_vh = jnp.linalg.svd(a)
    values = jnp.linalg.svd(a, compute_uv=False)
    return s, values, (u * s[..., None, :]) @ vh, adjoint(full_u) @ full_u, full_vh @ adjoint(full_vh)


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [(dtype, shape) for dtype in TYPES for shape in [(2, 7, 5), (2, 4)]]
    + [(np.float64, shape) for shape in [(4, 1), (1, 3), (80, 100), (100, 70), (150, 41)]],
)
def test_rectangular(tmp_path, dtype, shape):
    def function(a):
        return singular(a), lax.linalg.lu(a), jnp.linalg.qr(a, "complete"), jsl.qr(a, pivoting=True)

    check_against_jax(tmp_path, function, [matrices(dtype, *shape)], tolerance(dtype, max(shape)))


def spectral(a):
    eye = jnp.eye(a.shape[-1], dtype=a.dtype)
    w, v = jnp.linalg.eigh(a, UPLO="U", symmetrize_input=False)
    values, left, right = lax.linalg.eig(a)
    t, z = jsl.schur(a, output="complex" if jnp.iscomplexobj(a) else "real")
    return (
        (w, (v * w[..., None, :]) @ adjoint(v), adjoint(v) @ v),
        (a @ right - right * values[..., None, :], adjoint(left) @ a - values[..., None] * adjoint(left)),
        (jnp.linalg.norm(right, axis=-2), jnp.linalg.norm(left, axis=-2), values.sum(-1)),
        (z @ t @ adjoint(z), adjoint(z) @ z - eye, jnp.tril(t, -2)),
        singular(a),
    )


def awkward_matrices(dtype, n):
    """Ones on which the iterations stall, divide by zero or underflow unless they take care."""
    random = matrices(dtype, 3, n, n)
    graded = np.logspace(0, -12, n)
    return np.stack(
        [
            *random,
            np.zeros((n, n)),
            np.eye(n),
            np.ones((n, n)),
            np.roll(np.eye(n), 1, 0),
            np.eye(n, k=1),
            np.eye(n) + np.eye(n, k=-1),
            np.eye(n, k=1) - np.eye(n, k=-1),
            random[0][:, :1] @ random[1][:1],
            random[0] * graded * graded[:, None],
        ]
    ).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "n"),
    [(dtype, 6) for dtype in TYPES] + [(np.float64, n) for n in (1, 2, 40)] + [(np.float32, 70)],
)
def test_spectra(tmp_path, dtype, n):
    check_against_jax(tmp_path, spectral, [awkward_matrices(dtype, n)], tolerance(dtype, n))


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_eigenvalues_alone(tmp_path, dtype):
    def function(a):
        values = jnp.linalg.eigvals(a)
        return jnp.sort(abs(values)), jnp.sort(values.real)

    a = matrices(dtype, 2, 45, 45)
    a[1, 20:, :20] = 0
    check_against_jax(tmp_path, function, [a], tolerance(dtype, 45))


def with_spectrum(values):
    q, _ = np.linalg.qr(matrices(np.float64, len(values), len(values)))
    return (q * values) @ q.T


@pytest.mark.parametrize(("dtype", "target"), [(np.float32, "native"), (np.float64, "x86-64-v2")])
def test_close_values_keep_their_vectors_apart(tmp_path, dtype, target):
    """Dividing a band and merging the halves is hardest where values repeat, or nearly do."""

    def function(a):
        w, v = jnp.linalg.eigh(a)
        return w, jnp.linalg.eigvalsh(a), (v * w[..., None, :]) @ adjoint(v), adjoint(v) @ v, singular(a)

    n = 130
    steps, eps = np.arange(n), np.finfo(dtype).eps
    beside = np.eye(n, k=1) + np.eye(n, k=-1)
    hard = [
        with_spectrum(steps % 3 - 1.0),
        with_spectrum(1 + steps * eps),
        with_spectrum(1 + steps * np.sqrt(eps)),
        with_spectrum(np.logspace(0, -20, n)),
        with_spectrum(1.0 * (steps == 0)),
        (np.diag(abs(steps % 21 - 10.0)) + beside) / 10,
        np.eye(n) - beside / 2,
        np.eye(n) + beside * eps,
    ]
    flags = ["--target", target] if platform.machine() == "x86_64" else []
    check_against_jax(
        tmp_path, function, [np.stack(hard).astype(dtype)], tolerance(dtype, n) / 20, flags=flags
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_problem_of_a_batch_fails_alone(tmp_path, dtype):
    def function(a, b):
        band = lax.linalg.tridiagonal_solve(a[:, 0].at[:, 0].set(0), a[:, 1], a[:, 2].at[:, -1].set(0), b)
        return jnp.linalg.cholesky(a), jnp.linalg.solve(a, b), jnp.linalg.eigvalsh(a), band

    a = matrices(dtype, 19, 7, 7)
    a = a @ a.swapaxes(1, 2) + 7 * np.eye(7, dtype=dtype)
    a[3], a[17] = -a[3], np.nan
    check_against_jax(tmp_path, function, [a, matrices(dtype, 19, 7, 2)], tolerance(dtype, 7))


def filter_steps(a, b):
    def step(p, _):
        s = a @ p @ a.T + jnp.eye(len(a), dtype=a.dtype)
        gain = jsl.cho_solve((jnp.linalg.cholesky(s), True), b @ b.T)
        band = lax.linalg.tridiagonal_solve(s[0].at[0].set(0), s[1] + 9, s[2].at[-1].set(0), gain)
        w, v = jnp.linalg.eigh(s)
        mixed = jnp.linalg.solve(a + 3 * s, band) + (v / w) @ v.T
        return mixed @ mixed.T, lax.linalg.lu(a @ gain + s)[1:]

    return lax.scan(step, b @ b.T, length=3)


@pytest.mark.parametrize(("dtype", "target"), [(np.float32, "native"), (np.float64, "x86-64-v2")])
def test_a_mapped_program_hands_routines_its_lanes(tmp_path, dtype, target):
    arguments = matrices(dtype, 48, 6, 6) / 4, matrices(dtype, 48, 6, 2, seed=1)
    flags = ["--target", target] if platform.machine() == "x86_64" else []
    check_against_jax(tmp_path, jax.vmap(filter_steps), arguments, tolerance(dtype, 6), flags=flags)
    lines = ferrule("inspect", tmp_path / "model", "--after", "arrange").stdout.splitlines()
    routines = [line for line in lines if "= routine" in line]
    assert len(routines) >= 8 and all("[3," in line for line in routines)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_scales(tmp_path, scale):
    def function(a):
        parts = jnp.linalg.eigvalsh(a), jnp.linalg.svdvals(a)
        return [part / scale for part in (*parts, jnp.linalg.qr(a)[1], jnp.linalg.qr(a[:3, :3])[1])]

    a = matrices(np.float64, 5, 5)
    check_against_jax(tmp_path, function, [a * scale], 1e-12)
    # JAX's own eigenvalues are wrong at these scales, so NumPy's of the plain matrix are the reference.
    (tmp_path / "eigen").write_bytes(jax.export.export(jax.jit(jnp.linalg.eigvals))(a).serialize())
    (values,) = call(tmp_path / "eigen", tmp_path, arr_0=a * scale).values()
    np.testing.assert_allclose(np.sort(abs(values / scale)), np.sort(abs(np.linalg.eigvals(a))), 1e-12)


@pytest.mark.parametrize("n", [3, 6])
def test_subnormal_columns_give_orthogonal_factors(tmp_path, n):
    a = matrices(np.float64, n, n) * 1e-320
    (tmp_path / "qr").write_bytes(
        jax.export.export(jax.jit(lambda x: tuple(jnp.linalg.qr(x))))(a).serialize()
    )
    q, _ = call(tmp_path / "qr", tmp_path, arr_0=a).values()
    np.testing.assert_allclose(q.T @ q, np.eye(n), atol=1e-14)


@pytest.mark.parametrize("dtype", TYPES)
def test_reductions_and_bands(tmp_path, dtype):
    def function(a):
        hermitian = a + adjoint(a)
        below, diagonal, above = a[0].at[0].set(0), a[1], a[2].at[-1].set(0)
        packed, taus = jax._src.lax.linalg.geqrf(a)
        return (
            lax.linalg.hessenberg(a),
            [lax.linalg.tridiagonal(hermitian, lower=lower) for lower in (True, False)],
            lax.linalg.tridiagonal_solve(below, diagonal, above, a[:, :2]),
            [lax.linalg.ormqr(packed, taus, a, left=left, transpose=left) for left in (True, False)],
        )

    check_against_jax(tmp_path, function, [matrices(dtype, 6, 6)], tolerance(dtype, 6))


@pytest.mark.parametrize("n", [2, 6])
def test_failures_are_jaxs(tmp_path, n):
    def function(ones, broken):
        band = lax.linalg.tridiagonal_solve(0 * ones[0], 0 * ones[0], 0 * ones[0], ones)
        spectra = jnp.linalg.svdvals(broken), jnp.linalg.eigvals(broken).real
        return jnp.linalg.cholesky(-ones), jnp.linalg.cholesky(ones), lax.linalg.lu(ones), band, spectra

    check_against_jax(tmp_path, function, [np.ones((n, n)), np.full((n, n), np.nan)], 0)


@pytest.mark.parametrize("shape", [(2, 5, 3), (1, 3, 6), (2, 50, 37)])
def test_symbolic_sizes(tmp_path, shape):
    def function(a):
        gram = adjoint(a) @ a + jnp.eye(a.shape[-1])
        return (
            jnp.linalg.cholesky(gram),
            jnp.linalg.solve(gram, adjoint(a)),
            jnp.linalg.eigvalsh(gram),
            singular(a),
        )

    check_against_jax(tmp_path, function, [matrices(np.float64, *shape)], 1e-12, symbolic=["b, m, n"])


def of_order_zero(a, b, tall):
    """`a` has no rows, `b` is a right-hand side for it, and `tall` has rows but no columns."""
    square = jnp.eye(tall.shape[-2], dtype=a.dtype) + tall @ adjoint(tall)
    solves = [
        jnp.linalg.solve(a, b),
        jnp.linalg.solve(square, tall),
        jnp.linalg.inv(a),
        jsl.solve_triangular(a, b),
        jsl.cho_solve((jnp.linalg.cholesky(a), True), b),
        lax.linalg.tridiagonal_solve(b[..., 0], b[..., 1], b[..., 0], b),
    ]
    oblong = [
        (lax.linalg.lu(x), jnp.linalg.qr(x), jnp.linalg.svd(x, full_matrices=False), jnp.linalg.pinv(x))
        for x in (a, tall, adjoint(tall))
    ]
    return solves, oblong, jnp.linalg.det(a), jnp.linalg.slogdet(a), jnp.linalg.eigh(a), jnp.linalg.eigvals(a)


def only_values_of_order_zero(a, tall):
    whole = jnp.linalg.qr(tall, "complete"), jnp.linalg.svd(tall), jsl.qr(tall, pivoting=True)
    return whole, jnp.linalg.eig(a), jsl.schur(a), jsl.hessenberg(a, calc_q=False)


@pytest.mark.parametrize(("dtype", "batch"), [(np.float64, ()), (np.complex64, (2,))])
def test_matrices_of_order_zero(tmp_path, dtype, batch):
    a, b, tall = (np.zeros((*batch, *shape), dtype) for shape in [(0, 0), (0, 2), (3, 0)])
    check_against_jax(tmp_path, only_values_of_order_zero, [a, tall], 0)
    check_against_jax(tmp_path, of_order_zero, [a, b, tall], 0)


def test_derivatives_through_matrices_of_order_zero(tmp_path):
    def function(x, *empty):
        return x * x * (1 + sum(y.real.sum() for y in jax.tree.leaves(of_order_zero(*empty))))

    arguments = [np.array([2.0]), np.zeros((0, 0)), np.zeros((0, 2)), np.zeros((3, 0))]
    model = save_export(tmp_path, function, arguments)
    ferrule("compile", model, "-o", tmp_path / "package", "--derive", "jvp,vjp,hessian")
    factor = function(np.ones(1), *arguments[1:])[0]
    Reference(lambda x, *_: x * x * factor, arguments).check(
        tmp_path / "package", tmp_path, ["jvp", "vjp", "hessian"], 0
    )


def test_a_symbolic_order_that_is_zero_in_the_call(tmp_path):
    def function(a):
        inner = a[1:, 1:]
        return lax.linalg.cholesky(inner), lax.linalg.triangular_solve(inner, a[1:], left_side=True), a

    check_against_jax(tmp_path, function, [np.ones((1, 1))], 0, ["n, n"])
