"""Dense pooling launches, prepared once for each kind of call."""

import functools
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._errors import bad_argument
from .._problem import Problem, TensorSpec
from .._strides import Extents, dense_strides, same_places
from . import _cuda, _extents
from ._runtime import CACHE_ENTRIES, Launch, prepare, with_strides

ALIGNMENT = 16


class Pooling(NamedTuple):
    """A dense problem but for its input. Lists have a value for each spatial axis, or none."""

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
    argmax: str = "none"
    channels_last: bool = False
    """The layout of the results: y, argmax and dx."""

    def rank(self) -> int:
        return len(self.kernel or self.output_size)

    def strides_for(self, shape: Extents) -> Extents:
        return dense_strides(shape, -1 - self.rank() if self.channels_last else -1)

    def reads_input(self) -> bool:
        """Whether the backward pass reads x and y."""
        return self.op != "avg_pool" and self.argmax == "none"


POOLING_SCHEMA = (
    "str op, int[] kernel, int[] stride, int[] padding, int[] dilation, bool ceil_mode, "
    "SymInt[] output_size, bool count_include_pad, int? divisor, float p, str argmax, "
    "bool channels_last"
)


def pooling_of(arguments: tuple[Any, ...]) -> Pooling:
    """From an op's arguments, in which the dispatcher has made lists of the tuples."""
    return Pooling._make(tuple(value) if type(value) is list else value for value in arguments)


def _prepare(
    pooling: Pooling, shape: Extents, strides: Extents, device: int, names: str, **fields: Any
) -> tuple[Launch, dict[str, TensorSpec], bool]:
    """Also returns the tensors, with a batch axis, and whether x may keep its `strides`."""
    if len(shape) == pooling.rank() + 1:
        shape, strides = (1, *shape), strides and (0, *strides)
    if len(shape) != pooling.rank() + 2:
        raise bad_argument(pooling.op, "x", f"has shape {shape}, for {pooling.rank()} spatial axes")
    defaults = Pooling._field_defaults
    fields |= {name: v for name, v in pooling._asdict().items() if v != defaults.get(name)}
    if fields.pop("channels_last", False):
        fields["layout"] = "channels_last"

    extent = _extents.choose((device, *fields.items()), shape, strides)
    keeps_strides = "spatial" not in extent.dynamic
    if strides and keeps_strides:
        fields["input_strides"] = strides
    problem = Problem(**fields, **extent._asdict())
    counts = problem._counts({"shape": shape})
    return prepare(problem, counts, device, names.split()), problem._specs(counts), keeps_strides


class Forward:
    """A launch for every x of one shape, strides, type, device and alignment."""

    def __init__(
        self,
        pooling: Pooling,
        shape: Extents,
        strides: Extents,
        dtype: torch.dtype,
        device: int,
        misalignment: int,
    ) -> None:
        dense = pooling.strides_for(shape)
        strides = () if same_places(shape, strides, dense) else strides
        self._launch, specs, keeps_strides = _prepare(
            pooling,
            shape,
            strides,
            device,
            "x y argmax workspace",
            dtype=dtype,
            alignment=misalignment & -misalignment or ALIGNMENT,
        )
        self.pooling = pooling
        self._device = device
        self._copy_to = dense if strides and not keeps_strides else None
        self._shape = specs["y"].shape[-len(shape) :]
        self._strides = specs["y"].strides[-len(shape) :]
        self._argmax = getattr(torch, specs["argmax"].dtype) if "argmax" in specs else None
        self._workspace = specs["workspace"].shape if "workspace" in specs else None

    def run(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        """Returns y and the argmax."""
        if self._copy_to is not None:
            x = with_strides(x, self._copy_to)
        y = x.new_empty_strided(self._shape, self._strides)
        argmax, argmax_address, workspace_address = None, 0, 0
        if self._argmax is not None:
            argmax = x.new_empty_strided(self._shape, self._strides, dtype=self._argmax)
            argmax_address = argmax.data_ptr()
        if self._workspace is not None:
            workspace = x.new_empty(self._workspace, dtype=torch.uint8)
            workspace_address = workspace.data_ptr()
        addresses = x.data_ptr(), y.data_ptr(), argmax_address, workspace_address
        self._launch(_cuda.stream(self._device), addresses)
        return y, argmax


class Backward:
    """A launch for every gradient of one shape, type and device."""

    def __init__(self, pooling: Pooling, shape: Extents, dtype: torch.dtype, device: int) -> None:
        self._launch, specs, _ = _prepare(
            pooling, shape, (), device, "x y argmax dy dx workspace", dtype=dtype, pass_="backward"
        )
        self._device = device
        self._shape = shape
        self._x_strides = specs["dx"].strides[-len(shape) :]
        self._y_strides = specs["dy"].strides[-len(shape) :]
        self._workspace = specs["workspace"].shape if "workspace" in specs else None
        self.forms = {
            name: (spec.shape[-len(shape) :], getattr(torch, spec.dtype))
            for name, spec in specs.items()
            if spec.role == "input"
        }
        """The shape and type of each tensor that it reads."""

    def run(self, dy: Tensor, x: Tensor | None, y: Tensor | None, argmax: Tensor | None) -> Tensor:
        dy = with_strides(dy, self._y_strides)
        dx = dy.new_empty_strided(self._shape, self._x_strides)
        x = x if x is None else with_strides(x, self._x_strides)
        y = y if y is None else with_strides(y, self._y_strides)
        argmax = argmax if argmax is None else with_strides(argmax, self._y_strides)
        workspace = self._workspace and dy.new_empty(self._workspace, dtype=torch.uint8)
        tensors = x, y, argmax, dy, dx, workspace
        addresses = [tensor.data_ptr() if isinstance(tensor, Tensor) else 0 for tensor in tensors]
        self._launch(_cuda.stream(self._device), tuple(addresses))
        return dx


_forward = functools.lru_cache(CACHE_ENTRIES)(Forward)
_backward = functools.lru_cache(CACHE_ENTRIES)(Backward)


def forward_for(pooling: Pooling, x: Tensor) -> Forward:
    device, misalignment = _cuda.device_of(x), x.data_ptr() % ALIGNMENT
    return _forward(pooling, tuple(x.shape), x.stride(), x.dtype, device, misalignment)


def backward_for(pooling: Pooling, shape: Extents, dy: Tensor) -> Backward:
    return _backward(pooling, shape, dy.dtype, _cuda.device_of(dy))
