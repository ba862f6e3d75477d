"""cudnnPoolingForward and cudnnPoolingBackward."""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from .native import Library, integers, one_and_zero
from .window import Window
from .workload import Form, Inputs, Launch, UnsupportedError

DATA_TYPES = {torch.float32: 0, torch.float64: 1, torch.float16: 2, torch.bfloat16: 9}
MODES = {"max": 0, "average": 1, "average without padding": 2, "deterministic max": 3}
PROPAGATE_NAN = 1


@cache
def _library() -> Library:
    return Library("cudnn", 9)


def _describe(tensor: Tensor) -> Any:
    made = _library().descriptor("CreateTensorDescriptor", "DestroyTensorDescriptor")
    layout = tensor.ndim, integers(tensor.shape), integers(tensor.stride())
    _library().call("SetTensorNdDescriptor", made, DATA_TYPES[tensor.dtype], *layout)
    return made


def _bind(mode: str, window: Window, y_like: Tensor, inputs: Inputs) -> Launch:
    library, x, dy = _library(), inputs.x, inputs.dy
    # For other sizes, what cuDNN reads and writes is not documented.
    if window.outputs(tuple(x.shape[2:])) != y_like.shape[2:]:
        raise UnsupportedError("it has no ceil mode")
    pool = library.descriptor("CreatePoolingDescriptor", "DestroyPoolingDescriptor")
    axes = map(integers, (window.kernel, window.padding, window.stride))
    library.call("SetPoolingNdDescriptor", pool, MODES[mode], PROPAGATE_NAN, x.ndim - 2, *axes)
    y = torch.empty_like(y_like)
    dx = None if dy is None else x.new_empty_strided(x.shape, x.stride())
    x_form, y_form = _describe(x), _describe(y)
    one, zero = one_and_zero(x.dtype)

    def launch() -> tuple[Tensor, ...]:
        library.launch("PoolingForward", pool, one, x_form, x, zero, y_form, y)
        if dx is None:
            return (y,)
        given = y_form, y, y_form, dy, x_form, x
        library.launch("PoolingBackward", pool, one, *given, zero, x_form, dx)
        return y, dx

    return launch


def forms(
    problem: dict[str, Any], window: Window | None, y_like: Tensor, train: bool
) -> list[Form]:
    if problem["op"] == "lp_pool" or "divisor" in problem:
        raise UnsupportedError("it has only the maximum and the mean")
    if window is None:
        raise UnsupportedError("it has no adaptive windows")
    if max(window.dilation) > 1:
        raise UnsupportedError("it has no dilation")
    if problem["op"] == "max_pool":
        modes = ["max", "deterministic max"] if train else ["max"]
    else:
        modes = ["average" if problem.get("count_include_pad", True) else "average without padding"]
    return [Form(mode, partial(_bind, mode, window, y_like)) for mode in modes]
