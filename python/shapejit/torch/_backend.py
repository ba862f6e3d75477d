"""The back end `torch.compile(model, backend="shapejit")`: pools with their neighbours, and then
Inductor for the rest.
"""

import functools
import inspect
import json
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node, Proxy
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.fx.node import map_aggregate
from torch.fx.proxy import GraphAppendingTracer

from .._errors import InputError
from . import _calls, _private
from ._cat_ops import MOST_TENSORS, pool_cat
from ._cats import parts_and_tensors
from ._chains import Chain, called_name, chain_around, is_elementwise, norm_arguments
from ._convert import FUNCTIONS
from ._dense_calls import HALVES
from ._dense_ops import Pooling, pool
from ._elementwise import value_of
from ._fused_ops import NAMES, fused_pool, reads_pooled

_LONG_REDUCTION = 128
"""Inductor reduces planes of so many elements near the roof, with whatever comes before them."""

_MISLEADING = {
    *("_enter_dual_level", "_grad_increment_nesting", "_vmap_increment_nesting"),
    *("as_strided_", "detach_", "requires_grad_", "resize_", "resize_as_", "set_", "squeeze_"),
    *("swapaxes_", "swapdims_", "t_", "transpose_", "unsqueeze_"),
}
"""In a graph with one of these, a node's fake value is not all that the node gave."""


class _Tracer(GraphAppendingTracer):
    """Its nodes have fake values as Dynamo's do, without which AOTAutograd would not cache."""

    def create_node(self, kind: str, target: Any, args: Any, kwargs: Any, *more: Any) -> Node:
        node = super().create_node(kind, target, args, kwargs, *more)
        args, kwargs = map_aggregate((args, kwargs), value_of)
        call = getattr(type(args[0]), target) if kind == "call_method" else target
        node.meta["example_value"] = call(*args, **kwargs)
        return node


