"""The op `shapejit::pool_cat`: a concatenation of channels that pools write straight into."""

import json
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._dense_ops import Pooling, fields_of, pool_backward
from ._extents import round_up
from ._launch import Run, launcher, problem_of
from ._operator import Operator, Tensors

MOST_TENSORS = 5


class Part(NamedTuple):
    """One of the op's tensors, or with a `pooling` the pool of that one, or of an earlier part."""

    source: int
    reads_part: bool
    channels: int
    pooling: Pooling | None


class Cat(NamedTuple):
    parts: str
    """As JSON, since an op's options are flat. Only the batch may differ from a pooling's shape."""

    def resolve(self, batch: int) -> list[tuple[Part, slice]]:
        """Each part at that batch, with its channels in the result."""
        parts, first = [], 0
        for source, reads_part, channels, given in json.loads(self.parts):
            pooling = given and Pooling._make(tuple(f) if isinstance(f, list) else f for f in given)
            pooling = pooling and pooling._replace(shape=(batch, *pooling.shape[1:]))
            parts.append(
                (Part(source, reads_part, channels, pooling), slice(first, first + channels))
            )
            first += channels
        return parts


def _results(parts: list[tuple[Part, slice]], like: Tensor) -> Tensors:
    """The second holds each pool's argmax where the first has its results."""
    poolings = [part.pooling for part, _ in parts if part.pooling]
    batch, _, *extents = poolings[0].output_shape()
    shape, has_marks = (
        (batch, parts[-1][1].stop, *extents),
        {p.argmax for p in poolings} != {"none"},
    )
    marks = poolings[0].empty(like, shape, torch.uint8) if has_marks else None
    return poolings[0].empty(like, shape, like.dtype), marks


class _Writer(NamedTuple):
    parts: list[tuple[Part, slice]]
    runs: dict[int, Run]

    def run(self, *tensors: Any) -> Tensors:
        y, marks = results = _results(self.parts, tensors[0])
        views = [y[:, channels] for _, channels in self.parts]  # type: ignore[index]
        for at, (part, channels) in enumerate(self.parts):
            x, pooling = (views if part.reads_part else tensors)[part.source], part.pooling
            if pooling is None:
                views[at].copy_(x)
                continue
            argmax = None if pooling.argmax == "none" else marks[:, channels]  # type: ignore[index]
            if at not in self.runs:
                self.runs[at] = _launcher(pooling, x, views[at])
            self.runs[at].run(x, views[at], argmax)
        return results

    def first(self, *tensors: Any) -> Any:
        return self.run(*tensors)[0]


def _launcher(pooling: Pooling, x: Tensor, y: Tensor) -> Run:
    # A mark has one byte, and so the least aligned address.
    alignment = math.gcd(
        x.data_ptr(), y.storage_offset() * (y.itemsize if pooling.argmax == "none" else 1), 16
    )
    problem = problem_of(
        **fields_of(pooling),
        dtype=x.dtype,
        shape=(round_up(len(x)), *x.shape[1:]),
        dynamic=("batch",),
        input_strides=x.stride(),
        output_strides=y.stride(),
        alignment=alignment,
    )
    return launcher(pooling.op, problem, x.device, ["x", "y", "argmax"], [], {"shape": x.shape})


def _gradient(ctx: Any, needs: Any, dy: Tensor, *_: Any) -> Tensors:
    parts, marks = ctx.options.resolve(dy.shape[0]), ctx.saved_tensors[0]
    of_parts = [dy[:, channels] for _, channels in parts]
    of_tensors: list[Any] = [None] * MOST_TENSORS
    for at, ((source, reads_part, _count, pooling), channels) in reversed(list(enumerate(parts))):
        dx, found = of_parts[at], of_parts if reads_part else of_tensors
        has_no_marks = pooling and (pooling.op, pooling.argmax) == ("max_pool", "none")
        if has_no_marks or not (reads_part or needs[source]):
            continue
        if pooling is not None:
            argmax = None if pooling.argmax == "none" else pooling.packed(marks[:, channels])
            dx = pool_backward(pooling, pooling.packed(dx), None, None, argmax)
        found[source] = dx if found[source] is None else found[source] + dx
    return tuple(of_tensors)


pool_cat = Operator(
    "pool_cat",
    ", ".join(f"Tensor{'?' * (at > 0)} x{at}" for at in range(MOST_TENSORS)),
    "",
    Cat,
    lambda cat, *tensors: _Writer(cat.resolve(tensors[0].shape[0]), {}),
    lambda cat, *tensors: _results(cat.resolve(tensors[0].shape[0]), tensors[0]),
    lambda _cat, _tensors, results: results[1:],
    _gradient,
    first_axis=0,
)
