"""The ops `shapejit::pool` and `shapejit::pool_backward`, and their derivatives."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._errors import bad_argument
from .._strides import Extents
from ._dense_launch import POOLING_SCHEMA, Forward, Pooling, backward_for, forward_for, pooling_of
from ._operator import Operator, is_plain
from ._runtime import absent

NO_TAP = 255
"""A window of fewer taps than this keeps its argmax in one byte."""

_NO_GRADIENTS = (None,) * len(Pooling._fields)


def _empty(like: Tensor, shape: Extents, pooling: Pooling, dtype: torch.dtype) -> Tensor:
    order = list(range(len(shape)))
    if pooling.channels_last:
        order.append(order.pop(-1 - pooling.rank()))
    return torch.empty_permuted(shape, order, dtype=dtype, device=like.device)


def _run_pool(x: Tensor, *options: Any) -> tuple[Tensor, Tensor]:
    y, argmax = forward_for(pooling_of(options), x).with_argmax(x)
    return y, absent(x) if argmax is None else argmax


def _fake_pool(x: Tensor, *options: Any) -> tuple[Tensor, Tensor]:
    pooling = pooling_of(options)
    rank = pooling.rank()
    if pooling.kernel:  # PyTorch's own rule takes symbolic extents.
        window = pooling.kernel, pooling.stride, pooling.padding, pooling.dilation or 1
        shape = getattr(torch, f"max_pool{rank}d")(x, *window, pooling.ceil_mode).shape
    else:
        shape = (*x.shape[:-rank], *pooling.output_size)
    y = _empty(x, shape, pooling, x.dtype)
    if pooling.argmax == "none":
        return y, absent(x)
    return y, _empty(x, shape, pooling, torch.uint8 if pooling.argmax == "window" else torch.int64)


def _save(
    ctx: Any, pooling: Pooling, shape: Extents, x: Tensor, y: Tensor, argmax: Tensor | None
) -> None:
    ctx.pooling, ctx.shape = pooling, shape
    ctx.set_materialize_grads(False)
    if pooling.reads_input():
        # A copy, so that an in-place activation may follow, as it may in PyTorch.
        ctx.save_for_backward(x, y.detach().clone(), None)
    else:
        ctx.save_for_backward(None, None, None if pooling.argmax == "none" else argmax)


def _save_pool(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    _save(ctx, pooling_of(inputs[1:]), tuple(inputs[0].shape), inputs[0], *output)


def _input_gradient(ctx: Any, dy: Tensor | None) -> Tensor | None:
    if dy is None:
        return None
    if is_plain(dy) and not torch.is_grad_enabled():
        return backward_for(ctx.pooling, ctx.shape, dy).run(dy, *ctx.saved_tensors)
    return pool_backward(dy, *ctx.saved_tensors, ctx.shape, *ctx.pooling)


def _pool_gradient(ctx: Any, dy: Tensor | None, _: Tensor | None) -> tuple[Tensor | None, ...]:
    return _input_gradient(ctx, dy), *_NO_GRADIENTS


class shapejit_pool(torch.autograd.Function):
    """What `shapejit::pool` does under autograd, for a prepared launch. Profiles show the name."""

    @staticmethod
    def forward(ctx: Any, launch: Forward, indices: bool, x: Tensor) -> Any:
        y, argmax = launch.with_argmax(x)
        _save(ctx, launch.pooling, launch.x_shape, x, y, argmax)
        return (y, argmax) if indices else y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[None, None, Tensor | None]:
        return None, None, _input_gradient(ctx, gradients[0])


def server_of(launch: Forward, training: bool, indices: bool) -> Callable[[Tensor], Any]:
    """The cheapest function that serves a plain tensor."""
    if not training:
        return launch.with_argmax if indices else launch.run
    # Function.apply adds only checks for functorch, which a plain tensor has passed.
    base: Any = super(torch.autograd.Function, shapejit_pool)
    return functools.partial(base.apply, launch, indices)


def _run_backward(
    dy: Tensor,
    x: Tensor | None,
    y: Tensor | None,
    argmax: Tensor | None,
    shape: list[int],
    *options: Any,
) -> Tensor:
    pooling = pooling_of(options)
    backward = backward_for(pooling, tuple(shape), dy)
    for name, tensor in (("dy", dy), ("x", x), ("y", y), ("argmax", argmax)):
        form = backward.forms.get(name)
        if form is None or tensor is None:
            continue
        if (tensor.shape, tensor.dtype, tensor.device) != (*form, dy.device):
            raise bad_argument(pooling.op, name, f"must be {form} on {dy.device}")
    return backward.run(dy, x, y, argmax)


def _fake_backward(dy: Tensor, _x: Any, _y: Any, _argmax: Any, shape: Any, *options: Any) -> Tensor:
    return _empty(dy, shape, pooling_of(options), dy.dtype)


def _save_backward(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.pooling = pooling_of(inputs[5:])
    ctx.save_for_backward(inputs[3])


def _plane_positions(pooling: Pooling, argmax: Tensor, shape: Extents) -> Tensor:
    """Each winner's position in its plane, or -1, from its number in its window."""
    if pooling.argmax == "plane":
        return argmax
    taps = argmax.long()
    positions = torch.zeros_like(taps)
    for axis in range(-1, -1 - pooling.rank(), -1):
        outputs = torch.arange(taps.shape[axis], device=taps.device).view(-1, *[1] * (-1 - axis))
        offsets = taps % pooling.kernel[axis] * pooling.dilation[axis] - pooling.padding[axis]
        step = math.prod(shape[len(shape) + axis + 1 :])
        positions += (outputs * pooling.stride[axis] + offsets) * step
        taps = taps // pooling.kernel[axis]
    return positions.masked_fill(argmax == NO_TAP, -1)


def _backward_gradient(ctx: Any, ddx: Tensor) -> tuple[Tensor | None, ...]:
    """The backward pass is linear in dy, so its own gradient pools with the same taps."""
    pooling: Pooling = ctx.pooling
    if pooling.reads_input():
        raise NotImplementedError(f"shapejit's {pooling.op} has no second derivative")
    if pooling.op == "avg_pool":
        ddy = pool(ddx, *pooling)[0]
    else:
        positions = _plane_positions(pooling, ctx.saved_tensors[0], tuple(ddx.shape))
        plane = -pooling.rank()
        ddy = ddx.flatten(plane).gather(-1, positions.clamp(min=0).flatten(plane))
        ddy = ddy.reshape(positions.shape).masked_fill(positions < 0, 0)
    return ddy, None, None, None, None, *_NO_GRADIENTS


pool = Operator(
    f"pool(Tensor x, {POOLING_SCHEMA}) -> (Tensor, Tensor)",
    _run_pool,
    _fake_pool,
    _save_pool,
    _pool_gradient,
)
pool_backward = Operator(
    "pool_backward(Tensor dy, Tensor? x, Tensor? y, Tensor? winners, SymInt[] shape, "
    f"{POOLING_SCHEMA}) -> Tensor",
    _run_backward,
    _fake_backward,
    _save_backward,
    _backward_gradient,
)
