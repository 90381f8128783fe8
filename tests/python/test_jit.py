"""`ferrule.jit`, against `jax.jit`."""

import dataclasses
import enum
import functools
import threading
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.layout import Format, Layout

import ferrule

X = np.linspace(-1, 2, 6, dtype=np.float32)


def assert_same(got, want):
    assert jax.tree.structure(got) == jax.tree.structure(want)
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert type(a) is type(b)
        if not isinstance(a, jax.Array):
            assert np.all(a == b) if getattr(a, "dtype", None) != jax.dtypes.float0 else a.shape == b.shape
            continue
        assert jax.typeof(a) == jax.typeof(b)
        if jnp.issubdtype(a.dtype, jax.dtypes.prng_key):
            a, b = jax.random.key_data(a), jax.random.key_data(b)
        np.testing.assert_allclose(np.complex128(a), np.complex128(b), rtol=2e-5, atol=2e-6)


def check(fn, *args, **kwargs):
    assert_same(ferrule.jit(fn)(*args, **kwargs), jax.jit(fn)(*args, **kwargs))


class Mode(enum.IntEnum):
    SLOW = 3


class Pair(NamedTuple):
    first: object
    second: object


@pytest.mark.parametrize("has_64_bits", [False, True])
def test_each_kind_of_leaf_keeps_its_value_and_type(has_64_bits):
    rng = np.random.default_rng(0)
    types = [
        np.bool_,
        np.int8,
        np.uint16,
        np.int32,
        np.int64,
        np.float16,
        np.float32,
        np.float64,
        np.complex64,
    ]
    with jax.enable_x64(has_64_bits):
        leaves = {
            "numbers": [True, 7, -2.5, 1 + 2j, Mode.SLOW, np.float32(3), np.float64(4), np.int64(5)],
            "small": [rng.uniform(0, 9, (2, 3)).astype(each) for each in types],
            "odd": Pair(
                rng.normal(size=(3, 4)).T, [np.zeros((0, 2)), None, X[::2], np.ones(5000, np.float32)]
            ),
            "jax": (jnp.arange(3), jnp.asarray(2.0), jnp.ones(2, jnp.bfloat16)),
        }
        check(lambda tree: (tree, jax.tree.map(lambda x: x * x + 1, tree)), leaves)


def test_many_small_arrays_of_jax_keep_their_values():
    rng = np.random.default_rng(0)
    types = [jnp.bool, jnp.uint8, jnp.int32, jnp.bfloat16, jnp.float32, jnp.complex64]
    square = jax.jit(lambda tree: [x * x for x in tree])
    ours = ferrule.jit(square)
    for _ in range(3):
        shapes = [rng.integers(0, 4, rng.integers(0, 3)) for _ in range(18)]
        tree = [jnp.asarray(rng.uniform(0, 3, shape).astype(types[i % 6])) for i, shape in enumerate(shapes)]
        tree += [jnp.asarray(2.0), jnp.ones(4000)]
        assert_same(ours(square(tree)), square(square(tree)))
    by_columns = Format(Layout((1, 0)), tree[0].sharding)
    tree = [*jax.device_put(tree, jax.devices()[0]), jax.device_put(X.reshape(2, 3), by_columns)]
    assert_same(ours(tree), square(tree))
    assert ours(tree)[0].committed
    tree = [jnp.full(2, i) for i in range(17)]
    ours(tree)
    tree[3].delete()
    with pytest.raises(RuntimeError, match="deleted"):
        ours(tree)


def test_arrays_that_come_again_among_new_ones_keep_their_values():
    rng = np.random.default_rng(0)
    ours = ferrule.jit(lambda tree: [x + 1 for x in tree])
    tree = [jnp.full(2, float(i)) for i in range(20)]
    for _ in range(10):
        results = ours(tree)
        assert_same(results, [x + 1 for x in tree])
        tree = [(tree, results)[rng.integers(2)][i - rng.integers(2)] for i in range(20)]


