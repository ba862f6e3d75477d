import copy
import gc
import pickle
import runpy
import weakref
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import shapejit.torch as sj
from machine import DEVICE
from shapejit import InputError

pytest.importorskip("torch_geometric")

import torch_geometric
from torch_geometric import nn as gnn
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks
from torch_geometric.nn import global_max_pool
from torch_geometric.utils import add_self_loops, softmax

import geometric_layers as layers

pytestmark = [pytest.mark.usefixtures("kernels"), pytest.mark.filterwarnings("ignore:The usage of")]
WIDTH = layers.WIDTH


@pytest.fixture
def given(kernels):
    sj.report(reset=True)
    return layers.inputs(DEVICE)


def pair_of(module):
    module = module.to(DEVICE, torch.float64)
    return module, sj.convert(copy.deepcopy(module))


def results_of(module, arguments):
    y = module(*arguments)
    y = y["a"] if isinstance(y, dict) else y
    tensors = [a["a"] if isinstance(a, dict) and "a" in a else a for a in arguments]
    leaves = [t for t in (*tensors, *module.parameters()) if getattr(t, "requires_grad", False)]
    return y, torch.autograd.grad(y.sin().sum(), leaves, materialize_grads=True)


def assert_same(theirs, ours, *arguments):
    assert_close(results_of(ours, arguments), results_of(theirs, arguments))


def calls(function, backend="shapejit"):
    return sum(row.calls for row in sj.report() if row[:2] == (function, backend))


def sorts():
    return calls("sort of an index")


def test_no_layer_is_left_out():
    shipped = {getattr(gnn.conv, name).__name__ for name in gnn.conv.__all__}
    assert shipped <= layers.LAYERS.keys() | layers.NEED_EXTENSIONS | layers.HAVE_NO_SCATTER


@pytest.mark.parametrize("name", sorted(layers.LAYERS))
def test_a_layer_gives_the_same(given, name):
    make, names = layers.LAYERS[name]
    theirs, ours = pair_of(make())
    arguments = [given[each] for each in names.split()]
    if name == "MeshCNNConv" and DEVICE != "cpu":
        pytest.skip("the layer puts its messages on the CPU")
    expected = results_of(theirs, arguments)
    assert not sj.report()
    tolerance = {"rtol": 1e-5, "atol": 1e-5} if name == "MeshCNNConv" else {}  # It casts to f32.
    assert_close(results_of(ours, arguments), expected, **tolerance)
    assert (calls(name) > 0) == (name in layers.FUSED), sj.report()
    with torch.profiler.profile() as profile:  # This time its sorts are kept.
        assert_close(results_of(ours, arguments), expected, **tolerance)
    assert sorts() > 0
    reasons = {row.reason for row in sj.report() if row.function.islower()}
    assert reasons <= {"", "the values are not f16, bf16, f32 or f64"}
    assert "aten::scatter_reduce_" not in {event.name for event in profile.events()}


@pytest.mark.parametrize(
    "make",
    [
        lambda: gnn.SAGEConv(WIDTH, WIDTH, flow="target_to_source"),
        lambda: gnn.SAGEConv(WIDTH, WIDTH, gnn.aggr.VarAggregation(semi_grad=True)),
        lambda: gnn.GCNConv(WIDTH, WIDTH, decomposed_layers=2),
        lambda: gnn.SAGEConv(WIDTH, WIDTH, "median"),
        lambda: gnn.GCNConv(WIDTH, WIDTH, cached=True, improved=True),
        lambda: gnn.GCNConv(WIDTH, WIDTH, aggr="max"),
    ],
)
def test_options_of_a_layer(given, make):
    theirs, ours = pair_of(make())
    for _ in range(2):
        assert_same(theirs, ours, given["x"], given["edges"])


@pytest.mark.parametrize("aggr", ["max", "std"])
def test_weights_stay_fused_under_any_reduction(given, aggr):
    theirs, ours = pair_of(gnn.GraphConv(WIDTH, WIDTH, aggr))
    weights = torch.rand_like(given["edges"][0], dtype=given["x"].dtype).requires_grad_()
    assert_same(theirs, ours, given["x"], given["edges"], weights)
    assert calls("GraphConv") == 1


def test_bipartite_edges_and_batches_of_features(given):
    x, edges = given["x"], given["edges"]
    pair = pair_of(gnn.SAGEConv(WIDTH, WIDTH))
    assert_same(*pair, (x, x[:8]), edges)
    assert_same(*pair, (x, None), edges, (9, 12))
    assert_same(*pair, x.view(1, 9, WIDTH), edges)
    assert calls("SAGEConv") == 3
    assert_same(*pair, x, torch_geometric.EdgeIndex(edges))
    with pytest.raises(ValueError, match="expected size 5"):
        pair[1](x, edges, (5, 9))


class Attention(gnn.MessagePassing):
    def forward(self, x, edge_index):
        return self.propagate(add_self_loops(edge_index, num_nodes=len(x))[0], x=x)

    def message(self, x_i, x_j, index, size_i):
        return x_j * softmax(x_i * x_j, index, num_nodes=size_i)


