"""Dense pooling. A signal is an image of one row, since that is how peers get channels last."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from . import cudnn
from .cases import Case
from .window import Window, per_axis
from .workload import Form, Formula, Inputs, Reduction, UnsupportedError, normal, take_fields

FIELDS = {"shape", "layout", "input_strides", "dynamic", "kernel", "stride", "padding", "dilation",
          "ceil_mode", "output_size", "count_include_pad", "divisor", "p", "argmax"}  # fmt: skip
Pool = Callable[[Tensor], Tensor]


class Dense(Reduction):
    def __init__(self, case: Case, device: torch.device) -> None:
        problem = self.problem = case.problem
        dtype = take_fields(problem, FIELDS)
        self.op, self.train = problem["op"], case.pass_name == "train"
        self.p = float(problem.get("p", 2))
        shape = list(case.example.get("shape") or problem["shape"])
        strides = list(problem.get("input_strides", []))
        self.plane = tuple(shape[2:])
        self.bins = (
            per_axis(problem["output_size"], len(self.plane)) if "output_size" in problem else ()
        )
        self.window = self._window()
        if math.isinf(self.p) or problem.get("divisor") == "full_kernel":
            raise UnsupportedError("peers have neither p: inf nor divisor: full_kernel")
        if min(strides, default=1) < 1 or min(shape) < 1:
            raise UnsupportedError("peers are timed on positive strides and extents only")
        if len(self.plane) == 1:
            shape.insert(2, 1)
            if strides:
                strides.insert(2, strides[2] * shape[3])
            self.plane = (1, *self.plane)
            self.bins = self.bins and (1, *self.bins)
            self.window = self.window and self.window.lifted()

        last = torch.channels_last if len(shape) == 4 else torch.channels_last_3d
        order = last if problem.get("layout") == "channels_last" else torch.contiguous_format
        x = normal(shape, dtype, device).contiguous(memory_format=order)
        if strides:
            x = torch.empty_strided(shape, strides, dtype=dtype, device=device).copy_(x)
        corner = self.reference(x[:1, :1].double())
        self.y_like = normal([*shape[:2], *corner.shape[2:]], dtype, device, seed=1)
        self.y_like = self.y_like.contiguous(memory_format=order)
        self.inputs = Inputs(x, self.y_like if self.train else None)
        self.has_ties, self.terms = self.op == "max_pool", x[:, 0].numel()

    def _window(self) -> Window | None:
        """Adaptive pooling has one too if its size divides the plane."""
        if not self.bins:
            return Window.of(self.problem, self.plane)
        if any(extent % bins for extent, bins in zip(self.plane, self.bins, strict=True)):
            return None
        kernel = [extent // bins for extent, bins in zip(self.plane, self.bins, strict=True)]
        return Window.of({"kernel": kernel}, self.plane)

    def reference(self, x: Tensor) -> Tensor:
        return self._native()(x)

    def _operator(self, name: str) -> Any:
        return getattr(functional, f"{name}_pool{len(self.plane)}d")

    def _with_powers(self, add: Pool) -> Pool:
        p = self.p
        if self.op != "lp_pool":
            return add
        return lambda x: add((x if p % 2 == 0 else x.abs()).pow(p)).pow(1 / p)

    def _sliding(self, window: Window) -> Pool:
        """For the norm, this sums."""
        options = {"kernel_size": window.kernel, "stride": window.stride, "padding": window.padding,
                   "ceil_mode": self.problem.get("ceil_mode", False)}  # fmt: skip
        if self.op == "max_pool":
            options["dilation"] = window.dilation
        elif max(window.dilation) > 1:
            raise UnsupportedError("peers dilate only a maximum")
        else:
            options["count_include_pad"] = self.problem.get("count_include_pad", True)
            options["divisor_override"] = 1 if self.op == "lp_pool" else self.problem.get("divisor")
        pool = self._operator("max" if self.op == "max_pool" else "avg")
        return lambda x: pool(x, **options)

    def _native(self) -> Pool:
        if self.window and (not self.bins or self.op == "lp_pool" or "divisor" in self.problem):
            return self._with_powers(self._sliding(self.window))
        if self.op == "lp_pool" or "divisor" in self.problem:
            raise UnsupportedError("peers have only the maximum and the mean of adaptive windows")
        pool, bins = self._operator(f"adaptive_{self.op[:3]}"), self.bins
        return lambda x: pool(x, bins)

    def _whole_plane(self) -> list[Formula]:
        axes = tuple(range(2, 2 + len(self.plane)))
        ones = (...,) + (None,) * len(axes)
        if self.op == "lp_pool":
            return [Formula("sum", self._with_powers(lambda x: x.sum(axes, keepdim=True)))]
        if self.op == "avg_pool":
            mean = Formula("mean", lambda x: x.mean(axes, keepdim=True))
            return [] if "divisor" in self.problem else [mean]
        forms = [Formula("amax", lambda x: x.amax(axes, keepdim=True))]
        if self.train:
            forms.append(Formula("max", lambda x: x.flatten(2).max(2).values[ones]))
        return forms

    def _by_axes(self, window: Window) -> list[Formula]:
        """Large windows that overlap cost less as one pass per axis."""
        axes = [axis for axis, size in enumerate(window.kernel) if size > window.stride[axis]]
        if (
            len(axes) < len(self.plane)
            or math.prod(window.kernel) < 25
            or "divisor" in self.problem
        ):
            return []
        passes = [self._sliding(window.along(axis)) for axis in axes]

        def pool(x: Tensor) -> Tensor:
            for each in passes:
                x = each(x)
            return x

        return [Formula("one axis at a time", self._with_powers(pool))]

    def forms(self, peer: str) -> list[Form | Formula]:
        if peer == "cudnn":
            return [*cudnn.forms(self.problem, self.window, self.y_like, self.train)]
        forms = [Formula(f"adaptive_{self.op}" if self.bins else self.op, self._native())]
        if self.bins and max(self.bins) == 1:
            forms += self._whole_plane()
        elif self.window and self.bins and self.op != "lp_pool":
            forms.append(Formula(self.op, self._sliding(self.window)))
        elif self.window:
            forms += self._by_axes(self.window)
        return [*forms]
