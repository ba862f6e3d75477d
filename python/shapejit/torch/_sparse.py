"""Pooling over the sites of a point cloud."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from .._errors import bad_argument
from . import _cuda, _faults, _sparse_ops
from ._operator import as_integer, is_plain, needs_gradient
from ._sparse_ops import Capacity, Reduction, Window

Size = int | Sequence[int]


class Rulebook:
    """Which sites each output pools. Build it once, and use it for any features.

    `coordinates` has a row of integers for each site: its batch, then its position in `grid`.

    Without `capacity` and `count`, every tensor has its exact size, and building a strided
    rulebook waits for the GPU. With either, nothing waits, so it can be captured in a CUDA graph:
    `capacity` is the room for outputs, `count` is one int32 on the GPU that says how many rows of
    `coordinates` are in use, and rows past a count come out as zeros.
    """

    coordinates: Tensor
    """The outputs' coordinates, as int32. They are sorted, or for `submanifold` the inputs'."""
    count: Tensor
    """The number of outputs, on the GPU: the `count` of the next layer."""
    grid: tuple[int, ...]
    """The `grid` of the next layer."""

    def __init__(
        self,
        coordinates: Tensor,
        grid: Sequence[int],
        kernel_size: Size | None = None,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        *,
        batches: int,
        submanifold: bool = False,
        global_pool: bool = False,
        capacity: int | None = None,
        count: Tensor | None = None,
    ) -> None:
        _check_rows("Rulebook", "coordinates", coordinates)
        if kernel_size is None and not global_pool:
            raise bad_argument("Rulebook", "kernel_size", "is missing; give it, or set global_pool")
        if count is not None and not isinstance(count, Tensor):
            raise bad_argument("Rulebook", "count", f"is {count!r}; it must be a tensor on the GPU")
        batches = as_integer(batches)
        capacity = None if capacity is None else as_integer(capacity)
        if coordinates.dtype == torch.int64:
            # Clamped, so that a wild value stays outside the grid.
            coordinates = coordinates.clamp(-1, 2**31 - 1).int()

        window = Window(
            _listed(grid),
            _listed(kernel_size),
            _listed(stride),
            _listed(padding),
            _listed(dilation),
            submanifold,
            global_pool,
        )
        count = None if count is None else count.reshape(1)
        results = _sparse_ops.rulebook(coordinates, count, batches, capacity, *window)
        data, self.coordinates, self.count, grid_marker = results
        self.grid = tuple(grid_marker.shape[1:])

        padded = capacity is not None or count is not None
        if not (padded or submanifold or global_pool):
            self.coordinates = self.coordinates.narrow(0, 0, self.count.item())
            if is_plain(coordinates):
                _faults.status_of(_cuda.device_of(coordinates)).raise_if_set("Rulebook")
        room = Capacity(coordinates.shape[0], batches, self.coordinates.shape[0], padded)
        self._arguments: tuple[Any, ...] = (data, *room, *window)


def sparse_pool(
    features: Tensor,
    rulebook: Rulebook,
    reduce: Literal["max", "avg", "mean", "sum"] = "max",
    *,
    nan: Literal["propagate", "ignore"] = "propagate",
    ties: Literal["first", "all", "split"] = "first",
    floor_at_zero: bool = False,
) -> Tensor:
    """Pools a row of features for each site to a row for each of `rulebook.coordinates`."""
    _check_rows("sparse_pool", "features", features)
    # The library reads other spellings too, which the choice of what to save would not.
    if reduce not in ("max", "avg", "mean", "sum"):
        raise bad_argument("sparse_pool", "reduce", f"is {reduce!r}; it must be max, avg or sum")
    if ties not in ("first", "all", "split"):
        raise bad_argument("sparse_pool", "ties", f"is {ties!r}; it must be first, all or split")
    argmax = reduce == "max" and ties == "first" and needs_gradient(features)
    reduction = Reduction(reduce, nan, ties, floor_at_zero, "compact" if argmax else "none")
    return _sparse_ops.pool(features, *rulebook._arguments, *reduction)[0]


def sparse_unpool(features: Tensor, rulebook: Rulebook) -> Tensor:
    """Gives each site the sum of the rows of the outputs whose windows hold it."""
    _check_rows("sparse_unpool", "features", features)
    return _sparse_ops.unpool(features, *rulebook._arguments)


def _listed(value: Size | None) -> tuple[int, ...]:
    if value is None:
        return ()
    return tuple(map(as_integer, value if isinstance(value, Iterable) else (value,)))


def _check_rows(function: str, name: str, tensor: Tensor) -> None:
    if not _cuda.holds(tensor):
        raise bad_argument(function, name, f"is on {tensor.device}; sparse pooling needs a GPU")
    if tensor.dim() != 2:
        raise bad_argument(function, name, f"has {tensor.dim()} dimensions; it must have 2")
