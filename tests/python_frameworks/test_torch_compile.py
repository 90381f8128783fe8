"""`torch.compile` with Ferrule as its backend, against eager PyTorch."""

import copy
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import ferrule


@pytest.fixture(autouse=True)
def fresh(tmp_path, monkeypatch):
    monkeypatch.setenv("FERRULE_CACHE_DIR", str(tmp_path / "cache"))
    torch.compiler.reset()
    torch.manual_seed(0)


def compiled(model, **options):
    return torch.compile(model, backend="ferrule", fullgraph=True, **options)


def close(got, want):
    assert_close(got, want, rtol=1e-4, atol=1e-5)


def check(function, *calls, **options):
    """Compares the results, the gradients and what became of the arguments, for each tuple of arguments."""
    native = compiled(function, **options)
    for arguments in calls:
        outcomes = []
        for each in (native, function):
            own = copy.deepcopy(arguments)
            results = each(*own)
            variables = [x for x in own if isinstance(x, torch.Tensor) and x.requires_grad]
            gradients = variables and torch.autograd.grad(results.abs().square().sum(), variables)
            outcomes.append((results, gradients, own))
        close(*outcomes)


def variable(*shape, **options):
    return torch.randn(*shape, requires_grad=True, **options)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head = nn.LSTMCell(4, 8), nn.Linear(8, 3)

    def forward(self, x):
        state = None
        for step in x.unbind(1):
            state = self.cell(step, state)
        return self.head(state[0])


def convolutional():
    layers = [nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(36, 3))


def attentive():
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
    return nn.Sequential(layer, nn.Flatten(), nn.Linear(40, 3))


NETWORKS = {
    "dense": (lambda: nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 3)), (8,)),
    "recurrent": (Recurrent, (3, 4)),
    "convolutional": (convolutional, (2, 8, 8)),
    "attentive": (attentive, (5, 8)),
}


@pytest.mark.parametrize("kind", NETWORKS)
def test_training_gives_the_losses_of_eager_mode(kind):
    make, shape = NETWORKS[kind]
    eager = make()
    native = copy.deepcopy(eager)
    batches = [(torch.randn(rows, *shape), torch.randint(3, (rows,))) for rows in (16, 7, 12)]

    def train(model):
        optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.5)
        losses = []
        for x, labels in batches * 6:
            optimizer.zero_grad()
            losses.append(functional.cross_entropy(model(x), labels))
            losses[-1].backward()
            optimizer.step()
        with torch.no_grad():
            return torch.stack(losses), model.eval()(batches[0][0])

    got = train(compiled(native))
    close(got, train(eager))
    assert got[0][-3:].sum() < got[0][:3].sum()
    close(native.state_dict(), eager.state_dict())


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fused_forms_of_attention(norm_first):
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0, "gelu", batch_first=True, norm_first=norm_first).eval()
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=0.5)
    x, causal = torch.randn(3, 5, 8), torch.ones(5, 5, dtype=torch.bool).triu(1)
    padding = torch.arange(5) >= torch.tensor([[5], [2], [4]])

    def function(x):
        return (
            [layer(x, *masks) for masks in [(), (causal,), (None, padding), (causal, padding)]],
            layer.self_attn(x, x, x, padding, average_attn_weights=norm_first),
            layer.self_attn(x, x, x, attn_mask=causal, need_weights=False),
        )

    with torch.no_grad():
        close(compiled(function)(x), function(x))


def test_a_compiled_optimiser():
    weights = [variable(4, 3)]
    weights.append(weights[0].detach().clone().requires_grad_())
    steps = [torch.optim.Adam([weight], 0.1).step for weight in weights]
    steps[0] = torch.compile(steps[0], backend="ferrule")
    for _ in range(3):
        for weight, step in zip(weights, steps, strict=True):
            weight.grad = weight.detach().sin()
            step()
    close(*weights)


