"""torch.compile, split so that the compiling can be done while another process has the GPU."""

import contextlib
import signal
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
import torch._dynamo
import torch._functorch.config
import torch._inductor.compile_fx
from torch import Tensor

from .workload import Formula, Inputs

MOST_SECONDS = 100


class _NotRunError(Exception):
    """Leaves a compiled function before its first launch, which is where Inductor autotunes."""


def _give_up(*_: object) -> None:
    raise TimeoutError(f"compiling took over {MOST_SECONDS} s")


def _hollow(value: Any) -> Any:
    """A tensor of the same shape and strides that holds no memory."""
    if not isinstance(value, Tensor):
        return value
    tensor = value.new_empty_strided(value.shape, value.stride())
    tensor.untyped_storage().resize_(0)
    return tensor


class Compilation:
    """Make it with the GPU, call `compile` without, and then time `formula`."""

    def __init__(self, formula: Formula, inputs: Inputs) -> None:
        self._may_run = False
        x = _hollow(inputs.x).requires_grad_(inputs.dy is not None)
        self._stand_ins = (x, *map(_hollow, formula.prepare(inputs)))
        self.formula = formula

    def _inductor(self, graph: Any, examples: list[Any]) -> Callable[..., Any]:
        # dy is laid out like y, so expecting that spares a copy.
        with torch._functorch.config.patch(
            force_non_lazy_backward_lowering=True, guess_tangent_strides_as_outputs=True
        ):
            compiled: Any = torch._inductor.compile_fx.compile_fx(graph, examples)

        def run(*arguments: Any) -> Any:
            if not self._may_run:
                raise _NotRunError
            return compiled(*arguments)

        return run

    def compile(self) -> None:
        function = torch.compile(
            self.formula.function, backend=self._inductor, dynamic=False, fullgraph=True
        )
        signal.signal(signal.SIGALRM, _give_up)
        signal.alarm(MOST_SECONDS)
        try:
            with contextlib.suppress(_NotRunError):
                function(*self._stand_ins)
        finally:
            signal.alarm(0)
        self.formula, self._may_run = replace(self.formula, function=function), True


def forget() -> None:
    """Dynamo gives up on a function after a few compilations, and every case uses the same ones."""
    torch._dynamo.reset()
