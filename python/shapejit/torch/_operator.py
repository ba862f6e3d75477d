"""Custom ops, and the decision of who serves a call."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.overrides import has_torch_function_unary

from . import _cuda

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)

_library = torch.library.Library("shapejit", "DEF")
_dispatch_modes = torch._C._len_torch_dispatch_stack
_in_functorch = torch._C._are_functorch_transforms_active
_has_storage = torch._C._has_storage
_in_jit_trace = torch._C._is_tracing


def is_ours(tensor: Tensor) -> bool:
    """Whether shapejit serves a call on this tensor. The rest go to PyTorch."""
    return (
        isinstance(tensor, Tensor)
        and _cuda.holds(tensor)
        and tensor.dtype in FLOATS
        and tensor.layout == torch.strided
        and not tensor.is_nested
        and not _in_functorch()
        and forward_ad._current_level < 0
        and not torch.jit.is_tracing()
    )


def is_watched(tensor: Tensor) -> bool:
    """Whether a compiler, a mode or forward-mode AD needs to see a call."""
    return bool(
        is_dynamo_compiling()
        or has_torch_function_unary(tensor)
        or _dispatch_modes()
        or forward_ad._current_level >= 0
    )


def is_plain(tensor: Tensor) -> bool:
    """Whether the dispatcher has nothing to do for this tensor but autograd.

    A call on such tensors skips it, since a Python op costs there several times what a launch does.
    """
    return (
        not is_watched(tensor)
        and (type(tensor) is Tensor or type(tensor) is torch.nn.Parameter)
        and _cuda.holds(tensor)
        and not (_in_functorch() or _in_jit_trace() or tensor.is_neg())
        # Autograd's stand-ins for zeros and for a batch of gradients have no memory.
        and _has_storage(tensor)
        and not tensor._is_zerotensor()
    )


def matcher_of(tensor: Tensor) -> Callable[[Tensor], bool]:
    """Tests for the same class, dispatch keys, type, device, shape, strides and `requires_grad`.

    It is the guard that torch.compile uses, and does in one call what would take ten.
    """
    guards = torch._C._dynamo.guards
    return guards.TensorGuards(tensor, dynamic_dims_sizes=None, dynamic_dims_strides=None).check


def as_integer(value: Any) -> Any:
    """From NumPy's or a tensor's. Under torch.compile, a size stays symbolic only if left alone."""
    return value if isinstance(value, int | torch.SymInt) else operator.index(value)


def needs_gradient(tensor: Tensor) -> bool:
    return tensor.requires_grad and torch.is_grad_enabled()


def _would_lose_derivative(tensor: Tensor) -> bool:
    """PyTorch lets a custom op drop a tangent in silence, and cannot transform its gradient."""
    if not tensor.is_floating_point():
        return False
    if _in_functorch():
        return forward_ad._current_level >= 0 or needs_gradient(tensor)
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


class Operator:
    """The custom op `torch.ops.shapejit.<name>`. Its first argument is a tensor on the GPU.

    `save` and `gradient` are what `torch.library.register_autograd` takes. Without them,
    differentiating it raises.
    """

    def __init__(
        self,
        schema: str,
        run: Callable[..., Any],
        fake: Callable[..., Any],
        save: Callable[..., None] | None = None,
        gradient: Callable[..., Any] | None = None,
    ) -> None:
        name = schema.partition("(")[0]

        def run_checked(first: Tensor, *rest: Any) -> Any:
            if not _cuda.holds(first):
                raise NotImplementedError(f"shapejit::{name} takes CUDA tensors")
            return run(first, *rest)

        def refuse(*_: Any) -> Any:
            raise NotImplementedError(f"shapejit::{name} has no derivative")

        def forward(ctx: Any, *inputs: Any) -> Any:
            output = run(*inputs)
            if save is not None:
                save(ctx, inputs, output)
            return output

        _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
        _library.impl(name, run_checked, "CompositeExplicitAutograd")
        self._op = getattr(torch.ops.shapejit, name).default
        torch.library.register_fake(self._op, fake, lib=_library)
        torch.library.register_autograd(
            self._op, gradient or refuse, setup_context=save, lib=_library
        )
        self._name, self._run = name, run
        methods = {"forward": staticmethod(forward), "backward": staticmethod(gradient or refuse)}
        self._function: Any = type(f"shapejit_{name}", (torch.autograd.Function,), methods)

    def __call__(self, *arguments: Any) -> Any:
        tensors = [argument for argument in arguments if isinstance(argument, Tensor)]
        if not all(map(is_plain, tensors)):
            if any(map(_would_lose_derivative, tensors)):
                raise NotImplementedError(
                    f"shapejit::{self._name} has no derivative in forward mode or under torch.func"
                )
            return self._op(*arguments)
        if any(map(needs_gradient, tensors)):
            return self._function.apply(*arguments)
        return self._run(*arguments)