class Squares(gnn.SAGEConv):
    def message(self, x_j):
        return x_j.square()


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        kinds = gnn.GCNConv, gnn.GCNConv, gnn.SAGEConv, Squares
        self.layers = torch.nn.ModuleList([kind(WIDTH, WIDTH) for kind in kinds])
        self.layers.extend([gnn.GATConv(WIDTH, 2, 2), Attention()])
        self.pool = gnn.global_add_pool

    def forward(self, x, edges, batch):
        for layer in self.layers:
            x = layer(x, edges).tanh()
        return self.pool(x, batch) + global_max_pool(x, batch) + gnn.global_mean_pool(x, batch)


def test_edges_are_sorted_once_until_they_are_written(given):
    theirs, ours = pair_of(Network())
    arguments = given["x"], given["edges"], given["node_kinds"]
    assert_same(theirs, ours, *arguments)
    assert (calls("Squares"), calls("GCNConv"), calls("softmax")) == (0, 2, 2)
    assert calls("scatter") == 6  # The two layers that are not fused, a degree, and three pools.
    first = sorts()
    assert_same(theirs, ours, *arguments)
    with torch.inference_mode():
        ours(*arguments)
    assert sorts() == first
    given["edges"][1].copy_(given["edges"][1].flip(0))
    with torch.inference_mode():
        ours(*arguments)
    assert_same(theirs, ours, *arguments)
    assert sorts() == 2 * first - 1


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", [gnn.GCN, gnn.GAT, gnn.GraphSAGE])
def test_a_stack_sorts_once_each_way(given, kind, weighted):
    theirs, ours = pair_of(kind(WIDTH, WIDTH, 3))
    for _ in range(2):
        assert_same(
            theirs, ours, given["x"], given["edges"], given["weights"] if weighted else None
        )
    assert sorts() == (3 if kind is gnn.GAT else 2)  # Its scores are gathered from the sources.


def test_nothing_is_kept_of_inference_tensors_or_of_freed_ones(given):
    theirs, ours = pair_of(gnn.GCNConv(WIDTH, WIDTH))
    gc.collect()
    before = len(sj._kept._by_base)
    with torch.inference_mode():
        edges = given["edges"].clone()
        for _ in range(2):
            assert_close(ours(given["x"], edges), theirs(given["x"], edges))
            edges.random_(9)
    ours(given["x"], given["edges"].clone())
    assert len(sj._kept._by_base) == before


def test_edges_that_a_layer_hands_out_may_be_written(given):
    theirs, ours = pair_of(gnn.GATConv(WIDTH, 2, 2))
    ours(given["x"], given["edges"], return_attention_weights=True)[1][0].zero_()
    assert_same(theirs, ours, given["x"], given["edges"])


