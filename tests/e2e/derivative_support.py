import jax
import jax.numpy as jnp
import numpy as np
from jax import export
from jax_support import UNSTABLE_CALLS

from support import ferrule

# The references run once, so their time is all spent compiling.
QUICKLY = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}


def is_inexact(array):
    return np.asarray(array).dtype.kind in "fc"


def save_export(folder, function, arguments, symbolic=None, vjp_order=0):
    jitted = jax.jit(lambda *arrays: jax.tree.leaves(function(*arrays)))
    specs = export.symbolic_args_specs(tuple(arguments), tuple(symbolic)) if symbolic else arguments
    exported = export.export(jitted, disabled_checks=UNSTABLE_CALLS)(*specs)
    (folder / "model").write_bytes(exported.serialize(vjp_order=vjp_order))
    return folder / "model"


def outputs_of(target, folder, function, arguments, *flags):
    np.savez(folder / "in.npz", *arguments)
    ferrule(
        "run", target, "--function", function, "--inputs", folder / "in.npz", "-o", folder / "out.npz", *flags
    )
    return list(np.load(folder / "out.npz").values())


def expect_close(got, want, tolerance, label=""):
    assert len(got) == len(want)
    for i, (value, expected) in enumerate(zip(got, want, strict=True)):
        np.testing.assert_allclose(
            value, np.asarray(expected), tolerance, tolerance, err_msg=f"{label} {i}", strict=True
        )


class Reference:
    """JAX's own derivatives of a function of flat arguments, in Ferrule's signatures."""

    def __init__(self, function, arguments, reverse_only=False):
        self.arguments = list(arguments)
        self.results = jax.tree.leaves(jax.jit(function, compiler_options=QUICKLY)(*arguments))
        self.reverse_only = reverse_only
        wrt = [i for i, x in enumerate(arguments) if is_inexact(x)]
        self.point = tuple(jnp.asarray(arguments[i]) for i in wrt)
        random = np.random.default_rng(0)

        def like(x):
            real, imaginary = random.normal(size=(2, *x.shape))
            return np.asarray(real + 1j * imaginary if x.dtype.kind == "c" else real, x.dtype)

        def floats(*variables):
            given = dict(zip(wrt, variables, strict=True))
            results = function(*(given.get(i, jnp.asarray(x)) for i, x in enumerate(arguments)))
            return [y for y in jax.tree.leaves(results) if y.dtype.kind in "fc"]

        self.floats = floats
        self.tangents = [like(x) for x in self.point]
        self.weights = [like(y) for y in self.results if is_inexact(y)]

    def extras(self, kind):
        more = {"jvp": self.tangents, "vjp": self.weights, "hvp": self.weights + self.tangents}
        return more.get(kind, self.weights if kind.endswith("hessian") else [])

    def gradient(self, *point):
        return jax.vjp(self.floats, *point)[1](self.weights)

    def times_tangents(self, blocks):
        return [
            sum(jnp.tensordot(b, t, t.ndim) for b, t in zip(row, self.tangents, strict=True))
            for row in blocks
        ]

    def derivatives(self, kind, point):
        every = tuple(range(len(point)))
        jacobian = jax.jacrev if self.reverse_only else jax.jacfwd
        if kind == "vjp":
            return self.gradient(*point)
        function = self.floats if kind in ("jvp", "jacobian", "batch_jacobian") else self.gradient
        if kind in ("jvp", "hvp"):
            if self.reverse_only:
                return self.times_tangents(jacobian(function, every)(*point))
            return jax.jvp(function, point, tuple(self.tangents))[1]
        blocks = jacobian(function, every)(*point)
        if kind.startswith("batch_"):
            rows = jnp.arange(len(point[0]))
            return [
                jnp.moveaxis(b, b.ndim - x.ndim, 1)[rows, rows]
                for row in blocks
                for b, x in zip(row, point, strict=True)
            ]
        return blocks

    def check(self, package, folder, kinds, tolerance):
        wanted = jax.jit(
            lambda point: {kind: self.derivatives(kind, point) for kind in kinds}, compiler_options=QUICKLY
        )(self.point)
        for kind in kinds:
            got = outputs_of(package, folder, kind, self.arguments + self.extras(kind))
            expect_close(got, self.results + jax.tree.leaves(wanted[kind]), tolerance, kind)


def check_derivatives(folder, function, arguments, kinds="jvp,vjp,jacobian,hvp", tolerance=1e-9, **options):
    """Compiles these kinds from the export of `function`, and compares them with JAX's own."""
    reverse_only = options.pop("reverse_only", False)
    ferrule(
        "compile",
        save_export(folder, function, arguments, **options),
        "-o",
        folder / "package",
        "--derive",
        kinds,
    )
    Reference(function, arguments, reverse_only).check(
        folder / "package", folder, kinds.split(","), tolerance
    )
