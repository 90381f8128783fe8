"""PyTorch functions that between them use the operators of the .pt2 reader. Each has many results."""

import torch
import torch.nn.functional as F
from harness import program
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop

aten = torch.ops.aten
INF, NAN = float("inf"), float("nan")


def indices(x, count):
    return (x.abs() * 997).long() % count


@program((2, 5))
def unary(x):
    anywhere = (
        "neg abs sign floor ceil round trunc frac square reciprocal exp exp2 expm1 sin cos tan sinc atan"
    )
    anywhere += " sinh cosh tanh asinh deg2rad rad2deg sigmoid erf erfc signbit"
    positive = "sqrt rsqrt log log2 log10 log1p asin acos atanh logit"
    return [getattr(torch, name)(x * 2) for name in anywhere.split()] + [
        getattr(torch, name)(x.sigmoid()) for name in positive.split()
    ]


@program((2, 5), onnx=False)
def special_values(x):
    y = torch.cat([x[0], torch.tensor([INF, -INF, NAN, 0.0, -0.0])])
    tests = [y.isnan(), y.isinf(), y.isfinite(), y.isposinf(), y.isneginf(), y.sign(), y.isclose(y + 1e-6)]
    cleaned = [
        y.nan_to_num(),
        y.nan_to_num(1, 2, -3),
        y.fmax(-y.flip(0)),
        y.fmin(y.flip(0)),
        y.clamp(-1, 1),
        y.relu(),
    ]
    ranked = [
        y.sort(descending=True, stable=True),
        y.argmax(),
        y.max(0),
        y.median(),
        y[:5].nansum(),
        y[7:].nanmean(),
    ]
    return (
        tests,
        cleaned,
        ranked,
        x.lgamma(),
        (x.abs() + 1).digamma(),
        x.tanh().erfinv(),
        (x.abs() + 1).acosh(),
        x.round(decimals=1),
    )


@program(("n", 5), (5,))
def binary(x, y):
    i, j = (x * 9).int(), indices(y, 5) * 2 - 5
    floats = [
        x + y,
        torch.add(x, y, alpha=2),
        torch.sub(x, 2, alpha=3),
        1 - x,
        x / y,
        x // y,
        x % y,
        x.fmod(y),
        x.abs() ** y,
        2**x,
        x**3,
    ]
    more = [
        x.atan2(y),
        x.maximum(y),
        torch.min(x, y),
        x.clamp(min=y),
        x.clamp_max(0.5),
        x.lerp(y, 0.7),
        x.addcmul(x, y, value=2),
        x.addcdiv(x, y),
    ]
    integers = [
        i / j,
        i // j,
        i % j,
        i.fmod(j),
        i.div(j, rounding_mode="trunc"),
        i & j,
        i | 3,
        i ^ j,
        ~i,
        i * 0.5,
        i + y.double(),
    ]
    a, b = x > y, i <= 0.5
    logic = [
        a & b,
        a | b,
        a ^ b,
        ~a,
        a.logical_and(i),
        a.logical_xor(b),
        x.logical_or(y),
        i == j,
        i != 0,
        x >= 0,
        i < j,
    ]
    return (
        floats,
        more,
        integers,
        logic,
        torch.where(a, x, 2),
        torch.where(b, 1, i),
        x.masked_fill(a, -INF),
        x.logaddexp(y),
    )


@program((3, 5), (5,), onnx=False)
def rare_binary(x, y):
    i = (x * 9).int()
    halves = (x.half() * 1e-3 + y.half()).float(), (x.bfloat16() > 0.3).sum(), (i.to(torch.int8) * 37).long()
    return (
        halves,
        F.cross_entropy(x, x.flip(0).softmax(1), y.abs()),
        F.cross_entropy(x, torch.tensor([4, 1, 0]), y.abs(), ignore_index=1, label_smoothing=0.1),
        x.hypot(y),
        x.copysign(y),
        x.xlogy(y.abs()),
        i << 2,
        i >> 1,
        (i > 0) + (i < 3),
        x.view(torch.int32),
        x.view(torch.int16),
    )


@program(("n", 6))
def activations(x):
    names = "relu relu6 hardtanh leaky_relu elu celu selu gelu silu mish softplus logsigmoid"
    names += " hardsigmoid hardswish hardshrink softshrink softsign tanhshrink glu"
    tuned = [
        F.gelu(x, approximate="tanh"),
        F.softplus(x, 2, 1),
        F.elu(x, 0.3),
        F.threshold(x, 0.1, 7),
        F.leaky_relu(x, 0.2),
    ]
    rows = [
        x.softmax(0),
        x.log_softmax(-1),
        F.softmin(x, 1),
        F.normalize(x),
        F.prelu(x, x[0]),
        F.dropout(x, 0.5, False),
    ]
    return [getattr(F, name)(x * 4) for name in names.split()], tuned, rows