def test_inputs_that_change_in_place():
    def function(x, y):
        x[1:].mul_(2)
        y.add_(x.sum(0))
        return x + y

    check(function, (torch.randn(3, 4), torch.randn(4)), (torch.randn(4, 3).T, torch.randn(8)[::2]))
    got, want = torch.ones(3, 4), torch.ones(3, 4)
    with pytest.raises(ferrule.Error, match=r"shares memory.*torch\.compiler\.reset"):
        compiled(function)(got, got[1])
    torch.compiler.reset()
    close((compiled(function)(got, got[1]), got), (function(want, want[1]), want))
    close((compiled(function)(got[:2], got[2]), got), (function(want[:2], want[2]), want))


@pytest.mark.parametrize("needs_gradient", [False, True])
def test_results_share_memory_and_lie_in_it_as_in_eager_mode(needs_gradient):
    def function(x):
        y = x.sin()
        return x[1:, ::2], y, y.T[1], y.unbind()[2], x.T.cos(), x.exp()[1:, 1:], x.sum(0).expand(2, -1)

    x = torch.randn(3, 4, requires_grad=needs_gradient)
    got, want = compiled(function)(x), function(x)
    assert [y.stride() for y in got] == [y.stride() for y in want]
    close(got, want)
    with torch.no_grad():
        x.add_(1)
        for results in (got, want):
            results[1].mul_(3)
    close([y.data for y in got], [y.data for y in want])


def test_a_tensor_that_changes_before_the_backward_pass_is_noticed():
    x, w = torch.randn(3), variable(3)
    y = compiled(lambda x, w: (x * w).sum())(x, w)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


@pytest.mark.parametrize("view", [lambda y: y.view(-1), lambda y: y.T[1:], lambda y: y.T + 1])
def test_a_result_that_changes_before_the_backward_pass_spoils_no_gradient(view):
    x = variable(3, 4)
    got = compiled(lambda x: view((x @ x.T).exp()))(x).mul_(2)
    want = 2 * view((x @ x.T).exp())
    close(*(torch.autograd.grad(y.sum(), x) for y in (got, want)))


@pytest.mark.parametrize("has_buffers", [False, True])
def test_several_backward_passes_and_results_with_no_gradient(has_buffers):
    norm, x = nn.BatchNorm1d(4, track_running_stats=has_buffers), variable(5, 4)

    def function(x):
        y = norm(x).tanh() @ x.T
        return y.argmax(), y, y.detach() + 1, y.sin(), y

    compiled(function)(x)[1].sum().backward()
    got, want = compiled(function)(x), function(x)
    assert [y.requires_grad for y in got] == [y.requires_grad for y in want]
    for k in (1, 3, 4):
        close(*(torch.autograd.grad(each[k].square().sum(), x, retain_graph=True) for each in (got, want)))


def test_dropout_follows_the_seed_and_keeps_its_mask_for_the_gradient():
    drop, x = compiled(nn.Dropout(0.25)), torch.ones(4000, requires_grad=True)
    torch.manual_seed(1)
    first, second = drop(x), drop(x)
    torch.manual_seed(1)
    assert torch.equal(drop(x), first)
    assert not torch.equal(first, second)
    assert abs((first == 0).float().mean() - 0.25) < 0.03
    close(torch.autograd.grad(first.sum(), x)[0], first)


def test_one_graph_serves_every_size():
    def function(x, y):
        return torch.cat([x.flatten(), y[::2]]).tanh().view(1, -1) / x.shape[0]

    sizes = random.Random(0)
    calls = [(variable(*sizes.sample(range(2, 30), 2)), variable(sizes.randrange(31, 60))) for _ in range(12)]
    with torch._dynamo.config.patch(recompile_limit=1):
        check(function, *calls, dynamic=True)


def test_python_numbers_that_vary():
    calls = [(variable(9), n, k, 0.5 * n) for n, k in [(2, 1), (3, -4), (5, 2**40), (-2, 7), (-3, 7), (0, 0)]]
    check(lambda x, n, k, scale: x[:n].sin() * scale + x.sum() * (k % 5), *calls)