def _mean_axes(input: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return dim if isinstance(dim, tuple | list) else [dim]


def _call_of(node: Node) -> tuple[str, list[Any]] | None:
    """The name of our function that it stands for, and the arguments that follow x."""
    if node.target is torch.mean or (node.op, node.target) == ("call_method", "mean"):
        rank = value_of(node.args[0]).dim()
        axes = (axis % rank for axis in _mean_axes(*node.args, **node.kwargs))
        # That of one axis of three is as likely to be over a token's features.
        is_spatial = rank in (4, 5) and sorted(axes) == list(range(2, rank))
        return (f"adaptive_avg_pool{rank - 2}d", [1]) if is_spatial else None
    ours = FUNCTIONS.get(node.target) if node.op == "call_function" else None
    if ours is None or not ours.__name__.endswith(("1d", "2d", "3d")) or "lp_" in ours.__name__:
        return None
    bound = inspect.signature(ours).bind(*node.args, **node.kwargs)
    bound.apply_defaults()
    return ours.__name__, list(bound.args[1:])


def _read(node: Node) -> tuple[str, Pooling] | None:
    """A pool that the kernels take as it is, with the name that `report` gives it."""
    try:
        found = _call_of(node) if node.args and isinstance(value_of(node), Tensor) else None
        if found is None or len(node.all_input_nodes) > 1:
            return None
        f, x = _calls.functions[found[0]], value_of(node.args[0])
        with torch.set_grad_enabled(value_of(node).requires_grad):
            # Whether Inductor may compare halves with their maximum depends on the chain.
            serve = _calls.refusal_of((x,)) or f.read(f, x.float(), *found[1])
    except (InputError, TypeError):
        return None
    is_plain = isinstance(serve, functools.partial) and x.dtype == value_of(node).dtype
    return (f.name, serve.args[0]) if is_plain else None  # type: ignore[union-attr]


def _left_to_inductor(chain: Chain) -> str:
    x, pooling = value_of(chain.x), chain.pooling
    if not all(isinstance(extent, int) for extent in pooling.output_size):
        return "its output size follows a dynamic input"
    is_computed = is_elementwise(chain.x)
    is_mean = pooling.op == "avg_pool" and set(pooling.output_size) == {1}
    is_short = statically_known_true(math.prod(x.shape[2:]) < _LONG_REDUCTION)
    if is_mean and (is_computed or not is_short):
        return "Inductor reduces it along with its input"
    is_shared = is_computed and not set(chain.nodes).issuperset(chain.x.users)
    keeps_shape = pooling.op == "max_pool" and set(pooling.stride) == {1}
    if is_shared and keeps_shape and x.dtype in HALVES and not x.requires_grad:
        return "a compiled maximum of halves may be compared with its input"
    return ""


def _scale_and_shift(node: Node, proxy: Callable[[Any], Any]) -> dict[str, Any]:
    """A batch norm's statistics, which Inductor computes where the norm stood."""
    given: Any = map_aggregate(norm_arguments(node), proxy)
    x, rank = given["input"], value_of(node).dim()
    real = torch.promote_types(value_of(node).dtype, torch.float32)
    mean, variance = given["running_mean"], given["running_var"]
    if given["training"]:
        running = mean, variance
        variance, mean = torch.var_mean(x.to(real), [0, *range(2, rank)], correction=0)
        count, momentum = x.numel() // x.size(1), given["momentum"]
        for old, new in zip(running, (mean, variance * (count / (count - 1))), strict=True):
            if old is not None:
                old.copy_(old * (1 - momentum) + new.detach() * momentum)
    scale = (variance.to(real) + given["eps"]).rsqrt()
    scale = scale if given["weight"] is None else scale * given["weight"]
    shift = -mean * scale
    return {"scale": scale, "shift": shift if given["bias"] is None else shift + given["bias"]}


def _replace(chain: Chain) -> None:
    graph, last = chain.pool.graph, chain.nodes[-1]
    tracer = _Tracer(graph)

    def proxy(argument: Any) -> Any:
        return Proxy(argument, tracer) if isinstance(argument, Node) else argument

    norms = {}
    for node in filter(norm_arguments, chain.nodes):
        with graph.inserting_before(node):
            norms[node] = _scale_and_shift(node, proxy)
    with graph.inserting_before(last):
        x, like = proxy(chain.x), value_of(chain.x)
        shape = [n if isinstance(n, int) else x.size(axis) for axis, n in enumerate(like.shape)]
        pooling = chain.pooling._replace(shape=tuple(shape))
        operands, pers = [], []
        for node, per in chain.operands:
            operand = norms[node][per] if per in ("scale", "shift") else proxy(node)
            pers.append("channel" if per in ("scale", "shift") else per)
            if per not in ("input", "output"):
                real = torch.promote_types(like.dtype, torch.float32)
                operand = operand.to(real).reshape(shape[:2] if per == "plane" else -1)
            operands.append(operand)
        op, arguments = pool.op, [x, *pooling]
        if len(chain.nodes) > 1:
            operands += [None] * (len(NAMES) - len(operands))
            texts = *chain.texts, ",".join(pers)
            keeps = value_of(last).requires_grad and reads_pooled(pooling.op, *texts)
            op, arguments = fused_pool.op, [x, *operands, *pooling, *texts, keeps]
        _stand_in(tracer.create_proxy("call_function", op, tuple(arguments), {}), chain.nodes)


def _stand_in(results: Any, nodes: list[Node]) -> None:
    """Puts an op's first result in place of the last of the nodes, and drops them all."""
    y, old = results[0], value_of(nodes[-1])
    if old.dim() == 2:
        y = y.flatten(1)
    else:  # Later views may count on the old strides.
        order = list(old.dim_order())
        y = y.permute(order).contiguous().permute([order.index(axis) for axis in range(old.dim())])
    y.node.meta["example_value"] = old
    nodes[-1].replace_all_uses_with(y.node)
    for node in reversed(nodes):
        node.graph.erase_node(node)


def _replace_cat(cat: Node, bare: dict[Node, Pooling]) -> list[Node]:
    """Gives the pools that now write into it."""
    if (found := parts_and_tensors(cat, bare)) is None:
        return []
    (parts, tensors), tracer = found, _Tracer(cat.graph)
    nodes: Any = cat.args[0]
    pools = sorted(node for node, part in zip(nodes, parts, strict=True) if part.pooling)
    given = [Proxy(each, tracer) for each in tensors] + [None] * (MOST_TENSORS - len(tensors))
    with cat.graph.inserting_before(cat):
        results = tracer.create_proxy("call_function", pool_cat.op, (*given, json.dumps(parts)), {})
        _stand_in(results, [*pools, cat])
    return pools


def rewrite(module: GraphModule) -> GraphModule:
    """Puts shapejit's ops in place of the pools of a graph that Dynamo traced."""
    names, bare = {}, {}
    if not _MISLEADING.isdisjoint(map(called_name, module.graph.nodes)):
        return module
    for node in list(module.graph.nodes):
        if (found := _read(node)) is None:
            continue
        chain = chain_around(node, found[1])
        if reason := _left_to_inductor(chain):
            _calls.count(found[0], reason)
        elif len(chain.nodes) > 1:
            _calls.count(f"fused {found[0]}", "")
            _replace(chain)
        else:
            names[node], bare[node] = found
    for node in list(module.graph.nodes):
        for each in _replace_cat(node, bare):
            _calls.count(f"fused {names[each]}", "")
            del bare[each]
    for node, pooling in bare.items():
        _calls.count(names[node], "")
        _replace(Chain(node, pooling, [], []))
    module.recompile()
    return module


def backend(
    module: GraphModule, inputs: list[Any], mode: str = "default", options: Any = None
) -> Any:
    """`mode` and `options` are Inductor's."""
    return _private.inductor(rewrite(module), inputs, mode, options)
