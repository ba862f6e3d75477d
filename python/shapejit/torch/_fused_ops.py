"""The ops `shapejit::fused_pool` and `shapejit::fused_pool_backward`."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._dense_ops import Pooling, fake_results, first_stored, problems_of
from ._launch import Run, problem_of
from ._operator import Operator, Tensors

NAMES = "a", "b", "c", "e"
"""Of the operands, in the expressions."""

_FIELDS = [*Pooling.__annotations__.items(), ("before", str), ("after", str), ("pers", str)]
_FIELDS += [("keeps", bool)]
Fused: Any = NamedTuple("Fused", _FIELDS)  # type: ignore[misc]
"""A Pooling and its expressions. `pers` joins what each operand has a value per, by commas.

With `keeps`, the gradient reads the pool's results from before `after`.
"""

_FusedGradient: Any = NamedTuple("_FusedGradient", [*_FIELDS, ("wanted", str)])  # type: ignore[misc]
"""`wanted` joins the names of the operands that need a gradient."""


def _pooling_of(fused: Any) -> Pooling:
    return Pooling._make(fused[: len(Pooling._fields)])


def _expressions(before: str, after: str, pers: str) -> dict[str, Any]:
    operands = tuple(zip(NAMES, filter(None, pers.split(",")), strict=False))
    return {"before": before, "after": after, "operands": operands}


def reads_pooled(op: str, before: str, after: str, pers: str) -> bool:
    problem = problem_of(op, shape=(1, 1, 1), kernel=1, **_expressions(before, after, pers))
    return "pooled" in problem.tensors()


def _run_of(fused: Any, like: Tensor, arguments: list[str], results: list[str], pass_: str) -> Run:
    pooling, fields = _pooling_of(fused), _expressions(fused.before, fused.after, fused.pers)
    problems = problems_of(pooling, like, (), pass_=pass_, **fields)
    return first_stored(problems, pooling, like, [*arguments, *NAMES], [*results, "workspace"])


def _fake(fused: Any, x: Tensor, *_: Any) -> Tensors:
    pooling = _pooling_of(fused)
    y, argmax = fake_results(pooling, x)
    dtype = torch.promote_types(x.dtype, torch.float32) if fused.op == "avg_pool" else x.dtype
    return y, argmax, pooling.empty(x, pooling.output_shape(), dtype) if fused.keeps else None


def _save(fused: Any, operands: Tensors, results: Tensors) -> Tensors:
    argmax = None if fused.argmax == "none" else results[1]
    return argmax, results[2] if fused.keeps else None, *operands


def _gradient(ctx: Any, needs: Any, dy: Tensor, *_: Any) -> Tensors:
    wanted = "".join(name for name, need in zip(NAMES, needs[1:], strict=False) if need)
    found = _backward(
        _FusedGradient._make((*ctx.options, wanted)), dy, *ctx.saved_tensors, whole=True
    )
    return tuple(each if need else None for each, need in zip(found[:5], needs, strict=False))


def _prepare_backward(fused: Any, dy: Tensor, *_: Any) -> Run:
    results = [f"d{name}" if name in fused.wanted else "" for name in NAMES]
    return _run_of(fused, dy, ["dy", "argmax", "pooled", "x"], ["dx", *results], "backward")


def _fake_backward(fused: Any, dy: Tensor, _argmax: Any, _pooled: Any, *tensors: Any) -> Tensors:
    def gradient(like: Tensor) -> Tensor:
        is_full = like.dim() == dy.dim()
        return (
            _pooling_of(fused).empty(dy, like.shape, dy.dtype)
            if is_full
            else like.new_empty(like.shape)
        )

    x, *operands = tensors
    pairs = zip(NAMES, operands, strict=True)
    return gradient(x), *(gradient(each) if name in fused.wanted else None for name, each in pairs)


_TENSORS = ", ".join(["Tensor x", *[f"Tensor? {name}" for name in NAMES]])

fused_pool = Operator(
    "fused_pool",
    _TENSORS,
    "",
    Fused,
    lambda fused, x, *_: _run_of(
        fused, x, ["x"], ["y", "argmax", "pooled" * fused.keeps], "forward"
    ),
    _fake,
    _save,
    _gradient,
    results=3,
    first_axis=0,
)
_backward = Operator(
    "fused_pool_backward",
    f"Tensor dy, Tensor? winners, Tensor? pooled, {_TENSORS}",
    "",
    _FusedGradient,
    _prepare_backward,
    _fake_backward,
    results=5,
)
