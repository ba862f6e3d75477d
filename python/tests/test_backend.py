import copy
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional
from torch.testing import assert_close

import shapejit.torch as sj
from machine import DEVICE
from shapejit.torch._backend import backend, rewrite

pytestmark = pytest.mark.usefixtures("kernels")


@pytest.fixture(autouse=True)
def _fresh():
    torch.compiler.reset()
    sj.report(reset=True)


def randn(*shape, dtype=torch.float64):
    return torch.randn(shape, device=DEVICE).to(dtype).requires_grad_()


def compiled(function, left=None, **options):
    """`left` gets the names of the calls that the rewritten graph holds."""

    def traced(module, inputs):
        rewrite(module)
        if left is not None:
            left.extend(getattr(n.target, "__name__", n.target) for n in module.graph.nodes)
        return torch._dynamo.lookup_backend("aot_eager")(module, inputs)

    return torch.compile(function, backend=traced, fullgraph=True, **options)


def results_of(function, *inputs, leaves=()):
    y = function(*inputs)
    outputs = y if isinstance(y, tuple) else (y,)
    leaves = [each for each in (*inputs, *leaves) if each.requires_grad]
    dy = [torch.arange(each.numel(), device=DEVICE).view(each.shape).sin() for each in outputs]
    gradients = torch.autograd.grad(outputs, leaves, dy, materialize_grads=True) if leaves else ()
    return outputs, gradients, [each.stride() for each in outputs]


def fused():
    return sum(row.calls for row in sj.report() if row.function.startswith("fused"))


def peaks(x, _a, _b):
    s = x.sigmoid()
    return s * (functional.max_pool2d(s, 3, 1, 1) == s)


CHAINS = {
    "stem": lambda x, a, b: functional.max_pool2d(functional.relu(x * a + b), 3, 2, 1),
    "head": lambda x, a, b: (x * a + b).relu_().mean((2, 3)),
    "mixer": lambda x, a, _: x + a * (functional.avg_pool2d(x, 3, 1, 1, False, False) - x),
    "peaks": peaks,
}


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_is_one_op(name, layout):
    x = randn(2, 4, 6, 6).detach().contiguous(memory_format=layout).requires_grad_()
    inputs, left = (x, randn(4, 1, 1), randn(1, 4, 1, 1)), []
    # On a GPU, PyTorch's own gradient of a padded average is wrong in channels last.
    expected = results_of(CHAINS[name], x.contiguous(), *inputs[1:])[:2]
    strides = [CHAINS[name](*inputs).stride()]
    assert_close(results_of(compiled(CHAINS[name], left), *inputs), (*expected, strides))
    assert fused() == 1
    assert not {"mul", "add", "sub", "relu", "relu_", "sigmoid", "eq"} & set(left)


def test_a_peak_of_halves_equals_its_own_maximum():
    x = randn(2, 4, 6, 6, dtype=torch.bfloat16).detach()
    assert_close(compiled(peaks)(x, x, x), peaks(x, x, x), rtol=0, atol=0)
    assert fused() == 1


def test_a_mean_in_f32_keeps_its_range():
    def mean(x):
        cubes = x.float().clamp(min=1e-6).pow(3)
        return functional.adaptive_avg_pool2d(cubes, 1).pow(1 / 3).to(x.dtype)

    x = (100 * randn(2, 4, 3, 3, dtype=torch.float16)).detach().requires_grad_()
    assert_close(results_of(compiled(mean), x), results_of(mean, x))
    assert fused() == 1


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.norm = nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4)
        self.rest = nn.Sequential(nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1))

    def forward(self, x):
        y = self.norm(self.convolution(x))
        y += x
        return self.rest(y).view(len(x), -1)


def test_a_batch_norm_keeps_its_statistics_at_any_batch():
    theirs = Block().to(DEVICE, torch.float64)
    ours, left = copy.deepcopy(theirs), []
    function = compiled(ours, left)
    for training in True, False:
        for batch in 3, 5:
            x = randn(batch, 4, 6, 6)
            torch._dynamo.mark_dynamic(x, 0)
            assert_close(
                results_of(function.train(training), x, leaves=ours.parameters()),
                results_of(theirs.train(training), x, leaves=theirs.parameters()),
            )
            assert_close(ours.state_dict(), theirs.state_dict())
    assert fused() == 2
    assert not {"batch_norm", "iadd", "relu"} & set(left)


def test_one_compile_serves_every_size():
    function = compiled(CHAINS["stem"], dynamic=True)
    for size in (3, 5, 8, 9), (2, 5, 10, 7):
        inputs = randn(*size), randn(5, 1, 1), randn(5, 1, 1)
        assert_close(results_of(function, *inputs), results_of(CHAINS["stem"], *inputs))
    assert fused() == 1


def successive(x):
    parts = [x]
    for _ in range(3):
        parts.append(functional.max_pool2d(parts[-1], 3, 1, 1))
    return torch.cat(parts, 1)


def side_by_side(x):
    other = x[:, :3, ::2, ::2].sin()
    return torch.cat((other, functional.avg_pool2d(x, 2), functional.max_pool2d(x, 2)), dim=-3)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(("function", "pools"), [(successive, 3), (side_by_side, 2)])
def test_pools_write_into_a_cat(function, pools, layout):
    ours = compiled(function, left := [])
    for batch in 3, 4:
        x = randn(batch, 4, 6, 6).detach().contiguous(memory_format=layout).requires_grad_()
        torch._dynamo.mark_dynamic(x, 0)
        assert_close(results_of(ours, x), results_of(function, x))
    assert fused() == pools
    assert "cat" not in left


