"""ferrule.compile and ferrule.load: what a call takes and gives, and the cache."""

import dataclasses
import pickle
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from flax import nnx
from numpy.testing import assert_allclose, assert_array_equal

import ferrule
from support import EXAMPLE, ROOT, execute, node, ramp, save_model


class Pair(NamedTuple):
    right: jax.Array
    left: jax.Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Body:
    speed: jax.Array
    mass: jax.Array


def mix(body, extras, unused):
    pair = Pair(body.speed * body.mass, extras["b"][1] - extras["a"])
    return {"pair": pair, "none": None, "body": Body(body.mass, extras["b"][0])}


MIX_ARGUMENTS = Body(ramp(3), ramp(3) + 1), {"b": [ramp(2), ramp(4)], "a": np.float32(2)}, ramp(1)


def scaling(folder, factor=2, **options):
    weights = {"k": np.full(3, factor, np.float32)}
    return save_model(
        folder / "m.onnx", [node("Mul", ["x", "k"], ["y"])], {"x": ["n", 3]}, ["y"], weights, **options
    )


def test_pytrees_come_back_in_their_own_classes():
    model = ferrule.compile(mix, *MIX_ARGUMENTS)
    for each in [model, pickle.loads(pickle.dumps(model))]:
        jax.tree.map(assert_array_equal, each(*MIX_ARGUMENTS), mix(*MIX_ARGUMENTS))
    body, extras, unused = MIX_ARGUMENTS
    assert_array_equal(model(body, unused=unused, extras=extras)["pair"].left, ramp(4) - 2)
    assert "body.speed: f32[3], body.mass: f32[3], extras.a: f32[], extras.b.0" in repr(model)


def test_a_saved_model_keeps_its_structure_with_dicts_for_classes(tmp_path):
    for _ in range(2):
        ferrule.compile(mix, *MIX_ARGUMENTS).save(tmp_path / "mix")
    result = ferrule.load(tmp_path / "mix")(*MIX_ARGUMENTS)
    assert result["none"] is None
    assert_array_equal(result["pair"]["right"], [0, 2, 6])


def test_a_file_takes_the_pytrees_that_its_names_spell():
    exported = jax.export.export(jax.jit(lambda p, x: {"y": (p["w"] * x, p["b"])}))(
        {"w": 2.0, "b": 1.0}, ramp(2)
    )
    result = ferrule.compile(exported.serialize())({"w": 3, "b": 5}, ramp(2))
    jax.tree.map(assert_array_equal, result, {"y": (np.float32([0, 3]), np.float32(5))})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda b, e, u: (b, e), r"arguments are \(body, extras, unused\)"),
        (
            lambda b, e, u: (b, {"a": e["a"], "c": e["b"]}, u),
            r"extras must be a dict with the keys \['a', 'b'\]",
        ),
        (lambda b, e, u: (b, {**e, "b": [u]}, u), r"extras\['b'\] must be a list of 2, but is a list of 1"),
        (lambda b, e, u: (u, e, u), "body has another structure"),
        (lambda b, e, u: (b, e, ramp(2)), r"'unused' must be f32\[1\], but is f32\[2\]"),
        (lambda b, e, u: (b, e, u.astype(np.int32)), "'unused' must be f32, but is i32"),
        (lambda b, e, u: (b, e, [1.0]), "'unused' must be an array of f32, but is a list"),
        (lambda b, e, u: (b, {**e, "a": 1j}, u), "cannot hold 1j"),
    ],
)
def test_wrong_arguments_are_named(change, cause):
    model = ferrule.compile(mix, *MIX_ARGUMENTS)
    with pytest.raises(ferrule.Error, match=cause):
        model(*change(*MIX_ARGUMENTS))


