"""The ops that build a rulebook, pool over it and unpool over it."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._strides import Extents
from ._operator import Operator
from ._runtime import absent, problem_of, run


class Window(NamedTuple):
    grid: Extents
    kernel: Extents
    stride: Extents
    padding: Extents
    dilation: Extents
    submanifold: bool
    global_: bool


class Capacity(NamedTuple):
    """The rows of a rulebook's tensors. If `padded`, the device may count fewer."""

    sites: int
    batches: int
    outputs: int
    padded: bool


class Reduction(NamedTuple):
    reduce: str = "sum"
    nan: str = "propagate"
    ties: str = "first"
    floor_at_zero: bool = False
    argmax: str = "none"


_WINDOW_SCHEMA = (
    "int[] grid, int[] kernel, int[] stride, int[] padding, int[] dilation, bool submanifold, "
    "bool global_pool"
)
_RULEBOOK_SCHEMA = (
    f"Tensor rulebook, SymInt sites, SymInt batches, SymInt outputs, bool padded, {_WINDOW_SCHEMA}"
)
_POOL_SCHEMA = f"{_RULEBOOK_SCHEMA}, str reduce, str nan, str ties, bool floor_at_zero, str argmax"
_RULEBOOK_OPTIONS = len(Capacity._fields) + len(Window._fields)


def _fields(pass_: str, window: tuple[Any, ...]) -> dict[str, Any]:
    fields: dict[str, Any] = {"op": "sparse_pool", "pass_": pass_}
    for name, value in zip(Window._fields, window, strict=True):
        fields[name] = value if isinstance(value, bool) else tuple(value) or None
    return fields


def _describe(
    pass_: str, rows: Tensor, options: tuple[Any, ...]
) -> tuple[dict[str, Any], dict[str, int], bool]:
    """The fields, the counts and `padded`, from the options after an op's rulebook."""
    sites, batches, outputs, padded, *window = options[:_RULEBOOK_OPTIONS]
    fields = _fields(pass_, tuple(window)) | Reduction(*options[_RULEBOOK_OPTIONS:])._asdict()
    fields |= {"channels": int(rows.shape[1]), "dtype": rows.dtype}
    return fields, {"sites": sites, "batches": batches, "outputs": outputs}, padded


def _are_numbers(*counts: Any) -> bool:
    return all(isinstance(count, int) for count in counts)


def _fake_bytes(like: Tensor, name: str, fields: dict[str, Any], counts: dict[str, int]) -> Tensor:
    """An opaque tensor. Only the library knows its size, and it takes no symbols."""
    if not _are_numbers(*counts.values()):
        return like.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.uint8)
    shape = problem_of(tuple(fields.items())).tensors(counts)[name].shape
    return like.new_empty(shape, dtype=torch.uint8)


def _rulebook_counts(
    fields: dict[str, Any], sites: int, batches: int, capacity: int | None
) -> dict[str, int]:
    if capacity is None and (fields["submanifold"] or fields["global_"]):
        capacity = sites if fields["submanifold"] else batches
    elif capacity is None and _are_numbers(sites, batches):
        capacity = problem_of(tuple(fields.items()))._native.most_outputs(sites, batches)
    elif capacity is None:
        capacity = torch.library.get_ctx().new_dynamic_size()
    return {"sites": sites, "batches": batches, "outputs": capacity}


def _grid_marker(like: Tensor, fields: dict[str, Any]) -> Tensor:
    """Carries the output grid as the shape of an empty tensor, which torch.compile can read."""
    shape = (0, *problem_of(tuple(fields.items()))._native.output_grid())
    return like.new_empty_strided(shape, (0,) * len(shape))


def _run_rulebook(
    coordinates: Tensor, count: Tensor | None, batches: int, capacity: int | None, *window: Any
) -> tuple[Tensor, ...]:
    fields = _fields("rulebook", window)
    counts = _rulebook_counts(fields, coordinates.shape[0], batches, capacity)
    padded = count is not None or capacity is not None
    results = run(fields, counts, {"coordinates": coordinates, "count": count}, padded)
    marker = _grid_marker(coordinates, fields)
    return results["rulebook"], results["out_coordinates"], results["out_count"], marker


