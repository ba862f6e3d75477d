"""The ops `shapejit::segment_reduce` and `shapejit::segment_reduce_backward`."""

import functools
import warnings
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._errors import bad_argument
from . import _cuda, _faults
from ._launch import Run, launcher, problem_of
from ._operator import Operator, Tensors

_WORTH_COALESCING = 2**24
"""From so many elements on, merged rows save an optimizer more than the wait for their count."""

_STRUCTURE = "bounds", "indices", "weights", "transposed"
_SIZES = "rows", "entries", "segments"


class Reduction(NamedTuple):
    """The fields of a segment problem that the form of its tensors does not tell."""

    caller: str
    """The function that errors name."""
    reduce: str
    """Several are joined by commas."""
    segments: str
    dtype: torch.dtype
    out_dtype: torch.dtype
    padding_index: int | None = None
    gradient: str = "dense"
    empty: str = "zero"
    initial: float | None = None
    ties: str = "first"
    argmax: str = "none"
    checks_total: bool = False
    heads: int = 1
    zero_ties: bool = False

    def names(self) -> list[str]:
        return self.reduce.split(",")

    def reads_result(self) -> bool:
        alone = self.reduce in ("max", "min", "logsumexp")
        return alone and self.argmax == "none" and not self.zero_ties

    def reads_values(self) -> bool:
        return self.reduce not in ("sum", "mean") and self.argmax == "none"


def _launcher(
    reduction: Reduction, tensors: dict[str, Any], results: list[str], **fields: Any
) -> Run:
    like = next(iter(tensors.values()))
    bounds, indices = tensors["bounds"], tensors["indices"]
    fields = reduction._asdict() | fields | {"reduce": tuple(reduction.names())}
    del fields["checks_total"], fields["caller"]
    is_grouped = reduction.segments == "grouped"
    bounds_dtype = torch.int32 if is_grouped else (indices if bounds is None else bounds).dtype
    problem = problem_of(
        "segment_reduce",
        width=like.shape[1] // (len(fields["reduce"]) if "dy" in tensors else 1),
        index_dtype=bounds_dtype if indices is None else indices.dtype,
        segments_dtype=bounds_dtype,
        gather=indices is not None,
        weighted=tensors["weights"] is not None,
        **fields,
    )
    listed = reduction.segments if reduction.segments in ("lengths", "grouped") else "offsets"
    arguments = [listed if key == "bounds" else key for key in tensors] + [*_SIZES]
    name = f"the gradient of {reduction.caller}" if "dy" in tensors else reduction.caller
    return launcher(name, problem, like.device, arguments, results)


def _prepare(reduction: Reduction, x: Tensor, *structure: Any) -> Run:
    stride = x.stride(0) if x.stride(1) == 1 and x.stride(0) > x.shape[1] else None
    tensors = dict(zip(("x", *_STRUCTURE), (x, *structure), strict=True))
    run = _launcher(reduction, tensors, ["y", "argmax"], row_stride=stride, gradient="dense")
    return _CheckedTotal(run) if reduction.checks_total else run


class _CheckedTotal(NamedTuple):
    """PyTorch checks at once that lengths cover the data."""

    unchecked: Run

    def run(self, *operands: Any) -> Tensors:
        results, (data, lengths) = self.unchecked.run(*operands), operands[:2]
        if not _cuda.is_capturing():
            total = int(lengths.sum())
            _faults.raise_faults(data.device)
            if total != len(data):
                complaint = f"sum to {total}; data has {len(data)} entries"
                raise bad_argument("segment_reduce", "lengths", complaint)
        return results

    def first(self, *operands: Any) -> Any:
        return self.run(*operands)[0]


def _fake(reduction: Reduction, x: Tensor, _bounds: Any, indices: Any, *rest: Any) -> Tensors:
    shape = rest[-1], x.shape[1] * len(reduction.names())
    argmax = None if reduction.argmax == "none" else indices.new_empty(shape)
    return x.new_empty(shape, dtype=reduction.out_dtype), argmax


def _save(reduction: Reduction, operands: tuple[Any, ...], results: Tensors) -> Tensors:
    x, bounds, indices, weights, transposed = operands[:5]
    reads_x = reduction.reads_values() or (weights is not None and weights.requires_grad)
    y = results[0] if reduction.reads_result() and weights is None else None
    argmax = None if reduction.argmax == "none" else results[1]
    return x if reads_x else None, bounds, indices, weights, transposed, y, argmax


