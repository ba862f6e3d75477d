"""What every suite gives the method: inputs, a reference, and each peer's forms."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor

FLOATS = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}


class UnsupportedError(Exception):
    """A peer cannot run a case."""


class WrongResultError(Exception):
    """A peer failed its check."""


@dataclass(frozen=True)
class Inputs:
    """One set of buffers. `dy` is there for a train pass."""

    x: Tensor
    dy: Tensor | None = None
    offsets: Tensor | None = None
    indices: Tensor | None = None
    weights: Tensor | None = None

    def map(self, change: Callable[[Tensor], Tensor]) -> "Inputs":
        tensors = {each.name: getattr(self, each.name) for each in fields(self)}
        return Inputs(**{key: change(value) for key, value in tensors.items() if value is not None})


Launch = Callable[[], tuple[Tensor, ...]]
"""The timed work. It gives y, and then dx in a train pass."""


@dataclass(frozen=True)
class Form:
    """One way to call a peer. `bind` does what is not timed, once for each set of buffers."""

    name: str
    bind: Callable[[Inputs], Launch]
    waits: bool = False
    """For the host, where PyTorch does not see it."""


@dataclass(frozen=True)
class Formula:
    """A form in PyTorch ops: y is `function(x, *prepare(inputs))`, and autograd gives dx."""

    name: str
    function: Callable[..., Tensor]
    prepare: Callable[[Inputs], tuple[Any, ...]] = lambda _: ()

    def bind(self, inputs: Inputs) -> Launch:
        rest, dy = self.prepare(inputs), inputs.dy
        x = inputs.x.detach().requires_grad_(dy is not None)

        def launch() -> tuple[Tensor, ...]:
            y = self.function(x, *rest)
            if dy is None:
                return (y,)
            (dx,) = torch.autograd.grad(y, x, dy)
            return y.detach(), dx.coalesce() if dx.is_sparse else dx

        return launch


class Workload(ABC):
    inputs: Inputs

    @abstractmethod
    def solve(self) -> None:
        """Works out what `check` expects. It may change dy."""

    @abstractmethod
    def check(self, outputs: tuple[Tensor, ...]) -> None:
        """Raises WrongResultError."""

    @abstractmethod
    def forms(self, peer: str) -> list[Form | Formula]:
        """Raises UnsupportedError, rather than giving none."""


class Reduction(Workload):
    """A workload in which each channel of y follows from the same channel of x."""

    has_ties: bool
    terms: int
    """The most values that the reference holds for one channel."""
    expected: tuple[Tensor, ...]

    @abstractmethod
    def reference(self, x: Tensor) -> Tensor:
        """y for some channels of x, in float64."""

    def solve(self) -> None:
        x, dy = self.inputs.x, self.inputs.dy
        ys, dxs = [], []
        for channels in _slices(x.shape[1], (1 << 27) // max(self.terms, 1)):
            part = x[:, channels].double().contiguous().detach().requires_grad_(dy is not None)
            y = self.reference(part)
            ys.append(y.detach().to(x.dtype))
            if dy is not None:
                if self.has_ties:
                    dy[:, channels].masked_fill_(self._tied(part.detach(), y.detach()), 0)
                (dx,) = torch.autograd.grad(y, part, dy[:, channels].double())
                dxs.append(dx.to(x.dtype))
        self.expected = tuple(torch.cat(parts, 1) for parts in (ys, dxs) if parts)

    def _tied(self, x: Tensor, y: Tensor) -> Tensor:
        """Peers share a tie's gradient in different ways, so tied outputs get none.

        Two opposite nudges, each below the input's precision, cancel where one tap always wins.
        """
        precision = max(torch.finfo(self.inputs.x.dtype).eps, torch.finfo(torch.float32).eps)
        nudge = x * normal(x.shape, x.dtype, x.device, seed=3) * (precision / 64)
        left = self.reference(x + nudge) + self.reference(x - nudge) - 2 * y
        return left.abs() > 1e-15 * y.abs()

    def check(self, outputs: tuple[Tensor, ...]) -> None:
        names = ("y", "dx")[: len(self.expected)]
        for name, actual, expected in zip(names, outputs, self.expected, strict=True):
            compare(name, actual.to_dense(), expected)


def compare(name: str, actual: Tensor, expected: Tensor) -> None:
    """Loose enough for peers that keep partial sums in half precision."""
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        raise WrongResultError(f"{name} is {actual.dtype} {list(actual.shape)}")
    if not expected.numel():
        return
    tolerance = {torch.float16: 3e-2, torch.bfloat16: 5e-2}.get(expected.dtype, 1e-3)
    wide = torch.promote_types(expected.dtype, torch.float32)
    error = actual - expected
    for order, measure, limit in ((2, "norm", tolerance), (torch.inf, "largest", 5 * tolerance)):
        size, scale = (
            torch.linalg.vector_norm(each, order, dtype=wide) for each in (error, expected)
        )
        if not size <= limit * scale:
            raise WrongResultError(f"{name} is off by {size / scale:.2g} of its {measure} value")


def normal(shape: Any, dtype: torch.dtype, device: torch.device, seed: int = 0) -> Tensor:
    """With no zeros, which scatter_reduce's gradient takes for ties with its initial value."""
    generator = torch.Generator(device).manual_seed(seed)
    values = torch.randn(shape, generator=generator, dtype=dtype, device=device)
    return values.masked_fill_(values == 0, 1)


def take_fields(problem: dict[str, Any], known: set[str]) -> torch.dtype:
    """Refuses the options that peers lack, and gives the element type."""
    dtype = problem.get("dtype", "f32")
    if dtype not in FLOATS:
        raise UnsupportedError("peers are timed on floats only")
    for name in sorted(problem.keys() - known - {"op", "pass", "dtype", "alignment"}):
        raise UnsupportedError(f"peers are not timed with {name} set")
    return FLOATS[dtype]


def _slices(count: int, step: int) -> Iterator[slice]:
    step = max(step, 1)
    return (slice(start, start + step) for start in range(0, count, step))
