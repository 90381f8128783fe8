"""Compiled derivatives against JAX's own."""

import json

import jax
import jax.numpy as jnp
import jax.scipy.linalg as linalg
import jax.scipy.special as special
import numpy as np
import pytest
from derivative_support import check_derivatives, expect_close, outputs_of, save_export
from jax import lax, nn

from support import ferrule

ALL_KINDS = "jvp,vjp,jacobian,hessian,hvp"
KINKS = np.array([0.0, -0.0, 1.0, -1.0, 3.0, -3.0, 6.0, 0.3, -800.0, 800.0])


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def test_activations_on_their_kinks(tmp_path):
    names = """relu relu6 softplus log_sigmoid elu celu selu leaky_relu silu mish soft_sign
        hard_tanh hard_sigmoid hard_swish squareplus sparse_plus softmax log_softmax logsumexp"""

    def function(x, y):
        own = [getattr(nn, name)(x) for name in names.split()] + [nn.gelu(x / 200)]
        pairs = [f(x, y) for f in (jnp.logaddexp, jnp.logaddexp2, jnp.maximum, jnp.minimum)]
        clamped = [jnp.clip(x, -1, y), lax.clamp(-1.0, x, y), lax.clamp(y, x, 3.0)]
        return (
            own,
            pairs,
            clamped,
            abs(x),
            jnp.logaddexp(x[:, None], y[:3]),
            jnp.max(x * x),
            special.xlogy(x, y * y + 2),
        )

    check_derivatives(tmp_path, function, [KINKS, np.array([0.0, 1, 1, 2, 3, 0, 6, 1, -800, 5])])


def test_special_functions(tmp_path):
    def function(x):
        at_zero = [
            jnp.arcsin,
            jnp.arccos,
            jnp.arctan,
            jnp.sinh,
            jnp.cosh,
            jnp.arcsinh,
            jnp.arctanh,
            jnp.tan,
            jnp.expm1,
            jnp.log1p,
            jnp.exp2,
            special.erf,
            special.erfc,
            special.erfinv,
            special.ndtr,
        ]
        positive = [
            jnp.arccosh,
            jnp.cbrt,
            jnp.log10,
            lax.rsqrt,
            special.gammaln,
            special.digamma,
            special.gamma,
            special.i0e,
        ]
        return (
            [f(x) for f in at_zero],
            [f(x + 2) for f in positive],
            x**3,
            (x + 2) ** x,
            jnp.hypot(x, 2),
            jnp.arctan2(x, x - 1),
            (x + 7) % (x + 2),
        )

    check_derivatives(tmp_path, function, [np.array([0.0, 0.3, -0.7, 0.9])], tolerance=1e-8)


def test_special_functions_in_f32_where_their_formulas_switch(tmp_path):
    def function(x):
        return (
            special.gammaln(x + 1),
            special.digamma(x + 1),
            special.erfc(x),
            special.erfinv(x / 4),
            special.i1e(x),
        )

    check_derivatives(tmp_path, function, [np.array([0, 1, 2, -0.5], np.float32)], "vjp", 1e-5)


def test_indexing_and_reductions(tmp_path):
    def function(x, at):
        rows = x[at]
        written = [
            x.at[at].add(rows**2),
            x.at[at].max(rows * 1.1),
            x.at[1:3].set(jnp.sin(x[:2])),
            x.at[1].multiply(x[0]),
        ]
        moved = [
            jnp.sort(x, 0),
            lax.top_k(x, 2)[0],
            jnp.roll(x, at[0], 0),
            jnp.pad(x, 2, "reflect"),
            jnp.take_along_axis(x, jnp.argsort(x), 1),
        ]
        reduced = [
            jnp.prod(x, 0),
            jnp.cumprod(x, 1),
            lax.cummax(x),
            jnp.cumsum(x, 0),
            lax.cumlogsumexp(x),
            jnp.std(x),
            jnp.median(x),
            jnp.linalg.norm(x, axis=1),
        ]
        return written, moved, reduced, jnp.argmax(x), jnp.interp(x[0], jnp.linspace(-3, 3, 5), x[:, 1])

    check_derivatives(tmp_path, function, [normal(5, 4), np.array([1, 3, 1, 9], np.int32)])