def test_a_position_that_varies_needs_no_new_graph():
    def decode(cache, key, n):
        cache[n : n + 1] = key.detach()
        return (cache.roll(n, 0).tril(n) @ key[0])[n : n + 2] * torch.arange(n, n + 2)

    with torch._dynamo.config.patch(recompile_limit=1):
        check(decode, *((torch.randn(9, 4), variable(1, 4), n) for n in range(2, 8)), dynamic=True)
    torch.compiler.reset()
    check(lambda x, n: x[:n].sin() * 2, *((variable(9), n) for n in (2, 3, 12, 13, -2, -20, 4)))


INDEXERS = {
    "labels": lambda x, i: functional.cross_entropy(x, i),
    "pixels": lambda x, i: functional.nll_loss(x.T[None, :, :, None].contiguous(), i[None, :, None]),
    "embedding": lambda x, i: functional.embedding(i, x.T),
    "gather": lambda x, i: x.gather(-1, i[:, None]),
    "subscript": lambda x, i: x[:, i],
    "assignment": lambda x, i: x.index_put((torch.arange(3), i), x[:, 0] * 2),
}


@pytest.mark.parametrize("name", INDEXERS)
def test_an_index_raises_exactly_where_eager_mode_does(name):
    function = INDEXERS[name]
    native = compiled(function, dynamic=True)
    for width, last in [(4, 3), (4, 4), (5, 4), (4, -1), (4, -4), (4, -5), (4, -100)]:
        x, indices = variable(3, width), torch.tensor([0, 1, last])
        try:
            want = function(x, indices)
        except (IndexError, RuntimeError):
            with pytest.raises(RuntimeError, match=r"out of range for axis.*test_torch_compile\.py"):
                native(x, indices)
        else:
            got = native(x, indices)
            close(*((y, torch.autograd.grad(y.square().sum(), x)) for y in (got, want)))


def test_an_assertion_on_data_raises():
    @compiled
    def root(x):
        torch._assert_async(
            (x > 0).all(), "too low"
        )  # What Dynamo makes of `assert`, unless pytest rewrites it.
        return x.sqrt()

    close(root(torch.full((2,), 4.0, requires_grad=True)), torch.full((2,), 2.0))
    with pytest.raises(RuntimeError, match="too low"):
        root(torch.zeros(2, requires_grad=True))


@pytest.mark.parametrize("layer", [nn.Dropout(), nn.RReLU()])
def test_a_checkpoint_keeps_its_random_numbers(layer):
    x = variable(200)
    y = compiled(lambda x: checkpoint(lambda x: layer(x * 2), x, use_reentrant=False))(x)
    assert 1 < len((y / x).round(decimals=2).unique()) < 60
    close(torch.autograd.grad(y.sum(), x)[0], y / x)


def test_operators_on_lists():
    def step(parameters, optimizer):
        norm = nn.utils.clip_grad_norm_(parameters, 0.1, foreach=True)
        optimizer.step()
        return norm

    start, outcomes = [variable(3), variable(2, 2)], []
    for each in (torch.compile(step, backend="ferrule"), step):
        parameters = copy.deepcopy(start)
        optimizer = torch.optim.AdamW(parameters, amsgrad=True, foreach=True)
        for _ in range(2):
            sum(x.sin().sum() for x in parameters).backward()
            norm = each(parameters, optimizer)
        outcomes.append((norm, parameters))
    close(*outcomes)


def test_a_batched_backward_pass_is_refused():
    with pytest.raises(ferrule.Error, match="vectorize=True"):
        torch.autograd.functional.jacobian(compiled(torch.sin), torch.ones(3), vectorize=True)


def test_any_layout_of_the_inputs():
    def laid_out(order):
        x = torch.randn(4, 6, 5, 8)[1:, ::2].permute(order)
        return x.requires_grad_(), torch.randn(1).expand(x.shape)

    orders = random.Random(0)
    check(lambda x, y: (x * y).cumsum(1), *(laid_out(orders.sample(range(4), 4)) for _ in range(3)))
    net = nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last)
    x = torch.randn(2, 3, 6, 6).to(memory_format=torch.channels_last)
    assert_close(compiled(net)(x), net(x), check_stride=True)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex64, torch.bfloat16])
