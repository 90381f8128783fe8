"""Attributes and opsets that the node tests leave out, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest

from support import check_results, node, save_model

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def steps(*shape, dtype=np.uint8):
    return RANDOM.integers(0, 100, shape).astype(dtype)


def recurrent(kind, gates, **attributes):
    inputs = [
        normal(5, 3, 2),
        normal(2, gates * 4, 2),
        normal(2, gates * 4, 4),
        normal(2, gates * 8),
        np.int32([5, 2, 4]),
        normal(2, 3, 4),
    ]
    inputs += [normal(2, 3, 4), normal(2, 12)] if kind == "LSTM" else []
    return (
        kind,
        14,
        inputs,
        3 if kind == "LSTM" else 2,
        {"direction": "bidirectional", "hidden_size": 4, **attributes},
    )


IMAGE, NONE = normal(2, 4, 7, 6), np.float32([])
REGIONS = np.float32([[0, 1, 4.5, 6], [2, 2, 2.5, 3], [-3, 1, 9, 4]])
SCALE, ZERO = np.float32(0.05), np.uint8(40)

# The operator, the opset, the inputs, the number of outputs and the attributes.
CASES = [
    recurrent("LSTM", 4),
    recurrent("LSTM", 4, clip=0.7, input_forget=1),
    recurrent("GRU", 3),
    recurrent(
        "GRU",
        3,
        linear_before_reset=1,
        activations=["HardSigmoid", "Relu"] * 2,
        activation_alpha=[0.2, 0.3],
        activation_beta=[0.5, 0.4],
    ),
    recurrent("RNN", 1, activations=["Relu", "Tanh"]),
    *[
        ("Conv", 11, [IMAGE, normal(4, 2, 3, 2)], 1, {"group": 2, "strides": [2, 3], "auto_pad": pad})
        for pad in ["SAME_UPPER", "SAME_LOWER", "VALID"]
    ],
    *[
        (
            "ConvTranspose",
            11,
            [IMAGE, normal(4, 2, 3, 4), normal(4)],
            1,
            {"group": 2, "strides": [2, 3], **more},
        )
        for more in [
            {"auto_pad": "SAME_UPPER"},
            {"auto_pad": "SAME_LOWER"},
            {"output_shape": [14, 18]},
            {"pads": [3, 0, 1, 2], "output_padding": [1, 2]},
        ]
    ],
    (
        "MaxPool",
        12,
        [IMAGE],
        2,
        {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 0, 1], "ceil_mode": 1},
    ),
    ("MaxPool", 12, [IMAGE], 2, {"kernel_shape": [3, 2], "storage_order": 1}),
    ("AveragePool", 7, [IMAGE], 1, {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_UPPER"}),
    ("GlobalLpPool", 7, [IMAGE], 1, {"p": 3}),
    *[
        ("Resize", 10, [IMAGE, np.float32([1, 1, 1.5, 0.6])], 1, {"mode": mode})
        for mode in ["nearest", "linear"]
    ],
    ("Upsample", 7, [IMAGE], 1, {"mode": "linear", "scales": [1.0, 1.0, 2.0, 3.0]}),
    (
        "Resize",
        11,
        [IMAGE, NONE, NONE, np.array([2, 4, 9, 4])],
        1,
        {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"},
    ),
    ("Resize", 11, [IMAGE, NONE, np.float32([1, 1, 3, 2])], 1, {}),
    ("RoiAlign", 10, [IMAGE, REGIONS, np.array([1, 0, 1])], 1, {"output_height": 2, "output_width": 3}),
    (
        "RoiAlign",
        16,
        [IMAGE, REGIONS, np.array([1, 0, 1])],
        1,
        {"output_height": 2, "mode": "max", "spatial_scale": 0.5},
    ),
    (
        "MaxRoiPool",
        7,
        [IMAGE, np.column_stack([np.float32([1, 0, 1]), REGIONS])],
        1,
        {"pooled_shape": [2, 3]},
    ),
    (
        "QLinearConv",
        10,
        [
            steps(1, 2, 4, 4),
            SCALE,
            ZERO,
            steps(3, 2, 2, 2),
            np.float32([0.01, 0.02, 0.03]),
            np.uint8([50] * 3),
            SCALE,
            ZERO,
            steps(3, dtype=np.int32),
        ],
        1,
        {"pads": [1] * 4},
    ),
    ("MatMulInteger", 10, [steps(2, 3, 4), steps(4, 5, dtype=np.int8), ZERO, steps(5, dtype=np.int8)], 1, {}),
    (
        "NonMaxSuppression",
        11,
        [normal(2, 40, 4), normal(2, 3, 40), np.array([2**63 - 1]), np.float32([0.2]), np.float32([-0.5])],
        1,
        {},
    ),
    ("TopK", 7, [IMAGE], 2, {"k": 3, "axis": 2}),
    ("Hardmax", 11, [IMAGE], 1, {"axis": 2}),
    ("GatherND", 13, [IMAGE, np.array([[[1, -2]], [[-4, 6]]])], 1, {"batch_dims": 1}),
    ("LRN", 13, [IMAGE], 1, {"size": 3, "alpha": 0.5}),
]


@pytest.mark.parametrize(
    ("kind", "opset", "inputs", "count", "attributes"), CASES, ids=[case[0] for case in CASES]
)
def test_node(kind, opset, inputs, count, attributes, tmp_path):
    arrays = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs)}
    outputs = [f"y{i}" for i in range(count)]
    ports = {name: (x.dtype, x.shape) for name, x in arrays.items()}
    path = save_model(
        tmp_path / "m.onnx", [node(kind, list(arrays), outputs, **attributes)], ports, outputs, opset=opset
    )
    model = onnx.load(path)
    model.ir_version = 8
    check_results(
        path, tmp_path, inputs, onnxruntime.InferenceSession(model.SerializeToString()).run(None, arrays)
    )
