"""cub::DeviceSegmentedReduce, built with nvcc when a case first needs it."""

import ctypes
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .native import current_stream, pointer
from .workload import Form, Inputs, Launch, UnsupportedError

ELEMENTS = {"f16": "__half", "bf16": "__nv_bfloat16", "f32": "float", "f64": "double"}


def build(problem: dict[str, Any], pass_name: str) -> Any:
    """Takes seconds, and no GPU time."""
    if problem.get("width", 1) > 1 or problem.get("gather") or problem.get("weighted"):
        raise UnsupportedError("it reduces a list of scalars, not rows")
    if pass_name != "forward":
        raise UnsupportedError("it has no backward pass")
    reduce = {"max": "Max", "min": "Min"}.get(problem.get("reduce", "sum"), "Sum")
    return _compile(ELEMENTS[problem.get("dtype", "f32")], reduce)


@cache
def _compile(element: str, reduce: str) -> Any:
    nvcc = shutil.which("nvcc", path=os.environ.get("PATH", "") + ":/usr/local/cuda/bin")
    if nvcc is None:
        raise UnsupportedError("nvcc is not on the PATH")
    major, minor = torch.cuda.get_device_capability()
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/cub.so"
        flags = ["-std=c++17", "-O2", "-shared", "-Xcompiler=-fPIC", f"-arch=sm_{major}{minor}"]
        flags += [f"-DELEMENT={element}", f"-DREDUCE={reduce}", "-o", library]
        source = Path(__file__).with_suffix(".cu")
        done = subprocess.run([nvcc, *flags, source], capture_output=True, text=True)
        if done.returncode:
            raise UnsupportedError(f"nvcc failed: {done.stderr}")
        function = ctypes.CDLL(library).segmented_reduce
    function.restype = ctypes.c_char_p
    return function


def form(problem: dict[str, Any], pass_name: str) -> Form:
    function = build(problem, pass_name)

    def bind(inputs: Inputs) -> Launch:
        x, offsets = inputs.x, inputs.offsets
        assert offsets is not None
        y = x.new_empty(len(offsets) - 1, 1)
        counts = offsets.diff().clamp(min=1)[:, None] if problem.get("reduce") == "mean" else None
        size = ctypes.c_size_t()

        def call(workspace: Tensor | None) -> None:
            scratch = None if workspace is None else pointer(workspace)
            tensors = map(pointer, (x, y, offsets))
            error = function(scratch, ctypes.byref(size), *tensors, len(y), current_stream())
            if error:
                raise UnsupportedError(error.decode())

        call(None)
        workspace = x.new_empty(max(size.value, 1), dtype=torch.uint8)

        def launch() -> tuple[Tensor, ...]:
            call(workspace)
            return (y if counts is None else y.div_(counts),)

        return launch

    return Form("DeviceSegmentedReduce", bind)