@pytest.mark.parametrize("full_count", [0, 2])
def test_many_empty_results_keep_their_places(full_count):
    def fn(x):
        empty = [jnp.zeros((0, i), (jnp.int8, jnp.float32, bool)[i % 3]) for i in range(15)]
        return empty[:5], [x * 2] * full_count, empty[5:]

    x = jax.device_put(X, jax.devices()[0])
    check(fn, x)
    assert all(result.committed for result in jax.tree.leaves(ferrule.jit(fn)(x)) if full_count)


def test_keys_go_in_and_come_out():
    check(lambda key: (jax.random.split(key), jax.random.uniform(key, (4,))), key=jax.random.key(1))


def test_it_traces_once_for_each_signature():
    traced = []

    @ferrule.jit
    def scale(x, by):
        traced.append(x.shape)
        return x * by

    for x, by in [(X, 2.0), (X + 1, 3.0), (jnp.asarray(X), 4.0), (X[:2], 5.0), (X, 6.0)]:
        np.testing.assert_array_equal(scale(x, by), x * by)
    assert traced == [(6,), (2,)]
    with jax.enable_x64(True):
        assert scale(X.astype(np.float64), 2.0).dtype == np.float64


def test_static_arguments_by_position_and_by_name():
    def power(x, n, kind="sum"):
        return getattr(jnp, kind)(x**n)

    for options in [{"static_argnums": (1, 2)}, {"static_argnames": ("n", "kind")}]:
        ours, theirs = ferrule.jit(power, **options), jax.jit(power, **options)
        for args, kwargs in [((2, "max"), {}), ((), {"n": 2, "kind": "min"}), ((2.0,), {})]:
            assert_same(ours(np.arange(3), *args, **kwargs), theirs(np.arange(3), *args, **kwargs))
    assert ferrule.jit(static_argnums=-1)(lambda x, n: x[:n])(X, 2).shape == (2,)
    with pytest.raises(ferrule.Error, match="the static argument 1 is a list, which cannot be hashed"):
        ferrule.jit(power, static_argnums=1)(X, [2])
    with pytest.raises(ferrule.Error, match="'m' names no static argument"):
        ferrule.jit(power, static_argnames="m")


def test_a_donated_array_is_updated_where_it_lies():
    step = ferrule.jit(lambda x, y: (y + 1, x[::-1] + y), donate_argnums=0)
    x, y = jnp.asarray(X) + 0, jnp.ones(6)
    address = x.unsafe_buffer_pointer()
    results = step(x, y)
    assert_same(results, (y + 1, jnp.asarray(X[::-1] + 1)))
    assert x.is_deleted() and not y.is_deleted()
    assert address in [result.unsafe_buffer_pointer() for result in results]


def test_an_equinox_module_trains_as_under_filter_jit():
    key = jax.random.key(0)
    network = eqx.nn.Sequential([eqx.nn.MLP(6, 2, 8, 1, jnp.tanh, key=key), eqx.nn.Dropout(0.25)])

    def step(network, x, key):
        loss, slopes = eqx.filter_value_and_grad(lambda net: jnp.sum(net(x, key=key) ** 2))(network)
        return eqx.apply_updates(network, jax.tree.map(lambda slope: -0.1 * slope, slopes)), loss

    ours, theirs = ferrule.jit(step), eqx.filter_jit(step)
    for each in (network, ours(network, X, key)[0], eqx.nn.inference_mode(network)):
        assert_same(ours(each, X, key), theirs(each, X, key))


def test_only_the_numbers_that_cannot_be_traced_are_fixed():
    traced = []

    def head(x, flips, count, by):
        result = {"y": x[:count] * (-by if flips else by), "name": "y"}
        traced.append(count)
        return result

    ours = ferrule.jit(head)
    for count, by in [(2, 1.0), (2, 3.0), (4, 3.0)]:
        assert_same(ours(X, False, count, by), {"y": jnp.asarray(X[:count] * by), "name": "y"})
    assert traced == [2, 4]
    assert_same(ferrule.jit(lambda x, mode: x * mode.value)(X, Mode.SLOW), jnp.asarray(X * 3))
    slopes = jax.grad(lambda x, n: jax.lax.fori_loop(0, n, lambda _, y: jnp.sin(y), x).sum())
    assert_same(ferrule.jit(slopes)(X, 3), slopes(X, 3))
    with pytest.raises(TypeError, match="incompatible shapes"):
        ferrule.jit(lambda x, n: x + x[:4] * n)(X, 2)


