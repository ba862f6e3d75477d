"""`scatter` and `Graph`."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._errors import bad_argument
from . import _cuda, _graph_fallback, _groups
from ._calls import as_integer, count
from ._groups import INTEGERS, NAMES, Groups, obstacle
from ._kept import Kept, for_any_mode


def along(
    dim: int, values: Tensor, function: Callable[[Tensor], Sequence[Tensor]]
) -> Sequence[Tensor]:
    """Applies a function of the first axis to another."""
    if dim in (0, -values.dim()):
        return function(values)
    return [each.movedim(0, dim).contiguous() for each in function(values.movedim(dim, 0))]


def size_of(caller: str, name: str, ids: Tensor, given: Any) -> int:
    if given is None:
        return max(int(ids.max()) + 1, 0) if ids.numel() > 0 else 0
    if given < 0:
        raise bad_argument(caller, name, f"is {given}; it must not be negative")
    return as_integer(given)


def _name_of(caller: str, reduce: Any, *others: str) -> str:
    if not isinstance(reduce, str) or (reduce not in NAMES and reduce not in others):
        known = ", ".join([*NAMES, *others])
        raise bad_argument(caller, "reduce", f"is {reduce!r}; it must be one of {known}")
    return NAMES.get(reduce, reduce)


def _check_rows(caller: str, name: str, values: Tensor, rows: int, what: str, dim: int = 0) -> None:
    if values.dim() == 0 or values.shape[dim] != rows:
        complaint = f"has shape {tuple(values.shape)}; it must have {rows} {what} along axis {dim}"
        raise bad_argument(caller, name, complaint)


def _reduce(caller: str, groups: Groups, values: Tensor, names: Sequence[str]) -> Sequence[Tensor]:
    reason = obstacle(values, groups.ids) if names[0] in NAMES else f"the reduction is {names[0]}"
    count(caller, reason)
    if not reason:
        return groups.reduce(values, names)
    ids, size, zero_ties = groups.ids, groups.size, groups.zero_ties
    return [_graph_fallback.reduce(values, ids, size, name, zero_ties) for name in names]


def scatter(
    src: Tensor, index: Tensor, dim: int = 0, dim_size: int | None = None, reduce: str = "sum"
) -> Tensor:
    """`torch_geometric.utils.scatter`, with the same bits on every run. It sorts `index` each time.

    `reduce` may also be "var", "std" or "logsumexp".
    """
    name = _name_of("scatter", reduce, "mul", "any")
    if not _is_list(index):
        complaint = f"is {index.dim()}-D {index.dtype}; it must be a list of int32 or int64"
        raise bad_argument("scatter", "index", complaint)
    if not -src.dim() <= dim < src.dim():
        raise bad_argument("scatter", "dim", f"is {dim}, but src has {src.dim()} axes")
    _check_rows("scatter", "src", src, index.shape[0], "entries, as the index has,", dim)
    size = size_of("scatter", "dim_size", index, dim_size)
    groups = Groups("scatter", index, size, Kept(), zero_ties=True)
    return along(dim, src, lambda values: _reduce("scatter", groups, values, [name]))[0]


class Graph:
    """A copy of some edges, sorted once for any number of layers and steps.

    `edge_index` is `[2, edges]` or its two rows: the sources, and then the targets. `num_nodes`
    may be such a pair too. Without it, the GPU is waited for. Tensors with a row for each edge
    are always in the order of `edge_index`. `reduce` is a name, or a tuple of them for a tuple of
    results from one read. A target with no edge gets 0.
    """

    def __init__(
        self, edge_index: Tensor | Sequence[Tensor], num_nodes: int | Sequence[int] | None = None
    ) -> None:
        is_pair = len(edge_index) == 2 and _is_list(edge_index[0]) and _is_list(edge_index[1])
        if not is_pair or edge_index[0].shape != edge_index[1].shape:
            complaint = "must be an int32 or int64 tensor of shape [2, edges], or its two rows"
            raise bad_argument("Graph", "edge_index", complaint)
        ends = for_any_mode(lambda: torch.stack([_plain(edge_index[0]), _plain(edge_index[1])]))
        if not isinstance(num_nodes, tuple | list):
            num_nodes = [size_of("Graph", "num_nodes", ends, num_nodes)] * 2
        if len(num_nodes) != 2:
            raise bad_argument("Graph", "num_nodes", f"is {num_nodes}; it must be one count or two")
        self._sources, self._targets = (
            Groups("Graph", ids, size_of("Graph", "num_nodes", ids, size), Kept(), zero_ties=False)
            for ids, size in zip(ends.unbind(), num_nodes, strict=True)
        )
        self._kept = Kept()
        if _cuda.holds(ends):
            self._targets.grouped()

    def aggregate(
        self, x: Tensor, reduce: str | Sequence[str] = "sum", weights: Tensor | None = None
    ) -> Any:
        """Reduces, for each target, the rows of its sources.

        `weights` scale them first: `[edges]`, or `[edges, heads]` for x of `[nodes, heads, ...]`.
        """
        caller, sources = "Graph.aggregate", self._sources
        names = _names_of(caller, reduce)
        _check_rows(caller, "x", x, sources.size, "source nodes, as num_nodes says,")
        if weights is not None:
            _check_rows(caller, "weights", weights, sources.ids.shape[0], "edges")
            if weights.dim() > 2 or weights.shape[1:] != x.shape[1 : weights.dim()]:
                complaint = f"have shape {tuple(weights.shape)}, but x has {tuple(x.shape)}"
                raise bad_argument(caller, "weights", f"{complaint}; their heads must agree")
        targets = self._targets
        if not obstacle(x, sources.ids, weights):
            count(caller, "")
            results = _groups.aggregate(x, sources.ids, targets, self._kept, names, weights)
        else:
            rows = x.index_select(0, sources.ids)
            if weights is not None:
                rows = rows * weights.view(*weights.shape, *[1] * (x.dim() - weights.dim()))
            results = _reduce(caller, targets, rows, names)
        return results[0] if isinstance(reduce, str) else tuple(results)

    def reduce(self, messages: Tensor, reduce: str | Sequence[str] = "sum") -> Any:
        """Reduces, for each target, the rows of its edges."""
        caller = "Graph.reduce"
        _check_rows(caller, "messages", messages, self._targets.ids.shape[0], "edges")
        results = _reduce(caller, self._targets, messages, _names_of(caller, reduce))
        return results[0] if isinstance(reduce, str) else tuple(results)

    def softmax(self, scores: Tensor) -> Tensor:
        """Over each target's edges, for each head. Where all are -inf, each gets 0."""
        targets = self._targets
        _check_rows("Graph.softmax", "scores", scores, targets.ids.shape[0], "edges")
        reason = obstacle(scores, targets.ids)
        count("Graph.softmax", reason)
        if reason:
            return _graph_fallback.softmax(scores, targets.ids, targets.size)
        return targets.softmax(scores)


def _is_list(ids: Any) -> bool:
    return isinstance(ids, Tensor) and ids.dim() == 1 and ids.dtype in INTEGERS


def _plain(ids: Tensor) -> Tensor:
    """PyTorch Geometric wraps its indices in subclasses."""
    return ids.as_tensor() if hasattr(ids, "as_tensor") else ids


def _names_of(caller: str, reduce: Any) -> list[str]:
    names = reduce if isinstance(reduce, tuple | list) and reduce else [reduce]
    return [_name_of(caller, name) for name in names]