def _fake_rulebook(
    coordinates: Tensor, _count: Any, batches: int, capacity: int | None, *window: Any
) -> tuple[Tensor, ...]:
    fields = _fields("rulebook", window)
    counts = _rulebook_counts(fields, coordinates.shape[0], batches, capacity)
    return (
        _fake_bytes(coordinates, "rulebook", fields, counts),
        coordinates.new_empty(counts["outputs"], coordinates.shape[1]),
        coordinates.new_empty(1),
        _grid_marker(coordinates, fields),
    )


def _run_pool(x: Tensor, rulebook: Tensor, *options: Any) -> tuple[Tensor, Tensor]:
    fields, counts, padded = _describe("forward", x, options)
    results = run(fields, counts, {"x": x, "rulebook": rulebook}, padded)
    return results["y"], results["argmax"] if "argmax" in results else absent(x)


def _fake_pool(x: Tensor, _rulebook: Tensor, *options: Any) -> tuple[Tensor, Tensor]:
    fields, counts, _ = _describe("forward", x, options)
    argmax = absent(x) if fields["argmax"] == "none" else _fake_bytes(x, "argmax", fields, counts)
    return x.new_empty(counts["outputs"], x.shape[1]), argmax


def _save_pool(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    x, rulebook, *ctx.options = inputs
    ctx.set_materialize_grads(False)
    reduction = Reduction(*ctx.options[_RULEBOOK_OPTIONS:])
    has_argmax = reduction.argmax != "none"
    values = (x, output[0]) if reduction.reduce == "max" and not has_argmax else (None, None)
    ctx.save_for_backward(*values, output[1] if has_argmax else None, rulebook)


def _pool_gradient(ctx: Any, dy: Tensor | None, _: Any) -> tuple[Tensor | None, ...]:
    dx = None if dy is None else pool_backward(dy, *ctx.saved_tensors, *ctx.options)
    return dx, None, *[None] * len(ctx.options)


def _run_backward(
    dy: Tensor,
    x: Tensor | None,
    y: Tensor | None,
    argmax: Tensor | None,
    rulebook: Tensor,
    *options: Any,
) -> Tensor:
    fields, counts, padded = _describe("backward", dy, options)
    inputs = {"dy": dy, "x": x, "y": y, "argmax": argmax, "rulebook": rulebook}
    return run(fields, counts, inputs, padded)["dx"]


def _fake_backward(dy: Tensor, _x: Any, _y: Any, _argmax: Any, *rest: Any) -> Tensor:
    return _fake_unpool(dy, *rest)


def _run_unpool(y: Tensor, rulebook: Tensor, *options: Any) -> Tensor:
    fields, counts, padded = _describe("unpool", y, options)
    return run(fields, counts, {"y": y, "rulebook": rulebook}, padded)["x"]


def _fake_unpool(y: Tensor, _rulebook: Tensor, sites: int, *_: Any) -> Tensor:
    return y.new_empty(sites, y.shape[1])


def _save_unpool(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, rulebook, *ctx.options = inputs
    ctx.save_for_backward(rulebook)


def _unpool_gradient(ctx: Any, dx: Tensor) -> tuple[Tensor | None, ...]:
    dy = pool(dx, *ctx.saved_tensors, *ctx.options, *Reduction("sum"))[0]
    return dy, None, *[None] * len(ctx.options)


rulebook = Operator(
    "sparse_rulebook(Tensor coordinates, Tensor? count, SymInt batches, SymInt? capacity, "
    f"{_WINDOW_SCHEMA}) -> (Tensor, Tensor, Tensor, Tensor)",
    _run_rulebook,
    _fake_rulebook,
)
pool = Operator(
    f"sparse_pool(Tensor x, {_POOL_SCHEMA}) -> (Tensor, Tensor)",
    _run_pool,
    _fake_pool,
    _save_pool,
    _pool_gradient,
)
pool_backward = Operator(
    "sparse_pool_backward(Tensor dy, Tensor? x, Tensor? y, Tensor? winners, "
    f"{_POOL_SCHEMA}) -> Tensor",
    _run_backward,
    _fake_backward,
)
unpool = Operator(
    f"sparse_unpool(Tensor y, {_RULEBOOK_SCHEMA}) -> Tensor",
    _run_unpool,
    _fake_unpool,
    _save_unpool,
    _unpool_gradient,
)
