"""JAX's own functions with derivative rules, at their special points, from exports with no stored VJP."""

import itertools
import os

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from derivative_support import QUICKLY, Reference, check_derivatives, expect_close, outputs_of, save_export
from jax import lax, nn
from jax.scipy import special

from support import ferrule, refusal

# `./dev interop` runs these too.
long = pytest.mark.skipif("FERRULE_ALL_PROGRAMS" not in os.environ, reason="it takes long to compile")

LINE = [0.0, 1.0, -1.0, 2.0, 0.5, -0.3, 3.25, 4.0, 8.0, -8.0, 30.0]
POSITIVE = [0.01, 0.5, 1.0, 2.0, 4.0, 8.0, 30.0]


def grid(*axes):
    return list(itertools.product(*axes))


# Each function, and its points.
ELEMENTWISE = {
    "sinc": (jnp.sinc, LINE),
    "i0": (jnp.i0, LINE),
    "frexp": (lambda x: jnp.frexp(x)[0], LINE),
    "ldexp": (lambda x: jnp.ldexp(x, 3), LINE),
    "log1mexp": (nn.log1mexp, [*POSITIVE, 0.0, np.log(2)]),
    "log_ndtr": (special.log_ndtr, [*LINE, -10.0, -20.0, -50.0, 5.0, 40.0, 1e30]),
    "ndtr": (special.ndtr, LINE),
    "ndtri": (special.ndtri, [0.5, 0.01, 0.99]),
    "logit": (special.logit, [0.0, 1.0, 0.5, 0.1]),
    "expit": (special.expit, [*LINE, 800.0, -800.0]),
    "entr": (special.entr, [0.0, *POSITIVE]),
    "erfcx": (special.erfcx, LINE[:-2]),
    "wofz": (lambda x: special.wofz(x * (1 + 0.5j)).imag, [0.0, 1.0, -1.0]),
    "dawsn": (special.dawsn, [*LINE, 6.25]),
    "i0e": (special.i0e, LINE),
    "i1e": (special.i1e, LINE),
    "special_i0": (special.i0, LINE),
    "i1": (special.i1, LINE),
    "sine_integral": (lambda x: special.sici(x)[0], LINE),
    "cosine_integral": (lambda x: special.sici(x)[1], [0.0, *POSITIVE]),
    "fresnel": (lambda x: sum(special.fresnel(x)), [0.0, *LINE[3:]]),
    "polygamma": (lambda x: special.polygamma(1, x) + special.polygamma(2, x), [*POSITIVE[1:], -0.5]),
    "gamma": (special.gamma, [1.0, 2.0, 0.5, -0.5]),
    "zeta": (special.zeta, grid([2.0, 3.0, 1.5], [1.0, 2.0, 0.5])),
    "xlogy": (special.xlogy, grid([0.0, 2.0], [0.5, 1.0])),
    "xlog1py": (special.xlog1py, grid([0.0, 2.0], [0.0, 1.0])),
    "rel_entr": (special.rel_entr, grid([0.0, 1.0], [0.5, 1.0])),
    "logaddexp": (jnp.logaddexp, grid([0.0, -np.inf, 2.0], [0.0, 700.0])),
    "poch": (special.poch, grid([1.0, 2.5], [0.0, 1.0, 0.5])),
    "owens_t": (special.owens_t, grid([0.0, -0.5, 2.0], [0.0, 1.0, -1.0, 3.0])),
    "gammainc": (lambda x: special.gammainc(2.0, x) + special.gammaincc(3.0, x * 2), [0.0, *POSITIVE]),
    "betainc": (lambda x: special.betainc(2.0, 3.0, x), [0.0, 0.2, 0.9, 1.0]),
    "expi": (special.expi, [*POSITIVE, -0.5, -1.0, -3.0]),
    "hyp1f1": (lambda x: special.hyp1f1(1.5, 2.0, x) + special.hyp1f1(2.0, 2.0, x), [0.0, 1.0, -2.0]),
    "hyp2f1": (lambda x: special.hyp2f1(1.5, 2.0, 3.0, x), [0.0, 0.5, -0.5]),
}
SPECIAL_AT_A_POINT = "sinc frexp log_ndtr logit entr dawsn i0e sine_integral poch owens_t gammainc betainc"


