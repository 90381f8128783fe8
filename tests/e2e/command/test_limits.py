"""Small files that ask for too much, under a cap on memory and time. docs/limits.md has the limits."""

import io
import json
import struct
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import FERRULE, ROOT, call, execute, node, ramp, save_model

MEMORY_BYTES = 1 << 30
CPU_SECONDS = 20
HUGE = 1 << 20


def capped(*words, status=0, memory=MEMORY_BYTES):
    return execute("prlimit", f"--data={memory}", f"--cpu={CPU_SECONDS}", FERRULE, *words, status=status)


def check_refused(model, cause, **options):
    package = model.parent / "package"
    message = capped("compile", model, "-o", package, status=1, **options).stderr
    assert model.name in message and cause in message, message[:1000]
    assert not package.exists()


def compile_small(model):
    package = model.parent / "package"
    capped("compile", model, "-o", package)
    assert sum(path.stat().st_size for path in package.iterdir()) < 32 << 20
    return package


def written(folder, text, name="model.mlir"):
    (folder / name).write_text(text)
    return folder / name


def function(name, body, kind="tensor<f32>"):
    return f"func.func @{name}(%x: {kind}) -> {kind} {{\n{body}\nreturn %y : {kind}\n}}\n"


def chain_of_calls(length, calls):
    """Each function calls the next `calls` times, and the last negates."""
    text = function(f"f{length}", "%y = stablehlo.negate %x : tensor<f32>")
    for level in range(length):
        names = ["%x", *(f"%t{k}" for k in range(calls - 1)), "%y"]
        lines = [
            f"{names[k + 1]} = call @f{level + 1}({names[k]}) : (tensor<f32>) -> tensor<f32>"
            for k in range(calls)
        ]
        text += function(f"f{level}" if level else "main", "\n".join(lines))
    return text


def nested_cases(depth):
    opening = "".join(f'%y{level or ""} = "stablehlo.case"(%i) ({{\n' for level in range(depth))
    closing = "".join(
        f"stablehlo.return %y{level + 1} : tensor<f32>\n}}) : (tensor<i32>) -> tensor<f32>\n"
        for level in reversed(range(depth))
    )
    index = "%i = stablehlo.convert %x : (tensor<f32>) -> tensor<i32>\n"
    return function("main", f"{index}{opening}%y{depth} = stablehlo.negate %x : tensor<f32>\n{closing}")


def with_attribute(value):
    return function("main", f"%y = stablehlo.negate %x {{a = {value}}} : tensor<f32>")


def of_type(kind):
    return function("main", f"%y = stablehlo.negate %x : {kind}", kind)


def with_size(size):
    message = f"shapes specifications: args[0].shape = ({size},). Obtained "
    return function(
        "main", f'%y = stablehlo.negate %x {{error_message = "{message}"}} : tensor<?xf32>', "tensor<?xf32>"
    )


def chain_of_computations(length):
    parameters = "a = f32[] parameter(0)\nb = f32[] parameter(1)\n"
    text = f"HloModule m\nc0 {{\n{parameters}ROOT r = f32[] add(a, b)\n}}\n"
    for k in range(length):
        text += f"c{k + 1} {{\n{parameters}ROOT r = f32[] map(a, b), to_apply=c{k}\n}}\n"
    return text + "ENTRY main {\nROOT x = f32[] parameter(0)\n}\n"


TOO_MUCH = {
    "calls": (lambda: chain_of_calls(300, 1), "nested more than 200"),
    "doubling calls": (lambda: chain_of_calls(60, 2), "limit of 1000000 operations"),
    "regions": (lambda: nested_cases(20_000), "nested more than 200"),
    "computations": (lambda: chain_of_computations(50_000), "nested more than 200"),
    "tuples": (lambda: of_type("tuple<" * HUGE), "nested more than 200"),
    "doubling aliases": (
        lambda: (
            "".join(f"#loc{k} = [#loc{k + 1}, #loc{k + 1}]\n" for k in range(60)) + with_attribute("#loc0")
        ),
        "would unfold",
    ),
    "rank": (lambda: of_type(f"tensor<{'1x' * 100_000}f32>"), "100000 axes, and the limit is 256"),
    "elements": (lambda: of_type("tensor<4294967296x4294967296xf32>"), "too many elements"),
    "elements beside a zero": (lambda: of_type("tensor<0x4294967296x4294967296xf32>"), "too many elements"),
    "brackets in a size": (lambda: with_size("(" * HUGE), "nested more than 200"),
    "powers in a size": (lambda: with_size("((a+b+c+d+e+f+g+h)^8)^8"), "a size grows past the limit"),
    "coefficient": (lambda: with_size("((1000*n)^8)^8"), "does not fit in 64 bits"),
}


