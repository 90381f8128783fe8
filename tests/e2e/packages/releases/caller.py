"""Written for the first release, and never to be changed. It runs in the folder of the stored files."""

import pickle
from pathlib import Path

import numpy as np

import ferrule

unpickled = pickle.loads(Path("level_4_gain_quarter.pickle").read_bytes())
assert unpickled(8.0) == {"error": 3}
saved = ferrule.load("gain_quarter")
saved.restore_state("level_4.safetensors")
assert saved(x=8.0) == {"error": 3}
assert (saved.state["level"], saved.weights["params.gain"]) == (5, 0.25)
for traced in [ferrule.load("traced"), pickle.loads(Path("traced.pickle").read_bytes())]:
    assert traced({"a": 1.0, "b": 2.0}) == {"sum": 3}

x = np.float32([0, 2, 5])
for picker in [ferrule.load("select"), ferrule.compile("select.onnx", derive="vjp", dims={"n": [3]})]:
    places, y = picker(x)
    assert (places.tolist(), y.tolist()) == ([[1, 2]], [0, 6, 15])
    assert picker.function("vjp").flat(x, x)[-1].tolist() == [0, 6, 15]
