"""Reductions over entries that are grouped by ids, and over edges, on the kernels."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from . import _graph_ops, _segment_ops
from ._calls import count, refusal_of
from ._graph_ops import Caller
from ._kept import Kept, is_recorded
from ._operator import needs_gradient
from ._segment_ops import Reduction

NAMES = {name: name for name in ("sum", "mean", "max", "min", "var", "std", "logsumexp")}
NAMES |= {"add": "sum", "amax": "max", "amin": "min"}

INTEGERS = torch.int32, torch.int64

_MANY_EDGES = 2**21
"""Lists of so many no longer stay in the L2, and it pays to put them in the order of their use."""


def obstacle(values: Tensor, ids: Tensor, weights: Tensor | None = None) -> str:
    """Why the kernels cannot take these tensors; empty if they can."""
    if reason := refusal_of((values, ids, weights)):
        return reason
    if ids.dtype not in INTEGERS or ids.dim() != 1:
        return "the index is not a list of int32 or int64"
    if values.dim() == 0 or any(statically_known_true(n == 0) for n in values.shape):
        return "there are no values"
    if weights is not None and not _can_weigh(values.dtype, weights.dtype):
        return "the weights' type is wider than the values' sums"
    return ""


def _can_weigh(values: torch.dtype, weights: torch.dtype) -> bool:
    return torch.promote_types(values, weights) in (values, torch.float32)


def _as_matrix(values: Tensor) -> Tensor:
    return (
        values if values.dim() == 2 else values.flatten(1) if values.dim() > 2 else values[:, None]
    )


def _shaped(y: Tensor, like: Tensor) -> Tensor:
    return y if like.dim() == 2 else y.view(y.shape[0], *like.shape[1:])


class Groups:
    """Entries in `size` groups. The ids are sorted when first needed, and that is `kept`.

    With `zero_ties`, maxima and minima share their gradient as PyTorch Geometric's do.
    """

    def __init__(self, caller: str, ids: Tensor, size: int, kept: Kept, zero_ties: bool) -> None:
        self.caller, self.ids, self.size = caller, ids, size
        self.kept, self.zero_ties = kept, zero_ties

    def key(self, name: str, *sizes: int) -> Any:
        """Under torch.compile, a size in a key would be compiled in."""
        return (name, self.size, *sizes) if self.kept.is_shared else name

    def grouped(self) -> Tensor:
        def sort() -> Tensor:
            count("sort of an index", "")
            return _graph_ops.group(Caller(self.caller), self.ids, self.ids.shape[0], self.size)

        return self.kept.get(self.key("grouped"), sort)

    def take(self, x: Tensor) -> Tensor:
        """Each entry's row of x, which has one for each group."""
        grouped, entries = self.grouped() if needs_gradient(x) else None, self.ids.shape[0]
        operands = _as_matrix(x), self.ids, grouped, self.size, entries, entries
        return _shaped(_graph_ops.take(Caller(self.caller), *operands), x)

    def softmax(self, scores: Tensor) -> Tensor:
        if scores.element_size() == 2 and torch.is_autocast_enabled(scores.device.type):
            scores = scores.float()
        operands = _as_matrix(scores), self.grouped(), self.ids.shape[0], self.size
        return _shaped(_graph_ops.softmax(Caller(self.caller), *operands), scores)

    def reduce(self, values: Tensor, names: Sequence[str]) -> Sequence[Tensor]:
        return self.run(values, names, "grouped", (self.grouped(), None, None, None))

    def run(self, x: Tensor, names: Sequence[str], form: str, structure: Any) -> Sequence[Tensor]:
        """One launch of `segment_reduce`, with a result for each name."""
        weights, distinct = structure[2], list(dict.fromkeys(names))
        trains = needs_gradient(x) or needs_gradient(weights)
        reduction = Reduction(
            self.caller,
            ",".join(distinct),
            form,
            x.dtype,
            x.dtype if weights is None else weights.dtype,
            ties="split",
            heads=1 if weights is None or weights.dim() == 1 else weights.shape[1],
            zero_ties=self.zero_ties and ("max" in names or "min" in names) and trains,
        )
        sizes = x.shape[0], self.ids.shape[0], self.size
        y = _segment_ops.reduce(reduction, _as_matrix(x), *structure, *sizes)
        if len(distinct) == 1:
            return [_shaped(y, x)] * len(names)
        results = y.view(self.size, len(distinct), *x.shape[1:]).unbind(1)
        return [results[distinct.index(name)] for name in names]


def aggregate(
    x: Tensor, sources: Tensor, targets: Groups, kept: Kept, names: Sequence[str], weights: Any
) -> Sequence[Tensor]:
    """Reduces the sources' rows of x. `kept` belongs to both ends of the edges."""
    rows, entries = x.shape[0], sources.shape[0]
    caller, grouped = targets.caller, targets.grouped()

    def transpose() -> Tensor:
        count("sort of an index", "")
        run = _graph_ops.transposer(caller, x.device, sources.dtype)
        return run.first(grouped, sources, rows, entries, targets.size)

    def sort_sources() -> tuple[Tensor, Tensor, Groups]:
        offsets, order = _graph_ops.offsets_and_order(grouped, targets.size)
        return (
            offsets,
            sources.index_select(0, order),
            Groups(caller, order, entries, Kept(), False),
        )

    transposed, by_source = None, targets.key("by source", rows)
    if needs_gradient(x) or needs_gradient(weights):
        # A compiler cannot know its size. Without one, the backward pass makes its own.
        is_traced = is_recorded(capturing=False)
        transposed = kept.values.get(by_source) if is_traced else kept.get(by_source, transpose)
    if weights is not None and weights.dtype != x.dtype:
        weights = weights.to(torch.promote_types(x.dtype, weights.dtype))
    if torch.compiler.is_compiling() or entries < _MANY_EDGES:
        return targets.run(x, names, "grouped", (grouped, sources, weights, transposed))
    offsets, sorted_sources, order = kept.get(targets.key("by target"), sort_sources)
    weights = None if weights is None else order.take(weights)
    targets = Groups(
        f"{caller}, its edges sorted by target,",
        targets.ids,
        targets.size,
        targets.kept,
        targets.zero_ties,
    )
    return targets.run(x, names, "offsets", (offsets, sorted_sources, weights, transposed))
