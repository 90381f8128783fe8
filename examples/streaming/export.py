"""Writes a recurrent cell as a JAX export, with a signal and JAX's response to it: export.py FOLDER."""

import sys
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

FRAME, WIDTH, FRAMES = 16, 64, 10000
RANDOM = np.random.default_rng(0)
GATE, CANDIDATE = RANDOM.normal(0, 0.1, (2, FRAME + WIDTH, WIDTH)).astype(np.float32)


def step(memory: Any, frame: Any) -> dict[str, Any]:
    both = jnp.concatenate([frame, memory])
    gate = jax.nn.sigmoid(both @ GATE)
    memory = (1 - gate) * memory + gate * jnp.tanh(both @ CANDIDATE)
    return {"level": memory.mean(), "memory": memory}


def advance(memory: Any, frame: Any) -> tuple[Any, Any]:
    result = step(memory, frame)
    return result["memory"], result["level"]


def main() -> None:
    folder = Path(sys.argv[1])
    signal = RANDOM.normal(size=(FRAMES, FRAME)).astype(np.float32)
    silence = np.zeros(WIDTH, np.float32)
    (folder / "cell.jaxexport").write_bytes(jax.export.export(jax.jit(step))(silence, signal[0]).serialize())
    np.column_stack([signal, jax.lax.scan(advance, silence, signal)[1]]).tofile(folder / "signal.bin")


if __name__ == "__main__":
    main()
