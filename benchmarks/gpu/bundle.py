"""Writes a folder that checks and times Ferrule's GPU code on a machine that has no Ferrule."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from contents import DEVICES, Case, Plan, Row, arrays_in
from formulas import OPERATORS, ROLLOUT_STEPS, cartpole_step
from onnx import helper, numpy_helper

HERE = Path(__file__).resolve().parent
MOST_BYTES = 50_000_000
COMPILE_SECONDS = 600
PROGRAMS = ["torax_step", "mjx_humanoid_64", "unet_128"]
SMALL_CASES = ["adamw_step", "dot_div", "empty_arrays", "mlp_tiny", "newton_switch", "ordinary_files"]

# The inputs of adamw_step that its first outputs replace: three layers, and the optimiser's values.
ADAMW_STATE = [f"p.{layer}.{part}" for layer in range(3) for part in range(2)] + [f"s.{i}" for i in range(13)]
# Further packages of a case, for driver_checks.py.
VARIANTS = {
    "mlp_tiny": ("separate", ["--weights", "separate"]),
    "adamw_step": ("state", [f"--state={name}=result.{i}" for i, name in enumerate(ADAMW_STATE)]),
}


@dataclass
class Compilation:
    device: str
    name: str
    model: Path
    options: list[str]


def write_graph(model: Path, data: Path) -> None:
    """The nodes and the weights of an ONNX file, for peers that do not read ONNX."""
    graph = onnx.load(model).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = []
    for node in graph.node:
        if node.op_type == "Constant":
            constants[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
        elif node.op_type in OPERATORS:
            ports = {"inputs": list(filter(None, node.input)), "output": node.output[0]}
            integers = {each.name: each.i for each in node.attribute if each.type == each.INT}
            nodes.append({"operator": node.op_type, **ports, **integers})
        else:
            sys.exit(f"{model}: the peers have no {node.op_type}; add it to {HERE / 'formulas.py'}")
    ends = {"input": graph.input[0].name, "outputs": [output.name for output in graph.output]}
    (data / "graph.json").write_text(json.dumps({**ends, "nodes": nodes, "constants": list(constants)}))
    np.savez(data / "constants.npz", *constants.values())


def write_rollouts(folder: Path, data: Path) -> None:
    """Starts near the case's own, and their ends in float64."""
    starts = arrays_in(folder / "inputs.npz")[0] + np.random.default_rng(0).uniform(-0.2, 0.2, (1024, 4))
    ends = starts.astype(np.float32).astype(np.float64)
    for _ in range(ROLLOUT_STEPS):
        ends = cartpole_step(np, ends)
    np.savez(data / "inputs.npz", starts.astype(np.float32))
    np.savez(data / "expected.npz", ends.astype(np.float32))


def write_product(size: int, model: Path) -> None:
    a, b, c = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [size, size]) for name in "abc")
    graph = helper.make_graph([helper.make_node("MatMul", ["a", "b"], ["c"])], "product", [a, b], [c])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), model)


def description(folder: Path) -> Any:
    return json.loads((folder / "case.json").read_text())


