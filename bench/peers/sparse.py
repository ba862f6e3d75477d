"""Sparse pooling's rulebook in PyTorch ops: for each output, the input sites in its window."""

import math
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from . import spconv
from .cases import Case
from .ragged import Ragged
from .window import Axes, Window
from .workload import (
    Form,
    Formula,
    Inputs,
    Launch,
    UnsupportedError,
    Workload,
    WrongResultError,
    normal,
    take_fields,
)

FIELDS = {"reduce", "channels", "grid", "kernel", "stride", "padding", "dilation", "submanifold",
          "argmax"}  # fmt: skip
OUTSIDE = -(1 << 60)
"""Keeps a key negative when the other axes add their parts."""


def _keys(coordinates: Tensor, grid: Axes) -> Tensor:
    keys = coordinates[:, 0].long()
    for axis, extent in enumerate(grid):
        keys = keys * extent + coordinates[:, axis + 1]
    return keys


def _keys_by_tap(coordinates: Tensor, window: Window, outputs: Axes) -> Tensor:
    """For each site and tap, the output that sees the site through it; negative if none."""
    keys = coordinates[:, :1].long() * math.prod(outputs)
    for axis, extent in enumerate(outputs):
        taps = torch.arange(window.kernel[axis], device=keys.device) * window.dilation[axis]
        start = coordinates[:, axis + 1, None] + (window.padding[axis] - taps)
        place = start // window.stride[axis]
        real = (place * window.stride[axis] == start) & (place >= 0) & (place < extent)
        part = torch.where(real, place * math.prod(outputs[axis + 1 :]), OUTSIDE)
        keys = (keys[:, :, None] + part[:, None, :]).flatten(1)
    return keys


def _offsets(counts: Tensor) -> Tensor:
    return functional.pad(counts.cumsum(0, dtype=torch.int32), (1, 0))


def _strided(coordinates: Tensor, window: Window, outputs: Axes) -> tuple[Tensor, ...]:
    keys = _keys_by_tap(coordinates, window, outputs)
    sites, taps = (keys >= 0).nonzero(as_tuple=True)
    ordered, order = keys[sites, taps].sort()
    distinct, counts = ordered.unique_consecutive(return_counts=True)
    columns = []
    for extent in reversed(outputs):
        columns.append(distinct % extent)
        distinct = distinct // extent
    places = torch.stack([distinct, *reversed(columns)], 1)
    return places.int(), _offsets(counts), sites[order].int()


def _submanifold(coordinates: Tensor, window: Window, outputs: Axes) -> tuple[Tensor, ...]:
    ordered, order = _keys(coordinates, outputs).sort()
    wanted = _keys_by_tap(coordinates, window, outputs)
    places = torch.searchsorted(ordered, wanted, out_int32=True).clamp_(max=len(ordered) - 1)
    found = ordered[places] == wanted
    return coordinates, _offsets(found.sum(1)), order[places[found]].int()


class Rulebook(Workload):
    """A launch gives the outputs' coordinates, their offsets, and the site of each pair.

    spconv's gives its first table in place of the last two.
    """

    def __init__(self, case: Case, sizes: dict[str, int], arrays: dict[str, Tensor]) -> None:
        self.dtype, self.sizes = take_fields(case.problem, FIELDS), sizes
        self.grid = tuple(case.problem["grid"])
        self.window = Window.of(case.problem, self.grid)
        self.outputs = outputs = self.window.outputs(self.grid)
        if sizes["batches"] * math.prod(outputs) >= -OUTSIDE or not sizes["pairs"]:
            raise UnsupportedError("peers are timed on 1 or more pairs, in under 2^60 cells")
        self.submanifold = case.problem.get("submanifold", False)
        method = _submanifold if self.submanifold else _strided
        self.build = partial(method, window=self.window, outputs=outputs)
        self.inputs = Inputs(arrays["coordinates"])

    def solve(self) -> None:
        """The check needs only the counts."""

    def check(self, outputs: tuple[Tensor, ...]) -> None:
        """Distinct pairs that are each right, and as many as shapejit counts, are all of them."""
        if len(outputs) == 2:
            lengths, sites = spconv.lists_of(outputs[1])
            outputs = outputs[0], _offsets(lengths), sites
        places, offsets, sites = outputs
        counts = len(places), len(sites)
        if counts != (self.sizes["outputs"], self.sizes["pairs"]):
            raise WrongResultError(f"there are {counts[0]} outputs and {counts[1]} pairs")
        owners = torch.repeat_interleave(offsets.diff()).long()
        window = self.window
        axes = (1, *window.kernel), (1, *window.stride), (0, *window.padding), (1, *window.dilation)
        kernel, stride, padding, dilation = (torch.tensor(x, device=sites.device) for x in axes)
        reach = self.inputs.x[sites] + padding - places[owners] * stride
        inside = (reach >= 0) & (reach < kernel * dilation) & (reach % dilation == 0)
        if not inside.all() or len((owners * len(self.inputs.x) + sites).unique()) < len(sites):
            raise WrongResultError("a pair is repeated, or its site is outside its window")

    def forms(self, peer: str) -> list[Form | Formula]:
        if peer == "spconv":
            batches = self.sizes["batches"]
            return [*spconv.rulebooks(self.window, self.grid, batches, self.submanifold)]
        if peer != "eager":
            raise UnsupportedError("it builds no rulebook")

        def bind(inputs: Inputs) -> Launch:
            return partial(self.build, inputs.x)

        return [Form("searchsorted" if self.submanifold else "sort and unique", bind)]


class Pooling(Ragged):
    def __init__(self, case: Case, rulebook: Rulebook) -> None:
        self.rulebook = rulebook
        self.places, offsets, sites = built = rulebook.build(rulebook.inputs.x)
        rulebook.check(built)
        shape = rulebook.sizes["sites"], case.problem["channels"]
        x = normal(shape, rulebook.dtype, sites.device).abs_()  # spconv's maxima start from 0.
        reduce = case.problem.get("reduce", "max").replace("avg", "mean")
        super().__init__(case, reduce, Inputs(x, offsets=offsets, indices=sites))

    def tables(self) -> tuple[Tensor, Tensor]:
        """spconv's, with the outputs in our order."""
        rulebook = self.rulebook
        wanted = _keys_by_tap(rulebook.inputs.x, rulebook.window, rulebook.outputs).T.contiguous()
        ordered, order = _keys(self.places, rulebook.outputs).sort()
        at = torch.searchsorted(ordered, wanted).clamp_(max=len(ordered) - 1)
        outputs = torch.where(ordered[at] == wanted, order[at], -1).int()
        return spconv.sites_of(outputs, len(order)), outputs

    def forms(self, peer: str) -> list[Form | Formula]:
        if peer != "spconv":
            return super().forms(peer)
        if self.reduce not in ("max", "mean"):
            raise UnsupportedError("it has only a maximum and an average")
        if self.rulebook.dtype == torch.bfloat16:
            raise UnsupportedError("it has no bf16")
        return [spconv.pooling(self.reduce, *self.tables())]


def workload(case: Case, sizes: dict[str, int], arrays: dict[str, Tensor]) -> Workload:
    rulebook = Rulebook(case, sizes, arrays)
    return rulebook if case.pass_name == "rulebook" else Pooling(case, rulebook)
