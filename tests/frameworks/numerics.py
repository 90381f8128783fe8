"""Programs of linear algebra, special functions, signals, statistics, detection and traced gradients."""

import torch
import torch.nn.functional as F
from harness import program
from programs import NAN, indices
from torch import fft, linalg, special
from torchvision import ops


def well_conditioned(x):
    return x / 2 + 3 * torch.eye(x.shape[-1]).flip(0)


def solves_of(a, b):
    factors, pivots = linalg.lu_factor(a)
    lower = linalg.cholesky(a @ a.mH)
    indefinite = linalg.ldl_factor(a + a.mH, hermitian=True)
    return [
        (factors, pivots, linalg.lu(b), torch.lu_unpack(factors, pivots), linalg.solve_ex(a, b)),
        (linalg.lu_solve(factors, pivots, b), linalg.lu_solve(factors, pivots, b.mT, left=False)),
        (linalg.slogdet(a), (a @ a.mH).logdet().real, linalg.matrix_power(a, -3), linalg.inv_ex(a)),
        (torch.cholesky_solve(b, lower), torch.cholesky_inverse(lower.mH, upper=True)),
        (linalg.qr(b, "complete"), linalg.tensorinv(a[0], 1)),
        (indefinite, linalg.ldl_solve(*indefinite, b, hermitian=True)),
    ]


@program(("n", 3, 3), ("n", 3, 2), onnx=False)
def solves(a, b):
    return solves_of(well_conditioned(a), b)


@program((2, 3, 3), (2, 3, 2), onnx=False)
def complex_solves(a, b):
    a, b = well_conditioned(torch.complex(a, a.flip(0))), torch.complex(b, b.flip(1))
    return solves_of(a, b)[1::2], torch.ormqr(*torch.geqrf(a), b)


@program((2, 3, 3), ("t", 3), onnx=False)
def spectra(a, tall):
    u, s, v = linalg.svd(tall, full_matrices=False)
    values, vectors = linalg.eigh(a, "U")
    roots, modes = linalg.eig(a)
    deficient = torch.cat([tall, tall[:, :1]], 1)
    return [
        (
            s,
            u @ v,
            values,
            vectors.abs(),
            roots.abs().sort().values,
            (a + 0j) @ modes - modes * roots[:, None],
        ),
        (
            linalg.pinv(deficient, rtol=1e-4),
            linalg.matrix_rank(deficient, rtol=1e-4),
            linalg.matrix_exp(a * 2),
        ),
        [linalg.matrix_norm(a, order) for order in ["nuc", 2, -1, torch.inf]],
        [linalg.cond(well_conditioned(a), order) for order in [None, "fro"]],
    ]


@program((2, 3, 3), (4, 3), onnx=False)
def smooth_functions(a, x):
    """All of these have gradients in PyTorch."""
    u, s, v = linalg.svd(x, full_matrices=False)
    size, solid = x.abs() * 4 + 0.1, well_conditioned(a)
    return [
        (u @ v, s, linalg.eigvalsh(a + a.mT), linalg.pinv(x), linalg.matrix_exp(a), linalg.slogdet(solid)[1]),
        (linalg.qr(x), torch.cholesky_solve(a, linalg.cholesky(solid @ solid.mT))),
        (special.i0(x), special.i0e(x * 20), special.i1(x), special.erfcx(x), special.log_ndtr(x * 9)),
        (special.gammainc(torch.tensor(3.0), size), special.ndtri(x.sigmoid() / 1e4), special.entr(size)),
        (x.logcumsumexp(0), x.quantile(0.3, 0), torch.trapezoid(x), x.renorm(2, 0, 1)),
    ]


@program((2, 3), (3, 3), onnx=False)
def more_products(x, a):
    z = torch.complex(x, x.flip(0))
    return [
        (torch.kron(x, a), x.inner(a), z[0].vdot(z[1]), linalg.vecdot(z, z), linalg.multi_dot([x, a, a[0]])),
        (a.addr(x[0], x[1], beta=2), a.addbmm(a[None], a[None]), linalg.vander(x), x.renorm(2, 0, 1)),
        (torch.block_diag(x, a[0]), x.rot90(), torch.dstack([x, x]), x.diagflat(1), torch.cartesian_prod(*x)),
    ]