class Calls(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


def test_added_loops_are_each_callers_own(given):
    def write_one_of_two(edges):
        first, second = (add_self_loops(edges, num_nodes=9)[0] for _ in range(2))
        first[0] = 1
        return [gnn.global_add_pool(each[1].double(), each[0], 9) for each in (first, second)]

    theirs, ours = pair_of(Calls(write_one_of_two))
    for _ in range(2):
        assert_close(ours(given["edges"]), theirs(given["edges"]))
    assert sorts() == 3


def test_new_data_in_the_same_tensor_is_sorted_again(given):
    theirs, ours = pair_of(gnn.SAGEConv(WIDTH, WIDTH))
    x, edges = given["x"].detach(), given["edges"].clone()
    for _ in range(6):  # The allocator gives out the same addresses again.
        edges.data = torch.randint_like(edges, 9)
        assert_close(ours(x, edges), theirs(x, edges))


def test_each_use_of_a_bad_index_raises(given):
    ours, (x, edges) = pair_of(gnn.SAGEConv(WIDTH, WIDTH))[1], (given["x"], given["edges"])
    edges[1, 3] = 9

    def use():
        ours(x, edges)
        sj.check_faults()

    for _ in range(3):
        with pytest.raises(InputError, match="position 3"):
            use()


def test_nothing_is_kept_under_torch_func(given):
    theirs, ours = pair_of(gnn.GCNConv(WIDTH, WIDTH))
    x, edges = given["x"].detach(), given["edges"]
    for _ in range(2):
        assert_close(
            *(torch.func.grad(lambda x, m=m: m(x, edges).sum())(x) for m in (ours, theirs))
        )
        assert_same(theirs, ours, given["x"], edges)


@pytest.mark.parametrize("aggr", ["max", "sum"])
def test_what_may_be_written_before_the_gradient_still_may(given, aggr):
    class Residual(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = gnn.SimpleConv(aggr)

        def forward(self, x, edges, scores):
            weights = softmax(scores, edges[1], num_nodes=9).mul_(2) if aggr == "sum" else None
            h = x.sin()
            h += self.layer(h, edges, weights)
            return h

    assert_same(*pair_of(Residual()), given["x"], given["edges"], given["weights"])
    assert calls("SimpleConv") == 1


class ByIdentity(Calls):
    def forward(self, x, batch):
        return self.function(x, batch) * (2 if self.function is gnn.global_add_pool else 3)


class ByEquality(Calls):
    def forward(self, x, batch):
        factor = {gnn.global_add_pool: 2}[self.function] * len(self.function.__name__)
        return self.function(x, batch) * factor


@pytest.mark.parametrize("kind", [ByIdentity, ByEquality])
def test_a_module_knows_the_function_that_it_holds(given, kind):
    theirs, ours = pair_of(torch.nn.ModuleList([kind(gnn.global_add_pool), gnn.GCNConv(1, 1)]))
    assert_same(theirs[0], ours[0], given["x"], given["node_kinds"])
    assert calls("scatter") == (kind is ByEquality)


def test_the_pools_of_a_sequential(given):
    steps = [(gnn.SAGEConv(WIDTH, WIDTH), "x, e -> x"), (global_max_pool, "x, batch -> x")]
    theirs, ours = pair_of(gnn.Sequential("x, e, batch", steps))
    assert_same(theirs, ours, given["x"], given["edges"], given["node_kinds"])
    assert calls("scatter") == 1
    assert_same(theirs, copy.deepcopy(ours), given["x"], given["edges"], given["node_kinds"])
    assert calls("scatter") == 2
    torch.jit.script(ours)
    assert "__prepare_scriptable__" not in vars(ours)
    assert ours[1] is global_max_pool


def test_a_model_that_holds_a_closure_is_freed(given):
    def make():
        model = Calls(lambda x, batch: global_max_pool(x, batch) * model.training)
        sj.convert(model)(given["x"], given["node_kinds"])
        return weakref.ref(model)

    reference = make()
    gc.collect()
    assert (reference(), calls("scatter")) == (None, 1)


def test_hooks_and_explanations_see_the_messages(given):
    pair, arguments = pair_of(gnn.SAGEConv(WIDTH, WIDTH)), (given["x"], given["edges"])
    hooks = [each.register_message_forward_hook(lambda _, __, y: y * y) for each in pair]
    assert_same(*pair, *arguments)
    for each, hook in zip(pair, hooks, strict=True):
        hook.remove()
        set_masks(each, given["weights"].detach(), given["edges"])
    assert_same(*pair, *arguments)
    assert calls("SAGEConv") == 0
    for each in pair:
        clear_masks(each)
    assert_same(*pair, *arguments)
    assert calls("SAGEConv") == 1


def test_copies_stay_converted_and_revert_leaves_no_trace(given):
    theirs, ours = pair_of(Network())
    arguments = given["x"], given["edges"], given["node_kinds"]
    explaining = gnn.GCNConv._orig_propagate
    for other in copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)):
        sj.report(reset=True)
        assert_same(theirs, other, *arguments)
        assert calls("GCNConv") == 2
        assert calls("scatter") >= 5
    assert gnn.GCNConv._orig_propagate is explaining
    y = checkpoint(ours, *arguments, use_reentrant=False)
    assert_close(*(torch.autograd.grad(z.sum(), given["x"]) for z in (y, theirs(*arguments))))
    sj.revert(ours)
    assert [vars(m).keys() for m in ours.modules()] == [vars(m).keys() for m in theirs.modules()]
    assert ours.pool is theirs.pool


def test_a_compiled_layer_stays_fused(given):
    theirs, ours = pair_of(gnn.SAGEConv(WIDTH, WIDTH))
    torch.compiler.reset()
    ours.compile(backend="aot_eager", dynamic=True, fullgraph=True)
    assert_same(theirs, ours, given["x"], given["edges"])
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same(theirs, ours, given["x"], given["edges"][:, :30].clone())
    assert calls("SAGEConv") == 1


@pytest.mark.gpu
@pytest.mark.parametrize("kind", [gnn.GCNConv, gnn.GATConv, gnn.SAGEConv])
def test_under_autocast(given, kind):
    theirs, ours = (each.float() for each in pair_of(kind(WIDTH, WIDTH)))
    with torch.autocast("cuda", torch.bfloat16):
        results = [
            results_of(each, (given["x"].float(), given["edges"])) for each in (ours, theirs)
        ]
    assert_close(*results, rtol=0.05, atol=0.1)


@pytest.mark.gpu
def test_a_captured_layer_reads_the_edges_at_each_replay(given):
    theirs, ours = pair_of(gnn.SAGEConv(WIDTH, WIDTH))
    x, edges = given["x"].detach(), given["edges"]
    with torch.no_grad():
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            ours(x, edges)
        with torch.cuda.graph(captured := torch.cuda.CUDAGraph(), stream=stream):
            y = ours(x, edges)
        edges.random_(9)
        captured.replay()
        assert_close(y, theirs(x, edges))


def test_the_example_learns_and_repeats():
    train = runpy.run_path(str(Path(__file__).parents[2] / "examples/graph/train.py"))["train"]
    size = {"nodes": 20000, "steps": 30} if DEVICE == "cuda" else {"nodes": 60, "steps": 3}
    (first, losses), (second, _) = (train(DEVICE, **size) for _ in range(2))
    assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)
    assert losses[-1] < losses[0]
