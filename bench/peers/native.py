"""Calls into the C libraries that PyTorch has loaded."""

import ctypes
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .workload import UnsupportedError


class Library:
    """cuDNN or cuSPARSE, which name their functions alike. Python integers pass as `int`."""

    def __init__(self, prefix: str, major: int) -> None:
        self._prefix = prefix
        self._functions = ctypes.CDLL(f"lib{prefix}.so.{major}")
        self._describe = self._functions[f"{prefix}GetErrorString"]
        self._describe.restype = ctypes.c_char_p
        self.handle = ctypes.c_void_p()
        self.call("Create", ctypes.byref(self.handle))

    def call(self, name: str, *arguments: Any) -> None:
        function = getattr(self._functions, self._prefix + name)
        status = function(*(pointer(each) if torch.is_tensor(each) else each for each in arguments))
        if status:
            raise UnsupportedError(f"{self._prefix}{name}: {self._describe(status).decode()}")

    def launch(self, name: str, *arguments: Any) -> None:
        self.call("SetStream", self.handle, current_stream())
        self.call(name, self.handle, *arguments)

    def descriptor(self, create: str, destroy: str, *arguments: Any) -> ctypes.c_void_p:
        made = ctypes.c_void_p()
        self.call(create, ctypes.byref(made), *arguments)
        weakref.finalize(made, self.call, destroy, ctypes.c_void_p(made.value)).atexit = False
        return made


def pointer(tensor: Tensor) -> ctypes.c_void_p:
    return ctypes.c_void_p(tensor.data_ptr())


def current_stream() -> ctypes.c_void_p:
    return ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)


def integers(values: Sequence[int]) -> Any:
    if max(values) >= 1 << 31:
        raise UnsupportedError("its sizes and strides have 32 bits")
    return (ctypes.c_int * len(values))(*values)


def one_and_zero(dtype: torch.dtype) -> tuple[Any, Any]:
    """The scales alpha and beta."""
    real = ctypes.c_double if dtype == torch.float64 else ctypes.c_float
    return ctypes.byref(real(1)), ctypes.byref(real(0))