def _gradient(ctx: Any, needs: Any, dy: Tensor, *_: Any) -> Tensors:
    reduction, saved, (rows, entries, _) = ctx.options, ctx.saved_tensors, ctx.sizes
    if torch.is_grad_enabled() and reduction.reads_values() and saved[3] is not None:
        return _gradient_by_rows(reduction, dy, saved, ctx.sizes)
    sparse = reduction.gradient != "dense"
    if sparse and torch.is_grad_enabled():
        reduction = reduction._replace(gradient="dense")  # Which can be differentiated again.
    elif sparse and needs[0]:
        large = entries * dy.shape[1] >= _WORTH_COALESCING
        if (large or torch.are_deterministic_algorithms_enabled()) and not _cuda.is_capturing():
            reduction = reduction._replace(gradient="sparse")
    dx, dx_rows, count, dweights = reduce_backward(reduction, dy, *saved, *ctx.sizes, whole=True)
    if not needs[0]:
        dx = None
    elif reduction.gradient == "dense":
        dx = dx.to_sparse(1) if sparse else dx
    else:
        if reduction.gradient == "sparse":
            used = int(count)
            dx, dx_rows = dx[:used], dx_rows[:used]
        dx = sparse_rows(dx_rows, dx, rows)
    return dx, None, None, dweights.view(saved[3].shape) if needs[3] else None


def _gradient_by_rows(reduction: Reduction, dy: Tensor, saved: Any, sizes: Any) -> Tensors:
    """That of weighted statistics, in steps that can be differentiated again."""
    (x, bounds, indices, weights), (rows, entries, segments) = saved[:4], sizes
    take = Reduction(reduction.caller, "sum", "fixed", x.dtype, dy.dtype)
    lookup, each_row = (None, indices, None, None), (rows, entries, entries)
    taken = reduce(take, x, *lookup, *each_row).unflatten(1, (reduction.heads, -1))
    factors = weights.reshape(entries, reduction.heads, 1)
    plain, products = reduction._replace(dtype=dy.dtype, heads=1), (taken * factors).flatten(1)
    structure, sizes = (bounds, None, None, None), (entries, entries, segments)
    y = reduce(plain, products.detach(), *structure, *sizes) if plain.reads_result() else None
    slopes = reduce_backward(plain, dy, products, *structure, y, None, *sizes).view_as(taken)
    dx = reduce_backward(take, (slopes * factors).flatten(1), None, *lookup, None, None, *each_row)
    return dx, None, None, (slopes * taken).sum(2).view(weights.shape)


@functools.cache
def _pass_over_a_warning() -> None:
    """PyTorch warns once that it checks no sparse tensor, even where it is told not to."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.sparse_coo_tensor(size=(0,), device="cpu")


def sparse_rows(names: Tensor, values: Tensor, rows: int) -> Tensor:
    _pass_over_a_warning()
    shape = rows, values.shape[1]
    return torch.sparse_coo_tensor(names.long()[None], values, shape, check_invariants=False)


def _prepare_backward(reduction: Reduction, *given: Any) -> Run:
    names = "dy", "x", *_STRUCTURE, "y", "argmax"
    tensors = dict(zip(names, given, strict=True))
    results = ["dx", "dx_rows", "dx_row_count", "" if tensors["x"] is None else "dweights"]
    return _launcher(reduction, tensors, results, pass_="backward")


def _fake_backward(reduction: Reduction, dy: Tensor, x: Any, *rest: Any) -> Tensors:
    _, indices, weights, _, _, _, rows, entries, _ = rest
    each = () if reduction.heads == 1 else (reduction.heads,)
    dweights = None if x is None or weights is None else dy.new_empty(entries, *each)
    dense = reduction.gradient == "dense"
    room = entries if reduction.gradient == "uncoalesced" else torch.sym_min(rows, entries)
    width = dy.shape[1] // len(reduction.names())
    dx = dy.new_empty(rows if dense else room, width, dtype=reduction.dtype)
    count = indices.new_empty(1) if reduction.gradient == "sparse" else None
    return dx, None if dense else indices.new_empty(room), count, dweights


def _backward_gradient(
    ctx: Any, needs: Any, ddx: Any, _rows: Any = None, _count: Any = None, ddweights: Any = None
) -> Tensors:
    """The backward pass is linear in dy, and a sum's is so in x and the weights too."""
    dy, x, bounds, indices, weights, transposed, _, argmax = ctx.saved_tensors
    reduction = ctx.options
    # A bag's maximum that was exported with no gradient in view.
    if reduction.reads_values() and reduction.ties == "first":
        marked = reduction._replace(argmax="entry")
        argmax = reduce(marked, x.detach(), bounds, indices, None, None, *ctx.sizes, whole=True)[1]
    if argmax is not None:
        winners = indices.flatten()[argmax.clamp(min=0)].long().clamp(0, len(ddx) - 1)
        return (ddx.gather(0, winners).masked_fill(argmax < 0, 0).to(dy.dtype),)
    if reduction.reads_values() and indices is None:
        return _statistics_gradient(reduction, dy, x, ddx, bounds, ctx.sizes)
    if reduction.reads_values():
        rows, entries, segments = ctx.sizes
        take = Reduction(reduction.caller, "sum", "fixed", x.dtype, x.dtype)
        lookup = None, indices, None, None
        x, ddx = (reduce(take, each, *lookup, rows, entries, entries) for each in (x, ddx))
        ddy, by_x = _statistics_gradient(
            reduction, dy, x, ddx, bounds, (entries, entries, segments)
        )
        return ddy, reduce_backward(take, by_x, None, *lookup, None, None, rows, entries, entries)

    linear = reduction._replace(empty="zero", initial=None, checks_total=False)

    def forward(rows: Tensor, factors: Any) -> Tensor:
        return reduce(linear, rows, bounds, indices, factors, transposed, *ctx.sizes)

    def backward(of: Tensor, rows: Any, factors: Any) -> Any:
        tensors = of, rows, bounds, indices, factors, transposed, None, None
        return reduce_backward(reduction, *tensors, *ctx.sizes, whole=True)

    terms, by_x, by_weights = [], None, None
    if ddx is not None:
        terms.append(forward(ddx, weights))
        if needs[4]:
            by_weights = backward(dy, ddx, weights)[3].view(weights.shape)
    if ddweights is not None:
        terms.append(forward(x, ddweights))
        by_x = backward(dy, None, ddweights)[0]
    return sum(terms[1:], terms[0]), by_x, None, None, by_weights