def columns_of(points, dtype=np.float64):
    """Repeated to a length that compiles as a loop, which is much quicker than one copy for each element."""
    return [np.resize(column, 32) for column in np.array(points, dtype).reshape(len(points), -1).T]


def check_slopes(folder, cases, dtype=np.float64, second=True, tolerance=1e-7, symbolic=None):
    """Where JAX gives NaN, as it does for a few derivatives that exist, anything is accepted."""
    groups = [columns_of(points, dtype) for _, points in cases.values()]
    arguments, layout = jax.tree.flatten(groups)
    names = [name for name, group in zip(cases, groups, strict=True) for _ in group]

    def function(*arrays):
        return [
            f(*x).astype(dtype) for (f, _), x in zip(cases.values(), layout.unflatten(arrays), strict=True)
        ]

    weights = [np.ones_like(group[0]) for group in groups]
    tangents = [np.ones_like(x) for x in arguments]

    def gradient(*arrays):
        return jax.vjp(function, *arrays)[1](weights)

    def reference(*arrays):
        slopes, curvatures = jax.jvp(gradient, arrays, tuple(tangents)) if second else (gradient(*arrays), [])
        return {"vjp": slopes} | ({"hvp": curvatures} if second else {})

    wanted = jax.jit(reference, compiler_options=QUICKLY)(*arguments)
    model = save_export(folder, function, arguments, symbolic)
    ferrule("compile", model, "-o", folder / "package", "--derive", ",".join(wanted))
    wrong = []
    for kind, expected in wanted.items():
        given = arguments + weights + tangents * (kind == "hvp")
        results = outputs_of(folder / "package", folder, kind, given)[len(cases) :]
        for name, got, want in zip(names, results, expected, strict=True):
            if not np.all(np.isclose(got, want, tolerance, tolerance) | np.isnan(want)):
                wrong.append(f"{kind} of {name}: {got}, not {want}")
    assert not wrong, "\n".join(wrong)


def test_first_and_second_derivatives(tmp_path):
    check_slopes(tmp_path, {name: ELEMENTWISE[name] for name in SPECIAL_AT_A_POINT.split()})


def test_rules_hold_where_an_argument_is_broadcast(tmp_path):
    def table(f):
        return lambda x, y: (
            f(x[:, None], y[None, :4]).sum(1)
            + f(x, y[1])
            + f(x[0], y)
            + jax.vmap(f, (0, None))(x, y[:3]).sum(1)
        )

    cases = {
        name: (table(ELEMENTWISE[name][0]), ELEMENTWISE[name][1])
        for name in ["xlogy", "xlog1py", "logaddexp", "poch"]
    }
    cases["gamma_density"] = (lambda a: jax.scipy.stats.gamma.logpdf(2.5, a), [1.0, 2.0])
    # This is no xlogy: it tests another element than it multiplies.
    cases["crossed"] = (
        lambda x, y: jnp.where(x[:, None] != 0, x[None, :] * jnp.log(y), 0).sum(1),
        grid([0.0, 2.0], [0.5]),
    )
    check_slopes(tmp_path, cases)


@long
@pytest.mark.parametrize("name", [name for name in ELEMENTWISE if name not in SPECIAL_AT_A_POINT.split()])
def test_first_and_second_derivatives_of_the_rest(tmp_path, name):
    check_slopes(tmp_path, {name: ELEMENTWISE[name]})


@long
def test_in_f32_with_symbolic_sizes(tmp_path):
    names = [
        "sinc",
        "dawsn",
        "i0e",
        "i0",
        "sine_integral",
        "owens_t",
        "poch",
        "gammainc",
        "log_ndtr",
        "hyp1f1",
    ]
    cases = {name: ELEMENTWISE[name] for name in names}
    sizes = [f"n{i}" for i, (_, points) in enumerate(cases.values()) for _ in np.atleast_1d(points[0])]
    check_slopes(tmp_path, cases, np.float32, second=False, tolerance=2e-4, symbolic=sizes)