def test_types(dtype):
    x = torch.randint(-4, 5, (3, 3)).to(dtype) * (1 + 2j if dtype.is_complex else 1)
    check(lambda x: x * x.conj().T + torch.tensor([1, 2, 3]), (x.requires_grad_(),))


def test_a_custom_backward_is_kept():
    class Reversed(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.round()

        @staticmethod
        def backward(context, slope):
            return -slope

    check(lambda x: Reversed.apply(3 * x).sin(), (variable(5),))


def test_branches_and_sizes_from_data():
    def function(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))

    check(function, (torch.rand(4).requires_grad_(),), ((-torch.rand(4)).requires_grad_(),))
    check(lambda x: x[x > 0].sqrt(), (variable(9),), (variable(9),))


def test_the_gradient_of_attention_leaves_its_result_alone():
    def attend(x):
        return functional.scaled_dot_product_attention(x, x.sin(), x.cos(), is_causal=True)

    def with_gradient(x):
        y = attend(x)
        return y, *torch.autograd.grad(y.square().sum(), x)

    x = variable(1, 2, 3, 8)
    check(attend, (x,))
    with torch.no_grad():
        got = ferrule.compile(make_fx(torch.enable_grad(with_gradient))(x), x)(x)
    close([torch.from_dlpack(y) for y in got], with_gradient(x))


def test_an_operator_with_a_side_effect():
    check(lambda x: torch.linalg.solve(x @ x.T + torch.eye(3), x), (variable(3, 4),))


def test_double_backward_is_refused():
    for function in (lambda x: x.exp().sum(), lambda x: (x**3).sum(), lambda x: (x @ x).tanh().sum()):
        x = variable(3, 3)
        with pytest.raises(Exception, match=r"double backward|create_graph"):
            (slope,) = torch.autograd.grad(compiled(function)(x), x, create_graph=True)
            (slope.square().sum() + x.sum()).backward()


def test_forward_mode_works_inside_and_is_refused_outside():
    x, sine = torch.randn(3), compiled(lambda x: x.sin())
    sine(x)
    with forward_ad.dual_level(), pytest.raises(Exception, match=r"torch\.func\.jvp inside"):
        sine(forward_ad.make_dual(x, x))
    close(compiled(lambda x: torch.func.jvp(torch.sin, (x,), (2 * x,))[1])(x), 2 * x * x.cos())
    close(compiled(torch.func.grad(lambda x: x.sin().sum()))(x), x.cos())


@torch.library.custom_op("ferrule_test::opaque", mutates_args=())
def opaque(x: torch.Tensor) -> torch.Tensor:
    return x + 1


opaque.register_fake(torch.empty_like)


def test_what_cannot_be_compiled_is_named():
    with pytest.raises(Exception, match=r"ferrule_test\.opaque.*test_torch_compile\.py"):
        torch.compile(lambda x: opaque(x).sin(), backend="ferrule")(torch.ones(2))
    with pytest.raises(Exception, match=r"aten\._embedding_bag"):
        compiled(nn.EmbeddingBag(5, 2))(torch.ones(2, 2, dtype=torch.int64))
    with pytest.raises(Exception, match="lies on meta"):
        compiled(lambda x: x + 1)(torch.ones(2, device="meta"))
    with pytest.raises(Exception, match="no option 'thread'; there is: threads"):
        compiled(lambda x: x + 2, options={"thread": 2})(torch.ones(2))


@pytest.mark.parametrize("team", [1, 2, 5])
def test_shares_run_on_the_threads_of_pytorch(team):
    net, x, before = nn.Linear(200, 300), torch.randn(100, 200), torch.get_num_threads()
    native = compiled(net, options={"threads": 3})
    torch.set_num_threads(team)
    try:
        with ThreadPoolExecutor(2) as pool:
            results = [native(x), *pool.map(native, [x] * 6)]
    finally:
        torch.set_num_threads(before)
    close(results, [net(x)] * 7)


def test_a_graph_is_compiled_once(tmp_path):
    for _ in range(2):
        torch.compiler.reset()
        check(nn.GELU(), (variable(3),))
    assert len(list((tmp_path / "cache").iterdir())) == 2
    assert torch._dynamo.config.record_runtime_overhead
