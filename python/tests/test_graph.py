from importlib.util import find_spec

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import shapejit.torch as sj
from machine import DEVICE
from shapejit import InputError

pytestmark = pytest.mark.usefixtures("kernels")

NAMES = "sum", "mean", "max", "min", "var", "std", "logsumexp"
SOURCES, TARGETS = 4, 6


def tensor(values, dtype=None):
    return torch.tensor(values, dtype=dtype, device=DEVICE)


def randn(*shape):
    return torch.randn(*shape, dtype=torch.float64, device=DEVICE, requires_grad=True)


def edges():
    """Out of order and bipartite, with a repeated edge and targets that have none."""
    return tensor([[3, 0, 1, 0, 2, 3, 1], [4, 1, 4, 1, 0, 1, 4]])


def graph():
    return sj.Graph(edges(), (SOURCES, TARGETS))


def reference(messages, name):
    options = {"correction": 0} if name in ("var", "std") else {}
    function = getattr(torch, {"max": "amax", "min": "amin"}.get(name, name))
    groups = [messages[edges()[1] == target] for target in range(TARGETS)]
    return torch.stack([function(g, 0, **options) if len(g) else g.sum(0) for g in groups])


def sorts():
    return sum(row.calls for row in sj.report() if row.function == "sort of an index")


def assert_same_with_gradients(ours, theirs, inputs):
    assert_close(ours, theirs)
    dy = [torch.randn_like(y) for y in theirs]
    assert_close(torch.autograd.grad(ours, inputs, dy), torch.autograd.grad(theirs, inputs, dy))


@pytest.fixture(params=["kernels", "kernels, as for many edges", "PyTorch"])
def either_way(request, monkeypatch):
    if "many" in request.param:
        monkeypatch.setattr(sj._groups, "_MANY_EDGES", 0)
    if request.param == "PyTorch":
        monkeypatch.setattr(sj._cuda, "holds", lambda tensor: False)
    sj.report(reset=True)
    yield
    assert ("shapejit" in {row.backend for row in sj.report()}) == (request.param != "PyTorch")


@pytest.mark.parametrize("names", [("sum",), ("max",), NAMES], ids=len)
def test_rows_of_nodes_and_of_edges(either_way, names):
    x, messages = randn(SOURCES, 2, 2), randn(7, 2, 2)
    theirs = tuple(reference(x[edges()[0]], name) for name in names)
    assert_same_with_gradients(graph().aggregate(x, names), theirs, x)
    theirs = tuple(reference(messages, name) for name in names)
    assert_same_with_gradients(graph().reduce(messages, names), theirs, messages)


@pytest.mark.parametrize(
    ("name", "heads"), [("sum", ()), ("mean", (2,)), ("max", (2,)), ("std", ())]
)
def test_weights_are_in_the_callers_order(either_way, name, heads):
    x, weights = randn(SOURCES, 2, 2), randn(7, *heads)
    theirs = reference(x[edges()[0]] * weights.view(7, -1, 1), name)
    assert_same_with_gradients([graph().aggregate(x, name, weights)], [theirs], (x, weights))


def test_weights_wider_than_the_rows(either_way):
    x, weights = randn(SOURCES, 2).float(), randn(7)
    theirs = reference(x[edges()[0]] * weights[:, None], "sum")
    assert_same_with_gradients([graph().aggregate(x, "sum", weights)], [theirs], (x, weights))


def test_softmax(either_way):
    scores = randn(7, 2)
    theirs = (scores - reference(scores, "logsumexp")[edges()[1]]).exp()
    assert_same_with_gradients([graph().softmax(scores)], [theirs], scores)
    inf = torch.inf
    masked = tensor([[1e300, -inf, 1e300, -inf, -1e300, -inf, -inf]] * 2, torch.float64).T
    assert graph().softmax(masked)[:, 0].tolist() == [0.5, 0, 0.5, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("call", "shapes"),
    [
        (lambda g, x, w: g.aggregate(x, "mean", w), [(SOURCES, 2, 2), (7, 2)]),
        (lambda g, x: g.aggregate(x, NAMES), [(SOURCES, 4)]),
        (lambda g, x, w: g.aggregate(x, NAMES, w), [(SOURCES, 2, 2), (7, 2)]),
        (lambda g, x, w: g.aggregate(x, "max", w), [(SOURCES, 4), (7,)]),
        (lambda g, x: g.reduce(x, NAMES), [(7, 4)]),
        (lambda g, x: g.softmax(x), [(7, 2)]),
    ],
)
def test_second_derivatives(call, shapes):
    g, inputs = graph(), [randn(*shape) for shape in shapes]
    assert gradcheck(lambda *x: call(g, *x), inputs, fast_mode=True)
    assert gradgradcheck(lambda *x: call(g, *x), inputs, fast_mode=True)


