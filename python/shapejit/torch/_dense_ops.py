"""The ops `shapejit::pool` and `shapejit::pool_backward`, and their derivatives."""

import contextlib
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional

from .._errors import Error, ErrorCode, bad_argument
from .._problem import Problem
from . import _extents
from ._launch import Extents, Run, engine, launcher, problem_of
from ._operator import Operator, Tensors, needs_gradient

NO_TAP = 255
"""A window of fewer taps than this keeps its argmax in one byte."""

_LONG_WINDOW = 24
"""From here on, a workspace may be as large as the tensors."""

_FEW_ELEMENTS = 2**15
"""The optional workspace and its second kernel cost the host 5 us, more than so few can save."""


class Pooling(NamedTuple):
    """A dense problem but for its type. Lists have a value for each spatial axis, or none."""

    op: str
    kernel: Extents = ()
    stride: Extents = ()
    padding: Extents = ()
    dilation: Extents = ()
    ceil_mode: bool = False
    output_size: Extents = ()
    count_include_pad: bool = True
    divisor: int | None = None
    p: float = 2.0
    signed_powers: bool = False
    argmax: str = "none"
    layout: str = "channels_first"
    """That of the results: y, argmax and dx."""
    shape: Extents = ()
    """That of x, with a batch."""

    def as_global(self) -> "Pooling":
        """Writes `pool(x, x.shape[2:])` as global pooling, which stays one layer as x changes."""
        pairs = zip(self.kernel, self.shape[2:], strict=False)
        is_whole = len(self.kernel) > 0 and all(statically_known_true(k == n) for k, n in pairs)
        if (
            not is_whole
            or any(self.padding)
            or max((1, *self.dilation)) > 1
            or self.argmax == "window"
        ):
            return self
        blank = {"kernel": (), "stride": (), "padding": (), "dilation": (), "ceil_mode": False}
        return self._replace(output_size=(1,) * len(self.kernel), **blank)  # type: ignore[arg-type]

    def as_window(self) -> "Pooling":
        """Writes `output_size=(1, None)` as a window, which stays one layer as that axis grows."""
        axes = list(zip(self.shape[2:], self.output_size, strict=False))
        keeps_an_axis = any(extent == size > 1 for extent, size in axes)
        if not keeps_an_axis or any(
            min(extent, size) < 1 or extent % size for extent, size in axes
        ):
            return self
        return self._replace(kernel=tuple(extent // size for extent, size in axes), output_size=())

    def output_shape(self) -> Extents:
        extents = self.output_size or [_outputs(self, axis) for axis in range(len(self.kernel))]
        return *self.shape[:2], *extents

    def empty(self, like: Tensor, shape: Extents, dtype: torch.dtype) -> Tensor:
        order = [0, *range(2, len(shape))]
        order.insert(len(shape) if self.layout == "channels_last" else 1, 1)
        return torch.empty_permuted(shape, order, dtype=dtype, device=like.device)

    def packed(self, tensor: Tensor) -> Tensor:
        """A compiler makes this copy faster than a launch would for itself."""
        if self.layout == "channels_last":
            return tensor.movedim(1, -1).contiguous().movedim(-1, 1)
        return tensor.contiguous()


def fields_of(pooling: Pooling) -> dict[str, Any]:
    """Those of its problem that are not defaults, but for the shape."""
    given, defaults = pooling.as_global().as_window()._replace(shape=()), Pooling._field_defaults
    return {name: value for name, value in given._asdict().items() if value != defaults.get(name)}


def problems_of(pooling: Pooling, like: Tensor, strides: Extents, **more: Any) -> list[Problem]:
    """Those that could serve the call: first any that a bundle holds, then the wanted one."""
    shape, fields = pooling.shape, fields_of(pooling)
    snug = "before" in more or max((0, *pooling.kernel)) >= _LONG_WINDOW
    extents = _extents.choices((like.dtype, *fields.items()), shape, strides, snug)
    problems = [
        problem_of(**fields, **each._asdict(), dtype=like.dtype, **more) for each in extents
    ]
    is_bundled = engine()._native.is_bundled
    return sorted(problems, key=lambda each: not is_bundled(each._native, like.device.index or 0))


def first_stored(problems: list[Problem], pooling: Pooling, like: Tensor, *names: Any) -> Run:
    (arguments, results), sizes = names, {"shape": pooling.shape}
    try:
        return launcher(pooling.op, problems[0], like.device, arguments, results, sizes)
    except Error as error:
        if error.code != ErrorCode.CACHE_MISS or len(problems) == 1:
            raise
        with contextlib.suppress(Error):
            return first_stored(problems[1:], pooling, like, *names)
        raise


def _prepare(pooling: Pooling, x: Tensor) -> Run:
    if x.shape != pooling.shape or x.dim() < 3 or 0 in x.shape[1:]:
        raise bad_argument(pooling.op, "x", f"has shape {tuple(x.shape)}")
    is_dense = (x.movedim(1, -1) if pooling.layout == "channels_last" else x).is_contiguous()
    alignment = math.gcd(x.data_ptr(), 16)
    problems = problems_of(pooling, x, () if is_dense else x.stride(), alignment=alignment)
    if needs_gradient(x):
        gradient = problems_of(pooling, x, (), pass_="backward")[0]
        engine()._native.compile_ahead(gradient._native, x.device.index or 0)
    results = ["y", "argmax"] + ["workspace"] * (x.numel() > _FEW_ELEMENTS)
    return first_stored(problems, pooling, x, ["x"], results)


def _prepare_backward(pooling: Pooling, dy: Tensor, *_: Tensor | None) -> Run:
    problems = problems_of(pooling, dy, (), pass_="backward")
    return first_stored(problems, pooling, dy, ["dy", "x", "y", "argmax"], ["dx", "workspace"])


def _outputs(pooling: Pooling, axis: int) -> int:
    length, stride, padding = pooling.shape[2 + axis], pooling.stride[axis], pooling.padding[axis]
    reach = (pooling.kernel[axis] - 1) * (pooling.dilation[axis] if pooling.dilation else 1) + 1
    count = (length + 2 * padding - reach + (stride - 1) * pooling.ceil_mode) // stride + 1
    return count - 1 if pooling.ceil_mode and (count - 1) * stride >= length + padding else count


def fake_results(pooling: Pooling, x: Tensor) -> Tensors:
    shape = (*x.shape[:2], *pooling.output_shape()[2:])
    marks = {"window": torch.uint8, "plane": torch.int64}.get(pooling.argmax)
    return pooling.empty(x, shape, x.dtype), marks and pooling.empty(x, shape, marks)


def _save(pooling: Pooling, operands: Tensors, results: tuple[Tensor, ...]) -> Tensors:
    if pooling.op == "lp_pool":
        # A copy, so that an in-place activation may follow, as it may in PyTorch.
        return operands[0], results[0].detach().clone(), None
    if pooling.argmax != "none":
        return None, None, results[1]
    return (operands[0], None, None) if pooling.op == "max_pool" else ()


def _gradient(ctx: Any, _needs: Any, dy: Tensor, *_: Any) -> Tensors:
    saved: Any = ctx.saved_tensors or (None,) * 3
    pooling, (x, y, argmax) = ctx.options, saved
    if pooling.op == "lp_pool" and torch.is_grad_enabled():
        return torch.autograd.grad(_norm_in_steps(pooling, x), x, dy, create_graph=True)
    if pooling.op == "max_pool" and argmax is None:  # It was exported with no gradient in view.
        pooling = pooling._replace(argmax="plane")
        argmax = pool(pooling, x.detach(), whole=True)[1]
        x = None
    return (pool_backward(pooling, dy, x, y, argmax),)


def _norm_in_steps(pooling: Pooling, x: Tensor) -> Tensor:
    """Of operations that PyTorch can differentiate again."""
    window = pooling._replace(p=2.0, signed_powers=False)
    if math.isinf(pooling.p):
        return pool(window._replace(op="max_pool", argmax="plane"), x.abs())
    sums = pool(window._replace(op="avg_pool", divisor=1), x.double().pow(pooling.p))
    return (sums.sign() * functional.relu(sums.abs())).pow(1 / pooling.p).to(x.dtype)


def _plane_positions(pooling: Pooling, argmax: Tensor) -> Tensor:
    """Each winner's position in its plane, or -1, from its number in its window."""
    if pooling.argmax == "plane":
        return argmax
    taps, shape = argmax.long(), pooling.shape
    positions = torch.zeros_like(taps)
    for axis in range(-1, 1 - len(shape), -1):
        outputs = torch.arange(taps.shape[axis], device=taps.device).view(-1, *[1] * (-1 - axis))
        offsets = taps % pooling.kernel[axis] * pooling.dilation[axis] - pooling.padding[axis]
        step = math.prod(shape[len(shape) + axis + 1 :])
        positions += (outputs * pooling.stride[axis] + offsets) * step
        taps = taps // pooling.kernel[axis]
    return positions.masked_fill(argmax == NO_TAP, -1)


def _backward_gradient(ctx: Any, _needs: Any, ddx: Tensor, *_: Any) -> Tensors:
    """The backward pass is linear in dy, so its own gradient pools with the same taps."""
    if ctx.options.op == "avg_pool":
        return (pool(ctx.options, ddx),)
    positions = _plane_positions(ctx.options, ctx.saved_tensors[0])
    ddy = ddx.flatten(2).gather(-1, positions.clamp(min=0).flatten(2))
    return (ddy.reshape(positions.shape).masked_fill(positions < 0, 0),)


pool = Operator(
    "pool", "Tensor x", "", Pooling, _prepare, fake_results, _save, _gradient, first_axis=0
)
pool_backward = Operator(
    "pool_backward",
    "Tensor dy, Tensor? x, Tensor? y, Tensor? winners",
    "",
    Pooling,
    _prepare_backward,
    lambda pooling, dy, *_: (pooling.empty(dy, pooling.shape, dy.dtype),),
    lambda _pooling, operands, _results: operands[3:],
    _backward_gradient,
)
