"""Decides when a layer that keeps seeing new shapes stops compiling for each."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from .._strides import Extents
from ._runtime import CACHE_ENTRIES

SPECIALIZED_SHAPES = 8
"""A feature pyramid, a last short batch and a validation batch fit within this."""

_LARGEST_EXTENT = 2**31 - 1


class Extent(NamedTuple):
    """The values of a problem's `dynamic` and `shape`."""

    dynamic: tuple[str, ...]
    shape: Extents


@dataclass
class _History:
    exact: set[tuple[Extents, Extents]] = field(default_factory=set)
    largest: Extents = ()

    def choose(self, shape: Extents, strides: Extents) -> Extent:
        # Rounding the maxima up keeps the number of plans logarithmic in them.
        rounded = [min(1 << max(extent - 1, 0).bit_length(), _LARGEST_EXTENT) for extent in shape]
        self.largest = tuple(map(max, rounded, self.largest or rounded))
        if len(self.exact) < SPECIALIZED_SHAPES:
            self.exact.add((shape, strides))
        if (shape, strides) in self.exact:
            return Extent((), shape)
        if any((shape[1:], strides) == (seen[1:], steps) for seen, steps in self.exact):
            return Extent(("batch",), (self.largest[0], *shape[1:]))
        return Extent(("batch", "spatial"), (self.largest[0], shape[1], *self.largest[2:]))


_histories: dict[Hashable, _History] = {}
_lock = threading.Lock()


def choose(layer: Hashable, shape: Extents, strides: Extents) -> Extent:
    """`layer` is the problem but for its extents. `strides` is empty for a dense input."""
    with _lock:
        if len(_histories) >= CACHE_ENTRIES:
            del _histories[next(iter(_histories))]
        key = layer, len(shape), shape[1]
        return _histories.setdefault(key, _History()).choose(shape, strides)