@program(("n", 3))
def creation(x):
    n = x.shape[0]
    filled = [
        torch.zeros(n, 2),
        torch.ones_like(x, dtype=torch.int32),
        x.new_full((2, n), 1.5),
        torch.full_like(x, 3),
        x.new_ones(n * 2 + 1),
    ]
    ranges = [
        torch.arange(n),
        torch.arange(1, 2, 0.3),
        torch.arange(2 * n, 0, -3),
        torch.linspace(-1, 2, 7),
        torch.eye(3, 4),
    ]
    return (
        filled,
        ranges,
        x.to(torch.int8),
        x.bool(),
        x.double().type_as(x),
        F.one_hot(indices(x, 4), 4),
        x / n**0.5,
        torch.tensor([1.5, 2]) * n,
    )


@program(("n", 4, 6))
def views(x):
    shapes = [
        x.view(-1, 3),
        x.flatten(1),
        x.unflatten(2, (2, -1)),
        x[:, None].squeeze(1),
        x.permute(2, 0, 1).reshape(2, -1),
        x.mT,
        x.movedim(0, -1),
    ]
    cuts = [
        x[1:, ::2, -5:-1],
        x[-1, 1],
        x.narrow(2, -3, 2),
        x.split(4, 2),
        x.split([1, 3], 1),
        x.chunk(3, 1),
        x.unbind(1),
        x.tensor_split(4, 2),
    ]
    return (
        shapes,
        cuts,
        x[:, :1].expand(2, -1, 3, -1),
        x.diagonal(1, 1, 2),
        x.diagonal(-1, 2, 1),
        x.unfold(2, 3, 2),
        x[0].T,
    )


@program((4, 6), (6,), onnx=False)
def writes_through_views(x, y):
    a = x.clone()
    row, columns, same, copied = a[1], a.T[::2], a.view(2, 12), a.T.reshape(-1)
    a[:, 1:3] *= 2
    columns.add_(row[:4] * 1)
    same[1, 2:9:3] = y[:3]
    a.diagonal().zero_()
    a.detach()[3].copy_(y)
    copied.relu_()
    a.contiguous().clamp_(-2, 2)
    a.T.contiguous().fill_(9)
    a.as_strided((2, 2), (7, 2), 1).neg_()
    first, second = a.chunk(2)
    first -= second
    a[a > 1] = 0.5
    a[torch.tensor([0, 2]), 1:3] += 1
    scattered = x.slice_scatter(x[:, :2], 1, 1, 5, 2), x.select_scatter(y, 0, -1), x.diagonal_scatter(y[:4])
    return (
        a,
        row,
        columns,
        same,
        copied,
        scattered,
        x.as_strided((3, 3), (2, 5), 1),
        (x + 1).t_().unsqueeze_(0),
    )


@program(("n", 4, 6))
def arranging(x):
    joined = [
        torch.cat([x, x.double()[:, :1]], 1),
        torch.stack([x, -x], -1),
        torch.vstack([x[0, 0], x[1]]),
        torch.hstack([x[0], x[1]]),
    ]
    moved = [
        x.repeat(2, 1, 1, 2),
        x.tile(2),
        x.repeat_interleave(2, 1),
        x.flip(0, 2),
        x.roll((1, -2), (1, 2)),
        x.triu(1),
        x.tril(-1),
        x.diff(dim=1),
    ]
    padded = [F.pad(x, (2, 1, -1, 1), value=3)] + [
        F.pad(x, (2, 3, 1, 0), mode) for mode in ["reflect", "replicate", "circular"]
    ]
    return (
        joined,
        moved,
        padded,
        F.pixel_shuffle(x[..., None], 2),
        F.pixel_unshuffle(x[:, None], 2),
        torch.meshgrid(x[0, 0], x[0, :, 0], indexing="xy"),
    )


@program((4, 5, 6), (2, 3))
def indexing(x, y):
    i, j = indices(y, 5), indices(y[0], 6) - 3
    picked = [
        x[:, i],
        x[:, i, j],
        x[i % 2, :, j],
        x[..., j],
        x.index_select(2, j + 3),
        x.gather(1, i[None]),
        x.take_along_dim(x.argsort(2), 2),
    ]
    rows = torch.tensor([3, 0, 1])
    written = [
        x.index_put((i[0] % 2, rows), y[0, :, None]),
        x.index_put((i % 2,), x[0], True),
        x.index_add(1, i[0], x[:, :3], alpha=2),
    ]
    scattered = [
        x.scatter(1, rows.view(1, 3, 1), x),
        x.scatter(1, i[None], 2.5),
        x.scatter_add(1, i[None], x[:1, :2, :3]),
    ]
    return picked, written, scattered


