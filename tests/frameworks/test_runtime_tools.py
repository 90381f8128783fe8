"""Whole models as ONNX Runtime's quantisers and optimisers write them, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType, matmul_nbits_quantizer
from onnxruntime.transformers import optimizer
from onnxruntime.transformers.fusion_options import FusionOptions
from torch import nn

from support import call, ferrule

LEVELS = onnxruntime.GraphOptimizationLevel


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1, groups=8)
        self.hidden, self.last = nn.Linear(16, 32), nn.Linear(32, 6)

    def forward(self, x):
        x = F.relu6(self.first(x))
        y = F.leaky_relu(self.second(x), 0.2)
        x = F.avg_pool2d(torch.cat([x + y, y * y.sigmoid()], 1), 2)
        return self.last(F.relu(self.hidden(F.adaptive_avg_pool2d(x, 1).flatten(1)))).softmax(-1)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(6, 8, 2, bidirectional=True)

    def forward(self, x):
        return self.lstm(x)[0]


class Encoder(nn.Module):
    """A layer of BERT, in the steps that the optimiser's patterns know."""

    def __init__(self):
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(count, 32) for count in (50, 2, 16))
        self.dense = nn.ModuleList(nn.Linear(32, 32) for _ in range(6))
        self.norms = nn.ModuleList(nn.LayerNorm(32) for _ in range(3))
        self.register_buffer("positions", torch.arange(16)[None])
        for weight in self.norms.parameters():
            weight.data.add_(torch.randn(32) / 9)

    def forward(self, words, mask, segments):
        penalties = (1.0 - mask.unsqueeze(1).unsqueeze(2).float()) * -10000.0
        places = self.positions[:, : words.shape[1]]
        x = self.norms[0](self.tables[0](words) + self.tables[1](segments) + self.tables[2](places))
        parts = [layer(x) for layer in self.dense[:3]]
        query, key, value = (y.view(*y.shape[:2], 2, 16).permute(0, 2, 1, 3) for y in parts)
        y = ((query @ key.transpose(-1, -2) / 4 + penalties).softmax(-1) @ value).permute(0, 2, 1, 3)
        x = self.norms[1](self.dense[3](y.reshape(*y.shape[:2], 32)) + x)
        return self.norms[2](self.dense[5](F.gelu(self.dense[4](x))) + x)


def exported(kind, folder, opset=17):
    torch.manual_seed(0)
    if kind is Encoder:
        mask = torch.tensor([[1] * 7, [1] * 4 + [0] * 3])
        inputs = {"words": torch.randint(50, (2, 7)), "mask": mask, "segments": torch.randint(2, (2, 7))}
    else:
        inputs = {"x": torch.randn((4, 3, 8, 8) if kind is Convolutional else (5, 2, 6))}
    axes = {name: {0: "n", 1: "t"} if kind is Encoder else {0: "n"} for name in inputs}
    options = {"dynamo": False, "opset_version": opset, "input_names": list(inputs), "dynamic_axes": axes}
    torch.onnx.export(kind().eval(), tuple(inputs.values()), folder / "plain.onnx", **options)
    return folder / "plain.onnx", {name: x.numpy() for name, x in inputs.items()}


def session(path, level=LEVELS.ORT_DISABLE_ALL, saved=""):
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level, settings.optimized_model_filepath = level, str(saved)
    settings.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, settings)


def compare(path, inputs, operators, tolerance=1e-4):
    assert set(operators.split()) <= {node.op_type for node in onnx.load(path).graph.node}
    expected = session(path).run(None, inputs)
    for place in ["embedded", "separate"]:
        ferrule("compile", path, "-o", path.parent / place, "--weights", place)
        for got, want in zip(
            call(path.parent / place, path.parent, **inputs).values(), expected, strict=True
        ):
            np.testing.assert_allclose(got, want, 0, tolerance, strict=True)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.left = [inputs]

    def get_next(self):
        return self.left.pop() if self.left else None


QLINEAR = """QGemm QLinearConv QLinearAdd QLinearMul QLinearSigmoid QLinearLeakyRelu QLinearAveragePool
    QLinearGlobalAveragePool QLinearConcat QLinearSoftmax"""