@pytest.mark.parametrize("kind", TOO_MUCH)
def test_text_past_a_limit_is_refused(kind, tmp_path):
    text, cause = TOO_MUCH[kind]
    check_refused(written(tmp_path, text()), cause)


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        (chain_of_calls(190, 1), ()),
        (nested_cases(190), ()),
        (of_type(f"tensor<2x{'1x' * 62}3xf32>"), (2, *[1] * 62, 3)),
    ],
    ids=["calls", "regions", "rank"],
)
def test_much_that_is_within_the_limits_compiles(text, shape, tmp_path):
    x = np.asarray(ramp(int(np.prod(shape))).reshape(shape) + 1)
    results = call(compile_small(written(tmp_path, text)), tmp_path, arr_0=x)
    np.testing.assert_array_equal(results["result"], -x)


def branch(nodes):
    return helper.make_graph(nodes, "branch", [], [onnx.ValueInfoProto(name="y")])


@pytest.mark.parametrize("is_in_branch", [False, True])
def test_doubling_onnx_functions_are_refused(is_in_branch, tmp_path):
    """Other errors in one side of an If are left to the calls that take it."""
    nodes = [node("F0", ["x"], ["y"], domain="lab")]
    if is_in_branch:
        sides = {"then_branch": branch([node("Neg", ["x"], ["y"])]), "else_branch": branch(nodes)}
        nodes = [node("If", ["c"], ["y"], **sides)]
    path = save_model(tmp_path / "model.onnx", nodes, {"x": [2], "c": (bool, [])}, ["y"])
    model = onnx.load(path)
    model.opset_import.add(domain="lab", version=1)
    for level in range(61):
        op, domain = (f"F{level + 1}", "lab") if level < 60 else ("Identity", "")
        body = [node(op, ["a"], ["t"], domain=domain), node(op, ["t"], ["b"], domain=domain)]
        model.functions.append(
            helper.make_function("lab", f"F{level}", ["a"], ["b"], body, model.opset_import)
        )
    onnx.save(model, path)
    check_refused(path, "limit of 1000000 operations")


def field(number, data):
    """Protobuf's own library refuses to nest deeply."""
    length = bytes(len(data) >> shift & 127 | (128 if shift < 21 else 0) for shift in (0, 7, 14, 21))
    return bytes([number << 3 | 2]) + length + data


def test_deep_subgraphs_are_refused(tmp_path):
    graph = b""
    for _ in range(20_000):
        graph = field(1, field(5, field(6, graph)))
    (tmp_path / "model.onnx").write_bytes(b"\x08\x08" + field(7, graph))
    check_refused(tmp_path / "model.onnx", "nested more than 200")


def test_one_op_that_needs_too_many_primitives_is_refused(tmp_path):
    """Each axis doubles the corners that a sample reads."""
    inputs = {"x": [1] * 26, "grid": [*[1] * 25, 24]}
    nodes = [node("GridSample", ["x", "grid"], ["y"])]
    model = save_model(tmp_path / "model.onnx", nodes, inputs, ["y"], opset=20)
    check_refused(model, "primitives; write repeated work as a loop", memory=3 << 30)


def test_a_size_that_doubles_in_each_step_is_refused(tmp_path):
    nodes = [node("Slice", [f"x{k}", "start", "end"], [f"x{k + 1}"]) for k in range(200)]
    weights = {"start": [-1000], "end": [-1]}
    model = save_model(tmp_path / "model.onnx", nodes, {"x0": ["n"]}, ["x200"], weights)
    check_refused(model, "a size grows past the limit")


def test_a_long_fourier_transform_is_refused(tmp_path):
    nodes = [node("DFT", ["x", "length"], ["y"])]
    model = save_model(tmp_path / "model.onnx", nodes, {"x": [1, 4, 1]}, ["y"], {"length": 2**31 - 1})
    check_refused(model, "length 2147483647 passes the limit")


