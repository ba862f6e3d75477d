"""The shared engine, and launches on tensors."""

import atexit
import functools
import threading
import time
from collections.abc import Callable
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

Launch = Callable[..., None]
Fields = tuple[tuple[str, Any], ...]
_Slot = tuple[str, TensorSpec, torch.dtype]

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
            atexit.register(_let_autograd_finish)
        return _engine


def _let_autograd_finish() -> None:
    """A precaution against a rare abort when a program ends just after a backward pass.

    The likely cause: autograd's GPU thread drops the pass's Python objects after it has woken the
    caller, and needs the GIL for that. Python kills a thread that asks once it is shutting down,
    which inside a C++ destructor aborts the process. PyTorch offers no way to wait for that thread.
    """
    time.sleep(0.05)


def prepare(problem: Problem, device: int, launcher_of: Callable[[_core.Plan], Any]) -> Launch:
    """The launcher's `launch`. After a provisional plan, it moves on to the final one."""
    plan_on = functools.partial(engine()._native.plan, problem._native, device)
    plan = plan_on()
    launch = launcher_of(plan).launch
    if not plan.provisional:
        return launch

    def launch_latest(*arguments: Any) -> None:
        nonlocal plan, launch
        if plan.provisional and not (plan := plan_on()).provisional:
            launch = launcher_of(plan).launch
        launch(*arguments)

    return launch_latest


def with_strides(tensor: Tensor, strides: Extents) -> Tensor:
    """The tensor, or a copy of it if it is laid out otherwise."""
    if tensor.stride() == strides or same_places(tensor.shape, tensor.stride(), strides):
        return tensor
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)


@functools.lru_cache(CACHE_ENTRIES)
def problem_of(fields: Fields) -> Problem:
    return Problem(**dict(fields))


@functools.lru_cache(CACHE_ENTRIES)
def _prepared(fields: Fields, counts: Fields, device: int) -> tuple[list[_Slot], Launch]:
    problem = problem_of(fields)
    specs = problem._specs(dict(counts))
    slots = [(name, spec, getattr(torch, spec.dtype)) for name, spec in specs.items()]
    launch = prepare(problem, device, lambda plan: _core.Launcher(plan, dict(counts), [*specs]))
    return slots, launch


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
    slots, launch = _prepared(tuple(fields.items()), tuple(counts.items()), device)

    tensors: dict[str, Tensor] = {}
    addresses = []
    for name, spec, dtype in slots:
        tensor = inputs.get(name)
        if tensor is not None:
            if tensor.device != first.device:
                raise bad_argument(op, name, f"is on {tensor.device}; it must be on {first.device}")
            if tensor.dtype is not dtype or tensor.shape != spec.shape:
                given = str(tensor.dtype).removeprefix("torch.")
                check_form(op, name, spec, given, tuple(tensor.shape))
            tensor = with_strides(tensor, spec.strides)
        elif name in inputs or name == "status":
            addresses.append(status.address if name == "status" else 0)
            continue
        else:
            tensor = _cuda.empty(device, spec.shape, spec.strides, dtype)
            if zeroed and name != "workspace":
                tensor.zero_()
        tensors[name] = tensor
        addresses.append(tensor.data_ptr())
    launch(_cuda.stream(device), tuple(addresses))
    return tensors


def absent(like: Tensor) -> Tensor:
    """Stands for a result that a call does not have, since an op's results are all tensors."""
    return like.new_empty(0, dtype=torch.uint8)