def test_convolutions_and_pooling_with_ties(tmp_path):
    def function(x, kernel):
        y = nn.relu(
            lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        )
        pooled = lax.reduce_window(
            jnp.minimum(y, 1) + x, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "SAME"
        )
        tied = lax.reduce_window(x - x.round(), -np.inf, lax.max, (1, 3, 2, 1), (1, 1, 2, 1), "VALID")
        return (
            lax.conv_transpose(pooled, kernel, (2, 2), "VALID"),
            lax.reduce_window(y, 0.0, lax.add, (1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
            tied,
        )

    x = np.round(normal(3, 5, 6, 2) * 2) / 2
    check_derivatives(tmp_path, function, [x, normal(3, 3, 2, 2)], "vjp")
    check_derivatives(
        tmp_path,
        lambda *a: function(*a)[:2],
        [normal(3, 5, 6, 2), normal(3, 3, 2, 2)],
        "jvp,vjp,hvp",
        symbolic=["b, ...", None],
    )


@pytest.mark.parametrize(("size", "symbolic"), [(3, None), (6, ["n + 2, n + 2", "n + 2, 2"]), (70, None)])
def test_linear_algebra(tmp_path, size, symbolic):
    def function(a, b):
        positive = a @ a.T + jnp.eye(a.shape[0])
        values, vectors = jnp.linalg.eigh(positive)
        u, s, vt = jnp.linalg.svd(b, full_matrices=False)
        solved = [
            jnp.linalg.solve(a, b),
            jnp.linalg.inv(positive),
            linalg.cho_solve((jnp.linalg.cholesky(positive), True), b),
        ]
        bands = lax.linalg.tridiagonal_solve(a[0].at[0].set(0), positive[1] + 50, a[2].at[-1].set(0), b)
        return (
            solved,
            bands,
            jnp.linalg.slogdet(a)[1],
            jnp.linalg.qr(a),
            vectors * jnp.sqrt(values) @ vectors.T,
            u @ vt,
            s,
        )

    check_derivatives(
        tmp_path,
        function,
        [normal(size, size), normal(size, 2)],
        "jvp,vjp,hessian" if size == 3 else "jvp,vjp",
        1e-6,
        symbolic=symbolic,
    )


def test_eigenvalues_of_a_general_matrix(tmp_path):
    check_derivatives(tmp_path, lambda a: jnp.sum(abs(jnp.linalg.eigvals(a)) ** 3), [normal(4, 4)], "jvp,vjp")


def test_complex_numbers_follow_jax(tmp_path):
    def function(z, x):
        spectrum = jnp.fft.rfft(x) * z
        return (
            jnp.fft.irfft(spectrum),
            jnp.fft.fft(jnp.conj(z) ** 2),
            abs(z),
            jnp.angle(spectrum),
            jnp.linalg.solve(jnp.outer(z, z) + 3 * jnp.eye(7), z),
        )

    check_derivatives(tmp_path, function, [normal(7) + 1j * normal(7, seed=1), normal(12)], "jvp,vjp")


def runge_kutta(field, y, step):
    k1 = field(y)
    k2 = field(y + step / 2 * k1)
    return y + step * k2


def neural_ode(y, steps, first, second):
    def advance(y, step):
        y = runge_kutta(lambda y: jnp.tanh(y @ first) @ second, y, 0.1 * step)
        return y, (y, jnp.sum(y * y))

    return lax.scan(advance, y, steps), lax.scan(advance, y, steps, reverse=True)[1][1]


@pytest.mark.parametrize("symbolic", [None, [None, "t", None, None]])
def test_scans(tmp_path, symbolic):
    check_derivatives(
        tmp_path,
        neural_ode,
        [normal(3), normal(11), normal(3, 20), normal(20, 3)],
        ALL_KINDS,
        symbolic=symbolic,
    )


def test_branches_in_nested_loops(tmp_path):
    def function(x, scale):
        def inner(i, y):
            return lax.switch(i % 3, [jnp.sin, lambda y: y * scale, lambda y: y.at[i].add(y[0] * x[i])], y)

        def outer(y, target):
            y = lax.fori_loop(0, 4, inner, y)
            return lax.cond(y[0] > target, lambda: jnp.sqrt(y * y + y[0] - target), lambda: y - 1), y[1]

        return lax.scan(outer, x, x)

    check_derivatives(tmp_path, function, [normal(5), np.float64(0.7)], ALL_KINDS)


@pytest.mark.parametrize("symbolic", [None, [None, "t"]])
def test_a_long_loop_with_a_large_state_keeps_checkpoints(tmp_path, symbolic):
    def function(u, sources):
        return lax.scan(lambda u, s: (u + 0.1 * jnp.sin(jnp.roll(u, 1) - u) + s, u[7]), u, sources)

    check_derivatives(tmp_path, function, [normal(20_000), normal(1003) / 100], "vjp", symbolic=symbolic)
    if symbolic is None:
        manifest = json.loads((tmp_path / "package/manifest.json").read_text())
        assert manifest["functions"][1]["workspace_bytes"] < 20_000 * 8 * 1003 / 10


def newton_root(a):
    return lax.while_loop(lambda x: jnp.max(abs(x**3 - a)) > 1e-13, lambda x: x - (x**3 - a) / (3 * x * x), a)


def test_forward_mode_goes_through_a_loop_with_no_bound(tmp_path):
    check_derivatives(tmp_path, lambda a: newton_root(a).sum(), [np.array([2.0, 5, 9])], "jvp,jacobian")
    message = ferrule(
        "compile", tmp_path / "model", "-o", tmp_path / "other", "--derive", "vjp", status=1
    ).stderr
    assert "jvp and jacobian work" in message
    assert "test_derivatives_jax.py" in message
    assert not (tmp_path / "other").exists()


def test_reverse_mode_goes_through_a_loop_with_a_bound(tmp_path):
    def function(a):
        def goes_on(state):
            return (state[0] < 50) & (jnp.max(abs(state[1] ** 3 - a)) > 1e-13)

        return lax.while_loop(
            goes_on, lambda s: (s[0] + 1, s[1] - (s[1] ** 3 - a) / (3 * s[1] ** 2)), (0, a)
        )[1]

    a = np.array([2.0, 5, 9])
    got = outputs_of(save_export(tmp_path, function, [a]), tmp_path, "vjp", [a, np.ones(3)])
    expect_close(got, [np.cbrt(a), np.cbrt(a) / a / 3], 1e-9)


@jax.custom_vjp
def implicit_root(a):
    return newton_root(a)


implicit_root.defvjp(lambda a: (implicit_root(a),) * 2, lambda x, cotangent: (cotangent / (3 * x * x),))


def with_custom_rules(x, key, count, scale):
    straight_through = x + lax.stop_gradient(jnp.round(x) - x)
    noise = jax.random.normal(jax.random.wrap_key_data(key), x.shape)
    history = lax.scan(lambda y, s: (nn.relu(y * s) + x, y), x, scale)[1]
    return (
        implicit_root(x * x + 1) * noise,
        straight_through**2 * count,
        count + 1,
        history,
        jnp.frexp(x + 5)[0],
    )


@pytest.mark.parametrize(("order", "kinds"), [(1, "jvp,vjp,jacobian"), (2, ALL_KINDS)])
@pytest.mark.parametrize("symbolic", [None, ["n", None, None, "t"]])
def test_every_kind_comes_from_a_stored_vjp(tmp_path, order, kinds, symbolic):
    arguments = [np.array([0.0, 1.3, -0.6]), np.array([1, 2], np.uint32), np.int32(3), normal(4)]
    check_derivatives(
        tmp_path, with_custom_rules, arguments, kinds, vjp_order=order, reverse_only=True, symbolic=symbolic
    )


def test_a_stored_vjp_that_iterates_still_gives_tangents(tmp_path):
    def function(a, b):
        return jax.scipy.sparse.linalg.cg(lambda x: a @ (a.T @ x) + x, b, tol=1e-14)[0]

    check_derivatives(tmp_path, function, [normal(3, 3), normal(3)], "jvp,vjp,jacobian", vjp_order=1)


def test_one_note_recommends_storing_the_vjp(tmp_path):
    def notes(order, *flags):
        model = save_export(tmp_path, nn.relu, [KINKS], vjp_order=order)
        return ferrule("compile", model, "-o", tmp_path / "package", *flags).stderr.count(
            "serialize(vjp_order=1)"
        )

    assert [notes(0, "--derive", "jvp,vjp"), notes(1, "--derive", "jvp,vjp"), notes(0)] == [1, 0, 0]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: (x.view(jnp.int64) + 1).view(x.dtype), "bits"),
        (lambda x: linalg.schur(x)[0], "schur"),
        (lambda x: abs(jnp.linalg.eig(x)[1]), "eigenvector"),
    ],
)
@pytest.mark.parametrize("kind", ["jvp", "vjp"])
def test_what_has_no_rule_is_refused(tmp_path, function, cause, kind):
    model = save_export(tmp_path, function, [normal(3, 3)])
    message = ferrule("compile", model, "-o", tmp_path / "package", "--derive", kind, status=1).stderr
    assert cause in message
    assert "has no derivative" in message


