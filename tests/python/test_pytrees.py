"""The arguments and results of a model, as pytrees."""

import collections
import enum

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule

X = np.arange(3, dtype=np.float32)
Point = collections.namedtuple("Point", "x y")


class Mode(enum.IntEnum):
    FAST = 2


def random_tree(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return [None, True, 3, Mode.FAST, 0.5, X, jnp.asarray(X)][rng.integers(7)]
    parts = [random_tree(rng, depth - 1) for _ in range(rng.integers(4))]
    named = {f"k{9 - i}": part for i, part in enumerate(parts)}
    return [parts, tuple(parts), named, collections.OrderedDict(named), Point(parts, X)][rng.integers(5)]


@pytest.mark.parametrize("seed", range(6))
def test_random_trees_come_back_as_jax_gives_them(seed):
    def twice(tree, x):
        return jax.tree.map(lambda leaf: leaf * 2, tree), x

    tree = random_tree(np.random.default_rng(seed), 4)
    got, want = ferrule.compile(twice, tree, X)(tree, x=X), jax.jit(twice)(tree, X)
    assert jax.tree.structure(got) == jax.tree.structure(want)
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), got, want)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": [X, Point(X, 1)], "c": None}, r"tree must be a dict with the keys \['a', 'b'\]"),
        ({"a": [X], "b": None}, r"tree\['a'\] must be a list of 2, but is a list of 1"),
        ({"a": [X, (X, 1)], "b": None}, r"tree\['a'\]\[1\] has another structure"),
        ({"a": [X, Point(X, 1)], "b": X}, r"tree\['b'\] was None"),
        ({"a": [X, Point(X, 1 << 40)], "b": None}, r"input 'tree.a.1.y' must be i32, which cannot hold"),
    ],
)
def test_a_wrong_tree_names_the_first_difference(value, message):
    model = ferrule.compile(lambda tree: tree, {"a": [X, Point(X, 1)], "b": None})
    with pytest.raises(ferrule.Error, match=message):
        model(value)


def test_an_equinox_module_is_an_argument_also_after_saving(tmp_path):
    first, second = (eqx.nn.MLP(3, 2, 4, 1, jnp.tanh, key=jax.random.key(seed)) for seed in (0, 1))
    model = ferrule.compile(lambda net, x: net(x), first, X)
    model.save(tmp_path / "net")
    for each in (model, ferrule.load(tmp_path / "net")):
        np.testing.assert_allclose(each(second, X), second(X), rtol=1e-5)
        with pytest.raises(ferrule.Error, match=r"net\['activation'\] was .*tanh.* and must stay so"):
            each(eqx.tree_at(lambda net: net.activation, second, jnp.sin), X)
