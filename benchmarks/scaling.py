"""Times Ferrule against itself and against the core's peak: products, sizes, threads and more."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from contestants import BIN, Contestant, compile_model, ferrule, time_in_turn
from onnx import helper, numpy_helper
from report import figure, markdown
from workloads import NARROW_MODELS, Workload, find_case, found, model_in

Lines = Iterator[list[str]]
RANDOM = np.random.default_rng(0)


def save_onnx(path: Path, nodes: list[Any], inputs: dict[str, Any], weights: dict[str, Any]) -> Path:
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in inputs.items()
    ]
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(
        nodes, "benchmark", ports, [onnx.ValueInfoProto(name=nodes[-1].output[0])], tensors
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path)
    return path


def share_of_peak(scratch: Path, size: int, target: str, dtype: Any, weighted: bool) -> str:
    a, b = RANDOM.uniform(-1, 1, (2, size, size)).astype(dtype)
    inputs = {"a": a} if weighted else {"a": a, "b": b}
    nodes = [helper.make_node("MatMul", ["a", "b"], ["c"])]
    model = save_onnx(scratch / "product.onnx", nodes, inputs, {"b": b} if weighted else {})
    np.savez(scratch / "in.npz", *inputs.values())
    ours = ferrule(model, scratch, "--target", target)
    if ours.failure:
        return ""
    np.testing.assert_allclose(np.load(scratch / "out.npz")["c"], a @ b, atol=size * 4 * np.finfo(dtype).eps)
    product, peak = time_in_turn([ours, Contestant([BIN / "ferrule_benchmark", "peak", target, ""], scratch)])
    lanes = (64 if target == "x86-64-v4" else 32) // a.itemsize
    return f"{size**3 / product / (12000 * lanes / peak):.0%}"


def products(_cases: list[Path], scratch: Path) -> Lines:
    sizes = [64, 128, 256, 512, 1024, 2048]
    yield ["Square product", *(f"{size:,}" for size in sizes)]
    for target in ("x86-64-v4", "x86-64-v3"):
        for name, dtype in (("f32", np.float32), ("f64", np.float64)):
            for weighted in (True, False):
                shares = [share_of_peak(scratch, size, target, dtype, weighted) for size in sizes]
                if any(shares):  # There are none for a target that this CPU cannot run.
                    yield [f"{target}, {name}, {'weights' if weighted else 'two inputs'}", *shares]


def start(
    workload: Workload, folder: Path, scratch: Path, *flags: str, model: str = "", compiler: str = ""
) -> Contestant:
    np.savez(scratch / "in.npz", *workload.arrays(folder, "inputs"))
    contestant = ferrule(
        folder / model if model else model_in(folder),
        scratch,
        *flags,
        function=workload.function,
        compiler=compiler,
    )
    if fault := contestant.failure or workload.fault(folder, scratch / "out.npz"):
        sys.exit(f"{workload.label}: {fault}")
    return contestant


def compared(label: str, first: Contestant, second: Contestant) -> list[str]:
    a, b = time_in_turn([first, second])
    return [label, figure(a / b)]


def sizes(cases: list[Path], scratch: Path) -> Lines:
    yield ["Workload", "Time with symbolic sizes over that with `--dim`"]
    chosen = [
        (Workload(case, f"batch {rows:,}", "_2", rows=rows), f"{name}={rows}")
        for case, name in (("mlp_tiny", "b"), ("qlknn", "batch_size"), ("mlp_6x256", "b"))
        for rows in (1, 5, 25, 1024)
    ]
    chosen += [(Workload("flax_cnn", "batch 32", "_1"), "b=32"), (Workload("adamw_step", "batch 32"), "b=32")]
    chosen += [(Workload("attention_block", "256 tokens"), "b=1,t=256")]
    for workload, dims in chosen:
        if folder := find_case(cases, workload.case):
            yield compared(
                workload.label, *(start(workload, folder, scratch, *f) for f in ([], ["--dim", dims]))
            )


def threads(cases: list[Path], scratch: Path) -> Lines:
    yield ["Workload", "Speed of two threads over one"]
    for workload in (
        Workload("resnet50", "batch 1"),
        Workload("minilm", "128 tokens"),
        Workload("mlp_6x256", "batch 1,024", "_2"),
        Workload("mlp_6x256", "batch 1", "_1"),
        Workload("mlp_tiny", "batch 1", "_1"),
        Workload("mlp_tiny", "batch 25"),
    ):
        if folder := find_case(cases, workload.case):
            one = start(workload, folder, scratch)
            bits = [array.tobytes() for array in np.load(scratch / "out.npz").values()]
            two = start(workload, folder, scratch, "--threads", "2")
            if bits != [array.tobytes() for array in np.load(scratch / "out.npz").values()]:
                sys.exit(f"{workload.label}: two threads give other bits")
            yield compared(workload.label, one, two)


def weights(cases: list[Path], scratch: Path) -> Lines:
    yield ["Workload", "Time with separate weights over that with embedded"]
    chosen = [Workload("mlp_6x256", f"batch {rows:,}", "_2", rows=rows) for rows in (1, 25, 1024)]
    for workload in (*chosen, Workload("qlknn", "batch 25", "_2", rows=25), Workload("resnet50", "batch 1")):
        if folder := find_case(cases, workload.case):
            # The JAX exports hold their weights as nameless constants.
            pair = (
                start(workload, folder, scratch, "--weights", place, model="model.onnx")
                for place in ("separate", "embedded")
            )
            yield compared(workload.label, *pair)


def tiers(cases: list[Path], scratch: Path) -> Lines:
    yield ["Workload", "Time for `x86-64` over that for `native`"]
    chosen = [Workload("qlknn", f"batch {rows:,}", "_2", rows=rows) for rows in (25, 1024)]
    for workload in (*chosen, Workload("attention_block", "256 tokens"), Workload("cartpole_rollout")):
        if folder := find_case(cases, workload.case):
            yield compared(
                workload.label,
                *(start(workload, folder, scratch, "--target", t) for t in ("x86-64", "native")),
            )


def narrow(cases: list[Path], scratch: Path) -> Lines:
    yield ["Model", "File, MB", "Library, MB"]
    for workload, folder in found(cases, NARROW_MODELS):
        compile_model(model_in(folder), scratch / "sized")
        files = (model_in(folder), scratch / "sized/libsized.so")
        yield [workload.case, *(figure(file.stat().st_size / 1e6) for file in files)]


def decoding(cases: list[Path], scratch: Path) -> Lines:
    yield ["One token of SmolLM2-135M-Instruct", "Milliseconds", "Speed over f32"]
    steps = found(cases, [Workload("decoder_f32"), Workload("decoder_bf16")])
    times = time_in_turn([start(workload, folder, scratch) for workload, folder in steps])
    for (workload, _), time in zip(steps, times, strict=True):
        yield [workload.case.removeprefix("decoder_"), figure(time / 1000), figure(times[0] / time)]


def source(cases: list[Path], scratch: Path) -> Lines:
    forms = [(target, compiler) for target in ("native", "portable") for compiler in ("gcc", "clang-19")]
    yield ["Workload", *(f"`{target}`, {compiler}" for target, compiler in forms)]
    for workload in (
        Workload("qlknn", "batch 25", "_2", rows=25),
        Workload("mlp_surrogate", "batch 25"),
        Workload("kalman_filter"),
        Workload("attention_block", "256 tokens"),
    ):
        if folder := find_case(cases, workload.case):
            built = [start(workload, folder, scratch, "--target", t, compiler=c) for t, c in forms]
            library, *others = time_in_turn([start(workload, folder, scratch), *built])
            yield [workload.label, *(figure(other / library) for other in others)]


def derivatives(cases: list[Path], scratch: Path) -> Lines:
    yield ["Workload", "Time over `main`'s"]
    for case, size in (("mlp_surrogate", "batch 25"), ("cartpole_rollout", "")):
        if folder := find_case(cases, case):
            vjp = Workload(case, size, "_vjp", "vjp")
            yield compared(vjp.label, start(vjp, folder, scratch), start(Workload(case), folder, scratch))
    if folder := find_case(cases, "cartpole_rollout"):
        single = start(Workload(folder.name), folder, scratch)
        state, want = (Workload(folder.name).arrays(folder, kind)[0] for kind in ("inputs", "expected"))
        np.savez(scratch / "in.npz", np.tile(state, (1024, 1)))
        many = ferrule(model_in(folder), scratch, "--batch", "*")
        (got,) = np.load(scratch / "out.npz").values()
        np.testing.assert_allclose(got, np.tile(want, (1024, 1)), 2e-3, 2e-3)
        yield compared("cartpole_rollout, `--batch`, 1,024", many, single)


def timed_compile(model: Path, scratch: Path) -> tuple[float, float]:
    """Seconds, and the peak of memory in megabytes."""
    words = ["time", "-f", "%e %M", BIN / "ferrule", "compile", model, "-o", scratch / "timed"]
    report = subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stderr
    seconds, kibibytes = report.split()[-2:]
    return float(seconds), int(kibibytes) * 1024 / 1e6


def unlike_layers(scratch: Path, count: int) -> Path:
    nodes, weights = [], {}
    for i in range(count):
        weights[f"w{i}"] = RANDOM.uniform(-1, 1, (16 + i % 97, 16 + (i + 1) % 97)).astype(np.float32)
        nodes.append(helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"y{i}"]))
        nodes.append(helper.make_node(("Tanh", "Sigmoid", "Softmax")[i % 3], [f"y{i}"], [f"x{i + 1}"]))
    return save_onnx(scratch / "deep.onnx", nodes, {"x0": np.zeros((8, 16), np.float32)}, weights)


def scalar_chain(scratch: Path, count: int) -> Path:
    nodes = [
        helper.make_node(("Add", "Mul", "Sub")[i % 3], [f"x{i}", f"x{max(i - 5, 0)}"], [f"x{i + 1}"])
        for i in range(count)
    ]
    return save_onnx(scratch / "long.onnx", nodes, {"x0": np.zeros((), np.float32)}, {})


def compiling(cases: list[Path], scratch: Path) -> Lines:
    def line(label: str, figures: tuple[float, float]) -> list[str]:
        return [label, f"{figures[0]:.2f}", f"{figures[1]:.0f}"]

    yield ["Model", "Seconds", "Peak memory, MB"]
    for kind in (cases[0], cases[0].parent / "programs"):
        models = [path for path in kind.glob("*/model.*") if path.suffix in (".jaxexport", ".onnx", ".pt2")]
        figures, slowest = max((timed_compile(path, scratch), path) for path in models if is_plain(path))
        yield line(f"The slowest of the {kind.name}, {slowest.parent.name}", figures)
    for folder in filter(None, (find_case(cases, name) for name in ("resnet50", "minilm"))):
        for suffix in ("onnx", "pt2"):
            yield line(f"{folder.name}, `.{suffix}`", timed_compile(folder / f"model.{suffix}", scratch))
    for count in (20, 200):
        yield line(f"{count} layers, all unlike", timed_compile(unlike_layers(scratch, count), scratch))
    for count in (10_000, 100_000):
        yield line(f"{count:,} scalar operations", timed_compile(scalar_chain(scratch, count), scratch))


def is_plain(model: Path) -> bool:
    """False for a case that is only run, since an input decides a size."""
    return '"direct"' not in (model.parent / "case.json").read_text()


PARTS: dict[str, Callable[[list[Path], Path], Lines]] = {
    part.__name__: part
    for part in (products, sizes, threads, weights, tiers, narrow, decoding, source, derivatives, compiling)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}; by default all")
    parser.add_argument("--cases", type=Path, action="append", required=True, help="a folder of case folders")
    options = parser.parse_args()
    for name in options.parts or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            print(markdown(list(PARTS[name](options.cases, Path(scratch)))), flush=True)


if __name__ == "__main__":
    main()