def test_any_layout_is_read_rightly(tmp_path):
    model = ferrule.compile(onnx.load(scaling(tmp_path)))
    unaligned = np.frombuffer(b"\0" + ramp(2, 3).tobytes(), np.float32, offset=1).reshape(2, 3)
    strided = [ramp(3, 4).T, ramp(8, 6)[::-2, 1::2], np.broadcast_to(ramp(3), (5, 3))]
    for x in [*strided, unaligned, ramp(2, 3).astype(">f4"), ramp(0, 3), jnp.asarray(ramp(7, 3))]:
        assert_array_equal(model(x), np.asarray(x) * 2)
    with pytest.raises(ferrule.Error, match="must be f32, but is f64"):
        model(np.ones((1, 3)))


def test_memory_is_shared_through_dlpack(tmp_path):
    class Foreign:
        def __dlpack__(self, **options):
            return ramp(3, 2).T.__dlpack__(**options)

    y = ferrule.compile(scaling(tmp_path))(Foreign())
    assert_array_equal(y, ramp(3, 2).T * 2)
    assert jnp.from_dlpack(y, copy=False).unsafe_buffer_pointer() == y.ctypes.data


def test_every_element_type_and_keys():
    types = ["bool", "int8", "uint16", "int32", "float16", "bfloat16", "float32", "complex64"]
    arrays = [jnp.arange(4).astype(name) for name in types]

    def function(arrays, key):
        return [x[::-1] for x in arrays], jax.random.split(key)[1]

    model = ferrule.compile(function, arrays, jax.random.key(0))
    (got, key), (want, wanted_key) = model(arrays, jax.random.key(7)), function(arrays, jax.random.key(7))
    assert key == wanted_key
    for a, b in zip(got, want, strict=True):
        assert_array_equal(a, np.asarray(b), strict=True)
    with pytest.raises(ferrule.Error, match="must be bf16, but is u16"):
        model([*arrays[:5], arrays[2], *arrays[6:]], key)


def test_sizes_from_data(tmp_path):
    model = ferrule.compile(
        save_model(tmp_path / "m.onnx", [node("NonZero", ["x"], ["y"])], {"x": [4]}, ["y"])
    )
    assert model(np.float32([0, 1, 0, 1])).tolist() == [[1, 3]]
    assert model(np.float32([1, 0, 0, 0])).tolist() == [[0]]


def test_threads_call_at_once_with_their_own_sizes():
    model = ferrule.compile(lambda x: jnp.tanh(x @ x.T).sum(0), ramp(2, 3), polymorphic_shapes="n, _")
    inputs = [np.random.default_rng(n).normal(size=(1 + n % 40, 3)) for n in range(300)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, pool.map(model, inputs), strict=True):
            assert_allclose(y, np.tanh(x @ x.T).sum(0), atol=1e-4)


def test_a_call_lets_other_threads_run():
    model = ferrule.compile(lambda n: jax.lax.fori_loop(0, n, lambda i, x: jnp.cos(x), 0.0), 1)
    caller = threading.Thread(target=model, args=[np.int32(20_000_000)])
    caller.start()
    turns = 0
    while caller.is_alive():
        time.sleep(0.001)
        turns += 1
    assert turns > 5


def test_a_failed_call_is_an_error_and_the_next_one_works():
    model = ferrule.compile(
        lambda x: jax.lax.while_loop(lambda x: x < 9, lambda x: 2 * x, x), 1.0, max_iterations=50
    )
    with pytest.raises(ferrule.Error, match="50"):
        model(0.0)
    assert model(1.0) == 16


