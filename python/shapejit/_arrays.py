"""Takes DLPack arrays as they are, and holds them against what a launch expects."""

from typing import Any, Protocol

from . import _core
from ._errors import bad_argument
from ._problem import TensorSpec
from ._strides import Extents, same_places

_CUDA_DEVICE_TYPES = (2, 13)  # Device memory and managed memory.
_DTYPE_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_LEGACY_STREAM = 1  # DLPack's name for the null stream.


class Array(Protocol):
    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __dlpack_device__(self) -> Any: ...


def address_of(op: str, name: str, array: Array, spec: TensorSpec, device: int, stream: int) -> int:
    """The address of the first element. `stream` waits for the work that produces the array."""
    if not hasattr(array, "__dlpack_device__"):
        raise bad_argument(op, name, f"is a {type(array).__name__}; it must be a DLPack array")
    device_type, device_id = array.__dlpack_device__()
    if device_type not in _CUDA_DEVICE_TYPES:
        raise bad_argument(op, name, "is not in CUDA memory; nothing is copied for you")
    if device_id != device:
        raise bad_argument(op, name, f"is on GPU {device_id}; the plan runs on GPU {device}")

    try:
        capsule = array.__dlpack__(stream=stream or _LEGACY_STREAM, max_version=(1, 0))
    except TypeError:  # A producer from before DLPack 1.0.
        capsule = array.__dlpack__(stream=stream or _LEGACY_STREAM)
    view = _core.view(capsule, spec.role != "input")
    if view is None:
        raise bad_argument(op, name, "is read-only, or its DLPack capsule is not usable")

    address, (code, bits, lanes), shape, strides = view
    dtype = f"{_DTYPE_FAMILIES.get(code, f'type {code} of ')}{bits}"
    check_form(op, name, spec, dtype if lanes == 1 else f"{dtype}x{lanes}", shape)
    if not same_places(shape, strides, spec.strides):
        raise bad_argument(op, name, f"has strides {strides}; the problem has {spec.strides}")
    return address


def check_form(op: str, name: str, spec: TensorSpec, dtype: str, shape: Extents) -> None:
    if dtype != spec.dtype:
        raise bad_argument(op, name, f"is {dtype}; it must be {spec.dtype}")
    if spec.role == "opaque":
        if len(shape) != 1 or shape < spec.shape:
            raise bad_argument(op, name, f"has shape {shape}; it must be {spec.shape} or longer")
    elif shape != spec.shape:
        raise bad_argument(op, name, f"has shape {shape}; it must be {spec.shape}")
