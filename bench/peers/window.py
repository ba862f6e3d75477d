"""A sliding window's fields, one value to an axis."""

from dataclasses import dataclass
from typing import Any

from .workload import UnsupportedError

Axes = tuple[int, ...]


def per_axis(value: Any, rank: int) -> tuple[Any, ...]:
    values = value if isinstance(value, list) else [value]
    return tuple(values * rank if len(values) == 1 else values)


@dataclass(frozen=True)
class Window:
    kernel: Axes
    stride: Axes
    padding: Axes
    dilation: Axes

    @staticmethod
    def of(problem: dict[str, Any], extents: Axes) -> "Window":
        rank = len(extents)
        kernel = per_axis(problem["kernel"], rank)
        dilation = per_axis(problem.get("dilation", 1), rank)
        stride = per_axis(problem.get("stride", problem["kernel"]), rank)
        padding = problem.get("padding", 0)
        if problem.get("submanifold"):
            stride, padding = (1,) * rank, "same_upper"
        if padding in ("same_upper", "same_lower"):
            axes = zip(extents, kernel, stride, dilation, strict=True)
            totals = [max(0, (n - 1) // s * s + (k - 1) * d + 1 - n) for n, k, s, d in axes]
            padding = [[total // 2, total - total // 2] for total in totals]
        pairs = [per_axis(each, 2) for each in per_axis(0 if padding == "valid" else padding, rank)]
        if any(begin != end for begin, end in pairs):
            raise UnsupportedError("peers pad both ends alike")
        return Window(kernel, stride, tuple(begin for begin, _ in pairs), dilation)

    def outputs(self, extents: Axes) -> Axes:
        """Without ceil mode."""
        axes = zip(extents, self.kernel, self.stride, self.padding, self.dilation, strict=True)
        return tuple((n + 2 * p - (k - 1) * d - 1) // s + 1 for n, k, s, p, d in axes)

    def along(self, axis: int) -> "Window":
        """This window on one axis, leaving the others as they are."""

        def only(values: Axes, other: int) -> Axes:
            return tuple(value if index == axis else other for index, value in enumerate(values))

        return Window(
            only(self.kernel, 1),
            only(self.stride, 1),
            only(self.padding, 0),
            only(self.dilation, 1),
        )

    def lifted(self) -> "Window":
        """With a first axis of one element."""
        return Window((1, *self.kernel), (1, *self.stride), (0, *self.padding), (1, *self.dilation))