def test_a_call_that_only_filter_jit_takes_follows_it():
    def fn(x, dtype, grid, flag):
        return (x + 1 if flag is True else x - 1).astype(dtype).reshape(grid.shape)

    arguments = (X, np.dtype(np.float16), jax.ShapeDtypeStruct((2, 3), bool), True)
    assert_same(ferrule.jit(fn)(*arguments), eqx.filter_jit(fn)(*arguments))


class Scale(eqx.Module):
    by: float


def test_fixed_numbers_differ_by_their_bits_and_many_bring_a_warning():
    divide = ferrule.jit(lambda x, scale: x / scale.by)
    assert [divide(1.0, Scale(by)) for by in (0.0, -0.0)] == [np.inf, -np.inf]
    with pytest.warns(UserWarning, match=r"each new value of the argument 1\.by;") as caught:
        for by in range(1, 8):
            divide(1.0, Scale(by))
    assert [warning.filename for warning in caught] == [__file__]


def test_a_leaf_that_cannot_be_taken_is_named():
    for leaf, cause in [({1}, "is a set, which cannot be hashed"), (2**31, "large"), (np.array("a"), "<U1")]:
        with pytest.raises(ferrule.Error, match=rf"the argument 0\['a'\].*{cause}"):
            ferrule.jit(lambda tree: 0)({"a": leaf})


def test_a_static_value_that_has_changed_is_not_taken_for_its_former_self():
    @dataclasses.dataclass(unsafe_hash=True)
    class Settings:
        rate: int

    scale, settings = ferrule.jit(lambda x, s: x * s.rate, static_argnums=1), Settings(1)
    assert scale(1, Settings(1)) == scale(1, settings) == 1
    settings.rate = 5
    assert scale(1, Settings(5)) == 5


def test_keywords_arrive_in_the_order_of_jax():
    check(lambda **named: jnp.stack(list(named.values())), b=1.0, a=2.0)


def test_64_bits_outlast_the_setting_that_made_them():
    def results(jit):
        def square_widely(x):
            with jax.enable_x64(True):
                return jit(jnp.square)(x.astype(jnp.float64)).astype(jnp.float32)

        with jax.enable_x64(True):
            floats, integers = jnp.arange(3.0), [jnp.arange(4) + i for i in range(20)]
            _, pull = jax.vjp(jit(jnp.sin), floats)
        doubled = jit(lambda tree: jax.tree.map(jax.lax.add, tree, tree))
        return doubled(floats), doubled(integers), jax.jit(square_widely)(X), pull(floats)

    assert_same(results(ferrule.jit), results(jax.jit))


def test_debug_nans_names_the_operation():
    with jax.debug_nans(True), pytest.raises(FloatingPointError, match="encountered in log"):
        ferrule.jit(lambda x: jnp.log(x) + 1)(X)


def test_under_shard_map_it_runs_on_each_device_alone():
    spec = jax.P("i")
    mesh = jax.sharding.Mesh(jax.devices(), "i")
    spread = functools.partial(jax.shard_map, mesh=mesh, in_specs=spec, out_specs=spec)
    np.testing.assert_allclose(spread(ferrule.jit(jnp.sin), check_vma=False)(X), np.sin(X), rtol=1e-6)
    with pytest.raises(ferrule.Error, match="check_vma=False"):
        jax.jit(spread(ferrule.jit(jnp.sin)))(X)
    with pytest.raises(ferrule.Error, match="collective over 'i'"):
        jax.jit(spread(ferrule.jit(lambda x: jax.lax.psum(x, "i")), check_vma=False))(X)


@dataclasses.dataclass(frozen=True)
class Table:
    values: np.ndarray
    order: np.ndarray

    @ferrule.jit
    def picked(self):
        return self.values[np.array(self.order)]


jax.tree_util.register_pytree_node(
    Table,
    lambda t: ([t.values], tuple(t.order.tolist())),
    lambda order, leaves: Table(*leaves, np.array(order)),
)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Holder:
    values: object


