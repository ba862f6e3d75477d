"""The shared engine, and launches on tensors."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _core
from .._arrays import check_form
from .._engine import Engine
from .._errors import bad_argument
from .._problem import Problem, TensorSpec
from .._strides import Extents, same_places
from . import _cuda, _faults

Launch = Callable[[int, tuple[int, ...]], None]
Fields = tuple[tuple[str, Any], ...]

CACHE_ENTRIES = 4096
"""The bound of each cache of prepared launches."""

_engine: Engine | None = None
_engine_lock = threading.Lock()


def engine() -> Engine:
    """The engine behind every op. It reads the `SHAPEJIT_*` variables when first used."""
    global _engine
    with _engine_lock:
        if _engine is None:
            _engine = Engine()
        return _engine


def prepare(problem: Problem, counts: dict[str, int], device: int, names: Sequence[str]) -> Launch:
    """A function that takes a stream and the addresses of the named tensors."""
    plan_on = functools.partial(engine()._native.plan, problem._native, device)
    plan = plan_on()
    launch = _core.Launcher(plan, counts, names).launch
    if not plan.provisional:
        return launch

    def launch_latest(stream: int, addresses: tuple[int, ...]) -> None:
        nonlocal plan, launch
        if plan.provisional and not (plan := plan_on()).provisional:
            launch = _core.Launcher(plan, counts, names).launch
        launch(stream, addresses)

    return launch_latest


def with_strides(tensor: Tensor, strides: Extents) -> Tensor:
    """The tensor, or a copy of it if it is laid out otherwise."""
    if same_places(tensor.shape, tensor.stride(), strides):
        return tensor
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


@functools.lru_cache(CACHE_ENTRIES)
def problem_of(fields: Fields) -> Problem:
    return Problem(**dict(fields))


@functools.lru_cache(CACHE_ENTRIES)
def _prepared(fields: Fields, counts: Fields, device: int) -> tuple[dict[str, TensorSpec], Launch]:
    problem = problem_of(fields)
    specs = problem._specs(dict(counts))
    return specs, prepare(problem, dict(counts), device, [*specs])


def run(
    fields: dict[str, Any],
    counts: dict[str, int],
    inputs: dict[str, Tensor | None],
    zeroed: bool = False,
) -> dict[str, Tensor]:
    """Launches a problem whose counts are launch arguments, and returns its tensors by name.

    The first input sets the device. Inputs that the problem does not read are passed over.
    `zeroed` clears the results first, for a launch that may leave rows unwritten.
    """
    op, first = fields["op"], next(iter(inputs.values()))
    assert first is not None
    device = _cuda.device_of(first)
    status = _faults.status_of(device)
    status.raise_if_set()
    specs, launch = _prepared(tuple(fields.items()), tuple(counts.items()), device)

    tensors: dict[str, Tensor] = {}
    for name, spec in specs.items():
        if (given := inputs.get(name)) is not None:
            if given.device != first.device:
                raise bad_argument(op, name, f"is on {given.device}; it must be on {first.device}")
            check_form(op, name, spec, name_of(given.dtype), tuple(given.shape))
            tensors[name] = with_strides(given, spec.strides)
        elif name not in inputs and spec.role != "status":
            dtype = getattr(torch, spec.dtype)
            tensors[name] = first.new_empty_strided(spec.shape, spec.strides, dtype=dtype)
            if zeroed and name != "workspace":
                tensors[name].zero_()

    addresses = {name: tensor.data_ptr() for name, tensor in tensors.items()}
    addresses["status"] = status.address
    launch(_cuda.stream(device), tuple([addresses.get(name, 0) for name in specs]))
    return tensors


def absent(like: Tensor) -> Tensor:
    """Stands for a result that a call does not have, since an op's results are all tensors."""
    return like.new_empty(0, dtype=torch.uint8)