@pytest.mark.skipif(not find_spec("torch_geometric"), reason="needs PyTorch Geometric")
@pytest.mark.parametrize("name", ["sum", "mean", "max", "amin", "mul", "any"])
def test_scatter_is_that_of_pytorch_geometric(either_way, name):
    from torch_geometric.utils import scatter as theirs

    index = tensor([2, 0, 5] if name == "any" else [2, 0, 2, 2, 5])
    x = randn(2, len(index), 2).round().detach().requires_grad_()  # With ties, some at 0.
    results = [[scatter(x, index, 1, reduce=name)] for scatter in (sj.scatter, theirs)]
    assert_same_with_gradients(*results, x)
    assert results[0][0].is_contiguous()
    assert_close(sj.scatter(x, index, -2, 9, "add"), theirs(x, index, -2, 9, "add"))


def test_no_edges_and_no_nodes():
    for nodes in 3, 0:
        empty = sj.Graph(edges()[:, :0], nodes)
        x, weights = randn(nodes, 2, 2), randn(0, 2)
        results = *empty.aggregate(x, NAMES), empty.aggregate(x, "mean", empty.softmax(weights))
        assert_close(results, (torch.zeros_like(x),) * len(results))
        assert_close(torch.autograd.grad(sum(results).sum(), (x, weights)), (x * 0, weights))


def test_a_graph_keeps_its_own_edges_and_sorts_them_once_each_way():
    index, x, before = edges(), randn(SOURCES, 4), sorts()
    g = sj.Graph((index[0], index[1]), (None, TARGETS))
    index.zero_()
    with torch.inference_mode():
        assert_close(g.aggregate(x), reference(x[edges()[0]], "sum"))
    assert sorts() == before + 1
    for weights in None, randn(7), None:
        g.aggregate(x, "sum", weights).sum().backward()
    assert sorts() == before + 2


@pytest.mark.parametrize("end", [0, 1])
def test_a_bad_node_gives_nan_and_an_error(end):
    index = edges()
    index[end, 2] = 2**32 + 1

    def use():
        y = sj.Graph(index, (SOURCES, TARGETS)).aggregate(randn(SOURCES, 4).detach())
        assert y[4].isnan().all()
        sj.check_faults()

    with pytest.raises(InputError, match=r"Graph with .*position 2"):
        use()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sj.Graph(edges().T, 6), "edge_index must be"),
        (lambda: sj.Graph(edges().float(), 6), "edge_index must be"),
        (lambda: sj.Graph(edges().tolist(), 6), "edge_index must be an int32 or int64 tensor"),
        (lambda: sj.scatter(randn(7, 4), edges()[0], 0, -1), "dim_size is -1"),
        (lambda: sj.Graph(edges(), -1), "num_nodes is -1"),
        (lambda: graph().aggregate(randn(TARGETS, 4)), "4 source nodes"),
        (lambda: graph().aggregate(randn(SOURCES, 4), "median"), "reduce is 'median'"),
        (lambda: graph().aggregate(randn(SOURCES, 4), weights=randn(7, 2)), "heads must agree"),
        (lambda: graph().reduce(randn(6, 4)), "7 edges"),
        (lambda: sj.scatter(randn(6, 4), edges()[0]), "7 entries"),
        (lambda: sj.scatter(randn(7, 4), edges()), "index is 2-D"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()


def attend(g, x, scores):
    mean, spread = g.reduce(scores, ("mean", "std"))
    return g.aggregate(x, "sum", g.softmax(scores)) + (mean * spread)[..., None] + g.aggregate(x)


@pytest.mark.parametrize("inside", [True, False])
def test_one_compile_serves_every_size(inside):
    def step(given, x, scores, ids):
        g = sj.Graph(given, x.shape[0]) if inside else given
        return attend(g, x, scores) + sj.scatter(scores, ids, 0, x.shape[0], "max")[..., None]

    torch.compiler.reset()
    backend = "inductor" if DEVICE == "cuda" else "aot_eager"
    compiled = torch.compile(step, backend=backend, dynamic=True, fullgraph=True)
    for round_, (nodes, count) in enumerate([(5, 11), (9, 30), (40, 7)]):
        index = torch.randint(nodes, (2, count), device=DEVICE)
        inputs, ids = (randn(nodes, 2, 2), randn(count, 2)), index[1].clone()
        given = index if inside else sj.Graph(index, nodes)
        with torch.compiler.set_stance("fail_on_recompile" if round_ else "default"):
            ours = compiled(given, *inputs, ids)
        assert_same_with_gradients([ours], [step(given, *inputs, ids)], inputs)


@pytest.mark.gpu
def test_a_captured_step_follows_new_edges():
    index, x, scores = torch.randint(50, (2, 400), device=DEVICE), randn(50, 2, 2), randn(400, 2)
    fixed = sj.Graph(index, 50)

    def step():
        y = attend(sj.Graph(index, 50), x, scores) + attend(fixed, x, scores)
        return y.detach(), *torch.autograd.grad(y.square().sum(), (x, scores))

    with torch.cuda.stream(stream := torch.cuda.Stream()):
        step()
    torch.cuda.synchronize()
    fixed = sj.Graph(index, 50)
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph(), stream=stream):
        results = step()
    index.random_(50)
    expected = step()
    captured.replay()
    assert_close(results, expected, rtol=0, atol=0)