def counted_loop(x):
    return lax.fori_loop(0, 3, lambda _, y: jnp.sin(y), x)


@pytest.mark.parametrize(
    ("function", "outputs", "follows_input"),
    [
        (jnp.sin, 4, False),
        (jnp.sin, 3, True),
        (counted_loop, 2, False),
        (counted_loop, 1, True),
        (lambda x: lax.while_loop(lambda y: y[0] < 9, lambda y: y * y + 1, x), 1, False),
    ],
)
def test_the_type_of_a_jacobian_between_two_types(tmp_path, function, outputs, follows_input):
    def mixed(x):
        return function(x)[:outputs].astype(np.float64)

    x = normal(4).astype(np.float32)
    block = outputs_of(save_export(tmp_path, mixed, [x]), tmp_path, "jacobian", [x])[1]
    expect_close([block], [jax.jacfwd(mixed)(x).astype(np.float32 if follows_input else np.float64)], 1e-5)


def row_model(x, y):
    tokens = nn.softmax(jnp.einsum("bti,bsi->bts", x, x)) @ x
    flat = jnp.tanh(tokens.reshape(-1, 3) @ normal(3, 4)).reshape(x.shape[0], -1)
    state = lax.scan(lambda h, row: (jnp.sin(h * y + row), None), y, x.swapaxes(0, 1))[0]
    return (
        flat,
        jnp.linalg.solve(x.swapaxes(1, 2) @ x + jnp.eye(3), state[..., None]),
        jnp.sort(y).sum(1) * jnp.sort(y)[:, 0],
        jnp.take_along_axis(y, jnp.argmax(y, 1)[:, None], 1),
    )


@pytest.mark.parametrize("symbolic", [None, ["b, ...", "b, ..."]])
def test_rows(tmp_path, symbolic):
    check_derivatives(
        tmp_path,
        row_model,
        [normal(4, 2, 3), normal(4, 3)],
        "batch_jacobian,batch_hessian",
        symbolic=symbolic,
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - x.mean(0),
        lambda x: x[::-1],
        lambda x: x.T,
        lambda x: jnp.cumsum(x, 0),
        lambda x: x @ x,
        lambda x: x[jnp.array([0, 2, 1, 3])],
        lambda x: x.T.reshape(2, 8).T.reshape(4, 4),
        lambda x: jnp.roll(x, 1, 0),
        lambda x: jnp.linalg.inv(x),
        lambda x: jnp.fft.fft(x, axis=0).real,
    ],
)
def test_rows_that_mix_are_refused(tmp_path, function):
    model = save_export(tmp_path, function, [normal(4, 4)])
    message = ferrule(
        "compile", model, "-o", tmp_path / "package", "--derive", "batch_jacobian", status=1
    ).stderr
    assert "rows are not independent" in message
