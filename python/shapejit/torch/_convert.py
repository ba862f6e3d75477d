from typing import Any, TypeVar

import torch
from torch import nn
from torch.nn import functional

from . import _pooling, _segments, modules

_Model = TypeVar("_Model", bound=nn.Module)

_CLASSES: dict[type, Any] = {
    ours.__bases__[0]: ours
    for ours in vars(modules).values()
    if isinstance(ours, type) and issubclass(ours, nn.Module)
}
_FUNCTIONS: dict[Any, Any] = {
    getattr(functional, name): ours
    for name, ours in vars(_pooling).items()
    if name.endswith(("1d", "2d", "3d"))
} | {
    functional.embedding_bag: _segments.embedding_bag,
    torch.segment_reduce: _segments.segment_reduce,
}


def convert(model: _Model) -> _Model:
    """Moves the model's pooling modules and embedding bags to shapejit, in place, and returns it.

    Only their class changes, so parameters, hooks and sharing stay. Subclasses are left alone.
    Calls of `torch.nn.functional` are moved only in a `torch.fx.GraphModule`.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"convert takes a torch.nn.Module, not a {type(model).__name__}")
    for module in model.modules():
        if type(module) in _CLASSES:
            module.__class__ = _CLASSES[type(module)]
        elif isinstance(module, torch.fx.GraphModule):
            for node in module.graph.nodes:
                if node.op == "call_function":
                    node.target = _FUNCTIONS.get(node.target, node.target)
            module.recompile()
    return model
