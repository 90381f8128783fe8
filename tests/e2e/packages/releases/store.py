"""Stores what a release makes, for test_compatibility.py: store.py CHECKOUT NAME.tar.xz.

CHECKOUT is the release's source tree after `./dev test`. A committed archive is never written again.
"""

import pickle
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

CHECKOUT = Path(sys.argv[1]).resolve()
sys.path[:0] = [str(CHECKOUT / "build/python"), str(Path(__file__).parents[2])]

import ferrule  # noqa: E402
from support import node, save_model  # noqa: E402

# Run from the folder that holds the models.
COMMANDS = """\
compile smooth.jaxexport -o smooth --target x86-64-v2 --params params.npz \
    --weights separate --state level=result.level
compile select.onnx -o select --name picker --target x86-64-v2 --derive vjp --dim n=4 --max-iterations 9
"""


def smooth(params, level, x):
    level = jax.lax.while_loop(lambda y: y > 100, lambda y: y / 2, level + params["gain"] * (x - level))
    return {"error": x - level, "level": level}


def store(folder):
    jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")  # No folders in the files.
    one = jnp.float32(1)
    (folder / "smooth.jaxexport").write_bytes(
        jax.export.export(jax.jit(smooth))({"gain": one}, one, one).serialize()
    )
    np.savez(folder / "params.npz", gain=np.float32(0.5))
    nodes = [node("NonZero", ["x"], ["places"]), node("Mul", ["x", "w"], ["y"])]
    save_model(folder / "select.onnx", nodes, {"x": ["n"]}, ["places", "y"], {"w": np.float32([3])})
    (folder / "commands").write_text(COMMANDS)
    for line in COMMANDS.splitlines():
        subprocess.run([CHECKOUT / "build/bin/ferrule", *line.split()], cwd=folder, check=True)
    model = ferrule.load(folder / "smooth")
    model(8.0)
    model.save_state(folder / "level_4.safetensors")
    model.set_weights({"params.gain": np.float32(0.25)})
    (folder / "level_4_gain_quarter.pickle").write_bytes(pickle.dumps(model))
    model.save(folder / "gain_quarter")
    traced = ferrule.compile(lambda p: {"sum": p["a"] + p["b"]}, {"a": one, "b": one}, target="x86-64-v2")
    traced.save(folder / "traced")
    (folder / "traced.pickle").write_bytes(pickle.dumps(traced))
    shutil.copytree(CHECKOUT / "include", folder / "include")


def anonymous(entry):
    return entry.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(sys.argv[2], "x:xz") as archive:
        store(Path(scratch))
        archive.add(scratch, ".", filter=anonymous)