def test_a_split_into_too_many_parts_is_refused(tmp_path):
    model = save_model(
        tmp_path / "model.onnx", [node("SplitToSequence", ["x"], ["y"])], {"x": [1 << 40]}, ["y"]
    )
    check_refused(model, "limit of 65536")


SEVEN = numpy_helper.from_array(np.float32([7]))
PAIR = np.float32([1, 7])
HUGE_CONSTANTS = {
    "ConstantOfShape": ([node("ConstantOfShape", ["n"], ["c"], value=SEVEN)], {"n": [1 << 34]}),
    "Expand": ([node("Expand", ["a", "n"], ["c"])], {"a": PAIR[1:], "n": [1 << 34]}),
    "Tile": ([node("Tile", ["a", "n"], ["c"])], {"a": PAIR, "n": [1 << 33]}),
    "Pad": ([node("Pad", ["a", "n", "b"], ["c"])], {"a": PAIR, "n": [0, 1 << 34], "b": np.float32(7)}),
    "Range": (
        [node("Range", ["a", "n", "b"], ["r"]), node("Cast", ["r"], ["c"], to=TensorProto.FLOAT)],
        {"a": -994, "n": 1 << 34, "b": 1},
    ),
}


@pytest.mark.parametrize("kind", HUGE_CONSTANTS)
def test_a_huge_constant_is_not_written_out(kind, tmp_path):
    nodes, weights = HUGE_CONSTANTS[kind]
    nodes = [*nodes, node("Gather", ["c", "i"], ["y"])]
    model = save_model(tmp_path / "model.onnx", nodes, {"i": (np.int64, [])}, ["y"], weights)
    assert call(compile_small(model), tmp_path, i=1001)["y"] == 7


def test_a_huge_splat_is_not_written_out(tmp_path):
    kind = "tensor<1000000x1000000xf32>"
    body = f"""%c = stablehlo.constant dense<7.0> : {kind}
      %i = stablehlo.convert %x : (tensor<f32>) -> tensor<i32>
      %s = stablehlo.dynamic_slice %c, %i, %i, sizes = [1, 1]
        : ({kind}, tensor<i32>, tensor<i32>) -> tensor<1x1xf32>
      %y = stablehlo.reshape %s : (tensor<1x1xf32>) -> tensor<f32>"""
    package = compile_small(written(tmp_path, function("main", body)))
    assert call(package, tmp_path, arr_0=np.float32(5))["result"] == 7


def test_folding_stops_doubling_a_constant(tmp_path):
    nodes = [node("Concat", [f"c{k}", f"c{k}"], [f"c{k + 1}"], axis=0) for k in range(34)]
    nodes.append(node("Gather", ["c34", "i"], ["y"]))
    model = save_model(tmp_path / "model.onnx", nodes, {"i": (np.int64, [])}, ["y"], {"c0": PAIR})
    assert "concat" in capped("inspect", model, "--after", "arrange").stdout


def test_a_size_is_not_computed_from_a_huge_constant(tmp_path):
    nodes = [
        node("ConstantOfShape", ["n"], ["c"], value=numpy_helper.from_array(np.int64([1]))),
        node("ReduceMax", ["c"], ["shape"]),
        node("Reshape", ["x", "shape"], ["y"]),
    ]
    model = save_model(tmp_path / "model.onnx", nodes, {"x": []}, ["y"], {"n": [1 << 34]})
    check_refused(model, "limit of 67108864 elements")


def test_a_size_is_computed_from_a_large_mask(tmp_path):
    nodes = [
        node("ConstantOfShape", ["n"], ["c"], value=numpy_helper.from_array(np.int64([1]))),
        node("Trilu", ["c"], ["mask"]),
        node("ReduceSum", ["mask"], ["total"], keepdims=0),
        node("Unsqueeze", ["total", "first"], ["shape"]),
        node("Expand", ["x", "shape"], ["y"]),
    ]
    model = save_model(tmp_path / "model.onnx", nodes, {"x": []}, ["y"], {"n": [2048, 2048], "first": [0]})
    assert f"f32[{2048 * 2049 // 2}]" in capped("inspect", model).stdout