def test_slopes_by_whole_parameters(tmp_path):
    gamma_points = grid([1.0, 2.0, 3.0, 0.5, 40.0], [0.0, 0.5, 1.0, 3.0, 7.0, 45.0])
    cases = {
        "gammainc": (special.gammainc, gamma_points),
        "expn": (lambda x: special.expn(3, x) + special.exp1(x), POSITIVE),
        "gammaincc": (special.gammaincc, gamma_points),
        "hyp1f1": (special.hyp1f1, grid([1.0, 2.0], [2.0, 0.5], [0.0, 1.5, -1.0])),
    }
    check_slopes(tmp_path, cases, second=False)


@pytest.mark.parametrize(
    ("function", "exact", "points"),
    [
        (
            special.betainc,
            lambda a, b, x: mpmath.betainc(a, b, 0, x, regularized=True),
            grid([1.0, 2.5], [1.0, 3.0], [0.2, 0.9]),
        ),
        pytest.param(
            special.hyp2f1, mpmath.hyp2f1, grid([0.0, -2.0, 1.5], [3.0], [3.0, 1.2], [0.0, 0.4]), marks=long
        ),
    ],
    ids=["betainc", "hyp2f1"],
)
def test_slopes_that_jax_lacks(tmp_path, function, exact, points):
    arguments = columns_of(points)
    model = save_export(tmp_path, function, arguments)
    got = outputs_of(model, tmp_path, "vjp", [*arguments, np.ones_like(arguments[0])])[1:]
    with mpmath.workdps(30):
        steps = np.eye(len(arguments), dtype=object) * mpmath.mpf("1e-10")
        want = [[float((exact(*(p + h)) - exact(*(p - h))) * 5e9) for p in np.array(points)] for h in steps]
    expect_close([x[: len(points)] for x in got], want, 1e-8)


def test_the_order_of_expn_has_no_derivative(tmp_path):
    model = save_export(tmp_path, special.expn, [np.ones(2), np.ones(2)])
    assert "the order of expn has no derivative" in refusal(
        "compile", model, "-o", tmp_path / "p", "--derive", "jvp"
    )


def test_under_vmap_each_argument_keeps_its_axis(tmp_path):
    def function(a, x):
        return jax.vmap(special.hyp1f1, (0, None, None))(a, 2.0, x), jax.vmap(jnp.sinc, 1)(jnp.outer(a, x))

    check_derivatives(tmp_path, function, [np.array([1.0, 2.0, 0.5]), np.array([0.0, 1.0, -0.5])], "vjp")


def test_a_users_function_of_the_same_name_is_left_alone(tmp_path):
    def named(name, function):
        function.__name__ = name
        return jax.jit(function)

    def function(x, a):
        u, s, vh = jnp.linalg.svd(a)
        return (
            named("sinc", lambda x: jnp.where(x == 0, 1, jnp.sin(x) / jnp.where(x == 0, 1, x)))(x),
            named("i0", lambda x: 2 * jnp.i0(x))(x),
            named("expi", lambda x: jnp.exp(x) * x)(x),
            named("relu", lambda x: jnp.maximum(x, 1))(x),
            named("det", lambda a: jnp.linalg.det(a + 1) * 2)(a),
            named("det", lambda a: jnp.linalg.slogdet(a)[0] * jnp.exp(jnp.linalg.slogdet(a * a)[1]))(a),
            named("_pinv", lambda a: jnp.linalg.pinv(a * a))(a),
            named("_pinv", lambda u, s, vh: vh.T @ (u.T / (s[:, None] + 1)))(u, s, vh),
        )

    arguments = [np.array([0.0, 1.0, -0.5]), np.random.default_rng(0).normal(size=(4, 4))]
    check_derivatives(tmp_path, function, arguments, "vjp")