class Bundle:
    def __init__(self, folder: Path, scratch: Path, only: str) -> None:
        self.folder, self.scratch, self.only = folder, scratch, only
        self.plan = Plan()
        self.compilations: list[Compilation] = []

    def add(self, name: str, model: Path, options: list[str]) -> Path:
        """Gives the folder for its data."""
        self.compilations += [Compilation(device, name, model, options) for device in DEVICES]
        (self.folder / "data" / name).mkdir(parents=True)
        return self.folder / "data" / name

    def add_case(self, folder: Path) -> None:
        name, case = folder.name, description(folder)
        if not re.search(self.only, name):
            return
        if case.get("direct"):
            self.plan.notes.append(f"{name} is left out: it compiles only once its inputs are known")
            return
        model, options = folder / case["models"][0], case.get("options", [])
        derived = sorted({run["function"] for run in case["runs"]} - {"main"})
        data = self.add(name, model, options + [f"--derive={kind}" for kind in derived])
        for file in {run[kind] for run in case["runs"] for kind in ("inputs", "expected")}:
            shutil.copyfile(folder / file, data / file)
        self.plan.cases[name] = Case(case["runs"], case["rtol"], case["atol"], name in PROGRAMS)
        if name in VARIANTS:
            suffix, more = VARIANTS[name]
            self.compilations.append(Compilation("cuda", f"{name}.{suffix}", model, options + more))

    def add_network(self, folder: Path, size_name: str, size: int, target: float) -> None:
        name, case = f"{folder.name}.{size}", description(folder)
        if re.search(self.only, name):
            data = self.add(name, folder / "model.onnx", [f"--dim={size_name}={size}"])
            write_graph(folder / "model.onnx", data)
            for kind in ("inputs", "expected"):
                shutil.copyfile(folder / f"{kind}_2.npz", data / f"{kind}.npz")
            label = f"{folder.name}, batch {size:,}"
            self.plan.rows[name] = Row(label, "network", size, target, case["rtol"], case["atol"])

    def add_rollouts(self, folder: Path, size: int, target: float) -> None:
        name, case = f"{folder.name}.{size}", description(folder)
        if re.search(self.only, name):
            write_rollouts(folder, self.add(name, folder / "model.jaxexport", ["--batch=s"]))
            label = f"{size:,} cartpole rollouts"
            self.plan.rows[name] = Row(label, "rollout", size, target, case["rtol"], case["atol"])

    def add_product(self, size: int, target: float) -> None:
        name = f"product.{size}"
        if re.search(self.only, name):
            write_product(size, self.scratch / f"{name}.onnx")
            self.add(name, self.scratch / f"{name}.onnx", [])
            # Sums in f32 stay well inside this, and those of TF32's products do not.
            atol = 4 * size * float(np.finfo(np.float32).eps)
            self.plan.rows[name] = Row(f"square product, {size:,}", "product", size, target, 0, atol)

    def compile(self, ferrule: Path, job: Compilation) -> None:
        key, start = f"{job.device}/{job.name}", time.monotonic()
        package = self.scratch / f"{job.device}-{job.name}"
        options = ["--name=model", "--target=x86-64", f"--device={job.device}", *job.options]
        command: list[str | Path] = [ferrule, "compile", job.model, "-o", package, *options]
        try:
            subprocess.run(command, check=True, capture_output=True, text=True, timeout=COMPILE_SECONDS)
        except subprocess.CalledProcessError as error:
            self.plan.refused[key] = f"exit {error.returncode}: {error.stderr.strip()[:1000]}"
        except subprocess.TimeoutExpired:
            self.plan.refused[key] = f"no answer in {COMPILE_SECONDS} s"
        else:
            (self.folder / "packages" / key).mkdir(parents=True)
            for file in [package / "libmodel.so", *package.glob("*.safetensors")]:
                shutil.move(file, self.folder / "packages" / key)
        print(
            f"{key}: {self.plan.refused.get(key, 'compiled')} ({time.monotonic() - start:.1f} s)", flush=True
        )


def fill(bundle: Bundle, shared: Path, small: bool) -> None:
    cases = shared / "cases"
    programs = [shared / "programs" / name for name in PROGRAMS]
    everything = programs + [file.parent for file in sorted(cases.glob("*/case.json"))]
    for folder in [cases / name for name in SMALL_CASES] if small else everything:
        bundle.add_case(folder)
    bundle.add_network(cases / "mlp_6x256", "b", 1, 3)
    bundle.add_network(cases / "mlp_6x256", "b", 64 if small else 65_536, 1)
    bundle.add_network(cases / "qlknn", "batch_size", 200 if small else 1_000_000, 2)
    bundle.add_rollouts(cases / "cartpole_rollout", 64 if small else 65_536, 10)
    for size in [128] if small else [1024, 2048, 4096]:
        bundle.add_product(size, 0.7)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the folder to write; an earlier bundle there is replaced")
    parser.add_argument("--ferrule", type=Path, default=HERE.parents[1] / "build/bin/ferrule")
    parser.add_argument("--shared", type=Path, required=True, help="the folder with cases/ and programs/")
    parser.add_argument("--small", action="store_true", help="a few cases, and sizes that a CPU can run")
    parser.add_argument("--only", default="", metavar="REGEX", help="only cases and rows whose name matches")
    arguments = parser.parse_args()
    output: Path = arguments.output
    if not (arguments.shared / "cases").is_dir():
        sys.exit(f"{arguments.shared} has no folder cases; set FERRULE_SHARED to the folder that has")
    if output.exists() and not (output / "plan.json").exists():
        sys.exit(f"{output} exists and is no bundle; remove it, or name another folder")
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        bundle = Bundle(Path(scratch, "bundle"), Path(scratch), arguments.only)
        bundle.folder.mkdir()
        fill(bundle, arguments.shared, arguments.small)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda job: bundle.compile(arguments.ferrule, job), bundle.compilations))
        for script in set(HERE.glob("*.py")) - {HERE / "bundle.py"}:
            shutil.copy(script, bundle.folder)
        bundle.plan.write(bundle.folder)
        if output.exists():
            shutil.rmtree(output)
        bundle.folder.rename(output)
    size = sum(file.stat().st_size for file in output.rglob("*") if file.is_file())
    refused, count = sorted(bundle.plan.refused), len(bundle.compilations)
    print(f"{output} has {size / 1e6:.1f} MB, with {count - len(refused)} of {count} packages.")
    if refused:
        print(f"These did not compile, and count as failed checks: {', '.join(refused)}")
    if size > MOST_BYTES:
        sys.exit(f"That is over {MOST_BYTES / 1e6:.0f} MB; leave some out with --only.")


if __name__ == "__main__":
    main()