@pytest.mark.parametrize(
    ("form", "activations", "weights", "opset", "operators"),
    [
        (QuantFormat.QOperator, QuantType.QUInt8, QuantType.QInt8, 17, QLINEAR),
        (QuantFormat.QDQ, QuantType.QInt8, QuantType.QInt8, 17, "QuantizeLinear"),
        (QuantFormat.QDQ, QuantType.QUInt16, QuantType.QInt16, 17, "QuantizeLinear"),
        (QuantFormat.QDQ, QuantType.QUInt8, QuantType.QInt4, 17, "QuantizeLinear"),
    ],
    ids=["operators", "int8", "int16", "int4"],
)
def test_static_quantization(form, activations, weights, opset, operators, tmp_path):
    plain, inputs = exported(Convolutional, tmp_path, opset)
    types = {
        "activation_type": activations,
        "weight_type": weights,
        "reduce_range": weights == QuantType.QInt8,
    }
    quantization.quantize_static(plain, tmp_path / "m.onnx", Samples(inputs), form, per_channel=True, **types)
    compare(tmp_path / "m.onnx", inputs, operators, 1.01 / 255)  # One step of the result.


def fused(plain, **choices):
    options = FusionOptions("bert")
    vars(options).update(choices)
    optimizer.optimize_model(str(plain), "bert", 2, 32, options, opt_level=0).save_model_to_file(str(plain))
    return plain


@pytest.mark.parametrize(
    ("choices", "operators"),
    [
        ({}, "Attention EmbedLayerNormalization SkipLayerNormalization BiasGelu"),
        (
            {"use_multi_head_attention": True, "enable_gelu_approximation": True},
            "MultiHeadAttention FastGelu",
        ),
    ],
)
def test_transformer_optimizer(choices, operators, tmp_path):
    plain, inputs = exported(Encoder, tmp_path, 14)
    compare(fused(plain, **choices), inputs, operators)


@pytest.mark.parametrize(
    ("kind", "operators"),
    [(Convolutional, "FusedConv FusedGemm QuickGelu"), (Encoder, "FusedMatMul BiasGelu")],
)
def test_session_optimizer(kind, operators, tmp_path):
    plain, inputs = exported(kind, tmp_path, 14)
    session(plain, LEVELS.ORT_ENABLE_EXTENDED, tmp_path / "m.onnx")
    compare(tmp_path / "m.onnx", inputs, operators)


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic_quantization(per_channel, tmp_path):
    path, options = tmp_path / "m.onnx", {"per_channel": per_channel, "reduce_range": True}
    plain, inputs = exported(Recurrent, tmp_path)
    quantization.quantize_dynamic(plain, path, **options)
    compare(path, inputs, "DynamicQuantizeLSTM")
    plain, inputs = exported(Encoder, tmp_path, 14)
    quantization.quantize_dynamic(plain, path, **options)
    session(path, LEVELS.ORT_ENABLE_EXTENDED, tmp_path / "fused.onnx")
    compare(tmp_path / "fused.onnx", inputs, "DynamicQuantizeMatMul MatMulIntegerToFloat")
    floats = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(fused(plain), path, extra_options=floats, **options)
    compare(path, inputs, "QAttention QEmbedLayerNormalization")


@pytest.mark.parametrize("is_symmetric", [False, True])
@pytest.mark.parametrize(
    ("form", "bits", "operators"),
    [
        (QuantFormat.QOperator, 4, "MatMulNBits GatherBlockQuantized"),
        (QuantFormat.QOperator, 8, "MatMulNBits"),
        (QuantFormat.QDQ, 4, "DequantizeLinear"),
    ],
)
def test_weight_quantization(form, bits, operators, is_symmetric, tmp_path):
    plain, inputs = exported(Encoder, tmp_path)
    kinds = ("MatMul", "Gather") if "Gather" in operators else ("MatMul",)
    settings = matmul_nbits_quantizer.DefaultWeightOnlyQuantConfig(
        32, is_symmetric, quant_format=form, op_types_to_quantize=kinds, bits=bits
    )
    quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(onnx.load(plain), algo_config=settings)
    quantizer.process()
    quantizer.model.save_model_to_file(str(tmp_path / "m.onnx"), use_external_data_format=True)
    compare(tmp_path / "m.onnx", inputs, operators)