def writes_its_argument(x):
    return functional.max_pool2d(x.relu_(), 2), x + 0


def writes_through_a_view(x):
    y = x * 2
    return functional.max_pool2d(y[:, :2].relu_(), 2), y


def writes_in_between(x):
    y = x.sin()
    z = y * 2
    y.add_(1)
    return functional.max_pool2d(z, 2), y


def changes_the_mode(x):
    with torch.no_grad():
        y = x * 2
    return functional.max_pool2d(y, 2) + x[..., :3, :3].sum(1, keepdim=True)


def shares_a_neighbour(x):
    y = x.relu()
    z = functional.max_pool2d(y, 2)
    return y, z, z * 2


@pytest.mark.parametrize(
    "function",
    [
        writes_its_argument,
        writes_through_a_view,
        writes_in_between,
        changes_the_mode,
        shares_a_neighbour,
    ],
)
def test_what_others_see_is_not_absorbed(function):
    x = randn(2, 4, 6, 6)
    assert_close(*(results_of(lambda x, f=f: f(x * 1), x) for f in (compiled(function), function)))
    assert [row[:2] for row in sj.report()] == [("max_pool2d", "shapejit")]


def writes_what_the_gradient_reads(x):
    pooled = functional.max_pool2d(x.relu(), 2)
    x += 1
    return pooled, x


def transposes_afterwards(x):
    return functional.max_pool2d(x[..., :4], 2).transpose_(1, 3).unsqueeze_(0)


def has_a_tangent(x):
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x.detach(), x.detach() * 2)
        return x.sum() + forward_ad.unpack_dual(functional.avg_pool2d(dual, 2).sum() + dual).tangent


def shares_a_norm(x):
    statistics = x.new_zeros(4), x.new_ones(4)
    first, second = (functional.batch_norm(t, *statistics, training=True) for t in (x, x.sin()))
    return first, functional.max_pool2d(second, 2)


@pytest.mark.parametrize(
    "function",
    [
        writes_what_the_gradient_reads,
        transposes_afterwards,
        has_a_tangent,
        shares_a_norm,
        lambda x: torch.vmap(lambda t: functional.max_pool2d(t, 2))(x[None]),
        lambda x: functional.adaptive_avg_pool2d(x, (None, 1)),
        lambda x: x.sum().mean(0),
    ],
)
def test_what_cannot_be_fused_still_compiles(function):
    x = randn(2, 4, 6, 6)
    torch._dynamo.maybe_mark_dynamic(x, 2)
    ours = compiled(lambda x: function(x * 1))
    assert_close(results_of(ours, x), results_of(lambda x: function(x * 1), x))
    assert fused() == 0


def test_a_constant_channel_passes_no_relu_after_a_norm():
    def chain(x):
        return functional.max_pool2d(functional.batch_norm(x, None, None, training=True).relu(), 2)

    values = torch.tensor([0.3, 0.7, 1.1, -2.3], device=DEVICE).view(4, 1, 1)
    (y,), (dx,), _ = results_of(compiled(chain), values.repeat(2, 1, 4, 4).requires_grad_())
    assert (y.count_nonzero(), dx.count_nonzero(), fused()) == (0, 0, 1)


def test_a_maximum_shares_a_tie_with_a_comparison():
    def chain(x, z):
        return functional.avg_pool2d(torch.maximum((x > 0).to(x.dtype), z), 2)

    inputs = randn(2, 4, 6, 6), randn(2, 4, 6, 6).detach().zero_().requires_grad_()
    assert_close(results_of(compiled(chain), *inputs), results_of(chain, *inputs))
    assert fused() == 1


def test_a_long_mean_is_left_to_inductor():
    compiled(lambda x: x.exp().mean((-1, -2)))(randn(2, 4, 14, 14))
    assert [row.backend for row in sj.report()] == ["PyTorch"]


def test_a_converted_model_leaves_inductor_what_it_fuses_better():
    pools = nn.MaxPool2d(2), nn.AvgPool2d(3, 1, 1), nn.MaxPool2d(3, 1, 1), nn.AdaptiveAvgPool2d(1)
    model = sj.convert(nn.Sequential(*pools))
    torch.compile(model, backend="aot_eager", fullgraph=True)(randn(2, 4, 6, 6))
    assert [row.calls for row in sj.report() if row.backend == "shapejit"] == [1]


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_inductor_takes_the_rest(dtype):
    theirs = Block().to(DEVICE)
    ours, x = copy.deepcopy(theirs), randn(8, 4, 16, 16, dtype=torch.float32)
    with torch.autocast("cuda", enabled=dtype != torch.float32, dtype=torch.bfloat16):
        results = [model(x.to(dtype)) for model in (torch.compile(ours, backend=backend), theirs)]
    assert_close(*results, rtol=0.03, atol=0.03)
    results[0].sum().backward()
    assert fused() == 1
    assert ours.norm.bias.grad.tolist() == pytest.approx(
        (results[0] > 0).view(8, 4, -1).sum((0, 2)).tolist()
    )


def test_the_name_needs_no_import():
    program = "import torch._dynamo; print(torch._dynamo.lookup_backend('shapejit').__module__)"
    found = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert found.stdout.strip() == backend.__module__, found.stderr
