"""`MessagePassing.propagate` with the gather fused, where a message is its source's row."""

import functools
import inspect
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing

from . import _geometric, _groups, _private
from ._calls import count
from ._graph import along
from ._kept import kept_for
from ._operator import needs_gradient
from ._rebind import PACKAGE, rebound_methods

_HOOKS = [
    f"_{step}_forward_{kind}"
    for step in ("propagate", "message", "aggregate")
    for kind in ("hooks", "pre_hooks")
]


class _Form(NamedTuple):
    axes: int
    edge_axis: int = 0
    weight_axes: int = 0
    """0 for no weights."""


_FORMS = [_Form(1), _Form(2), _Form(3), _Form(3, edge_axis=1)]
_FORMS += [_Form(2, weight_axes=1), _Form(3, weight_axes=2), _Form(3, edge_axis=1, weight_axes=1)]


class _Message(NamedTuple):
    """The calls in which a `message` gives `x_j` times its other argument, `weights`."""

    weights: str = ""
    forms: tuple[_Form, ...] = ()


def _probe(kind: Any) -> _Message:
    """Tries PyTorch Geometric's own `message` on a few numbers, with no layer for it to read."""
    parameters = list(inspect.signature(kind.message).parameters)[1:]
    inherits = kind.aggregate is MessagePassing.aggregate and kind.update is MessagePassing.update
    is_shipped = kind.message.__module__.partition(".")[0] == PACKAGE
    if not (inherits and is_shipped and parameters[:1] == ["x_j"] and len(parameters) <= 2):
        return _Message()
    forms = []
    for form in _FORMS:
        shape = torch.Size((2, 3, 5)[: form.axes])
        x = torch.arange(-4.0, 26, device="cpu")[: shape.numel()].view(shape)
        weights = (x[0] if form.edge_axis else x)[..., 0] + 7 if form.weight_axes else None
        try:
            message = kind.message(None, *(x, weights)[: len(parameters)])
        except (AssertionError, AttributeError, RuntimeError, TypeError):
            continue
        if torch.equal(message, x if weights is None else weights[..., None] * x):
            forms.append(form)
    return _Message("".join(parameters[1:]), tuple(forms))


def _fused(layer: Any, message: _Message, edge_index: Any, given: dict[str, Any]) -> Tensor | str:
    """The result, or why the layer must take its own path."""
    x, size = given.get("x"), given.get("size") or (None, None)
    x, x_targets = x if isinstance(x, tuple | list) and len(x) == 2 else (x, None)
    weights = given.get(message.weights)
    if not isinstance(x, Tensor) or not isinstance(weights, Tensor | None):
        return "its message is not a row of x times a weight"
    axis = layer.node_dim + (x.dim() if layer.node_dim < 0 else 0)
    if (x.dim(), axis, 0 if weights is None else weights.dim()) not in message.forms:
        return "its message is not a row of x times a weight"
    if any(name in layer.__dict__ for name in ("message", "aggregate", "update")):
        return "a method is set on the layer"
    if layer.explain or layer.decomposed_layers != 1 or any(getattr(layer, h) for h in _HOOKS):
        return "it has hooks, or is explained or decomposed"
    module = layer.aggr_module
    names = [] if module is None or _private.has_hooks(module) else _geometric.reductions_of(module)
    if not names:
        return "its aggregation needs the messages"
    if type(edge_index) is not Tensor or edge_index.layout != torch.strided:
        return "its edge_index is not a plain tensor"

    source, target = (0, 1) if layer.flow == "source_to_target" else (1, 0)
    if x_targets is not None and x_targets is not x and (source != 0 or x_targets.dim() != x.dim()):
        return "its two kinds of node differ in flow or in axes"
    nodes = (x if x_targets is None else x_targets).shape[axis]
    fits = (
        edge_index.dim() == 2
        and edge_index.shape[0] == 2
        and (size[source] is None or size[source] == x.shape[axis])
        and (x_targets is None or size[target] is None or size[target] == nodes)
        and (weights is None or weights.shape == (edge_index.shape[1], *x.shape[axis + 1 : -1]))
    )
    if not fits:
        return "its shapes do not fit each other"
    sources = edge_index[source]
    if reason := _groups.obstacle(x, sources, weights):
        return reason
    nodes = nodes if size[target] is None else size[target]
    targets = _geometric.groups_of(type(layer).__name__, edge_index[target], nodes)
    saves_x = needs_gradient(x) and not {"sum", "mean"}.issuperset(names)
    if saves_x or (needs_gradient(weights) and weights.dim() == 1):  # type: ignore[union-attr]
        # The caller may write x before the gradient. With heads, x is the layer's own projection.
        x = x.clone()
    kept = kept_for(edge_index if source == 0 else edge_index.T)
    results = along(axis, x, lambda x: _groups.aggregate(x, sources, targets, kept, names, weights))
    return _geometric.finish(module, results)


@functools.cache
def _propagate_of(kind: Any, theirs: Any) -> Any:
    """It has the `__module__` of theirs, by which a layer knows that its class is set up."""
    message = _probe(kind)

    @functools.wraps(theirs)
    def propagate(layer: Any, edge_index: Any, *args: Any, **kwargs: Any) -> Any:
        result = _fused(layer, message, edge_index, {} if args else kwargs)
        count(type(layer).__name__, result if isinstance(result, str) else "")
        if isinstance(result, str):
            return type(layer).propagate(layer, edge_index, *args, **kwargs)
        return result

    return propagate


def _is_replaceable(module: Any) -> bool:
    """Whether it is a layer whose `propagate` is PyTorch Geometric's, or generated from that."""
    return isinstance(module, MessagePassing) and all(
        each is MessagePassing.propagate or each.__globals__["__name__"].endswith("_propagate")
        for each in (vars(kind).get("propagate") for kind in type(module).__mro__)
        if each is not None
    )


def methods_of(module: Any) -> dict[str, Any]:
    """What to set on any module, in place of its class's methods."""
    kind: Any = type(module)
    fused = {"propagate": _propagate_of(kind, kind.propagate)} if _is_replaceable(module) else {}
    return rebound_methods(kind) | fused