def test_changes_inside_a_frozen_dataclass_are_seen():
    table, first = Table(X.copy(), np.array([0, 1])), ferrule.jit(lambda holder: holder.values[0] + 0)
    holders = [Holder(table.values), Holder([0.0])]
    for turn in range(40):
        table.values[0] = holders[1].values[0] = float(turn)
        table.order[1] = turn // 30
        np.testing.assert_array_equal(table.picked(), table.values[table.order])
        assert [first(holder) for holder in holders] == [turn, turn]
    object.__setattr__(holders[0], "values", X)
    assert first(holders[0]) == X[0]


@jax.custom_jvp
def steep(x):
    return jnp.sin(x)


steep.defjvp(lambda x, dx: (steep(x[0]), 3 * jnp.cos(x[0]) * dx[0]))


def rollout(x, count):
    return jax.lax.scan(lambda y, _: (steep(y * x) * count, y), x, length=3)[1].sum(0) ** 2


TRANSFORMATIONS = {
    "jit": jax.jit,
    "vmap": lambda f: lambda x, n: jax.vmap(f, (1, None))(jnp.stack([x, x + 1], 1), n),
    "grad": lambda f: jax.grad(lambda x, n: f(x, n).sum(), (0, 1), allow_int=True),
    "jacfwd": jax.jacfwd,
    "hessian": lambda f: jax.jit(jax.hessian(lambda x, n: f(x, n).sum())),
    "scan": lambda f: jax.grad(
        lambda x, n: jax.lax.scan(lambda y, _: (f(y, n) / 9, ()), x, length=2)[0].sum()
    ),
    "remat": lambda f: jax.grad(lambda x, n: jax.checkpoint(f)(x, n).sum()),
    "closure": lambda f: jax.grad(lambda x, n: ferrule.jit(lambda y: f(x * y, n))(0.5).sum()),
}


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_transformations_follow_jax_and_leave_xla_none_of_the_work(name):
    ours = TRANSFORMATIONS[name](ferrule.jit(rollout))
    assert_same(ours(X, 2), TRANSFORMATIONS[name](jax.jit(rollout))(X, 2))
    text = jax.jit(ours).lower(X, 2).as_text()
    assert "ferrule_call" in text and "sine" not in text


def test_a_custom_vjp_holds():
    @jax.custom_vjp
    def clipped(x):
        return x

    clipped.defvjp(lambda x: (x, None), lambda _, slope: (jnp.clip(slope, -1, 1),))
    slopes = jax.grad(ferrule.jit(lambda x: jnp.sum(clipped(x) ** 2)))(X)
    np.testing.assert_allclose(slopes, np.clip(2 * X, -1, 1))


def test_inside_an_export_it_is_plain_jax():
    inner = ferrule.jit(jnp.sin)
    np.testing.assert_allclose(ferrule.compile(lambda x: inner(x) + 1, X)(X), np.sin(X) + 1, rtol=1e-6)


def test_what_cannot_be_compiled_is_named():
    def fn(x):
        return jax.ffi.ffi_call("my_kernel", jax.ShapeDtypeStruct(x.shape, x.dtype))(x)

    for call in (ferrule.jit(fn), jax.jit(ferrule.jit(fn))):
        with pytest.raises(ferrule.Error, match=r"@my_kernel(.|\n)*test_jit.py"):
            call(X)
    counter = jax.new_ref(0.0)
    with pytest.raises(ferrule.Error, match=r"a jax\.Ref cannot come from outside"):
        ferrule.jit(lambda x: x + counter[...])(X)


def test_threads_share_a_function():
    double = ferrule.jit(lambda x: jnp.cumsum(jnp.sort(x)) * 2)
    wrong = []

    def work(seed):
        x = np.random.default_rng(seed).integers(0, 9, 3000, np.int32)
        wrong.extend(seed for _ in range(50) if (double(x) != np.cumsum(np.sort(x)) * 2).any())

    threads = [threading.Thread(target=functools.partial(work, seed)) for seed in range(4)]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, threads))
    assert not wrong