def _statistics_gradient(
    reduction: Reduction, dy: Tensor, x: Tensor, ddx: Tensor, bounds: Tensor, sizes: Any
) -> tuple[Tensor, Tensor]:
    """The gradients of dy and x, for reductions that read x and do not gather."""
    structure = bounds, None, None, None

    def alone(name: str) -> Reduction:
        is_extreme = name in ("max", "min")
        return reduction._replace(
            reduce=name,
            empty="zero",
            initial=reduction.initial if is_extreme else None,
            checks_total=False,
            zero_ties=reduction.zero_ties and is_extreme,
        )

    def backward(name: str, of: Tensor, at: Tensor = x) -> Tensor:
        chosen = alone(name)
        y = reduce(chosen, at.detach(), *structure, *sizes) if chosen.reads_result() else None
        return reduce_backward(chosen, of, at, *structure, y, None, *sizes)

    ddys, by_x = [], torch.zeros_like(x)
    for name, own in zip(reduction.names(), dy.chunk(len(reduction.names()), 1), strict=True):
        ddy = reduce(alone("sum"), ddx * backward(name, torch.ones_like(own)), *structure, *sizes)
        ddys.append(ddy)
        if name == "logsumexp":
            by_x = by_x + backward(name, own) * ddx - backward(name, own * ddy)
        elif name == "var":  # Its gradient is linear in x.
            by_x = by_x + backward(name, own, ddx)
        elif name == "std":
            std = reduce(alone(name), x, *structure, *sizes)
            ratio = own / std.masked_fill(std == 0, torch.inf)
            by_x = by_x + backward("var", ratio / 2, ddx) - backward(name, ratio * ddy)
    return torch.cat(ddys, 1), by_x


_STRUCTURE_SCHEMA = ", ".join(f"Tensor? {name}" for name in _STRUCTURE)
_SIZE_SCHEMA = ", ".join(f"SymInt {name}" for name in _SIZES)

reduce = Operator(
    "segment_reduce",
    f"Tensor x, {_STRUCTURE_SCHEMA}",
    _SIZE_SCHEMA,
    Reduction,
    _prepare,
    _fake,
    _save,
    _gradient,
)
reduce_backward = Operator(
    "segment_reduce_backward",
    f"Tensor dy, Tensor? x, {_STRUCTURE_SCHEMA}, Tensor? y, Tensor? winners",
    _SIZE_SCHEMA,
    Reduction,
    _prepare_backward,
    _fake_backward,
    lambda _reduction, operands, _results: operands[:8],
    _backward_gradient,
    results=4,
)
