"""From the arguments of PyTorch's pooling functions to a launch, an op, or PyTorch itself."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._errors import bad_argument
from .._strides import Extents, dense_strides, same_places
from . import _cuda, _dense_ops
from ._dense_launch import ALIGNMENT, Pooling, forward_for
from ._operator import as_integer, is_ours, is_plain, is_watched, matcher_of, needs_gradient
from ._runtime import CACHE_ENTRIES


class Function(NamedTuple):
    """One of PyTorch's functions, with the reader of its arguments after the input."""

    theirs: Callable[..., Any]
    name: str
    read: Callable[..., Pooling]

    @property
    def rank(self) -> int:
        """From the name, since torch.compile would make a symbol of a stored number."""
        return int(self.name[-2])


def _per_axis(function: str, name: str, value: Any, rank: int) -> Extents:
    if getattr(value, "ndim", 0) == 1:
        value = value.tolist()
    values = value if isinstance(value, tuple | list) else (value,)
    if len(values) not in (1, rank):
        raise bad_argument(function, name, f"has {len(values)} values; it takes one, or {rank}")
    return tuple(map(as_integer, values)) * (rank // len(values))


def _looks_channels_last(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """PyTorch's guess at the memory format that a batch, perhaps sliced, was made in."""
    least = 0
    for axis in (1, *range(len(shape) - 1, 1, -1), 0):
        if shape[axis] == 0 or strides[axis] < least or (axis == 0 and least == strides[1]):
            return False
        least = strides[axis] * shape[axis]
    return strides[1] != 0


def _gives_channels_last(f: Function, x: Tensor, pooling: Pooling) -> bool:
    """Of PyTorch's 3-D kernels for CUDA, only the windowed maximum keeps the format."""
    keeps_format = f.rank < 3 or (pooling.op == "max_pool" and len(pooling.kernel) > 0)
    if x.dim() == f.rank + 2:
        is_global = len(pooling.output_size) > 0 and math.prod(pooling.output_size) == 1
        return (keeps_format or is_global) and _looks_channels_last(x.shape, x.stride())
    return (
        f.rank == 3
        and keeps_format
        and not x.is_contiguous()
        and same_places(x.shape, x.stride(), dense_strides(x.shape, 0))
    )


def _window(f: Function, op: str, kernel: Any, stride: Any, padding: Any, **rest: Any) -> Pooling:
    kernel = _per_axis(f.name, "kernel_size", kernel, f.rank)
    padding = _per_axis(f.name, "padding", padding, f.rank)
    if any(pad > size // 2 >= 0 for pad, size in zip(padding, kernel, strict=True)):
        raise bad_argument(f.name, "padding", f"is {padding}; it may be at most half of {kernel}")
    unset = stride is None or (isinstance(stride, tuple | list) and len(stride) == 0)
    stride = kernel if unset else _per_axis(f.name, "stride", stride, f.rank)
    return Pooling(op, kernel, stride, padding, **rest)


def _output_size(f: Function, x: Tensor, value: Any) -> Extents:
    if isinstance(value, tuple | list) and len(value) == f.rank:
        extents = x.shape[-f.rank :]
        value = [extents[axis] if size is None else size for axis, size in enumerate(value)]
    return _per_axis(f.name, "output_size", value, f.rank)


def read_max(
    f: Function,
    x: Tensor,
    kernel: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool,
    return_indices: bool,
) -> Pooling:
    dilation = _per_axis(f.name, "dilation", dilation, f.rank)
    pooling = _window(
        f, "max_pool", kernel, stride, padding, dilation=dilation, ceil_mode=ceil_mode
    )
    if not return_indices and not needs_gradient(x):
        return pooling
    in_a_byte = not return_indices and math.prod(pooling.kernel) < _dense_ops.NO_TAP
    return pooling._replace(argmax="window" if in_a_byte else "plane")


def read_average(
    f: Function,
    x: Tensor,
    kernel: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None = None,
) -> Pooling:
    options = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad, "divisor": divisor}
    return _window(f, "avg_pool", kernel, stride, padding, **options)


def read_norm(
    f: Function, x: Tensor, norm_type: float, kernel: Any, stride: Any, ceil_mode: bool
) -> Pooling:
    return _window(f, "lp_pool", kernel, stride, 0, ceil_mode=ceil_mode, p=float(norm_type))


def read_adaptive_max(f: Function, x: Tensor, output_size: Any, return_indices: bool) -> Pooling:
    argmax = "plane" if return_indices or needs_gradient(x) else "none"
    return Pooling("max_pool", output_size=_output_size(f, x, output_size), argmax=argmax)


def read_adaptive_average(f: Function, x: Tensor, output_size: Any) -> Pooling:
    return Pooling("avg_pool", output_size=_output_size(f, x, output_size))


def _as_global(pooling: Pooling, x: Tensor) -> Pooling:
    """Writes `pool(x, x.shape[2:])` as global pooling, which stays one layer as x changes."""
    ones = (1,) * pooling.rank()
    window = pooling.kernel, pooling.padding, pooling.dilation or ones
    if window != (tuple(x.shape[-len(ones) :]), (0,) * len(ones), ones) or min(pooling.stride) < 1:
        return pooling
    argmax = "none" if pooling.argmax == "none" else "plane"
    return Pooling(
        pooling.op, output_size=ones, divisor=pooling.divisor, p=pooling.p, argmax=argmax
    )


def _read(f: Function, x: Tensor, arguments: tuple[Any, ...]) -> Pooling:
    if x.dim() not in (f.rank + 1, f.rank + 2):
        complaint = f"has {x.dim()} dimensions; it must have {f.rank + 1} or {f.rank + 2}"
        raise bad_argument(f.name, "input", complaint)
    pooling = _as_global(f.read(f, x, *arguments), x)
    return pooling._replace(channels_last=_gives_channels_last(f, x, pooling))


def _by_value(argument: Any) -> Any:
    """The argument as a key: a list does not hash, and a tensor hashes by identity."""
    if isinstance(argument, tuple | list):
        return tuple(map(_by_value, argument))
    return _by_value(argument.tolist()) if hasattr(argument, "tolist") else argument


_Known = tuple[Callable[[Tensor], bool], int, Callable[[Tensor], Any]]
"""A test of the input, the input's misalignment, and the function that then serves the call."""

_known: dict[tuple[Any, ...], tuple[_Known, ...]] = {}
_KNOWN_FOR_A_SHAPE = 8


def _call_plain(f: Function, x: Tensor, arguments: tuple[Any, ...], indices: bool) -> Any:
    key = f.name, _by_value(arguments), x.shape, torch.is_grad_enabled()
    misalignment, known = x.data_ptr() % ALIGNMENT, _known.get(key, ())
    for matches, expected, serve in known:
        if matches(x) and misalignment == expected:
            return serve(x)
    serve = _dense_ops.server_of(forward_for(_read(f, x, arguments), x), needs_gradient(x), indices)
    if len(_known) >= CACHE_ENTRIES:
        _known.clear()
    _known[key] = ((matcher_of(x), misalignment, serve), *known[: _KNOWN_FOR_A_SHAPE - 1])
    return serve(x)


def call(f: Function, x: Tensor, arguments: tuple[Any, ...], indices: bool = False) -> Any:
    """A repeated eager call costs one look-up, an allocation and the launch."""
    if not is_watched(x):
        try:
            known = _known[f.name, arguments, x.shape, torch.is_grad_enabled()]
        except (KeyError, TypeError, AttributeError):
            known = ()
        for matches, misalignment, serve in known:
            if matches(x) and x.data_ptr() % ALIGNMENT == misalignment:
                return serve(x)
    if not is_ours(x):
        return f.theirs(x, *arguments)
    if is_plain(x):
        return _call_plain(f, x, arguments, indices)
    results = _dense_ops.pool(x, *_read(f, x, arguments))
    return results if indices else results[0]


def norm_input(x: Tensor) -> Tensor:
    """Autocast runs PyTorch's norms in float32, and leaves the other pools alone."""
    if isinstance(x, Tensor) and _cuda.holds(x) and torch.is_autocast_enabled(x.device.type):
        return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x
    return x