def expanded_determinant(a):
    """By Leibniz's formula, which is right at every rank."""
    n = a.shape[-1]
    orders = np.array(list(itertools.permutations(range(n))))
    signs = np.linalg.det(np.eye(n)[orders]).round()
    product = 1
    for row in range(n):
        product = product * a[..., row, orders[:, row]]
    return product @ signs


@pytest.mark.parametrize(
    ("order", "unit", "symbolic"),
    [
        (1, 1, None),
        (4, 1, None),
        pytest.param(4, 1j, None, marks=long),
        pytest.param(5, 1, ["b, n + 4, n + 4"], marks=long),
    ],
)
def test_determinants_of_every_rank(tmp_path, order, unit, symbolic):
    random = np.random.default_rng(order)
    left, right = random.integers(-3, 4, (2, order, order)) + unit * random.integers(0, 2, (2, order, order))
    ranks = [left[:, :rank] @ right[:rank] for rank in range(order + 1)]
    a = np.array([*ranks, left * (np.arange(order) > 0), np.eye(order, k=1), np.eye(order)]) * 1.0
    kinds = "jvp,vjp" if unit == 1j else "jvp,vjp,hvp"
    ferrule(
        "compile",
        save_export(tmp_path, jnp.linalg.det, [a], symbolic),
        "-o",
        tmp_path / "p",
        "--derive",
        kinds,
    )
    Reference(expanded_determinant, [a]).check(tmp_path / "p", tmp_path, kinds.split(","), 1e-8)


def test_pseudo_inverses_with_equal_and_vanishing_singular_values(tmp_path):
    def function(a, b):
        return jnp.linalg.pinv(a), jnp.linalg.pinv(a.mT), jnp.linalg.pinv(b, hermitian=True)

    a = np.array(
        [np.eye(4, 3), np.outer([1, 2, 0, 1], [1, -1, 2]), np.random.default_rng(0).normal(size=(4, 3))]
    )
    check_derivatives(tmp_path, function, [a, np.diag([2.0, 2.0, 0.0])], "jvp,vjp")
    check_derivatives(tmp_path, jnp.linalg.pinv, [a[::2]], "hvp")


@long
def test_rules_that_only_steady_a_formula(tmp_path):
    def function(x, a, z):
        keep = x < 3
        return (
            nn.logsumexp(x, b=x * keep + 1),
            nn.softmax(x, where=keep),
            jnp.where(keep, nn.log_softmax(x, where=keep), 0),
            jnp.logaddexp.reduce(x),
            [jnp.linalg.slogdet(m, method=method)[1] for m in (a, a[:2, :2]) for method in ("lu", "qr")],
            jax.scipy.linalg.solve(a @ a.T, x[:3], assume_a="pos"),
            (jnp.linalg.slogdet(a * z[0]), jnp.logaddexp(z, z[::-1])),
        )

    arguments = [np.array([1.0, 1.0, 0.0, 3.0]), np.triu(np.ones((3, 3))), np.array([1 + 1j, 0, 0.5j])]
    check_derivatives(tmp_path, function, arguments, "jvp,vjp")


@pytest.mark.parametrize(
    ("dtype", "symbolic"), [(np.complex128, None), pytest.param(np.complex64, ["n"], marks=long)]
)
def test_complex_functions_on_the_axes_and_diagonals(tmp_path, dtype, symbolic):
    def function(z):
        whole = [jnp.exp, jnp.exp2, jnp.expm1, jnp.sin, jnp.cos, jnp.sinh, jnp.cosh, jnp.square, jnp.sinc]
        near_zero = [jnp.log1p, jnp.arcsin, jnp.arccos, jnp.arctan, jnp.arcsinh, jnp.arctanh, lax.logistic]
        return [f(z) for f in whole + near_zero], jnp.sqrt(z + 1 + 1j), jnp.log(jnp.exp(z))

    z = columns_of([0, 0.5, -0.5, 0.5j, 0.25 + 0.25j, -0.25 + 0.25j], dtype)
    check_derivatives(tmp_path, function, z, "vjp", 1e4 * np.finfo(dtype).eps, symbolic=symbolic)