@program((24,), onnx=False)
def special_functions(x):
    """In f64, and tiny or huge results by their logarithms."""
    x = x.double() * torch.logspace(-1, 1.4, 24)
    size, degree = x.abs(), indices(x, 9) - 1
    anywhere = "bessel_j0 bessel_j1 i0e i1e airy_ai log_ndtr ndtr spherical_bessel_j0 entr"
    positive = "bessel_y0 bessel_y1 scaled_modified_bessel_k0 scaled_modified_bessel_k1 erfcx"
    growing = "i0 i1 modified_bessel_k0 modified_bessel_k1"
    families = [name for name in dir(special) if "polynomial" in name]
    return [
        [getattr(special, name)(x) for name in anywhere.split()],
        [getattr(special, name)(size) for name in positive.split()],
        [getattr(special, name)(size).log() for name in growing.split()],
        [getattr(special, name)(x / 10, degree) for name in families],
        (special.gammainc(size, size.flip(0)).log(), special.gammaincc(size.flip(0), size).log()),
        (
            special.ndtri((-size).exp()),
            special.polygamma(2, size),
            special.zeta(size + 1, size.flip(0)).log(),
        ),
        (special.multigammaln(size + 1, 3), x.frexp(), x.ldexp(degree), x.nextafter(size) > x),
        (degree.gcd(degree.flip(0) * 2), degree.lcm(degree.flip(0)), x.heaviside(size), x.logaddexp2(size)),
    ]


@program((2, 24), onnx=False)
def signals(x):
    window = torch.blackman_window(6) + 0.1
    z = torch.stft(x, 8, 3, 6, window, return_complex=True)
    whole = torch.stft(x + 1j, 8, 4, return_complex=True, normalized=True)
    return [
        torch.istft(z * z.abs(), 8, 3, 6, window, length=23),
        torch.istft(whole, 8, 4, normalized=True, return_complex=True),
        (fft.hfft(z, 6), fft.ihfft2(x, norm="ortho"), fft.hfftn(z[0], norm="forward")),
        (fft.fftfreq(5, 0.1), fft.rfftfreq(6), torch.kaiser_window(5), torch.bartlett_window(4, False)),
    ]


@program((4, 6), onnx=False)
def statistics(x):
    gappy, q = x.masked_fill(x > 1, NAN), torch.tensor([0.1, 0.5, 1])
    places = x[0].abs().add(0.5).cumsum(0)
    return [
        [x.quantile(q, 1, interpolation=way) for way in ["linear", "lower", "higher", "midpoint", "nearest"]],
        (
            gappy.nanquantile(0.3, 1, keepdim=True),
            gappy.quantile(0.3, 1),
            gappy.nanmedian(1),
            gappy.median(1),
        ),
        (x.round().mode(1).values, x.msort(), x.logcumsumexp(0), x.histc(5, -1, 2)),
        (torch.trapezoid(x, places), torch.cumulative_trapezoid(x, dx=0.5, dim=0)),
        torch.gradient(x, spacing=[places], dim=[1], edge_order=2),
    ]


@program((4, 6), ("t",), onnx=False)
def index_helpers(x, line):
    return [
        (x.histogram(4, density=True), torch.histogramdd(x[:, :2], [2, 3], weight=x[:, 2])),
        torch.segment_reduce(x, "mean", lengths=torch.tensor([1, 3]), unsafe=True),
        (torch.triu_indices(4, 3, -1), x.relu().nonzero_static(size=15)),
        (x.put(torch.tensor([7, -1]), x[0, :2], True), x.clone().fill_diagonal_(2)),
        torch.searchsorted(x[0], line, sorter=x[0].argsort()),
        (line > 0).unique_consecutive(return_inverse=True, return_counts=True),
        torch.combinations(x[0], 1),
        x[0, torch.tril_indices(5, 5, -1)[1]],
    ]