@program((4, 5), (2, 5), onnx=False)
def rare_indexing(x, y):
    i, rows, edges = indices(y, 4), torch.tensor([3, 0]), y[0].sort().values
    reduced = [
        x.scatter_reduce(0, i, y, name, include_self=own)
        for name in ["sum", "prod", "mean", "amax", "amin"]
        for own in [True, False]
    ]
    searched = [torch.bucketize(x, edges), torch.searchsorted(edges, y, right=True), torch.isin(i, rows)]
    diagonals = [
        y[0].diag(1),
        x.diag(-1),
        y.diag_embed(-1, 0, 2),
        x.roll(7),
        F.channel_shuffle(x[None], 2),
        x.take(i),
    ]
    return (
        reduced,
        searched,
        diagonals,
        x.index_copy(0, rows, y),
        x.index_fill(1, rows, 2),
        x.masked_scatter(x > 0, x.flip(0)),
    )


@program(("n", 4, 5))
def reductions(x):
    b = x > 0.5
    sums = [
        x.sum(),
        x.sum((0, 2), True),
        b.sum(1),
        x.mean(-1),
        x.mean(),
        x.prod(1),
        x.logsumexp(1),
        x.cumsum(2),
        b.any(1),
        b.all(),
        b.any(),
    ]
    extremes = [
        x.amax((1, 2)),
        x.amin(0, True),
        x.max(),
        x.max(1),
        x.min(2, True),
        x.argmax(),
        x.argmin(1, True),
        x.topk(2),
        x.topk(3, 1, False),
        x.sort(1),
    ]
    spreads = [
        x.var(),
        x.std(1, correction=0),
        torch.var_mean(x, (0, 1), keepdim=True),
        x.norm(),
        x.norm(1, 2),
        torch.linalg.vector_norm(x, INF, 1),
        x.norm(3, 0),
    ]
    return sums, extremes, spreads


@program((3, 6), onnx=False)
def rare_reductions(x):
    scalar = x[0, 0]
    of_scalars = [
        scalar.sum(0),
        scalar.max(0),
        scalar.softmax(0),
        scalar.cumsum(0),
        scalar.squeeze(0),
        scalar.flatten(),
    ]
    return (
        of_scalars,
        x.cumprod(1),
        x.cummax(1),
        x.cummin(0),
        x.kthvalue(2),
        x.median(1),
        x.aminmax(dim=1),
        x.relu().count_nonzero(1),
        torch.linalg.norm(x),
    )


@program(("n", 3, 4), (4, 3))
def products(x, y):
    plain = [
        x @ y,
        y @ x,
        x[0] @ y[:, 0],
        y[0] @ y[1],
        x.bmm(x.mT),
        torch.addmm(y[0], x[0], y, beta=2, alpha=3),
        torch.baddbmm(y[0], x, x.mT),
    ]
    einsums = [
        torch.einsum("...ij,jk", x, y),
        torch.einsum("bii->bi", x @ y),
        torch.einsum("bij,jk,bkl->lb", x, y, x),
    ]
    return (
        plain,
        einsums,
        y[0].outer(y[1]),
        torch.tensordot(x, y, ([1, 2], [1, 0])),
        F.cosine_similarity(x, y.T[None], 2),
        F.linear(x, y.T, y[0]),
    )


@program((2, 3, 3), (4, 3), onnx=False)
def linear_algebra(x, y):
    definite = x @ x.mT + torch.eye(3)
    factor = torch.linalg.cholesky(definite)
    solved = [
        torch.linalg.solve(definite, y.T),
        torch.linalg.solve(definite, y[0]),
        definite.inverse(),
        torch.linalg.solve_triangular(factor, x, upper=False),
    ]
    distances = [torch.cdist(x, y[None]), torch.cdist(y, y, 1), F.pdist(y), F.pairwise_distance(y, y.flip(0))]
    return (
        factor,
        solved,
        distances,
        x.det(),
        x[0].trace(),
        torch.linalg.cross(y, y.flip(0)),
        F.bilinear(y, y, x),
    )


