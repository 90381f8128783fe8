"""Programs with PyTorch's quantisation operators."""

import torch
import torch.ao.quantization.fx._decomposed
from harness import program
from torch import nn

Q = torch.ops.quantized_decomposed
INT8 = -128, 127, torch.int8


class QuantizedLinear(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("steps", torch.randint(-127, 128, (5, 8), dtype=torch.int8))
        self.register_buffer("scales", torch.rand(5, dtype=torch.float64) / 50)
        self.register_buffer("zeros", torch.randint(-3, 4, (5,)))
        self.register_buffer("bias", torch.randint(-900, 900, (5,), dtype=torch.int32))

    def forward(self, x):
        weight = Q.dequantize_per_channel(self.steps, self.scales, self.zeros, 0, *INT8)
        bias = Q.dequantize_per_tensor(self.bias, 1e-3, 0, -(2**31), 2**31 - 1, torch.int32)
        return nn.functional.linear(x, weight, bias)


@program(("n", 8), layers=lambda: [QuantizedLinear()], onnx=False)
def quantized_weights(x, linear):
    return linear(x)


@program((6, 8), (6,), onnx=False)
def quantized_activations(x, y):
    results = []

    def there_and_back(name, *arguments):
        steps = getattr(Q, f"quantize_per_{name}")(x, *arguments)
        last = [torch.float32] if name in ("token", "channel_group") else []
        results.extend([steps, getattr(Q, f"dequantize_per_{name}")(steps, *arguments, *last)])

    scales, zeros = y.abs() / 30 + 0.01, (y * 3).long()
    there_and_back("tensor", 0.013, 7, *INT8)
    there_and_back("tensor", 0.2, 9, 0, 15, torch.uint8)
    there_and_back("tensor", 1e-5, -4, -32768, 32767, torch.int16)
    there_and_back("tensor", scales[0], zeros[0], torch.tensor(-20), torch.tensor(31), torch.int8)
    there_and_back("tensor", *Q.choose_qparams.tensor(x, -128, 127, 1e-7, torch.int8), *INT8)
    there_and_back(
        "tensor", *Q.choose_qparams_symmetric.tensor(x, 0, 255, 1e-7, torch.uint8), 0, 255, torch.uint8
    )
    there_and_back("channel", scales, zeros, 0, -127, 127, torch.int8)
    there_and_back("token", *Q.choose_qparams_per_token_asymmetric(x, torch.int8), *INT8)
    groups = torch.stack([scales, scales * 9], 1), torch.stack([zeros, -zeros], 1)
    there_and_back("channel_group", *groups, -8, 7, torch.int8, 4)
    return [*results, Q.choose_qparams_per_token(x, torch.int8)[0].double()]


@program((4, 6), (6,), onnx=False)
def fake_quantization(x, y):
    scales, zeros = (y.abs() / 5 + 0.05).detach(), (y * 2).clamp(-3, 3).int()
    return [
        torch.fake_quantize_per_tensor_affine(x, 0.11, 3, 0, 15),
        torch.fake_quantize_per_tensor_affine(x, scales[:1], zeros[:1], -8, 7),
        torch.fake_quantize_per_channel_affine(x, scales, zeros, 1, -8, 7),
        torch.fake_quantize_per_channel_affine(x, scales, zeros + 0.25, 1, -8, 7),
        Q.fake_quant_per_channel(x, scales, zeros, 1, -8, 7),
    ]


@program((9, 6), (6,), (6,), onnx=False)
def learnable_quantization(x, y, z):
    scales = y.abs() / 5 + 0.05
    return [
        torch._fake_quantize_learnable_per_tensor_affine(x, scales[:1], z[:1], -4, 3, 0.5),
        torch._fake_quantize_learnable_per_channel_affine(x, scales, z.clamp(-3, 3), 1, -4, 3),
    ]