def margin_losses(x, y):
    signs, labels = y[:, 0].sign(), torch.tensor([[2, 0, -1, 1]]).expand(3, 4)
    return [
        (
            F.soft_margin_loss(x, y.sign()),
            F.hinge_embedding_loss(x, y.sign()),
            F.poisson_nll_loss(x, y.abs(), full=True),
        ),
        (F.margin_ranking_loss(x[:, 1], y[:, 1], signs), F.cosine_embedding_loss(x, y, signs)),
        (F.triplet_margin_loss(x, y, x.flip(0), swap=True), F.multi_margin_loss(x, indices(signs, 4), p=2)),
        F.multilabel_margin_loss(x, labels),
    ]


@program((3, 4), (3, 4), onnx=False, decomposes=False)
def more_losses(x, y):
    return margin_losses(x, y)


@program(("t", 5), (2, 2, 6, 7), onnx=False)
def detection(rows, image):
    boxes = torch.cat([rows[:, :2].abs(), rows[:, :2].abs() + 2 + rows[:, 2:4].abs()], 1)
    kept = ops.nms(boxes, rows[:, 4], 0.4)
    regions = torch.cat([(rows[:, 4:] > 0).float(), boxes], 1)
    samples = rows[:4, :2].sigmoid().view(2, 2, 2)
    return [
        (kept, ops.roi_align(image, regions[kept], (2, 3), 1.5, aligned=True)),
        (ops.roi_align(image, regions, 2, sampling_ratio=2), ops.roi_pool(image, regions, 2)),
        F.fractional_max_pool2d(image, 2, (3, 4), return_indices=True, _random_samples=samples),
    ]


def slopes(results, *inputs):
    leaves = torch.utils._pytree.tree_leaves(results)
    return [
        torch.autograd.grad((y * y.detach().cos()).sum(), inputs, retain_graph=True, allow_unused=True)
        for y in leaves
    ]


@program((3, 4), (3, 4), onnx=False, traced=True, decomposes=False)
def traced_activations(x, y):
    x = x.detach().requires_grad_()
    names = "relu silu mish gelu softplus elu selu leaky_relu logsigmoid hardtanh hardswish hardsigmoid"
    results = [getattr(F, name)(x * 2) for name in f"{names} hardshrink softshrink glu tanh sigmoid".split()]
    results += [
        F.gelu(x, approximate="tanh"),
        F.prelu(x, y[0]),
        x.softmax(0),
        x.log_softmax(1),
        x.sigmoid().logit(0.3),
    ]
    results += [
        F.mse_loss(x, y),
        F.huber_loss(x, y),
        F.smooth_l1_loss(x, y),
        F.binary_cross_entropy(x.sigmoid(), y.sigmoid()),
    ]
    results += [F.cross_entropy(x, indices(y[:, 0], 4), y[0].abs()), margin_losses(x, y)]
    results += [torch.cdist(x, y, 3), F.pdist(x), x[1], x[:, 1::2], x.diagonal(1), x.unfold(1, 2, 1)]
    return slopes([results, x[:, :3].det(), torch._weight_norm(x, y[:, :1])], x)


@program((1, 2, 4, 4), (1, 2, 3, 2), onnx=False, traced=True)
def traced_layers(x, grid):
    x, grid = x.detach().requires_grad_(), grid.detach().requires_grad_()
    results = [
        F.interpolate(x, (3, 7), mode=mode) for mode in ["nearest", "nearest-exact", "bilinear", "bicubic"]
    ]
    results += [F.pad(x, (2, 1, 0, 1), mode) for mode in ["reflect", "replicate"]]
    results += [
        F.max_pool3d(x, 2),
        F.avg_pool3d(x, 2, 1),
        F.adaptive_max_pool2d(x, 3),
        F.adaptive_avg_pool3d(x, 3),
    ]
    results += [F.batch_norm(x, None, None, x[0, :, 0, 0], training=True)]
    results += [F.scaled_dot_product_attention(x, x.sin(), x.cos(), is_causal=True)]
    for mode, outside in [("bilinear", "zeros"), ("bilinear", "reflection"), ("bicubic", "border")]:
        results.append(F.grid_sample(x, grid, mode, outside, align_corners=False))
    return slopes(results, x, grid)