def test_derivatives_follow_the_rules_of_jax():
    @jax.custom_jvp
    def rounded(x):
        return jnp.round(x)

    rounded.defjvp(lambda primals, tangents: (rounded(*primals), 3 * tangents[0]))

    def f(x, scale):
        return {"count": (x > 0).sum(), "y": (rounded(x) + jax.lax.stop_gradient(x) * x + x**3) * scale}

    x, scale, t = np.float32([0.3, 1.2]), np.float32(2), np.float32([1, -1])
    model = ferrule.compile(f, x, scale, derive="jvp,vjp,jacobian,hessian,hvp")
    jacobian = jax.jacfwd(lambda x: f(x, scale)["y"])(x)
    hessian = jax.hessian(lambda x: f(x, scale)["y"] @ t)(x)
    tangents, weight = {"x": t, "scale": 0}, {"count": None, "y": t}
    assert_allclose(model.function("jvp")(x, scale, tangents)[1]["y"], jacobian @ t, 1e-5)
    assert_allclose(model.function("vjp")(x, scale, cotangent=weight)[1]["x"], t @ jacobian, 1e-5)
    assert_allclose(model.function("jacobian")(x, scale)[1]["y"]["x"], jacobian, 1e-5)
    assert_allclose(model.function("hessian")(x, scale, weight)[1]["x"]["x"], hessian, 1e-5)
    assert_allclose(model.function("hvp")(x, scale, weight, tangents)[1]["x"], hessian @ t, 1e-5)


def test_an_nnx_module_must_not_change_itself():
    rngs = nnx.Rngs(0)
    module = nnx.Sequential(
        nnx.Linear(3, 4, rngs=rngs), nnx.BatchNorm(4, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)
    )
    with pytest.raises(ferrule.Error, match=r"eval\(\)"):
        ferrule.compile(module, ramp(2, 3))
    module.eval()
    assert_allclose(ferrule.compile(module, ramp(2, 3))(ramp(2, 3)), module(ramp(2, 3)), 1e-5, 1e-6)


def test_the_cache_goes_by_content(tmp_path, cache):
    def entries_after(factor, **options):
        (tmp_path / "data").unlink(missing_ok=True)
        file = scaling(tmp_path, factor, save_as_external_data=True, location="data", size_threshold=0)
        assert_array_equal(ferrule.compile(file, **options)(ramp(1, 3)), ramp(1, 3) * factor)
        return {library: library.stat().st_ino for library in cache.glob("*/package/*.so")}

    first = entries_after(2)
    assert entries_after(2) == first
    next(iter(first)).unlink()
    assert len(entries_after(2)) == 1
    assert len(entries_after(3)) == 2
    assert len(entries_after(3, dims={"n": [1]})) == 3


def test_the_cache_is_bounded_and_can_be_turned_off(tmp_path, cache, monkeypatch):
    monkeypatch.setattr(ferrule._cache, "MOST_BYTES", 1)
    models = [ferrule.compile(scaling(tmp_path, factor)) for factor in (2, 3)]
    monkeypatch.setenv("FERRULE_CACHE_DIR", "")
    models.append(ferrule.compile(scaling(tmp_path, 4)))
    assert len(list(cache.iterdir())) == 1
    assert [pickle.loads(pickle.dumps(model))(ramp(1, 3))[0, 1] for model in models] == [2, 3, 4]


def test_bad_models_and_places(tmp_path):
    for action, cause in [
        (lambda: ferrule.compile(tmp_path / "absent.onnx"), r"absent\.onnx"),
        (lambda: ferrule.compile(b"\xff\xfe nonsense"), "model"),
        (lambda: ferrule.compile(3), "is no model"),
        (lambda: ferrule.compile(jnp.sin), "an example of each argument"),
        (lambda: ferrule.compile(scaling(tmp_path), threads="two"), "'threads' cannot be"),
        (lambda: ferrule.compile(scaling(tmp_path)).save(tmp_path), "not part of an earlier package"),
        (lambda: ferrule.load(tmp_path), "not a package"),
    ]:
        with pytest.raises(ferrule.Error, match=cause):
            action()


def test_no_framework_is_imported():
    script = """import ferrule, sys; ferrule.compile(sys.argv[1])
assert not {"jax", "flax", "torch", "tensorflow", "onnx"} & sys.modules.keys()"""
    execute(sys.executable, "-c", script, EXAMPLE / "model.onnx", cwd=ROOT / "build/python")
    assert (
        ferrule.__version__
        in execute(sys.executable, "-m", "ferrule", "--version", cwd=ROOT / "build/python").stdout
    )