@program((2, 8), (2, 8), onnx=False)
def signals(x, y):
    z, fft = torch.complex(x, y), torch.fft
    numbers = [
        z.abs(),
        z.angle(),
        (z * z.conj()).real,
        z.exp().imag,
        torch.view_as_real(z / 2j),
        torch.view_as_complex(x.view(2, 4, 2)),
        torch.polar(x, y),
    ]
    transforms = [
        fft.fft(x, 6),
        fft.ifft(z, dim=0, norm="ortho"),
        fft.rfft2(x),
        fft.irfft(z, 9),
        fft.irfftn(z, norm="forward"),
        fft.fftshift(x[:, 1:]),
    ]
    return (
        numbers,
        transforms,
        torch.stft(x, 4, 2, window=torch.hann_window(4), return_complex=True),
        torch.hamming_window(5, False),
    )


@program(("n", 5), ("n", 5))
def losses(x, y):
    classes, weights = indices(y[:, 0], 5), y[0].abs()
    pointwise = [
        F.mse_loss(x, y),
        F.l1_loss(x, y, reduction="sum"),
        F.smooth_l1_loss(x, y, beta=0.5),
        F.huber_loss(x, y, "none", 0.7),
    ]
    binary = [
        F.binary_cross_entropy(x.sigmoid(), y.sigmoid()),
        F.binary_cross_entropy_with_logits(x, y.sigmoid(), pos_weight=weights),
    ]
    entropies = [
        F.cross_entropy(x, classes, weights, ignore_index=1),
        F.nll_loss(x, classes),
    ]
    return pointwise, binary, entropies, F.kl_div(x, y.softmax(1), reduction="batchmean")


@program(("n", 3), (3,), onnx=False)
def control_flow(x, y):
    by_data = torch.cond(x.sum() > 0, lambda a: a.sin() + y, lambda a: a.cos(), (x,))
    by_size = torch.cond(x.shape[0] > 3, lambda a: a * 2, lambda a: a - y, (x,))
    looped = while_loop(
        lambda i, a: a.abs().sum() < 100, lambda i, a: (i + 1, a * 2 + y), (torch.tensor(0), x)
    )
    with torch.no_grad():
        frozen = x * y
    return by_data, by_size, looped, frozen


@program((4, 3), (3,), onnx=False)
def scans(x, y):
    return scan(lambda carry, row: (carry * y + row, carry.sum()), y + 1, x), map_rows(
        lambda row, b: row * b, x, y
    )


@program(("n", 6), ("n",))
def sizes_from_data(x, y):
    rows, values = x[y > -0.3], x[x > 0.2]
    changed = x.clone()
    changed[x > 0.2] = values * 2
    summaries = [rows.sum(0), values.mean(), values.max(), rows.T @ rows, values.softmax(0), values.cumsum(0)]
    return (
        rows,
        rows.T,
        (x > 0).nonzero(),
        torch.where(y > 0),
        summaries,
        changed,
        torch.cat([values, y, values]),
        rows.flatten(),
    )


@program((3, 4), onnx=False)
def distinct_values(x):
    i = indices(x, 5)
    return (
        torch.unique(i, return_inverse=True, return_counts=True),
        torch.unique(i % 2, dim=1),
        x.masked_select(x[0] > 0),
        x[x < 0].flip(0),
    )


@program((2, 4, 5, 6), (2, 4, 5, 6), onnx=False)
def gradients(x, g):
    kernel, everything = g[:, :2, :3, :2].repeat(2, 1, 1, 1), [True] * 3
    results = []
    for transposed in [False, True]:
        form = [2, 2], [1, 0], [1, 2], transposed, [int(transposed), 0], 2
        results += aten.convolution_backward(
            aten.convolution(x, kernel, None, *form), x, kernel, [4], *form, everything
        )
    pooled, places = F.max_pool2d(x, 3, 2, 1, return_indices=True)
    results.append(
        aten.max_pool2d_with_indices_backward(pooled, x, [3, 3], [2, 2], [1, 1], [1, 1], False, places)
    )
    results.append(aten.avg_pool2d_backward(pooled, x, [3, 3], [2, 2], [1, 1], False, False, None))
    results.append(aten._adaptive_avg_pool2d_backward(g[:, :, :3, :4], x))
    results.append(aten.embedding_dense_backward(g[0], indices(x[0, :, :, 0], 7), 7, 2, True))
    weight = g[0, 0, 0]
    _, mean, scale = aten.native_layer_norm(x, [6], weight, weight, 1e-5)
    results += aten.native_layer_norm_backward(g, x, [6], mean, scale, weight, weight, everything)
    _, mean, scale = aten.native_group_norm(x, weight[:4], None, 2, 4, 30, 2, 1e-5)
    return results, aten.native_group_norm_backward(g, x, mean, scale, weight[:4], 2, 4, 30, 2, everything)
