import jax
import numpy as np
from jax import export

from support import ferrule

jax.config.update("jax_enable_x64", True)

# JAX makes no promise that these keep their form, so it exports them only when told to.
UNSTABLE_CALLS = [
    export.DisabledSafetyCheck.custom_call(f"lapack_{kind}{name}_ffi")
    for kind in "sdcz"
    for name in ("geqp3", "ormqr", "unmqr")
]


def check_against_jax(folder, function, arguments, tolerance, symbolic=None, flags=()):
    """Compiles the serialised export of `function`, and compares its results with JAX's own."""
    jitted = jax.jit(lambda *arrays: jax.tree.leaves(function(*arrays)))
    arguments = tuple(arguments)
    specs = export.symbolic_args_specs(arguments, tuple(symbolic)) if symbolic else arguments
    (folder / "model").write_bytes(export.export(jitted, disabled_checks=UNSTABLE_CALLS)(*specs).serialize())
    np.savez(folder / "in.npz", *jax.tree.leaves(arguments))
    ferrule("compile", folder / "model", "-o", folder / "package", *flags)
    ferrule("run", folder / "package", "--inputs", folder / "in.npz", "-o", folder / "out.npz")
    got = np.load(folder / "out.npz")
    want = jax.tree.leaves(jitted(*arguments))
    assert len(got) == len(want)
    for (name, value), expected in zip(got.items(), want, strict=True):
        np.testing.assert_allclose(
            value, np.asarray(expected), tolerance, tolerance, err_msg=name, strict=True
        )
