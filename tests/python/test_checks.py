"""Checks, prints and other callbacks inside JAX programs."""

import ctypes

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify, io_callback

import ferrule

CHECK_FAILED = 18
GOOD = np.array([1, 4, 9], np.float32)
BAD = np.array([1, -4, 9], np.float32)
MESSAGE = 'a "negative" x: 100% {0} wrong \\ é'


def by_equinox(x):
    return jnp.sqrt(eqx.error_if(x, x < 0, MESSAGE))


def by_checkify(x):
    checkify.check(jnp.all(x >= 0), MESSAGE.replace("{0}", "{{0}}"))
    return jnp.sqrt(x)


def raises_message():
    return pytest.raises(ferrule.Error, check=lambda error: str(error) == MESSAGE)


@pytest.mark.parametrize("root", [by_equinox, by_checkify])
def test_a_check_raises_its_message_and_the_next_call_works(root):
    def in_loop(x):
        return jax.lax.map(root, x)

    for call in (
        ferrule.jit(root),
        ferrule.jit(in_loop),
        ferrule.jit(jax.vmap(root)),
        ferrule.compile(root, GOOD),
    ):
        with raises_message():
            call(BAD)
        np.testing.assert_array_equal(call(GOOD), [1, 2, 3])
    with pytest.raises(jax.errors.JaxRuntimeError, match='a "negative" x'):
        jax.jit(lambda x: ferrule.jit(root)(x) + 1)(BAD).block_until_ready()


@pytest.mark.parametrize("root", [by_equinox, by_checkify])
def test_derivatives_and_batches_keep_the_check(root):
    model = ferrule.compile(root, GOOD, derive="jvp,vjp,jacobian")
    np.testing.assert_allclose(model.function("vjp")(GOOD, GOOD)[1]["x"], GOOD**0.5 / 2, rtol=1e-6)
    for name, extra in [("jvp", [{"x": GOOD}]), ("vjp", [GOOD]), ("jacobian", [])]:
        with raises_message():
            model.function(name)(BAD, *extra)
    batched = ferrule.compile(root, GOOD, batch="x")
    np.testing.assert_array_equal(batched(np.stack([GOOD, 4 * GOOD])), [[1, 2, 3], [2, 4, 6]])
    with raises_message():
        batched(np.stack([GOOD, BAD]))


def test_c_gets_a_status_of_its_own(tmp_path):
    ferrule.compile(by_equinox, GOOD, name="root").save(tmp_path / "root")
    main = ctypes.CDLL(tmp_path / "root/libroot.so").root_main
    context = (ctypes.c_size_t * 72)(72 * 8)
    workspace, result = np.empty(4096, np.uint8), np.empty(3, np.float32)
    context[1:3] = workspace.ctypes.data, workspace.size
    assert main(context, BAD.ctypes, result.ctypes) == CHECK_FAILED
    assert ctypes.string_at(ctypes.addressof(context) + 64).decode() == MESSAGE


def test_the_message_is_that_of_the_first_check_to_fail():
    def pick(x, index):
        return eqx.branched_error_if(x, index >= 0, index, ["zero", "one", "two"])

    @checkify.checkify
    def both(x, index):
        checkify.check(x[0] > 0, "x is {x:.2f}", x=x[0])
        checkify.check(x[1] > 0, "second")
        return x[index]

    def throwing(x, index):
        error, value = checkify.checkify(lambda: x[index], checkify.index_checks)()
        both(x, index)[0].throw()
        error.throw()
        return value

    picked, thrown = ferrule.jit(pick), ferrule.jit(throwing)
    cases = [(picked, GOOD, i, message) for i, message in enumerate(["zero", "one", "two"])]
    cases += [
        (thrown, -GOOD, 5, r"x is \?"),
        (thrown, BAD, 5, "second"),
        (thrown, GOOD, 5, r"out-of-bounds.*\(3,\)"),
    ]
    for call, x, index, message in cases:
        with pytest.raises(ferrule.Error, match=f"^{message}$"):
            call(x, index)
    assert thrown(GOOD, 2) == 9
    assert ferrule.jit(both)(-GOOD, 0)[0].get() == jax.jit(both)(-GOOD, 0)[0].get()


def test_only_a_check_that_jax_would_run_fails():
    def guarded(x):
        by_equinox(x)
        return jax.lax.cond(jnp.all(x >= 0), by_checkify, jnp.abs, x)

    for call in (ferrule.jit(guarded), ferrule.compile(guarded, GOOD)):
        np.testing.assert_array_equal(call(BAD), GOOD)
    with raises_message():
        ferrule.jit(lambda x: by_checkify(x) is None or None)(BAD)


@pytest.mark.parametrize("ordered", [False, True])
def test_a_print_is_dropped_with_a_note(ordered, capfd):
    def noisy(x):
        jax.debug.print("x is {}", x, ordered=ordered)
        return x + 1

    for make in (
        lambda: ferrule.jit(noisy),
        lambda: jax.jit(ferrule.jit(noisy)),
        lambda: ferrule.compile(noisy, GOOD),
    ):
        with pytest.warns(UserWarning, match=r"jax\.debug\.print at .*test_checks\.py:\d+.* is dropped"):
            np.testing.assert_array_equal(make()(GOOD), GOOD + 1)
    assert "x is" not in capfd.readouterr().out


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: jax.pure_callback(np.sin, x, x),
        lambda x: io_callback(np.sin, x, x, ordered=True),
        lambda x: jax.debug.callback(print, x) or x,
    ],
)
def test_other_callbacks_are_refused_with_their_line(fn):
    line = rf"test_checks\.py:{fn.__code__.co_firstlineno}\b"
    for call in (ferrule.jit(fn), lambda x: ferrule.compile(fn, x)):
        with pytest.raises(ferrule.Error, match=line) as caught:
            call(GOOD)
        assert "calls back into Python" in str(caught.value)


def test_to_jax_does_not_lose_a_check():
    fn, params = ferrule.to_jax(by_equinox, GOOD)
    with pytest.raises(ferrule.Error, match="cannot raise the error"):
        fn(params, GOOD)