def test_an_endless_loop_of_constants_is_left_to_the_call(tmp_path):
    body = """%zero = stablehlo.constant dense<0> : tensor<i32>
      %i = stablehlo.while(%s = %zero) : tensor<i32>
        cond { %t = stablehlo.compare EQ, %s, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
               stablehlo.return %t : tensor<i1> }
        do { stablehlo.return %s : tensor<i32> }
      %y = "stablehlo.case"(%i) ({ stablehlo.return %x : tensor<f32> },
        { %n = stablehlo.negate %x : tensor<f32>
          stablehlo.return %n : tensor<f32> }) : (tensor<i32>) -> tensor<f32>"""
    assert "while" in capped("inspect", written(tmp_path, function("main", body)), "--after", "import").stdout


def changed_archive(folder, fixture, ending, change, compression=zipfile.ZIP_STORED):
    path = folder / "model.pt2"
    source = zipfile.ZipFile(ROOT / f"tests/e2e/formats/torch_fixtures/{fixture}.pt2")
    with source, zipfile.ZipFile(path, "w", compression) as archive:
        for name in source.namelist():
            archive.writestr(name, change(source.read(name)) if name.endswith(ending) else source.read(name))
    return path


def test_a_stride_of_zero_does_not_make_a_huge_weight(tmp_path):
    def stretch(text):
        config = json.loads(text)
        for stored in config["config"].values():
            stored["tensor_meta"] |= {"sizes": [{"as_int": 1 << 34}], "strides": [{"as_int": 0}]}
        return json.dumps(config)

    check_refused(changed_archive(tmp_path, "transformer", "weights_config.json", stretch), "would unfold")


def test_a_deep_graph_is_refused(tmp_path):
    model = changed_archive(tmp_path, "unary", "models/model.json", lambda _: "[" * HUGE)
    check_refused(model, "nested more than 1000")


def test_a_graph_that_inflates_too_far_is_refused(tmp_path):
    def zeros(_):
        return b"[" + b"0," * (80 << 20) + b"0]"

    model = changed_archive(tmp_path, "unary", "models/model.json", zeros, zipfile.ZIP_DEFLATED)
    check_refused(model, "would unfold")


def refusal_of_arrays(eos, folder, data):
    (folder / "in.npz").write_bytes(data)
    return capped("run", eos, "--inputs", folder / "in.npz", "-o", folder / "out.npz", status=1).stderr


@pytest.mark.parametrize(("length", "cause"), [(4_000_000_000, "would unfold"), (100, "is damaged")])
def test_an_entry_inflates_no_further_than_it_may(length, cause, eos, tmp_path):
    packed = io.BytesIO()
    np.savez_compressed(packed, x=np.zeros(HUGE))
    data = bytearray(packed.getvalue())
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, length)
    assert cause in refusal_of_arrays(eos, tmp_path, data)


def test_an_array_is_no_larger_than_its_file(eos, tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": (1 << 40,)}
    )
    assert "truncated" in refusal_of_arrays(eos, tmp_path, header.getvalue())


def test_a_deep_safetensors_header_is_refused(tmp_path):
    header = b'{"a":' + b"[" * HUGE
    (tmp_path / "w.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    model = save_model(tmp_path / "model.onnx", [node("Neg", ["a"], ["y"])], {"a": [2]}, ["y"])
    done = capped("compile", model, "--params", tmp_path / "w.safetensors", "-o", tmp_path / "p", status=1)
    assert "nested more than 1000" in done.stderr


def many_ports(path, inputs, outputs):
    scalar = "tensor<f32>"
    arguments = ", ".join(f"%a{i}: {scalar}" for i in range(inputs))
    types = ", ".join([scalar] * outputs)
    results = ", ".join(f"%a{i % inputs}" for i in range(outputs))
    path.write_text(f"func.func public @main({arguments}) -> ({types}) {{\nreturn {results} : {types}\n}}")
    return path


def test_inputs_and_outputs_are_limited_together(tmp_path):
    model = many_ports(tmp_path / "model.mlir", 40_000, 25_536)
    assert capped("inspect", model, "--after", "arrange").stdout.count(": f32[]") == 40_000
    many_ports(model, 40_000, 25_537)
    check_refused(model, "40000 input(s) and 25537 output(s), and the limit is 65536")
    assert "return %0\n" in capped("inspect", model, "--outputs", "result.0", "--after", "arrange").stdout


def test_state_and_derivatives_of_many_arrays_take_little_time(tmp_path):
    model = many_ports(tmp_path / "model.mlir", 15_000, 15_000)
    text = capped("inspect", model, "--state", "input=result", "--derive", "jvp", "--after", "derive").stdout
    assert "function jvp" in text
